import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

from liftgate.errors import SettingsError
from liftgate.simulate import SCENARIOS, simulate, stream


@pytest.mark.parametrize("name", SCENARIOS)
def test_arms_follow_the_shares_and_outcomes_follow_the_truth(name):
    scenario, frame = SCENARIOS[name], simulate(name, 100_000, truth=True)
    truths = [f"mean_{arm}" for arm in scenario.arms]
    assert list(frame.columns) == [*scenario.features, "arm", "y", *truths]
    sizes = frame["arm"].value_counts()[list(scenario.arms)]
    assert stats.chisquare(sizes, np.array(scenario.shares) * len(frame)).pvalue > 1e-4
    for arm in scenario.arms:
        given = frame[frame["arm"] == arm]
        is_high = given[f"mean_{arm}"] > given[f"mean_{arm}"].median()
        for _, noise in (given["y"] - given[f"mean_{arm}"]).groupby(is_high):
            assert abs(noise.mean()) < 4 * noise.sem()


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
