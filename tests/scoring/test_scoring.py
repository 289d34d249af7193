import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from liftgate.core.errors import DataError, SettingsError
from liftgate.experiment import read_experiment
from liftgate.scoring import score_file
from tests.experiment.helpers import customers, from_frame, settings, use_small_chunks
from tests.scoring.helpers import deployed, train

BATCH = customers(400, seed=5).drop(columns=["arm", "y"])


@pytest.fixture(scope="module")
def policy():
    return train()


@pytest.fixture
def score(tmp_path, monkeypatch):
    use_small_chunks(monkeypatch, 150)

    def run(policy, frame, source="in.csv", target="out.csv", **options):
        write = frame.to_csv if source.endswith("csv") else frame.to_parquet
        write(tmp_path / source, index=False)
        summary = score_file(deployed(policy, 3), tmp_path / source, tmp_path / target, **options)
        if target.endswith("parquet"):
            return pd.read_parquet(tmp_path / target), summary
        return pd.read_csv(
            tmp_path / target, dtype=str, keep_default_na=False, sep=None, engine="python"
        ), summary

    return run


@pytest.mark.parametrize("source", ["in.csv", "in.parquet"])
@pytest.mark.parametrize("target", ["out.csv", "out.csv.gz", "out.tsv", "out.parquet"])
def test_the_file_agrees_with_python(policy, score, source, target):
    scored, summary = score(policy, BATCH, source, target)
    assert list(scored) == [
        *BATCH,
        "assigned_arm",
        "uplift_Coupon",
        "uplift_Mail",
        "policy_version",
    ]
    assert list(scored.id) == list(BATCH.id)
    assert list(scored.assigned_arm) == list(policy.assign(BATCH))
    uplift = scored[["uplift_Coupon", "uplift_Mail"]].astype(float)
    np.testing.assert_allclose(uplift, policy.score(BATCH), atol=1e-12)
    assert set(scored.policy_version.astype(int)) == {3}
    assert summary.people == dict(scored.assigned_arm.value_counts())
    assert (summary.rows, summary.missing) == (400, {"spend": BATCH.spend.isna().sum()})


def test_input_comes_back_unchanged(policy, score, tmp_path):
    batch = BATCH.assign(
        long=2**63 - 1 - np.arange(400), note='a, "b"\nc', price="-1.50", code="NA"
    )
    pd.testing.assert_frame_equal(
        score(policy, batch, "in.parquet", "out.parquet")[0][list(batch)], batch
    )
    score(policy, batch)
    with (tmp_path / "in.csv").open() as given, (tmp_path / "out.csv").open() as written:
        assert [row[:-4] for row in csv.reader(written)] == list(csv.reader(given))


def test_neither_column_order_nor_the_rest_of_the_batch_matters(policy, score):
    whole = score(policy, BATCH)[0].assigned_arm
    gap = BATCH[BATCH.spend.isna()].head(1)
    for part in (BATCH[BATCH.columns[::-1]].assign(extra=1), BATCH[BATCH.city != "Oslo"], gap):
        assert list(score(policy, part)[0].assigned_arm) == list(whole[part.index])


def test_people_with_equal_features_get_their_own_scores(policy, score):
    batch = BATCH.head(7).sample(400, replace=True, random_state=0)
    uplift = score(policy, batch)[0].uplift_Mail.astype(float)
    np.testing.assert_allclose(uplift, policy.score(batch).Mail, atol=1e-12)


def test_gaps_and_unseen_levels_are_scored_and_counted(policy, score):
    scored, summary = score(policy, BATCH.head(3).assign(city=["Paris", "", "Oslo"], spend=1))
    assert (len(scored), summary.missing, summary.unseen) == (3, {"city": 1}, {"city": 1})


@pytest.mark.parametrize(
    ("batch", "explore", "message"),
    [
        (BATCH.drop(columns="city"), 0, "no column 'city'"),
        (BATCH.assign(age=None), 0, "'age' is empty in all 400 rows"),
        (BATCH.assign(age=["1"] * 399 + ["old"]), 0, "'age', row 400"),
        (BATCH.head(0), 0, "no rows"),
        (BATCH.assign(Assigned_Arm="x"), 0, "already has a column 'assigned_arm'"),
        (BATCH.assign(propensity_Mail=0.5), 0, "already has a column 'propensity_Mail'"),
        (BATCH.assign(propensity=0.5), 0.1, "already has a column 'propensity'"),
        (BATCH.assign(y=1), 0.1, "already holds the outcome 'y'"),
    ],
)
def test_a_refusal_writes_nothing(policy, score, tmp_path, batch, explore, message):
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(DataError, match=message):
        score(policy, batch, explore=explore)
    assert {file.name for file in tmp_path.iterdir()} == {"in.csv", "out.csv"}
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_targets_that_are_refused(policy, score, tmp_path):
    (tmp_path / "link.csv").symlink_to("in.csv")
    for target, message in (
        ("in.csv", "is the input"),
        ("link.csv", "is the input"),
        ("out.xlsx", "ends in"),
    ):
        with pytest.raises(SettingsError, match=message):
            score(policy, BATCH, target=target)


@pytest.mark.parametrize("data", [{}, {"id": "id"}])
def test_limits_hold_on_the_whole_file(score, data):
    limited = train(data=data, costs={"Mail": 0.01, "Coupon": 0.02}, max_share=0.2)
    batch = BATCH.assign(age=79, spend=1, city="Oslo", joined=BATCH.joined[0])
    scored, summary = score(limited, batch)
    assert list(scored.assigned_arm) == list(limited.assign(batch))
    assert summary.people["No Mail"] == 320
    assert summary.spend == pytest.approx(
        scored.assigned_arm.map({"Mail": 0.01, "Coupon": 0.02}).sum()
    )


@pytest.mark.parametrize(("limits", "explore"), [({}, 0), ({}, 0.5), ({"max_share": 0.3}, 0)])
def test_an_id_gets_one_arm_wherever_its_rows_are(score, limits, explore):
    policy = train(data={"id": "id"}, **limits)
    batch = pd.concat([BATCH, BATCH[:150].assign(age=100 - BATCH.age)], ignore_index=True)
    scored, summary = score(policy, batch, explore=explore, seed=0)
    assert scored.groupby("id").assigned_arm.nunique().max() == 1
    assert summary.repeats == 150
    assert (scored.assigned_arm != "No Mail").mean() <= limits.get("max_share", 1)
    if not explore:
        assert list(scored.assigned_arm) == list(policy.assign(batch))


@pytest.mark.parametrize(
    ("data", "last"),
    [
        ({"id": "id"}, {"id": "Grand Total", "age": 40}),
        ({"id": "id"}, {"id": "", "age": 40}),
        ({}, {"id": "TOTAL"}),
        ({}, {"age": BATCH.age.sum(), "spend": BATCH.spend.sum()}),
        ({}, {"age": BATCH.age.mean(), "spend": BATCH.spend.sum(), "city": "all"}),
    ],
)
def test_a_row_of_totals_is_refused_by_its_number(score, data, last):
    with pytest.raises(DataError, match="row 401"):
        score(train(data=data), pd.concat([BATCH, pd.DataFrame([last])]))


def test_a_last_person_with_gaps_or_an_odd_note_is_no_total(policy, score):
    for last in ({"age": 40}, {**BATCH.dropna().iloc[0], "id": "Total"}):
        assert score(policy, pd.concat([BATCH, pd.DataFrame([last])]))[1].rows == 401


def test_an_input_that_changes_between_the_passes_is_refused(policy, score, tmp_path):
    class Meddler:
        def map(self, function, items):
            yield from map(function, items)
            BATCH[::-1].head(399).to_csv(tmp_path / "in.csv", index=False)

    with pytest.raises(DataError, match="changed while it was scored"):
        score(policy, BATCH, explore=0.1, workers=Meddler())
    assert not (tmp_path / "out.csv").exists()


def test_a_method_that_only_ranks_writes_scores(score):
    assert "score_Mail" in score(train(method="two_model_ratio"), BATCH)[0]


def test_a_folder_is_one_batch(policy, tmp_path):
    (tmp_path / "in").mkdir()
    BATCH[:100].to_parquet(tmp_path / "in" / "a.parquet")
    BATCH[100:][BATCH.columns[::-1]].assign(extra="x").to_csv(
        tmp_path / "in" / "b.csv", index=False
    )
    score_file(deployed(policy), tmp_path / "in", tmp_path / "out.parquet")
    scored = pd.read_parquet(tmp_path / "out.parquet")
    assert list(scored.assigned_arm) == list(policy.assign(BATCH))
    assert (list(scored.id), scored.extra.count()) == (list(BATCH.id), 300)


@pytest.mark.parametrize("encoding", ["utf-8", "cp932"])
def test_an_explored_file_is_formula_safe_and_is_the_next_log(tmp_path, encoding):
    def hostile(frame):
        frame = frame.replace({"Mail": "-10%", "Coupon": "=1+1", "Oslo": "@SUM(A1)"})
        return frame.assign(id="+a" + frame.id).rename(columns={"city": "=city"})

    data = {"features": ["age", "=city"], "id": "id", "strata": "wave", "encoding": encoding}
    first = hostile(customers(1500)).assign(wave=1)
    batch = hostile(BATCH).assign(wave=2, arm="stale")
    batch.to_csv(tmp_path / "in.csv", index=False, encoding=encoding)
    deployment = deployed(train(first, data), **data)
    score_file(deployment, tmp_path / "in.csv", tmp_path / "out.csv", explore=0.3, seed=0)
    with (tmp_path / "out.csv").open(encoding=encoding) as file:
        risky = [
            field for row in csv.reader(file) for field in row if field.startswith(tuple("=+-@"))
        ]
    assert all(field == "-10%" or field.startswith("+a") or float(field) < 0 for field in risky)

    (tmp_path / "logs").mkdir()
    scored = pd.read_csv(tmp_path / "out.csv", encoding=encoding).assign(y=1)
    scored.to_csv(tmp_path / "logs" / "2.csv", encoding=encoding)
    first.to_parquet(tmp_path / "logs" / "1.parquet")
    log, alone = read_experiment(tmp_path / "logs", settings(**data)), from_frame(first, **data)
    assert (log.arms, log.schema, log.rows) == (alone.arms, alone.schema, 1900)
    assert log.units == 1500
    logged = log.propensity[log.cells.stratum == 1]
    np.testing.assert_allclose(np.sort(logged), np.sort(scored.propensity))
    np.testing.assert_allclose(np.unique(logged), [0.1, 0.8])


def test_without_exploring_a_scored_file_has_no_probabilities(policy, score, tmp_path):
    score(policy, BATCH.assign(y=1, propensity=0.5))
    audit = read_experiment(tmp_path / "out.csv", settings()).audit
    assert (audit.rows_without_probabilities, audit.files_without_probabilities) == (
        400,
        ("out.csv",),
    )


def test_scoring_imports_no_pipeline_library():
    heavy = {"prefect", "dvc", "great_expectations", "evidently", "distributed"}
    code = f"import sys, liftgate.scoring; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
