"""The backbone of the shipped networks: from differences between neighbours to features.

It is conditioned on statistics of the whole scene. An image's conditioning vector holds its scene's
sharpness, the matrix from its bands to their principal components, and the matrix back. If one
vector is given for a whole batch, it is folded into the weights. Maps of local statistics can then
adapt it pixel by pixel.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...base import Network
from ...ops.edges import differences
from .symmetry import Layout, symmetric_init, symmetrise, with_symmetric_gradient

_SHARPNESS_MIDDLE, _SHARPNESS_UNIT = 3.03, 0.25
"""These take the sharpness of a typical sensor to -1, and that of a block average to 1."""
_CODE_SIZE = 2


class Conditioning(NamedTuple):
    """The parts of a batch's conditioning vectors."""

    sharpness: Tensor
    """(N, 2): how sharp the scene is among sensors, and how much softer it is than any sensor."""
    mixing: Tensor
    """(N, bands, bands): from the bands to their partly whitened principal components."""
    unmixing: Tensor
    """(N, bands, bands): the way back."""
    offsets: Tensor | None = None
    """(N, 2, H, W): what each pixel's own sharpness adds to `sharpness`; None if it is all 0."""
    contrast: Tensor | None = None
    """(N, 1, H, W): what the differences are divided by, and the features multiplied by again."""
    weight: Tensor | None = None
    """(N, 1, H, W): a factor on all that the network adds."""

    @classmethod
    def of(cls, vectors: Tensor, bands: int, local: Tensor | None = None) -> Conditioning:
        """Unpack (N, 1 + 2 * bands * bands) vectors, and recode their first value as (N, 2).

        The vectors are those of `SceneStats.conditioning`. The first value, the sharpness, is
        standardised to z and becomes z clamped to -2 to 2, and -z / 2 - 1 clamped to 0 to 2. The
        rest are only reshaped, into `mixing` and `unmixing`.

        `local` is (N, 3, H, W), as from `LocalStatistics`: how much sharper than its scene each
        pixel's surroundings are, their `contrast` and their `weight`. It needs a single vector.
        """
        sharpness = _sharpness_code(vectors[:, :1])
        mixing, unmixing = vectors[:, 1:].unflatten(1, (2, bands, bands)).unbind(1)
        if local is None:
            return cls(sharpness, mixing, unmixing)
        sharper, contrast, weight = local.split(1, dim=1)
        offsets = None
        if sharper.any():
            offsets = _sharpness_code(vectors[0, 0] + sharper) - sharpness[..., None, None]
        return cls(sharpness, mixing, unmixing, offsets, contrast, weight)


def _sharpness_code(sharpness: Tensor) -> Tensor:
    """Recode (N, 1, ...) sharpnesses as (N, 2, ...)."""
    standard = (sharpness - _SHARPNESS_MIDDLE) / _SHARPNESS_UNIT
    return torch.cat((standard.clamp(-2, 2), (-standard / 2 - 1).clamp(0, 2)), dim=1)


class SymmetricWeight(nn.Module):
    """A weight tensor that stays equivariant to flips and quarter turns through training."""

    def __init__(self, *shape: int, layout: Layout, zero: bool = False) -> None:
        super().__init__()
        self._layout, start = layout, torch.zeros(shape)
        if not zero:
            start = symmetric_init(nn.init.kaiming_uniform_(start, a=5**0.5), layout)
        self.weight = nn.Parameter(start)

    def forward(self) -> Tensor:
        """Return the weight, with a hook that makes its gradient symmetric."""
        return with_symmetric_gradient(self.weight, self._layout)

    def train(self, mode: bool = True) -> SymmetricWeight:
        """Set the mode. Leaving training removes the asymmetry that rounding errors left."""
        if self.training and not mode:
            self.weight.data.copy_(symmetrise(self.weight.data, self._layout))
        return super().train(mode)


class ModulatedConv(nn.Module):
    """A 3 x 3 convolution whose input channels have gains that follow the scene's sharpness."""

    def __init__(self, inputs: int, outputs: int, cells: int = 0) -> None:
        """With `cells` it is a zero-initialised head that gives `cells` x `cells` subpixels."""
        super().__init__()
        self._cells = cells**2
        layout = Layout(cells=cells)
        self.kernel = SymmetricWeight(outputs, inputs, 3, 3, layout=layout, zero=cells > 0)
        self.slopes = SymmetricWeight(_CODE_SIZE, inputs, layout=Layout(cells=1), zero=True)

    def forward(
        self, features: Tensor, scene: Conditioning, mixing: Tensor | None = None
    ) -> Tensor:
        """Map (N, inputs, H, W) to (N, outputs, H, W).

        `scene` is of N images or of one. `mixing` holds as many (outputs, outputs) matrices, which
        are applied to the result's channels.
        """
        weight, gains = self.kernel(), self._gains(scene.sharpness)
        if len(gains) > 1:
            result = functional.conv2d(features * gains.to(features.dtype), weight, padding=1)
            return result if mixing is None else mix_channels(result, mixing.to(result.dtype))
        if scene.offsets is not None:
            # Relative to the folded gains, so that an offset of 0 changes no bit of the result.
            relative = (self.slopes() / gains.flatten()).nan_to_num(0, 0, 0).T[None]
            factors = mix_channels(scene.offsets.to(features.dtype), relative.to(features.dtype))
            features = torch.addcmul(features, features, factors)
        folded = self.folded_weight(scene.sharpness, mixing)
        if self._cells > 1 and weight.dtype != folded.dtype:
            folded = _rounded_keeping_sums(folded, self._cells, weight.dtype)
        return functional.conv2d(features, folded.to(weight.dtype), padding=1)

    def folded_weight(self, sharpness: Tensor, mixing: Tensor | None = None) -> Tensor:
        """Return the (outputs, inputs, 3, 3) weight for one (1, 2) `sharpness` and `mixing`."""
        folded: Tensor = self.kernel() * self._gains(sharpness)
        return folded if mixing is None else (mixing[0] @ folded.flatten(1)).view(folded.shape)

    def _gains(self, sharpness: Tensor) -> Tensor:
        gains: Tensor = 1 + (sharpness[:, :, None] * self.slopes()).sum(dim=1)
        return gains[:, :, None, None]


def _rounded_keeping_sums(weight: Tensor, cells: int, dtype: torch.dtype) -> Tensor:
    """Round to `dtype` so that the weights of a pixel's subpixels keep their sum, and its mean."""
    exact: Tensor = weight.float().unflatten(0, (-1, cells))
    rounded = exact.to(dtype).float()
    lost = (exact - rounded).sum(dim=1, keepdim=True)
    return rounded.scatter_add(1, exact.abs().argmin(dim=1, keepdim=True), lost).flatten(0, 1)


class _ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = SymmetricWeight(width, width, 3, 3, layout=Layout())
        self.second = ModulatedConv(width, width)

    def forward(self, features: Tensor, scene: Conditioning) -> Tensor:
        inner = functional.silu(functional.conv2d(features, self.first(), padding=1), inplace=True)
        change: Tensor = self.second(inner, scene)
        return change.add_(features)


class Backbone(Network):
    """Residual blocks with no biases, so that flat ground gives no features."""

    normalisation = "neighbour_steps"
    any_bands = True
    default_recipe = "fast"
    halo: int

    def __init__(self, scale: int, bands: int, width: int, blocks: int) -> None:
        super().__init__(scale, bands, width=width, blocks=blocks)
        # One pixel for each convolution on the longest path, with a head's, and for the flows.
        self.halo = 2 * blocks + 3
        shape, layout = (width, 2 * bands, 3, 3), Layout("differences")
        self.stems = nn.ModuleList(
            SymmetricWeight(*shape, layout=layout, zero=index > 0)
            for index in range(1 + _CODE_SIZE)
        )
        self.body = nn.ModuleList(_ResidualBlock(width) for _ in range(blocks))

    def features(self, pixels: Tensor, scene: Conditioning, valid: Tensor | None) -> Tensor:
        """Map (N, bands, H, W) pixels to (N, width, H, W) features, ignoring invalid pixels.

        Bands are mixed in float32, since differences of colour are small beside those of
        brightness.
        """
        weights = torch.stack([stem() for stem in self.stems], dim=1)
        mixing = torch.kron(torch.eye(2, device=pixels.device)[None], scene.mixing.contiguous())
        with torch.autocast(pixels.device.type, enabled=False):
            if len(scene.sharpness) == 1:
                weight = self.folded_stem(scene.sharpness)
            else:
                weight, stem_weights = weights.flatten(1, 2), _stem_weights(scene.sharpness)
                mixing = (stem_weights[:, :, None, None] * mixing[:, None]).flatten(1, 2)
            mixed = mix_channels(differences(pixels, valid, torch.float32), mixing)
        mixed = mixed.to(weight.dtype)
        features = functional.conv2d(mixed, weight, padding=1)
        if scene.offsets is not None:
            parts = [mixed * offset for offset in scene.offsets.to(mixed.dtype).split(1, dim=1)]
            features += functional.conv2d(
                torch.cat(parts, 1), weights[:, 1:].flatten(1, 2), padding=1
            )
        if scene.contrast is not None:
            features *= scene.contrast.reciprocal().to(features.dtype)
        for block in self.body:
            features = block(features, scene)
        if scene.contrast is not None:
            features *= scene.contrast.to(features.dtype)
        return features

    def folded_stem(self, sharpness: Tensor) -> Tensor:
        """Return the first convolution's (width, 2 * bands, 3, 3) weight for a (1, 2) sharpness."""
        weights = torch.stack([stem() for stem in self.stems], dim=1)
        return (weights * _stem_weights(sharpness).view(-1, 1, 1, 1)).sum(dim=1).to(weights.dtype)

    def folded_blocks(self, sharpness: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return the weights of each residual block's two convolutions, for a (1, 2) sharpness."""
        blocks = cast("Iterable[_ResidualBlock]", self.body)
        return [(block.first(), block.second.folded_weight(sharpness)) for block in blocks]

    def predict(self, pixels: Tensor, conditioning: Tensor, valid: Tensor | None = None) -> Tensor:
        """Return `forward(pixels, conditioning, valid)`, which here uses all three arguments."""
        result: Tensor = self(pixels, conditioning, valid)
        return result


def _stem_weights(sharpness: Tensor) -> Tensor:
    """Return the (N, 3) factors with which the stems are summed, for (N, 2) `sharpness`."""
    return functional.pad(sharpness, (1, 0), value=1.0)


def mix_channels(images: Tensor, matrices: Tensor) -> Tensor:
    """Multiply the channels of (N, C, H, W) by (N, K, C) or (1, K, C) matrices: (N, K, H, W)."""
    rows: Tensor = images.permute(0, 2, 3, 1).flatten(1, 2) @ matrices.mT
    return rows.view(len(images), *images.shape[2:], -1).permute(0, 3, 1, 2)
