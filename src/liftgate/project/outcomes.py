"""`data.events` in a project: the first experiment and all that was sent since, with outcomes."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from liftgate.core.errors import DataError
from liftgate.core.storage import hash_content, hash_file, locked
from liftgate.ledger.cache import Cache
from liftgate.ledger.cohorts import Cohort
from liftgate.ledger.events import Events
from liftgate.ledger.joined import Books, Joined
from liftgate.ledger.ledger import Ledger
from liftgate.ledger.wanted import WantedColumns
from liftgate.project.config import Config
from liftgate.project.copies import link, stamp
from liftgate.project.folder import Project
from liftgate.project.sent import up_to_date_ledger
from liftgate.registry.stores import FolderStore
from liftgate.schema.rows import find_column
from liftgate.sources.places import Source, events_source, fetched, log_source
from liftgate.sources.table import open_table


def write_log(project: Project, config: Config, folder: Path) -> dict[str, str]:
    """A Parquet file for each file of the log, and for each list or day that explored.

    Returns, by each file's name, a key that changes when the file does.
    """
    with open_books(project, config, "training") as books:
        parts = [books.joined(each, for_training=True) for each in (*books.logs, *books.lists)]
        if not any(part.files for part in parts):
            raise DataError(" ".join(["No row has a known outcome yet.", *books.notes(parts)]))
        sys.stderr.writelines(f"{note}\n" for note in books.notes(parts))
        return _link(parts, folder)


@contextmanager
def matured_lists(project: Project, config: Config) -> Iterator[Path | None]:
    """A folder with a file for each list or day whose outcomes are known, explored or not."""
    if config.data.events is None:
        yield None
        return
    with TemporaryDirectory(prefix="liftgate-") as folder:
        with open_books(project, config, "valuing") as books:
            parts = map(books.joined, books.lists)
            files = _link([p for p in parts if books.has_every_outcome(p.cohort)], Path(folder))
        yield Path(folder) if files else None


@contextmanager
def with_outcomes(project: Project, config: Config, batch: Path) -> Iterator[Path]:
    """The batch's rows whose outcomes are known, with those; itself if none can be added."""
    data = config.data
    table = open_table(batch, data, data.features)
    has = [find_column(str(name), table.columns) is not None for name in (data.id, data.time)]
    if data.events is None or not all(has) or find_column(data.outcome, table.columns) is not None:
        yield batch
        return
    with TemporaryDirectory(prefix="liftgate-") as folder:
        with open_books(project, config, "batch", batch) as books:
            parts = list(map(books.joined, books.logs))
            sys.stderr.writelines(f"{note}\n" for note in books.notes(parts))
            files = _link(parts, Path(folder, batch.name))
        yield Path(folder, batch.name) if files else batch


@contextmanager
def open_books(
    project: Project, config: Config, purpose: str, batch: Path | None = None, fetch: bool = True
) -> Iterator[Books]:
    """A `batch` takes the place of the log. Without `fetch`, what a query or an address last gave
    will do. Each `purpose` has a cache, from which all that it no longer uses is removed."""
    data, home = config.data.dated(), project.local / "ledger"
    log, source = batch or log_source(data, project.root), events_source(data, project.root)
    assert source is not None
    # A later `complete_until` does not hold for an earlier copy.
    key = hash_content(data.model_dump(mode="json", include={"path", "query", "events"}))[:16]
    with (
        locked(home / "lock", "another command that joins outcomes"),
        _local_copy(log, home / "fetched log" / key, fetch) as log_path,
    ):
        parsed, cache = Cache(home / "events"), Cache(home / purpose)
        with _local_copy(source, home / "fetched events" / key, fetch, keep_order=True) as path:
            others = config.extra_columns.outcomes
            events = Events.read(path, data, others, parsed, _revisions(source))
        parsed.prune()
        files = open_table(log_path, data, [*data.features, *data.roles.values()]).files
        logs = [Cohort.of_file(file, _revisions(log)(file.path), data, cache) for file in files]
        incumbent = config.promote.incumbent.column if config.promote.incumbent else None
        wanted = WantedColumns(data, config.context, config.report.by, incumbent)
        log_outcomes = Ledger(FolderStore(home / ("batch outcomes" if batch else "log outcomes")))
        ledger = up_to_date_ledger(project, config)
        yield Books(logs, ledger, events, wanted, log_outcomes, cache, is_batch=batch is not None)
        cache.prune()


@contextmanager
def _local_copy(
    source: Source, kept: Path, fetch: bool, keep_order: bool = False
) -> Iterator[Path]:
    """As `fetched`, with the last copy in the folder `kept`."""
    if isinstance(source, Path):
        yield source
    elif kept.exists() and not fetch:
        yield next(kept.iterdir())
    else:
        with fetched(source, keep_order) as path:
            shutil.rmtree(kept.parent, ignore_errors=True)
            shutil.copytree(path.parent, draft := kept.with_name("draft"))
            draft.rename(kept)
            yield path


def _revisions(source: Source) -> Callable[[Path], object]:
    """A fetched file is new each time, and only its content shows whether it has changed."""
    return stamp if isinstance(source, Path) else hash_file


def _link(parts: list[Joined], folder: Path) -> dict[str, str]:
    files = {name: file for part in parts for name, file in part.files.items()}
    for name, file in files.items():
        link(file.path, folder / name)
    return {name: file.key for name, file in files.items()}
