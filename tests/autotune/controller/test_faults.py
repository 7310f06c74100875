"""What a fault costs, with real processes."""

import signal

import psutil
import pytest

import autotune
from autotune.errors import StudyFailed
from tests.autotune.studying import calls, start, write_study
from tests.autotune.toys import FAULTS
from tests.runners.processes import wait_until, wait_until_gone

REASONS = {
    "raise": "the kernel broke",
    "segfault": "SIGSEGV",
    "kill": "SIGKILL",
    "hang": "no result after 3 s",
    "memory": "no room",
    "infeasible": "too wide",
    "wrong": "off by one",
}


@pytest.mark.parametrize("launcher", ["local", pytest.param("mpi", marks=pytest.mark.long)])
def test_each_fault_costs_one_trial_and_is_stored_with_its_reason(cli, tmp_path, launcher):
    from autotune.store.reader import Reader

    faults = dict(zip("1234578", FAULTS, strict=True))
    search = {"sampler": "grid", "trial_timeout": 3}
    study = write_study(tmp_path, "Bowl", problem={"faults": faults}, parameters={"x": "auto"}, search=search)
    result = cli("run", study, "--json", "--launcher", launcher)
    assert result["best"]["parameters"]["x"] == 6 and len(result["trials"]) == 10
    with Reader() as reader:
        failed = [trial for trial in reader.trials(reader.studies()[0].id) if trial.state == "failed"]
    assert len(failed) == len(FAULTS)
    for trial in failed:
        fault = faults[str(trial.parameters["x"])]
        assert REASONS[fault] in trial.error
        assert fault in ("memory", "infeasible", "wrong") or f"about to {fault}" in trial.output


def test_five_like_failures_from_the_start_stop_the_study(cli, tmp_path):
    study = write_study(tmp_path, "Bowl", problem={"faults": {"all": "wrong"}})
    assert "5 trials in a row failed alike: off by one" in cli("run", study, status=1).err
    assert len(cli("trials", study, "--json")) == 5


@pytest.mark.parametrize(
    ("differing", "trials"), [("message", 5), ("line", 6), pytest.param("class", 6, marks=pytest.mark.long)]
)
def test_exceptions_are_alike_by_their_class_and_line_whatever_they_say(cli, differing, trials):
    def broken(x):
        if differing == "line" and x % 2:
            raise ValueError("no")
        kind = KeyError if differing == "class" and x % 2 else ValueError
        raise kind("no " * x if differing == "message" else "no")

    with pytest.raises(StudyFailed):
        autotune.tune(broken, {"x": range(6)})
    assert len(cli("trials", "broken", "--json")) == trials


@pytest.mark.long
@pytest.mark.parametrize(
    ("script", "trials"),
    [("echo size $0 is bad; exit 1", 5), ("exit $0", 6), ("echo $0 | tr 1-6 a-f; exit 1", 6)],
    ids=["other figures", "other statuses", "other words"],
)
def test_programs_fail_alike_by_their_status_and_last_words(cli, tmp_path, script, trials):
    study = tmp_path / "broken.toml"
    problem = f'[problem]\ncommand = ["sh", "-c", "{script}", "{{x}}"]\n'
    study.write_text(f'workload = "command"\n{problem}[parameters]\nx = [1, 2, 3, 4, 5, 6]\n')
    assert "exited with status" in cli("run", study, status=1).err
    assert len(cli("trials", study, "--json")) == trials


def test_parallel_teams_share_one_search(cli, tmp_path):
    study = write_study(tmp_path, "Bowl", problem={"sleep": 0.02}, objective={"minimize": "seconds"})
    result = cli("run", study, "--json", "--set", "search.parallel=2")
    assert len({str(trial["parameters"]) for trial in result["trials"]}) == len(result["trials"]) == 40
    workers = {stream[:6]: set() for _, _, stream, _ in calls(tmp_path)[1:]}
    for _, _, stream, pid in calls(tmp_path)[1:]:
        workers[stream[:6]].add(pid)
    assert (len(workers["search"]), len(workers["finals"])) == (2, 1)


@pytest.mark.parametrize(
    "sent",
    [
        signal.SIGTERM,
        signal.SIGKILL,
        *(pytest.param(s, marks=pytest.mark.long) for s in (signal.SIGINT, signal.SIGUSR1)),
    ],
    ids=lambda s: s.name,
)
def test_a_signal_in_a_hung_trial_leaves_nothing_running_and_the_rest_resumes(cli, tmp_path, sent):
    study = write_study(tmp_path, "Bowl", problem={"faults": {"3": "hang"}}, parameters={"x": [0, 1, 2, 3, 6]})
    with start(tmp_path, "run", study, "--set", "search.sampler=grid") as controller:
        wait_until(lambda: any(call[0] == "3" for call in calls(tmp_path)))
        assert "already running" in cli("run", study, status=2).err
        family = psutil.Process(controller.pid).children(recursive=True)
        controller.send_signal(sent)
        assert controller.wait(30) == (-sent if sent == signal.SIGKILL else 128 + sent)
    wait_until_gone(family)
    finished = [trial for trial in cli("trials", study, "--json") if trial["state"] == "complete"]
    result = cli("run", study, "--json", "--set", "search.trial_timeout=1")
    assert result["trials"][: len(finished)] == finished and "interrupted" in result["trials"][len(finished)]["error"]
    assert sorted(call[0] for call in calls(tmp_path)[1:]) == ["0", "1", "2", "3", "3", "6"]
    assert result["best"]["parameters"]["x"] == 6
