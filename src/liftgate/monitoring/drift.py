"""How a batch differs from the reference, and which differences deserve an alert."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from liftgate.core.arrays import Features, Floats, snap
from liftgate.core.progress import track
from liftgate.decision import PricedModel
from liftgate.evaluation.breakdown import FEWEST_PEOPLE
from liftgate.monitoring.health import SMALLEST_DISTANCE, Alert, AlertKind, Shift
from liftgate.monitoring.methods import (
    compare_levels,
    compare_numbers,
    compare_shares,
    percentiles_moved,
)
from liftgate.monitoring.reference import BatchSample, Reference
from liftgate.schema.features import Feature

# The chance that an unshifted batch raises any of these alerts.
_SIGNIFICANCE = 0.005
# The smallest distance that matters, and what to do about one.
_ALERTS: dict[AlertKind, tuple[float, str]] = {
    "score_drift": (
        SMALLEST_DISTANCE,
        "The model now meets other people; retrain on a recent experiment.",
    ),
    "feature_drift": (
        SMALLEST_DISTANCE,
        "Check its unit and its source; if the change is real, retrain.",
    ),
    "arm_mix": (0.05, "Check that the new mix and its cost are acceptable."),
    "missing_values": (0.02, "Check the job that supplies it."),
    "unseen_categories": (0.01, "They are scored as missing; correct their spelling, or retrain."),
}


def measure_shifts(
    policy: PricedModel, reference: Reference, batch: BatchSample
) -> tuple[Shift, ...]:
    people = reference.features, batch.features
    scores = [policy.scores_of(features) for features in people]
    shares = map(partial(_typical_shares, policy), people, scores)
    shifts = [*_score_shifts(policy, *scores), *_mix_shifts(policy, *shares)]
    features = policy.schema.features
    for place, feature in enumerate(track(features, "Comparing features", len(features))):
        shifts += _feature_shifts(feature, reference.features[:, place], batch, place)
    inflation = _variance_inflation(reference, batch)
    # A p-value's logarithm is inversely proportional to the variance.
    return tuple(
        replace(shift, p_value=min(shift.p_value ** (1 / inflation) * len(shifts), 1.0))
        for shift in shifts
    )


def drift_alerts(shifts: tuple[Shift, ...]) -> list[Alert]:
    """The shifts that are both real and large enough to matter."""
    alerts = []
    for shift in shifts:
        smallest, advice = _ALERTS[shift.kind]
        emptied = shift.kind == "missing_values" and shift.batch == 1
        if emptied or (shift.p_value < _SIGNIFICANCE and shift.distance >= smallest):
            alerts.append(Alert(shift.kind, f"{shift.description}. {advice}"))
    return alerts


def _typical_shares(policy: PricedModel, features: Features, scores: Floats) -> Floats:
    """Each row's share of each arm, were these a list of eligible people at the mean prices."""
    economics = policy.economics
    context = policy.sample.typical_context(economics)
    offers = economics.offers(policy.forecast(features, scores), context)
    problem = policy.problem(offers, np.ones(len(features)))
    return policy.prices_for(problem, economics.people_in_list or len(features)).shares(problem)


def _variance_inflation(reference: Reference, batch: BatchSample) -> float:
    """At worst, people who share a cluster or an id are copies of each other."""
    before, after = len(reference.features), len(batch.features)
    repeats = 1 + (reference.cluster_size - 1) * after / batch.rows
    return (reference.repeats / before + repeats / after) / (1 / before + 1 / after)


def _score_shifts(policy: PricedModel, before: Floats, after: Floats) -> Iterator[Shift]:
    for place, arm in enumerate(policy.arms[1:], start=1):
        scores = snap(before[:, place]), snap(after[:, place])
        yield _number_shift("score_drift", arm, f"the scores for {arm!r}", *scores)


def _mix_shifts(policy: PricedModel, before: Floats, after: Floats) -> Iterator[Shift]:
    """The policy's own shares of each arm, so that exploring is not mistaken for drift."""
    for arm, then, now in zip(policy.arms, before.sum(axis=0), after.sum(axis=0), strict=True):
        words = f"The policy gives {arm!r} to"
        yield _share_shift("arm_mix", arm, words, (then, len(before)), (now, len(after)))


def _feature_shifts(
    feature: Feature, reference: Features, batch: BatchSample, place: int
) -> Iterator[Shift]:
    name = feature.name
    before, after = (
        values[np.isfinite(values)].astype(np.float64)
        for values in (reference, batch.features[:, place])
    )
    yield _share_shift(
        "missing_values",
        name,
        f"{name!r} is missing in",
        (len(reference) - len(before), len(reference)),
        (batch.missing[name], batch.rows),
    )
    if feature.kind == "category":
        # Levels seen once show how often a new one turns up by chance (Good and Turing).
        by_chance = int((np.bincount(before.astype(np.intp)) == 1).sum())
        unseen = _share_shift(
            "unseen_categories",
            name,
            f"{name!r} has values not seen in training in",
            (by_chance, len(reference)),
            (batch.unseen[name], batch.rows),
        )
        excess = max(batch.unseen[name] / batch.rows - by_chance / len(reference), 0)
        yield replace(unseen, size=excess, distance=excess)
    if not (len(before) and len(after)):
        return
    if feature.kind == "category":
        yield _level_shift(feature, before, after)
    else:
        yield _number_shift(
            "feature_drift", name, repr(name), before, after, feature.kind == "date"
        )


def _number_shift(
    kind: AlertKind, name: str, subject: str, before: Floats, after: Floats, dates: bool = False
) -> Shift:
    title = f"score for {name}" if kind == "score_drift" else name + " (days since 1970)" * dates
    distance, p_value, widgets = compare_numbers(title, before, after)
    if min(len(before), len(after)) < FEWEST_PEOPLE:
        return _undescribed(kind, name, subject, distance, p_value)
    means, spread = (float(before.mean()), float(after.mean())), float(before.std())
    then, now = (np.datetime64(round(mean), "D") if dates else f"{mean:.4g}" for mean in means)
    size = abs(means[1] - means[0]) / spread if np.ptp(before) else None
    description = f"The mean of {subject} is {now}, and was {then}"
    if size is not None:
        description += f": it moved by {size:,.2f} standard deviations"
        if distance > size + _ALERTS[kind][0] / 2:
            # The mean hides a change of shape, or an outlier makes the deviation large.
            moved = percentiles_moved(before, after)
            description += f", while values moved by {moved:.1f} percentiles on average"
    return Shift(kind, name, size, distance, p_value, *means, description, widgets)


def _level_shift(feature: Feature, before: Floats, after: Floats) -> Shift:
    name = feature.name
    distance, p_value, widgets = compare_levels(name, before, after, feature.levels)
    if min(len(before), len(after)) < FEWEST_PEOPLE:
        return _undescribed("feature_drift", name, repr(name), distance, p_value)
    earlier, later = (
        np.bincount(codes.astype(np.intp), minlength=len(feature.levels))
        for codes in (before, after)
    )
    level = int(np.argmax(np.abs(later / len(after) - earlier / len(before))))
    then, now = float(earlier[level] / len(before)), float(later[level] / len(after))
    is_common = max(earlier[level], later[level]) >= FEWEST_PEOPLE
    shown = f"{feature.levels[level]!r:.60}" if is_common else "a rare value"
    description = f"In the mix of {name!r}, {shown} is {now:.1%} of rows, and was {then:.1%}"
    size = abs(now - then)
    return Shift("feature_drift", name, size, distance, p_value, then, now, description, widgets)


def _undescribed(
    kind: AlertKind, name: str, subject: str, distance: float, p_value: float
) -> Shift:
    description = f"The change in {subject} rests on too few rows to show its figures"
    # Capped, since the distance of a lone value would tell that value.
    return Shift(kind, name, None, round(min(distance, 1.0), 1), p_value, None, None, description)


def _share_shift(
    kind: AlertKind, name: str, words: str, before: tuple[float, int], after: tuple[float, int]
) -> Shift:
    """`before` and `after` are each a count, and the rows it is out of."""
    p_value = compare_shares(np.rint(before[0]), before[1], np.rint(after[0]), after[1])
    then, now = float(before[0] / before[1]), float(after[0] / after[1])
    description = f"{words} {now:.1%} of rows, where {then:.1%} is expected"
    return Shift(
        kind, name, abs(now - then), abs(now - then), float(p_value), then, now, description
    )
