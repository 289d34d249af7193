"""Turn an A/B test log into a targeting policy: who gets which treatment, and what that earns."""

import os
from typing import TYPE_CHECKING

from liftgate.core.lazy import on_first_use

if TYPE_CHECKING:
    from liftgate.analysis.estimator import UpliftEstimator
    from liftgate.core.errors import LiftgateError
    from liftgate.core.estimate import Estimate
    from liftgate.decision.policy import Policy
    from liftgate.evaluation import autoc, auuc, evaluate, scikit_uplift_auuc, scikit_uplift_qini
    from liftgate.experiment import Experiment
    from liftgate.export import to_sql
    from liftgate.learners import fit
    from liftgate.promotion import learn, plan
    from liftgate.validation import validate

__all__ = [
    "Estimate",
    "Experiment",
    "LiftgateError",
    "Policy",
    "UpliftEstimator",
    "autoc",
    "auuc",
    "evaluate",
    "fit",
    "learn",
    "plan",
    "scikit_uplift_auuc",
    "scikit_uplift_qini",
    "to_sql",
    "validate",
]

# Set before any of these libraries is imported, and inherited by every process we start.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("DVC_NO_ANALYTICS", "1")

__getattr__ = on_first_use(
    __name__,
    analysis=("UpliftEstimator",),
    core=("Estimate", "LiftgateError"),
    evaluation=("autoc", "auuc", "evaluate", "scikit_uplift_auuc", "scikit_uplift_qini"),
    experiment=("Experiment",),
    export=("to_sql",),
    learners=("fit",),
    promotion=("learn", "plan"),
    validation=("validate",),
    decision=("Policy",),
)


def __dir__() -> list[str]:
    return __all__
