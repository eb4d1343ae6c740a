"""Calibrating the expected error, so that its interval holds nine true values in ten on a scene."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

from ...jobs.superres import SHIPPED_MODELS
from ...models.catalogue import LEARNED_SCALES, UNCERTAINTY_FILE, load_model
from ...models.model import Model, Tile
from ...models.normalisation import Preprocessor
from ...models.spec import COVERAGE, ROUNDING_ERROR
from ...models.uncertainty import UncertaintyModel
from ...networks.architectures.fast.uncertainty import CENTRES, MAX_SCALE, UncertaintyNet
from ...raster.encoding import Encoding
from ...raster.interpolation import area_taps, enlarge
from ...raster.windows import Window
from ...superres.degradation import BOX_MTF
from ..data.augmented import BANDS
from ..data.batches import FineImage, Image
from ..data.degradations import augment, simulate_sensor
from .models import TYPICAL_MTF, TrainingContext

_SCALES = 2, 3, 4, 6, 10
"""The others are interpolated."""
_CROPS_PER_PLACE, _TRIES = 2, 5
_MIN_SIDE, _MAX_SIDE = 12, 64
"""Of a crop, in coarse pixels."""
_BANDWIDTHS, _RIDGE = (0.45, 3.0, 3.0, 3.0, 1.8), 0.5
"""In standard deviations of each statistic. They were chosen by leaving out a place at a time."""
_MIN_WIDTH = 0.3


def calibrate(network: UncertaintyNet, context: TrainingContext) -> None:
    """Fit the network's `widths` and their correction to the errors of `fast`, and save it."""
    network.widths.fill_(1)
    network.coefficients.zero_()
    imagery, rng = context.imagery, np.random.default_rng(0)
    statistics, residuals, means = [], [], []
    for scale in _SCALES:
        learned = min(scale, LEARNED_SCALES[-1])
        model = load_model("", str(context.file(SHIPPED_MODELS[0], learned)), learned, "cpu")
        model.falls_back = True
        uncertainty, widths = UncertaintyModel(deepcopy(network), scale, "cpu"), []
        for fine, coarse in _pairs(imagery.images, scale, rng):
            sample = [(coarse, np.ones(coarse.shape, bool))]
            statistics.append(uncertainty.statistics(sample, Preprocessor(sample, BANDS)))
            estimate, expected = (_enlarged(m, coarse, scale) for m in (model, uncertainty))
            widths.append(np.log(_needed_width(fine, estimate, expected)))
        means.append(np.mean(widths))
        residuals += [width - means[-1] for width in widths]
    scales = np.log(np.arange(MAX_SCALE + 1).clip(1))
    network.widths[:] = torch.from_numpy(np.exp(np.interp(scales, np.log(_SCALES), means)))
    _fit_correction(network, torch.stack(statistics), torch.tensor(residuals), rng)
    metadata = {"credits": imagery.credits}
    save_file(network.state_dict(), context.output / UNCERTAINTY_FILE.name, metadata)


def _pairs(
    images: Sequence[FineImage], scale: int, rng: np.random.Generator
) -> Iterator[tuple[FineImage, Image]]:
    """Yield as many crops of each place, each with coarse copies: sharp, usual and random."""
    places = defaultdict(list)
    for image in images:
        if min(image.pixels.shape[1:]) >= _MIN_SIDE * scale:
            places[image.place].append(image)
    for own in places.values():
        crops = (_crop(own[rng.integers(len(own))], scale, rng) for _ in range(_TRIES))
        valid = [crop for crop in crops if np.isfinite(crop.pixels).all()]
        for number, fine in enumerate(valid[:_CROPS_PER_PLACE]):
            copies = [simulate_sensor(fine.pixels, scale, mtf) for mtf in (BOX_MTF, TYPICAL_MTF)]
            for coarse in copies if number else [*copies, augment(fine.pixels, scale, rng)]:
                yield fine, np.rint(coarse) if fine.is_integer else coarse


def _crop(image: FineImage, scale: int, rng: np.random.Generator) -> FineImage:
    spans = []
    for length in image.pixels.shape[1:]:
        side = min(length // scale, _MAX_SIDE) * scale
        start = rng.integers(length - side + 1)
        spans.append(slice(start, start + side))
    return FineImage(image.place, image.pixels[:BANDS, spans[0], spans[1]], image.is_integer)


def _enlarged(model: Model, coarse: Image, scale: int) -> Image:
    """Return a model's result for an image that has no gaps, resampled to `scale`."""
    whole, own = Window(0, 0, *coarse.shape[1:]), model.spec.scale
    predict = model.predictor([(coarse, np.ones(coarse.shape, bool))])
    bands = predict(Tile(coarse, None, whole, whole, Encoding(coarse.dtype)), range(len(coarse)))
    taps = area_taps(own, scale)
    return np.stack([band if own == scale else enlarge(band, taps, own) for band in bands])


def _needed_width(truth: FineImage, estimate: Image, expected: Image) -> float:
    """Return the factor on `expected` with which the interval holds `COVERAGE` of the truth."""
    squares = np.square((np.rint(estimate) if truth.is_integer else estimate) - truth.pixels)
    if truth.is_integer:
        squares = (squares - ROUNDING_ERROR**2).clip(0)
    ratios = np.sqrt(squares) / expected.clip(np.finfo(np.float32).eps)
    return max(float(np.quantile(ratios.ravel()[::7], COVERAGE)), _MIN_WIDTH)


def _fit_correction(
    network: UncertaintyNet, statistics: Tensor, residuals: Tensor, rng: np.random.Generator
) -> None:
    """Fit a kernel ridge regression of (N,) log widths on (N, 5) statistics, in place."""
    network.centres[:] = statistics[np.resize(rng.permutation(len(statistics)), CENTRES)]
    network.bandwidths[:] = statistics.std(dim=0).clamp(min=0.01) * torch.tensor(_BANDWIDTHS)
    design, penalty = (network.kernel(part.double()) for part in (statistics, network.centres))
    normal = design.T @ design + _RIDGE * penalty + 1e-3 * torch.eye(CENTRES)
    network.coefficients[:] = torch.linalg.solve(normal, design.T @ residuals.double())
