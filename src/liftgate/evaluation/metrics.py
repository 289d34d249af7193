"""Ranking metrics as plain functions, for scores from any tool."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from liftgate.compression.buckets import Buckets
from liftgate.core.arrays import Floats, sum_by
from liftgate.core.errors import DataError, NotEstimableError
from liftgate.core.estimate import Estimate
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.ranking import AUTOC, AUUC, Ranking, Weighting
from liftgate.evaluation.curves import RankedArm
from liftgate.experiment import Cells, CompressedLog, Design
from liftgate.schema.features import Schema
from liftgate.schema.settings import DataSettings

_Curve = Callable[[Floats, Floats, Floats, Floats], Floats]


def auuc(scores: ArrayLike, treated: ArrayLike, outcome: ArrayLike) -> Estimate:
    """The area between the uplift curve and the random line, in outcome units.

    Everybody must have had the same chance of treatment; `evaluate` handles other designs.

    Args:
        scores: Each person's score. A higher one promises more effect.
        treated: 1 for each person who got the arm, and 0 for control.
        outcome: Each person's outcome.
    """
    return _area(AUUC, *_columns(scores, treated, outcome))


def autoc(scores: ArrayLike, treated: ArrayLike, outcome: ArrayLike) -> Estimate:
    """Like `auuc`, with more weight on the very top of the ranking.

    Args:
        scores: Each person's score. A higher one promises more effect.
        treated: 1 for each person who got the arm, and 0 for control.
        outcome: Each person's outcome.
    """
    return _area(AUTOC, *_columns(scores, treated, outcome))


def scikit_uplift_auuc(scores: ArrayLike, treated: ArrayLike, outcome: ArrayLike) -> float:
    """scikit-uplift's `uplift_auc_score`: the area as a share of a perfect ranking's.

    Args:
        scores: Each person's score. A higher one promises more effect.
        treated: 1 for each person who got the arm, and 0 for control.
        outcome: Each person's outcome, 0 or 1.
    """
    scores, treated, outcome = _columns(scores, treated, outcome)
    control_responders = (outcome * (1 - treated)).sum()
    treated_abstainers = ((1 - outcome) * treated).sum()
    tie_break = outcome if control_responders > treated_abstainers else treated

    def curve(treated_y: Floats, treated_n: Floats, control_y: Floats, control_n: Floats) -> Floats:
        difference = treated_y / np.maximum(treated_n, 1) - control_y / np.maximum(control_n, 1)
        heights: Floats = difference * (treated_n + control_n)
        return heights

    return _normalised(curve, scores, 2.0 * (outcome == treated) + tie_break, treated, outcome)


def scikit_uplift_qini(scores: ArrayLike, treated: ArrayLike, outcome: ArrayLike) -> float:
    """scikit-uplift's `qini_auc_score`, with its default of allowing negative effects.

    Args:
        scores: Each person's score. A higher one promises more effect.
        treated: 1 for each person who got the arm, and 0 for control.
        outcome: Each person's outcome, 0 or 1.
    """
    scores, treated, outcome = _columns(scores, treated, outcome)

    def curve(treated_y: Floats, treated_n: Floats, control_y: Floats, control_n: Floats) -> Floats:
        heights: Floats = treated_y - control_y * treated_n / np.maximum(control_n, 1)
        return heights

    return _normalised(curve, scores, outcome * (2 * treated - 1), treated, outcome)


def _area(weighting: Weighting, scores: Floats, treated: Floats, outcome: Floats) -> Estimate:
    dr_scores = DoublyRobustScores.unadjusted(_as_experiment(treated, outcome))
    return RankedArm(dr_scores, Ranking.of(scores, np.ones(len(scores)))).area(weighting)


def _as_experiment(treated: Floats, outcome: Floats) -> CompressedLog:
    """With a cell for each row, in order, and the observed shares."""
    features = np.zeros((len(outcome), 0), dtype=np.float32)
    cells = Cells.of({"features": features, "arm": treated.astype(np.int16), "mean": outcome})
    design = Design(np.ones((1, 2)), observed=np.array([True]), logged=np.array([False]))
    return CompressedLog(
        settings=DataSettings(treatment="arm", control="0", outcome="y", shares="observed"),
        schema=Schema(()),
        arms=("0", "1"),
        strata=("all",),
        design=design.fitted_to(design.people(cells)),
        buckets=Buckets(),
        cells=cells,
        binary_outcomes=("y",) if np.isin(outcome, (0, 1)).all() else (),
        waves=("all",),
        log_waves=(len(outcome),),
    )


def _normalised(
    curve: _Curve, scores: Floats, perfect: Floats, treated: Floats, outcome: Floats
) -> float:
    if not np.isin(outcome, (0, 1)).all():
        raise DataError("scikit-uplift's metrics need an outcome of 0 and 1. Use liftgate.auuc.")

    def above_random(by: Floats) -> float:
        ranking = Ranking.of(by, np.ones(len(by)))
        running = (
            np.cumsum(sum_by(ranking.group_of_cell, column))
            for column in (outcome * treated, treated, outcome * (1 - treated), 1 - treated)
        )
        heights = np.append(0.0, curve(*running))
        return float(np.trapezoid(heights, ranking.edges) - heights[-1] / 2)

    if (best := above_random(perfect)) == 0:
        raise NotEstimableError(
            f"Not estimable: with {outcome.sum():,.0f} responders in {len(outcome):,} rows, "
            "even a perfect ranking has no area."
        )
    return above_random(scores) / best


def _columns(
    scores: ArrayLike, treated: ArrayLike, outcome: ArrayLike
) -> tuple[Floats, Floats, Floats]:
    columns = _column("scores", scores), _column("treated", treated), _column("outcome", outcome)
    if len({len(column) for column in columns}) > 1:
        lengths = ", ".join(f"{len(column):,}" for column in columns)
        raise DataError(f"scores, treated and outcome must be equally long, not {lengths}.")
    indexes = [
        c.index for c in (scores, treated, outcome) if isinstance(c, pd.Series | pd.DataFrame)
    ]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise DataError(
            "scores, treated and outcome have different indexes, so their rows may not be the same "
            "people. Put them in one order, as with scores.loc[treated.index], or pass arrays."
        )
    if others := int((~np.isin(columns[1], (0, 1))).sum()):
        raise DataError(f"treated must be 0 or 1, but {others:,} values are not.")
    if (ones := int(columns[1].sum())) in (0, len(columns[1])):
        raise NotEstimableError(
            f"Not estimable: {ones:,} treated and {len(columns[1]) - ones:,} control rows."
        )
    return columns


def _column(name: str, values: ArrayLike) -> Floats:
    try:
        column = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold only numbers: {error}.") from None
    if column.ndim == 0 or column.size != len(column):
        raise DataError(f"{name} must be one column, but has the shape {column.shape}.")
    if bad := int((~np.isfinite(column)).sum()):
        raise DataError(f"{name} has {bad:,} NaN or infinite values of {len(column):,}.")
    return column.ravel()
