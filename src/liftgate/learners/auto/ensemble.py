"""The steps of `auto`, in order."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from liftgate.arrays import Floats, sum_by
from liftgate.experiment import Experiment
from liftgate.learners.auto.boosting import Growth, fit_boosted
from liftgate.learners.auto.contrasts import Contrasts
from liftgate.learners.auto.groups import Groups, Member, Target, pool, predict_rows
from liftgate.learners.auto.outcome import fit_baseline, relative_variance
from liftgate.learners.auto.smooth import fit_smooth, screen
from liftgate.learners.auto.stack import stack
from liftgate.learners.auto.terms import build_terms
from liftgate.learners.recipe import Fitted, Recipe
from liftgate.models import Constant, Scores, Sum
from liftgate.models.binned import Binned, Mixed, Scaled, WithIndex
from liftgate.rewards import Rewards

_FEWEST_PEOPLE = 40
DEBUG = {}
T = dict(leaves=6, rate=0.1, leaf=1.0, extra=False, wt=0.3, extra2=False, clip=1.0, tp=0.5)


def fit_auto(experiment: Experiment, recipe: Recipe) -> Fitted:
    # BLAS sums in an order that depends on its threads.
    with threadpool_limits(1, user_api="blas"):
        return _fit(experiment, recipe)


def _single_arm(effects: Floats) -> Fitted:
    return Fitted(Constant(tuple(effects.tolist())), {"members": {}})


def _residuals(experiment, residual):
    rewards = Rewards.from_residuals(experiment, residual, experiment.cells.squares)
    return rewards.residual, rewards.average_effects


def _fit(experiment: Experiment, recipe: Recipe) -> Fitted:
    cells, scale, workers = experiment.cells, experiment.outcome_spread, recipe.workers
    plain = Rewards.unadjusted(experiment)
    outcome, averages = plain.residual / scale, plain.average_effects
    del plain
    groups, bins = pool(experiment)
    if (
        len(groups.folds) < 2
        or experiment.rows < _FEWEST_PEOPLE
        or not np.ptp(groups.codes, axis=0).any()
    ):
        return _single_arm(averages)
    squares = cells.squares / scale**2
    outcome -= (
        sum_by(cells.stratum, cells.count * outcome) / (sum_by(cells.stratum, cells.count) + 1)
    )[cells.stratum]
    target = Target(
        groups.people,
        groups.sum(cells.count * outcome)[:, None],
        groups.sum(cells.count * outcome**2 + squares),
    )
    baseline = fit_baseline(groups, target, workers)
    residual = (cells.mean - experiment.outcome_mean) / scale - baseline.out_of_fold[groups.of_cell]
    residual -= (
        sum_by(cells.stratum, cells.count * residual) / (sum_by(cells.stratum, cells.count) + 1)
    )[cells.stratum]
    residual, averages = _residuals(experiment, residual)
    groups, edges = groups.with_index(baseline.out_of_fold)
    variances = relative_variance(experiment, groups, residual, squares)
    variance = variances[groups.codes[:, -1]]
    rank = min(int(T["clip"] * np.sqrt(len(cells)) / 2), len(cells) - 1)
    spread = np.sqrt((cells.count * residual**2 + squares).sum() / experiment.rows)
    limit = max(4 * spread, -np.partition(-np.abs(residual), rank)[rank])
    residual = np.clip(residual, -limit, limit)

    terms = build_terms(groups, last_is_baseline=True)
    contrasts = Contrasts.of(experiment, groups)
    ones = np.ones(len(groups))
    shape = np.ones(1)
    if len(experiment.arms) > 2:
        rough = screen(groups, terms, contrasts.target(residual, squares).scaled(ones, variance))
        contrasts, shape = contrasts.turned(rough, averages)
    target = contrasts.target(residual, squares)
    average = contrasts.of_arms(averages)
    # Residuals are centred by arm; a proportional effect needs its average back.
    whole = replace(target, total=target.total + target.weight[:, None] * average)
    additive = target.scaled(ones, variance)

    def times(member, factors):
        factor = factors[groups.codes[:, -1:]].astype(np.float32)
        return Member(Scaled(member.predictor, factors), member.out_of_fold * factor)

    members, expected = {}, {}
    members["additive"], support = fit_smooth(
        groups, additive, screen(groups, terms, additive), shape
    )
    expected["additive"] = 1 - T["wt"]
    supports = [support]
    if np.average((variance - 1) ** 2, weights=groups.people) > 0.15**2:
        scaled = whole.scaled(variance, variance)
        member, support = fit_smooth(groups, scaled, screen(groups, terms, scaled), shape)
        supports.append(support)
        members["proportional"] = times(member, variances)
        expected["additive"] = expected["proportional"] = (1 - T["wt"]) / 2
    people = experiment.rows
    if len(groups) < 500_000:
        growth = Growth(
            T["leaves"], T["rate"], 100, 10, max(20.0, T["leaf"] * np.sqrt(people)), T["extra"]
        )
        if trees := fit_boosted(
            groups, target.scaled(variance ** T["tp"], variance), growth, workers
        ):
            members["trees"], expected["trees"] = times(trees, variances ** T["tp"]), T["wt"]
    guess = np.array(list(expected.values()))
    weights, z = stack(groups, additive, list(members.values()), guess / guess.sum())

    blend = sum(
        np.float32(weight) * member.out_of_fold for weight, member in zip(weights, members.values())
    )
    blend = blend - np.average(blend, axis=0, weights=groups.people)
    left = contrasts.target(residual - contrasts.explain(blend), squares)
    growth = Growth(
        int(np.clip(np.sqrt(people) / 40, 4, 48)),
        0.1 if people < 500_000 else 0.3,
        200 if len(groups) < 500_000 else 20,
        6,
        max(20.0, np.sqrt(people)),
        T["extra2"],
    )
    if trees := fit_boosted(groups, left.scaled(variance ** T["tp"], variance), growth, workers):
        members["residual_trees"] = times(trees, variances ** T["tp"])
        extra, z2 = stack(
            groups,
            left.scaled(ones, variance),
            [members["residual_trees"]],
            np.array([T.get("rw", 0.3)]),
        )
        weights = np.append(weights, extra)
    DEBUG.update(z=z, supports=supports, members=members, weights=weights)
    used = {
        name: float(weight) for name, weight in zip(members, weights, strict=True) if weight > 0.01
    }
    if not used:
        return _single_arm(scale * averages)
    blended = Sum(tuple(members[name].predictor for name in used), tuple(used.values()))
    varying = WithIndex(baseline.predictor, edges, Mixed(blended, scale * contrasts.to_effects))
    sample = slice(None, None, -(-len(groups) // 200_000))
    level = np.average(
        predict_rows(varying, groups.codes[sample, :-1]), axis=0, weights=groups.people[sample]
    )
    offset = tuple((scale * averages[1:] - level).tolist())
    return Fitted(Scores(Sum((Binned(bins, varying),), (1.0,), offset)), {"members": used})
