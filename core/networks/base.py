"""The base class of the generators, through which each declares how it is trained and run."""

from __future__ import annotations

from typing import Literal

import torch
from torch import Tensor, nn

MAX_BANDS, MAX_CLASSES = 512, 64
_LIMITS = {
    "scale": (2, 10),
    "bands": (1, MAX_BANDS),
    "width": (1, 256),
    "blocks": (0, 64),
    "classes": (2, MAX_CLASSES),
    "block_size": (1, 256),
    "corrupted": (0, 100),
}


class Network(nn.Module):
    """A generator, which maps (N, bands, H, W) to (N, bands, H * scale, W * scale).

    A subclass is built as `cls(scale, bands, **settings)` and passes every setting on to this
    constructor, which raises ValueError for one that is out of range. Model files store them.
    """

    normalisation: Literal["percentiles", "neighbour_steps"] = "percentiles"
    """The units of its input and output: each band stretched to about 0 to 1 by the scene's
    percentiles, or divided by the band's mean absolute difference between neighbouring pixels."""
    clipped_percentiles: tuple[float, float] | None = None
    """If given, its input is stretched between these instead of the usual two, and clipped."""
    residual = True
    """Whether it learns a residual that is added to an interpolation of its input."""
    any_bands = False
    """Whether it takes any number of bands in any order, `bands` at a time."""
    halo: int | None = None
    """The radius of its receptive field in input pixels, if tiles with that margin join exactly.
    With None, tiles overlap and are blended."""
    overlap = 32
    """How many input pixels blended tiles must share for their seam not to show."""
    longest_step = 256
    """The largest stride between blended tiles, in input pixels."""
    blend_sigma: float | None = None
    """The width of the Gaussian that blends tiles, in input pixels. None fades over the overlap."""
    size_multiple = 1
    """It pads its input to a multiple of this many pixels, such as its attention window."""
    takes_guide = False
    """Whether it takes its detail from a finer image, and so works at any whole scale."""
    has_classes = False
    """Whether it has a segmentation head that gives each input pixel a class."""
    default_recipe = "pixel"
    """The name of the recipe that trains it unless the user chooses another."""

    def __init__(self, scale: int, bands: int, **settings: int) -> None:
        super().__init__()
        for name, value in {"scale": scale, "bands": bands, **settings}.items():
            low, high = _LIMITS.get(name, (0, 256))
            if not low <= value <= high:
                raise ValueError(f"{name} must be from {low} to {high}")
        self.scale, self.bands, self.settings = scale, bands, settings

    def predict(self, pixels: Tensor, conditioning: Tensor, valid: Tensor | None = None) -> Tensor:
        """Super-resolve normalised (N, bands, H, W) pixels, whatever `forward` takes.

        A network may also use the scene's conditioning vectors and the pixels' validity mask.
        """
        result: Tensor = self(pixels.contiguous(memory_format=torch.channels_last))
        return result

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return next(self.parameters()).device
