"""The water network's loss and training loop."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ....base.feedback import Feedback
from ....networks.water import SUBPIXELS, WaterNetwork, box_sum
from ...fit.checkpoints import read_checkpoint, write_checkpoint
from .synthesis import Crop

_BATCH, _RATE, _WARM_UP = 12, 0.005, 40
_NEW_CROPS, _KEPT_CROPS = 5, 1000
"""Making a crop costs half as much as learning from it, so the rest of a batch are earlier ones."""
_CHECKPOINT_STEPS = 100
_POND_WEIGHT = 3
_WET_SHARE = 0.25
"""A pixel holds water if this much of it is water."""
_FAR_FROM_SHORE_SHARE = 0.06
"""Of the pixels far from any shore, this share is drawn for the loss of the sub-pixels."""


def fit(
    draw: Callable[[], Crop], steps: int, checkpoint: Path, falling_steps: int = 1
) -> WaterNetwork:
    """Return a water network trained up to step `steps`, on batches of crops from `draw`.

    The learning rate falls to zero over the last `falling_steps`.
    It goes on from `checkpoint` if that exists, and rewrites it every 100 steps and at the end.
    """
    torch.manual_seed(0)
    network, done = WaterNetwork(), 0
    if checkpoint.exists():
        with read_checkpoint(checkpoint) as (groups, done):
            network.load_state_dict(groups["network"])
    # Muon takes matrices, so it works on flattened views of the weights.
    matrices = [weight for weight in network.parameters() if weight.ndim > 1]
    views = [nn.Parameter(weight.data.flatten(1)) for weight in matrices]
    optimisers: tuple[torch.optim.Optimizer, ...] = (
        torch.optim.Muon(views, weight_decay=0.03, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([weight for weight in network.parameters() if weight.ndim == 1]),
    )
    losses = []
    kept = deque((draw() for _ in range(_BATCH)), _KEPT_CROPS)
    for step in range(done + 1, steps + 1):
        new = [draw() for _ in range(_NEW_CROPS)]
        earlier = [kept[index] for index in torch.randperm(len(kept))[: _BATCH - _NEW_CROPS]]
        kept.extend(new)
        loss = _loss(network, new + earlier)
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for view, weight in zip(views, matrices):
            view.grad = None if weight.grad is None else weight.grad.flatten(1)
        share = min((step - done) / _WARM_UP, 1, (steps + 1 - step) / falling_steps)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = _RATE * share
            optimiser.step()
        losses.append(loss.item())
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            write_checkpoint(checkpoint, {"network": network.state_dict()}, step, Feedback())
            logging.info(
                "step %d: loss %.4f, %.0f CPU s", step, np.mean(losses), time.process_time()
            )
            losses.clear()
    return network.eval()


@torch.no_grad()
def reliability(network: WaterNetwork, crops: Sequence[Crop]) -> list[tuple[float, float]]:
    """Return (mean probability, share of pixels that hold water) for five bins of probability."""
    pairs = []
    for crop in crops:
        image, valid, context, water, _ = _batch([crop])
        fraction = functional.avg_pool2d(water, SUBPIXELS)
        probability = network(image, valid, context)[1].sigmoid()
        pairs.append(torch.stack([probability, fraction > _WET_SHARE])[:, fraction.isfinite()])
    known = torch.cat(pairs, 1)
    bins = (known[0] * 5).long().clamp(max=4)
    return [tuple(known[:, bins == index].mean(1).tolist()) for index in range(5)]


def _batch(crops: Sequence[Crop]) -> list[Tensor]:
    return [torch.from_numpy(np.stack(arrays, dtype=np.float32)) for arrays in zip(*crops)]


def _loss(network: WaterNetwork, crops: Sequence[Crop]) -> Tensor:
    image, valid, context, water, cloud = _batch(crops)
    subpixel_logits, water_logits, cloud_logits = network.forward(image, valid, context)
    fraction = functional.avg_pool2d(water, SUBPIXELS)
    known, fraction = fraction.isfinite(), fraction.nan_to_num()
    is_wet = (fraction > _WET_SHARE).float()
    # Ponds of a few pixels are most of the lakes and few of the pixels. In fine imagery, though,
    # such specks are mostly shadows. The context ends with the logarithm of the pixel size.
    is_coarse = context[:, -1, None, None, None] > 0.6
    is_pond = (is_wet > 0) & (box_sum(fraction, 3) < 10) & is_coarse
    weights = known * (1 + _POND_WEIGHT * (box_sum(is_pond.float(), 1) > 0))
    # The soft IoU of each crop makes a pond or a false speck count as much as a large lake.
    predicted = water_logits.sigmoid() * known
    overlap, total = (x.sum((1, 2, 3)) for x in (predicted * is_wet, predicted + is_wet))
    iou: Tensor = (overlap + 8) / (total - overlap + 8)
    return (
        _cross_entropy(water_logits, is_wet, weights)
        + _shore_loss(subpixel_logits, water, is_wet, weights)
        + 0.25 * (1 - iou.mean())
        + 0.5 * _cross_entropy(cloud_logits, cloud.nan_to_num(), cloud.isfinite())
    )


def _shore_loss(logits: Tensor, water: Tensor, is_wet: Tensor, weights: Tensor) -> Tensor:
    """Return the loss of the (N, 16, H, W) sub-pixel logits against (N, 1, 4H, 4W) `water`.

    Land far from water hardly counts. So the sub-pixels learn the whole shape of a doubtful pond,
    and do not shrink it by the chance that it is none.
    """
    is_near_shore = (box_sum(is_wet, 2) > 0) & (box_sum(1 - is_wet, 1) > 0)
    is_drawn = torch.rand_like(is_wet) < _FAR_FROM_SHORE_SHARE * (1 + 3 * is_wet)
    crop, _, row, column = ((is_near_shore | is_drawn) & (weights > 0)).nonzero(as_tuple=True)
    cells = water[:, 0].unflatten(2, (-1, SUBPIXELS)).unflatten(1, (-1, SUBPIXELS))
    targets = cells[crop, row, :, column].flatten(1)
    chosen = logits.permute(0, 2, 3, 1)[crop, row, column]
    loss = _cross_entropy(chosen, targets, weights[crop, :, row, column])
    return 3 * loss * len(crop) / is_wet.numel()


def _cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets, weights.float())
