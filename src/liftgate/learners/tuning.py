"""Choosing `params` by cross-validation on training rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np

from liftgate.core.arrays import Flags, Floats
from liftgate.core.errors import SettingsError
from liftgate.core.progress import track
from liftgate.core.workers import THIS_PROCESS
from liftgate.decision import PricedModel
from liftgate.estimation.contrast import over_control
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.ranking import Ranking
from liftgate.experiment import CompressedLog
from liftgate.learners.cross_fitting import aipw_effects, held_out_folds
from liftgate.learners.methods import MethodFamily
from liftgate.learners.recipe import Fitted, LearnerRecipe
from liftgate.learners.settings import Span, TuneSettings
from liftgate.learners.support import comparable

Train = Callable[[CompressedLog, LearnerRecipe], tuple[PricedModel, Fitted]]
Params = dict[str, Any]

_DEFAULT_TRIALS = 20
_LARGEST_GRID = 1000


def tune(
    train: Train,
    family: MethodFamily,
    experiment: CompressedLog,
    recipe: LearnerRecipe,
    settings: TuneSettings,
) -> dict[str, Any]:
    """The best `params`, with the metric and every trial's value. Only a loss is better lower."""
    folds = held_out_folds(experiment)
    people = [experiment.cells.count[fold].sum() for fold in folds]
    # An assignment method's own loss is the value it gives up.
    measure = (
        "policy_value" if (settings.metric, family) == ("loss", "assignment") else settings.metric
    )
    judge = _Judge(
        train,
        DoublyRobustScores.doubly_robust(experiment),
        replace(recipe, workers=THIS_PROCESS),
        measure,
    )

    def merits(candidates: list[Params]) -> Iterator[float]:
        results = recipe.workers.map(judge, product(candidates, folds))
        for _ in candidates:
            yield float(np.average([next(results) for _ in folds], weights=people))

    lists = [entry for entry in settings.space.values() if isinstance(entry, list)]
    size = prod(map(len, lists)) if len(lists) == len(settings.space) else None
    tried: Iterable[tuple[Params, float]]
    if size is not None and size <= (settings.trials or _LARGEST_GRID):
        grid = [dict(zip(settings.space, values, strict=True)) for values in product(*lists)]
        tried = zip(grid, merits(grid), strict=True)
    elif size is not None and settings.trials is None:
        raise SettingsError(
            f"train.tune: the grid has {size:,} points, and the limit is {_LARGEST_GRID:,}. "
            "Set train.tune.trials to search a part of it."
        )
    else:
        size = settings.trials or _DEFAULT_TRIALS
        tried = _search(settings.space, size, experiment.settings.seed, merits)
    trials = list(track(tried, "Tuning", size))
    best, merit = max(trials, key=lambda trial: trial[1])
    sign = -1 if settings.metric == "loss" else 1
    return {
        "params": best,
        "metric": settings.metric,
        "value": sign * merit,
        "trials": [{"params": params, "value": sign * value} for params, value in trials],
    }


def _search(
    space: dict[str, list[Any] | Span],
    trials: int,
    seed: int,
    merits: Callable[[list[Params]], Iterator[float]],
) -> Iterator[tuple[Params, float]]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=max(trials // 3, 2))
    study = optuna.create_study(direction="maximize", sampler=sampler)

    def suggest(trial: optuna.Trial, name: str) -> Any:
        entry = space[name]
        if isinstance(entry, list):
            # By position, because Optuna takes only plain values as choices.
            return entry[trial.suggest_categorical(name, range(len(entry)))]
        if isinstance(entry.low, int) and isinstance(entry.high, int):
            return trial.suggest_int(name, entry.low, entry.high, log=entry.log)
        return trial.suggest_float(name, entry.low, entry.high, log=entry.log)

    for _ in range(trials):
        trial = study.ask()
        params = {name: suggest(trial, name) for name in space}
        (merit,) = merits([params])
        study.tell(trial, merit)
        yield params, merit


@dataclass(frozen=True)
class _Judge:
    """Measures, on one fold, what `params` learn from the others. Higher is better."""

    train: Train
    dr_scores: DoublyRobustScores
    recipe: LearnerRecipe
    measure: str

    def __call__(self, job: tuple[Params, Flags]) -> float:
        (params, held_out), experiment = job, self.dr_scores.experiment
        recipe = replace(self.recipe, params=self.recipe.params | params)
        policy, fitted = self.train(experiment.filter(~held_out), recipe)
        fold = experiment.filter(held_out)
        cells = fold.cells
        mean = partial(np.average, weights=cells.count)
        if self.measure == "loss" and fitted.outcomes is not None:
            patterns = fold.patterns
            outcomes = fitted.outcomes.predict(cells.features[patterns.example])
            errors = cells.mean - outcomes[patterns.of_cell, cells.arm]
            return -float(mean(errors**2 + cells.squares / cells.count))
        scores, arms = policy.cell_scores(fold), range(1, len(fold.arms))
        measured = np.zeros_like(scores)
        for arm in arms:
            measured[:, arm] = aipw_effects(self.dr_scores, arm)[held_out]
        if self.measure == "policy_value":
            shares, prices = policy.allocate(fold, scores).shares, recipe.economics.prices(fold)
            dr_scores = self.dr_scores.filter(held_out)
            outcomes = dr_scores.matrix() + dr_scores.baseline[:, None]
            money = over_control(shares) * (prices.worth * outcomes - prices.cost)
            return float(mean(money.sum(axis=1)))
        by_arm = []
        for arm in arms:
            if (known := comparable(experiment, arm)[held_out]).any():
                compare = _area if self.measure == "auuc" else _effect_fit
                by_arm.append(compare(scores[known, arm], measured[known, arm], cells.count[known]))
        return float(np.mean(by_arm or 0.0))


def _area(scores: Floats, measured: Floats, count: Floats) -> float:
    return Ranking.of(scores, count).area(measured)


def _effect_fit(scores: Floats, measured: Floats, count: Floats) -> float:
    """How much less squared error the scores have than a prediction of no effect."""
    return float(np.average(scores * (2 * measured - scores), weights=count))
