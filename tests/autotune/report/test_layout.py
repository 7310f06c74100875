"""What a reader can see of a report on a desktop, on a phone and on paper."""

import re
from dataclasses import replace

import pytest

from tests.autotune.report import examples
from tests.autotune.report.browser import DESKTOP, PHONE
from tests.autotune.report.real_runs import MODELS, results_of

A4 = {"width": 703, "height": 1032}  # within its margins

# The text of the cells that lie, even in part, outside the window or their table's frame.
CUT_OFF = """(root) => [...root.querySelectorAll("th, td")].filter((cell) => cell.checkVisibility()).filter((cell) => {
    const frame = cell.closest(".scroll, .printed, .sideways").getBoundingClientRect();
    return cell.getBoundingClientRect().right > Math.min(frame.right, innerWidth) + 1;
}).map((cell) => cell.textContent)"""

# Every number of the page's text, with the count of lines that it lies on.
NUMBERS = """() => {
    const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    const found = [];
    for (let node; (node = walker.nextNode()); ) {
        if (node.parentElement.closest("svg") || !node.parentElement.checkVisibility()) continue;
        for (const { 0: text, index } of node.data.matchAll(/(?<![\\w./-])-?\\d[\\d,.]{0,22}(e-?\\d+)?(?![\\w/])/g)) {
            const range = new Range();
            range.setStart(node, index);
            range.setEnd(node, index + text.length);
            found.push([text, new Set([...range.getClientRects()].map(({ top }) => Math.round(top))).size]);
        }
    }
    return found;
}"""


def rows_of(table):
    return table.locator("tbody tr").evaluate_all("""(rows) => rows.map((row) =>
        Object.fromEntries([...row.cells].map((cell) => [cell.dataset.column, cell.textContent])))""")


@pytest.mark.long
def test_eight_models_winners_are_in_view_and_each_study_leads_back_to_them(visit, real):
    shown = visit(real("merge"))
    table = shown.card("Best settings per device model")
    rows = {row["hardware"]: row for row in rows_of(table)}
    assert list(rows) == sorted(MODELS) and "study" not in rows[MODELS[0]]
    for results in results_of(real("merge")):
        winner = {name: str(value) for name, value in results.winners[-1].parameters.items()}
        assert winner.items() <= rows[results.study.device].items()
    assert table.evaluate(CUT_OFF) == [] and table.locator("thead").is_visible()

    table.get_by_role("link", name=MODELS[1]).click()
    study = shown.page.locator("details.study[open]")
    study.get_by_role("heading", name="Every trial").evaluate("heading => heading.scrollIntoView()")
    back = study.get_by_role("link", name="Overview")
    assert 0 <= back.bounding_box()["y"] < 50 and table.bounding_box()["y"] < -DESKTOP["height"]
    back.click()
    assert 0 <= table.bounding_box()["y"] < DESKTOP["height"] / 4


@pytest.mark.long
@pytest.mark.parametrize("name", ["quickstart", "sweep", "merge", "quickstart strengths sweep merge"])
def test_nothing_is_cut_off_and_no_number_is_broken_on_a_desktop_or_a_phone(visit, real, name):
    shown = visit([results for each in name.split() for results in results_of(real(each))])
    for width in (1280, 390):
        shown.resize({"width": width, "height": 800})
        assert shown.page.evaluate("document.documentElement.scrollWidth") <= width
        for part in shown.page.locator("#overview, .answer").all():
            assert part.evaluate(CUT_OFF) == [], width
        numbers = shown.page.evaluate(NUMBERS)
        assert len(numbers) > 20 and [text for text, lines in numbers if lines > 1] == [], width


@pytest.mark.long
def test_long_numbers_stay_whole_on_a_phone(visit):
    whole = examples.memory(count=4)
    verdict = ["i" * length + " is below 3.7e-5 at a rate of about 1.25e-10, or" for length in range(1, 60, 2)]
    shown = visit([replace(whole, winners=[replace(whole.winners[0], verdict=verdict)])], viewport=PHONE)
    lines = shown.page.evaluate(NUMBERS)
    assert [str(whole.winners[0].parameters["gamma_low"]), 1] in lines and ["3.7e-5", 1] in lines
    assert [text for text, count in lines if count > 1] == []


@pytest.mark.long
def test_a_long_legend_takes_no_room_from_its_plot(visit):
    models = [f"{model} with a remark on its board and its clocks" for model in MODELS]
    shown = visit([examples.batches(model, 1000 + 100 * n, fits=10**6) for n, model in enumerate(models)])
    title = "Throughput against batch size"
    chart, of_one_model = shown.card(title), shown.page.locator(".lead .chart").filter(has_text=title)
    for viewport, least_height in ((DESKTOP, 250), (PHONE, 230)):
        shown.resize(viewport)
        whole, area = chart.locator(".plot").bounding_box(), chart.locator(".nsewdrag").first.bounding_box()
        assert area["height"] >= of_one_model.locator(".nsewdrag").first.bounding_box()["height"] > 200
        assert area["height"] > least_height and area["width"] > 0.7 * whole["width"]
        entries = [entry.bounding_box() for entry in chart.locator(".legendtext").all()]
        assert len(entries) >= len(models)
        for entry in entries:
            assert area["y"] + area["height"] < entry["y"] <= whole["y"] + whole["height"] - entry["height"]
            assert entry["x"] + entry["width"] <= whole["x"] + whole["width"]
    assert 'class="scrollbar" rx="20" ry="3" width="0"' in shown.saved(title, "svg"), "the saved legend is whole"


@pytest.mark.long
def test_paper_gets_every_row_and_column_and_charts_in_black(visit, real):
    results = results_of(real("merge"))
    shown = visit(results, color_scheme="dark")
    page, table = shown.page, shown.card("Every trial")
    header, *saved = shown.saved_rows("Every trial")
    page.evaluate("""() => addEventListener("beforeprint", () => {
        window.ink = [...document.querySelectorAll(".plot .xtick text")].map((text) => text.style.fill);
        window.printed = document.querySelectorAll(".printed").length;
    })""")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) > 3
    assert set(page.evaluate("ink")) == {"rgb(0, 0, 0)"} and page.evaluate("printed") > 0
    shown.settle()
    assert page.locator(".printed").count() == 0
    assert page.locator(".plot .xtick text").first.evaluate("text => text.style.fill") != "rgb(0, 0, 0)"

    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    shown.resize(A4)
    cells = [(row["trial"], column) for row in rows_of(table.locator(".printed")) for column in row]
    assert set(cells) == {(row[0], column) for row in saved for column in header}
    assert len(saved) == len(results[-1].trials)
    assert table.locator(".printed").is_visible() and not table.locator(".scroll").is_visible()
    assert page.locator("main").evaluate(CUT_OFF) == []
