"""The exported SQL, run by real databases, against the policy itself."""

from dataclasses import replace
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sqlglot

import liftgate
from liftgate.core.errors import SettingsError
from liftgate.export import to_sql
from liftgate.learners.methods import METHODS
from liftgate.models import Scores
from liftgate.models.binned import Binned, Bins, Lookup, segment_keys
from liftgate.models.expressions import edge
from tests.helpers import trial
from tests.pipeline.projects import Folder, command
from tests.serving.helpers import FEATURES, deployed, log, people, trained

REGION = FEATURES[1]
ROLES = {"treatment": "arm", "control": "none", "outcome": "y"}


def with_prices(frame):
    random = np.random.default_rng(len(frame))
    return frame.assign(
        margin=random.uniform(0.5, 2, len(frame)).round(2), fee=frame.index % 4 / 10
    )


@cache
def experiment():
    """A yes-or-no outcome, which every method takes."""
    frame, random = with_prices(log(2400)), np.random.default_rng(2)
    frame["y"] = (frame.y + random.normal(size=len(frame)) > 0.5).astype(int)
    frame["left"] = ((frame.arm == "call") & (frame.x > 1) | (random.random(2400) < 0.05)) * 1
    return liftgate.Experiment.from_frame(frame, **ROLES, features=FEATURES, missing=[-999])


@cache
def fitted(method, base=None):
    return liftgate.fit(experiment(), method=method, **({"base": base} if base else {}))


@cache
def untidy_people():
    frame = with_prices(people(600, seed=1))
    frame.loc[::17, "x"] = -999
    for step, region in ((11, None), (13, "unseen"), (19, " O'SOUTH"), (31, "north\u00a0")):
        frame.loc[::step, REGION] = region
    frame["joined"] += pd.to_timedelta(frame.index % 3 * 7, "h")
    frame.loc[::23, "joined"] = pd.NaT
    for step, flag in ((7, "member"), (29, "may_call")):
        frame[flag] = frame[flag].astype("boolean").mask(frame.index % step == 0)
    return frame


def scored(database, policy):
    found = database.run(to_sql(policy, database.dialect, "people"))
    return found.sort_values("customer", ignore_index=True)


def assert_agrees(database, policy, frame):
    found = scored(database, policy)
    assert list(found) == [*frame, "assigned_arm", *policy.priced_model.score_columns]
    scores = found[policy.priced_model.score_columns].astype(float)
    np.testing.assert_allclose(scores, policy.score(frame), rtol=1e-5, atol=1e-5)
    assert found.assigned_arm.tolist() == policy.assign(frame).tolist()
    return set(found.assigned_arm)


def by_expression(database, policy, dialect):
    query = f"SELECT {to_sql(policy, dialect)} AS arm FROM people ORDER BY customer"
    return database.run(query).arm.tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "base"),
    [*((m, None) for m in METHODS), *(("two_model", b) for b in ("linear", "tree", "forest"))],
)
def test_every_method_gives_the_policys_arms_and_scores(database, method, base):
    database.load(untidy_people())
    arms = assert_agrees(database, fitted(method, base), untidy_people())
    assert len(arms) > 1 or method == "best_arm"


@cache
def stores():
    random = np.random.default_rng(0)
    store, dose = random.integers(300, size=6_000), random.integers(3, size=6_000)
    frame = pd.DataFrame(
        {"store": [f"s{n}" for n in store], "arm": np.array(["none", "a", "c"])[dose]}
    )
    frame["y"] = dose * random.normal(size=300)[store] + random.normal(size=6_000)
    offers = {"a": {"dose": 1}, "b": {"dose": 1.5}, "c": {"dose": 2}}
    return liftgate.fit(
        liftgate.Experiment.from_frame(frame, **ROLES, features=["store"], offers=offers)
    )


def test_a_category_of_many_levels_and_a_new_offer_are_included(database):
    assert "levels" in stores().details["members"]
    names = [*(f"s{n}" for n in range(300)), None, "unseen"]
    frame = pd.DataFrame({"customer": range(len(names)), "store": names})
    database.load(frame)
    assert_agrees(database, stores(), frame)


@cache
def campaign():
    return liftgate.fit(
        experiment(),
        outcome_value={"column": "margin"},
        costs={"none": 0.01, "mail": {"column": "fee"}, "call": {"fixed": 0.1, "per_outcome": 0.2}},
        eligible={"call": "may_call"},
        budget=0.06,
        max_share=0.3,
        capacity={"call": 250},
        guardrails={"left": {"max_increase": 0.05}},
    )


def test_prices_by_person_eligibility_and_shadow_prices_are_included(database):
    policy, frame = campaign(), untidy_people()
    assert len(policy.priced_model.shadow_prices.prices) > 1
    database.load(frame)
    given = scored(database, policy).assigned_arm
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    assert given.tolist() == [policy.assign_one(record) for record in records]
    assert set(given) == {"none", "mail", "call"}


def test_a_person_whose_price_is_missing_gets_control(database):
    frame = untidy_people().copy()
    frame.loc[::3, "fee"] = frame.loc[::5, "margin"] = np.nan
    database.load(frame)
    for policy in (campaign(), liftgate.Policy(campaign().priced_model.fixed_arm("mail"))):
        given, lacks = scored(database, policy).assigned_arm, frame.fee.isna() | frame.margin.isna()
        assert set(given[lacks]) == {"none"} != set(given[~lacks])


def test_the_comment_at_the_top_says_what_sql_cannot_do(tree):
    def comment(**terms):
        return to_sql(
            liftgate.Policy(deployed(tree, **terms).policy), "duckdb", "people"
        ).partition("*/")[0]

    assert comment().startswith("/*")
    assert "does not explore" in comment()
    assert "capacity" not in comment()
    assert "cannot count a capacity" in comment(capacity={"call": 10})
    assert "policy.global_holdout" in comment(global_holdout=0.1)


@pytest.fixture(scope="module")
def tree():
    return trained(missing=[-999])


def test_a_policy_of_rules_is_also_one_expression(database, tree):
    frame = untidy_people()
    database.load(frame)
    policy = liftgate.Policy(
        deployed(tree, eligible={"call": "may_call"}, costs={"mail": 0.2}).policy
    )
    closed = liftgate.Policy(deployed(tree, closed=["mail"]).policy)
    assert set(policy.assign(frame)) == {"none", "mail", "call"}
    for each in (
        policy,
        closed,
        liftgate.Policy(policy.priced_model.fixed_arm("call")),
        liftgate.Policy(policy.priced_model.fixed_arm("none")),
    ):
        assert_agrees(database, each, frame)
        for dialect in {database.dialect, "mysql" if database.dialect == "mysql" else None}:
            assert by_expression(database, each, dialect) == each.assign(frame).tolist()


def test_people_who_are_tied_at_a_limit_are_split_in_its_proportions(database, tree):
    database.load(people(3000, seed=3))
    policy = liftgate.Policy(deployed(tree, max_share=0.1).policy)
    for each in (policy, liftgate.Policy(policy.priced_model.fixed_arm("call"))):
        for arms in (
            scored(database, each).assigned_arm,
            by_expression(database, each, database.dialect),
        ):
            assert np.mean(np.array(arms) != "none") == pytest.approx(0.1, abs=0.035)


def test_a_renamed_column_is_an_error(database, tree):
    database.load(untidy_people().rename(columns={"x": "renamed"}))
    for query in (
        to_sql(liftgate.Policy(tree[0]), database.dialect, "people"),
        f"SELECT {to_sql(liftgate.Policy(tree[0]), database.dialect)} FROM people",
        *[f"SELECT {to_sql(liftgate.Policy(tree[0]))} FROM people"]
        * (database.dialect == "sqlite"),
    ):
        with pytest.raises(Exception, match=r"(?i)column.*\bx\b"):
            database.run(query)


def test_a_renamed_column_whose_name_needs_quotes_is_an_error_without_a_dialect(database, tree):
    if database.dialect != "mysql":
        database.load(untidy_people().rename(columns={'the "region"': "renamed"}))
        with pytest.raises(Exception, match=r"(?i)region|overflow"):
            database.run(f"SELECT {to_sql(liftgate.Policy(tree[0]))} FROM people")


@cache
def by_level(levels):
    """A policy whose score tells these levels apart."""
    frame = pd.DataFrame({"c": np.repeat(levels, 60), "arm": ["none", "mail"] * 30 * len(levels)})
    frame["y"] = (frame.arm == "mail") * (frame.index // 60 - 1.5) + frame.index % 3 / 100
    experiment = liftgate.Experiment.from_frame(frame, **ROLES, features=["c"], categorical=["c"])
    return liftgate.fit(experiment, method="two_model", base="linear")


@pytest.mark.parametrize(
    ("levels", "values"),
    [
        (
            ("0", "1.5", "2", "10", "0.25"),
            list(map(Decimal, ["0.00", "1.50", "2.00", "10", ".25"])),
        ),
        (("1.10", "2.50", "3.00", "4.25"), [1.1, 2.5, 3.0, 4.25, 7.0]),
        (("0", "007", "012", "120"), [0, 7, 12, 120, 1200]),
        (("0", "1", "10", "other"), ["", " ", "0", "1.0 ", "010", "Other"]),
        (
            ("Zürich", "Zurich", "Bern", "St Gallen"),
            ["Zürich", "ZÜRICH", "zurich", "Zu\u0308rich", "BERN ", "Bérn", "St\u00a0Gallen\u00a0"],
        ),
        (("a", "A", "b\\", "{0}' --?"), ["a", "A", "A ", "B\\", "{0}' --?", "a\r\n", "\tb\\"]),
    ],
)
def test_a_category_is_read_as_score_reads_it(database, levels, values):
    frame = pd.DataFrame(
        {"customer": range(len(values) + 1), "c": pd.Series([*values, None], dtype=object)}
    )
    database.load(frame)
    assert_agrees(database, by_level(levels), frame)


@pytest.mark.parametrize("segments", [20, 400])
@pytest.mark.parametrize("keeps_codes", [False, True])
def test_segments_are_looked_up_in_a_full_table_or_by_a_search(database, segments, keeps_codes):
    random, edges = np.random.default_rng(0), np.full((4, 255), np.inf, np.float32)
    edges[0, :40], edges[1, :3], edges[3, 0] = np.linspace(-2, 2, 40), range(3), 0.5
    bins, frame, policy = Bins(edges, (1,), (0, 0, 0, 0)), untidy_people(), fitted("best_arm")
    seen = np.unique(
        bins.predict(policy.priced_model.schema.encode(frame).features)[:, [0, 1, 3]], axis=0
    )
    codes = random.permutation(seen)[:segments]
    codes = codes[np.argsort(segment_keys(codes, (0, 1, 2)))]
    outputs = random.normal(size=(len(codes), 2))
    table = Lookup(
        (0, 1, 3), segment_keys(codes, (0, 1, 2)), outputs, codes if keeps_codes else None
    )
    database.load(frame)
    assert_agrees(
        database,
        liftgate.Policy(
            replace(policy.priced_model, model=Scores(Binned(bins, table)), fixed=None)
        ),
        frame,
    )


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "spark"])
def test_the_other_warehouses_sql_parses(dialect, tree):
    for policy in (campaign(), liftgate.Policy(deployed(tree, max_share=0.1).policy)):
        query = sqlglot.parse_one(to_sql(policy, dialect, "crm.people"), dialect=dialect)
        assert query.named_selects[1:] == ["assigned_arm", *policy.priced_model.score_columns]
        read = {c.name for c in query.find_all(sqlglot.exp.Column) if c.table == "people"}
        assert read <= set(policy.columns)
        assert REGION in read


def test_the_edge_is_where_32_bit_floats_change_sides():
    for threshold in (*np.random.default_rng(0).normal(size=50), 0.0, 0.1, 2.0**24, 2.0**24 + 2):
        last = edge(threshold)
        assert float(np.float32(last)) <= threshold < float(np.float32(np.nextafter(last, np.inf)))


def test_what_cannot_be_written_is_refused_with_a_way_out(tree):
    from sklearn.neighbors import KNeighborsClassifier

    foreign = liftgate.fit(experiment(), method="two_model", base=KNeighborsClassifier())
    for arguments, advice in (
        ((foreign, "duckdb", "people"), "score --table"),
        ((fitted("two_model"),), "--from"),
        ((liftgate.Policy(deployed(tree, max_share=0.1).policy),), "--dialect"),
        ((liftgate.Policy(tree[0]), "postgre", "people"), "Did you mean 'postgres'"),
        ((liftgate.Policy(tree[0]), "duckdb", "people; SELECT 1"), "not the name of a table"),
    ):
        with pytest.raises(SettingsError, match=advice):
            to_sql(*arguments)


@pytest.mark.slow
def test_the_command_exports_the_version_in_use_at_todays_prices(tmp_path):
    import duckdb

    folder, customers = Folder.make(tmp_path, method="auto"), trial(500, seed=5)[["x", "z"]]
    folder.run_stages()
    folder.set("policy", costs={"a": 0.2})
    customers.to_csv(folder.root / "people.csv", index=False)
    command(folder.root, "score", "people.csv", "--output", "scored.csv")
    query = command(folder.root, "export", "--sql", "--dialect", "duckdb", "--from", "customers")
    found = duckdb.sql(query.partition("\nIt is version 1")[0]).df()
    assert (
        found.assigned_arm.tolist() == pd.read_csv(folder.root / "scored.csv").assigned_arm.tolist()
    )
