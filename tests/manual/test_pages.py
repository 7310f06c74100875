"""The manual's commands run, and its links lead somewhere.

A page's blocks run in order, in one folder: `sh` and `python` are executed, and `toml` is saved under the file name in
its first line. A `console` block needs a checkout, a cluster or much time.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual.short_forms import shortening

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def pages(*kinds):
    chosen = [page for page in PAGES if not kinds or {kind for kind, _ in BLOCK.findall(page.read_text())} & {*kinds}]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


def run_line(cli, line):
    """`autotune` runs in this process, which saves its imports."""
    words = shlex.split(line, comments=True)
    if words[:1] != ["autotune"] or {"|", "&&"} & {*words}:
        subprocess.run(["bash", "-ec", line], check=True)
        return
    words, output = (words[1:-2], words[-1]) if words[-2] == ">" else (words[1:], None)
    printed = cli(*words, *(shortening(words[1]) if words[0] == "run" else ()))
    assert printed
    if output:
        Path(output).write_text(printed.out)


@pages("sh", "python")
def test_a_pages_commands_run(cli, monkeypatch, page):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {"__name__": "__main__"}
    for kind, text in BLOCK.findall(page.read_text()):
        if kind == "toml" and (named := re.match(r"# (\S+\.toml)", text)):
            Path(named[1]).write_text(text)
        elif kind == "python":
            exec(compile(text, page.name, "exec"), names)
        elif kind == "sh":
            for line in text.replace("\\\n", "").splitlines():
                run_line(cli, line)


@pages()
def test_a_pages_links_and_make_targets_exist(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", BLOCK.sub("", path.read_text()), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
    for target in re.findall(r"(?:`|\$ )make ([\w-]+)", text):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()
    for path in re.findall(r"\b(?:tests|benchmarks|examples|studies)/[\w/.-]+\.(?:py|toml|db)\b", text):
        assert (ROOT / path).exists()


@pytest.mark.long
@pytest.mark.parametrize("name", re.search(r"for name in (.*);", (ROOT / "Makefile").read_text())[1].split())
def test_a_benchmark_runs_in_its_short_form(reference_data, tmp_path, name):
    subprocess.run([sys.executable, ROOT / "benchmarks" / f"{name}.py", "--quick", "--out", tmp_path], check=True)
    assert list(tmp_path.glob(f"{name}-*.json"))
