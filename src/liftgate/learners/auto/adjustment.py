"""From people's outcomes to the members' loss, in the sample and in any other block of rows."""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.core.arrays import Floats, sum_by
from liftgate.estimation.outliers import without_outliers
from liftgate.experiment import CompressedLog
from liftgate.learners.auto.baseline import design_effect, fit_baseline, relative_variance
from liftgate.learners.auto.contrasts import Contrasts
from liftgate.learners.auto.groups import Groups, predict_rows
from liftgate.learners.auto.hurdle import Part
from liftgate.learners.auto.loss import RLoss
from liftgate.learners.auto.rotation import plain_shape
from liftgate.learners.auto.scale import choose_power
from liftgate.learners.auto.sums import Layout, Sums
from liftgate.learners.auto.task import MemberTask
from liftgate.learners.auto.terms import Terms, with_baseline
from liftgate.models import Predictor
from liftgate.models.binned import Bins, code_numbers, with_column

# A stratum's mean is shrunk as if by this many more people, so it is never mostly one's own.
_PRIOR_PEOPLE = 30


@dataclass(frozen=True, eq=False)
class Offsets:
    """What the arm, the stratum and the design add to an outcome."""

    arms: Floats
    strata: Floats
    designs: Floats

    @classmethod
    def of(cls, rows: CompressedLog, contrasts: Contrasts, loss: RLoss) -> "Offsets":
        cells, arms = rows.cells, contrasts.loadings @ loss.constant_effects()
        left, found = loss.outcome - arms[cells.arm], []
        sizes = len(rows.strata), len(rows.design.probabilities)
        for part, size in zip((cells.stratum, cells.design), sizes, strict=True):
            mean = np.average(left, weights=cells.count)
            people = sum_by(part, cells.count, size) + _PRIOR_PEOPLE
            found.append(mean + sum_by(part, cells.count * (left - mean), size) / people)
            left -= found[-1][part]
        return cls(arms, *found)

    def of_cells(self, rows: CompressedLog) -> Floats:
        cells = rows.cells
        return self.arms[cells.arm] + self.strata[cells.stratum] + self.designs[cells.design]


@dataclass(frozen=True, eq=False)
class Adjustment:
    """All that is fitted before the members. Outcomes and effects are in units of `scale`."""

    origin: float
    scale: float
    contrasts: Contrasts
    baseline: Predictor
    # Of the baseline's codes, and the outcome's relative variance at each.
    edges: Floats
    variances: Floats
    offsets: Offsets
    # Residuals are winsorized here.
    limit: float
    design_effect: float
    # Members learn effects over the variance to this power, less their constant part.
    power: float
    constant: Floats

    @classmethod
    def fit(
        cls,
        sample: CompressedLog,
        groups: Groups,
        terms: Terms,
        contrasts: Contrasts,
        is_whole: bool,
    ) -> tuple["Adjustment", MemberTask, RLoss]:
        """Also the members' task, whose groups have the baseline as their last feature, and the
        sample's loss with no weights and no winsorizing."""
        origin, scale, cells = sample.outcome_mean, sample.outcome_spread, sample.cells
        loss = contrasts.loss(sample, (cells.mean - origin) / scale, cells.squares / scale**2)
        # A policy's propensities follow the features, so their means would take from the baseline.
        offsets = Offsets.of(sample, contrasts, loss)
        outcome = loss.outcome - offsets.arms[cells.arm] - offsets.strata[cells.stratum]
        baseline, predicted, smooth = fit_baseline(sample, groups, terms, outcome, loss.squares)
        loss = replace(loss, outcome=loss.outcome - predicted[groups.of_cell])
        offsets = Offsets.of(sample, contrasts, loss)
        loss = replace(loss, outcome=loss.outcome - offsets.of_cells(sample))
        # The sample stands for any other rows, which get the refitted baseline and not a fold's.
        index = predicted if is_whole else predict_rows(baseline, groups.codes)[:, 0]
        groups, edges = groups.with_index(index)
        code = groups.codes[groups.of_cell, -1]
        variances = relative_variance(code, loss)
        limit, inflation = _limit(loss), design_effect(sample, loss)
        arms = loss.explained(offsets.arms @ contrasts.of_arms)
        weighted = _weighted(replace(loss, design_effect=inflation), limit, arms, variances[code])
        shape = plain_shape(contrasts)
        layout = Layout.choose(
            groups,
            with_baseline(terms, groups),
            groups.pooled(weighted.scaled(np.sqrt(variances[code])).target()),
            with_pairs=True,
        )
        main = smooth.main_effects(layout)
        power = choose_power(groups, layout, shape, weighted, main, variances[code])
        scaled = weighted.scaled(variances[code] ** power)
        constant = scaled.constant_effects()
        task = MemberTask.of(groups, layout, shape, scaled.minus(constant), main)
        fitted = cls(
            *(origin, scale, contrasts, baseline, edges, variances, offsets, limit, inflation),
            power=power,
            constant=constant,
        )
        return fitted, task, replace(loss, outcome=loss.outcome + arms)

    @property
    def factors(self) -> Floats:
        """For each code of the baseline, what turns the members' outputs into contrasts."""
        return self.variances**self.power

    def add_up(
        self, part: Part, bins: Bins, layout: Layout, block: CompressedLog
    ) -> tuple[Sums, Floats]:
        """The members' sums for any rows, and the normal equations of their unweighted loss."""
        block = part.of(without_outliers(block))
        codes = predict_rows(bins, block.cells.features)
        predicted = predict_rows(self.baseline, codes)[:, 0]
        outcome = (block.cells.mean - self.origin) / self.scale
        outcome -= predicted + self.offsets.of_cells(block)
        loss = self.contrasts.loss(block, outcome, block.cells.squares / self.scale**2)
        code = code_numbers(predicted, self.edges)
        arms = loss.explained(self.offsets.arms @ self.contrasts.of_arms)
        loss = replace(loss, design_effect=self.design_effect)
        weighted = _weighted(loss, self.limit, arms, self.variances[code])
        target = weighted.scaled(self.factors[code]).minus(self.constant).target()
        sums = layout.add_up(with_column(codes, code), target, loss.count.sum())
        return sums, loss.normal_equations(outcome + arms)


def _weighted(loss: RLoss, limit: float, arms: Floats, variance: Floats) -> RLoss:
    """Winsorized and weighted by precision, with what the arms add on average put back."""
    return replace(loss, outcome=loss.outcome.clip(-limit, limit) + arms).weighted(1 / variance)


def _limit(loss: RLoss) -> float:
    """Beyond it lie only the largest few, so that no one large purchase makes a segment."""
    sizes = np.abs(loss.outcome)
    place = len(sizes) - 1 - int(np.sqrt(len(sizes)) / 2)
    spread = np.sqrt((loss.count @ sizes**2 + loss.squares.sum()) / loss.count.sum())
    return float(max(4 * spread, np.partition(sizes, place)[place]))
