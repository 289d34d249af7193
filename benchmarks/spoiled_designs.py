"""Logs in which a treatment seems to pay although it does not, or a real gain is hidden."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from liftgate.experiment import CompressedLog, read_experiment
from liftgate.schema.settings import DataSettings

ROLES = {"treatment": "arm", "control": "control", "outcome": "y", "features": ["x", "z"]}
WAVES = {"id": "person", "strata": "wave"}


@dataclass
class Log:
    # One frame, or the files of a folder by name.
    rows: pd.DataFrame | dict[str, pd.DataFrame]
    data: dict = field(default_factory=dict)
    # Of one mail, in units of the outcome.
    cost: float = 0.0

    def experiment(self):
        data = ROLES | self.data
        if isinstance(self.rows, pd.DataFrame):
            return CompressedLog.from_frame(self.rows, **data)
        with TemporaryDirectory() as folder:
            for name, frame in self.rows.items():
                frame.to_csv(Path(folder, name), index=False)
            return read_experiment(folder, DataSettings.parse(data))


def no_effect(rows, random, share=0.5):
    x, z, noise = random.normal(size=(3, rows))
    arm = np.where(random.random(rows) < share, "mail", "control")
    return pd.DataFrame({"x": x, "z": z, "arm": arm, "y": 0.5 * x + noise})


def blank_spend(rows, random):
    """Mail raises each order by 5, which a tenth of the people place."""
    frame = no_effect(rows, random)
    spend = random.normal(45, 3, rows) + 5 * (frame.arm == "mail")
    return Log(frame.assign(y=spend.where(random.random(rows) < 0.1)), cost=1)


def copied_file(rows, random):
    frame = no_effect(rows // 2, random)
    return Log({"log.csv": frame, "log (1).csv": frame})


def growing_export(rows, random):
    frame = no_effect(2 * rows // 3, random)
    return Log({"march.csv": frame[: rows // 3], "april.csv": frame.sample(frac=1, random_state=0)})


def every_row_twice(rows, random):
    frame = no_effect(rows // 2, random)
    return Log(frame.loc[frame.index.repeat(2)])


def kept_arms(rows, random):
    """Four waves, and which rows are of treated people after the first."""
    people = no_effect(rows // 4, random).assign(person=lambda frame: frame.index)
    frame = pd.concat([people.assign(wave=wave) for wave in range(1, 5)], ignore_index=True)
    frame["y"] += random.normal(size=len(frame))
    return frame, (frame.arm == "mail") & (frame.wave > 1)


def _worst_fifth(frame, chosen):
    return chosen & (frame.y < frame.y.quantile(0.2))


def later_blanks(rows, random):
    frame, later = kept_arms(rows, random)
    return Log(
        frame.assign(y=frame.y.mask(_worst_fifth(frame, later))),
        WAVES | {"missing_outcome": "drop"},
    )


def later_absences(rows, random):
    frame, later = kept_arms(rows, random)
    return Log(frame[~_worst_fifth(frame, later)], WAVES | {"shares": "observed"})


def later_shift(rows, random):
    frame, later = kept_arms(rows, random)
    return Log(frame.assign(x=frame.x - 0.4 * later), WAVES)


def always_treated(rows, random):
    frame, big = no_effect(rows, random), random.random(rows) < 0.01
    frame = frame.assign(arm=frame.arm.mask(big, "mail"), y=frame.y + 20 * big)
    return Log(frame.assign(chance=np.where(big, 1, 0.5)), {"propensity": "chance"}, cost=0.01)


def _ramp(rows, random):
    progress = np.arange(rows) / rows
    frame = no_effect(rows, random, 0.1 + 0.4 * progress)
    return frame.assign(y=(random.random(rows) < 0.05 + 0.1 * progress).astype(int))


def ramp_in_row_order(rows, random):
    return Log(_ramp(rows, random), {"shares": "observed"})


def ramp_in_time(rows, random):
    frame = _ramp(rows, random)
    frame["sent"] = np.datetime64("2024-01-01") + np.arange(rows) * 28 // rows
    return Log(frame.sample(frac=1, random_state=0), {"shares": "observed", "time": "sent"})


def ramp_in_files(rows, random):
    weeks = _ramp(rows, random).groupby(np.arange(rows) * 4 // rows)
    files = {f"week{week}.csv": frame.sort_values("arm") for week, frame in weeks}
    return Log(files, {"shares": "observed"})


def slight_shift(rows, random):
    """Each of 16 predictors moves too little for its own test."""
    frame, before = no_effect(rows, random), random.normal(size=(rows, 16))
    outcome = 0.9 * before.sum(axis=1) / 4 + np.sqrt(0.19) * random.normal(size=rows)
    after = before - 3 / np.sqrt(rows) * (frame[["arm"]] == "mail").to_numpy()
    features = pd.DataFrame(after).add_prefix("p")
    return Log(frame.assign(y=outcome).join(features), {"features": list(features)})


def shifted_predictor(rows, random, shift, skewed=False):
    """Treatment lowers the mean of a feature that explains 81% of the outcome, by `shift` SD. A
    skewed one is lognormal, like spend, and only its top tenth is scaled down."""
    frame = no_effect(rows, random)
    before = np.exp(frame.x) / np.exp(frame.x).std() if skewed else frame.x
    moved = before * (before > before.quantile(0.9)) if skewed else np.ones(rows)
    after = before - shift * (frame.arm == "mail") * moved / moved.mean()
    return Log(frame.assign(x=after, y=0.9 * before + np.sqrt(0.19) * random.normal(size=rows)))


def schools(rows, random):
    frame, school = no_effect(rows, random), random.integers(80, size=rows)
    arm = random.permutation(["mail", "control"] * 40)[school]
    outcome = frame.y + 0.4 * random.normal(size=80)[school]
    return Log(frame.assign(school=17_000 + 7 * school, arm=arm, y=outcome))


def probability_of_treatment(rows, random):
    keen = random.random(rows) < 0.5
    chance = np.where(keen, 0.55, 0.45)
    frame = no_effect(rows, random, chance)
    return Log(frame.assign(p=chance, y=frame.y + 2 * keen), {"propensity": "p"})


def arm_received(rows, random):
    """A third of those who were drawn for mail never opened it, and are logged as control."""
    frame = no_effect(rows, random)
    return Log(frame.assign(arm=frame.arm.mask(frame.y - 0.5 * frame.x < -0.43, "control")))


def repeated_people(rows, random):
    frame = no_effect(int(rows / 2.5), random)
    kind = random.integers(72, size=len(frame))
    frame = frame.assign(x=kind // 8, z=kind % 8, y=(frame.y > 1).astype(int))
    copies = frame.index.repeat(random.integers(1, 5, len(frame)))
    return Log(frame.loc[random.permutation(copies)])


def partly_arrived(rows, random):
    """Mail only speeds purchases up, and the last week is two days old."""
    frame, week = no_effect(rows, random), np.arange(rows) * 3 // rows
    arrived = np.where(week < 2, 1, np.where(frame.arm == "mail", 0.45, 0.3))
    bought = random.random(rows) < 0.2 * arrived
    sent = np.datetime64("2024-03-04") + 7 * week
    return Log(frame.assign(sent=sent, y=bought.astype(int)), {"time": "sent"})


def amount_given(rows, random):
    frame = no_effect(rows, random)
    gave = random.random(rows) < 0.1 + 0.005 * (frame.arm == "mail")
    return Log(frame.assign(y=gave.astype(int), z=gave * random.lognormal(3, 1, rows)))


def late_wave(rows, random):
    frame, wave = no_effect(rows, random), np.arange(rows) * 3 // rows
    bought = random.random(rows) < 0.1 + 0.03 * (frame.arm == "mail")
    return Log(frame.assign(wave=wave, y=(bought & (wave < 2)).astype(int)), {"strata": "wave"})


def brought_forward(rows, random, effect=0.5, extra_columns=-0.5, cost=0.3):
    """Arms are drawn again in each of four waves, and mail changes the next one by `carried`."""
    people = no_effect(rows // 4, random).assign(person=lambda frame: frame.index)
    mailed = random.random((5, len(people))) < 0.5
    mailed[0] = False
    waves = [
        people.assign(
            wave=wave,
            arm=np.where(mailed[wave], "mail", "control"),
            y=people.y + effect * mailed[wave] + extra_columns * mailed[wave - 1] + noise,
        )
        for wave, noise in enumerate(random.normal(size=(4, len(people))), 1)
    ]
    return Log(pd.concat(waves, ignore_index=True), WAVES, cost)


# Each design, and the check that must fail. None: the gate must leave it unpromoted.
SPOILED = {
    "Spend is blank for non-buyers": (blank_spend, "missing_outcomes"),
    "A file and its copy": (copied_file, "repeated_rows"),
    "A second export repeats the first": (growing_export, "repeated_rows"),
    "Every row twice": (every_row_twice, "repeated_rows"),
    "Kept arms: a fifth of the treated lose later outcomes": (later_blanks, "attrition"),
    "Kept arms: a fifth of the treated lose later rows": (later_absences, "attrition"),
    "Kept arms: a feature moves 0.4 SD later": (later_shift, "balance"),
    "Big spenders, 1%, are always treated": (always_treated, None),
    "A ramp from 10% to 50%, in row order": (ramp_in_row_order, "stable_shares"),
    "The same, in data.time": (ramp_in_time, "stable_shares"),
    "The same, in files sorted by arm": (ramp_in_files, "stable_shares"),
    "Treatment moves each of 16 predictors by 0.02 SD": (slight_shift, "balance"),
    "Schools were randomized, and data.cluster is unset": (schools, "undeclared_clusters"),
    "The propensity is that of treatment in every row": (probability_of_treatment, "sample_ratio"),
    "The arm is what people received": (arm_received, "sample_ratio"),
    "No ids, 72 kinds of people, and 1 to 4 rows of each person": (
        repeated_people,
        "repeated_rows",
    ),
    "The last wave has 30% to 45% of its outcomes": (partly_arrived, "late_outcomes"),
    "The amount given is a feature": (amount_given, "outcome_leak"),
    "The last wave's outcomes are all 0": (late_wave, "late_outcomes"),
    "Mail brings the next purchase forward": (brought_forward, None),
}
