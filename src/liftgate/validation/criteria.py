"""The interface of a check: a function from a `Log` to a `Criterion`.

A criterion holds a few figures, each with the range that it must be in. Great Expectations judges
them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

# A growing log is tested again at every run, so the level falls as it grows: the false alarms of
# all runs together then stay rare, and a small experiment keeps its power.
_HIGHEST_LEVEL = 1e-3
_LOWEST_LEVEL = 5e-5
_UNITS_AT_HIGHEST_LEVEL = 3000


@dataclass(frozen=True)
class Figure:
    value: float
    # What to tell the user if the value is out of range. It holds nothing of a single person's.
    complaint: str
    # The feature it is about, so that a waiver can name it.
    feature: str | None = None
    # Words that name the wave it is about, if it is about one.
    place: str = ""


@dataclass(frozen=True)
class Bounded:
    """Figures with a least allowed value, or else a greatest."""

    figures: Sequence[Figure]
    least: float | None = None
    most: float = 0

    def out_of_range(self) -> list[Figure]:
        if self.least is not None:
            return [figure for figure in self.figures if figure.value < self.least]
        return [figure for figure in self.figures if figure.value > self.most]


@dataclass(frozen=True)
class PValues:
    """Tests that are judged together."""

    figures: Sequence[Figure]

    def bounded(self, units: float) -> Bounded:
        """The corrected p-values, smallest first, for an experiment of this many units."""
        level = _HIGHEST_LEVEL * min(_UNITS_AT_HIGHEST_LEVEL / max(units, 1), 1)
        return Bounded(_corrected(self.figures), least=max(level, _LOWEST_LEVEL))


@dataclass(frozen=True)
class Criterion:
    """One check, before it is judged."""

    measures: Sequence[Bounded | PValues]
    if_passed: str
    # Begins with the step that cannot lead to a false gain.
    remedy: str
    waivable: bool = True
    # Whether `name:feature` waives it for one feature.
    by_feature: bool = False


def _corrected(tests: Sequence[Figure]) -> list[Figure]:
    """Bonferroni's correction, which holds however the tests depend on each other."""
    ordered = sorted(tests, key=lambda test: test.value)
    return [replace(test, value=min(test.value * len(tests), 1.0)) for test in ordered]


def smallest(tests: Iterable[Figure], feature: str | None = None) -> list[Figure]:
    """Several p-values as one, corrected for their number; nothing if there are none."""
    return [replace(test, feature=feature) for test in _corrected(list(tests))[:1]]


def none_of(count: float, complaint: str) -> Bounded:
    """A count that must be 0; `complaint` follows it in the message."""
    return Bounded([Figure(count, f"{count:,.0f} {complaint}")])
