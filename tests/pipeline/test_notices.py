"""Notices reach servers on loopback that are slow, busy or broken."""

import socket
import threading
from contextlib import suppress

import pytest

from liftgate.project import outbox
from liftgate.project.outbox import Outbox
from tests.pipeline.projects import Folder, command
from tests.pipeline.webhooks import listening

NOTICE = {"event": "liftgate.alert", "project": "shop", "message": "<!here> & @everyone", "n": 1}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "_FIRST_WAIT_SECONDS", 0.01)
    (tmp_path / "params.yaml").write_text("data: {}\n")
    (tmp_path / "dvc.yaml").touch()
    return Folder(tmp_path)


def send(folder, notice=NOTICE, seconds=60):
    box = Outbox(folder.project)
    box.add(notice)
    return box.deliver(seconds)


def test_the_webhook_is_tried_until_it_takes_the_documented_body(folder, monkeypatch):
    with listening(429, 500) as (address, received):
        monkeypatch.setenv("LIFTGATE_WEBHOOK_URL", address)
        assert send(folder) == 0
        assert Outbox(folder.project).deliver() == 0
    assert received == [NOTICE | {"text": "shop: alert. &lt;!here&gt; &amp; @everyone"}]


@pytest.mark.parametrize("status", [404, 503])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_notice_is_kept_until_delivered(folder, monkeypatch, capsys, status, is_shared):
    if is_shared:
        folder.set("registry", url="shared")
    with listening(*[status] * 1_000) as (address, _):
        monkeypatch.setenv("LIFTGATE_WEBHOOK_URL", address)
        assert [send(folder, NOTICE | {"n": n}, seconds=1) for n in (1, 2)] == [1, 2]
    shown = capsys.readouterr().err
    assert f"HTTP {status}" in shown
    kept = folder.files("shared" if is_shared else ".liftgate")
    assert "secret" not in f"{shown} {kept}"
    assert sum(name.suffix == ".json" for name in kept) == 2
    with listening() as (address, received):
        monkeypatch.setenv("LIFTGATE_WEBHOOK_URL", address)
        assert "No notice is waiting" in command(folder.root, "notices")
    assert [notice["n"] for notice in received] == [1, 2]


def test_an_answer_that_drips_for_ever_is_left_behind(folder, monkeypatch, capsys):
    def drip():
        with suppress(OSError), server.accept()[0] as caller:
            caller.sendall(b"HTTP/1.1 200 OK\r\nWait: ")
            while not done.wait(0.05):
                caller.sendall(b".")

    done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, daemon=True).start()
        monkeypatch.setenv("LIFTGATE_WEBHOOK_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        assert send(folder, seconds=0.5) == 1
        done.set()
    assert "no answer in time" in capsys.readouterr().err


def test_each_channel_gets_a_notice_once_though_another_fails(folder, monkeypatch, capsys):
    with listening(500) as (good, received), listening(*[403] * 1_000) as (bad, _):
        addresses = [address.replace("http", "json") for address in (good, bad)]
        monkeypatch.setenv("LIFTGATE_NOTICE_URLS", " ".join([*addresses, "no-such-secret"]))
        assert send(folder, seconds=3) == 2
    shown = capsys.readouterr().err
    assert "json-2 (HTTP 403)" in shown
    assert "address-1 (not an address that Apprise knows)" in shown
    assert "secret" not in shown
    assert [(n["title"], n["message"]) for n in received] == [
        ("shop: alert", "<!here> & @\u200beveryone")
    ]


def test_a_notice_that_apprise_has_had_refused_does_not_hold_up_the_next(folder, monkeypatch):
    with listening(400, 400) as (address, received):
        monkeypatch.setenv("LIFTGATE_NOTICE_URLS", address.replace("http", "json"))
        assert [send(folder, NOTICE | {"message": text}) for text in ("first", "next")] == [1, 1]
    assert [notice["message"] for notice in received] == ["next"]


def test_a_long_notice_is_cut_to_fit_discord(folder, monkeypatch):
    from apprise.plugins.discord import NotifyDiscord

    with listening() as (address, received):
        monkeypatch.setattr(NotifyDiscord, "notify_url", address)
        monkeypatch.setenv("LIFTGATE_NOTICE_URLS", f"discord://{'1' * 18}/{'t' * 64}")
        assert send(folder, NOTICE | {"message": "long " * 1000}) == 0
    assert 1900 < len(received[0]["content"]) <= 2000
