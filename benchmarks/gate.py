"""How often the gate breaks each of its promises, and how often it launches a real gain.

python -m benchmarks.gate [--replicates 1000] [PART ...]

Validation is left out, since it could only refuse more. The parts that start with `year` put 52
runs through `learn` and `score`, at about 5 CPU-seconds a year. Those that start with `quick` give
the same gate the sums of benchmarks/quick_years.py, some 25 times faster.
"""

import argparse
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from time import process_time

import numpy as np
import pandas as pd

from benchmarks import quick_years
from liftgate.decision import Economics, PolicySettings
from liftgate.experiment import CompressedLog
from liftgate.ledger.earnings import Sending, total
from liftgate.promotion.learning import learn_validated, recipe_from

ROLES = {"treatment": "arm", "control": "none", "outcome": "y", "features": ["group"]}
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
        recipe = recipe_from(None, keys, after)
        experiment = CompressedLog.from_frame(
            frame, seen=seen, extra_columns=recipe.extra_columns, **ROLES | self.data
        )
        return learn_validated(experiment, replace(recipe, data=experiment.settings), None, after)

    def weekly_runs(self, random, first=None, **keys):
        """Each run's result, and the list that it then scores with `explore="auto"`. The first
        run is on an even experiment of this campaign, or of `first`."""
        campaign, result = replace(self, data={"id": "unit"}), None
        log = (first or self).draw(random)
        while True:
            result = campaign.run(log, result, **keys)
            people = self.draw(random, len(log))[["unit", "group"]]
            sent = result.score(people, explore="auto", seed=int(random.integers(2**31)))
            effect = self.effects(people.group.cat.codes) * (sent.assigned_arm != "none")
            sent["y"] = (random.random(self.rows) < self.rate + effect).astype(np.int8)
            yield result, sent.assign(true_effect=effect)
            log = pd.concat([log, sent], ignore_index=True)

    def true_gain(self, policy, cost=0.0):
        groups = pd.DataFrame({"group": [f"g{n}" for n in range(self.groups)]})
        treated = policy.assign(groups).to_numpy() != "none"
        return float((treated * (self.effects(np.arange(self.groups)) - cost)).mean())


def promotions(campaign, replicates, seed=0, **keys):
    random = np.random.default_rng(seed)
    runs = (campaign.run(campaign.draw(random), **keys) for _ in range(replicates))
    return np.mean([result.promoted for result in runs])


def series_promotions(campaign, replicates, runs=52, seed=1, **keys):
    """The share of weekly jobs on a growing experiment that ever launch."""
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


def years_with(status, campaign, replicates, runs=52, first=None, **keys):
    """The share of weekly jobs that ever reach this status."""
    random = np.random.default_rng(1)
    years = (islice(campaign.weekly_runs(random, first, **keys), runs) for _ in range(replicates))
    return np.mean([any(result.status == status for result, _ in year) for year in years])


def noise(features, treatment, outcome, propensity):
    """A learner that gives each group an effect at random."""
    random = np.random.default_rng(int(outcome.sum()))
    effects = {group: random.normal(0, 0.05) for group in sorted(features.group.unique())}
    return lambda people: pd.DataFrame({"offer": people.group.map(effects).astype(float)})


def replacements(replicates, **keys):
    """How often another method replaces a champion that targets well, given a new wave."""
    random, replaced = np.random.default_rng(7), []
    campaign = Campaign(4_000, effect=0.03, spread=0.05, groups=10, data={"id": "unit"})
    while len(replaced) < replicates:
        first = campaign.run(log := campaign.draw(random), **CHEAP)
        if first.promoted and first.policy.personalised:
            log = pd.concat([log, campaign.draw(random, len(log))], ignore_index=True)
            replaced.append(campaign.run(log, first, **keys).promoted)
    return np.mean(replaced)


def explored_coverage(replicates):
    """After an experiment and two lists that explored, how often an interval holds the true gain
    of the last run's candidate, and how often one holds what the two lists truly earned."""
    random, covered = np.random.default_rng(8), []
    campaign = Campaign(4_000, effect=0.02, spread=0.04)
    economics = Economics.of(PolicySettings(), campaign.arms)
    for _ in range(replicates):
        (_, first), (_, second), (last, _) = islice(campaign.weekly_runs(random, **CHEAP), 3)
        lists = [CompressedLog.from_frame(sent, **ROLES) for sent in (first, second)]
        earned = total([Sending.of(sent, economics).gain() for sent in lists], [campaign.rows] * 2)
        truths = campaign.true_gain(last.policy), first.true_effect.sum() + second.true_effect.sum()
        pairs = zip((last.gain_over_control, earned), truths, strict=True)
        covered.append([found.low <= truth <= found.high for found, truth in pairs])
    return np.mean(covered, axis=0)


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


SURE = Campaign(40_000, effect=0.01)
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
    "settings": ("No effect, ever in ten settings on one log", settings_promotions),
    "incumbent": ("No better than the incumbent", incumbent_promotions),
    "guardrail": ("Truly breaks a guardrail", guardrail_breaches),
    "personalising": ("Personalising called proven, with one effect for all", personalising_claims),
    "limit": ("The promoted policy's true gain is above its lower limit", lower_limits_held),
    "noise": (
        "A sound champion replaced by a method that fits noise",
        partial(replacements, method=noise),
    ),
    "coverage": (
        "After exploring, the intervals of the gain and of earnings cover",
        explored_coverage,
    ),
    "year-launch": (
        "No effect, ever launched in 52 runs of 500 rows",
        partial(years_with, "promoted", Campaign(500), **CHEAP),
    ),
    "year-withdraw": (
        "A champion that gains 1 point, ever withdrawn in 52 runs of 1,000 rows",
        partial(years_with, "withdrawn", Campaign(1_000, effect=0.01), first=SURE, **CHEAP),
    ),
    "quick-launch": (
        "No effect, ever launched in 52 runs of 2,000 rows",
        partial(quick_years.launches, 2_000, 0.0),
    ),
    "quick-withdraw": (
        "A champion that neither gains nor loses, ever withdrawn in 52 runs of 2,000 rows",
        partial(quick_years.withdrawals, 2_000, 0.0),
    ),
    "quick-weekly": (
        "10,000 a week at 10% against 10.42%, in even shares, within a year",
        partial(quick_years.launches, 10_000, 0.0042, explores=False),
    ),
    **{
        f"fixed-{method}": (
            f"30,000 rows at 10% against 11.2%, `{method}`",
            partial(promotions, FIXED, method=method),
        )
        for method in ("best_arm", "auto")
    },
    **{
        f"weekly-{method}": (
            f"10,000 a week at 10% against 10.42%, in even shares, within a year, `{method}`",
            partial(series_promotions, WEEKLY, method=method),
        )
        for method in ("best_arm", "auto")
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART")
    parser.add_argument("--replicates", type=int, default=1_000)
    arguments = parser.parse_args()
    print("| Case | Rate | CPU seconds |\n|---|---|---|")
    for part in arguments.parts:
        (text, job), start = PARTS[part], process_time()
        rates = " and ".join(f"{rate:.1%}" for rate in np.atleast_1d(job(arguments.replicates)))
        print(f"| {text} | {rates} | {process_time() - start:.0f} |", flush=True)


if __name__ == "__main__":
    main()
