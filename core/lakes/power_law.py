"""A power law for the large lakes, by the method of Clauset, Shalizi and Newman (2009)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

FEWEST_LAKES = 50
"""Below this nothing is fitted, and a fit to a shorter tail is called uncertain."""

_SHORTEST_TAIL = 10
_STEEPEST = 3.0
_NUMBERS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class PowerLaw:
    onset: float
    alpha: float
    """The exponent of the density."""
    count: int
    """The lakes from the onset up."""
    ratio: float
    """Vuong's normalised log-likelihood ratio. Above 0, it fits better than an exponential."""

    @property
    def error(self) -> float:
        return (self.alpha - 1) / math.sqrt(self.count)

    @property
    def p_value(self) -> float:
        """The chance of a ratio this far from 0 if both fit equally well."""
        return math.erfc(abs(self.ratio) / math.sqrt(2))


def fit_power_law(areas: NDArray[np.float64]) -> PowerLaw | None:
    """Fit from the onset with the least Kolmogorov-Smirnov distance; None for too few lakes."""
    ordered = np.sort(areas)
    if len(ordered) < FEWEST_LAKES or ordered[-1] < 2 * ordered[0]:
        return None
    tails = _Tails(np.log(ordered))
    if tails.usable.size < 2:
        return None
    best = tails.closest(tails.usable)
    gentle = tails.usable[tails.slopes[tails.usable] + 1 < _STEEPEST]
    # A few large lakes of like size fit a steep law by chance.
    if tails.counts[best] < FEWEST_LAKES and gentle.size:
        best = tails.closest(gentle)
    tail, alpha = ordered[tails.starts[best] :], float(tails.slopes[best] + 1)
    return PowerLaw(float(tail[0]), alpha, len(tail), _against_exponential(tail, alpha))


class _Tails:
    """The maximum-likelihood fit from each distinct size up."""

    def __init__(self, logs: NDArray[np.float64]) -> None:
        self._logs, self.starts = np.unique(logs, return_index=True)
        self.counts = len(logs) - self.starts
        excess = np.cumsum(logs[::-1])[::-1][self.starts] - self.counts * self._logs
        self.slopes = self.counts / np.maximum(excess, 1e-12)
        self.usable = np.flatnonzero(self.counts[:-2] >= _SHORTEST_TAIL)

    def closest(self, onsets: NDArray[np.intp]) -> int:
        """Find the very best onset without trying every size against every other.

        The distance at a few sizes is a lower bound, which rules out most onsets at once.
        """
        best, least, probes = 0, np.inf, 8
        while onsets.size:
            bounds = self._distances(onsets, probes)
            likeliest = onsets[np.argsort(bounds, kind="stable")[:8]]
            exact = self._distances(likeliest, len(self._logs))
            if exact.min() < least:
                best, least = int(likeliest[exact.argmin()]), exact.min()
            onsets = onsets[bounds < least]
            probes = min(probes * 4, len(self._logs))
        return best

    def _distances(self, onsets: NDArray[np.intp], probes: int) -> NDArray[np.float64]:
        distances = []
        for some in np.array_split(onsets[:, None], len(onsets) * probes // _NUMBERS_AT_ONCE + 1):
            sizes = some + np.arange(probes) * (len(self._logs) - some) // probes
            expected = np.exp(self.slopes[some] * (self._logs[some] - self._logs[sizes]))
            distances.append(np.abs(self.counts[sizes] / self.counts[some] - expected).max(axis=1))
        return np.concatenate(distances)


def _against_exponential(tail: NDArray[np.float64], alpha: float) -> float:
    onset, mean_excess = tail[0], (tail - tail[0]).mean()
    power = np.log((alpha - 1) / onset) - alpha * np.log(tail / onset)
    exponential = -np.log(mean_excess) - (tail - onset) / mean_excess
    gains = power - exponential
    return float(gains.mean() * math.sqrt(len(tail)) / gains.std())
