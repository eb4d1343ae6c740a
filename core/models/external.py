"""External models: PyTorch weights that spandrel recognises, and ONNX files.

Only tensors and graphs are read, so nothing in a file is run as code.
"""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from ..base.errors import FinescaleError
from ..jobs.superres import model_sidecar
from ..networks.spandrel import import_spandrel, missing_library_error
from .model import Model
from .modelfile import file_hash
from .spec import ModelSpec, Normalisation, OverlappingTiles, default_tile_step
from .stretched import StretchedTorchModel

_OVERLAP = 32


def load_external(path: Path, device: str) -> Model:
    """Return the model in an ONNX file or in PyTorch weights, with its sidecar's settings."""
    sha256 = file_hash(path)
    try:
        if path.suffix.lower() == ".onnx":
            from .onnx import OnnxModel

            return OnnxModel(path, device, sha256, partial(_spec, path))
        descriptor = _spandrel_descriptor(path)
    except ModuleNotFoundError as error:
        raise missing_library_error(f"Running {path.name}", error) from error
    spec = _spec(path, descriptor.scale, descriptor.input_channels, None)
    return StretchedTorchModel(_Padded(descriptor), spec, path.stem, device, sha256)


def _spec(path: Path, scale: int, bands: int, fixed_tile: int | None) -> ModelSpec:
    """Return the default spec of an external model, with what its sidecar file states instead."""
    if not 2 <= scale <= 10:
        raise FinescaleError(
            f"{path.name} has a scale of {scale}; choose a model with one from 2 to 10."
        )
    tile = fixed_tile or default_tile_step(scale) + _OVERLAP
    spec = ModelSpec(
        scale,
        bands,
        Normalisation("percentiles", clip=True),
        OverlappingTiles(tile, min(_OVERLAP, tile // 3)),
        band_names=("red", "green", "blue") if bands == 3 else (),
    )
    sidecar = model_sidecar(path)
    try:
        settings = json.loads(sidecar.read_bytes()) if sidecar.is_file() else {}
        spec = spec.with_settings(**settings)
        if fixed_tile and settings.get("tile", tile) != tile:
            raise ValueError(f"the model takes only tiles of {tile} pixels")
    except (ValueError, TypeError) as error:
        raise FinescaleError(f"{sidecar.name} cannot be used ({error}); correct it.") from error
    return spec


def _spandrel_descriptor(path: Path) -> Any:
    spandrel = import_spandrel()
    try:
        if path.suffix.lower() == ".safetensors":
            weights = load_file(path)
        else:
            weights = torch.load(path, "cpu", weights_only=True)
        descriptor = spandrel.ModelLoader().load_from_state_dict(
            spandrel.canonicalize_state_dict(weights)
        )
    except spandrel.UnsupportedModelError as error:
        raise FinescaleError(
            f"The weights in {path.name} are of no architecture that Finescale or spandrel knows; "
            "export the model to ONNX instead."
        ) from error
    # A damaged file can make the reader, or the architecture that it resembles, raise anything.
    except Exception as error:
        raise FinescaleError(
            f"The model file {path.name} is damaged, or holds code, which Finescale never runs; "
            "get a copy that holds only weights, or export it to ONNX."
        ) from error
    is_image_model = isinstance(descriptor, spandrel.ImageModelDescriptor)
    if not is_image_model or descriptor.input_channels != descriptor.output_channels:
        raise FinescaleError(f"{path.name} is no super-resolution model; choose another.")
    return descriptor


class _Padded(torch.nn.Module):
    """Pads the input to a size that the network takes. Spandrel's own call would also clamp."""

    def __init__(self, descriptor: Any) -> None:
        super().__init__()
        self.network, self._scale = descriptor.model, descriptor.scale
        self._sizes, self._call = descriptor.size_requirements, descriptor._call_fn

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Map (N, bands, H, W) of any size to (N, bands, H * scale, W * scale)."""
        rows, columns = pixels.shape[-2:]
        right, below = self._sizes.get_padding(columns, rows)
        padded = torch.nn.functional.pad(pixels, (0, right, 0, below), "replicate")
        result: torch.Tensor = self._call(self.network, padded)
        return result[..., : rows * self._scale, : columns * self._scale]
