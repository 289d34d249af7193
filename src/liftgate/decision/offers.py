"""What is predicted of each person under each arm, and what that comes to in money."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, rows_of, snap, sum_by
from liftgate.core.groups import blocks

# By column, each person's number: a value, a cost, or 1 where they are eligible.
Context = Mapping[str, Floats]
# By guardrail, what is added to each arm's predicted harm.
Slack = Mapping[str, tuple[float, ...]]

# Few enough that a table of them stays in the processor's cache.
_BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Prices:
    """Each is (people or 1) × arms, but for the outcome's `value`, which has one column."""

    value: Floats
    cost: Floats
    per_outcome: Floats
    allowed: Flags

    @cached_property
    def worth(self) -> Floats:
        """Net money under an arm is `worth * outcome - cost`."""
        return self.value - self.per_outcome

    def of_arms(self, places: Sequence[int | None]) -> "Prices":
        """These arms, in this order. None stands for one that is free, and not allowed."""
        known, columns = np.array([p is not None for p in places]), [p or 0 for p in places]
        cost, per_outcome = self.cost[:, columns] * known, self.per_outcome[:, columns] * known
        return Prices(self.value, cost, per_outcome, self.allowed[:, columns] & known)

    def net_gains(self, effects: Floats, spend: Floats) -> Floats:
        """Money over control, and minus infinity where an arm is not allowed."""
        shape = np.broadcast_shapes(*(t.shape for t in (self.value, effects, spend, self.allowed)))
        # Column by column, as the solver reads them.
        gains = np.empty(shape, order="F")
        for block in blocks(len(gains), _BLOCK_ROWS):
            value, cost = rows_of(self.value, block), rows_of(spend, block)
            gains[block] = snap(value * rows_of(effects, block)) - snap(cost - cost[:, :1])
        np.copyto(gains, -np.inf, where=~self.allowed)
        return gains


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

    def with_slack(self, slack: Slack) -> "Offers":
        harms = {name: harm + np.array(slack[name]) for name, harm in self.harms.items()}
        return Offers(self.gains, self.spend, harms)

    def pooled(self, unit: Integers, count: Floats) -> "Offers":
        """The mean of each unit's rows, with `count` people in each. An arm that one row forbids
        stays forbidden."""
        people = sum_by(unit, count)

        def means(table: Floats) -> Floats:
            if len(table) == 1:
                return table
            return np.column_stack([sum_by(unit, count * column) / people for column in table.T])

        harms = {name: means(harm) for name, harm in self.harms.items()}
        return Offers(means(self.gains), means(self.spend), harms)

    def only(self, allowed: Flags) -> "Offers":
        """With the arms closed that `allowed` does not mark. Control is always open."""
        gains = np.where(allowed, self.gains, -np.inf)
        gains[:, 0] = 0.0
        return replace(self, gains=gains)
