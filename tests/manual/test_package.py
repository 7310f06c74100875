"""The package as a user installs it: outside the checkout, into a venv of its own."""

import json
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.manual.short_forms import shortening

ROOT = Path(__file__).parents[2]


def output(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, source, *, alone):
    """`alone`, it borrows this venv's dependencies, but not the .pth file that points at the checkout."""
    venv.create(folder, symlinks=True)
    if alone:
        next(folder.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(site.getsitepackages()[0])
    options = ["--no-deps", "--no-build-isolation", "--ignore-installed"] * alone
    output(sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", *options, source)
    return folder / "bin"


def first_steps(programs, folder):
    """In a folder that has modules with the names of ours."""
    (folder / "runners").mkdir(parents=True)
    for file in ("workloads.py", "search_spaces.py", "studies.py", "runners/__init__.py"):
        (folder / file).write_text("raise SystemExit('the user\\'s own module was imported')")
    (folder / "s.toml").write_text(output(programs / "autotune", "new", cwd=folder))
    result = output(programs / "autotune", "run", "s.toml", "--json", *shortening(folder / "s.toml"), cwd=folder)
    assert json.loads(result)["best"]["metrics"]["shots_per_second"] > 0 and (folder / "s.report.html").exists()
    where = output(programs / "python", "-P", "-c", "import autotune; print(autotune.__file__)", cwd=folder)
    assert where.startswith(str(programs.parent))
    script = subprocess.run([programs / "python", "-c", "import autotune"], cwd=folder, capture_output=True, text=True)
    assert f"{folder}/runners/__init__.py hides" in script.stderr


def test_from_a_wheel(tmp_path):
    output(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    first_steps(install(tmp_path / "venv", wheel, alone=True), tmp_path / "my résultats")


@pytest.mark.long
def test_from_a_git_url_with_only_the_declared_dependencies(tmp_path):
    first_steps(install(tmp_path / "venv", f"git+{ROOT.as_uri()}", alone=False), tmp_path / "work")
