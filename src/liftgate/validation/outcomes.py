"""The checks that outcomes are there, have arrived, and are not among the features."""

import numpy as np
from scipy.special import pdtr

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.experiment import Experiment
from liftgate.validation.balance_test import tail
from liftgate.validation.criteria import Bounded, Criterion, Figure, PValues, smallest
from liftgate.validation.cross_tables import cross_sums, numbered
from liftgate.validation.stable_shares import sorted_by_outcome
from liftgate.validation.units import FEWEST_NAMED, in_wave

_FEW_BLANKS_SHARE = 0.05
_FEW_BLANKS = 10
# Outcomes have not arrived where responses are under the first share of the usual number, and
# significantly under the second.
_NOT_ARRIVED = 0.1
_CLEARLY_BELOW = 0.5
# A long log is sampled in runs of rows, and a few runs may all be of one kind of person.
_FEWEST_SAMPLED_ROWS = 5000

_LEAK_SAMPLE_CELLS = 1 << 18
_LEAK_CELLS_PER_SIDE = 1500
# A feature gives the outcome away if it leaves this share of the disorder that chance would.
_LEAK_DISORDER = 0.02
_FEWEST_EXPECTED_REVERSALS = 20


def few_blanks(rows: float) -> float:
    """The most blank outcomes that are left out unasked."""
    return max(_FEW_BLANKS_SHARE * rows, _FEW_BLANKS)


def missing_outcomes(experiment: Experiment) -> Criterion:
    setting, lost = experiment.settings.missing_outcome, experiment.lost
    figures, if_passed = [], "No outcome is blank"
    if zeros := experiment.audit.outcomes_set_to_zero:
        if_passed = f"{zeros:,} blank outcomes count as 0"
    if lost is not None:
        if_passed = f"{lost.count.sum():,.0f} rows with a blank outcome are left out"
    if lost is not None and setting is None:
        rows = experiment.rows + lost.count.sum()
        figures = [
            Figure(
                blank / few_blanks(rows),
                f"{name!r} is blank in {blank:,} of {rows:,.0f} rows ({blank / rows:.1%})",
            )
            for name, blank in experiment.audit.blank_outcomes.items()
        ]
        if all(figure.value <= 1 for figure in figures):
            figures += _blank_wave(experiment)
    return Criterion(
        "missing_outcomes",
        [Bounded(figures, most=1)],
        if_passed,
        "If a blank means that nothing happened, as for those who bought nothing, set "
        "data.missing_outcome to `zero`: leaving them out would compare buyers alone. If the "
        "outcomes have yet to arrive, set data.time and data.outcome_window. Only if they were "
        "lost for reasons unrelated to the arm, set data.missing_outcome to `drop`.",
    )


def _blank_wave(experiment: Experiment) -> list[Figure]:
    """One wave may be exported with blanks for zeros. A wholly blank wave only drops out."""
    lost, waves = experiment.lost, len(experiment.waves)
    assert lost is not None
    blank = sum_by(lost.wave, lost.count, waves)
    known = sum_by(experiment.wave, experiment.cells.count, waves)
    allowed = np.maximum(2 * _FEW_BLANKS_SHARE * (blank + known), _FEW_BLANKS)
    beyond_chance = tail(blank - allowed, allowed) * waves < 1e-4
    excess = np.where(beyond_chance & (known > 0), blank / allowed, 0)
    wave = int(np.argmax(excess))
    rows = blank[wave] + known[wave]
    complaint = f"the outcome is blank in {blank[wave]:,.0f} of {rows:,.0f} rows"
    return [Figure(excess[wave], complaint + in_wave(experiment, wave, rows))]


def late_outcomes(experiment: Experiment) -> Criterion:
    figures, settings = [], experiment.settings
    views = [experiment, *map(experiment.of_outcome, experiment.outcomes)]
    for view in views if len(experiment.waves) > 1 else ():
        cells, waves = view.cells, view.waves
        found = _dried_up(view.wave, cells.arm, cells.count, people_apart_from(view, 0.0))
        figures += [
            Figure(p_value, f"{view.settings.outcome!r} {words} from {waves[wave]!r} on")
            for p_value, wave, words in found
        ]
    return Criterion(
        "late_outcomes",
        [PValues(smallest([*figures, *_late_rows(experiment)]))],
        f"{young:,} rows are younger than data.outcome_window, and are left out"
        if (young := experiment.audit.rows_too_young)
        else "Nothing suggests that the latest outcomes have yet to arrive",
        "If these outcomes have yet to arrive, "
        + (
            "lengthen data.outcome_window, or set data.as_of to the day of the export."
            if settings.outcome_window
            else "set data.time, and data.outcome_window to the time that an outcome takes, such "
            "as 14d. Younger rows are then left out until they are ready."
        ),
    )


def _late_rows(experiment: Experiment) -> list[Figure]:
    """The same test on days; or else on files, or on strata that follow each other in one."""
    sample, name = experiment.row_sample, experiment.settings.outcome
    if sample is None:
        return []
    known = ~np.isnan(sample.outcome)

    def test(period: Integers) -> list[tuple[float, int, str]]:
        responded = (sample.outcome[known] != 0).astype(np.float64)
        found = _dried_up(period[known], sample.arm[known], None, responded)
        return [
            (p_value, first, f"{name!r} {words}")
            for p_value, first, words in found
            if sample.complete or (period >= first).sum() >= _FEWEST_SAMPLED_ROWS
            # A log that is sorted or split by outcome ends in zeros too.
            if p_value == 1
            or sample.time is not None
            or sorted_by_outcome(responded)[period[known] < first].mean() < 0.5
        ]

    if sample.time is not None:
        days, day = numbered((sample.time // 1 - sample.time.min() // 1).astype(np.int64))
        return [
            Figure(p_value, f"{words} of the last {days[-1] - days[first] + 1:,} days")
            for p_value, first, words in test(day)
        ]
    if len(sample.files) > 1:
        return [
            Figure(p_value, f"{words} from the file {sample.files[first]} on")
            for p_value, first, words in test(sample.file)
        ]
    if len(experiment.strata) == len(experiment.waves):
        return []
    stretch = np.append(0, np.cumsum(sample.block[1:] != sample.block[:-1]))
    in_order = test(stretch) if stretch[-1] < len(experiment.strata) else []
    return [Figure(p_value, f"{words} of the log's last strata") for p_value, _, words in in_order]


def _dried_up(
    period: Integers, arm: Integers, people: Floats | None, responders: Floats
) -> list[tuple[float, int, str]]:
    """The test that the last periods have responses: its p-value, their first, and words."""
    if not len(period) or not period.any():
        return []
    shape = (int(period.max()) + 1, int(arm.max()) + 1)
    rows, responses = (cross_sums(period, arm, values, shape) for values in (people, responders))
    # Cuts × arms. Rates are by arm, since periods may differ in their arms.
    rows_before, before = rows.cumsum(axis=0)[:-1], responses.cumsum(axis=0)[:-1]
    rows_after, found = rows.sum(axis=0) - rows_before, responses.sum() - before.sum(axis=1)
    # A short start, or one good period, must not set the standard alone.
    rates = np.maximum(before - 2 * np.sqrt(before), 0) / np.maximum(rows_before, 1)
    expected = (rows_after * rates).sum(axis=1)
    usual = np.maximum(rows[:-1] * rates, 0).sum(axis=1)
    still_responding = responses[:-1].sum(axis=1) >= _NOT_ARRIVED * usual
    late = (found < _NOT_ARRIVED * expected) & still_responding
    late &= rows_after.sum(axis=1) >= FEWEST_NAMED
    p_values = np.where(late, pdtr(np.ceil(found), _CLEARLY_BELOW * expected), 1)
    cut = int(np.argmin(p_values))
    words = f"is 0 in {'nearly ' if found[cut] else ''}all {rows_after[cut].sum():,.0f} rows"
    return [(min(p_values[cut] * len(p_values), 1.0), cut + 1, words)]


def people_apart_from(experiment: Experiment, usual: float) -> Floats:
    """For each cell, the fewest people whose outcome must differ from `usual`, by Cauchy and
    Schwarz. That is their very number where they all have one outcome."""
    cells = experiment.cells
    apart: Floats = (cells.mean != usual) * cells.count
    mixed = np.flatnonzero(cells.squares)
    with np.errstate(invalid="ignore"):
        distance = cells.count[mixed] * (cells.mean[mixed] - usual) ** 2
        fewest = np.nan_to_num(cells.count[mixed] * distance / (distance + cells.squares[mixed]))
    apart[mixed] = np.maximum(np.ceil(fewest - 1e-6), 1)
    return apart


def outcome_leak(experiment: Experiment) -> Criterion:
    name = experiment.settings.outcome
    return Criterion(
        "outcome_leak",
        [
            Bounded(
                [
                    Figure(left, f"{feature!r} determines {name!r}, so it is a leak", feature)
                    for feature, left in _disorder_left(experiment).items()
                ],
                least=_LEAK_DISORDER,
            )
        ],
        "No feature gives the outcome away",
        "Remove it from data.features: it cannot have been known before the arm was drawn, and "
        "adjusting for it hides every effect.",
        by_feature=True,
    )


def _disorder_left(experiment: Experiment) -> dict[str, float]:
    """With cells in the order of a feature, how often the outcome goes the wrong way, as a share
    of what chance would give. A feature that determines the outcome leaves none."""
    cells = experiment.cells
    # Cells are in random order. Those with a response may be rare, so they are taken apart.
    mean, squares = cells.mean[:_LEAK_SAMPLE_CELLS], cells.squares[:_LEAK_SAMPLE_CELLS]
    if not np.isfinite(mean).all():
        return {}
    silent = (mean == np.median(mean[:_LEAK_CELLS_PER_SIDE])) & (squares == 0)
    sides = [np.flatnonzero(side)[:_LEAK_CELLS_PER_SIDE] for side in (silent, ~silent)]
    # Shuffled, or ties in a feature would stay sorted by side.
    chosen = np.random.default_rng(0).permutation(np.concatenate(sides))
    # People with the same features and other outcomes show that no feature determines it.
    if (squares[chosen] > 1e-9 * experiment.outcome_spread**2).mean() > _LEAK_DISORDER:
        return {}
    outcome = np.unique(mean[chosen].astype(np.float32), return_inverse=True)[1]
    targets = [outcome]
    if not experiment.binary and len(sides[0]) >= _FEWEST_EXPECTED_REVERSALS:
        targets.append(silent[chosen].astype(np.intp))
    # The chance that one outcome is below another.
    chances = [(1 - ((np.bincount(target) / len(target)) ** 2).sum()) / 2 for target in targets]
    found = {}
    for feature, values in zip(experiment.schema.features, cells.features[chosen].T, strict=True):
        order = np.argsort(values, kind="stable")
        ordered = np.nan_to_num(values[order], nan=np.inf)
        # Neighbours are compared within a level; a number's blanks are a level of their own.
        level = ordered if feature.kind == "category" else np.isinf(ordered)
        compared = level[1:] == level[:-1]
        shares = [1.0]
        for target, chance in zip(targets, chances, strict=True):
            steps = np.diff(target[order])[compared]
            if (expected := chance * len(steps)) >= _FEWEST_EXPECTED_REVERSALS:
                shares.append(min((steps < 0).sum(), (steps > 0).sum()) / expected)
        found[feature.name] = min(shares)
    return found
