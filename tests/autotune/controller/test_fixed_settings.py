"""Studies that search nothing, and compare one setting with the default."""

import pytest

import autotune
from autotune import BadInput
from tests.autotune.studying import run_here, sweep_here, write_study

GRID = {"sampler": "grid"}


@pytest.mark.parametrize("objective", ["cost", "seconds"])
@pytest.mark.parametrize(("defaults", "gain"), [({}, 4 / 2), ({"tile": 8}, 1 / 2)])
def test_a_pinned_setting_meets_the_default_and_stays(tmp_path, objective, defaults, gain):
    tables = {"problem": {"size": 8}, "parameters": {"tile": 4}, "objective": {"minimize": objective}}
    winner = run_here(tmp_path, "Tiled", defaults=defaults, **tables).winner
    assert winner.parameters["tile"] == 4 and winner.gain[0] == pytest.approx(gain, rel=0.03)
    assert ("The default is better: " in winner.verdict[0]) == (gain < 1) and len(winner.verdict) == 1


def test_a_pinned_setting_is_certified_even_where_the_default_has_fewer_failures(tmp_path):
    winner = run_here(tmp_path, "Coin", problem={"rates": [0.01, 0.1]}, parameters={"k": 1}).winner
    assert winner.parameters == {"k": 1} and "The default has fewer" in " ".join(winner.verdict)
    assert winner.metrics["default_failures"] < winner.metrics["failures"] / 5


def test_a_pin_beside_a_search_is_its_own_default(tmp_path):
    result = run_here(tmp_path, "Tiled", problem={"size": 8}, parameters={"tile": "auto", "unroll": 3})
    assert result.study.default == {"tile": 1, "unroll": 3}


def test_tuned_pins_another_studys_winner_and_the_baseline_stays(tmp_path):
    run_here(tmp_path, "Tiled", problem={"size": 8}, search=GRID)
    result = sweep_here(tmp_path, "Tiled", name="figure", tuned="toy", sweep={"size": [1, 64]})
    assert [each.result.winner.parameters["tile"] for each in result.problems] == [8, 8]
    assert [each.result.winner.gain[0] for each in result.problems] == pytest.approx([1 / 4, 7 / 4])

    tables = {"tuned": ["toy"], "sweep": {"size": [1]}, "parameters": {"unroll": [1, 2]}}
    (searching,) = sweep_here(tmp_path, "Tiled", name="more", **tables).problems
    assert (
        searching.result.winner.parameters == {"tile": 8, "unroll": 1} and searching.result.study.default["tile"] == 1
    )


def test_tuned_takes_each_problems_own_winner_from_a_sweep(tmp_path):
    sweep_here(tmp_path, "Tiled", sweep={"size": [4, 32]}, search=GRID)
    result = sweep_here(tmp_path, "Tiled", name="again", tuned="toy", problem={"scale": 5}, sweep={"size": [32, 4, 9]})
    assert [each.result and each.result.winner.parameters["tile"] for each in result.problems] == [32, 4, None]
    assert "this problem does not pick one" in str(result.ending)
    with pytest.raises(BadInput, match=r"tuned = 'tyo': .* did you mean 'toy'"):
        sweep_here(tmp_path, "Tiled", name="again", tuned="tyo", sweep={"size": [4]})
    with pytest.raises(BadInput, match="is a study of 'Tiled', where one of 'Coin' is needed"):
        sweep_here(tmp_path, "Coin", name="again", tuned="toy", sweep={"rates": [[0.1]]})


def test_a_file_with_tuned_and_a_sweep_means_its_own_problems(tmp_path):
    run_here(tmp_path, "Tiled", problem={"size": 8}, search=GRID)
    sweep_here(tmp_path, "Tiled", name="figure", tuned="toy", sweep={"size": [1, 64]})
    file = tmp_path / write_study(tmp_path, "Tiled", "figure", tuned="toy", sweep={"size": [64]})
    assert autotune.best(file, db=tmp_path / "autotune.db")["tile"] == 8
