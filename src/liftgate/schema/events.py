"""`data.events`: outcomes kept as a table of their own, such as orders."""

from typing import Self

from pydantic import model_validator

from liftgate.core.settings import Name, Settings


class EventSettings(Settings):
    """One row per event, with the person's id, its time, and a column for each outcome to sum."""

    path: str | None = None
    query: str | None = None
    time: Name
    # Where the events call it something else than `data.id`.
    id: Name | None = None

    @model_validator(mode="after")
    def _require_one_source(self) -> Self:
        if bool(self.path) == bool(self.query):
            raise ValueError("needs either path or query, to say where the events are.")
        return self
