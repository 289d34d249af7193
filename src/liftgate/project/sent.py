"""What was really sent: scored lists and the service's decisions, kept beside the registry.

`lists/TIME.parquet` is a scored list with the time of its draw. `service/DAY/TIME.jsonl.gz` holds
some of that day's decisions. No record is ever changed.
"""

import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from liftgate.core.errors import SettingsError, StorageError, public_message
from liftgate.core.storage import seal, unseal
from liftgate.project.config import Config
from liftgate.project.folder import Project
from liftgate.project.registry import open_records
from liftgate.registry.stores import FolderStore, Store, download_new
from liftgate.schema.rows import find_column, require_column
from liftgate.schema.settings import DataSettings
from liftgate.serving.log import ship
from liftgate.sources import addresses
from liftgate.sources.events import as_timestamps, draws, with_column
from liftgate.sources.places import Source, Target, delivered, fetched, located, shown
from liftgate.sources.table import open_table
from liftgate.sources.writing import write_table

FORMAT = 1
_MARKER = "format.json"


@contextmanager
def sending(
    project: Project, config: Config, source: Source, target: Target, keep: bool = True
) -> Iterator[tuple[Path, Path]]:
    """Local files to score from and into. With `data.events`, a list that went out is kept."""
    data = config.data
    _refuse_overwriting(project, source, target, data)
    store = sent_store(project) if keep and data.events is not None else None
    now = datetime.now(UTC)
    with TemporaryDirectory(prefix="liftgate-") as scratch:
        record = Path(scratch, f"{_record_name(now)}.parquet")
        with delivered(target) as scored, fetched(source, keep_order=True) as people:
            if store is not None:
                _require_joinable(people, shown(source), data)
            yield people, scored
            if store is not None:
                write_table(record, _dated(scored, data, now))
        if store is not None:
            try:
                store.upload(f"lists/{record.name}", record)
            except (OSError, ValueError) as error:
                raise StorageError(
                    f"The list is in {shown(target)}, but could not be kept for the next log. "
                    f"{public_message(error)} Score again before you send it."
                ) from None
            print(f"Kept for the next log as {store}/lists/{record.name}.", file=sys.stderr)


def sent_store(project: Project, to_write: bool = True) -> Store:
    store = open_records(project, "sent")
    if (marker := store.read(_MARKER)) is not None:
        unseal(marker, str(store), FORMAT)
    elif to_write:
        store.write(_MARKER, seal(FORMAT, {}))
    return store


def _record_name(moment: datetime) -> str:
    """Names sort by time, and no two machines choose the same."""
    return f"{moment:%Y-%m-%dT%H%M%S.%f}-{secrets.token_hex(3)}"


def decision_log(project: Project) -> Path:
    return project.root / "data" / "decisions" / "log.sqlite"


def ship_decisions(project: Project) -> None:
    if decision_log(project).exists():
        ship(decision_log(project), sent_store(project).under("service"))


def sent_files(project: Project, scratch: Path) -> dict[str, Path]:
    """A local file for each list, newest first, and then one for each day of the service."""
    ship_decisions(project)
    store = sent_store(project, to_write=False)
    folder = store.folder if isinstance(store, FolderStore) else project.local / "sent"
    names = sorted(store.sizes())
    download_new(store, folder)
    lists = [name for name in reversed(names) if name.startswith("lists/")]
    files = {f"list-{Path(name).stem}": folder / name for name in lists}
    served = (name for name in names if name.startswith("service/"))
    for day, parts in groupby(served, key=lambda name: name.split("/")[1]):
        files[f"service-{day}"] = scratch / f"service-{day}.jsonl.gz"
        # Gzip files end to end are one gzip file.
        with files[f"service-{day}"].open("wb") as whole:
            for name in parts:
                with (folder / name).open("rb") as part:
                    shutil.copyfileobj(part, whole)
    return files


def _refuse_overwriting(
    project: Project, source: Source, target: Target, data: DataSettings
) -> None:
    named = data.events
    events = named and located(named.path, named.query, project.root, "data.events")
    places = {"the input": source, "the experiment": data.path, "the events": events}
    for role, kept in places.items():
        if addresses.is_address(kept) and addresses.contains(str(kept), str(target)):
            raise SettingsError(f"{shown(target)} is part of {role}. Write the scores elsewhere.")
    is_local = isinstance(target, str | Path) and not addresses.is_address(target)
    written = Path(str(target)).resolve() if is_local else None
    if written and isinstance(events, Path) and written.is_relative_to(events.resolve()):
        raise SettingsError(f"{target} is part of the events. Write the scores elsewhere.")


def _require_joinable(people: Path, name: str, data: DataSettings) -> None:
    """A kept list that cannot be read would stop every later run."""
    table = open_table(people, data, data.features)
    for role in ("id", "cluster"):
        if role in data.roles:
            require_column(data.roles[role], table.columns, name, f"data.{role}, for data.events")
    if find_column(str(data.time), table.columns) is None:
        for rows in table.chunks():
            rows.column(str(data.id), "data.id", data.spelling).ids("data.events")
    elif sum(len(rows) for rows, _, _ in draws(table, data)):
        print(f"Each row's window starts at its {data.time}, as {name} gives it.", file=sys.stderr)


def _dated(scored: Path, data: DataSettings, now: datetime) -> Iterator[pa.Table]:
    table, time = open_table(scored, data), str(data.time)
    if find_column(time, table.columns) is None:
        moment = round(now.timestamp() * 1e6)
        chunks = ((rows, np.full(len(rows), moment)) for rows in table.chunks())
    else:
        chunks = ((rows, times) for rows, _, times in draws(table, data))
    for rows, times in chunks:
        yield with_column(rows.table, time, as_timestamps(times))
