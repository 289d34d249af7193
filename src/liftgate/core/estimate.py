"""A measured quantity with its uncertainty."""

from dataclasses import dataclass
from statistics import NormalDist

Z_95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """A value, its standard error, and a two-sided 95% interval."""

    value: float
    standard_error: float
    low: float
    high: float

    @classmethod
    def normal(cls, value: float, standard_error: float) -> "Estimate":
        reach = Z_95 * standard_error
        return cls(float(value), float(standard_error), float(value - reach), float(value + reach))

    def __str__(self) -> str:
        return f"{self.value:+.4g} (95% interval {self.low:+.4g} to {self.high:+.4g})"
