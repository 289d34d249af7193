"""Which features drive a policy's scores, and which segments gain most and least."""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Floats, sum_by
from liftgate.core.estimate import Estimate
from liftgate.decision import Policy
from liftgate.estimation.contrast import arm_weights, contrast, pooled
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.evaluation.breakdown import FEWEST_PEOPLE, group_names, group_of, quartile_cuts
from liftgate.experiment import Experiment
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


def drivers(policy: Policy, experiment: Experiment) -> dict[str, float]:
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
        cuts, exact = quartile_cuts(feature, values, cells.count)
        labels, member = group_names(feature, cuts, exact), group_of(feature, values, cuts)
        people = sum_by(member, cells.count, len(labels))
        effect_totals, gain_totals = (
            np.column_stack([sum_by(member, cells.count * arm, len(labels)) for arm in each.T])
            for each in (effects, gains)
        )
        compact, group = pooled(dr_scores, member)
        large = people >= max(FEWEST_PEOPLE, _SMALLEST_SHARE * experiment.rows)
        for index in np.flatnonzero(large):
            predicted, net = (
                effect_totals[index] / people[index],
                gain_totals[index] / people[index],
            )
            arm = 1 + int(np.argmax(net[1:]))
            inside = (group == index) * experiment.rows / people[index]
            weights = inside[:, None] * arm_weights(arms, arm)
            measured = contrast(compact, weights).value
            # The segment's size is a count of these same people.
            effect = contrast(compact, weights, influence=measured * (1 - inside)).estimate()
            segment = Segment(
                labels[index], int(people[index]), experiment.arms[arm], predicted[arm], effect
            )
            candidates.append((float(net[arm]), segment))
    ordered = [segment for _, segment in sorted(candidates, key=lambda entry: -entry[0])]
    top, rest = ordered[:_SEGMENTS_AT_EACH_END], ordered[_SEGMENTS_AT_EACH_END:]
    return top + rest[-_SEGMENTS_AT_EACH_END:]
