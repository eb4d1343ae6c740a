"""The guided model: loading it, and running it on tiles through the backend."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from torch import Tensor

from ..base.errors import FinescaleError
from ..networks.architectures.guided.filters import Sensor, cropped, fill
from ..networks.architectures.guided.network import MARGIN, GuidedNet, Summary
from ..networks.architectures.guided.regression import regress
from ..networks.architectures.guided.trust import fallback_weight, reject_changes
from .backend.devices import inference_dtype
from .backend.runner import Runner
from .catalogue import WEIGHTS
from .modelfile import is_finescale_file, read_model_file
from .spec import spec_of

GUIDED_FILE = WEIGHTS / "guided.safetensors"


class GuidedModel:
    """A `GuidedNet` on its device. Only its CNNs may use 16 bits: the regression needs 32."""

    def __init__(self, network: GuidedNet, name: str, device: str, sha256: str = "") -> None:
        self._runner = Runner(network, device, lightweight=True)
        network.convolve_in(inference_dtype(self._runner.device))
        self._forward = self._runner.in_float32(_forward)
        self.spec, self.name, self.sha256 = spec_of(network), name, sha256
        self.device = self._runner.device.type

    def sharpen(
        self, sensor: Sensor, inputs: Sequence[NDArray[Any] | None], bands: Sequence[int],
        with_error: bool,
    ) -> list[tuple[NDArray[Any], NDArray[Any]]]:  # fmt: skip
        """Return one tile's estimate and the fall-back's weight, for each of `bands` of `inputs`.

        With `with_error`, the error takes the estimate's place. Both are (rows, columns) on the
        fine grid and lack the halo, but a weight that is 0 everywhere is empty. `inputs` are the
        pixels, guide, gains, summary, valid and usable of `regress` and `GuidedNet`, without a
        batch axis. Raises MemoryError if the tile is too large.
        """
        results = self._runner.run(self._forward, inputs, sensor, tuple(bands), with_error)
        images = [result[0].numpy() for result in results]
        return list(zip(images[::2], images[1::2]))


def load_guided_model(model_file: str | None, device: str) -> GuidedModel:
    """Return the guided model in `model_file`, or else the shipped one."""
    path = Path(model_file or GUIDED_FILE)
    file = read_model_file(path)
    if not isinstance(file.network, GuidedNet):
        raise FinescaleError(f"The model in {path.name} takes no guide; choose a guided model.")
    return GuidedModel(file.network, file.name, device, file.sha256)


def is_guided_file(path: str | Path) -> bool:
    """Return whether a model file holds a guided model. Raises if the file is damaged."""
    return is_finescale_file(Path(path)) and read_model_file(Path(path)).spec.guide


def _forward(
    network: GuidedNet, pixels: Tensor, guide: Tensor, gains: Tensor, rows: Tensor,
    valid: Tensor | None, usable: Tensor | None, sensor: Sensor, bands: Sequence[int],
    with_error: bool,
) -> list[Tensor]:  # fmt: skip
    evidence, results = regress(sensor, pixels, guide, gains, usable), []
    reject_changes(sensor, evidence, gains, Summary.of(rows).unexplained)
    for band in bands:
        own, summary = evidence.select(band), Summary.of(rows[..., band, None])
        known = None if valid is None else valid[:, band, None]
        fine, error = network(sensor, fill(pixels[:, band, None], known), own, summary, with_error)
        missing = None if usable is None else (1 - usable) * (1 if known is None else known)
        weight = cropped(fallback_weight(own.features, summary.unexplained, missing), MARGIN // 2)
        is_needed = cropped(weight, MARGIN // 2 - 1).any()
        results += [
            error if with_error else fine,
            sensor.from_cells(weight) if is_needed else weight[..., :0],
        ]
    return [cropped(result, MARGIN * sensor.ratio) for result in results]
