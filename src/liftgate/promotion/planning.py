"""How many people the next test needs for the gate to prove a given gain."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import sqrt
from statistics import NormalDist, fmean
from typing import Any

import numpy as np
from pydantic import Field

from liftgate.core.errors import NotEstimableError, SettingsError
from liftgate.core.settings import Name, Settings
from liftgate.estimation.intervals import Contrast, Increment
from liftgate.experiment import CompressedLog, Experiment
from liftgate.learners.settings import TrainSettings
from liftgate.promotion.challenge import Challenge, EarlierRuns, Reader
from liftgate.promotion.gate import decide
from liftgate.promotion.learning import Result, next_run, read_again
from liftgate.promotion.prospects import Outlook, design_effect_of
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

# The sizes that a plan may have: three digits, from a hundred to ten billion.
_SIZES = [*(digits * 10**power for power in range(8) for digits in range(100, 1_000)), 10**10]
_FEWEST_RESPONDERS_PER_ARM = 10
# The trained policy is taken to give the arm on this share of the test's rows. Its first step only
# trains, and the next may still choose wrongly.
_LEARNED = 0.5
# The equally likely outcomes that stand for the arm's luck, and for the trained policy's own.
_LUCKS, _OWN_LUCKS = 10_000, 9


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
        lines.append("If the gain can only come from targeting, the test needs more people.")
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
    """How many people the next test needs, and in which shares, for the gate to prove a gain.

    Args:
        experiment: The log so far, which shows how noisy the outcome is.
        gain: The gain to prove: per person, net of costs, over what is in use.
        power: The chance of proving it, if it is real.
        arm: The arm that would make that gain. By default, the best so far that is not in use.
        after: The result of the run before, as for `learn`.
        **keys: As for `learn`.
    """
    log, recipe, memory = next_run("plan", experiment, after, keys)
    goal = Goal.parse({"gain": gain, "power": power, "arm": arm})
    return plan_test(goal, recipe, memory.earlier_runs, log, partial(read_again, log))


def plan_test(
    goal: Goal, recipe: Recipe, earlier: EarlierRuns, log: CompressedLog, read: Reader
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
    fewest = _FEWEST_RESPONDERS_PER_ARM * responders / shares[shares > 0].min()
    sizes = _SIZES[bisect_left(_SIZES, fewest) :]
    contender = fixed(arms[arm])
    so_far = replace(
        challenge.gate_evidence(also=[arms[arm]]),
        guardrails=(),
        candidate=Nominee(contender, contender),
        followed=(contender,),
        method=recipe.method_key,
    )
    design_effect = design_effect_of(challenge.widened, challenge.contenders[rival], arm)
    of_one_person = outlook.prospect(arm, goal.gain, design_effect)
    test = _Test(of_one_person, recipe.data.holdout or 1.0, rival, so_far, earlier.state)
    first = replace(test, so_far=replace(so_far, periods=(), change=None), state=GateState())
    people = people_if_first = first.people_needed(goal, sizes)
    if earlier.in_use or earlier.state != GateState():
        people = test.people_needed(goal, sizes)
    return Plan(
        people,
        {each: share for each, share in zip(arms, shares.tolist(), strict=True) if share},
        arms[arm],
        name_of(rival, so_far),
        goal.gain,
        goal.power,
        people_if_first,
        people == sizes[0],
        champion is None or settings.needs_proof,
    )


@dataclass(frozen=True)
class _Test:
    """The gate itself, on a period that is yet to be drawn. Two independent normal errors decide:
    the arm's `luck`, and the trained policy's `own_luck`."""

    of_one_person: Increment
    # The share of the people who are evidence.
    judged: float
    rival: str
    # The test is taken to join this log.
    so_far: GateEvidence
    state: GateState

    def people_needed(self, goal: Goal, sizes: list[int]) -> int:
        place = bisect_left(sizes, goal.power, key=lambda size: self._chance(self.judged * size))
        if place == len(sizes):
            raise NotEstimableError(
                f"No test can show a gain of {goal.gain:g} per person: it would take more than "
                f"{_SIZES[-1]:,} people. Plan for a larger gain, or choose a steadier outcome."
            )
        return sizes[place]

    @cached_property
    def _past(self) -> tuple[Period, ...]:
        """The arm's own sum. Of the trained policy's, the quick method has shown nothing."""
        name = gain_of(self.so_far.followed[0], self.rival)
        found = running_sum(self.state.periods_with(self.so_far), name)
        return (Period("past", 0, {name: Increment.total(found)}),) if found else ()

    def _chance(self, people: float) -> float:
        def given(own_luck: float) -> float:
            def passes(place: int) -> bool:
                return self._passes(people, _quantile(place, _LUCKS), own_luck)

            return 1 - bisect_left(range(_LUCKS), True, key=passes) / _LUCKS

        draws = 1 if self._past else _OWN_LUCKS
        return fmean(given(_quantile(place, draws)) for place in range(draws))

    def _passes(self, people: float, luck: float, own_luck: float) -> bool:
        new = {gain_of(self.so_far.followed[0], self.rival): self._increment(people, luck)}
        if not self._past:
            policy_luck = sqrt(_LEARNED) * luck + sqrt(1 - _LEARNED) * own_luck
            new[gain_of(POLICY, self.rival)] = self._increment(_LEARNED * people, policy_luck)
        evidence = replace(self.so_far, periods=(*self._past, Period("test", 1, new)), change=None)
        entry = decide(replace(self.state, periods=(), since=None), evidence).entry
        return entry is not None and not entry.failed

    def _increment(self, people: float, luck: float) -> Increment:
        """If the gain comes out so many standard errors off."""
        one, root = self.of_one_person.contrast, sqrt(people)
        errors = one.standard_error / root, one.pooled_error / root
        gain = Contrast(
            one.value + luck * errors[0], *errors, one.without_effect, skew=one.skew / people
        )
        return Increment(gain, people * self.of_one_person.weight, people, 1.0)


def _quantile(place: int, count: int) -> float:
    """One of so many equally likely values of a standard normal variable."""
    return NormalDist().inv_cdf((place + 0.5) / count)
