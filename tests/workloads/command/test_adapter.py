"""Other people's programs as workloads."""

import json
import sys

import pytest
import tomli_w

from runners.rank import single_rank
from tests.runners.processes import wait_until_gone
from workloads.command.adapter import CommandWorkload
from workloads.command.template import Template
from workloads.contract import Effort, Inputs
from workloads.errors import BadInput


@pytest.fixture
def study(tmp_path):
    def write(program, words=(), env=None, **tables):
        (tmp_path / "bench.py").write_text(f"import json, os, subprocess, sys, time\n{program}")
        problem = {"command": [sys.executable, "-S", "bench.py", *words], "env": env or {}}
        (tmp_path / "s.toml").write_text(tomli_w.dumps({"workload": "command", "problem": problem, **tables}))
        return "s.toml"

    return write


def test_printed_metrics_override_ours(cli, study):
    program = "print('warming up')\nprint(json.dumps({'seconds': 1 + abs(int(sys.argv[1]) - int(os.environ['B']))}))"
    tables = {"parameters": {"a": [1, 5], "b": [2, 5]}, "defaults": {"a": 1, "b": 5}}
    best = cli("run", study(program, ["{a}"], {"B": "{b}"}, **tables), "--json")["best"]
    assert (best["parameters"], best["metrics"]["seconds"]) == ({"a": 5, "b": 5}, 1)
    assert best["finalists"][0]["speedup"][0] == pytest.approx(5)


def test_no_shell_reads_a_value(cli, study, tmp_path):
    text = "a b; touch made $(touch made) {seed} *"
    cli("measure", study("json.dump(sys.argv[1:], open('seen', 'w'))", ["--x={x}"], parameters={"x": text}))
    assert json.loads((tmp_path / "seen").read_text()) == [f"--x={text}"] and not (tmp_path / "made").exists()


def test_a_missing_or_nan_objective_is_a_failed_trial(cli, study):
    lines = ['{"loss": 2}', '{"loss": NaN}', '{"lost": 1}', '{"loss": "1"}', "{'loss': 1}", '{"loss": null}']
    program = f"print({lines!r}[int(sys.argv[1])]) if int(sys.argv[1]) < 6 else sys.exit('no licence')"
    tables = {"parameters": {"k": list(range(7))}, "objective": {"minimize": "loss"}, "defaults": {"k": 0}}
    result = cli("run", study(program, ["{k}"], **tables), "--json")
    errors = {trial["parameters"]["k"]: trial["error"] for trial in result["trials"] if trial["state"] == "failed"}
    assert result["best"]["parameters"] == {"k": 0} and sorted(errors) == [1, 2, 3, 4, 5, 6]
    assert "not a finite number" in errors[1] and "not among" in errors[2] and "no licence" in errors[6]


def test_a_timeout_ends_the_programs_children(cli, study, tmp_path):
    program = "open('pid', 'w').write(str(subprocess.Popen(['sleep', '600']).pid))\ntime.sleep(600)"
    assert "no result after 2 s" in cli("measure", study(program, search={"trial_timeout": 2}), status=1).err
    wait_until_gone([int((tmp_path / "pid").read_text())])


@pytest.mark.long
def test_an_edited_program_is_another_problem(cli, study):
    def run(seconds):
        return cli("run", study(f"print(json.dumps({{'seconds': {seconds}}}))"), "--json")["best"]["metrics"]["seconds"]

    assert (run(1), run(2)) == (1, 2)


def test_a_misspelt_placeholder_is_bad_input(cli, study):
    assert "did you mean 'tile'" in cli("run", study("", ["{tiles}"], parameters={"tile": [1, 2]}), status=2).err


def sample_of(folder, command, **config):
    return CommandWorkload({"command": command}, folder).measure(single_rank("cpu"), config, Inputs(0, "s"), Effort())


@pytest.mark.parametrize(
    ("options", "seconds", "runs"), [({}, [1, 1, 1], "11221"), ({"warm_up": False}, [9, 9, 1], "121")]
)
def test_the_first_run_of_a_configuration_only_warms_up(tmp_path, options, seconds, runs):
    script = """printf $0 >> runs; test -e cache$0 && s=1 || s=9; touch cache$0; echo '{"seconds":' $s '}'"""
    workload = CommandWorkload({"command": ["sh", "-c", script, "{tile}"], **options}, tmp_path)
    samples = [workload.measure(single_rank("cpu"), {"tile": tile}, Inputs(0, "s"), Effort()) for tile in (1, 2, 1)]
    assert [sample.metrics["seconds"] for sample in samples] == seconds
    assert (tmp_path / "runs").read_text() == runs


@pytest.mark.parametrize(("word", "name"), [("{rate:.2f}", "rate"), ("-r{ rate }", "rate"), ("{tile-x}", "tile-x")])
def test_a_placeholder_that_would_stay_unfilled_is_bad_input(tmp_path, word, name):
    with pytest.raises(BadInput, match="placeholder"):
        sample_of(tmp_path, ["echo", word], **{name: 1})


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        (["echo", "&&", "./bench"], "gets && as an argument"),
        (["printf", '{"seconds": 1}\\ndone'], "not its last line"),
        (["touch", "made.txt"], "writes made.txt"),
    ],
)
def test_what_would_be_misread_in_silence_is_warned_of(tmp_path, command, warning):
    (only,) = sample_of(tmp_path, command).warnings
    assert warning in only


@pytest.mark.parametrize("words", [["-o", "out.txt"], ["--output=out.txt"]])
def test_an_output_file_is_no_part_of_the_problem(tmp_path, words):
    def fingerprint(**files):
        for name, text in files.items():
            (tmp_path / f"{name}.txt").write_text(text)
        return CommandWorkload({"command": ["sort", *words, "source.txt"]}, tmp_path).fingerprint

    assert fingerprint(source="a") == fingerprint(out="a") != fingerprint(source="b")


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("-n={n}", "-n=3"),
        ("{on}", "true"),
        ("{{n}}", "{n}"),
        ('{"n": {n}}', '{"n": 3}'),
        ('{{"n": {n}}}', '{"n": 3}'),
        ("{n.real} {}", "{n.real} {}"),
        ("{inactive}", None),
    ],
)
def test_placeholders(text, filled):
    assert Template(text).fill({"n": 3, "on": True}) == filled
