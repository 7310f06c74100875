"""`estimate_minutes`: estimates of a rate that is too small to count, for a study's winner and its default."""

import logging
import uuid
from dataclasses import replace

from autotune.errors import StudyFailed
from autotune.measuring.bench import Bench
from autotune.measuring.failure import Failure
from autotune.rates import estimate_names
from autotune.records import SampleRecord, Winner, now
from autotune.store.writer import Store
from autotune.wording import duration, rate_text, words
from search_spaces.parameters import Config
from workloads.contract import Effort

log = logging.getLogger("autotune")


def with_estimates(winner: Winner, bench: Bench, store: Store) -> Winner:
    """Stores and returns a copy of `winner` with the estimates that its study asks for, unless it has them.

    The winner is stored before this starts, so a run that is stopped here loses only the estimates.
    """
    study = bench.study
    minutes, earlier = study.definition.search.estimate_minutes, winner.details.get("estimates", {})
    if minutes is None or minutes <= earlier.get("minutes", 0):
        return winner
    metric = study.goal.metrics[study.goal.estimable[0]]
    names, rate = estimate_names(metric), words(metric.rate or "")
    configs: dict[str, Config] = {"winner": winner.parameters}
    if study.default is not None and study.default != winner.parameters:
        configs["default"] = study.default
    log.info(f"Estimating the {rate} of the {' and the '.join(configs)}, which takes {duration(60 * minutes)}.")

    samples: dict[str, SampleRecord] = {}
    stream, effort = f"estimate-{len(store.winners(winner.name))}", Effort(seconds=60 * minutes / len(configs))
    for part, (role, config) in enumerate(configs.items()):
        try:
            samples[role] = bench.sample(config, stream, part, effort)
        except (Failure, StudyFailed) as failure:
            log.warning(f"the {role}'s {rate} could not be estimated, so none is given: {failure}")
            return winner
        store.add_samples(winner.study_id, [samples[role]])

    metrics, sentences = {name: samples["winner"].metrics[name] for name in names}, []
    if study.default is not None:
        metrics |= {f"default_{name}": samples.get("default", samples["winner"]).metrics[name] for name in names}
    for role, sample in samples.items():
        value, low, high = (rate_text(sample.metrics[name]) for name in names)
        headline = f"The {role}'s {rate} is estimated at {value} (95% interval: {low} to {high}), which is no bound."
        if sample.details.get("replicates_agree") is False:  # a sweep's table shows no sentences
            log.warning(f"the replicates of the {role}'s estimate disagree; raise estimate_minutes")
        sentences.append(" ".join([headline, *sample.details.get("sentences", ())]))
    details = {"minutes": minutes, "sentences": sentences} | {role: each.details for role, each in samples.items()}
    estimated = replace(
        winner,
        id=uuid.uuid4().hex,
        metrics={**winner.metrics, **metrics},
        verdict=[*(each for each in winner.verdict if each not in earlier.get("sentences", ())), *sentences],
        details={**winner.details, "estimates": details},
        created=now(),
    )
    store.add_winner(estimated)
    return estimated
