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


@pytest.mark.parametrize(
    "target", [pytest.param(name, marks=[pytest.mark.long] * (name == "gfx950")) for name in TARGETS]
)
def test_the_default_kernels(target):
    in_new_process(compile_and_read, [target], "packed", False, TRITON_INTERPRET="0")


@pytest.mark.long
@pytest.mark.parametrize("form", ["packed", "int16", "float32"])
@pytest.mark.parametrize("target", TARGETS)
def test_the_kernels_of_every_allowed_setting(target, form):
    in_new_process(compile_and_read, [target], form, True, TRITON_INTERPRET="0")
