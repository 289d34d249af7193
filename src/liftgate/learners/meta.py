"""What the methods that are built on a base model have in common."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from liftgate.experiment import CompressedLog
from liftgate.learners.bases.choice import BaseModel
from liftgate.learners.bases.linear import coefficients
from liftgate.learners.bases.task import Base
from liftgate.learners.recipe import Fitted, LearnerRecipe
from liftgate.learners.trial import Trial, trials
from liftgate.models import Columns, Predictor, Scores
from liftgate.schema.features import Schema


@dataclass(frozen=True)
class Scored:
    """What a method makes of one trial."""

    # One output for each of the trial's arms but control.
    scores: Predictor
    # The base models, by arm, whose coefficients are worth showing.
    shown: dict[str, Predictor]
    # One output for each of the trial's arms, in outcome units.
    outcomes: Predictor | None = None
    # The features of `shown`, if they are not the experiment's.
    schema: Schema | None = None

    @classmethod
    def by_arm(cls, trial: Trial, models: list[Predictor]) -> "Scored":
        return cls(Columns(tuple(models)), dict(zip(trial.names[1:], models, strict=True)))


def fit_meta(
    score: Callable[[Trial, Base, LearnerRecipe], Scored],
    experiment: CompressedLog,
    recipe: LearnerRecipe,
    *,
    ranks_only: bool = False,
    adjusted: bool = False,
) -> Fitted:
    """A `Learner`, once `score` is bound. See `trials` for `adjusted`."""
    base = BaseModel.named(recipe.base, recipe.params, recipe.calibration)
    found = trials(experiment, adjusted)
    return assemble(found, [score(trial, base, recipe) for trial in found], ranks_only)


def assemble(found: list[Trial], scored: list[Scored], ranks_only: bool = False) -> Fitted:
    """One model for all arms, from each trial's."""
    order = np.argsort([arm for trial in found for arm in trial.arms[1:]])
    scores = Columns(tuple(part.scores for part in scored), tuple(order.tolist()))
    named = {
        name: slopes
        for trial, part in zip(found, scored, strict=True)
        for name, model in part.shown.items()
        if (slopes := coefficients(model, part.schema or trial.schema)) is not None
    }
    _, first = np.unique([arm for trial in found for arm in trial.arms], return_index=True)
    outcomes = tuple(part.outcomes for part in scored if part.outcomes is not None)
    return Fitted(
        Scores(scores, ranks_only),
        details={"coefficients": named} if named else {},
        outcomes=Columns(outcomes, tuple(first.tolist())) if outcomes else None,
    )
