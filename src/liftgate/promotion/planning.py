"""How many people the next test needs for the gate to prove a given gain."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from math import ceil, floor, inf, log10
from statistics import NormalDist
from typing import Any

import numpy as np
from pydantic import Field

from liftgate.errors import NotEstimableError, SettingsError
from liftgate.experiment import Experiment
from liftgate.experiment.experiment import require_experiment
from liftgate.learners.settings import TrainSettings
from liftgate.promotion.claims import Claim
from liftgate.promotion.gate import ARMS, Standing, arm_error
from liftgate.promotion.learning import Memory, Result, recipe_from
from liftgate.promotion.prospects import Contest
from liftgate.promotion.recipe import Recipe
from liftgate.promotion.rivals import choose_rival
from liftgate.promotion.sequence import Series, Term
from liftgate.report.wording import PER, amount, percent
from liftgate.schema.labels import find_label
from liftgate.schema.settings import DataSettings
from liftgate.settings import Name, Settings

_FEWEST_PEOPLE, _MOST_PEOPLE = 100, 10**10
_FEWEST_RESPONDERS_PER_ARM = 10
# Equally likely values of a standard normal variable, in order.
_DRAWS = [NormalDist().inv_cdf((place + 0.5) / 50) for place in range(50)]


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
    experiment = experiment.carrying(recipe.carried, seen=[rows for _, rows in memory.seen])
    standing = Standing(memory.champion, memory.looks, [*(run for run, _ in memory.seen), inf])

    def read(data: DataSettings) -> Experiment:
        if data == experiment.settings or experiment.origin is None:
            return experiment
        return experiment.origin.read(data, experiment.carried, experiment.buckets)

    return plan_test(goal, recipe, standing, read)


def plan_test(
    goal: Goal, recipe: Recipe, standing: Standing, read: Callable[[DataSettings], Experiment]
) -> Plan:
    """`read` gives the log, under settings that may add features which only the champion has."""
    settings, champion = recipe.promote, standing.champion
    if goal.gain <= settings.margin:
        raise SettingsError(
            f"The gain to show must be above promote.margin ({settings.margin:g}), and "
            f"{goal.gain:g} is not. It is per person, in money, net of costs."
        )
    experiment = read((champion and champion.reading(recipe.data)) or recipe.data)
    # Only fixed arms are planned for, and this method fits them at next to no cost.
    fixed = replace(recipe, train=TrainSettings(method="best_arm"))
    evidence, arms = fixed.evidence(experiment, fixed.fit(experiment)), experiment.arms
    first_read = np.take(standing.first_read, evidence.rewards.experiment.arrival, mode="clip")
    rival = choose_rival(evidence, champion, settings.incumbent, first_read)
    contest = Contest.of(evidence, rival, rival.fair_by_steps)
    arm = contest.likeliest_arm() if goal.arm is None else find_label(goal.arm, arms, "arm")
    prospect, shares = contest.prospect(arm, goal.gain), contest.test_shares
    responders = _FEWEST_RESPONDERS_PER_ARM * contest.rewards.noise.rarity
    fewest = max(_FEWEST_PEOPLE, responders / shares[shares > 0].min())
    alone, judged = champion is None and settings.incumbent is None, recipe.data.holdout or 1

    def people_needed(series: Series, uncounted: list[Term]) -> int:
        earlier = series.terms(arms[arm])
        error = arm_error(settings.confidence, len(arms), series.number, alone)

        def claim(people: float, luck: float, imbalance: float) -> Claim:
            look = Term.total([*uncounted, prospect.term(people * judged, luck, imbalance)])
            return Claim([*earlier, look], None, error, settings.margin)

        def suffices(people: float) -> bool:
            return _chance_of_passing(partial(claim, people)) >= goal.power

        if not suffices(_MOST_PEOPLE):
            raise NotEstimableError(
                f"No test can show a gain of {goal.gain:g} per person: it would take more than "
                f"{_MOST_PEOPLE:,} people. Plan for a larger gain, or choose a steadier outcome."
            )
        if suffices(fewest):
            return _rounded_up(fewest)
        digits = _least(lambda x: suffices(10**x), log10(fewest), log10(_MOST_PEOPLE), 1e-3)
        return _rounded_up(10**digits)

    series = Series.resumed(ARMS, recipe.series_key(arms, trained=False), standing.looks)
    # Once a run has been made, the test is taken to join this log, whose other rows count too.
    uncounted = rival.fair & (first_read > series.counted_through)
    joins = bool(champion or standing.looks) and uncounted.any()
    people = people_needed(
        series, [Contest.of(evidence, rival, uncounted).term(arm)] if joins else []
    )
    return Plan(
        people,
        {each: share for each, share in zip(arms, shares.tolist(), strict=True) if share},
        arms[arm],
        rival.name,
        goal.gain,
        goal.power,
        people_needed(Series(series.key, 1), []),
        people == _rounded_up(fewest),
    )


def _chance_of_passing(claim: Callable[[float, float], Claim]) -> float:
    """`claim` takes two independent normal errors: the gain's, and the baselines' difference."""

    def passes(luck: float, imbalance: float) -> bool:
        seen = claim(luck, imbalance)
        if not seen.is_proven:
            return False
        return not (seen.rests_on_adjustment and any(seen.objections(None, adjusted=True)))

    def chance(imbalance: float) -> float:
        return NormalDist().cdf(-_least(lambda luck: passes(luck, imbalance), -6, 6, 2e-3))

    # The baselines matter only where they come out against the arm.
    adverse = list(takewhile(lambda draw: claim(0.0, draw).rests_on_adjustment, _DRAWS))
    others = len(_DRAWS) - len(adverse)
    return (sum(map(chance, adverse)) + others * chance(_DRAWS[-1])) / len(_DRAWS)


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
