"""`shared = true`: the study that searches for one setting, and what confirms that setting on each problem."""

import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

from autotune.errors import StudyFailed
from autotune.measuring.bench import Bench
from autotune.measuring.failure import Failure
from autotune.measuring.measurement import SEARCH_STREAM
from autotune.rates import ALPHA
from autotune.records import SHARED_SUFFIX, Winner
from autotune.study.binding import Study, bind
from autotune.study.definition import StudyDefinition
from autotune.sweep.joint_workload import JointRecipe, JointWorkload, item_name, joint_metrics
from autotune.sweep.problems import label
from autotune.winners.question import canonical
from autotune.wording import count_text, counted, words
from runners.team import Team
from search_spaces.parameters import Choice, Config
from search_spaces.space import Space
from workloads.contract import Effort
from workloads.errors import BadInput

MOST_PROBES = 5  # configurations that a problem is given, to show that it can run at all
_LOSSES_NAMED = 10
_TEXT_OR_NAME = re.compile(r"""'[^']*'|"[^"]*"|[\w.]+""")


def joint_study(sweep: StudyDefinition, members: Sequence[Study]) -> Study:
    """Returns the study of all the `members` of `sweep` at once. Each must meet the requirements.

    It has a name of its own, so that its winner is not among those of the problems. Raises BadInput.
    """
    first = members[0]
    definition, goal = first.definition, first.goal
    if any(each.definition.tables["parameters"] != definition.tables["parameters"] for each in members):
        raise BadInput(f"{sweep.origin}: tuned gives each problem other values, so they cannot share a setting")
    fallback = first.description.fallback_objective
    itemised = [name for name in [*goal.named, fallback] if name and goal.metric(name).kind != "count"]
    require = [_for_problem(text, itemised, place) for text in goal.require for place in range(len(members))]
    shared_keys = {key: value for key, value in sweep.tables["problem"].items() if key not in sweep.sweep}
    recipe = JointRecipe(
        first.recipe.name,
        first.recipe.source,
        shared_keys,
        definition.folder,
        {label(each.definition): each.recipe for each in members},
        joint_metrics([each.description for each in members]),
        list(goal.objectives),
        itemised,
        first.guard,
    )
    places = [each.definition.swept_values for each in members]
    swept = {key: list({canonical(place[key]): place[key] for place in places}.values()) for key in definition.swept}
    joint = replace(
        definition,
        name=sweep.name.removesuffix(SHARED_SUFFIX) + SHARED_SUFFIX,
        tables={**definition.tables, "problem": shared_keys, "sweep": swept, "search": sweep.tables["search"]},
        objective=definition.objective.model_copy(update={"require": list(dict.fromkeys(require))}),
        search=sweep.search.model_copy(update={"estimate_minutes": None}),  # each problem gets its own
        swept=(),
    )
    return bind(joint, recipe, JointWorkload(recipe, [each.workload for each in members]), first.hardware)


def imposed(study: Study, setting: Config) -> Study:
    """Returns the study that asks the question of `study`, and whose only configuration is `setting`."""
    space, parameters = study.space, dict(study.space.parameters)
    for name, value in setting.items():
        if value not in parameters[name]:  # as where the default has won from outside the ranges
            parameters[name] = Choice(list(dict.fromkeys([value, space.scales[name].value(0)])))
    only = Space(parameters, study.ranges.conditions, [each.text for each in space.constraints], [setting])
    return replace(study, space=only, is_imposed=True)


def fails_throughout(study: Study, team: Team, tried: Sequence[Config]) -> str | None:
    """Returns the last error if the problem cannot be loaded, or fails with each of the first few of `tried`."""
    bench, error = Bench(study, team, study.definition.search.seed, None), None
    try:
        bench.ready()
        for config in tried[:MOST_PROBES]:
            try:
                bench.sample(config, SEARCH_STREAM, 0, Effort())
                return None
            except Failure as failure:
                error = str(failure)
    except (BadInput, StudyFailed) as fault:
        return str(fault)
    return error


def shared_sentences(study: Study, winner: Winner, confirmed: Mapping[str, Winner | None]) -> list[str]:
    """Returns the verdict on the joint `study`'s winner, given each problem's own result by its label."""
    count = study.goal.count or ""
    meaning = "Over all the problems, figures are geometric means."
    noun = study.goal.unit_noun(count)
    if count:
        meaning += f" {words(count).capitalize()} are those {noun} on which any problem had one."
    sentences = [*winner.verdict[:1], meaning, *winner.verdict[1:]]
    winners = {name: each for name, each in confirmed.items() if each}
    gains = {name: each.gain for name, each in winners.items() if each.gain and not study.goal.minimizes_count}
    if gains and winner.parameters != study.default:
        mean = statistics.geometric_mean(gain[0] for gain in gains.values())
        where = counted(len(gains), "problem")
        sentences.append(f"Measured again on each of {where}, its gain has a geometric mean of {mean:.3g}×.")
    losses = [f"{name} ({gain[0]:.3g}×)" for name, gain in gains.items() if gain[2] < 1]
    for name, each in winners.items() if count else ():
        ours, theirs = (each.metrics.get(f"only_{side}_{count}", 0) for side in ("winner", "default"))
        if ours > theirs and each.metrics["paired_p_value"] <= ALPHA:
            own = count_text(each.metrics[count], each.metrics.get(noun, 0), noun)
            losses.append(f"{name} ({words(count)}: {own})")
    if losses:
        rest = f"; and {len(losses) - _LOSSES_NAMED:,} more" if len(losses) > _LOSSES_NAMED else ""
        sentences.append(f"It loses to the default at {'; '.join(losses[:_LOSSES_NAMED])}{rest}.")
    elif winners and study.default not in (None, winner.parameters):
        sentences.append("It is not shown to lose to the default on any problem.")
    if len(winners) < len(confirmed):
        sentences.append(f"It is not confirmed on {counted(len(confirmed) - len(winners), 'problem')}.")
    return sentences


def _for_problem(requirement: str, itemised: Sequence[str], place: int) -> str:
    """Returns the requirement with one problem's own figures in place of the joint ones."""
    return _TEXT_OR_NAME.sub(lambda word: item_name(word[0], place) if word[0] in itemised else word[0], requirement)
