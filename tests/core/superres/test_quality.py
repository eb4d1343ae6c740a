"""The shipped model against bicubic, on imagery that it was not trained on."""

import numpy as np
import pytest
from model_quality import BOX, SENSOR, gain
from rasters import SAMPLE


@pytest.mark.parametrize("scale", range(2, 11))
@pytest.mark.parametrize(("mtf", "least"), [(SENSOR, 1.0), (BOX, 0.3)])
def test_every_scale_beats_bicubic_on_the_sample(scale, mtf, least):
    assert gain(SAMPLE, scale, mtf) > least


@pytest.mark.parametrize(("mtf", "target"), [(SENSOR, 1.5), (BOX, 0.55)])
def test_x4_meets_its_targets_on_other_places(data, mtf, target):
    gains = [gain(path, 4, mtf) for path in sorted((data / "eval").glob("*.tif"))]
    assert np.mean(gains) >= target
    assert min(gains) > 0
