"""What every job returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass
class Result:
    """
    Attributes
    ----------
    table : pandas.DataFrame
        The answers, for `write_table`.
    summary : dict
        Plain values, as `--json` prints them. Every job has `job`, `headline`, `rows`, `columns` and `notes`.
    model
        A fitted `Pipeline` of the encoder and the model, for `save` and `predict`.
    highlights : pandas.DataFrame
        The few rows of the answer that are worth showing first.
    """

    table: pd.DataFrame
    summary: dict[str, Any]
    model: Any
    highlights: pd.DataFrame
