"""A trained policy on rows it never saw: its value, and how well its scores rank people."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from liftgate.compression.shuffle import PARTITION_THREADS
from liftgate.core.arrays import Floats, Integers
from liftgate.core.errors import NotEstimableError, SettingsError, suggest
from liftgate.core.estimate import Estimate
from liftgate.decision import Policy
from liftgate.estimation.contrast import arm_weights, contrast
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.ranking import AUTOC, AUUC, Ranking, Weighting
from liftgate.evaluation.curves import CurvePoint, area, area_terms, uplift_curve
from liftgate.evaluation.deciles import Decile, deciles
from liftgate.evaluation.explanation import Segment, drivers, segments
from liftgate.evaluation.spending import (
    LimitCost,
    SpendPoint,
    has_costs,
    limit_costs,
    spend_curve,
    spend_marks,
)
from liftgate.evaluation.value import Valuation, difference

_TABLES = ("curves", "deciles", "spend_curve", "segments", "guardrails", "limit_costs")
# Enough to tell who gets what.
_DESCRIBED_CELLS, _FEW_CELLS = 250_000, 2_000
_CELLS_FOR_THREADS = 100_000


@dataclass(frozen=True)
class Cutoff:
    """Where the stored threshold cuts one arm's ranking. The score is None if it cuts nowhere."""

    share: float
    score: float | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(Valuation):
    """Rankings put the best people first, so where lower is better they start at the lowest score
    and curves show the reduction. Per-arm figures leave out the arms in `not_estimable`."""

    policy: Policy
    # Cells × arms: the model's scores, and the same as effects.
    scores: Floats
    effects: Floats
    # Each cell's step, where the steps' policies are judged in the place of `policy`.
    step: Integers | None = None

    def plot(self, arm: str | None = None) -> Any:
        """A Plotly figure of the spend curve and every arm's uplift curve, or one arm's charts."""
        from liftgate.report import notebook

        return notebook.plot(self.figures(), arm)

    def table(self, name: str) -> pd.DataFrame:
        """`curves`, `deciles`, `spend_curve`, `segments`, `guardrails` or `limit_costs`."""
        if name not in _TABLES:
            raise SettingsError(f"There is no table {name!r}. {suggest(name, _TABLES)}")
        content = getattr(self, name)
        if not isinstance(content, dict):
            return pd.json_normalize(list(map(asdict, content)), sep="_")
        rows = [{"arm": arm, **asdict(row)} for arm, table in content.items() for row in table]
        return pd.json_normalize(rows, sep="_")

    @property
    def in_use(self) -> Valuation:
        return self._own[0]

    @cached_property
    def _own(self) -> tuple[Valuation, Floats]:
        return (self, self.scores) if self.step is None else self._on_some(_DESCRIBED_CELLS)

    def _on_some(self, most_cells: int) -> tuple[Valuation, Floats]:
        """`policy` itself on some of these people, and its scores for them."""
        every = len(self.scores) // most_cells + 1
        own = self.filter(np.arange(len(self.scores)) % every == 0)
        people = own.dr_scores.experiment
        scores = self.policy.cell_scores(people)
        single = self.policy.single_arm().allocate(people, scores)
        allocation = self.policy.allocate(people, scores)
        return replace(own, allocation=allocation, best_arm_allocation=single), scores

    @property
    def is_single_arm(self) -> bool:
        """Whether `policy` does just what the best single arm does."""

        def agrees(own: Valuation) -> bool:
            return not difference(own.allocation, own.best_arm_allocation)[0].any()

        # A few people mostly settle it, which spares scoring them all.
        has_many = len(self.scores) > _FEW_CELLS
        return (not has_many or agrees(self._on_some(_FEW_CELLS)[0])) and agrees(self.in_use)

    @property
    def direction(self) -> int:
        return self.economics.direction

    @cached_property
    def not_estimable(self) -> dict[str, str]:
        """Arms that some people could not get, and why that matters."""
        reasons = {}
        for arm, name in enumerate(self.policy.arms[1:], start=1):
            try:
                self.dr_scores.require_possible(arm_weights(len(self.policy.arms), arm))
            except NotEstimableError as error:
                reasons[name] = str(error)
        return reasons

    @cached_property
    def auuc(self) -> dict[str, Estimate]:
        return self._areas(AUUC)

    @cached_property
    def autoc(self) -> dict[str, Estimate]:
        return self._areas(AUTOC)

    @cached_property
    def heterogeneity_p_value(self) -> float:
        """One-sided test that effects rise with the scores, over all arms at once.

        It sums the arms' AUUCs, each weighted by how much the model says that effect varies.
        """
        count = self.dr_scores.experiment.cells.count
        weights, influence = np.zeros_like(self.scores), np.zeros(len(count))
        for arm, ranking in self._rankings.items():
            centred = self.effects[:, arm] - np.average(self.effects[:, arm], weights=count)
            spread = np.sqrt(np.average(centred**2, weights=count))
            own, own_influence = area_terms(*self._pair(arm), ranking, AUUC)
            weights[:, [0, arm]] += spread * own[:, :2]
            influence += spread * own_influence
        return contrast(self.dr_scores, weights, influence=influence).p_value

    @cached_property
    def curves(self) -> dict[str, list[CurvePoint]]:
        """Scores here are multiplied by `direction`, so that higher is always better."""
        return {
            self.policy.arms[arm]: uplift_curve(*self._pair(arm), ranking)
            for arm, ranking in self._rankings.items()
        }

    @cached_property
    def cutoffs(self) -> dict[str, Cutoff]:
        """For each arm alone, the people for whom the stored threshold prefers it to control."""
        own, scores = self._own
        shares = self.policy.cutoff_shares(own.dr_scores.experiment, scores)
        cutoffs = {}
        for arm, ranking in self._rankings.items():
            share = shares[self.policy.arms[arm]]
            score = ranking.score_at(np.array([share * (1 - 1e-12)]))[0]
            cutoffs[self.policy.arms[arm]] = Cutoff(float(share), float(score) if share else None)
        return cutoffs

    @cached_property
    def deciles(self) -> dict[str, list[Decile]]:
        return {
            self.policy.arms[arm]: deciles(
                self.dr_scores.pair(arm).experiment, ranking, self.effects[:, arm]
            )
            for arm, ranking in self._rankings.items()
        }

    @cached_property
    def spend_curve(self) -> list[SpendPoint]:
        return spend_curve(self.dr_scores, self.policy, self.scores, self.step, self.cell_weights)

    @cached_property
    def limit_costs(self) -> list[LimitCost]:
        judged = self.dr_scores, self.policy, self.scores, self.step, self.cell_weights
        return limit_costs(*judged, self.in_use.dr_scores.experiment)

    @cached_property
    def drivers(self) -> dict[str, float]:
        return drivers(self.policy, self.dr_scores.experiment)

    @cached_property
    def segments(self) -> list[Segment]:
        if self.not_estimable:
            return []
        by = list(self.drivers) or self.policy.schema.names
        gains = self.policy.net_gains(self.dr_scores.experiment, self.scores)
        return segments(self.dr_scores, self.effects, gains, by)

    def metrics(self) -> dict[str, Any]:
        return super().metrics() | self.ranking_metrics()

    def _work_out(self, *names: str) -> None:
        """Compute these figures side by side, where that pays."""
        if len(self.scores) > _CELLS_FOR_THREADS and self._rankings:
            list(PARTITION_THREADS.map(partial(getattr, self), names))

    def ranking_metrics(self) -> dict[str, Any]:
        self._work_out("heterogeneity_p_value", "auuc", "autoc")
        absent = {arm: {"not_estimable": reason} for arm, reason in self.not_estimable.items()}
        return {
            "auuc": {arm: asdict(estimate) for arm, estimate in self.auuc.items()} | absent,
            "autoc": {arm: asdict(estimate) for arm, estimate in self.autoc.items()} | absent,
            "heterogeneity_p_value": self.heterogeneity_p_value,
        }

    def figures(self) -> dict[str, Any]:
        """Everything that the report draws, as JSON."""
        self._work_out("segments", "spend_curve", "curves", "deciles", "limit_costs")
        return {
            "outcome": self.policy.outcome,
            "binary": self.dr_scores.experiment.binary,
            "method": self.policy.method,
            "ranks_only": self.policy.model.ranks_only,
            "terms": {
                "policy": self.economics.settings.model_dump(mode="json"),
                "value_sign": self.direction,
            },
            "sequential": self.step is not None,
            "has_costs": has_costs(self.economics),
            "details": self.policy.details,
            "curves": {arm: list(map(asdict, curve)) for arm, curve in self.curves.items()},
            "cutoffs": {arm: asdict(cutoff) for arm, cutoff in self.cutoffs.items()},
            "deciles": {arm: list(map(asdict, table)) for arm, table in self.deciles.items()},
            "spend_curve": list(map(asdict, self.spend_curve)),
            "limit_costs": list(map(asdict, self.limit_costs)),
            **spend_marks(self.policy),
            "drivers": self.drivers,
            "segments": list(map(asdict, self.segments)),
        }

    @cached_property
    def _rankings(self) -> dict[int, Ranking]:
        count = self.dr_scores.experiment.cells.count
        return {
            arm: Ranking.within(self.direction * self.scores[:, arm], count, self.step)
            for arm, name in enumerate(self.policy.arms)
            if arm and name not in self.not_estimable
        }

    def _pair(self, arm: int) -> tuple[DoublyRobustScores, Floats]:
        """Scores in which `arm` comes second, and the weights of its gain over control."""
        dr_scores = self.dr_scores.pair(arm)
        return dr_scores, self.direction * arm_weights(len(dr_scores.arm_offsets), 1)

    def _areas(self, weighting: Weighting) -> dict[str, Estimate]:
        return {
            self.policy.arms[arm]: area(*self._pair(arm), ranking, weighting).estimate()
            for arm, ranking in self._rankings.items()
        }
