"""The list of checks, and the way from their figures and the user's waivers to a verdict."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from liftgate.core.errors import SettingsError, suggest
from liftgate.experiment import CompressedLog
from liftgate.validation import (
    aggregates,
    arm_summaries,
    assignment,
    balance,
    columns,
    ids,
    leaks,
    outcomes,
    repeated_rows,
    size,
    stable_shares,
)
from liftgate.validation.criteria import Criterion, Figure
from liftgate.validation.log import Log
from liftgate.validation.result import WAIVER_HINT, Check, Validation
from liftgate.validation.suite import judge

if TYPE_CHECKING:
    from liftgate.sources import Table

# Users know each check by its function's name.
CHECKS: tuple[Callable[[Log], Criterion], ...] = (
    columns.columns,
    columns.types,
    columns.missing_values,
    columns.vanished_features,
    columns.id_like_features,
    ids.duplicate_ids,
    ids.ids_in_two_arms,
    ids.clusters_in_two_arms,
    ids.undeclared_clusters,
    repeated_rows.repeated_rows,
    aggregates.aggregated_rows,
    outcomes.missing_outcomes,
    outcomes.late_outcomes,
    leaks.outcome_leak,
    assignment.eligibility,
    assignment.probabilities,
    size.empty_arms,
    size.enough_people,
    size.enough_responders,
    size.effective_sample_size,
    stable_shares.stable_shares,
    assignment.sample_ratio,
    balance.balance,
    balance.attrition,
    assignment.overlap,
)
_MOST_COMPLAINTS = 4


def run_checks(
    experiment: CompressedLog, waive: Sequence[str], suite: object, table: "Table | None"
) -> Validation:
    log = Log(experiment, waive, table)
    criteria, saved = {check.__name__: check(log) for check in CHECKS}, {}
    private = [
        f"{shown.capitalize()} is {arm!r:.80}."
        for arm, shown in zip(experiment.arms, log.arms, strict=True)
        if shown != arm
    ]
    if suite is not None:
        # Imported here, so that validating a frame does not load the readers of files.
        from liftgate.validation.user_suite import user_suite

        criteria["suite"], saved["user_suite_result"], details = user_suite(suite, log)
        private.append(details)
    for waiver in waive:
        _require_known(waiver, criteria, experiment.schema.names)
    failed, saved["suite"], saved["result"] = judge(criteria, log.level)
    checks, waived = [], set()
    for name, criterion in criteria.items():
        faults = criterion.failures(log.level) if name in failed else []
        used = {_waiver(name, fault, waive) for fault in faults} & set(waive)
        checks.append(_check(name, criterion, faults, used))
        waived |= used
    rows = int(log.totals.rows.sum())
    return Validation(
        rows=rows,
        arms=arm_summaries.summarise_arms(log),
        checks=tuple(checks),
        waived=tuple(sorted(waived)),
        rows_read=experiment.audit.rows_read,
        left_out=_left_out(log),
        effective_sample_size=arm_summaries.effective_sample_size(log),
        uniform_policy=arm_summaries.uniform_policy(log),
        rows_sampled=log.sample.rows if log.sample.rows < rows else None,
        rows_in_doubt=experiment.audit.rows_in_doubt,
        expectations=saved,
        private="\n".join(filter(None, private)) or None,
    )


def _left_out(log: Log) -> dict[str, int]:
    audit = asdict(log.experiment.audit)
    reasons = (
        *("without_arm", "of_other_arms", "of_older_strata", "of_repeated_ids"),
        *("without_probabilities", "too_young", "with_certain_arm", "without_control"),
    )
    rows = {reason: audit[f"rows_{reason}"] for reason in reasons}
    return rows | {"without_outcome": int(log.totals.lost.sum())}


def _require_known(waiver: str, criteria: Mapping[str, Criterion], features: list[str]) -> None:
    name, colon, feature = waiver.partition(":")
    if (criterion := criteria.get(name)) is None:
        waivable = [known for known, each in criteria.items() if each.waivable]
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


def _waiver(name: str, fault: Figure, waive: Collection[str]) -> str:
    """What excuses this fault of a check."""
    return name if name in waive or fault.feature is None else f"{name}:{fault.feature}"


def _check(name: str, criterion: Criterion, faults: list[Figure], used: set[str]) -> Check:
    """`used` are the waivers that excuse some of its `faults`."""
    p_value = min((float(test.value) for test in criterion.tests), default=None)
    if not faults:
        return Check(name, True, f"{criterion.if_passed}{_p_words(p_value)}.", False, p_value)
    standing = [fault for fault in faults if _waiver(name, fault, used) not in used]
    message = f"{_listed(standing or faults)}{_p_words(p_value)}."
    if standing:
        message += f" {criterion.remedy}"
    if standing and criterion.waivable:
        message += f" {WAIVER_HINT}, add {_waiver(name, standing[0], used)!r} to validate.waive."
    if used:
        message += f" Waived: {', '.join(sorted(used))}."
    return Check(name, False, message, not standing, p_value)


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
