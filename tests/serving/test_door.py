"""Whatever the service accepts, a later run can read."""

import json
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from liftgate.jobs.serve import ChampionWatcher
from liftgate.project.sent import decision_log, open_ledger
from liftgate.serving.log import DecisionLog
from liftgate.serving.requests import RefusedError
from liftgate.serving.settings import QuotaPeriod
from tests.helpers import trial
from tests.pipeline.projects import Folder
from tests.serving.helpers import expect_orders


def customers(rows, first, seed):
    random = np.random.default_rng(seed)
    return trial(rows, seed=seed).assign(
        customer=range(first, first + rows),
        shop=random.choice(["north", "south"], rows),
        region=random.choice(["east", "west"], rows),
        tier=random.choice(["gold", "plain"], rows),
        may_mail=True,
    )


@pytest.mark.slow
def test_odd_requests_are_refused_or_read_back_whole(tmp_path):
    log, features = customers(6000, 0, seed=0).assign(sent_at="2024-03-04"), ["x", "z", "shop"]
    folder = Folder.make(tmp_path, log, method="policy_tree", id="customer", features=features)
    folder.set("report", by=["region"])
    folder.set("policy", eligible={"a": "may_mail"})
    assert folder.run_stages()["promoted"]
    served = customers(11_000, 10_000, seed=1)
    expect_orders(folder, served)

    people = served.drop(columns=["arm", "y"]).to_dict("records")
    requests = [
        people[:900],
        [{name: value for name, value in people[900].items() if name != "region"}],
        [people[901] | {"x": "7713377,5"}],
        [people[902] | {"x": "1,5"}, people[903] | {"x": "1.5"}, people[904] | {"region": 7}],
        [person | {"shop": f"new {n}"} for n, person in enumerate(people[1000:])],
        [person | {"may_mail": False} for person in people[:100]],
    ]
    decider = ChampionWatcher(folder.project, 1.0, QuotaPeriod.week).decider
    with closing(DecisionLog.open(decision_log(folder.project))) as decisions:
        answers = [decider.answer([request], decisions)[0] for request in requests]
    opted_out = pd.DataFrame(map(json.loads, answers[-1]))
    decided_again = sum(json.loads(text)["assigned_arm"] == "a" for text in answers[0][:100])
    assert decided_again > 0
    assert "a" not in set(opted_out.assigned_arm)

    folder.set("report", by=["region", "tier"])
    assert folder.run_stages()["status"] != "failed"
    assert folder.report("validation")["rows"] > 6000 + 10_000
    decided = sum(len(each) for each in answers[:-1] if not isinstance(each, RefusedError))
    assert [sent.rows for sent in open_ledger(folder.project).lists()] == [decided + decided_again]
