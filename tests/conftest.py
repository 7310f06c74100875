import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from runners.worker.caches import use_local_compile_caches

use_local_compile_caches()  # as workers do, so that each kernel is compiled once
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("AUTOTUNE_REFERENCE_DATA")
    if not folder:
        pytest.skip("set AUTOTUNE_REFERENCE_DATA to the folder of public reference files")
    return Path(folder).resolve()


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command line in this process and in a folder of its own. Its workers are real."""
    from autotune import cli

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AUTOTUNE_DB", raising=False)
    monkeypatch.setattr(cli, "STOP_SIGNALS", ())

    def run(*words, status=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["autotune", *map(str, words)])
        with pytest.raises(SystemExit) as exit:
            cli.main()
        printed = capsys.readouterr()
        assert exit.value.code == status, printed.err
        return json.loads(printed.out) if "--json" in words and printed.out else printed

    return run
