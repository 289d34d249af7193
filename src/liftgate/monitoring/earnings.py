"""What the lists that were really sent earned over control for all, exploration included."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from liftgate.core.errors import NotEstimableError
from liftgate.core.estimate import Estimate
from liftgate.decision import Economics
from liftgate.estimation.contrast import Z_95, Contrast, contrast, over_control
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.experiment import Experiment
from liftgate.report.wording import amount, interval


def gain_of_sending(sent: Experiment, economics: Economics) -> Contrast:
    """Per person. What was sent is itself a policy, whose shares are the logged probabilities.
    So treated people count as they are, and the few who got control by chance stand for what all
    of them would have done without.
    """
    shares = sent.design.probabilities[sent.cells.design]
    if np.isnan(shares).any():
        raise NotEstimableError(
            "Some rows lack the propensity_<arm> columns. Restore those that scoring wrote."
        )
    dr_scores, weights = DoublyRobustScores.doubly_robust(sent), over_control(shares)
    dr_scores.require_possible(weights)
    return contrast(dr_scores, weights, economics.prices(sent, possible=shares > 0))


def total(gains: Sequence[Contrast], rows: Sequence[int]) -> Estimate:
    """The sum over lists, with a score interval like Wilson's: each limit uses the variance that
    would hold there. The gate's interval only ever widens, so it covers more than it says."""
    mean, people = Contrast.average(gains, rows), sum(rows)
    shift = Z_95**2 * mean.skew / 2
    reach = float(np.hypot(shift, Z_95 * mean.standard_error))
    ends = mean.value + shift - reach, mean.value + shift + reach
    return Estimate(*(people * part for part in (mean.value, mean.standard_error, *ends)))


@dataclass(frozen=True)
class VersionEarnings:
    version: int
    rows: int
    gain: Contrast

    @property
    def earned(self) -> Estimate:
        return total([self.gain], [self.rows])


@dataclass(frozen=True, repr=False)
class Earnings:
    # What a total is a total of, such as "net value".
    unit: str
    versions: tuple[VersionEarnings, ...]
    # Rows that were sent but are not in the total, by the reason.
    not_counted: dict[str, int] = field(default_factory=dict)

    @property
    def total(self) -> Estimate:
        return total([each.gain for each in self.versions], [each.rows for each in self.versions])

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.versions)

    def to_json(self) -> dict[str, Any]:
        """The content of reports/earnings.json."""
        versions = [
            {"version": each.version, "rows": each.rows, "earned": asdict(each.earned)}
            for each in self.versions
        ]
        return {
            "total": asdict(self.total),
            "rows": self.rows,
            **asdict(self),
            "versions": versions,
        }

    def __repr__(self) -> str:
        def words(earned: Estimate) -> str:
            return f"{amount(earned.value)} (95% interval {interval(asdict(earned))})"

        lines = [
            f"The lists sent to {self.rows:,} people earned {words(self.total)} in total.",
            f"That is {self.unit} over control for all, exploration included, at the values and "
            "costs in params.yaml.",
        ]
        if len(self.versions) > 1:
            lines += [
                f"Version {each.version}: {words(each.earned)} on {each.rows:,} people."
                for each in self.versions
            ]
        lines += [f"Not counted, {rows:,} rows: {why}" for why, rows in self.not_counted.items()]
        return "\n".join(lines)
