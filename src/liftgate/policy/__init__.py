"""From scores to decisions."""

from liftgate.policy.economics import Economics, PolicySettings
from liftgate.policy.policy import Allocation, Calibration, Policy

__all__ = ["Allocation", "Calibration", "Economics", "Policy", "PolicySettings"]
