"""Every check, and from the suite's results and the user's waivers to a verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from liftgate.core.errors import SettingsError, suggest
from liftgate.experiment import Experiment
from liftgate.schema.labels import label_key
from liftgate.validation import suite as great_expectations
from liftgate.validation.arm_summaries import (
    PropensityWeights,
    by_design,
    summarise_arms,
    uniform_policy,
)
from liftgate.validation.criteria import Bounded, Criterion, Figure, PValues
from liftgate.validation.integrity import column_criteria, eligibility, probabilities, unit_criteria
from liftgate.validation.outcomes import late_outcomes, missing_outcomes, outcome_leak
from liftgate.validation.randomization import randomization_criteria
from liftgate.validation.repeated_rows import repeated_rows
from liftgate.validation.result import WAIVER_HINT, Check, Validation
from liftgate.validation.size import size_criteria
from liftgate.validation.stable_shares import stable_shares
from liftgate.validation.units import FEWEST_NAMED, Units

if TYPE_CHECKING:
    from liftgate.sources import Table

_MOST_COMPLAINTS = 4
# A label this short, such as an item's number, tells nothing of a person.
_LONGEST_CODE = 3
# No number of copies gives a p-value this small, so a feature really does predict the arm.
_GROSS_IMBALANCE = 1e-15


def run_checks(
    experiment: Experiment, waive: Sequence[str], suite: object, table: "Table | None"
) -> Validation:
    experiment, private = _without_stray_names(experiment)
    pooled, units = by_design(experiment), Units.of(experiment)
    weighting = PropensityWeights.of(pooled)
    criteria, saved = _criteria(units, pooled, weighting), {}
    if suite is not None:
        own, saved["user_suite_result"], details = _user_suite(suite, experiment, table)
        criteria.append(own)
        private.append(details)
    for waiver in waive:
        _require_known(waiver, criteria, experiment.schema.names)
    size = units.independent.count.sum()
    columns = {
        criterion.name: {
            f"{criterion.name}_{'p_values' if isinstance(measure, PValues) else number}": (
                measure.bounded(size) if isinstance(measure, PValues) else measure
            )
            for number, measure in enumerate(criterion.measures, 1)
            if measure.figures
        }
        for criterion in criteria
    }
    passed, saved["suite"], saved["result"] = great_expectations.judge(
        {name: measure for own_columns in columns.values() for name, measure in own_columns.items()}
    )
    judged = [_check(criterion, columns[criterion.name], passed, waive) for criterion in criteria]
    arms, on_disk = summarise_arms(pooled, weighting), experiment.audit.rows_on_disk
    return Validation(
        rows=experiment.rows + on_disk,
        arms=arms,
        checks=tuple(check for check, _ in judged),
        waived=tuple(sorted({waiver for _, used in judged for waiver in used})),
        rows_read=experiment.audit.rows_read,
        left_out=_left_out(experiment),
        effective_sample_size=weighting.effective_sample_size if weighting else None,
        uniform_policy=uniform_policy(pooled, weighting),
        rows_sampled=experiment.rows if on_disk else None,
        expectations=saved,
        private="\n".join(filter(None, private)) or None,
    )


def _criteria(
    units: Units, pooled: Experiment, weighting: PropensityWeights | None
) -> list[Criterion]:
    experiment, randomization = units.experiment, randomization_criteria(units)
    imbalance = [test.value for each in randomization["balance"].measures for test in each.figures]
    return [
        *column_criteria(experiment),
        *unit_criteria(experiment),
        repeated_rows(experiment, min(imbalance, default=1) < _GROSS_IMBALANCE),
        missing_outcomes(experiment),
        late_outcomes(experiment),
        outcome_leak(experiment),
        eligibility(experiment),
        probabilities(units),
        *size_criteria(units, pooled, weighting),
        stable_shares(experiment),
        *randomization.values(),
    ]


def _user_suite(
    suite: object, experiment: Experiment, table: "Table | None"
) -> tuple[Criterion, great_expectations.Json, str]:
    # Imported here, so that validating a frame does not load the readers of files.
    from liftgate.validation.suite_rows import FileRows, FrameRows
    from liftgate.validation.user_suite import user_suite

    if table is not None:
        return user_suite(suite, FileRows(table, experiment.settings.spelling))
    return user_suite(suite, FrameRows(experiment.source_rows()[0]))


def _without_stray_names(experiment: Experiment) -> tuple[Experiment, list[str]]:
    """An arm of very few rows may be a stray value from somebody's row, such as their address.
    Unless the settings name it, it goes by a number, and only the terminal shows its name."""
    settings, rows = experiment.settings, experiment.arm_rows
    if (lost := experiment.lost) is not None:
        rows = rows + np.bincount(lost.arm, lost.count, len(rows))
    shares = settings.shares if isinstance(settings.shares, dict) else ()
    named = set(map(label_key, (experiment.arms[0], *(settings.arms or ()), *shares)))
    few = (rows < FEWEST_NAMED) & ((rows < 3) | (rows < 0.1 * rows.max()))
    strays = [
        arm
        for arm, rare in zip(experiment.arms, few, strict=True)
        if rare and len(arm) > _LONGEST_CODE and label_key(arm) not in named
    ]
    if not strays:
        return experiment, []
    aliases = {arm: f"rare arm {number}" for number, arm in enumerate(strays, 1)}
    shown = tuple(aliases.get(arm, arm) for arm in experiment.arms)
    notes = [f"{alias.capitalize()} is {arm!r:.80}." for arm, alias in aliases.items()]
    return replace(experiment, arms=shown), notes


def _left_out(experiment: Experiment) -> dict[str, int]:
    audit, lost = experiment.audit, experiment.lost
    return {
        "without_arm": audit.rows_without_arm,
        "without_outcome": 0 if lost is None else int(lost.count.sum()),
        "of_other_arms": audit.rows_of_other_arms,
        "of_older_strata": audit.rows_of_older_strata,
        "of_repeated_ids": audit.rows_of_repeated_ids,
        "without_probabilities": audit.rows_without_probabilities,
        "too_young": audit.rows_too_young,
        "with_certain_arm": audit.rows_with_certain_arm,
    }


def _require_known(waiver: str, criteria: list[Criterion], features: list[str]) -> None:
    name, colon, feature = waiver.partition(":")
    criterion = next((criterion for criterion in criteria if criterion.name == name), None)
    if criterion is None:
        waivable = [criterion.name for criterion in criteria if criterion.waivable]
        fault = f"there is no check {name!r}. {suggest(name, waivable)}"
    elif not criterion.waivable:
        fault = f"{name!r} cannot be waived: no estimate means anything when it fails."
    elif colon and not criterion.by_feature:
        fault = f"{name!r} is not checked by feature, so write just {name!r}."
    elif colon and feature not in features:
        fault = f"{feature!r} in {waiver!r} is not a feature. {suggest(feature, features)}"
    else:
        return
    raise SettingsError(f"validate.waive: {fault}")


def _check(
    criterion: Criterion, columns: dict[str, Bounded], passed: dict[str, bool], waive: Sequence[str]
) -> tuple[Check, set[str]]:
    """The check, and the waivers that it used."""
    name, tests = criterion.name, columns.get(f"{criterion.name}_p_values")
    p_value = float(tests.figures[0].value) if tests else None
    failed = [measure for column, measure in columns.items() if not passed[column]]
    if not failed:
        return Check(
            name, True, f"{criterion.if_passed}{_p_words(p_value)}.", False, p_value
        ), set()
    faults = [fault for measure in failed for fault in measure.out_of_range()]

    def waiver(fault: Figure) -> str:
        return name if name in waive or fault.feature is None else f"{name}:{fault.feature}"

    used = {waiver(fault) for fault in faults} & set(waive)
    standing = [fault for fault in faults if waiver(fault) not in used]
    message = f"{_listed(standing or faults)}{_p_words(p_value)}."
    if standing:
        message += f" {criterion.remedy}"
        if criterion.waivable:
            message += f" {WAIVER_HINT}, add {waiver(standing[0])!r} to validate.waive."
    if used:
        message += f" Waived: {', '.join(sorted(used))}."
    return Check(name, False, message, not standing, p_value), used


def _listed(faults: list[Figure]) -> str:
    text = "; ".join(fault.complaint for fault in faults[:_MOST_COMPLAINTS])
    if rest := faults[_MOST_COMPLAINTS:]:
        features = ", ".join(repr(fault.feature) for fault in rest if fault.feature)
        text += f"; and {len(rest):,} more" + (f": {features}" if features else "")
    return text[0].upper() + text[1:]


def _p_words(p_value: float | None) -> str:
    if p_value is None:
        return ""
    return " (p < 1e-15)" if p_value < 1e-15 else f" (p = {p_value:.3g})"
