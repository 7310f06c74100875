"""A GPU that is really the CPU: each library's small case runs on an honest engine, and on one that is wrong."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import autotune
from runners.rank import SingleRank, single_rank
from workloads.errors import WrongAnswer
from workloads.support.first_use import check_at_first_use

pytest.importorskip("triton")

KERNEL = {"name": "toy", "version": "1"}


def gpu(model="H100", driver="570.1"):
    return SingleRank(replace(single_rank("cpu").device, kind="gpu", model=model, driver=driver))


@pytest.fixture
def memory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return lambda: list(tmp_path.glob("*/first-use/*"))


@pytest.fixture
def pretend(memory, monkeypatch):
    monkeypatch.setattr("workloads.support.first_use.require_gpu_libraries", lambda: None)


def test_a_pass_is_remembered_for_its_model_driver_and_version_alone(pretend, monkeypatch):
    compared = []
    cases = [(gpu(), KERNEL), (gpu("MI300X"), KERNEL), (gpu(driver="580"), KERNEL), (gpu(), KERNEL | {"version": "2"})]
    for rank, kernel in [*cases, *cases, (single_rank("cpu"), KERNEL)]:
        check_at_first_use(rank, kernel, compared.append)
    assert [rank.device for rank in compared] == [rank.device for rank, _ in cases]
    monkeypatch.setattr("triton.__version__", "9.9")
    check_at_first_use(gpu(), KERNEL, compared.append)
    assert len(compared) == 5


def test_an_edited_engine_is_checked_again(pretend, tmp_path, monkeypatch):
    monkeypatch.setattr("workloads.support.first_use.WORKLOADS", tmp_path)
    file, compared = tmp_path / "toy/engines/gpu/kernels.py", []
    file.parent.mkdir(parents=True)
    for text in ("old", "old", "new"):
        file.write_text(text)
        check_at_first_use(gpu(), KERNEL, compared.append)
    assert len(compared) == 2


def test_relay_checks_its_packed_and_its_plain_kernels(pretend, monkeypatch):
    from workloads.relay.engines.choice import EngineChoice
    from workloads.relay.engines.gpu.batch import is_packed
    from workloads.relay.first_use import check_gpu

    forms = []
    monkeypatch.setattr(
        "workloads.relay.first_use.audit_gpu", lambda model, *_: forms.append(is_packed(model, "int16"))
    )
    check_gpu(gpu(), EngineChoice.of({}, Path()))
    assert forms == [True, False]


@pytest.mark.parametrize(("is_complex", "precision"), [(False, "double"), (True, "single")])
def test_the_contractors_cases_reach_each_default_kernel(pretend, monkeypatch, is_complex, precision):
    from workloads.tensor_network.engines.cpu.engine import CpuEngine
    from workloads.tensor_network.engines.gpu.engine import GpuEngine
    from workloads.tensor_network.first_use import check_gpu

    kernels = set()

    class Recording(CpuEngine):
        def __init__(self, *arguments):
            super().__init__(*arguments[:-1])
            self.launches = GpuEngine(*arguments[:-1], "cpu").launches

        def compile(self, calls):
            kernels.update(launch.kernel.__name__ for call in calls for launch in self.launches.of(call))
            return super().compile(calls)

    monkeypatch.setattr("workloads.tensor_network.engines.gpu.engine.GpuEngine", Recording)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.mem_get_info", lambda *_: (2**31, 2**31))
    check_gpu(gpu(), is_complex, precision)
    assert kernels >= {"gemm", "binary_gemm", "loop"}


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: b"\xff" * len(data)])
def test_a_damaged_memory_is_rebuilt(pretend, memory, damage):
    compared = []
    check_at_first_use(gpu(), KERNEL, compared.append)
    (file,) = memory()
    whole = file.read_bytes()
    file.write_bytes(damage(whole))
    for _ in range(2):
        check_at_first_use(gpu(), KERNEL, compared.append)
    assert len(compared) == 2 and file.read_bytes() == whole


def test_a_mismatch_is_an_error_every_time(pretend, memory):
    def differ(rank):
        raise WrongAnswer("other sums")

    for _ in range(2):
        with pytest.raises(WrongAnswer, match=r"on H100 with driver 570\.1: other sums.*device='cpu'"):
            check_at_first_use(gpu(), KERNEL, differ)
    assert not memory()


def relay_on_a_cpu(monkeypatch, honest):
    from workloads.relay.engines.cpu.engine import CpuEngine

    def engine(model, settings, device):
        return CpuEngine(model, settings if honest else replace(settings, gamma_seed=1))

    monkeypatch.setattr("workloads.relay.engines.gpu.engine.GpuEngine", engine)


def sci_on_a_cpu(monkeypatch, honest):
    from workloads.sci.engines.cpu.engine import CpuEngine

    def engine(hamiltonian, device):
        return CpuEngine(hamiltonian if honest else replace(hamiltonian, two_body=1.001 * hamiltonian.two_body))

    monkeypatch.setattr("workloads.sci.engines.gpu.engine.GpuEngine", engine)


def tensor_network_on_a_cpu(monkeypatch, honest):
    from workloads.tensor_network.engines.cpu.engine import CpuEngine

    def engine(*arguments):
        made = CpuEngine(*arguments[:-1])
        if not honest:
            made.compile = lambda calls: lambda: None
        return made

    monkeypatch.setattr("workloads.tensor_network.engines.gpu.engine.GpuEngine", engine)


def decode():
    decoder = autotune.relay.Decoder({"code": "surface", "distance": 3, "noise": 0.001})
    assert decoder.decode(np.zeros((2, decoder.num_detectors), bool)).converged.all()


def solve():
    from tests.workloads.sci.cases import random_hamiltonian

    hamiltonian = random_hamiltonian(4, 1, 1)
    assert autotune.sci.solve(hamiltonian, 16, selector="perturbative").energy < hamiltonian.first_orbitals_energy


def contract():
    value = autotune.tensor_network.contract("ab,ab->", np.eye(3) * 1j, np.eye(3), precision="single")
    assert value == pytest.approx(3j)


LIBRARIES = {
    "relay": (relay_on_a_cpu, decode),
    "sci": (sci_on_a_cpu, solve),
    "tensor_network": (tensor_network_on_a_cpu, contract),
}


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_library_refuses_a_wrong_gpu_engine_and_remembers_a_right_one(name, memory, monkeypatch):
    from workloads.tensor_network.planning.machine import H100

    stand_in, call = LIBRARIES[name]
    for module in ("support.library_calls", "relay.library"):
        monkeypatch.setattr(f"workloads.{module}.single_rank", lambda device: gpu())
    monkeypatch.setattr("workloads.tensor_network.calls.request._calibrated_alone", lambda rank: H100)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.mem_get_info", lambda *_: (2**31, 2**31))
    stand_in(monkeypatch, honest=False)
    with pytest.raises(WrongAnswer, match="fails its first check"):
        call()
    assert not memory()
    stand_in(monkeypatch, honest=True)
    call()
    assert len(memory()) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("name", LIBRARIES)
def test_a_gpu_passes_its_first_check(name, memory):
    LIBRARIES[name][1]()
    assert len(memory()) == 1
