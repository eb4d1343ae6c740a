import csv
import html
from pathlib import Path

import numpy as np
import PIL.Image
import pyogrio.raw
import pytest
from file_names import allowed_name
from pictures import class_folders, picture, save
from rasters import Recorder, imagery, write
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import finescale
from finescale.core.app.cli import main
from finescale.core.quality.pictures.pairing import pair_by_name
from finescale.core.sources.pictures.folder import PictureFile

BICUBIC = PIL.Image.Resampling.BICUBIC
FIELD = allowed_name("<b>&field")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("pictures"), {FIELD: 3, "wood": 4})


def degraded(path, scale):
    """Return a picture cut to a multiple of `scale`, and its coarse copy."""
    with PIL.Image.open(path) as image:
        fine = image.crop((0, 0, image.width // scale * scale, image.height // scale * scale))
    return fine, fine.resize((fine.width // scale, fine.height // scale), BICUBIC)


def means(path, metric):
    with open(path, encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["metric"] == metric]
    return {(r["stratum"], r["model"]): float(r["mean"]) for r in rows if r["scheme"] != "overall"}


def test_results_and_bicubic_score_as_in_scikit_image_class_by_class(folder, tmp_path):
    expected = {}
    for path in folder.glob("*/*.png"):
        fine, coarse = degraded(path, 3)
        blocky = coarse.resize(fine.size, PIL.Image.Resampling.NEAREST)
        save(blocky, tmp_path / "blocky" / f"{path.stem}_x3.tif")
        for model, image in (("blocky", blocky), ("bicubic", coarse.resize(fine.size, BICUBIC))):
            pair = np.asarray(fine), np.asarray(image)
            options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
            scores = peak_signal_noise_ratio(*pair), structural_similarity(*pair, **options)
            for stratum in (path.parent.name, "all"):
                expected.setdefault((stratum, model), []).append(scores)
    outputs = {"summary": tmp_path / "s.csv", "report": tmp_path / "r.html"}
    result = finescale.evaluate(
        tmp_path / "blocky", folder, scale=3, niqe=True, output=tmp_path / "o.gpkg", **outputs
    )
    for column, metric in enumerate(("psnr", "ssim")):
        wanted = {key: np.mean(scores, axis=0)[column] for key, scores in expected.items()}
        assert means(outputs["summary"], metric) == pytest.approx(wanted, abs=1e-4)
    psnr = means(outputs["summary"], "psnr")
    assert result.psnr == psnr["all", "blocky"]
    assert result.gain_db == pytest.approx(result.psnr - psnr["all", "bicubic"])
    assert result.niqe == means(outputs["summary"], "niqe")["all", "blocky"] > 0
    page = outputs["report"].read_text("utf-8")
    assert html.escape(FIELD) in page
    assert FIELD not in page
    names = pyogrio.raw.read(tmp_path / "o.gpkg", columns=["picture"])[3][0]
    assert sorted(names) == sorted(p.relative_to(folder).as_posix() for p in folder.glob("*/*"))


def test_a_model_scores_as_its_results_do_on_given_coarse_pictures(folder, tmp_path, capsys):
    path = folder / "wood" / "3.png"
    low = save(degraded(path, 2)[1], tmp_path / "low" / "wood" / "3x2.png")
    (tmp_path / "sharp").mkdir()
    finescale.superresolve(low, tmp_path / "sharp" / "3.tif", scale=2)
    feedback = Recorder()
    given = finescale.evaluate(tmp_path / "sharp", folder, tmp_path / "low", feedback=feedback)
    assert "Left out 6 pictures" in feedback.warnings[0]
    save(PIL.Image.open(path), tmp_path / "one" / "3.png")
    assert main(["evaluate", str(tmp_path / "one"), "--model", "fast", "--scale", "2"]) == 0
    assert f'"psnr": {given.psnr}' in capsys.readouterr().out
    assert given.gain_db > 0


def test_transparent_pixels_do_not_count(tmp_path):
    reference, result = np.array(picture(0).convert("RGBA")), np.array(picture(0))
    reference[:9, :, 3], result[:9] = 0, 0
    save(PIL.Image.fromarray(reference), tmp_path / "fine" / "a.png")
    save(PIL.Image.fromarray(result), tmp_path / "sharp" / "a.png")
    assert finescale.evaluate(tmp_path / "sharp", tmp_path / "fine").psnr == np.inf


@pytest.mark.parametrize(
    ("references", "others", "expected"),
    [
        ("a/1.jpg b/1.jpg", "b/1.png A/1.TIF", {0: "A/1.TIF", 1: "b/1.png"}),
        ("a/1.jpg b/1.jpg b/2.jpg", "1.png 2.png", {2: "2.png"}),
        ("a/1.jpg b/2.jpg", "a/1.png a/2.png", {0: "a/1.png"}),
        ("1.jpg 1.png", "1.png 1.jpg", {0: "1.jpg", 1: "1.png"}),
        (
            "1.png 1_2.png 12.png",
            "1_2_x4.tif 12_x4.tif 1_2_x4_error.tif",
            {1: "1_2_x4.tif", 2: "12_x4.tif"},
        ),
        ("1.png 2.png", "10.png 20.png", {}),
    ],
)
def test_pictures_pair_by_name_and_never_by_a_guess(references, others, expected):
    def files(names):
        return [PictureFile(Path(n), n, n.rpartition("/")[0] or None) for n in names.split()]

    pairs = pair_by_name(files(references), files(others))
    assert {index: file.name for index, file in pairs.items()} == expected


def test_what_does_not_fit_a_folder_of_pictures_is_refused(folder, tmp_path):
    small = save(picture(3, 16, 16), tmp_path / "small" / "3.png").parent
    other = save(picture(3), tmp_path / "other" / "x.png").parent
    raster = write(tmp_path / "a.tif", imagery())
    for inputs, options, cause in [
        ([], {}, "nothing to score"),
        (folder, {"fit": True}, "leave out FIT"),
        (raster, {}, "a.tif is no folder"),
        (other, {}, "No picture in other has the name"),
        (small, {}, "3.png is 16 x 16 pixels, and its reference 41 x 36"),
        (folder, {"report": folder / "wood" / "3.png"}, "would overwrite an input"),
    ]:
        with pytest.raises(finescale.FinescaleError, match=cause):
            finescale.evaluate(inputs, folder, feedback=Recorder(), **options)
    with pytest.raises(finescale.FinescaleError, match="leave out MODEL"):
        finescale.evaluate(raster, raster, model="fast")
