"""How often monitoring raises an alert, on batches with and without a shift."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from liftgate import Estimate, Policy, evaluate, fit
from liftgate.core.progress import track
from liftgate.decision import Deployment
from liftgate.experiment import CompressedLog
from liftgate.monitoring.batch import monitor_batch
from liftgate.monitoring.reference import Reference, build_reference
from liftgate.schema.settings import DataSettings
from liftgate.scoring import score_file

# A linear model of all three features has continuous scores; of the tier alone, four values.
FEATURES = {"continuous": ("age", "spend", "tier"), "four-valued": ("tier",)}
TIERS = np.array(["bronze", "silver", "gold", "platinum"])
TIER_SHARES = np.array([0.4, 0.3, 0.2, 0.1])
UNSHIFTED, SCORES, CENTS, MISSING = (
    "No shift",
    "Scores up 0.25 SD",
    "A feature in cents",
    "A feature half missing",
)
WAVE, REVERSED = "Outcomes, as promised", "Outcomes, effect reversed"
# The alert that each shift must raise.
KINDS = {
    SCORES: "score_drift",
    CENTS: "feature_drift",
    MISSING: "missing_values",
    REVERSED: "realised_gain",
}


def people(random, rows):
    return pd.DataFrame(
        {
            "age": random.normal(45, 12, rows),
            "spend": random.lognormal(3, 1, rows).round(2),
            "tier": pd.Categorical.from_codes(random.choice(4, rows, p=TIER_SHARES), TIERS),
        }
    )


def outcomes(random, frame, treated, sign=1):
    tier = pd.Index(TIERS).get_indexer(frame["tier"])
    effect = -0.04 + 0.06 * tier + 0.003 * (frame["age"] - 45)
    return (random.random(len(frame)) < 0.25 + sign * effect * treated).astype(int)


@dataclass
class Champion:
    policy: Policy
    data: DataSettings
    reference: Reference
    promised: Estimate

    def monitor(self, frame, path):
        frame.to_parquet(path)
        return self.monitor_file(path)

    def monitor_file(self, path):
        deployment = Deployment(1, self.policy.priced_model, self.data)
        return monitor_batch(deployment, self.reference, path, self.promised)

    def wave(self, random, path, rows=20_000, explore=0.1, sign=1):
        """A scored batch with its outcomes joined on."""
        people(random, rows).to_parquet(path)
        scored = path.with_name("scored.parquet")
        score_file(
            Deployment(1, self.policy.priced_model, self.data),
            path,
            scored,
            explore=explore,
            seed=0,
        )
        frame = pd.read_parquet(scored)
        return frame.assign(y=outcomes(random, frame, frame["assigned_arm"] == "mail", sign))


def train(scores, random, rows=30_000):
    frame = people(random, rows).assign(arm=random.choice(["none", "mail"], rows))
    frame["y"] = outcomes(random, frame, frame["arm"] == "mail")
    experiment = CompressedLog.from_frame(
        frame, treatment="arm", control="none", outcome="y", features=FEATURES[scores]
    )
    training, holdout = experiment.split()
    policy = fit(training, method="two_model", base="linear")
    promised = evaluate(policy, holdout).gain_over_control
    return Champion(
        policy, experiment.settings, build_reference(policy.priced_model, training), promised
    )


def batch(champion, shift, rows, random, path):
    if shift in (WAVE, REVERSED):
        return champion.wave(random, path, rows, sign=1 if shift == WAVE else -1)
    if shift == SCORES:
        # Draw people with a tilt that moves the mean score by a quarter of its deviation.
        pool = people(random, max(4 * min(rows, 100_000), 20_000))
        scores = champion.policy.score(pool)["mail"].to_numpy()
        tilt = np.maximum(1 + 0.25 * (scores - scores.mean()) / scores.std(), 0)
        return pool.iloc[random.choice(len(pool), rows, p=tilt / tilt.sum())]
    frame = people(random, rows)
    if shift == CENTS:
        frame["spend"] *= 100
    if shift == MISSING:
        frame["tier"] = frame["tier"].mask(random.random(rows) < 0.5)
    return frame


def alerts_raised(champion, shift, rows, random, path):
    """Whether a new batch raises the alert for its shift or, if it has none, any alert."""
    health = champion.monitor(batch(champion, shift, rows, random, path), path)
    kinds = {alert.kind for alert in health.alerts}
    return KINDS[shift] in kinds if shift in KINDS else bool(kinds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--champions", type=int, default=100, help="each meets every batch once")
    champions = parser.parse_args().champions
    cases = [(UNSHIFTED, rows) for rows in (100, 5_000, 500_000)]
    cases += [(shift, 5_000) for shift in (SCORES, CENTS, MISSING)]
    cases += [(WAVE, 20_000), (REVERSED, 20_000)]
    raised = {}
    with TemporaryDirectory() as folder:
        path = Path(folder, "batch.parquet")
        for seed in track(range(champions), "Champions", champions):
            for scores, features in FEATURES.items():
                random = np.random.default_rng([seed, len(features)])
                champion = train(scores, random)
                for case in cases:
                    if case[0] != CENTS or "spend" in features:
                        found = alerts_raised(champion, *case, random, path)
                        raised[case, scores] = raised.get((case, scores), 0) + found
    print("| Batch | Rows | Alerts, continuous scores | Alerts, four-valued scores |")
    print("|---|---|---|---|")
    for case in cases:
        counts = (raised.get((case, scores)) for scores in FEATURES)
        cells = ["no such feature" if n is None else f"{n} of {champions}" for n in counts]
        print(f"| {case[0]} | {case[1]:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
