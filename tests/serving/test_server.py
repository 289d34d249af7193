"""`liftgate serve` itself, on loopback."""

import json
import os
import re
import socket
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import compress

import httpx
import pandas as pd
import pytest
from jsonschema import Draft202012Validator
from prometheus_client.parser import text_string_to_metric_families

from liftgate.core.errors import SettingsError
from liftgate.core.storage import replacing
from liftgate.experiment import read_experiment
from liftgate.jobs.score import score
from liftgate.project.config import load_config
from liftgate.project.inputs import todays_log
from liftgate.project.sent import decision_log
from liftgate.serving.app import listen
from liftgate.serving.log import DecisionLog
from tests.helpers import trial
from tests.serving.helpers import expect_orders

pytestmark = pytest.mark.slow


@contextmanager
def serving(folder, *options, env=None):
    process = folder.start("liftgate", "serve", "--port", 0, *options, env=env)
    try:
        line = process.stdout.readline()
        assert line.startswith("Serving "), line + process.stdout.read()
        address = re.search(r"http://127.0.0.1:\d+", line)[0]
        with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
            yield process, client
    finally:
        process.terminate()
        output, _ = process.communicate(timeout=120)
    assert "Traceback" not in output, output


def people(count, start=10_000):
    return trial(count, seed=3)[["x", "z"]].assign(customer=range(start, start + count))


def wait_for(client, **expected):
    for _ in range(1200):
        if expected.items() <= client.get("/health").json().items():
            return
        time.sleep(0.1)
    pytest.fail(f"/health never gave {expected}.")


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_it_agrees_with_score_and_follows_the_champion_without_losing_a_request(folder):
    frame, scored = people(300), folder.root / "scored.parquet"
    frame.to_parquet(folder.root / "people.parquet")
    score(folder.project, folder.root / "people.parquet", scored)
    expected = pd.read_parquet(scored).drop(columns=list(frame)).to_dict("records")
    asking, done = frame.to_dict("records"), threading.Event()

    def keep_asking(client, person):
        versions = set()
        for _ in range(20_000):
            versions.add(
                client.post("/assign", json=person).raise_for_status().json()["policy_version"]
            )
            if done.wait(0.01):
                break
        return versions

    with serving(folder) as (_, client), ThreadPoolExecutor(3) as threads:
        assert client.post("/assign", json=asking[0]).json() == expected[0]
        assert client.post("/assign", json=asking).json() == expected
        assert client.post("/assign", json=[]).json() == []
        load = [threads.submit(keep_asking, client, person) for person in asking[:3]]
        try:
            folder.registry.promote_by_hand(2, "A test.")
            wait_for(client, policy_version=2)
            for version in (1, None):
                folder.registry.roll_back()
                wait_for(client, policy_version=version)
            assert client.post("/assign", json=asking[0]).json()["assigned_arm"] == "none"
        finally:
            done.set()
        assert all({1, 2} <= asked.result() for asked in load)


def test_decisions_survive_a_kill_and_become_the_next_log(folder):
    asking = people(600).to_dict("records")
    orders = trial(600, seed=4).assign(customer=people(600).customer)
    expect_orders(folder, orders)
    folder.set("policy", capacity={"a": 130}, list_size=300)
    with serving(folder, "--explore", 0.5, "--period", "month") as (process, client):
        assert "'customer'" in client.post("/assign", json={"x": 1, "z": 1}).json()["detail"]
        first = client.post("/assign", json=asking[:300]).json()
        process.kill()
    with serving(folder, "--explore", 0.5, "--period", "month") as (process, client):
        answers = client.post("/assign", json=asking).json()
        process.kill()
    assert answers[:300] == first
    config = load_config(folder.project.params)
    with todays_log(folder.project, config) as path:
        served = read_experiment(path / "sent", config.data)
    # Once an arm is full, nobody has a chance of it, and the log would fail `overlap`.
    learned = [answer["propensity_a"] > 0 for answer in answers]
    answers = list(compress(answers, learned))
    assert 150 < served.rows == len(answers) < 600
    assert sum(answer["assigned_arm"] == "a" for answer in answers) == 130
    assert served.cells.count @ served.cells.mean == pytest.approx(orders.y[learned].sum())
    chance = sum(answer["propensity"] for answer in answers)
    assert served.cells.count @ served.propensity == pytest.approx(chance)
    assert folder.run_stages()["champion"]
    assert "decisions" not in folder.call("git", "status", "--short", "--untracked-files=all")


def test_bad_requests_are_refused_by_name(folder):
    person = {"x": 1, "z": 1}
    with serving(folder, env={"LIFTGATE_SERVE_TOKEN": "sesame"}) as (_, client):
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert client.post("/assign", json=person, headers=headers).status_code == 401
            assert client.get("/metrics", headers=headers).status_code == 401
        client.headers["Authorization"] = "Bearer sesame"
        for body, status, words in (
            (json.dumps(person), 200, "assigned_arm"),
            ('{"x": NaN, "z": null}', 200, "assigned_arm"),
            ('{"x": Infinity, "z": 1}', 422, "'x'"),
            ('{"x": 1}', 422, "'z'"),
            ("[1]", 422, "object"),
            ("x=1", 400, "JSON"),
            (b"\xff", 400, "JSON"),
            ("[" * 100_000, 400, "JSON"),
            (json.dumps([person] * 10_000), 200, "assigned_arm"),
            (json.dumps([person] * 10_001), 413, "10,000"),
            (json.dumps(person).ljust(8 << 20), 200, "assigned_arm"),
            (iter([b" " * (1 << 20)] * 9), 413, "8 MiB"),
        ):
            answer = client.post("/assign", content=body)
            assert (answer.status_code, words in answer.text) == (status, True), answer.text[:200]
        with socket.create_connection(("127.0.0.1", client.base_url.port), 60) as connection:
            connection.sendall(
                b"POST /assign HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer sesame\r\n"
                b"Content-Length: 9000000\r\n\r\n"
            )
            assert connection.recv(12).endswith(b"413")

        folder.project.params.write_text("data: [")
        wait_for(client, status="degraded")
        assert client.post("/assign", json=person).status_code == 200


def test_it_describes_itself_and_counts_what_it_does(folder):
    asking = people(100).to_dict("records")
    with serving(folder, "--explore", "auto") as (_, client):
        answers = client.post("/assign", json=asking).json()
        assert client.post("/assign", json={"x": 1}).status_code == 422
        schemas, counted = (
            client.get("/openapi.json").json()["components"]["schemas"],
            metrics(client),
        )
        assert client.get("/docs").status_code == 404
    person, answer = (Draft202012Validator(schemas[name]) for name in ("Person", "Answer"))
    assert [person.is_valid(p) for p in (asking[0], {"x": 1}, {"x": [], "z": 1})] == [
        True,
        False,
        False,
    ]
    assert answer.is_valid(answers[0])
    assert set(answer.schema["properties"]) == set(answers[0])
    assert [counted["liftgate_requests_total", status] for status in ("200", "422")] == [1, 1]
    assert counted[("liftgate_request_seconds_count",)] == 2
    given = sum(each["assigned_arm"] == "a" for each in answers)
    assert counted["liftgate_assignments_total", "a", "1"] == given > 0


def test_it_starts_with_no_policy_and_a_held_lock_and_outlasts_a_registry_that_hangs(folder):
    person, history = people(1).to_dict("records")[0], folder.project.registry / "history.json"
    folder.registry.roll_back()
    DecisionLog.open(path := decision_log(folder.project)).close()
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with serving(folder) as (_, client), ThreadPoolExecutor(1) as thread:
            control = {"assigned_arm": "none", "policy_version": None}
            assert client.post("/assign", json=person).json() == control
            folder.registry.promote_by_hand(1, "A test.")
            wait_for(client, policy_version=1)

            waiting, checks = thread.submit(client.post, "/assign", json=person), 0
            while not waiting.done():
                checks += client.get("/health").is_success
            assert (waiting.result().status_code, checks > 5) == (503, True)
            other.execute("ROLLBACK")
            answer = client.post("/assign", json=person).json()

            # Reading a pipe blocks, as reading from a server that hangs does.
            content = history.read_bytes()
            os.mkfifo(pipe := history.with_name("pipe"))
            os.link(pipe, history.with_name("link"))
            history.with_name("link").replace(history)
            wait_for(client, status="degraded", policy_version=1)
            while not metrics(client)["liftgate_problem", "following the champion"]:
                time.sleep(0.1)
            assert client.post("/assign", json=person).json() == answer
            with replacing(history) as draft:
                draft.write_bytes(content)
            pipe.write_bytes(content)
            wait_for(client, status="ok", policy_version=1)


def test_listening_beyond_loopback_needs_a_token(monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It listened."))
    for host in ("0.0.0.0", "::", ""):
        with pytest.raises(SettingsError, match="LIFTGATE_SERVE_TOKEN"):
            listen(host, 0, None)
