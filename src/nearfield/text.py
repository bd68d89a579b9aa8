"""Users' text, names and amounts, as messages show them."""

import unicodedata
from collections.abc import Sequence
from typing import Any


def printable(text: Any) -> str:
    """Control characters, such as terminal escapes and direction overrides, are spelled out."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs") else c for c in str(text))


def shorten(text: str, length: int = 40) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def amount(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(names: Sequence[Any], most: int = 12) -> str:
    shown = ", ".join(repr(shorten(str(name))) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
