"""A policy's gain by wave and by the groups of a column, and each arm's effect by group."""

from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from liftgate.core.arrays import Flags, Floats, Integers, sum_by
from liftgate.core.binning import bin_numbers, even_quantiles, quantile_edges
from liftgate.core.errors import NotEstimableError, SettingsError
from liftgate.decision import Allocation
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.precision import wave_precision
from liftgate.evaluation.value import FEWEST_EFFECTIVE_ROWS, Valuation, control_for_all, gain_sums
from liftgate.experiment import Experiment
from liftgate.schema.features import Feature
from liftgate.schema.roles import ExtraColumns
from liftgate.schema.rows import find_column, require_column

# Smaller groups are too noisy to read, and could single people out.
FEWEST_PEOPLE = 30
_MOST_GROUPS = 24
_CELLS_FOR_QUARTILES = 100_000
_FEW_VALUES = 5
_ERRORS = ("standard_error", "low", "high")


def wave_runs(experiment: Experiment) -> list[range]:
    """The waves that hold anybody, in order of time. Very many are pooled into runs."""
    present = np.flatnonzero(np.bincount(experiment.wave))
    runs = np.array_split(present, min(len(present), _MOST_GROUPS))
    return [range(run[0], run[-1] + 1) for run in runs]


def in_waves(experiment: Experiment, waves: range) -> Flags:
    return (experiment.wave >= waves.start) & (experiment.wave < waves.stop)


def gain_by_wave(valuation: Valuation) -> list[dict[str, Any]]:
    """Empty where there is only one wave."""
    experiment = valuation.dr_scores.experiment
    runs = wave_runs(experiment)
    return [
        {
            "wave": " to ".join(dict.fromkeys(experiment.waves[end] for end in (run[0], run[-1]))),
            **_gain(valuation.filter(in_waves(experiment, run))),
        }
        for run in runs
        if runs[1:]
    ]


def gain_by_group(valuation: Valuation, column: str) -> list[dict[str, Any]]:
    """Gains are per person of the group. The small groups of a category are pooled."""
    experiment, in_use = valuation.dr_scores.experiment, valuation.in_use
    schema = experiment.context_schema
    feature = schema.features[require_column(column, schema.names, "The data", "report.by")]
    cuts = quartile_cuts(feature, experiment.context(column), experiment.cells.count)
    names = group_names(feature, *cuts)
    member, used = (
        group_of(feature, each.dr_scores.experiment.context(column), cuts[0])
        for each in (valuation, in_use)
    )
    people = sum_by(member, experiment.cells.count, len(names))
    largest = np.sort(np.argsort(-people, kind="stable")[:_MOST_GROUPS])
    shown = largest[people[largest] >= FEWEST_PEOPLE]
    groups = {names[group]: [group] for group in shown}
    groups["all others"] = np.setdiff1d(np.arange(len(names)), shown).tolist()
    return [
        {
            "name": name.removeprefix(f"{feature.name} = "),
            "assigned": in_use.filter(np.isin(used, members)).assigned,
            **_gain(valuation.filter(np.isin(member, members))),
        }
        for name, members in groups.items()
        if people[members].sum() >= FEWEST_PEOPLE and np.isin(used, members).any()
    ]


def _gain(valuation: Valuation) -> dict[str, Any]:
    try:
        gain = asdict(valuation.checked().gain_over_control)
    except NotEstimableError:
        gain = None
    return {"rows": valuation.dr_scores.experiment.rows, "gain": gain}


def effects_by_group(experiment: Experiment, column: str | None) -> pd.DataFrame:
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
    return pd.DataFrame(rows, columns=["group", "arm", "rows", "effect", *_ERRORS])


def _grouped(experiment: Experiment, column: str) -> tuple[Experiment, list[str], Integers]:
    data = experiment.settings
    if (
        find_column(column, [*data.treatment_columns, data.outcome, *experiment.outcomes])
        is not None
    ):
        raise SettingsError(
            f"{column!r} is not known until the arm is drawn, so its groups cannot be compared."
        )
    require_column(column, list(map(str, experiment.source_rows()[0])), "The frame", "named in by")
    experiment = experiment.carrying(ExtraColumns({column: None})).sample()
    schema, values = experiment.context_schema, experiment.context(column)
    feature = schema.features[require_column(column, schema.names, "The data", "by")]
    cuts, exact = quartile_cuts(feature, values, experiment.cells.count, _MOST_GROUPS)
    names = [name.removeprefix(f"{feature.name} = ") for name in group_names(feature, cuts, exact)]
    return experiment, names, group_of(feature, values, cuts)


def _effect(dr_scores: DoublyRobustScores, arm: int, weights: Floats) -> dict[str, float]:
    people = dr_scores.experiment
    if people.arm_units[[0, arm]].min() < FEWEST_EFFECTIVE_ROWS:
        return {"rows": people.rows}
    treated = Allocation(np.eye(1, len(people.arms), arm))
    sums = gain_sums(dr_scores, treated, control_for_all(people), None, weights)
    if not sums.rows:
        return {"rows": people.rows}
    estimate = asdict(sums.contrast().estimate())
    return {"rows": sums.rows, "effect": estimate.pop("value"), **estimate}


def quartile_cuts(
    feature: Feature, values: Floats, people: Floats, few_values: int = _FEW_VALUES
) -> tuple[Floats, bool]:
    """Where a number's groups end, and whether each holds one value. A category has none."""
    if feature.kind == "category":
        return np.zeros(0), True
    step = len(values) // _CELLS_FOR_QUARTILES + 1
    distinct = np.unique(values[::step][~np.isnan(values[::step])])
    if len(distinct) <= few_values and np.isin(values[~np.isnan(values)], distinct).all():
        return distinct, True
    return quantile_edges(values[::step], people[::step], even_quantiles(4)), False


def group_of(feature: Feature, values: Floats, cuts: Floats) -> Integers:
    """Each value's place in `group_names`."""
    if feature.kind == "category":
        return np.nan_to_num(values, nan=len(feature.levels)).astype(np.int64)
    return bin_numbers(values, cuts)


def group_names(feature: Feature, cuts: Floats, exact: bool) -> list[str]:
    """The levels or ranges of a feature, and last its missing values."""
    name = feature.name
    shown = [
        str(np.datetime64(int(cut), "D")) if feature.kind == "date" else f"{cut:,.6g}"
        for cut in cuts
    ]
    if feature.kind == "category":
        names = [f"{name} = {level}" for level in feature.levels]
    elif exact or not shown:
        names = [*(f"{name} = {value}" for value in shown), f"any other {name}"]
    else:
        between = (f"{low} < {name} ≤ {high}" for low, high in pairwise(shown))
        names = [f"{name} ≤ {shown[0]}", *between, f"{name} > {shown[-1]}"]
    return [*names, f"{name} is missing"]
