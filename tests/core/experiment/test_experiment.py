import csv
import json

import numpy as np
import pytest
from affine import Affine
from pictures import class_folders
from rasters import UTM, Recorder, block_means, imagery, write

from finescale.core.app import engine
from finescale.core.base.errors import CancelledError, FinescaleError
from finescale.core.experiment.ground import ground_study
from finescale.core.experiment.study import BALANCED
from finescale.core.experiment.trials import plan_trials
from finescale.core.experiment.variants import plan_variants
from finescale.core.jobs.experiment import Experiment
from finescale.core.jobs.quality import Evaluate
from finescale.core.jobs.training import SIMSR_PARTS
from finescale.core.sources.reader import open_raster
from finescale.core.training.choices import new_network
from finescale.core.training.data.split import TEST, TRAINING

BANDS = ("blue", "green", "red", "nir")
SMALL = {"scale": 2, "width": 8, "blocks": 1, "features": "none", "steps": 3, "batch": 2}


@pytest.fixture(autouse=True)
def _one_timed_frame(monkeypatch):
    monkeypatch.setattr("finescale.core.experiment.cost._MAX_FRAMES", 1)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder, pixels = tmp_path_factory.mktemp("pair"), imagery(384, 384)
    coarse = (block_means(pixels, 2) * 1e-4).astype("float32")
    low = write(folder / "low.tif", coarse, BANDS, transform=UTM["transform"] @ Affine.scale(2))
    return write(folder / "fine.tif", pixels, BANDS), low


def summary(job, feedback=None):
    with open(engine.run(job, feedback or Recorder()).summary, encoding="utf-8") as file:
        return list(csv.DictReader(file))


def only(rows, **wanted):
    return [row for row in rows if wanted.items() <= row.items()]


def halves(path):
    def half(left, name):
        right, top, bottom = left + 1920, 4_100_000, 4_096_160
        ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        return {"type": "Feature", "geometry": geometry, "properties": {"class": name}}

    crs = {"type": "name", "properties": {"name": UTM["crs"]}}
    features = [half(500_000, "<i>west"), half(501_920, "../$east")]
    path.write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}))
    return path


def test_every_scheme_framework_and_model_is_scored(pair, tmp_path):
    outputs = {"summary": tmp_path / "s.csv", "report": tmp_path / "r.html"}
    rows = summary(Experiment(*pair, ("fast", "srgan"), **SMALL, **outputs))
    models = ("fast", "fast adapted", "srgan", "bicubic")
    for framework in ("within sensor", "across sensors", "within to across"):
        for scheme in ("ndvi_class", "entropy_class"):
            for model in models:
                found = only(rows, framework=framework, scheme=scheme, model=model, metric="ssim")
                assert [row["stratum"] for row in found] == ["Q1", "Q2", "Q3", "Q4"]
                assert all(row["cv"] for row in found)

    def psnr(framework, model):
        (row,) = only(rows, framework=framework, scheme="all", model=model, metric="psnr")
        assert int(row["n"]) == pytest.approx(144 * 0.2, abs=4)
        return float(row["mean"])

    # The second sensor is a plain block average in other units, and so the sharper of the two.
    assert psnr("across sensors", "bicubic") > psnr("within sensor", "bicubic")
    assert psnr("within sensor", "fast") > psnr("within sensor", "bicubic") + 1
    assert psnr("across sensors", "srgan") != psnr("within to across", "srgan")
    assert only(rows, model="fast", metric="parameters")[0]["mean"] != "0"
    assert len(only(rows, scheme="all", metric="niqe", note="")) == 3 * len(models)
    assert len(only(rows, metric="frames_per_second")) == len(models)
    assert len(only(rows, scheme="all", test="Kruskal-Wallis across frameworks")) == len(models)
    # Box plots of each scheme in each framework and of the frameworks, examples and curves.
    assert outputs["report"].read_text().count("<img") == 3 * 3 + 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r.html", "s.csv"]


def test_strata_train_on_their_own_tiles_and_clusters_are_balanced(pair):
    job = Experiment(pair[0], None, "srcnn", per_stratum=True, scale=2, tile_size=240)
    with open_raster(job.input) as fine:
        study = ground_study(job, fine, None, Recorder())
    trials = plan_trials(job, plan_variants(job), study)
    tested = {tile for trial in trials for tile in trial.test}
    assert not tested & {tile for trial in trials for tile in trial.training + trial.validation}
    for trial in trials:
        assert set(study.tiles.fields[trial.scheme][trial.training + trial.test]) == {trial.stratum}
    for part, least in ((TRAINING, 18), (TEST, 5)):
        _, sizes = np.unique(study.tiles.fields[BALANCED][study.members(part)], return_counts=True)
        kept = [len(tiles) for tiles in study.strata(BALANCED, part).values()]
        assert max(kept) == min(sizes[sizes >= least]) < max(sizes)


def test_a_cancelled_experiment_resumes_to_the_same_scores(pair, tmp_path, monkeypatch):
    monkeypatch.setattr("finescale.core.training.fit.loop._ROUND_STEPS", (4, 4))

    def job(name):
        options = {**SMALL, "steps": 8, "per_stratum": True, "report": tmp_path / "r.html"}
        return Experiment(pair[0], None, "edsr", strata, summary=tmp_path / name, **options)

    class CancelAfterCheckpoint(Recorder):
        def is_cancelled(self):
            return (
                all(any(tmp_path.glob(f"b.models/*.{e}")) for e in ("safetensors", "checkpoint"))
                and self.shares[-1] > 0.5
            )

    strata = halves(tmp_path / "halves.geojson")
    unbroken = summary(job("a.csv"))
    with pytest.raises(CancelledError):
        summary(job("b.csv"), CancelAfterCheckpoint())
    feedback = Recorder()
    resumed = summary(job("b.csv"), feedback)
    assert feedback.infos[1].startswith("Resuming from step 4")
    assert not any("east" in text for text in feedback.texts)
    assert only(resumed, scheme="class") == only(unbroken, scheme="class")
    assert {row["stratum"] for row in only(resumed, scheme="class")} == {"<i>west", "../$east"}
    assert "<i>" not in (tmp_path / "r.html").read_text()
    assert not (tmp_path / "b.models").exists()


def test_a_diverged_network_is_named_and_the_models_are_kept_if_asked(pair, tmp_path):
    feedback, options = Recorder(), {**SMALL, "rate": 1e6, "steps": 20}
    engine.run(Experiment(pair[0], None, "srcnn", models=tmp_path / "kept", **options), feedback)
    assert feedback.warnings[0].startswith("Training diverged for srcnn, within sensor")
    assert [path.suffix for path in (tmp_path / "kept").iterdir()] == [".safetensors"]


def test_pictures_are_scored_by_class_with_every_metric_and_ablation(tmp_path):
    folder = class_folders(tmp_path / "in", {"field": 5, "wood": 8})
    outputs = {
        "summary": tmp_path / "s.csv",
        "report": tmp_path / "r.html",
        "models": tmp_path / "m",
    }
    rows = summary(
        Experiment(folder, None, "edsr", ablations="gam", lpips="all", **SMALL, **outputs)
    )
    for metric in ("psnr", "ssim", "niqe", "lpips", "rmse", "sam"):
        for model in ("edsr", "edsr with GAM", "bicubic"):
            found = only(rows, scheme="class", model=model, metric=metric)
            assert [(row["stratum"], row["n"]) for row in found] == [("field", "1"), ("wood", "2")]
    (model,) = (tmp_path / "m").glob("edsr-within*")
    scored = engine.run(Evaluate([], folder, model_file=model, lpips=True, niqe=True), Recorder())
    for metric in ("psnr", "niqe", "lpips"):
        (row,) = only(rows, scheme="all", model="edsr", metric=metric)
        assert float(row["mean"]) == pytest.approx(getattr(scored, metric))
    flops = {row["model"]: row["mean"] for row in only(rows, metric="flops")}
    # Two for each weight and pixel: a head, three convolutions and an upsampler, then a tail at x2.
    weights = 9 * (3 * 8 + 3 * 8 * 8 + 8 * 32 + 4 * 8 * 3)
    assert int(flops["edsr"]) == pytest.approx(2 * weights * 128**2, rel=0.05)
    assert int(flops["edsr with GAM"]) > int(flops["edsr"])
    assert "Ablations" in outputs["report"].read_text("utf-8")


def test_lpips_is_sampled_by_default_and_not_needed_unless_asked_for(pair, tmp_path):
    def job(**options):
        options = {
            **SMALL,
            "features": "vgg16",
            "steps": 1,
            "summary": tmp_path / "s.csv",
            **options,
        }
        return Experiment(crop, None, "srcnn", **options)

    crop = write(tmp_path / "crop.tif", imagery(96, 96), BANDS)
    (row,) = only(summary(job()), scheme="all", model="bicubic", metric="lpips")
    assert 0 < float(row["mean"]) < 1
    feedback = Recorder()
    assert not only(summary(job(features_file=pair[0]), feedback), metric="lpips")
    assert feedback.warnings[0].startswith(
        "LPIPS is left out. fine.tif is missing or does not hold"
    )
    with pytest.raises(FinescaleError, match="does not hold vgg16"):
        summary(job(features_file=pair[0], lpips="all"))


def test_ablations_go_to_the_networks_that_have_the_part():
    def variants(architectures, ablations, **options):
        job = Experiment("unused", None, architectures, ablations=ablations, **options)
        return {variant.name: variant for variant in plan_variants(job)}

    forest = variants(["srcnn", "srgan", "msrb"], ["gam", "acon"])
    assert {name: v.recipe.adversary.parts for name, v in forest.items() if "msrb" in name} == {
        "msrb": ("ghost", "acon", "gam"),
        "msrb without GAM": ("ghost", "acon"),
        "msrb without Meta-ACONC": ("ghost", "gam"),
        "msrb without GAM and Meta-ACONC": ("ghost",),
    }
    assert [name for name, v in forest.items() if v.settings.get("gam")] == ["srgan with GAM"]
    simsr = variants("simsr", [*SIMSR_PARTS, "block_size", "corrupted"], width=8, blocks=1)
    built = [new_network("simsr", 2, 3, v.settings, 0).settings for v in simsr.values()]
    changed = [dict(own.items() - built[0].items()) for own in built[1:]]
    assert changed == [
        *({f"no_{part}": True} for part in SIMSR_PARTS),
        *({"block_size": size} for size in (4, 16, 32, 64)),
        *({"corrupted": share} for share in (5, 10, 20)),
    ]
    published = variants("edsr", "residual", width=8, blocks=1)["edsr without residual"]
    assert not new_network("edsr", 2, 3, published.settings, 0).settings.get("residual")
    with pytest.raises(FinescaleError, match="No network here has ghost"):
        variants(["msrb", "fast"], "ghost", recipe="pixel")


def test_too_little_ground_is_refused(tmp_path):
    small = write(tmp_path / "small.tif", imagery(100, 100))
    with pytest.raises(FinescaleError, match="fewer than 10 separate"):
        engine.run(Experiment(small, report=tmp_path / "r.html"))
    with pytest.raises(FinescaleError, match="change TILE_SIZE"):
        engine.run(Experiment(small, tile_size=100))
    assert list(tmp_path.iterdir()) == [small]
