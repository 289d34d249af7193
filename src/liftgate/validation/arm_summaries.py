"""Each arm's size, mean and plain effect."""

from dataclasses import replace

import numpy as np

from liftgate.compression.moments import pool_outcome
from liftgate.core.estimate import Estimate
from liftgate.core.groups import members
from liftgate.estimation.effects import AverageEffects
from liftgate.experiment import CompressedLog
from liftgate.validation.log import Log
from liftgate.validation.result import ArmSummary, UniformPolicy
from liftgate.validation.tables import numbered
from liftgate.validation.totals import effective_rows

# The mean of fewer rows gives somebody's outcome away.
_FEWEST_IN_MEAN = 3


def _can_weight(log: Log) -> bool:
    totals = log.totals
    unknown = log.experiment.audit.rows_without_probabilities or totals.impossible
    return not (unknown or totals.forbidden.any()) and bool(np.isfinite(totals.outcome).all())


def _by_design(sample: CompressedLog) -> CompressedLog:
    """The fewest cells that give the same figures for arms: one per design row and arm."""
    cells = sample.cells
    if cells.unit is not None or cells.logged_propensity is not None:
        return sample
    keys, group = numbered(cells.design.astype(np.int64) * len(sample.arms) + cells.arm)
    _, count, mean, squares = pool_outcome(group, len(keys), cells.mean, cells.count, cells.squares)
    pooled = replace(cells.take(members(group, len(keys))), count=count, mean=mean, squares=squares)
    return replace(sample, cells=pooled)


def summarise_arms(log: Log) -> dict[str, ArmSummary]:
    totals, rows, can_weight = log.totals, log.totals.rows, _can_weight(log)
    weighted = means = totals.outcome / np.maximum(rows, 1)
    effects: list[Estimate | None] = [None] * len(rows)
    if can_weight:
        average = AverageEffects(_by_design(log.sample))
        effects, weighted = average.estimates, average.means
        weighted = np.where(np.isnan(weighted), means, weighted)
    shown = (rows >= _FEWEST_IN_MEAN) & np.isfinite(means)
    effective = effective_rows(*totals.weights_by_wave.sum(axis=1))
    return {
        name: ArmSummary(
            rows=int(rows[arm]),
            share=float(rows[arm] / rows.sum()),
            mean=float(means[arm]) if shown[arm] else None,
            weighted_mean=float(weighted[arm]) if shown[arm] else None,
            effect=effects[arm] if shown[arm] and shown[0] else None,
            effective_rows=float(effective[arm]) if can_weight else None,
            missing_outcomes=int(totals.lost[:, arm].sum()),
        )
        for arm, name in enumerate(log.arms)
    }


def effective_sample_size(log: Log) -> float | None:
    """Kish's effective sample size, over all arms."""
    sums = log.totals.weights_by_wave.sum(axis=(1, 2))
    return float(effective_rows(*sums)) if _can_weight(log) else None


def uniform_policy(log: Log) -> UniformPolicy | None:
    if not (_can_weight(log) and np.isnan(log.experiment.design.probabilities).all()):
        return None
    totals, total = log.totals, float(log.totals.weighted_outcome.sum())
    return UniformPolicy(
        inverse_propensity=total / len(log.arms) / float(totals.rows.sum()),
        self_normalised=total / float(totals.weights_by_wave[0].sum()),
    )
