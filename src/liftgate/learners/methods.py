"""Every method by name. Settings read this table, so a learner is imported only when it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from liftgate.learners.recipe import Learner

MethodFamily = Literal["baseline", "outcome", "effect", "assignment", "ensemble"]
# A name in `METHODS`, or a user's own learner.
MethodChoice = str | Callable[..., Any]


@dataclass(frozen=True)
class Method:
    family: MethodFamily
    # As `module:name`, below this package; or a user's own learner.
    source: MethodChoice
    has_params: bool = True
    # The others learn from a sample of a log that is too large for memory.
    reads_partitions: bool = False

    @property
    def learner(self) -> "Learner":
        if callable(self.source):
            return partial(resolve_name("liftgate.learners.own:fit_own"), self.source)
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
    "auto": Method("ensemble", "auto:fit_auto", has_params=False, reads_partitions=True),
}


def method_of(choice: MethodChoice) -> Method:
    return METHODS[choice] if isinstance(choice, str) else Method("effect", choice, False)


def method_name(choice: MethodChoice) -> str:
    """An own learner goes by its function's name, in a form that no built-in method has."""
    return choice if isinstance(choice, str) else f"{getattr(choice, '__name__', 'learner')}()"
