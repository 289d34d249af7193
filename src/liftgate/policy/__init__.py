"""From scores to decisions."""

from liftgate.policy.economics import Economics, PolicySettings
from liftgate.policy.policy import Calibration, Policy

__all__ = ["Calibration", "Economics", "Policy", "PolicySettings"]
