"""The network behind the shipped models.

It works like a finite-volume scheme. It sees only the differences between valid neighbours,
and it returns two things: texture that averages to zero inside each input pixel, and a potential
whose slope moves brightness across pixel edges, which undoes the sensor's blur. These promises
follow from that form and hold for any weights:

- an offset does not matter, and flat ground stays flat;
- the value of an invalid pixel never reaches a valid one;
- whatever flows out of a pixel flows into a valid neighbour, so each band keeps its mean;
- a flipped or turned image gives the flipped or turned result, so nothing shifts;
- the reach is finite, so tiles with a halo join exactly.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from ...ops.edges import inflow
from .backbone import Backbone, Conditioning, ModulatedConv


class FastNet(Backbone):
    """The mean-preserving generator of the models `fast` and `best`.

    Its pixels are in units of their band's mean absolute difference between neighbours.
    """

    def __init__(self, scale: int, bands: int = 4, width: int = 32, blocks: int = 4) -> None:
        super().__init__(scale, bands, width, blocks)
        self.potential = ModulatedConv(width, bands, cells=1)
        self.texture = ModulatedConv(width, bands * scale * scale, cells=scale)

    def forward(
        self,
        pixels: Tensor,
        conditioning: Tensor,
        valid: Tensor | None = None,
        local: Tensor | None = None,
    ) -> Tensor:
        """Super-resolve (N, bands, H, W) to (N, bands, H * scale, W * scale).

        `pixels` and the result are in units of each band's mean absolute difference between
        neighbours. `conditioning` holds a vector of `SceneStats.conditioning` for each image, or
        one for all. `valid` is a boolean mask of the shape of `pixels`. `local` holds the maps of
        `LocalStatistics`, as (N, 3, H, W).
        """
        change, texture = self.parts(pixels, conditioning, valid, local)
        level = (pixels + change).repeat_interleave(self.scale**2, dim=1)
        return functional.pixel_shuffle(level + texture, self.scale)

    def parts(
        self,
        pixels: Tensor,
        conditioning: Tensor,
        valid: Tensor | None = None,
        local: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return the two parts of the result, before they are added and pixel-shuffled.

        They are the change of each input pixel's mean, (N, bands, H, W) in float32, and the
        zero-mean texture inside it, (N, bands * scale * scale, H, W).
        """
        scene = Conditioning.of(conditioning, self.bands, local)
        features = self.features(pixels, scene, valid)
        potential = self.potential(features, scene, scene.unmixing)
        texture = self.texture(features, scene, self.texture_mixing(scene.unmixing))
        if scene.weight is not None:
            potential = potential * scene.weight
            texture *= scene.weight.to(texture.dtype)
        return inflow(potential, valid), texture

    def texture_mixing(self, unmixing: Tensor) -> Tensor:
        """Return (N, bands, bands) matrices as ones for the texture's channels.

        They also take each input pixel's mean out of its subpixels.
        """
        cells = self.scale**2
        centring = torch.eye(cells, device=unmixing.device) - 1 / cells
        return torch.kron(unmixing.contiguous(), centring[None])
