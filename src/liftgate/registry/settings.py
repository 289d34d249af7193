"""The `registry:` section of params.yaml."""

from urllib.parse import urlsplit

from pydantic import field_validator

from liftgate.core.settings import Settings

# Their fsspec drivers turn `mode="create"` into a conditional write; others only look first.
OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss")


class RegistrySettings(Settings):
    # A folder or an object store; by default the project's registry/.
    url: str | None = None

    @field_validator("url")
    @classmethod
    def _can_refuse_a_second_writer(cls, url: str | None) -> str | None:
        if url is None or "://" not in url:
            return url or None
        address = urlsplit(url)
        if address.password or address.query:
            raise ValueError("git keeps this file, so give the credentials in the environment.")
        if address.scheme not in ("file", *OBJECT_STORES):
            raise ValueError(
                f"{address.scheme}:// has no conditional writes, so two machines could both win. "
                "Name a folder, or an address that starts with s3://, gs:// or az://."
            )
        return url.removeprefix("file://")
