"""The shipped models against bicubic, on imagery that they were not trained on."""

import numpy as np
import pytest
from model_quality import BOX, SENSOR, gain, ndvi_errors
from rasters import SAMPLE, imagery, read, write
from scipy.ndimage import gaussian_filter

import finescale
from finescale.core.jobs.superres import SHIPPED_MODELS

each_model = pytest.mark.parametrize("model", SHIPPED_MODELS)


@pytest.mark.parametrize("scale", range(2, 11))
@pytest.mark.parametrize(("mtf", "least"), [(SENSOR, 1.0), (BOX, 0.3)])
def test_every_scale_beats_bicubic_on_the_sample(scale, mtf, least):
    assert gain(SAMPLE, scale, mtf) > least


@pytest.mark.parametrize(("mtf", "target"), [(SENSOR, 1.5), (BOX, 0.55)])
def test_x4_meets_its_targets_on_other_places_and_best_is_better(data, mtf, target):
    scenes = sorted((data / "eval").glob("*.tif"))
    fast, best = ([gain(path, 4, mtf, model) for path in scenes] for model in SHIPPED_MODELS)
    assert np.mean(best) > np.mean(fast) >= target
    assert min(fast + best) > 0


@each_model
@pytest.mark.parametrize("mtf", [SENSOR, BOX])
def test_ndvi_is_nearer_the_truth_than_bicubics(model, mtf):
    bicubic, ours = ndvi_errors(SAMPLE, mtf, model)
    assert ours < bicubic


@each_model
@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize(("swell", "noise"), [(20, 0), (200, 0), (0, 5), (20, 15)])
def test_calm_water_gets_no_pattern_and_little_noise(tmp_path, model, scale, swell, noise):
    """Deblurring that does not spare water doubles its noise."""
    pixels, rng = imagery(96, 192).astype("float32"), np.random.default_rng(0)
    waves = gaussian_filter(rng.normal(size=(96, 96)), 4)
    pixels[:, :, 96:] = 300 + swell * waves + rng.normal(0, noise, (4, 96, 96))
    source = write(tmp_path / "in.tif", pixels)

    def roughness(name):
        result = read(finescale.superresolve(source, tmp_path / "o.tif", name, scale=scale).output)
        return np.diff(result[:, :, 120 * scale :]).std()

    assert roughness(model) < (1.1 if noise else 1.25) * roughness("bicubic")
