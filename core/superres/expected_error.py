"""The expected error of each pixel of a super-resolved raster."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..base.feedback import Feedback
from ..jobs.superres import SHIPPED_MODELS
from ..models.catalogue import is_shipped, load_model, load_uncertainty_model
from ..models.spec import COVERAGE, ROUNDING_ERROR
from ..raster.base import Band, DerivedRaster, Raster
from ..raster.calibrated import Calibrated
from ..raster.encoding import Encoding
from ..raster.patch import Patch
from ..raster.windows import Window
from .superresolved import SuperResolved

_DISAGREEMENT_WEIGHT = 1.4
"""What a known offset adds to the interval, in quadrature: 1.64 times itself if it is small beside
a normal error, and once itself if it is large."""


class ExpectedError(DerivedRaster):
    """Half the width of the interval that holds the truth nine times in ten, for each data band.

    It is in the units that QGIS shows. It is learned from the shipped models' errors. Another
    estimate is taken to be further off by as much as it differs from theirs.
    """

    def __init__(self, result: SuperResolved, feedback: Feedback) -> None:
        super().__init__(result)
        coarse, scale, device = result.source, result.scale, result.model.device
        self._bands = result.data_bands
        self._gains = [abs(result.bands[index].scale) for index in self._bands]
        values = Calibrated(coarse, self._bands, [(gain, 0.0) for gain in self._gains])
        self._reference = None
        if result.conserve or not is_shipped(result.model, scale):
            model = load_model(SHIPPED_MODELS[0], None, scale, device)
            self._reference = SuperResolved(coarse, model, scale, feedback)
        uncertainty = load_uncertainty_model(scale, device)
        self._intervals = SuperResolved(values, uncertainty, scale, feedback)
        self.bands = tuple(_error_band(result.bands[index], index) for index in self._bands)
        self.encoding = Encoding(np.dtype(np.float32), nodata=np.nan)
        text = f"The truth is expected within this of the estimate, for {COVERAGE:.0%} of pixels."
        self.tags = {**result.tags, "FINESCALE_ERROR": text}

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return the half-widths over `window` as float32, with NaN where the result is invalid."""
        intervals = self._intervals.read(window, bands)
        if intervals.is_blank:
            return Patch.blank(np.full(len(bands), np.nan, np.float32), window.shape)
        gains = np.array(self._gains, np.float32)[list(bands), None, None]
        rounding = ROUNDING_ERROR if self.source.encoding.is_integer else 0
        errors = np.hypot(intervals.values, gains * rounding)
        if self._reference:
            indices = [self._bands[band] for band in bands]
            ours = self.source.read(window, indices).with_nan()
            theirs = self._reference.read(window, indices).with_nan()
            np.hypot(errors, (ours - theirs) * (gains * _DISAGREEMENT_WEIGHT), out=errors)
        if intervals.valid is not None:
            errors[~intervals.valid] = np.nan
        return Patch(errors, intervals.valid)

    def compare_with(self, truth: Raster) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the estimate's absolute differences from `truth`, and the expected half-widths.

        `truth` must have the estimate's grid and bands. Both arrays are (bands, rows, columns) of
        the whole raster, in the units that QGIS shows, with NaN in gaps.
        """
        whole, bands = self.grid.window, range(len(self.bands))
        ours, real = (Calibrated(r, self._bands).read(whole, bands) for r in (self.source, truth))
        return np.abs(ours.with_nan() - real.with_nan()), self.read(whole, bands).with_nan()


def _error_band(band: Band, index: int) -> Band:
    return Band(f"error of {band.name or f'band {index + 1}'}", unit=band.unit)
