"""How sure a lake is, and how far off its area may be.

`benchmarks/lakes_calibration.py` fits the constants.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

CONFIDENCE_WEIGHTS = (-0.17, 1.32, 0.27)
"""Of the columns of `confidence_features`, in a logistic regression."""
SHORE_ERROR = (0.219, 1.0)
"""How far a modelled shore is off on average, in pixels: for a sure lake, and more per doubt."""
THRESHOLD_SHORE_ERROR = 0.38

_MAX_PIXELS = 100
"""Beyond this, size says no more about a lake: a cloud's shadow is as large."""


def confidence_features(probability: ArrayLike, pixels: ArrayLike) -> NDArray[np.float64]:
    """Return (lakes, 3): a 1, the logit of `probability` and the log of `pixels`, both clipped.

    `probability` is each lake's mean probability of water, and `pixels` its area in pixels.
    """
    clipped = np.clip(probability, 1e-3, 1 - 1e-3)
    logit, size = np.log(clipped / (1 - clipped)), np.log(np.clip(pixels, 0.1, _MAX_PIXELS))
    return np.column_stack([np.ones_like(logit), logit, size])


def confidence(probability: ArrayLike, pixels: ArrayLike) -> NDArray[np.float64]:
    """Return the chance, from 0 to 1, that each lake is real water.

    `probability` is each lake's mean probability of water, and `pixels` its area in pixels.
    """
    logit = confidence_features(probability, pixels) @ CONFIDENCE_WEIGHTS
    return np.asarray(1 / (1 + np.exp(-logit)))


def area_error(perimeter_m: Any, pixel_m: float, confidence: Any) -> NDArray[np.float64]:
    """Return the error in m², to either side, that holds a lake's true area nine times in ten.

    `pixel_m` is the side of the sensor's pixels. `confidence` runs from 0 to 1, and is NaN for a
    thresholded lake.
    """
    sure, per_doubt = SHORE_ERROR
    modelled = sure + per_doubt * (1 - confidence)
    shift = np.where(np.isnan(confidence), THRESHOLD_SHORE_ERROR, modelled)
    return np.asarray(shift * pixel_m * perimeter_m)
