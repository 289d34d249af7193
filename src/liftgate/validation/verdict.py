"""From the suite's results and the user's waivers to a verdict."""

from collections.abc import Sequence

from liftgate.errors import SettingsError, suggest
from liftgate.experiment import Experiment
from liftgate.experiment.experiment import require_experiment
from liftgate.validation.arms import Weighting, summarise_arms, uniform_policy, without_features
from liftgate.validation.integrity import column_rules, probability_rule, unit_rules
from liftgate.validation.randomization import randomization_rules
from liftgate.validation.result import WAIVER_HINT, Check, Validation
from liftgate.validation.rule import Bounded, Family, Figure, Rule
from liftgate.validation.size import size_rules
from liftgate.validation.suite import Outcome, run_suite
from liftgate.validation.trials import Trials

_MOST_COMPLAINTS = 4


def judge(experiment: Experiment, waive: Sequence[str]) -> Validation:
    pooled = without_features(require_experiment(experiment, "validate"))
    weighting = Weighting.of(pooled)
    rules = _rules(experiment, weighting)
    for waiver in waive:
        _require_known(waiver, rules, experiment.schema.names)
    measured = [(rule, measure) for rule in rules for measure in rule.measures if measure.figures]
    outcomes = run_suite([measure for _, measure in measured])
    checks, used = [], set()
    for rule in rules:
        results = [
            (measure, outcome)
            for (owner, measure), outcome in zip(measured, outcomes, strict=True)
            if owner is rule
        ]
        check, waivers = _check(rule, results, waive)
        checks.append(check)
        used |= waivers
    arms, audit = summarise_arms(pooled, weighting), experiment.audit
    return Validation(
        rows=experiment.rows,
        arms=arms,
        checks=tuple(checks),
        waived=tuple(sorted(used)),
        rows_read=audit.rows_read,
        left_out={
            "without_arm": audit.rows_without_arm,
            "without_outcome": sum(arm.missing_outcomes for arm in arms.values()),
            "of_other_arms": audit.rows_of_other_arms,
            "of_older_strata": audit.rows_of_older_strata,
            "of_repeated_ids": audit.rows_of_repeated_ids,
            "without_probabilities": audit.rows_without_probabilities,
        },
        effective_sample_size=weighting.effective_sample_size if weighting else None,
        uniform_policy=uniform_policy(pooled, weighting),
    )


def _rules(experiment: Experiment, weighting: Weighting | None) -> list[Rule]:
    trials = Trials.of(experiment)
    return [
        *column_rules(experiment),
        *unit_rules(experiment),
        probability_rule(trials),
        *size_rules(trials, weighting),
        *randomization_rules(trials),
    ]


def _require_known(waiver: str, rules: list[Rule], features: list[str]) -> None:
    name, colon, feature = waiver.partition(":")
    rule = next((rule for rule in rules if rule.name == name), None)
    if rule is None:
        waivable = [rule.name for rule in rules if rule.waivable]
        fault = f"there is no check {name!r}. {suggest(name, waivable)}"
    elif not rule.waivable:
        fault = f"{name!r} cannot be waived: no estimate means anything when it fails."
    elif colon and not rule.by_feature:
        fault = f"{name!r} is not checked by feature, so write just {name!r}."
    elif colon and feature not in features:
        fault = f"{feature!r} in {waiver!r} is not a feature. {suggest(feature, features)}"
    else:
        return
    raise SettingsError(f"validate.waive: {fault}")


def _check(
    rule: Rule, results: list[tuple[Bounded | Family, Outcome]], waive: Sequence[str]
) -> tuple[Check, set[str]]:
    """The check, and the waivers that it used."""
    p_value = next((outcome.p_value for _, outcome in results if outcome.p_value is not None), None)
    if all(outcome.success for _, outcome in results):
        return Check(
            rule.name, True, f"{rule.if_passed}{_p_words(p_value)}.", False, p_value
        ), set()
    faults = [measure.figures[row] for measure, outcome in results for row in outcome.unexpected]

    def waiver(fault: Figure) -> str:
        whole = rule.name in waive or fault.feature is None
        return rule.name if whole else f"{rule.name}:{fault.feature}"

    used = {waiver(fault) for fault in faults} & set(waive)
    standing = [fault for fault in faults if waiver(fault) not in used]
    message = f"{_listed(standing or faults)}{_p_words(p_value)}."
    if standing:
        message += f" {rule.remedy}"
        if rule.waivable:
            message += f" {WAIVER_HINT}, add {waiver(standing[0])!r} to validate.waive."
    if used:
        message += f" Waived: {', '.join(sorted(used))}."
    return Check(rule.name, False, message, not standing, p_value), used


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
