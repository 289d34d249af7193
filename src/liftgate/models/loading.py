"""From a stored description back to a model."""

import io
from typing import Any

import numpy as np

from liftgate.core.errors import StorageError
from liftgate.models.model import KINDS, Model


def load_model(description: dict[str, Any], files: dict[str, bytes]) -> Model:
    """The inverse of `Model.store`."""
    try:
        model: Model = _load(description, files)
    except (KeyError, TypeError, ValueError) as error:
        raise StorageError(
            f"The stored model is damaged, or was written by a newer liftgate ({error!r}). "
            "Restore it from a backup, or upgrade liftgate."
        ) from None
    return model


def _load(stored: Any, files: dict[str, bytes]) -> Any:
    match stored:
        case list():
            return tuple(_load(item, files) for item in stored)
        case {"kind": kind, **fields}:
            return KINDS[kind](**{str(key): _load(field, files) for key, field in fields.items()})
        case {"array": name}:
            return np.load(io.BytesIO(files[name]), allow_pickle=False)
        case {"bytes": name}:
            return files[name]
    return stored
