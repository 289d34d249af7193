"""From an export to a project: `liftgate inspect` and `liftgate init`."""

from typing import TYPE_CHECKING

from liftgate.core.lazy import on_first_use

if TYPE_CHECKING:
    from liftgate.scaffold.creation import create_project

__all__ = ["create_project"]

__getattr__ = on_first_use(__name__, creation=("create_project",))
