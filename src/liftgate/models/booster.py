"""Boosted trees, forests and single trees, as LightGBM's model text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from liftgate.core.arrays import Features, Floats
from liftgate.core.boosting import threads_for
from liftgate.models import expressions as sql
from liftgate.models.expressions import Value
from liftgate.models.model import Constant, Predictor
from liftgate.models.tree import Branch, Question

if TYPE_CHECKING:
    import lightgbm

_END = "end of trees\n"
# By objective, from the sum of the trees to the prediction.
_LINKS: dict[str, Callable[[Value], Value]] = {
    "regression": lambda raw: raw,
    "cross_entropy": sql.logistic,
}


@dataclass(frozen=True, eq=False)
class Booster(Predictor):
    kind = "booster"
    text: bytes

    @classmethod
    def of(cls, trained: "lightgbm.Booster") -> "Booster":
        # What follows the trees records the thread count, and no prediction needs it.
        return cls((trained.model_to_string().partition(_END)[0] + _END).encode())

    @cached_property
    def _loaded(self) -> "lightgbm.Booster":
        import lightgbm

        return lightgbm.Booster(model_str=self.text.decode())

    def predict(self, features: Features) -> Floats:
        predicted = self._loaded.predict(features, num_threads=threads_for(len(features)))
        return np.asarray(predicted, dtype=np.float64).reshape(len(features), -1)

    def describe(self, features: Sequence[Value]) -> list[Value]:
        model = self._loaded.dump_model()
        trees = [_tree(tree["tree_structure"]).describe(features)[0] for tree in model["tree_info"]]
        raw = sql.quotient(sql.total(trees), len(trees) if model["average_output"] else 1)
        return [_LINKS[model["objective"]](raw)]


def _tree(node: dict[str, Any]) -> Predictor:
    if "leaf_value" in node:
        return Constant((float(node["leaf_value"]),))
    feature, threshold = node["split_feature"], node["threshold"]
    if node["decision_type"] == "==":
        question = Question(feature, None, tuple(map(int, str(threshold).split("||"))), False)
    else:
        # Where training saw no missing value, LightGBM takes one for 0.
        missing = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
        question = Question(feature, threshold, (), missing)
    return Branch(question, _tree(node["left_child"]), _tree(node["right_child"]))
