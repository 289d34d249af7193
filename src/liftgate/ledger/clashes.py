"""Ids that differ only in case, spaces or leading zeros, and yet name different people."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from liftgate.core.arrays import Flags
from liftgate.ledger.cache import Cache
from liftgate.ledger.cohorts import Cohort

# Where this share of a list's ids differ from another only in spelling, ids are spelt with care.
_CASE_MATTERS = 0.01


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
        spellings = draws[draws["has_id"]].drop_duplicates("person")["folded"]
        folded = np.unique(spellings[spellings.duplicated()])
        are_common = draws["folded"].isin(folded).sum() > _CASE_MATTERS * len(draws)
        return cls(tuple(folded.tolist()), bool(are_common))

    @classmethod
    def among(cls, cohorts: Sequence[Cohort], cache: Cache) -> "Clashes":
        """The largest cohort shows best how common they are. Each is read once."""

        def survey(cohort: Cohort, _: Path) -> dict[str, object]:
            return vars(cls.of(cohort.draws()))

        filled = sorted((each for each in cohorts if each.rows), key=lambda each: -each.rows)
        found = [cache.get(["clashes", c.revision], partial(survey, c)).facts for c in filled]
        if found and found[0]["are_common"]:
            return cls(are_common=True)
        return cls(tuple(sorted({folded for each in found for folded in each["folded"]})))

    def exact_rows(self, draws: pd.DataFrame) -> Flags:
        """The rows of one list whose id must match as it is written."""
        own = self.of(draws)
        clashing = draws["folded"].isin(np.array([*self.folded, *own.folded], np.uint64))
        return np.asarray(clashing | self.are_common | own.are_common)
