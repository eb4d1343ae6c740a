"""`ModelSpec`: what a model needs and what it gives. All sizes are in input pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ..raster.block_means import REDISTRIBUTION_RADIUS

if TYPE_CHECKING:
    from ..networks.base import Network

TRAINING_PERCENTILES = (1.0, 99.0)
"""The percentiles that Finescale's training stretches to 0 and 1."""
COVERAGE = 0.9
"""The share of true values that the interval of the expected error should hold."""
ROUNDING_ERROR = 0.5
"""What whole numbers add to that interval, in quadrature: estimate and truth are both rounded."""
CLASS_MAP = "class_map"
"""The extra output of a model that also gives each input pixel a class."""


@dataclass(frozen=True)
class Normalisation:
    """How each band is rescaled for a model. The result is always put back in the input's units."""

    method: str
    """`none`; `neighbour_steps`, in units of the band's mean gradient; or `percentiles`."""
    stretch: tuple[float, float] | None = None
    """The percentiles that become 0 and 1. None divides 8-bit data by 255, and else means 1, 95."""
    clip: bool = False
    """Whether stretched values are clipped to 0 to 1."""

    def __post_init__(self) -> None:
        if self.stretch is not None:
            low, high = self.stretch
            if not 0 <= low < high <= 100:
                raise ValueError("stretch must be two rising percentiles")


@dataclass(frozen=True)
class ExactTiles:
    """Tiles of any size join exactly if each is read with a margin of `halo` pixels."""

    halo: int


@dataclass(frozen=True)
class OverlappingTiles:
    """Tiles are `tile` pixels square, share `overlap` pixels, and are blended."""

    tile: int
    overlap: int
    sigma: float | None = None
    """The width of the Gaussian blending weights. By default they fade across the overlap."""

    def __post_init__(self) -> None:
        whole = isinstance(self.tile, int) and isinstance(self.overlap, int)
        if not (whole and 8 <= self.tile <= 2048 and 0 <= self.overlap <= self.tile // 2):
            raise ValueError(
                "tile must be a whole number from 8 to 2048, and overlap one of at most half of it"
            )
        if self.sigma is not None and not 0 < self.sigma < math.inf:
            raise ValueError("sigma must be above 0")

    @property
    def halo(self) -> int:
        """The margin around a window that holds every tile that touches it."""
        return self.tile


@dataclass(frozen=True)
class ModelSpec:
    """All that a caller must know to run a model, whatever its architecture or file format."""

    scale: int
    """How many times finer its output is."""
    bands: int
    """How many bands it takes at once."""
    normalisation: Normalisation
    tiling: ExactTiles | OverlappingTiles
    any_bands: bool = False
    """Whether it takes any number of bands, in groups of `bands`, rather than exactly `bands`."""
    band_names: Sequence[str] = ()
    """The bands that it was trained on, in order, where they are known."""
    extra_outputs: tuple[str, ...] = ()
    """What it gives beside the finer pixels, such as `CLASS_MAP`."""
    guide: bool = False
    """Whether it needs a finer image of the same ground. It then works at any whole scale."""

    def with_settings(self, **settings: Any) -> ModelSpec:
        """Return a copy with `stretch`, `clip`, `band_names` and the fields of `tiling` replaced.

        These are the keys of model files. Raises ValueError or TypeError for a wrong one.
        """
        names = settings.pop("band_names", self.band_names)
        if isinstance(names, str):
            raise ValueError("band_names must be a list")
        rescaling = {key: settings.pop(key) for key in ("stretch", "clip") if key in settings}
        return replace(
            self,
            normalisation=replace(self.normalisation, **rescaling),
            tiling=replace(self.tiling, **settings),
            band_names=tuple(map(str, names)),
        )


def spec_of(network: Network) -> ModelSpec:
    """Return the spec that a network's architecture declares."""
    tiling: ExactTiles | OverlappingTiles
    if network.halo is None or network.normalisation == "percentiles":
        step = min(default_tile_step(network.scale), network.longest_step)
        tiling = OverlappingTiles(network.overlap + step, network.overlap, network.blend_sigma)
    elif network.takes_guide:
        tiling = ExactTiles(network.halo)
    else:
        tiling = ExactTiles(network.halo + REDISTRIBUTION_RADIUS)
    clipped = network.clipped_percentiles
    return ModelSpec(
        network.scale,
        network.bands,
        Normalisation(network.normalisation, clipped or TRAINING_PERCENTILES, clipped is not None),
        tiling,
        network.any_bands,
        extra_outputs=(CLASS_MAP,) if network.has_classes else (),
        guide=network.takes_guide,
    )


def default_tile_step(scale: int) -> int:
    """Return the stride between tiles in input pixels: 256, 128 or 64, less at larger scales.

    It divides the writer's windows, and gives up to about 1000 pixels of output.
    """
    return 256 if scale <= 4 else 128 if scale <= 7 else 64
