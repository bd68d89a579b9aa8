"""Which columns matter for a target: to weigh them before fitting, to report them, and to spot one that gives it away."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nearfield.compute.arrays import Array, sample_rows
from nearfield.compute.progress import stage
from nearfield.jobs.methods import network
from nearfield.tables.encoder import TableEncoder
from nearfield.tables.shaper import FeatureShaper

_PILOT_ROWS, _PILOT_CENTRES = 8000, 256
_MOST_WEIGHED, _MOST_REPORTED = 200, 40  # Columns.
_GIVEAWAY = 0.01

Places = dict[str, slice]


def places_of(encoder: TableEncoder) -> Places:
    return {use.name: place for use, place in encoder._parts()}


class Shape(NamedTuple):
    """How the columns are reshaped. It goes by name, so that it also fits an encoder of other rows."""

    tame: bool = False
    weights: dict[str, float] | None = None

    def shaper(self, places: Places) -> FeatureShaper:
        weights = [(self.weights or {}).get(name, 1.0) for name in places]
        return FeatureShaper(
            np.repeat(weights, [place.stop - place.start for place in places.values()]), tame=self.tame
        )


def choose_shape(X: Array, y: Array, places: Places, is_class: bool, seed: int, threads: int | None) -> Shape:
    """Tame tails, and then weigh columns by their effect on a small network, as long as that network gains by it."""
    rows = np.union1d(sample_rows(len(X), _PILOT_ROWS, seed), np.unique(y, return_index=True)[1] if is_class else [0])
    X, y = X[rows], y[rows]
    if len(X) < 100 or len(places) > _MOST_WEIGHED:
        return Shape()

    def attempt(shape: Shape) -> tuple[Shape, Array, Any]:
        shaped = shape.shaper(places).fit_transform(X)
        return shape, shaped, network(is_class, min(_PILOT_CENTRES, len(X) // 4), seed, threads).fit(shaped, y)

    with stage("Weighing columns") as advance:
        best = attempt(Shape())
        if FeatureShaper().fit(X).widths_.any():
            best = min(best, attempt(Shape(tame=True)), key=lambda tried: tried[2]._held_out_loss)
        for step in range(2 * (len(places) > 1)):
            advance((step + 2) / 4)
            tried = attempt(_reweighed(*best, places, seed))
            # The weights have seen the held-out rows, so on a small table they gain a little by chance.
            if tried[2]._held_out_loss >= best[2]._held_out_loss * (1 - 1 / math.sqrt(len(X))):
                break
            best = tried
    return best[0]


def _reweighed(shape: Shape, X: Array, pilot: Any, places: Places, seed: int) -> Shape:
    X = X[sample_rows(len(X), 1500, seed)]
    outputs = getattr(pilot, "decision_function", pilot.predict)
    usual = outputs(X)
    changes = np.array([np.square(outputs(shuffled) - usual).mean() for shuffled in _shuffled(X, places, seed)])
    variances = np.array([X[:, place].var(axis=0).sum() for place in places.values()])
    effects = np.divide(changes, variances, out=np.zeros(len(places)), where=variances > 1e-12 * variances.max())
    if not effects.any():
        return shape
    factors = np.maximum(effects / effects.max(), 1e-4) ** 0.25
    factors /= math.sqrt((factors**2 * variances).sum() / variances.sum())
    old = shape.weights or {}
    return shape._replace(
        weights={name: old.get(name, 1.0) * float(new) for name, new in zip(places, factors, strict=True)}
    )


def _shuffled(X: Array, places: Places, seed: int) -> Iterator[Array]:
    """X with each column in turn shuffled among the rows."""
    order, copy = np.random.default_rng(seed).permutation(len(X)), X.copy()
    for place in places.values():
        copy[:, place] = X[order, place]
        yield copy
        copy[:, place] = X[:, place]


def unexplained(X: Array, y: Array, places: Places, is_class: bool) -> dict[str, float]:
    """For each column, how much the target varies between rows that are next in its order: 0 not at all, 1 by chance."""
    rows = np.random.default_rng(0).permutation(sample_rows(len(X), 5000))
    X, y = X[rows], y[rows]
    shares = np.bincount(y) / len(y) if is_class else y
    by_chance = (len(y) - 1) * (1 - np.square(shares).sum() if is_class else 2 * y.var())
    unavoidable = np.count_nonzero(shares) - 1 if is_class else 0
    found = dict.fromkeys(places, 1.0)
    for name, place in places.items():
        steps = np.diff(y[np.argsort(X[:, place] @ np.arange(1, place.stop - place.start + 1), kind="stable")])
        variation = np.count_nonzero(steps) if is_class else np.square(steps).sum()
        if by_chance > 10 * unavoidable and len(y) >= 20:
            found[name] = float((variation - unavoidable) / (by_chance - unavoidable))
    return found


def giveaways(variation: dict[str, float]) -> list[str]:
    return [name for name, share in variation.items() if share < _GIVEAWAY]


def importances(
    loss: Callable[[Array, Array], float], X: Array, places: Places, variation: dict[str, float], seed: int
) -> list[dict[str, Any]]:
    """By how much `loss(features, rows)` rises on held-out rows when each column is shuffled, from the most down."""
    likely = {name: places[name] for name in sorted(places, key=variation.__getitem__)[:_MOST_REPORTED]}
    rows = sample_rows(len(X), max(500, min(2000, 2**21 // (len(likely) * X.shape[1]))), seed)
    rows = np.tile(rows, max(1, 500 // len(rows)))  # Few rows are shuffled several times.
    usual = loss(X[rows], rows)
    with stage("Finding the columns that matter"):
        rises = [loss(shuffled, rows) - usual for shuffled in _shuffled(X[rows], likely, seed)]
    ranked = sorted(zip(likely, rises, strict=True), key=lambda pair: -pair[1])
    return [{"column": name, "importance": rise} for name, rise in ranked]
