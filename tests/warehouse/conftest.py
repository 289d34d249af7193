import shutil

import pytest

from tests.conftest import skip_outside_ci
from tests.warehouse import servers


@pytest.fixture(scope="session")
def postgresql_server():
    if servers.postgresql_programs() is None:
        skip_outside_ci("PostgreSQL's server is not installed")
    with servers.postgresql() as url:
        yield url


@pytest.fixture
def postgresql(postgresql_server, monkeypatch):
    """An empty database, which LIFTGATE_DATABASE_URL names."""
    monkeypatch.setenv("LIFTGATE_DATABASE_URL", postgresql_server)
    servers.sql("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")


@pytest.fixture
def sqlite(tmp_path, monkeypatch):
    (tmp_path / "the crm.db").touch()
    monkeypatch.setenv("LIFTGATE_DATABASE_URL", f"sqlite:///{tmp_path}/the crm.db")


@pytest.fixture
def duckdb(tmp_path, monkeypatch):
    import duckdb

    duckdb.connect(tmp_path / "crm.duckdb").close()
    monkeypatch.setenv("LIFTGATE_DATABASE_URL", f"duckdb:///{tmp_path}/crm.duckdb")


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgresql", marks=pytest.mark.slow)])
def database(request):
    request.getfixturevalue(request.param)
    return request.param


@pytest.fixture(scope="session")
def s3_server():
    with servers.s3() as environment:
        yield environment


@pytest.fixture(scope="session")
def minio_server():
    if shutil.which("minio") is None:
        skip_outside_ci("minio is not on PATH")
    with servers.minio() as environment:
        yield environment


@pytest.fixture
def minio_bucket(minio_server, monkeypatch):
    return servers.new_bucket(minio_server, monkeypatch)


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The address of an empty bucket."""
    return servers.new_bucket(s3_server, monkeypatch)
