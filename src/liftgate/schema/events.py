"""`data.events`: outcomes kept as a table of their own, such as orders."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, model_validator

from liftgate.core.settings import Name, Settings


def _require_zone(name: str) -> str:
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name).key
    raise ValueError(f"{name!r} is no time zone. Name one such as Europe/Berlin or UTC.")


def _from_iso_format(given: object) -> datetime:
    """Pydantic would take 20240131 for seconds since 1970."""
    with suppress(ValueError):
        return datetime.fromisoformat(str(given))
    raise ValueError(f"{given!r} is no time. Write it like 2024-01-31 or 2024-01-31 18:00.")


TimeZone = Annotated[str, AfterValidator(_require_zone)]


class EventSettings(Settings):
    """One row per event, with the person's id, its time, and a column for each outcome to sum."""

    path: str | None = None
    query: str | None = None
    time: Name
    # Where the events call it something else than `data.id`.
    id: Name | None = None
    # Of their times that are written without one. By default, `data.time_zone`.
    time_zone: TimeZone | None = None
    # The events are whole up to this time. By default, as far as they show.
    complete_until: Annotated[datetime, BeforeValidator(_from_iso_format)] | None = None

    @model_validator(mode="after")
    def _require_one_source(self) -> Self:
        if bool(self.path) == bool(self.query):
            raise ValueError("needs either path or query, to say where the events are.")
        return self
