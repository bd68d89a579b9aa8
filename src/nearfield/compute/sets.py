"""Disjoint sets that several threads may join at once. A set's root is its lowest member."""

import numpy as np

from nearfield.compute.arrays import Array
from nearfield.compute.jit import inline, kernel
from nearfield.compute.simd import swap_if


@inline
def find(parents: Array, member: int) -> int:
    while parents[member] != member:
        parents[member] = parents[parents[member]]  # Any ancestor will do, so a race here is harmless.
        member = parents[member]
    return member


@inline
def join(parents: Array, a: int, b: int) -> None:
    while True:
        a, b = find(parents, a), find(parents, b)
        if a == b or swap_if(parents, max(a, b), max(a, b), min(a, b)):
            return


@kernel
def join_pairs(parents: Array, firsts: Array, seconds: Array) -> None:
    for pair in range(len(firsts)):
        join(parents, firsts[pair], seconds[pair])


@kernel
def flatten(parents: Array) -> None:
    """Point every member at its root. A parent is never above its child, so one pass does it."""
    for member in range(len(parents)):
        parents[member] = parents[parents[member]]


def lowest_linked(pairs: Array) -> tuple[Array, Array]:
    """The different numbers in two rows of links, ascending, and for each the lowest that a chain of links leads to."""
    members, places = np.unique(pairs, return_inverse=True)
    parents = np.arange(len(members), dtype=np.int32)
    join_pairs(parents, places[0], places[1].astype(np.int32))
    flatten(parents)
    return members, members[parents]
