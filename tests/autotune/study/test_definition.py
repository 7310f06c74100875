"""Study files as people write them, and as they mistype them."""

import shutil

import pytest

from autotune.study.binding import bind_here
from autotune.study.definition import parse_changes, read_study
from tests.autotune.studying import NO_WORKERS, TOYS

HEAD = 'workload = "relay"\n[problem]\ncode = "surface"\ndistance = 3\nnoise = 0.003\n'
CLEAN = HEAD + "[parameters]\nbatch_size = [64, 256]\ngamma_low = { low = -0.4, high = 0.1 }\n[search]\ntrials = 3\n"


def bound(folder, text, *changes):
    path = folder / "s.toml"
    path.write_bytes(text.encode())
    return bind_here(read_study(path, parse_changes(changes)), NO_WORKERS)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "# Étude\n\n" + CLEAN.replace("\n", "  \n\n").replace('"', "'"),
        CLEAN.replace("[64, 256]", "[256.0, 64]"),
        CLEAN.replace("trials = 3", "trials = 30\nminutes = 2"),
    ],
)
def test_the_same_study_however_it_is_saved(tmp_path, text):
    (folder := tmp_path / "mes études").mkdir()
    assert bound(folder, text).identity == bound(tmp_path, CLEAN).identity


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD.replace("relay", "relais"), "did you mean 'relay'"),
        (HEAD.replace("noise", "nosie"), "no key 'nosie'; did you mean 'noise'"),
        (HEAD.replace("0.003", '"0.003"'), "noise = '0.003'"),
        (HEAD.replace("0.003", "0,003"), "line 5"),
        (HEAD.replace(" 0.003", "\xa00.003"), r"'noise =\xa00.003'"),
        (HEAD.replace("[problem]", "[Problem]"), "did you mean 'problem'"),
        ('workload = "relay"\n[problem]\ncircuit = "gone.stim"', "gone.stim does not exist"),
        ("trials = 3\n" + HEAD, "belongs under [search]"),
        (HEAD + "[search]\nrequire = 'legs < 9'", "belongs under [objective]"),
        ('workload = "../gone.py:Mine"', "there is no file"),
        ("", "needs the key 'workload'"),
        (HEAD + "[parameters]\nbatchsize = 4", "did you mean 'batch_size'"),
        (HEAD + "[parameters]\nbatch_size = []", "batch_size"),
        (HEAD + "[parameters]\nbatch_size = 1.5", "whole number"),
        (HEAD + "[parameters]\nbatch_size = true", "whole number"),
        (HEAD + "[parameters]\nbatch_size = 'Auto'", "did you mean 'auto'"),
        (HEAD + "[parameters]\nlegs = { low = 9, high = 3 }", "legs"),
        (HEAD + "[parameters]\nlegs = { min = 3, max = 9 }", "'low' and 'high'"),
        (HEAD + "[parameters]\ngamma0 = nan", "gamma0"),
        (HEAD + "[parameters]\ngamma_low = 0.7\ngamma_high = 0.1", "swap gamma_low and gamma_high"),
        (HEAD + "[objective]\nmaximize = 'shots_per_sec'", "did you mean 'shots_per_second'"),
        (HEAD + "[objective]\nmaximise = 'seconds'", "did you mean 'maximize'"),
        (HEAD + "[objective]\nmaximize = 'failures'", "write minimize"),
        (HEAD + "[objective]\nrequire = [\"open('x', 'w')\"]", "require"),
        (HEAD + "[objective]\nrequire = ['batch_size < 0']", "batch_size < 0"),
        (HEAD.replace("0.003", "0.0") + "[objective]\nminimize = 'failures'", "add noise"),
        (HEAD + "[search]\nsampler = 'bandits'", "did you mean 'bandit'"),
        (HEAD + "[search]\ntrials = 0", "trials = 0"),
        (HEAD + "[search]\nconfirm_shots = 100", "needs a count"),
        (HEAD + "[objective]\nrequire = 'failure_rate_upper < 1e-5'\n[search]\nconfirm_shots = 1000", "299572"),
        (HEAD + "[search]\nx = " + "[" * 5000 + "]" * 5000, "nested more than 32"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_fault_is_named_before_anything_runs(cli, tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    printed = cli("run", "s.toml", status=2)
    assert message in printed.err and "s.toml" in printed.err and printed.err.count("\n") == 1
    assert [file.name for file in tmp_path.iterdir()] == ["s.toml"]


def test_a_missing_study_file_is_answered_with_its_neighbour(cli, tmp_path):
    (tmp_path / "gross.toml").write_text(CLEAN)
    for typed in "gros.toml", "gross":
        assert "did you mean 'gross.toml'" in cli("run", typed, status=2).err


@pytest.mark.parametrize("module", ["own.toys", "own/toys.py", "./own/toys", "../{}/own/toys.py"])
def test_a_workloads_module_may_be_given_as_a_path(tmp_path, module):
    (tmp_path / "own").mkdir()
    shutil.copy(TOYS, tmp_path / "own")
    assert "cost" in bound(tmp_path, f'workload = "{module.format(tmp_path.name)}:Bowl"').goal.objectives


def test_without_a_parameters_table_the_speed_parameters_are_searched(tmp_path):
    def searched(study):
        return {name for name, parameter in study.space.parameters.items() if parameter.size > 1} - {"devices"}

    assert searched(bound(tmp_path, HEAD)) == searched(bound(tmp_path, HEAD, "legs=20")) == {"batch_size"}
    assert searched(bound(tmp_path, HEAD + "[parameters]\n")) == set()


def test_set_reaches_every_table(tmp_path):
    study = bound(tmp_path, CLEAN, "legs=20", "problem.detectors=basis", "batch_size=[8, 16]", "search.seed=4")
    assert (study.default["legs"], study.space.parameters["batch_size"].values) == (20, (8, 16))
    assert (study.definition.tables["problem"]["detectors"], study.definition.search.seed) == ("basis", 4)


def test_all_devices_are_pinned_and_shared_out_among_parallel_teams(tmp_path):
    count = len(NO_WORKERS.hardware().devices)
    assert bound(tmp_path, CLEAN, "devices=all").default["devices"] == count
    assert bound(tmp_path, CLEAN, "devices=all", f"search.parallel={count}").default["devices"] == 1


def test_a_bitstring_stays_text():
    assert parse_changes(["problem.bitstring=1001"]) == {"problem.bitstring": "1001"}
