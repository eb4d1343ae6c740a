"""Models against a plain forward pass, and against the pixels of the first release."""

import numpy as np
import pytest
import torch
from precision import float32  # noqa: F401
from rasters import blocks, imagery, read, write

import finescale
from finescale.core.models.backend import runner
from finescale.core.models.catalogue import shipped_file
from finescale.core.models.model import Tile
from finescale.core.models.modelfile import read_model_file, save_model
from finescale.core.models.safeguards.local_statistics import LocalStatistics
from finescale.core.networks.base import Network
from finescale.core.networks.registry import STORED_ARCHITECTURES
from finescale.core.raster.encoding import Encoding
from finescale.core.raster.gaps import local_maximum
from finescale.core.raster.windows import Window


@pytest.mark.parametrize(("bits", "tolerance"), [(32, 1e-4), (16, 0.02), (8, 0.12)])
def test_the_engine_gives_the_plain_forward_pass(tmp_path, request, monkeypatch, bits, tolerance):
    if bits == 32:
        request.getfixturevalue("float32")
    elif bits == 16:
        monkeypatch.setattr(runner, "has_int8", lambda device: False)
    pixels = imagery(150, 160).astype("float32")
    local, whole = LocalStatistics([(pixels, pixels > 0)], 4, 4), Window(0, 0, 150, 160)
    maps = local(Tile(pixels, None, whole, whole, Encoding(pixels.dtype)))
    vector = torch.from_numpy(local.preprocess(pixels, None)[1])[None]
    step = local.preprocess.stats.gradients.astype("float32")[:, None, None]
    with torch.no_grad():
        forward = read_model_file(shipped_file("fast", 4)).network(
            torch.from_numpy(pixels / step)[None],
            vector,
            None,
            torch.from_numpy(maps.conditioning)[None],
        )
    source = write(tmp_path / "in.tif", pixels)
    results = [
        read(finescale.superresolve(source, tmp_path / "out.tif", tile=tile, device="cpu").output)
        for tile in (None, 32)
    ]
    assert np.array_equal(*results)
    # What flows out of a blended pixel changes its neighbours.
    unblended = (local_maximum(maps.bicubic, 1) == 0) & (maps.conditioning[2] == 1)
    differences = (results[0] / step - forward[0].numpy())[:, blocks(unblended, 4)]
    assert np.std(differences) < tolerance


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("name", ["fast", "edsr", "simsr"])
def test_model_files_of_the_first_release_give_its_pixels(tmp_path, root, name):
    folder = root / "tests/fixtures/v1/models"
    source = write(tmp_path / "in.tif", imagery(20, 24, 3), names=["blue", "green", "red"])
    result = finescale.superresolve(
        source,
        tmp_path / "out.tif",
        model_file=folder / f"{name}.safetensors",
        scale=2,
        device="cpu",
        class_map=tmp_path / "classes.tif" if name == "simsr" else None,
    )
    with np.load(folder / "pixels.npz") as released:
        # Another processor may sum in another order, and so round a few pixels the other way.
        differences = np.abs(read(result.output).astype(int) - released[name])
        assert differences.max() <= 1
        assert differences.mean() < 0.005
        if result.class_map:
            assert np.array_equal(read(result.class_map), released["simsr_classes"])


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("halo", [None, 0])
def test_a_new_architecture_needs_only_its_class_and_a_line_in_the_registry(
    tmp_path, monkeypatch, halo
):
    class Nearest(Network):
        def forward(self, pixels):
            return torch.nn.functional.interpolate(pixels, scale_factor=self.scale)

    Nearest.halo = halo
    monkeypatch.setitem(STORED_ARCHITECTURES, "nearest", Nearest)
    save_model(tmp_path / "m.safetensors", Nearest(3, 4), "mine", "", "")
    source = write(tmp_path / "in.tif", imagery())
    options = {"model_file": tmp_path / "m.safetensors", "scale": 3}
    result = finescale.superresolve(source, tmp_path / "out.tif", **options)
    assert np.array_equal(read(result.output), blocks(imagery(), 3))
