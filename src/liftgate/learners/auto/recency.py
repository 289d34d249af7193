"""From which period on a policy's predictions look stale, so that earlier rows should count less.

Once a policy is in use, few people get another arm, and the gate needs many weeks of them to show
that effects have moved. But the outcomes of the people whom it treats change at once. Their
baseline may have changed instead, so this only sets weights, which can cause no bias.
"""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.learners.auto import budgets
from liftgate.learners.auto.training_rows import TrainingRows

# The chance of a false alarm at each period.
_ERROR = 1e-3
# With very many rows any two periods differ. Less than this share of the predicted effects' mean
# square is no change.
_MATERIAL = 0.1
# Eigenvalues below this share of the largest are rounding error.
_TOLERANCE = 1e-9


def latest_change(
    rows: TrainingRows, effects: Floats, baseline: Floats, design_effect: float
) -> int | None:
    """The first period after it. `effects` and `baseline` are the groups' predictions."""
    sample, groups = rows.sample, rows.groups
    cells, period = sample.cells, sample.period
    is_favoured = sample.design.logged[cells.design] & (sample.propensity > 0.5)
    treated = np.flatnonzero(is_favoured & (cells.arm > 0))
    treated = treated[groups.of_cell[treated] < budgets.CHANGE_GROUPS]
    present = np.unique(period[treated])
    if len(present) < 2:
        return None
    trends, sums = rows.terms.pairable[: budgets.CHANGE_COLUMNS], []
    for each in present:
        own = treated[period[treated] == each]
        group, count = groups.of_cell[own], cells.count[own]
        effect = effects[group, cells.arm[own] - 1]
        features = rows.terms.look_up(trends, groups.codes[group])
        # No column has a unit, or a large one would make the others look like rounding error.
        columns = np.vstack([features, effect / sample.outcome_spread]).T
        outcome, squares = cells.mean[own] - effect, cells.squares[own]
        sums.append(_regression_sums(columns, outcome, squares, count, baseline[group]))
    received = effects[groups.of_cell[treated], cells.arm[treated] - 1]
    least = _MATERIAL * np.average(received**2, weights=cells.count[treated])
    later = _LaterSums(*(np.cumsum(each[::-1], axis=0)[::-1] for each in zip(*sums, strict=True)))
    start = 0
    while step := later.since(start).clearest_change(design_effect, least):
        start += step
    return int(present[start]) if start else None


def _regression_sums(
    columns: Floats, outcome: Floats, squares: Floats, count: Floats, baseline: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """The fields of `_LaterSums` for one period. A season may shift or scale the baseline, so an
    intercept and a slope on it are taken out first."""
    root = np.sqrt(count)[:, None]
    both = root * np.column_stack([columns, outcome])
    season = root * np.column_stack([np.ones(len(count)), baseline])
    both -= season @ np.linalg.lstsq(season, both)[0]
    x, y = both[:, :-1], both[:, -1]
    return x.T @ x, x.T @ y, (x.T * ((y**2 + squares) / count)) @ x, count.sum()


@dataclass(frozen=True, eq=False)
class _LaterSums:
    """Of a regression of outcomes on features. Each row adds up a period and all later ones."""

    gram: Floats
    moment: Floats
    # The sandwich variance of `moment`.
    variance: Floats
    people: Floats

    def since(self, start: int) -> "_LaterSums":
        return _LaterSums(*(each[start:] for each in vars(self).values()))

    def clearest_change(self, design_effect: float, least: float) -> int:
        """The period from which the slopes differ, by a robust Chow test; 0 if there is none."""
        from scipy.special import chdtri

        if len(self.people) < 2:
            return 0
        after = self.gram[1:] @ np.linalg.pinv(self.gram[0], _TOLERANCE, hermitian=True)
        before = np.eye(after.shape[1]) - after
        score = self.moment[1:] - after @ self.moment[0]
        variance = before @ self.variance[1:] @ before.mT
        variance += after @ (self.variance[0] - self.variance[1:]) @ after.mT
        precision = np.linalg.pinv(design_effect * variance, _TOLERANCE, hermitian=True)
        chi_square = np.vecdot(score, np.matvec(precision, score))
        degrees = np.linalg.matrix_rank(precision, rtol=_TOLERANCE, hermitian=True)
        noise = design_effect * np.trace(self.variance[0]) / max(np.trace(self.gram[0]), 1e-300)
        error = noise / self.people[1:] + noise / (self.people[0] - self.people[1:])
        is_clear = chi_square > chdtri(degrees, _ERROR)
        is_clear &= (chi_square - degrees) * error > least
        return 1 + int(np.argmax(chi_square * is_clear)) if is_clear.any() else 0
