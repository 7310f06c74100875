import pytest

from runners.launch.launcher import Launcher


@pytest.fixture(scope="package", params=["local", "mpi"])
def team(request):
    launcher = Launcher(request.param, "cpu")
    with launcher.team(launcher.take(4)) as team:
        yield team


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """The folder of cached paths."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    from runners.worker.caches import cache_folder

    return cache_folder("paths")
