import numpy as np
import pytest
from model_quality import through_jpeg
from rasters import imagery, read, write

import finescale
from finescale.core.training.data.augmented import AugmentedSampler
from finescale.core.training.data.batches import FineImage
from finescale.core.training.data.degradations import (
    simulate_resampling,
    simulate_sensor,
)
from finescale.core.training.data.jpeg import jpeg_compress

RAMP = np.add.outer(np.arange(160), 3 * np.arange(200))[None].astype("float32")


@pytest.mark.parametrize("mtf", [0.2, 0.3, 1])
def test_the_simulated_sensor_equals_degrade(tmp_path, mtf):
    fine = imagery(120, 160).astype("float32")
    job = finescale.degrade(write(tmp_path / "fine.tif", fine), tmp_path / "coarse.tif", mtf=mtf)
    inner = np.s_[:, 3:-3, 3:-3]
    np.testing.assert_allclose(
        simulate_sensor(fine, 4, mtf)[inner], read(job.output)[inner], rtol=1e-5
    )


@pytest.mark.parametrize(
    ("kind", "ratio", "shift"), [("cubic", 1.05, 0.3), ("linear", 2.7, -0.2), ("cubic", 2, 0)]
)
def test_resampling_moves_nothing(kind, ratio, shift):
    moved = simulate_resampling(RAMP, 4, 0.3, kind, ratio, shift) - simulate_sensor(RAMP, 4, 1)
    in_fine_pixels = moved[:, 10:-10, 10:-10] / 4
    assert np.abs(in_fine_pixels).max() < 0.05


@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_compression_keeps_each_band_in_its_units(bands):
    coarse = imagery(64, 72)[:bands] * np.float32([1, 1e-4, 5, 1])[:bands, None, None]
    errors = (jpeg_compress(coarse, 80) - coarse).std(axis=(1, 2)) / coarse.std(axis=(1, 2))
    assert (errors > 0.005).all()
    assert (errors < 0.4).all()


@pytest.mark.parametrize(("bands", "quality"), [(1, 30), (3, 75), (3, 95)])
def test_compression_is_libjpegs(bands, quality):
    coarse = imagery(45, 70, bands).astype("float32")
    ours, theirs = (compress(coarse, quality) for compress in (jpeg_compress, through_jpeg))
    assert (ours - theirs).std() < 0.6 * (theirs - coarse).std()
    assert (ours - coarse).std() == pytest.approx((theirs - coarse).std(), rel=0.05)


@pytest.mark.parametrize("scale", [2, 4, 7])
def test_a_batch_depends_only_on_its_number_and_its_pairs_belong_together(scale):
    pixels = imagery(200, 240).astype("float32")
    pixels[:, :5, :5] = np.nan
    first, second = (
        AugmentedSampler([FineImage("shore", pixels, True)], scale, 12, seed=3) for _ in range(2)
    )
    first.batch(4, np.random.default_rng(1), 0)
    batch, again = (pool.batch(40, np.random.default_rng(0), 9) for pool in (first, second))
    np.testing.assert_equal(batch, again)
    assert all(np.isfinite(part).all() for part in batch[:5])
    means = batch.fine.reshape(40, 4, 12, scale, 12, scale).mean(axis=(3, 5))
    assert np.corrcoef(means.ravel(), batch.coarse.ravel())[0, 1] > 0.9
