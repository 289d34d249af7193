"""From a model's scores to people's arms.

- Prices and limits: `settings`, applied to given arms by `economics`, give each person's `offers`.
- The policy: `priced_model` is a model with its economics, and `policy` is what users see of it.
  `deployment` is a version of one under today's settings. `rationing` keeps its limits on a log.
- Deciding: `people` are read, less those whom `contacts` bars, and are decided as a `batch` or
  each `single`. `explanation` says why.
"""

from liftgate.allocation.exploring import Explore
from liftgate.decision.deployment import Deployment
from liftgate.decision.economics import Economics
from liftgate.decision.offers import Prices
from liftgate.decision.policy import Policy
from liftgate.decision.priced_model import PricedModel
from liftgate.decision.rationing import Allocation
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
    "PricedModel",
    "Prices",
]
