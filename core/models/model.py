"""`Model`, the one interface to every model, and the model `bicubic`. This imports no PyTorch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..base.errors import FinescaleError
from ..raster.block_means import REDISTRIBUTION_RADIUS, Limits, block_limits, redistribute_clipped
from ..raster.encoding import Encoding
from ..raster.gaps import FILL_DEPTH
from ..raster.interpolation import CUBIC_RADIUS, apply_taps, cubic_taps, enlarge
from ..raster.patch import Patch, repeat_pixels
from ..raster.windows import Window
from .normalisation import Preprocessor, Sample
from .spec import ExactTiles, ModelSpec, Normalisation

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Tile:
    """One group of bands over a window and its halo, in the raster's stored units."""

    values: NDArray[Any]
    """Floats as (bands, rows, columns), with the gaps filled."""
    valid: NDArray[np.bool_] | None
    inner: Window
    """The part of `values` to enlarge."""
    window: Window
    """Where `values` lies in the raster."""
    encoding: Encoding
    """How the result will be stored, which sets the range that it must fit in."""
    is_final: bool = False
    """Whether the result is stored as it comes, so that it may already be rounded to integers."""
    floors: Sequence[float] = ()
    """Each band's `band_floor`; empty if none has one."""
    surroundings: tuple[Patch, Window] | None = None
    """The stored pixels up to `Model.statistics_radius` beyond `window`, and where they lie."""
    water: NDArray[Any] | None = None
    """How surely each pixel of `values` is open water, from 0 to 1, if a band shows that."""

    def limits(self, band: int) -> Limits:
        """Return the lowest and highest stored value that a band's result may take.

        The lowest may be an array, with a value for each pixel of `values`, halo included.
        """
        floor = self.floors[band] if self.floors else -np.inf
        return block_limits(self.values[band], floor, self.encoding)


Predictor = Callable[[Tile, Sequence[int]], Iterator[NDArray[Any]]]
"""Yields `tile.inner` enlarged, as a fresh (rows, columns) array for each band index given.

Any number of threads may call it. It raises MemoryError if the tile is too large for the device.
"""


class Differentiable(NamedTuple):
    """A model as a float32 function of one patch, for gradients."""

    pixels: NDArray[np.float32]
    """The patch after the model's normalisation, as (bands, rows, columns)."""
    valid: NDArray[np.bool_]
    scale: int
    enlarge: Callable[[Tensor], Tensor]
    """Maps a CPU tensor shaped like `pixels` to one `scale` times finer."""


class Classifier(NamedTuple):
    """The part of a model that gives each input pixel a class."""

    codes: NDArray[np.int64]
    """Each class's value in a class map."""
    description: str
    """A sentence on what the classes are."""
    halo: int
    """How many pixels around a pixel can affect its class."""
    classify: Callable[[Patch], NDArray[np.int64]]
    """Maps stored pixels to (rows, columns) of indices into `codes`."""


class Model(ABC):
    """A loaded model, ready to run on its device.

    Its methods take `sample`: blocks of one group of bands from all over a scene, in the model's
    band order. The normalisation and the precision are chosen from it, once for the scene.
    """

    spec: ModelSpec
    name: str
    sha256 = ""
    """The hash of the model file; empty if there is none."""
    device = "cpu"
    concurrency = 1
    """How many overlapping tiles to submit at once to keep the device busy."""
    estimates_input = True
    """Whether its result is the input's own quantity, and so has the same physical bounds."""
    falls_back = False
    """Whether it gives way to interpolation on data unlike the imagery that it was trained on."""
    load_for_scale: Callable[[int], Model] | None = None
    """Loads the same model for another scale, if it has other weights for that."""

    @property
    def statistics_radius(self) -> int:
        """How many pixels beyond a tile and its halo the model measures local statistics."""
        return 0

    def for_scale(self, scale: int) -> Model:
        """Return the variant of this model that is best for a larger `scale`; by default itself."""
        return self.load_for_scale(scale) if self.load_for_scale else self

    @abstractmethod
    def predictor(self, sample: Sample) -> Predictor:
        """Return the function that enlarges this scene's tiles."""

    def differentiable(self, sample: Sample, patch: Patch) -> Differentiable:
        """Return `patch` normalised, with the model as a differentiable function of those pixels.

        The gaps of `patch` must be filled already. By default it raises: there are no gradients.
        """
        raise FinescaleError(f"The model {self.name} gives no gradients; choose another.")

    def classifier(self, sample: Sample) -> Classifier:
        """Return the classifier for this scene, if the spec's extra outputs hold `CLASS_MAP`."""
        raise FinescaleError(f"The model {self.name} finds no classes; choose another.")


class Bicubic(Model):
    """Catmull-Rom interpolation, the baseline of every comparison."""

    name = "bicubic"

    def __init__(self, scale: int) -> None:
        tiling = ExactTiles(CUBIC_RADIUS + FILL_DEPTH + REDISTRIBUTION_RADIUS)
        self.spec = ModelSpec(scale, 4, Normalisation("none"), tiling, any_bands=True)
        self._taps, self.load_for_scale = cubic_taps(scale), type(self)

    def predictor(self, sample: Sample) -> Predictor:
        """Return the interpolation, which is the same for every scene."""
        return self._interpolate

    def differentiable(self, sample: Sample, patch: Patch) -> Differentiable:
        """Return PyTorch's equivalent, on pixels normalised as for the shipped models."""
        from ..networks.layers import bicubic
        from .backend.runner import with_gradients

        pixels, _, _ = Preprocessor(sample, len(patch.values))(patch.values, None)
        enlarge = with_gradients(partial(bicubic, scale=self.spec.scale))
        return Differentiable(pixels, patch.mask, self.spec.scale, enlarge)

    def _interpolate(self, tile: Tile, bands: Sequence[int]) -> Iterator[NDArray[Any]]:
        needed = tile.inner.shifted(CUBIC_RADIUS, CUBIC_RADIUS).buffered(CUBIC_RADIUS)
        for band in bands:
            padded = np.pad(tile.values[band], CUBIC_RADIUS, "symmetric")
            estimate = apply_taps(padded[needed.slices], self._taps)
            if (change := self._redistribution(tile, band)[tile.inner.slices]).any():
                estimate += repeat_pixels(change, self.spec.scale)
            yield estimate

    def _redistribution(self, tile: Tile, band: int) -> NDArray[Any]:
        """Return what each block's mean gains when what lies beyond the limits is moved."""
        means = enlarge(tile.values[band], self._taps.mean(axis=0, keepdims=True))
        valid = None if tile.valid is None else tile.valid[band]
        change: NDArray[Any] = redistribute_clipped(means, valid, tile.limits(band)) - means
        return change
