"""A small decision tree whose leaves hold several numbers."""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Features, Flags, Floats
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


@dataclass(frozen=True, eq=False)
class Branch(Predictor):
    kind = "branch"
    question: Question
    yes: Predictor
    no: Predictor

    def predict(self, features: Features) -> Floats:
        answers = self.question.answers(features)[:, None]
        return np.where(answers, self.yes.predict(features), self.no.predict(features))
