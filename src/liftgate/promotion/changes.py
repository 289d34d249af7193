"""Whether a gain or a guardrail's harm has changed over the waves, and from which wave on."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.core.arrays import Floats
from liftgate.promotion.state import (
    POLICY,
    ChangePoint,
    GateEvidence,
    GateState,
    Period,
    change_in,
    gain_of,
    running_sum,
)

# The chance of a false alarm for each new wave, counting at most a quarter's waves at once. Missing
# a change for the better only delays a launch, and a false one could cause it, so it gets less.
_FOR_THE_WORSE, _FOR_THE_BETTER, _MOST_WAVES = 1e-3, 1e-4, 13
# With millions of rows any two waves differ. Less than this share of the effect is no change.
_MATERIAL = 0.25


def find_change(state: GateState, evidence: GateEvidence) -> ChangePoint | None:
    """The clearest change in the periods since the last one."""
    periods, known = state.periods_with(evidence), {(p.wave, p.arrival) for p in state.periods}
    new = sum((period.wave, period.arrival) not in known for period in periods)
    worse = _FOR_THE_WORSE * min(max(new, 1), _MOST_WAVES)
    # The name of each running sum, the direction to look in, and the error to spend. A policy gains
    # more as it learns, so only a fixed arm can show a change for the better.
    learned = (POLICY, *(role for role, _ in evidence.in_use))
    tests = [(gain_of(each, evidence.baseline), -1, worse) for each in learned]
    for arm in evidence.followed:
        harms = [(change_in(rail.outcome, arm), rail.direction) for rail in evidence.guardrails]
        for name, harmful in ((gain_of(arm, evidence.baseline), -1), *harms):
            arms = len(evidence.followed)
            tests += [(name, harmful, worse / arms), (name, -harmful, _FOR_THE_BETTER / arms)]
    found = [change for test in tests if (change := _change(periods, *test))]
    return max(found, key=lambda change: change[0])[1] if found else None


def _change(
    periods: Sequence[Period], name: str, direction: int, error: float
) -> tuple[float, ChangePoint] | None:
    """By a test for a trend and one for a step: the step's z-score, and where it most likely is."""
    periods = [p for p in periods if name in p.increments and p.increments[name].reach > 0]
    if len(periods) < 2:
        return None
    value, spread, weight, reach = np.array(
        [
            (direction * each.contrast.value, each.contrast.cautious_error, each.weight, each.reach)
            for each in running_sum(periods, name)
        ]
    ).T
    # Each row is a contrast of the periods: one for each step, and last the trend.
    place = np.arange(len(periods))
    after, before = (
        side * weight for side in (place > place[:-1, None], place <= place[:-1, None])
    )
    after, before = (side / side.sum(axis=1, keepdims=True) for side in (after, before))
    contrasts = np.vstack([after - before, weight * (place - np.average(place, weights=weight))])
    # Treating fewer people is no change in the effect, so it must show per person treated too.
    z = np.minimum(_z(contrasts, value, spread), _z(contrasts, value / reach, spread / reach))
    steps, trend, best = z[:-1], z[-1], int(np.argmax(z[:-1]))
    quantile = NormalDist().inv_cdf
    margin = max(trend / -quantile(error), steps[best] / -quantile(error / len(steps)))
    is_clear = margin > 1 and margin**2 > _overdispersion(
        value, spread, [place, 1.0 * (place > best)]
    )
    earlier, later = before[best] @ value, after[best] @ value
    if not is_clear or later - earlier < _MATERIAL * max(abs(earlier), abs(later)):
        return None
    return float(steps[best]), ChangePoint(periods[best + 1].wave, periods[best + 1].arrival)


def _overdispersion(value: Floats, spread: Floats, shapes: Sequence[NDArray[Any]]) -> float:
    """The least factor, with 95% confidence, by which the periods vary more than chance around the
    best of these shapes. Waves that go up and down, or numbered sites, then show no change."""
    from scipy.special import chdtri

    known = spread > 0
    if known.sum() <= 2:
        return 0.0
    fits = (np.polyfit(x[known], value[known], 1, w=1 / spread[known], full=True) for x in shapes)
    return float(min(fit[1].sum() for fit in fits) / chdtri(known.sum() - 2, 0.05))


def _z(contrasts: Floats, value: Floats, spread: Floats) -> Floats:
    errors = np.sqrt(contrasts**2 @ spread**2)
    z: Floats = contrasts @ value / np.where(errors > 0, errors, np.inf)
    return z
