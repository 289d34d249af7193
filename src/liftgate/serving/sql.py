"""A policy of rules as one SQL expression."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta

import numpy as np

from liftgate.core.errors import SettingsError
from liftgate.decision import Policy
from liftgate.models import Branch, Columns, Constant, Predictor, Question, Scores
from liftgate.schema.features import Feature
from liftgate.schema.labels import label_key
from liftgate.schema.spelling import FALSE_WORDS, TRUE_WORDS
from liftgate.sources.database import quoted_name, quoted_text

_INSTEAD = "Use `liftgate score --table` or `liftgate serve`."


@dataclass(frozen=True)
class _Case:
    """NULL makes a condition fail, so missing values belong to `otherwise`."""

    condition: str
    then: "_Case | str"
    otherwise: "_Case | str"


def case_expression(policy: Policy) -> str:
    """The arm, at the policy's stored prices, for a row whose columns have their proper types."""
    if policy.personalised and not policy.economics.is_plain:
        raise SettingsError(
            f"Guardrails, and prices by person or per outcome, are more than rules. {_INSTEAD}"
        )
    if not policy.personalised or isinstance(policy.model, Constant):
        root = _leaf(policy)
    else:
        model = policy.model
        parts = (
            model.part.parts
            if isinstance(model, Scores) and isinstance(model.part, Columns)
            else ()
        )
        if len(parts) != 1:
            raise _not_rules(policy)
        root = _tree(policy, parts[0])
    return _written(root if isinstance(root, _Case) else _Case("1 = 1", root, root))


def _not_rules(policy: Policy) -> SettingsError:
    return SettingsError(
        f"This policy was trained by {policy.method}, so it is no set of rules. Train one with "
        f"train.method: policy_tree. Or: {_INSTEAD}"
    )


def _tree(policy: Policy, node: Predictor) -> _Case | str:
    if isinstance(node, Constant):
        assert isinstance(policy.model, Scores)
        assert isinstance(policy.model.part, Columns)
        alone = replace(policy.model, part=replace(policy.model.part, parts=(node,)))
        return _leaf(replace(policy, model=alone))
    if not isinstance(node, Branch):
        raise _not_rules(policy)
    question, missing = node.question, policy.schema.spelling.missing
    feature = policy.schema.features[question.feature]
    sides = _tree(policy, node.yes), _tree(policy, node.no)
    if sides[0] == sides[1]:
        return sides[0]
    condition = _condition(question, feature, not question.missing, missing)
    return _Case(condition, *(sides[::-1] if question.missing else sides))


def _leaf(policy: Policy, closed: frozenset[str] = frozenset()) -> _Case | str:
    """The best arm that a person is eligible for, where everybody has the same scores."""
    economics = policy.economics
    features = np.zeros((1, len(policy.schema.features)), dtype=np.float32)
    context = dict.fromkeys(economics.extra_columns.context, np.ones(1))
    offers = economics.offers(policy.forecast(features), context)
    shares = policy.shares(offers.only(np.array([[arm not in closed for arm in policy.arms]])))[0]
    if shares.max() < 1:
        raise SettingsError(
            "A limit gives an arm to only some of the people who meet one rule, and SQL cannot "
            f"keep count. Lift the limit. Or: {_INSTEAD}"
        )
    arm = policy.arms[int(shares.argmax())]
    flags = dict.fromkeys(column for name, column in economics.eligible if name == arm)
    if not flags:
        return quoted_text(arm)
    condition = " AND ".join(_is_one_of(column, ("1", "1.0", *TRUE_WORDS)) for column in flags)
    return _Case(condition, quoted_text(arm), _leaf(policy, closed | {arm}))


def _condition(question: Question, feature: Feature, answer: bool, missing: Iterable[str]) -> str:
    """Holds where the value is known and gives this answer."""
    column = quoted_name(feature.name)
    if question.threshold is None:
        return _has_level(question, feature, answer, missing)
    if feature.kind == "number" and feature.parser.frozen and feature.parser.truth:
        false = _is_one_of(feature.name, ("0", "0.0", *FALSE_WORDS))
        true = _is_one_of(feature.name, ("1", "1.0", *TRUE_WORDS))
        if 0 <= question.threshold < 1:
            return false if answer else true
    edge, included = _edge(question.threshold)
    if feature.kind == "date":
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days=edge)
        spaced, joined = (quoted_text(moment.isoformat(mark)) for mark in " T")
        # SQLite compares times as text, where a T before the hour sorts after a space.
        that_day = f"BETWEEN '{moment.date()}T00:00:00' AND {joined}"
        if answer:
            test = f"({column} <= {spaced} OR {column} {that_day})"
        else:
            test = f"{column} > {spaced} AND {column} NOT {that_day}"
    else:
        test = f"{column} {(('<', '<='), ('>=', '>'))[not answer][included]} {edge!r}"
    codes = ", ".join(filter(None, (_literal(code, feature) for code in missing)))
    return test + (f" AND {column} NOT IN ({codes})" if codes else "")


def _edge(threshold: float) -> tuple[float, bool]:
    """The policy compares 32-bit floats. This is where numbers stop rounding to at most the
    threshold, and whether that very number still does."""
    below = np.float32(threshold)
    if float(below) > threshold:
        below = np.nextafter(below, np.float32(-np.inf))
    edge = (float(below) + float(np.nextafter(below, np.float32(np.inf)))) / 2
    edge = min(edge, float(np.finfo(np.float32).max))
    return edge, bool(np.float32(edge) == below)


def _literal(code: str, feature: Feature) -> str | None:
    """A code for missing, if a column of this kind can hold it."""
    if feature.kind == "number":
        return code if re.fullmatch(r"-?\d+(\.\d+)?", code, re.ASCII) else None
    with suppress(ValueError):
        return quoted_text(str(date.fromisoformat(code)))
    return None


def _has_level(question: Question, feature: Feature, answer: bool, missing: Iterable[str]) -> str:
    # A level may lie in a column of floats or of true and false, as well as in one of text.
    others = [f"{level}.0" for level in feature.levels if re.fullmatch(r"-?\d+", level)]
    spellings = list(dict.fromkeys([*feature.levels, *others, "0", "1", "false", "true"]))
    absent = set(map(label_key, missing))
    wanted = [
        spelling
        for spelling, code in zip(spellings, feature.encode_labels(spellings), strict=True)
        if not np.isnan(code) and (code in question.levels) == answer
        if label_key(spelling) not in absent
    ]
    distinct = len({level.lower() for level in feature.levels}) == len(feature.levels)
    # Databases disagree on the case of other letters.
    return _is_one_of(feature.name, wanted, distinct and all(map(str.isascii, feature.levels)))


def _is_one_of(column: str, values: Iterable[str], any_case: bool = True) -> str:
    text = f"TRIM(CAST({quoted_name(column)} AS VARCHAR))"
    listed = ", ".join(quoted_text(value.lower() if any_case else value) for value in values)
    return f"{f'LOWER({text})' if any_case else text} IN ({listed})" if listed else "1 = 0"


def _written(node: _Case | str, depth: int = 0) -> str:
    if isinstance(node, str):
        return node
    margin, lines = "  " * depth, ["CASE"]
    while isinstance(node, _Case):
        lines.append(f"  WHEN {node.condition} THEN {_written(node.then, depth + 1)}")
        node = node.otherwise
    return f"\n{margin}".join([*lines, f"  ELSE {node}", "END"])
