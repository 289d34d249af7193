import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

from liftgate.core.errors import DataError, SettingsError
from liftgate.simulate import SCENARIOS, respond, simulate, stream
from liftgate.sources import open_table


@pytest.mark.parametrize("name", SCENARIOS)
def test_arms_follow_the_shares_and_outcomes_follow_the_truth(name):
    scenario, frame = SCENARIOS[name], simulate(name, 100_000, truth=True)
    truths = [f"mean_{arm}" for arm in scenario.arms]
    if scenario.calendar is None:
        assert list(frame.columns) == [*scenario.features, "arm", "y", *truths]
    frame = frame[frame[list(scenario.eligible.values())].all(axis=1)]
    shares = pd.Series(scenario.shares, scenario.arms)[lambda share: share > 0]
    sizes = frame["arm"].value_counts()[shares.index]
    assert stats.chisquare(sizes, shares * len(frame)).pvalue > 1e-4
    for arm in shares.index:
        given = frame[frame["arm"] == arm]
        is_high = given[f"mean_{arm}"] > given[f"mean_{arm}"].median()
        for _, noise in (given["y"] - given[f"mean_{arm}"]).groupby(is_high):
            assert abs(noise.mean()) < 4 * noise.sem()


def test_retention_respects_opt_outs_and_has_a_true_side_effect():
    frame = simulate("retention", 200_000, truth=True)
    shares = frame[~frame.may_call].arm.value_counts(normalize=True)
    assert shares.to_dict() == pytest.approx(
        {"none": 1 / 3, "ten_off": 1 / 3, "twenty_off": 1 / 3, "call": 0}, abs=0.01
    )
    for arm, given in frame.groupby("arm", observed=True):
        noise = given.unsubscribed - given[f"mean_unsubscribed_{arm}"]
        assert abs(noise.mean()) < 4 * noise.sem()


def test_the_programme_has_the_same_customers_every_week():
    first = simulate("programme", 900)[:500]
    one, two = (pa.table(next(stream("programme", 500, week, people_only=True))) for week in (1, 2))
    assert one.drop(["sent"]).equals(two.drop(["sent"]))
    assert one.to_pandas().orders.equals(first.orders)
    assert [str(day[0]) for day in (first.sent, one["sent"], two["sent"])] == [
        "2025-01-06",
        "2025-02-03",
        "2025-02-10",
    ]
    assert "contactable" in set(one.column_names) - set(first)


def test_a_scored_list_gets_the_outcomes_of_its_arms(tmp_path):
    people = pa.Table.from_batches(stream("retention", 30_000, 1, True, True)).to_pandas()
    assert not {"arm", "y", "unsubscribed"} & set(people)
    people["assigned_arm"] = np.where(people.days_since_order > 100, "twenty_off", "none")
    people.to_csv(tmp_path / "list.csv", index=False)
    log = pa.concat_tables(respond("retention", open_table(tmp_path / "list.csv"))).to_pandas()
    noise = log.y - people.mean_twenty_off.where(people.days_since_order > 100, people.mean_none)
    assert abs(noise.mean()) < 4 * noise.sem() < (log.y - people.mean_none).mean()
    log.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(DataError, match="already has the outcome"):
        next(respond("retention", open_table(tmp_path / "log.csv")))


def test_the_seed_changes_the_people_but_not_the_truth():
    one, other = (simulate("playlists", 5_000, seed, truth=True) for seed in (1, 2))
    assert not one["y"].equals(other["y"])
    alike = one.merge(other, on=list(SCENARIOS["playlists"].features))
    assert len(alike) > 1_000
    assert alike["mean_fresh_x"].equals(alike["mean_fresh_y"])


def test_the_stream_holds_the_same_rows_in_batches_that_differ():
    batches = list(stream("campaign", 270_000, seed=3))
    assert len(batches) == 3
    assert not batches[0].equals(batches[1])
    streamed = pa.Table.from_batches(batches).to_pandas()
    whole = simulate("campaign", 270_000, seed=3, truth=True)
    pd.testing.assert_frame_equal(streamed, whole[streamed.columns])


def test_playlists_has_the_shape_of_the_study():
    frame = simulate("playlists", 200_000, truth=True)
    assert frame[list(SCENARIOS["playlists"].features)].nunique().tolist() == [3, 19, 6, 8, 4]
    assert frame["y"].skew() > 2
    means = frame.filter(like="mean_")
    assert means.mean().max() / means["mean_current"].mean() < 1.005
    assert means.max(axis=1).mean() / means["mean_current"].mean() > 1.03


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("playlist", 10), "'playlists'"),
        (("campaign", 0), "1 or more"),
        (("campaign", 9, -1), "seed"),
    ],
)
def test_bad_requests_are_refused_before_any_batch(arguments, message):
    with pytest.raises(SettingsError, match=message):
        stream(*arguments)
