"""The page: which sections it has, in what order, and how it reaches the disk."""

import base64
import hashlib
import importlib.util
import json
import os
import uuid
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from autotune.records import SHARED_SUFFIX, StudyResults
from autotune.report import listings
from autotune.report.blocks import Figure, Section, TableBlock
from autotune.report.charts import declared, search
from autotune.report.charts.finals import finals
from autotune.report.failures import failures
from autotune.report.overview import overview
from autotune.report.snippet import Catalogue
from autotune.report.summary import status, summary
from autotune.report.view import StudyView, views_of
from autotune.wording import moment

ASSETS = Path(__file__).with_name("assets")
_HEAD_BYTES = 2**14  # enough for the longest title


def write_report(
    results: Sequence[StudyResults], path: Path, catalogue: Catalogue | None = None, first: Collection[str] = ()
) -> None:
    """Replaces `path` in one step, so that a reader or a kill never meets half a page.

    Args:
        results: The studies to show.
        path: The file to write.
        catalogue: The database's reigning winners. Without it, the code that applies a winner spells its settings out.
        first: The ids of studies to open on, in preference to their siblings.

    Raises:
        OSError: The file cannot be written.
    """
    text = render(results, catalogue, first)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        draft.write_bytes(text.encode(errors="backslashreplace"))
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def is_report(path: Path) -> bool:
    """Whether `path` is a report of this or an earlier release, by the way that the page begins."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return head.lstrip().startswith(b"<!doctype html>") and " · autotune report</title>\n<style>".encode() in head


def render(results: Sequence[StudyResults], catalogue: Catalogue | None = None, first: Collection[str] = ()) -> str:
    """Returns the whole page as text. The arguments are those of `write_report`."""
    views = views_of(results)
    names = {view.study.name.removesuffix(SHARED_SUFFIX) if view.is_joint else view.study.name for view in views}
    lead = _lead(views, first) if len(names) == 1 else None
    scripts = [_plotly(), (ASSETS / "page.js").read_text(encoding="utf-8")]
    data: list[TableBlock | Figure] = []

    def keep(block: TableBlock | Figure) -> int:
        data.append(block)
        return len(data) - 1

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    templates.globals.update(summary=partial(summary, catalogue=catalogue), status=status, sections=sections, keep=keep)
    templates.filters.update(kind=lambda block: type(block).__name__, moment=moment)
    return templates.get_template("page.html").render(
        lead=lead,
        name=next(iter(names)) if len(names) == 1 else None,
        others=[view for view in views if view is not lead],
        overview=overview(views),
        style=Markup((ASSETS / "page.css").read_text(encoding="utf-8")),
        scripts=[Markup(script) for script in scripts],
        script_hashes=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
        data=lambda: Markup(_script_json([vars(block) for block in data])),
    )


def _lead(views: Sequence[StudyView], first: Collection[str]) -> StudyView | None:
    """Of one name's studies, the one that ran last. A sweep opens on its shared setting, or else on its overview."""
    last = max(views, key=lambda view: (view.study.id in first, not view.is_joint, view.updated))
    if not last.study.swept or len(views) == 1:
        return last
    return next((view for view in views if view.is_joint), None) if last.study.is_shared else None


def sections(view: StudyView) -> list[Section]:
    """Returns the sections that follow a study's summary."""
    gains, finalists = finals(view)
    progress = [*search.best_so_far(view), *search.parameter_importance(view), *search.proposer_shares(view)]
    return [
        Section("Results", [*search.pareto_fronts(view), *gains, *declared.of_study(view), *finalists]),
        Section("Certificate", listings.certificate(view)),
        Section("Search", progress),
        Section("Failures", failures(view)),
        Section("Trials", listings.trial_table(view)),
        Section("Reproduce", listings.reproduce(view)),
    ]


def _plotly() -> str:
    """Plotly's script, found without importing its Python side."""
    spec = importlib.util.find_spec("plotly")
    assert spec and spec.origin
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def _script_json(value: Any) -> str:
    """Strict JSON that cannot end its script element. A browser rounds integers past 2⁵³, so those go as text."""
    strict = json.loads(
        json.dumps(value), parse_constant=lambda _: None, parse_int=lambda t: int(t) if abs(int(t)) <= 2**53 else t
    )
    return json.dumps(strict, separators=(",", ":")).replace("<", "\\u003c")
