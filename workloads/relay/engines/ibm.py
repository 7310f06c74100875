"""The engine "relay-bp": IBM's Rust decoder, as a factory for outside.py."""

from collections.abc import Callable
from typing import Any

from workloads.relay.settings import Settings

_NARROWEST = 1e-9  # relay-bp panics on an empty interval


def relay_bp_keywords(settings: Settings) -> dict[str, Any]:
    """Returns `settings` under that decoder's names."""
    return {
        "gamma0": settings.gamma0,
        "pre_iter": settings.pre_iterations,
        "num_sets": settings.legs,
        "set_max_iter": settings.leg_iterations,
        "gamma_dist_interval": (settings.gamma_low, max(settings.gamma_high, settings.gamma_low + _NARROWEST)),
        "stop_nconv": settings.solutions,
        "seed": settings.gamma_seed,
    }


def relay_bp_factory(checks: Any, priors: Any, **parameters: Any) -> Callable[[Any], dict[str, Any]]:
    """Returns a function that decodes a batch of syndromes, in single precision."""
    import relay_bp

    settings = Settings(**parameters)
    decoder = relay_bp.RelayDecoderF32(checks, error_priors=priors, **relay_bp_keywords(settings))
    # It leaves out the last iteration of each pass that finds a solution, and does not say how many did.
    uncounted = min(settings.solutions, settings.legs + 1)

    def decode(syndromes: Any) -> dict[str, Any]:
        results = decoder.decode_detailed_batch(syndromes)
        return {
            "corrections": [result.decoding for result in results],
            "converged": [result.success for result in results],
            "iterations": [result.iterations + (uncounted if result.success else 0) for result in results],
        }

    return decode
