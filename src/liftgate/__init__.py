"""Turn an A/B test log into a targeting policy: who gets which treatment, and what that earns."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from liftgate.errors import LiftgateError
    from liftgate.estimate import Estimate
    from liftgate.evaluation import autoc, auuc, evaluate, scikit_uplift_auuc, scikit_uplift_qini
    from liftgate.experiment import Experiment
    from liftgate.learners import fit
    from liftgate.policy import Policy
    from liftgate.validation import validate

__all__ = [
    "Estimate",
    "Experiment",
    "LiftgateError",
    "Policy",
    "autoc",
    "auuc",
    "evaluate",
    "fit",
    "scikit_uplift_auuc",
    "scikit_uplift_qini",
    "validate",
]

# Set before any of these libraries is imported, and inherited by every process we start.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("DVC_NO_ANALYTICS", "1")

_HOMES = {
    "Estimate": "estimate",
    "Experiment": "experiment",
    "LiftgateError": "errors",
    "Policy": "policy",
    "autoc": "evaluation",
    "auuc": "evaluation",
    "evaluate": "evaluation",
    "fit": "learners",
    "scikit_uplift_auuc": "evaluation",
    "scikit_uplift_qini": "evaluation",
    "validate": "validation",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `liftgate --help` and scoring load only what they need.
    if name not in _HOMES:
        raise AttributeError(f"module 'liftgate' has no attribute {name!r}")
    return getattr(import_module(f"liftgate.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
