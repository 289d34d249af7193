"""`score` and `explain` in a project."""

import pandas as pd
import pytest

from tests.helpers import trial
from tests.pipeline.projects import Folder, command

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = Folder.make(
        tmp_path_factory.mktemp("scoring"), trial().rename_axis("id").reset_index(), id="id"
    )
    folder.set("train", base="linear")
    assert folder.run_stages()["promoted"]
    people = trial(500, seed=1)[["x", "z"]].assign(id=[f"c{number}" for number in range(500)])
    people.to_csv(folder.root / "people.csv", index=False)
    return folder


def test_todays_arms_and_limits_apply_and_explain_agrees(folder):
    folder.set("data", arms=["none", "a"])
    folder.set("policy", capacity={"a": 50}, list_size=500)
    summary = command(folder.root, "score", "people.csv", "-o", "scored.csv")
    scored = pd.read_csv(folder.root / "scored.csv")
    assert scored.assigned_arm.value_counts().to_dict() == {"none": 450, "a": 50}
    assert "Nobody gets 'b'" in summary
    assert "applied: policy.capacity, policy.list_size" in summary
    keen = scored[scored.uplift_a > scored.uplift_b.clip(lower=0)]
    given, passed_over = (keen[keen.assigned_arm == arm].iloc[0] for arm in ("a", "none"))
    assert "Gets 'a'" in command(folder.root, "explain", "people.csv", "--id", given.id)
    why = command(folder.root, "explain", "scored.csv", "--row", passed_over.name + 1)
    assert "Gets 'none'" in why
    assert "policy.capacity.a is used up" in why
    assert f"{passed_over.uplift_a:.4g}" in why.split("(this person)")[1]
    assert "has that id" in str(command(folder.root, "explain", "people.csv", "--id", "c999"))


@pytest.mark.parametrize(
    "target",
    [
        "data/raw/log.csv",
        "data/snapshot/files/log.csv",
        "registry/versions/1/scored.csv",
        "models/scored.csv",
        "data/../reports/comparison.csv",
        "link/scored.csv",
    ],
)
def test_the_projects_own_folders_are_never_written(folder, target):
    if target.startswith("link"):
        (folder.root / "link").symlink_to("registry")
    before = folder.files("data") | folder.files("registry")
    assert "elsewhere" in str(command(folder.root, "score", "people.csv", "-o", target))
    assert folder.files("data") | folder.files("registry") == before
