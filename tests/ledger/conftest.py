import shutil
from dataclasses import replace

import pytest

from tests.ledger.shop import Shop
from tests.monitoring.conftest import folder, random, trained  # noqa: F401


@pytest.fixture(scope="session")
def first_shop(tmp_path_factory):
    return Shop.with_lists(tmp_path_factory.mktemp("shop"))


@pytest.fixture
def shop(first_shop, tmp_path):
    """A first experiment and three weekly lists, none of whose outcomes has been joined yet."""
    return replace(first_shop, root=shutil.copytree(first_shop.root, tmp_path / "my [shop]"))
