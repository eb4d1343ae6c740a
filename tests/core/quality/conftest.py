from types import SimpleNamespace

import pytest
from rasters import imagery, write

import finescale


@pytest.fixture(scope="package")
def scene(tmp_path_factory):
    """Real imagery of several chunks, degraded, and restored by a network and by bicubic."""
    folder = tmp_path_factory.mktemp("scene")
    fine = write(folder / "fine.tif", imagery(320, 448), ("blue", "green", "red", "nir"))
    low = finescale.degrade(fine, folder / "low.tif").output
    return SimpleNamespace(
        fine=fine,
        low=low,
        sharp=finescale.superresolve(low, folder / "sharp.tif").output,
        cubic=finescale.superresolve(low, folder / "cubic.tif", "bicubic").output,
        strata=finescale.stratify(fine, folder / "strata.gpkg", tile_size=400).output,
    )
