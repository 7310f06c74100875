"""`tuned=` for the decoder. Beside its parameters, a study decides which detectors are decoded."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import stim

from autotune.records import StudyRecord
from autotune.winners.tuned import Applied, Tuned
from workloads.errors import BadInput
from workloads.relay.inputs.model import Model
from workloads.relay.library import ProblemLike, content_hash


def decoder_keywords(studies: Tuned, problem: ProblemLike, given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords, `detectors` among them, with which a Decoder of `problem` applies `studies` under `given`.

    Raises:
        LookupError: Of a name's several questions, none is on this problem, or more than one.
        BadInput: A study decoded the detectors of one basis, and `problem` is an error model with others.
    """
    content = functools.cache(functools.partial(content_hash, problem))
    detectors = given.get("detectors") or (problem.get("detectors") if isinstance(problem, Mapping) else None)
    winners = studies.winners(lambda study: content(detectors or _detectors(study) or "all"))
    if detectors is None:
        source = _deciding(winners)
        detectors = (source and _detectors(source.entry.study)) or "all"
        if source and detectors == "basis" and isinstance(problem, stim.DetectorErrorModel | Model):
            if source.content_hash != content("all"):  # or else the model holds the tuned matrix already
                raise BadInput(
                    f'{source.entry.study.name!r} was tuned with detectors = "basis", and an error model does not say '
                    "which basis a detector has. Give the circuit (in sinter, use SinterSampler), or pass "
                    'detectors="all" to apply the winner to the whole model'
                )
            detectors = "all"
    return studies.keywords(winners, given, lambda: content(detectors)) | {"detectors": detectors}


def _detectors(study: StudyRecord) -> str | None:
    return study.problem.get("detectors")


def _deciding(winners: Sequence[Applied]) -> Applied | None:
    """The last study that states its detectors, or whose answer parameters were tuned on all of them."""
    return next((each for each in reversed(winners) if _detectors(each.entry.study) or each.answer_parameters), None)
