"""What the gate is given, and what it remembers from run to run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from liftgate.core.arrays import Flags, Integers
from liftgate.decision import Guardrail
from liftgate.estimation.intervals import Increment
from liftgate.promotion.sequence import Series
from liftgate.promotion.settings import PromoteSettings

# The contenders, beside the fixed arms. `POLICY` is the trained policy, judged step by step.
POLICY, CHAMPION, ROLLOUT = "policy", "champion", "rollout"
CONTROL, INCUMBENT = "control", "incumbent"


def fixed(arm: str) -> str:
    """The contender that gives this arm to everybody, as far as the limits allow."""
    return f"arm {arm}"


def gain_of(contender: str, rival: str) -> str:
    return f"{contender} over {rival}"


def change_in(outcome: str, contender: str) -> str:
    return f"{contender} on {outcome}"


@dataclass(frozen=True)
class Period:
    """The rows of one wave that one run was the first to read."""

    wave: str
    arrival: int
    # By `gain_of` or `change_in`.
    increments: dict[str, Increment]

    @property
    def rows(self) -> float:
        return max((each.rows for each in self.increments.values()), default=0.0)


def running_sum(periods: Sequence[Period], name: str) -> list[Increment]:
    return [period.increments[name] for period in periods if name in period.increments]


@dataclass(frozen=True)
class ChangePoint:
    """The first period that still shows what the next list will earn."""

    wave: str | None
    arrival: int

    @classmethod
    def from_json(cls, stored: dict[str, Any] | None) -> "ChangePoint | None":
        return cls(**stored) if stored else None

    def keeps(self, waves: Sequence[str], wave: Integers, arrival: Integers) -> Flags:
        """`wave` holds places in `waves`, which may no longer name this point's own."""
        is_later = arrival >= self.arrival
        if self.wave is None or self.wave not in waves:
            return is_later
        first = waves.index(self.wave)
        return np.asarray((wave > first) | ((wave == first) & is_later))

    def since(self, periods: Sequence[Period]) -> tuple[Period, ...]:
        waves = list(dict.fromkeys(period.wave for period in periods))
        wave = np.array([waves.index(period.wave) for period in periods])
        kept = self.keeps(waves, wave, np.array([period.arrival for period in periods]))
        return tuple(compress(periods, kept))


@dataclass(frozen=True)
class Nominee:
    """The candidate, as the gate sees it."""

    # The contender that it is, and the best single arm, whose proof may carry it.
    contender: str
    best_arm: str
    # Whether it is the champion's method, trained again on about as many rows or more.
    is_refit: bool = False
    # The trained policy gave way to the best single arm.
    fell_back: bool = False
    # An arm that it must beat and whose amounts are all 0, so that its rare ones have any size.
    silent_arm: str | None = None

    def needs_proof(self, settings: PromoteSettings) -> bool:
        """To replace a champion. A new method that fell back has shown nothing of its own."""
        return settings.needs_proof or (self.fell_back and not self.is_refit)


@dataclass(frozen=True)
class GateEvidence:
    """What a run's log, or a monitored batch, shows. Periods are in order of time."""

    periods: tuple[Period, ...]
    settings: PromoteSettings
    guardrails: tuple[Guardrail, ...] = ()
    # The version of `CHAMPION` and of `ROLLOUT`, where they are in use.
    in_use: tuple[tuple[str, int], ...] = ()
    candidate: Nominee | None = None
    # The fixed arms that were compared, and the number of arms, control included.
    followed: tuple[str, ...] = ()
    arms: int = 2
    # Hashes of the settings: what the outcome and arms are, their prices, and how it is trained.
    design: str = ""
    prices: str = ""
    method: str = ""
    # Found in these periods, for the first time.
    change: ChangePoint | None = None

    @property
    def baseline(self) -> str:
        return INCUMBENT if self.settings.incumbent else CONTROL


@dataclass(frozen=True)
class GateState:
    periods: tuple[Period, ...] = ()
    since: ChangePoint | None = None
    # By the settings that their looks share.
    series: dict[str, Series] = field(default_factory=dict)
    # Of the evidence that it last saw, but with the versions that it left in use.
    guardrails: tuple[Guardrail, ...] = ()
    in_use: tuple[tuple[str, int], ...] = ()
    followed: tuple[str, ...] = ()
    prices: str = ""
    method: str = ""

    def periods_with(self, evidence: GateEvidence) -> tuple[Period, ...]:
        """Today's periods since the last change, after those whose rows have left the log.

        Rows that are still there are judged afresh, so late outcomes and new limits count.
        """
        outdated: tuple[str, ...] = () if self.method == evidence.method else (POLICY,)
        if self.in_use != evidence.in_use:
            outdated += (CHAMPION, ROLLOUT)
        # Contenders were held to the limit of that time, so their harm says nothing of today's.
        changed = (rail for rail in self.guardrails if rail not in evidence.guardrails)
        outdated += tuple(change_in(rail.outcome, "") for rail in changed)
        present = {period.arrival for period in evidence.periods}
        departed = (
            Period(period.wave, period.arrival, _without(period.increments, outdated))
            for period in self.periods
            if period.arrival not in present and self.prices == evidence.prices
        )
        periods = (*departed, *evidence.periods)
        for point in (self.since, evidence.change):
            periods = point.since(periods) if point else periods
        return periods


def _without(increments: dict[str, Increment], ends: tuple[str, ...]) -> dict[str, Increment]:
    return {
        name: each
        for name, each in increments.items()
        if not (name.startswith(ends) or name.endswith(ends))
    }
