"""Dates, with one format for each column. ISO dates, which cannot be misread, may stand among them."""

import re
from typing import NamedTuple

import fastdateinfer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearfield.tables.cells import Column, count_true, matches, sample

ISO = "ISO8601"
_ISO_START = r"[0-9]{4}[-/][0-9]{1,2}(?:[-/][0-9]{1,2}(?:[T ].*)?)?"
_TIME = np.dtype("datetime64[us]")


class Dates(NamedTuple):
    values: Column  # Null where a cell does not fit. Times with an offset are in UTC.
    format: str
    rival: str | None = None  # A format that fits as well and gives other dates.


def parse_dates(text: Column, date_format: str) -> Column:
    if date_format == ISO:
        try:
            sample(text).cast(pa.timestamp("us"))
            return text.cast(pa.timestamp("us"))
        except pa.ArrowInvalid:
            pass
    distinct = pc.unique(text).drop_null()
    values = np.full(len(distinct), "NaT", _TIME) if date_format == ISO else _to_times(distinct, date_format)
    day_format = re.split("[ T]%[HI]", date_format)[0]
    if day_format != date_format:  # Spreadsheets leave out a time of midnight.
        values[np.isnat(values)] = _to_times(distinct.filter(np.isnat(values)), day_format)
    iso = np.isnat(values) & np.asarray(matches(distinct, _ISO_START))
    values[iso] = _to_times(distinct.filter(iso), ISO)
    return pa.array(values, from_pandas=True).take(pc.index_in(text, distinct))


def _to_times(text: Column, date_format: str) -> np.ndarray:
    times = pd.to_datetime(text.to_pandas(), format=date_format, errors="coerce", utc=True, cache=False)
    return times.dt.tz_localize(None).to_numpy(_TIME, copy=True)


def fits_format(text: Column, date_format: str) -> bool:
    """Whether most of a sample has exactly this format."""
    some = sample(text.drop_null())
    return bool(2 * np.isnat(_to_times(some, date_format)).sum() < len(some))


def find_dates(text: Column) -> Dates | None:
    """The best reading of trimmed cells as dates, or None if most of them are something else."""
    some = sample(text.drop_null())
    if 2 * count_true(matches(some, ".{0,40}[0-9].{0,40}")) <= len(some):
        return None
    formats = _formats(some.filter(pc.invert(matches(some, _ISO_START))).to_pylist())
    readable = [np.asarray(parse_dates(some, date_format).is_valid()) for date_format in formats]
    if 2 * np.any(readable, axis=0).sum() <= len(some):
        return None
    best, *others = sorted(
        (Dates(parse_dates(text, each), each) for each in formats), key=lambda d: d.values.null_count
    )
    for other in others:
        # Nearly any day-first date could be year-first, so that reading counts only if it is the more compact.
        is_likely = not other.format.startswith("%y") or _span(other) < _span(best)
        if is_likely and other.values.null_count == best.values.null_count and not other.values.equals(best.values):
            return best._replace(rival=other.format)
    return best


def _span(dates: Dates) -> int:
    low, high = pc.min_max(dates.values.cast(pa.int64())).as_py().values()
    return int((high or 0) - (low or 0))


def _formats(examples: list[str]) -> list[str]:
    """The format that the examples suggest, and the other orders of its parts."""
    try:
        found = fastdateinfer.infer_format(examples)
        if not (re.search("%[Yy]", found) and re.search("%[mbB]", found)):
            return [ISO]
        pd.to_datetime(examples[:1], format=found, errors="coerce")  # Raises on a format that pandas cannot use.
    except (ValueError, re.error):  # The examples may contradict each other.
        return _formats(examples[:1]) if len(examples) > 1 else [ISO]
    if re.search("%[Yy].*%m", found) or not ("%d" in found and "%m" in found):
        return [found]
    swapped = re.sub("%[dm]", lambda code: "%m" if code[0] == "%d" else "%d", found)
    year_first = re.sub(r"^%[dm](\W)%[dm](\W)%y", r"%y\1%m\2%d", found)
    return list(dict.fromkeys([found, swapped, year_first]))
