"""The ways in which an effect may depend on the attributes of offers."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from liftgate.core.arrays import Flags, Floats
from liftgate.schema.labels import label_key, match_label
from liftgate.schema.offers import Catalogue

# The prior variance of each shape of a dose's effect: in proportion to it, with diminishing
# returns, and as a line, a parabola and a cubic across its range.
_DOSE_WEIGHTS = np.array([1.0, 0.5, 0.5, 0.2, 0.05])
# That of two attributes together, as a share of either's.
_INTERACTION_WEIGHT = 0.75
_MOST_PATTERNS = 64
# How much of the differences between offers their attributes may explain, and the prior odds.
STRUCTURED_SHARES = {0.99: 0.4, 0.8: 0.15, 0.0: 0.45}
# For a new offer, in units of `offer_covariance`: the variance of what all offers share, and of how
# each departs from its attributes.
_SHARED, _DEPARTURE = 100.0, 0.05


def attribute_patterns(catalogue: Catalogue, arms: Sequence[str]) -> tuple[Floats, Floats]:
    """Arms × patterns, and each pattern's prior variance, as a share of them all.

    A pattern is an effect for each arm, such as 1 for every email, or each offer's discount.
    Control, the first arm, has 0. Without a catalogue there are no patterns.
    """
    entries = {match_label(name, arms): attributes for name, attributes in catalogue.items()}
    offers = [entries.get(place, {}) for place in range(1, len(arms))]
    patterns: list[tuple[Floats, float]] = []
    leading = []
    for name in sorted({name for offer in offers for name in offer}):
        values = [offer.get(name) for offer in offers]
        if any(isinstance(value, str) for value in values):
            levels = np.array([label_key(str(value)) for value in values])
            columns = 1.0 * (np.unique(levels)[:, None] == levels)
            # A level may differ from the others, or act where they do not.
            shapes = np.vstack([columns - columns.mean(axis=1, keepdims=True), columns])
            patterns += [(shape, 0.5 / np.sqrt(len(columns))) for shape in shapes]
            leading.append(columns)
        else:
            columns = _dose_shapes(np.array([value or 0.0 for value in values]))
            patterns += zip(columns, _DOSE_WEIGHTS, strict=True)
            leading.append(columns[:2])
    for ones, others in combinations(leading, 2):
        weight = _INTERACTION_WEIGHT / (len(ones) * len(others)) ** 0.25
        patterns += [(one * other, weight) for one in ones for other in others]
    # What all offers share needs no attribute to explain it.
    shared = [(own, weight) for own, weight in patterns if np.ptp(own)]
    shared = sorted(shared, key=lambda pattern: -pattern[1])[:_MOST_PATTERNS]
    table = np.array([np.r_[0.0, own] for own, _ in shared]).reshape(-1, len(arms)).T
    weights = np.array([weight for _, weight in shared])
    return table, weights / (weights.sum() or 1.0)


def offer_covariance(catalogue: Catalogue, arms: Sequence[str]) -> Floats:
    """Arms × arms: the covariance of effects that follow the attributes. Offers differ by a mean
    variance of 1, unless the attributes tell none apart."""
    patterns, weights = attribute_patterns(catalogue, arms)
    covariance: Floats = (patterns * weights) @ patterns.T
    return covariance / (float(weights @ patterns[1:].var(axis=0)) or 1.0)


def kriging_weights(
    catalogue: Catalogue, arms: Sequence[str], is_known: Flags
) -> tuple[Floats, Floats]:
    """Known arms × arms: the weights, adding up to 1, that predict each arm from the known ones.
    Also the variance of each prediction's error, as a share of that between offers.

    This is a Gaussian process over the attributes. With no catalogue, a new arm is like control.
    """
    weights, known = np.eye(len(arms))[is_known], np.flatnonzero(is_known)[1:]
    error, new = np.where(is_known, 0.0, 1.0), np.flatnonzero(~is_known)
    if catalogue:
        covariance = offer_covariance(catalogue, arms) + _SHARED + _DEPARTURE * np.eye(len(arms))
        across = covariance[np.ix_(known, new)]
        weights[1:, new] = np.linalg.solve(covariance[np.ix_(known, known)], across)
        error[new] = covariance[new, new] - (across * weights[1:, new]).sum(axis=0)
    weights[0] += 1 - weights.sum(axis=0)
    return weights, error


def _dose_shapes(doses: Floats) -> Floats:
    size = doses / (np.abs(doses).max() or 1.0)
    place = 2 * (doses - doses.min()) / (np.ptp(doses) or 1.0) - 1
    diminishing = np.sign(size) * np.sqrt(np.abs(size))
    return np.array([size, diminishing, place / 2, place**2 - 0.5, 2 * place**3 - 1.5 * place])
