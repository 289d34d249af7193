"""The checks that arms were drawn as the design says."""

import numpy as np
from scipy.special import chdtrc

from liftgate.core.arrays import Floats, sum_by
from liftgate.core.errors import NotEstimableError
from liftgate.experiment import CompressedLog
from liftgate.validation.criteria import Criterion, Figure, bonferroni, counted, smallest
from liftgate.validation.log import Log
from liftgate.validation.tables import tail
from liftgate.validation.totals import is_declared
from liftgate.validation.units import Units, in_wave

# Below this expected count, the chi-square distribution's tail is too thin.
_FEWEST_EXPECTED = 50
# An arm whose weights stand for a smaller share of everybody, or of some group, was impossible for
# the rest. A smaller shortfall is for `sample_ratio`, which can be waived.
_LEAST_REACH = 0.9
_LEAST_REACH_IN_GROUP = 0.5
# People whose arm was this likely are compared with nobody, unless there are enough of them to
# expect somebody in another arm. A group as small as the remainder moves no estimate.
_NEARLY_CERTAIN = 0.995

_WHICH_PROBABILITY = (
    "data.propensity must hold the probability of the arm that the row got, not the probability "
    "of treatment. If the column holds the latter, put 1 minus it in the control rows. If an arm "
    "was added or closed along the way, name the time in data.time or the wave in data.strata."
)


def sample_ratio(log: Log) -> Criterion:
    """Sample ratio mismatch (SRM)."""
    figures = [
        *_against_shares(log),
        *_reach_of_arms(log),
        *_calibration(log.comparisons[-1].units),
    ]
    if_passed = "The shares are taken as observed, so there is no ratio to test"
    if figures:
        if_passed = "Arm sizes agree with the design"
    if log.settings.cluster and (rows := log.units.rows_each) is not None:
        # Rows that went missing inside clusters leave the number of clusters as it was.
        figures += smallest(log.comparisons[0].balance_of("rows per cluster", rows))
    return Criterion(
        if_passed,
        f"{_WHICH_PROBABILITY} Otherwise look for rows that were filtered out after the draw."
        if log.settings.propensity
        else "Analyse by intention to treat: data.treatment must hold the arm that was drawn, not "
        "what people received, and no row may be filtered out after the draw. Only if both hold, "
        "check the design. If the shares changed along the way, as in a ramp-up, name the column "
        "of the period in data.strata, and only with that set data.shares to `observed`. If they "
        "were the same throughout, declare the planned ones in data.shares. If groups were "
        "randomized, set data.cluster.",
        tests=bonferroni(figures),
    )


def _against_shares(log: Log) -> list[Figure]:
    """Pearson's test in each large row of the design, and a test of each arm in each wave and over
    all. A small loss in every stratum shows only in their sum."""
    totals, declared = log.totals, is_declared(log.experiment)
    shares = log.experiment.design.probabilities[declared]
    found = totals.draws[declared] * (shares > 0)
    expected = found.sum(axis=1, keepdims=True) * shares
    if not expected.any():
        return []
    figures, several = [], np.count_nonzero(totals.expected.any(axis=1)) > 1
    if several:
        p_values = tail(totals.found - totals.expected, totals.variance)
        wave = int(np.argmin(p_values.min(axis=1)))
        place = in_wave(log.experiment, wave, totals.found[wave].sum())
        complaint = _mismatch(log, totals.found[wave], totals.expected[wave], place)
        figures.append(Figure(p_values.min() * p_values.size, complaint))
    large = np.flatnonzero(((expected >= _FEWEST_EXPECTED) | (shares == 0)).all(axis=1))
    if len(large):
        pearson = ((found - expected) ** 2 / np.maximum(expected, 1)).sum(axis=1)
        p_values = chdtrc(np.maximum((shares > 0).sum(axis=1) - 1, 1), pearson)[large]
        row = large[np.argmin(p_values)]
        place = " among rows with the same probabilities" * (len(shares) > 1)
        complaint = _mismatch(log, found[row], expected[row], place)
        figures.append(Figure(p_values.min() * len(large), complaint))
    if len(shares) > 1 or not len(large):
        p_values = tail((found - expected).sum(axis=0), (expected * (1 - shares)).sum(axis=0))
        complaint = _mismatch(log, found.sum(axis=0), expected.sum(axis=0), "")
        figures.append(Figure(p_values.min() * len(p_values), complaint))
    return figures


def _mismatch(log: Log, found: Floats, expected: Floats, place: str) -> str:
    arm = int(np.argmax((found - expected) ** 2 / np.maximum(expected, 1e-9)))
    people = max(found.sum(), 1)
    return (
        f"{log.arms[arm]!r} has {found[arm]:,.0f} of {people:,.0f} {log.units.noun}{place} "
        f"({found[arm] / people:.2%}), where the design gives {expected[arm]:,.0f} "
        f"({expected[arm] / people:.2%})"
    )


def _reach_of_arms(log: Log, below: float = np.inf) -> list[Figure]:
    return smallest(test for each in log.comparisons for test in each.reach(None, below))


def _calibration(units: Units) -> list[Figure]:
    """Where two arms were open, one logged probability gives both. The test that people got the
    likelier arm as often as they say, in bands of a tenth and overall."""
    between_two = np.isnan(units.probabilities).sum(axis=1) == 2
    chosen = between_two.take(units.block) & (units.propensity != 0.5)
    if not chosen.any():
        return []
    count, taken = units.count[chosen], units.propensity[chosen]
    likelier = np.maximum(taken, 1 - taken)
    band = (10 * likelier).round(9).astype(np.intp)
    people, found, expected, variance = (
        np.append(sum_by(band, count * each), (count * each).sum())
        for each in (1.0, taken > 0.5, likelier, likelier * (1 - likelier))
    )
    p_values = tail(found - expected, variance)
    worst = np.argmin(np.where(people > 0, p_values, np.inf))
    complaint = (
        f"by the logged probabilities, {expected[worst] / people[worst]:.1%} of some "
        f"{people[worst]:,.0f} {units.noun} should have got the likelier of their two arms, but "
        f"{found[worst] / people[worst]:.1%} did"
    )
    return [Figure(p_values[worst] * np.count_nonzero(people), complaint)]


def overlap(log: Log) -> Criterion:
    """An arm that the design closes for some people is no fault: each contrast uses the rows where
    both of its arms were open. One that is closed to people for whom it should be open is."""
    is_open = log.experiment.design.probabilities != 0
    apart = [
        Figure(1, f"nobody had a chance of both {name!r} and {log.arms[0]!r}")
        for name, beside in zip(log.arms[1:], (is_open & is_open[:, :1]).T[1:], strict=True)
        if not beside.any()
    ]
    shut_out = smallest(
        test
        for name in log.experiment.schema.names
        for each in log.comparisons
        for covariate in each.features[name]
        for test in each.reach(covariate, _LEAST_REACH_IN_GROUP)
    )
    short = _reach_of_arms(log, _LEAST_REACH)
    return Criterion(
        "Nothing suggests that an open arm was impossible for anybody",
        "An arm cannot be valued for people who could not get it. "
        + (
            f"{_WHICH_PROBABILITY} If a rule kept some people from an arm, name its column in "
            "data.eligible."
            if log.settings.propensity
            else "Leave it out with data.arms, or add a wave in which it is drawn against control."
        ),
        faults=[*apart, *_nearly_certain(log.units)],
        tests=bonferroni([*short, *shut_out]),
        waivable=False,
    )


def require_overlap(experiment: CompressedLog) -> None:
    """Refuse an experiment whose logged probabilities fail `overlap`."""
    if not np.isnan(experiment.design.probabilities).any():
        return
    log = Log(experiment)
    criterion = overlap(log)
    if faults := criterion.failures(log.level):
        raise NotEstimableError(
            f"Not estimable: the check overlap fails, since {faults[0].complaint}. "
            f"{criterion.remedy}"
        )


def _nearly_certain(units: Units) -> list[Figure]:
    had_choice = (np.isnan(units.probabilities).sum(axis=1) > 1).take(units.block)
    sure = had_choice & (units.propensity > _NEARLY_CERTAIN)
    people = units.count[sure].sum()
    elsewhere = units.count[sure] @ (1 / units.propensity[sure] - 1)
    if elsewhere >= 1 or people < (1 - _NEARLY_CERTAIN) * units.count.sum():
        return []
    complaint = (
        f"{people:,.0f} {units.noun} were all but certain to get their arm, with a logged "
        f"probability above {_NEARLY_CERTAIN}, so nobody like them is in another"
    )
    return [Figure(1, complaint)]


def eligibility(log: Log) -> Criterion:
    figures = [
        Figure(rows, f"{rows:,.0f} rows got {arm!r} although data.eligible forbids it")
        for arm, rows in zip(log.arms, log.totals.forbidden, strict=True)
    ]
    if_passed = "Nobody got an arm that data.eligible forbids"
    if blank := log.experiment.audit.rows_without_eligibility:
        if_passed += f"; {blank:,} rows have a blank there, which means not eligible"
    return Criterion(
        if_passed if log.settings.eligible else "data.eligible is not set",
        "data.eligible must name columns that the draw obeyed, as they were at the time; a blank "
        "means not eligible. If the experiment had no such rule, move it to policy.eligible, "
        "which binds only the decisions.",
        faults=figures,
        waivable=False,
    )


def probabilities(log: Log) -> Criterion:
    audit = log.experiment.audit
    unlogged = "rows were assigned by a policy that logged no probabilities"
    if files := audit.files_without_probabilities:
        unlogged += f" (in {', '.join(files[:3])})"
    faults = [
        counted(audit.rows_without_probabilities, unlogged),
        counted(log.totals.impossible, "rows got an arm whose probability is not in (0, 1]"),
    ]
    return Criterion(
        "The probability of every row's arm is known",
        "A policy's own choices are confounded with the features, so they cannot be learned from. "
        "Take those rows out of the data, and score with `liftgate score --explore auto`.",
        faults=faults,
        waivable=False,
    )
