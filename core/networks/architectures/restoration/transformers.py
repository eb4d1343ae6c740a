"""SwinIR (Liang et al., 2021) and HAT (Chen et al., 2023), with spandrel's transformer layers.

Spandrel's own reconstruction has a fixed width and few scales, so these use the shared one, which
is the same at the published sizes.
"""

from __future__ import annotations

import warnings
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor, nn

from ...spandrel import import_spandrel, missing_library_error
from .base import RestorationNet, group_depths, head_count


class SwinIR(RestorationNet):
    """`blocks` Swin transformer layers, which attend within shifted windows of 8 x 8 pixels."""

    size_multiple = 8

    def __init__(
        self,
        scale: int,
        bands: int,
        width: int = 180,
        blocks: int = 36,
        residual: bool | None = None,
    ) -> None:
        super().__init__(scale, bands, width, blocks, residual)
        self.features = _SpandrelFeatures("SwinIR", bands, width, blocks, self.size_multiple)


class HAT(RestorationNet):
    """`blocks` blocks of window and channel attention. Overlapping attention ends each group."""

    size_multiple = 16

    def __init__(
        self,
        scale: int,
        bands: int,
        width: int = 180,
        blocks: int = 36,
        residual: bool | None = None,
    ) -> None:
        super().__init__(scale, bands, width, blocks, residual)
        reductions = {"compress_ratio": min(width, 3), "squeeze_factor": min(width, 30)}
        window = self.size_multiple
        self.features = _SpandrelFeatures("HAT", bands, width, blocks, window, **reductions)


class _SpandrelFeatures(nn.Module):
    """The layers of spandrel's architecture `name` that come before its reconstruction."""

    def __init__(
        self, name: str, bands: int, width: int, blocks: int, window: int, **options: int
    ) -> None:
        super().__init__()
        try:
            import_spandrel()
        except ModuleNotFoundError as error:
            raise missing_library_error(f"The architecture {name.lower()}", error) from error
        depths = group_depths(blocks)
        # The constructors read values from tensors, which the meta device does not have.
        with torch.device("cpu"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "torch.meshgrid")
            self.layers: Any = resolve_name(f"spandrel.architectures.{name}:{name}")(
                img_size=2 * window,
                in_chans=bands,
                embed_dim=width,
                depths=depths,
                num_heads=[head_count(width)] * len(depths),
                window_size=window,
                mlp_ratio=2,
                drop_path_rate=0,
                upsampler="",
                **options,
            )
        self.layers.conv_last = None
        # The buffers are index tables that follow from the settings, so files need not hold them.
        for layer in self.modules():
            for key, table in list(layer.named_buffers(recurse=False)):
                layer.register_buffer(key, table, persistent=False)

    def forward(self, centred: Tensor) -> Tensor:
        shallow: Tensor = self.layers.conv_first(centred)
        deep: Tensor = self.layers.conv_after_body(self.layers.forward_features(shallow))
        return shallow + deep
