"""Where compiled kernels are cached, and what becomes of a damaged cache."""

import importlib.util
import pickle
import sys
import tempfile
from pathlib import Path

import numba
import pytest

import workloads

KERNEL = """
from workloads.support.jit import cached_njit

@cached_njit(nogil=True)
def double(x):
    return 2 * x
"""


@pytest.fixture
def cache_hits(tmp_path, monkeypatch):
    """Imports and calls a kernel as a new process would, with no NUMBA_CACHE_DIR."""
    for name in ("package", "tmp"):
        (tmp_path / name).mkdir()
    (tmp_path / "package" / "kernel.py").write_text(KERNEL)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def run():
        spec = importlib.util.spec_from_file_location("kernel", tmp_path / "package" / "kernel.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "kernel", module)
        spec.loader.exec_module(module)
        assert module.double(21) == 42
        return sum(module.double.stats.cache_hits.values())

    return run


def folders_with_an_index(root):
    return {file.relative_to(root).parts[0] for file in root.rglob("*.nbi")}


def test_the_cache_lies_under_tmpdir_and_the_programs_own_setting_stays(cache_hits, tmp_path):
    assert (cache_hits(), cache_hits()) == (0, 1)
    assert folders_with_an_index(tmp_path) == {"tmp"} and numba.config.CACHE_DIR == ""


def test_a_cache_that_the_user_has_placed_is_used(cache_hits, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "chosen"))
    cache_hits()
    assert folders_with_an_index(tmp_path) == {"chosen"}


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_an_empty_cut_or_zeroed_file_is_rebuilt(cache_hits, tmp_path, pattern):
    cache_hits()
    (file,) = tmp_path.rglob(pattern)
    content = file.read_bytes()
    for damaged in (b"", content[:5], content[: len(content) // 2], bytes(len(content))):
        file.write_bytes(damaged)
        assert (cache_hits(), cache_hits()) == (0, 1)


@pytest.mark.parametrize("module", ["workloads.support.jit", "workloads.gone"])
def test_an_index_that_names_a_class_of_an_earlier_release_is_rebuilt(cache_hits, tmp_path, module):
    cache_hits()
    (file,) = tmp_path.rglob("*.nbi")
    file.write_bytes(pickle.dumps(numba.__version__) + f"c{module}\nGone\n.".encode())
    assert (cache_hits(), cache_hits()) == (0, 1)


def test_no_kernel_uses_numbas_cache_directly():
    sources = Path(workloads.__file__).parent.rglob("*.py")
    assert [file.name for file in sources if "cache=True" in file.read_text()] == ["jit.py"]
