"""When ids that differ only in letter case, spaces or leading zeros name the same person."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.arrays import Flags, Hashes, hash_together
from liftgate.schema.column import Column
from liftgate.schema.labels import hash_labels
from liftgate.schema.values import as_text, matches

# Where this share of a list's ids have letters and clash with another, letter case tells people
# apart. Numbers that clash so often are more likely copies that were padded.
_CASE_MATTERS = 0.01


def folded_ids(ids: pa.Array, hashes: Hashes) -> Hashes:
    """The same for ids that differ only in letter case, spaces, or zeros before their number.
    `hashes` are those of the ids as they are written. The global holdout depends on this."""
    if pa.types.is_integer(ids.type):
        return hashes
    folded = pc.utf8_lower(text := as_text(ids))
    if matches(folded, r"[\s\pZ]|^\D*0\d").any():
        folded = pc.replace_substring_regex(folded, r"[\s\pZ]+", "")
        folded = pc.replace_substring_regex(folded, r"^(\D*)0+(\d+(\.0+)?)$", r"\1\2")
    return hashes if folded.equals(text) else hash_labels(folded)


def folded_units(columns: Sequence[pa.Array]) -> Hashes:
    """For an id or a cluster of one or more columns, the same however a list spells it."""
    return hash_together([folded_ids(ids, hash_labels(ids)) for ids in columns])


def people_in(ids: Column) -> pd.DataFrame:
    """For each row: the hash of the `person` as written, its `folded_ids`, and what the id has."""
    values, person = ids.values, hash_labels(ids.values)
    is_number = pa.types.is_integer(values.type)
    columns = {
        "person": person,
        "folded": folded_ids(values, person),
        "has_id": ~ids.names_nobody(),
        "has_letters": not is_number and matches(as_text(values), r"\pL"),
    }
    return pd.DataFrame(columns)


@dataclass(frozen=True)
class Clashes:
    """Where one list holds both 7 and 007, or both ab and AB, those are two people in every list.
    Two lists that hold one each show nothing, since each may pad its ids in its own way."""

    # Their `folded_ids`.
    folded: tuple[int, ...] = ()
    # Whether they are so common that every id must have others like it.
    are_common: bool = False

    @classmethod
    def of(cls, people: pd.DataFrame) -> "Clashes":
        """Among the `people_in` one list."""
        if people["person"].equals(people["folded"]):
            return cls()
        spellings = people[people["has_id"]].drop_duplicates("person")["folded"]
        folded = np.unique(spellings[spellings.duplicated()])
        lettered = people["folded"].isin(folded) & people["has_letters"]
        return cls(tuple(folded.tolist()), bool(lettered.mean() > _CASE_MATTERS))

    @classmethod
    def among(cls, lists: "Sequence[tuple[int, Clashes]]") -> "Clashes":
        """Of several lists, each with its rows. The largest shows best how common they are."""
        if lists and max(lists, key=lambda each: each[0])[1].are_common:
            return cls(are_common=True)
        return cls(tuple(sorted({folded for _, each in lists for folded in each.folded})))

    def are_exact(self, folded: Hashes) -> Flags:
        """Which of these ids must match as they are written."""
        return np.isin(folded, np.array(self.folded, np.uint64)) | self.are_common

    def keys(self, person: Hashes, folded: Hashes) -> Hashes:
        """The same for all spellings of one person's id."""
        return np.where(self.are_exact(folded), person, folded)

    def keys_of(self, draws: pd.DataFrame) -> Hashes:
        return self.keys(draws["person"].to_numpy(), draws["folded"].to_numpy())
