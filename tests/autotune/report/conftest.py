import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from autotune.report.page import write_report
from tests.autotune.report.browser import Visit, launch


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
    """Opens a report of some results. The test fails if the page asks the network for anything, or logs an error."""
    visits = []

    def open_report(results, **context):
        path = tmp_path / f"report-{len(visits)}.html"
        write_report(results, path)
        visits.append(Visit(browser, path, **context))
        return visits[-1]

    yield open_report
    for each in visits:
        each.close()
    assert [(each.requests, each.errors) for each in visits] == [([], [])] * len(visits)
