"""Choosing settings from the data: held-out folds, a walk downhill on a grid, and calibrated probabilities."""

from collections.abc import Callable, Sequence

import numpy as np

from nearfield.compute.arrays import Array

FOLDS = 5
Point = tuple[int, ...]


def interleaved(count: int, codes: Array | None, rng: np.random.Generator) -> Array:
    """The rows in a random order, any stretch of which has about the classes' overall shares."""
    order = rng.permutation(count)
    if codes is None:
        return order
    order = order[np.argsort(codes[order], kind="stable")]
    sizes = np.bincount(codes)
    ranks = np.arange(count) - np.repeat(sizes.cumsum() - sizes, sizes)
    phases = np.repeat(rng.random(len(sizes)), sizes)
    return order[np.argsort((ranks + phases) / np.repeat(sizes, sizes), kind="stable")]


def held_out_folds(count: int, codes: Array | None, enough: int, rng: np.random.Generator) -> list[Array]:
    """Disjoint fifths of the rows, or less, until they hold `enough` rows. A class's only row is never held out."""
    order = interleaved(count, codes, rng)
    if codes is not None:
        order = order[np.bincount(codes)[codes[order]] > 1]
    size = min(-(-len(order) // FOLDS), enough)
    return [np.sort(order[start : start + size]) for start in range(0, min(len(order), enough), max(size, 1))]


def others(count: int, rows: Array) -> Array:
    return np.delete(np.arange(count), rows)


def descend(
    loss: Callable[[Point], float], start: Point, moves: Sequence[Point], most: int, gain: float = 0.0
) -> Point:
    """Repeat any move, or its opposite, that lowers the loss by more than the share `gain`, in at most `most` tries."""
    known = {start: loss(start)}
    best, queue = start, [tuple(sign * step for step in move) for move in moves for sign in (1, -1)]
    while len(known) < most:
        steps = {move: tuple(a + b for a, b in zip(best, move, strict=True)) for move in queue}
        move = next((move for move in queue if steps[move] not in known), None)
        if move is None:
            break
        known[steps[move]] = loss(steps[move])
        if known[steps[move]] < known[best] * (1 - gain):
            best, queue = steps[move], [move, *(other for other in queue if other != move)]
    return best


def soft_errors(scores: Array, codes: Array, softness: float) -> Array:
    """For each row, 1 if another class scores far higher and 0 if far lower. It is less noisy than the error rate."""
    rows, rivals = np.arange(len(codes)), scores.copy()
    rivals[rows, codes] = -np.inf
    return 0.5 - 0.5 * np.tanh((scores[rows, codes] - rivals.max(axis=1)) / (2 * softness))


def sharpness(log_shares: Callable[[float], Array], codes: Array, weights: Array) -> float:
    """The factor on the scores that makes held-out labels likeliest. `log_shares` gives rows x classes for a factor.

    As in Platt (1999), the labels are doubted a little, so that a clean split does not claim certainty.
    """
    from scipy.optimize import minimize_scalar  # Slow to import, and only classifiers need it.

    doubt = 1 / (len(codes) + 2)

    def loss(exponent: float) -> float:
        logs = log_shares(float(np.exp(exponent)))
        own = logs[np.arange(len(codes)), codes]
        return -float(((own * (1 - doubt) + logs.mean(axis=1) * doubt) * weights).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 10), options={"xatol": 0.01}).x))


def agreeing(shares: Array, winners: Array) -> Array:
    """Where another class is as probable as the winner, the winner takes the first place from it, by a hair."""
    rows = np.flatnonzero(shares.argmax(axis=1) != winners)
    leaders, own = shares[rows].argmax(axis=1), winners[rows]
    top = shares[rows, leaders]
    shares[rows, leaders] = shares[rows, own]
    shares[rows, own] = np.nextafter(top, 1)
    return shares
