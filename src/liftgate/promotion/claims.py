"""One claim to beat the rival: its terms, its lower bound, and what would make it misleading."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from liftgate.core.arrays import sum_by
from liftgate.estimation.carry_over import carry_over, undoes
from liftgate.estimation.contrast import Contrast
from liftgate.promotion.pairing import Pairing
from liftgate.promotion.sequence import Increment, errors_needed, look_variances, splits
from liftgate.report.wording import amount

# In standard errors: a fall between waves that is no chance, and what the later ones must show.
_Z_CHANGE, _Z_RECENT = 3.0, 1.645
# Likewise, how much the outcome model may add, and what the plain gain must show if it adds more.
_Z_ADJUSTMENT, _Z_PLAIN = 1.1, 2.3


@dataclass(frozen=True, eq=False)
class Claim:
    """That the steps' policies, or one fixed arm, gain more than `margin` over the rival."""

    earlier: list[Increment]
    # None if today's rows add nothing.
    today: Pairing | None
    # The chance, over all looks, of proving it if it is false.
    error: float
    margin: float

    @cached_property
    def terms(self) -> list[Increment]:
        return self.earlier if self.today is None else [*self.earlier, self.today.term]

    @cached_property
    def total(self) -> Increment:
        return Increment.total(self.terms)

    @property
    def lower_bound(self) -> float:
        return self.total.gain.bound(-errors_needed(self.terms, self.error))

    @property
    def is_proven(self) -> bool:
        return bool(self.terms) and self.lower_bound > self.margin

    def trails(self, other: "Claim", errors: float) -> bool:
        """Whether its gain is within the margin, or so many standard errors below `other`'s."""
        own, theirs = self.total.gain, other.total.gain
        allowance = errors * np.hypot(own.standard_error, theirs.standard_error)
        return bool(own.value <= self.margin or own.value < theirs.value - allowance)

    @property
    def rests_on_adjustment(self) -> bool:
        gain, plain = self.total.gain, self.total.plain
        return gain.value - plain.value > _Z_ADJUSTMENT * gain.standard_error

    def objections(self, everybody: Pairing | None, adjusted: bool) -> Iterator[tuple[str, str]]:
        """The name and the reason of each. `everybody` pairs all rows, counted before or not.
        `adjusted` says that some claim on these rows owes much of its gain to the baseline."""
        gain, plain = self.total.gain, self.total.plain
        if adjusted and plain.bound(-_Z_PLAIN) <= self.margin:
            yield (
                "adjustment",
                "But the arms differ in their features, and without adjusting for that the gain is "
                f"{amount(1000 * plain.value)}, which proves nothing. Either a feature was "
                "measured after the arm was drawn, or this is chance, which more rows will show.",
            )
        if (recent := self._contradiction()) is not None:
            yield (
                "recent_waves",
                f"The gain has fallen over time, and the latest waves show "
                f"{amount(1000 * recent.value)}, which proves no gain for the next.",
            )
        if everybody is None:
            return
        experiment = everybody.dr_scores.experiment
        later = carry_over(experiment, everybody.worth, everybody.dr_scores.baseline)
        if later is not None and undoes(gain.estimate(), later, self.margin):
            yield (
                "carryover",
                f"The same people's later outcomes change by {amount(1000 * later.value)}, so the "
                "treatment mostly brings forward what would have happened anyway.",
            )
        if (arm := _arm_without_amounts(everybody)) is not None:
            yield (
                "no_responders",
                f"Every outcome under {arm!r} is 0, so nothing shows how large its rare ones are.",
            )

    def _contradiction(self) -> Contrast | None:
        """The gain in the latest waves, if it is below the earlier ones' and is not proven."""
        terms = list(self.earlier)
        if self.today is not None:
            terms += self.today.terms_by_wave()
        for before, recent, error in splits(terms):
            # Policies that have come to agree in the latest waves show nothing there.
            fell = recent.cautious_error > 0 and before.value - recent.value > _Z_CHANGE * error
            if fell and recent.bound(-_Z_RECENT) <= self.margin:
                return recent
        return None


def step_up(claims: list[Claim]) -> list[Claim]:
    """At their first look, claims that all pass at the sum of their errors may each use that sum.

    This is Simes's test with weights. It holds since the claims share a rival, and so err together.
    """
    passing = [claim for claim in claims if len(look_variances(claim.terms)) == 1]
    while passing:
        error = sum(claim.error for claim in passing)
        pooled = {claim: replace(claim, error=error) for claim in passing}
        passing = [claim for claim in passing if pooled[claim].is_proven]
        if len(passing) == len(pooled):
            return [pooled.get(claim, claim) for claim in claims]
    return claims


def _arm_without_amounts(pairing: Pairing) -> str | None:
    """An arm whose amounts count against the gain, and which has none. One rare purchase of an
    unknown size could close any gap."""
    experiment = pairing.dr_scores.experiment
    cells = experiment.cells
    if experiment.binary or not pairing.dr_scores.noise.skew.any():
        return None
    sizes = sum_by(cells.arm, np.abs(cells.mean) + cells.squares, len(experiment.arms))
    silent = np.flatnonzero((sizes == 0) & (cells.count @ pairing.worth < 0))
    return experiment.arms[silent[0]] if len(silent) else None
