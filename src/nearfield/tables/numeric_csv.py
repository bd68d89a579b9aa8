"""A short cut for large files that hold nothing but plain numbers.

One pass turns the bytes into numbers, without first making a string of each cell. The strings are made later, block
by block, and only if the cells are written out again. At anything unusual it gives up, and the general reader runs.
"""

import functools
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from nearfield.compute.arrays import Array
from nearfield.compute.jit import inline, kernel
from nearfield.compute.simd import fused, to_bits
from nearfield.compute.threads import run
from nearfield.tables.cells import Column

_BLOCK_BYTES = 2**21
_MOST_HARD = 2048  # In one block. With more, the general reader is faster.
_POWERS = np.array([float(10**power) for power in range(23)])  # These are exact.
_NEWLINE, _RETURN, _MINUS, _PLUS, _POINT, _ZERO, _E = b"\n\r-+.0e"
_WHOLE, _DECIMAL, _HARD, _OTHER = range(4)


class Spellings:
    """The text of one column, with the two methods of an Arrow array that its users need."""

    def __init__(self, parse: Callable[[int], list[Column]], first_rows: Array, position: int) -> None:
        self._parse, self._first_rows, self._position = parse, first_rows, position

    def slice(self, start: int = 0, length: int | None = None) -> Column:
        stop = self._first_rows[-1] if length is None else start + length
        first, last = np.searchsorted(self._first_rows, [start, stop - 1], "right") - 1
        chunks = [chunk for block in range(first, last + 1) for chunk in self._parse(block)[self._position].chunks]
        return pa.chunked_array(chunks).slice(start - self._first_rows[first], stop - start)

    def take(self, rows: Column) -> Column:
        first, last = int(np.min(rows)), int(np.max(rows))
        return self.slice(first, last + 1 - first).take(np.asarray(rows) - first)

    def __reduce__(self) -> Any:
        return self.slice().__reduce__()


def read_numeric(
    data: Any, start: int, sep: str, is_whole: list[bool], parsers: Sequence[Callable[[int, int], Any]], threads: int
) -> tuple[list[Column], list[Spellings], Spellings] | None:
    """The columns from byte `start` on. Also their text, and that of the lines.

    The two `parsers` give the rows between two byte positions as columns of text, and as one column of lines.
    """
    text = np.frombuffer(data, np.uint8)
    text.flags.writeable = False
    end = len(data) - len(data[-64:]) + len(data[-64:].rstrip(b"\r\n"))
    cuts = sorted({start, end, *(data.find(b"\n", at, end) + 1 or end for at in range(start, end, _BLOCK_BYTES))})
    blocks = list(pairwise(cuts))
    counts = run(lambda block: np.count_nonzero(text[block[0] : block[1] - 1] == _NEWLINE) + 1, blocks, threads)
    first_rows, whole = np.cumsum([0, *counts]), np.array(is_whole)
    if 2 * first_rows[-1] * len(whole) > end - start + 1:  # Too few bytes for that many cells.
        return None
    values = np.empty((len(whole), first_rows[-1]), np.int64)
    failed: list[int] = []

    def parse(number: int) -> None:
        if failed:
            return
        block, hard = text[slice(*blocks[number])], np.empty((_MOST_HARD, 4), np.int64)
        count = _parse_block(block, ord(sep), whole, values, first_rows[number], first_rows[number + 1], hard)
        if count < 0:
            failed.append(number)
        for column, row, first, last in hard[: max(count, 0)].tolist():
            values.view(np.float64)[column, row] = float(block[first:last].tobytes())

    run(parse, range(len(blocks)), threads)
    if failed:
        return None
    cells, lines = (functools.lru_cache(4 * threads)(functools.partial(_parse, each, blocks)) for each in parsers)
    columns = [
        pa.array(column if flag else column.view(np.float64)) for column, flag in zip(values, whole, strict=True)
    ]
    spellings = [Spellings(cells, first_rows, position) for position in range(len(columns))]
    return columns, spellings, Spellings(lines, first_rows, 0)


def _parse(parser: Callable[[int, int], Any], blocks: list[tuple[int, int]], number: int) -> Any:
    return parser(*blocks[number])


@inline
def _byte(text: Array, at: int) -> int:
    return text[np.uint64(at)] if at < len(text) else _NEWLINE


@inline
def _digits(text: Array, at: int, total: np.uint64) -> tuple[int, np.uint64]:
    while _ZERO <= _byte(text, at) <= _ZERO + 9:
        total = total * np.uint64(10) + np.uint64(_byte(text, at) - _ZERO)
        at += 1
    return at, total


@inline
def _scaled(digits: np.uint64, decimals: int) -> float:
    """digits / 10^decimals, correctly rounded, or NaN where that cannot be shown cheaply."""
    high = np.float64(digits)
    if abs(decimals) >= len(_POWERS):
        return np.nan
    power = _POWERS[abs(decimals)]
    if high < 2.0**53:  # Both operands are exact, so the one rounding is the right one.
        return high / power if decimals >= 0 else high * power
    # What the first quotient leaves over is exact too, and corrects it, unless the sum is all but a tie.
    quotient = high / power
    rest = (fused(-quotient, power, high) + np.int64(digits - np.uint64(high))) / power
    is_clear = decimals >= 0 and quotient + rest * (1 + 1e-9) == quotient + rest * (1 - 1e-9)
    return quotient + rest if is_clear else np.nan


@inline
def _number(text: Array, at: int, whole: bool) -> tuple[int, int, int]:
    """The position after a cell's number, its kind, and the bits of its value."""
    negative = _byte(text, at) == _MINUS
    first = at + negative
    at, digits = _digits(text, first, np.uint64(0))
    count, decimals = at - first, 0
    if count == 0:
        return at, _OTHER, 0
    if whole:  # A leading zero marks a code.
        is_plain = count < 19 and (count == 1 or text[first] != _ZERO)
        return at, _WHOLE if is_plain else _OTHER, np.int64(digits) * (1 - 2 * negative)
    count -= count == 1 and text[first] == _ZERO
    if _byte(text, at) == _POINT:
        first = at + 1
        at, digits = _digits(text, first, digits)
        decimals = at - first
        count += decimals
    if _byte(text, at) | 32 == _E:
        sign = _byte(text, at + 1)
        first = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
        at, exponent = _digits(text, first, np.uint64(0))
        if not 0 < at - first < 4:
            return at, _OTHER, 0
        decimals += int(np.int64(exponent)) * (1 if sign == _MINUS else -1)
    value = _scaled(digits, decimals) if count < 20 else np.nan
    return at, _DECIMAL if value == value else _HARD, to_bits(value) | np.int64(negative) << 63


@kernel
def _parse_block(text: Array, sep: int, whole: Array, values: Array, first_row: int, last_row: int, hard: Array) -> int:
    """Returns how many cells it has listed in `hard` for Python to convert, or -1 to give up."""
    at = count = 0
    for row in range(first_row, last_row):
        for column in range(len(whole)):
            start = at
            at, kind, values[column, row] = _number(text, at, whole[column])
            if kind == _HARD and count < len(hard):
                hard[count, 0], hard[count, 1], hard[count, 2], hard[count, 3] = column, row, start, at
                count += 1
            elif kind >= _HARD:
                return -1
            is_last = column == len(whole) - 1
            at += is_last and _byte(text, at) == _RETURN
            if _byte(text, at) != (_NEWLINE if is_last else sep):
                return -1
            at += 1
    return count if at >= len(text) else -1
