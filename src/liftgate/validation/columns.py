"""The checks on the features' columns."""

import numpy as np

from liftgate.experiment import CompressedLog
from liftgate.schema.features import Feature
from liftgate.validation.criteria import Criterion, Figure, counted
from liftgate.validation.log import Log

_SAMPLED_CELLS = 100_000
# Whole numbers drawn independently tie about as often as they are neighbours; ids never tie.
_MOST_NEIGHBOURS_WITHOUT_A_TIE = 25
# In fewer rows, a category may well have a level for each, and a feature be empty by chance.
_FEWEST_ROWS = 100


def columns(log: Log) -> Criterion:
    names = log.experiment.schema.names
    absent = [name for name in log.settings.features if name not in names]
    return Criterion(
        f"The arm, the outcome and {len(names):,} features are present",
        "Check data.features, data.treatment and data.arms against the file.",
        faults=[
            counted(len(absent), f"features are absent: {', '.join(map(repr, absent))}"),
            Figure(len(log.arms) < 2, "there is no arm but control"),
        ],
        waivable=False,
    )


def types(log: Log) -> Criterion:
    schema, infinite = log.experiment.schema, log.totals.infinite.sum(axis=0)
    figures = [
        Figure(rows, f"{name!r} is infinite in {rows:,.0f} rows")
        for name, rows in zip(schema.names, infinite, strict=True)
    ]
    outcome = Figure(not np.isfinite(log.totals.outcome).all(), "an outcome is infinite")
    return Criterion(
        f"The outcome is {'binary' if log.experiment.binary else 'a number'}, and "
        f"categories make up {len(schema.categorical):,} of the features",
        "Correct these values, or list them in data.missing.",
        faults=[outcome, *figures],
        waivable=False,
    )


def missing_values(log: Log) -> Criterion:
    missing, rows = log.totals.missing.sum(axis=0), log.totals.rows.sum()
    figures = [
        Figure(gaps == rows, f"{name!r} is empty in every row")
        for name, gaps in zip(log.experiment.schema.names, missing, strict=True)
    ]
    return Criterion(
        f"Values are missing in {np.count_nonzero(missing):,} of the features, and none is empty",
        "Remove it from data.features: scoring refuses an empty feature.",
        faults=figures,
        waivable=False,
    )


def vanished_features(log: Log) -> Criterion:
    rows, missing = log.totals.rows_by_wave.sum(axis=1), log.totals.missing
    last = np.flatnonzero(rows)[-1]
    gone = (missing[last] == rows[last]) & (2 * missing[:last].sum(axis=0) < rows[:last].sum())
    figures = [
        Figure(1, f"{name!r} is empty in the latest wave, {log.experiment.waves[last]!r}", name)
        for name, is_gone in zip(log.experiment.schema.names, gone, strict=True)
        if is_gone and rows[last] >= _FEWEST_ROWS and not _is_scored(log.sample, last)
    ]
    return Criterion(
        "No feature has gone from the latest wave",
        "If its column was renamed, give it one name in all waves. If it is no longer collected, "
        "remove it from data.features: scoring refuses an empty feature.",
        faults=figures,
        by_feature=True,
    )


def _is_scored(sample: CompressedLog, wave: int) -> bool:
    """Whether liftgate decided the whole wave. It read every feature of that time, so an empty
    one was added later, and nobody can fill it into the ledger."""
    is_logged = sample.design.logged[sample.cells.design[sample.wave == wave]]
    return sample.settings.propensity is None and bool(is_logged.all())


def id_like_features(log: Log) -> Criterion:
    figures = [
        Figure(1, f"{each.name!r} looks like an id: people do not share its values", each.name)
        for place, each in enumerate(log.sample.schema.features)
        if _looks_like_id(log.sample, place, each)
    ]
    return Criterion(
        "No feature looks like an id",
        "Remove it from data.features, and name it in data.id.",
        faults=figures,
        by_feature=True,
    )


def _looks_like_id(sample: CompressedLog, place: int, feature: Feature) -> bool:
    if feature.kind == "category":
        return len(feature.levels) >= 0.9 * max(sample.rows, _FEWEST_ROWS)
    if feature.kind == "date" or len(sample.cells) < sample.rows:
        return False
    values = sample.cells.features[:_SAMPLED_CELLS, place]
    if (values != np.floor(values)).any() or np.isinf(values).any():
        return False
    gaps = np.diff(np.sort(values))
    return bool(gaps.all() and (gaps == 1).sum() > _MOST_NEIGHBOURS_WITHOUT_A_TIE)
