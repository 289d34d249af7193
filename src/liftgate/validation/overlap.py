"""Could everybody have got every arm that they may be given?"""

import numpy as np

from liftgate.core.arrays import Flags, sum_by
from liftgate.core.errors import NotEstimableError
from liftgate.experiment import Experiment
from liftgate.validation.balance_test import BalanceTest
from liftgate.validation.criteria import Criterion, Figure, PValues, smallest
from liftgate.validation.units import Units

# An arm whose weights stand for fewer of the people than this was impossible for the rest.
_LEAST_REACH = 0.9
# People whose arm was this likely are compared with nobody, unless there are enough of them to
# expect somebody in another arm. A group this small moves no estimate.
_NEARLY_CERTAIN = 0.995
_NEGLIGIBLE_SHARE = 0.005


def overlap(units: Units, tests: list[BalanceTest], shut_out: list[Figure]) -> Criterion:
    """`shut_out` holds each feature's test that no group of people is missing from an arm."""
    short_arms = smallest(found for test in tests for found in test.weight_totals(_LEAST_REACH))
    certain = [*_impossible_arms(units), *_nearly_certain_arms(units)]
    return Criterion(
        "overlap",
        [PValues([*certain, *short_arms, *smallest(shut_out)])],
        "Nothing suggests that an arm was impossible for anybody",
        "An arm cannot be valued for people who could not get it. Keep the arms that everybody "
        "could get with data.arms, or the latest waves with data.recent_strata, or log a wave "
        "with `liftgate score --explore`. If a rule kept some people from an arm, name its column "
        "in data.eligible.",
        waivable=False,
    )


def require_overlap(experiment: Experiment) -> None:
    """Refuse an experiment whose logged probabilities fail `overlap`. An arm that the design
    rules out is no reason: estimates refuse such an arm where a policy needs it."""
    if experiment.cells.logged_propensity is None:
        return
    units = Units.of(experiment)
    tests = BalanceTest.every_view(units)
    shut_out = [
        found
        for place in range(len(experiment.schema.names))
        for found in smallest(
            found
            for test in tests
            for covariate in test.units.covariates(place)
            for found in test.shortfall(test.bins(covariate))
        )
    ]
    criterion = overlap(units, tests, shut_out)
    for measure in criterion.measures:
        assert isinstance(measure, PValues)
        if faults := measure.bounded(units.independent.count.sum()).out_of_range():
            raise NotEstimableError(
                f"Not estimable: the check overlap fails, since {faults[0].complaint}. "
                f"{criterion.remedy}"
            )


def _impossible_arms(units: Units) -> list[Figure]:
    """The largest block in which an arm had no chance, for no reason that the settings give."""
    experiment = units.experiment
    impossible = experiment.design.probabilities == 0
    if not impossible.any():
        return []
    shut_out = (impossible & ~_ruled_out(experiment))[units.block_design]
    people = shut_out * units.sizes.sum(axis=1, keepdims=True)
    if not people.any():
        return []
    block, arm = np.unravel_index(np.argmax(people), people.shape)
    complaint = (
        f"{people[block, arm]:,.0f} {units.noun}{units.place(int(block))} had no chance of "
        f"{experiment.arms[arm]!r}"
    )
    return [Figure(0.0, complaint)]


def _ruled_out(experiment: Experiment) -> Flags:
    """Design rows × arms: whether a rule keeps all of the row's people from the arm.

    `data.eligible` says so itself. A scored wave also obeyed `policy.eligible`, whose columns are
    the flags of the context; one of them must be untrue for everybody in the row.
    """
    cells, (rows, arms) = experiment.cells, experiment.design.probabilities.shape
    ruled_out = np.zeros((rows, arms), dtype=bool)
    if (eligible := experiment.eligible) is not None:
        for arm in range(arms):
            ruled_out[:, arm] = sum_by(cells.design, eligible[:, arm], rows) == 0
    unexplained = (experiment.design.probabilities == 0) & ~ruled_out
    for name, kind in experiment.extra_columns.context.items():
        if kind == "flag":
            allowed = sum_by(cells.design, experiment.context(name) == 1, rows) > 0
            ruled_out |= ~(unexplained & allowed[:, None]).any(axis=0)
    return ruled_out


def _nearly_certain_arms(units: Units) -> list[Figure]:
    if units.experiment.cells.logged_propensity is None:
        return []
    had_choice = ((units.probabilities != 0).sum(axis=1) > 1).take(units.block)
    sure = had_choice & (units.propensity > _NEARLY_CERTAIN)
    people = units.count[sure].sum()
    elsewhere = units.count[sure] @ (1 / units.propensity[sure] - 1)
    if elsewhere >= 1 or people < _NEGLIGIBLE_SHARE * units.count.sum():
        return []
    complaint = (
        f"{people:,.0f} {units.noun} were all but certain to get their arm, with a logged "
        f"probability above {_NEARLY_CERTAIN}, so nobody like them is in another"
    )
    return [Figure(0.0, complaint)]
