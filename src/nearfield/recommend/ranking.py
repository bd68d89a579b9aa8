"""Each user's best items by inner product, without ever holding users x items scores.

Items are scanned on the register tile from the longest vector down. A user is finished when no remaining item is long
enough to beat the worst of the best so far.
"""

from typing import Any

import numpy as np

from nearfield.compute.arrays import Array, round_up, spans
from nearfield.compute.heap import replace_lowest
from nearfield.compute.jit import inline, kernel
from nearfield.compute.simd import Vector, at_most, lowest_bit, splat, store
from nearfield.compute.threads import run
from nearfield.compute.tile import LANES, ROWS, float_tile, to_panels

NONE = -1
_USERS = 40 * ROWS
_CALL_WORK = 2**32
_SHARED_CELLS = 2**20  # From this size, threads share the items when there are too few users to share.


def _lengths(rows: Array) -> Array:
    """Rounded up by more than a float32 inner product can be off."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64)) * (1 + 2e-7 * rows.shape[1])


class Catalogue:
    def __init__(self, factors: Array, allowed: Array | None = None) -> None:
        ids = np.arange(len(factors)) if allowed is None else allowed
        lengths = _lengths(factors)[ids]
        order = np.argsort(-lengths, kind="stable")
        self._ids, self._reaches = ids[order].astype(np.int32), lengths[order][::LANES].copy()
        self._panels = to_panels(np.ascontiguousarray(factors[self._ids]))

    def best(self, users: Array, seen: Any, rows: Array, n: int, threads: int) -> tuple[Array, Array]:
        """For each of `users`, the n best items outside its row of `seen`, and their scores. Ties go to the first item.

        A row of -1 has seen nothing. Where too few items are left, the list ends in NONE.
        """
        n = max(1, min(n, len(self._ids)))
        shares = threads if len(users) <= ROWS * threads and self._panels.size >= _SHARED_CELLS else 1
        scores, items = (
            np.full((shares, len(users), n), -np.inf, np.float32),
            np.full((shares, len(users), n), NONE, np.int32),
        )
        lengths, rows = _lengths(users), rows.astype(np.int64)

        def scan(task: tuple[int, slice]) -> None:
            share, span = task
            block = np.zeros((round_up(span.stop - span.start, ROWS), self._panels.shape[1]), np.float32)
            block[: span.stop - span.start] = users[span, : block.shape[1]]
            own = block, lengths[span], rows[span], seen.indptr, seen.indices, scores[share, span], items[share, span]
            _scan(self._panels, self._reaches, self._ids, share, shares, *own, np.empty((ROWS, LANES), np.float32))

        size = min(_USERS, round_up(max(1, min(len(users) // threads, _CALL_WORK // max(1, self._panels.size))), ROWS))
        run(scan, [(share, span) for share in range(shares) for span in spans(len(users), size)], threads)
        scores, items = np.hstack(list(scores)), np.hstack(list(items))
        order = np.lexsort((items, -scores))[:, :n]
        return np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1)


@inline
def _has_seen(starts: Array, seen: Array, row: int, item: int) -> bool:
    if row < 0 or starts[row] == starts[row + 1]:
        return False
    low, size = np.int64(starts[row]), np.int64(starts[row + 1] - starts[row])
    while size > 1:
        half = size >> 1
        low += half * (seen[np.uint64(low + half)] <= item)
        size -= half
    return seen[low] == item


@inline
def _promising(found: Vector, scores: Array, user: int, kept: Array, row: int) -> int:
    """The lanes that reach the user's worst score so far."""
    mask = at_most(splat(scores[user, 0], found), found) if user < len(scores) else 0
    if mask:
        store(kept, row * LANES, found)
    return mask


@kernel
def _scan(
    panels: Array,
    reaches: Array,
    ids: Array,
    first: int,
    stride: int,
    users: Array,
    lengths: Array,
    rows: Array,
    starts: Array,
    seen: Array,
    scores: Array,
    items: Array,
    kept: Array,
) -> None:
    for panel in range(first, len(panels), stride):
        is_open = False
        for group in range(0, len(rows), ROWS):
            may_gain = False
            for user in range(group, min(group + ROWS, len(rows))):
                may_gain |= lengths[user] * reaches[panel] >= scores[user, 0]
            if not may_gain:
                continue
            is_open = True
            a, b, c, d, e, f = float_tile(panels, panel, users, group)
            masks = (
                _promising(a, scores, group, kept, 0),
                _promising(b, scores, group + 1, kept, 1),
                _promising(c, scores, group + 2, kept, 2),
                _promising(d, scores, group + 3, kept, 3),
                _promising(e, scores, group + 4, kept, 4),
                _promising(f, scores, group + 5, kept, 5),
            )
            if not (masks[0] | masks[1] | masks[2] | masks[3] | masks[4] | masks[5]):
                continue
            for row in range(ROWS):
                mask, user = masks[row], group + row
                while mask:
                    lane = lowest_bit(mask)
                    mask &= mask - 1
                    place, score = panel * LANES + lane, kept[row, lane]
                    if place < len(ids) and score >= scores[user, 0]:
                        is_better = score > scores[user, 0] or ids[place] < items[user, 0]
                        if is_better and not _has_seen(starts, seen, rows[user], ids[place]):
                            replace_lowest(scores, items, user, score, ids[place])
        if not is_open:
            return
