"""The decoder and the sampler in real `sinter collect` runs."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import stim
from scipy.stats import binomtest

from autotune import relay
from tests.runners.conftest import fake_vendors, nvidia_node  # noqa: F401
from workloads.errors import BadInput
from workloads.support.stim_circuits import surface_circuit

sinter = pytest.importorskip("sinter")

EXAMPLE = Path(__file__).parents[4] / "examples" / "relay_sinter.py"
# A majority vote of three, which fails when two or three flip.
VOTE = stim.Circuit(
    "X_ERROR(0.2) 0 1 2\nM 0 1 2\nDETECTOR rec[-1] rec[-2]\nDETECTOR rec[-2] rec[-3]\nOBSERVABLE_INCLUDE(0) rec[-1]"
)
VOTE_FAILS = 3 * 0.2**2 * 0.8 + 0.2**3


def sample(sampler, shots, **task):
    compiled, total = sampler.compiled_sampler_for_task(sinter.Task(**task)), sinter.AnonTaskStats()
    while total.shots < shots:
        total += compiled.sample(shots - total.shots)
    assert total.shots == shots
    return total


@pytest.mark.long
def test_sinter_collect_runs_both_on_two_workers(tmp_path):
    relay.Decoder(VOTE).decode([[0, 1]])  # compiled once here, not twice there
    VOTE.to_file(tmp_path / "vote.stim")
    (tmp_path / "relay.toml").write_text('# a winner\nengine = "auto"\nlegs = 5\nbatch_size = 500\ndevices = 8\n')
    shutil.copy(EXAMPLE, tmp_path)
    command = [
        *(str(Path(sys.executable).with_name("sinter")), "collect", "--circuits", "vote.stim", "--processes", "2"),
        *("--decoders", "relay", "relay-decoder", "--custom_decoders_module_function", "relay_sinter:decoders"),
        *("--max_shots", "20000", "--save_resume_filepath", "stats.csv", "--quiet"),
    ]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True, timeout=240)
    stats = sinter.read_stats_from_csv_files(tmp_path / "stats.csv")
    assert {(entry.decoder, entry.shots) for entry in stats} == {("relay", 20000), ("relay-decoder", 20000)}
    assert min(binomtest(entry.errors, entry.shots, VOTE_FAILS).pvalue for entry in stats) > 1e-6


def test_the_sampler_uses_the_settings_and_counts_unconverged_shots_as_errors():
    circuit = surface_circuit("surface_code:rotated_memory_x", 3, 3, 0.01)
    hasty, patient = (
        sample(relay.SinterSampler(settings, detectors="basis"), 3001, circuit=circuit)
        for settings in ({"pre_iterations": 1, "legs": 0}, {})
    )
    assert hasty.errors >= hasty.custom_counts["unconverged"] > 2 * patient.errors > 0


def test_the_sampler_decodes_with_the_model_of_the_task():
    blind = stim.DetectorErrorModel("error(0.2) D0\nerror(0.2) D0 D1\nerror(0.2) D1\nlogical_observable L0")
    errors = sample(relay.SinterSampler(), 5000, circuit=VOTE, detector_error_model=blind).errors
    assert binomtest(errors, 5000, 0.2).pvalue > 1e-6


@pytest.mark.parametrize(("process", "seen"), [("SpawnProcess-4", "GPU-cccc"), ("MainProcess", "1,2,3")])
def test_each_worker_shows_its_engine_one_gpu(nvidia_node, monkeypatch, tmp_path, process, seen):  # noqa: F811
    nvidia_node({}, {}, {}, {})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2,3")
    monkeypatch.setattr(multiprocessing.current_process(), "name", process)
    monkeypatch.chdir(tmp_path)
    Path("spy.py").write_text("import os\ndef make(*_):\n    raise LookupError(os.environ['CUDA_VISIBLE_DEVICES'])")
    for _ in range(2):  # a worker keeps its GPU from task to task
        with pytest.raises(LookupError, match=f"^{seen}$"):
            sample(relay.SinterSampler({"engine": "spy:make"}), 1, circuit=VOTE)


def test_the_sampler_refuses_postselection():
    with pytest.raises(BadInput, match="use SinterDecoder"):
        sample(relay.SinterSampler(), 1, circuit=VOTE, postselection_mask=np.ones(1, np.uint8))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("leg = 5", "did you mean 'legs'"),
        ("legs: 5", "line 1"),
        ("[parameters]\nlegs = 5", "one winner"),
        ("", "one winner"),
    ],
)
def test_a_bad_settings_file_is_refused_before_any_worker_starts(tmp_path, text, message):
    (tmp_path / "relay.toml").write_text(text)
    with pytest.raises(BadInput, match=f"relay.toml: .*{message}"):
        relay.SinterSampler(tmp_path / "relay.toml")
