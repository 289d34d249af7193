"""The pipeline under the real DVC and Prefect, with a remote on a real S3-compatible server."""

import json
import shutil

import boto3
import httpx
import pytest

from liftgate.project.dvc import last_outputs
from tests.helpers import trial
from tests.pipeline.projects import Folder, command
from tests.warehouse.conftest import bucket, s3_server  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    folder = Folder.make(tmp_path_factory.mktemp("reproduced"), method="auto")
    # Only these five keys are required.
    folder.project.params.write_text(
        "data: {path: data/raw/log.csv, treatment: arm, control: none, outcome: y,"
        " features: [x, z]}"
    )
    folder.call("dvc", "repro")
    folder.commit()
    return folder


@pytest.fixture
def folder(reproduced, tmp_path):
    return Folder(shutil.copytree(reproduced.root, tmp_path / "a copy"))


def stages_run(output):
    return [line.split()[-1] for line in output.splitlines() if line.startswith("> liftgate")]


def test_the_flow_gives_the_same_bytes_and_publishes_them(reproduced, tmp_path, prefect_server):
    folder = Folder.make(tmp_path, method="auto")
    output = folder.call("liftgate", "run", env=prefect_server)
    assert "Promoted. Version 1 is now the champion." in output
    assert folder.files("models") == reproduced.files("models")
    assert folder.report("metrics") == reproduced.report("metrics")
    api = prefect_server["PREFECT_API_URL"]
    artifacts = {a["key"]: a["data"] for a in httpx.post(f"{api}/artifacts/latest/filter").json()}
    gain = json.loads(artifacts["liftgate-metrics"])[0]
    assert gain["value"] == folder.report("metrics")["gain_over_control"]["value"]
    assert {"liftgate-decision", "liftgate-uplift-curve", "liftgate-deciles"} <= artifacts.keys()


def test_only_what_changed_runs_again(reproduced):
    history = reproduced.files("registry")
    assert stages_run(reproduced.call("dvc", "repro")) == ["prepare", "promote"]
    reproduced.set("monitor", retrain_on_alert=False)
    assert stages_run(reproduced.call("dvc", "repro")) == ["prepare", "promote"]
    assert reproduced.files("registry") == history
    assert not reproduced.report("decision")["promoted"]
    assert "data/raw" not in reproduced.call("git", "ls-files")


def test_an_experiment_never_promotes_and_shows_in_diffs_and_plots(folder):
    shutil.rmtree(folder.project.registry)
    output = folder.call("dvc", "exp", "run", "--set-param", "+policy.max_share=0.2")
    assert "validate" not in stages_run(output)
    assert folder.report("decision")["status"] == "experiment"
    assert not folder.project.registry.exists()
    assert "gain_over_control.value" in folder.call("dvc", "metrics", "diff")
    folder.call("dvc", "plots", "show")
    assert "share_treated" in (folder.root / "dvc_plots" / "index.html").read_text()
    tracked = folder.call("git", "log", "--all", "--name-only", "--format=")
    assert "data/cells" not in tracked


def test_gc_takes_no_input_and_a_clone_rebuilds_an_old_version(folder, bucket, tmp_path):  # noqa: F811
    trial(3_000, seed=5).to_csv(folder.log, index=False)
    folder.set("train", method="two_model", base="sklearn.tree.DecisionTreeRegressor")
    folder.call("dvc", "repro")
    folder.call("dvc", "gc", "--workspace", "--force")
    folder.call("dvc", "remote", "add", "--default", "storage", f"{bucket}/dvc")
    assert "Pushed" in command(folder.root, "registry", "push")
    folder.call("dvc", "gc", "--workspace", "--cloud", "--force")

    clone = folder.clone(tmp_path / "clone")
    for number in (1, 2):
        command(clone.root, "registry", "rebuild", number, "--output", f"rebuilt {number}")
        assert clone.files(f"rebuilt {number}") == folder.files(
            f"registry/versions/{number}/policy"
        )
    clone.call("dvc", "pull")
    shutil.rmtree(clone.root / "models")
    assert "train" in stages_run(clone.call("dvc", "repro", "--force"))
    # The rest of the candidate says which rows the registry knew, and it now knows version 2's.
    for part in ("trained", "candidate/policy", "candidate/steps", "candidate/reference"):
        assert clone.files(f"models/{part}") == folder.files(f"models/{part}") != {}
    assert clone.report("metrics") == folder.report("metrics")
    assert clone.registry.history() == folder.registry.history()


def test_a_push_names_the_versions_whose_input_is_gone(folder, tmp_path):
    folder.call("dvc", "remote", "add", "--default", "storage", tmp_path / "storage")
    shutil.rmtree(folder.root / ".dvc" / "cache")
    assert "input of version 1 is in neither" in str(command(folder.root, "registry", "push"))
    assert "registry push" in str(command(folder.root, "registry", "rebuild", "-o", "rebuilt"))


def test_a_versioned_bucket_serves_as_the_remote(folder, bucket, s3_server, tmp_path):  # noqa: F811
    boto3.client("s3", endpoint_url=s3_server["AWS_ENDPOINT_URL"]).put_bucket_versioning(
        Bucket=bucket.removeprefix("s3://"), VersioningConfiguration={"Status": "Enabled"}
    )
    folder.call("dvc", "remote", "add", "--default", "storage", f"{bucket}/dvc")
    folder.call("dvc", "remote", "modify", "storage", "version_aware", "true")
    assert "Pushed" in command(folder.root, "registry", "push")
    assert "md5" not in last_outputs(folder.project)["data/snapshot"]
    folder.set("train", method="best_arm")
    folder.run_stages()
    inputs = [version.lineage["dvc"]["input"] for version in folder.registry.versions()]
    assert inputs == [inputs[0]] * 2
    clone = folder.clone(tmp_path / "clone")
    assert "Pushed" in command(folder.root, "registry", "push")
    assert "byte for byte" in command(clone.root, "registry", "rebuild", 2, "-o", "rebuilt")
