"""Immutable versions, the champion, and every decision about them."""

from liftgate.registry.history import Event, GateCheck, History, Rollout, Verdict
from liftgate.registry.registry import PartedError, Registry
from liftgate.registry.versions import Version

__all__ = [
    "Event",
    "GateCheck",
    "History",
    "PartedError",
    "Registry",
    "Rollout",
    "Verdict",
    "Version",
]
