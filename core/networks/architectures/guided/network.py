"""The network behind guided sharpening.

Each band goes through it alone, in three steps. A CNN on cells of 2 x 2 coarse pixels weighs four
regressions on the guide. A CNN on the coarse pixels gates and corrects the detail that they give,
in each quarter of a pixel. Then the result is made to agree with the input. So it takes any number
of bands and of guide bands, in any units, at any whole ratio.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...base import Network
from .filters import Sensor, cropped, filter_each, from_cells, high_pass, smooth
from .regression import FEATURES, Evidence, total_of

MARGIN = 12
"""How many coarse pixels along the edges the regression and the first CNN leave wrong. The later
steps do so for as many again."""

_START = (0.2, 0.4, 0.4, 0.0, 0.0, 0.0)
"""The first CNN's outputs before training: a weight for each of the regression's gains, and two
shares that are noise."""
_EVEN = (
    (0, 0, 0, 1, 0, 0, 0),
    (0, 0, 0.25, -0.5, 0.25, 0, 0),
    (0, 0.25, -0.5, 0.5, -0.5, 0.25, 0),
    (0.25, -0.5, 0.25, 0, 0.25, -0.5, 0.25),
)
"""The identity and three second differences, whose products span all mirror-symmetric filters."""
_SHIFTING = (
    (0, 0, -0.5, 0, 0.5, 0, 0),
    (0, 0.1, -0.2, 0, 0.2, -0.1, 0),
    (0, 0, 0.5, -1, 0.5, 0, 0),
)
"""The first, third and second differences, whose sum can move an image."""


class Summary(NamedTuple):
    """How the guide suits a band over the whole scene. Pairs are along rows and columns."""

    unexplained: Tensor
    """(N, 1): the share of the band's `high_pass` that the scene's gains leave."""
    roughness: Tensor
    """(N, 1): how many times a second `high_pass` amplifies what is left."""
    sensor_variance: Tensor
    """(N, 1): that of the sensor's blur, in coarse pixels squared."""
    shifts: Tensor
    """(N, 2, 1): the band's own shift from the guide, in fine pixels."""
    blurs: Tensor
    """(N, 2, 1): the variance of the blur that makes the guide as sharp as the band."""
    falloffs: Tensor
    """(N, 2, 1): how steeply the guide's spectrum falls towards its Nyquist frequency."""
    aliasing: Tensor
    """(N, 2, 1): from 0 if the guide is moved by whole pixels to 1 if by half a pixel. For a
    guide that was interpolated before, it is minus twice the fraction of a pixel of that."""

    @classmethod
    def of(cls, rows: Tensor) -> Summary:
        """Unpack (N, 11, 1), which holds the fields in their order."""
        return cls(*rows[:, :3].unbind(1), *rows[:, 3:].split(2, 1))


class GuidedEstimate(NamedTuple):
    """The network's results as (N, 1, *fine), in the units of its input."""

    fine: Tensor
    """What the sensor turns back into the pixels, less their noise."""
    error: Tensor | None
    """Half the width of the 90 % interval around `fine`."""


class GuidedNet(Network):
    """Sharpens coarse bands with a finer guide. `scale` and `bands` do not limit what it takes."""

    normalisation = "neighbour_steps"
    any_bands = takes_guide = True
    halo = 2 * MARGIN

    def __init__(self, scale: int = 2, bands: int = 8, width: int = 16) -> None:
        super().__init__(scale, bands, width=width)
        self.scene = nn.Sequential(nn.Linear(9, 32), nn.SiLU(), nn.Linear(32, width))
        self.focus = nn.Sequential(
            nn.Linear(9, 48), nn.SiLU(), nn.Linear(48, 48), nn.SiLU(),
            nn.Linear(48, 2 + len(_EVEN) ** 2),
        )  # fmt: skip
        self.embed = _pointwise(FEATURES, width)
        self.near = nn.Conv2d(width, width, 3, padding=1)
        self.mix = _pointwise(width, width)
        self.weigh = _pointwise(width, len(_START))
        self.context = _pointwise(width, 2 * width)
        self.stem = nn.Conv2d(8, width, 3, padding=1, bias=False)
        self.body = nn.Conv2d(width, width, 3, padding=1)
        self.head = _pointwise(width, 8)
        self.error = nn.Sequential(
            nn.Conv2d(width + 2, 8, 3, padding=1), nn.SiLU(), _pointwise(8, 5)
        )
        self.error_scale = nn.Sequential(nn.Linear(9, 32), nn.SiLU(), nn.Linear(32, 2))
        self.weigh.weight.data.zero_()
        for layer in (self.head, self.focus[-1], self.error_scale[-1]):
            for weights in layer.parameters():
                weights.data.zero_()
        self.embed.weight.data *= 0.4
        self.weigh.bias = nn.Parameter(torch.tensor(_START))

    def forward(
        self, sensor: Sensor, pixels: Tensor, evidence: Evidence, summary: Summary,
        with_error: bool = False, margin: int = MARGIN,
    ) -> GuidedEstimate:  # fmt: skip
        """Sharpen one band's (N, 1, H, W) `pixels`, whose gaps must be filled.

        `evidence` is what `regress` found for that band. The results lack `margin` coarse pixels on
        each side, an even number.
        """
        scenes = _scene_inputs(summary, sensor.ratio)
        cells = self._cell_features(evidence.features[:, 0], scenes, margin // 2)
        *weights, first, second = _as_planes(self.weigh(cells)).split(1, 1)
        tried = cropped(evidence.gains[:, :, :, 0], margin // 2).unbind(1)
        gains = total_of(each * weight for each, weight in zip(tried, weights))
        target, predictors, disagreement = (cropped(each, margin) for each in evidence[2:5])
        detail = cropped(evidence.detail, margin * sensor.ratio)
        fit = total_of(from_cells(g).mul_(x) for g, x in _by_channel(gains, predictors))
        injected = total_of(sensor.from_cells(g).mul_(x) for g, x in _by_channel(gains, detail))
        injected = filter_each(injected, self._kernels(scenes, summary.shifts))

        residual = target - fit
        inputs, size = _normalised(residual, fit, sensor.to_quarters(injected), disagreement)
        hidden = self._pixel_features(inputs, cells)
        correction, gate = map(sensor.from_quarters, self.head(hidden).split(4, 1))
        injected = gate.add_(1).relu_() * injected
        injected += correction.mul_(sensor.interpolate(size))

        # A real sensor's noise and aliasing would be amplified into rings and zigzags.
        noise = from_cells(first / 8) * residual + from_cells(second / 32) * high_pass(residual)
        fine = sensor.enlarge(cropped(pixels, margin) - noise - sensor.degrade(injected)) + injected
        if not with_error:
            return GuidedEstimate(fine, None)
        seen = torch.cat([hidden.float(), size.log() / 2, inputs[:, :1].abs()], 1).detach()
        scales = (self.error_scale(scenes[0]) + self.error_scale(scenes[1]))[:, 0, :, None, None]
        floor, slope = (
            (logarithm + scale - 1).clamp(-9, 9).exp()
            for logarithm, scale in zip(self.error(seen).split(4, 1), scales.split(1, 1))
        )
        floor, slope = sensor.from_quarters(floor * size), sensor.interpolate(slope.contiguous())
        error = floor.square() + (slope * injected.detach()).square()
        return GuidedEstimate(fine, (error + 1e-12).sqrt())

    def convolve_in(self, dtype: torch.dtype) -> None:
        """Cast the two CNNs to `dtype`. What carries the pixels' own values stays in float32."""
        for layer in self.children():
            if isinstance(layer, nn.Conv2d):
                layer.to(dtype)

    def _cell_features(self, features: Tensor, scenes: Sequence[Tensor], margin: int) -> Tensor:
        """Return the first CNN's features as (N, width, *cells), less `margin` cells."""
        inputs = _as_input(cropped(features, max(margin - 1, 0)), self.embed)
        bias = (self.scene(scenes[0]) + self.scene(scenes[1])).to(inputs.dtype)
        hidden = self.embed(inputs).add_(bias[:, 0, :, None, None]).relu_()
        hidden = cropped(self.near(hidden).add_(hidden).relu_(), min(margin, 1))
        return self.mix(hidden).relu_()  # type: ignore[no-any-return]

    def _pixel_features(self, inputs: Tensor, cells: Tensor) -> Tensor:
        """Return the second CNN's features as (N, width, *coarse), given those of the first."""
        count, _, rows, columns = inputs.shape
        # A cell's context holds that of its two columns, and is added to both of its rows.
        context = self.context(cells).permute(0, 2, 3, 1).reshape(count, rows // 2, 1, -1)
        hidden = self.stem(_as_input(inputs, self.stem)).permute(0, 2, 3, 1)
        hidden = hidden.reshape(count, rows // 2, 2, -1).add_(context).relu_()
        hidden = hidden.view(count, rows, columns, -1).permute(0, 3, 1, 2)
        return self.body(hidden).add_(hidden).relu_()  # type: ignore[no-any-return]

    def _kernels(self, scenes: Sequence[Tensor], shifts: Tensor) -> Tensor:
        """Return (N, 1, 7, 7) filters that give the guide each band's shift and sharpness."""
        even, shifting = shifts.new_tensor(_EVEN), shifts.new_tensor(_SHIFTING)
        taps, terms = [], []
        for scene, shift in zip(scenes, shifts.unbind(1)):
            outputs = self.focus(scene)
            amounts = [shift * (1 + outputs[..., 0]), shift * outputs[..., 1], shift**2]
            taps.append(even[0] + torch.stack(amounts, 2) @ shifting)
            terms.append(even.T @ outputs[..., 2:].unflatten(2, (len(even), -1)) @ even * 0.1)
        return torch.add(taps[0][..., None] * taps[1][..., None, :], terms[0] + terms[1].mT)


def _pointwise(inputs: int, outputs: int) -> nn.Conv2d:
    """Return a 1 x 1 convolution. The dilation only makes PyTorch choose a quicker kernel."""
    return nn.Conv2d(inputs, outputs, 1, dilation=2)


def _as_input(image: Tensor, layer: nn.Conv2d) -> Tensor:
    """Return an image in the type of a layer's weights, with its channels last in memory."""
    return image.to(layer.weight.dtype, memory_format=torch.channels_last, copy=True)


def _as_planes(image: Tensor) -> Tensor:
    """Return a layer's output as float32, with each channel contiguous."""
    return image.to(torch.float32, memory_format=torch.contiguous_format, copy=True)


def _by_channel(first: Tensor, second: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each channel of two images, as (N, 1, rows, columns)."""
    return zip(first.split(1, 1), second.split(1, 1))


def _scene_inputs(summary: Summary, ratio: int) -> list[Tensor]:
    """Return the summary scaled to about -1 to 1, as (N, 1, 9) for rows and for columns."""
    coarseness = torch.full_like(summary.roughness, 2 / ratio)
    common = [
        (summary.unexplained + 0.01).log() * 0.5 + 1,
        (summary.roughness - 4.3) * 2,
        1 - summary.sensor_variance * 6.6,
        coarseness,
        coarseness**2,
    ]
    blurs, falloffs = summary.blurs * 6, (summary.falloffs - 2.5) * 0.6
    return [
        torch.stack(
            [blurs[:, i], blurs[:, 1 - i], falloffs[:, i], summary.aliasing[:, i], *common], 2
        )
        for i in (0, 1)
    ]


def _normalised(
    residual: Tensor, fit: Tensor, quarters: Tensor, disagreement: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the second CNN's (N, 8, *coarse) inputs, and their (N, 1, *coarse) unit.

    The unit is their local size, so that faint and strong edges look alike.
    """
    fit = fit * 0.4
    power = total_of(each.square() for each in (residual, fit, *quarters.split(1, 1)))
    size = smooth(power.detach()).add_(1e-4).sqrt_()
    residual, fit = residual / size, fit / size
    return torch.cat([residual, fit, residual * fit, disagreement, quarters / size], 1), size * 0.25
