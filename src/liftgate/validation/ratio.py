"""Does each arm hold the share that the design gave it?"""

import numpy as np
from scipy.special import bdtr, bdtrc, chdtrc

from liftgate.arrays import Flags, Floats
from liftgate.validation.bins import Bins
from liftgate.validation.comparison import FEWEST_IN_BLOCK, Comparison, smallest, tail
from liftgate.validation.rule import Family, Figure, Rule
from liftgate.validation.trials import Trials

# Below this expected count, the chi-square distribution's tail is too thin.
_FEWEST_EXPECTED = 50


def sample_ratio(trials: Trials, comparison: Comparison) -> Rule:
    declared = ~trials.observed & ~np.isnan(trials.probabilities).any(axis=1)
    figures = _each_block(trials, declared)
    if declared.sum() > 1:
        figures += _all_blocks(trials, declared)
    figures += smallest(figure for figure, _ in weight_totals(trials, comparison))
    tested = bool(figures)
    if trials.experiment.settings.cluster and (sizes := trials.size_column()):
        # Rows that went missing inside clusters leave the number of clusters as it was.
        figures += smallest(comparison.test(comparison.bins(sizes)))
    return Rule(
        "sample_ratio",
        [Family(figures, "sample_ratio")],
        "Arm sizes agree with the design"
        if tested
        else "The shares are taken as observed, so there is no ratio to test",
        "Check that data.propensity holds the probability of the arm each row got, among the "
        "arms in use, and that no rows were filtered out."
        if trials.experiment.settings.propensity
        else "Look for rows that were lost or filtered out after assignment. If the design was "
        "different, declare it in data.shares, or use `shares: observed`; set data.strata if the "
        "shares changed between waves, and data.cluster if groups were randomized.",
    )


def weight_totals(trials: Trials, comparison: Comparison) -> list[tuple[Figure, float]]:
    """Where probabilities were logged, each arm's weights must add up to all the people. Gives
    each arm's test, and the share of the people that its weights stand for."""
    weighted = comparison.weighted
    if weighted is None or not np.isnan(trials.probabilities).any():
        return []
    everybody = Bins(np.zeros(len(trials.arm), dtype=np.uint8), 1, "", None)
    people, totals, typical = weighted.tally(everybody)
    p_values = tail(totals - people, people * (typical - 1), typical)[:, 0]
    return [
        (
            Figure(
                p_value,
                f"weighted by the logged probabilities, {arm!r} stands for {reach:.1%} of the "
                f"{trials.noun} instead of 100%",
            ),
            reach,
        )
        for arm, p_value, reach in zip(weighted.names, p_values, totals[:, 0] / people, strict=True)
    ]


def _each_block(trials: Trials, declared: Flags) -> list[Figure]:
    blocks = np.flatnonzero(declared & (trials.sizes.sum(axis=1) >= FEWEST_IN_BLOCK))
    if not len(blocks):
        return []
    sizes, shares = trials.sizes[blocks], trials.probabilities[blocks]
    people = sizes.sum(axis=1, keepdims=True)
    expected, arms = people * shares, sizes.shape[1]
    exact = 2 * np.minimum(
        bdtr(sizes, people.astype(np.int64), shares),
        bdtrc(sizes - 1, people.astype(np.int64), shares),
    )
    pearson = ((sizes - expected) ** 2 / np.maximum(expected, 1)).sum(axis=1)
    p_values = np.where(
        expected.min(axis=1) >= _FEWEST_EXPECTED,
        chdtrc(arms - 1, pearson),
        exact.min(axis=1) * (arms if arms > 2 else 1),
    )
    worst = int(np.argmin(p_values))
    complaint = _complaint(trials, sizes[worst], expected[worst], trials.place(blocks[worst]))
    return [Figure(min(p_values[worst] * len(blocks), 1.0), complaint)]


def _all_blocks(trials: Trials, declared: Flags) -> list[Figure]:
    """A small loss in every stratum shows only in their sum."""
    counted = declared[trials.block] & trials.fresh
    shares = trials.probabilities[declared]
    people = np.bincount(trials.block, trials.count * counted)[declared]
    sizes = np.bincount(trials.arm, trials.count * counted, shares.shape[1]).astype(np.float64)
    expected = people @ shares
    p_values = tail(sizes - expected, people @ (shares * (1 - shares)))
    return [Figure(min(p_values.min() * len(sizes), 1.0), _complaint(trials, sizes, expected, ""))]


def _complaint(trials: Trials, sizes: Floats, expected: Floats, place: str) -> str:
    arm = int(np.argmax((sizes - expected) ** 2 / np.maximum(expected, 1e-9)))
    people = sizes.sum()
    return (
        f"{trials.experiment.arms[arm]!r} has {sizes[arm]:,.0f} of {people:,.0f} {trials.noun}"
        f"{place} ({sizes[arm] / people:.2%}), where the design gives {expected[arm]:,.0f} "
        f"({expected[arm] / people:.2%})"
    )
