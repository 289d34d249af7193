"""Launch, replace and withdraw, as one pure function. docs/gate.md states the promises."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import hypot, inf
from statistics import NormalDist
from typing import Literal

from liftgate.decision import Guardrail
from liftgate.estimation.intervals import Increment
from liftgate.evaluation.value import GuardrailEffect
from liftgate.promotion.sequence import (
    Series,
    early_boundary,
    later_boundary,
    main_boundary,
    simes_bounds,
)
from liftgate.promotion.state import (
    CHAMPION,
    CONTROL,
    POLICY,
    ChangePoint,
    GateEvidence,
    GateState,
    Nominee,
    Period,
    change_in,
    gain_of,
    running_sum,
)

# Of the error for withdrawals: what one run, or one monitored batch, may spend. A year has 52 of
# each. What is left goes to the first look after a change point or a new guardrail.
WEEKLY_LOOK, FIRST_LOOK = 0.4 / 52, 0.2
# A test has reached its planned size with this share of the rows, since some are always left out.
_NEARLY_PLANNED = 0.9


@dataclass(frozen=True)
class Ruling:
    """One test, with the figure that decided it."""

    test: Literal["launch", "replace", "withdraw"]
    contender: str
    rival: str
    # None if no row could judge the two.
    total: Increment | None
    # Launch: the lower limit that allows for all looks.
    lower_bound: float | None = None
    # Launch and replace: what stands in the way, of gain, trails, guardrail and no_responders.
    failed: tuple[str, ...] = ()
    unproven: tuple[GuardrailEffect, ...] = ()
    # Withdraw: the guardrail that is broken, whose change `total` then is; and the first period
    # that shows the harm, unless all do.
    broken: Guardrail | None = None
    start: ChangePoint | None = None


@dataclass(frozen=True)
class Decision:
    state: GateState
    withdrawals: tuple[Ruling, ...]
    # On the candidate, if there is one. It goes in if nothing has failed.
    entry: Ruling | None


def decide(state: GateState, evidence: GateEvidence) -> Decision:
    """Withdraw what harms, and then let the candidate in or not."""
    periods, since = state.periods_with(evidence), evidence.change or state.since
    series = dict(state.series) if state.in_use == evidence.in_use else {}
    is_first_look = evidence.change is not None or evidence.guardrails != state.guardrails
    found = (_withdrawal(role, periods, evidence, is_first_look) for role, _ in evidence.in_use)
    withdrawals = tuple(filter(None, found))
    gone = {ruling.contender for ruling in withdrawals}
    in_use = {role: number for role, number in evidence.in_use if role not in gone}
    if withdrawals and CHAMPION not in in_use and (start := withdrawals[0].start):
        # The good past that hid the harm must not launch the next version either.
        periods, since = start.since(periods), start
    entry = None
    if evidence.candidate:
        tests = _EntryTests(evidence, evidence.candidate, periods, series, since != state.since)
        entry = tests.replace() if CHAMPION in in_use else tests.launch(evidence.baseline)
    after = GateState(
        periods,
        since,
        series,
        evidence.guardrails,
        tuple(in_use.items()),
        evidence.followed,
        evidence.prices,
        evidence.method,
    )
    return Decision(after, withdrawals, entry)


def _withdrawal(
    contender: str, periods: Sequence[Period], evidence: GateEvidence, is_first_look: bool
) -> Ruling | None:
    """A broken guardrail or a loss, in all periods or in the latest 1, 2, 4, ... of them."""
    tests: list[tuple[str, str, Guardrail | None]] = [
        (change_in(rail.outcome, contender), CONTROL, rail) for rail in evidence.guardrails
    ]
    tests += [
        (gain_of(contender, each), each, None) for each in sorted({CONTROL, evidence.baseline})
    ]
    error = (1 - evidence.settings.confidence) / len(tests)
    for name, rival, rail in tests:
        direction, limit = (rail.direction, rail.limit) if rail else (-1, 0.0)
        judged = [period for period in periods if name in period.increments]
        # All periods first, since harm that was always there is no change.
        lengths = [len(judged), *(2**power for power in range((len(judged) - 1).bit_length()))]
        for length in lengths if judged else ():
            is_whole, window = length == len(judged), judged[-length:]
            share = FIRST_LOOK if is_whole and is_first_look else WEEKLY_LOOK / len(lengths)
            total = Increment.total(running_sum(window, name))
            z = NormalDist().inv_cdf(error * share)
            least_harm = direction * total.contrast.bound(direction * z)
            if least_harm > limit:
                start = None if is_whole else ChangePoint(window[0].wave, window[0].arrival)
                return Ruling("withdraw", contender, rival, total, broken=rail, start=start)
    return None


@dataclass
class _EntryTests:
    """The candidate's tests. A launch test notes in `series` what it has spent."""

    evidence: GateEvidence
    candidate: Nominee
    periods: Sequence[Period]
    series: dict[str, Series]
    # Periods that were just chosen by their outcomes get their main look in the next run.
    is_after_change: bool

    def replace(self) -> Ruling:
        candidate = self.candidate
        if candidate.needs_proof(self.evidence.settings):
            return self.launch(CHAMPION)
        if not candidate.is_refit and (launched := self.launch(self.evidence.baseline)).failed:
            return launched
        lead = self._total(gain_of(candidate.contender, CHAMPION))
        # A refit differs from the champion mostly by noise, so it gets the benefit of the doubt.
        trails = lead and lead.contrast.value < -lead.contrast.standard_error * candidate.is_refit
        ruling = Ruling("replace", candidate.contender, CHAMPION, lead)
        return self._with_guardrails(ruling, ("trails",) if trails else ())

    def launch(self, rival: str) -> Ruling:
        """Proof for the trained policy or the best arm carries a candidate that keeps up."""
        settings, own = self.evidence.settings, self.candidate.contender
        other = self.candidate.best_arm if own == POLICY else POLICY
        bounds = self._lower_bounds(rival)
        totals = {each: self._total(gain_of(each, rival)) for each in (own, other)}
        proven = [each for each in (own, other) if bounds.get(each, -inf) > settings.margin]
        if proven == [other] and _falls_behind(totals[own], totals[other], settings.margin):
            proven = []
        shown = own if totals[own] and proven != [other] else other
        failed = ("no_responders",) * bool(self.candidate.silent_arm) if proven else ("gain",)
        ruling = Ruling("launch", shown, rival, totals[shown], bounds.get(shown))
        return self._with_guardrails(ruling, failed)

    def _lower_bounds(self, rival: str) -> dict[str, float]:
        """The trained policy has a series of its own, and the fixed arms share another."""
        evidence, bounds, at_main_look = self.evidence, {}, {}
        settings, arms = evidence.settings, evidence.arms - (rival == CONTROL)
        is_planned = settings.planned_rows is not None
        for contenders, sharing in (([POLICY], 1), (evidence.followed, arms)):
            found = {each: running_sum(self.periods, gain_of(each, rival)) for each in contenders}
            totals = {each: Increment.total(part) for each, part in found.items() if part}
            gains = {each: total.contrast for each, total in totals.items()}
            if not any(gain.cautious_error for gain in gains.values()):
                continue
            summed = sum(gain.value for gain in gains.values())
            rows = max(total.rows for total in totals.values())
            series = self._series(POLICY in gains, rival, rows, summed)
            error = series.error(settings.confidence) / sharing
            for each, gain in gains.items():
                if series.is_main_look(summed):
                    errors, at_main_look[each] = main_boundary(error, is_planned), (gain, error)
                elif series.main_rows or self._share_of_plan >= _NEARLY_PLANNED:
                    errors = later_boundary(error, found[each], series.main_rows or rows)
                else:
                    errors = early_boundary(error, self._share_of_plan)
                bounds[each] = gain.bound(-errors)
        return bounds | simes_bounds(at_main_look, settings.margin, is_planned)

    def _series(self, of_policy: bool, rival: str, rows: float, gain: float) -> Series:
        """Today's, with its main look taken if that is due. The fixed arms' ignores `train:`."""
        key = f"{rival} {self.evidence.design} {self.evidence.method if of_policy else 'arms'}"
        earlier = sum(each.of_policy == of_policy for each in self.series.values())
        series = self.series.get(key, Series(of_policy, earlier + 1))
        is_due = self._share_of_plan >= _NEARLY_PLANNED and not self.is_after_change
        if is_due and not series.main_rows:
            series = replace(series, main_rows=rows, main_gain=gain)
        self.series[key] = series
        return series

    @property
    def _share_of_plan(self) -> float:
        planned = self.evidence.settings.planned_rows
        return sum(period.rows for period in self.periods) / planned if planned else 1.0

    def _with_guardrails(self, ruling: Ruling, failed: tuple[str, ...]) -> Ruling:
        effects = (
            GuardrailEffect.of(rail, change.contrast)
            for rail in self.evidence.guardrails
            if (change := self._total(change_in(rail.outcome, self.candidate.contender)))
        )
        unproven = tuple(effect for effect in effects if not effect.passed)
        return replace(ruling, failed=failed + ("guardrail",) * bool(unproven), unproven=unproven)

    def _total(self, name: str) -> Increment | None:
        found = running_sum(self.periods, name)
        return Increment.total(found) if found else None


def _falls_behind(own: Increment | None, other: Increment | None, margin: float) -> bool:
    """Whether it gains no more than the margin, or a standard error less than the other."""
    if own is None or other is None:
        return False
    first, second = own.contrast, other.contrast
    allowance = hypot(first.standard_error, second.standard_error)
    return first.value <= margin or first.value < second.value - allowance
