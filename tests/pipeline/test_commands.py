"""Commands as users type them, with sound and with damaged input."""

import json
import shutil
import subprocess
import sys
from importlib.metadata import version

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from liftgate.core.errors import LiftgateError, SettingsError
from liftgate.project.config import load_config
from liftgate.registry import Registry
from liftgate.stages.running import STAGES
from tests.helpers import trial
from tests.pipeline.projects import Folder, command

ROLES = ["--treatment", "arm", "--control", "none", "--outcome", "y", "--features", "x,z"]


@pytest.fixture(scope="module")
def ready(tmp_path_factory):
    folder = Folder.make(tmp_path_factory.mktemp("ready"), trial(3_000).round(2))
    folder.set("train", base="linear")
    assert folder.run_stages()["promoted"]
    return folder


def test_the_version_is_the_installed_one(tmp_path):
    assert command(tmp_path, "--version") == f"liftgate {version('liftgate')}\n"


def test_help_imports_nothing_heavy():
    heavy = {"numpy", "pandas", "pyarrow", "prefect", "dvc", "great_expectations", "evidently"}
    timed = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "liftgate", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "registry" in timed.stdout
    assert not {line.split("|")[-1].strip() for line in timed.stderr.splitlines()} & heavy


def test_init_never_overwrites_and_checks_before_it_writes(tmp_path):
    trial(100).to_csv(tmp_path / "log.csv", index=False)
    misspelt = command(tmp_path, "init", "new", "--data", "log.csv", *ROLES[:-1], "x,zz")
    assert "Did you mean 'z'" in str(misspelt)
    assert not (tmp_path / "new").exists()
    wordy = command(tmp_path, "init", "new", "--data", "log.csv", *ROLES, "--shares", "none=x")
    assert str(wordy).startswith("data.shares.none: Input should be a valid number")
    (tmp_path / ".gitignore").write_text("mine")
    shares = ("--shares", "none=0.2,a=0.4,b=0.4")
    assert "Made" in command(tmp_path, "init", ".", "--data", "log.csv", *ROLES, *shares)
    assert (tmp_path / ".gitignore").read_text().startswith("mine\n")
    assert load_config(tmp_path / "params.yaml").data.shares == {"none": 0.2, "a": 0.4, "b": 0.4}
    assert "never overwrites" in str(command(tmp_path, "init", ".", "--data", "log.csv", *ROLES))


@pytest.mark.parametrize(
    ("typed", "in_file"),
    [("No", "No"), ("0", "0"), ("0", "0.0"), ("None", "None"), ("null", "null")],
)
def test_control_is_matched_however_yaml_reads_it(tmp_path, typed, in_file):
    folder = Folder.make(tmp_path, trial(1_500), method="best_arm")
    trial(1_500).replace({"none": in_file}).to_csv(folder.log, index=False)
    params = folder.project.params
    params.write_text(params.read_text().replace("control: none", f"control: {typed}"))
    folder.run_stages()
    assert next(iter(folder.report("validation")["arms"])) in (in_file, typed)


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("polcy: {}", "Did you mean 'policy'"),
        ("monitor: {foler: a}", "monitor: unknown key 'foler'. Did you mean 'folder'"),
        ("data: {}", "duplicate key"),
        ("compare: {folds: 1}", "compare.folds: Input should be greater"),
    ],
)
def test_a_fault_in_params_is_named(ready, tmp_path, addition, message):
    (tmp_path / "params.yaml").write_text(ready.project.params.read_text() + addition)
    with pytest.raises(SettingsError, match=message):
        load_config(tmp_path / "params.yaml")


def test_registry_commands_and_scoring_a_chosen_version(ready, tmp_path):
    folder = Folder(shutil.copytree(ready.root, tmp_path / "copy"))
    folder.set("train", method="best_arm")
    folder.run_stages()
    command(folder.root, "registry", "promote", 2, "--reason", "legal [asked]")
    listed = command(folder.root, "registry", "list")
    assert "legal [asked]" in listed
    assert "measured on different rows" in listed
    shown = json.loads(command(folder.root, "registry", "show"))
    assert (shown["version"], len(shown["lineage"]["git_commit"])) == (2, 40)
    assert "Version 1 is the champion again" in command(folder.root, "registry", "rollback")
    command(folder.root, "score", folder.log, "-o", "out.parquet", "--version", 2)
    assert set(pd.read_parquet(folder.root / "out.parquet").policy_version) == {2}
    assert "no version 9" in str(
        command(folder.root, "score", folder.log, "-o", "a", "--version", 9)
    )


@pytest.mark.slow
def test_compare_writes_its_table_and_chart(ready, prefect_server):
    ready.set("compare", folds=3, sizes=[0.5, 1])
    assert "policy_tree" in ready.call("liftgate", "compare", env=prefect_server)
    table = pd.read_csv(ready.root / "reports" / "comparison.csv")
    assert set(table.family) == {"outcome", "effect", "assignment", "baseline"}
    assert len(table) == 8
    assert ((table.low <= table.gain) & (table.gain <= table.high)).all()
    assert (ready.root / "reports" / "comparison.html").exists()


JUNK = st.sampled_from([b"", b"\x00", b'"', b",", b"\n", b"\xff\xfe", b"1e999", b";", b"=x", b"-"])
EDITS = st.lists(st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 9, 10**6]), JUNK), max_size=3)
ODD_VALUES = st.sampled_from(
    [None, "", "x", "y", "arm", -1, 0, 0.001, 0.999, 1e300, True, [], ["x"], [[]], {}, {"a": 1}]
)
FUZZED = settings(
    max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)


def damaged(content, edits):
    for where, removed, junk in edits:
        start = int(where**3 * len(content))
        content = content[:start] + junk + content[start + removed :]
    return content


def run_until_refused(folder):
    for stage in STAGES:
        if isinstance(command(folder.root, "stage", stage), LiftgateError):
            assert folder.report("decision")["status"] == "failed"
            break
    assert folder.report("decision")["status"] != "unfinished"
    assert not list(folder.root.rglob(".draft*"))
    Registry(folder.project.registry).version().verify()


@pytest.mark.slow
@FUZZED
@given(edits=EDITS, suffix=st.sampled_from(["csv", "csv", "parquet", "csv.gz", "jsonl"]))
def test_damaged_files_give_no_traceback_and_no_partial_output(
    ready, tmp_path_factory, edits, suffix
):
    folder = Folder(shutil.copytree(ready.root, tmp_path_factory.mktemp("damaged") / "copy"))
    path, frame = folder.root / f"log.{suffix}", trial(900).round(2)
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        (frame.to_parquet if suffix == "parquet" else frame.to_csv)(path, index=False)
    path.write_bytes(damaged(path.read_bytes(), edits))
    scored = command(folder.root, "score", path, "-o", "out.csv")
    assert (folder.root / "out.csv").exists() != isinstance(scored, LiftgateError)
    watched = command(folder.root, "monitor", path)
    assert (folder.root / "reports/health.json").exists() != isinstance(watched, LiftgateError)
    folder.set("data", path=path.name)
    run_until_refused(folder)


@pytest.mark.slow
@settings(FUZZED, max_examples=90)
@given(choice=st.data(), value=ODD_VALUES, edits=EDITS)
def test_damaged_settings_give_no_traceback(ready, tmp_path_factory, choice, value, edits):
    folder = Folder(shutil.copytree(ready.root, tmp_path_factory.mktemp("damaged") / "copy"))
    params = folder.project.params
    keys = [(section, key) for section, given in YAML().load(params).items() for key in given]
    section, key = choice.draw(st.sampled_from(keys))
    folder.set(section, **{key: value})
    params.write_bytes(damaged(params.read_bytes(), edits[2:]))
    run_until_refused(folder)


@pytest.mark.slow
def test_awkward_names_are_ordinary_from_init_to_monitor(tmp_path):
    names = {"x": 'a "b"', "z": "年齢", "arm": "select", "y": "count"}
    frame = trial(3_000).assign(tau=1.5).rename(columns=names).replace({"a": "${a} </script>"})
    frame.to_csv(tmp_path / "log.csv", index=False)
    roles = ["--treatment", "select", "--control", "none", "--outcome", "count"]
    command(tmp_path, "init", "it", "--data", "log.csv", *roles, "--features", 'a "b",年齢,tau')
    folder = Folder(tmp_path / "it")
    folder.set("policy", costs={"${a} </script>": 0.01})
    assert "Promoted" in folder.call("dvc", "repro")
    command(folder.root, "score", "../log.csv", "-o", "out.csv")
    assert "${a} </script>" in set(pd.read_csv(folder.root / "out.csv").assigned_arm)
    assert "log.csv: ok" in command(folder.root, "monitor", "../log.csv")
