import io

import numpy as np
import pandas as pd
import pytest

from liftgate.compression import memory
from liftgate.compression.buckets import Buckets
from liftgate.compression.moments import pool_outcome
from liftgate.compression.repeated_ids import RepeatFinder
from liftgate.core.arrays import mix, uniform
from liftgate.core.errors import DataError, SettingsError, StorageError
from liftgate.core.groups import Grid, distinct, group_rows
from liftgate.experiment.store import load_experiment, save_experiment
from tests.experiment.helpers import (
    assert_same,
    by_arm,
    customers,
    from_frame,
    segments,
    use_small_chunks,
)

FEW = ["city", "age"]


@pytest.mark.parametrize("offset", [0, 30_000, 1e9])
@pytest.mark.parametrize("digits", [0, 15])
@pytest.mark.parametrize("chunked", [False, True])
def test_cells_match_a_pandas_group_by(monkeypatch, offset, digits, chunked):
    if chunked:
        use_small_chunks(monkeypatch)
    frame = segments(6000).assign(y=lambda f: f.y.round(digits) + offset)
    experiment = from_frame(frame, features=FEW)
    cells = experiment.cells
    found = pd.DataFrame(
        {
            "arm": np.array(experiment.arms)[cells.arm],
            "city": np.array(experiment.schema.features[0].levels)[
                cells.features[:, 0].astype(int)
            ],
            "age": cells.features[:, 1].astype(int),
            "bucket": cells.bucket,
            "count": cells.count,
            "mean": cells.mean - offset,
            "squares": cells.squares,
        }
    ).set_index(["arm", "city", "age", "bucket"])
    frame["bucket"] = experiment.buckets.deal(np.arange(len(frame), dtype=np.uint64))
    groups = frame.assign(y=frame.y - offset).groupby(found.index.names).y
    expected = np.column_stack([groups.size(), groups.mean(), groups.var(ddof=0) * groups.size()])
    np.testing.assert_allclose(found.sort_index(), expected, 1e-11, 1e-14 + offset * 2e-14)


@pytest.mark.parametrize("seed", range(12))
def test_grouping_matches_brute_force(seed):
    random = np.random.default_rng(seed)
    pools = [
        np.arange(3, dtype=np.uint8),
        np.arange(0, 9000, 1000, dtype=np.int16),
        np.array([-3, 0, -0.0, 7], np.float32),
        np.array([0.5, np.nan, 1e30]),
        np.array([False, True]),
        np.array([1, 2**63], np.uint64),
    ]
    columns = [random.choice(pools[pick], 400) for pick in random.integers(0, 6, seed // 2 + 1)]
    group, groups = group_rows(columns, 400)
    rows = [
        tuple("nan" if value != value else value for value in row)
        for row in zip(*columns, strict=True)
    ]
    assert groups == len(set(rows)) == len(set(zip(rows, group, strict=True))) == group.max() + 1


@pytest.mark.parametrize("top", [3, 2**64])
@pytest.mark.parametrize("rows", [0, 1, 1024, 40_000])
def test_distinct_matches_numpy(rows, top):
    random = np.random.default_rng(rows)
    hashes = random.choice(random.integers(0, top, 5000, np.uint64), rows)
    hashes ^= random.integers(0, 4, rows, np.uint64)
    _, *expected = np.unique(hashes, return_index=True, return_inverse=True)
    for found, wanted in zip(distinct(hashes), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_continuous_rows_are_not_merged_in_vain_but_equal_ones_still_pool():
    values = np.random.default_rng(0).permutation(40_000) + 0.5
    assert group_rows([values], len(values)) is None
    frame = segments(40_002).assign(
        x=[*values, 9.0, 9.0], arm=["Mail"] * 40_000 + ["No Mail"] * 2, id=[*range(40_000), -1, -1]
    )
    experiment = from_frame(frame, features=["x"], id="id")
    assert (experiment.rows, len(experiment.cells)) == (40_002, 40_001)


def test_with_ids_row_order_changes_nothing():
    frame = customers()
    assert_same(
        from_frame(frame.sample(frac=1, random_state=1), id="id"), from_frame(frame, id="id")
    )


def test_a_growing_log_keeps_everybody_on_their_side():
    frame = customers(400).assign(age=range(400))

    def held_out(rows, **data):
        return set(from_frame(frame.head(rows), **data).split()[1].cells.features[:, 0])

    for data in ({}, {"id": "id"}):
        assert held_out(200, **data) == {age for age in held_out(400, **data) if age < 200}
    assert held_out(400) != held_out(400, seed=1)


def test_buckets_follow_the_position_of_each_hash():
    keys, buckets = np.arange(20_000, dtype=np.uint64), Buckets(3, 0.3, 7, cuts=(0.75, 0.15))
    hashes, dealt = mix(keys ^ mix(np.array([3], np.uint64))), buckets.deal(keys)
    below = uniform(hashes)[:, None] < [0.75, 0.3, 0.15]
    np.testing.assert_array_equal(buckets.slice_of(dealt), below.sum(axis=1))
    np.testing.assert_array_equal(buckets.fold(dealt), (hashes % 2**24 * 7) // 2**24)


def test_spellings_of_an_arm_are_one_arm_and_control_comes_first():
    frame = customers()
    messy = frame.assign(arm=frame.arm.mask(frame.index % 7 == 0, " " + frame.arm.str.upper()))
    assert_same(from_frame(messy), from_frame(frame))
    assert from_frame(messy).arms == ("No Mail", "Coupon", "Mail")


def test_every_row_is_accounted_for():
    frame = customers().assign(wave=np.arange(300) % 3, y=lambda f: f.y.mask(f.index % 11 == 0))
    frame.loc[:9, "arm"] = None
    experiment = from_frame(frame, arms=["mail"], strata="wave", recent_strata=2)
    recent = frame[frame.arm.notna() & (frame.wave > 0)]
    kept = recent[recent.arm != "Coupon"]
    audit = experiment.audit
    assert (audit.rows_read, audit.rows_without_arm) == (300, 10)
    assert audit.rows_of_older_strata == 290 - len(recent)
    assert audit.rows_of_other_arms == len(recent) - len(kept)
    assert (experiment.rows, experiment.lost.count.sum()) == (kept.y.count(), kept.y.isna().sum())
    assert (experiment.strata, experiment.binary) == (("1", "2"), True)
    assert by_arm(experiment)["Mail"][1] == pytest.approx(kept.y[kept.arm == "Mail"].mean())


def test_na_among_numbered_arms_is_no_arm_unless_the_settings_name_it():
    frame = customers().assign(arm=["0", "1", "NA"] * 100)
    assert from_frame(frame, control=0).audit.rows_without_arm == 100
    assert from_frame(frame, control="NA").arms == ("NA", "0", "1")


@pytest.mark.parametrize(
    ("shares", "arms", "expected"),
    [
        ({"mail": 0.333, "Coupon": 0.333, "No Mail": 0.333}, None, [1 / 3] * 3),
        ({"Mail": 10, "Coupon": 5, "No Mail": 85}, None, [0.85, 0.05, 0.1]),
        ({"Mail": "1/9", "Coupon": "3/9", "No Mail": "5/9"}, None, [5 / 9, 3 / 9, 1 / 9]),
        ({"Mail": 0.2, "Coupon": 0.2, "No Mail": 0.6}, ["No Mail", "Mail"], [0.75, 0.25]),
        ({"Mail": 0.2, "No Mail": 0.6}, ["No Mail", "Mail"], [0.75, 0.25]),
    ],
)
def test_declared_shares(shares, arms, expected):
    design = from_frame(customers(), shares=shares, arms=arms).design
    np.testing.assert_allclose(design.probabilities, [expected])


@pytest.mark.parametrize(
    ("shares", "message"),
    [
        ({"Mail": 0.5, "No Mail": 0.5}, "no share for the arm 'Coupon'"),
        ({"Mail": 0.5, "No Mail": 0.3, "Cupon": 0.2}, "Did you mean 'Coupon'"),
        ({"Mail": 0.5, "No Mail": 0.3, "Coupon": 0.3}, "add up to 1.1"),
    ],
)
def test_shares_must_fit_the_arms(shares, message):
    with pytest.raises(SettingsError, match=message):
        from_frame(customers(), shares=shares)


def test_observed_shares_are_counted_within_strata():
    frame = customers().assign(wave=np.arange(300) % 2)
    experiment = from_frame(frame, strata="wave", shares="observed")
    expected = pd.crosstab(frame.wave, frame.arm, normalize="index")[list(experiment.arms)]
    np.testing.assert_allclose(experiment.design.probabilities, expected)


@pytest.mark.parametrize(
    ("waves", "newest"),
    [
        (["wave10", "wave2", "wave9"], "wave10"),
        ([10.0, 2.0, 9.0], "10"),
        (["02/01/2025", "31/12/2024", "15/06/2024"], "2025-01-02"),
        (pd.to_datetime(["2025-01-02", "2024-12-31", "2024-06-15"]), "2025-01-02"),
        (["Feb 2025", "Jan 2025", "Nov 2024"], "Feb 2025"),
    ],
)
def test_the_newest_stratum(waves, newest):
    frame = customers().assign(wave=np.tile(waves, 100))
    assert from_frame(frame, strata="wave", recent_strata=1).strata == (newest,)


def test_logged_propensities():
    frame = customers().assign(chance=np.linspace(0.1, 1, 300), age=range(300))
    experiment = from_frame(frame, propensity="chance")
    order = experiment.cells.features[:, 0].astype(int)
    np.testing.assert_array_equal(experiment.propensity, frame.chance[order])
    assert np.isnan(experiment.design.probabilities).all()
    with pytest.raises(SettingsError, match=r"Unset data\.arms"):
        from_frame(frame, propensity="chance", arms=["Mail"])
    for bad in (0, 1.2, np.nan):
        with pytest.raises(DataError, match=r"'chance', row 6: .* is not a probability"):
            from_frame(
                frame.assign(chance=frame.chance.mask(frame.index == 5, bad)), propensity="chance"
            )


def scored_wave():
    frame = customers(seed=1).rename(columns={"arm": "assigned_arm"})
    favoured = np.where(frame.age > 40, 0.8, 0.1)
    chances = {"propensity_No Mail": 0.9 - favoured, "propensity_Mail": favoured}
    return frame.assign(
        policy_version=1, wave=2, **chances, propensity_Coupon=0.1, propensity_score=0.7
    )


@pytest.mark.parametrize("stale", [{}, {"arm": "Mail"}])
def test_a_scored_wave_brings_its_own_arms_and_probabilities(stale):
    wave = scored_wave().assign(**stale)
    for frame in (wave, pd.concat([customers().assign(wave=1), wave])):
        experiment = from_frame(frame, strata="wave")
        newest = experiment.filter(experiment.cells.stratum == len(experiment.strata) - 1)
        assert dict(zip(newest.arms, newest.arm_rows, strict=True)) == dict(
            wave.assigned_arm.value_counts()
        )
        mail = experiment.design.probabilities[newest.cells.design, 2]
        np.testing.assert_allclose(mail, np.where(newest.cells.features[:, 0] > 40, 0.8, 0.1))
    np.testing.assert_allclose(experiment.propensity[experiment.cells.stratum == 0], 1 / 3)
    two = from_frame(wave, arms=["Mail"]).design.probabilities
    np.testing.assert_allclose(np.sort(two[:, 1]), [1 / 9, 8 / 9])


def test_probabilities_that_contradict_the_log_are_refused():
    with pytest.raises(DataError, match="has no propensity_<arm> above 0"):
        from_frame(scored_wave().assign(propensity_Coupon=0))
    with pytest.raises(DataError, match="do not add up to 1"):
        from_frame(scored_wave().assign(propensity_Coupon=0.5))


def test_a_policy_log_without_probabilities_is_counted():
    log = customers().assign(propensity=0.5, assigned_arm="Mail", policy_version=1)
    assert from_frame(log).audit.rows_without_probabilities == 300


def repeats():
    frame = segments(2000).assign(id=range(2000))
    again = frame.head(3).assign(y=-1.0)
    again.loc[0, "arm"] = "Mail" if frame.arm[0] == "No Mail" else "No Mail"
    return frame, pd.concat([frame, again])


def test_repeated_ids(monkeypatch):
    use_small_chunks(monkeypatch)
    frame, repeated = repeats()
    audit = from_frame(repeated, features=FEW, id="id").audit
    assert (audit.repeated_ids, audit.ids_in_two_arms) == (3, 1)
    for rule, removed, rest in (("first", 3, frame), ("drop", 6, frame[3:])):
        found = from_frame(repeated, features=FEW, id="id", repeated_ids=rule)
        expected = from_frame(rest, features=FEW, id="id")
        assert (found.audit.rows_of_repeated_ids, found.audit.repeated_ids) == (removed, 0)
        assert found.cells.unit is None
        assert len(expected.cells) <= 24 * expected.buckets.size
        np.testing.assert_array_equal(found.cells.count, expected.cells.count)
        np.testing.assert_allclose(found.cells.mean, expected.cells.mean)


def test_people_who_return_are_units_on_one_side():
    frame = pd.concat([customers(seed=wave).assign(wave=wave) for wave in range(3)])
    experiment = from_frame(frame, id="id", strata="wave")
    train, holdout = experiment.split()
    assert (experiment.audit.repeated_ids, len(set(experiment.cells.unit))) == (0, 300)
    assert not set(train.cells.unit) & set(holdout.cells.unit)


def test_clusters_stay_together_and_are_checked():
    frame = customers().assign(home=np.arange(300) // 3, arm=np.repeat(["Mail", "No Mail"], 150))
    frame.loc[0, "arm"] = "No Mail"
    experiment = from_frame(frame, id="id", cluster="home")
    train, holdout = experiment.split()
    assert experiment.audit.clusters_in_two_arms == 1
    assert len(set(train.cells.unit)) + len(set(holdout.cells.unit)) == 100


@pytest.mark.parametrize("role", ["id", "cluster", "strata"])
def test_an_empty_id_cluster_or_stratum_is_named(role):
    frame = customers()
    frame.loc[0, "arm"], frame.loc[[0, 7], "id"] = None, " "
    with pytest.raises(DataError, match=f"column 'id', row 8: .* unset data.{role}"):
        from_frame(frame, **{role: "id"})


def test_repeats_are_found_range_by_range(monkeypatch):
    monkeypatch.setattr("liftgate.compression.repeated_ids._IDS_SORTED_AT_ONCE", 100)
    random = np.random.default_rng(0)
    ids = random.choice(random.integers(0, 2**64, 5000, np.uint64), 3000)
    finder = RepeatFinder(io.BytesIO())
    for run in np.array_split(ids, 7):
        finder.add(np.sort(run))
    values, uses = np.unique(ids, return_counts=True)
    np.testing.assert_array_equal(finder.repeated(), values[uses > 1])


def test_eighty_arms_and_five_hundred_features():
    names = [f"x{number}" for number in range(500)]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 500)), columns=names)
    frame = pd.concat([frame, pd.DataFrame({"arm": np.arange(400) % 80, "y": 1})], axis=1)
    experiment = from_frame(frame, control=0, features=frame.columns[:500])
    assert experiment.arms == tuple(map(str, range(80)))
    assert experiment.cells.features.shape == (400, 500)


def test_limits():
    frame = segments(10_050).assign(code=[f"u{number}" for number in range(10_050)])
    with pytest.raises(DataError, match=r"'code' .* 10,000 levels. It looks like an id"):
        from_frame(frame, features=["code"])
    with pytest.raises(DataError, match="300 arms, and the limit is 250"):
        from_frame(frame.head(300), treatment="code", control="u0", features=FEW)
    with pytest.raises(DataError, match=r"row 1: .* limit of 32,768 bytes"):
        from_frame(frame.head(5).assign(city="x" * 40_000), features=FEW)


def test_data_that_will_not_fit_is_refused_before_it_is_all_read(monkeypatch):
    use_small_chunks(monkeypatch, 60_000)
    monkeypatch.setattr(memory, "usable_memory", lambda: 10_000_000)
    frame = segments(180_000).assign(x=np.linspace(0, 1, 180_000))
    assert from_frame(frame, features=FEW).rows == 180_000
    frame.loc[179_999, "x"] = np.inf
    with pytest.raises(DataError, match=r"about 180,000 cells.* round or bin"):
        from_frame(frame, features=["x"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.head(0), "has no rows"),
        (lambda f: f.assign(arm=None), "None of the 300 rows has an arm"),
        (lambda f: f.assign(y=np.nan), "no outcome"),
        (lambda f: f.assign(arm="No Mail"), "nothing to compare"),
        (lambda f: f.assign(AGE=1).rename(columns={"age": "Age"}), "2 columns called 'age'"),
        (lambda f: f.to_numpy(), "Expected a pandas"),
    ],
)
def test_frames_that_hold_no_experiment(change, message):
    with pytest.raises(DataError, match=message):
        from_frame(change(customers()))


def test_storing_keeps_everything_and_gives_the_same_bytes(tmp_path):
    frame = customers().assign(chance=0.3, y=lambda f: f.y.mask(f.index < 5))
    experiment = from_frame(frame, cluster="id", propensity="chance", missing=[-999])
    save_experiment(experiment, tmp_path / "a")
    loaded = load_experiment(tmp_path / "a")
    assert_same(loaded, experiment)
    assert (loaded.settings, loaded.schema) == (experiment.settings, experiment.schema)
    assert (loaded.buckets, loaded.lost.count.sum()) == (experiment.buckets, 5)
    save_experiment(loaded, tmp_path / "b")
    for file in (tmp_path / "a").rglob("*.*"):
        assert file.read_bytes() == (tmp_path / "b" / file.relative_to(tmp_path / "a")).read_bytes()
    (tmp_path / "a" / "cells.npz").write_bytes(b"")
    with pytest.raises(StorageError, match="damaged"):
        load_experiment(tmp_path / "a")


@pytest.mark.parametrize(
    ("groups", "crowd", "largest"),
    [(5_000, 0, 9), (5_000, 0, 30_000), (5_000, 140_000, 1), (5_000, 20_000, 200), (3, 0, 9)],
)
@pytest.mark.parametrize("least", [0, -1])
def test_whole_outcomes_pool_exactly_whatever_their_sums_outgrow(groups, crowd, largest, least):
    random = np.random.default_rng(groups + largest)
    group = np.append(random.integers(groups, size=10_000), np.zeros(crowd, dtype=int))
    values = 1.0 * random.integers(least, largest + 1, len(group))
    used, count, mean, squares = pool_outcome(group, groups + 1, values)
    wanted = pd.Series(values).groupby(group).agg(["size", "mean", "var"]).fillna(0)
    np.testing.assert_array_equal(used, wanted.index)
    np.testing.assert_array_equal(count, wanted["size"])
    np.testing.assert_allclose(mean, wanted["mean"], atol=1e-12)
    np.testing.assert_allclose(squares, wanted["var"] * (wanted["size"] - 1), atol=1e-6)


def test_a_grid_gives_back_the_values_in_its_slots():
    random = np.random.default_rng(0)
    kinds = ((0, 3, np.uint8), (-7, 9, np.float32), (0, 2, bool), (5, 6, np.int16))
    columns = [random.integers(low, high, 500).astype(kind) for low, high, kind in kinds]
    grid = Grid.of(columns)
    for found, column in zip(grid.values(grid.numbers(500)), columns, strict=True):
        np.testing.assert_array_equal(found, column, strict=True)
