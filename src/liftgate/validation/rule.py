"""What a check hands to Great Expectations: a few figures, each with the range it must be in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

# Each family of tests fails a sound experiment at most this often.
SIGNIFICANCE = 0.001


@dataclass(frozen=True)
class Figure:
    value: float
    # What to tell the user if the value is out of range.
    complaint: str
    # The feature it is about, so that a waiver can name it.
    feature: str | None = None


@dataclass(frozen=True)
class Bounded:
    """Figures that must lie in a range."""

    figures: Sequence[Figure]
    least: float | None = None
    most: float | None = None


@dataclass(frozen=True)
class Family:
    """P-values that are judged together, after correcting for their number."""

    figures: Sequence[Figure]
    hypothesis: Literal["sample_ratio", "balance", "attrition", "overlap"]


@dataclass(frozen=True)
class Rule:
    name: str
    measures: Sequence[Bounded | Family]
    if_passed: str
    remedy: str
    waivable: bool = True
    # Whether `name:feature` waives it for one feature.
    by_feature: bool = False


def none_of(count: float, complaint: str) -> Bounded:
    """A count that must be 0; `complaint` follows it in the message."""
    return Bounded([Figure(count, f"{count:,.0f} {complaint}")], most=0)
