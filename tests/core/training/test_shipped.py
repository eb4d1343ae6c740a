"""The commands that pack the imagery and train the shipped models."""

import runpy
import subprocess
import sys

import numpy as np
import pytest
from rasters import imagery, write

from finescale.core.models.catalogue import WEIGHTS
from finescale.core.models.loading import uncertainty_model_from_file
from finescale.core.models.modelfile import read_model_file
from finescale.core.training.data.batches import FineImage
from finescale.core.training.shipped.packed import read_packed, write_packed

ABSENT = "rasterio", "affine", "scipy", "shapely", "pyproj", "skimage", "PIL", "matplotlib"
TRAIN = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({ABSENT}))
from finescale.core.training.data import augmented
from finescale.core.training.shipped import calibration
augmented._POOL_SIZE, calibration._CROPS_PER_PLACE, calibration._MAX_SIDE = 4, 1, 16
runpy.run_module("finescale.core.training.shipped", run_name="__main__")
"""


def run(module, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [module, *map(str, arguments)])
    runpy.run_module(f"finescale.core.training.{module}", run_name="__main__")


def test_packed_arrays_train_every_shipped_model_with_only_pytorch(tmp_path, monkeypatch):
    folder, packed = tmp_path / "train", tmp_path / "imagery.npz"
    folder.mkdir()
    for name in ("sentinel2_shore", "sentinel2_jutland"):
        write(folder / f"{name}.tif", imagery(136, 136))
    (tmp_path / "MANIFEST.csv").write_text("path,credit,licence\ntrain/a.tif,Copernicus,open\n")
    run("shipped.pack", monkeypatch, folder, packed)
    options = ["--length=0.0001", f"--checkpoints={tmp_path}", f"--output={tmp_path}"]
    subprocess.run([sys.executable, "-c", TRAIN, packed, *options], check=True)
    assert {file.name for file in tmp_path.glob("*.safetensors")} == {
        file.name
        for file in WEIGHTS.glob("*.safetensors")
        if file.stem.split("_")[0] in ("fast", "best", "spread")
    }
    for scale in (2, 3, 4):
        model = read_model_file(tmp_path / f"best_x{scale}.safetensors")
        assert (model.network.scale, model.metadata["credits"]) == (scale, "Copernicus [open]")

    monkeypatch.setattr("finescale.core.training.shipped.calibration._MAX_SIDE", 12)
    before = (tmp_path / "spread.safetensors").read_bytes()
    run("shipped", monkeypatch, folder, *options, "--only=calibration")
    assert (tmp_path / "spread.safetensors").read_bytes() != before
    assert uncertainty_model_from_file(tmp_path / "spread.safetensors", 4, "cpu").spec.bands == 4


def test_packing_loses_nothing_and_cuts_the_largest_place_to_fit(tmp_path):
    signed = imagery(40, 50).astype("float32") - 900
    signed[1, 3:9, 4] = np.nan
    images = [
        FineImage("small", signed, True),
        FineImage("floats", signed * np.float32(1e-4), False),
        FineImage("large", imagery(400, 400, 1).astype("float32"), True),
    ]
    path = tmp_path / "imagery.npz"
    write_packed(path, images, "credit")
    whole, limit = read_packed(path), path.stat().st_size * 3 // 4
    write_packed(path, images, "credit", limit)
    assert path.stat().st_size <= limit
    *small, large = read_packed(path)[0]
    assert 256 <= large.pixels.shape[1] < 400
    assert whole[1] == "credit"
    for ours, theirs in [*zip(whole[0], images, strict=True), *zip(small, images)]:
        assert (ours.place, ours.is_integer) == (theirs.place, theirs.is_integer)
        np.testing.assert_array_equal(ours.pixels, theirs.pixels, strict=True)
    with pytest.raises(ValueError, match="do not fit"):
        write_packed(path, images, "credit", limit // 4)
