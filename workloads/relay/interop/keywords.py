"""Our parameters as the keyword arguments of other Relay-BP decoders.

All three count legs after the first pass, and a solution found in the first pass, as we do. Each draws its memory
strengths from a generator of its own, so a setting carries over statistically and a certificate does not.
"""

from collections.abc import Mapping
from typing import Any

from workloads.errors import BadInput, suggest
from workloads.relay.engines.ibm import relay_bp_keywords
from workloads.relay.settings import Settings, is_factory
from workloads.support.library_calls import warn_caller
from workloads.support.settings import refuse_unknown


def _pelagos(settings: Settings) -> dict[str, Any]:
    """Returns the keywords of `pelagos.RelayBPDecoder(H_csr, error_priors, …)`, which has no default for `algo`."""
    return relay_bp_keywords(settings) | {"algo": "relay"}


def _cudaq(settings: Settings) -> dict[str, Any]:
    """Returns the keywords of `cudaq_qec.get_decoder("nv-qldpc-decoder", H, error_rate_vec=priors, …)`.

    H may be sparse.
    """
    return {
        "use_sparsity": True,
        "bp_method": 3,  # min-sum with disordered memory
        "composition": 1,  # sequential relay
        "gamma0": settings.gamma0,
        "gamma_dist": [settings.gamma_low, settings.gamma_high],
        "max_iterations": settings.leg_iterations,
        "srelay_config": {
            "pre_iter": settings.pre_iterations,
            "num_sets": settings.legs,
            "stopping_criterion": "NConv",
            "stop_nconv": settings.solutions,
        },
        "bp_seed": settings.gamma_seed % 2**31,
    }


DIALECTS = {"relay-bp": relay_bp_keywords, "pelagos": _pelagos, "cudaq": _cudaq}


def keywords_for(decoder: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Translates a winner's parameters for another Relay-BP decoder.

    Args:
        decoder: "relay-bp", "pelagos" or "cudaq".
        parameters: As `autotune.best` gives them. Those that are left out take this package's defaults.

    Returns:
        The keyword arguments of that decoder's constructor, apart from its matrix and priors.

    Raises:
        BadInput: The decoder or a parameter is not known, or a value is out of range.

    Warns:
        UserWarning: The parameters use `trusted_iterations`, which those decoders lack.
    """
    if decoder not in DIALECTS:
        raise BadInput(f"there are no keywords for {decoder!r}; {suggest(decoder, DIALECTS)}")
    if not is_factory(parameters.get("engine")):  # a factory's winner has parameters of its own
        refuse_unknown(map(str, parameters), (*Settings.allowed, "engine", "devices"))
    settings = Settings(**{name: parameters[name] for name in Settings.allowed if name in parameters})
    if settings.trusted_iterations and settings.solutions > 1 and settings.legs:
        warn_caller(
            f"{decoder} has nothing like trusted_iterations = {settings.trusted_iterations}, so it will seek "
            f"{settings.solutions} solutions on every shot, and take more iterations than this setting does here"
        )
    return DIALECTS[decoder](settings)
