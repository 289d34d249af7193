"""The checks on columns, ids and logged probabilities that need no statistics."""

import numpy as np

from liftgate.core.arrays import Floats, sum_by
from liftgate.experiment import Experiment
from liftgate.schema.features import Feature
from liftgate.validation.criteria import Bounded, Criterion, Figure, none_of
from liftgate.validation.units import Units

_CHUNK_VALUES = 1 << 18
_SAMPLED_CELLS = 100_000
# Whole numbers drawn independently tie about as often as they are neighbours; ids never tie.
_MOST_NEIGHBOURS_WITHOUT_A_TIE = 25
_FEWEST_LEVELS_OF_AN_ID = 50
_FEWEST_IN_WAVE = 100


def column_criteria(experiment: Experiment) -> list[Criterion]:
    names, settings = experiment.schema.names, experiment.settings
    known, infinite = _value_counts(experiment)
    absent = [name for name in settings.features if name not in names]
    infinite_outcomes = experiment.cells.count[~np.isfinite(experiment.cells.mean)].sum()
    gaps = int((known < experiment.rows).sum())
    return [
        Criterion(
            "columns",
            [
                none_of(len(absent), f"features are absent: {', '.join(map(repr, absent))}"),
                Bounded([Figure(len(experiment.arms), "there is no arm but control")], least=2),
            ],
            f"The arm, the outcome and {len(names):,} features are present",
            "Check data.features, data.treatment and data.arms against the file.",
            waivable=False,
        ),
        Criterion(
            "types",
            [
                none_of(infinite_outcomes, f"rows have no finite {settings.outcome!r}"),
                Bounded(
                    [
                        Figure(rows, f"{name!r} is infinite in {rows:,.0f} rows")
                        for name, rows in zip(names, infinite, strict=True)
                    ],
                    most=0,
                ),
            ],
            f"The outcome is {'binary' if experiment.binary else 'a number'}, and "
            f"categories make up {len(experiment.schema.categorical):,} of the features",
            "Correct these values, or list them in data.missing.",
            waivable=False,
        ),
        Criterion(
            "missing_values",
            [
                Bounded(
                    [
                        Figure(rows, f"{name!r} is empty in every row")
                        for name, rows in zip(names, known, strict=True)
                    ],
                    least=min(experiment.rows, 1),
                )
            ],
            f"Values are missing in {gaps:,} of the features, and none is empty",
            "Remove it from data.features: scoring refuses an empty feature.",
            waivable=False,
        ),
        _vanished_features(experiment, known),
        Criterion(
            "id_like_features",
            [
                Bounded(
                    [
                        Figure(
                            _looks_like_id(experiment, place, feature),
                            f"{feature.name!r} looks like an id: people do not share its values",
                            feature.name,
                        )
                        for place, feature in enumerate(experiment.schema.features)
                    ],
                    most=0,
                )
            ],
            "No feature looks like an id",
            "Remove it from data.features, and name it in data.id.",
            by_feature=True,
        ),
    ]


def _vanished_features(experiment: Experiment, known: Floats) -> Criterion:
    """`known` holds, for each feature, the people who have a value."""
    cells, figures = experiment.cells, []
    gappy = np.flatnonzero(known < experiment.rows)
    if len(experiment.waves) > 1 and len(gappy):
        latest = np.flatnonzero(cells.wave == cells.wave.max())
        rows, wave = cells.count[latest].sum(), experiment.waves[cells.wave.max()]
        for place in gappy if _FEWEST_IN_WAVE <= rows < experiment.rows else ():
            name = experiment.schema.names[place]
            usual = known[place] > (experiment.rows - rows) / 2
            gone = usual and np.isnan(cells.features[latest, place]).all()
            figures.append(Figure(gone, f"{name!r} is empty in the latest wave, {wave!r}", name))
    return Criterion(
        "vanished_features",
        [Bounded(figures, most=0)],
        "No feature has gone from the latest wave",
        "If its column was renamed, give it one name in all waves. If it is no longer collected, "
        "remove it from data.features: scoring refuses an empty feature.",
        by_feature=True,
    )


def unit_criteria(experiment: Experiment) -> list[Criterion]:
    audit, settings = experiment.audit, experiment.settings
    no_ids = "data.id is not set, so every row counts as another person"
    removed = audit.rows_of_repeated_ids
    return [
        Criterion(
            "duplicate_ids",
            [none_of(audit.repeated_ids, f"ids in {settings.id!r} have more than one row")]
            if settings.id
            else [],
            no_ids
            if settings.id is None
            else f"data.repeated_ids left out {removed:,} rows, and no id repeats now"
            if removed
            else "No id repeats",
            "Set data.repeated_ids to `first` to keep each id's first row, or to `drop` to leave "
            "such ids out. If people return in later waves, name the wave in data.strata.",
        ),
        Criterion(
            "ids_in_two_arms",
            [none_of(audit.ids_in_two_arms, f"ids in {settings.id!r} are in more than one arm")]
            if settings.id
            else [],
            no_ids if settings.id is None else "No id is in two arms",
            "Set data.repeated_ids to `drop` or `first`. If people were randomized again in later "
            "waves, name the wave in data.strata.",
        ),
        Criterion(
            "clusters_in_two_arms",
            [
                none_of(
                    audit.clusters_in_two_arms,
                    f"clusters in {settings.cluster!r} are in more than one arm",
                )
            ]
            if settings.cluster
            else [],
            "data.cluster is not set" if settings.cluster is None else "No cluster is in two arms",
            "data.cluster must name the unit that was randomized. If arms were drawn within "
            "these groups, name the column in data.strata instead.",
        ),
    ]


def eligibility(experiment: Experiment) -> Criterion:
    cells, eligible = experiment.cells, experiment.eligible
    figures, if_passed = [], "data.eligible is not set, so everybody could get every arm"
    if eligible is not None:
        forbidden = ~eligible[np.arange(len(cells)), cells.arm]
        rows = sum_by(cells.arm, cells.count * forbidden, len(experiment.arms))
        figures = [
            Figure(count, f"{count:,.0f} rows got {arm!r} although data.eligible forbids it")
            for arm, count in zip(experiment.arms, rows, strict=True)
        ]
        if_passed = "Nobody got an arm that data.eligible forbids"
        if blank := experiment.audit.rows_without_eligibility:
            if_passed += f"; {blank:,} rows have a blank there, which means not eligible"
    return Criterion(
        "eligibility",
        [Bounded(figures, most=0)],
        if_passed,
        "data.eligible must name columns that the draw obeyed, as they were at the time; a blank "
        "means not eligible. If the experiment had no such rule, move it to policy.eligible, "
        "which binds only the decisions.",
        waivable=False,
    )


def probabilities(units: Units) -> Criterion:
    audit, propensity = units.experiment.audit, units.propensity
    files = ", ".join(audit.files_without_probabilities[:3])
    # Under data.eligible, a probability of 0 is a forbidden arm, which has a check of its own.
    never = (propensity <= 0) & (units.experiment.eligible is None)
    impossible = units.count[never | (propensity > 1)].sum()
    unknown = max(audit.rows_without_probabilities, units.count[np.isnan(propensity)].sum())
    return Criterion(
        "probabilities",
        [
            none_of(
                unknown,
                "rows were assigned by a policy that logged no probabilities"
                + (f" (in {files})" if files else ""),
            ),
            none_of(impossible, f"{units.noun} got an arm whose probability is not in (0, 1]"),
        ],
        "The probability of every row's arm is known",
        "A policy's own choices are confounded with the features, so they cannot be learned from. "
        "Take those rows out of the data, and score with `liftgate score --explore 0.1`.",
        waivable=False,
    )


def _value_counts(experiment: Experiment) -> tuple[Floats, Floats]:
    """Per feature, the people whose value is known, and those whose value is infinite."""
    features, count = experiment.cells.features, experiment.cells.count
    known = np.full(features.shape[1], float(experiment.rows))
    infinite = np.zeros(features.shape[1])
    step = _CHUNK_VALUES // max(features.shape[1], 1) + 1
    for start in range(0, len(count), step):
        values, people = features[start : start + step], count[start : start + step]
        if not np.isfinite(values).all():
            known -= people @ np.isnan(values)
            infinite += people @ np.isinf(values)
    return known, infinite


def _looks_like_id(experiment: Experiment, place: int, feature: Feature) -> bool:
    cells = experiment.cells
    if feature.kind == "category":
        return len(feature.levels) >= max(_FEWEST_LEVELS_OF_AN_ID, 0.9 * experiment.rows)
    if feature.kind == "date" or len(cells) < experiment.rows:
        return False
    values = cells.features[:_SAMPLED_CELLS, place]
    if (values != np.floor(values)).any() or np.isinf(values).any():
        return False
    gaps = np.diff(np.sort(values))
    return bool(gaps.all() and (gaps == 1).sum() > _MOST_NEIGHBOURS_WITHOUT_A_TIE)
