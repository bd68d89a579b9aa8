"""Any table as a pandas frame, and answers added to one."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearfield.tables.cells import Column, count_true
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
        arrow = pa.table(table)
        return pd.concat([to_series(column) for column in arrow.columns], axis=1, keys=arrow.column_names)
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


def to_series(values: Column) -> pd.Series:
    """Whole numbers with gaps become floats, as usual in pandas, unless that would round them."""
    has_gaps = pa.types.is_integer(values.type) and values.null_count
    if has_gaps and count_true(pc.greater_equal(pc.abs(values.cast(pa.float64(), safe=False)), 2.0**53)):
        return values.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}.get)
    return values.to_pandas(date_as_object=False)
