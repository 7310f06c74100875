"""How much of a winner's gain comes from its having more devices than the default.

The finals also measure a control: the default's settings on a finalist's number of devices. The winner's gain is then
the control's gain over the default, times its own gain over the control.
"""

from collections.abc import Sequence
from dataclasses import replace

from autotune.objectives.finals import Decision, distinct
from autotune.objectives.timing.intervals import lead
from autotune.objectives.timing.rounds import Candidate
from autotune.study.binding import Study
from autotune.wording import counted, gain_text
from search_spaces.parameters import Config

_MOST_NAMED = 2  # of the other parameters in which a winner differs from the default


def controls_for(study: Study, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Returns the controls that are not among `candidates`. They are measured beside those, and never judged."""
    configs = (_control(study, each.config) for each in candidates if each.eligible and each.error is None)
    present = [each.config for each in candidates]
    return [Candidate(config) for config in distinct(filter(None, configs)) if config not in present]


def with_device_share(study: Study, decision: Decision, measured: Sequence[Candidate]) -> Decision:
    """Adds the split of the gain to a decision whose winner gains on the default and has more devices than it."""
    winner, *others = decision.finalists
    default = study.default or {}
    if not winner.gain or winner.gain[0] <= 1 or not _has_more_devices(study, winner.parameters):
        return decision
    devices = f"{counted(int(winner.parameters['devices']), 'device')} where the default has {default['devices']}"
    config = _control(study, winner.parameters)
    own = next(each for each in measured if each.config == winner.parameters)
    control = next((each for each in measured if each.config == config), None)
    gain = None
    if control and control.samples and not control.error:
        gain = lead(study.goal, next(iter(study.goal.objectives)), own, control, 1).gain
    if control is own:
        sentence, gain = f"All of the gain comes from having {devices}.", (1.0, 1.0, 1.0)
    elif gain:
        changed = [name for name, value in winner.parameters.items() if value != (config or {}).get(name)]
        rest = " and ".join(changed) if 0 < len(changed) <= _MOST_NAMED else "the other settings"
        sentence = (
            f"Of that gain, having {devices} gives {winner.gain[0] / gain[0]:.2f}×. The rest, from {rest}, is "
            f"{gain_text(gain)}."
        )
    elif config is None or (control and control.error):
        sentence = f"The gain includes that of having {devices}. The default's settings do not run on as many."
    else:
        sentence = f"The gain includes that of having {devices}; allow more minutes to measure how much that gives."
    finalists = [replace(winner, gain_on_equal_devices=gain), *others]
    return replace(decision, verdict=[decision.verdict[0], sentence, *decision.verdict[1:]], finalists=finalists)


def _has_more_devices(study: Study, config: Config) -> bool:
    own, defaults = config.get("devices"), (study.default or {}).get("devices")
    return type(own) is int and type(defaults) is int and own > defaults


def _control(study: Study, config: Config) -> Config | None:
    if not _has_more_devices(study, config):
        return None
    return study.runnable({**(study.default or {}), "devices": config["devices"]})
