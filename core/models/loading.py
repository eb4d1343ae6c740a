"""Making a `Model` from a file or from a network in memory. This imports PyTorch."""

from __future__ import annotations

from pathlib import Path

from safetensors.torch import load_file

from ..base.errors import FinescaleError
from ..networks.architectures.fast.uncertainty import UncertaintyNet
from ..networks.base import Network
from .conditioned import MeanPreservingModel
from .external import load_external
from .model import Model
from .modelfile import is_finescale_file, read_model_file
from .spec import ModelSpec, spec_of
from .stretched import StretchedTorchModel
from .uncertainty import UncertaintyModel


def model_from_file(path: Path, device: str) -> Model:
    """Return the model in a Finescale, PyTorch or ONNX file, on the named device."""
    if not is_finescale_file(path):
        return load_external(path, device)
    file = read_model_file(path)
    if file.spec.guide:
        raise FinescaleError(
            f"The model in {path.name} only sharpens with a guide; choose another."
        )
    return model_from_network(file.network, file.name, device, file.sha256, file.spec)


def model_from_network(
    network: Network, name: str, device: str, sha256: str = "", spec: ModelSpec | None = None
) -> Model:
    """Return a model that runs `network`. It is moved and frozen, so pass a copy to keep it."""
    spec = spec or spec_of(network)
    if spec.normalisation.method == "percentiles":
        return StretchedTorchModel(network, spec, name, device, sha256)
    return MeanPreservingModel(network, spec, name, device, sha256)


def uncertainty_model_from_file(path: Path, scale: int, device: str) -> Model:
    """Return the `UncertaintyModel` for `scale` with the weights in a safetensors file."""
    network = UncertaintyNet()
    network.load_state_dict(load_file(path))
    return UncertaintyModel(network, scale, device)
