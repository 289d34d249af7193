"""How many people the next test needs for the gate to prove a given gain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from math import ceil, floor, log10, sqrt
from statistics import NormalDist, fmean
from typing import Any

import numpy as np
from pydantic import Field

from liftgate.core.errors import NotEstimableError, SettingsError
from liftgate.core.settings import Name, Settings
from liftgate.experiment import Experiment
from liftgate.experiment.experiment import require_experiment
from liftgate.learners.settings import TrainSettings
from liftgate.promotion.claims import Claim, step_up
from liftgate.promotion.gate import ARMS, GateState, arm_error
from liftgate.promotion.learning import Memory, Result, recipe_from
from liftgate.promotion.pairing import Contest
from liftgate.promotion.prospects import Outlook, Prospect
from liftgate.promotion.recipe import Recipe
from liftgate.promotion.rivals import choose_rival
from liftgate.promotion.sequence import Increment, Series
from liftgate.report.wording import PER, amount, percent
from liftgate.schema.labels import find_label
from liftgate.schema.settings import DataSettings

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

    def __repr__(self) -> str:
        shares = ", ".join(f"{arm} {percent(share)}" for arm, share in self.shares.items())
        lines = [
            f"Test {self.people:,} new people, in these shares: {shares}.",
            f"If {self.arm} gains {amount(self.gain, signed=False)} per person "
            f"({amount(PER * self.gain, signed=False)} per 1,000) over {self.rival}, the gate then "
            f"promotes with a chance of {'over ' * self.is_smallest}{percent(self.power)}.",
        ]
        if self.is_smallest:
            lines.append("A smaller test would have too few people or responders to judge.")
        if self.people != self.people_if_first:
            lines.append(
                "That counts the evidence so far, and the error that earlier runs spent. "
                f"As a first test, it would take {self.people_if_first:,} people."
            )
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

    def read(data: DataSettings) -> Experiment:
        if data == experiment.settings or experiment.origin is None:
            return experiment
        return experiment.origin.read(data, experiment.extra_columns, experiment.buckets)

    return plan_test(goal, recipe, memory.state, read)


def plan_test(
    goal: Goal, recipe: Recipe, state: GateState, read: Callable[[DataSettings], Experiment]
) -> Plan:
    """`read` gives the log, under settings that may add features which only the champion has."""
    settings, champion = recipe.promote, state.champion
    if goal.gain <= settings.margin:
        raise SettingsError(
            f"The gain to show must be above promote.margin ({settings.margin:g}), and "
            f"{goal.gain:g} is not. It is per person, in money, net of costs."
        )
    experiment = read((champion and champion.reading(recipe.data)) or recipe.data)
    if not (experiment.cells.squares.any() or np.ptp(experiment.cells.mean)):
        raise NotEstimableError(
            f"{recipe.data.outcome!r} is the same in every row, so the log does not show how noisy "
            "it is. Plan from a log in which some people responded."
        )
    # Only fixed arms are planned for, and this method fits them at next to no cost.
    fixed = replace(recipe, train=TrainSettings(method="best_arm"))
    evidence, arms = fixed.evidence(experiment, fixed.fit(experiment)), experiment.arms
    first_read = state.first_read_of(evidence.blocks)
    rival = choose_rival(evidence, champion, settings.incumbent, first_read)
    outlook = Outlook.of(evidence.partition, rival)
    arm = outlook.likeliest_arm() if goal.arm is None else find_label(goal.arm, arms, "arm")
    shares, alone = outlook.test_shares, champion is None and settings.incumbent is None
    responders = _FEWEST_RESPONDERS_PER_ARM * outlook.dr_scores.noise.rarity
    fewest = max(_FEWEST_PEOPLE, responders / shares[shares > 0].min())
    first = _NextLook(
        outlook.prospect(arm, goal.gain),
        recipe.data.holdout or 1.0,
        settings.margin,
        arm_error(settings.confidence, len(arms), 1, alone),
        # The trained policy's claim has as much error as all arms together.
        policy_error=arm_error(settings.confidence, 1, 1, False),
    )
    people = people_if_first = first.people_needed(goal, fewest)
    if champion or state.looks:
        # The test is taken to join this log, whose rows count too if no look has counted them.
        series = Series.resumed(ARMS, recipe.series_key(arms, trained=False), state.looks)
        uncounted = rival.fair & (first_read > series.counted_through)
        _, pairing = Contest(rival, uncounted & False, [arms[arm]], uncounted).pairings(evidence)
        people = replace(
            first,
            error=arm_error(settings.confidence, len(arms), series.number, alone),
            policy_error=None if state.looks else first.policy_error,
            earlier=series.terms(arms[arm]),
            uncounted=[pairing.term] if pairing else [],
        ).people_needed(goal, fewest)
    return Plan(
        people,
        {each: share for each, share in zip(arms, shares.tolist(), strict=True) if share},
        arms[arm],
        rival.name,
        goal.gain,
        goal.power,
        people_if_first,
        people == _rounded_up(fewest),
    )


@dataclass(frozen=True)
class _NextLook:
    """The gate's own claims, on terms that are yet to be drawn. Three independent normal errors
    decide: the arm's `luck`, the baselines' `imbalance`, and the policy's `own_luck`."""

    prospect: Prospect
    # The share of the people who are evidence.
    judged: float
    margin: float
    error: float
    # At a first look the trained policy's claim lends the arm its error, if both then pass.
    policy_error: float | None
    earlier: Sequence[Increment] = ()
    uncounted: Sequence[Increment] = ()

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

    def _chance(self, people: float) -> float:
        def given(imbalance: float, own_luck: float) -> float:
            passes = partial(self._passes, people, imbalance, own_luck)
            return NormalDist().cdf(-_least(passes, -6, 6, 2e-3))

        # The baselines matter only where they come out against the arm.
        draws = _draws(50)
        adverse = [*takewhile(lambda draw: self._claim(people, draw).rests_on_adjustment, draws)]
        usual = fmean(given(draws[-1], own) for own in _draws(9 if self.policy_error else 1))
        return usual + sum(given(draw, 0.0) - usual for draw in adverse) / len(draws)

    def _claim(self, people: float, imbalance: float, luck: float = 0.0) -> Claim:
        look = Increment.total([*self.uncounted, self.prospect.term(people, luck, imbalance)])
        return Claim([*self.earlier, look], None, self.error, self.margin)

    def _passes(self, people: float, imbalance: float, own_luck: float, luck: float) -> bool:
        claim = self._claim(people, imbalance, luck)
        if self.policy_error and not claim.is_proven:
            policy_luck = sqrt(_LEARNED) * luck + sqrt(1 - _LEARNED) * own_luck
            term = self.prospect.term(_LEARNED * people, policy_luck, 0.0)
            claim, _ = step_up([claim, Claim([term], None, self.policy_error, self.margin)])
        if not claim.is_proven:
            return False
        return not (claim.rests_on_adjustment and any(claim.objections(None, adjusted=True)))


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
