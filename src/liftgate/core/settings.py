"""The base of every section of params.yaml: frozen, typed, and strict about unknown keys."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from liftgate.core.errors import SettingsError, suggest


def _as_text(value: object) -> object:
    if value is None:
        return "null"
    return value if isinstance(value, list | dict) else str(value)


# YAML turns the names 0, true and null into other types; to us they are all text.
Name = Annotated[str, BeforeValidator(_as_text)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known:
                    raise ValueError(f"unknown key {key!r}. {suggest(str(key), known)}")
        return given

    @classmethod
    def parse(cls, given: object, section: str = "") -> Self:
        """Validate `given`, naming each fault by its place under `section`."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            # Of the forms that a setting may take, the one that got furthest is the one meant.
            deepest = {_place(section, fault["loc"])[:2]: fault for fault in _by_depth(error)}
            faults = []
            for fault in deepest.values():
                message = fault["msg"].removeprefix("Value error, ")
                if fault["type"] not in ("value_error", "missing"):
                    message += f", not {fault['input']!r:.80}"
                faults.append(f"{'.'.join(_place(section, fault['loc'])) or 'settings'}: {message}")
            raise SettingsError("\n".join(faults)) from None


def _by_depth(error: ValidationError) -> list[Any]:
    return sorted(error.errors(), key=lambda fault: len(fault["loc"]))


def _place(section: str, location: tuple[str | int, ...]) -> tuple[str, ...]:
    """The keys that lead to a fault. Pydantic also lists the types it tried, in brackets."""
    return tuple(str(part) for part in (section, *location) if part != "" and "[" not in str(part))
