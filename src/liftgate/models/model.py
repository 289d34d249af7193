"""What every model can do, and how the pieces it is made of are stored."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from liftgate.core.arrays import Features, Floats
from liftgate.core.errors import SettingsError
from liftgate.models.expressions import Value

# Every kind of predictor, by the name under which it is stored.
KINDS: dict[str, type["Predictor"]] = {}


@runtime_checkable
class Model(Protocol):
    @property
    def ranks_only(self) -> bool:
        """False if scores are effects over control in outcome units; True if they only rank."""
        ...

    def predict(self, features: Features) -> Floats:
        """Scores, rows × arms. Control's column is 0; higher means a larger effect."""
        ...

    def describe(self, features: Sequence[Value]) -> list[Value]:
        """The same scores for one row, as SQL."""
        ...

    def store(self, files: dict[str, bytes]) -> dict[str, Any]:
        """A JSON description, with anything bulky added to `files` by name. Never a pickle."""
        ...


@dataclass(frozen=True, eq=False)
class Predictor(ABC):
    """A piece of a model. Its fields are its stored form, so renaming one changes the format.

    They hold JSON values, tuples, arrays, bytes and other predictors.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        KINDS[cls.kind] = cls

    @abstractmethod
    def predict(self, features: Features) -> Floats:
        """Rows × outputs. A row's result does not depend on the other rows."""

    def describe(self, features: Sequence[Value]) -> list[Value]:
        """`predict` for one row, as an SQL expression for each output."""
        raise SettingsError(
            "This policy holds a model from another library, which cannot be written as SQL. Train "
            "with a built-in method and base, or use `liftgate score --table`."
        )

    def store(self, files: dict[str, bytes]) -> dict[str, Any]:
        stored = {field.name: _store(getattr(self, field.name), files) for field in fields(self)}
        return {"kind": self.kind, **stored}


def _store(value: object, files: dict[str, bytes]) -> object:
    if isinstance(value, Predictor | Model):
        return value.store(files)
    if isinstance(value, tuple):
        return [_store(item, files) for item in value]
    if isinstance(value, np.ndarray):
        buffer = io.BytesIO()
        np.save(buffer, np.array(value, order="C"), allow_pickle=False)
        return {"array": _add(buffer.getvalue(), "npy", files)}
    if isinstance(value, bytes):
        return {"bytes": _add(value, "model", files)}
    return value


def _add(content: bytes, suffix: str, files: dict[str, bytes]) -> str:
    name = f"part-{len(files):04d}.{suffix}"
    files[name] = content
    return name


@dataclass(frozen=True)
class Constant(Predictor):
    """The same outputs for everybody. With control's 0 first, it is a `Model`."""

    kind = "constant"
    effects: tuple[float, ...]
    ranks_only: bool = False

    def predict(self, features: Features) -> Floats:
        return np.tile(np.array(self.effects, dtype=np.float64), (len(features), 1))

    def describe(self, features: Sequence[Value]) -> list[Value]:
        return list(self.effects)


def rows_per_block(width: int) -> int:
    """Few enough for `width` numbers a row to stay near the CPU's cache."""
    return max(256, 2**17 // max(width, 1))
