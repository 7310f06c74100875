import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import pytest

from workloads.errors import BadInput, require_gpu_libraries


@pytest.mark.parametrize(
    ("version", "accepted"),
    [("3.2.0", False), ("3.5.1", False), ("3.6.0", True), ("3.6.0+rocm7.1.gitabc", True), ("3.10.0", True)],
)
def test_an_old_triton_is_refused_with_the_cure(monkeypatch, version, accepted):
    fields = {"triton": {"__version__": version}, "torch": {"cuda": SimpleNamespace(is_available=lambda: True)}}
    for name in fields:
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(__spec__=ModuleSpec(name, None), **fields[name]))
    if accepted:
        require_gpu_libraries()
    else:
        with pytest.raises(BadInput, match=f"Triton 3.6 or later, and this is {version}; install torch 2.10"):
            require_gpu_libraries()
