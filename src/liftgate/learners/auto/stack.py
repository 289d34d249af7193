"""Weights for the members, from their out-of-fold predictions."""

from collections.abc import Sequence

import numpy as np

from liftgate.learners.auto.groups import Groups, Member, Target, blocks

# Standard deviations of the prior around the expected weights.
_DOUBT_IN_EACH = 0.35
_DOUBT_IN_SUM = 0.3


def stack(
    groups: Groups, target: Target, members: Sequence[Member], expected: Sequence[float]
) -> tuple[list[float], float]:
    """Non-negative weights, and the standard errors by which the expected blend beats a constant.

    Members shrink themselves, so `expected` is a fair guess. The weights leave it only as far as
    the evidence goes: plain least squares would chase noise wherever the signal is faint.
    """
    from scipy.optimize import nnls

    gram, noise = np.zeros((2, len(members), len(members)))
    moment = np.zeros(len(members))
    for rows in groups.folds:
        weight = target.weight[rows]
        # A fold's level reflects the other folds' noise, and says nothing about any one person.
        levels = np.array([weight @ member.out_of_fold[rows] for member in members]) / weight.sum()
        for block in blocks(rows):
            varying = np.array([member.out_of_fold[block] for member in members]) - levels[:, None]
            flat = varying.reshape(len(members), -1)
            gram += (varying * target.weight[block, None]).reshape(flat.shape) @ flat.T
            noise += (varying * target.squares[block, None]).reshape(flat.shape) @ flat.T
            moment += flat @ target.total[block].ravel()
    guess = np.array(expected)
    if guess @ noise @ guess <= 0:
        return [0.0] * len(members), 0.0
    variance = np.trace(noise) / np.trace(gram)
    prior = np.eye(len(members)) / _DOUBT_IN_EACH**2 + 1 / _DOUBT_IN_SUM**2
    root = np.linalg.cholesky(gram / variance + prior)
    weights, _ = nnls(root.T, np.linalg.solve(root, moment / variance + prior @ guess))
    return weights.tolist(), float(guess @ moment / np.sqrt(guess @ noise @ guess))
