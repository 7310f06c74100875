"""The Relay-BP decoder: `Decoder(circuit, tuned="gross").decode(syndromes)`."""

from typing import TYPE_CHECKING, Any

from autotune.relay.tuned import decoder_keywords
from autotune.store.location import Db
from autotune.winners.tuned import Studies, Tuned, documented, refuse_idle_db, signature_with_tuned
from workloads.relay import library
from workloads.relay.device_decoder import Result
from workloads.relay.estimation.result import Estimate
from workloads.relay.interop.keywords import keywords_for

if TYPE_CHECKING:
    from autotune.relay.sinter_plugins import SinterDecoder, SinterSampler

__all__ = ["Decoder", "Estimate", "Result", "SinterDecoder", "SinterSampler", "estimate", "keywords_for"]


class Decoder(library.Decoder):
    __doc__ = documented(library.Decoder) + "\n\nA study's `detectors` are applied with its winner."

    def __init__(
        self, problem: library.ProblemLike, /, *, tuned: Studies | None = None, db: Db = None, **options: Any
    ) -> None:
        refuse_idle_db(tuned, db)
        if tuned is not None:
            options = decoder_keywords(Tuned(tuned, db, "relay", options), problem, options)
        super().__init__(problem, **options)

    __init__.__signature__ = signature_with_tuned(library.Decoder.__init__)  # type: ignore[attr-defined]


def estimate(
    problem: library.ProblemLike, /, *, tuned: Studies | None = None, db: Db = None, **options: Any
) -> Estimate:
    refuse_idle_db(tuned, db)
    own = {name: options.pop(name) for name in ("seconds", "seed", "method") if name in options}
    if tuned is not None:
        options = decoder_keywords(Tuned(tuned, db, "relay", options), problem, options)
    return library.estimate(problem, **own, **options)


estimate.__doc__ = documented(library.estimate)
estimate.__signature__ = signature_with_tuned(library.estimate)  # type: ignore[attr-defined]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from autotune.relay import sinter_plugins  # sinter is an extra, and slow to import

    return getattr(sinter_plugins, name)
