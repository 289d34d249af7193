"""The default method: a cross-fitted blend of effect models, around each arm's average effect."""

from liftgate.learners.auto.ensemble import fit_auto

__all__ = ["fit_auto"]
