"""Campaigns that change, fade or mislead, and what the gate makes of them.

python -m benchmarks.gate_cases [--replicates 200] [CASE ...]

Each case gives one number for a campaign, and the table shows its mean. Validation is left out.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.gate import CHEAP, Campaign

BEST_ARM = {"method": "best_arm"}


def wave(random, rows, effect, number=0, treated_share=0.5, rate=0.1):
    treated = random.random(rows) < treated_share
    return pd.DataFrame(
        {
            "unit": number * 1_000_000 + np.arange(rows),
            "wave": number,
            "group": pd.Categorical.from_codes(random.integers(4, size=rows), list("abcd")),
            "arm": pd.Categorical.from_codes(1 * treated, ["none", "offer"]),
            "p": np.where(treated, treated_share, 1 - treated_share),
            "y": (random.random(rows) < rate + effect * treated).astype(np.int8),
        }
    )


def run(waves, after=None, data=None, **keys):
    campaign = Campaign(data={"strata": "wave"} | (data or {}))
    return campaign.run(pd.concat(waves, ignore_index=True), after, **keys)


def weeks_to_withdraw(random, good_weeks=9):
    """13 for never: a refit that treats next to nobody may replace the champion first."""
    data = {"id": "unit", "propensity": "p"}
    waves = [wave(random, 10_000, 0.04, n, 0.95 if n else 0.5) for n in range(good_weeks)]
    result = run(waves, None, data, **CHEAP)
    for week in range(1, 13):
        waves.append(wave(random, 10_000, -0.04, len(waves), 0.95))
        if (result := run(waves, result, data, **CHEAP)).status == "withdrawn":
            return week
    return 13


def launched_though_fading(random):
    effects = np.linspace(0.03, -0.005, 8)
    return run(
        [wave(random, 5_000, effect, n) for n, effect in enumerate(effects)], **CHEAP
    ).promoted


def launched_with_late_harm(random):
    """Whether a policy is launched that breaks the guardrail on the next list."""
    waves = [wave(random, 5_000, 0.04, number) for number in range(8)]
    for number, rows in enumerate(waves):
        rows["left"] = random.random(5_000) < 0.03 + 0.03 * (rows.arm == "offer") * (number >= 6)
    result = run(waves, guardrails={"left": {"max_increase": 0.015}}, **CHEAP)
    return result.promoted and 0.03 * result.assigned["offer"] > 0.015


def launched_on_purchases_brought_forward(random):
    waves, before = [], np.zeros(3_000)
    for number in range(4):
        rows = wave(random, 3_000, 0, number).assign(unit=np.arange(3_000))
        now = 1.0 * (rows.arm == "offer")
        waves.append(rows.assign(y=random.random(3_000) < 0.1 + 0.022 * (now - before)))
        before = now
    return run(waves, data={"id": "unit"}, **CHEAP).promoted


def launched_with_a_strong_baseline(random):
    rows = wave(random, 3_000, 0)
    rows["before"] = random.normal(size=3_000)
    rows["y"] = 2 * rows.before + 0.2 * (rows.arm == "offer") + random.normal(size=3_000)
    return run([rows], data={"features": ["before"]}, **BEST_ARM).promoted


def launched_after_a_peek(random, peek=True, planned_rows=24_000):
    rows, result, keys = (
        wave(random, 24_000, 0.012),
        None,
        {"planned_rows": planned_rows} | BEST_ARM,
    )
    if peek:
        result = run([rows[:2_000]], None, {"id": "unit"}, **keys)
    return run([rows], result, {"id": "unit"}, **keys).champion is not None


def best_of_twelve_looks_proven(random):
    campaign = Campaign(13_000, arms=("none", *(f"offer {number}" for number in range(12))))
    return campaign.run(campaign.draw(random), **BEST_ARM).gain_over_control.low > 0


def launched_on_a_heavy_tail(random, rows=10_000, data=None):
    """Both arms have a mean of 1. Under a cap, the offer's is truly the higher."""
    people = wave(random, rows, 0)
    buyers, sigma = (np.where(people.arm == "offer", *each) for each in ((0.1, 0.05), (0.5, 2)))
    people["y"] = (random.random(rows) < buyers) / buyers * random.lognormal(-(sigma**2) / 2, sigma)
    return run([people], data=data, **BEST_ARM).promoted


def covered_after_weeks_under_a_cap(random):
    """The cap is lifted, after four lists on which 2% could be contacted and a tenth explored."""
    counts = []
    for number, group in product(range(5), "abcd"):
        chance = 0.5 if number == 0 else 0.074 if group == "a" else 0.002
        treated = random.binomial(2_500, chance)
        arms = ("none", 1 - chance, 2_500 - treated, 0.1), ("offer", chance, treated, 0.14)
        for arm, p, people, rate in arms:
            buyers = random.binomial(people, rate)
            counts += [
                (number, group, arm, p, y, n) for y, n in enumerate((people - buyers, buyers))
            ]
    log = pd.DataFrame(counts, columns=["wave", "group", "arm", "p", "y", "people"])
    data = {"propensity": "p", "count": "people"}
    gain = run([log[log.people > 0]], data=data, **BEST_ARM).gain_over_control
    return gain.low < 0.04 < gain.high


CASES = {
    "reversal": (
        "Weeks until withdrawal, after +4 points turn to −4 in week 10",
        weeks_to_withdraw,
    ),
    "long": ("The same, in week 27", lambda random: weeks_to_withdraw(random, 26)),
    "fading": ("Launched, where +3 points fade to −0.5 over eight waves", launched_though_fading),
    "harm": ("Launched and breaking a guardrail, after two waves of harm", launched_with_late_harm),
    "forward": ("Launched, on purchases brought forward", launched_on_purchases_brought_forward),
    "baseline": ("Launched, where features explain 80%", launched_with_a_strong_baseline),
    "single": (
        "Launched, on 24,000 rows at 10% against 11.2%",
        lambda random: launched_after_a_peek(random, peek=False, planned_rows=None),
    ),
    "planned": ("The same, after a run on 2,000, with `planned_rows`", launched_after_a_peek),
    "twelve": ("The interval lies above 0, with twelve idle offers", best_of_twelve_looks_proven),
    "tail": ("Launched, where control's revenue has a heavy tail", launched_on_a_heavy_tail),
    "small-tail": (
        "The same on 4,000 rows",
        lambda random: launched_on_a_heavy_tail(random, 4_000),
    ),
    "cap": ("The interval covers, after lists under a 2% cap", covered_after_weeks_under_a_cap),
}


def results(case, replicates, seed=0):
    random = np.random.default_rng(seed)
    return np.array([CASES[case][1](random) for _ in range(replicates)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE")
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| Case | Mean | Median |\n|---|---|---|")
    for case in arguments.cases:
        found = results(case, arguments.replicates, arguments.seed)
        print(f"| {CASES[case][0]} | {found.mean():.3f} | {np.median(1 * found):g} |", flush=True)


if __name__ == "__main__":
    main()
