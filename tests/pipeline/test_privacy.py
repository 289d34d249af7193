"""A marker in somebody's row reaches the terminal at most: never git, a page or a notice."""

import gzip
import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import pytest

from liftgate.core.errors import LiftgateError, public_message, terminal_message
from liftgate.jobs.monitor import monitor
from tests.helpers import trial
from tests.pipeline.projects import Folder
from tests.pipeline.test_unattended import wait_until
from tests.pipeline.webhooks import listening

# Escaping for HTML, JSON or a URL leaves this as it is.
MARKER = "zq7marker"
ADDRESS = f"ann.{MARKER}@example.org"
DATA = {"features": ["x", "z", "plan"], "id": "person", "strata": "wave", "time": "sent"}


def people(rows=900, start=0):
    frame = trial(rows, seed=start).assign(wave=1, sent="2024-03-01", chance=1 / 3, note=ADDRESS)
    frame["person"] = [f"{MARKER}-{number}" for number in range(start, start + rows)]
    frame["plan"] = np.where(frame.index % 2, "basic", "plus")
    return frame.assign(y=frame.y + (frame.arm == "a"))


def as_csv(frame):
    return frame.to_csv(index=False).encode()


def with_value(column, value=ADDRESS):
    def spoil(frame):
        frame = frame.astype({column: object})
        frame.loc[7, column] = value
        return as_csv(frame)

    return spoil


def with_line(line):
    return lambda frame: as_csv(frame[:9]) + line + as_csv(frame[9:]).partition(b"\n")[2]


# Each makes the bytes of a log or batch that cannot be used, and may need a setting.
FAULTS = {
    **{f"bad {name}": (with_value(name), {}) for name in ("y", "x", "sent", "arm", "wave")},
    "bad probability": (with_value("chance"), {"propensity": "chance"}),
    "bad flag": (
        lambda frame: with_value("may")(frame.assign(may=True)),
        {"eligible": {"b": "may"}},
    ),
    "long field": (with_value("plan", ADDRESS * 2000), {}),
    "ragged row": (with_line(f"1,2,a,3,{ADDRESS}{',more' * 9}\n".encode()), {}),
    "short row": (with_line(f"{ADDRESS},1\n".encode()), {}),
    "open quote": (with_line(f'1,"{ADDRESS}\n'.encode()), {}),
    "other encoding": (
        with_line(f"1,2,a,3,1,2024-03-01,0.3,{ADDRESS}é,p,plus\n".encode("cp1252")),
        {},
    ),
    "no header": (lambda frame: as_csv(frame).partition(b"\n")[2], {}),
    "not a table": (lambda frame: gzip.compress(as_csv(frame))[:99] + ADDRESS.encode(), {}),
    "repeated id": (with_value("person", f"{MARKER}-1"), {}),
    "ids as a feature": (lambda frame: as_csv(frame.assign(plan=frame.person)), {}),
    "ids as arms": (lambda frame: as_csv(frame.assign(arm=frame.person)), {}),
    "a few ids as arms": (lambda frame: as_csv(frame.assign(arm=frame.person)[:40]), {}),
    "ids as waves": (lambda frame: as_csv(frame.assign(wave=frame.person)), {"shares": "observed"}),
    "unknown column": (as_csv, {"outcome": "ann"}),
    "unknown control": (with_value("arm"), {"control": "ann.marker"}),
    "arm without a share": (with_value("arm"), {"shares": {"none": 1, "a": 1, "b": 1}}),
    "cluster in two arms": (as_csv, {"cluster": "note"}),
}
# Their errors quote a row, so the terminal must show the marker, or this test would prove nothing.
QUOTED = {"bad y", "bad x", "ragged row"}


def leaks(folder):
    """The files that hold the marker, of those that git would add and those made for readers."""
    listed = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "-z"]
    names = subprocess.check_output(listed, cwd=folder.root, text=True).split("\0")
    files = {folder.root / name for name in names}
    for shown in ("reports", "monitoring"):
        files.update((folder.root / shown).rglob("*"))
    return [file for file in files if file.is_file() and MARKER.encode() in file.read_bytes()]


@pytest.fixture(scope="module")
def promoted(tmp_path_factory):
    """A sound project, in which the marker is every id, an unused column and one person's level."""
    frame = people()
    frame.loc[3, "plan"] = ADDRESS
    folder = Folder.make(tmp_path_factory.mktemp("privacy"), frame, **DATA)
    folder.set("train", base="linear")
    assert folder.run_stages()["status"] == "promoted"
    return folder, leaks(folder)


@pytest.fixture
def folder(promoted):
    folder = promoted[0]
    params, log = folder.project.params.read_bytes(), folder.log.read_bytes()
    yield folder
    folder.project.params.write_bytes(params)
    folder.log.write_bytes(log)


def test_a_sound_run_shows_nobody(promoted):
    assert promoted[1] == []


@pytest.mark.parametrize("fault", FAULTS)
def test_a_log_that_is_refused(fault, folder):
    spoil, data = FAULTS[fault]
    folder.log.write_bytes(spoil(people()))
    folder.set("data", **data)
    try:
        folder.run_stages()
    except LiftgateError as error:
        assert MARKER not in public_message(error)  # noqa: PT017
        assert fault not in QUOTED or MARKER in terminal_message(error)  # noqa: PT017
    else:
        assert "wave" in fault
    assert leaks(folder) == []


def test_a_suite_that_objects_to_a_value(folder):
    kinds = (
        "values_to_be_in_set",
        "distinct_values_to_be_in_set",
        "most_common_value_to_be_in_set",
    )
    expectations = [
        {"type": f"expect_column_{kind}", "kwargs": {"column": "note", "value_set": ["none"]}}
        for kind in kinds
    ]
    expectations += [{"type": "expect_column_mean_to_be_between", "kwargs": {"column": "note"}}]
    (folder.root / "suite.json").write_text(json.dumps({"expectations": expectations}))
    folder.set("validate", suite="suite.json")
    with pytest.raises(LiftgateError, match="900 of 900 rows"):
        folder.run_stages()
    assert (folder.root / "reports" / "expectations" / "user_suite_result.json").is_file()
    assert leaks(folder) == []


def test_a_librarys_error_that_quotes_a_row(folder, monkeypatch):
    def fail(*_, **__):
        raise ValueError(f"could not convert string to float: {ADDRESS!r}")

    monkeypatch.setattr("liftgate.validation.checklist.run_checks", fail)
    with pytest.raises(ValueError, match=MARKER):
        folder.run_stages()
    assert leaks(folder) == []


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["bad x", "bad y", "bad arm", "no header", "ids as a feature"])
def test_a_monitored_batch(fault, folder, tmp_path):
    batch = tmp_path / f"{fault}.csv"
    batch.write_bytes(FAULTS[fault][0](people(start=1000)))
    try:
        said = repr(monitor(folder.project, batch).alerts)
    except LiftgateError as error:
        said = public_message(error)
    assert MARKER not in said
    assert leaks(folder) == []


@pytest.mark.slow
def test_prefect_and_the_webhook(folder, prefect_server):
    folder.log.write_bytes(FAULTS["ragged row"][0](people()))
    with listening() as (address, received):
        environment = prefect_server | {"LIFTGATE_WEBHOOK_URL": address}
        output = folder.call("liftgate", "run", env=environment, succeeds=False)
    assert MARKER in output
    assert [notice["event"] for notice in received] == ["liftgate.failed"]
    assert MARKER not in json.dumps(received)
    events = f"{prefect_server['PREFECT_API_URL']}/events/filter"
    failure = {"filter": {"event": {"name": ["liftgate.failed"]}}}
    wait_until(lambda: folder.root.name in httpx.post(events, json=failure).text)
    # Every state, log, event and artifact is in the server's database.
    records = list(Path(os.environ["PREFECT_HOME"]).glob("prefect.db*"))
    assert records
    for file in records:
        with suppress(FileNotFoundError):
            assert MARKER.encode() not in file.read_bytes()
    assert leaks(folder) == []
