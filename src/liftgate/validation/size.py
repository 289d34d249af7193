"""The checks that there is enough to learn from."""

from itertools import compress

import numpy as np

from liftgate.core.arrays import Flags, Floats
from liftgate.validation.criteria import Criterion, Figure
from liftgate.validation.log import Log
from liftgate.validation.totals import effective_rows

# With less than these, the normal approximation behind every interval is poor.
_FEWEST_PEOPLE = 100
_FEWEST_PEOPLE_PER_ARM = 10
_FEWEST_CLUSTERS_PER_ARM = 5
_FEWEST_RESPONDERS = 20
_FEWEST_RESPONDERS_PER_ARM = 5
# Uneven weights may shrink an arm to this many effective rows, or a small arm to this share.
_FEWEST_EFFECTIVE_ROWS = 30
_LEAST_EFFECTIVE_SHARE = 0.25


def _planned_arms(log: Log) -> Flags:
    """The arms that must be large enough: control, the largest other, and those of the planned
    experiment. One that a policy explores or adds later starts small, and must not stop the run."""
    design, units = log.experiment.design, log.units
    planned: Flags = (design.probabilities[~design.logged] != 0).any(axis=0)
    planned |= np.isnan(units.probabilities[units.block_wave == units.block_wave[0]]).any(axis=0)
    planned[0] = True
    if len(planned) > 1:
        planned[1 + np.argmax(log.totals.rows[1:])] = True
    return planned


def _shortfalls(log: Log, counts: Floats, what: str, least: int) -> list[Figure]:
    return [
        Figure(least - count, f"{arm!r} has {count:,.0f} {what} and needs {least}")
        for arm, count in compress(zip(log.arms, counts, strict=True), _planned_arms(log))
    ]


def _with_fewer_arms(log: Log) -> str:
    """`data.arms` cannot drop rows where only the taken arm's probability is known."""
    return "" if log.settings.propensity else ", or leave small arms out with data.arms"


def empty_arms(log: Log) -> Criterion:
    return Criterion(
        "Every arm has outcomes",
        f"Check the arm's spelling, collect its outcomes{_with_fewer_arms(log)}.",
        faults=_shortfalls(log, log.totals.rows, "rows with an outcome", 2),
        waivable=False,
    )


def enough_people(log: Log) -> Criterion:
    rows, total = log.totals.rows, log.totals.rows.sum()
    faults = [
        Figure(
            _FEWEST_PEOPLE - total, f"there are {total:,.0f} rows, and {_FEWEST_PEOPLE} are needed"
        ),
        *_shortfalls(log, rows, "rows", _FEWEST_PEOPLE_PER_ARM),
    ]
    if log.settings.cluster:
        faults += _shortfalls(log, log.totals.clusters, "clusters", _FEWEST_CLUSTERS_PER_ARM)
    return Criterion(
        f"The smallest arm has {rows.min():,.0f} rows",
        f"The experiment is too small to learn from. Collect more rows{_with_fewer_arms(log)}.",
        faults=faults,
    )


def enough_responders(log: Log) -> Criterion:
    rows, responders, name = log.totals.rows, log.totals.unusual, log.settings.outcome
    what = f"differ from the usual {name!r}"
    if log.experiment.binary:
        what = f"have {name!r} = {1 - log.usual_outcome:.0f}"
    total, arms = responders.sum(), int(_planned_arms(log).sum())
    needed = max(_FEWEST_RESPONDERS, _FEWEST_RESPONDERS_PER_ARM * arms)
    overall = Figure(needed - total, f"{total:,.0f} people {what}, and {arms} arms need {needed}")
    # An arm with no responders is a finding, unless it is too small to expect any.
    hoped = np.floor(np.maximum(responders, rows * total / rows.sum()))
    return Criterion(
        f"At least {total:,.0f} people {what}",
        "The experiment is too thin to learn from. Collect more rows, choose a more common "
        f"data.outcome{_with_fewer_arms(log)}.",
        faults=[overall, *_shortfalls(log, hoped, f"people who {what}", 1)],
    )


def effective_sample_size(log: Log) -> Criterion:
    # Summed over the rows of the design, so that a wave which explores little takes nothing away.
    rows, worth = log.totals.rows, effective_rows(*log.totals.weights_by_design).sum(axis=0)
    needed = np.minimum(_FEWEST_EFFECTIVE_ROWS, _LEAST_EFFECTIVE_SHARE * rows)
    figures = [
        Figure(
            needed[arm] - worth[arm],
            f"after weighting, the {rows[arm]:,.0f} rows of {log.arms[arm]!r} are worth "
            f"{worth[arm]:,.1f}, and {needed[arm]:,.1f} are needed",
        )
        for arm in np.flatnonzero(_planned_arms(log))
    ]
    return Criterion(
        "No arm rests on a few heavily weighted rows",
        "A few rows with tiny probabilities would decide every estimate. Collect more rows, or "
        "explore more.",
        faults=figures,
        waivable=False,
    )
