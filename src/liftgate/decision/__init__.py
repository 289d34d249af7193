"""From scores to decisions."""

from liftgate.decision.deployment import Deployment
from liftgate.decision.economics import Economics
from liftgate.decision.exploring import Explore
from liftgate.decision.offers import Prices
from liftgate.decision.policy import Policy
from liftgate.decision.priced_model import Allocation
from liftgate.decision.settings import Guardrail, PolicySettings
from liftgate.decision.side_models import Calibration

__all__ = [
    "Allocation",
    "Calibration",
    "Deployment",
    "Economics",
    "Explore",
    "Guardrail",
    "Policy",
    "PolicySettings",
    "Prices",
]
