"""Earlier rows count less once the outcomes of the people whom a policy treats have changed."""

import numpy as np
import pandas as pd
import pytest

import liftgate
from tests.auto.helpers import bell_curves, experiment_of

FEATURES = ["x0", "x1", "x2", "x3"]
NEW = bell_curves(np.random.default_rng(9), 5_000)


def programme(later, rows=4_000, seed=0, draw=bell_curves):
    """An experiment and six lists that treat whoever has x0 above 0, and explore 6%. `later` gives
    the baseline and the effect in the last four weeks."""
    random, weeks = np.random.default_rng(seed), []
    for week in range(7):
        people = draw(random, rows)
        baseline, effect = later(people) if week >= 3 else (people["x2"], 0.3 * people["x0"])
        chance = np.where(people["x0"] > 0, 0.97, 0.03) if week else np.full(rows, 0.5)
        treated = random.random(rows) < chance
        arm = np.where(treated, "treated", "control")
        logged = {"propensity_treated": chance, "propensity_control": 1 - chance}
        drawn = {"assigned_arm": arm, "policy_version": 1, **logged} if week else {"arm": arm}
        outcome = baseline + treated * effect + random.normal(size=rows)
        weeks.append(people.assign(week=week, y=outcome, **drawn))
    return pd.concat(weeks, ignore_index=True)


def test_effects_that_move_to_other_people_are_learned_from_the_waves_since():
    log = programme(lambda people: (people["x2"], 0.3 * people["x1"]))
    by_wave, pooled = (
        liftgate.fit(experiment_of(log, FEATURES, **waves)) for waves in ({"strata": "week"}, {})
    )
    assert by_wave.details["changed_in"] == "3"
    ours, stale = (NEW["x1"] @ (each.assign(NEW) == "treated") for each in (by_wave, pooled))
    assert ours > stale + 0.2 * NEW["x1"].clip(lower=0).sum()


@pytest.mark.parametrize("unit", [1, 1e6])
def test_the_scores_follow_the_new_effects_in_any_unit(unit):
    log = programme(lambda people: (people["x2"], 0.3 * people["x1"]))
    policy = liftgate.fit(experiment_of(log.assign(y=unit * log["y"]), FEATURES, strata="week"))
    old, new = np.linalg.lstsq(NEW[["x0", "x1"]], policy.score(NEW)["treated"])[0]
    assert new > old


@pytest.mark.parametrize(("feature", "changed_in"), [("x0", None), ("x1", "3")])
def test_people_who_share_cells_show_a_change_as_well(feature, changed_in):
    def signs(random, rows):
        return np.sign(bell_curves(random, rows))

    log = programme(lambda people: (people["x2"], 0.15 * people[feature]), draw=signs)
    details = liftgate.fit(experiment_of(log, FEATURES, strata="week")).details
    assert details.get("changed_in") == changed_in


@pytest.mark.parametrize(("shift", "factor"), [(0, 1), (3, 1), (0, 1.5)])
def test_a_season_that_moves_everybodys_outcome_is_no_change(shift, factor):
    log = programme(lambda people: (shift + factor * people["x2"], 0.3 * people["x0"]))
    assert "changed_in" not in liftgate.fit(experiment_of(log, FEATURES, strata="week")).details


def test_a_change_in_who_buys_anyway_is_not_taken_for_an_effect():
    log = programme(lambda people: (people["x2"] + people["x1"], 0.3 * people["x0"]))
    policy = liftgate.fit(experiment_of(log, FEATURES, strata="week"))
    slopes = np.linalg.lstsq(NEW[["x0", "x1"]], policy.score(NEW)["treated"])[0]
    assert policy.details["changed_in"] == "3"
    assert slopes == pytest.approx([0.3, 0], abs=0.12)
