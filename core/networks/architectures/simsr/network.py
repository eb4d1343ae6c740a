"""SIMSR as a whole: shallow features, classes, groups of blocks, and a pixel shuffle."""

from __future__ import annotations

from typing import TypeGuard

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...base import Network
from ...layers import DEVIATION, MID_GREY, bicubic, convolution, zeroed
from ...ops.scan import scan
from .blocks import Blocks, Scan
from .regions import label_regions, scan_route
from .semantics import SegmentationHead, corrupt_labels, one_hot, prototypes

_BLOCKS_PER_GROUP = 4


class SIMSR(Network):
    """The generator, which equals bicubic interpolation until it is trained.

    `block_size` is the side in pixels of the blocks that regions are made of. For ablations,
    `corrupted` is the percentage of pixels given a wrong class, and each `no_` switch drops a part.
    """

    overlap, longest_step = 16, 128
    default_recipe = "simsr"
    class_reach = 3
    """The radius of the segmentation head's receptive field, in input pixels."""

    def __init__(
        self,
        scale: int,
        bands: int,
        width: int = 64,
        blocks: int = 24,
        classes: int = 5,
        block_size: int = 8,
        corrupted: int = 0,
        no_semantics: bool = False,
        no_directions: bool = False,
        no_chunks: bool = False,
        no_shift: bool = False,
        no_attention: bool = False,
    ) -> None:
        sizes = {"width": width, "blocks": blocks, "classes": classes, "block_size": block_size}
        off = {"no_semantics": no_semantics, "no_directions": no_directions, "no_chunks": no_chunks}
        # Checkpoint names are hashed from the settings, so these two are stored only when set.
        off |= {"no_shift": True} if no_shift else {}
        off |= {"no_attention": True} if no_attention else {}
        super().__init__(scale, bands, **sizes, corrupted=corrupted, **off)
        self.scan: Scan = scan
        self._directions = 1 if no_directions else 4
        self.shallow = nn.Conv2d(bands, width, 3, padding=1, padding_mode="replicate")
        self.blocks = Blocks(
            blocks, width, self._directions, not no_semantics, not no_shift, not no_attention
        )
        self.fusions = nn.ModuleList(
            convolution(width, width) for _ in range(0, blocks, _BLOCKS_PER_GROUP)
        )
        self.deep = convolution(width, width, 1)
        self.detail = zeroed(convolution(width, bands * scale**2))
        self.head = None if no_semantics else SegmentationHead(width, classes)
        self.has_classes = not no_semantics

    def forward(self, pixels: Tensor) -> Tensor:
        """Super-resolve (N, bands, H, W), stretched to about 0 to 1. The result is float32."""
        device_type = pixels.device.type
        autocast = torch.is_autocast_enabled(device_type)
        dtype = torch.get_autocast_dtype(device_type) if autocast else pixels.dtype
        # Rounding must not move a pixel to another class.
        with torch.autocast(device_type, enabled=False):
            smooth, shallow = bicubic(pixels, self.scale), self.features(pixels)
            pixel_prototypes, regions = self._guidance(shallow)
            route, blocks = scan_route(regions, self._directions), self.blocks(dtype)
        pixel_prototypes = None if pixel_prototypes is None else pixel_prototypes.to(dtype)
        features = shallow = shallow.to(dtype)
        for number, fusion in enumerate(self.fusions):
            inner = features.permute(0, 2, 3, 1)
            for block in blocks[number * _BLOCKS_PER_GROUP : (number + 1) * _BLOCKS_PER_GROUP]:
                inner = block(inner, pixel_prototypes, route, self.scan)
            features = features + fusion(inner.permute(0, 3, 1, 2))
        detail = functional.pixel_shuffle(self.detail(self.deep(features) + shallow), self.scale)
        return smooth.add(detail, alpha=DEVIATION)

    @property
    def classifier(self) -> SegmentationHead:
        """The segmentation head. Raises ValueError if the network was built without one."""
        if self.head is None:
            raise ValueError("without semantics there are no classes")
        return self.head

    def features(self, pixels: Tensor) -> Tensor:
        """Map stretched (N, bands, H, W) pixels to the head's input, (N, width, H, W)."""
        standard = (pixels - MID_GREY) / DEVIATION
        features: Tensor = self.shallow(standard.contiguous(memory_format=torch.channels_last))
        return features.contiguous(memory_format=torch.channels_last)

    def logits(self, pixels: Tensor) -> Tensor:
        """Map stretched (N, bands, H, W) pixels to the head's (N, classes, H, W) logits."""
        logits: Tensor = self.classifier(self.features(pixels))
        return logits

    def _guidance(self, shallow: Tensor) -> tuple[Tensor | None, Tensor]:
        """Return each pixel's prototype as (tokens, C), and its region as (N, H, W)."""
        if self.head is None:
            images = torch.arange(len(shallow), device=shallow.device)
            return None, images[:, None, None].expand_as(shallow[:, 0])
        settings = self.settings
        with torch.no_grad():
            labels = self.head(shallow).argmax(dim=1)
        if settings["corrupted"]:
            labels = corrupt_labels(labels, settings["classes"], settings["corrupted"])
        masks = one_hot(labels, settings["classes"]).to(shallow.dtype)
        pixel_prototypes = masks.flatten(2).mT @ prototypes(shallow, masks)
        regions = label_regions(masks, settings["block_size"], not settings["no_chunks"])
        return pixel_prototypes.flatten(0, 1), regions


def has_classes(network: Network) -> TypeGuard[SIMSR]:
    """Return `network.has_classes`, and tell the type checker which methods that brings."""
    return network.has_classes
