"""Relay-BP in plain NumPy, a shot at a time and a message per edge: the specification of the fast engines.

Relay-BP (Müller et al., arXiv:2506.01779) chains passes of min-sum belief propagation with memory on the Tanner
graph, whose check nodes are the detectors and whose variable nodes are the error mechanisms. An iteration uses the
flooding schedule:

    check to variable   μ(i→j) = (−1)^syndrome(i) · Π sign ν(k→i) · min |ν(k→i)|, over check i's other variables k
    posterior           M(j) = (1 − γ(j)) · prior(j) + γ(j) · previous M(j) + Σ μ(i→j)
    variable to check   ν(j→i) = M(j) − μ(i→j)

The first pass has one memory strength γ (Mem-BP). Each further leg draws a γ for each variable (DMem-BP), resets the
messages to the priors and keeps the posteriors. A pass ends when its hard decision, M < 0, explains the syndrome. The
answer is the solution of least weight. We add one rule: a solution that comes within `trusted_iterations` is the answer
at once, since wrong solutions nearly always come late.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workloads.relay import arithmetic
from workloads.relay.inputs.model import Model
from workloads.relay.settings import Settings

Bits = NDArray[np.bool_]


class RelayBP:
    """The decoder of one model. Every engine must give its answers, bit for bit."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings = model, settings
        edges = model.checks.tocsr().tocoo()  # ordered by check, which is the order in which a mechanism adds up
        self._check, self._mechanism = edges.row, edges.col
        by_mechanism, starts = np.argsort(edges.col, kind="stable"), model.checks.indptr[:-1]
        degrees = np.diff(model.checks.indptr)
        self._kth_edges = [by_mechanism[starts[degrees > k] + k] for k in range(degrees.max(initial=0))]
        self._saturation = arithmetic.SATURATION[settings.precision]
        self._type = np.float32 if settings.precision == "float32" else np.int64
        self._priors = arithmetic.priors(model, settings.precision).astype(self._type)
        self._weights = arithmetic.weights(model)
        self._likely = arithmetic.likely(model)
        self._mechanism_keys = arithmetic.mechanism_keys(model.num_mechanisms)
        self._leg_keys = arithmetic.leg_keys(settings)

    def iterate(self, syndrome: Bits) -> Iterator[tuple[Bits, bool, int]]:
        """Yields, after each iteration, the correction so far, whether it explains the syndrome, and the leg."""
        syndrome = syndrome ^ self._detectors(self._likely)  # mechanisms above 1/2 are taken to have happened
        settings, cap = self.settings, self._saturation.evidence
        evidence = np.zeros_like(self._priors)  # posterior − prior, so that the bias is prior + γ · evidence
        solutions: list[Bits] = []
        iterations = 0
        for leg, keys in enumerate(self._leg_keys):
            gamma = arithmetic.memory_strengths(self._mechanism_keys, keys)
            variable_to_check = self._priors[self._mechanism]
            for _ in range(settings.leg_iterations if leg else settings.pre_iterations):
                check_to_variable = self._update_check_nodes(variable_to_check, syndrome)
                evidence = np.clip(self._sums(check_to_variable) + self._times_gamma(evidence, gamma), -cap, cap)
                posteriors = self._priors + evidence
                variable_to_check = posteriors[self._mechanism] - check_to_variable
                decision = posteriors < 0
                iterations += 1
                if solved := np.array_equal(self._detectors(decision), syndrome):
                    solutions.append(decision)
                lightest = min(solutions, key=lambda s: self._weights[s].sum(), default=decision)
                yield lightest ^ self._likely, bool(solutions), leg
                if solved:
                    break
            if len(solutions) == settings.solutions or (solutions and iterations <= settings.trusted_iterations):
                break

    def _update_check_nodes(self, incoming: NDArray[Any], syndrome: Bits) -> NDArray[Any]:
        """Gives each edge the smallest magnitude of its check's other edges, and the satisfying sign (min-sum)."""
        check, magnitudes, negative = self._check, np.abs(incoming), incoming < 0
        min1, min2 = np.full((2, len(syndrome)), self._saturation.message, self._type)
        np.minimum.at(min1, check, magnitudes)
        is_min1 = magnitudes == min1[check]
        np.minimum.at(min2, check[~is_min1], magnitudes[~is_min1])
        unique_min1 = np.bincount(check[is_min1], minlength=len(syndrome)) == 1
        outgoing = np.where(is_min1 & unique_min1[check], min2[check], min1[check])
        return np.where((syndrome ^ self._parity(negative))[check] ^ negative, -outgoing, outgoing)

    def _sums(self, messages: NDArray[Any]) -> NDArray[Any]:
        """Returns each mechanism's sum of its edges' messages. In 8 bits, the sum saturates after every term."""
        sums = np.zeros_like(self._priors)
        if self.settings.precision != "int8":
            np.add.at(sums, self._mechanism, messages)
            return sums
        for edges in self._kth_edges:
            mechanisms = self._mechanism[edges]
            sums[mechanisms] = np.clip(sums[mechanisms] + messages[edges], -128, 127)
        return sums

    def _times_gamma(self, evidence: NDArray[Any], gamma: NDArray[np.int64]) -> NDArray[Any]:
        if self.settings.precision == "int8":  # its steps are coarse, so it rounds to the nearest
            half = 1 << arithmetic.GAMMA_BITS - 1
            return np.asarray(np.clip(evidence * gamma + half >> arithmetic.GAMMA_BITS, -128, 127))
        if self.settings.precision == "int16":
            return np.asarray(evidence * gamma >> arithmetic.GAMMA_BITS)
        return np.asarray(evidence * (gamma / 2**arithmetic.GAMMA_BITS).astype(np.float32))

    def _detectors(self, mechanisms: Bits) -> Bits:
        return self._parity(mechanisms[self._mechanism])

    def _parity(self, edges: Bits) -> Bits:
        return np.asarray(np.bincount(self._check[edges], minlength=self.model.num_detectors) % 2 == 1)
