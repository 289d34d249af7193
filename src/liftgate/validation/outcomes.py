"""The checks that the outcomes are there, and have arrived."""

from collections.abc import Callable

import numpy as np
from scipy.special import pdtr

from liftgate.core.arrays import Floats, Integers
from liftgate.experiment import RowSample
from liftgate.validation.criteria import Bounded, Criterion, Figure, PValues, smallest
from liftgate.validation.log import Log
from liftgate.validation.stable_shares import sorted_by_outcome
from liftgate.validation.tables import cross_sums, numbered, tail
from liftgate.validation.units import FEWEST_NAMED, in_wave

# So few blank outcomes are left out unasked, since they can move an estimate but little.
_FEW_BLANKS_SHARE = 0.05
_FEW_BLANKS = 10
# No season takes responses below this share of what they were, so they have yet to arrive.
_NOT_ARRIVED = 0.1
# Below this share they may be arriving still, which only data.outcome_window can settle.
_PARTLY_ARRIVED = 0.6
# A long log is sampled in runs of rows, and a few runs may all be of one kind of person.
_FEWEST_SAMPLED_ROWS = 5000


def few_blanks(rows: float) -> float:
    """The most blank outcomes that are left out unasked."""
    return max(_FEW_BLANKS_SHARE * rows, _FEW_BLANKS)


def missing_outcomes(log: Log) -> Criterion:
    audit, blank = log.experiment.audit, log.totals.lost.sum(axis=1)
    rows = blank + log.totals.by_wave.rows.sum(axis=1)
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
        allowed = np.maximum(2 * _FEW_BLANKS_SHARE * rows, _FEW_BLANKS)
        beyond_chance = (blank > allowed) & (tail(blank - allowed, allowed) * len(rows) < 1e-4)
        for wave in () if figures else np.flatnonzero(beyond_chance & (blank < rows)).tolist():
            complaint = f"the outcome is blank in {blank[wave]:,.0f} of {rows[wave]:,.0f} rows"
            figures.append(Figure(1, complaint + in_wave(log.experiment, wave, rows[wave])))
    return Criterion(
        [Bounded(figures)],
        if_passed,
        "If a blank means that nothing happened, as for those who bought nothing, set "
        "data.missing_outcome to `zero`: leaving them out would compare buyers alone. If the "
        "outcomes have yet to arrive, set data.time and data.outcome_window. Only if they were "
        "lost for reasons unrelated to the arm, set data.missing_outcome to `drop`.",
    )


def late_outcomes(log: Log) -> Criterion:
    settings, sums, waves = log.settings, log.totals.by_wave, log.experiment.waves
    # Weighted, so that a policy which sends other people to an arm does not change its rate.
    rows, worth = sums.effective_rows, sums.weights / np.maximum(sums.squares, 1e-300)
    responses = {name: worth * weighted for name, weighted in log.totals.responses.items()}
    figures = _late_rows(log, log.experiment.row_sample) if log.experiment.row_sample else []
    for name, found in responses.items():
        figures += _fall(rows, found, name, lambda wave: f"from {waves[wave]!r} on")
    # A cooldown leaves other people out of each wave, which changes the rate too.
    same_people = not log.experiment.audit.rows_with_certain_arm
    if settings.time and not settings.outcome_window and same_people:
        # Only in control, because a treatment may simply have stopped working.
        figures += _fall(
            rows[:, :1],
            responses[settings.outcome][:, :1],
            settings.outcome,
            lambda wave: f"in {log.arms[0]!r} from {waves[wave]!r} on",
            _PARTLY_ARRIVED,
            among_last=2,
        )
    young = log.experiment.audit.rows_too_young
    return Criterion(
        [PValues(smallest(figures))],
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
    )


def _late_rows(log: Log, sample: RowSample) -> list[Figure]:
    """The test on days; or else on files, or on strata that follow each other in one file."""
    known = ~np.isnan(sample.outcome)
    responded = (sample.outcome[known] != 0).astype(np.float64)
    period: Integers
    if sample.time is not None:
        days, period = numbered((sample.time // 1 - sample.time.min() // 1).astype(np.int64))
        names = [f"in the last {days[-1] - day + 1:,} days" for day in days]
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
    return _fall(rows, responses, log.settings.outcome, place)


def _fall(
    rows: Floats,
    responses: Floats,
    outcome: str,
    place: Callable[[int], str | None],
    share: float = _NOT_ARRIVED,
    among_last: int = 0,
) -> list[Figure]:
    """The test that responses did not suddenly fall below `share` of what they were, and stay so.

    The tables are periods × arms. `place` gives words for the periods from one on, or None if they
    prove nothing. With `among_last`, only a fall within so many last periods counts.
    """
    if len(rows) < 2:
        return []
    # Cuts × arms. Rates are by arm, since periods may differ in their arms.
    rows_before, before = rows.cumsum(axis=0)[:-1], responses.cumsum(axis=0)[:-1]
    rows_after, found = rows.sum(axis=0) - rows_before, responses.sum() - before.sum(axis=1)
    # A short start must not set the standard alone, nor a high season that has slowly ebbed.
    rates = np.maximum(before - 2 * np.sqrt(before), 0) / np.maximum(rows_before, 1)
    just_before = responses[:-1].sum(axis=1) / np.maximum((rows[:-1] * rates).sum(axis=1), 1e-9)
    expected = (rows_after * rates).sum(axis=1) * np.minimum(just_before, 1)
    fell = (found < share * expected) & (rows_after.sum(axis=1) >= FEWEST_NAMED)
    fell[:-among_last] = False
    p_values = np.where(fell, pdtr(np.ceil(found.clip(min=0)), (1 + share) / 2 * expected), 1)
    cut = int(np.argmin(p_values))
    if not fell[cut] or (words := place(cut + 1)) is None:
        return []
    complaint = (
        f"{outcome!r} is other than 0 only {found[cut] / expected[cut]:.0%} as often as before, "
        f"{words}"
    )
    return [Figure(min(p_values[cut] * len(p_values), 1.0), complaint)]
