"""Exploring where the best arm is in doubt: a softmax over net gains after shadow prices.

An arm's probability falls with its gap to the person's best arm, measured in standard errors. The
shadow prices are those at which these probabilities, and not the best arms alone, keep the limits.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from liftgate.allocation.dealing import Propensities, kinds_of
from liftgate.allocation.problem import AllocationProblem, Limit
from liftgate.allocation.rounding import totals_by_kind
from liftgate.allocation.shadow_prices import PriceRule
from liftgate.allocation.solver import solve
from liftgate.core.arrays import Flags, Floats, Integers
from liftgate.core.groups import by_blocks

# What a softmax gives up grows with its temperature times the logarithm of the number of arms. That
# product is held at so many standard errors of an arm's mean outcome, as tuned on the seasons.
_EXPLORATION = 1.65
# An arm with few rows borrows from the others, so it counts as having this share of their mean.
_FEWEST_ROWS = 0.25
# The least probability of control, which every gain is measured against, and of each other arm.
_CONTROL_FLOOR, _ARM_FLOOR = 0.02, 0.01
# Until a policy is launched its gain has to be proven, and that takes more rows of control.
_UNPROVEN_CONTROL_FLOOR = 0.05
# Among many arms, the floors of the others add up to no more than this.
_ALL_FLOORS = 0.04
# An arm with no rows yet gets at least this part of the share that an even split would give it.
_NEW_ARM_PART = 0.5
# The part of a limit that the floors of known arms may take, and that those of new arms may. The
# rest goes to the people who gain most from it.
_KNOWN_FLOORS_PART, _NEW_FLOORS_PART = 0.02, 0.05
# Probabilities move in so many steps, so that the rows of the next log still share cells.
_STEPS = 20
# Prices are found on at most so many rows, one limit at a time, in so many rounds.
_PRICED_ROWS, _ROUNDS = 1 << 16, 3


@dataclass(frozen=True, eq=False)
class Softmax:
    # In money, by the person's best arm and the arm that is set against it.
    temperatures: Floats
    # By arm: its least probability, and the part of its softmax probability that limits allow.
    floors: Floats
    scales: Floats
    # The arms with no rows yet.
    is_new: Flags
    rule: PriceRule = field(default_factory=PriceRule)

    @classmethod
    def of(cls, arm_rows: Floats, spread: float, is_proven: bool) -> "Softmax":
        """For a model trained on `arm_rows`, where a person's outcome has the standard deviation
        `spread`, in money."""
        arms = len(arm_rows)
        variances = spread**2 / np.maximum(arm_rows, _FEWEST_ROWS * arm_rows.mean())
        errors = np.sqrt((variances + variances[:, None]) / 2)
        temperatures = errors * _EXPLORATION / np.log1p(arms)
        floor = min(_ARM_FLOOR, _ALL_FLOORS / (arms - 1))
        floors = np.where(arm_rows > 0, floor, _NEW_ARM_PART / arms)
        floors[0] = _CONTROL_FLOOR if is_proven else _UNPROVEN_CONTROL_FLOOR
        return cls(temperatures, floors, np.ones(arms), arm_rows == 0)

    def probabilities(self, problem: AllocationProblem) -> Floats:
        """Rows × arms."""
        return self._from_steps(self._steps(problem, slice(None)), problem.allowed)

    def within_limits(self, problem: AllocationProblem) -> tuple["Softmax", Propensities]:
        """The softmax whose expected use keeps the limits of `problem`, and its probabilities."""
        problem.require_solvable()
        sample = problem.take(slice(None, None, 1 + len(problem) // _PRICED_ROWS))
        # One limit at a time is slow to settle, so it starts from the prices without exploring.
        softmax = replace(
            self._with_affordable_floors(problem), rule=PriceRule(solve(sample).prices)
        )
        for _ in range(_ROUNDS if len(problem.limits) > 1 else 1):
            for limit in sample.limits:
                softmax = softmax._priced(sample, limit)
        steps = by_blocks(partial(softmax._steps, problem), len(problem))
        kind, example = kinds_of(problem, steps.T)
        steps, allowed = steps[example], problem.allowed[example]
        # Steps seldom meet a limit exactly, so the arms that use it give the excess to control.
        for limit in problem.spend_last:
            totals = totals_by_kind(problem, limit, kind)
            by_floors = (totals * allowed * softmax.floors).sum()
            used = (totals * softmax._from_steps(steps, allowed)).sum() - by_floors
            room = max(limit.bound * problem.people - by_floors, 0.0)
            if used > room:
                softmax = replace(softmax, scales=_scaled(softmax.scales, limit, room / used))
        return softmax, Propensities(softmax._from_steps(steps, allowed), kind)

    def _steps(self, problem: AllocationProblem, rows: slice) -> Integers:
        """Rows × arms, where each row adds up to the number of steps."""
        net = self.rule.offers(problem, rows) - self.rule.hurdle
        net[:, 0] = 0.0
        gaps = net.max(axis=1, keepdims=True) - net
        passed = np.exp(-gaps / self.temperatures[net.argmax(axis=1)]).cumsum(axis=1)
        passed *= self._step_count / passed[:, -1:]
        steps: Integers = np.diff(np.rint(passed).astype(np.int16), axis=1, prepend=np.int16(0))
        return steps

    @property
    def _step_count(self) -> int:
        """With fewer steps than arms, some of a set of tied arms would get none."""
        return max(_STEPS, 2 * len(self.floors))

    def _from_steps(self, steps: Integers, allowed: Flags) -> Floats:
        floors = self.floors * allowed
        step = (1 - floors.sum(axis=1, keepdims=True)) / self._step_count
        probabilities: Floats = floors + step * steps * self.scales
        probabilities[:, 0] = 1 - probabilities[:, 1:].sum(axis=1)
        return probabilities

    def _with_affordable_floors(self, problem: AllocationProblem) -> "Softmax":
        floors, (kind, example) = self.floors, kinds_of(problem)
        parts = (~self.is_new, _KNOWN_FLOORS_PART), (self.is_new, _NEW_FLOORS_PART)
        for limit in problem.spend_last:
            totals = (totals_by_kind(problem, limit, kind) * problem.allowed[example]).sum(axis=0)
            for arms, part in parts:
                used, room = totals @ (floors * arms), part * limit.bound * problem.people
                if used > room:
                    floors = np.where(arms, _scaled(floors, limit, room / used), floors)
        return replace(self, floors=floors)

    def _priced(self, problem: AllocationProblem, limit: Limit) -> "Softmax":
        """At the price where `limit` is only just exceeded, or at 0 if it is kept there."""
        from scipy.optimize import brentq

        def at(price: float) -> "Softmax":
            return replace(self, rule=PriceRule(self.rule.prices | {limit.resource: float(price)}))

        def excess(price: float) -> float:
            return problem.use_of(limit, at(price).probabilities(problem)) - limit.bound

        if excess(0.0) <= 0:
            return at(0.0)
        use = np.abs(limit.use[limit.use != 0])
        # At this price nobody wants the resource. A much finer price moves no step.
        ceiling = (problem.gains.max() + self._step_count * self.temperatures.max()) / use.min()
        precision = self.temperatures.min() / self._step_count**2 / use.mean()
        if excess(ceiling) >= 0:
            return at(ceiling)
        price = brentq(excess, 0.0, ceiling, xtol=precision, disp=False)
        return at(max(price - precision, 0.0))


def _scaled(by_arm: Floats, limit: Limit, factor: float) -> Floats:
    return np.where(limit.use.any(axis=0), by_arm * factor, by_arm)
