"""Boosted trees, a single tree and a random forest, all grown by LightGBM."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from liftgate.core.boosting import TreeGrower
from liftgate.core.errors import SettingsError
from liftgate.core.settings import Settings
from liftgate.learners.bases.task import Examples
from liftgate.models import Booster, Predictor, Sum

if TYPE_CHECKING:
    import lightgbm

Share = Annotated[float, Field(gt=0, le=1)]

# LightGBM's and scikit-learn's other names for our settings.
_ALIASES = {
    "bagging_fraction": "subsample",
    "bagging_freq": "subsample_freq",
    "feature_fraction": "colsample_bytree",
    "lambda_l1": "reg_alpha",
    "lambda_l2": "reg_lambda",
    "max_leaf_nodes": "num_leaves",
    "max_samples": "subsample",
    "min_child_samples": "min_samples_leaf",
    "min_data_in_leaf": "min_samples_leaf",
    "min_gain_to_split": "min_split_gain",
    "num_boost_round": "n_estimators",
    "num_iterations": "n_estimators",
    "num_threads": "n_jobs",
    "seed": "random_state",
    "verbosity": "verbose",
}


class TreeParams(Settings):
    """None means a default that follows the number of people."""

    num_leaves: int | None = Field(default=None, ge=2, le=2**17)
    max_depth: int | None = Field(default=None, ge=-1, le=1000)
    min_samples_leaf: float | None = Field(default=None, ge=1)
    min_split_gain: float | None = Field(default=None, ge=0)
    # As in scikit-learn: a whole number of features, or a share of them.
    max_features: Annotated[int, Field(ge=1)] | Share | Literal["sqrt"] | None = None
    max_bin: int = Field(default=63, ge=2, le=2**16)
    random_state: int = Field(default=0, ge=0, lt=2**31)
    n_jobs: int | None = Field(default=None, ge=-1, le=1024)
    verbose: int = Field(default=-1, ge=-1, le=2)

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> Self:
        renamed = {_ALIASES.get(name, name): value for name, value in params.items()}
        if len(renamed) < len(params):
            raise SettingsError(
                f"train.params names one setting twice, under different names: {list(params)}."
            )
        return cls.parse(renamed, "train.params")

    def for_lightgbm(
        self, examples: Examples, *, leaves: float, leaf_people: float, evidence: float
    ) -> dict[str, Any]:
        """`evidence` is how many times a chance split's gain a split must reach, by default."""
        features = examples.features.shape[1]
        tried = int(np.sqrt(features)) if self.max_features == "sqrt" else self.max_features or 1.0
        gain = evidence * examples.noise if self.min_split_gain is None else self.min_split_gain
        depth = self.max_depth or -1
        deep_enough = 2 ** min(depth, 12) if depth > 0 else None
        settings = {
            "num_leaves": self.num_leaves or deep_enough or int(leaves),
            "max_depth": depth,
            "min_sum_hessian_in_leaf": (self.min_samples_leaf or leaf_people) * (1 - 1e-6),
            "min_gain_to_split": gain,
            "feature_fraction_bynode": min(
                1.0, tried / features if isinstance(tried, int) else tried
            ),
            "max_bin": self.max_bin,
            "seed": self.random_state,
            "verbosity": self.verbose,
        }
        return settings if self.n_jobs is None else {**settings, "num_threads": self.n_jobs}

    def fit(self, examples: Examples) -> Predictor:
        root = np.sqrt(examples.people)
        settings = self.for_lightgbm(
            examples, leaves=np.clip(root / 4, 4, 255), leaf_people=max(20, root), evidence=9
        )
        return Booster.of(grow(examples, {**settings, "learning_rate": 1.0}, rounds=1))


class ForestParams(TreeParams):
    n_estimators: int = Field(default=100, ge=1, le=100_000)
    subsample: Share | None = None
    extra_trees: bool = False

    def for_forest(self, examples: Examples, *, leaf_people: float) -> dict[str, Any]:
        leaves = np.clip(examples.people / leaf_people, 2, 127)
        settings = self.for_lightgbm(examples, leaves=leaves, leaf_people=leaf_people, evidence=2)
        # A bootstrap of people often misses a row of one person, and almost never one of many.
        drawn = np.average(-np.expm1(-examples.count), weights=examples.count)
        share = self.subsample or drawn
        return {
            **settings,
            "boosting": "rf",
            # LightGBM refuses a forest that samples nothing.
            "bagging_fraction": min(share, 1 - 1e-6),
            "bagging_freq": 1,
            "extra_trees": self.extra_trees,
        }

    def fit(self, examples: Examples) -> Predictor:
        settings = self.for_forest(examples, leaf_people=max(10, np.sqrt(examples.people) / 2))
        # In LightGBM's forest, a tree that finds no split predicts 0 rather than the mean.
        centred = replace(examples, target=examples.target - examples.mean, probability=False)
        return Sum((Booster.of(grow(centred, settings, self.n_estimators)),), (1.0,), examples.mean)


class BoostingParams(TreeParams):
    n_estimators: int = Field(default=100, ge=1, le=100_000)
    learning_rate: Share = 0.07
    reg_alpha: float = Field(default=0.0, ge=0)
    reg_lambda: float | None = Field(default=None, ge=0)
    subsample: Share = 1.0
    subsample_freq: int = Field(default=1, ge=0, le=100_000)
    colsample_bytree: Share = 1.0
    extra_trees: bool = False
    cat_l2: float = Field(default=10.0, ge=0)

    def fit(self, examples: Examples) -> Predictor:
        root = np.sqrt(examples.people)
        leaf_people = max(20, root)
        settings = self.for_lightgbm(
            examples,
            leaves=np.clip(root / (25 if examples.is_effect else 12), 4, 31),
            leaf_people=leaf_people,
            evidence=3.5 if examples.is_effect else 0,
        )
        # What one person adds to the Hessian, in which LightGBM measures leaves and penalties.
        curvature = examples.mean * (1 - examples.mean) if examples.probability else 1.0
        settings["min_sum_hessian_in_leaf"] *= curvature
        if self.min_split_gain is None:
            settings["min_gain_to_split"] /= curvature
        settings |= {
            "objective": "cross_entropy" if examples.probability else "l2",
            "learning_rate": self.learning_rate,
            "lambda_l1": self.reg_alpha,
            "lambda_l2": leaf_people * curvature if self.reg_lambda is None else self.reg_lambda,
            "bagging_fraction": self.subsample,
            "bagging_freq": self.subsample_freq,
            "feature_fraction": self.colsample_bytree,
            "extra_trees": self.extra_trees,
            "cat_l2": self.cat_l2,
        }
        return Booster.of(grow(examples, settings, self.n_estimators))


def grow(examples: Examples, settings: dict[str, Any], rounds: int) -> "lightgbm.Booster":
    import lightgbm

    grower = TreeGrower(examples.features, examples.weight, examples.schema.categorical, settings)
    label = np.clip(examples.target, 0, 1) if examples.probability else examples.target
    try:
        return grower.grow(label, rounds)
    except lightgbm.basic.LightGBMError as error:
        raise SettingsError(
            f"LightGBM cannot fit {examples.people:,.0f} people with these settings. "
            "Change train.params, or use base: linear.",
            private=str(error).strip(),
        ) from None
