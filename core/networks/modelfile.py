"""Model files: safetensors whose metadata says how to build and run the network."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from ..jobs.errors import FinescaleError
from .fast import FastNet
from .registry import ARCHITECTURES

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Model:
    """A network with its weights, on the CPU in float32."""

    network: FastNet
    name: str
    sha256: str
    """The hash of the whole file."""
    metadata: Mapping[str, str]


def save_model(path: Path, network: FastNet, name: str, credit: str, training: str) -> None:
    tensors = {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "name": name,
        "architecture": next(k for k, kind in ARCHITECTURES.items() if kind is type(network)),
        "settings": json.dumps(network.settings),
        "scale": str(network.scale),
        "bands": str(network.bands),
        "value_range": "any",
        "tiling": json.dumps({"halo": network.halo}),
        "credits": credit,
        "training": training,
        "checksum": _checksum(tensors),
    }
    save_file(tensors, path, metadata)


def load_model(path: Path) -> Model:
    """Read a model file. Nothing in it is run as code."""
    if not path.is_file():
        raise FinescaleError(f"The model file {path.name} does not exist; check the path.")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata)
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if _checksum(tensors) != metadata["checksum"]:
            raise ValueError("checksum")
        if not all(torch.isfinite(tensor).all() for tensor in tensors.values()):
            raise ValueError("weights")
        network = ARCHITECTURES[metadata["architecture"]](
            int(metadata["scale"]), int(metadata["bands"]), **json.loads(metadata["settings"])
        )
        network.load_state_dict(tensors)
    except (SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise FinescaleError(
            f"The model file {path.name} is damaged or is not a safetensors file; "
            "get a fresh copy of it."
        ) from error
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    return Model(network.eval(), metadata.get("name", path.stem), sha256, metadata)


def _check_format(path: Path, metadata: Mapping[str, str]) -> None:
    if "format_version" not in metadata:
        raise FinescaleError(
            f"The model file {path.name} has no Finescale metadata; choose one made by Finescale."
        )
    newer = int(metadata["format_version"]) > FORMAT_VERSION
    if newer or metadata["architecture"] not in ARCHITECTURES:
        raise FinescaleError(
            f"The model file {path.name} has a format or architecture that this version of "
            "Finescale does not know; update the plugin."
        )


def _checksum(tensors: Mapping[str, torch.Tensor]) -> str:
    digest = hashlib.sha256()
    for key in sorted(tensors):
        digest.update(key.encode())
        digest.update(tensors[key].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
