"""Choosing the columns for base models that need plain numbers."""

from typing import Any

import numpy as np

from liftgate.core.arrays import Features, Floats, sum_by
from liftgate.core.groups import blocks
from liftgate.learners.bases.task import Examples
from liftgate.models import Encoding, Predictor
from liftgate.models.model import rows_per_block
from liftgate.schema.features import Schema

# Fitting costs the square of the width, so only the levels with the most people get a column.
_MOST_INDICATORS = 1000
# A rarer level has no power, and a page that named it could point to a person.
FEWEST_IN_NAMED_LEVEL = 10
# Rows are in random order, and this many settle a centre and a scale.
_SCALING_ROWS = 20_000


def choose_encoding(examples: Examples, standardise: bool = True) -> Encoding:
    """Centred numbers, and an indicator for each level and each feature that is ever missing."""
    features, categorical = examples.features, examples.schema.categorical
    numbers = np.setdiff1d(np.arange(features.shape[1]), categorical)
    known = np.isfinite(features)
    found: list[tuple[Any, ...]] = [
        (examples.weight[~known[:, place]].sum(), place, np.nan)
        for place in ([] if known.all() else np.flatnonzero(~known.all(axis=0)))
    ]
    for place in categorical:
        seen = known[:, place]
        levels = features[seen, place].astype(np.int64)
        people = sum_by(levels, examples.weight[seen])
        is_common = sum_by(levels, examples.count[seen]) >= FEWEST_IN_NAMED_LEVEL
        found += [(people[level], place, level) for level in np.flatnonzero(is_common)]
    kept = sorted(found, key=lambda entry: -entry[0])[:_MOST_INDICATORS]
    _, indicated, values = np.array(kept, dtype=np.float64).reshape(-1, 3).T
    order = np.lexsort((values, indicated))
    centres, scales = _centres_and_scales(features[:_SCALING_ROWS], examples.weight[:_SCALING_ROWS])
    # A feature that barely varies in the first rows may still do so later.
    for place in numbers[scales[numbers] == 0]:
        (centres[place],), (scales[place],) = _centres_and_scales(
            features[:, [place]], examples.weight
        )
    scales = np.where((scales > 0) & standardise, scales, 1.0)
    return Encoding(
        numbers, centres[numbers], scales[numbers], indicated[order].astype(np.int64), values[order]
    )


def _centres_and_scales(features: Features, weight: Floats) -> tuple[Floats, Floats]:
    known = np.isfinite(features)
    values = np.where(known, features, 0).astype(np.float64)
    people = np.maximum(np.einsum("r,rf->f", weight, known), 1e-300)
    centres = np.einsum("r,rf->f", weight, values) / people
    values -= centres
    values *= known
    scales = np.sqrt(np.einsum("r,rf,rf->f", weight, values, values) / people)
    return centres, np.where(scales > 1e-9 * np.abs(centres), scales, 0.0)


def encode(inputs: Predictor, features: Features) -> Features:
    """The outputs of `inputs` for every row, in single precision to halve the memory."""
    width = inputs.predict(features[:1]).shape[1]
    matrix = np.empty((len(features), width), dtype=np.float32)
    for block in blocks(len(features), rows_per_block(width)):
        matrix[block] = inputs.predict(features[block])
    return matrix


def column_names(encoding: Encoding, schema: Schema) -> list[str]:
    names = [schema.features[place].name for place in encoding.numbers]
    for place, level in zip(encoding.indicated, encoding.levels, strict=True):
        feature = schema.features[place]
        label = "(missing)" if np.isnan(level) else feature.levels[int(level)]
        names.append(f"{feature.name}={label}")
    return names
