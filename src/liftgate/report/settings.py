"""The `report:` section."""

from pydantic import field_validator

from liftgate.core.settings import Name, Settings


class ReportSettings(Settings):
    # Columns by whose groups the report shows who gets what, and what it earns.
    by: tuple[Name, ...] = ()

    @field_validator("by", mode="before")
    @classmethod
    def _one_or_several(cls, given: object) -> object:
        if given is None:
            return ()
        return given if isinstance(given, list | tuple | dict) else (given,)
