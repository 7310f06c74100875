"""How figures are written."""

import numpy as np
import pytest

from autotune.wording import bound, metric_text


@pytest.mark.parametrize(
    ("rate", "written"),
    [(0.001, "1.0e-3"), (np.float64(0.001), "1.0e-3"), (0.0010001, "1.1e-3"), (2.91e-7, "3.0e-7"), (0.0996, "1.0e-1")],
)
def test_a_bound_is_rounded_up_but_not_for_a_floats_own_error(rate, written):
    assert bound(rate) == written


@pytest.mark.parametrize(
    ("name", "value", "declared", "written"),
    [
        ("failures", 5, {"kind": "count", "out_of": "shots"}, "5 in 2,048 shots (2.4e-3)"),
        ("failures", 0, {"kind": "count", "out_of": "shots"}, "0 in 2,048 shots"),
        ("energy", -13482.12345678, {"unit": "Ha"}, "-13482.123457 Ha"),
        ("energy", -107.65122873, {}, "-107.651229"),
        ("second_order", -0.00004321, {"unit": "Ha"}, "-0.000043 Ha"),
        ("extrapolated_energy", -107.65122873, {}, "-107.651229"),
        ("energy", 3.5e-9, {}, "3.50e-9"),
        ("seconds", 9.7397e-6, {}, "9.74 µs"),
        ("train_seconds", 0.25, {}, "250 ms"),
        ("seconds", float("nan"), {}, "nan"),
        ("shots_per_second", 101_234.5, {}, "101,234/s"),
        ("peak_memory_bytes", 42_598_400, {}, "42.6 MB"),
        ("spilled_bytes", 0, {}, "0 B"),
    ],
)
def test_a_metric_is_written_with_its_unit_and_a_count_with_its_total_and_rate(name, value, declared, written):
    assert metric_text(name, {name: value, "shots": 2048}, declared) == written
