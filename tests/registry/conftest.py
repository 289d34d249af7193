import pytest

from tests.warehouse.conftest import bucket, minio_bucket, minio_server, s3_server  # noqa: F401

SERVERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("bucket", "minio_bucket")]


@pytest.fixture(params=["folder", *SERVERS])
def url(request, tmp_path):
    """An empty place for a registry: a folder, moto's S3 and MinIO."""
    if request.param == "folder":
        return str(tmp_path / "shared")
    return f"{request.getfixturevalue(request.param)}/shop"
