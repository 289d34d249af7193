"""Each arm's people in words, for policies whose rule is known."""

import re

import numpy as np
import pandas as pd
import pytest

import liftgate
from liftgate.evaluation.portraits import portraits
from tests.helpers import experiment_of, policy_for


def test_a_rule_of_thresholds_is_read_back():
    effects = np.random.default_rng(0).integers(-2, 3, (3000, 2)) + np.array([0, 0.5])
    effects[effects[:, 0] > 0, 1] = -2.5
    policy, frame = policy_for(effects)
    log = frame.assign(arm=np.resize(policy.arms, len(frame)), y=0.0)
    found = portraits(policy.priced_model, experiment_of(log, list(frame)))
    assert found["arm1"]["groups"] == [
        {"conditions": ["arm1 is at least 1"], "given": 1, "holds": 1}
    ]
    assert found["arm1"]["effect"] == pytest.approx(frame.arm1[frame.arm1 > 0].mean())
    assert found["arm1"]["others"] == pytest.approx(frame.arm1[frame.arm1 <= 0].mean())
    assert found["arm2"]["groups"][0]["conditions"] == ["arm2 is at least 0.5"]


def test_levels_gaps_and_rounded_cuts_are_named_but_no_rare_value():
    random, rows = np.random.default_rng(0), 30_000
    frame = pd.DataFrame(
        {
            "town": random.choice(["Ayr", "Bath", "Cork"], rows),
            "spend": 10.0 * random.integers(1, 101, rows) - 0.01,
            "arm": random.choice(["none", "mail"], rows),
        }
    )
    frame.loc[:9, "town"] = "ann@example.org"
    frame.loc[random.random(rows) < 0.2, "spend"] = np.nan
    helped = ((frame.town != "Cork") & (frame.spend > 600)) | frame.spend.isna()
    frame["y"] = (2 * helped - 1) * (frame.arm == "mail") + random.normal(0, 0.1, rows)
    experiment = experiment_of(frame, ["town", "spend"])
    groups = portraits(liftgate.fit(experiment, method="two_model").priced_model, experiment)[
        "mail"
    ]["groups"]
    missing, known = sorted(", ".join(sorted(group["conditions"])) for group in groups)
    assert missing == "spend is missing"
    assert re.fullmatch("spend is over (590|600|610), town is Ayr or Bath", known)
    assert sum(group["holds"] for group in groups) == pytest.approx(1, abs=0.02)


def described(effects, **keys):
    policy, frame = policy_for(effects, **keys)
    log = frame.assign(arm=np.resize(policy.arms, len(frame)), y=0.0)
    return portraits(policy.priced_model, experiment_of(log, list(frame)))["arm1"]


@pytest.mark.parametrize(("people", "too_few"), [(5, True), (60, False)])
def test_a_rare_arm_is_not_described_by_a_group_that_mostly_lacks_it(people, too_few):
    found = described(np.arange(10_000) - (9_999.5 - people))
    assert (found["groups"], found["too_few"]) == ([], too_few)
    assert (found["among"] and found["among"]["holds"]) == (None if too_few else 1)


def test_a_group_of_which_a_limit_leaves_out_most_is_still_named():
    (group,) = described(np.resize([1, -1], 2_000), max_share=0.1)["groups"]
    assert group["conditions"] == ["arm1 is 1"]
    assert group["given"] == pytest.approx(0.2)


def test_a_column_of_yes_and_no_is_described_in_its_words():
    frame = pd.DataFrame({"autopay": np.resize(["Yes", "No"], 4000)})
    frame["arm"] = np.resize(["none", "none", "mail", "mail"], 4000)
    frame["y"] = (frame.arm == "mail") * np.where(frame.autopay == "Yes", 1, -1)
    experiment = experiment_of(frame, ["autopay"])
    found = portraits(
        liftgate.fit(experiment, method="two_model", base="linear").priced_model, experiment
    )
    assert found["mail"]["groups"][0]["conditions"] == ["autopay is 1 (yes)"]
    assert found["none"]["groups"][0]["conditions"] == ["autopay is 0 (no)"]
