import functools
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from autotune.cli.report import report
from autotune.report.page import write_report
from tests.autotune.report.browser import Visit, launch
from tests.autotune.report.real_runs import RUNS


@pytest.fixture(scope="session")
def real(tmp_path_factory):
    """Gives the database of one of `real_runs.RUNS` by name. Each is run on first use, and must only be read."""
    return functools.cache(lambda name: RUNS[name](tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="package")
def browser():
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no `chromium` on PATH")
    with sync_playwright() as playwright:
        browser = launch(playwright)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report of some results or of a database. The test fails if the page makes a request or logs an error."""
    visits = []

    def open_report(results, **context):
        path = tmp_path / f"report-{len(visits)}.html"
        if isinstance(results, Path):
            report(None, path, str(results))
        else:
            write_report(results, path)
        visits.append(Visit(browser, path, **context))
        return visits[-1]

    yield open_report
    for each in visits:
        each.close()
    assert [(each.requests, each.errors) for each in visits] == [([], [])] * len(visits)
