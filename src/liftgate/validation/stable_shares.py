"""Did the arms keep their shares from the first row to the last?

A ramp-up that the design does not know of turns a trend in the outcome into an effect. Time shows
it directly. Files and row order show it too, unless the log was sorted by arm or by outcome.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, mix, sum_by
from liftgate.core.binning import bin_numbers, even_quantiles, quantile_edges
from liftgate.experiment import Experiment
from liftgate.validation.balance_test import tail
from liftgate.validation.criteria import Criterion, Figure, PValues, smallest
from liftgate.validation.cross_tables import cross_sums

_PERIODS = 20
_FEWEST_ROWS = 200
# A ramp may hide within the days of a log this short.
_FEW_DAYS = 3
# An arm's odds must change by this factor. Row order is the weakest evidence, since sorting by
# anything that the treatment moved changes them a little.
_MATERIAL_ODDS = 1.1
_MATERIAL_ODDS_BY_ROW = 1.4
# Nor is it held against a log whose effects it moves by this little, and this few standard errors.
_HARMLESS_SHARE = 0.1
_HARMLESS_ERRORS = 1.5
# A run is sorted, not drawn, once chance would have ended it this many times.
_CHANCES_MISSED = 30
# A log is sorted by arm if the arm changes less than this often, relative to a draw.
_SORTED_CHANGES = 0.7

# Words for the rows from one period to another, both included.
Describe = Callable[[int, int], str]


def stable_shares(experiment: Experiment) -> Criterion:
    large, rest = _blocks(experiment)
    tests = [figure for rows in large for figure in _tests(experiment, rows)]
    # Small strata are tested as one, unless they merely differ from each other in their shares.
    if len(rest) >= _FEWEST_ROWS and (within := _trend_within_blocks(experiment, rest)) < 1:
        tests += [replace(test, value=max(test.value, within)) for test in _tests(experiment, rest)]
    figures = smallest(tests)
    return Criterion(
        "stable_shares",
        [PValues(figures)],
        "Time, files and row order show no change in the arms' shares"
        if figures
        else "Nothing shows the order in which arms were drawn",
        "If the shares changed along the way, as in a ramp-up, a trend in the outcome would pass "
        "for an effect. Name a column that holds the period in data.strata, with data.shares set "
        "to `observed`, so that arms are compared within each period.",
    )


def _blocks(experiment: Experiment) -> tuple[list[Integers], Integers]:
    """The sampled rows of each large stratum and design, and those of all others together: in
    order, with one row of each unit."""
    sample = experiment.row_sample
    # Where each row has a probability of its own, the design already follows any ramp.
    if sample is None or experiment.cells.logged_propensity is not None:
        return [], np.zeros(0, dtype=np.intp)
    rows = np.arange(len(sample.block))
    if experiment.settings.cluster and sample.unit is not None:
        rows = np.sort(np.unique(mix(sample.block) ^ sample.unit, return_index=True)[1])
    order = rows[np.argsort(sample.block[rows], kind="stable")]
    lengths = _runs(np.diff(sample.block[order]) != 0)
    large = lengths >= _FEWEST_ROWS
    spans = zip(lengths.cumsum()[large], lengths[large], strict=True)
    rest = np.sort(order[np.repeat(~large, lengths)[: len(order)]])
    return [order[stop - length : stop] for stop, length in spans], rest


def _trend_within_blocks(experiment: Experiment, rows: Integers) -> float:
    """The p-value of Mantel's test that, within strata, no arm comes later than the others."""
    sample = experiment.row_sample
    assert sample is not None
    when = (
        np.arange(len(rows)) * _PERIODS // len(rows) if sample.time is None else sample.time[rows]
    )
    block = np.unique(sample.block[rows], return_inverse=True)[1]
    people = np.bincount(block)
    late = when - (sum_by(block, when.astype(np.float64)) / people)[block]
    if np.abs(late).max() < 1e-6:
        return 1.0
    late /= np.abs(late).max()
    arm, arms = sample.arm[rows], len(experiment.arms)
    shares = cross_sums(block, arm, None, (len(people), arms)) / people[:, None]
    variance = sum_by(block, late**2) * people / np.maximum(people - 1, 1) @ (shares * (1 - shares))
    return min(float(tail(sum_by(arm, late, arms), variance).min()) * arms, 1.0)


def _tests(experiment: Experiment, rows: Integers) -> Iterator[Figure]:
    sample, names = experiment.row_sample, experiment.arms
    assert sample is not None
    arm, file = sample.arm[rows], sample.file[rows]
    position = np.arange(len(rows)) * _PERIODS // len(rows)
    by_arm = _sorted_by_arm(arm, position)
    # Runs of consecutive rows from a sorted log are no fair sample of any day or file.
    if by_arm and not sample.complete:
        return
    if sample.time is not None:
        day = np.floor(sample.time[rows])
        step = len(day) // 10_000 + 1
        edges = quantile_edges(day[::step], np.ones(len(day[::step])), even_quantiles(_PERIODS))
        yield from _change(arm, bin_numbers(day, edges), names, _MATERIAL_ODDS, _in_time(edges))
    drawn = ~sorted_by_outcome(sample.outcome[rows])
    if file[0] != file[-1]:
        kept = drawn & _in_mixed_files(arm, file) if by_arm else drawn
        yield from _change(arm[kept], file[kept], names, _MATERIAL_ODDS, _in_files(sample.files))
    if not by_arm:
        yield from _in_order(arm, sample.outcome[rows], drawn, names, "the log")
    # Arms may be sent at different hours, so the hour is no better evidence than row order.
    if sample.time is not None and 0 < np.ptp(sample.time[rows]) < _FEW_DAYS:
        order = np.argsort(sample.time[rows], kind="stable")
        arm, outcome = arm[order], sample.outcome[rows][order]
        if not _sorted_by_arm(arm, position):
            yield from _in_order(arm, outcome, ~sorted_by_outcome(outcome), names, "data.time")


def _in_order(
    arm: Integers, outcome: Floats, drawn: Flags, names: tuple[str, ...], through: str
) -> Iterator[Figure]:
    def describe(first: int, last: int) -> str:
        span = f"from {first / _PERIODS:.0%} to {(last + 1) / _PERIODS:.0%}"
        return f"{span} of the way through {through}"

    position = np.arange(len(arm)) * _PERIODS // len(arm)
    kept = drawn & ~_in_lists_by_arm(arm)
    for test in _change(arm[kept], position[kept], names, _MATERIAL_ODDS_BY_ROW, describe):
        harmless = test.value < 0.01 and _is_harmless(arm, position, outcome)
        yield replace(test, value=1.0) if harmless else test


def _is_harmless(arm: Integers, period: Integers, outcome: Floats) -> bool:
    """Whether comparing within periods would leave every arm's effect much as it is."""
    known = ~np.isnan(outcome)
    for treated in np.unique(arm[known & (arm > 0)]):
        pair = known & ((arm == 0) | (arm == treated))
        given, values = (arm[pair] > 0).astype(np.float64), outcome[pair]
        shares = sum_by(period[pair], given) / np.maximum(np.bincount(period[pair]), 1)
        pooled, within = given - given.mean(), given - shares[period[pair]]
        if not within.any():
            return False
        effect, error = pooled @ values / (pooled @ pooled), values.std() / np.sqrt(pooled @ pooled)
        bias = abs(effect - within @ values / (within @ within))
        if bias > min(_HARMLESS_SHARE * abs(effect), _HARMLESS_ERRORS * error):
            return False
    return True


def _change(
    arm: Integers, period: Integers, names: tuple[str, ...], material: float, describe: Describe
) -> list[Figure]:
    """The test that each period, and all periods up to each, have the shares of the rest."""
    if len(arm) < _FEWEST_ROWS or period.min() == period.max():
        return []
    periods, arms = int(period.max()) + 1, len(names)
    sizes = np.bincount(period.astype(np.intp) * arms + arm, minlength=periods * arms)
    sizes = sizes.reshape(periods, arms)
    inside = np.vstack([sizes, sizes.cumsum(axis=0)]).astype(np.float64)
    outside, shares = sizes.sum(axis=0) - inside, sizes.sum(axis=0) / len(arm)
    people, others = inside.sum(axis=1, keepdims=True), outside.sum(axis=1, keepdims=True)
    variance = shares * (1 - shares) * people * others / (len(arm) - 1)
    odds = (inside + 0.5) / (people - inside + 0.5) * (others - outside + 0.5) / (outside + 0.5)
    changed = (np.abs(np.log(odds)) > np.log(material)) & (variance > 0)
    p_values = np.where(changed, tail(inside - people * shares, variance), 1)
    # P-values underflow to 0, so among those the largest departure is named. With two arms, one's
    # test mirrors the other's.
    first = 1 if arms == 2 else 0
    size = (inside - people * shares) ** 2 / np.maximum(variance, 1e-9)
    worst = np.lexsort((-size[:, first:].ravel(), p_values[:, first:].ravel()))[0]
    span, column = divmod(int(worst), arms - first)
    at = (span, first + column)
    words = describe(span, span) if span < periods else describe(0, span - periods)
    complaint = (
        f"{names[at[1]]!r} has {inside[at] / max(people[span, 0], 1):.1%} of the rows {words}, "
        f"but {outside[at] / max(others[span, 0], 1):.1%} of the others"
    )
    return [Figure(min(p_values[at] * p_values[:, first:].size, 1.0), complaint)]


def _in_time(edges: Floats) -> Describe:
    def describe(first: int, last: int) -> str:
        days = edges.astype("datetime64[D]")
        ends = [f"after {days[first - 1]}"] if first else []
        return " and ".join(ends + ([f"up to {days[last]}"] if last < len(days) else []))

    return describe


def _in_files(files: tuple[str, ...]) -> Describe:
    return lambda first, last: f"in {'' if first == last else 'the files up to '}{files[last]}"


def _runs(ends: Flags) -> Integers:
    """The length of each run, given whether one ends between each two neighbours."""
    return np.diff(np.concatenate([[0], np.flatnonzero(ends) + 1, [len(ends) + 1]]))


def sorted_by_outcome(outcome: Floats) -> Flags:
    """Rows in a stretch where the outcome never falls, or never rises, for too long."""
    outcome = np.nan_to_num(outcome, nan=-np.inf)
    some = outcome[:: len(outcome) // 5000 + 1]
    chance = (1 - ((np.unique(some, return_counts=True)[1] / len(some)) ** 2).sum()) / 2
    found = np.zeros(len(outcome), dtype=bool)
    for ends in (outcome[1:] < outcome[:-1], outcome[1:] > outcome[:-1]):
        lengths = _runs(ends)
        found |= np.repeat(lengths * chance > _CHANCES_MISSED, lengths)
    return found


def _sorted_by_arm(arm: Integers, position: Integers) -> bool:
    """Whether the arm changes between neighbours far less often than its local shares imply."""
    arms = int(arm.max()) + 1
    sizes = np.bincount(position * arms + arm, minlength=_PERIODS * arms).reshape(_PERIODS, arms)
    people = sizes.sum(axis=1)
    expected = (people - (sizes**2).sum(axis=1) / people).sum()
    changes = np.count_nonzero(arm[1:] != arm[:-1])
    return bool(changes < max(_SORTED_CHANGES * expected, 2 * arms))


def _in_lists_by_arm(arm: Integers) -> Flags:
    """Rows of a part that is sorted by arm: one overlong run of an arm, next to another's."""
    lengths = _runs(arm[1:] != arm[:-1])
    shares = np.bincount(arm) / len(arm)
    long = lengths * (1 - shares[arm[lengths.cumsum() - 1]]) > _CHANCES_MISSED
    beside_long = np.append(long[1:], False) | np.append(False, long[:-1])
    return np.repeat(long & beside_long, lengths)


def _in_mixed_files(arm: Integers, file: Integers) -> Flags:
    """In a log sorted by arm, the rows of files that each hold a whole sample. One file for each
    arm holds none, nor do the parts into which one sorted list was cut."""
    cuts = np.flatnonzero(file[1:] != file[:-1])
    if (arm[cuts] == arm[cuts + 1]).mean() > 0.5:
        return np.zeros(len(arm), dtype=bool)
    changes = (arm[1:] != arm[:-1]) & (file[1:] == file[:-1])
    return np.isin(file, file[1:][changes])
