"""A winner that release 0.1.0 chose without today's checks comes with a warning."""

from dataclasses import replace

import pytest

import autotune
from autotune.records import now
from autotune.store.writer import Store

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FAILURES = {"objectives": {"failures": "minimize"}}
WORSE = {"failures": 39, "default_failures": 17, "paired_p_value": 0.001}


@pytest.mark.parametrize(
    ("asked", "legs", "metrics", "warning"),
    [
        ({}, 0, {}, "chose legs for 'old' with no guard"),
        ({}, 50, {}, None),
        ({"format": 2}, 0, {}, None),
        ({"require": ["failure_rate_upper < 0.5"]}, 0, WORSE, None),
        (FAILURES, 0, WORSE, "39 failures where the default had 17"),
        (FAILURES, 0, WORSE | {"paired_p_value": 0.3}, None),
        (FAILURES, 0, WORSE | {"failures": 2}, None),
    ],
)
def test_only_a_doubtful_winner_is_warned_of(released, asked, legs, metrics, warning):
    with Store() as store:
        study, winner = store.studies("memory")[0], store.winners("memory")[0]
        space = {**study.space, "legs": {**study.space["legs"], "values": [0, 50]}}
        store.add_study(replace(study, id="old", name="old", space=space, **asked))
        won = {"parameters": {**winner.parameters, "legs": legs}, "metrics": metrics, "created": now()}
        store.add_winner(replace(winner, id="won", study_id="old", name="old", **won))
    if warning is None:
        assert autotune.best("old", device=released)["legs"] == legs
    else:
        with pytest.warns(UserWarning, match=warning):
            autotune.best("old", device=released)
