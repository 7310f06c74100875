"""The Relay-BP decoder: `Decoder(dem, **autotune.best("gross")).decode(syndromes)`."""

from typing import TYPE_CHECKING, Any

from workloads.relay.interop.keywords import keywords_for
from workloads.relay.library import Decoder, Result

if TYPE_CHECKING:
    from workloads.relay.interop.sinter_plugins import SinterDecoder, SinterSampler

__all__ = ["Decoder", "Result", "SinterDecoder", "SinterSampler", "keywords_for"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from workloads.relay.interop import sinter_plugins  # sinter is an extra, and slow to import

    return getattr(sinter_plugins, name)
