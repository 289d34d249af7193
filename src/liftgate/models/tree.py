"""A small decision tree whose leaves hold several numbers, and a table of a category's levels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Features, Flags, Floats
from liftgate.models import expressions as sql
from liftgate.models.expressions import Value
from liftgate.models.model import Predictor


@dataclass(frozen=True, eq=False)
class Question(Predictor):
    """Whether a number is at most `threshold` or, if that is None, a category is in `levels`."""

    kind = "question"
    feature: int
    threshold: float | None
    levels: tuple[int, ...]
    # The answer for a missing value.
    missing: bool

    def answers(self, features: Features) -> Flags:
        column = features[:, self.feature].astype(np.float64)
        yes = np.isin(column, self.levels) if self.threshold is None else column <= self.threshold
        return np.where(np.isnan(column), self.missing, yes)

    def predict(self, features: Features) -> Floats:
        return self.answers(features).astype(np.float64)[:, None]

    def describe(self, features: Sequence[Value]) -> list[Value]:
        return [self.choose(features, 1.0, 0.0)]

    def choose(self, features: Sequence[Value], yes: Value, no: Value) -> Value:
        """As SQL, one of two values by the answer."""
        value, threshold = features[self.feature], self.threshold
        if not isinstance(value, sql.Expression):
            return (
                yes if (value in self.levels if threshold is None else value <= threshold) else no
            )
        if threshold is None:
            listed = ", ".join(map(str, self.levels))
            test = bool(listed) and sql.condition(value, f" IN ({listed})")
        else:
            test = value.at_most(threshold)
        missing = sql.is_missing(value)
        # The larger side continues the same CASE, so that a deep tree does not nest deeply.
        if sql.count_leaves(yes) <= sql.count_leaves(no):
            return sql.case([(sql.any_of(test, self.missing and missing), yes)], no)
        return sql.case([(sql.any_of(sql.negation(test), not self.missing and missing), no)], yes)


@dataclass(frozen=True, eq=False)
class Branch(Predictor):
    kind = "branch"
    question: Question
    yes: Predictor
    no: Predictor

    def predict(self, features: Features) -> Floats:
        answers = self.question.answers(features)[:, None]
        return np.where(answers, self.yes.predict(features), self.no.predict(features))

    def describe(self, features: Sequence[Value]) -> list[Value]:
        sides = zip(self.yes.describe(features), self.no.describe(features), strict=True)
        return [self.question.choose(features, yes, no) for yes, no in sides]


@dataclass(frozen=True, eq=False)
class ByLevel(Predictor):
    """Outputs for each level of one category, and 0 where the level is missing or unknown."""

    kind = "by_level"
    feature: int
    # Levels × outputs.
    outputs: Floats

    def predict(self, features: Features) -> Floats:
        level = features[:, self.feature]
        known = self.outputs[np.nan_to_num(level).astype(np.intp)]
        return np.where(np.isnan(level)[:, None], 0.0, known)

    def describe(self, features: Sequence[Value]) -> list[Value]:
        level, last = features[self.feature], len(self.outputs)
        code = sql.as_code(sql.case([(sql.is_missing(level), last)], level), last + 1)
        return [sql.entry([*output.tolist(), 0.0], code) for output in self.outputs.T]
