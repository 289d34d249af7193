"""Logs whose sample is only a part of them, against the same logs in memory.

A log spills here at a few thousand cells, and so stands for one a thousand times its size.
"""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from liftgate.compression import collection, shuffle
from liftgate.core import groups
from liftgate.decision import rationing
from liftgate.decision.offers import Offers
from liftgate.experiment import read_experiment
from liftgate.learners.auto import budgets
from liftgate.learners.auto.sampling import draw_sample
from liftgate.promotion.learning import learn_validated, recipe_from
from liftgate.promotion.prospects import design_effect_of
from liftgate.promotion.state import CONTROL
from liftgate.schema.settings import DataSettings
from liftgate.validation import validate
from tests.helpers import experiment_of

ROLES = {"treatment": "arm", "control": "none", "outcome": "y", "features": ["x", "z"]}
STORES = {"cluster": "store", "strata": "wave"}


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    monkeypatch.setattr(groups, "_PROBED_ROWS", 50)
    monkeypatch.setattr(collection, "_FEW_CELLS", 10)
    monkeypatch.setattr(shuffle, "_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(shuffle, "_FEWEST_CELLS_IN_MEMORY", 5000)

    def run(frame, data=None, **keys):
        frame.to_parquet(path := tmp_path / "log.parquet")
        settings = DataSettings.parse(ROLES | (data or {}))
        recipe = recipe_from(settings, {"method": "best_arm"} | keys, None)
        read = partial(read_experiment, path, settings, extra_columns=recipe.extra_columns)
        one, many = read(), read(overflow=tmp_path / "rest")
        assert 2 * many.sample().rows < one.rows
        return [learn_validated(log, recipe, validate(log)) for log in (one, many)]

    return run


def stores(number, size, waves=1):
    """Half of the stores get the offer, drawn afresh in each wave. It has no effect."""
    random, rows = np.random.default_rng(number), number * size * waves
    store, wave = np.tile(np.arange(number).repeat(size), waves), np.arange(rows) // (number * size)
    treated = np.array([random.permutation(number) % 2 for _ in range(waves)])
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["x", "z", "y"])
    return frame.assign(
        store=store,
        wave=wave + 1,
        treated=treated[wave, store],
        treated_before=treated[wave - 1, store] * (wave > 0),
        arm=np.where(treated[wave, store], "offer", "none"),
    )


def people():
    return stores(30_000, 1)


def assert_alike(one, many, figure="gain_over_control"):
    expected, found = (each.metrics[figure] for each in (one, many))
    assert many.status == one.status
    assert found["value"] == pytest.approx(expected["value"], abs=expected["standard_error"])
    assert found["standard_error"] == pytest.approx(expected["standard_error"], rel=0.35)


def test_purchases_that_a_store_only_brings_forward_launch_nothing(both_ways):
    log = stores(60, 60, waves=8)
    log["y"] += 0.5 * (log.treated - log.treated_before)
    one, many = both_ways(log, STORES, costs={"offer": 0.05})
    assert one.status == "rejected"
    assert_alike(one, many)


def test_a_wave_of_a_few_stores_is_never_missed(both_ways):
    log = stores(132, 200)
    log["wave"] = 1 + log.store // 40
    log["y"] += log.treated * np.where(log.wave < 4, 0.3, -1.0)
    one, many = both_ways(log, STORES)
    assert (many.status, many.challenge.change) == ("rejected", one.challenge.change)


def test_limits_choose_among_all_stores(both_ways):
    log = stores(200, 150)
    log["x"] = np.random.default_rng(0).normal(size=200)[log.store]
    log["y"] += log.treated * (log.x + 0.3)
    log["today"] = np.where(log.x > np.quantile(log.x, 0.8), "offer", "none")
    terms = {"method": "two_model", "base": "linear", "max_share": 0.2}
    one, many = both_ways(log, STORES, incumbent={"column": "today"}, **terms)
    assert one.status == "rejected"
    assert_alike(one, many)
    assert abs(many.metrics["gain_over_incumbent"]["value"]) < 0.1


def test_a_few_large_regions_are_enough_though_one_lacks_outcomes(both_ways):
    log = stores(20, 1500)
    log["y"] = (log.y + 0.3 * log.treated).mask(log.store == 0)
    one, many = both_ways(log, STORES | {"missing_outcome": "drop"})
    assert one.status == "promoted"
    assert_alike(one, many)


def test_the_default_method_samples_the_rows_of_large_clusters(monkeypatch):
    monkeypatch.setattr(budgets, "SAMPLED_GROUPS", 2000)
    sample, expansion = draw_sample(experiment_of(stores(20, 1000), cluster="store"))
    assert (sample.units, round(sample.thinned_to, 2)) == (20, 0.1)
    assert sample.cells.count @ expansion == pytest.approx(20_000, rel=0.1)


def test_a_thinned_sample_shows_the_design_effect_of_whole_clusters():
    log = stores(100, 400)
    log["y"] += np.random.default_rng(0).normal(0, 0.5, 100)[log.store]
    whole = experiment_of(log, cluster="store")
    found = [
        each.design_effect(each.cells.mean, each.cells.mean**2)
        for each in (whole, whole.sample(8000))
    ]
    assert found[1] == pytest.approx(found[0], rel=0.2)


@pytest.mark.parametrize(("large_orders", "is_left_out"), [(40, False), (1, True)])
def test_only_the_heaviest_row_of_the_whole_log_is_left_out(both_ways, large_orders, is_left_out):
    log = people()
    log["y"] += log.treated
    log.loc[log.sort_values("treated", ascending=False).index[:large_orders], "y"] = 3000.0
    one, many = both_ways(log)
    assert many.metrics["heaviest_row_left_out"] == is_left_out
    assert many.metrics["heaviest_row"] == pytest.approx(one.metrics["heaviest_row"], rel=0.01)
    assert many.metrics["judged_rows"] == len(log) - is_left_out
    assert_alike(one, many)


def test_copies_are_found_in_whichever_partitions_they_lie(both_ways):
    log = people()
    flattering = log[(log.y.abs() > 1) & ((log.y > 0) == log.treated)]
    for result in both_ways(pd.concat([log, flattering[:800]])):
        assert "repeated_rows" in [check.name for check in result.validation.failures]


def test_the_detectable_gain_of_control_for_all_counts_every_row(both_ways):
    log = people()
    one, many = both_ways(log.assign(y=log.y - 0.3 * log.treated))
    assert many.detectable_gain == pytest.approx(one.detectable_gain, rel=0.05)


def test_a_cap_falls_on_whole_stores_though_the_sample_thins_them(both_ways):
    log = stores(200, 200)
    log["y"] += log.treated * (1 + log.x)
    # No fifth of these stores can gain more than 0.2 × (1 + 1.4 / √200) = 0.22.
    terms = {"method": "two_model", "base": "linear", "max_share": 0.2, "margin": 0.225}
    one, many = both_ways(log, STORES, **terms)
    assert one.status == "rejected"
    assert_alike(one, many)


def test_a_sample_of_small_clusters_stands_for_their_demand(monkeypatch):
    monkeypatch.setattr(rationing, "_MOST_CLUSTERS", 1000)
    small = stores(10_000, 2).assign(store=lambda log: log.store + 4)
    log = experiment_of(pd.concat([small, stores(4, 1000)]), cluster="store")
    free = np.zeros((1, 2))
    demand = rationing.Demand.of_clusters(Offers(free, free), log)
    assert (len(demand.count) < 1000, (demand.count == 1000).sum()) == (True, 4)
    assert demand.count.sum() == pytest.approx(log.rows, rel=0.1)


@pytest.mark.parametrize(
    "terms",
    [
        {"max_share": 0.2, "eligible": {"offer": "ok"}},
        {"budget": 0.1, "costs": {"offer": {"per_outcome": 0.1}}},
    ],
)
def test_the_incumbent_arm_gains_nothing_over_itself(both_ways, terms):
    log = people()
    log = log.assign(y=log.y + 3 + log.treated, ok=log.z > 0)
    for result in both_ways(log, incumbent={"arm": "offer"}, **terms):
        assert (result.status, result.metrics["gain_over_incumbent"]["value"]) == ("rejected", 0)


def test_a_single_arm_reaches_every_eligible_store_that_the_cap_allows(both_ways):
    log = stores(40, 1000)
    log = log.assign(y=log.y + log.treated, ok=log.store % 10 < 3)
    assert_alike(*both_ways(log, STORES, max_share=0.3, eligible={"offer": "ok"}))


def test_a_few_giant_stores_among_many_small_ones_are_all_sampled(both_ways):
    small = stores(600, 4).assign(store=lambda log: log.store + 24)
    log = pd.concat([stores(24, 1500), small])
    one, many = both_ways(log.assign(y=log.y + 0.3 * log.treated), STORES)
    assert one.status == "promoted"
    assert_alike(one, many)


def test_a_plan_counts_what_whole_stores_share(both_ways):
    log = stores(100, 400)
    log["y"] += np.random.default_rng(0).normal(0, 0.3, 100)[log.store]
    found = [
        design_effect_of(each.evidence, each.challenge.contenders[CONTROL], 1)
        for each in both_ways(log, STORES)
    ]
    assert found[0] > 20
    assert found[1] == pytest.approx(found[0], rel=0.1)


def test_the_detectable_gain_is_that_of_the_arm_with_most_rows(both_ways):
    pilots = stores(200, 1, waves=3).replace({"arm": {"offer": "pilot"}})
    log = pd.concat([pilots, people().assign(wave=4)])
    log["y"] -= 0.5 * log.treated
    for result in both_ways(log, {"strata": "wave", "shares": "observed"}):
        assert result.detectable_gain == pytest.approx(2.8 * 2 / 30_000**0.5, rel=0.1)


def test_a_cost_per_outcome_leaves_the_incumbent_its_eligible_people(both_ways):
    log = stores(150, 200)
    log = log.assign(y=log.y + 2 * log.treated, ok=log.z > -1.3)
    terms = {"eligible": {"offer": "ok"}, "costs": {"offer": {"per_outcome": 1e-6}}}
    for result in both_ways(log, STORES, incumbent={"arm": "offer"}, **terms):
        # The candidate gives a store one arm, so one ineligible person closes the offer to it.
        assert result.metrics["gain_over_incumbent"]["value"] == pytest.approx(-1.8, abs=0.1)


def test_a_budget_need_not_cover_control_in_the_costliest_stores(both_ways):
    log = stores(60, 500)
    log = log.assign(y=log.y + 2 * log.treated, upkeep=log.store % 10 / 10)
    one, many = both_ways(log, STORES, costs={"none": {"column": "upkeep"}, "offer": 1}, budget=0.6)
    assert one.status == "promoted"
    assert_alike(one, many)
