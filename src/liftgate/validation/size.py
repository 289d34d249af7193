"""The checks that there is enough to learn from."""

import numpy as np

from liftgate.core.arrays import Floats, sum_by
from liftgate.experiment import Experiment
from liftgate.validation.arm_summaries import PropensityWeights
from liftgate.validation.criteria import Bounded, Criterion, Figure
from liftgate.validation.outcomes import people_apart_from
from liftgate.validation.units import Units

_SAMPLED_CELLS = 1 << 18
_FEWEST_PEOPLE = 100
_FEWEST_PEOPLE_PER_ARM = 10
_FEWEST_CLUSTERS_PER_ARM = 5
_FEWEST_RESPONDERS = 20
_FEWEST_RESPONDERS_PER_ARM = 5
# Uneven weights may shrink an arm to this many effective rows, or a small arm to this share.
_FEWEST_EFFECTIVE_ROWS = 30
_LEAST_EFFECTIVE_SHARE = 0.25


def size_criteria(
    units: Units, experiment: Experiment, weighting: PropensityWeights | None
) -> list[Criterion]:
    """`experiment` is that of `units`, pooled by design."""
    return [
        Criterion(
            "empty_arms",
            [_per_arm(experiment, experiment.arm_rows, "rows with an outcome", 2)],
            "Every arm has outcomes",
            "Leave such an arm out with data.arms, or collect its outcomes.",
            waivable=False,
        ),
        _enough_people(units, experiment),
        _enough_responders(experiment if experiment.binary else units.experiment),
        _effective_size(experiment, weighting),
    ]


def _per_arm(experiment: Experiment, counts: Floats, what: str, least: int) -> Bounded:
    return Bounded(
        [
            Figure(count, f"{arm!r} has {count:,.0f} {what} and needs {least}")
            for arm, count in zip(experiment.arms, counts, strict=True)
        ],
        least=least,
    )


def _enough_people(units: Units, experiment: Experiment) -> Criterion:
    rows = experiment.rows
    measures = [
        Bounded(
            [Figure(rows, f"there are {rows:,} rows, and {_FEWEST_PEOPLE} are needed")],
            least=_FEWEST_PEOPLE,
        ),
        _per_arm(experiment, experiment.arm_rows, "rows", _FEWEST_PEOPLE_PER_ARM),
    ]
    if experiment.settings.cluster:
        clusters = units.independent.sizes.sum(axis=0)
        measures.append(_per_arm(experiment, clusters, "clusters", _FEWEST_CLUSTERS_PER_ARM))
    return Criterion(
        "enough_people",
        measures,
        f"The smallest arm has {experiment.arm_rows.min():,.0f} rows",
        "The experiment is too small to learn from. Collect more rows, or leave small arms out "
        "with data.arms.",
    )


def _enough_responders(experiment: Experiment) -> Criterion:
    responders, what = _responders(experiment)
    total, rows = responders.sum(), experiment.arm_rows
    needed = max(_FEWEST_RESPONDERS, _FEWEST_RESPONDERS_PER_ARM * len(rows))
    # An arm with no responders is a finding, unless it is too small to expect any.
    hoped = np.maximum(responders, rows * total / max(experiment.rows, 1))
    return Criterion(
        "enough_responders",
        [
            Bounded(
                [Figure(total, f"{total:,.0f} people {what}, and {len(rows)} arms need {needed}")],
                least=needed,
            ),
            _per_arm(experiment, np.floor(hoped), f"people who {what}", 1),
        ],
        f"At least {total:,.0f} people {what}",
        "The experiment is too thin to learn from. Collect more rows, choose a more common "
        "data.outcome, or keep fewer arms with data.arms.",
    )


def _responders(experiment: Experiment) -> tuple[Floats, str]:
    """Per arm, the people on the rarer side of the outcome, and the words for them."""
    cells, arms, name = experiment.cells, len(experiment.arms), experiment.settings.outcome
    if experiment.binary:
        ones = np.rint(sum_by(cells.arm, cells.count * cells.mean, arms))
        if ones.sum() <= experiment.rows / 2:
            return ones, f"have {name!r} = 1"
        return experiment.arm_rows - ones, f"have {name!r} = 0"
    # If nearly all outcomes are one value, it is the median of the cells that hold one value.
    some = slice(_SAMPLED_CELLS)
    alike = cells.mean[some][cells.squares[some] == 0]
    sample = alike[:: len(alike) // 1000 + 1]
    usual = float(np.quantile(sample, 0.5, method="lower")) if len(sample) else 0.0
    differing = people_apart_from(experiment, usual)
    return sum_by(cells.arm, differing, arms), f"differ from the usual {name!r}"


def _effective_size(experiment: Experiment, weighting: PropensityWeights | None) -> Criterion:
    figures, if_passed = [], "Not known without probabilities"
    if weighting is not None:
        needed = np.minimum(_FEWEST_EFFECTIVE_ROWS, _LEAST_EFFECTIVE_SHARE * experiment.arm_rows)
        figures = [
            Figure(
                worth - least,
                f"after weighting, the {rows:,.0f} rows of {arm!r} are worth {worth:,.1f}, and "
                f"{least:,.1f} are needed",
            )
            for arm, rows, worth, least in zip(
                experiment.arms, experiment.arm_rows, weighting.effective_rows, needed, strict=True
            )
        ]
        if_passed = (
            f"The effective sample size is {weighting.effective_sample_size:,.0f} of "
            f"{experiment.rows:,} rows"
        )
    return Criterion(
        "effective_sample_size",
        [Bounded(figures, least=0)],
        if_passed,
        f"{if_passed}: a few rows with tiny probabilities would decide every estimate. Collect "
        "more rows, or explore more.",
        waivable=False,
    )
