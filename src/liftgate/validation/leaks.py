"""The check that no feature gives the outcome away."""

import numpy as np

from liftgate.experiment import CompressedLog
from liftgate.validation.criteria import Criterion, Figure
from liftgate.validation.log import Log

_SAMPLED_CELLS = 1 << 18
_CELLS_PER_SIDE = 1500
# A feature gives the outcome away if it leaves this share of the reversals that chance would.
_FEWEST_REVERSALS = 0.02
# Where chance gives fewer reversals, it could also give none.
_FEWEST_EXPECTED_REVERSALS = 20


def outcome_leak(log: Log) -> Criterion:
    figures = [
        Figure(1, f"{name!r} determines {log.settings.outcome!r}, so it is a leak", name)
        for name, left in _reversals(log.sample).items()
        if left < _FEWEST_REVERSALS
    ]
    return Criterion(
        "No feature gives the outcome away",
        "Remove it from data.features: it cannot have been known before the arm was drawn, and "
        "adjusting for it hides every effect.",
        faults=figures,
        by_feature=True,
    )


def _reversals(experiment: CompressedLog) -> dict[str, float]:
    """With cells in the order of a feature, how often the outcome goes the wrong way, as a share
    of what chance would give. A feature that determines the outcome leaves none."""
    cells = experiment.cells
    # Cells are in random order. Those with a response may be rare, so they are taken apart.
    mean, squares = cells.mean[:_SAMPLED_CELLS], cells.squares[:_SAMPLED_CELLS]
    if not np.isfinite(mean).all():
        return {}
    silent = (mean == np.median(mean[:_CELLS_PER_SIDE])) & (squares == 0)
    sides = [np.flatnonzero(side)[:_CELLS_PER_SIDE] for side in (silent, ~silent)]
    # Shuffled, or ties in a feature would stay sorted by side.
    chosen = np.random.default_rng(0).permutation(np.concatenate(sides))
    # People with the same features and other outcomes show that no feature determines it.
    if (squares[chosen] > 1e-9 * experiment.outcome_spread**2).mean() > _FEWEST_REVERSALS:
        return {}
    outcome = np.unique(mean[chosen].astype(np.float32), return_inverse=True)[1]
    targets = [outcome]
    if not experiment.binary and len(sides[0]) >= _FEWEST_EXPECTED_REVERSALS:
        targets.append(silent[chosen].astype(np.intp))
    # The chance that one outcome is below another.
    chances = [(1 - ((np.bincount(target) / len(target)) ** 2).sum()) / 2 for target in targets]
    found = {}
    for feature, values in zip(experiment.schema.features, cells.features[chosen].T, strict=True):
        order = np.argsort(values, kind="stable")
        ordered = np.nan_to_num(values[order], nan=np.inf)
        # Neighbours are compared within a level; a number's blanks are a level of their own.
        level = ordered if feature.kind == "category" else np.isinf(ordered)
        compared = level[1:] == level[:-1]
        shares = [1.0]
        for target, chance in zip(targets, chances, strict=True):
            steps = np.diff(target[order])[compared]
            if (expected := chance * len(steps)) >= _FEWEST_EXPECTED_REVERSALS:
                shares.append(min((steps < 0).sum(), (steps > 0).sum()) / expected)
        found[feature.name] = min(shares)
    return found
