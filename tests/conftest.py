import os
from pathlib import Path

import pytest

import liftgate  # noqa: F401  (switches off the libraries' telemetry before any is imported)

PUBLIC_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def skip_outside_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public experiments, which is not part of the repository."""
    if not PUBLIC_DATA.is_dir():
        skip_outside_ci(f"the public experiments are not in {PUBLIC_DATA}")
    return PUBLIC_DATA
