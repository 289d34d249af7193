"""The peers. Each yields every week's arms, and then learns from that week's outcomes."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from benchmarks.seasons.world import WEEKS

# Prior variances to choose from, for an outcome of variance 1.
_EFFECT_VARIANCES = np.geomspace(1e-6, 1e-1, 16)
_BASELINE_VARIANCE = 0.1
# Halving the posterior's spread gave the least regret.
_SPREAD = 0.5


def _first_arms(season):
    return pd.Index(season.arms).get_indexer(season.world.log.arm)


def _design(season, people):
    """A constant, normal scores of the numbers, and indicators of the levels."""
    columns, log = [np.ones((len(people), 1))], season.world.log
    for name in season.world.features:
        if isinstance(log[name].dtype, pd.CategoricalDtype):
            columns.append(pd.get_dummies(people[name]).to_numpy(float))
        else:
            rank = np.searchsorted(np.sort(log[name]), people[name]) + 0.5
            columns.append(norm.ppf(rank / (len(log) + 1))[:, None])
    return np.hstack(columns)


def thompson(season):
    """One Bayesian regression with a shared baseline and effects by arm. The effects' prior
    variance is chosen by marginal likelihood, and each person gets a draw of their own."""
    log, arms, random = season.world.log, len(season.arms), np.random.default_rng(season.seed)
    x, arm, y = _design(season, log), _first_arms(season), log.y.to_numpy()
    centre, scale, width = y.mean(), y.std(), x.shape[1]
    gram = moment = squares = rows = 0
    for week in range(1, WEEKS + 1):
        wide = np.hstack([x, *(x * (arm == each)[:, None] for each in range(arms))])
        y = (y - centre) / scale
        gram, moment = gram + wide.T @ wide, moment + wide.T @ y
        squares, rows = squares + y @ y, rows + len(y)
        fits = []
        for variance in _EFFECT_VARIANCES:
            prior = np.repeat([_BASELINE_VARIANCE] + [variance] * arms, width)
            precision = gram + np.diag(1 / prior)
            mean = np.linalg.solve(precision, moment)
            noise = (squares - mean @ moment) / rows
            deviance = rows * np.log(noise) + np.linalg.slogdet(precision)[1] + np.log(prior).sum()
            fits.append((deviance, mean, noise * np.linalg.inv(precision)))
        _, mean, covariance = min(fits, key=lambda fit: fit[0])
        x = _design(season, season.people(week))
        draws = random.multivariate_normal(mean, _SPREAD**2 * covariance, len(x), method="cholesky")
        effects = np.einsum("paw,pw->pa", draws[:, width:].reshape(len(x), arms, width), x)
        yield (arm := effects.argmax(axis=1))
        y = season.outcomes(week, arm)


def vowpal_wabbit(season):
    """SquareCB, on standardised features and costs."""
    from vowpalwabbit import Workspace

    model = Workspace("--cb_explore_adf --squarecb --gamma_scale 1 -q sa -l 0.1 --quiet")
    log, random = season.world.log, np.random.default_rng(season.seed)
    actions = [f"|a {arm}" for arm in season.arms]

    def contexts(people):
        lines = pd.Series("shared |s", index=people.index)
        for name in season.world.features:
            if isinstance(log[name].dtype, pd.CategoricalDtype):
                lines += f" {name}=" + people[name].astype(str)
            else:
                standard = (people[name] - log[name].mean()) / log[name].std()
                lines += f" {name}:" + standard.round(4).astype(str)
        return lines.tolist()

    shared, arm, y = contexts(log), _first_arms(season), log.y.to_numpy()
    chance = np.full(len(log), 1 / len(actions))
    for week in range(1, WEEKS + 1):
        costs = (log.y.mean() - y) / log.y.std()
        for context, taken, cost, p in zip(shared, arm, costs, chance, strict=True):
            lines = [context, *actions]
            lines[1 + taken] = f"0:{cost:.4f}:{p:.6f} {actions[taken]}"
            model.learn(lines)
        shared = contexts(season.people(week))
        chances = np.array([model.predict([context, *actions]) for context in shared])
        arm = (chances.cumsum(axis=1)[:, :-1] < random.random((len(shared), 1))).sum(axis=1)
        yield arm
        y, chance = season.outcomes(week, arm), chances[np.arange(len(arm)), arm]
