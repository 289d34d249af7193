from pathlib import Path

import pytest

import liftgate  # noqa: F401  (switches off the libraries' telemetry before any is imported)

PUBLIC_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def public_data():
    """The folder of public experiments, which is not part of the repository."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip(f"the public experiments are not in {PUBLIC_DATA}")
    return PUBLIC_DATA
