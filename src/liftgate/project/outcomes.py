"""`data.events` in a project: the first experiment and all that was sent since, with outcomes."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from liftgate.core.arrays import Flags
from liftgate.core.errors import DataError
from liftgate.core.storage import hash_file, locked
from liftgate.ledger.cache import Cache, Cached
from liftgate.ledger.coverage import Coverage
from liftgate.ledger.draws import file_chunks, list_chunks, list_span
from liftgate.ledger.events import Events
from liftgate.ledger.joined import JoinedFiles, WantedColumns
from liftgate.ledger.ledger import Ledger, SentList, by_reason
from liftgate.ledger.outcomes import Cohort, Joiner, Unknown
from liftgate.project.config import Config
from liftgate.project.copies import link, stamp
from liftgate.project.folder import Project
from liftgate.project.sent import up_to_date_ledger
from liftgate.registry.stores import FolderStore
from liftgate.schema.features import Feature
from liftgate.schema.inference import Expected, infer_columns
from liftgate.schema.rows import find_column
from liftgate.schema.settings import DataSettings, ReadOptions
from liftgate.sources.file import DataFile
from liftgate.sources.places import Source, fetched, located
from liftgate.sources.table import Table, open_table
from liftgate.sources.times import Times, require_one_clock


def write_log(project: Project, config: Config, folder: Path) -> dict[str, str]:
    """A Parquet file for each file of the log, and for each list or day that explored.

    Returns, by each file's name, a key that changes when the file does.
    """
    with settled(project, config, "training") as books:
        files = books.log_files() | books.list_files("sent/", for_training=True)
        if not files:
            raise DataError(" ".join(["No row has a known outcome yet.", *books.notes()]))
        _print(books.notes())
        return _link(files, folder)


@contextmanager
def matured_lists(project: Project, config: Config) -> Iterator[Path | None]:
    """A folder with a file for each list or day whose outcomes are known, explored or not."""
    if config.data.events is None:
        yield None
        return
    with TemporaryDirectory(prefix="liftgate-") as name:
        with settled(project, config, "valuing") as books:
            files = _link(books.list_files("", for_training=False), Path(name))
        yield Path(name) if files else None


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
        with settled(project, config, "batch", batch) as books:
            files = _link(books.log_files(), Path(folder, batch.name))
            _print(books.notes())
        yield Path(folder, batch.name) if files else batch


@contextmanager
def settled(
    project: Project, config: Config, purpose: str, batch: Path | None = None
) -> Iterator["Settlement"]:
    """Every outcome that can be known today. A `batch` takes the place of the log.

    Each `purpose` has a cache of its own, from which all that it no longer uses is removed.
    """
    data, home = config.data.dated(), project.local / "ledger"
    assert data.events is not None
    log = batch or located(data.path, data.query, project.root, "data")
    source = located(data.events.path, data.events.query, project.root, "data.events")
    with locked(home / "lock", "another command that joins outcomes"), fetched(log) as log_path:
        parsed, cache = Cache(home / "events"), Cache(home / purpose)
        with fetched(source, keep_order=True) as path:
            others = config.extra_columns.outcomes
            events = Events.read(path, data, others, parsed, _revisions(source))
        parsed.prune()
        files = open_table(log_path, data, [*data.features, *data.roles.values()]).files
        keeper = Ledger(FolderStore(home / ("batch outcomes" if batch else "log outcomes")))
        ledger = up_to_date_ledger(project, config)
        yield Settlement(config, data, ledger, events, files, _revisions(log), keeper, cache)
        cache.prune()


def _revisions(source: Source) -> Callable[[Path], object]:
    """A fetched file is new each time, and only its content shows whether it has changed."""
    return stamp if isinstance(source, Path) else hash_file


def _link(files: dict[str, Cached], folder: Path) -> dict[str, str]:
    for name, file in files.items():
        link(file.path, folder / name)
    return {name: file.key for name, file in files.items()}


def _print(notes: list[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


@dataclass(eq=False)
class Settlement:
    """The log and the ledger, with their outcomes."""

    config: Config
    data: DataSettings
    ledger: Ledger
    events: Events
    log: tuple[DataFile, ...]
    revision_of: Callable[[Path], object]
    # Where the log's outcomes are kept.
    keeper: Ledger
    cache: Cache

    def __post_init__(self) -> None:
        # By the name of each cohort that was asked for: the rows that it left out, by the reason.
        self.left_out: dict[str, Counter[str]] = {}
        self.lists = {sent.name: sent for sent in self._in_order_of_counting()}
        self._facts = {file.name: self._survey(file) for file in self.log}
        self._require_one_clock()
        logs = list(map(self._file_cohort, self.log))
        self.cohorts = {c.name: c for c in (*map(self._list_cohort, self.lists.values()), *logs)}
        assert self.data.events is not None
        firsts = self.events.window_starts(np.array([cohort.first for cohort in logs]))
        coverage = Coverage.of(self.events, self.data.events.complete_until).from_first_draw(firsts)
        self.joiner = Joiner(self.events, coverage, self.data)
        outcomes = self.joiner.settle(list(self.cohorts.values()))
        self.outcomes = dict(zip(self.cohorts, outcomes, strict=True))

    def log_files(self) -> dict[str, Cached]:
        return {name: part for file in self.log for name, part in self.log_file(file.name).items()}

    def log_file(self, name: str) -> dict[str, Cached]:
        """Rows from before the events keep the outcomes that the file gives them, in a part of
        their own."""
        cohort, unknown = self.cohorts[name], Counter(self.outcomes[name].unknown)
        parts, coverage = {}, self.joiner.coverage

        def is_early(times: Times) -> Flags:
            return coverage.begins_after(self.events.window_starts(times))

        keeps_own = self._facts[name]["has_outcome"] and cohort.acceptance is None
        if keeps_own and is_early(np.array([cohort.first]))[0]:
            boundary = [coverage.starts[:1].tolist(), self.events.have_only_dates]
            own = self._files.before_events(cohort, is_early, boundary)
            parts[f"{name}.own.parquet"] = own
            unknown[Unknown.UNCOVERED if len(coverage.starts) else Unknown.PENDING] -= own.facts
        parts[name.removesuffix(".parquet") + ".parquet"] = self._files.of_log(cohort)
        self.left_out[name] = self._explained(cohort, unknown)
        return {name: part for name, part in parts.items() if part.path.exists()}

    def list_files(self, prefix: str, for_training: bool) -> dict[str, Cached]:
        files = {}
        for name, sent in self.lists.items():
            if (file := self.list_file(name, for_training)).path.exists():
                files[f"{prefix}{'' if sent.is_service else 'list-'}{name}.parquet"] = file
        return files

    def list_file(self, name: str, for_training: bool) -> Cached:
        cohort = self.cohorts[name]
        file = self._files.of_list(cohort, self.lists[name], for_training)
        unknown = self._explained(cohort, Counter(self.outcomes[name].unknown))
        self.left_out[name] = unknown + Counter(file.facts)
        return file

    def state(self, name: str) -> str:
        unknown = set(self.outcomes[name].unknown)
        if unknown & {Unknown.UNCOVERED, Unknown.UNMATCHED}:
            return "refused"
        if unknown & {Unknown.OPEN, Unknown.PENDING}:
            return "waiting"
        return "known" if self.outcomes[name].file else "refused"

    def notes(self) -> list[str]:
        """A sentence for each reason to leave rows out, which names their lists."""
        notes = [f"Left out, {n:,} rows: {why}" for why, n in by_reason(self.left_out).items()]
        if self.events.zone is None and "naive" in self.events.notations and self._has_stamps:
            notes.append(
                "liftgate dated some lists in UTC, and takes the events' times as UTC too. If they "
                "are local times, set data.time_zone."
            )
        return notes

    @property
    def _has_stamps(self) -> bool:
        contents = (each for sent in self.lists.values() for each in sent.contents)
        return any(not (each.is_local or each.notations) for each in contents)

    def _explained(self, cohort: Cohort, unknown: Counter[str]) -> Counter[str]:
        explain = partial(self.joiner.explain, cohort, self.outcomes[cohort.name])
        return Counter({explain(why): rows for why, rows in (+unknown).items()})

    def _in_order_of_counting(self) -> list[SentList]:
        """A list that is scored again replaces the first. Under a cooldown the second was drawn
        in the knowledge that the first went out, so the first stands."""
        sent = [each for each in self.ledger.lists() if not each.is_retracted]
        lists = [each for each in sent if not each.is_service]
        replacing = [each for each in reversed(lists) if not each.contents[0].had_cooldown]
        following = [each for each in lists if each.contents[0].had_cooldown]
        return [*replacing, *following, *(each for each in sent if each.is_service)]

    def _revision(self, file: DataFile) -> object:
        settings = {*ReadOptions.model_fields, "id", "time", "time_zone", "treatment", "outcome"}
        return [self.revision_of(file.path), file.name, self.data.model_dump(include=settings)]

    def _survey(self, file: DataFile) -> Any:
        def facts(_: Path) -> dict[str, object]:
            rows, ends, notations = 0, list[int](), set[str]()
            for chunk, times in file_chunks(file, self.data):
                rows, notations = rows + len(chunk), notations | times.notations
                ends += [int(times.utc.min()), int(times.utc.max())] if len(chunk) else []
            return {
                "span": [rows, min(ends, default=0), max(ends, default=0)],
                "notations": sorted(notations),
                "has_outcome": find_column(self.data.outcome, file.schema.names) is not None,
            }

        return self.cache.get(self._revision(file), facts).facts

    def _file_cohort(self, file: DataFile) -> Cohort:
        rows, first, last = self._facts[file.name]["span"]
        chunks, vouched = partial(file_chunks, file, self.data), self.ledger.acceptance(file.name)
        revision = self._revision(file)
        return Cohort(file.name, revision, rows, first, last, chunks, self.keeper, False, vouched)

    def _list_cohort(self, sent: SentList) -> Cohort:
        first, last = list_span(sent, self.data)
        chunks, vouched = partial(list_chunks, sent, self.data), self.ledger.acceptance(sent.name)
        revision = [sent.revision, self.data.id]
        return Cohort(
            sent.name, revision, sent.rows, first, last, chunks, self.ledger, True, vouched
        )

    def _require_one_clock(self) -> None:
        draws = {name: facts["notations"] for name, facts in self._facts.items()}
        for name, sent in self.lists.items():
            draws[name] = [notation for each in sent.contents for notation in each.notations]
        columns = [(n, found, self.data.time_zone, "data.time_zone") for n, found in draws.items()]
        events = "data.events", self.events.notations, self.events.zone, "data.events.time_zone"
        require_one_clock([events, *columns])

    @cached_property
    def _files(self) -> JoinedFiles:
        cohorts = list(self.cohorts.values())
        return JoinedFiles(self.data, self.cache, cohorts, self.outcomes, self._wanted())

    def _wanted(self) -> WantedColumns:
        """Each column is of the kind that it has in the log, or else in the lists."""
        data, context = self.data, self.config.context
        expected: dict[str, Expected] = {**context}
        for name in data.features:
            expected[name] = "category" if name in data.categorical else context.get(name)
        if data.strata not in (None, data.time):
            expected.setdefault(str(data.strata), "category")

        def kinds(_: Path) -> dict[str, Any]:
            log = Table(self.log)
            own = {
                n: kind for n, kind in expected.items() if find_column(n, log.columns) is not None
            }
            found = infer_columns(log.chunks(), own, data.spelling)
            return {name: asdict(feature) for name, feature in found.items()}

        revisions = [self.cohorts[file.name].revision for file in self.log]
        in_log = self.cache.get([revisions, expected], kinds).facts if self.lists else {}
        lists = sorted(self.lists, key=lambda name: -self.cohorts[name].first)
        chunks = chain.from_iterable(self.cohorts[name].chunks() for name in lists)
        rest = {name: kind for name, kind in expected.items() if name not in in_log}
        found = infer_columns((rows for rows, _ in chunks), rest, data.spelling)
        flags = tuple(name for name, kind in context.items() if kind == "flag")
        optional = {*flags, *self.config.report.by, *data.features}
        features = (*map(Feature.from_json, in_log.values()), *found.values())
        required = tuple(name for name in context if name not in optional)
        incumbent = self.config.promote.incumbent
        return WantedColumns(features, flags, required, incumbent.column if incumbent else None)
