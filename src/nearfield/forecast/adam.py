"""Adam (Kingma and Ba 2015) with gradient clipping, decoupled weight decay, and a running average of the weights."""

import math

from nearfield.compute.arrays import Array, zeros
from nearfield.compute.jit import kernel
from nearfield.compute.simd import fma, lane_sum, load, splat, square_root, store

_LANES = 32
_MEAN_DECAY, _SQUARE_DECAY = 0.9, 0.999
_LONGEST_GRADIENT = 1.0


class Adam:
    def __init__(self, weights: Array) -> None:
        self._state, self.steps = zeros((4, len(weights)), weights.dtype), 0
        self.weights, self.average = self._state[:2]
        self._state[:2] = weights

    def step(self, gradient: Array, rate: float, decay: float, memory: float) -> None:
        """`average` keeps the share `memory` of itself."""
        self.steps += 1
        unbiased = rate * math.sqrt(1 - _SQUARE_DECAY**self.steps) / (1 - _MEAN_DECAY**self.steps)
        _step(self._state, gradient, unbiased, 1 - rate * decay, memory)


@kernel
def _step(state: Array, gradient: Array, rate: float, kept: float, memory: float) -> None:
    size, total = len(gradient), splat(0.0, load(gradient, 0, _LANES))
    for at in range(0, size, _LANES):
        total = fma(load(gradient, at, _LANES), load(gradient, at, _LANES), total)
    factor = min(1.0, _LONGEST_GRADIENT / math.sqrt(lane_sum(total) + 1e-30))
    for at in range(0, size, _LANES):
        g = load(gradient, at, _LANES) * factor
        mean = fma(load(state, 2 * size + at, _LANES) - g, _MEAN_DECAY, g)
        square = fma(load(state, 3 * size + at, _LANES) - g * g, _SQUARE_DECAY, g * g)
        weight = fma(mean / (square_root(square) + 1e-8), -rate, load(state, at, _LANES) * kept)
        store(state, at, weight)
        store(state, size + at, fma(load(state, size + at, _LANES) - weight, memory, weight))
        store(state, 2 * size + at, mean)
        store(state, 3 * size + at, square)
