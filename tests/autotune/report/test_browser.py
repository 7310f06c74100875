import tomllib
from xml.etree import ElementTree

import pytest

from tests.autotune.report import examples
from tests.autotune.report.browser import PHONE

KINDS = {
    "device models": (lambda: [examples.batches(), examples.batches("Model B", 2500, 256, 2048)], 5),
    "scaling": (lambda: [examples.scaling()], 4),
    "memory strengths": (lambda: [examples.memory()], 4),
    "stages and a front": (lambda: [examples.stages()], 7),
    "all failed": (lambda: [examples.without_winner("failed")], 0),
    "empty": (lambda: [examples.without_winner("empty")], 0),
    "no study": (list, 0),
}

# Per chart on show: whether it has marks, whether it fits its card, and the colour of its axis's text.
CHARTS = """() => [...document.querySelectorAll(".chart")].filter((card) => card.checkVisibility()).map((card) => [
    card.querySelectorAll(".cartesianlayer .point").length > 0,
    card.querySelector(".main-svg").getBoundingClientRect().width <= card.clientWidth,
    card.querySelector(".xtick text").style.fill,
])"""
FITS = "() => document.documentElement.scrollWidth <= innerWidth"
DARK_INK, LIGHT_INK = "rgb(27, 33, 41)", "rgb(229, 233, 238)"


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.long] * (not KINDS[kind][1])) for kind in KINDS]
)
def test_every_chart_is_drawn_light_and_wide_then_dark_on_a_phone(visit, kind):
    make, charts = KINDS[kind]
    shown = visit(make())
    assert shown.page.evaluate(CHARTS) == [[True, True, DARK_INK]] * charts
    shown.page.set_viewport_size(PHONE)
    shown.page.emulate_media(color_scheme="dark")
    shown.settle()
    shown.page.wait_for_function(FITS)
    assert shown.page.evaluate(CHARTS) == [[True, True, LIGHT_INK]] * charts
    if kind != "no study":
        assert shown.page.locator(".status").first.bounding_box()["y"] < PHONE["height"] / 3


def test_the_overview_leads_to_each_study(visit):
    shown = visit([*examples.noise_sweep(), examples.scaling(), examples.without_winner("unfinished")])
    assert shown.page.evaluate(CHARTS) == [[True, True, DARK_INK]]
    shown.page.get_by_role("link", name="scaling").click()
    shown.settle()
    assert shown.page.evaluate(CHARTS) == [[True, True, DARK_INK]] * 5


def test_users_text_stays_text_on_the_page_in_charts_and_in_saved_files(visit):
    script, link, formula, comment = examples.MARKUP
    results = examples.markup()
    shown = visit([results], color_scheme="dark")
    page = shown.page
    assert page.title() == f"{script} · autotune report"
    assert page.locator(".answer > p:not(.goal)").all_text_contents() == examples.MARKUP
    assert link in page.locator(".goal").text_content()
    assert page.locator("a").count() == 0
    assert set(shown.card(script).locator(".xtick text").all_text_contents()) == set(examples.MARKUP)
    assert shown.card(link).locator(".legendtext").all_text_contents() == [script, link]
    assert shown.card(link).locator(".annotation-text").all_text_contents() == [link]
    shown.card(link).locator(".plot").evaluate("plot => Plotly.Fx.hover(plot, [{curveNumber: 1, pointNumber: 1}])")
    assert f"{formula} = {link}" in shown.card(link).locator(".hovertext").text_content()

    header, *rows = shown.saved_rows("Every trial")
    assert header == ["trial", "state", link, f"'{formula}", "proposer", "error"]
    assert [row[3] for row in rows] == [script, link, f"'{formula}", comment, "'-1+2"]
    assert rows[0][2] == "-1.5"
    assert rows[4][5].startswith(f"'{formula} stray")

    picture = ElementTree.fromstring(shown.saved(link, "svg"))
    texts = list(picture.iter("{http://www.w3.org/2000/svg}text"))
    assert set(examples.MARKUP) <= {"".join(text.itertext()) for text in texts}
    assert all("fill: rgb(0, 0, 0)" in text.get("style") for text in texts), "a paper is white, whatever the screen"
    assert tomllib.loads(shown.saved("Study file", "save")) == results.study.definition


@pytest.mark.long
def test_the_page_itself_forbids_other_scripts(visit):
    shown = visit([])
    shown.page.evaluate("""() => {
        document.body.append(Object.assign(document.createElement("script"), {text: "document.title = 'run'"}));
    }""")
    shown.settle()
    assert shown.page.title() != "run"
    assert "Content Security Policy" in shown.errors.pop()


@pytest.mark.long
def test_ten_thousand_trials_sort_filter_and_save(visit, tmp_path):
    results = examples.memory(count=10_000)
    shown = visit([results])
    assert (tmp_path / "report-0.html").stat().st_size < 15e6
    table = shown.card("Every trial")

    def numbers():
        return list(map(int, table.locator("tbody td:first-child").evaluate_all("cells => cells.map((c) => c.title)")))

    ordered = [trial.number for trial in sorted(results.trials, key=lambda trial: trial.parameters["gamma_low"])]
    table.get_by_role("button", name="gamma_low").click()
    assert numbers() == ordered[:25]
    table.get_by_role("button", name="gamma_low").click()
    table.get_by_role("button", name="Next").click()
    assert numbers() == ordered[::-1][25:50]
    table.get_by_label("Filter rows").fill("Evolution")
    assert table.get_by_role("status").text_content() == "1–25 of 2,500"
    header, *rows = shown.saved_rows("Every trial")
    kept = [results.trials[number] for number in ordered[::-1] if results.trials[number].proposer == "evolution"]
    assert [float(row[header.index("gamma0")]) for row in rows] == [trial.parameters["gamma0"] for trial in kept]
    assert len(shown.saved_rows("Best so far")) == 10_001
    shown.card("Best so far").locator(".plot").evaluate(
        "plot => Plotly.relayout(plot, {'xaxis.range': [99.5, 4999.5]})"
    )
    assert [int(row[0]) for row in shown.saved_rows("Best so far")[1:]] == list(range(100, 5000)), (
        "drawn or thinned out"
    )
