"""Filtering and sorting in the browser, against the same conditions in Python."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.autotune.report import examples
from tests.autotune.report.real_runs import results_of

# Types into a box of the trials' table. It gives the first cell of each row on every page, and the line over the table.
TYPE = """(card, [label, text]) => {
    const box = [...card.querySelectorAll("input")].find((each) => each.ariaLabel === label);
    const type = (value) => Object.assign(box, { value }).dispatchEvent(new Event("input", { bubbles: true }));
    const [found, next] = [[], card.querySelector(".pager :last-child")];
    type(text);
    do found.push(...[...card.querySelectorAll("tbody td:first-child")].map((cell) => Number(cell.title)));
    while (next && !next.disabled && !next.click());
    const answer = [found, card.querySelector(".reading").textContent, box.ariaInvalid === "true"];
    type("");
    return answer;
}"""

UNDERSTOOD = [
    ("block_size_x", "16", lambda t: t.block_size_x == 16),
    ("block_size_x", ">= 256", lambda t: t.block_size_x >= 256),
    ("block_size_x", "64..160", lambda t: 64 <= t.block_size_x <= 160),
    ("block_size_x", "..32", lambda t: t.block_size_x <= 32),
    ("block_size_x", ">32 <160", lambda t: 32 < t.block_size_x < 160),
    ("block_size_x", "16,32", lambda t: t.block_size_x in (16, 32)),
    ("block_size_x", "128,256", lambda t: t.block_size_x in (128, 256)),
    ("block_size_x", "!= 16, 160..256", lambda t: 16 < t.block_size_x < 160),
    ("block_size_x", "block_size_x=128", lambda t: t.block_size_x == 128),
    ("time_ms", "< 2.5e0", lambda t: t.time_ms is not None and t.time_ms < 2.5),
    ("time_ms", '""', lambda t: t.state == "failed"),
    ("layout", "ROWS", lambda t: t.layout == "rows"),
    ("layout", "pad", lambda t: t.layout == "rows_padded"),
    ("rows", "block_size_x=128", lambda t: t.block_size_x == 128),
    ("rows", "Block size x ≥ 128 and tile_size_x = 1 or 4", lambda t: t.block_size_x >= 128 and t.tile_size_x != 2),
    ("rows", "block_size_x=64 .. 256,layout!=rows", lambda t: t.block_size_x >= 64 and t.layout != "rows"),
    ("rows", "block_size_x = 16, 32, block_size_y = 4", lambda t: t.block_size_x <= 32 and t.block_size_y == 4),
    ("rows", "tile_size_y=2 padded", lambda t: t.tile_size_y == 2 and t.layout == "rows_padded"),
    ("rows", "16 state=complete", lambda t: 16 in (t.number, t.block_size_x, t.block_size_y) and t.state == "complete"),
]
REFUSED = [
    ("block_size_x", "big", "holds numbers"),
    ("block_size_x", "64-256", "64..256"),
    ("block_size_x", "=> 64", "needs a value"),
    ("block_size_x", ">=", "needs one number"),
    ("block_size_x", "256..64", "smaller end first"),
    ("layout", "> 2", "holds text"),
    ("rows", "blok_size_x=128", "no column “blok_size_x”. The columns are trial, state, time_ms, block_size_x"),
    ("rows", ">= 256", "needs a column"),
    ("rows", "64..256", "needs a column"),
    ("rows", "block_size_x=16 or tile_size_x=1", "values of one column"),
]


@pytest.mark.long
def test_filters_keep_exactly_the_rows_that_they_name_or_say_what_is_wrong(visit, real):
    results = results_of(real("pair"))[-1]
    trials = [
        SimpleNamespace(number=t.number, state=t.state, time_ms=t.metrics.get("time_ms"), **t.parameters)
        for t in results.trials
    ]
    shown = visit([results])
    table = shown.card("Every trial")
    for column, text, holds in UNDERSTOOD:
        expected = [trial.number for trial in trials if holds(trial)]
        found, reading, is_invalid = table.evaluate(TYPE, [f"Filter {column}", text])
        assert 0 < len(expected) < len(trials), text
        assert (found, is_invalid) == (expected, False), reading
        assert reading.startswith(f"{len(expected)} of {len(trials)} rows: ")
    for column, text, complaint in REFUSED:
        found, reading, is_invalid = table.evaluate(TYPE, [f"Filter {column}", text])
        assert is_invalid and f"“{text}” is not applied" in reading and complaint in reading, reading
        assert len(found) == len(trials)
    table.get_by_label("Filter block_size_x").fill("16")
    saved = shown.saved_rows("Every trial")[1:]
    assert [int(row[0]) for row in saved] == [trial.number for trial in trials if trial.block_size_x == 16]


@pytest.mark.long
def test_numbers_filter_as_they_are_shown_and_close_ones_are_told_apart(visit):
    sizes, energies = (16, 384, 1024, 16384), (-76.2412341, -76.2412367, -76.1, -76.0)
    trials = [
        examples.trial(n, {"batch_size": size}, {"shots_per_second": 1, "step": 0.1 * (n + 1), "energy": energy}, -1)
        for n, (size, energy) in enumerate(zip(sizes, energies, strict=True))
    ]
    table = visit([replace(examples.batches(), trials=trials)]).card("Every trial")
    assert table.locator("[data-column=energy]").all_text_contents()[:2] == ["-76.241234", "-76.241237"]
    for column, text, expected in [
        ("batch_size", "16,384", [3]),
        ("batch_size", "16, 384", [0, 1]),
        ("batch_size", "1,024..16,384", [2, 3]),
        ("step", "<= 0.3", [0, 1, 2]),
        ("energy", "−76.241237", [1]),
        ("energy", "-76.2..-76", [2, 3]),
        ("rows", "38", []),
    ]:
        assert table.evaluate(TYPE, [f"Filter {column}", text])[0] == expected, text


@pytest.mark.long
def test_a_sweeps_problems_filter_by_key_and_by_setting_and_sort_by_result(visit, real):
    shown = visit(real("sweep"))
    table = shown.card("Problems")
    table.get_by_role("button", name="Filter: Problems").click()
    table.get_by_label("Filter noise").fill(">= 4e-3")
    table.get_by_label("Filter rows").fill("rounds=3 gamma0=0.35")
    assert table.locator("[data-column=noise]").all_text_contents() == ["0.004", "0.005"]
    table.get_by_label("Filter rows").fill("gamma0=0.3")
    assert table.locator("tbody tr").count() == 0
    table.get_by_role("button", name="Filter: Problems").click()
    table.get_by_role("button", name="result").click()
    failures = [int(text.split()[0]) for text in table.locator("[data-column=result]").all_text_contents()]
    figures = [results.winners[-1].metrics for results in results_of(real("sweep"))]
    assert failures == [each["failures"] for each in sorted(figures, key=lambda each: each["failures"] / each["shots"])]
