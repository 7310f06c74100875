import os
from pathlib import Path

import pytest
from hypothesis import settings

from runners.caches import use_local_compile_caches

use_local_compile_caches()  # as workers do, so that each kernel is compiled once
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("AUTOTUNE_REFERENCE_DATA")
    if not folder:
        pytest.skip("set AUTOTUNE_REFERENCE_DATA to the folder of public reference files")
    return Path(folder).resolve()
