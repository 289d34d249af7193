"""What a run's evidence shows, for an analyst: its figures, by group and under other terms."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from liftgate.core.estimate import Estimate
from liftgate.decision.new_offers import giving_new_offers
from liftgate.decision.policy import Policy
from liftgate.evaluation.breakdown import effects_by_group
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.value import gains_in_words
from liftgate.evaluation.what_if import evidence_under
from liftgate.promotion.recipe import Recipe

# Figures that are the candidate's. The others are the trained policy's, step by step.
_OF_CANDIDATE = (
    *("gain_over_control", "gain_over_control_ipw", "mean_outcome", "mean_outcome_ipw"),
    *("assigned", "cost", "guardrails", "effective_rows", "detectable_gain"),
    "rows_to_halve_detectable_gain",
)
_OF_STEPS = (
    *("best_arm", "auuc", "autoc", "heterogeneity_p_value", "curves", "cutoffs", "deciles"),
    *("spend_curve", "limit_costs", "drivers", "segments", "not_estimable"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Figures:
    """A policy and what it earns, by sequential validation.

    Each figure of `evaluate` is an attribute, such as `gain_over_control`, `assigned` or `auuc`,
    and is computed on first use.
    """

    recipe: Recipe
    evidence: Evidence

    @cached_property
    def policy(self) -> Policy:
        """The candidate: the trained policy, or the best single arm where that does better."""
        candidate, recipe = self.evidence.candidate.policy, self.recipe
        return Policy(giving_new_offers(candidate, recipe.data, recipe.policy))

    @property
    def gain_over_best_arm(self) -> Estimate:
        """What the trained policy gains per person over the best single arm."""
        return self.evidence.gain_over_best_arm

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """What the pipeline writes to reports/metrics.json."""
        return dict(self._record["metrics"])

    def effects(self, by: str | None = None) -> pd.DataFrame:
        """Each arm's average effect over control in each group, by AIPW, with 95% intervals.

        Args:
            by: Any column of the frame that was known before the arm was drawn. A number with
                more than 24 values is cut at its quartiles. By default, everybody is one group.

        Returns:
            A row for each group and arm, with `group`, `arm`, `rows`, `effect`, `standard_error`,
                `low` and `high`. Effects are in the outcome's units, before value and cost. They
                are NaN where a group has too few people in that arm or in control.
        """
        return effects_by_group(self.evidence.experiment, by)

    def what_if(self, **keys: Any) -> "Figures":
        """The figures under other prices or limits. People are decided afresh, with no new fit.

        Args:
            **keys: Keys of `policy:`, such as `costs` or `max_share`. The others stay as they
                are, and None lifts a limit.

        Returns:
            The figures, with the policy at those terms. Nothing is put to the gate.
        """
        settings = self.recipe.policy.updated(keys)
        recipe = replace(self.recipe, policy=settings)
        return Figures(recipe, evidence_under(self.evidence, settings))

    def table(self, name: str) -> pd.DataFrame:
        """One of the report's tables, as a frame.

        Args:
            name: `curves`, `deciles`, `spend_curve`, `segments`, `limit_costs`, `guardrails`,
                `gain_by_wave` or `groups`.
        """
        if name == "groups":
            groups = self.metrics[name].items()
            rows = [{"column": column, **row} for column, table in groups for row in table]
            return pd.json_normalize(rows, sep="_")
        if name in ("gain_by_wave", "guardrails"):
            return pd.json_normalize(self.metrics[name], sep="_")
        return self.evidence.evaluation.table(name)

    def plot(self, arm: str | None = None) -> Any:
        """A Plotly figure of the spend curve and of every arm's uplift curve.

        Args:
            arm: Show this arm's charts instead.
        """
        return self.evidence.evaluation.plot(arm)

    def __getattr__(self, name: str) -> Any:
        if name in _OF_CANDIDATE:
            return getattr(self.evidence.candidate.valuation, name)
        if name in _OF_STEPS:
            return getattr(self.evidence.evaluation, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_OF_CANDIDATE, *_OF_STEPS]

    def __repr__(self) -> str:
        return gains_in_words(self.gain_over_control, self.best_arm, self.gain_over_best_arm)

    @cached_property
    def _record(self) -> dict[str, Any]:
        return self.recipe.record(self.evidence)
