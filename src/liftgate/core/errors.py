"""Errors that a user can act on. The command line prints them without a traceback."""

import os
import traceback
from collections.abc import Iterable
from difflib import get_close_matches


class LiftgateError(ValueError):
    """The message names the cause and the fix, and may go into any file, page or notice.

    What it is about may be somebody's data. That travels in `private`, for the terminal alone.
    """

    def __init__(self, message: str, *, private: str | None = None) -> None:
        super().__init__(message)
        self.private = private

    def for_terminal(self) -> str:
        return str(self) if self.private is None else f"{self}\n{self.private}"


class SettingsError(LiftgateError):
    """A setting is unknown, out of range, or does not fit the data."""


class DataError(LiftgateError):
    """A file or frame cannot be read as the settings describe it."""


class NotEstimableError(LiftgateError):
    """The data cannot answer the question; the message gives the counts."""


class ValidationFailedError(LiftgateError):
    """The experiment was read, and a check of it failed."""


class StorageError(LiftgateError):
    """Something liftgate stored is missing, damaged or of an unknown format."""


class TransientError(LiftgateError):
    """Nothing is wrong with the data or the settings, and trying again may work."""


class ShownError(LiftgateError):
    """The public text of an error that the terminal has already shown in full."""


class ShownTransientError(ShownError, TransientError):
    """The same, where trying again may work."""


def is_transient(error: object) -> bool:
    """Whether trying again, with nothing changed, might succeed."""
    return isinstance(error, TransientError) or not isinstance(error, LiftgateError)


def public_message(error: BaseException) -> str:
    """What a file, page or notice may say of any error. A library's own text may quote a row."""
    if isinstance(error, LiftgateError):
        return str(error)
    if isinstance(error, OSError) and error.errno:
        paths = " and ".join(str(path) for path in (error.filename, error.filename2) if path)
        return f"{os.strerror(error.errno)}{': ' * bool(paths)}{paths}."
    return f"An unexpected {type(error).__name__} stopped the work. The terminal shows its details."


def terminal_message(error: BaseException) -> str:
    if isinstance(error, LiftgateError):
        return f"Error: {error.for_terminal()}"
    if isinstance(error, OSError):
        return f"Error: {error}"
    return "".join(traceback.format_exception(error)).rstrip()


def suggest(name: str, choices: Iterable[str], most: int = 12) -> str:
    """A sentence that offers the nearest choice, or lists the choices when none is near."""
    known = list(choices)
    if nearest := get_close_matches(name, known, n=1):
        return f"Did you mean {nearest[0]!r}?"
    listed = ", ".join(repr(choice) for choice in known[:most])
    return f"Choose from {listed}{', …' if len(known) > most else '.'}"
