"""The checks that arms were assigned as the design says."""

import numpy as np

from liftgate.experiment import Experiment
from liftgate.progress import track
from liftgate.validation.comparison import Comparison, smallest
from liftgate.validation.ratio import sample_ratio, weight_totals
from liftgate.validation.rule import Family, Figure, Rule
from liftgate.validation.trials import Trials

# An arm whose weights stand for fewer of the people than this was impossible for the rest.
_LEAST_REACH = 0.9


def randomization_rules(trials: Trials) -> list[Rule]:
    experiment, comparison = trials.experiment, Comparison(trials)
    imbalance, shut_out = [], []
    names = experiment.schema.names
    for place, name in enumerate(track(names, "Testing balance", len(names))):
        columns = [comparison.bins(column) for column in trials.feature_columns(place)]
        imbalance += smallest((test for bins in columns for test in comparison.test(bins)), name)
        if weighted := comparison.weighted:
            shut_out += smallest(test for bins in columns for test in weighted.shortfall(bins))
    return [
        sample_ratio(trials, comparison),
        Rule(
            "balance",
            [Family(imbalance, "balance")],
            "No feature, and no feature's missingness, differs between arms",
            "Remove from data.features anything measured after treatment. If the chances of the "
            "arms varied by design, set data.strata or data.propensity; if groups were "
            "randomized, set data.cluster. Otherwise this is not a randomized experiment.",
            by_feature=True,
        ),
        _attrition(experiment, trials, comparison),
        _overlap(trials, comparison, shut_out),
    ]


def _attrition(experiment: Experiment, trials: Trials, comparison: Comparison) -> Rule:
    figures, if_passed = [], "No outcome is missing"
    if (lost := experiment.lost) is not None:
        missing = np.bincount(lost.arm, lost.count, len(experiment.arms))
        given = missing + experiment.arm_rows
        rates = np.where(given > 0, missing / np.maximum(given, 1), np.nan)
        complaint = "the outcome is missing for " + " but ".join(
            f"{missing[arm]:,.0f} of {given[arm]:,.0f} ({rates[arm]:.1%}) in "
            f"{experiment.arms[arm]!r}"
            for arm in (np.nanargmax(rates), np.nanargmin(rates))
        )
        tests = smallest(comparison.test(comparison.bins(trials.lost_column())))
        figures = [Figure(test.value, complaint) for test in tests]
        if_passed = f"{missing.sum():,.0f} rows without an outcome are left out, evenly across arms"
    return Rule(
        "attrition",
        [Family(figures, "attrition")],
        if_passed,
        "Those who remain may not be comparable. Recover the outcomes, or fill in 0 where no "
        "record means no response.",
    )


def _overlap(trials: Trials, comparison: Comparison, shut_out: list[Figure]) -> Rule:
    short_arms = smallest(
        Figure(figure.value if reach < _LEAST_REACH else 1.0, figure.complaint)
        for figure, reach in weight_totals(trials, comparison)
    )
    return Rule(
        "overlap",
        [Family([*_absent_arms(trials), *short_arms, *smallest(shut_out)], "overlap")],
        "Nothing suggests that an arm was impossible for anybody",
        "An arm cannot be valued for people who could not get it. Keep the arms that everybody "
        "could get with data.arms, or the latest waves with data.recent_strata, or log a wave "
        "with `liftgate score --explore`.",
        waivable=False,
    )


def _absent_arms(trials: Trials) -> list[Figure]:
    """The largest block in which an arm had no chance."""
    shut_out = (trials.probabilities == 0) * trials.sizes.sum(axis=1, keepdims=True)
    if not shut_out.any():
        return []
    block, arm = np.unravel_index(np.argmax(shut_out), shut_out.shape)
    complaint = (
        f"{shut_out[block, arm]:,.0f} {trials.noun}{trials.place(int(block))} had no chance of "
        f"{trials.experiment.arms[arm]!r}"
    )
    return [Figure(0.0, complaint)]
