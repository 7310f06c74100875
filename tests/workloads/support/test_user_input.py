"""Whole numbers in a study's tables, however they are written."""

from typing import Annotated, Literal

import numpy as np
import pytest
from pydantic import Field

from autotune.study.definition import read_study
from workloads.errors import BadInput
from workloads.support.user_input import Table, parse_table


class Example(Table):
    count: int = Field(1, ge=1)
    optional: Annotated[int, Field(ge=0)] | None = None
    or_word: int | Literal["all"] = "all"
    nested: list[list[int]] | None = None
    sizes: dict[str, int] | None = None
    any_number: int | float | str = 0


@pytest.mark.parametrize(
    ("key", "written", "read"),
    [
        ("count", 1e6, 10**6),
        ("count", np.int64(7), 7),
        ("optional", 2.0, 2),
        ("or_word", np.float32(4), 4),
        ("nested", [[1e1, 2]], [[10, 2]]),
        ("sizes", {"i": 2.5e3}, {"i": 2500}),
        ("any_number", 2.0, 2.0),
    ],
)
def test_a_whole_float_counts_where_a_whole_number_is_wanted(key, written, read):
    assert repr(getattr(parse_table(Example, {key: written}, "[problem]"), key)) == repr(read)


@pytest.mark.parametrize("written", [1.5, True, "3", float("inf"), float("nan"), 0.0])
def test_anything_else_is_refused(written):
    with pytest.raises(BadInput, match=r"\[problem\] count = "):
        parse_table(Example, {"count": written}, "[problem]")


def test_a_study_keeps_its_whole_numbers_as_such(tmp_path):
    (tmp_path / "s.toml").write_text('workload = "relay"\n[search]\nconfirm_shots = 1e6\nseed = 7.0\n')
    study = read_study(tmp_path / "s.toml", {"search.trials": 1e2})
    assert repr(study.tables["search"]) == repr({"confirm_shots": 10**6, "seed": 7, "trials": 100})
    assert repr(study.search.confirm_shots) == "1000000"
