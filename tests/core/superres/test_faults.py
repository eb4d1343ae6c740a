"""Bad input and bad luck end in one sentence, with nothing lost and nothing left behind."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import rasterio.shutil
import torch
from external_models import onnx_model
from file_names import link
from rasters import Recorder, imagery, read, write

import finescale
from finescale.core.networks.architectures.fast.network import FastNet
from finescale.core.networks.architectures.fast.quantised import QuantisedFastNet


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "in.tif", imagery(300, 300))


@pytest.fixture
def refused(tmp_path):
    """Check that a job fails for `cause`, and that the folder is byte for byte as it was."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def refused(cause, source, output=tmp_path / "earlier.tif", **options):
        (tmp_path / "earlier.tif").write_bytes(b"earlier")
        before = contents()
        with pytest.raises(finescale.FinescaleError, match=cause) as caught:
            finescale.superresolve(source, output, **options)
        assert "\n" not in str(caught.value)
        assert contents() == before

    return refused


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("has no band 5; choose from 1 to 4", {"bands": [1, 5]}),
        ("does not overlap", {"extent": (0, 0, 10, 10)}),
        ("EXTENT must be", {"extent": (5, 0, 1, 10)}),
        ("SCALE must be at least 1", {"scale": 0}),
        ("at a SCALE of 1 there is nothing to sharpen", {"scale": 1}),
        ("MODEL must be one of", {"model": "nearest"}),
        ("does not exist", {"model_file": "nowhere.safetensors"}),
        ("Cancelled", {"feedback": Recorder(cancel_at=0)}),
    ],
)
def test_bad_options(refused, source, cause, options):
    refused(cause, source, **options)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_a_device_that_is_not_there(refused, source):
    refused("finds no cuda device", source, device="cuda")


def test_a_missing_file(refused, tmp_path):
    refused("does not exist", tmp_path / "nowhere.tif")


def test_a_file_that_is_no_raster(refused, tmp_path):
    (tmp_path / "page.tif").write_text("<html>Please log in</html>")
    refused("cannot be opened as a raster", tmp_path / "page.tif")


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("striped.tif", {}),
        ("tiled.tif", {"tiled": True, "compress": "deflate"}),
        ("envi.bil", {"driver": "ENVI"}),
        ("picture.jpg", {"driver": "JPEG"}),
        ("picture.png", {"driver": "PNG"}),
        ("picture.jp2", {"driver": "JP2OpenJPEG"}),
    ],
)
def test_a_truncated_file(refused, tmp_path, name, profile):
    path = write(tmp_path / name, (imagery(700, 700, 3) // 12).astype("uint8"), **profile)
    os.truncate(path, int(path.stat().st_size * 0.7))
    refused("truncated or damaged", path, model="bicubic")


def test_complex_numbers(refused, tmp_path):
    refused("complex", write(tmp_path / "slc.tif", imagery().astype("complex64")))


def test_a_class_map(refused, tmp_path):
    path = write(tmp_path / "classes.tif", (imagery(bands=1) % 3).astype("uint8"))
    with rasterio.open(path, "r+") as raster:
        raster.write_colormap(1, {0: (0, 0, 255), 1: (0, 255, 0), 2: (255, 0, 0)})
    refused("classes", path)


def test_writing_over_the_input_under_any_name(refused, source, tmp_path):
    link(tmp_path / "link.tif", source)
    rasterio.shutil.copy(source, tmp_path / "inner.vrt", driver="VRT")
    outer = (tmp_path / "inner.vrt").read_text().replace("in.tif", "inner.vrt")
    (tmp_path / "outer.vrt").write_text(outer)
    refused("overwrite an input", source, source)
    refused("overwrite an input", source, tmp_path / "link.tif")
    refused("overwrite an input", tmp_path / "inner.vrt", source)
    refused("overwrite an input", tmp_path / "outer.vrt", source)


@pytest.mark.parametrize("name", ["model.onnx", "model.finescale.json", "model.onnx.data"])
@pytest.mark.parametrize("parameter", ["output", "error"])
def test_writing_over_a_part_of_the_model(refused, source, tmp_path, name, parameter):
    model = onnx_model(tmp_path)
    (tmp_path / "model.finescale.json").write_text("{}")
    (tmp_path / "model.onnx.data").write_bytes(b"weights")
    link(tmp_path / "link.tif", tmp_path / name)
    refused("overwrite an input", source, model_file=model, **{parameter: tmp_path / "link.tif"})


def test_bad_destinations(refused, source, tmp_path):
    (tmp_path / "folder.tif").mkdir()
    refused("end out.png in .tif", source, tmp_path / "out.png")
    refused("is a folder", source, tmp_path / "folder.tif")
    refused("does not exist; create it", source, tmp_path / "nowhere" / "out.tif")


def test_too_little_disk_is_found_before_starting(refused, source, monkeypatch):
    usage = shutil.disk_usage(source)._replace(free=1_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    feedback = Recorder()
    refused("needs about .* of disk space and .* has 1.0 MB free", source, feedback=feedback)
    assert not feedback.shares


def test_a_result_past_the_limit_is_refused_at_once(refused, tmp_path):
    band = '<VRTRasterBand dataType="Byte" band="1"><NoDataValue>0</NoDataValue></VRTRasterBand>'
    huge = f'<VRTDataset rasterXSize="2000000" rasterYSize="2000000">{band}</VRTDataset>'
    (tmp_path / "huge.vrt").write_text(huge)
    refused("over the limit", tmp_path / "huge.vrt")


@pytest.mark.skipif(sys.platform == "win32", reason="only POSIX limits the size of a file")
def test_a_write_that_fails_midway(source, tmp_path):
    output = tmp_path / "out.tif"
    output.write_bytes(b"earlier")
    command = [sys.executable, "-m", "finescale", "superresolve", source, output]
    limited = ["sh", "-c", 'ulimit -f 2000; exec "$@"', "sh", *command, "--model=bicubic"]
    done = subprocess.run(limited, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "out.tif cannot be written: file too large" in done.stderr
    assert "Traceback" not in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"in.tif", "out.tif"}
    assert output.read_bytes() == b"earlier"


def test_an_earlier_outputs_statistics_and_overviews_go_with_it(source, tmp_path):
    for ending in ("", ".aux.xml", ".ovr", ".msk"):
        (tmp_path / f"out.tif{ending}").write_bytes(b"earlier")
    finescale.degrade(source, tmp_path / "out.tif")
    assert {path.name for path in tmp_path.iterdir()} == {"in.tif", "out.tif"}


@pytest.fixture
def small_device(monkeypatch):
    """Make the network fail as CUDA does on more than so many pixels."""

    def limit(pixels):
        def limited(parts, network, batch, *more):
            if batch[0, 0].numel() > pixels:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return parts(network, batch, *more)

        for kind in (FastNet, QuantisedFastNet):
            monkeypatch.setattr(kind, "parts", lambda *a, parts=kind.parts: limited(parts, *a))

    return limit


def test_running_out_of_device_memory_goes_on_with_smaller_tiles(source, tmp_path, small_device):
    expected = read(finescale.superresolve(source, tmp_path / "a.tif").output)
    small_device(120 * 120)
    feedback = Recorder()
    output = finescale.superresolve(source, tmp_path / "b.tif", feedback=feedback).output
    assert np.array_equal(read(output), expected)
    assert "tiles of 64 pixels" in feedback.warnings[-1]


def test_a_device_too_small_for_any_tile(refused, source, small_device):
    small_device(10)
    refused("ran out of memory even on tiles of 16", source, feedback=Recorder())


def test_empty_tiles_skip_the_network_and_take_almost_no_space(tmp_path, small_device):
    source = write(tmp_path / "in.tif", np.zeros((4, 1500, 1500), "uint16"), nodata=0)
    small_device(0)
    finescale.superresolve(source, tmp_path / "out.tif")
    assert (tmp_path / "out.tif").stat().st_size < 0.002 * 4 * 6000 * 6000 * 2
    assert not read(tmp_path / "out.tif", overview_level=2).any()
