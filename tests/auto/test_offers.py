"""The offer catalogue: what offers share, and new ones."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV

import liftgate
from liftgate.core.errors import SettingsError
from liftgate.decision import PolicySettings
from liftgate.decision.deployment import Deployment
from tests.auto.helpers import bell_curves, experiment_of

FEATURES = ["x0", "x1", "x2", "x3"]
OFFERS = {
    f"{channel}_{discount}": {"channel": channel, "discount": discount}
    for channel in ("email", "push")
    for discount in (5, 10, 15, 20, 25, 30)
}
NEW = bell_curves(np.random.default_rng(9), 2_000)


def effects(people, size):
    def effect(channel, discount):
        dose = discount / 30
        return dose * (1 + people["x0"]) - dose**2 + 0.5 * (channel == "push") * people["x1"]

    return size * pd.DataFrame({arm: effect(**attributes) for arm, attributes in OFFERS.items()})


def log(rows, arms=tuple(OFFERS), size=0.25):
    random = np.random.default_rng(0)
    frame, arm = bell_curves(random, rows), random.integers(1 + len(arms), size=rows)
    means = effects(frame, size).assign(control=0.0)[["control", *arms]]
    outcome = means.to_numpy()[np.arange(rows), arm] + random.normal(size=rows)
    return frame.assign(arm=means.columns[arm], y=outcome, left=random.random(rows) < 0.05)


def error(policy, size=0.25):
    return np.sqrt(((policy.score(NEW) - effects(NEW, size)) ** 2).mean())


def test_attributes_share_what_is_learned_and_meaningless_ones_cost_little():
    frame, random = log(12_000), np.random.default_rng(0)
    shuffled = [
        dict(zip(random.permutation(list(OFFERS)), OFFERS.values(), strict=True)) for _ in range(4)
    ]
    plain, helped, *misled = (
        error(liftgate.fit(experiment_of(frame, FEATURES, offers=offers))).mean()
        for offers in ({}, OFFERS, *shuffled)
    )
    assert helped < 0.8 * plain
    assert np.mean(misled) < 1.1 * plain


def test_an_offer_departs_from_its_attributes_where_its_rows_say_so():
    frame = log(12_000)
    frame["y"] += (frame["arm"] == "push_15") * (1 + frame["x3"])
    scores = liftgate.fit(experiment_of(frame, FEATURES, offers=OFFERS)).score(NEW)
    departure = scores["push_15"] - (scores["push_10"] + scores["push_20"]) / 2
    assert np.polyfit(NEW["x3"], departure, 1) == pytest.approx([1, 1], abs=0.2)


@pytest.mark.parametrize("method", ["auto", "two_model"])
def test_a_new_offer_starts_from_its_attributes(method, tmp_path):
    frame = log(8_000, [arm for arm in OFFERS if arm != "push_20"], size=2)
    experiment = experiment_of(frame, FEATURES, offers=OFFERS)
    terms = {"costs": {"push_20": 0.001}, "guardrails": {"left": {"max_increase": 0.5}}}
    liftgate.fit(experiment, method=method, **terms).save(tmp_path)
    policy = liftgate.Policy.load(tmp_path)
    errors = error(policy, size=2)
    assert errors["push_20"] < errors.drop("push_20").max()
    if method == "auto":
        assert (policy.assign(NEW) == "push_20").any()
        ends = policy.intervals(NEW)
        widths = [
            (ends[f"{arm}_high"] - ends[f"{arm}_low"]).mean() for arm in ("push_20", "push_15")
        ]
        assert widths[0] > widths[1]
    # Rows that lack the offer judge the policy without it.
    assert (
        policy.priced_model.allocate(
            experiment.carrying(policy.priced_model.economics.extra_columns)
        ).shares.shape[1]
        == 12
    )


def test_the_policies_of_learn_give_a_new_offer_as_its_lists_do():
    frame = log(5_000, [arm for arm in OFFERS if arm != "push_20"], size=2)
    experiment = experiment_of(frame, FEATURES, offers=OFFERS)
    first = liftgate.learn(experiment, method="two_model", base="linear")
    again = liftgate.learn(experiment, after=first, method="two_model", base="linear")
    assert (first.status, again.status) == ("promoted", "unchanged")
    listed = first.score(NEW)
    for policy in (first.policy, first.champion, again.champion):
        assert policy.score(NEW)["push_20"].tolist() == listed["uplift_push_20"].tolist()
        assert policy.assign(NEW).tolist() == listed["assigned_arm"].tolist()
    others = experiment_of(frame.assign(y=frame["y"][::-1].to_numpy())[:3_000], FEATURES)
    assert "push_20" not in liftgate.evaluate(first.policy, others).assigned
    assert "push_20" not in first.what_if(closed=["push_20"]).policy.assign(NEW).tolist()


def test_one_line_launches_an_offer_in_a_version_that_never_saw_it():
    old = {arm: attributes for arm, attributes in OFFERS.items() if arm != "push_20"}
    experiment = experiment_of(log(5_000, list(old), size=2), FEATURES, offers=old)
    data = experiment.settings.model_copy(update={"offers": OFFERS})
    trained = liftgate.fit(experiment, costs={"push_15": {"per_outcome": 0.01}})
    shares = []
    for cost in (0, 100):
        terms = PolicySettings.parse({"costs": {"push_20": cost, "push_15": {"per_outcome": 0.01}}})
        deployment = Deployment.of(1, trained.priced_model, data, terms)
        shares.append((liftgate.Policy(deployment.policy).assign(NEW) == "push_20").mean())
    assert shares[0] > 0.02
    assert shares[1] == 0
    assert any("'push_20' is a new offer" in change for change in deployment.changes)
    pd.testing.assert_frame_equal(
        liftgate.Policy(deployment.policy).score(NEW)[list(trained.arms[1:])], trained.score(NEW)
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"push_5": {"channel": "push", "discont": 5}}, "unknown attribute 'discont'.*'discount'"),
        ({"push_5": {"channel": "push", "discount": "5%"}}, "'discount' is a number in some"),
        ({"push_5": None}, "omits 'push_5'"),
    ],
)
def test_a_faulty_catalogue_is_refused(change, message):
    offers = {arm: attributes for arm, attributes in (OFFERS | change).items() if attributes}
    with pytest.raises(SettingsError, match=message):
        experiment_of(log(300), FEATURES, offers=offers)


def test_an_arm_without_rows_keeps_its_place_and_goes_to_nobody():
    experiment = experiment_of(log(3_000, ["email_5", "email_30", "push_30"], size=2), FEATURES)
    policy = liftgate.fit(experiment.filter(experiment.cells.arm != 2), costs={"email_30": 0.1})
    assert policy.arms == experiment.arms
    assert set(policy.assign(NEW)) == {"control", "email_5", "push_30"}
    assert error(policy, size=2)["push_30"] < 0.3


def test_an_own_learner_with_a_new_offer_says_why_it_cannot_be_saved(tmp_path):
    tried = [arm for arm in OFFERS if arm != "push_20"]

    def learner(features, treatment, outcome, propensity):
        return lambda people: effects(people, 1)[tried]

    policy = liftgate.fit(experiment_of(log(600, tried), FEATURES, offers=OFFERS), method=learner)
    with pytest.raises(SettingsError, match="cannot be saved"):
        policy.save(tmp_path)


def test_four_discounts_by_two_channels_earn_what_a_ridge_on_the_attributes_does():
    offers = {arm: each for arm, each in OFFERS.items() if each["discount"] in (5, 10, 20, 30)}
    truth = effects(NEW, 0.25)[list(offers)].assign(control=0.0)
    dose = np.array([each["discount"] / 30 for each in offers.values()])
    is_push = [each["channel"] == "push" for each in offers.values()]
    attributes = pd.DataFrame({"any": 1.0, "dose": dose, "squared": dose**2, "push": is_push})
    attributes = attributes.astype(float).set_axis(list(offers)).reindex(truth.columns).fillna(0)

    def design(people, arms):
        features = people[FEATURES].assign(one=1.0).to_numpy()
        products = features[:, :, None] * attributes.loc[arms].to_numpy()[:, None]
        return products.reshape(len(people), -1)

    def share_of_oracle(scores):
        chosen = scores[truth.columns].to_numpy().argmax(axis=1)
        return truth.to_numpy()[np.arange(len(NEW)), chosen].mean() / truth.max(axis=1).mean()

    frame = log(12_000, list(offers))
    ridge = RidgeCV(np.geomspace(1, 1e4, 9)).fit(design(frame, frame["arm"]), frame["y"])
    by_ridge = pd.DataFrame({arm: ridge.predict(design(NEW, [arm] * len(NEW))) for arm in truth})
    ours = liftgate.fit(experiment_of(frame, FEATURES, offers=offers)).score(NEW)
    assert share_of_oracle(ours.assign(control=0.0)) >= max(0.89, share_of_oracle(by_ridge) - 0.02)
