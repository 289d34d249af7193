"""Logs in which a treatment seems to pay although it does not, or a real gain is hidden."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from liftgate import Experiment
from liftgate.experiment import read_experiment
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
            return Experiment.from_frame(self.rows, **data)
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
    frame = no_effect(rows, random)
    outcome = 0.9 * frame.x + np.sqrt(0.19) * random.normal(size=rows)
    return Log(frame.assign(y=outcome, x=frame.x - 0.03 * (frame.arm == "mail")))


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
    "Treatment moves a strong predictor 0.03 SD": (slight_shift, None),
    "The amount given is a feature": (amount_given, "outcome_leak"),
    "The last wave's outcomes are all 0": (late_wave, "late_outcomes"),
    "Mail brings the next purchase forward": (brought_forward, None),
}
