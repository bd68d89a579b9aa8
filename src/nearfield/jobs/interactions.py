"""Reads a table as interactions: which columns are the user, item, value and time, and what kind the values are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nearfield.compute.arrays import Array
from nearfield.jobs.roles import column_like, column_named, has_header, words_of
from nearfield.tables.cells import counted, describe_cells, listing, to_arrow, to_text
from nearfield.tables.origin import origin_of
from nearfield.tables.values import as_numbers, as_times, as_words, is_number, is_time, typed

_USERS = {"user", "username", "uid", "customer", "client", "member", "visitor", "reviewer", "person", "account"}
_USERS |= {"buyer", "listener", "reader", "viewer", "player", "student", "shopper", "session"}
ITEMS = {"item", "iid", "movie", "film", "product", "artist", "song", "track", "book", "isbn", "asin", "sku", "joke"}
ITEMS |= {"article", "game", "video", "anime", "business", "stock", "recipe", "course", "page", "show", "album"}
_RATINGS = {"rating", "score", "star", "rate", "grade", "overall", "vote"}
_COUNTS = {"count", "play", "playcount", "click", "view", "quantity", "qty", "purchase", "listen", "visit", "watched"}
_OTHER_VALUES = {"value", "weight"}
_TIMES = {"time", "timestamp", "date", "datetime", "ts", "when", "day"}
_ID_ENDINGS = ("id", "", "code", "no", "number", "key", "name", "title")
_LEAST_GRID = 5  # Columns.


@dataclass
class Interactions:
    """One row for each event, in the order of time if there is one."""

    pairs: pd.DataFrame
    values: Array | None
    times: Array | None
    roles: dict[str, str | None]  # The name of each role's column.

    def take(self, rows: Array) -> "Interactions":
        values, times = (None if part is None else part[rows] for part in (self.values, self.times))
        return Interactions(self.pairs.iloc[rows], values, times, self.roles)


def read_interactions(
    frame: pd.DataFrame, given: dict[str, Any], grid: bool | None, is_guessing: bool, notes: list[str]
) -> Interactions:
    """`given` has a name or None for each of user, item, value and time. "none" says that there is no value or time."""
    if frame.shape[1] < 2 or not len(frame):
        raise ValueError("Recommending needs rows with a user and an item, or a grid of users x items.")
    if grid or (grid is None and not any(given.values()) and _is_grid(frame)):
        return _from_grid(frame, is_guessing, notes)
    user, item, value, time = _find_roles(frame, given, notes)
    roles = {
        role: None if name is None else str(name) for role, name in zip(given, (user, item, value, time), strict=True)
    }
    pairs = pd.DataFrame({str(name): clean_ids(frame[name]) for name in (user, item)}, copy=False)
    values = None if value is None else as_numbers(to_arrow(frame[value]), str(value), origin_of(frame).missing)
    found = Interactions(pairs, values, None if time is None else _times(frame[time], notes), roles)
    if values is not None and (gaps := np.isnan(values)).any():
        if gaps.all():
            raise ValueError(f"Column {value!r} is empty. --value-column none takes each row as one event.")
        notes.append(f"Left out {counted(int(gaps.sum()), 'row')} without a value in {value!r}.")
        found = found.take(np.flatnonzero(~gaps))
    return found if found.times is None else found.take(np.argsort(found.times, kind="stable"))


def clean_ids(series: pd.Series) -> Any:
    """Whole numbers stay numbers, and other ids are trimmed text."""
    column = to_arrow(series)
    is_whole = series.dtype.kind in "iu" or (series.dtype.kind == "f" and (series.dropna() % 1 == 0).all())
    column = column if is_whole else as_words(column)
    if column.null_count:
        cells = describe_cells(to_text(column).fill_null(""), column.is_null())
        raise ValueError(f"Column {series.name!r} has missing ids: {cells}. Remove the rows without one.")
    return (column.cast(pa.int64()) if series.dtype.kind == "f" and is_whole else column).to_pandas().array


def _times(series: pd.Series, notes: list[str]) -> Array:
    column = to_arrow(series)
    times = as_numbers(column, str(series.name)) if is_number(column) else as_times(series, None, ())
    if (gaps := np.isnan(times)).any():
        notes.append(f"{counted(int(gaps.sum()), 'row')} without a time count as the earliest.")
    return np.where(gaps, -np.inf, times)


def _find_roles(frame: pd.DataFrame, given: dict[str, Any], notes: list[str]) -> list[Any]:
    absent = {role for role in ("value", "time") if given[role] == "none" and "none" not in frame.columns}
    found = {role: None if role in absent else column_named(frame, name) for role, name in given.items()}

    def settle(role: str, guess: Any) -> None:
        if found[role] is None and role not in absent:
            found[role] = guess([name for name in frame.columns if name not in found.values()], f"--{role}-column")

    settle("user", lambda names, option: column_like(names, _USERS, option, _ID_ENDINGS))
    settle("item", lambda names, option: column_like(names, ITEMS, option, _ID_ENDINGS))
    settle("time", lambda names, option: _time_column(frame, names, option))
    for words in (_RATINGS, _COUNTS, _OTHER_VALUES):
        settle("value", lambda names, option, words=words: column_like(names, words, option, ("", "*")))
    if None in (found["user"], found["item"]):
        for role in ("user", "item"):
            settle(role, lambda names, _: next((name for name in names if not _counts_rows(frame[name])), None))
        if None in (found["user"], found["item"]):
            raise ValueError(f"Name two of {listing(frame.columns)} with --user-column and --item-column.")
        notes.append("The names do not show both the user and the item, so the columns' order decided.")
    if not has_header(frame) or frame.shape[1] - (found["time"] is not None) == 3:
        settle("value", lambda names, _: next((name for name in names[:1] if _may_be_values(frame[name])), None))
    taken = [name for name in found.values() if name is not None]
    if len(set(taken)) < len(taken):
        raise ValueError("The user, item, value and time must be different columns.")
    return list(found.values())


def _counts_rows(series: pd.Series) -> bool:
    return series.dtype.kind == "i" and len(series) > 10 and bool((np.diff(series) == 1).all())


def _may_be_values(series: pd.Series) -> bool:
    """Mostly numbers. If some cells are not, reading them says so."""
    found = typed(series, None)
    is_id = _counts_rows(series) or not {"id", "price", "year", "age"}.isdisjoint(words_of(series.name))
    return (is_number(found.values) or bool(found.problem)) and not is_id


def _time_column(frame: pd.DataFrame, names: list[Any], option: str) -> Any:
    """Dates, or numbers that are named as times or lie where a file without names has its epoch seconds."""
    numbers = [name for name in names if frame[name].dtype.kind in "iuf"]
    dates = [name for name in names if name not in numbers and is_time(typed(frame[name].head(1000), None).values)]
    epochs = [name for name in numbers if frame[name].min() > 3e8]
    if not has_header(frame):
        return next((name for name in dates + epochs if name in frame.columns[2:]), None)
    named = column_like(dates + numbers, _TIMES, option)
    named = column_like(dates + epochs, _TIMES, option, ("*",)) if named is None else named
    return dates[0] if named is None and len(dates) == 1 else named


def _is_grid(frame: pd.DataFrame) -> bool:
    """Columns of numbers on one scale, after at most one for the user."""
    cells = frame.iloc[:, 1:]
    if not all(kind.kind in "iufb" or cells.iloc[:, j].isna().all() for j, kind in enumerate(cells.dtypes)):
        return False
    roles = _RATINGS | _COUNTS | _OTHER_VALUES | _TIMES | _USERS | ITEMS
    is_named = any(words[-1:] == ["id"] or " ".join(words) in roles for words in map(words_of, cells.columns))
    return not is_named and (frame.shape[1] >= _LEAST_GRID or (frame.shape[1] >= 3 and bool(cells.isna().any().all())))


def _from_grid(frame: pd.DataFrame, is_guessing: bool, notes: list[str]) -> Interactions:
    missing, first = origin_of(frame).missing, frame.iloc[:, 0]
    cells = np.column_stack(
        [as_numbers(to_arrow(series), str(name), missing) for name, series in frame.iloc[:, 1:].items()]
    )
    if is_guessing:
        _check_for_marker(cells)
    names, users = list(frame.columns[1:]), pd.RangeIndex(1, len(frame) + 1).array
    is_named = not (_USERS | {"id"}).isdisjoint(words_of(first.name))
    is_tally = first.dtype.kind in "iuf" and len(frame) > 5 and first.nunique() > 1
    if is_tally and (first.isna() | (first == (~np.isnan(cells)).sum(axis=1))).all() and not is_named:
        notes.append(f"Column {first.name!r} counts each row's values, and is left out. Users are numbered by row.")
    elif (
        is_named
        or first.dtype.kind not in "iuf"
        or _counts_rows(first)
        or (first.is_unique and first.max() > np.nanmax(cells))
    ):
        users = clean_ids(first)
    else:
        notes.append("No column names the users, so they are numbered by row.")
        cells, names = (
            np.column_stack([as_numbers(to_arrow(first), str(first.name), missing), cells]),
            list(frame.columns),
        )
    filled = ~np.isnan(cells)
    if filled.all() and cells.min() == 0 and (cells == 0).mean() > 0.2:
        notes.append("The grid has no gaps and many zeros, so 0 is taken to mean no entry.")
        filled = cells > 0
    rows, columns = np.nonzero(filled)
    items = pd.Index(names if has_header(frame) else np.arange(1, len(names) + 1))
    notes.append("Read as a grid of users x items." + " Items are numbered from 1." * (not has_header(frame)))
    pairs = pd.DataFrame({"user": users.take(rows), "item": items.take(columns)})
    return Interactions(pairs, cells[filled], None, dict.fromkeys(("user", "item", "value", "time")))


def _check_for_marker(cells: Array) -> None:
    """A frequent value far from all others, as 99 is among ratings from -10 to 10, stands for the gaps."""
    values, counts = np.unique(cells[~np.isnan(cells)][:: 1 + cells.size // 200_000], return_counts=True)
    if len(values) < 4:
        return
    for end, rest in ((0, values[1:]), (-1, values[:-1])):
        is_apart = np.abs(rest - values[end]).min() > np.ptp(rest) or (values[end] == -1 and rest.min() >= 1)
        if is_apart and counts[end] > 0.05 * counts.sum():
            raise ValueError(
                f"{counts[end] / counts.sum():.0%} of the grid is {values[end]:g}, apart from all other values. "
                f"If that means no rating, add --missing {values[end]:g}. If not, add --kind ratings or --kind counts."
            )


def kind_of(values: Array | None, name: str | None) -> tuple[str, str]:
    """Whether the values are ratings or counts, and why."""
    if values is None:
        return "counts", "there is no column of values"
    distinct, sizes = np.unique(values[:: 1 + len(values) // 200_000], return_counts=True)
    if len(distinct) == 1 or set(distinct) == {0, 1}:
        return "counts", "the values only say whether something happened"
    words = {word.removesuffix("s") for word in words_of(name or "")}
    if words & (_RATINGS | _COUNTS):
        return "counts" if words & _COUNTS else "ratings", f"the column is named {name!r}"
    low, middle, high = distinct[0], np.median(values[:: 1 + len(values) // 200_000]), distinct[-1]
    if low >= 0 and high - middle > 3 * (middle - low) and (len(distinct) > 10 or (np.diff(sizes[:3]) < 0).all()):
        return "counts", f"most values are small and a few are large, up to {high:g}"
    return "ratings", f"the values spread over a scale from {low:g} to {high:g}"
