import csv
import io
import math

import pytest

from autotune.exports import csv_text, flat


def cells(rows):
    return list(csv.reader(io.StringIO(csv_text(rows), newline="")))


@pytest.mark.parametrize("text", ["=SUM(A1)", "+A1", "-O3", "-1+A1", "@A1", "\t1", "\r1", "  =A1", "\n=A1"])
def test_a_formula_stays_text_in_cells_and_headers(text):
    assert cells([{text: text}]) == [[f"'{text}"], [f"'{text}"]]


@pytest.mark.parametrize("value", [-3, -0.161, -1e-07, "-2.5", 0.1 + 0.2, 2**70, "a=b", 'é, "x"\r\n;', "a\rb"])
def test_numbers_and_plain_text_are_left_as_they_are(value):
    assert cells([{"x": value}]) == [["x"], [str(value)]]


def test_rows_may_differ_and_what_is_no_number_is_empty():
    rows = [{"a": True, "b": math.nan}, {"c": -math.inf, "a": None}]
    assert cells(rows) == [["a", "b", "c"], ["true", "", ""], ["", "", ""]]
    assert csv_text([]) == ""


def test_no_column_hides_another_of_its_name():
    rows = [
        {"state": "failed", "parameters": {"state": "on", "size": 2}, "metrics": {}},
        {"state": "complete", "parameters": {"size": 4, "tile": 8}, "metrics": {"size": 400}},
    ]
    assert cells(flat(rows)) == [
        ["state", "parameters.state", "parameters.size", "tile", "metrics.size"],
        ["failed", "on", "2", "", ""],
        ["complete", "", "4", "8", "400"],
    ]
