import json
import subprocess
import sys

import pytest

import liftgate
from liftgate.core.errors import StorageError
from tests.helpers import experiment_of, trial


@pytest.fixture(scope="module")
def policy():
    limits = {"costs": {"a": 0.1, "b": 0.2}, "budget": 0.03, "max_share": 0.3}
    return liftgate.fit(experiment_of(trial()), method="two_model", **limits)


def test_a_saved_policy_assigns_the_same_without_the_pipeline_libraries(policy, tmp_path):
    policy.save(tmp_path / "policy")
    trial(500, seed=1).to_parquet(tmp_path / "batch.parquet")
    program = """
import json, sys, liftgate, pandas
arms = liftgate.Policy.load("policy").assign(pandas.read_parquet("batch.parquet")).tolist()
heavy = {"prefect", "dvc", "great_expectations", "evidently"} & set(sys.modules)
print(json.dumps([arms, sorted(heavy)]))
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert json.loads(output) == [policy.assign(trial(500, seed=1)).tolist(), []]


def test_damage_to_any_file_is_refused(policy, tmp_path):
    policy.save(tmp_path)
    for path in tmp_path.iterdir():
        whole = path.read_bytes()
        path.write_bytes(whole.replace(b"0.2", b"0.3") if path.suffix == ".json" else whole[:-1])
        with pytest.raises(StorageError, match="checksum"):
            liftgate.Policy.load(tmp_path)
        path.write_bytes(whole)


def test_a_newer_format_asks_for_an_upgrade(policy, tmp_path):
    policy.save(tmp_path)
    manifest = tmp_path / "policy.json"
    manifest.write_text(manifest.read_text().replace('"format": 4', '"format": 5', 1))
    with pytest.raises(StorageError, match="Upgrade liftgate"):
        liftgate.Policy.load(tmp_path)


def test_a_policy_shows_what_the_manual_documents(policy):
    assert {name for name in dir(policy) if not name.startswith("_")} == {
        *("arms", "outcome", "method", "columns", "details", "personalised", "best_arm"),
        *("score", "intervals", "assign", "assign_one", "explain", "save", "load", "priced_model"),
    }
