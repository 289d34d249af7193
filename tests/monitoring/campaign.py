"""A project with two versions that disagree, and the waves that they send."""

import numpy as np
import pandas as pd

from liftgate.jobs.score import score
from tests.pipeline.projects import Folder

COST = 0.1


def people(random, rows):
    return pd.DataFrame(
        {
            "person": random.permutation(10 * rows)[:rows],
            "x": random.integers(-4, 5, rows),
            "margin": random.choice([1.0, 3.0], rows),
        }
    )


def effect(frame, sign=1):
    return sign * 0.25 * frame.x


def with_outcomes(frame, arm, random, sign=1, annoyance=0.0):
    mailed = frame[arm] == "mail"
    return frame.assign(
        y=effect(frame, sign) * mailed + random.normal(5, 1, len(frame)),
        left=(random.random(len(frame)) < 0.01 + annoyance * mailed).astype(int),
    )


def two_versions(parent):
    """Version 1 mails where x is high. Version 2, the champion, learned the opposite."""
    random = np.random.default_rng(0)

    def log(sign):
        frame = people(random, 4000).assign(arm=random.choice(["none", "mail"], 4000))
        return with_outcomes(frame, "arm", random, sign).drop(columns="person")

    folder = Folder.make(parent, log(1), features=["x"])
    folder.set("train", base="linear")
    folder.set("policy", costs={"mail": COST}, guardrails={"left": {"max_increase": 0.02}})
    folder.run_stages()
    log(-1).to_csv(folder.log, index=False)
    if folder.run_stages()["champion"] != 2:
        folder.registry.promote_by_hand(2, "The effect has turned.")
    return folder


def send(folder, random, version, rows=6000, explore=0.3, frame=None, **world):
    """A scored list with its outcomes."""
    source, target = folder.root.parent / "people.parquet", folder.root.parent / "scored.parquet"
    (people(random, rows) if frame is None else frame).to_parquet(source)
    score(folder.project, source, target, version, explore, seed=int(random.integers(1000)))
    return with_outcomes(pd.read_parquet(target), "assigned_arm", random, **world)
