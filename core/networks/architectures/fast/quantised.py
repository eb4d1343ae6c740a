"""`FastNet` in 8-bit integers, for one scene, on an x86 processor.

The network is close to homogeneous on strong input and to linear on faint input. So it is given
differences of normalised contrast, and its results are scaled back. That bounds the features, whose
ranges are then found on a test pattern. On faint ground, where normalised noise would pass for
detail, the network gives way to its own linearisation.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ....raster.windows import Window
from ...ops.edges import inflow, masked_differences
from ...ops.int8 import Int8Conv, LookupTable, Quantisation, SparseInt8Conv
from .backbone import Conditioning
from .calibration import LINEAR_RADIUS, calibrate, calibration_pattern, linearised, principal_axes
from .contrast import MAX_CONTRAST, normalise_contrast
from .network import FastNet
from .symmetry import GROUP_ORDER

_FAINT = 0.4, 0.75
"""The divisors of contrast between which the network takes over from its linearisation."""
_NEGLIGIBLE_OFFSET = 0.15
"""A local sharpness this close to the scene's, in units of its code, is not followed."""
_SILU_DOMAIN, _SILU_RANGE = -5.5, -0.28
"""The input below which the SiLU is about 0, and its lowest result."""
_MAX_ERROR = 0.15
"""On the test pattern, as a share of the results' RMS. Rounding leaves 0.03 to 0.08."""


class _Block:
    """A residual block, for the `features`' coding and the `highest` value that its SiLU gets."""

    def __init__(
        self, first: Tensor, second: Tensor, features: Quantisation, highest: Tensor
    ) -> None:
        self.before, self.after = (
            Quantisation.of_range(torch.tensor(low), highest) for low in (_SILU_DOMAIN, _SILU_RANGE)
        )
        self.first = Int8Conv(first, features, GROUP_ORDER)
        self.silu = LookupTable(functional.silu, self.before, self.after)
        self.second = Int8Conv(second, self.after, GROUP_ORDER)


class QuantisedFastNet:
    """A float32 `network` with one scene's (1, n) `conditioning` folded in, quantised to int8.

    Its width must be a multiple of 8, and it reaches `CONTRAST_HALO` pixels further. Raises
    RuntimeError if this processor does not compute what the float network does. Any number of
    threads may call `parts`.
    """

    def __init__(self, network: FastNet, conditioning: Tensor) -> None:
        scene = Conditioning.of(conditioning, network.bands)
        self._conditioning, self._halo, sharpness = conditioning, network.halo, scene.sharpness
        stem, pattern = network.folded_stem(sharpness), calibration_pattern(network.bands)
        blocks = network.folded_blocks(sharpness)
        features, self._features, peaks = calibrate(pattern, stem, blocks)

        mixing = network.texture_mixing(scene.unmixing)
        texture = network.texture.folded_weight(sharpness, mixing)
        basis = principal_axes(functional.conv2d(features, texture, padding=1))
        self._to_texture = functional.pad(basis, (network.bands, 0))[:, :, None, None]

        def head_for(code: Tensor) -> Tensor:
            components = network.texture.folded_weight(code, mixing).flatten(1).T @ basis
            potential = network.potential.folded_weight(code)
            return torch.cat((potential, components.T.unflatten(1, potential.shape[1:])))

        head = head_for(sharpness)
        self._input = Quantisation.of_range(*torch.tensor((-MAX_CONTRAST, MAX_CONTRAST)))
        self._stem = Int8Conv(stem, self._input, GROUP_ORDER)
        self._blocks = [_Block(*pair, self._features, peak) for pair, peak in zip(blocks, peaks)]
        self._head = Int8Conv(head, self._features)
        self._linear = SparseInt8Conv(linearised(stem, blocks, head), self._input)
        # What a unit of each of the sharpness's two codes adds to the weights.
        units = (sharpness + torch.eye(sharpness.shape[1])).split(1)
        self._stem_slopes = [
            SparseInt8Conv(network.folded_stem(code) - stem, self._input, GROUP_ORDER)
            for code in units
        ]
        self._head_slopes = [
            SparseInt8Conv(head_for(code) - head, self._features) for code in units
        ]

        expected = functional.conv2d(features, head, padding=1)
        error = self._run_layers(self._input.encode(pattern), _bounds(pattern), None) - expected
        if not error.norm() <= _MAX_ERROR * expected.norm():
            raise RuntimeError("its result is wrong")

    def parts(
        self, pixels: Tensor, valid: Tensor | None, local: Tensor | None, region: Window,
        inner: Window,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        """Return `FastNet.parts` of one image: the change in `region`, and the texture in `inner`.

        `inner` lies within `region`. No more is computed than they need.
        """
        bounds, bands = _bounds(pixels), pixels.shape[1]
        scene = Conditioning.of(self._conditioning, bands, local)
        around = region.buffered(1).intersection(bounds)
        differences = masked_differences(pixels, valid).view(2, bands, *bounds.shape)
        outputs = self._outputs(_mix(differences, scene.mixing[0]), scene, around)
        potential = _mix(outputs[:, :bands].contiguous(), scene.unmixing[0])
        change = inflow(potential, None if valid is None else _crop(valid, bounds, around))
        # `conv2d` would choose its kernel, and so its rounding, by the size.
        texture = torch.mkldnn_convolution(outputs, self._to_texture, None, [0], [1], [1], 1)
        return _crop(change, around, region), _crop(texture, around, inner)

    def _outputs(self, differences: Tensor, scene: Conditioning, window: Window) -> Tensor:
        """Return the potential and the texture's components in `window`, with their channels last.

        `differences` is (2, bands, H, W), of the bands' principal components, and is overwritten.
        """
        contrast, weight = (
            torch.ones(differences.shape[2:]) if each is None else each[0, 0]
            for each in (scene.contrast, scene.weight)
        )
        divisors = normalise_contrast(differences, contrast)
        codes = self._input.encode(differences.flatten(0, 1)[None])
        gains, (start, stop) = (divisors * contrast * weight)[window.slices], _FAINT
        network_gains = gains * ((divisors[window.slices] - start) / (stop - start)).clamp(0, 1)

        box = Window.around(network_gains.numpy() > 0)
        if box.is_empty:
            outputs = torch.zeros(1, *window.shape, self._to_texture.shape[1]).permute(0, 3, 1, 2)
        else:
            outputs = self._run_layers(codes, box.shifted(window.top, window.left), scene.offsets)
            outputs *= network_gains[box.slices]
            outputs = _reframed(outputs, _bounds(gains).relative_to(box), 0)
        codes = self._padded(codes, window.buffered(LINEAR_RADIUS))
        _add_sparsely(outputs, self._linear, codes, gains - network_gains)
        return outputs

    def _run_layers(self, codes: Tensor, window: Window, offsets: Tensor | None) -> Tensor:
        """Return the heads' result in `window` of the input's codes.

        Each layer is a pixel smaller on every side than the last, and is 0 outside of the image.
        `offsets` are those of `Conditioning`. They adapt only the stem and the heads, which is 95 %
        of their effect.
        """
        bounds, stem_window = _bounds(codes), window.buffered(self._halo - 2)
        codes = self._padded(codes, stem_window.buffered(1))
        features = self._stem.to_codes(codes, self._features)
        if offsets is not None:
            offsets = functional.hardshrink(offsets, _NEGLIGIBLE_OFFSET)
            for slope, offset in zip(self._stem_slopes, _reframed(offsets, stem_window, 0)[0]):
                _add_sparsely(features, slope, codes, offset, self._features.steps)
        for block in self._blocks:
            _zero_outside(features, self._features, window, bounds)
            hidden = block.first.to_codes(features, block.before)
            block.silu.apply(hidden)
            _zero_outside(hidden, block.after, window, bounds)
            features = features[..., 2:-2, 2:-2].contiguous(memory_format=torch.channels_last)
            block.second.add_to(hidden, features, self._features)
        _zero_outside(features, self._features, window, bounds)
        outputs = self._head.to_floats(features)
        if offsets is not None:
            for slope, offset in zip(self._head_slopes, _crop(offsets, bounds, window)[0]):
                _add_sparsely(outputs, slope, features, offset)
        return outputs

    def _padded(self, codes: Tensor, window: Window) -> Tensor:
        """Return `window` of the input's codes, which stands for 0 outside of them."""
        return _reframed(codes, window, float(self._input.zero_points))


def _add_sparsely(
    total: Tensor, conv: SparseInt8Conv, codes: Tensor, gains: Tensor, steps: Tensor | None = None
) -> None:
    """Add `conv`'s result times (H, W) `gains` to (1, C, H, W) with channels last, in place.

    Only pixels whose gain is not 0 are computed. With `steps`, `total` holds codes of that step.
    """
    pixels = torch.from_numpy(np.flatnonzero(gains.numpy() != 0))
    if len(pixels):
        rows = total.permute(0, 2, 3, 1).view(-1, total.shape[1])
        sums = conv.at(codes, pixels).mul_(gains.take(pixels)[:, None])
        if steps is not None:
            sums.div_(steps).round_()
        sums += rows.index_select(0, pixels)
        rows.numpy()[pixels.numpy()] = (sums if steps is None else sums.clamp_(0, 255)).numpy()


def _reframed(images: Tensor, window: Window, fill: float) -> Tensor:
    """Return `window` of (N, C, H, W) with channels last, and with `fill` where it lies outside."""
    if window != (bounds := _bounds(images)):
        padding = (
            -window.left,
            window.right - bounds.right,
            -window.top,
            window.bottom - bounds.bottom,
        )
        images = functional.pad(images, padding, value=fill)
    return images.contiguous(memory_format=torch.channels_last)


def _bounds(images: Tensor) -> Window:
    return Window(0, 0, *images.shape[-2:])


def _zero_outside(codes: Tensor, coding: Quantisation, window: Window, bounds: Window) -> None:
    """Set to 0 what lies outside `bounds`, of (N, C, H, W) codes that are centred on `window`."""
    covered = window.buffered((codes.shape[2] - window.height) // 2)
    top, left, bottom, right = bounds.intersection(covered).relative_to(covered)
    if (bottom - top, right - left) != covered.shape:
        for rim in codes[:, :, :top], codes[:, :, bottom:], codes[..., :left], codes[..., right:]:
            rim.copy_(coding.zero_points.view(-1, 1, 1))


def _crop(images: Tensor, covered: Window, window: Window) -> Tensor:
    """Return `window` of (..., H, W) images that show the window `covered`."""
    return images[(..., *window.relative_to(covered).slices)]


def _mix(images: Tensor, matrix: Tensor) -> Tensor:
    """Multiply the channels of (N, C, H, W) by a (C, C) matrix, with the same rounding at any size.

    The last digit matters, since it can tip a value to another code.
    """
    result = torch.empty_like(images)
    for planes, targets in zip(images.numpy(), result.numpy()):
        for target, (first, *others) in zip(targets, matrix.numpy()):
            np.multiply(planes[0], first, out=target)
            for plane, weight in zip(planes[1:], others):
                target += plane * weight
    return result
