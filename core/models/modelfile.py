"""Model files: safetensors whose metadata says how to build and run the network."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from ..base.errors import FinescaleError
from ..networks.base import Network
from ..networks.registry import STORED_ARCHITECTURES, architecture_of
from .spec import ModelSpec, OverlappingTiles, spec_of

FORMAT_VERSION = 1
MAX_BYTES = 2 * 10**9
"""The largest model file that is read."""
EXTERNAL_SUFFIXES = (".pth", ".pt", ".ckpt", ".onnx")


@dataclass(frozen=True)
class ModelFile:
    """What a model file holds: a network on the CPU in float32, and its description."""

    network: Network
    name: str
    sha256: str
    """The hash of the whole file."""
    metadata: Mapping[str, str]
    spec: ModelSpec

    @property
    def pictures(self) -> list[str]:
        """The hashes of the plain pictures that it was trained or validated on, if any."""
        return self.metadata.get("pictures", "").split()


def save_model(
    path: Path,
    network: Network,
    name: str,
    credit: str,
    training: str,
    band_names: Sequence[str] = (),
    pictures: Sequence[str] = (),
) -> None:
    """Write a model file. `credit` names the training imagery, and `training` says how it was used.

    `band_names` lets a raster's bands be put in the order of training. `pictures` holds the hashes
    of the plain pictures that it has seen, so that it is never scored on them.
    """
    tensors = {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "name": name,
        "architecture": architecture_of(network),
        "settings": json.dumps(network.settings),
        "scale": str(network.scale),
        "bands": str(network.bands),
        "credits": credit,
        "training": training,
        "checksum": _checksum(tensors),
    }
    if pictures:
        metadata["pictures"] = " ".join(pictures)
    spec = spec_of(network)
    if isinstance(spec.tiling, OverlappingTiles):
        value_range = {"stretch": spec.normalisation.stretch, "clip": spec.normalisation.clip}
        metadata.update(value_range=json.dumps(value_range), tiling=json.dumps(asdict(spec.tiling)))
        metadata.update(band_names=json.dumps(list(band_names)))
    else:
        metadata.update(value_range="any", tiling=json.dumps({"halo": network.halo}))
    save_file(tensors, path, metadata)


def is_finescale_file(path: Path) -> bool:
    """Return False for external weights, and True for any other file, even a damaged one."""
    if path.suffix.lower() in EXTERNAL_SUFFIXES:
        return False
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        return True  # Opening would map it all into memory; `read_model_file` refuses it.
    try:
        with safe_open(path, "pt") as file:
            return "checksum" in (file.metadata() or {})
    except (SafetensorError, OSError):
        return True


def read_model_file(path: Path) -> ModelFile:
    """Read and verify a Finescale model file. Nothing in it is run as code."""
    sha256 = file_hash(path)
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata)
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        network, spec = _build(metadata, tensors)
    except (SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise FinescaleError(
            f"The model file {path.name} is damaged or is not a safetensors file; "
            "get a fresh copy of it."
        ) from error
    return ModelFile(network.eval(), metadata.get("name", path.stem), sha256, metadata, spec)


def stated_scale_and_bands(path: Path) -> tuple[int | None, list[str]]:
    """Return the scale and the band names in a model file's metadata, without reading its weights.

    They are None and empty unless it is a readable Finescale file of a network with fixed bands.
    """
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        return None, []
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        return int(metadata["scale"]), [*map(str, json.loads(metadata["band_names"]))]
    except (SafetensorError, OSError, KeyError, ValueError, TypeError):
        return None, []


def file_hash(path: Path) -> str:
    """Return a model file's SHA-256, after checking that it can be read and is not too large."""
    if not path.is_file():
        raise FinescaleError(f"The model file {path.name} does not exist; check the path.")
    if any("\ud800" <= character <= "\udfff" for character in str(path)):
        raise FinescaleError(f"The path of the model file {path.name!a} is not UTF-8; rename it.")
    if path.stat().st_size > MAX_BYTES:
        raise FinescaleError(f"The model file {path.name} is over the limit of 2 GB; use another.")
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def _build(
    metadata: Mapping[str, str], tensors: dict[str, torch.Tensor]
) -> tuple[Network, ModelSpec]:
    if _checksum(tensors) != metadata["checksum"]:
        raise ValueError("checksum")
    if not all(torch.isfinite(tensor).all() for tensor in tensors.values()):
        raise ValueError("weights")
    network = STORED_ARCHITECTURES[metadata["architecture"]](
        int(metadata["scale"]), int(metadata["bands"]), **json.loads(metadata["settings"])
    )
    network.load_state_dict(tensors)
    spec = spec_of(network)
    if isinstance(spec.tiling, OverlappingTiles):
        settings = json.loads(metadata["value_range"]) | json.loads(metadata["tiling"])
        spec = spec.with_settings(**settings, band_names=json.loads(metadata["band_names"]))
    return network, spec


def _check_format(path: Path, metadata: Mapping[str, str]) -> None:
    if "format_version" not in metadata:
        raise FinescaleError(
            f"The model file {path.name} has no Finescale metadata; choose one made by Finescale."
        )
    newer = int(metadata["format_version"]) > FORMAT_VERSION
    if newer or metadata["architecture"] not in STORED_ARCHITECTURES:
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
