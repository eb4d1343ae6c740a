"""The functions of `ops.selective_scan`, in one launch each.

A program owns a few channels of one sequence, and scans them a chunk of steps at a time. The states
within a chunk never leave its registers. Blocks are laid out as (steps, states, channels).
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .scan import compose

CHANNELS_PER_PROGRAM = 4


def sweep(
    inputs: Tensor, time_steps: Tensor, writes: Tensor, reads: Tensor, rates: Tensor, chunk: int
) -> tuple[Tensor, Tensor]:
    """Return the scan's outputs, and the state before each `chunk` of steps.

    This is the kernel of `ops.selective_scan.sweep`. `chunk` must be a power of two.
    """
    outputs = torch.empty_like(inputs)
    initial_states = inputs.new_empty(triton.cdiv(len(inputs), chunk), *rates.shape)
    _launch(_forward, chunk, inputs, time_steps, writes, reads, rates, initial_states, outputs)
    return outputs, initial_states


def sweep_back(
    gradient: Tensor,
    inputs: Tensor,
    time_steps: Tensor,
    writes: Tensor,
    reads: Tensor,
    rates: Tensor,
    initial_states: Tensor,
    chunk: int,
) -> tuple[Tensor, ...]:
    """Return the gradients of the five tensors that `sweep` takes, from that of its outputs."""
    parts = inputs, time_steps, writes, reads, rates
    gradients = tuple(torch.zeros_like(part) for part in parts)
    _launch(_backward, chunk, *parts, initial_states, gradient, *gradients)
    return gradients


def _launch(kernel: triton.JITFunction, chunk: int, *tensors: Tensor) -> None:
    """Run a kernel on `tensors`, of which the first five are those of `sweep`."""
    length, (sequences, states, channels) = len(tensors[0]), tensors[4].shape
    grid = sequences, triton.cdiv(channels, CHANNELS_PER_PROGRAM)
    block = chunk, triton.next_power_of_2(states), CHANNELS_PER_PROGRAM
    kernel[grid](*tensors, length, states, channels, *block)


@triton.jit
def _step_offsets(steps, length, lanes, width: tl.constexpr):
    """Return offsets into (steps, sequences, width) for this sequence, and which of them exist."""
    rows = steps.to(tl.int64) * tl.num_programs(0) + tl.program_id(0)
    return rows * width + lanes, (steps < length) & (lanes < width)


@triton.jit
def _state_offsets(number, state, channel, states: tl.constexpr, channels: tl.constexpr):
    """Return offsets into (chunks, sequences, states, channels), and which of them exist."""
    row = (tl.program_id(0).to(tl.int64) + number * tl.num_programs(0)) * states + state
    return row * channels + channel, (state < states) & (channel < channels)


@triton.jit
def _axes(chunk: tl.constexpr, state_lanes: tl.constexpr, channel_lanes: tl.constexpr):
    """Return this program's step within a chunk, state and channel, shaped to broadcast."""
    channel = tl.program_id(1) * channel_lanes + tl.arange(0, channel_lanes)
    row, state = tl.arange(0, chunk), tl.arange(0, state_lanes)
    return row[:, None, None], state[None, :, None], channel[None, None, :]


@triton.jit(do_not_specialize=["length"])
def _forward(
    inputs, time_steps, writes, reads, rates, initial_states, outputs, length,
    states: tl.constexpr, channels: tl.constexpr,
    chunk: tl.constexpr, state_lanes: tl.constexpr, channel_lanes: tl.constexpr,
):  # fmt: skip
    row, state, channel = _axes(chunk, state_lanes, channel_lanes)
    own, exists = _state_offsets(0, state, channel, states, channels)
    rate = tl.load(rates + own, exists, 0.0)
    carried = tl.zeros((1, state_lanes, channel_lanes), tl.float32)
    for number in range(tl.cdiv(length, chunk)):
        place, _ = _state_offsets(number, state, channel, states, channels)
        tl.store(initial_states + place, carried, exists)
        steps = number * chunk + row
        by_channel, has_channel = _step_offsets(steps, length, channel, channels)
        by_state, has_state = _step_offsets(steps, length, state, states)
        decay = tl.exp(-tl.load(time_steps + by_channel, has_channel, 0.0) * rate)
        value = tl.load(inputs + by_channel, has_channel, 0.0)
        written = value * tl.load(writes + by_state, has_state, 0.0)
        left, current = tl.associative_scan((decay, written), 0, compose)
        current += left * carried
        read = tl.load(reads + by_state, has_state, 0.0)
        tl.store(outputs + by_channel, tl.sum(current * read, 1, keep_dims=True), has_channel)
        carried = tl.sum(tl.where(row == chunk - 1, current, 0.0), 0, keep_dims=True)


@triton.jit(do_not_specialize=["length"])
def _backward(
    inputs, time_steps, writes, reads, rates, initial_states, gradients,
    input_gradients, time_step_gradients, write_gradients, read_gradients, rate_gradients, length,
    states: tl.constexpr, channels: tl.constexpr,
    chunk: tl.constexpr, state_lanes: tl.constexpr, channel_lanes: tl.constexpr,
):  # fmt: skip
    row, state, channel = _axes(chunk, state_lanes, channel_lanes)
    own, exists = _state_offsets(0, state, channel, states, channels)
    rate = tl.load(rates + own, exists, 0.0)
    carried = tl.zeros((1, state_lanes, channel_lanes), tl.float32)
    rate_gradient = tl.zeros((1, state_lanes, channel_lanes), tl.float32)
    chunks = tl.cdiv(length, chunk)
    for done in range(chunks):
        number = chunks - 1 - done
        steps = number * chunk + row
        by_channel, has_channel = _step_offsets(steps, length, channel, channels)
        by_state, has_state = _step_offsets(steps, length, state, states)
        time_step = tl.load(time_steps + by_channel, has_channel, 0.0)
        value = tl.load(inputs + by_channel, has_channel, 0.0)
        gradient = tl.load(gradients + by_channel, has_channel, 0.0)
        write = tl.load(writes + by_state, has_state, 0.0)
        read = tl.load(reads + by_state, has_state, 0.0)

        written = value * write
        left, current = tl.associative_scan((tl.exp(-time_step * rate), written), 0, compose)
        place, _ = _state_offsets(number, state, channel, states, channels)
        current += left * tl.load(initial_states + place, exists, 0.0)

        # A state's gradient comes from its output and, through the next decay, from the next state.
        following, has_following = _step_offsets(steps + 1, length, channel, channels)
        next_decay = tl.exp(-tl.load(time_steps + following, has_following, 0.0) * rate)
        left, adjoint = tl.associative_scan((next_decay, gradient * read), 0, compose, reverse=True)
        adjoint += left * carried
        carried = tl.sum(tl.where(row == 0, adjoint, 0.0), 0, keep_dims=True)

        exponent_gradient = adjoint * (current - written)
        rate_gradient -= tl.sum(exponent_gradient * time_step, 0, keep_dims=True)
        time_step_gradient = -tl.sum(exponent_gradient * rate, 1, keep_dims=True)
        tl.store(time_step_gradients + by_channel, time_step_gradient, has_channel)
        input_gradient = tl.sum(adjoint * write, 1, keep_dims=True)
        tl.store(input_gradients + by_channel, input_gradient, has_channel)
        # The programs of all of a sequence's channels add to these two.
        write_gradient = tl.sum(adjoint * value, 2, keep_dims=True)
        tl.atomic_add(write_gradients + by_state, write_gradient, has_state, sem="relaxed")
        read_gradient = tl.sum(current * gradient, 2, keep_dims=True)
        tl.atomic_add(read_gradients + by_state, read_gradient, has_state, sem="relaxed")
    tl.store(rate_gradients + own, rate_gradient, exists)
