"""The page: which sections it has, in what order, and how it reaches the disk."""

import base64
import hashlib
import importlib.util
import itertools
import json
import os
import re
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from autotune.records import SHARED_SUFFIX, StudyResults
from autotune.report import listings
from autotune.report.blocks import DrawnRow, Figure, Section, TableBlock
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
_PART_BYTES = 72  # of each of a file name's three parts, which leaves room within the 255 that a name may have
_SCRIPTS = ("text", "filters", "tables", "charts", "saving", "page")  # each uses those before it


@dataclass(frozen=True)
class Contents:
    """What a report holds, from the top of its page down."""

    name: str | None  # the one name that all its studies have
    lead: StudyView | None  # the study that it opens on
    others: Sequence[StudyView]
    overview: Sequence[Section]
    sections: Mapping[str, Sequence[Section]]  # by a study's anchor
    data: Mapping[str, TableBlock | Figure]  # by the name that each is saved under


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
    replace_file(path.resolve(), render(results, catalogue, first).encode(errors="backslashreplace"))


def replace_file(path: Path, content: bytes) -> None:
    """Writes `path` in one step, and makes its folder if need be. A link is replaced, and not followed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        draft.write_bytes(content)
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


def contents_of(results: Sequence[StudyResults], first: Collection[str] = ()) -> Contents:
    """Returns what a report of some studies holds. The arguments are those of `write_report`."""
    views = views_of(results)
    names = {view.study.name.removesuffix(SHARED_SUFFIX) if view.is_joint else view.study.name for view in views}
    name = next(iter(names)) if len(names) == 1 else None
    compared, own = overview(views), {view.anchor: sections(view) for view in views}
    owners = [([name or "", "overview"], compared)] + [([v.label, v.hardware], own[v.anchor]) for v in views]
    data: dict[str, TableBlock | Figure] = {}
    for owner, its_sections in owners:
        for block in (block for section in its_sections for block in section.blocks):
            if isinstance(block, TableBlock | Figure):
                data[_file_stem([*owner, block.title], data)] = block
    lead = _lead(views, first) if len(names) == 1 else None
    others = [view for view in views if view is not lead]
    if all(view.study.swept for view in others):  # in the order of the overview's table
        others.sort(key=lambda view: (view.study.name, view.study.created))
    return Contents(name, lead, others, compared, own, data)


def render(results: Sequence[StudyResults], catalogue: Catalogue | None = None, first: Collection[str] = ()) -> str:
    """Returns the whole page as text. The arguments are those of `write_report`."""
    contents = contents_of(results, first)
    scripts = [_plotly(), *((ASSETS / "scripts" / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)]
    stems = {id(block): stem for stem, block in contents.data.items()}
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    templates.globals.update(summary=partial(summary, catalogue=catalogue), status=status)
    templates.filters.update(
        kind=lambda block: type(block).__name__, stem=lambda block: stems[id(block)], moment=moment
    )
    return templates.get_template("page.html").render(
        **vars(contents),
        blocks=Markup(_script_json({stem: _for_scripts(block) for stem, block in contents.data.items()})),
        style=Markup((ASSETS / "page.css").read_text(encoding="utf-8")),
        scripts=[Markup(script) for script in scripts],
        script_hashes=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
    )


def _file_stem(parts: Sequence[str], taken: Collection[str]) -> str:
    """A name of letters, digits, hyphens and decimal points, which any file system takes and no shell acts on."""
    slugs = ("-".join(re.findall(r"(?:[^\W_]|(?<=\d)\.(?=\d))+", part.casefold())) for part in parts)
    stem = "-".join(filter(None, (slug.encode()[:_PART_BYTES].decode(errors="ignore").rstrip("-.") for slug in slugs)))
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([stem or "data"], numbered) if name not in taken)


def _for_scripts(block: TableBlock | Figure) -> dict[str, Any]:
    if isinstance(block, TableBlock):
        return vars(block)
    return {**vars(block), "places": [row.places if isinstance(row, DrawnRow) else [] for row in block.rows]}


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
