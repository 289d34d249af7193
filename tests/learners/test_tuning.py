import json
import pickle

import pytest

import liftgate
from liftgate.core.errors import SettingsError
from tests.learners.planted import SHARES, experiment_of, planted, stored

# The first leaves no room for a split.
LEAVES = {"min_samples_leaf": [100_000, 50]}


@pytest.fixture(scope="module")
def experiment():
    return experiment_of(planted(4_000), shares=SHARES)


@pytest.mark.parametrize("metric", ["auuc", "policy_value", "loss"])
@pytest.mark.parametrize("method", ["two_model", "transformed_outcome", "policy_tree"])
def test_a_grid_picks_what_works_and_trains_with_it(experiment, method, metric):
    keys = {"method": method, "base": "tree"}
    policy = liftgate.fit(experiment, **keys, tune={"space": LEAVES, "metric": metric})
    tuned = json.loads(json.dumps(policy.details["tuned"]))
    assert tuned["params"] == {"min_samples_leaf": 50}
    assert len(tuned["trials"]) == 2
    assert stored(policy) == stored(liftgate.fit(experiment, **keys, params=tuned["params"]))


def test_values_are_out_of_fold_and_in_the_outcomes_units(experiment):
    space = {"min_samples_leaf": [1, 200]}
    keys = {
        "method": "two_model",
        "base": "tree",
        "params": {"min_split_gain": 0, "num_leaves": 999},
    }
    tuned = liftgate.fit(experiment, **keys, tune={"space": space, "metric": "loss"}).details[
        "tuned"
    ]
    assert tuned["params"] == {"min_samples_leaf": 200}
    # The variance of a coin that shows 1 about a third of the time.
    assert tuned["value"] == pytest.approx(0.205, abs=0.015)


def test_a_search_keeps_to_its_budget_and_repeats(experiment):
    space = {"alpha": {"low": 1e-1, "high": 1e6, "log": True}, "standardise": [True, False]}
    keys = {"method": "two_model", "base": "linear"}
    first, second = (
        liftgate.fit(
            experiment, **keys, tune={"space": space, "trials": 6, "metric": "loss"}
        ).details
        for _ in range(2)
    )
    assert first == second
    values = [trial["value"] for trial in first["tuned"]["trials"]]
    assert len(values) == 6
    assert first["tuned"]["value"] == min(values) < max(values)


class Elsewhere:
    """Copies every job and result, as another process would need."""

    jobs = 0

    def map(self, function, items):
        for item in items:
            self.jobs += 1
            copied, item = pickle.loads(pickle.dumps((function, item)))
            yield pickle.loads(pickle.dumps(copied(item)))


@pytest.mark.parametrize(
    "keys",
    [
        {"method": "two_model", "tune": {"space": LEAVES}},
        *(
            {"method": name}
            for name in ("two_model_ratio", "r_learner", "dr_learner", "causal_forest")
        ),
    ],
)
def test_workers_change_nothing(experiment, keys):
    workers = Elsewhere()
    remote = liftgate.fit(experiment, workers=workers, **keys)
    assert stored(remote) == stored(liftgate.fit(experiment, **keys))
    assert workers.jobs >= 8


@pytest.mark.parametrize(
    ("tune", "message"),
    [
        ({"space": {}}, "space"),
        ({"space": {"num_leaves": 4}}, "list of values"),
        ({"space": {"num_leaves": {"low": 9, "high": 2}}}, "above high"),
        ({"space": {"num_leafs": [2, 4]}}, "Did you mean 'num_leaves'"),
        ({"space": LEAVES, "metric": "accuracy"}, "metric"),
        ({"space": {"num_leaves": list(range(2, 2_000))}}, "trials"),
    ],
)
def test_bad_tuning_settings_name_the_fault(experiment, tune, message):
    with pytest.raises(SettingsError, match=message):
        liftgate.fit(experiment, method="two_model", tune=tune)
