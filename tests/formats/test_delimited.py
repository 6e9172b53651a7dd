import csv
import io
import math
import random

import numpy as np
import pytest

from metaid.core.errors import InputError
from metaid.formats.common.delimited import parse_number, read_rows, read_table, write_rows
from tests.formats.support import save


def rows_of(tmp_path, text):
    return list(read_rows(save(tmp_path / "table", text)))


def written(header, rows, delimiter="\t"):
    stream = io.StringIO()
    write_rows(stream, header, rows, delimiter)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("a;b\n1,5;2,5\n", (2, ["1,5", "2,5"])),
        ("Exported today, by me\n\na;b\n1,5;x\n;\n", (4, ["1,5", "x"])),
        ("a,b\nx;y,2\n", (2, ["x;y", "2"])),
        ("a|b\nInChI=1S/h1,2|2\n", (2, ["InChI=1S/h1,2", "2"])),
        ("a\tb\tc\n1,2,3\n1,2,3\t4\n", (3, ["1,2,3", "4"])),
        ("sep=;\na,x;b\n", (2, ["a,x", "b"])),
        ('a,b\n"one\ntwo",3\n4, "5,6"\n', (4, ["4", "5,6"])),
        ('a,b\n"stray,1\nnext,2\n', (3, ["next", "2"])),
        ('a,b\n="007",5\'-AMP\n', (2, ["007", "5'-AMP"])),
    ],
)
def test_dialects(tmp_path, text, last):
    assert rows_of(tmp_path, text)[-1] == last


def test_a_header_is_found_below_titles_by_any_synonym(tmp_path):
    path = save(tmp_path / "t.csv", "Results\n\nRow_ID,Row m/z\n7\n")
    header, rows = read_table(path, {"id": ["feature_id", "row id"], "mz": ["row m/z"], "rt": ["rt"]}, ["id"])
    [(line, cells)] = rows
    assert (header.line, line, [header.cell(cells, c) for c in ("id", "mz", "rt")]) == (3, 4, ["7", "", ""])
    with pytest.raises(InputError, match="columns rt"):
        read_table(path, {"rt": ["rt"]}, ["rt"])


@pytest.mark.parametrize("text", ["1234.5", "1234,5", "1,234.5", "1.234,5", "1\u00a0234,5", "1,2345E3", " +1234.50 "])
def test_spellings_of_a_number(text):
    assert parse_number(text) == 1234.5


def test_ambiguous_missing_and_bad_numbers():
    assert (parse_number("1,234"), parse_number("1,234", decimal_comma=False)) == (1.234, 1234)
    assert all(math.isnan(parse_number(text)) for text in ("", "NA", "#N/A"))
    for text in ("inf", "1e999", "1_0", "1,2,3", "12 5", "five"):
        with pytest.raises(ValueError):
            parse_number(text)


def test_text_does_not_run_as_a_formula_but_numbers_stay_numbers():
    row = ["=1+1", "+x", "-2+3", "@SUM(A1)", " =x", -1.5, "-1.5", np.float32(0.1), None, math.nan]
    assert written([], [row], ",") == "'=1+1,'+x,'-2+3,'@SUM(A1),' =x,-1.5,-1.5,0.1,,\n"


@pytest.mark.parametrize("delimiter", "\t,")
def test_any_text_is_read_back(tmp_path, delimiter):
    rng = random.Random(0)
    for _ in range(150):
        cells = ["".join(rng.choices("ab1 '\"=+-@,;|\t\né", k=rng.randrange(7))).strip() for _ in range(12)]
        rows = [[f"row{i}", *cells[i : i + 3]] for i in range(0, 12, 3)]
        text = written(list("wxyz"), rows, delimiter)
        assert [cells for _, cells in rows_of(tmp_path, text)][1:] == rows
        for row in csv.reader(io.StringIO(text), delimiter=delimiter):
            assert len(row) == 4
            assert not any(cell.startswith(tuple("=+-@")) and not cell[1:].isdigit() for cell in row)
