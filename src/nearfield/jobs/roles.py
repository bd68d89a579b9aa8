"""Finds the column that plays a role, such as the user or the time, from the words in its name."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nearfield.tables.headings import find_columns
from nearfield.text import listing


def words_of(name: Any) -> list[str]:
    """userId, user_id, USER ID and userid all give user and id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold()
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{3})(?<!\bgr)id\b", " id", spaced))


def column_named(frame: pd.DataFrame, name: Any) -> Any:
    return None if name is None else frame.columns[find_columns([name], frame.columns)[0]]


def column_like(names: Sequence[Any], words: Collection[str], option: str, endings: Sequence[str] = ("",)) -> Any:
    """The name that is one of `words` (or its plural) plus the earliest of `endings`. "*" takes any other words."""
    for ending in endings:
        found = [name for name in names if _fits(words_of(name), words, ending)]
        if len(found) > 1:
            raise ValueError(f"Any of {listing(found)} could be meant. Choose one with {option}.")
        if found:
            return found[0]
    return None


def _fits(own: list[str], words: Collection[str], ending: str) -> bool:
    known = [word in words or word.removesuffix("s") in words for word in own]
    if ending == "*":
        return any(known)
    return bool(known) and known[0] and " ".join(own[1:]) == ending


def describe_roles(facts: dict[str, Any], roles: Sequence[str]) -> list[str]:
    """A line that names each role's column, or no line if no role has one."""
    named = [f"{role} {name!r}" for role in roles if (name := facts[f"{role}_column"])]
    return [f"Columns: {', '.join(named)}."] if named else []


def has_header(frame: pd.DataFrame) -> bool:
    return list(map(str, frame.columns)) not in ([str(i + first) for i in range(frame.shape[1])] for first in (0, 1))


def counts_rows(series: pd.Series) -> bool:
    return series.dtype.kind == "i" and len(series) > 10 and bool((np.diff(series) == 1).all())
