"""The GPU kernels compile for NVIDIA and AMD, keep to their registers, and round as the specification does."""

import re

import pytest

from tests.workloads.processes import in_new_process

pytest.importorskip("triton")

TARGETS = ("sm_90", "gfx942", "gfx950")


def compile_and_read(targets, form, every):
    from benchmarks import machine_code, relay_launches

    for target in map(machine_code.TARGETS.get, targets):
        for launch in (relay_launches.every_launch if every else relay_launches.launches)(form, target.warp_threads):
            code = machine_code.compile_launch(launch.kernel, launch.arguments, launch.options, target)
            assert code.spill_bytes == 0, (target.architecture, launch.variant)
            if target.backend == "cuda":
                assert not re.search(r"fma\.rn\.f(32|64)|div\.(full|approx)", code.stages["ptx"])
            else:  # AMD's correctly rounded division is itself made of fused multiply-adds
                assert not re.search(r"v_(pk_)?fmac?_f32", code.stages["amdgcn"])
                assert not re.search(r"llvm\.fma|fmuladd| (contract|fast|afn|arcp) ", code.stages["llir"])


def compile_for_state_past_2_gib():
    import torch

    from benchmarks import machine_code, relay_launches

    target = machine_code.TARGETS["gfx942"]
    for launch in (each for form in relay_launches.FORMS for each in relay_launches.launches(form, 64)[:3]):
        names = ("evidence", "min1", "min2", "argmin", "signs", "syndromes")
        large = {name: torch.empty(2**31, dtype=launch.arguments[name].dtype, device="meta") for name in names}
        assert (
            machine_code.compile_launch(launch.kernel, launch.arguments | large, launch.options, target).spill_bytes
            == 0
        )


@pytest.mark.long
def test_the_default_kernels_of_a_large_batch_on_amd():
    """Triton compiles them anew there, since its buffer instructions reach only 2 GiB."""
    in_new_process(compile_for_state_past_2_gib, TRITON_INTERPRET="0")


@pytest.mark.parametrize(
    "target", [pytest.param(name, marks=[pytest.mark.long] * (name == "gfx950")) for name in TARGETS]
)
def test_the_default_kernels(target):
    in_new_process(compile_and_read, [target], "packed", False, TRITON_INTERPRET="0")


@pytest.mark.long
@pytest.mark.parametrize("form", ["packed", "int16", "int8", "float32"])
@pytest.mark.parametrize("target", TARGETS)
def test_the_kernels_of_every_allowed_setting(target, form):
    in_new_process(compile_and_read, [target], form, True, TRITON_INTERPRET="0")
