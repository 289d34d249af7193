"""The checks that the outcomes are there, and have arrived."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import pdtr

from liftgate.core.arrays import Floats, Integers
from liftgate.core.groups import cross_sums
from liftgate.experiment.audit import FEW_BLANKS, FEW_BLANKS_SHARE, few_blanks
from liftgate.validation.criteria import Criterion, Figure, smallest
from liftgate.validation.log import Log
from liftgate.validation.sorting import sorted_by_outcome
from liftgate.validation.tables import numbered, tail
from liftgate.validation.totals import effective_rows
from liftgate.validation.units import FEWEST_NAMED, in_wave

# No season takes responses below this share of what they were, so they have yet to arrive.
_NOT_ARRIVED = 0.1
# A cooldown may leave out nearly all who would respond, so then only an emptier wave tells.
_NOT_ARRIVED_UNDER_COOLDOWN = 0.01
# Below this share they may be arriving still, which only data.outcome_window can settle.
_PARTLY_ARRIVED = 0.6
# A long log is sampled in runs of rows, and a few runs may all be of one kind of person.
_FEWEST_SAMPLED_ROWS = 5000


def missing_outcomes(log: Log) -> Criterion:
    audit, blank = log.experiment.audit, log.totals.lost.sum(axis=1)
    rows = blank + log.totals.rows_by_wave.sum(axis=1)
    figures, if_passed = [], "No outcome is blank"
    if zeros := audit.outcomes_set_to_zero:
        if_passed = f"{zeros:,} blank outcomes count as 0"
    if blank.any():
        if_passed = f"{blank.sum():,.0f} rows with a blank outcome are left out"
    if blank.any() and log.settings.missing_outcome is None:
        total = rows.sum()
        figures = [
            Figure(1, f"{name!r} is blank in {count:,} of {total:,.0f} rows ({count / total:.1%})")
            for name, count in audit.blank_outcomes.items()
            if count > few_blanks(total)
        ]
        # One wave may be exported with blanks for zeros. A wholly blank wave only drops out.
        allowed = np.maximum(2 * FEW_BLANKS_SHARE * rows, FEW_BLANKS)
        beyond_chance = (blank > allowed) & (tail(blank - allowed, allowed) * len(rows) < 1e-4)
        for wave in () if figures else np.flatnonzero(beyond_chance & (blank < rows)).tolist():
            complaint = f"the outcome is blank in {blank[wave]:,.0f} of {rows[wave]:,.0f} rows"
            figures.append(Figure(1, complaint + in_wave(log.experiment, wave, rows[wave])))
    return Criterion(
        if_passed,
        "If a blank means that nothing happened, as for those who bought nothing, set "
        "data.missing_outcome to `zero`: leaving them out would compare buyers alone. If the "
        "outcomes have yet to arrive, set data.time and data.outcome_window. Only if they were "
        "lost for reasons unrelated to the arm, set data.missing_outcome to `drop`.",
        faults=figures,
    )


@dataclass(frozen=True, eq=False)
class _Responses:
    """Periods × arms: the rows, and bounds on how many have an outcome other than 0. A cell of
    several amounts does not say exactly how many."""

    outcome: str
    rows: Floats
    least: Floats
    most: Floats
    # Words for the periods from one on, or None if they prove nothing.
    place: Callable[[int], str | None]

    def fall(self, share: float, among_last: int = 0) -> list[Figure]:
        """The test that responses did not suddenly fall below `share` of what they were, and stay
        so. With `among_last`, only a fall within so many last periods counts."""
        rows, least = self.rows, self.least
        if len(rows) < 2:
            return []
        # Cuts × arms. Rates are by arm, since periods may differ in their arms.
        rows_before, before = rows.cumsum(axis=0)[:-1], least.cumsum(axis=0)[:-1]
        rows_after = rows.sum(axis=0) - rows_before
        found = self.most.sum() - self.most.sum(axis=1).cumsum()[:-1]
        # A short start must not set the standard alone, nor a high season that has slowly ebbed.
        rates = np.maximum(before - 2 * np.sqrt(before), 0) / np.maximum(rows_before, 1)
        just_before = least[:-1].sum(axis=1) / np.maximum((rows[:-1] * rates).sum(axis=1), 1e-9)
        expected = (rows_after * rates).sum(axis=1) * np.minimum(just_before, 1)
        fell = (found < share * expected) & (rows_after.sum(axis=1) >= FEWEST_NAMED)
        fell[:-among_last] = False
        p_values = np.where(fell, pdtr(np.ceil(found.clip(min=0)), (1 + share) / 2 * expected), 1)
        cut = int(np.argmin(p_values))
        if not fell[cut] or (words := self.place(cut + 1)) is None:
            return []
        often = f"{found[cut] / expected[cut]:.0%} as often as before"
        complaint = f"{self.outcome!r} is other than 0 only {often}, {words}"
        return [Figure(min(p_values[cut] * len(p_values), 1.0), complaint)]

    def fall_in_control(self) -> list[Figure]:
        """A slighter fall counts only in control, because a treatment may have stopped working."""
        name, tables = self.outcome, (self.rows[:, :1], self.least[:, :1], self.most[:, :1])
        found = _Responses(name, *tables, self.place).fall(_PARTLY_ARRIVED, among_last=2)
        return [replace(test, complaint=f"in control, {test.complaint}") for test in found]


def late_outcomes(log: Log) -> Criterion:
    settings, experiment = log.settings, log.experiment
    by_wave = {name: _by_wave(log, name) for name in log.totals.responses}
    same_people = not experiment.audit.rows_with_certain_arm
    share = _NOT_ARRIVED if same_people else _NOT_ARRIVED_UNDER_COOLDOWN
    figures = [test for each in (*by_wave.values(), *_by_row(log)) for test in each.fall(share)]
    if same_people and settings.time and not settings.outcome_window:
        # Rows give the exact number of amounts, but have no weights.
        exact = [] if experiment.binary or experiment.design.logged.any() else _by_row(log, 7)
        for each in (by_wave[settings.outcome], *exact):
            figures += each.fall_in_control()
    young = log.experiment.audit.rows_too_young
    return Criterion(
        f"{young:,} rows are younger than data.outcome_window, and are left out"
        if young
        else "Nothing suggests that the latest outcomes have yet to arrive",
        "If these outcomes have yet to arrive, lengthen data.outcome_window, or set data.as_of to "
        "the day of the export."
        if settings.outcome_window
        else "These outcomes may not have arrived yet, and an arm that only speeds them up would "
        f"seem to gain. Set {'data.time, ' * (not settings.time)}data.outcome_window to the time "
        "that an outcome takes, such as 14d, and data.as_of to the day of the export unless that "
        "is today. Younger rows are then left out until they are ready.",
        tests=smallest(figures),
    )


def _by_wave(log: Log, outcome: str) -> _Responses:
    """Weighted, so that a policy which sends other people to an arm does not change its rate."""
    (weights, squares), waves = log.totals.weights_by_wave, log.experiment.waves
    least, most = log.totals.responses[outcome] * weights / np.maximum(squares, 1e-300)
    rows = effective_rows(weights, squares)
    return _Responses(outcome, rows, least, most, lambda n: f"from {waves[n]!r} on")


def _by_row(log: Log, days: int = 1) -> list[_Responses]:
    """By periods of so many days, or single ones in a log no longer than that. Without times, by
    files, or else by strata that follow each other in one file."""
    if (sample := log.experiment.row_sample) is None:
        return []
    known = ~np.isnan(sample.outcome)
    responded = (sample.outcome[known] != 0).astype(np.float64)
    period: Integers
    if sample.time is not None:
        age = (sample.time.max() // 1 - sample.time // 1).astype(np.int64)
        days = days if age.max() >= days else 1
        ages, period = numbered(age // days)
        period = len(ages) - 1 - period
        names = [f"in the last {days * (each + 1):,} days" for each in ages[::-1]]
    elif len(sample.files) > 1:
        period, names = sample.file, [f"from the file {file} on" for file in sample.files]
    else:
        period = np.append(0, np.cumsum(sample.block[1:] != sample.block[:-1]))
        names = ["in the log's last strata"] * len(log.experiment.strata)
    if not (known.any() and 0 < period.max() < len(names)):
        return []

    def place(first: int) -> str | None:
        is_fair = sample.complete or (period >= first).sum() >= _FEWEST_SAMPLED_ROWS
        if sample.time is None:
            # A log that is sorted or split by outcome ends in zeros too.
            is_fair &= sorted_by_outcome(responded)[period[known] < first].mean() < 0.5
        return names[first] if is_fair else None

    shape = (len(names), len(log.arms))
    rows, responses = (
        cross_sums(period[known], sample.arm[known], values, shape) for values in (None, responded)
    )
    return [_Responses(log.settings.outcome, rows, responses, responses, place)]
