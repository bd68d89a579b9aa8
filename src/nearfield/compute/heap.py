"""Keeps the best few of a stream: a binary heap with the lowest key on top, where the next better one replaces it."""

from nearfield.compute.arrays import Array
from nearfield.compute.jit import inline


@inline
def replace_lowest(keys: Array, ids: Array, heap: int, key: float, id_: int) -> None:
    """Row `heap` of `keys` and `ids` is the heap, and starts as -inf. Of equal keys, the highest id leaves first."""
    size, place = keys.shape[1], 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size:
            child += _is_before(keys[heap, child + 1], ids[heap, child + 1], keys[heap, child], ids[heap, child])
        if not _is_before(keys[heap, child], ids[heap, child], key, id_):
            break
        keys[heap, place], ids[heap, place] = keys[heap, child], ids[heap, child]
        place = child
    keys[heap, place], ids[heap, place] = key, id_


@inline
def _is_before(key: float, id_: int, other_key: float, other_id: int) -> bool:
    return (key < other_key) | ((key == other_key) & (id_ > other_id))
