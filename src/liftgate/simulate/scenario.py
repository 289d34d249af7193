"""What a simulated experiment is made of, and the ways its outcomes are drawn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from liftgate.core.arrays import Floats

Values = NDArray[Any]
# One column per feature. A category is its level's number.
People = Mapping[str, Values]
# Draws outcomes with the given means.
Outcome = Callable[[Generator, Floats, People], Values]

_SHARE_STEPS = 10_000


@dataclass(frozen=True)
class Response:
    means: Callable[[People], Sequence[Floats]]
    outcome: Outcome


@dataclass(frozen=True)
class Scenario:
    description: str
    # Control comes first.
    arms: tuple[str, ...]
    # The probability of each arm, in the order of `arms`.
    shares: tuple[float, ...]
    default_rows: int
    people: Callable[[Generator, int], People]
    # The truth: each person's expected outcome under each arm. Nothing in it is random.
    means: Callable[[People], Sequence[Floats]]
    outcome: Outcome
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Columns of `people` that are not features.
    context: tuple[str, ...] = ()
    # By arm, the true/false column that allows it. The others' shares are rescaled.
    eligible: Mapping[str, str] = field(default_factory=dict)
    side_outcomes: Mapping[str, Response] = field(default_factory=dict)
    # Columns of `context` that a list to score has, and the first experiment does not.
    only_in_lists: tuple[str, ...] = ()
    # If set, each seed is another week. It has new people, with the columns `customer` and `week`,
    # or the same people again, with `customer` and `sent`.
    calendar: Literal["new", "returning"] | None = None

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(c for c in self.people(np.random.default_rng(0), 1) if c not in self.context)

    @property
    def outcomes(self) -> dict[str, Response]:
        return {"y": Response(self.means, self.outcome), **self.side_outcomes}


def equal(arms: int) -> tuple[float, ...]:
    return (1 / arms,) * arms


def choose(random: Generator, rows: int, shares: Sequence[float]) -> NDArray[np.int8]:
    """Level numbers drawn with these probabilities."""
    steps = np.array(shares) * _SHARE_STEPS
    if not np.allclose(steps, np.rint(steps), rtol=0, atol=1e-6):
        return random.choice(len(shares), rows, p=shares).astype(np.int8)
    # A table is exact for shares of four decimals, and several times quicker.
    table = np.repeat(np.arange(len(shares), dtype=np.int8), np.rint(steps).astype(int))
    return table.take(random.integers(_SHARE_STEPS, size=rows))


def binary(random: Generator, mean: Floats, _: People) -> Values:
    return (random.random(len(mean)) < mean).astype(np.int8)


def normal(spread: float) -> Outcome:
    return lambda random, mean, _: mean + spread * random.standard_normal(len(mean))


def geometric(random: Generator, mean: Floats, _: People) -> Values:
    """A skewed count."""
    return (random.standard_exponential(len(mean)) / np.log1p(1 / mean)).astype(np.int16)


def spending(basket: float) -> Outcome:
    """Mostly zero. Those who buy spend a log-normal amount, `basket` on average."""

    def draw(random: Generator, mean: Floats, _: People) -> Values:
        amount = basket * random.lognormal(-0.5, 1.0, len(mean))
        return np.where(random.random(len(mean)) < mean / basket, amount, 0.0)

    return draw
