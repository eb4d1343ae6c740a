"""A layer of lakes as the jobs that measure it see it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

ESTIMATE_NOTE = (
    "Lakes from super-resolved imagery are a model's estimate: use them for counts and size "
    "distributions, not for one lake's position or area."
)
_SLIVER_M2 = 1e-4


def is_large_enough(areas: NDArray[np.float64], min_area: float) -> NDArray[np.bool_]:
    """Rounding neither drops a lake of just the size, nor makes a lake of a hairline."""
    return areas >= max(min_area * (1 - 1e-7), _SLIVER_M2)
