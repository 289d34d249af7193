"""The `data:` section: which column plays which role, and how the experiment was designed."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from liftgate.settings import Name, Settings


class DataSettings(Settings):
    path: str | None = None
    treatment: Name
    control: Name
    outcome: Name
    features: tuple[Name, ...] = Field(min_length=1)
    categorical: tuple[Name, ...] = ()
    arms: tuple[Name, ...] | None = None
    shares: Literal["equal", "observed"] | dict[Name, Annotated[float, Field(gt=0)]] = "equal"
    id: Name | None = None
    cluster: Name | None = None
    strata: Name | None = None
    propensity: Name | None = None
    recent_strata: int | None = Field(default=None, ge=1)
    repeated_ids: Literal["fail", "first", "drop"] = "fail"
    encoding: str = "utf-8"
    sheet: Name | None = None
    missing: tuple[Name, ...] = ()
    holdout: float = Field(default=0.3, gt=0, lt=1)
    seed: int = Field(default=0, ge=0, lt=2**63)

    @model_validator(mode="after")
    def _refuse_leaks(self) -> Self:
        for role in ("outcome", "treatment", "id"):
            if (column := getattr(self, role)) in self.features:
                raise ValueError(f"{column!r} is the {role}, so remove it from features.")
        return self
