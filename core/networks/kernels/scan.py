"""The functions of `ops.scan`, in two launches each.

A route is cut into spans, one for each program and direction. The first launch finds what each
span adds to the state. In the second, each program sums what the spans before it leave over, and
scans its own span a chunk at a time. Tokens are read and written in place, through the route.

A program is one warp whose threads each own a few states for all steps of a chunk. The scan then
stays in registers; across threads it would wait on shared memory for longer than on the loads.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..route import Route

CHUNK_VALUES = 1024
"""Steps times states that a program holds at once."""
MIN_SPAN, MAX_SPANS = 128, 512
"""Enough programs to fill a large card, and few enough that each can look at all before it."""


def sweep(inputs: Tensor, log_decays: Tensor, route: Route) -> Tensor:
    """Return each token's state of `state = exp(log_decays) * state + input` along `route`.

    This is the kernel of `ops.scan.sweep`. `inputs` and the result are (tokens, directions,
    states), and `log_decays` is (directions, states). Both arguments must be contiguous.
    """
    return _launch(inputs, log_decays, route, None)[0]


def sweep_back(
    gradient: Tensor, log_decays: Tensor, route: Route, states: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the gradients with respect to the scan's inputs and to `exp(log_decays)`.

    Multiply the second by `exp(log_decays)` for that of `log_decays`. This is the kernel of
    `ops.scan.sweep_back`, which gives the shapes.
    """
    input_gradient, by_span = _launch(gradient, log_decays, route.reversed, states)
    return input_gradient, by_span.sum(dim=0)


def _launch(
    inputs: Tensor, log_decays: Tensor, route: Route, forward_states: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Return the states, and each span's sum of state times the next step's `forward_states`."""
    length, directions, width = inputs.shape
    lanes = triton.next_power_of_2(width)
    chunk = min(max(CHUNK_VALUES // lanes, 1), MIN_SPAN)
    span = max(triton.cdiv(length, MAX_SPANS * chunk) * chunk, MIN_SPAN)
    grid = triton.cdiv(length, span), directions
    states = torch.empty_like(inputs)
    totals = inputs.new_empty((*grid, width), dtype=torch.float32)
    products = totals if forward_states is None else torch.empty_like(totals)
    order, regions = route.order.contiguous(), route.regions.contiguous()
    shared = inputs, log_decays, order, regions, totals, length, span
    sizes = directions, width, lanes, chunk
    _span_totals[grid](*shared, *sizes, num_warps=1)
    _span_states[grid](*shared, states, forward_states, products, *sizes, num_warps=1)
    return states, products


@triton.jit
def compose(first_decay, first_input, decay, value):  # noqa: ANN201
    """Return the decay and input of two steps of `state = decay * state + input` taken as one."""
    return first_decay * decay, first_input * decay + value


@triton.jit
def _rows(rows, wanted, directions: tl.constexpr, width: tl.constexpr, lanes: tl.constexpr):
    """Return offsets into (rows, directions, width), and which of them to touch."""
    lane = tl.arange(0, lanes)[None, :]
    offsets = ((rows * directions + tl.program_id(1)) * width)[:, None] + lane
    # Runs no longer than this spread each row over all 32 threads.
    offsets = tl.max_contiguous(offsets, [1, (lanes + 31) // 32])
    return offsets, wanted[:, None] & (lane < width)


@triton.jit
def _token_offsets(
    order, steps, wanted, length, directions: tl.constexpr, width: tl.constexpr, lanes: tl.constexpr
):
    """Return the `_rows` of the tokens at these steps."""
    direction = tl.program_id(1)
    tokens = tl.load(order + direction.to(tl.int64) * length + steps, wanted, 0)
    return _rows(tokens, wanted, directions, width, lanes)


@triton.jit
def _decayed_sum(values, log_decay, ages):
    """Return the sum of what is left of each row of `values` after so many steps."""
    return tl.sum(values * tl.exp(tl.maximum(ages, 0).to(tl.float32)[:, None] * log_decay), 0)


@triton.jit(do_not_specialize=["length", "span"])
def _span_totals(
    inputs, log_decays, order, regions, totals, length, span,
    directions: tl.constexpr, width: tl.constexpr, lanes: tl.constexpr, chunk: tl.constexpr,
):  # fmt: skip
    """Write the state at each span's end, had the span begun from zero."""
    number, direction, lane = tl.program_id(0), tl.program_id(1), tl.arange(0, lanes)
    log_decay = tl.load(log_decays + direction * width + lane, lane < width, 0.0)
    end = tl.minimum((number + 1) * span, length)
    last_region = tl.load(regions + end - 1)
    total = tl.zeros((lanes,), tl.float32)
    for first in range(number * span, end, chunk):
        steps = first + tl.arange(0, chunk)
        counts = (steps < end) & (tl.load(regions + steps, steps < end, 0) == last_region)
        offsets, mask = _token_offsets(order, steps, counts, length, directions, width, lanes)
        values = tl.load(inputs + offsets, mask, 0.0).to(tl.float32)
        total += _decayed_sum(values, log_decay, end - 1 - steps)
    tl.store(totals + (number * directions + direction) * width + lane, total, lane < width)


@triton.jit
def _carried_state(
    totals, regions, log_decay, span,
    directions: tl.constexpr, width: tl.constexpr, lanes: tl.constexpr, chunk: tl.constexpr,
):  # fmt: skip
    """Return the state before this span, from the earlier spans that end in its first region."""
    number = tl.program_id(0)
    region = tl.load(regions + number * span)
    state = tl.zeros((lanes,), tl.float32)
    end = number
    while (end > 0) & (tl.load(regions + end * span - 1, end > 0, 0) == region):
        spans = end - 1 - tl.arange(0, chunk)
        counts = (spans >= 0) & (tl.load(regions + (spans + 1) * span - 1, spans >= 0, 0) == region)
        offsets, mask = _rows(spans, counts, directions, width, lanes)
        state += _decayed_sum(
            tl.load(totals + offsets, mask, 0.0), log_decay, (number - 1 - spans) * span
        )
        end -= chunk
    return state


@triton.jit(do_not_specialize=["length", "span"])
def _span_states(
    inputs, log_decays, order, regions, totals, length, span, states, forward_states, products,
    directions: tl.constexpr, width: tl.constexpr, lanes: tl.constexpr, chunk: tl.constexpr,
):  # fmt: skip
    number, direction, lane = tl.program_id(0), tl.program_id(1), tl.arange(0, lanes)
    log_decay = tl.load(log_decays + direction * width + lane, lane < width, 0.0)
    decay, row = tl.exp(log_decay), tl.arange(0, chunk)
    carried = _carried_state(totals, regions, log_decay, span, directions, width, lanes, chunk)
    product = tl.zeros((lanes,), tl.float32)
    end = tl.minimum((number + 1) * span, length)
    for first in range(number * span, end, chunk):
        steps = first + row
        inside = steps < end
        region = tl.load(regions + steps, inside, 0)
        stays = tl.load(regions + steps - 1, inside & (steps > 0), 0) == region
        offsets, mask = _token_offsets(order, steps, inside, length, directions, width, lanes)
        values = tl.load(inputs + offsets, mask, 0.0).to(tl.float32)
        decays = tl.where(stays[:, None], decay[None, :], 0.0)
        left, state = tl.associative_scan((decays, values), 0, compose)
        state += left * carried[None, :]
        carried = tl.sum(tl.where((row == chunk - 1)[:, None], state, 0.0), 0)
        tl.store(states + offsets, state, mask)
        if forward_states is not None:
            goes_on = inside & (steps + 1 < length)
            goes_on &= tl.load(regions + steps + 1, goes_on, 0) == region
            offsets, mask = _token_offsets(
                order, steps + 1, goes_on, length, directions, width, lanes
            )
            product += tl.sum(
                state * tl.load(forward_states + offsets, mask, 0.0).to(tl.float32), 0
            )
    if forward_states is not None:
        place = (number * directions + direction) * width + lane
        tl.store(products + place, product, lane < width)
