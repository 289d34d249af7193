"""The features a policy reads, and how their values become numbers."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from liftgate.arrays import Features
from liftgate.errors import DataError


@dataclass(frozen=True)
class Feature:
    name: str
    # A date is a number of days since 1970-01-01.
    kind: Literal["number", "category", "date"]
    levels: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Encoded:
    """A batch's features, with the people per feature whose value was empty or an unseen level."""

    features: Features
    missing: dict[str, int]
    unseen: dict[str, int]


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def categorical(self) -> list[int]:
        """Positions of the category features."""
        return [place for place, feature in enumerate(self.features) if feature.kind == "category"]

    def encode(self, frame: pd.DataFrame) -> Encoded:
        """Features by name, in this schema's order. An unseen level is encoded as missing."""
        matrix = np.empty((len(frame), len(self.features)), dtype=np.float32)
        missing, unseen = {}, {}
        for place, feature in enumerate(self.features):
            column = frame[feature.name]
            if feature.kind == "category":
                codes = pd.Index(feature.levels).get_indexer(pd.Index(column.astype("str")))
                matrix[:, place] = np.where(codes < 0, np.nan, codes)
            else:
                matrix[:, place] = column.astype("float64")
            missing[feature.name] = int(column.isna().sum())
            unseen[feature.name] = int(np.isnan(matrix[:, place]).sum()) - missing[feature.name]
        return Encoded(matrix, missing, unseen)

    def recode(self, features: Features, source: "Schema") -> Features:
        """Features that `source` encoded, as this schema encodes them."""
        if source == self:
            return features
        matrix = np.empty((len(features), len(self.features)), dtype=np.float32)
        for place, feature in enumerate(self.features):
            if feature.name not in source.names:
                raise DataError(f"The policy needs the feature {feature.name!r}, which is absent.")
            position = source.names.index(feature.name)
            other, column = source.features[position], features[:, position]
            if other.kind != feature.kind:
                raise DataError(
                    f"The feature {feature.name!r} is a {other.kind} here, "
                    f"but was a {feature.kind} in training."
                )
            if feature.kind == "category":
                codes = pd.Index(feature.levels).get_indexer(pd.Index(other.levels))
                lookup = np.append(np.where(codes < 0, np.nan, codes), np.nan)
                column = lookup[np.nan_to_num(column, nan=-1).astype(np.int64)]
            matrix[:, place] = column
        return matrix

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Schema":
        """The inverse of `dataclasses.asdict`."""
        return cls(
            tuple(
                Feature(entry["name"], entry["kind"], tuple(entry["levels"]))
                for entry in stored["features"]
            )
        )
