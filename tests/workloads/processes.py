import os
import subprocess
import sys
from pathlib import Path


def in_new_process(function, *arguments, **environment):
    """Numba's target and Triton's interpreter are chosen at import."""
    code = f"from {function.__module__} import {function.__name__} as run; run(*{arguments!r})"
    result = subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[2],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-4000:]
