"""The interface of a check: a function from a `Log` to a `Criterion`."""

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
    # What to tell the user if the value fails. It holds nothing of a single person's.
    complaint: str
    # The feature it is about, so that a waiver can name it.
    feature: str | None = None
    # Words that name the wave it is about, if it is about one.
    place: str = ""


@dataclass(frozen=True)
class Criterion:
    """One check's figures, before Great Expectations judges them."""

    if_passed: str
    # Begins with the step that cannot lead to a false gain.
    remedy: str
    # Counts of faults, or shortfalls from a minimum. Each fails if it is above 0.
    faults: Sequence[Figure] = ()
    # P-values, corrected for their number. Each fails if it is below the significance level.
    tests: Sequence[Figure] = ()
    waivable: bool = True
    # Whether `name:feature` waives it for one feature.
    by_feature: bool = False

    def failures(self, level: float) -> list[Figure]:
        faults = [fault for fault in self.faults if fault.value > 0]
        return faults + [test for test in self.tests if test.value < level]


def significance_level(units: float) -> float:
    level = _HIGHEST_LEVEL * _UNITS_AT_HIGHEST_LEVEL / max(units, _UNITS_AT_HIGHEST_LEVEL)
    return max(level, _LOWEST_LEVEL)


def bonferroni(tests: Iterable[Figure]) -> list[Figure]:
    """The corrected p-values, smallest first. They hold however the tests depend on each other."""
    ordered = sorted(tests, key=lambda test: test.value)
    return [replace(test, value=min(test.value * len(ordered), 1.0)) for test in ordered]


def smallest(tests: Iterable[Figure], feature: str | None = None) -> list[Figure]:
    """Several p-values as one, corrected for their number; nothing if there are none."""
    return [replace(test, feature=feature) for test in bonferroni(tests)[:1]]


def counted(count: float, what: str) -> Figure:
    return Figure(count, f"{count:,.0f} {what}")
