"""The models that users can name, and the weights behind them."""

from __future__ import annotations

from pathlib import Path

from .upscaler import Bicubic, Upscaler

WEIGHTS = Path(__file__).parents[1] / "weights"
LEARNED_SCALES = (2, 3, 4)


def shipped_file(model: str, scale: int) -> Path:
    """Return the weights learned for `scale`, or for the largest learned scale below it."""
    return WEIGHTS / f"{model}_x{min(scale, max(LEARNED_SCALES))}.safetensors"


def load_upscaler(model: str, model_file: str | None, scale: int, device: str) -> Upscaler:
    """Return the model in `model_file`, or else the named one. Only a network imports PyTorch."""
    if model == "bicubic" and model_file is None:
        return Bicubic(scale)
    from .loading import load_file

    path = shipped_file(model, scale) if model_file is None else Path(model_file)
    return load_file(path, scale, device)
