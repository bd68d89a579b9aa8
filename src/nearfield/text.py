"""Users' text, made safe to show."""

import unicodedata
from typing import Any


def printable(text: Any) -> str:
    """Control characters, such as terminal escapes and direction overrides, are spelled out."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs") else c for c in str(text))
