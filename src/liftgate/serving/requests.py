"""What a request may hold, and the answer when it holds something else."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from liftgate.core.errors import DataError
from liftgate.schema.labels import clean_label
from liftgate.schema.limits import LARGEST_NUMBER, MOST_FIELD_BYTES
from liftgate.schema.rows import Rows, column_key, find_column
from liftgate.schema.spelling import Spelling

MOST_BODY_BYTES = 8 << 20
MOST_PEOPLE = 10_000

Person = dict[str, Any]

# Python's own encoder writes NaN for a missing number.
_DECODER = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else math.inf)


class RefusedError(Exception):
    """A request that gets an HTTP error. The message goes to its sender alone."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def parse(body: bytes) -> tuple[list[Person], bool]:
    """The people in a request's body, and whether they came as a list."""
    try:
        content = _DECODER.decode(body.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise RefusedError(400, f"The body is not JSON in UTF-8: {error}.") from None
    people = content if isinstance(content, list) else [content]
    if len(people) > MOST_PEOPLE:
        raise RefusedError(413, f"A request may hold {MOST_PEOPLE:,} people. Send several.")
    if not all(isinstance(person, dict) for person in people):
        raise RefusedError(422, "Send one person as a JSON object, or a list of such objects.")
    return people, people is content


@dataclass(frozen=True)
class Fields:
    """The fields that the settings name. The others are neither read nor logged."""

    names: Sequence[str]
    # Those that identify somebody, and whether a request must have them.
    ids: Sequence[str]
    require_ids: bool
    spelling: Spelling

    @cached_property
    def _keys(self) -> set[str]:
        return set(map(column_key, self.names))

    def of(self, person: Person) -> Person:
        """The person's fields, under the settings' own spelling of their names."""
        known = {name: person[name] for name in self.names if name in person}
        if len(known) < min(len(self.names), len(person)):
            # Spaces and letter case make no difference, as in a file's header.
            keys = [key for key in person if len(key) < 1000 and column_key(key) in self._keys]
            for name in self.names:
                if name not in known and (at := find_column(name, keys, "The person")) is not None:
                    known[name] = person[keys[at]]
        for name, value in known.items():
            if problem := _problem(value):
                raise RefusedError(422, f"The field {name!r} {problem}")
        for name in self.ids:
            if self._names_nobody(known.get(name)):
                if self.require_ids:
                    raise RefusedError(
                        422, f"The field {name!r} must name the person, with all of its digits."
                    )
                known.pop(name, None)
        return known

    def _names_nobody(self, value: object) -> bool:
        if value is None or isinstance(value, bool):
            return True
        if isinstance(value, float) and abs(value) >= 2**53:
            return True
        text = str(value).strip()
        # Every word for missing that has a digit in it is one of the user's own, and an id that a
        # spreadsheet has rounded has a plus sign.
        if text not in self.spelling.missing and "+" not in text and any(map(str.isdigit, text)):
            return False
        try:
            Rows(pa.table({"id": [text]})).column("id", "", self.spelling).ids("data.id")
        except DataError:
            return True
        return False


def identity(value: object) -> str | None:
    """The same text for 123, 123.0 and "123"."""
    if value is None:
        return None
    return str(value) if isinstance(value, int) else clean_label(str(value))


def _problem(value: object) -> str | None:
    if isinstance(value, str):
        if value.isascii() and len(value) <= MOST_FIELD_BYTES:
            return None
        if any("\ud800" <= character <= "\udfff" for character in value[:MOST_FIELD_BYTES]):
            return "is not valid Unicode."
        too_long = len(value.encode(errors="replace")) > MOST_FIELD_BYTES
        return f"is longer than {MOST_FIELD_BYTES:,} bytes." if too_long else None
    if isinstance(value, int | float):
        return "is infinite or too large." if abs(value) > LARGEST_NUMBER else None
    return None if value is None else "must be text, a number, true, false or null."
