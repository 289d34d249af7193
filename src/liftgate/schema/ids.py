"""When ids that differ only in letter case, spaces or leading zeros name the same person."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.arrays import Flags, Hashes
from liftgate.schema.labels import hash_labels
from liftgate.schema.values import as_text, matches

# Where this share of a list's ids differ from another only in spelling, ids are spelt with care.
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


@dataclass(frozen=True)
class Clashes:
    """Where one list holds both 7 and 007, or both ab and AB, those are two people in every list.
    Two lists that hold one each show nothing, since each may pad its ids in its own way."""

    # Their `folded_ids`.
    folded: tuple[int, ...] = ()
    # Whether they are so common that every id must have others like it.
    are_common: bool = False

    @classmethod
    def of(cls, draws: pd.DataFrame) -> "Clashes":
        """Within one list, given as `draws_of` makes it."""
        if draws["person"].equals(draws["folded"]):
            return cls()
        spellings = draws[draws["has_id"]].drop_duplicates("person")["folded"]
        folded = np.unique(spellings[spellings.duplicated()])
        are_common = draws["folded"].isin(folded).sum() > _CASE_MATTERS * len(draws)
        return cls(tuple(folded.tolist()), bool(are_common))

    @classmethod
    def among(cls, lists: "Sequence[Clashes]") -> "Clashes":
        """Those of several lists. The largest comes first, and shows best how common they are."""
        if lists and lists[0].are_common:
            return cls(are_common=True)
        return cls(tuple(sorted({folded for each in lists for folded in each.folded})))

    def are_exact(self, folded: Hashes) -> Flags:
        """Which of these ids must match as they are written."""
        return np.isin(folded, np.array(self.folded, np.uint64)) | self.are_common

    def keys(self, person: Hashes, folded: Hashes) -> Hashes:
        """The same for all spellings of one person's id."""
        return np.where(self.are_exact(folded), person, folded)

    def keys_of(self, draws: pd.DataFrame) -> Hashes:
        return self.keys(draws["person"].to_numpy(), draws["folded"].to_numpy())
