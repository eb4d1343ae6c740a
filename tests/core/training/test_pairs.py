import numpy as np
import pytest
from rasters import imagery

from finescale.core.superres.interpolation import cubic_matrix
from finescale.core.training.pairs import PairSampler, Scene, bicubic_error


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_varied_batch_is_new_and_its_parts_still_belong_together(number):
    sampler = PairSampler([Scene("shore", imagery().astype("float32"), True)], 2, 4, 16)
    batch = sampler.batch(3, np.random.default_rng(0))
    varied = batch.varied(number)
    errors = bicubic_error(cubic_matrix(16, 2).astype("float32"), varied.coarse, varied.fine)
    assert not np.array_equal(varied.coarse, batch.coarse)
    np.testing.assert_allclose(errors, varied.bicubic_error, rtol=1e-4)
