"""Every method by name. Settings read this table, so a learner is imported only when it runs."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from liftgate.learners.recipe import Learner

MethodFamily = Literal["baseline", "outcome", "effect", "assignment", "ensemble"]


@dataclass(frozen=True)
class Method:
    family: MethodFamily
    # As `module:name`, below this package.
    source: str
    has_params: bool = True

    @property
    def learner(self) -> "Learner":
        learner: Learner = resolve_name(f"liftgate.learners.{self.source}")
        return learner


METHODS = {
    "best_arm": Method("baseline", "best_arm:fit_best_arm", has_params=False),
    "response": Method("baseline", "outcome:fit_response"),
    "two_model": Method("outcome", "outcome:fit_two_model"),
    "two_model_ratio": Method("outcome", "outcome:fit_two_model_ratio"),
    "s_learner": Method("outcome", "outcome:fit_s_learner"),
    "class_transform": Method("effect", "effect:fit_class_transform"),
    "transformed_outcome": Method("effect", "effect:fit_transformed_outcome"),
    "x_learner": Method("effect", "effect:fit_x_learner"),
    "r_learner": Method("effect", "effect:fit_r_learner"),
    "dr_learner": Method("effect", "effect:fit_dr_learner"),
    "causal_forest": Method("effect", "causal_forest:fit_causal_forest"),
    "weighted_classifier": Method("assignment", "weighted_classifier:fit_weighted_classifier"),
    "policy_tree": Method("assignment", "policy_tree:fit_policy_tree"),
    "auto": Method("ensemble", "auto:fit_auto", has_params=False),
}
