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
from liftgate.decision import PricedModel
from liftgate.estimation.contrast import arm_weights, contrast
from liftgate.estimation.ranking import AUTOC, AUUC, Ranking
from liftgate.evaluation import spending
from liftgate.evaluation.curves import CurvePoint, RankedArm
from liftgate.evaluation.deciles import Decile, deciles
from liftgate.evaluation.explanation import Segment, drivers, segments
from liftgate.evaluation.value import Valuation, difference

_TABLES = ("curves", "deciles", "spend_curve", "segments", "guardrails", "limit_costs")
# Enough to tell who gets what.
_DESCRIBED_CELLS = 250_000
_CELLS_FOR_THREADS = 100_000
# Policies that differ for this share of the training people differ on the judged ones too.
_CLEARLY_MOVED = 0.05


@dataclass(frozen=True)
class Cutoff:
    """Where the stored threshold cuts one arm's ranking. The score is None if it cuts nowhere."""

    share: float
    score: float | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(Valuation):
    """Rankings put the best people first, so where lower is better they start at the lowest score
    and curves show the reduction. Per-arm figures leave out the arms in `not_estimable`."""

    policy: PricedModel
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
        """`policy` itself on these people, or on some of very many, and its scores for them."""
        if self.step is None:
            return self, self.scores
        every = len(self.scores) // _DESCRIBED_CELLS + 1
        own = self.filter(np.arange(len(self.scores)) % every == 0)
        people = own.dr_scores.experiment
        scores = self.policy.cell_scores(people)
        single = self.policy.single_arm().allocate(people, scores)
        allocation = self.policy.allocate(people, scores)
        return replace(own, allocation=allocation, best_arm_allocation=single), scores

    @property
    def is_single_arm(self) -> bool:
        """Whether `policy` does just what the best single arm does."""
        policy, people = self.policy, self.policy.sample.count
        own, single = (
            each.shadow_prices.shares(each.problem(policy.sample_offers, people))
            for each in (policy, policy.single_arm())
        )
        # The predictions that it stores mostly settle this, which spares scoring anybody.
        if np.average(np.abs(own - single).sum(axis=1) / 2, weights=people) > _CLEARLY_MOVED:
            return False
        return not difference(self.in_use.allocation, self.in_use.best_arm_allocation)[0].any()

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
    def _ranked(self) -> dict[str, RankedArm]:
        count, direction = self.dr_scores.experiment.cells.count, self.economics.direction
        return {
            name: RankedArm(
                self.dr_scores.pair(arm),
                Ranking.within(direction * self.scores[:, arm], count, self.step),
                direction,
            )
            for arm, name in enumerate(self.policy.arms)
            if arm and name not in self.not_estimable
        }

    @cached_property
    def auuc(self) -> dict[str, Estimate]:
        return {name: arm.area(AUUC) for name, arm in self._ranked.items()}

    @cached_property
    def autoc(self) -> dict[str, Estimate]:
        return {name: arm.area(AUTOC) for name, arm in self._ranked.items()}

    @cached_property
    def heterogeneity_p_value(self) -> float:
        """One-sided test that effects rise with the scores, over all arms at once.

        It sums the arms' AUUCs, each weighted by how much the model says that effect varies.
        """
        count = self.dr_scores.experiment.cells.count
        weights, influence = np.zeros_like(self.scores), np.zeros(len(count))
        for name, ranked in self._ranked.items():
            arm, (own, own_influence) = self.policy.arms.index(name), ranked.area_terms(AUUC)
            centred = self.effects[:, arm] - np.average(self.effects[:, arm], weights=count)
            spread = np.sqrt(np.average(centred**2, weights=count))
            weights[:, [0, arm]] += spread * own[:, :2]
            influence += spread * own_influence
        return contrast(self.dr_scores, weights, influence=influence).p_value

    @cached_property
    def curves(self) -> dict[str, list[CurvePoint]]:
        """Where a lower outcome is better, scores here have the other sign."""
        return {name: arm.curve() for name, arm in self._ranked.items()}

    @cached_property
    def cutoffs(self) -> dict[str, Cutoff]:
        """For each arm alone, the people for whom the stored threshold prefers it to control."""
        own, scores = self._own
        shares, cutoffs = self.policy.cutoff_shares(own.dr_scores.experiment, scores), {}
        for name, arm in self._ranked.items():
            (score,) = arm.ranking.score_at(np.array([shares[name] * (1 - 1e-12)])).tolist()
            cutoffs[name] = Cutoff(shares[name], score if shares[name] else None)
        return cutoffs

    @cached_property
    def deciles(self) -> dict[str, list[Decile]]:
        effects = dict(zip(self.policy.arms, self.effects.T, strict=True))
        return {name: deciles(arm, effects[name]) for name, arm in self._ranked.items()}

    @cached_property
    def _lists(self) -> list[spending.JudgedList]:
        judged = self.dr_scores, self.policy, self.scores, self.step, self.cell_weights
        return spending.lists_of_steps(*judged)

    @cached_property
    def spend_curve(self) -> list[spending.SpendPoint]:
        return spending.spend_curve(self.policy, self._lists)

    @cached_property
    def limit_costs(self) -> list[spending.LimitCost]:
        if not self.economics.is_limited:
            return []
        return spending.limit_costs(self.policy, self._lists, self.in_use.dr_scores.experiment)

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
        if len(self.scores) > _CELLS_FOR_THREADS and self._ranked:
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
                "value_sign": self.economics.direction,
            },
            "sequential": self.step is not None,
            "has_costs": spending.has_costs(self.economics),
            "details": self.policy.details,
            "curves": {arm: list(map(asdict, curve)) for arm, curve in self.curves.items()},
            "cutoffs": {arm: asdict(cutoff) for arm, cutoff in self.cutoffs.items()},
            "deciles": {arm: list(map(asdict, table)) for arm, table in self.deciles.items()},
            "spend_curve": list(map(asdict, self.spend_curve)),
            "limit_costs": list(map(asdict, self.limit_costs)),
            **spending.spend_marks(self.policy),
            "drivers": self.drivers,
            "segments": list(map(asdict, self.segments)),
        }
