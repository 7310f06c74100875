"""Figures and settings as they are written in a run's sentences."""

from decimal import ROUND_CEILING, Decimal

from search_spaces.parameters import Config


def settings(config: Config) -> str:
    return ", ".join(
        f"{name}={value:.4g}" if type(value) is float else f"{name}={value}" for name, value in config.items()
    )


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def duration(seconds: float) -> str:
    return "under a minute" if seconds < 45 else f"about {counted(round(seconds / 60), 'minute')}"


def bound(rate: float) -> str:
    """Writes two digits, rounded up so that the figure stays a bound."""
    exact = Decimal(rate)
    return f"{exact.quantize(Decimal(1).scaleb(exact.adjusted() - 1), ROUND_CEILING):.1e}"
