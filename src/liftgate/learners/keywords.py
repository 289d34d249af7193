"""The keywords of `fit`, `learn` and `plan`, as sections of settings."""

from typing import Any

from liftgate.core.errors import SettingsError, suggest
from liftgate.core.settings import Settings
from liftgate.learners.methods import method_name
from liftgate.learners.settings import TrainSettings
from liftgate.schema.settings import DataSettings


def parse_keywords(keys: dict[str, Any], **others: type[Settings]) -> dict[str, Any]:
    """A Python caller's keywords, as the settings of `train` and of these other sections."""
    sections: dict[str, type[Settings]] = {"train": TrainSettings, **others}
    known = [key for section in sections.values() for key in section.model_fields]
    for key in keys:
        if key not in known:
            hint = "It belongs to Experiment.from_frame." * (key in DataSettings.model_fields)
            raise SettingsError(f"Unknown key {key!r}. {hint or suggest(key, known)}")
    parsed: dict[str, Any] = {
        name: section.parse({key: keys[key] for key in section.model_fields if key in keys}, name)
        for name, section in sections.items()
    }
    # In params.yaml this is allowed, since `liftgate compare` uses the base too.
    train = parsed["train"]
    if train.base != "lightgbm" and (train.method == "auto" or callable(train.method)):
        raise SettingsError(
            f"{method_name(train.method)} uses no base model. Remove base, or name a method "
            "that has one, such as x_learner."
        )
    return parsed
