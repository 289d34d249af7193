"""Boosted trees, forests and single trees, as LightGBM's model text."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from liftgate.core.arrays import Features, Floats
from liftgate.core.boosting import threads_for
from liftgate.models.model import Predictor

if TYPE_CHECKING:
    import lightgbm

_END = "end of trees\n"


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
