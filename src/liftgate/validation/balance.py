"""The checks that the arms hold comparable people."""

import numpy as np

from liftgate.core.arrays import Features, Floats, sum_by
from liftgate.validation.covariates import Covariate
from liftgate.validation.criteria import Criterion, Figure, bonferroni, smallest
from liftgate.validation.log import Log
from liftgate.validation.units import Units, joined

# The prognostic score is fitted on this many entries, and on the best of the features.
_FITTED_ENTRIES = 50_000
_MOST_PREDICTORS = 50
# A bin's mean outcome is shrunk as if it had this many more people with a residual of 0.
_PRIOR_PEOPLE = 20


def balance(log: Log) -> Criterion:
    features, names = bonferroni(log.imbalance), log.experiment.schema.names
    # A feature that fails by itself needs no second complaint.
    failed = {test.feature for test in features if test.value < log.level}
    others = [name for name in names if name not in failed and f"balance:{name}" not in log.waive]
    return Criterion(
        "No feature, and no feature's missingness, differs between arms"
        if names
        else "There are no features to compare",
        "Remove from data.features anything measured after treatment. "
        + "Where people keep their arm, that is anything measured after their first wave. "
        * log.keep_their_arm
        + "If the chances of the arms varied by design, set data.strata or data.propensity; if "
        "groups were randomized, set data.cluster. Otherwise this is not a randomized experiment.",
        tests=[*features, *_prognostic_balance(log, others)],
        by_feature=True,
    )


def _prognostic_balance(log: Log, names: list[str]) -> list[Figure]:
    """The test that the arms agree in the outcome that these features predict.

    Covariate adjustment subtracts that difference from every effect. A treatment that moves several
    features a little passes each one's own test, and adjustment would turn it into a gain.
    """
    comparison, units = log.comparisons[-1], log.comparisons[-1].units
    predictors = [(name, each) for name in names for each in comparison.features[name]]
    residual, people = _residuals(units)
    if not (predictors and residual.any()):
        return []
    # Cross-fitted, since a score that has seen a unit's outcome knows something of its arm.
    half = units.average(joined(units.experiment, "bucket") % 2) > 0.5
    score = np.zeros(len(half), dtype=np.float32)
    for scored in (half, ~half):
        fit = _additive_fit([b for _, b in predictors], residual, people * ~scored[: len(people)])
        rows = np.flatnonzero(scored)
        score[rows] = sum(terms.take(predictors[n][1].codes[rows]) for n, terms in fit.items())
    leading = list(dict.fromkeys(repr(predictors[n][0]) for n in fit))[:3]
    label = f"the outcome that the features predict (chiefly {', '.join(leading)})"
    return comparison.balance(Covariate.of_mean(label, score, units.count))[:1]


def _additive_fit(
    predictors: list[Covariate], target: Floats, people: Floats
) -> dict[int, Features]:
    """By the position of each of the best predictors, the best first: its term for each bin."""
    codes, means, explained = [bins.codes[: len(people)] for bins in predictors], [], []
    for code, bins in zip(codes, predictors, strict=True):
        sums = sum_by(code, people * target, bins.size)
        means.append(sums / (sum_by(code, people, bins.size) + _PRIOR_PEOPLE))
        explained.append(sums @ means[-1])
    best = np.argsort(explained, kind="stable")[::-1][:_MOST_PREDICTORS]
    columns = np.column_stack([means[n][codes[n]] for n in best])
    weighted = columns.T * people
    slopes = np.linalg.lstsq(weighted @ columns, weighted @ target, rcond=1e-6)[0]
    return {n: (slope * means[n]).astype(np.float32) for n, slope in zip(best, slopes, strict=True)}


def _residuals(units: Units) -> tuple[Floats, Floats]:
    """For the first entries, the outcome less the mean of its block and arm, which keeps the
    treatment's effect out of the score; and the people behind it."""
    sample, some = units.experiment, slice(_FITTED_ENTRIES)
    outcome = (joined(sample, "mean") - sample.outcome_mean) / sample.outcome_spread
    outcome[len(sample.cells) :] = np.nan
    outcome = units.average(outcome)[some].astype(np.float64)
    known = np.isfinite(outcome)
    people, outcome = units.count[some] * known, np.where(known, outcome, 0)
    group = units.block[some].astype(np.intp) * len(sample.arms) + units.arm[some]
    means = sum_by(group, people * outcome) / np.maximum(sum_by(group, people), 1)
    return known * (outcome - means[group]), people


def attrition(log: Log) -> Criterion:
    figures, if_passed = _absences(log), "No outcome is missing"
    if (missing := log.totals.lost.sum(axis=0)).any():
        given = missing + log.totals.rows
        rates = np.where(given > 0, missing / np.maximum(given, 1), np.nan)
        blank = [repr(name) for name, rows in log.experiment.audit.blank_outcomes.items() if rows]
        complaint = f"the outcome {' or '.join(blank)} is missing for " + " but ".join(
            f"{missing[arm]:,.0f} of {given[arm]:,.0f} ({rates[arm]:.1%}) in {log.arms[arm]!r}"
            for arm in (np.nanargmax(rates), np.nanargmin(rates))
        )
        lost = np.arange(len(joined(log.sample, "arm"))) >= len(log.sample.cells)
        tests = smallest(
            figure
            for each in log.comparisons
            for figure in each.balance_of("missing outcomes", each.units.average(lost))
        )
        figures += [Figure(worst.value, complaint + worst.place) for worst in tests]
        if_passed = f"{missing.sum():,.0f} rows without an outcome are left out, evenly across arms"
    return Criterion(
        if_passed,
        "Those who remain may not be comparable. Recover the outcomes and rows. Where no record "
        "means no response, keep the row and set data.missing_outcome to `zero`.",
        tests=bonferroni(figures),
    )


def _absences(log: Log) -> list[Figure]:
    """Units that keep their arm must stay in the log equally long in every arm. Where arms are
    drawn again, each wave is an experiment of its own, whoever is absent from it."""
    comparison, units = log.comparisons[-1], log.comparisons[-1].units
    # A cooldown takes away the next rows of those who were treated, by design.
    by_design = log.experiment.audit.rows_with_certain_arm
    if by_design or not log.keep_their_arm or (rows := units.rows_each) is None:
        return []
    people = units.sizes.sum(axis=0)
    means = sum_by(units.arm, units.count * rows, len(people)) / np.where(people, people, np.nan)
    complaint = f"later rows are absent by arm: {units.noun} keep their arm, and have " + (
        " but ".join(
            f"{means[arm]:.3g} rows each in {log.arms[arm]!r}"
            for arm in (np.nanargmin(means), np.nanargmax(means))
        )
    )
    tests = smallest(comparison.balance_of("rows", rows))
    return [Figure(worst.value, complaint) for worst in tests]
