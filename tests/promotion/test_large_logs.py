"""Logs whose sample is only a part of them, against the same logs in memory.

A log spills here at a few thousand cells, and so stands for one a thousand times its size.
"""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from liftgate.compression import collection, shuffle
from liftgate.core import groups
from liftgate.experiment import read_experiment
from liftgate.learners.auto import budgets
from liftgate.learners.auto.sampling import draw_sample
from liftgate.promotion.learning import learn_validated, recipe_from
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
