"""What is predicted of each person under each arm, and what that comes to in money."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, sum_by
from liftgate.decision.problem import rows_of

# By column, each person's number: a value, a cost, or 1 where they are eligible.
Context = Mapping[str, Floats]


@dataclass(frozen=True, eq=False)
class Prices:
    """Each is (people or 1) × arms. Net money under an arm is `worth * outcome - cost`."""

    # The outcome's value, less `per_outcome`.
    worth: Floats
    cost: Floats
    allowed: Flags
    per_outcome: Floats

    def of_arms(self, places: Sequence[int | None]) -> "Prices":
        """These arms, in this order. None stands for one that is free, and not allowed."""
        known, columns = np.array([p is not None for p in places]), [p or 0 for p in places]
        return Prices(
            np.where(known, self.worth[:, columns], (self.worth + self.per_outcome)[:, :1]),
            self.cost[:, columns] * known,
            self.allowed[:, columns] & known,
            self.per_outcome[:, columns] * known,
        )


@dataclass(frozen=True, eq=False)
class Forecast:
    """Each is (people or 1) × arms, in the outcome's own units."""

    # Over control.
    effects: Floats
    # The outcome itself, where a cost is paid on it.
    levels: Floats | None = None
    # Effects on each guardrail's outcome.
    side_effects: Mapping[str, Floats] = field(default_factory=dict)

    def take(self, rows: Integers) -> "Forecast":
        return Forecast(
            self.effects.take(rows, axis=0),
            None if self.levels is None else rows_of(self.levels, rows),
            {name: rows_of(effects, rows) for name, effects in self.side_effects.items()},
        )


@dataclass(frozen=True, eq=False)
class Offers:
    """Each is (people or 1) × arms."""

    # Money over control, after costs. Minus infinity where the arm is not allowed.
    gains: Floats
    # The expected cost.
    spend: Floats
    # By guardrail, how much its outcome worsens.
    harms: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def allowed(self) -> Flags:
        return self.gains > -np.inf

    def take(self, rows: Integers) -> "Offers":
        harms = {name: rows_of(harm, rows) for name, harm in self.harms.items()}
        return Offers(self.gains.take(rows, axis=0), rows_of(self.spend, rows), harms)

    def pooled(self, person: Integers, count: Floats) -> "Offers":
        """The mean of each person's `count` rows. An arm that one row forbids stays forbidden."""

        def means(table: Floats) -> Floats:
            if len(table) == 1:
                return table
            return np.column_stack([sum_by(person, column) / count for column in table.T])

        harms = {name: means(harm) for name, harm in self.harms.items()}
        return Offers(means(self.gains), means(self.spend), harms)

    def only(self, allowed: Flags) -> "Offers":
        """With the arms closed that `allowed` does not mark. Control is always open."""
        gains = np.where(allowed, self.gains, -np.inf)
        gains[:, 0] = 0.0
        return replace(self, gains=gains)
