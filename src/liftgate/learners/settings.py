"""The `train:` section."""

from typing import Any, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from liftgate.core.errors import suggest
from liftgate.core.settings import Settings
from liftgate.learners.methods import METHODS, method_name

BASES = ("linear", "lightgbm", "tree", "forest", "svm")
_ESTIMATOR = ("fit", "predict", "get_params")


class Span(Settings):
    """A range to search. It holds whole numbers if both ends are written as such."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _refuse_empty(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low ({self.low}) is above high ({self.high}).")
        if self.log and self.low <= 0:
            raise ValueError(f"a logarithmic range must start above 0, not at {self.low}.")
        return self


class TuneSettings(Settings):
    # For each of `params`, the values to try or a range.
    space: dict[str, list[Any] | Span] = Field(min_length=1)
    metric: Literal["auuc", "policy_value", "loss"] = "auuc"
    # By default, the whole grid, or 20 trials where there is a range.
    trials: int | None = Field(default=None, ge=1, le=10_000)

    @field_validator("space", mode="before")
    @classmethod
    def _read_entries(cls, space: Any) -> Any:
        if not isinstance(space, dict):
            return space
        for name, entry in space.items():
            if not isinstance(entry, dict | Span | list | tuple) or not entry:
                raise ValueError(
                    f"{name} must be a list of values, or a range such as {{low: 1, high: 9}}."
                )
        return {
            name: Span.parse(entry, name) if isinstance(entry, dict) else entry
            for name, entry in space.items()
        }


class TrainSettings(Settings):
    # A name, or in Python also a function.
    method: Any = "auto"
    # A name, or in Python also a scikit-learn estimator.
    base: Any = "lightgbm"
    params: dict[str, Any] = Field(default_factory=dict)
    # Of the base model's probabilities.
    calibration: Literal["sigmoid", "isotonic"] | None = None
    tune: TuneSettings | None = None

    @field_validator("method")
    @classmethod
    def _refuse_unknown_method(cls, method: Any) -> Any:
        if not callable(method) and str(method) not in METHODS:
            hint = suggest(str(method), METHODS, most=20)
            raise ValueError(f"there is no method {method!r}. {hint}")
        return method

    @field_validator("base")
    @classmethod
    def _refuse_unknown_base(cls, base: Any) -> Any:
        if not isinstance(base, str):
            if isinstance(base, type) or not all(hasattr(base, name) for name in _ESTIMATOR):
                raise ValueError(
                    f"give one of {', '.join(BASES)}, or an estimator object such as Ridge()."
                )
            return base
        if base not in BASES and not base.startswith("sklearn."):
            raise ValueError(
                f"there is no base model {base!r}. {suggest(base, BASES)} A scikit-learn class "
                "path also works, such as sklearn.ensemble.ExtraTreesRegressor."
            )
        return base

    @field_serializer("method", when_used="json")
    def _describe_method(self, method: Any) -> str:
        # Two functions of one name are two methods.
        return method if isinstance(method, str) else f"{method_name(method)} at {id(method):#x}"

    @field_serializer("base", when_used="json")
    def _describe_base(self, base: Any) -> str:
        # An estimator's own text leaves out the end of a long list of parameters.
        return base if isinstance(base, str) else f"{type(base).__name__}({base.get_params()})"

    @field_validator("params", mode="before")
    @classmethod
    def _accept_empty(cls, params: object) -> object:
        return {} if params is None else params
