import sys
from pathlib import Path

import numpy as np
import pytest
from rasters import Recorder, imagery, read, validity, write

import finescale
from finescale.core.app import engine
from finescale.core.base.errors import CancelledError, FinescaleError
from finescale.core.jobs.preview import Preview
from finescale.core.models.catalogue import load_model
from finescale.core.preview.tile_cache import _TILE
from finescale.core.sources.file import FileRaster


def bounds(top, left, bottom, right):
    return 500_000 + 10 * left, 4_100_000 - 10 * bottom, 500_000 + 10 * right, 4_100_000 - 10 * top


def preview(source, view, bands=(1,), feedback=None, **fields):
    output = Path(source).with_name("preview.tif")
    job = Preview(source, bounds(*view), bands, output=output, **fields)
    return engine.run(job, feedback).output


@pytest.mark.parametrize(
    ("model", "scale"), [("fast", 4), ("fast", 3), ("fast", 7), ("bicubic", 2)]
)
def test_some_bands_of_a_view_equal_the_full_run_with_its_gaps(tmp_path, model, scale):
    pixels = imagery(140, 150, bands=6)
    pixels[:, 60:70, 50:100] = 0
    source = write(tmp_path / "in.tif", pixels, nodata=0)
    full = finescale.superresolve(source, tmp_path / "full.tif", model=model, scale=scale).output
    for view in ((50, 40, 80, 70), (55, 60, 140, 150)):
        made = preview(source, view, (6, 1, 3), model=model, scale=scale)
        top, left, bottom, right = (scale * edge for edge in view)
        assert np.array_equal(read(made), read(full)[[5, 0, 2], top:bottom, left:right])
        assert np.array_equal(validity(made), validity(full)[[5, 0, 2], top:bottom, left:right])


def test_a_second_view_reads_only_its_own_window_and_leaves_no_file_open(tmp_path, monkeypatch):
    source = write(tmp_path / "in.tif", imagery(700, 700))
    preview(source, (0, 0, 60, 60))
    reads, real = [], FileRaster._read_raw
    monkeypatch.setattr(
        FileRaster, "_read_raw", lambda *given: reads.append(given[1]) or real(*given)
    )
    preview(source, (10, 10, 50, 50))
    assert reads == []
    preview(source, (330, 330, 380, 380))
    (window,) = reads
    model = load_model("fast", None, 4, "cpu")
    assert max(window.shape) <= _TILE + 2 * (model.spec.tiling.halo + model.statistics_radius)
    if sys.platform == "linux":
        assert source not in [link.resolve() for link in Path("/proc/self/fd").iterdir()]
    # Windows refuses this while the file is open.
    source.unlink()


def test_a_file_that_is_written_again_is_read_again(tmp_path):
    source = write(tmp_path / "in.tif", imagery())
    before = read(preview(source, (0, 0, 30, 30)))
    write(source, imagery() * 2)
    assert read(preview(source, (0, 0, 30, 30))).mean() == pytest.approx(2 * before.mean(), 1e-3)


def test_a_cancelled_view_does_not_cancel_the_next(tmp_path):
    source, cancelled = write(tmp_path / "in.tif", imagery()), Recorder(cancel_at=-1)
    with pytest.raises(CancelledError):
        preview(source, (0, 0, 30, 30), feedback=cancelled)
    assert read(preview(source, (0, 0, 30, 30))).shape == (1, 120, 120)


def test_the_largest_view_shrinks_as_the_scale_grows(tmp_path):
    source = write(tmp_path / "in.tif", imagery(400, 400))
    with pytest.raises(FinescaleError, match=r"Zoom in.*400 x 400 pixels.*320 x 320"):
        preview(source, (0, 0, 400, 400), scale=10)
