"""The short cut for files of plain numbers, against Python's `float` and against the general reader."""

import io
import pickle
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from nearfield import read_table, write_table
from nearfield.tables import csv_input, numeric_csv
from nearfield.tables.origin import origin_of

pytestmark = pytest.mark.filterwarnings("ignore::nearfield.tables.read.ColumnWarning")


def read(text, short_cut=True, copies=1):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_input, "_LARGE_BYTES", 0 if short_cut else 2**60)
        patch.setattr(numeric_csv, "_BLOCK_BYTES", 300)
        return read_table([io.StringIO(text) for _ in range(copies)])


def took_short_cut(table):
    return isinstance(origin_of(table).columns["a"].cells, numeric_csv.Spellings)


def written(table):
    stream = io.BytesIO()
    write_table(table, stream)
    return stream.getvalue().decode()


@given(st.integers(0, 2**32), st.sampled_from(["{!r}", "{:.6f}", "{:.18e}", "{:.17g}", "{:.3E}", "{:.25f}", "tie"]))
def test_every_number_is_correctly_rounded(seed, form):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=500) * 10.0 ** rng.integers(-9, 25, 500)).tolist()
    if form == "tie":
        cells = [f"{(Decimal(value) + Decimal(np.nextafter(value, 0))) / 2:.18e}" for value in values]
    else:
        cells = [form.format(value) for value in values]
    table = read("a\n" + "\n".join(cells))
    assert took_short_cut(table)
    assert table["a"].tolist() == [float(cell) for cell in cells]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_cells_come_back_as_they_were(newline):
    lines = ["a,b", *(f"{i - 50},{i}.50" for i in range(3000))]
    table = read(newline.join(lines) + newline * 2)
    assert took_short_cut(table)
    assert written(table).splitlines() == written(pickle.loads(pickle.dumps(table))).splitlines() == lines
    assert written(table.iloc[[2500, 7]]).splitlines() == [lines[0], lines[2501], lines[8]]
    assert written(read(newline.join(lines), copies=2)).splitlines() == lines + lines[1:]
    table.loc[0, "b"] = 7.25
    assert written(table).splitlines()[1:3] == ["-50,7.25", lines[2]]


@pytest.mark.parametrize(
    "row",
    ["007,1", "1.5,1", "1,", ",", "", "1,NA", "1,1e", "1,1.2.3", " 1,2", '"1",2', "1" * 25 + ",1", "Total,3", "1,-"],
)
def test_an_unusual_row_gets_the_general_readers_result(row):
    text = "a,b\n" + "1,2.5\n" * 200 + row + "\n3,4\n"
    assert not took_short_cut(read(text))
    assert_frame_equal(read(text), read(text, short_cut=False))


@pytest.mark.parametrize("row", ["1", "1,2,3"])
def test_a_ragged_row_is_still_named(row):
    with pytest.raises(ValueError, match="line 202"):
        read("a,b\n" + "1,2.5\n" * 200 + row + "\n3,4\n")
