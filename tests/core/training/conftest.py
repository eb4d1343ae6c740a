import pytest
from rasters import imagery, write


@pytest.fixture
def scene(tmp_path):
    """A raster in a folder of its own, so that tests can list what a job leaves in `tmp_path`."""
    (tmp_path / "in").mkdir()
    names = ("blue", "green", "red", "nir")
    return write(tmp_path / "in" / "scene.tif", imagery(160, 160), names)
