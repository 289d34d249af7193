"""The checks that arms were assigned as the design says, and stayed comparable."""

import numpy as np

from liftgate.core.progress import track
from liftgate.validation.balance_test import BalanceTest
from liftgate.validation.criteria import Criterion, Figure, PValues, smallest
from liftgate.validation.overlap import overlap
from liftgate.validation.sample_ratio import sample_ratio
from liftgate.validation.units import Covariate, Units


def randomization_criteria(units: Units) -> dict[str, Criterion]:
    tests, names = BalanceTest.every_view(units), units.experiment.schema.names
    imbalance, shut_out = [], []
    for place, name in enumerate(track(names, "Testing balance", len(names))):
        binned = [
            (test, test.bins(each)) for test in tests for each in test.units.covariates(place)
        ]
        imbalance += smallest((found for test, bins in binned for found in test.test(bins)), name)
        shut_out += smallest(found for test, bins in binned for found in test.shortfall(bins))
    criteria = [
        sample_ratio(units, tests),
        Criterion(
            "balance",
            [PValues(imbalance)],
            "No feature, and no feature's missingness, differs between arms"
            if names
            else "There are no features to compare",
            "Remove from data.features anything measured after treatment. "
            + (
                "Where people keep their arm, that is anything measured after their first wave. "
                if units.keep_their_arm
                else ""
            )
            + "If the chances of the arms varied by design, set data.strata or data.propensity; "
            "if groups were randomized, set data.cluster. Otherwise this is not a randomized "
            "experiment.",
            by_feature=True,
        ),
        _attrition(units, tests),
        overlap(units, tests, shut_out),
    ]
    return {criterion.name: criterion for criterion in criteria}


def _attrition(units: Units, tests: list[BalanceTest]) -> Criterion:
    experiment = units.experiment
    figures, if_passed = _absences(tests[-1]), "No outcome is missing"
    if (lost := experiment.lost) is not None:
        missing = np.bincount(lost.arm, lost.count, len(experiment.arms))
        given = missing + experiment.arm_rows
        rates = np.where(given > 0, missing / np.maximum(given, 1), np.nan)
        blank = [repr(name) for name, rows in experiment.audit.blank_outcomes.items() if rows]
        complaint = f"the outcome {' or '.join(blank)} is missing for " + " but ".join(
            f"{missing[arm]:,.0f} of {given[arm]:,.0f} ({rates[arm]:.1%}) in "
            f"{experiment.arms[arm]!r}"
            for arm in (np.nanargmax(rates), np.nanargmin(rates))
        )
        found = [each for test in tests for each in test.test(test.bins(test.units.share_lost()))]
        figures += [Figure(worst.value, complaint + worst.place) for worst in smallest(found)]
        if_passed = f"{missing.sum():,.0f} rows without an outcome are left out, evenly across arms"
    return Criterion(
        "attrition",
        [PValues(figures)],
        if_passed,
        "Those who remain may not be comparable. Recover the outcomes and rows. Where no record "
        "means no response, keep the row and set data.missing_outcome to `zero`.",
    )


def _absences(test: BalanceTest) -> list[Figure]:
    """Units that keep their arm must stay in the log equally long in every arm. Where arms are
    drawn again, each wave is an experiment of its own, whoever is absent from it."""
    units = test.units
    if not units.over_waves or (rows := units.rows_each) is None:
        return []
    arms = units.experiment.arms
    people = np.bincount(units.arm, units.count, len(arms))
    totals = np.bincount(units.arm, units.count * rows, len(arms))
    means = np.where(people > 0, totals / np.maximum(people, 1), np.nan)
    complaint = f"later rows are absent by arm: {units.noun} keep their arm, and have " + (
        " but ".join(
            f"{means[arm]:.3g} rows each in {arms[arm]!r}"
            for arm in (np.nanargmin(means), np.nanargmax(means))
        )
    )
    found = smallest(test.test(test.bins(Covariate("rows", rows))))
    return [Figure(worst.value, complaint) for worst in found]
