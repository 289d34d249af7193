"""What the lists that were really sent earned over control for all, exploration included."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from liftgate.core.arrays import Flags, Floats
from liftgate.core.errors import NotEstimableError
from liftgate.core.estimate import Z_95, Estimate
from liftgate.decision import Economics
from liftgate.estimation.contrast import NetPrices, contrast, over_control
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.intervals import Contrast
from liftgate.experiment import CompressedLog
from liftgate.ledger.difference import Difference
from liftgate.report.wording import amount, interval


@dataclass(frozen=True, eq=False)
class Sending:
    """What was sent is itself a policy, whose shares are the logged propensities. So treated people
    count as they are, and the few who got control by chance stand for what all of them would have
    done without. Each contrast is per row of the whole, and counts only the cells `among`."""

    dr_scores: DoublyRobustScores
    shares: Floats
    prices: NetPrices

    @classmethod
    def of(cls, sent: CompressedLog, economics: Economics) -> "Sending":
        shares = sent.design.probabilities[sent.cells.design]
        if np.isnan(shares).any():
            raise NotEstimableError(
                "Some rows lack the propensity_<arm> columns. Restore those that scoring wrote."
            )
        prices = economics.prices(sent, possible=shares > 0)
        return cls(DoublyRobustScores.doubly_robust(sent), shares, prices)

    def gain(self, among: Flags | bool = True) -> Contrast:
        """Over control for all."""
        return self._contrast(over_control(self.shares), among)

    def cost_of_exploring(self, among: Flags | bool = True) -> Contrast:
        """What giving everybody their likeliest arm would have earned more."""
        likeliest = np.eye(self.shares.shape[1])[self.shares.argmax(axis=1)]
        return self._contrast(likeliest - self.shares, among)

    def _contrast(self, weights: Floats, among: Flags | bool) -> Contrast:
        return contrast(self.dr_scores, weights * np.reshape(among, (-1, 1)), self.prices)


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
    earned: Estimate


@dataclass(frozen=True, repr=False)
class Earnings:
    # What a total is a total of, such as "net value".
    unit: str
    # Over control for all. None if no row explored.
    total: Estimate | None
    versions: tuple[VersionEarnings, ...]
    # Rows that were sent but are not in the total, by the reason.
    not_counted: dict[str, int]
    # The programme against the global holdout, and by version, a rollout against the others.
    holdout: Difference | None
    rollouts: dict[int, Difference]
    # What a statement says of each list.
    lists: list[dict[str, Any]]

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.versions)

    def to_json(self) -> dict[str, Any]:
        """The content of reports/earnings.json."""
        rollouts = [{"version": number, **asdict(each)} for number, each in self.rollouts.items()]
        return {"rows": self.rows, **asdict(self), "rollouts": rollouts}

    def __repr__(self) -> str:
        lines = []
        if self.total is not None:
            lines += [
                f"The {self.rows:,} counted rows earned {_words(self.total)} in total.",
                f"That is {self.unit} over control for all, exploration included, at the values "
                "and costs in params.yaml.",
            ]
        if len(self.versions) > 1:
            lines += [
                f"{_name(each.version)}: {_words(each.earned)} on {each.rows:,} people."
                for each in self.versions
            ]
        if self.holdout is not None:
            lines.append(f"Against the global holdout: {self._compared(self.holdout)}")
        for number, difference in self.rollouts.items():
            lines.append(
                f"Rollout of version {number}, against the rest: {self._compared(difference)}"
            )
        lines += [f"Not counted, {rows:,} rows: {why}" for why, rows in self.not_counted.items()]
        return "\n".join(lines)

    def _compared(self, found: Difference) -> str:
        return (
            f"{found.rows:,} rows had a mean {self.unit} of {found.mean:,.5g}, and the other "
            f"{found.other_rows:,} had {found.other_mean:,.5g}. The difference times "
            f"{found.rows:,} is {_words(found.total)}."
        )


def _name(version: int) -> str:
    return f"Version {version}" if version else "Exploring while no policy was in use"


def _words(earned: Estimate) -> str:
    return f"{amount(earned.value)} (95% interval {interval(asdict(earned))})"
