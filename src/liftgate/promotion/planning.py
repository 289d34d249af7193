"""How many people the next test needs for the gate to prove a given gain."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil, floor, log10, sqrt
from statistics import NormalDist, fmean
from typing import Any

import numpy as np
from pydantic import Field

from liftgate.core.errors import NotEstimableError, SettingsError
from liftgate.core.settings import Name, Settings
from liftgate.estimation.contrast import Increment
from liftgate.experiment import Experiment
from liftgate.experiment.experiment import require_experiment
from liftgate.learners.settings import TrainSettings
from liftgate.promotion.challenge import Challenge, EarlierRuns, Reader
from liftgate.promotion.gate import decide
from liftgate.promotion.learning import Memory, Result, read_again, recipe_from
from liftgate.promotion.prospects import Outlook, Prospect
from liftgate.promotion.reasons import name_of
from liftgate.promotion.recipe import Recipe
from liftgate.promotion.state import (
    CHAMPION,
    CONTROL,
    INCUMBENT,
    POLICY,
    GateEvidence,
    GateState,
    Nominee,
    Period,
    fixed,
    gain_of,
    running_sum,
)
from liftgate.report.wording import PER, amount, percent
from liftgate.schema.labels import find_label

_FEWEST_PEOPLE, _MOST_PEOPLE = 100, 10**10
_FEWEST_RESPONDERS_PER_ARM = 10
# The trained policy is taken to give the arm on this share of the test's rows. Its first step only
# trains, and the next may still choose wrongly.
_LEARNED = 0.5


class Goal(Settings):
    # Per person, in money, net of costs, over what is in use.
    gain: float
    power: float = Field(ge=0.5, le=0.999)
    arm: Name | None


@dataclass(frozen=True, repr=False)
class Plan:
    """A test in which `arm`, given to as many as the limits allow, truly gains `gain` a person
    over `rival`."""

    people: int
    # Arms that the limits give to nobody are left out.
    shares: dict[str, float]
    arm: str
    rival: str
    gain: float
    power: float
    # The size if earlier runs had left neither evidence nor spent error.
    people_if_first: int
    # Whether fewer would have the power, but too few responders to be judged.
    is_smallest: bool
    # False where a champion is replaced without proof.
    needs_proof: bool

    def __repr__(self) -> str:
        shares = ", ".join(f"{arm} {percent(share)}" for arm, share in self.shares.items())
        lines = [
            f"Test {self.people:,} new people, in these shares: {shares}.",
            f"If {self.arm} gains {amount(self.gain, signed=False)} per person "
            f"({amount(PER * self.gain, signed=False)} per 1,000) over {self.rival}, the test "
            f"proves a gain with a chance of {'over ' * self.is_smallest}{percent(self.power)}.",
        ]
        if self.is_smallest:
            lines.append("A smaller test would have too few people or responders to judge.")
        if self.people != self.people_if_first:
            lines.append(
                "That counts the evidence so far, and the error that earlier runs spent. "
                f"As a first test, it would take {self.people_if_first:,} people."
            )
        if not self.needs_proof:
            lines.append(f"A new policy needs no such proof to replace {self.rival}.")
        lines.append("A gain that only targeting can make takes more, as it must be learned first.")
        return "\n".join(lines)


def plan(
    experiment: Experiment,
    gain: float,
    *,
    power: float = 0.8,
    arm: str | None = None,
    after: Result | None = None,
    **keys: Any,
) -> Plan:
    """`experiment` shows how noisy the outcome is. `gain` is per person, net of costs, over what is
    in use. `arm` is the one that would make it: by default, the best so far that is not in use.
    `after` and `keys` are as for `learn`."""
    require_experiment(experiment, "plan")
    if not isinstance(after, Result | None):
        raise SettingsError(f"plan: after takes a result of learn, not a {type(after).__name__}.")
    goal = Goal.parse({"gain": gain, "power": power, "arm": arm})
    recipe = recipe_from(experiment.settings, keys, after)
    memory = after.memory if after else Memory()
    experiment = experiment.carrying(recipe.extra_columns, seen=[rows for _, rows in memory.seen])
    return plan_test(goal, recipe, memory.earlier_runs, experiment, partial(read_again, experiment))


def plan_test(
    goal: Goal, recipe: Recipe, earlier: EarlierRuns, log: Experiment, read: Reader
) -> Plan:
    settings, champion = recipe.promote, earlier.in_use.get(CHAMPION)
    if goal.gain <= settings.margin:
        raise SettingsError(
            f"The gain to show must be above promote.margin ({settings.margin:g}), and "
            f"{goal.gain:g} is not. It is per person, in money, net of costs."
        )
    cells = log.sample().cells
    if not (cells.squares.any() or np.ptp(cells.mean)):
        raise NotEstimableError(
            f"{recipe.data.outcome!r} is the same in every row, so the log does not show how noisy "
            "it is. Plan from a log in which some people responded."
        )
    # Only fixed arms are planned for, and this method fits them at next to no cost.
    proof = settings.model_copy(update={"replace": "proven"})
    quick = replace(recipe, train=TrainSettings(method="best_arm"), promote=proof)
    challenge, arms = Challenge.of(log, quick, earlier, read), log.arms
    rival = CHAMPION if champion else INCUMBENT if settings.incumbent else CONTROL
    outlook = Outlook.of(challenge.widened.partition, challenge.contenders[rival])
    arm = outlook.likeliest_arm() if goal.arm is None else find_label(goal.arm, arms, "arm")
    shares, responders = outlook.test_shares, outlook.dr_scores.noise.rarity
    fewest = max(_FEWEST_PEOPLE, _FEWEST_RESPONDERS_PER_ARM * responders / shares[shares > 0].min())
    contender = fixed(arms[arm])
    so_far = replace(
        challenge.gate_evidence(also=[arms[arm]]),
        guardrails=(),
        candidate=Nominee(contender, contender),
        followed=(contender,),
        method=recipe.method_key,
    )
    test = _Test(
        outlook.prospect(arm, goal.gain), recipe.data.holdout or 1.0, rival, so_far, earlier.state
    )
    first = replace(test, so_far=replace(so_far, periods=(), change=None), state=GateState())
    people = people_if_first = first.people_needed(goal, fewest)
    if earlier.in_use or earlier.state != GateState():
        people = test.people_needed(goal, fewest)
    return Plan(
        people,
        {each: share for each, share in zip(arms, shares.tolist(), strict=True) if share},
        arms[arm],
        name_of(rival, so_far),
        goal.gain,
        goal.power,
        people_if_first,
        people == _rounded_up(fewest),
        champion is None or settings.needs_proof,
    )


@dataclass(frozen=True)
class _Test:
    """The gate itself, on a period that is yet to be drawn. Two independent normal errors decide:
    the arm's `luck`, and the trained policy's `own_luck`."""

    prospect: Prospect
    # The share of the people who are evidence.
    judged: float
    rival: str
    # The test is taken to join this log.
    so_far: GateEvidence
    state: GateState

    def people_needed(self, goal: Goal, fewest: float) -> int:
        def suffices(digits: float) -> bool:
            return self._chance(self.judged * 10**digits) >= goal.power

        low, high = log10(fewest), log10(_MOST_PEOPLE)
        if not suffices(high):
            raise NotEstimableError(
                f"No test can show a gain of {goal.gain:g} per person: it would take more than "
                f"{_MOST_PEOPLE:,} people. Plan for a larger gain, or choose a steadier outcome."
            )
        return _rounded_up(fewest if suffices(low) else 10 ** _least(suffices, low, high, 1e-3))

    @cached_property
    def _past(self) -> tuple[Period, ...]:
        """The arm's own sum. Of the trained policy's, the quick method has shown nothing."""
        name = gain_of(self.so_far.followed[0], self.rival)
        found = running_sum(self.state.periods_with(self.so_far), name)
        return (Period("past", 0, {name: Increment.total(found)}),) if found else ()

    def _chance(self, people: float) -> float:
        passes = (partial(self._passes, people, own) for own in _draws(1 if self._past else 9))
        return fmean(NormalDist().cdf(-_least(each, -6, 6, 2e-3)) for each in passes)

    def _passes(self, people: float, own_luck: float, luck: float) -> bool:
        new = {gain_of(self.so_far.followed[0], self.rival): self.prospect.increment(people, luck)}
        if not self._past:
            policy_luck = sqrt(_LEARNED) * luck + sqrt(1 - _LEARNED) * own_luck
            new[gain_of(POLICY, self.rival)] = self.prospect.increment(
                _LEARNED * people, policy_luck
            )
        evidence = replace(self.so_far, periods=(*self._past, Period("test", 1, new)), change=None)
        entry = decide(replace(self.state, periods=(), since=None), evidence).entry
        return entry is not None and not entry.failed


def _draws(count: int) -> list[float]:
    """Equally likely values of a standard normal variable, in order."""
    return [NormalDist().inv_cdf((place + 0.5) / count) for place in range(count)]


def _least(holds: Callable[[float], bool], low: float, high: float, tolerance: float) -> float:
    """Where `holds` turns true, by bisection."""
    while high - low > tolerance:
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _rounded_up(people: float) -> int:
    """To three digits."""
    step: int = 10 ** (floor(log10(people)) - 2)
    return ceil(people / step) * step
