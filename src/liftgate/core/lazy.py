"""Names that a package imports on first use, so that each command loads only what it needs."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def on_first_use(package: str, **modules: tuple[str, ...]) -> Callable[[str], Any]:
    """A module-level `__getattr__` that finds each name in the given module of `package`."""

    def find(name: str) -> Any:
        for module, names in modules.items():
            if name in names:
                return getattr(import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
