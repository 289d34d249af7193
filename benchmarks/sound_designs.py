"""Experiments with no fault in them, in the forms that real logs take."""

import numpy as np
import pandas as pd

# Each of these is drawn in its own way. The other designs are forms of the first.
DRAWS = ("equal", "4% arms", "clusters", "strata", "logged probabilities", "exploring policy")


def people(random, rows):
    """Skewed, rare, tied and gappy features."""
    levels = 1 / np.arange(1, 41) ** 1.5
    return pd.DataFrame(
        {
            "normal": random.normal(size=rows),
            "skewed": random.lognormal(0, 2, rows),
            "mostly_zero": (random.random(rows) < 0.03) * random.pareto(1.2, rows),
            "rare_flag": (random.random(rows) < 0.004).astype(int),
            "visits": random.poisson(2, rows),
            "gappy": np.where(random.random(rows) < 0.2, np.nan, random.exponential(size=rows)),
            "region": random.choice([f"r{n}" for n in range(40)], rows, p=levels / levels.sum()),
        }
    )


def drawn(design, rows, random):
    frame = people(random, rows)
    data = {"treatment": "arm", "control": "a0", "outcome": "y", "features": list(frame)}
    arms = int(random.integers(2, 5))
    names = np.array([f"a{arm}" for arm in range(arms)])
    chances = np.full((rows, arms), 1 / arms)
    draw, baseline = random.random(rows), frame["normal"].to_numpy()
    if design == "4% arms":
        chances[:] = [1 - 0.04 * (arms - 1), *[0.04] * (arms - 1)]
        data["shares"] = dict(zip(names.tolist(), chances[0].tolist(), strict=True))
    elif design == "clusters":
        clusters = max(rows // int(random.choice([2, 10, 50])), 80)
        sizes = random.lognormal(0, 0.8, clusters)
        home = random.choice(clusters, rows, p=sizes / sizes.sum())
        frame["normal"] += random.normal(size=clusters)[home]
        frame["region"] = frame["region"].to_numpy()[home]
        frame["home"], data["cluster"], draw = home, "home", random.random(clusters)[home]
    elif design == "strata":
        wave = random.integers(3, size=rows)
        chances = random.dirichlet(np.full(arms, 2.0), 3)[wave] * 0.8 + 0.2 / arms
        frame["normal"] += wave
        frame["wave"] = wave
        data |= {"strata": "wave", "shares": "observed"}
    elif design == "logged probabilities":
        odds = np.exp(baseline[:, None] * random.uniform(-1, 1, arms))
        chances = 0.9 * odds / odds.sum(axis=1, keepdims=True) + 0.1 / arms
        if random.random() < 0.5:
            greedy = chances.argmax(axis=1)
            chances = 0.8 * np.eye(arms)[greedy] + 0.2 / arms
    elif design == "exploring policy":
        chances = 0.8 * np.eye(arms)[np.digitize(baseline, [0, 0.7]) % arms] + 0.2 / arms
    arm = (draw[:, None] > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    frame["arm"] = names[arm]
    if design == "logged probabilities":
        frame["chance"], data["propensity"] = chances[np.arange(rows), arm], "chance"
    elif design == "exploring policy":
        frame["assigned_arm"], frame["policy_version"] = frame["arm"], 1
        frame["propensity"] = chances[np.arange(rows), arm]
        frame[[f"propensity_{name}" for name in names]] = chances
    responds = random.random(rows) < 0.1 + 0.1 * (baseline > 0) + 0.03 * (arm > 0)
    outcome = responds * (random.lognormal(3, 1, rows) if random.random() < 0.5 else 1.0)
    frame["y"] = np.where(random.random(rows) < random.choice([0, 0.03]), np.nan, outcome)
    return frame, data


def waves_of_people(rows, random, standing, waves=4):
    """The same people in every wave. A `standing` share of them never changes its arm."""
    size = rows // waves
    first, data = drawn("equal", size, random)
    arms = np.unique(first["arm"])
    kept, habit = random.random(size) < standing, random.normal(size=size)
    frames = []
    for wave in range(waves):
        arm = np.where(kept, first["arm"], random.choice(arms, size))
        outcome = habit + first["normal"] + 0.1 * (arm != "a0") + random.normal(size=size)
        visits = first["visits"] + random.poisson(wave, size)
        frame = first.assign(person=np.arange(size), wave=wave, arm=arm, y=outcome, visits=visits)
        frames.append(frame[random.random(size) < 0.9])
    return pd.concat(frames, ignore_index=True), data | {"id": "person", "strata": "wave"}


def standing_holdout(rows, random):
    return waves_of_people(rows, random, standing=random.choice([1.0, 1.0, 0.2]))


def drawn_again(rows, random):
    return waves_of_people(rows, random, standing=0.0)


def sorted_file(rows, random):
    frame, data = drawn(random.choice(["equal", "4% arms"]), rows, random)
    # The outcome follows the arm strongly, so that sorting by it changes the arms' shares.
    frame["y"] *= (frame["arm"] != "a0") | (random.random(rows) < 0.4)
    keys = (["arm"], ["y"], ["normal"], ["region", "arm"], ["visits", "y"], ["arm", "y"])
    frame = frame.sort_values(keys[random.integers(len(keys))], ascending=random.random() < 0.5)
    return frame, data | {"shares": "observed"}


def all_categories(rows, random):
    frame, data = drawn(random.choice(["equal", "4% arms"]), rows, random)
    frame["sign"] = np.where(frame["normal"] > 0, "high", "low")
    features = ["sign", "region", "visits", "rare_flag"][: random.integers(1, 5)]
    return frame, data | {"features": features}


def few_blanks(rows, random):
    frame, data = drawn("equal", rows, random)
    blank = random.random(rows) < random.uniform(0, 0.03)
    return frame.assign(y=frame["y"].fillna(0).mask(blank)), data


def dated(rows, random):
    frame, data = drawn("equal", rows, random)
    day = np.sort(random.integers(60, size=rows))
    frame["y"] *= random.random(rows) < 0.7 + 0.3 * np.sin(day / 9)
    frame["sent"] = np.datetime64("2024-01-01") + day
    return frame, data | {"time": "sent", "shares": "observed"}


def opt_outs(rows, random):
    frame, data = drawn("equal", rows, random)
    frame["may_call"] = random.random(rows) < np.where(frame["normal"] > 0, 0.9, 0.5)
    frame["arm"] = np.array(["a0", "a1", "a2"])[random.integers(2 + frame["may_call"])]
    return frame, data | {"eligible": {"a2": "may_call"}}


def programme(rows, random, weeks=12):
    """A first experiment, then weekly lists of the same people that explore by softmax, with a
    cooldown and a global holdout. One offer closes halfway, and another opens in the last week."""
    size, names = max(rows // weeks, 400), np.array(["a0", "a1", "a2", "a3"])
    everybody = people(random, size).assign(person=np.arange(size))
    features, normal = list(everybody)[:-1], everybody["normal"].to_numpy()
    held_out, cooling, frames = random.random(size) < 0.05, np.zeros(size, dtype=bool), []
    for week in range(weeks):
        is_open = np.array([True, True, week < weeks // 2, week == weeks - 1])
        chances = np.tile(is_open / is_open.sum(), (size, 1))
        if week:
            odds = np.exp(week**0.5 * np.outer(normal, [0, 1, -1, 0]) - [0, 0, 1, 9]) * is_open
            grid = np.round(20 * odds / odds.sum(axis=1, keepdims=True))
            chances = 0.02 * chances + 0.98 * grid / grid.sum(axis=1, keepdims=True)
            chances[held_out | cooling] = [1, 0, 0, 0]
        arm = (random.random((size, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
        responds = random.random(size) < 0.05 + 0.15 * (normal > 0) + 0.03 * (arm > 0)
        sent = np.datetime64("2024-01-01") + 7 * week
        frame = everybody.assign(sent=sent, arm=names[arm], y=responds.astype(float))
        if week:
            frame = frame.assign(assigned_arm=frame["arm"], policy_version=week)
            frame[[f"propensity_{name}" for name in names]] = chances
        frames.append(frame)
        cooling = (arm > 0) & bool(week)
    data = {"treatment": "arm", "control": "a0", "outcome": "y", "features": features}
    return pd.concat(frames, ignore_index=True), data | {"id": "person", "time": "sent"}


def matched_pairs(rows, random):
    frame, data = drawn("equal", rows - rows % 2, random)
    frame = frame.sort_values("normal").assign(pair=np.arange(len(frame)) // 2 % 10_000)
    first = random.integers(2, size=len(frame) // 2)
    frame["arm"] = np.array(["a0", "a1"])[np.column_stack([first, 1 - first]).ravel()]
    return frame, data | {"strata": "pair", "shares": random.choice(["equal", "observed"])}


def changing_arms(rows, random):
    """Another system logs one probability a row, and adds an arm in the third week."""
    frame, data = drawn("equal", rows, random)
    day = np.sort(random.integers(28, size=rows))
    arms = 2 + (day >= random.integers(14, 21))
    frame["arm"] = np.array(["a0", "a1", "a2"])[random.integers(arms)]
    frame["chance"], frame["sent"] = 1 / arms, np.datetime64("2024-01-01") + day
    return frame, data | {"propensity": "chance", "time": "sent"}


FORMS = {
    "standing holdout group": standing_holdout,
    "people drawn again each wave": drawn_again,
    "sorted file": sorted_file,
    "only categories": all_categories,
    "a few blank outcomes": few_blanks,
    "dated, with a season": dated,
    "opt-outs": opt_outs,
    "a weekly programme": programme,
    "matched pairs": matched_pairs,
    "an arm is added": changing_arms,
}
DESIGNS = (*DRAWS, *FORMS)


def sound_experiment(design, rows, random):
    """A frame, and the `data:` settings that describe it."""
    return FORMS[design](rows, random) if design in FORMS else drawn(design, rows, random)
