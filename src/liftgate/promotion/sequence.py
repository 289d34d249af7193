"""Evidence that adds up over runs, and the error that each look at it may spend.

A series is the looks at one kind of candidate, against one champion, with one set of settings.
Each look adds a term from rows that no earlier look of the series counted, so the terms add up as
a martingale. The first look is an ordinary fixed-size test. Later ones use a one-sided normal
mixture boundary, which holds at all times at once; docs/evaluation.md derives it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from liftgate.estimation.contrast import Contrast

# Of the error for one kind of candidate: what the first series may spend. Series k > 1 gets
# 1 / (k (k - 1)) of the rest, and those shares add up to 1.
_FIRST_SERIES = 0.9
# Of a series' error: what its first look may spend.
_FIRST_LOOK = 0.85
# In standard errors: a rise that is no chance, among the many that each series could show.
_Z_RISE = 3.5

# The number of a run that challenged the present champion, and the look that it stored.
EarlierLook = tuple[int, dict[str, Any]]


@dataclass(frozen=True)
class Increment:
    """What some rows say of a gain, and how much they count by what was known beforehand."""

    weight: float
    gain: Contrast
    # The same without adjusting for what the arms' features differ by on average.
    plain: Contrast

    @classmethod
    def total(cls, terms: list["Increment"]) -> "Increment":
        weights = [term.weight for term in terms]
        return cls(
            sum(weights),
            Contrast.average([term.gain for term in terms], weights),
            Contrast.average([term.plain for term in terms], weights),
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Increment":
        return cls(stored["weight"], Contrast(**stored["gain"]), Contrast(**stored["plain"]))


def series_error(error: float, number: int) -> float:
    """The part of `error` that the `number`th series may spend."""
    return error * (_FIRST_SERIES if number == 1 else (1 - _FIRST_SERIES) / number / (number - 1))


def look_variances(terms: list[Increment]) -> list[float]:
    """A look at two policies that agree on everybody could not have erred, and is not counted."""
    return [v for term in terms if (v := (term.weight * term.gain.cautious_error) ** 2)]


def errors_needed(terms: list[Increment], error: float) -> float:
    """How many standard errors below the terms' total its lower bound lies.

    With that many at every look, the bound is ever above the truth with a chance of `error`.
    """
    variances, normal = look_variances(terms), NormalDist()
    first = -normal.inv_cdf(_FIRST_LOOK * error)
    if len(variances) <= 1:
        return first
    # Ville's inequality for a flat mixture over gains, from the mass that the first look left.
    left = (first * normal.cdf(first) + normal.pdf(first)) * normal.pdf(0)
    odds = left / ((1 - _FIRST_LOOK) * error)
    return float(np.sqrt(2 * np.log(odds) + np.log(sum(variances) / variances[0])))


def without_selection(gain: Contrast, needed: float) -> float:
    """How much a gain overstates, on average, given that it had to exceed `needed` to be promoted:
    the mean of a normal error that is cut off there (one step of Whitehead's correction)."""
    if gain.standard_error == 0:
        return 0.0
    lead, normal = max(gain.value - needed, 0.0) / gain.standard_error, NormalDist()
    return gain.standard_error * normal.pdf(lead) / normal.cdf(lead)


@dataclass(frozen=True)
class Series:
    """The earlier looks that today's look goes on from."""

    # A hash of the settings that its looks share.
    key: str
    number: int
    # Each look's terms, by the name of what they test.
    looks: tuple[dict[str, Increment], ...] = ()
    # Rows that were first read by this run or an earlier one are counted already.
    counted_through: float = -np.inf
    # What the latest look saw: sums of the rows, and a hash of the code.
    content: tuple[float, ...] = ()
    recipe: str = ""
    # The claims that the next look tests. They are chosen before its rows are seen.
    followed: tuple[str, ...] = ()

    @classmethod
    def resumed(cls, kind: str, key: str, looks: Sequence[EarlierLook]) -> "Series":
        """The latest series with this key, or else a new one."""
        stored = [(run, look["series"][kind]) for run, look in looks if "series" in look]
        same = [(run, entry) for run, entry in stored if entry["key"] == key]
        if not same:
            return cls.following(kind, key, looks)
        last = same[-1][1]
        same = [(run, entry) for run, entry in same if entry["number"] == last["number"]]
        # Two machines may have looked at the same rows at once.
        once = {tuple(entry["content"]): entry for _, entry in reversed(same) if entry["terms"]}
        terms = (
            {name: Increment.from_json(term) for name, term in entry["terms"].items()}
            for entry in reversed(once.values())
        )
        through = max(run for run, _ in same)
        return cls(
            key,
            last["number"],
            tuple(terms),
            through,
            tuple(last["content"]),
            last["recipe"],
            tuple(last["followed"]),
        )

    @classmethod
    def following(cls, kind: str, key: str, looks: Sequence[EarlierLook]) -> "Series":
        """A look that is stored without a series spent as much as one."""
        entries = [look["series"][kind] for _, look in looks if "series" in look]
        spent = [entry["number"] for entry in entries if entry["terms"]]
        spent += [look["number"] for _, look in looks if "series" not in look]
        return cls(key, max(spent, default=0) + 1)

    def terms(self, name: str) -> list[Increment]:
        return [look[name] for look in self.looks if name in look]

    @property
    def is_outdated(self) -> bool:
        """Whether a claim lost at first and has since come to gain. The losses would hide that for
        a long time, where a series on the rows still to come would not."""
        return any(
            before.value < 0 < recent.value and recent.value - before.value > _Z_RISE * error
            for name in self.followed
            for before, recent, error in splits(self.terms(name))
        )


def splits(terms: list[Increment]) -> Iterator[tuple[Contrast, Contrast, float]]:
    """At each point in time, the gain before it, the gain since, and their difference's error."""
    for start in range(1, len(terms)):
        before, recent = (
            Contrast.average([term.gain for term in part], [term.weight for term in part])
            for part in (terms[:start], terms[start:])
        )
        yield before, recent, float(np.hypot(before.cautious_error, recent.cautious_error))
