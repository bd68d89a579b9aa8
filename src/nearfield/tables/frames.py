"""Any table as a pandas frame, and answers added to one."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nearfield.tables.headings import free_name


def is_frame(table: Any) -> bool:
    return isinstance(table, pd.DataFrame) or hasattr(table, "__arrow_c_stream__")


def as_frame(table: Any) -> pd.DataFrame:
    """From pandas, from polars or anything else that speaks Arrow, or from rows and columns of values."""
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, pd.Series):
        return table.to_frame()
    if is_frame(table):
        return pa.table(table).to_pandas(date_as_object=False)
    values = np.asarray(table, object if isinstance(table, list) else None)
    if values.ndim != 2:
        raise ValueError(f"Expected a table or a 2D array, but got {values.ndim} dimension(s). Reshape your data.")
    return pd.DataFrame(values, columns=[str(number + 1) for number in range(values.shape[1])]).infer_objects()


def with_answers(frame: pd.DataFrame, answers: dict[str, Any]) -> tuple[pd.DataFrame, dict[str, str]]:
    """The frame with new columns at its end, and the name that each was given. No column is overwritten."""
    result, names = frame.copy(deep=False), {}
    for name, values in answers.items():
        names[name] = free_name(name, result.columns)
        result[names[name]] = values
    return result, names
