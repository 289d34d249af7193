"""The `promote:` section."""

from typing import Literal, Self

from pydantic import Field, model_validator

from liftgate.core.settings import Name, Settings
from liftgate.decision.settings import PolicySettings
from liftgate.report.settings import ReportSettings
from liftgate.schema.roles import ExtraColumns


class Incumbent(Settings):
    """What is done today: a column with each person's arm, or one arm for all."""

    column: Name | None = None
    arm: Name | None = None

    @model_validator(mode="after")
    def _require_one(self) -> Self:
        if (self.column is None) == (self.arm is None):
            raise ValueError("give either {column: NAME} or {arm: NAME}.")
        return self


class PromoteSettings(Settings):
    confidence: float = Field(default=0.95, ge=0.5, lt=1)
    margin: float = Field(default=0.0, ge=0)
    incumbent: Incumbent | None = None
    replace: Literal["newer", "proven"] = "newer"
    planned_rows: int | None = Field(default=None, ge=1)
    approval: Literal["automatic", "manual"] = "automatic"

    @property
    def needs_proof(self) -> bool:
        """Whether a champion is replaced only by something that is proven to be better."""
        return self.replace == "proven" or self.margin > 0


def extra_columns_of(
    policy: PolicySettings, promote: PromoteSettings, report: ReportSettings
) -> ExtraColumns:
    """The columns that these sections name, which cells must carry."""
    column = promote.incumbent and promote.incumbent.column
    incumbent = ExtraColumns({column: "category"} if column else {}, ())
    return policy.extra_columns | incumbent | ExtraColumns(dict.fromkeys(report.by), ())
