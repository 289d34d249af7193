"""The `retention` campaign against its oracle and against causalml's X-learner feeding SciPy, and
the time that allocation takes beside scoring.

    python benchmarks/campaign.py value [--seeds 5] [--first-seed 100] [--guardrail 0.002]
    python benchmarks/campaign.py speed
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog

import liftgate
from liftgate.decision.batch import assign_batch
from liftgate.simulate import SCENARIOS, simulate

SCENARIO = SCENARIOS["retention"]
ARMS = list(SCENARIO.arms)
FIXED, PER_OUTCOME = np.array([0, 0, 0, 3.0]), np.array([0, 0.1, 0.2, 0])
LIST, CALLS, BUDGET = 60_000, 2_000, 30_000
DATA = {
    "treatment": "arm",
    "control": "none",
    "outcome": "y",
    "features": SCENARIO.features,
    "eligible": {"call": "may_call"},
}


def terms(guardrail):
    return {
        "outcome_value": {"column": "margin"},
        "costs": {"ten_off": {"per_outcome": 0.1}, "twenty_off": {"per_outcome": 0.2}, "call": 3},
        "capacity": {"call": CALLS},
        "total_budget": BUDGET,
        "list_size": LIST,
        "guardrails": {"unsubscribed": {"max_increase": guardrail}},
    }


def money(people, levels):
    """Each person's net gain and spend under each arm, from their revenue under each."""
    spend = FIXED + PER_OUTCOME * levels
    return people[["margin"]].to_numpy() * (levels - levels[:, :1]) - spend, spend


def by_linear_programme(people, levels, harm, guardrail):
    """Shares of the arms, people × arms."""
    gains, spend = (table[:, 1:] for table in money(people, levels))
    rows, is_call = len(people), np.broadcast_to([0.0, 0.0, 1.0], gains.shape)
    limits = np.stack([spend.ravel(), is_call.ravel(), harm[:, 1:].ravel()])
    allowed = np.where(is_call, people[["may_call"]].to_numpy(), True)
    found = linprog(
        -gains.ravel(),
        sparse.vstack([limits, sparse.kron(sparse.eye(rows), np.ones(3))]),
        [BUDGET, CALLS, guardrail * rows, *np.ones(rows)],
        bounds=np.column_stack([np.zeros(gains.size), allowed.ravel()]),
        method="highs-ipm",
    )
    treated = found.x.reshape(gains.shape)
    return np.column_stack([1 - treated.sum(axis=1), treated])


def x_learner(log, people, outcome):
    """The outcome under each arm. Each is compared with control among those who could get it."""
    from causalml.inference.meta import BaseXRegressor
    from lightgbm import LGBMRegressor

    def features(frame):
        return pd.get_dummies(frame[list(SCENARIO.features)]).to_numpy(float)

    def trees():
        return LGBMRegressor(num_leaves=15, learning_rate=0.05, min_child_samples=200, verbose=-1)

    control = log[log.arm == "none"]
    levels = [trees().fit(features(control), control[outcome]).predict(features(people))]
    for arm in ARMS[1:]:
        pair = log[log.arm.isin(["none", arm]) & (log.may_call | (arm != "call"))]
        learner = BaseXRegressor(trees(), control_name="none")
        given, half = pair.arm.to_numpy(str), np.full(len(pair), 0.5)
        learner.fit(features(pair), given, pair[outcome].to_numpy(float), p=half)
        effect = learner.predict(features(people), p=np.full(len(people), 0.5))[:, 0]
        levels.append(levels[0] + effect)
    return np.column_stack(levels)


def one_campaign(seed, guardrail, peer):
    log, people = (
        simulate("retention", 100_000, seed),
        simulate("retention", LIST, 10_000 + seed, True),
    )
    levels = people[[f"mean_{arm}" for arm in ARMS]].to_numpy()
    leaving = people[[f"mean_unsubscribed_{arm}" for arm in ARMS]].to_numpy()
    harm, (gains, spend) = leaving - leaving[:, :1], money(people, levels)
    result = liftgate.learn(liftgate.Experiment.from_frame(log, **DATA), **terms(guardrail))
    given = result.policy.assign(people).to_numpy()[:, None] == np.array(ARMS)
    shares = {"oracle": by_linear_programme(people, levels, harm, guardrail), "liftgate": given}
    if peer:
        predicted = x_learner(log, people, "unsubscribed")
        revenue = x_learner(log, people, "y").clip(min=0)
        shares["X-learner"] = by_linear_programme(
            people, revenue, predicted - predicted[:, :1], guardrail
        )
    for name, share in shares.items():
        earned, reported = (share * gains).sum() / LIST, result.gain_over_control
        row = {
            "seed": seed,
            "allocator": name,
            "gain": earned,
            "of oracle": earned * LIST / (shares["oracle"] * gains).sum(),
            "spend / budget": (share * spend).sum() / BUDGET,
            "calls": share[:, 3].sum(),
            "barred calls": share[~people.may_call, 3].sum(),
            "harm / limit": (share * harm).sum() / LIST / guardrail,
        }
        if name == "liftgate":
            row |= {"promoted": float(result.promoted), "low": reported.low, "high": reported.high}
            row["covered"] = float(reported.low <= earned <= reported.high)
        yield row


def value(options):
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    rows = [row for s in seeds for row in one_campaign(s, options.guardrail, not options.no_peer)]
    table = pd.DataFrame(rows)
    print(table.round(3).to_string(index=False), end="\n\n")
    print(table.drop(columns="seed").groupby("allocator").mean().round(3).to_string())


def speed(_):
    """A million people, ten arms and five limits."""
    random, arms = np.random.default_rng(0), ["none", *(f"arm{n}" for n in range(1, 10))]
    slopes, features = random.normal(0, 0.2, (6, 10)), [f"x{n}" for n in range(6)]

    def people(rows):
        frame = pd.DataFrame(random.normal(size=(rows, 6)), columns=features)
        return frame.assign(margin=random.uniform(0.5, 1.5, rows), postage=random.random(rows))

    log, arm = people(100_000), random.integers(10, size=100_000)
    effect = (0.4 + np.tanh(log[features].to_numpy() @ slopes))[np.arange(len(arm)), arm]
    log = log.assign(arm=np.array(arms)[arm], y=effect * (arm > 0) + random.normal(size=len(arm)))
    policy = liftgate.fit(
        liftgate.Experiment.from_frame(
            log, treatment="arm", control="none", outcome="y", features=features
        ),
        outcome_value={"column": "margin"},
        costs={"arm1": {"column": "postage"}} | {a: 0.03 * n for n, a in enumerate(arms) if n > 1},
        total_budget=60_000,
        max_share=0.33,
        capacity={"arm2": 40_000, "arm3": 30_000, "arm4": 20_000},
        list_size=1_000_000,
    )
    batch = people(1_000_000)
    context = {name: batch[name].to_numpy() for name in ("margin", "postage")}
    start = time.process_time()
    forecast = policy.priced_model.forecast(policy.priced_model.schema.encode(batch).features)
    scored = time.process_time()
    assigned = assign_batch(
        policy.priced_model, policy.priced_model.economics.offers(forecast, context)
    )
    scoring, allocating = scored - start, time.process_time() - scored
    print(f"Limits that bind: {', '.join(assigned.binding)}")
    print(f"CPU seconds: scoring {scoring:.2f}, allocating {allocating:.2f}")
    print(f"Ratio: {allocating / scoring:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["value", "speed"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--guardrail", type=float, default=0.002)
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    {"value": value, "speed": speed}[given.measure](given)
