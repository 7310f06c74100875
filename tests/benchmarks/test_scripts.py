"""The benchmarks run only in the long tests, so a name that they use could otherwise go unnoticed when it changes."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "benchmarks"


def test_every_script_can_be_imported():
    scripts = ", ".join(sorted(file.stem for file in FOLDER.glob("*.py")))
    code = f"import sys; sys.path[:0] = {[str(FOLDER), str(FOLDER.parent)]}; import {scripts}"
    subprocess.run([sys.executable, "-c", code], check=True)
