"""params.yaml as a whole."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from liftgate.core.errors import SettingsError
from liftgate.core.settings import Settings
from liftgate.core.storage import read_params
from liftgate.decision import PolicySettings
from liftgate.evaluation.comparison import CompareSettings
from liftgate.learners.settings import TrainSettings
from liftgate.promotion.settings import PromoteSettings, extra_columns_of
from liftgate.registry.settings import RegistrySettings
from liftgate.report.settings import ReportSettings
from liftgate.schema.roles import ContextKind, ExtraColumns
from liftgate.schema.settings import DataSettings
from liftgate.validation.settings import ValidateSettings


class MonitorSettings(Settings):
    folder: str = "data/batches"
    retrain_on_alert: bool = True


class ComputeSettings(Settings):
    dask: str | None = None


class Config(Settings):
    data: DataSettings
    # Pydantic keeps the name `validate` for itself.
    validation: ValidateSettings = Field(default_factory=ValidateSettings, alias="validate")
    train: TrainSettings = Field(default_factory=TrainSettings)
    policy: PolicySettings = Field(default_factory=PolicySettings)
    promote: PromoteSettings = Field(default_factory=PromoteSettings)
    compare: CompareSettings = Field(default_factory=CompareSettings)
    registry: RegistrySettings = Field(default_factory=RegistrySettings)
    report: ReportSettings = Field(default_factory=ReportSettings)
    monitor: MonitorSettings = Field(default_factory=MonitorSettings)
    compute: ComputeSettings = Field(default_factory=ComputeSettings)

    @model_validator(mode="before")
    @classmethod
    def _skip_empty_sections(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {name: section for name, section in given.items() if section is not None}
        return given

    @property
    def extra_columns(self) -> ExtraColumns:
        return extra_columns_of(self.policy, self.promote, self.report)

    @property
    def context(self) -> Mapping[str, ContextKind | None]:
        """Besides the features, what is known of a person before the draw, and as what kind."""
        return (self.extra_columns | self.data.extra_columns).context

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)


def load_config(path: Path) -> Config:
    content = read_params(path)
    try:
        return Config.parse(content)
    except SettingsError as error:
        raise SettingsError(f"{path.name}: {error}") from None
