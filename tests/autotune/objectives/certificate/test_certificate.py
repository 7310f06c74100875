"""Racing and certifying coins whose failure rates are known."""

import pytest
from scipy.stats import binomtest

from autotune.errors import Stopped, Unmet
from autotune.store.reader import Reader
from tests.autotune.studying import run_here, start, write_study
from tests.runners.processes import wait_until


def samples(folder):
    with Reader(folder / "autotune.db") as reader:
        return [sample for study in reader.studies() for sample in reader.samples(study.id)]


@pytest.mark.long
@pytest.mark.parametrize(("studies", "least"), [(80, 0.9), (1000, 0.935)])
def test_the_bound_covers_the_truth_after_selection(tmp_path, studies, least):
    """Of 10 equal coins the luckiest wins, so a bound from the search's own shots must fail this."""
    problem = {"rates": [0.5, *[0.1] * 10], "independent": True, "shots": 400}
    fresh = tuned_on = 0
    for seed in range(studies):
        result = run_here(tmp_path, "Coin", ":memory:", problem=problem, search={"seed": seed, "sampler": "grid"})
        fresh += result.winner.metrics["failure_rate_upper"] >= 0.1
        (trial,) = (trial for trial in result.stored.trials if trial.parameters == result.winner.parameters)
        tuned_on += binomtest(trial.metrics["failures"], 400, alternative="less").proportion_ci().high >= 0.1
    assert tuned_on < least * studies <= fresh


def test_zero_reads_with_its_shots_and_bound(tmp_path):
    problem = {"rates": [1e-4, 0.0]}
    winner = run_here(tmp_path, "Coin", problem=problem, search={"confirm_shots": 100_000}).winner
    metrics, upper = winner.metrics, 1 - 0.05 ** (1 / 100_000)
    assert "0 in 100,000 shots, so with 95% confidence the rate is below 3.0e-5" in winner.verdict[1]
    assert metrics["failure_rate_upper"] == pytest.approx(upper)
    assert metrics["failure_rate_per_round_upper"] == pytest.approx(1 - (1 - upper) ** (1 / 4))
    assert metrics["only_default_failures"] == metrics["default_failures"] > 0 == metrics["only_winner_failures"]
    assert metrics["paired_p_value"] == pytest.approx(binomtest(0, metrics["default_failures"]).pvalue)


def test_shots_go_to_those_still_in_the_race(tmp_path):
    rates = [0.02, *(0.03 + 0.01 * k for k in range(17)), 0.001, 0.002]
    result = run_here(tmp_path, "Coin", problem={"rates": rates, "shots": 8192}, search={"sampler": "random"})
    assert result.winner.parameters == {"k": 18}
    assert sum(sample.units for sample in samples(tmp_path) if sample.stream.startswith("counts")) < 20 * 8192 / 4


@pytest.mark.parametrize(("rates", "winner"), [([0.03] * 8 + [0.015], 8), ([0.0] * 9, 0)])
def test_the_tie_breaker_decides_only_where_failures_are_too_rare_to(tmp_path, rates, winner):
    problem = {"rates": rates, "efforts": [1, *[1.1] * 7, 2], "shots": 16384}
    result = run_here(tmp_path, "Coin", problem=problem, search={"sampler": "random", "seed": 1})
    assert result.winner.parameters == {"k": winner}


def test_the_fastest_without_failures_wins(tmp_path):
    objective = {"minimize": "seconds", "require": "failures == 0"}
    winner = run_here(tmp_path, "Coin", problem={"rates": [0.05, 0.004, 0.0, 0.0]}, objective=objective).winner
    assert (winner.parameters, winner.metrics["failures"], winner.metrics["seconds"]) == ({"k": 2}, 0, 3)


def test_a_bound_that_is_out_of_reach_spends_no_certificate(tmp_path):
    objective = {"minimize": "failures", "require": "failure_rate_upper < 1e-4"}
    result = run_here(tmp_path, "Coin", problem={"rates": [0.01, 0.002]}, objective=objective)
    assert isinstance(result.ending, Unmet) and not result.stored.attempts


def test_every_attempt_stays_and_the_next_gets_new_shots_and_half_the_share(tmp_path):
    tables = {"problem": {"rates": [0.0005]}, "objective": {"minimize": "failures", "require": "failures == 0"}}
    for seed in range(40):  # one whose search shots are clean and whose certificate's are not
        (folder := tmp_path / str(seed)).mkdir()
        first = run_here(folder, "Coin", search={"seed": seed}, **tables)
        if first.stored.attempts and first.winner is None:
            break
    assert "the certificate failed" in str(first.ending)
    run_here(folder, "Coin", search={"seed": seed}, fresh=True, **tables)
    with Reader(folder / "autotune.db") as reader:
        attempts = reader.attempts()
    assert attempts[0] == first.stored.attempts[0] and [each.alpha for each in attempts] == [0.05, 0.025]
    assert {"certificate-1", "certificate-2"} < {sample.stream for sample in samples(folder)}


def test_a_finished_study_keeps_a_certificate_that_a_second_attempt_could_not_reach(tmp_path):
    tables = {"problem": {"rates": [0.1, 0.0]}, "objective": {"require": "failure_rate_upper < 1e-3"}}
    first, again = (run_here(tmp_path, "Coin", search={"confirm_shots": 3000}, **tables) for _ in range(2))
    assert again.winner.id == first.winner.id


def test_other_confirm_shots_give_up_an_unfinished_certificate(tmp_path, monkeypatch):
    def stop(*_, **__):
        raise Stopped(2)

    problem = {"rates": [0.1, 0.0]}
    with monkeypatch.context() as stopping:
        stopping.setattr("autotune.objectives.certificate.certifier.complete_attempt", stop)
        run_here(tmp_path, "Coin", problem=problem, search={"confirm_shots": 10**5})
    for search in {"confirm_shots": 1000}, {}:
        result = run_here(tmp_path, "Coin", problem=problem, search=search)
        assert (result.winner.metrics["shots"], result.winner.metrics["confidence"]) == (1000, 0.975)
    assert [attempt.state for attempt in result.stored.attempts] == ["running", "passed"]


@pytest.mark.long
def test_a_killed_certificate_resumes_where_it_was(cli, tmp_path):
    problem = {"rates": [0.1, 0.01], "shots": 256, "sleep": 0.1}
    study = write_study(tmp_path, "Coin", problem=problem, search={"confirm_shots": 2560, "trial_timeout": 1})

    def certified():
        return [sample for sample in samples(tmp_path) if sample.stream.startswith("certificate")]

    with start(tmp_path, "run", study) as controller:
        wait_until(lambda: "Certificate: 2,560 new shots" in controller.stderr.readline())
        before = wait_until(certified)
        controller.kill()
    assert len(certified()) < 20
    metrics = cli("run", study, "--json")["best"]["metrics"]
    assert (metrics["shots"], metrics["confidence"]) == (2560, 0.95)
    assert all(sample in certified() for sample in before) and sum(each.units for each in certified()) == 2 * 2560


def test_an_unfinished_certificate_does_not_displace_a_winner_that_came_after_it(tmp_path, monkeypatch):
    def stop(*_, **__):
        raise Stopped(2)

    problem = {"rates": [0.2, 0.1, 0.0]}
    with monkeypatch.context() as stopping:
        stopping.setattr("autotune.objectives.certificate.certifier.complete_attempt", stop)
        (attempt,) = run_here(tmp_path, "Coin", problem=problem, parameters={"k": [0, 1]}).stored.attempts
    assert (attempt.state, attempt.parameters) == ("running", {"k": 1})
    for ks in [0, 1, 2], [0, 1]:
        assert run_here(tmp_path, "Coin", problem=problem, parameters={"k": ks}).winner.parameters == {"k": 2}
