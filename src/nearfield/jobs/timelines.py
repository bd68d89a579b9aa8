"""Reads a table as time series: which columns are the time, the value and the series."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearfield.jobs.roles import clean_ids, column_like, column_named, counts_rows, has_header, words_of
from nearfield.tables.cells import counted, describe_cells, listing, to_arrow, to_text
from nearfield.tables.origin import as_written, has_offsets, origin_of
from nearfield.tables.values import as_numbers, is_number, is_time, typed

_TIMES = {"ds", "date", "datetime", "timestamp", "time", "period", "month", "quarter", "week", "day", "hour", "year"}
_TIMES |= {"t", "step"}
_VALUES = ({"y", "target"}, {"close"}, {"value", "sale", "demand", "price", "revenue", "count", "load", "amount"})
_SERIES = {"unique", "series", "id", "ticker", "symbol", "store", "item", "product", "sku", "sensor", "site", "region"}
_LEAST_WIDE = 12  # Columns.


class Timelines(NamedTuple):
    """`frame` has unique_id, ds, y and the extra columns, and `roles` the names that the table gave the first three."""

    frame: pd.DataFrame
    roles: dict[str, str | None]


def read_timelines(
    frame: pd.DataFrame, given: dict[str, Any], extras: list[str], wide: bool | None, notes: list[str]
) -> Timelines:
    """`given` has a name or None for each of time, target and series."""
    if not len(frame):
        raise ValueError("The table has no rows to forecast from.")
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and frame.index.name not in frame.columns:
        frame = frame.rename_axis(frame.index.name or "date").reset_index()
    if wide or (wide is None and not (given["time"] or given["target"] or extras) and _is_wide(frame)):
        return _from_wide(frame, notes)
    time, target, series = (column_named(frame, name) for name in given.values())
    used = [column_named(frame, name) for name in extras]

    def free() -> list[Any]:
        return [name for name in frame.columns if name not in (time, target, series, *used)]

    time = _time_column(frame, free()) if time is None else time
    if time is None:
        notes.append("No column holds times, so the rows are taken in order. --time-column names one.")
    times = (
        pd.Series(np.arange(1, len(frame) + 1), frame.index)
        if time is None
        else _times(frame, time, given["time"] is None, notes)
    )
    frame, times = (frame[times.notna().to_numpy()], times.dropna()) if times.hasnans else (frame, times)
    if series is None and (time is None or times.duplicated().mean() > 0.2):
        series = _series_column(frame, free(), None if time is None else times)
    target = _target_column(frame, free(), notes) if target is None else target
    if len({time, target, series, *used} - {None}) < sum(name is not None for name in (time, target, series, *used)):
        raise ValueError("The time, the target, the series and each extra column must be different columns.")
    ids = 0 if series is None else clean_ids(frame[series])
    times = times if time is not None or series is None else frame.groupby(ids).cumcount() + 1
    numbers = {
        key: as_numbers(to_arrow(frame[name]), str(name), origin_of(frame).missing)
        for key, name in zip(["y", *extras], [target, *used], strict=True)
    }
    roles = {
        role: None if name is None else str(name) for role, name in zip(given, (time, target, series), strict=True)
    }
    return Timelines(pd.DataFrame({"unique_id": ids, "ds": times.array, **numbers}, copy=False), roles)


def _seems_dates(series: pd.Series) -> bool:
    if series.dtype.kind in "iufb":
        return False
    found = typed(series.head(2000), None)
    return is_time(found.values) or "dates" in (found.problem or "") or isinstance(series.dtype, pd.PeriodDtype)


def _time_column(frame: pd.DataFrame, names: list[Any]) -> Any:
    dates = [name for name in names if _seems_dates(frame[name])]
    if len(dates) == 1:
        return dates[0]
    named = column_like(dates or names, _TIMES, "--time-column", ("", "*") if dates else ("", "key", "index"))
    if named is None and dates:
        raise ValueError(f"Any of {listing(dates)} could be the time. Choose one with --time-column.")
    is_counter = named is None and len(names) > 1 and counts_rows(frame[names[0]])
    return names[0] if is_counter else named


def _times(frame: pd.DataFrame, name: Any, is_guess: bool, notes: list[str]) -> pd.Series:
    """Dates or numbers, with gaps for the rows to leave out."""
    series = frame[name]
    if isinstance(series.dtype, pd.PeriodDtype):
        return series.dt.to_timestamp()
    if series.hasnans and (is_empty := series.isna() & frame.notna().any(axis=1)).any():
        cells = describe_cells(to_text(to_arrow(series)).fill_null(""), is_empty)
        raise ValueError(f"Column {name!r} has no time in some rows: {cells}. Fill them in, or remove the rows.")
    if series.dtype.kind in "iuf":
        return _numbered_dates(series)
    if (written := as_written(series)) and has_offsets(written[0], to_arrow(series)):
        notes.append("The times have offsets, so the forecasts are in UTC.")
        return series.dt.tz_localize("UTC") if series.dt.tz is None else series
    times = series if series.dtype.kind == "M" else _spelled_dates(series, notes)
    return times + _clock(frame, name, times) if is_guess else times


def _numbered_dates(series: pd.Series) -> pd.Series:
    """20240131, 202401 and seconds or milliseconds since 1970 are dates. Other numbers stay as they are."""
    for low, high, code in ((17e6, 22e6, "%Y%m%d"), (17e4, 22e4, "%Y%m")):
        if series.between(low, high).all() and not (series % 1).any():
            dates = pd.to_datetime(series.astype("int64").astype(str), format=code, errors="coerce")
            return series if dates.hasnans else dates
    unit = next((unit for unit, size in (("s", 1), ("ms", 1e3)) if series.between(3e8 * size, 5e9 * size).all()), None)
    return pd.to_datetime(series, unit=unit) if unit else series


def _spelled_dates(series: pd.Series, notes: list[str]) -> pd.Series:
    text = series.astype("str").str.strip()
    quarters = text.str.replace(r"(?i)^(?:(\d{4})\W?Q([1-4])|Q([1-4])\W?(\d{4}))$", r"\1\4Q\2\3", regex=True)
    if quarters.dropna().str.fullmatch(r"\d{4}Q[1-4]").all():
        return pd.Series(pd.PeriodIndex(quarters, freq="Q").to_timestamp(), series.index)
    is_clock = text.str.fullmatch(r"\d{1,2}:\d\d(:\d\d)?")
    if 0 < is_clock.sum() <= 0.05 * len(text):
        notes.append(
            f"Left out {counted(int(is_clock.sum()), 'row')} with a time of day but no date: {listing(text[is_clock].unique(), 3)}."
        )
        series = series.mask(is_clock)
    found = typed(series, origin_of(series).date_format)
    if not (is_time(found.values) or is_number(found.values)):
        problem = found.problem or f"holds text such as {text.iloc[0]!r}. If those are dates, give --date-format."
        raise ValueError(f"The time column {series.name!r} {problem}")
    return found.values.to_pandas(date_as_object=False).set_axis(series.index)


def _clock(frame: pd.DataFrame, name: Any, days: pd.Series) -> Any:
    """The time of day, where a table has it in a column beside the date."""
    for other, series in frame.items() if days.dtype.kind == "M" and days.duplicated().any() else ():
        if other != name and series.dtype.kind in "iu" and words_of(other) in (["hour"], ["hr"]):
            return pd.to_timedelta(series, unit="h")
        if (
            other != name
            and series.dtype.kind == "O"
            and series.astype("str").str.fullmatch(r"\d{1,2}:\d\d(:\d\d)?").all()
        ):
            return pd.to_timedelta(series.astype("str").str.replace(r"^(\d+:\d+)$", r"\1:00", regex=True))
    return pd.Timedelta(0).as_unit("s") if days.dtype.kind == "M" else 0


def _series_column(frame: pd.DataFrame, names: list[Any], times: pd.Series | None) -> Any:
    """A column of text, or one named like an id, within which no time comes twice."""
    named = [name for name in names if not _SERIES.isdisjoint(words_of(name))]
    texts = [name for name in names if frame[name].dtype.kind not in "iufbM" and times is not None]
    for name in dict.fromkeys(named + texts):
        is_group = frame[name].nunique() <= len(frame) / 2
        if is_group and (
            times is None or pd.DataFrame({0: frame[name].array, 1: times.array}).duplicated().mean() <= 0.01
        ):
            return name
    return None


def _target_column(frame: pd.DataFrame, names: list[Any], notes: list[str]) -> Any:
    kinds = {name: typed(frame[name].head(10_000), None) for name in names}
    numbers = [
        name
        for name, kind in kinds.items()
        if (is_number(kind.values) and frame[name].notna().any()) or "numbers" in (kind.problem or "")
    ]
    if not numbers:
        raise ValueError(f"None of {listing(frame.columns)} is a column of numbers to forecast. Name it with --target.")
    named = (column_like(numbers, words, "--target") for words in _VALUES)
    target = next((name for name in named if name is not None), numbers[-1])
    if len(numbers) > 1:
        notes.append(f"Of {len(numbers)} columns of numbers, {str(target)!r} is forecast. --target chooses another.")
    return target


def _is_wide(frame: pd.DataFrame) -> bool:
    """Many columns of numbers whose names only count or date them, after one that names the rows."""
    cells, first = frame.iloc[:, 1:], frame.iloc[:, 0]
    if cells.shape[1] < _LEAST_WIDE or not all(kind.kind in "iuf" for kind in cells.dtypes) or _seems_dates(first):
        return False
    stems = pd.Index(cells.columns.astype(str)).str.replace(r"\d+", "", regex=True)
    is_counted = stems.nunique() == 1 or _seems_dates(pd.Series(cells.columns.astype(str)))
    return (
        is_counted
        and _TIMES.isdisjoint(words_of(first.name))
        and (first.dtype.kind not in "iuf" or len(frame) < cells.shape[1] or "id" in words_of(first.name))
    )


def _from_wide(frame: pd.DataFrame, notes: list[str]) -> Timelines:
    first = frame.iloc[:, 0]
    has_ids = first.dtype.kind not in "iuf" or counts_rows(first) or not _SERIES.isdisjoint(words_of(first.name))
    ids, cells = (clean_ids(first), frame.iloc[:, 1:]) if has_ids else (pd.RangeIndex(1, len(frame) + 1).array, frame)
    if not pd.Index(ids).is_unique:
        raise ValueError(
            f"Each row is read as a series, but names in {first.name!r} come twice. If it is not, use --no-wide."
        )
    names, times = pd.Series(cells.columns.astype(str), name="headings"), pd.Series(np.arange(1, cells.shape[1] + 1))
    if has_header(frame) and (_seems_dates(names) or names.str.fullmatch(r"\d{4}").all()):
        times = _spelled_dates(names, notes)
    values = np.column_stack(
        [as_numbers(to_arrow(series), str(name), origin_of(frame).missing) for name, series in cells.items()]
    )
    notes.append("Each row is read as one series.")
    long = {"unique_id": ids.repeat(len(times)), "ds": np.tile(times.to_numpy(), len(ids)), "y": values.ravel()}
    return Timelines(pd.DataFrame(long, copy=False), dict.fromkeys(("time", "target", "series")))
