"""Figures as text, alike on pages and on the terminal."""

import math
import re

from liftgate.core.storage import Json

# Gains are stored per person, and always shown per this many people.
PER = 1000
# A share this small is rounding error.
NOBODY = 1e-9


def amount(value: float, signed: bool = True) -> str:
    """About three significant digits, without an exponent where one can be avoided."""
    if value == 0:
        return "0"
    decimals = max(2 - math.floor(math.log10(abs(float(f"{value:.3g}")))), 0)
    form = f",.{decimals}f" if decimals <= 7 else ".2e"
    return format(value, "+" * signed + form).replace("-", "−")


def exactly(value: float) -> str:
    """A number that the user set."""
    return f"{value:,.10g}".replace("-", "−")


def interval(estimate: Json, scale: float = 1.0) -> str:
    return f"{amount(scale * estimate['low'])} to {amount(scale * estimate['high'])}"


def per_thousand(estimate: Json) -> str:
    figure = amount(PER * estimate["value"])
    return f"{figure} per 1,000 people (95% interval {interval(estimate, PER)})"


def percent(share: float) -> str:
    """Only nobody is 0%, and only everybody 100%."""
    if NOBODY < share < 0.0005:
        return "under 0.1%"
    if 0.9995 <= share < 1 - NOBODY:
        return "over 99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def moment(time: str) -> str:
    """A stored time, to the minute."""
    return f"{time[:16].replace('T', ' ')} UTC" if time else "an unknown time"


def split_commands(message: str) -> list[str]:
    """Plain text and code, by turns. Only our own commands and keys are code, so that backticks
    in a user's name stay text."""
    return re.split(r"`((?:liftgate|dvc|git|pip) [^`]*|[a-z_]+:)`", message)


def capital(words: str) -> str:
    return words[:1].upper() + words[1:]


def left_out(validation: Json) -> str:
    """A sentence on the rows that validation left out, or "" if there are none."""
    plainer = {"too_young": "too young for an outcome", "with_certain_arm": "with no choice of arm"}
    counts = ", ".join(
        f"{rows:,} {plainer.get(why, why.replace('_', ' '))}"
        for why, rows in validation.get("left_out", {}).items()
        if rows
    )
    return counts and f"Rows left out: {counts}."
