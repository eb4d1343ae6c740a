"""The consistency and correctness scores against opensr-test."""

import sys
from types import ModuleType

import pytest
import torch
from rasters import Recorder, read
from tiles import table

import finescale


@pytest.fixture
def oracle(monkeypatch):
    """Its plots, downloads and image alignment need libraries that these scores do not."""
    for name in ("mpltern", "requests", "satalign"):
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
    from opensr_test import Metrics

    return Metrics


def scored(fine, folder, scale):
    low = finescale.degrade(fine, folder / "low.tif", scale).output
    sharp = finescale.superresolve(low, folder / "sharp.tif", scale=scale).output
    result = finescale.evaluate(sharp, fine, low, summary=folder / "s.csv", feedback=Recorder())
    rows = [row for row in table(result.summary) if row["scheme"] == "overall"]
    ours = {row["metric"]: float(row["mean"]) for row in rows if row["model"] == "sharp"}
    lr, sr, hr = (torch.from_numpy(read(path).astype("float32")) for path in (low, sharp, fine))
    return ours, lr, sr, hr[:, : sr.shape[1], : sr.shape[2]]


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("sample/sentinel2_virginia.tif", 4),
        ("sample/sentinel2_virginia.tif", 3),
        ("pairs/grassland_submetre/naip_claremont_2020_11.tif", 2),
    ],
)
def test_the_scores_agree_on_real_imagery(oracle, data, tmp_path, name, scale):
    ours, lr, sr, hr = scored(data / name, tmp_path, scale)
    metrics = oracle(harm_apply_spectral=False, harm_apply_spatial=False, border_mask=0)
    theirs = metrics.correctness(lr, sr, hr, gradient_threshold="auto")
    assert [ours["improvement"], ours["omission"], ours["hallucination"]] == pytest.approx(
        [theirs["im_metric"], theirs["om_metric"], theirs["ha_metric"]], abs=2e-4
    )
    metrics._reflectance_distance()
    metrics._spectral_distance()
    reflectance = metrics.reflectance_error[1:-1, 1:-1].mean()
    spectral = metrics.spectral_error[1:-1, 1:-1].deg2rad().mean()
    assert ours["consistency_reflectance"] == pytest.approx(reflectance.item(), rel=1e-4)
    assert ours["consistency_spectral"] == pytest.approx(spectral.item(), abs=2e-5)
    assert ours["consistency_spatial"] < 0.05
