"""A tree in words."""

from collections.abc import Iterator

import numpy as np

from liftgate.core.arrays import Features, Flags, Floats, sum_by
from liftgate.experiment import CompressedLog
from liftgate.learners.bases.encoding import FEWEST_IN_NAMED_LEVEL
from liftgate.models import Branch, Predictor, Question
from liftgate.schema.features import Feature


def describe(
    tree: Predictor, experiment: CompressedLog, features: Features, people: Floats, shares: Floats
) -> list[str]:
    """One rule per leaf. `shares` is the share of each feature row's people that gets each arm."""
    rules = []
    everybody = np.ones(len(features), dtype=np.bool_)
    for conditions, members in _leaves(tree, experiment, features, everybody):
        given = shares[np.argmax(members)]
        action = " and ".join(
            experiment.arms[arm] + ("" if given[arm] == 1 else f" to {given[arm]:.0%}")
            for arm in np.flatnonzero(given)[::-1]
        )
        share = people[members].sum() / people.sum()
        rules.append(
            f"If {' and '.join(conditions.values())}: give {action} ({share:.1%} of people)"
            if conditions
            else f"Everybody: give {action}"
        )
    return rules


def _leaves(
    tree: Predictor, experiment: CompressedLog, features: Features, members: Flags
) -> Iterator[tuple[dict[object, str], Flags]]:
    if not isinstance(tree, Branch):
        yield {}, members
        return
    question = tree.question
    feature, answers = experiment.schema.features[question.feature], question.answers(features)
    for answer, side in ((True, tree.yes), (False, tree.no)):
        inside = members & (answers == answer)
        missing = np.isnan(features[inside, question.feature])
        if missing.all():
            condition = f"{feature.name} is missing"
        else:
            condition = _condition(question, feature, answer, experiment)
            condition += " (or missing)" if missing.any() else ""
        # A later bound on the same side of the same number is tighter, and takes this one's place.
        key = question if question.threshold is None else (question.feature, answer)
        for conditions, leaf in _leaves(side, experiment, features, inside):
            yield {key: condition} | conditions, leaf


def _condition(
    question: Question, feature: Feature, answer: bool, experiment: CompressedLog
) -> str:
    if question.threshold is None:
        chosen = np.isin(np.arange(len(feature.levels)), question.levels) == answer
        column = experiment.cells.features[:, question.feature]
        known = ~np.isnan(column)
        sizes = sum_by(column[known].astype(np.int64), experiment.cells.count[known], len(chosen))
        levels = np.where(sizes >= FEWEST_IN_NAMED_LEVEL, feature.levels, "a rare level")
        if chosen.all():
            return f"{feature.name} is known"
        if chosen.sum() > max(3, (~chosen).sum()):
            return f"{feature.name} is not {_either(levels[~chosen].tolist())}"
        return f"{feature.name} is {_either(levels[chosen].tolist())}"
    if feature.kind == "date":
        day = np.datetime64(int(np.floor(question.threshold)), "D")
        return f"{feature.name} is {'up to' if answer else 'after'} {day}"
    number = np.format_float_positional(np.float32(question.threshold), trim="-")
    return f"{feature.name} {'<=' if answer else '>'} {number}"


def _either(levels: list[str]) -> str:
    levels = list(dict.fromkeys(levels))
    return levels[0] if len(levels) == 1 else f"one of [{', '.join(levels)}]"
