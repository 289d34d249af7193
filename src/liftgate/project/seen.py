"""What the registry remembers of the rows that earlier runs read.

A version keeps a record of the rows that its run was the first to read. The index of records, by
digest, gives each one's `run`: the number of that version, or null for the version that holds it.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from math import inf
from pathlib import Path
from typing import Any

from liftgate.core.errors import LiftgateError, TransientError
from liftgate.core.storage import read_json, write_json
from liftgate.evaluation.steps import Blocks
from liftgate.experiment import CompressedLog, SeenRows
from liftgate.project.archive import Archive
from liftgate.project.config import Config
from liftgate.project.folder import Project
from liftgate.project.snapshot import Snapshot
from liftgate.registry import Registry, Version

Index = dict[str, dict[str, Any]]
_FILE = "seen.json"


@dataclass(frozen=True)
class Reading:
    """The records that a run's cells were read with, in the order of `CompressedLog.arrival`."""

    digests: list[str]
    # Those that no version holds yet. The candidate takes them along.
    added: Index = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Reading":
        return cls(**read_json(folder / _FILE))

    def first_read(self, versions: list[Version]) -> list[float]:
        """The run that first read the rows of each arrival."""
        runs = {digest: entry["run"] for digest, entry in (self.added | index(versions)).items()}
        # The new rows are this run's own record. They may also be in one that another machine has
        # added since, and in doubt they were seen.
        doubts = [run for digest, run in runs.items() if digest not in self.digests and run]
        return [*(runs.get(digest, -inf) for digest in self.digests), min(doubts, default=inf)]


def index(versions: Iterable[Version]) -> Index:
    """Every record, with the `version` that holds it, in the order of the runs."""
    found: Index = {}
    for version in versions:
        for digest, entry in version.record.get("seen", {}).items():
            run = entry["run"] or version.number
            found.setdefault(digest, entry | {"run": run, "version": version})
    return dict(sorted(found.items(), key=lambda item: item[1]["run"]))


def load_records(project: Project, records: Index, digests: Iterable[str]) -> list[SeenRows]:
    """One that no version holds yet lies with the cells."""
    parts = ((records.get(digest, {}).get("version"), f"seen/{digest}") for digest in digests)
    return [
        SeenRows.load(held.part(name) if held else project.cells / name) for held, name in parts
    ]


def read_after_earlier_runs(
    project: Project, registry: Registry, snapshot: Snapshot, config: Config, **options: Any
) -> tuple[CompressedLog, Reading]:
    """Today's rows, each with the run that first read it. Records to add go to data/cells/seen."""
    known = index(registry.versions())
    records = dict(zip(known, load_records(project, known, known), strict=True))
    added: Index = {}
    number = registry.history().champion
    champion = None if number is None else registry.version(number)
    lacks_record = champion is not None and not is_remembered(champion, known)
    then = _rows_of(project, champion, snapshot) if champion and lacks_record else None
    if then and then.new_rows:
        blocks = Blocks(then)
        training = asdict(blocks.signature(blocks.training))
        added[then.new_rows.digest] = {"run": number, "training": training}
        records[then.new_rows.digest], lacks_record = then.new_rows, False
    digests = sorted(records, key=lambda digest: (known | added)[digest]["run"])
    seen = [records[digest] for digest in digests]
    experiment = snapshot.read(
        config.data, extra_columns=config.extra_columns, seen=seen, **options
    )
    if own := experiment.new_rows:
        # A champion whose input is gone may have seen any of these.
        added[own.digest] = {"run": number if lacks_record else None}
        records[own.digest] = own
    for digest in added:
        records[digest].save(project.cells / "seen" / digest)
    return experiment, Reading(digests, added)


def is_remembered(version: Version, records: Index) -> bool:
    """Versions of format 1 have no record, until a later run makes one from their input."""
    runs = (entry["run"] for entry in records.values())
    return "seen" in version.record or version.number in runs


def _rows_of(project: Project, version: Version, today: Snapshot) -> CompressedLog | None:
    """A version's input as it read it, from today's files if they hold it, or else from DVC."""
    lineage = version.lineage
    try:
        data = Config.parse(lineage["settings"]).data
        hashes = {name: entry["sha256"] for name, entry in today.files.items()}
        if today.is_folder == lineage["is_folder"] and all(
            hashes.get(name) == entry["sha256"] for name, entry in lineage["files"].items()
        ):
            return today.read(data, only=lineage["files"] if today.is_folder else None)
        with Archive(project).input_of(version) as folder:
            return Snapshot.open(folder).read(data)
    except TransientError:
        raise
    except LiftgateError:
        return None
