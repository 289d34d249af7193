"""Did the arms keep their shares from the first row to the last?

A ramp-up that the design does not know of turns a trend in the outcome into an effect. Time shows
it directly. Without it, files and row order do, unless the log was sorted by arm or by outcome.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, mix, sum_by
from liftgate.core.binning import bin_numbers, even_quantiles, quantile_edges
from liftgate.core.groups import distinct
from liftgate.experiment import RowSample
from liftgate.validation.criteria import Criterion, Figure, PValues, smallest
from liftgate.validation.log import Log
from liftgate.validation.tables import cross_sums, tail

_PERIODS = 20
_FEWEST_ROWS = 200
# The largest strata are tested one by one, and all others together.
_MOST_TESTED_ALONE = 50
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


def stable_shares(log: Log) -> Criterion:
    sample, tests = log.experiment.row_sample, []
    # Where each row has a probability of its own, the design already follows any ramp.
    if sample is not None and not np.isnan(log.experiment.design.probabilities).any():
        parts = (_OrderedRows(sample, rows, log.arms) for rows in _parts(sample, log))
        tests = smallest(test for part in parts for test in part.tests())
    return Criterion(
        [PValues(tests)],
        "Nothing shows a change in the arms' shares",
        "If the shares changed along the way, as in a ramp-up, a trend in the outcome would pass "
        "for an effect. Name a column that holds the period in data.strata, with data.shares set "
        "to `observed`, so that arms are compared within each period."
        + " If the log is only sorted, for example by another factor of the experiment, shuffle "
        "its rows, or name in data.time the column of when each arm was drawn."
        * (not log.settings.time),
    )


def _parts(sample: RowSample, log: Log) -> list[Integers]:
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


@dataclass(frozen=True, eq=False)
class _OrderedRows:
    """Some rows of the sample, in an order in which their arms may have been drawn."""

    sample: RowSample
    rows: Integers
    names: tuple[str, ...]

    def tests(self) -> Iterator[Figure]:
        sample, rows = self.sample, self.rows
        arm, file = sample.arm[rows], sample.file[rows]
        by_arm = _sorted_by_arm(arm)
        # Runs of consecutive rows from a sorted log are no fair sample of any day or file.
        if by_arm and not sample.complete:
            return
        if sample.time is not None:
            day = np.floor(sample.time[rows])
            some = day[:: len(day) // 10_000 + 1]
            edges = quantile_edges(some, np.ones(len(some)), even_quantiles(_PERIODS))
            yield from self._change(bin_numbers(day, edges), _MATERIAL_ODDS, _in_time(edges))
            if len(edges) < _PERIODS // 4 and (sample.time[rows] != day).any():
                # A ramp may hide within a few days. Arms may be sent at different hours, though,
                # so the hour is no better evidence than row order.
                order = np.lexsort((mix(rows.astype(np.uint64)), sample.time[rows]))
                yield from replace(self, rows=rows[order])._in_order("data.time")
            return
        if file[0] != file[-1]:
            kept = ~sorted_by_outcome(sample.outcome[rows])
            kept &= _in_mixed_files(arm, file) if by_arm else True
            part = replace(self, rows=rows[kept])
            yield from part._change(file[kept], _MATERIAL_ODDS, _in_files(sample.files))
        yield from self._in_order("the log")

    def _in_order(self, through: str) -> Iterator[Figure]:
        def describe(first: int, last: int) -> str:
            span = f"from {first / _PERIODS:.0%} to {(last + 1) / _PERIODS:.0%}"
            return f"{span} of the way through {through}"

        arm, outcome = self.sample.arm[self.rows], self.sample.outcome[self.rows]
        if _sorted_by_arm(arm):
            return
        period, kept = _periods(arm), ~sorted_by_outcome(outcome) & ~_in_lists_by_arm(arm)
        part = replace(self, rows=self.rows[kept])
        for test in part._change(period[kept], _MATERIAL_ODDS_BY_ROW, describe):
            harmless = test.value < 0.01 and _is_harmless(arm, period, outcome)
            yield replace(test, value=1.0) if harmless else test

    def _change(self, period: Integers, material: float, describe: Describe) -> Iterator[Figure]:
        """Mantel and Haenszel's test that each period, and all periods up to each, have the
        shares that their strata have overall."""
        arm, keys = self.sample.arm[self.rows], self.sample.block[self.rows]
        if len(arm) < _FEWEST_ROWS or period.min() == period.max():
            return
        block = np.unique(keys, return_inverse=True)[1] if np.ptp(keys) else np.zeros_like(arm)
        blocks, periods, arms = int(block.max()) + 1, int(period.max()) + 1, len(self.names)
        sizes, found = (
            np.vstack([table, table.cumsum(axis=0)])
            for table in (
                cross_sums(period, block, None, (periods, blocks)),
                cross_sums(period, arm, None, (periods, arms)),
            )
        )
        people = sizes[-1]
        shares = cross_sums(block, arm, None, (blocks, arms)) / people[:, None]
        excess = found - sizes @ shares
        variance = sizes * (people - sizes) / np.maximum(people - 1, 1) @ (shares * (1 - shares))
        # Peto's estimate of the log odds ratio is the excess over its variance.
        changed = (np.abs(excess) > np.log(material) * variance) & (variance > 1e-9)
        # With two arms, one's test mirrors the other's.
        changed[:, 0] &= arms > 2
        p_values = np.where(changed, tail(excess, variance), 1)
        # P-values underflow to 0, so among those the largest departure is named.
        size = changed * excess**2 / np.maximum(variance, 1e-9)
        span, worst = divmod(int(np.lexsort((-size.ravel(), p_values.ravel()))[0]), arms)
        inside, rows = found[span, worst], sizes[span].sum()
        complaint = (
            f"{self.names[worst]!r} has {inside / max(rows, 1):.1%} of the rows "
            f"{describe(span, span) if span < periods else describe(0, span - periods)}, but "
            f"{(found[-1, worst] - inside) / max(len(arm) - rows, 1):.1%} of the others"
        )
        yield Figure(min(p_values[span, worst] * len(found) * (arms - (arms == 2)), 1), complaint)


def _periods(rows: Integers) -> Integers:
    return np.arange(len(rows)) * _PERIODS // len(rows)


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


def _sorted_by_arm(arm: Integers) -> bool:
    """Whether the arm changes between neighbours far less often than its local shares imply."""
    arms = int(arm.max()) + 1
    sizes = cross_sums(_periods(arm), arm, None, (_PERIODS, arms))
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
