"""Does each arm hold the share that the design gave it?"""

import numpy as np
from scipy.special import bdtr, bdtrc, chdtrc

from liftgate.core.arrays import Flags, Floats
from liftgate.experiment.design import against_shares
from liftgate.validation.balance_test import FEWEST_IN_BLOCK, BalanceTest, tail
from liftgate.validation.criteria import Criterion, Figure, PValues, smallest
from liftgate.validation.units import Covariate, Units

# Below this expected count, the chi-square distribution's tail is too thin.
_FEWEST_EXPECTED = 50


def sample_ratio(units: Units, tests: list[BalanceTest]) -> Criterion:
    settings = units.experiment.settings
    declared = ~units.observed & ~np.isnan(units.probabilities).any(axis=1)
    figures = _each_block(units, declared)
    if declared.sum() > 1 or (declared.any() and units.experiment.audit.arms_on_disk):
        figures += _all_blocks(units.independent, declared)
    figures += smallest(figure for test in tests for figure in test.weight_totals())
    tested = bool(figures)
    if settings.cluster and (rows := units.rows_each) is not None:
        # Rows that went missing inside clusters leave the number of clusters as it was.
        figures += smallest(tests[0].test(tests[0].bins(Covariate("rows per cluster", rows))))
    return Criterion(
        "sample_ratio",
        [PValues(figures)],
        "Arm sizes agree with the design"
        if tested
        else "The shares are taken as observed, so there is no ratio to test",
        "Check that no rows were filtered out, and that data.propensity holds the probability of "
        "the arm each row got, among the arms in use."
        if settings.propensity
        else "Look for rows that were lost or filtered out after assignment. If the shares changed "
        "along the way, as in a ramp-up, name the column that holds the period in data.strata, "
        "and only with that set data.shares to `observed`. If they were the same throughout, "
        "declare them in data.shares. If groups were randomized, set data.cluster.",
    )


def _each_block(units: Units, declared: Flags) -> list[Figure]:
    blocks = np.flatnonzero(declared & (units.sizes.sum(axis=1) >= FEWEST_IN_BLOCK))
    if not len(blocks):
        return []
    sizes, shares = units.sizes[blocks], units.probabilities[blocks]
    # Somebody in an impossible arm is for other checks to name.
    possible = shares > 0
    sizes = sizes * possible
    people = sizes.sum(axis=1, keepdims=True)
    expected, arms = people * shares, possible.sum(axis=1)
    exact = 2 * np.minimum(
        bdtr(sizes, people.astype(np.int64), shares),
        bdtrc(sizes - 1, people.astype(np.int64), shares),
    )
    pearson = ((sizes - expected) ** 2 / np.maximum(expected, 1)).sum(axis=1)
    p_values = np.where(
        ((expected >= _FEWEST_EXPECTED) | ~possible).all(axis=1),
        chdtrc(np.maximum(arms - 1, 1), pearson),
        exact.min(axis=1) * np.where(arms > 2, arms, 1),
    )
    worst = int(np.argmin(p_values))
    complaint = _complaint(units, sizes[worst], expected[worst], units.place(blocks[worst]))
    return [Figure(min(p_values[worst] * len(blocks), 1.0), complaint)]


def _all_blocks(units: Units, declared: Flags) -> list[Figure]:
    """A small loss in every stratum shows only in their sum, which counts the rows on disk too."""
    shares = units.probabilities[declared]
    sums = against_shares(units.sizes[declared] * (shares > 0), shares)
    if units.unit is None and (on_disk := units.experiment.audit.arms_on_disk):
        sums += on_disk
    sizes, expected, variance = sums
    p_values = tail(sizes - expected, variance)
    return [Figure(min(p_values.min() * len(sizes), 1.0), _complaint(units, sizes, expected, ""))]


def _complaint(units: Units, sizes: Floats, expected: Floats, place: str) -> str:
    arm = int(np.argmax((sizes - expected) ** 2 / np.maximum(expected, 1e-9)))
    people = max(sizes.sum(), 1)
    return (
        f"{units.experiment.arms[arm]!r} has {sizes[arm]:,.0f} of {people:,.0f} {units.noun}"
        f"{place} ({sizes[arm] / people:.2%}), where the design gives {expected[arm]:,.0f} "
        f"({expected[arm] / people:.2%})"
    )
