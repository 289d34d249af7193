"""A team's weekly job: each week in a new clone with an empty home, and no code but params.yaml."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import ARMS, trial
from tests.pipeline.projects import Folder
from tests.warehouse.servers import PASSWORD, insert, select

pytestmark = pytest.mark.slow

FIRST_MONDAY = pd.Timestamp("2024-03-04")
PEOPLE = 6000


def monday(week):
    return FIRST_MONDAY + pd.Timedelta(weeks=week)


def place_orders(sent, arms, week):
    """Arm a helps where x is high, and b where z is. Orders come over the next week."""
    random = np.random.default_rng(week)
    effect = np.select([arms == ARMS[1], arms == ARMS[2]], [0.04 * sent.x, 0.08 * sent.z])
    buyers = sent.customer[random.random(len(sent)) < 0.3 + effect]
    delay = pd.to_timedelta(random.uniform(0, 7, len(buyers)), "D")
    insert("orders", pd.DataFrame({"customer": buyers, "ordered_at": monday(week) + delay, "y": 1}))
    return len(buyers)


def test_three_weeks_in_new_clones(postgresql, bucket, tmp_path, prefect_server):
    customers = trial(PEOPLE).drop(columns="y").rename_axis("customer").reset_index()
    insert("first_test", customers.assign(sent_at=monday(0)))
    insert("customers", customers.drop(columns="arm"))
    orders = [place_orders(customers, customers.arm, 0)]

    origin = Folder.make(tmp_path, trial(100))
    origin.set(
        "data",
        path=None,
        query="SELECT * FROM first_test ORDER BY arm",
        events={"query": "SELECT * FROM orders", "time": "ordered_at"},
        id="customer",
        time="sent_at",
        outcome_window="7d",
    )
    origin.set("registry", url=f"{bucket}/registry")
    origin.call("dvc", "remote", "add", "--default", "storage", f"{bucket}/dvc")
    origin.commit()

    decisions, output = [], ""
    for week in (1, 2, 3):
        (home := tmp_path / f"home {week}").mkdir()
        environment = prefect_server | {"HOME": str(home), "DVC_SITE_CACHE_DIR": str(home)}
        clone = origin.clone(tmp_path / f"week {week}")
        clone.set("data", as_of=str(monday(week).date()))
        people = f"SELECT *, DATE '{monday(week).date()}' AS sent_at FROM customers"
        commands = [("run",), ("registry", "push")]
        if week < 3:
            commands.append(("score", "--query", people, "--table", "next list", "--explore", 0.3))
        else:
            commands.append(("registry", "rebuild", 2, "--output", "rebuilt"))
        for command in commands:
            output += clone.call("liftgate", *command, env=environment)
        decisions.append(clone.report("decision"))
        assert clone.report("validation")["rows"] == week * PEOPLE
        log = pd.concat(map(pd.read_parquet, clone.project.snapshot.rglob("*.parquet")))
        assert log.groupby("sent_at").y.sum().tolist() == orders
        if week < 3:
            sent = select('SELECT * FROM "next list"')
            assert (len(sent), set(sent.policy_version)) == (PEOPLE, {decisions[-1]["champion"]})
            orders.append(place_orders(sent, sent.assigned_arm, week))
        files = clone.files(".")
        assert not [name for name, content in files.items() if PASSWORD.encode() in content]

    assert PASSWORD not in output
    assert decisions[0]["promoted"]
    history = clone.registry.history().events
    assert [event.version for event in history] == [1, 2, 3]
    assert [event.champion for event in history] == [None, *(d["champion"] for d in decisions[:2])]
    assert [event.verdict.look["test"] for event in history] == ["launch", "replace", "replace"]
    assert f"{2 * PEOPLE:,}" in clone.call("liftgate", "earnings", env=environment)
