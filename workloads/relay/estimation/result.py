"""An estimate of a failure rate, and how it reads."""

from collections.abc import Mapping
from dataclasses import dataclass

METHODS = ("counting", "importance sampling", "splitting")
AGREEING_REPLICATES = 5
_SHOWN_SHARE = 0.05


@dataclass(frozen=True)
class Estimate:
    """An estimate of the failures per shot. It is no bound: only a certificate gives one. `str` puts it in words.

    Attributes:
        rate: The mean of independent, unbiased replicates.
        low, high: The ends of its 95% interval.
        method: "counting", "importance sampling" or "splitting".
        replicates: How many there were. In splitting one is a population of chains, and otherwise a shot.
        effective_replicates: How many equal ones would carry the estimate as evenly. In counting, the failures.
        shots: All that were decoded.
        weights: The share of the rate that comes from failing sets of each weight, which is their number of faults.
        lightest: The failing set of the least weight that was found, as columns of `Decoder.checks`; or None.
    """

    rate: float
    low: float
    high: float
    method: str
    replicates: int
    effective_replicates: float
    shots: int
    weights: Mapping[int, float]
    lightest: tuple[int, ...] | None

    @property
    def replicates_agree(self) -> bool:
        """False where a few replicates carry the estimate. The true rate may then lie well above `high`."""
        return self.method == "counting" or self.effective_replicates >= AGREEING_REPLICATES

    @property
    def evidence(self) -> list[str]:
        """Sentences on what the estimate rests on, and on the sets of faults that fail."""
        if self.method == "counting":
            sentences = [f"It comes from counting: {self.effective_replicates:,.0f} in {self.replicates:,} shots."]
        else:
            unit = "replicates" if self.method == "splitting" else "shots"
            sentences = [
                f"It comes from {self.method}, with {self.replicates:,} {unit} "
                f"({self.effective_replicates:,.1f} effective)."
            ]
        if not self.replicates_agree:
            sentences.append(
                "Its replicates disagree, or too few found a failure, so the true rate may lie well outside the "
                "interval; allow more time."
            )
        if self.weights:
            least = min(_SHOWN_SHARE, max(self.weights.values()))
            shown = ", ".join(f"{weight} ({share:.0%})" for weight, share in self.weights.items() if share >= least)
            sentences.append(f"The commonest weights of failing sets are {shown}.")
        if self.lightest is not None:
            sentences.append(f"The lightest failing set found has weight {len(self.lightest)}.")
        return sentences

    def __str__(self) -> str:
        interval = f"95% interval: {self.low:.1e} to {self.high:.1e}"
        return " ".join([f"The failure rate is estimated at {self.rate:.1e} ({interval}).", *self.evidence])
