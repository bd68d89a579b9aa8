"""Disjoint sets that several threads may join at once. A set's root is its lowest member."""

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
