"""A policy's gain by wave and by the groups of a column, and each arm's effect by group."""

from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.core.binning import bin_numbers, even_quantiles, quantile_edges
from liftgate.core.errors import NotEstimableError, SettingsError
from liftgate.estimation.contrast import arm_weights, contrast_sums
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.precision import wave_precision
from liftgate.evaluation.value import FEWEST_EFFECTIVE_ROWS, Valuation
from liftgate.experiment import CompressedLog
from liftgate.schema.features import Feature
from liftgate.schema.roles import ExtraColumns
from liftgate.schema.rows import find_column, require_column

# Smaller groups are too noisy to read, and could single people out.
FEWEST_PEOPLE = 30
_MOST_GROUPS = 24
_CELLS_FOR_QUARTILES = 100_000
_FEW = 5


@dataclass(frozen=True, eq=False)
class Breakdown:
    """A column's levels, few values or quartiles, and last its missing values."""

    feature: Feature
    # Where a number's groups end, and whether each holds one value.
    cuts: Floats
    exact: bool = True

    @classmethod
    def of(cls, feature: Feature, values: Floats, people: Floats, few: int = _FEW) -> "Breakdown":
        if feature.kind == "category":
            return cls(feature, np.zeros(0))
        step = len(values) // _CELLS_FOR_QUARTILES + 1
        distinct = np.unique(values[::step][~np.isnan(values[::step])])
        if len(distinct) <= few and np.isin(values[~np.isnan(values)], distinct).all():
            return cls(feature, distinct)
        return cls(
            feature, quantile_edges(values[::step], people[::step], even_quantiles(4)), False
        )

    @classmethod
    def of_context(cls, experiment: CompressedLog, column: str, few: int = _FEW) -> "Breakdown":
        schema = experiment.context_schema
        feature = schema.features[require_column(column, schema.names, "The data", "report.by")]
        return cls.of(feature, experiment.context(column), experiment.cells.count, few)

    def of_values(self, values: Floats) -> Integers:
        """Each value's place in `names`."""
        if self.feature.kind == "category":
            return np.nan_to_num(values, nan=len(self.feature.levels)).astype(np.int64)
        return bin_numbers(values, self.cuts)

    @property
    def names(self) -> list[str]:
        name, kind = self.feature.name, self.feature.kind
        shown = list(map(self._shown, self.cuts))
        if kind == "category":
            names = [f"{name} = {level}" for level in self.feature.levels]
        elif self.exact or not shown:
            names = [*(f"{name} = {value}" for value in shown), f"any other {name}"]
        else:
            between = (f"{low} < {name} ≤ {high}" for low, high in pairwise(shown))
            names = [f"{name} ≤ {shown[0]}", *between, f"{name} > {shown[-1]}"]
        return [*names, f"{name} is missing"]

    def _shown(self, cut: float) -> str:
        if self.feature.kind == "date":
            return str(np.datetime64(int(cut), "D"))
        if cut != round(cut) or abs(cut) >= 2**53:
            return f"{cut:,.6g}"
        return f"{cut:.0f}" if self.exact else f"{cut:,.0f}"

    @property
    def short_names(self) -> list[str]:
        return [name.removeprefix(f"{self.feature.name} = ") for name in self.names]


def gain_by_wave(valuation: Valuation) -> list[dict[str, Any]]:
    """Empty where there is only one wave. Very many are pooled into runs."""
    experiment = valuation.dr_scores.experiment
    present = np.flatnonzero(np.bincount(experiment.wave))
    runs = np.array_split(present, min(len(present), _MOST_GROUPS)) if len(present) > 1 else []
    return [
        {
            "wave": " to ".join(dict.fromkeys(experiment.waves[end] for end in (run[0], run[-1]))),
            **_gain(valuation.filter(np.isin(experiment.wave, run))),
        }
        for run in runs
    ]


def gain_by_group(valuation: Valuation, column: str) -> list[dict[str, Any]]:
    """Gains are per person of the group. The small groups of a category are pooled."""
    experiment, in_use = valuation.dr_scores.experiment, valuation.in_use
    groups = Breakdown.of_context(experiment, column)
    member, used = (
        groups.of_values(each.dr_scores.experiment.context(column)) for each in (valuation, in_use)
    )
    names = groups.short_names
    people = sum_by(member, experiment.cells.count, len(names))
    largest = np.sort(np.argsort(-people, kind="stable")[:_MOST_GROUPS])
    shown = largest[people[largest] >= FEWEST_PEOPLE]
    rows = {names[group]: [group] for group in shown}
    rows["all others"] = np.setdiff1d(np.arange(len(names)), shown).tolist()
    return [
        {
            "name": name,
            "assigned": in_use.filter(np.isin(used, members)).assigned,
            **_gain(valuation.filter(np.isin(member, members))),
        }
        for name, members in rows.items()
        if people[members].sum() >= FEWEST_PEOPLE and np.isin(used, members).any()
    ]


def _gain(valuation: Valuation) -> dict[str, Any]:
    try:
        gain = asdict(valuation.checked().gain_over_control)
    except NotEstimableError:
        gain = None
    return {"rows": valuation.dr_scores.experiment.rows, "gain": gain}


def effects_by_group(experiment: CompressedLog, column: str | None) -> pd.DataFrame:
    """No policy is involved, so every row counts."""
    if column is None:
        experiment, names = experiment.sample(), ["all"]
        member: Integers = np.zeros(len(experiment.cells), dtype=np.int64)
    else:
        experiment, names, member = _grouped(experiment, column)
    dr_scores, weights = DoublyRobustScores.doubly_robust(experiment), wave_precision(experiment)
    rows = []
    for group in np.unique(member):
        scores, own = dr_scores.filter(member == group), weights[member == group]
        for arm, name in enumerate(experiment.arms[1:], start=1):
            rows.append({"group": names[group], "arm": name, **_effect(scores, arm, own)})
    return pd.DataFrame(
        rows, columns=["group", "arm", "rows", "effect", "standard_error", "low", "high"]
    )


def _grouped(experiment: CompressedLog, column: str) -> tuple[CompressedLog, list[str], Integers]:
    data = experiment.settings
    later = [*data.treatment_columns, data.outcome, *experiment.outcomes]
    if find_column(column, later) is not None:
        raise SettingsError(
            f"{column!r} is not known until the arm is drawn, so its groups cannot be compared."
        )
    require_column(column, list(map(str, experiment.source_rows()[0])), "The frame", "named in by")
    experiment = experiment.carrying(ExtraColumns({column: None})).sample()
    groups = Breakdown.of_context(experiment, column, _MOST_GROUPS)
    return experiment, groups.short_names, groups.of_values(experiment.context(column))


def _effect(dr_scores: DoublyRobustScores, arm: int, weights: Floats) -> dict[str, float]:
    people = dr_scores.experiment
    effect = arm_weights(len(people.arms), arm)
    weights = weights * dr_scores.overlap(effect)
    if people.arm_units[[0, arm]].min() < FEWEST_EFFECTIVE_ROWS or not weights.any():
        return {"rows": people.rows}
    sums = contrast_sums(dr_scores, effect, cell_weights=weights)
    estimate = asdict(sums.contrast().estimate())
    return {"rows": sums.rows, "effect": estimate.pop("value"), **estimate}
