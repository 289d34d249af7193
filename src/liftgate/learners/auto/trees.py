"""The member for deep interactions: boosted trees, kept if they help out of fold."""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.core.boosting import TreeGrower
from liftgate.learners.auto import budgets
from liftgate.learners.auto.groups import Groups
from liftgate.learners.auto.task import Fit, MemberTask
from liftgate.models import Booster, Predictor, Sum
from liftgate.models.binned import CODES

# The standard errors by which out-of-fold predictions must follow the target.
_LEAST_LEAD = 2.5
_STEEPEST = 1.25
# So many can place a threshold more finely than the usual bins do.
_MANY_GROUPS = 100_000


@dataclass(frozen=True, eq=False)
class Boosted:
    grower: TreeGrower
    label: Floats
    rounds: int
    out_of_fold: Floats

    @classmethod
    def of(cls, grower: TreeGrower, groups: Groups, label: Floats) -> "Boosted":
        if not groups.fold.any():
            return cls(grower, label, 0, np.zeros(len(label)))
        most = int(np.clip(budgets.TREE_WORK / len(groups), *budgets.TREE_ROUNDS))
        fitted = grower.cross_fit(label, groups.fold, most)
        return cls(grower, label, fitted.rounds, fitted.out_of_fold * (fitted.rounds > 0))

    def refitted(self) -> list[Predictor]:
        """One model of all folds, which predicts quicker than theirs; none if no tree helps."""
        return [Booster.of(self.grower.grow(self.label, self.rounds))] if self.rounds else []


def learning_rate(groups: Groups) -> float:
    """Among many groups, fewer and longer steps learn about as well."""
    return float(np.clip(0.15 * (len(groups) / 20_000) ** 0.25, 0.15, 0.4))


def effect_trees(task: MemberTask) -> TreeGrower:
    groups, weight = task.groups, task.target.weight
    people = groups.people.sum()
    leaf_people = max(20.0, np.sqrt(people))
    settings = {
        "boost_from_average": False,
        "learning_rate": learning_rate(groups),
        "num_leaves": int(np.clip(np.sqrt(people) / 20, 8, 48)),
        "min_sum_hessian_in_leaf": leaf_people,
        "lambda_l2": leaf_people,
    }
    if len(groups) > _MANY_GROUPS:
        settings["max_bin"] = CODES - 1
    return TreeGrower(groups.codes, weight * (people / weight.sum()), groups.categorical, settings)


def fit_trees(task: MemberTask, grower: TreeGrower) -> Fit | None:
    groups, target = task.groups, task.target.centred()
    parts, weights = [], []
    out_of_fold = np.zeros_like(target.total)
    for output, total in enumerate(target.total.T[: budgets.TREE_CONTRASTS]):
        boosted = Boosted.of(grower, groups, total / target.weight)
        varying = boosted.out_of_fold - np.average(boosted.out_of_fold, weights=target.weight)
        moment = varying @ total
        lead = moment / np.sqrt(varying**2 @ target.squares + 1e-300)
        if lead > _LEAST_LEAD:
            slope = min(moment / (varying**2 @ target.weight) * (1 - lead**-2), _STEEPEST)
            parts += boosted.refitted()
            weights.append(tuple((slope * np.eye(target.total.shape[1])[output]).tolist()))
            out_of_fold[:, output] = slope * varying
    return Fit(Sum(tuple(parts), tuple(weights)), out_of_fold=out_of_fold) if parts else None
