"""Sound designs that are not one plain draw, from the log to the gate's decision."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.sound_designs import programme
from benchmarks.spoiled_designs import ROLES, Log, no_effect
from liftgate import learn, validate
from liftgate.experiment import CompressedLog
from tests.pipeline.projects import Folder
from tests.validation.helpers import check, failed


@pytest.fixture
def random():
    return np.random.default_rng(0)


def changing_arms(random, open_arms):
    """The base rate falls from week to week, so that only a contrast within weeks is right."""
    frame = no_effect(4000 * len(open_arms), random).assign(week=lambda f: f.index // 4000)
    frame["arm"] = np.concatenate([random.choice(arms, 4000) for arms in open_arms])
    effect = frame.arm.map({"control": 0, "mail": 0.2, "gift": 0.5})
    return frame.assign(
        y=frame.y + effect - frame.week,
        p=1 / np.array(list(map(len, open_arms)))[frame.week],
        day=np.datetime64("2025-03-03") + 7 * frame.week.to_numpy(),
    )


ADDED = [("control", "mail"), ("control", "mail"), ("control", "mail", "gift")]
CLOSED = ADDED[::-1]
LOGGED, OBSERVED = {"propensity": "p", "time": "day"}, {"strata": "week", "shares": "observed"}


@pytest.mark.parametrize("open_arms", [ADDED, CLOSED])
@pytest.mark.parametrize("data", [LOGGED, OBSERVED])
def test_an_arm_that_is_added_or_closed(open_arms, data, random):
    result = learn(Log(changing_arms(random, open_arms), data).experiment(), method="best_arm")
    effects = {name: arm.effect for name, arm in result.validation.arms.items()}
    assert effects["mail"].low < 0.2 < effects["mail"].high
    assert effects["gift"].low < 0.5 < effects["gift"].high
    assert (result.promoted, result.best_arm) == (True, "gift")


def test_without_a_time_an_added_arm_asks_for_one(random):
    result = validate(Log(changing_arms(random, ADDED), {"propensity": "p"}).experiment())
    assert "overlap" in failed(result)
    assert "data.time" in check(result, "overlap").message


def test_the_settings_may_name_an_offer_that_has_no_rows_yet(random):
    data = {
        "offers": {"mail": {"discount": 10}, "gift": {"discount": 20}},
        "arms": ["mail", "gift"],
        "eligible": {"gift": "adult"},
    }
    result = validate(Log(no_effect(2000, random).assign(adult=True), data).experiment())
    assert (result.passed, list(result.arms)) == (True, ["control", "mail"])


def rollout(random):
    frame = no_effect(6000, random, np.repeat([0.1, 0.5, 1], 2000))
    frame["site"] = frame.index // 2000
    return frame.assign(y=frame.y + 0.3 * (frame.arm == "mail") + 2 * frame.site)


def site_without_control(random):
    frame = no_effect(7900, random).assign(site=lambda f: f.index % 79)
    frame.loc[frame.site == 5, "arm"] = "mail"
    return frame.assign(y=frame.y + 0.3 * (frame.arm == "mail") + 20 * (frame.site == 5))


@pytest.mark.parametrize(("design", "rows"), [(rollout, 2000), (site_without_control, 100)])
def test_a_stratum_without_control_is_left_out_and_counted(design, rows, random):
    log = Log(design(random), {"strata": "site", "shares": "observed"})
    result = learn(log.experiment(), method="best_arm")
    assert result.validation.left_out["without_control"] == rows
    assert result.promoted
    assert result.gain_over_control.low < 0.3 < result.gain_over_control.high


def blocks(random, size, effect, count=2000):
    frame = no_effect(size * count, random).assign(block=lambda f: f.index // size)
    mailed = random.permuted(np.tile(np.arange(size) % 2, (count, 1)), axis=1).ravel()
    outcome = 2 * random.normal(size=count)[frame.block] + random.normal(size=len(frame))
    frame["day"] = np.datetime64("2025-03-03") + frame.index.to_numpy() // 101
    return frame.assign(arm=np.where(mailed, "mail", "control"), y=outcome + effect * mailed)


@pytest.mark.parametrize(
    ("size", "data"), [(2, {}), (2, {"shares": "observed"}), (4, {"time": "day"})]
)
def test_blocks_are_as_precise_as_the_paired_test(size, data, random):
    frame = blocks(random, size, effect=0.15)
    means = frame.groupby(["block", "arm"]).y.mean().unstack()
    paired = stats.sem(means.mail - means.control)
    result = learn(Log(frame, {"strata": "block", **data}).experiment(), method="best_arm")
    assert result.promoted
    for estimate in (result.gain_over_control, result.validation.arms["mail"].effect):
        assert estimate.standard_error == pytest.approx(paired, rel=0.1)
        assert estimate.value == pytest.approx((means.mail - means.control).mean(), abs=paired / 2)


def test_a_split_keeps_pairs_together(random):
    log = CompressedLog.from_frame(blocks(random, 2, 0, count=200), **ROLES, strata="block")
    for side in log.split():
        rows = side.to_frame()
        assert len(rows) == side.rows
        assert set(rows.block.value_counts()) == {2}


def test_small_strata_with_independent_draws_are_no_blocks(random):
    frame = no_effect(4000, random).assign(store=lambda f: f.index % 200)
    assert Log(frame, {"strata": "store"}).experiment().units == 4000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "data"),
    [
        (lambda random: changing_arms(random, ADDED), LOGGED),
        (rollout, {"strata": "site", "shares": "observed"}),
        (lambda random: blocks(random, 2, effect=0.15), {"strata": "block"}),
    ],
    ids=["added arm", "rollout", "pairs"],
)
def test_the_pipeline_promotes_them_too(design, data, random, tmp_path):
    folder = Folder.make(tmp_path, design(random), method="best_arm", control="control", **data)
    assert folder.run_stages()["status"] == "promoted"


@pytest.mark.slow
def test_a_treatment_of_several_columns_goes_through_the_pipeline(random, tmp_path):
    frame = changing_arms(random, ADDED[2:])
    frame["channel"] = frame.arm.map({"mail": "post", "gift": "post"})
    frame["size"] = frame.pop("arm").map({"control": 0, "mail": 1, "gift": 2})
    roles = {"treatment": ("channel", "size"), "control": "none_0"}
    folder = Folder.make(tmp_path, frame, method="best_arm", **roles)
    assert folder.run_stages()["status"] == "promoted"
    assert list(folder.report("validation")["arms"]) == ["none_0", "post_1", "post_2"]


def test_a_year_of_exploring_passes_at_every_age(random):
    log, data = programme(52 * 500, random, weeks=52)
    for weeks in (2, 3, 10, 27, 51, 52):
        result = validate(CompressedLog.from_frame(log[: 500 * weeks], **data))
        assert result.passed, result
    assert result.arms["a3"].rows < 10
    assert result.left_out["with_certain_arm"] > 0
