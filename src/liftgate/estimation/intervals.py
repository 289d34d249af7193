"""Differences between two ways of assigning arms, with intervals that hold for rare outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from liftgate.core.estimate import Z_95, Estimate

# From here on, Student's t is the normal distribution to three digits.
MANY_DEGREES = 2_000
# Further out, its quantiles overflow.
_FAINTEST_TAIL = 1e-30


@dataclass(frozen=True)
class Contrast:
    """A difference per person, with all that its interval needs.

    A small arm that happens to hold few buyers shows both a low mean and a low variance, so its
    own standard error overstates the evidence. `pooled_error` takes the variance from all arms, as
    is right where they do not differ.
    """

    value: float
    standard_error: float
    pooled_error: float
    # What `value` would be if the arms had no effect: minus the difference in cost.
    without_effect: float = 0.0
    # Of Student's t, where the errors rest on few people or clusters.
    degrees_of_freedom: float | None = None
    # How the variance grows with the true value, as a mean's does where few people buy.
    skew: float = 0.0
    # What a heavy tail that the rows barely show may add to that.
    tail: float = 0.0

    @classmethod
    def average(cls, parts: Sequence["Contrast"], weights: Sequence[float]) -> "Contrast":
        """The weighted mean of contrasts whose errors are uncorrelated."""
        share = np.array(weights) / sum(weights)
        variances = (share * [part.standard_error for part in parts]) ** 2
        of_variance = variances / (variances.sum() or 1.0)
        inverse_degrees = of_variance**2 @ [1 / (p.degrees_of_freedom or np.inf) for p in parts]
        return cls(
            float(share @ [part.value for part in parts]),
            float(np.sqrt(variances.sum())),
            float(np.linalg.norm(share * [part.pooled_error for part in parts])),
            float(share @ [part.without_effect for part in parts]),
            float(1 / inverse_degrees) if inverse_degrees > 1 / MANY_DEGREES else None,
            float(share * of_variance @ [part.skew for part in parts]),
            float(share * of_variance @ [part.tail for part in parts]),
        )

    def bound(self, z: float) -> float:
        """The limit `z` standard errors away, of the score type like Wilson's: it uses the
        variance that would hold at the limit. That moves to the pooled one on the way to no
        effect, or else grows by the skew, whichever reaches further."""
        if self.degrees_of_freedom is not None:
            from scipy.special import ndtr, stdtrit

            tail = max(ndtr(-abs(z)), _FAINTEST_TAIL)
            z = np.sign(z) * max(-float(stdtrit(self.degrees_of_freedom, tail)), abs(z))
        own = self.standard_error**2

        def reach(slope: float) -> float:
            half = z**2 * slope / 2
            return float(half + np.sqrt(half**2 + z**2 * own))

        growth = max(self.pooled_error**2 - own, 0.0)
        distance = (self.without_effect - self.value) * np.sign(z)
        furthest = abs(z) * np.sqrt(own + growth)
        if distance < 0:
            furthest = reach(0.0)
        elif distance > furthest:
            furthest = reach(growth / distance)
        growth = max(self.skew * np.sign(z), 0.0) + max(self.tail * np.sign(z), 0.0)
        furthest = max(furthest, reach(growth))
        return float(self.value + np.sign(z) * furthest)

    @property
    def cautious_error(self) -> float:
        return max(self.standard_error, self.pooled_error)

    @property
    def p_value(self) -> float:
        """One-sided: the chance of so large a value with no effect."""
        from scipy.special import stdtr

        if self.cautious_error == 0:
            return 1.0
        errors = (self.value - self.without_effect) / self.cautious_error
        return float(stdtr(self.degrees_of_freedom or np.inf, -errors))

    def estimate(self, choices: int = 1) -> Estimate:
        """With its 95% interval. If this is the largest of so many `choices`, the lower limit
        allows for that (Bonferroni)."""
        low = self.bound(NormalDist().inv_cdf(0.025 / choices))
        return Estimate(self.value, self.standard_error, low, self.bound(Z_95))


@dataclass(frozen=True)
class Increment:
    """What some rows say of a contrast, and how much they count by what was known beforehand."""

    contrast: Contrast
    weight: float
    rows: float
    # The share of these people who get another arm on the two sides.
    reach: float

    @classmethod
    def total(cls, parts: Sequence["Increment"]) -> "Increment":
        weights = [part.weight for part in parts]
        return cls(
            Contrast.average([part.contrast for part in parts], weights),
            sum(weights),
            sum(part.rows for part in parts),
            sum(part.weight * part.reach for part in parts) / sum(weights),
        )
