"""The pipeline under the real DVC and Prefect, with a remote on a real S3-compatible server."""

import json
import shutil

import boto3
import httpx
import pytest
from moto.server import ThreadedMotoServer

from tests.helpers import trial
from tests.pipeline.projects import Folder


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    folder = Folder.make(tmp_path_factory.mktemp("reproduced"), method="auto")
    # Only these five keys are required.
    folder.project.params.write_text(
        "data: {path: data/raw/log.csv, treatment: arm, control: none, outcome: y,"
        " features: [x, z]}"
    )
    folder.call("dvc", "repro")
    commit(folder)
    return folder


@pytest.fixture
def folder(reproduced, tmp_path):
    return Folder(shutil.copytree(reproduced.root, tmp_path / "a copy"))


def commit(folder):
    folder.call("git", "add", ".")
    folder.call("git", "-c", "user.name=a", "-c", "user.email=a@localhost", "commit", "-m", "Run")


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
    reproduced.set("promote", margin=0.001)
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


@pytest.fixture
def bucket(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    boto3.client("s3", endpoint_url=address).create_bucket(Bucket="experiments")
    yield address
    server.stop()


def test_a_second_clone_rebuilds_todays_policy_and_an_older_one(folder, bucket, tmp_path):
    trial(seed=5).to_csv(folder.log, index=False)
    folder.call("dvc", "repro")
    folder.call("dvc", "remote", "add", "--default", "storage", "s3://experiments/liftgate")
    folder.call("dvc", "remote", "modify", "storage", "endpointurl", bucket)
    folder.call("liftgate", "registry", "push")
    commit(folder)
    folder.call("git", "clone", ".", tmp_path / "clone")

    clone = Folder(tmp_path / "clone")
    clone.call("dvc", "pull")
    shutil.rmtree(clone.root / "models")
    assert "train" in stages_run(clone.call("dvc", "repro", "--force"))
    assert clone.files("models") == folder.files("models")

    shutil.rmtree(clone.project.registry)
    shutil.copytree(folder.project.registry, clone.project.registry)
    clone.call("liftgate", "registry", "rebuild", "1", "--output", "rebuilt")
    assert clone.files("rebuilt") == folder.files("registry/versions/1/policy")
    assert clone.files("rebuilt") != clone.files("models/candidate/policy")
