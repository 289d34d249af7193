"""Which features drive a policy's scores, and which segments gain most and least."""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Floats, ratio, sum_by
from liftgate.core.estimate import Estimate
from liftgate.decision import PricedModel
from liftgate.estimation.contrast import arm_weights, contrast
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.evaluation.breakdown import FEWEST_PEOPLE, Breakdown
from liftgate.experiment import CompressedLog
from liftgate.schema.rows import require_column

_PREDICTIONS = 50_000
_SEGMENTED_FEATURES = 4
_SEGMENTS_AT_EACH_END = 4
_SMALLEST_SHARE = 0.01


@dataclass(frozen=True)
class Segment:
    name: str
    rows: int
    # The arm other than control that the model favours here, and its effect over control.
    arm: str
    predicted: float
    measured: Estimate


def drivers(policy: PricedModel, experiment: CompressedLog) -> dict[str, float]:
    """Each feature's share of the change in scores when it is shuffled, largest first."""
    cells, names = experiment.cells, policy.schema.names
    if not names:
        return {}
    random = np.random.default_rng(0)
    size = int(np.clip(_PREDICTIONS // len(names), 200, 2_000))
    people = sum_by(experiment.patterns.of_cell, cells.count)
    sample = experiment.patterns.example[random.choice(len(people), size, p=people / people.sum())]
    features = policy.schema.recode(cells.features[sample], experiment.schema)
    scores, changes = policy.scores_of(features), []
    for place in range(len(names)):
        shuffled = features.copy()
        shuffled[:, place] = np.roll(features[:, place], 1)
        changes.append(float(((policy.scores_of(shuffled) - scores) ** 2).mean()))
    ordered = sorted(zip(names, changes, strict=True), key=lambda entry: -entry[1])
    return {name: change / sum(changes) for name, change in ordered if change > 0}


def segments(
    dr_scores: DoublyRobustScores, effects: Floats, gains: Floats, by: list[str]
) -> list[Segment]:
    """The segments of the first features in `by` with the highest and lowest predicted net gain.

    Predicted `effects` and net `gains` (cells × arms) choose them and outcomes measure them, so
    the extremes are not flattered.
    """
    experiment = dr_scores.experiment
    cells, arms = experiment.cells, len(experiment.arms)
    candidates = []
    for name in by[:_SEGMENTED_FEATURES]:
        place = require_column(name, experiment.schema.names, "The data", "a feature")
        feature, values = experiment.schema.features[place], cells.features[:, place].astype(float)
        groups = Breakdown.of(feature, values, cells.count)
        labels, member = groups.names, groups.of_values(values)
        people, (compact, group) = sum_by(member, cells.count), dr_scores.pooled(member)
        predicted, net = (
            ratio(np.array([sum_by(member, cells.count * arm) for arm in each.T]), people)
            for each in (effects, gains)
        )
        large = people >= max(FEWEST_PEOPLE, _SMALLEST_SHARE * experiment.rows)
        for index in np.flatnonzero(large):
            arm, inside = 1 + int(np.argmax(net[1:, index])), compact.filter(group == index)
            effect = contrast(inside, arm_weights(arms, arm)).estimate()
            found = labels[index], int(people[index]), experiment.arms[arm], predicted[arm, index]
            candidates.append((net[arm, index], Segment(*found, effect)))
    ordered = [segment for _, segment in sorted(candidates, key=lambda entry: -entry[0])]
    top, rest = ordered[:_SEGMENTS_AT_EACH_END], ordered[_SEGMENTS_AT_EACH_END:]
    return top + rest[-_SEGMENTS_AT_EACH_END:]
