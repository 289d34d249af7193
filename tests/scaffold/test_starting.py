"""`liftgate inspect` and `liftgate init`."""

import os
import shlex
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from liftgate import Experiment, validate
from liftgate.cli import app
from liftgate.core.errors import LiftgateError
from liftgate.experiment import read_experiment
from liftgate.project.config import load_config
from tests.experiment.helpers import customers, use_small_chunks

ROLES = ["--treatment", "arm", "--control", "No Mail", "--outcome", "y"]


@pytest.fixture(autouse=True)
def _log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers().to_csv("log.csv", index=False)


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).output


def init(*options, folder="new"):
    return command("init", folder, "--data", "log.csv", *ROLES, *options)


def git(*words):
    return subprocess.run(["git", *words], capture_output=True, text=True, check=True).stdout


def test_all_problems_are_listed_before_anything_is_written(tmp_path):
    frame = customers().astype({"age": str, "y": str})
    frame.loc[7, "age"], frame.loc[9, "y"], frame.loc[11, "id"] = "10+", "oops", "NULL"
    frame.to_csv("log.csv", index=False)
    options = ["--features", "age,spnd", "--id", "id", "--method", "best", "--arms", "Coupons"]
    with pytest.raises(LiftgateError, match=r"^7 problems") as caught:
        init(*options, "--control", "nothing")
    named = ["train.method", "mean 'spend'", "'age', row 8", "'y', row 10", "'id', row 12"]
    for text in (*named, "no arm 'nothing'", "mean 'Coupon'"):
        assert text in str(caught.value)
    assert "oops" in caught.value.private
    assert "oops" not in str(caught.value)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--shares", "No Mail=0.5,Mail=0.5"], "no share for the arm 'Coupon'"),
        (["--shares", "No Mail=0.5,Mail=0.4,Coupon=0.4"], "add up to 1.3"),
        (["--time", "city"], "'city', row 1: the value is not a date"),
        (["--propensity", "age"], "not a probability"),
        (["--eligible", "Mail=age"], "neither true nor false"),
        (["--missing-outcome", "none"], "data.missing_outcome"),
        (["--encoding", "utf-9"], r"^data.encoding"),
    ],
)
def test_one_problem(options, message):
    with pytest.raises(LiftgateError, match=message):
        init(*options)


def test_arms_are_sought_beyond_the_rows_whose_values_are_checked(monkeypatch):
    use_small_chunks(monkeypatch, 50)
    monkeypatch.setattr("liftgate.scaffold.profile.PROFILED_ROWS", 50)
    customers().sort_values("arm").to_csv("log.csv", index=False)
    assert "Made" in init()


def test_rows_without_an_arm_are_not_checked():
    frame = customers()
    frame.loc[:40, ["arm", "id"]] = "NULL"
    frame.to_csv("log.csv", index=False)
    assert init("--id", "id").startswith("Made")
    assert "differ in size" in init("--control", "NULL", folder="other")


def test_a_query_is_checked_and_not_copied(tmp_path, monkeypatch):
    with closing(sqlite3.connect("logs.db")) as connection:
        customers().to_sql("log", connection)
    monkeypatch.setenv("LIFTGATE_DATABASE_URL", f"sqlite:///{tmp_path}/logs.db")
    query = "SELECT arm, y\nFROM log"
    with pytest.raises(LiftgateError, match="the query has no column 'age'"):
        command("init", "new", "--query", query, *ROLES, "--features", "age")
    command("init", "new", "--query", query, *ROLES)
    assert load_config(tmp_path / "new" / "params.yaml").data.query == query
    assert not (tmp_path / "new" / "data").exists()


def test_params_are_short_and_say_what_was_given(tmp_path):
    frame = customers().rename(columns={"age": "on: #1", "city": "null"})
    frame.assign(y=frame.y.replace(0, np.nan)).to_csv("log.csv", index=False)
    options = ["--features", "on: #1,null", "--time", "joined", "--outcome-window", "14d"]
    assert "data.missing_outcome" in init(*options, "--as-of", "2025-01-01", "--month-first")
    params = tmp_path / "new" / "params.yaml"
    assert YAML(typ="safe").load(params)["data"] == {
        **{"path": "data/raw/log.csv", "treatment": "arm", "control": "No Mail", "outcome": "y"},
        **{"features": ["on: #1", "null"], "shares": "equal", "day_first": False},
        **{"time": "joined", "outcome_window": "14d", "as_of": "2025-01-01"},
    }
    assert len(params.read_text().splitlines()) < 25


def test_git_takes_no_data_file_from_anywhere(tmp_path):
    init()
    rows = ["scored.csv", "out/List.CSV", "a.parquet", "b.csv.gz", "c.xlsx", "d.json", "e.jsonl"]
    rows += ["data/export", "reports/scored.tsv", "f.txt", "g.sav", "spark/part-00000"]
    kept = ["dvc.lock", "settings.lock.json", "registry.lock.json", "reports/metrics.json"]
    kept += ["reports/plots/deciles/a.csv", "job.py", "requirements.txt", "suite.json"]
    for name in rows + kept:
        (tmp_path / "new" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "new" / name).write_text("changed")
    git("-C", "new", "add", "-A")
    assert set(git("-C", "new", "diff", "--cached", "--name-only").split()) == set(kept)


def test_inside_a_repository_a_project_is_a_subfolder(tmp_path):
    from dvc.repo import Repo

    git("init")
    (tmp_path / ".gitignore").write_text("scratch/")
    init(folder="teams/crm")
    assert not (tmp_path / "teams/crm/.git").exists()
    with Repo("teams/crm") as project:
        assert (project.root_dir, project.scm.root_dir) == (f"{tmp_path}/teams/crm", str(tmp_path))
    assert git("rev-list", "--all") == ""
    init(folder="scratch/try")
    assert (tmp_path / "scratch/try/.git").is_dir()


def test_inspect_suggests_a_command_that_works(tmp_path):
    frame = customers().astype({"spend": str}).assign(note="\x1b[2J")
    frame.loc[:4, "age"], frame.loc[5:6, "spend"] = -999, "unknown"
    frame.to_csv("my log.csv", index=False)
    shown = command("inspect", "my log.csv")
    lines = {line.split()[0]: line.split()[1:] for line in shown.splitlines() if line.strip()}
    assert lines["age"][:2] + lines["age"][3:] == ["number", "0", "18", "to", "79", "-999"]
    assert (lines["joined"][0], lines["member"][0]) == ("date", "true/false")
    assert "Likely arms:\n  arm: " in shown
    assert "\x1b" not in shown
    suggested = shown.splitlines()[-1].replace("OUTCOME", "y").replace("FEATURES", "age,spend")
    command(*shlex.split(suggested)[1:])
    data = load_config(tmp_path / "my-log-project" / "params.yaml").data
    assert (data.control, data.id, data.missing) == ("No Mail", "id", ("-999", "unknown"))
    assert np.nanmin(read_experiment("my log.csv", data).cells.features) >= 0


def test_inspect_shows_faults_and_decides_nothing_it_cannot_tell(tmp_path):
    rows = [f"{n % 2},{n // 2 % 2},0{n % 9 + 1}/02/2024,,{n}" for n in range(40)]
    (tmp_path / "log.csv").write_text("\n".join(["a,b,day,day,", *rows]))
    shown = command("inspect", "log.csv")
    assert "data.day_first" in shown
    assert "--treatment TREATMENT --control CONTROL" in shown


@pytest.mark.parametrize(
    ("name", "treatment"),
    [
        *[("hillstrom.csv", "segment"), ("gotv.csv.gz", "treatment"), ("actg175.txt", "arms")],
        *[("colon.csv", "rx"), ("nsw_experiment.csv", "treat"), ("thornton.csv", "any")],
        *[("nsw_cps_observational.csv", "treat"), ("obd_bts_all.csv.gz", "item_id")],
        ("obd_random_all.csv.gz", "item_id"),
    ],
)
def test_inspect_finds_the_arms_of_public_experiments(public_data, name, treatment):
    assert f"\n  {treatment}: " in command("inspect", public_data / name)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_inspect_tells_codes_and_dates_from_numbers(name):
    rows = np.arange(120)
    frame = pd.DataFrame(
        {
            "country": np.resize(["NA", "DE", "US"], 120),
            "plan": np.resize(["NA", "basic", "plus"], 120),
            "padded": [f"{row:06}" for row in rows],
            "long": 1234567890123456789 + rows,
            "serial": 20240101 + rows,
            "sent": np.resize([20240101, 20240229, 99991231, 0], 120),
            "y": rows % 2,
        }
    )
    frame.to_csv(name, index=False) if name.endswith("csv") else frame.to_parquet(name)
    shown = command("inspect", name)
    table = shown.partition("Likely arms")[0].splitlines()
    lines = {line.split()[0]: " ".join(line.split()[1:]) for line in table if line.strip()}
    assert lines["country"] == "category 0 3 NA, DE, US"
    assert lines["plan"] == "category 0 3 NA, basic, plus NA"
    assert lines["padded"] == "code 0 120 000000, 000001, 000002, …"
    assert lines["long"].startswith("code 0 120 1234567890123456789, 1234567890123456790")
    assert lines["serial"] == "number 0 120 20240101 to 20240220"
    assert lines["sent"] == "date 0 4 2024-01-01 to 2024-02-29 0, 99991231"
    assert "country: NA 33.3%, DE 33.3%, US 33.3%" in shown
    assert "plan: basic 50.0%, plus 50.0%" in shown
    assert "randomized): padded, long, serial" in shown
    # 0 is a real outcome, and the setting holds for every column.
    assert shown.rstrip().endswith("--missing 99991231")


def test_equal_shares_alone_make_no_column_the_treatment():
    rows = np.arange(600)
    frame = pd.DataFrame(
        {"day": np.resize(["2024-01-31", "2024-02-29"], 600), "pick": rows % 7 < 1}
    )
    frame.assign(sex=np.resize(["f", "f", "m", "m"], 600)).to_csv("log.csv", index=False)
    shown = command("inspect", "log.csv")
    assert "Likely arms:\n  sex: " in shown
    assert "--treatment TREATMENT" in shown


@pytest.mark.parametrize(
    ("outcome", "warns"), [("Churned?", True), ("not_churned", False), ("bought", False)]
)
def test_init_points_out_an_outcome_that_nobody_wants_more_of(outcome, warns):
    customers().rename(columns={"y": outcome}).to_csv("log.csv", index=False)
    assert ("policy.outcome_value negative" in init("--outcome", outcome)) == warns


def follow_inspect(frame, features):
    """Run the suggested command, and read the log as its project would."""
    frame.to_csv("log.csv", index=False)
    suggested = command("inspect", "log.csv").splitlines()[-1]
    command(*shlex.split(suggested.replace("OUTCOME", "y").replace("FEATURES", features))[1:])
    data = load_config(Path("log-project/params.yaml")).data
    return data, read_experiment("log.csv", data)


def test_inspect_offers_a_count():
    rows = [(age, arm, y) for age in range(30) for arm in ("none", "mail") for y in (0, 1)]
    frame = pd.DataFrame(rows, columns=["age", "arm", "y"])
    buyers = 100 + frame.age + 100 * (frame.arm == "mail")
    data, log = follow_inspect(frame.assign(count=buyers.where(frame.y == 1, 1000 - buyers)), "age")
    assert data.count == "count"
    assert validate(log).arms["mail"].effect.value == pytest.approx(0.1)


@pytest.mark.parametrize("columns", ["school", ("city", "route")])
def test_inspect_offers_clusters(columns):
    random = np.random.default_rng(0)
    group = random.integers(100, size=2000)
    frame = pd.DataFrame({"arm": random.choice(["none", "mail"], 100)[group]})
    frame = frame.assign(x=random.normal(size=2000), y=random.integers(2, size=2000))
    parts = {"school": group} if columns == "school" else {"city": group // 10, "route": group % 10}
    data, log = follow_inspect(frame.assign(**parts), "x")
    assert (data.cluster, log.units) == (columns, 100)


@pytest.mark.parametrize("with_arm", [False, True])
def test_several_treatment_columns_become_a_catalogue(with_arm):
    offers = [(None, 0), *((way, size) for way in ("email", "push") for size in (10, 20))]
    drawn = np.random.default_rng(0).integers(5, size=1000)
    frame = pd.DataFrame([offers[n] for n in drawn], columns=["channel", "discount"])
    frame = frame.assign(x=frame.index % 7, y=frame.index % 3)
    names = ["none_0", "email_10", "email_20", "push_10", "push_20"]
    if with_arm:
        names[0] = "control"
        frame["arm"] = np.array(names)[drawn]
    data, log = follow_inspect(frame, "x")
    assert log.arms == tuple(names)
    assert list(data.offers) == names[1:]
    assert data.offers["push_20"] == {"channel": "push", "discount": 20}
    assert validate(log).passed


@pytest.mark.parametrize("blank", [None, "NA", "NULL"])
def test_blanks_in_several_treatment_columns(blank):
    parts = [(blank, "0"), ("email", "10"), (blank, blank)] * 50
    frame = pd.DataFrame(parts, columns=["channel", "discount"]).assign(y=1)
    log = Experiment.from_frame(
        frame, treatment=["channel", "discount"], control="none_0", outcome="y", shares="observed"
    )
    assert (log.arms, log.audit.rows_without_arm) == (("none_0", "email_10"), 50)


def test_an_attribute_must_be_the_same_throughout_an_arm():
    with pytest.raises(LiftgateError, match="'age' varies within an arm"):
        init("--offers", "age")
    assert not Path("new").exists()


def test_inspect_notices_a_missing_header():
    assert "no header" not in command("inspect", "log.csv")
    customers().to_csv("log.csv", index=False, header=False)
    assert "no header" in command("inspect", "log.csv")


def test_a_covariate_with_equal_shares_does_not_outrank_a_treatment():
    rows = np.arange(600)
    columns = {"i_grp_addr_1": rows % 2, "anysecrecytreatment": np.sign(rows % 3), "y": rows % 5}
    pd.DataFrame(columns).to_csv("log.csv", index=False)
    assert "--treatment anysecrecytreatment " in command("inspect", "log.csv")


@pytest.mark.slow
def test_inspect_under_an_ascii_locale():
    customers().assign(city="Zürich").to_csv("log.csv", index=False)
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    shown = subprocess.check_output(["liftgate", "inspect", "log.csv"], env=os.environ | ascii_only)
    assert b"liftgate init" in shown
