"""What every model can do."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from liftgate.arrays import Features, Floats


class Model(Protocol):
    @property
    def ranks_only(self) -> bool:
        """False if scores are effects over control in outcome units; True if they only rank."""
        ...

    def predict(self, features: Features) -> Floats:
        """Scores, rows × arms. Control's column is 0; higher means a larger effect."""
        ...

    def store(self, files: dict[str, bytes]) -> dict[str, Any]:
        """A JSON description, with anything bulky added to `files` by name. Never a pickle."""
        ...


@dataclass(frozen=True)
class Constant:
    """The same effects for everybody."""

    effects: tuple[float, ...]
    ranks_only: bool = False

    def predict(self, features: Features) -> Floats:
        return np.tile(np.array(self.effects, dtype=np.float64), (len(features), 1))

    def store(self, files: dict[str, bytes]) -> dict[str, Any]:
        return {"kind": "constant", "effects": self.effects}


def load_model(description: dict[str, Any], files: dict[str, bytes]) -> Model:
    """The inverse of `Model.store`."""
    return Constant(tuple(description["effects"]))
