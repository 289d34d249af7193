"""Did the arms keep their shares from the first row to the last?

A ramp-up that the design does not know of turns a trend in the outcome into an effect. Time shows
it directly. Without it, files and row order do, unless the log was sorted by arm or by outcome.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from liftgate.core.arrays import Floats, Integers, mix, sum_by
from liftgate.core.binning import bin_numbers, even_quantiles, quantile_edges
from liftgate.core.groups import cross_sums, distinct
from liftgate.experiment import RowSample
from liftgate.validation import sorting
from liftgate.validation.criteria import Criterion, Figure, smallest
from liftgate.validation.log import Log
from liftgate.validation.sorting import STRETCHES
from liftgate.validation.tables import tail

_FEWEST_ROWS = 200
# The largest strata are tested one by one, and all others together.
_MOST_TESTED_ALONE = 50
# An arm's odds must change by this factor. Row order is the weakest evidence, since sorting by
# anything that the treatment moved changes them a little.
_MATERIAL_ODDS = 1.1
_MATERIAL_ODDS_BY_ROW = 1.4
# Nor is it held against a log whose effects it moves by this little, and this few standard errors.
# Real experiments are often sorted by site, and sites differ a little in their shares.
_HARMLESS_SHARE = 0.1
_HARMLESS_ERRORS = 1.5


def stable_shares(log: Log) -> Criterion:
    sample, tests = log.experiment.row_sample, []
    # Where each row has a probability of its own, the design already follows any ramp.
    if sample is not None and not np.isnan(log.experiment.design.probabilities).any():
        tests = smallest(t for rows in _parts(log, sample) for t in _tests(log, sample, rows))
    remedy = (
        "If the shares changed along the way, as in a ramp-up, a trend in the outcome would pass "
        "for an effect. Name a column that holds the period in data.strata, with data.shares set "
        "to `observed`, so that arms are compared within each period."
    )
    if not log.settings.time:
        remedy += (
            " If the log is only sorted, for example by another factor of the experiment, shuffle "
            "its rows, or name in data.time the column of when each arm was drawn."
        )
    return Criterion("Nothing shows a change in the arms' shares", remedy, tests=tests)


def _parts(log: Log, sample: RowSample) -> list[Integers]:
    """The rows of each large stratum and design, and those of all others together: in order, and
    with one row of each cluster, or of each person if nobody ever changes arms."""
    rows = np.arange(len(sample.block))
    if sample.unit is not None and (log.settings.cluster or log.keep_their_arm):
        first, unit = distinct(mix(sample.block) ^ sample.unit)
        if log.settings.cluster or (sample.arm == sample.arm[first][unit]).all():
            rows = np.sort(first)
    if not np.ptp(sample.block):
        return [rows] if len(rows) >= _FEWEST_ROWS else []
    _, block, sizes = np.unique(sample.block[rows], return_inverse=True, return_counts=True)
    alone = np.argsort(-sizes, kind="stable")[:_MOST_TESTED_ALONE]
    alone = alone[sizes[alone] >= _FEWEST_ROWS]
    parts = [*(rows[block == each] for each in alone), rows[~np.isin(block, alone)]]
    return [part for part in parts if len(part) >= _FEWEST_ROWS]


def _tests(log: Log, sample: RowSample, rows: Integers) -> Iterator[Figure]:
    """Of these rows, by each order in which their arms may have been drawn."""
    by_arm, through = sorting.sorted_by_arm(sample.arm[rows]), "the log"
    # Runs of consecutive rows from a sorted log are no fair sample of any day or file.
    if by_arm and not sample.complete:
        return
    if sample.time is not None:
        day = np.floor(sample.time[rows])
        some = day[:: len(day) // 10_000 + 1]
        edges = quantile_edges(some, np.ones(len(some)), even_quantiles(STRETCHES))
        ends = [str(end) for end in np.append(edges, day.max()).astype("datetime64[D]")]
        yield from _change(log, sample, rows, bin_numbers(day, edges), ends, _MATERIAL_ODDS)
        # A ramp may hide within a few days. Arms may be sent at different hours, though, so the
        # hour is no better evidence than row order.
        if len(edges) >= STRETCHES // 4 or (sample.time[rows] == day).all():
            return
        rows = rows[np.lexsort((mix(rows.astype(np.uint64)), sample.time[rows]))]
        by_arm, through = sorting.sorted_by_arm(sample.arm[rows]), "data.time"
    arm, file = sample.arm[rows], sample.file[rows]
    unsorted = ~sorting.sorted_by_outcome(sample.outcome[rows])
    if sample.time is None and file[0] != file[-1]:
        kept = unsorted & sorting.in_mixed_files(arm, file) if by_arm else unsorted
        ends = [f"the end of {name}" for name in sample.files]
        yield from _change(log, sample, rows[kept], file[kept], ends, _MATERIAL_ODDS)
    if not by_arm:
        kept, stretch = unsorted & ~sorting.in_lists_by_arm(arm), sorting.stretches(len(rows))
        ends = [f"{(n + 1) / STRETCHES:.0%} of the way through {through}" for n in range(STRETCHES)]
        for test in _change(log, sample, rows[kept], stretch[kept], ends, _MATERIAL_ODDS_BY_ROW):
            if test.value >= log.level or not _is_harmless(arm, stretch, sample.outcome[rows]):
                yield test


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
    log: Log, sample: RowSample, rows: Integers, period: Integers, ends: Sequence[str], odds: float
) -> Iterator[Figure]:
    """Mantel and Haenszel's test that each period, and all periods up to each, have the shares
    that their strata have overall. `ends` say where each period ends."""
    arm, keys = sample.arm[rows], sample.block[rows]
    if len(arm) < _FEWEST_ROWS or period.min() == period.max():
        return
    block = np.unique(keys, return_inverse=True)[1] if np.ptp(keys) else np.zeros_like(arm)
    blocks, periods, arms = int(block.max()) + 1, int(period.max()) + 1, len(log.arms)
    sizes = cross_sums(period, block, None, (periods, blocks))
    found = cross_sums(period, arm, None, (periods, arms))
    sizes, found = (np.vstack([table, table.cumsum(axis=0)]) for table in (sizes, found))
    people = sizes[-1]
    shares = cross_sums(block, arm, None, (blocks, arms)) / people[:, None]
    excess = found - sizes @ shares
    variance = sizes * (people - sizes) / np.maximum(people - 1, 1) @ (shares * (1 - shares))
    # Peto's estimate of the log odds ratio is the excess over its variance.
    changed = (np.abs(excess) > np.log(odds) * variance) & (variance > 1e-9)
    # With two arms, one's test mirrors the other's.
    changed[:, 0] &= arms > 2
    p_values = np.where(changed, tail(excess, variance), 1)
    # P-values underflow to 0, so among those the largest departure is named.
    size = changed * excess**2 / np.maximum(variance, 1e-9)
    span, worst = divmod(int(np.lexsort((-size.ravel(), p_values.ravel()))[0]), arms)
    inside, of_all = found[span, worst], sizes[span].sum()
    start = f" after {ends[span - 1]}," if 0 < span < periods else ""
    complaint = (
        f"{log.arms[worst]!r} has {inside / max(of_all, 1):.1%} of the rows{start} up to "
        f"{ends[span % periods]}, but "
        f"{(found[-1, worst] - inside) / max(len(arm) - of_all, 1):.1%} of the others"
    )
    yield Figure(min(p_values[span, worst] * len(found) * (arms - (arms == 2)), 1), complaint)
