"""What a refit gains from weeks that explore little: the campaign of docs/campaigns.md.

A first experiment of 24,000 customers is followed by three lists of 15,000, each assigned by the
latest fit. Each figure is the true net gain per 1,000 people.
"""

import argparse

import numpy as np
import pandas as pd

import liftgate
from benchmarks.campaign import ARMS, DATA, SCENARIO, money
from liftgate.simulate import simulate

FIRST_ROWS, LIST, WEEKS = 24_000, 15_000, 3
PRICES = {
    "outcome_value": {"column": "margin"},
    "costs": {"ten_off": {"per_outcome": 0.1}, "twenty_off": {"per_outcome": 0.2}, "call": 3},
}
LIMITS = {
    "capacity": {"call": 500},
    "total_budget": 7_500,
    "list_size": LIST,
    "guardrails": {"unsubscribed": {"max_increase": 0.003}},
}


def chosen(policy, people):
    """People × arms: whether each gets each."""
    return policy.assign(people).to_numpy()[:, None] == np.array(ARMS)


def week_of(rows, seed, policy=None, share=1.0):
    """A list with its outcomes. Without a policy, everybody gets a random arm."""
    people, random = simulate("retention", rows, seed, truth=True), np.random.default_rng([seed, 1])
    allowed = np.column_stack([np.ones((rows, 3)), people["may_call"]])
    chances = share * allowed / allowed.sum(axis=1, keepdims=True)
    chances += 0 if policy is None else (1 - share) * chosen(policy, people)
    arm = (random.random((rows, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    columns = {"assigned_arm": np.array(ARMS)[arm]}
    columns |= {f"propensity_{name}": chances[:, place] for place, name in enumerate(ARMS)}
    for outcome, response in SCENARIO.outcomes.items():
        prefix = "mean" if outcome == "y" else f"mean_{outcome}"
        mean = people[[f"{prefix}_{name}" for name in ARMS]].to_numpy()[np.arange(rows), arm]
        columns[outcome] = response.outcome(random, mean, people)
    return people.drop(columns="arm").assign(policy_version=1, **columns)


def gains_by_week(seed, terms, share):
    judges = simulate("retention", LIST, 10**6, truth=True)
    gains = money(judges, judges[[f"mean_{arm}" for arm in ARMS]].to_numpy())[0]
    log = [week_of(FIRST_ROWS, 10 * seed)]
    for week in range(WEEKS + 1):
        experiment = liftgate.Experiment.from_frame(pd.concat(log), strata="week", **DATA)
        policy = liftgate.fit(experiment, **terms)
        yield 1_000 * (chosen(policy, judges) * gains).sum() / LIST
        log.append(week_of(LIST, 10 * seed + week + 1, policy, share))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--first-seed", type=int, default=2_000)
    parser.add_argument("--explore", type=float, default=0.05)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for name, terms in {"With limits": PRICES | LIMITS, "Without": PRICES}.items():
        gains = np.array([list(gains_by_week(seed, terms, options.explore)) for seed in seeds])
        print(f"{name}, seeds × weeks:\n{gains.round()}\nMean: {gains.mean(axis=0).round()}")
        print(f"Worst refit: {(gains[:, 1:] / gains[:, :-1]).min() - 1:+.1%}\n", flush=True)


if __name__ == "__main__":
    main()
