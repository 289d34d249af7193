"""A policy as SQL, so that people are scored where their data lives."""

from liftgate.export.policy import to_sql

__all__ = ["to_sql"]
