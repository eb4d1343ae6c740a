import pytest
from lakes import read_layer
from rasters import Recorder

import finescale


@pytest.fixture
def detect(tmp_path):
    """A function that runs `detectlakes` with some options, and returns its layer."""

    def run(raster, **options):
        options = {"feedback": Recorder(), **options}
        result = finescale.detectlakes(raster, tmp_path / "lakes.gpkg", **options)
        lakes = read_layer(result.output)
        assert result.count == len(lakes)
        assert list(lakes.fields["lake_id"]) == list(range(1, len(lakes) + 1))
        return lakes

    return run
