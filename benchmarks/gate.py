"""How often the gate promotes what is no better, and how often it promotes a real gain.

python -m benchmarks.gate [--replicates 2000] [PART ...]

A series gets a quarter of the replicates. Validation is left out, since it could only refuse more.
"""

import argparse
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

import liftgate
from liftgate.promotion.learning import learn_validated, recipe_from

CHEAP = {"method": "two_model", "base": "linear"}
# Unpruned trees on 40 groups of a few dozen people each: nearly all that they find is noise.
OVERFITTING = {
    "method": "two_model",
    "base": "tree",
    "params": {"min_samples_leaf": 1, "min_split_gain": 0, "num_leaves": 200},
}


@dataclass(frozen=True)
class Campaign:
    """People are in one of `groups` groups. `effect` is the offer's, and `spread` adds to it in
    even groups and takes from it in odd ones."""

    rows: int = 3_000
    rate: float = 0.1
    effect: float = 0.0
    spread: float = 0.0
    groups: int = 4
    arms: tuple = ("none", "offer")
    household: int = 1
    waves: int = 1
    data: dict = field(default_factory=dict)

    def effects(self, group):
        return self.effect + self.spread * np.where(group % 2, -1, 1)

    def draw(self, random, first_id=0):
        """Households share an arm and a leaning, as does one person from wave to wave."""
        unit = np.tile(np.arange(self.rows) // self.household, self.waves)
        group = np.tile(random.integers(self.groups, size=self.rows), self.waves)
        arm = random.integers(len(self.arms), size=unit.max() + 1)[unit]
        shares_leaning = self.household > 1 or self.waves > 1
        leaning = random.choice([0.1, 1.9], unit.max() + 1)[unit] if shares_leaning else 1
        chance = self.rate * leaning + self.effects(group) * (arm > 0)
        return pd.DataFrame(
            {
                "unit": first_id + unit,
                "wave": np.repeat(np.arange(self.waves), self.rows),
                "group": pd.Categorical.from_codes(group, [f"g{n}" for n in range(self.groups)]),
                "arm": pd.Categorical.from_codes(arm, self.arms),
                "y": (random.random(len(unit)) < chance).astype(np.int8),
            }
        )

    def run(self, frame, after=None, **keys):
        """`liftgate.learn` without its validation."""
        seen = [rows for _, rows in after.memory.seen] if after else ()
        roles = {"treatment": "arm", "control": "none", "outcome": "y", "features": ["group"]}
        recipe = recipe_from(None, keys, after)
        experiment = liftgate.Experiment.from_frame(
            frame, seen=seen, extra_columns=recipe.extra_columns, **roles | self.data
        )
        return learn_validated(experiment, replace(recipe, data=experiment.settings), None, after)

    def true_gain(self, policy, cost=0.0):
        groups = pd.DataFrame({"group": [f"g{n}" for n in range(self.groups)]})
        treated = policy.assign(groups).to_numpy() != "none"
        return float((treated * (self.effects(np.arange(self.groups)) - cost)).mean())


def promotions(campaign, replicates, seed=0, **keys):
    random = np.random.default_rng(seed)
    runs = (campaign.run(campaign.draw(random), **keys) for _ in range(replicates))
    return np.mean([result.promoted for result in runs])


def series_promotions(campaign, replicates, runs=52, seed=1, **keys):
    """The share of weekly jobs on a growing log that ever promote."""
    random, promoted = np.random.default_rng(seed), 0
    campaign = replace(campaign, data={"id": "unit"})
    for _ in range(replicates):
        result, log = None, None
        for run in range(runs):
            log = pd.concat([log, campaign.draw(random, run * campaign.rows)], ignore_index=True)
            if (result := campaign.run(log, result, **keys)).promoted:
                promoted += 1
                break
    return promoted / replicates


def settings_promotions(replicates, settings=10):
    """The share of logs with no effect on which any of ten settings is promoted. Each setting
    deals the rows into other steps, so each is a fresh chance."""
    random, promoted, campaign = np.random.default_rng(2), 0, Campaign(1_500)
    for _ in range(replicates):
        frame, result = campaign.draw(random), None
        for seed in range(settings):
            result = replace(campaign, data={"seed": seed}).run(frame, result, **CHEAP)
            if result.promoted:
                promoted += 1
                break
    return promoted / replicates


def personalising_claims(replicates):
    """How often personalising is called proven, where the effect is the same for all."""
    random, campaign = np.random.default_rng(3), Campaign(effect=0.01, groups=10)
    runs = (campaign.run(campaign.draw(random), **CHEAP) for _ in range(replicates))
    return np.mean([result.gain_over_best_arm.low > 0 for result in runs])


def lower_limits_held(replicates):
    """Among promoted policies, how often the true gain is above the interval's lower limit."""
    random, held = np.random.default_rng(4), []
    campaign = Campaign(effect=0.015, spread=0.04, groups=10)
    for _ in range(replicates):
        if (result := campaign.run(campaign.draw(random), **CHEAP)).promoted:
            held.append(campaign.true_gain(result.policy) >= result.gain_over_control.low)
    return np.mean(held)


def incumbent_promotions(replicates):
    """The incumbent already gives the offer to just those whom it helps."""
    random, promoted, campaign = np.random.default_rng(5), 0, Campaign(spread=0.02)
    for _ in range(replicates):
        frame = campaign.draw(random)
        frame["today"] = np.where(frame.group.cat.codes % 2, "none", "offer")
        promoted += campaign.run(frame, incumbent={"column": "today"}, **CHEAP).promoted
    return promoted / replicates


def guardrail_breaches(replicates, limit=0.02):
    """How often a policy is promoted that truly adds more than `limit` to another outcome."""
    random, broken, campaign = np.random.default_rng(6), 0, Campaign(effect=0.1)
    people = campaign.draw(random)[["group"]]
    for _ in range(replicates):
        frame = campaign.draw(random)
        frame["left"] = random.random(len(frame)) < 0.02 + 0.025 * (frame.arm == "offer")
        result = campaign.run(frame, guardrails={"left": {"max_increase": limit}}, **CHEAP)
        if result.promoted:
            broken += 0.025 * (result.policy.assign(people) == "offer").mean() > limit
    return broken / replicates


def _quarter(job, replicates):
    return job(max(replicates // 4, 1))


FIXED = Campaign(30_000, effect=0.012)
WEEKLY = Campaign(10_000, effect=0.0042)
PARTS = {
    "none": (
        "No effect, three arms",
        partial(promotions, Campaign(arms=("none", "a", "b")), **CHEAP),
    ),
    "cost": (
        "An effect that only just pays its cost",
        partial(promotions, Campaign(effect=0.05), costs={"offer": 0.05}, **CHEAP),
    ),
    "overfitting": (
        "No effect, an overfitting learner",
        partial(promotions, Campaign(groups=40), **OVERFITTING),
    ),
    "clusters": (
        "No effect, households of five",
        partial(promotions, Campaign(household=5, data={"cluster": "unit"}), **CHEAP),
    ),
    "waves": (
        "No effect, people keep their arm for four waves",
        partial(
            promotions, Campaign(1_000, waves=4, data={"id": "unit", "strata": "wave"}), **CHEAP
        ),
    ),
    "series": (
        "No effect, ever in 52 runs on a growing log",
        partial(_quarter, partial(series_promotions, Campaign(500), **CHEAP)),
    ),
    "settings": ("No effect, ever in ten settings on one log", settings_promotions),
    "incumbent": ("No better than the incumbent", incumbent_promotions),
    "guardrail": ("Truly breaks a guardrail", guardrail_breaches),
    "personalising": ("Personalising called proven, with one effect for all", personalising_claims),
    "limit": ("The promoted policy's true gain is above its lower limit", lower_limits_held),
    **{
        f"{name}-{method}": (f"{text}, `{method}`", partial(job, method=method))
        for name, text, job in (
            ("fixed", "30,000 rows at 10% against 11.2%", partial(promotions, FIXED)),
            (
                "weekly",
                "10,000 a week at 10% against 10.42%, in a year",
                partial(series_promotions, WEEKLY),
            ),
        )
        for method in ("best_arm", "auto")
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART")
    parser.add_argument("--replicates", type=int, default=2_000)
    arguments = parser.parse_args()
    print("| Case | Rate |\n|---|---|")
    for part in arguments.parts:
        text, job = PARTS[part]
        print(f"| {text} | {job(arguments.replicates):.1%} |", flush=True)


if __name__ == "__main__":
    main()
