"""From scores to decisions."""

from liftgate.decision.deployment import Deployment
from liftgate.decision.economics import Economics
from liftgate.decision.exploring import Explore
from liftgate.decision.offers import Prices
from liftgate.decision.priced_model import Allocation, PricedModel
from liftgate.decision.settings import Guardrail, PolicySettings
from liftgate.decision.side_models import Calibration

# The earlier name of `PricedModel`, until every module has moved to that one.
Policy = PricedModel

__all__ = [
    "Allocation",
    "Calibration",
    "Deployment",
    "Economics",
    "Explore",
    "Guardrail",
    "Policy",
    "PolicySettings",
    "PricedModel",
    "Prices",
]
