"""Context, other outcomes, time, eligibility and people who return."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from liftgate import learn
from liftgate.compression import memory
from liftgate.core.errors import DataError, SettingsError
from liftgate.core.groups import hash_rows
from liftgate.experiment import CompressedLog, Experiment, read_experiment
from liftgate.experiment.store import load_experiment, save_experiment
from liftgate.schema.labels import hash_labels
from liftgate.schema.roles import ExtraColumns
from tests.experiment.helpers import (
    assert_same,
    customers,
    from_frame,
    segments,
    settings,
    use_small_chunks,
)

FEW = ["city", "age"]
CARRIED = ExtraColumns({"margin": "number", "may_call": "flag", "band": None}, ("left", "spent"))


def campaign(rows=3000):
    random = np.random.default_rng(1)
    return segments(rows).assign(
        margin=random.choice([2.5, 10], rows),
        may_call=random.choice(["yes", "no", ""], rows),
        band=random.choice(["young", "old"], rows),
        left=random.random(rows) < 0.1,
        spent=random.lognormal(size=rows),
    )


def summary(experiment, *groups):
    """People, mean and variance by group, from cells."""
    cells = experiment.cells
    sums = {"n": 1, "y": cells.mean, "yy": cells.mean**2 + cells.squares / cells.count}
    totals = pd.DataFrame({k: cells.count * v for k, v in sums.items()}).groupby(list(groups)).sum()
    mean = totals.y / totals.n
    return np.column_stack([totals.n, mean, totals.yy / totals.n - mean**2])


@pytest.mark.parametrize("outcome", ["y", "left", "spent"])
def test_every_outcome_by_context_matches_pandas(monkeypatch, tmp_path, outcome):
    use_small_chunks(monkeypatch)
    frame = campaign()
    save_experiment(from_frame(frame, features=FEW, extra_columns=CARRIED), tmp_path)
    whole = load_experiment(tmp_path)
    view = whole.of_outcome(outcome)
    assert view.context_schema.features[0].levels == ("old", "young")
    assert (view.schema.names, view.binary) == (FEW, outcome == "left")
    flag = np.nan_to_num(view.context("may_call"), nan=-1)
    groups = frame[outcome].astype(float).groupby([frame.band, frame.margin, frame.may_call])
    expected = np.column_stack([groups.size(), groups.mean(), groups.var(ddof=0)])
    np.testing.assert_allclose(
        summary(view, view.context("band"), view.context("margin"), flag), expected
    )
    cells, group = whole.cells.pooled_by(whole.context("band").astype(int))
    assert (len(cells), cells.features.shape[1]) == (4, 0)
    small = CompressedLog(**vars(whole) | {"cells": cells}).of_outcome(outcome)
    np.testing.assert_allclose(summary(small, group), summary(view, view.context("band")))


def test_unused_roles_add_nothing_to_cells():
    cells = from_frame(campaign(), features=FEW).cells
    assert (cells.context, cells.other_means, cells.unit) == (None, None, None)


@pytest.mark.parametrize("data", [{}, {"shares": "observed"}, {"id": "id"}])
def test_carrying_keeps_the_same_people_of_any_subset(data):
    frame = campaign().assign(id=np.arange(3000) % 2900, wave=np.arange(3000) // 2900)
    plain = from_frame(frame, features=FEW, strata="wave", **data)
    assert plain.carrying(ExtraColumns(outcomes=("y",))) is plain
    assert_same(
        plain.carrying(CARRIED),
        from_frame(frame, features=FEW, strata="wave", **data, extra_columns=CARRIED),
    )
    for subset in (*plain.split(), plain.filter(plain.cells.features[:, 1] > 2)):
        wider = subset.carrying(CARRIED).with_row_context("row's y", frame.y.to_numpy())
        np.testing.assert_allclose(
            summary(wider, wider.cells.arm), summary(subset, subset.cells.arm)
        )
        np.testing.assert_allclose(wider.context("row's y"), wider.cells.mean, 1e-6)
        assert list(wider.to_frame()) == list(frame)


def test_columns_that_cannot_be_carried(tmp_path):
    campaign().to_csv(tmp_path / "log.csv")
    with pytest.raises(DataError, match=r"keeps no rows.*'band'"):
        read_experiment(tmp_path / "log.csv", settings(features=FEW)).carrying(CARRIED)
    for extra_columns, error, message in (
        (ExtraColumns({"margn": "number"}), DataError, "no column 'margn'.*Did you mean 'margin'"),
        (ExtraColumns({"margin": "flag"}), DataError, "neither true nor false"),
        (ExtraColumns({"Y": "number"}), SettingsError, "'Y' is the outcome"),
        (ExtraColumns(outcomes=("age",)), SettingsError, "remove it from features"),
    ):
        with pytest.raises(error, match=message):
            from_frame(campaign(), features=FEW, extra_columns=extra_columns)


def test_blank_outcomes():
    frame = campaign().assign(y=lambda f: f.y.mask(f.index < 10))
    frame["spent"] = frame.spent.mask(frame.index >= 2000)
    blanks = {"y": 10, "spent": 1000}
    for rule, rows, zeroed in ((None, 1990, 0), ("drop", 1990, 0), ("zero", 3000, 1010)):
        found = from_frame(frame, features=FEW, extra_columns=CARRIED, missing_outcome=rule)
        assert (found.rows, found.audit.outcomes_set_to_zero) == (rows, zeroed)
        assert (found.audit.blank_outcomes, found.log_waves) == (blanks, (3000,))
        assert np.isnan(found.row_sample.outcome).sum() == 3000 - rows
    assert found.of_outcome("spent").outcome_mean == pytest.approx(frame.spent.fillna(0).mean())
    with pytest.raises(DataError, match=r"1,000 of 2,990 rows are blank in 'spent'.*missing_outc"):
        from_frame(frame, features=FEW).carrying(CARRIED)


@pytest.mark.parametrize(
    ("window", "as_of", "kept"),
    [("14d", "2025-01-15", 1), ("2w", 20250116, 3), ("36h", date(2025, 1, 3), 2), ("0d", None, 4)],
)
def test_rows_younger_than_the_window_are_left_out(window, as_of, kept):
    times = ["2025-01-01 00:00", "2025-01-01 12:00", "2025-01-01 12:01", "2025-01-02 00:01"]
    frame = segments(400).assign(sent=times * 100)
    found = from_frame(frame, features=FEW, time="sent", outcome_window=window, as_of=as_of)
    assert (found.rows, found.audit.rows_too_young) == (100 * kept, 400 - 100 * kept)
    assert len(found.row_sample.time) == found.rows


def test_as_of_is_today_and_a_quiet_day_changes_no_stored_byte(tmp_path):
    days = [date.today() - timedelta(days) for days in (30, 2)]
    frame, data = segments(400).assign(sent=days * 200), {"time": "sent", "outcome_window": "7d"}
    assert settings(**data).dated().as_of >= days[1] + timedelta(2)
    assert settings().dated().as_of is None
    for name, as_of in (("a", None), ("b", days[1])):
        save_experiment(from_frame(frame, features=FEW, as_of=as_of, **data), tmp_path / name)
    for file in (tmp_path / "a").rglob("*.*"):
        assert file.read_bytes() == (tmp_path / "b" / file.relative_to(tmp_path / "a")).read_bytes()
    with pytest.raises(DataError, match=r"400 are younger than data\.outcome_window"):
        from_frame(frame, features=FEW, as_of=days[0], **data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"outcome_window": "14d"}, "needs time"),
        ({"time": "t", "outcome_window": 14}, "like 14d"),
        ({"time": "t", "outcome_window": "3m"}, "like 14d"),
        ({"time": "y"}, "both the outcome and the time"),
        ({"path": "a", "query": "b"}, "Remove one"),
    ],
)
def test_settings_that_contradict(data, message):
    with pytest.raises(SettingsError, match=message):
        settings(**data)


DAYS = pd.date_range("2025-01-06", periods=20)


@pytest.mark.parametrize(
    ("columns", "waves"),
    [
        ({"time": DAYS[[7, 0]]}, ("2025-01-06", "2025-01-13")),
        ({"time": DAYS}, ("2025-01-06", "2025-01-13", "2025-01-20")),
        ({"wave": ["w10", "w2"]}, ("w2", "w10")),
        ({"site": ["site 1", "site 2"]}, ("all",)),
        ({"send": [1, 2, 3]}, ("1", "2", "3")),
        ({"marketing_send": [1, 2, 3]}, ("1", "2", "3")),
        ({"week": np.arange(100)}, ("all",)),
        ({"kind": ["gold", "basic"]}, ("all",)),
        ({"season": ["winter"] * 10 + ["spring"] * 10, "time": DAYS}, ("winter", "spring")),
        ({"unit": [1, 2, 2, 1], "time": DAYS[[0, 0, 1, 1]]}, ("2025-01-06", "2025-01-07")),
    ],
)
def test_waves_are_in_time_and_never_places(columns, waves):
    frame = segments(400).assign(**{n: np.resize(values, 400) for n, values in columns.items()})
    strata = next((name for name in columns if name != "time"), None)
    found = from_frame(frame, features=FEW, strata=strata, time="time" if "time" in frame else None)
    assert found.waves == waves
    assert tuple(np.bincount(found.wave, found.cells.count)) == found.split()[1].log_waves


def opt_outs(rows=6000):
    random = np.random.default_rng(0)
    frame = segments(rows).assign(may_call=random.choice([1, 0, np.nan], rows, p=[0.6, 0.3, 0.1]))
    arms = [
        random.choice(["No Mail", "Call", "Mail"], rows, p=shares)
        for shares in ([0.5, 0.2, 0.3], [0.625, 0, 0.375])
    ]
    return frame.assign(arm=np.where(frame.may_call == 1, *arms))


@pytest.mark.parametrize(
    ("shares", "allowed", "barred"),
    [
        ({"No Mail": 5, "Call": 2, "Mail": 3}, [0.5, 0.2, 0.3], [0.625, 0, 0.375]),
        ("equal", [1 / 3] * 3, [0.5, 0, 0.5]),
        ("observed", None, None),
    ],
)
def test_shares_are_rescaled_over_the_arms_that_were_allowed(shares, allowed, barred):
    frame = opt_outs()
    found = from_frame(frame, features=FEW, shares=shares, eligible={"call": "may_call"})
    if allowed is None:
        barred, allowed = pd.crosstab(frame.may_call == 1, frame.arm, normalize="index")[
            list(found.arms)
        ].to_numpy()
    may = found.context("may_call") == 1
    expected = np.where(may[:, None], allowed, barred)
    np.testing.assert_allclose(found.design.probabilities[found.cells.design], expected)
    np.testing.assert_array_equal(found.eligible, expected > 0)
    assert found.audit.rows_without_eligibility == frame.may_call.isna().sum()
    assert len(set(found.row_sample.block)) == 2


@pytest.mark.parametrize("shares", ["equal", "observed"])
def test_a_forbidden_arm_that_was_given_has_no_probability(shares):
    frame = opt_outs()
    frame.loc[frame.index[frame.may_call == 0][:3], "arm"] = "Call"
    found = from_frame(frame, features=FEW, shares=shares, eligible={"Call": "may_call"})
    assert found.cells.count[found.propensity == 0].sum() == 3
    for arm, message in (("Cal", "Did you mean 'Call'"), ("No Mail", "everybody can get control")):
        with pytest.raises(SettingsError, match=message):
            from_frame(frame, features=FEW, eligible={arm: "may_call"})


def test_a_certain_arm_is_left_out_unless_nothing_else_was_allowed():
    frame = segments(1000).assign(p=0.5, may=True)
    frame.loc[:9, ["arm", "p"]] = "Mail", 1.0
    frame.loc[10:29, ["arm", "p", "may"]] = "No Mail", 1.0, False
    scored = frame.rename(columns={"arm": "assigned_arm"}).assign(policy_version=1)
    scored["propensity_Mail"] = frame.p.where(frame.arm == "Mail", 1 - frame.p)
    scored["propensity_No Mail"] = 1 - scored.propensity_Mail
    for log, data in ((frame, {"propensity": "p"}), (scored, {})):
        for eligible, left_out in (({}, 30), ({"Mail": "may"}, 10)):
            found = from_frame(log, features=FEW, eligible=eligible, **data)
            assert (found.audit.rows_with_certain_arm, found.rows) == (left_out, 1000 - left_out)
            assert found.design.logged.all()
        assert not found.design.probabilities[found.cells.design][~found.eligible].any()
    half = from_frame(scored, features=FEW).split()[0]
    assert half.carrying(ExtraColumns({"may": "flag"})).arm_rows[1] == half.arm_rows[1]
    with pytest.raises(DataError, match="1,000 got their arm with a probability of 1"):
        from_frame(frame.assign(p=1), features=FEW, propensity="p")


@pytest.mark.parametrize("word", ["NULL", "NA", "\\N", "n/a"])
def test_null_is_no_arm_and_no_id(word):
    frame = customers().assign(arm=["No Mail", "Mail", word] * 100)
    assert from_frame(frame, shares="observed").audit.rows_without_arm == 100
    renamed = frame.replace("No Mail", "none")
    assert from_frame(renamed, control="none").arms == ("none", "Mail")
    assert word in from_frame(frame, arms=["Mail", word]).arms
    with pytest.raises(DataError, match="row 2: the value names nobody"):
        from_frame(frame.assign(id=frame.id.mask(frame.index % 5 == 1, word)), id="id")


def test_a_feature_of_later_waves_only_and_no_feature_at_all(tmp_path):
    segments(300).drop(columns="city").to_csv(tmp_path / "1.csv")
    segments(200, 1).to_parquet(tmp_path / "2.parquet")
    cells = read_experiment(tmp_path, settings(features=FEW)).cells
    assert cells.count @ np.isnan(cells.features) == pytest.approx([300, 0])
    with pytest.raises(DataError, match=r"no column 'cty'.*Did you mean 'city'"):
        read_experiment(tmp_path, settings(features=["cty"]))
    bare = read_experiment(tmp_path, settings(features=None))
    assert (bare.rows, bare.cells.features.shape[1], len(bare.patterns.example)) == (500, 0, 1)


@pytest.mark.parametrize("data", [{"strata": "wave"}, {"time": "sent"}])
def test_only_people_who_return_keep_their_id(data):
    frame = segments(20_000).assign(id=np.arange(20_000) % 19_900, wave=np.arange(20_000) // 19_900)
    frame["sent"] = DAYS[frame.wave]
    frame.loc[frame.id < 100, "y"] += 30
    found = from_frame(frame, features=FEW, id="id", **data)
    assert len(found.cells) <= 200 + 24 * found.buckets.size
    assert (found.units, found.audit.repeated_ids) == (19_900, 0)
    totals = (frame.y - frame.y.mean()).groupby(frame.id).sum()
    error = np.sqrt((totals**2).sum() * 19_900 / 19_899) / 20_000
    assert found.average(found.cells.mean, found.cells.squares).standard_error == pytest.approx(
        error
    )
    weights = frame.groupby(["arm", "id"]).size().groupby("arm")
    kish = weights.sum() ** 2 / weights.apply(lambda sizes: (sizes**2).sum())
    np.testing.assert_allclose(found.arm_units, kish[list(found.arms)])


def test_the_first_of_repeated_ids_is_the_earliest():
    frame = segments(400).assign(id=np.arange(400) % 200, sent=DAYS[[1] * 200 + [0] * 200])
    found = from_frame(frame, features=FEW, id="id", time="sent", repeated_ids="first")
    assert found.outcome_mean == pytest.approx(frame.y[200:].mean())
    np.testing.assert_array_equal(found.row_sample.outcome, frame.y[200:])


@pytest.mark.parametrize("large", [False, True])
def test_the_row_sample_follows_the_files(tmp_path, monkeypatch, large):
    use_small_chunks(monkeypatch)
    monkeypatch.setattr(
        "liftgate.compression.compressor._MOST_SAMPLED_ROWS", 2000 if large else 10**6
    )
    frame = segments(5000).assign(wave=np.arange(5000) % 3, arm=lambda f: f.arm.mask(f.y > 9, "X"))
    frame.to_csv(tmp_path / "a.csv")
    frame.to_parquet(tmp_path / "b.parquet")
    data = settings(features=FEW, arms=["Mail"], strata="wave", recent_strata=2)
    sample = read_experiment(tmp_path, data).row_sample
    kept = frame[(frame.wave > 0) & (frame.arm != "X") & (frame.index // 256 % 8**large == 0)]
    assert (sample.files, sample.complete) == (("a.csv", "b.parquet"), not large)
    np.testing.assert_array_equal(sample.row, np.tile(kept.index, 2))
    np.testing.assert_array_equal(sample.arm, np.tile(kept.arm == "Mail", 2))
    np.testing.assert_array_equal(*sample.content.reshape(2, -1))
    assert len(set(sample.content)) == len(kept)


def aggregated(frame, keys):
    return frame.groupby(keys).size().rename("n").reset_index()


def test_a_row_with_a_count_is_as_many_people_dealt_one_by_one():
    frame = segments(40_000).assign(
        y=lambda f: f.y.round(), arm=lambda f: f.arm.mask(f.index < 9, "")
    )
    rows = aggregated(frame, ["arm", *FEW, "y"])
    rows.loc[len(rows)] = ["Unused", "Oslo", 1, 0, 0]
    found, expected = from_frame(rows, features=FEW, count="n"), from_frame(frame, features=FEW)
    assert (found.audit, found.arms) == (expected.audit, expected.arms)
    np.testing.assert_allclose(*(summary(e, e.cells.arm) for e in (found, expected)))
    with pytest.raises(DataError, match="on both sides of a split"):
        found.split()[0].to_frame()
    by_bucket = summary(found, found.cells.bucket)
    np.testing.assert_allclose(by_bucket[:, 0], found.buckets.shares * found.rows, rtol=0.1)
    np.testing.assert_allclose(by_bucket[:, 1], frame.y.mean(), atol=0.25)


def test_further_columns_move_nobody_of_a_counted_row(monkeypatch):
    monkeypatch.setattr("liftgate.compression.parsing._VALUES_PER_CHUNK", 4000)
    frame = campaign().assign(x=np.arange(3000), n=2)
    plain = from_frame(frame, features=["x"], count="n")
    for subset in (plain, plain.split()[1]):
        wider = subset.carrying(CARRIED)
        assert (wider.rows, wider.outcome_mean) == pytest.approx((subset.rows, subset.outcome_mean))


@pytest.mark.parametrize("bad", [-1, 0.5, None])
def test_a_count_is_a_whole_number(bad):
    with pytest.raises(DataError, match=r"'n', row 2: .* not a whole number of people"):
        from_frame(segments(4).assign(n=[3, bad, 1, 2]), features=FEW, count="n")


def test_the_effect_in_an_aggregated_file(public_data):
    frame = pd.read_csv(public_data.parent / "cases" / "aggregated.csv")
    result = learn(from_frame(frame, control="none", features=["age"], count="count"))
    assert result.promoted
    assert result.gain_over_control.value == pytest.approx(0.10, abs=0.01)


def test_a_cluster_of_several_columns_is_their_combination():
    frame = segments(3000).assign(town=np.arange(3000) % 30, route=np.arange(3000) // 100)
    frame["arm"] = np.where((frame.town + frame.route) % 2, "Mail", "No Mail")
    found = from_frame(frame, features=FEW, cluster=["town", "route"])
    assert (found.units, found.audit.clusters_in_two_arms) == (900, 0)
    sides = [side.to_frame().groupby(["town", "route"]).ngroups for side in found.split()]
    assert sides == [side.units for side in found.split()]
    assert settings(cluster=["town"]) == settings(cluster="town")


def test_a_capped_outcome():
    frame = campaign()
    found = from_frame(frame, features=FEW, outcome_cap=2, extra_columns=CARRIED)
    assert found.outcome_mean == pytest.approx(frame.y.clip(upper=2).mean())
    assert found.of_outcome("spent").outcome_mean == pytest.approx(frame.spent.mean())


def test_a_setting_says_whether_numbered_strata_are_waves():
    frame = segments(400).assign(site=np.arange(400) % 2, kind=["a", "b"] * 200)
    assert from_frame(frame, features=FEW, strata="site", strata_are_waves=False).waves == ("all",)
    assert from_frame(frame, features=FEW, strata="kind", strata_are_waves=True).waves == ("a", "b")


@pytest.mark.parametrize(("size", "left_out"), [(3, 0), (200, 200)])
def test_a_stratum_without_control_is_left_out_unless_that_is_luck(size, left_out):
    frame = pd.concat([segments(1000).assign(phase=1), segments(size).assign(phase=2, arm="Mail")])
    found = from_frame(frame, features=FEW, strata="phase", shares="observed")
    assert (found.audit.rows_without_control, found.rows) == (left_out, 1000 + size - left_out)
    assert (found.design.probabilities > 0).all()


def test_an_arm_that_opens_later_had_no_chance_before():
    random = np.random.default_rng(0)
    day = np.arange(400) // 20
    arm = random.integers(2 + (day >= 10))
    # One day lacks it by luck.
    arm[day == 15] %= 2
    frame = segments(400).assign(arm=np.take(["No Mail", "Mail", "Sms"], arm), sent=DAYS[day])
    frame = frame.assign(p=1 / (2 + (day >= 10)), age=day)
    found = from_frame(frame, features=["age"], propensity="p", time="sent")
    closed = found.design.probabilities[found.cells.design] == 0
    np.testing.assert_array_equal(closed[:, 2], found.cells.features[:, 0] < 10)
    assert not closed[:, :2].any()


@pytest.mark.parametrize("data", [{}, {"repeated_ids": "first"}, {"cluster": "home"}])
def test_each_scored_list_is_a_draw_of_its_own(data):
    lists = [segments(200, n).assign(id=range(200), sent=DAYS[3 * n]) for n in range(2)]
    frame = pd.concat(lists).rename(columns={"arm": "assigned_arm"})
    frame = frame.assign(**{"propensity_Mail": 0.5, "propensity_No Mail": 0.5})
    frame = frame.assign(policy_version=1, wave=1, home=frame.id)
    found = from_frame(frame, features=FEW, id="id", strata="wave", time="sent", **data)
    assert (found.rows, found.units, len(found.row_sample.arm)) == (400, 200, 400)
    assert (found.audit.repeated_ids, found.audit.clusters_in_two_arms) == (0, 0)


def test_from_frame_documents_every_key_that_applies_to_a_frame():
    of_files = {"path", "query", "events", "encoding", "sheet"}
    for key in set(type(settings()).model_fields) - of_files:
        assert f" {key} (" in Experiment.from_frame.__doc__, key


def test_small_numbers_and_hashed_ids_do_not_collide():
    number, person = (grid.ravel() for grid in np.mgrid[:60, :60])
    for columns in ([number, hash_labels(person)], [hash_labels(number), hash_labels(person)]):
        assert len(set(hash_rows(columns, 3600))) == 3600


@pytest.mark.parametrize(
    ("line", "folder", "limit", "in_use"),
    [
        ("0::/pod/job", "pod", "memory.max", "anon"),
        ("0::/", "", "memory.max", "anon"),
        ("4:memory:/docker/abc", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_containers_memory_limit(tmp_path, monkeypatch, line, folder, limit, in_use):
    (tmp_path / "own").write_text(f"3:cpu,cpuacct:/x\n{line}\n")
    for name in (folder, "pod/job"):
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
    (tmp_path / "pod/job/memory.max").write_text("max\n")
    (tmp_path / folder / limit).write_text("9000000\n")
    (tmp_path / folder / "memory.stat").write_text(f"{in_use} 4000000\nfile 4500000\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.usable_memory() == 5_000_000
    with pytest.raises(DataError, match="of memory is free"):
        from_frame(segments(60_000).assign(x=np.linspace(0, 1, 60_000)), features=["x"])


def test_a_file_of_millions_of_people_is_cached(tmp_path):
    segments(40).assign(n=1_000_000).to_csv(path := tmp_path / "log.csv", index=False)
    for _ in range(2):
        found = read_experiment(path, settings(features=FEW, count="n"), cache=tmp_path / "cache")
        assert found.rows == 40_000_000
