"""What a way of assigning arms earns, on rows that it was not learned from."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, ratio
from liftgate.core.errors import NotEstimableError
from liftgate.core.estimate import Z_95, Estimate
from liftgate.decision import Allocation, Economics, Guardrail, Prices
from liftgate.decision.averages import largest_arm
from liftgate.decision.rationing import Rationing
from liftgate.estimation.carry_over import carry_over
from liftgate.estimation.contrast import ContrastSums, contrast_sums
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.intervals import Contrast
from liftgate.estimation.precision import wave_precision
from liftgate.experiment import CompressedLog

_Z_POWER = NormalDist().inv_cdf(0.8)
# Below this, a normal interval means nothing.
FEWEST_EFFECTIVE_ROWS = 10
# Weights that stand for fewer of the people than this, beyond doubt, show an arm to be impossible.
_LEAST_REACH = 0.9
_Z_BEYOND_DOUBT = 3.3


@dataclass(frozen=True)
class GuardrailEffect:
    """What a policy does to another outcome, per person of the list, against control for all."""

    outcome: str
    # The harmful direction: increase or decrease.
    direction: str
    limit: float
    change: Estimate
    # Whether the whole interval is within the limit.
    passed: bool

    @classmethod
    def of(cls, guardrail: Guardrail, contrast: Contrast) -> "GuardrailEffect":
        change, rises = contrast.estimate(), guardrail.direction > 0
        harm, direction = (change.high, "increase") if rises else (-change.low, "decrease")
        return cls(guardrail.outcome, direction, guardrail.limit, change, harm <= guardrail.limit)


def part_of(allocation: Allocation, keep: Flags) -> Allocation:
    """What some of the cells get. An allocation may have one row that stands for all."""
    if keep.all():
        return allocation
    shares, displacement = allocation.shares, allocation.displacement
    return Allocation(
        shares[keep] if shares.shape[:-1] == keep.shape else shares,
        displacement[keep] if isinstance(displacement, np.ndarray) else displacement,
    )


def difference(first: Allocation, second: Allocation) -> tuple[Floats, Floats | float]:
    """The weights and the influence of one allocation's gain over another."""
    # Shares that differ by rounding error alone are the same policy.
    return np.round(first.shares - second.shares, 12), first.displacement - second.displacement


def gains_in_words(over_control: Estimate, best_arm: str, over_best_arm: Estimate) -> str:
    return (
        f"Gain per person over control: {over_control}\n"
        f"Gain per person over the best single arm, {best_arm}: {over_best_arm}"
    )


def control_for_all(experiment: CompressedLog) -> Allocation:
    return Allocation(np.eye(1, len(experiment.arms)))


def gain_sums(
    dr_scores: DoublyRobustScores,
    first: Allocation,
    second: Allocation,
    prices: Prices | None,
    cell_weights: Floats,
    group: Integers | None = None,
    groups: int = 1,
) -> ContrastSums:
    """What `first` gains over `second`, on the rows where the arms of both were open.

    With `prices` it is in money, net of costs and of the effect on people's next wave. Without,
    it is the change in the outcome. The other arguments are those of `contrast_sums`.
    """
    weights, influence = difference(first, second)
    cell_weights = cell_weights * dr_scores.overlap(weights)
    if prices is None:
        influence = 0.0
    elif (surplus := dr_scores.next_wave) is not None:
        worth = weights * prices.worth
        influence = influence + carry_over(dr_scores.experiment, surplus, worth, cell_weights)
    return contrast_sums(dr_scores, weights, prices, influence, cell_weights, group, groups)


@dataclass(frozen=True, eq=False, repr=False)
class Valuation:
    """Gains are per person, in money, net of costs. Each figure is computed on first use."""

    dr_scores: DoublyRobustScores
    economics: Economics
    allocation: Allocation
    # The arm that the policy is compared with, and its random share within the same limits.
    best_arm: str
    best_arm_allocation: Allocation
    # Another way of assigning arms to compare with.
    rival: Allocation | None = None
    # How much each cell counts. By default, as its wave's precision.
    given_weights: Floats | None = None
    # Where these cells are only a sample: the `totals` of all rows.
    whole_log: Mapping[str, ContrastSums] | None = None
    # If this is the best of several arms by these very rows, their number.
    choices: int = 1
    # Where these cells are one partition, the `largest_arm` of the log's sample.
    treating: Rationing | None = None

    def __repr__(self) -> str:
        return gains_in_words(self.gain_over_control, self.best_arm, self.gain_over_best_arm)

    def _repr_html_(self) -> str:
        from liftgate.report import notebook

        return notebook.evaluation_html(self.metrics())

    def plot(self) -> Any:
        """A Plotly figure of the gains and their intervals."""
        from liftgate.report import notebook

        return notebook.plot_gains(self.metrics())

    def checked(self) -> Self:
        """Refuse a policy that these rows say too little about."""
        self._require_support(self.shares)
        if self.effective_rows < FEWEST_EFFECTIVE_ROWS:
            raise NotEstimableError(
                f"Not estimable: of {self.dr_scores.experiment.rows:,} rows, those that got the "
                "arm the policy would give have an effective sample size of "
                f"{self.effective_rows:.1f}, and it takes {FEWEST_EFFECTIVE_ROWS}. "
                "Collect more rows, or explore more."
            )
        return self

    def filter(self, keep: Flags) -> "Valuation":
        """Some of the people, with the arms that they got in the whole list."""
        return Valuation(
            self.dr_scores.filter(keep),
            self.economics,
            part_of(self.allocation, keep),
            self.best_arm,
            part_of(self.best_arm_allocation, keep),
            given_weights=self.cell_weights[keep],
        )

    @property
    def in_use(self) -> "Valuation":
        """Whom the policy that would be put to use gives which arm. Its gains may be flattered."""
        return self

    @cached_property
    def prices(self) -> Prices:
        return self.economics.prices(self.dr_scores.experiment)

    @cached_property
    def cell_weights(self) -> Floats:
        given = self.given_weights
        return wave_precision(self.dr_scores.experiment) if given is None else given

    @property
    def shares(self) -> Floats:
        """Cells × arms."""
        experiment = self.dr_scores.experiment
        shape = len(experiment.cells), len(experiment.arms)
        return np.broadcast_to(self.allocation.shares, shape)

    def sums_against(self, other: Allocation) -> ContrastSums:
        return gain_sums(self.dr_scores, self.allocation, other, self.prices, self.cell_weights)

    def against(self, other: Allocation) -> Contrast:
        self._require_support(other.shares)
        return _estimable(self.sums_against(other))

    def totals(self) -> dict[str, ContrastSums]:
        """The sums behind the gains and the guardrails, which add up over partitions."""
        sums = self._comparisons()
        if self.shares[:, 1:].any():
            del sums["treating"]
        return {name: add_up() for name, add_up in sums.items()}

    def _sums(self, name: str) -> ContrastSums:
        return (self.whole_log or {}).get(name) or self._comparisons()[name]()

    def _comparisons(self) -> dict[str, Callable[[], ContrastSums]]:
        scores, control = self.dr_scores, control_for_all(self.dr_scores.experiment)

        def over_control(scores: DoublyRobustScores, prices: Prices | None) -> ContrastSums:
            return gain_sums(scores, self.allocation, control, prices, self.cell_weights)

        def change_in(outcome: str) -> ContrastSums:
            return over_control(scores.of_outcome(outcome), None)

        def treating() -> ContrastSums:
            people = scores.experiment
            return self.sums_against((self.treating or largest_arm(self.economics, people))(people))

        return {
            "treating": treating,
            "control": lambda: over_control(scores, self.prices),
            "ipw": lambda: over_control(
                scores.inverse_propensity(scores.model.origin), self.prices
            ),
            "best arm": lambda: self.sums_against(self.best_arm_allocation),
        } | {f"on {r.outcome}": partial(change_in, r.outcome) for r in self.economics.guardrails}

    @cached_property
    def _over_control(self) -> ContrastSums:
        return self._sums("control")

    @cached_property
    def against_control(self) -> Contrast:
        self._require_support(control_for_all(self.dr_scores.experiment).shares)
        return _estimable(self._over_control)

    @cached_property
    def against_best_arm(self) -> Contrast:
        self._require_support(self.best_arm_allocation.shares)
        return _estimable(self._sums("best arm"))

    @property
    def judged_rows(self) -> int:
        return self._over_control.rows

    @property
    def rows_without_overlap(self) -> int:
        """Left out of the gain over control, since an arm that it compares was not open there."""
        return self._over_control.all_rows - self.judged_rows

    @property
    def gain_over_control(self) -> Estimate:
        return self.against_control.estimate(self.choices)

    @property
    def gain_over_best_arm(self) -> Estimate:
        return self.against_best_arm.estimate()

    @property
    def gain_over_rival(self) -> Estimate | None:
        """The paired gain over whatever `evaluate` was given as `against`."""
        return None if self.rival is None else self.against(self.rival).estimate()

    @cached_property
    def gain_over_control_ipw(self) -> Estimate:
        """By inverse-propensity weighting alone, with no outcome model but the overall mean."""
        return _estimable(self._sums("ipw")).estimate(self.choices)

    @cached_property
    def mean_outcome(self) -> Estimate:
        """The outcome per person under the policy, before value and cost."""
        return self.dr_scores.estimate(self.shares)

    @cached_property
    def mean_outcome_ipw(self) -> Estimate:
        return self.dr_scores.inverse_propensity(0.0).estimate(self.shares)

    @cached_property
    def assigned(self) -> dict[str, float]:
        """The share of people who get each arm."""
        experiment = self.in_use.dr_scores.experiment
        people = np.einsum("c,ca->a", experiment.cells.count, self.in_use.shares)
        return dict(zip(experiment.arms, (people / experiment.rows).tolist(), strict=True))

    @cached_property
    def cost(self) -> float:
        """Per person, with what is paid on each unit of outcome."""
        dr_scores, shares, prices = self.in_use.dr_scores, self.in_use.shares, self.in_use.prices
        fixed = dr_scores.experiment.average((shares * prices.cost).sum(axis=1)).value
        if not prices.per_outcome.any():
            return fixed
        return fixed + dr_scores.estimate(shares * prices.per_outcome).value

    @cached_property
    def guardrails(self) -> list[GuardrailEffect]:
        return [
            GuardrailEffect.of(rail, _estimable(self._sums(f"on {rail.outcome}")))
            for rail in self.economics.guardrails
        ]

    @cached_property
    def effective_rows(self) -> float:
        """How many rows of an experiment on this policy alone would say as much (Kish's size)."""
        experiment = self.dr_scores.experiment
        count = experiment.cells.count * self.dr_scores.overlap(self.shares)
        weight = self.dr_scores.slopes(self.shares) * self.cell_weights
        size = float(ratio((count * weight).sum() ** 2, (count * weight**2).sum()))
        return size * self._over_control.all_rows / experiment.rows if self.whole_log else size

    @cached_property
    def detectable_gain(self) -> float:
        """The smallest gain over control that these rows would show four times in five."""
        error = self.against_control.cautious_error
        if error == 0:
            # Control for all has no error against itself, so ask what treating could have shown.
            error = _estimable(self._sums("treating")).cautious_error
        return (Z_95 + _Z_POWER) * error

    @property
    def rows_to_halve_detectable_gain(self) -> int:
        """Rows to judge on. An error shrinks with the square root of their number."""
        return 4 * self.judged_rows

    def metrics(self) -> dict[str, Any]:
        return {
            "gain_over_control": asdict(self.gain_over_control),
            "gain_over_control_ipw": asdict(self.gain_over_control_ipw),
            "gain_over_best_arm": asdict(self.gain_over_best_arm),
            "mean_outcome": asdict(self.mean_outcome),
            "best_arm": self.best_arm,
            "assigned": self.assigned,
            "cost": self.cost,
            "guardrails": list(map(asdict, self.guardrails)),
            "judged_rows": self.judged_rows,
            "rows_without_overlap": self.rows_without_overlap,
            "effective_rows": self.effective_rows,
            "detectable_gain": self.detectable_gain,
            "rows_to_halve_detectable_gain": self.rows_to_halve_detectable_gain,
        }

    def _require_support(self, shares: Floats) -> None:
        """Refuse arms that were open in no wave, or that no two independent units got."""
        overlap = self.dr_scores.required_overlap(shares)
        experiment = self.dr_scores.filter(overlap).experiment
        weights = self.dr_scores.slopes(shares)[overlap]
        (units,) = experiment.effective_units(weights, np.zeros(len(weights), dtype=np.int8), 1)
        if units < 1.5:
            raise NotEstimableError(
                f"Not estimable: of {experiment.rows:,} rows, those that got the arms being "
                f"compared have an effective sample size of {units:.1f} people or clusters. "
                "Collect more."
            )
        if experiment.cells.logged_propensity is not None:
            reach = experiment.average(weights)
            if reach.value + _Z_BEYOND_DOUBT * reach.standard_error < _LEAST_REACH:
                raise NotEstimableError(
                    "Not estimable: weighted by the logged probabilities, those who got the arms "
                    f"being compared stand for {reach.value:.0%} of the people, so the rest seem "
                    "to have had no chance of those arms. Use a log in which everybody had."
                )


def _estimable(sums: ContrastSums) -> Contrast:
    if not sums.rows:
        raise NotEstimableError(
            "Not estimable: the arms being compared were never open at the same time. Add a wave "
            "in which all of them are, or leave one out with data.arms."
        )
    return sums.contrast()
