"""The people who get each arm, as a few conditions that a person can read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, sum_by
from liftgate.core.binning import bin_numbers, even_quantiles, quantile_edges
from liftgate.decision import PricedModel
from liftgate.evaluation.breakdown import FEWEST_PEOPLE
from liftgate.experiment import CompressedLog
from liftgate.schema.features import Feature

_MOST_CELLS = 20_000
_MOST_VALUES = 2_000_000
_BINS = 20
_MOST_GROUPS = 3
_MOST_CONDITIONS = 3
_LISTED_LEVELS = 5
# A further condition must fit this much better, and a further group hold this much of the arm.
_WORTH_A_CONDITION = 1.03
_WORTH_A_GROUP = 0.1
# A wider group must get the arm this many times as often as everybody does.
_WORTH_A_WIDER_GROUP = 1.5
# Of the people whom a group adds, this share must get the arm, or less where a limit splits ties.
_LEAST_RATE = 0.5


def portraits(policy: PricedModel, experiment: CompressedLog) -> dict[str, dict[str, Any]]:
    """For each arm that anybody gets: its mean predicted `effect` on its people and on `others`,
    and `groups`, each with its `conditions`, the share of it that is `given` the arm, and the
    share of the arm's people that it `holds`, beyond the groups before it. Where no group mostly
    gets the arm, there may be a wider one that most of its people are `among`. There is neither
    if the arm has `too_few` people."""
    most = min(_MOST_CELLS, _MOST_VALUES // max(len(experiment.schema.features), 1))
    if len(experiment.cells) > most:
        chosen = np.random.default_rng(0).permutation(len(experiment.cells)) < most
        experiment = experiment.filter(chosen)
    scores, people = policy.cell_scores(experiment), experiment.cells.count
    shares, effects = policy.allocate(experiment, scores).shares, policy.effects(scores)
    columns = [
        _BinnedColumn.of(feature, values, people)
        for feature, values in zip(
            experiment.schema.features, experiment.cells.features.T, strict=True
        )
    ]
    found = {}
    for arm, name in enumerate(experiment.arms):
        given, others = people * shares[:, arm], people * (1 - shares[:, arm])
        if given.sum() > 0:
            too_few = bool(given.sum() < FEWEST_PEOPLE)
            groups = [] if too_few else list(_groups(columns, people, given))
            found[name] = {
                "effect": float(np.average(effects[:, arm], weights=given)),
                "others": (
                    float(np.average(effects[:, arm], weights=others)) if others.sum() > 0 else None
                ),
                "groups": groups,
                "among": None if too_few or groups else _wider_group(columns, people, given),
                "too_few": too_few,
            }
    return found


@dataclass(frozen=True, eq=False)
class _BinnedColumn:
    feature: Feature
    # Each cell's level or bin. The last is for missing values and rare levels.
    bin: Integers
    # The top of each bin but the highest; with `exact`, each bin's only value.
    cuts: Floats
    exact: bool = False

    @classmethod
    def of(cls, feature: Feature, values: Floats, people: Floats) -> "_BinnedColumn":
        known = ~np.isnan(values)
        if feature.kind == "category":
            levels = len(feature.levels)
            code = np.where(known, values, levels).astype(np.int64)
            common = sum_by(code, people, levels + 1) >= FEWEST_PEOPLE
            return cls(feature, np.where(common[code], code, levels), np.zeros(0))
        if len(distinct := np.unique(values[known])) <= _BINS:
            code = np.searchsorted(distinct, values)
            if sum_by(code[known], people[known]).min(initial=np.inf) >= FEWEST_PEOPLE:
                return cls(feature, code, distinct, exact=True)
        edges = quantile_edges(values, people, even_quantiles(_BINS))
        # Rounded, so that a cut is easy to read and is nobody's own value.
        cuts = np.unique(np.array([_rounded(edge, feature, edges) for edge in edges], values.dtype))
        return cls(feature, bin_numbers(values, cuts), cuts)

    @property
    def size(self) -> int:
        if self.feature.kind == "category":
            return len(self.feature.levels) + 1
        return len(self.cuts) + (not self.exact) + 1

    def choices(self, people: Floats, given: Floats) -> Flags:
        """The sets of bins worth trying, one in each row, from each bin's totals."""
        place = np.arange(self.size)
        known = place < self.size - 1
        if self.feature.kind == "category":
            rate = np.where(known & (people > 0), given / np.maximum(people, 1), -1)
            rank = np.argsort(np.argsort(-rate, kind="stable"))
            return np.asarray((rank <= place[: 10 * _LISTED_LEVELS, None]) & (rate >= 0))
        low, high = np.triu_indices(self.size - 1)
        ranges = (low[:, None] <= place) & (place <= high[:, None])
        return np.vstack([ranges, ~known])

    def words(self, bins: Flags) -> str:
        name, chosen = self.feature.name, np.flatnonzero(bins)
        if self.feature.kind == "category":
            levels = [self.feature.levels[code] for code in chosen]
            if len(levels) > _LISTED_LEVELS:
                levels[_LISTED_LEVELS - 1 :] = [f"one of {len(levels) - _LISTED_LEVELS + 1} others"]
            return f"{name} is " + " or ".join(filter(None, [", ".join(levels[:-1]), levels[-1]]))
        low, high, top = chosen[0], chosen[-1], self.size - 2
        if low > top or (low, high) == (0, top):
            return f"{name} is {'missing' if low > top else 'known'}"
        if self.exact and low == high:
            # A file's yes and no are read as 1 and 0, which its owner may never have seen.
            meaning = (" (no)", " (yes)")[low] if self.cuts.tolist() == [0, 1] else ""
            return f"{name} is {self._cut(low)}{meaning}"
        over, up_to = ("after", "up to") if self.feature.kind == "date" else ("over", "at most")
        start = f"at least {self._cut(low)}" if self.exact else f"{over} {self._cut(low - 1)}"
        ends = [start] * bool(low) + ([f"{up_to} {self._cut(high)}"] if high < top else [])
        return f"{name} is {' and '.join(ends)}"

    def _cut(self, place: int) -> str:
        if self.feature.kind == "date":
            return str(np.datetime64(int(self.cuts[place]), "D"))
        return np.format_float_positional(self.cuts[place], trim="-")


def _rounded(cut: float, feature: Feature, cuts: Floats) -> float:
    if feature.kind == "date":
        return float(np.floor(cut))
    scale = min(abs(cut), np.ptp(cuts) or np.inf)
    return round(float(cut), 1 - int(np.floor(np.log10(scale)))) if scale else float(cut)


def _groups(
    columns: list[_BinnedColumn], people: Floats, given: Floats
) -> Iterator[dict[str, Any]]:
    """Sequential covering: find the group that fits best, set it aside, and repeat."""
    usual, left = given.sum() / people.sum(), np.ones(len(people), dtype=bool)
    least_rate = max(usual + 1e-6, _LEAST_RATE * np.average(given / people, weights=given))
    found: list[tuple[list[str], Flags]] = []
    for _ in range(_MOST_GROUPS):
        conditions, inside = _best_group(columns, people * left, given * left, beta=0.5)
        holds = given[inside & left].sum()
        if not conditions or holds < _WORTH_A_GROUP * given.sum():
            break
        if holds / people[inside & left].sum() <= least_rate:
            break
        # A group that holds an earlier one takes its place.
        found = [(words, earlier) for words, earlier in found if (earlier & ~inside).any()]
        found.append((conditions, inside))
        left &= ~inside
    left[:] = True
    for words, inside in found:
        yield {
            "conditions": words,
            "given": float(given[inside].sum() / people[inside].sum()),
            "holds": float(given[inside & left].sum() / given.sum()),
        }
        left &= ~inside


def _wider_group(
    columns: list[_BinnedColumn], people: Floats, given: Floats
) -> dict[str, Any] | None:
    conditions, inside = _best_group(columns, people, given, beta=3)
    rate, holds = given[inside].sum() / people[inside].sum(), given[inside].sum() / given.sum()
    if holds <= 0.5 or rate < _WORTH_A_WIDER_GROUP * given.sum() / people.sum():
        return None
    return {"conditions": conditions, "given": float(rate), "holds": float(holds)}


def _best_group(
    columns: list[_BinnedColumn], people: Floats, given: Floats, beta: float
) -> tuple[list[str], Flags]:
    """Conditions added greedily by the F-score, and the cells that meet them. With `beta` below 1,
    being right counts for more than holding everybody."""
    conditions: dict[_BinnedColumn, str] = {}
    inside = np.ones(len(people), dtype=bool)
    if (total := given.sum()) == 0:
        return [], inside
    fit = total / (people.sum() + beta**2 * total)
    for _ in range(_MOST_CONDITIONS):
        best, fit = None, fit * _WORTH_A_CONDITION
        for column in columns:
            if column in conditions:
                continue
            sizes, hits = (sum_by(column.bin, each, column.size) for each in (people, given))
            choices = column.choices(sizes, hits)
            size = choices @ sizes
            fits = np.where(size >= FEWEST_PEOPLE, choices @ hits / (size + beta**2 * total), 0)
            if fits.max() > fit:
                best, fit = (column, choices[fits.argmax()]), fits.max()
        if best is None:
            break
        column, bins = best
        conditions[column], inside = column.words(bins), inside & bins[column.bin]
        people, given = people * inside, given * inside
    return list(conditions.values()), inside
