"""What a way of assigning arms earns, on rows that it was not learned from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from liftgate.core.arrays import Flags, Floats
from liftgate.core.errors import NotEstimableError
from liftgate.core.estimate import Estimate
from liftgate.decision import Allocation, Economics, Prices
from liftgate.estimation.contrast import Z_95, Contrast, contrast, over_control
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.precision import wave_precision
from liftgate.experiment import Experiment

_Z_POWER = NormalDist().inv_cdf(0.8)
# Below this, a normal interval means nothing.
_FEWEST_EFFECTIVE_ROWS = 10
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


@dataclass(frozen=True)
class Gains:
    """What some rows add to a valuation of others."""

    rows: int
    weight: float
    over_control: Contrast
    over_best_arm: Contrast
    over_control_ipw: Contrast
    guardrails: Sequence[Contrast]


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
    return np.round(first.shares - second.shares, 14), first.displacement - second.displacement


def _around_mean(experiment: Experiment) -> DoublyRobustScores:
    return DoublyRobustScores.inverse_propensity(experiment, experiment.outcome_mean)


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
    # More rows, which count in the gains and the guardrails.
    on_disk: Sequence[Gains] = ()

    def __repr__(self) -> str:
        return (
            f"Gain per person over control: {self.gain_over_control}\n"
            f"Gain per person over the best single arm, {self.best_arm}: {self.gain_over_best_arm}"
        )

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
        if self.effective_rows < _FEWEST_EFFECTIVE_ROWS:
            raise NotEstimableError(
                f"Not estimable: of {self.dr_scores.experiment.rows:,} rows, those that got the "
                "arm the policy would give have an effective sample size of "
                f"{self.effective_rows:.1f}, and it takes {_FEWEST_EFFECTIVE_ROWS}. "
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

    @cached_property
    def against_control(self) -> Contrast:
        own = self.against(self._control)
        return self.with_disk(own, [gains.over_control for gains in self.on_disk])

    @cached_property
    def against_best_arm(self) -> Contrast:
        own = self.against(self.best_arm_allocation)
        return self.with_disk(own, [gains.over_best_arm for gains in self.on_disk])

    def against(self, other: Allocation) -> Contrast:
        self._require_support(other.shares)
        return self.contrast_with(other)

    def gains(self) -> Gains:
        control, best_arm = map(self.contrast_with, (self._control, self.best_arm_allocation))
        experiment = self.dr_scores.experiment
        others = [experiment.of_outcome(each.outcome) for each in self.economics.guardrails]
        changes = [self._change(_around_mean(other)) for other in others]
        return Gains(experiment.rows, self._weight, control, best_arm, self._plain_gain(), changes)

    @property
    def judged_rows(self) -> int:
        return self.dr_scores.experiment.rows + sum(gains.rows for gains in self.on_disk)

    @property
    def _control(self) -> Allocation:
        return Allocation(np.eye(1, len(self.dr_scores.experiment.arms)))

    @property
    def _weight(self) -> float:
        return float(self.dr_scores.experiment.cells.count @ self.cell_weights)

    def contrast_with(self, other: Allocation) -> Contrast:
        """As `against`, however few rows there are."""
        weights, influence = difference(self.allocation, other)
        return contrast(self.dr_scores, weights, self.prices, influence, self.cell_weights)

    def with_disk(self, own: Contrast, on_disk: list[Contrast]) -> Contrast:
        """A contrast on all rows, from one for these and one for each of `self.on_disk`."""
        if not on_disk:
            return own
        weights = [self._weight, *(gains.weight for gains in self.on_disk)]
        return Contrast.average([own, *on_disk], weights)

    @property
    def gain_over_control(self) -> Estimate:
        return self.against_control.estimate()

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
        on_disk = [gains.over_control_ipw for gains in self.on_disk]
        return self.with_disk(self._plain_gain(), on_disk).estimate()

    def _plain_gain(self) -> Contrast:
        return self._change(_around_mean(self.dr_scores.experiment), self.prices)

    def _change(self, dr_scores: DoublyRobustScores, prices: Prices | None = None) -> Contrast:
        weights = over_control(self.allocation.shares)
        return contrast(dr_scores, weights, prices, cell_weights=self.cell_weights)

    @cached_property
    def mean_outcome(self) -> Estimate:
        """The outcome per person under the policy, before value and cost."""
        return self.dr_scores.estimate(self.shares)

    @cached_property
    def mean_outcome_ipw(self) -> Estimate:
        return DoublyRobustScores.inverse_propensity(self.dr_scores.experiment).estimate(
            self.shares
        )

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
        effects = []
        for place, guardrail in enumerate(self.economics.guardrails):
            dr_scores = DoublyRobustScores.doubly_robust(
                self.dr_scores.experiment.of_outcome(guardrail.outcome)
            )
            on_disk = [gains.guardrails[place] for gains in self.on_disk]
            change = self.with_disk(self._change(dr_scores), on_disk).estimate()
            harm = change.high if guardrail.direction > 0 else -change.low
            direction = "increase" if guardrail.direction > 0 else "decrease"
            effects.append(
                GuardrailEffect(
                    guardrail.outcome, direction, guardrail.limit, change, harm <= guardrail.limit
                )
            )
        return effects

    @cached_property
    def effective_rows(self) -> float:
        """How many rows of an experiment on this policy alone would say as much (Kish's size)."""
        count, weight = self.dr_scores.experiment.cells.count, self._weights(self.shares)
        weight = weight * self.cell_weights
        squares = (count * weight**2).sum()
        in_memory = float((count * weight).sum() ** 2 / squares) if squares else 0.0
        return in_memory * (self.judged_rows / self.dr_scores.experiment.rows)

    @cached_property
    def detectable_gain(self) -> float:
        """The smallest gain over control that these rows would show four times in five."""
        error = self.against_control.cautious_error
        if error == 0:
            # Control for all has no error against itself, so ask what treating could have shown.
            experiment = self.dr_scores.experiment
            largest = np.eye(1, len(experiment.arms), 1 + int(np.argmax(experiment.arm_rows[1:])))
            weights = over_control(self.economics.within_limits(largest, experiment))
            error = contrast(
                self.dr_scores, weights, self.prices, 0.0, self.cell_weights
            ).cautious_error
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
            "effective_rows": self.effective_rows,
            "detectable_gain": self.detectable_gain,
            "rows_to_halve_detectable_gain": self.rows_to_halve_detectable_gain,
        }

    def _weights(self, shares: Floats) -> Floats:
        experiment = self.dr_scores.experiment
        taken = np.broadcast_to(shares, self.shares.shape)[
            np.arange(len(experiment.cells)), experiment.cells.arm
        ]
        weights: Floats = taken / experiment.propensity
        return weights

    def _require_support(self, shares: Floats) -> None:
        """Refuse arms that people could not get, or that no two independent units got."""
        self.dr_scores.require_possible(shares)
        experiment, weights = self.dr_scores.experiment, self._weights(shares)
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
