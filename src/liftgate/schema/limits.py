"""The largest data that liftgate accepts. docs/data.md states the same figures."""

from liftgate.core.errors import DataError

MOST_ARMS = 250
MOST_FEATURES = 2_000
# Of one category feature, and of the strata.
MOST_LEVELS = 10_000
MOST_FIELD_BYTES = 32_768
# Features are kept in single precision.
LARGEST_NUMBER = 3e38


def require_few_arms(arms: int, column: str | tuple[str, ...]) -> None:
    if arms > MOST_ARMS:
        raise DataError(
            f"The column {column!r} has at least {arms:,} arms, and the limit is {MOST_ARMS}. "
            "Check data.treatment, or keep some of them with data.arms."
        )
