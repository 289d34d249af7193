"""Groups of interchangeable people, each with the moments of its outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from liftgate.compression.moments import MOMENTS, pool_moments
from liftgate.core.arrays import (
    Columns,
    Features,
    Flags,
    Floats,
    Hashes,
    Integers,
    load_arrays,
    mix,
    save_arrays,
    uniform,
)
from liftgate.core.groups import groups_of_runs, hash_rows, sorted_runs, take_rows

_KEYS_OF_ZERO = {"stratum": "i4", "design": "i4", "bucket": "i2", "wave": "i2", "arrival": "i2"}


@dataclass(frozen=True, eq=False)
class Cells:
    """Parallel arrays with one entry per cell. A lone row is a cell of one."""

    features: Features
    arm: Integers
    stratum: Integers
    # The row of `Design.probabilities` that applied to these people.
    design: Integers
    bucket: Integers
    wave: Integers
    # The earlier run that first read these rows; the number of earlier runs if they are new.
    arrival: Integers
    # People, never a weight.
    count: Floats
    mean: Floats
    # Sum of squared distances from `mean`.
    squares: Floats
    # The cluster, or the person who returns. Errors sum over it. 0 marks independent people.
    unit: Hashes | None = None
    # Another system's probability of `arm`; NaN where the design gives it.
    logged_propensity: Floats | None = None
    # Cells × context columns, encoded as features are. No model sees them.
    context: Features | None = None
    # Cells × other outcomes.
    other_means: Floats | None = None
    other_squares: Floats | None = None

    @classmethod
    def of(cls, columns: Columns) -> "Cells":
        """Cells from their columns. Any that are left out have their plainest value."""
        size, columns = len(columns["arm"]), dict(columns)
        for name, kind in _KEYS_OF_ZERO.items():
            # Zeros take no memory until they are written to.
            columns[name] = columns.get(name, np.zeros(size, kind)).astype(kind, copy=False)
        for means, squares in (("mean", "squares"), ("other_means", "other_squares")):
            if means in columns:
                columns.setdefault(squares, np.zeros(columns[means].shape))
        return cls(**columns if "count" in columns else columns | {"count": np.ones(size)})

    @classmethod
    def join(cls, parts: Sequence["Cells"]) -> "Cells":
        tables = [part.columns() for part in parts]
        return cls(**{name: np.concatenate([t[name] for t in tables]) for name in tables[0]})

    @classmethod
    def load(cls, path: Path) -> "Cells":
        return cls.of(load_arrays(path))

    def save(self, path: Path) -> None:
        """Without the columns that `of` restores."""
        columns = self.columns()
        implied = [name for name in _KEYS_OF_ZERO if not columns[name].any()]
        if (self.count == 1).all() and not self.squares.any():
            implied += ["count", "squares", "other_squares"]
        save_arrays(path, {name: columns[name] for name in columns if name not in implied})

    def __len__(self) -> int:
        return len(self.count)

    @property
    def independent(self) -> Flags:
        """The cells in which each person is a unit, with no other row."""
        return np.ones(len(self), dtype=bool) if self.unit is None else self.unit == 0

    def unit_and_wave(self) -> Hashes:
        """A hash that the cells of one unit share within a wave."""
        assert self.unit is not None
        return hash_rows([self.unit, self.wave], len(self))

    def columns(self) -> Columns:
        return {name: column for name, column in vars(self).items() if column is not None}

    def take(self, which: Flags | Integers | slice) -> "Cells":
        if isinstance(which, slice):
            return Cells(**{name: column[which] for name, column in self.columns().items()})
        # Positions are found once, and `take` copies whole rows faster than indexing does.
        places = np.flatnonzero(which) if which.dtype == bool else which.astype(np.intp, copy=False)
        return Cells(**{name: take_rows(c, places) for name, c in self.columns().items()})

    def drawn(self, share: float, whole_units: bool) -> Flags:
        """A random share of the cells. With `whole_units`, those of a unit go together."""
        keys = self.hashes()
        if whole_units and self.unit is not None:
            keys = np.where(self.independent, keys, self.unit)
        return uniform(mix(~keys)) < share

    def of_outcome(self, place: int) -> "Cells":
        """These cells with one of the other outcomes as their only one."""
        assert self.other_means is not None
        assert self.other_squares is not None
        mean, squares = self.other_means[:, place].copy(), self.other_squares[:, place].copy()
        return replace(self, mean=mean, squares=squares, other_means=None, other_squares=None)

    def hashes(self, *, without: tuple[str, ...] = ()) -> Hashes:
        """A hash of each cell's keys: everything but its moments."""
        keys = (c for name, c in self.columns().items() if name not in (*MOMENTS, *without))
        return hash_rows([row for key in keys for row in np.atleast_2d(key.T)], len(self))

    def merged(self) -> "Cells":
        """Pool the cells that agree in every key. The result is sorted by a hash of its keys, so
        it does not depend on the order of rows."""
        return self._pooled(self.hashes())[0]

    def pooled_by(self, group: Integers) -> tuple["Cells", Integers]:
        """As few cells as keep `group` and the design apart, and the group of each. They have no
        features, context or bucket."""
        zeros = np.zeros_like(self.bucket)
        bare = replace(self, features=self.features[:, :0], context=None, bucket=zeros)
        cells, member = bare._pooled(hash_rows([bare.hashes(), group], len(self)))
        return cells, group[member]

    def _pooled(self, hashes: Hashes) -> tuple["Cells", Integers]:
        """The cells of equal hashes pooled, in their order, and a member of each."""
        order, begins = sorted_runs(hashes)
        if begins.all():
            return self.take(order), order
        member, group = groups_of_runs(order, begins)
        moments = pool_moments(self.columns(), group, len(member))[1]
        return Cells(**self.take(member).columns() | moments), member
