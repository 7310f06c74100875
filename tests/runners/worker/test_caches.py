import os

import pytest

from runners.errors import LaunchError
from runners.worker.caches import cache_folder, use_local_compile_caches


def test_compile_caches_are_private_and_leave_the_users_choice(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("NUMBA_CACHE_DIR", "/chosen")
    monkeypatch.setenv("TRITON_CACHE_DIR", "")
    use_local_compile_caches()
    assert (os.environ["NUMBA_CACHE_DIR"], os.environ["TRITON_CACHE_DIR"]) == ("/chosen", str(cache_folder("triton")))
    (root,) = tmp_path.iterdir()
    assert root.stat().st_mode & 0o777 == 0o700
    root.chmod(0o777)
    with pytest.raises(LaunchError, match="private folder"):
        cache_folder("triton")
