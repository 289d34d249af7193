import pytest

from tests.warehouse.conftest import bucket, minio_bucket, minio_server, s3_server  # noqa: F401


@pytest.fixture(params=["folder", pytest.param("minio", marks=pytest.mark.slow)])
def url(request, tmp_path):
    """An empty place for a registry."""
    if request.param == "folder":
        return str(tmp_path / "shared")
    return f"{request.getfixturevalue('minio_bucket')}/shop"
