import shutil

import pytest

from tests.helpers import trial
from tests.pipeline.projects import Folder
from tests.serving.helpers import trained
from tests.warehouse.conftest import bucket, s3_server  # noqa: F401


@pytest.fixture(scope="session")
def tree():
    return trained()


@pytest.fixture(scope="session")
def promoted(tmp_path_factory):
    """Version 1 is the champion, and version 2 can be promoted by hand."""
    frame = trial().rename_axis("customer").reset_index().assign(sent_at="2024-03-04")
    folder = Folder.make(
        tmp_path_factory.mktemp("served"), frame, method="policy_tree", id="customer"
    )
    assert folder.run_stages()["promoted"]
    folder.set("train", params={"max_depth": 1})
    assert not folder.run_stages()["promoted"]
    return folder


@pytest.fixture
def folder(promoted, tmp_path):
    return Folder(shutil.copytree(promoted.root, tmp_path / "copy"))
