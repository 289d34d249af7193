"""The sums that the smooth and rule members learn from. They add up over blocks of rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.core.groups import blocks, map_blocks
from liftgate.learners.auto import budgets
from liftgate.learners.auto.groups import Groups
from liftgate.learners.auto.loss import Target
from liftgate.learners.auto.terms import Terms
from liftgate.models.binned import CODES, Codes

# Pairs of features are tabulated in bands of codes, so a pair's table is as large as a feature's.
BANDS = 16
_MOST_PAIRED_FEATURES = 16
_BLOCK_ENTRIES = 2**19


@dataclass(frozen=True, eq=False)
class Sums:
    """The last axis holds a target's weight, its squares, and then each output's total."""

    # Tables × cells: one for each feature's codes, then one for each pair's bands.
    tables: Floats
    # For each product of two columns: the first two sums times its square, the totals times itself.
    products: Floats
    # The weight times each product.
    product_weights: Floats
    people: float

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(mine + vars(other)[name] for name, mine in vars(self).items()))

    @property
    def weight(self) -> float:
        return float(self.tables[0, :, 0].sum())

    @property
    def noise(self) -> float:
        """The variance of an observation of weight 1."""
        return max(float(self.tables[0, :, 1].sum()) / self.weight, 1e-12)

    @property
    def mean(self) -> Floats:
        mean: Floats = self.tables[0, :, 2:].sum(axis=0) / self.weight
        return mean

    def centred(self) -> "Sums":
        tables, products = self.tables.copy(), self.products.copy()
        tables[..., 2:] -= tables[..., :1] * self.mean
        products[:, 2:] -= np.outer(self.product_weights, self.mean)
        return replace(self, tables=tables, products=products)

    def transformed(self, noise: float, rotation: Floats) -> "Sums":
        """With the squares times `noise`, and the outputs rotated."""
        matrix = np.eye(2 + len(rotation))
        matrix[1, 1], matrix[2:, 2:] = noise, rotation
        return replace(self, tables=self.tables @ matrix, products=self.products @ matrix)

    def of_columns(self, terms: Terms) -> Floats:
        """Like `products`, for the columns of `terms`."""
        found = np.empty((len(terms.term), self.tables.shape[2]))
        for block in blocks(len(found), 256):
            columns, tables = terms.tables[block], self.tables[terms.feature[block]]
            found[block, :2] = np.vecmat(columns**2, tables[..., :2])
            found[block, 2:] = np.vecmat(columns, tables[..., 2:])
        return found


@dataclass(frozen=True, eq=False)
class Layout:
    """What is added up. Pairs are too many, so they are those of the most telling features."""

    terms: Terms
    # The features, from the one along which the target varies most.
    ranking: Integers
    # Products × 2 columns of `terms`, sorted by their features.
    products: Integers
    # Pairs × 2 features, and features × codes: the band of each.
    pairs: Integers
    bands: Integers

    @classmethod
    def choose(cls, groups: Groups, terms: Terms, target: Target, with_pairs: bool) -> "Layout":
        features, none = groups.codes.shape[1], np.empty((0, 2), dtype=np.intp)
        bands = np.array([_bands(groups, place) for place in range(features)])
        bare = cls(terms, np.arange(features), none, none, bands)
        totals = bare.add_up(groups.codes, target, 0).centred().of_columns(terms)[:, 2:]
        strength = sum_by(terms.feature, terms.share * (totals**2).sum(axis=1), features)
        ranking = np.argsort(-strength, kind="stable")

        strongest = np.argsort(-strength[terms.feature[terms.pairable]], kind="stable")
        paired = terms.pairable[np.sort(strongest[: budgets.PAIRED_COLUMNS])]
        feature = terms.feature[paired]
        sides = np.argwhere(feature[:, None] < feature)
        products = paired[sides[np.lexsort(feature[sides].T[::-1])]]
        room = int(np.sqrt(2 * budgets.RULE_PAIRS / target.total.shape[1])) * with_pairs
        kept = np.sort(ranking[: min(room, _MOST_PAIRED_FEATURES)])
        pairs = kept[np.column_stack(np.triu_indices(len(kept), 1))]
        return cls(terms, ranking, products, pairs, bands)

    def add_up(self, codes: Codes, target: Target, people: float) -> Sums:
        features, quantities = np.arange(codes.shape[1]), 2 + target.total.shape[1]
        paired, sides = np.unique(self.products, return_inverse=True)

        def of_block(block: slice) -> tuple[Floats, Floats]:
            summed = np.column_stack(
                [target.weight[block], target.squares[block], target.total[block]]
            )
            values = self.terms.look_up(paired, codes[block])
            squared = values**2
            products = [
                ((columns := squared if place < 2 else values) * quantity) @ columns.T
                for place, quantity in enumerate([*summed.T, summed[:, 0]])
            ]
            return self.membership(codes[block], features).T @ summed, np.array(products)

        width = len(features) + len(self.pairs)
        tables = np.zeros((width * CODES, quantities))
        products = np.zeros((quantities + 1, len(paired), len(paired)))
        size = int(np.clip(_BLOCK_ENTRIES // width, 1024, 8192))
        for more_tables, more_products in map_blocks(of_block, len(codes), size):
            tables += more_tables
            products += more_products
        by_product = products[:, sides[:, 0], sides[:, 1]].T
        tables = tables.reshape(-1, CODES, quantities)
        return Sums(tables, by_product[:, :-1], by_product[:, -1], people)

    def membership(self, codes: Codes, features: Integers) -> Any:
        """Sparse, rows × the cells of the tables of `features` and then of the pairs."""
        from scipy.sparse import csr_array

        width = len(features) + len(self.pairs)
        cells = np.empty((len(codes), width), dtype=np.int32)
        cells[:, : len(features)] = codes[:, features]
        if len(self.pairs):
            paired, sides = np.unique(self.pairs, return_inverse=True)
            bands = np.array([self.bands[one].take(codes[:, one]) for one in paired], np.float32)
            # A product of matrices is the quickest way to combine all pairs, and exact here.
            each = np.eye(len(paired), dtype=np.float32)
            cells[:, len(features) :] = bands.T @ (BANDS * each[sides[:, 0]] + each[sides[:, 1]]).T
        cells += np.arange(width, dtype=np.int32) * CODES
        starts = np.arange(len(codes) + 1, dtype=np.int32) * width
        return csr_array(
            (np.ones(cells.size), cells.ravel(), starts), shape=(len(codes), width * CODES)
        )


def _bands(groups: Groups, feature: int) -> Integers:
    """Bands of a number hold equal shares. Those of a category are its most common levels."""
    shares = groups.shares(feature)
    if feature in groups.categorical:
        position = 1.0 * np.argsort(np.argsort(-shares, kind="stable"))
    else:
        position = BANDS * (np.cumsum(shares) - shares / 2)
    bands: Integers = np.minimum(position, BANDS - 1).astype(np.uint8)
    return bands
