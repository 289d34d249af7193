"""What each file compressed to, kept so that a growing folder is parsed only once."""

import json
import time
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.format import read_array

from liftgate.compression.arrival import Arrivals
from liftgate.compression.cell_table import CellTable, Notes, Part, SideTable
from liftgate.compression.compressor import Compressor
from liftgate.compression.moments import Moments
from liftgate.core.storage import hash_content, hash_file, replacing
from liftgate.sources.file import DataFile

# A run and a comparison, each with and without repeated ids.
_ENTRIES_PER_FILE = 4
_SECONDS_UNTIL_ABANDONED = 3600
# These apply before reading or after the files' tables are pooled, or are part of the buckets.
_OTHER_SETTINGS = {
    *("path", "query", "events", "arms", "shares", "recent_strata", "repeated_ids", "as_of"),
    *("holdout", "seed", "offers", "strata_are_waves"),
}


@cache
def _code() -> list[str]:
    package = Path(__file__).parents[1]
    sources = [
        source
        for part in ("schema", "sources", "compression")
        for source in package.glob(f"{part}/*.py")
    ]
    return [
        pa.__version__,
        *map(hash_file, sorted([*sources, package / "core/arrays.py", package / "core/groups.py"])),
    ]


def fingerprint(file: DataFile, sha256: str) -> str:
    # The name is part of it, because rows without ids are dealt into buckets by it.
    return hash_content([file.name, file.in_folder, sha256])[:32]


@dataclass(frozen=True)
class Cache:
    folder: Path

    def entry(self, file_print: str, compressor: Compressor, arrivals: Arrivals) -> Path:
        parser = compressor.parser
        how = [
            _code(),
            parser.data.model_dump(mode="json", exclude=_OTHER_SETTINGS),
            parser.extra_columns.to_json(),
            [asdict(f) for f in (*parser.features, *parser.context, *parser.others.values())],
            sorted(parser.data.words_for_no_arm),
            asdict(compressor.buckets),
            [compressor.stride, compressor.by_person, compressor.shuffled],
            arrivals.cache_key,
        ]
        return self.folder / f"{file_print}-{hash_content(how)[:32]}.table"

    def prune(self, file_prints: Collection[str]) -> None:
        """Remove the entries of other files, old entries of these, and what a killed run left."""
        kept = dict.fromkeys(file_prints, 0)
        for entry in sorted(self.folder.glob("*.table"), key=lambda path: -path.stat().st_mtime):
            file_print = entry.name.partition("-")[0]
            if file_print in kept and kept[file_print] < _ENTRIES_PER_FILE:
                kept[file_print] += 1
            elif not entry.name.startswith(".") or _is_abandoned(entry):
                entry.unlink(missing_ok=True)


def _is_abandoned(draft: Path) -> bool:
    return time.time() - draft.stat().st_mtime > _SECONDS_UNTIL_ABANDONED


def is_whole(entry: Path) -> bool:
    try:
        with zipfile.ZipFile(entry) as archive:
            return archive.testzip() is None and "parts.json" in archive.namelist()
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile):
        return False


def recorded(parts: Iterable[Part], entry: Path, even_if_loose: bool) -> Iterator[Part]:
    """Pass `parts` on, writing each to `entry`, which appears only once it has them all."""
    index: list[dict[str, Any]] = []
    parts = iter(parts)
    with (
        suppress(_NotWorthKeepingError),
        replacing(entry) as draft,
        zipfile.ZipFile(draft, "w") as archive,
    ):
        for part in parts:
            if isinstance(part, CellTable) and part.loose and not even_if_loose:
                yield part
                raise _NotWorthKeepingError
            index.append(_write(part, archive, str(len(index))))
            yield part
        archive.writestr("parts.json", json.dumps(index))
    yield from parts


class _NotWorthKeepingError(Exception):
    pass


def _write(part: Part, archive: zipfile.ZipFile, name: str) -> dict[str, Any]:
    """Returns what the index says of the part."""
    facts: dict[str, Any]
    if isinstance(part, SideTable):
        groups, facts = [part.columns], {"kind": part.kind}
    else:
        groups = [part.keys, part.moments.columns()]
        facts = {"labels": part.labels, "notes": asdict(part.notes), "loose": part.loose}
    with archive.open(name, "w", force_zip64=True) as member:
        for group in groups:
            for column in group.values():
                np.save(member, column, allow_pickle=False)
    # Whoever gets the part changes it in place.
    return deepcopy(facts) | {"names": list(map(list, groups))}


def replayed(entry: Path) -> Iterator[Part]:
    entry.touch()
    with zipfile.ZipFile(entry) as archive:
        for number, facts in enumerate(json.loads(archive.read("parts.json"))):
            with archive.open(str(number)) as member:
                groups = [{name: read_array(member) for name in names} for names in facts["names"]]
            if "kind" in facts:
                yield SideTable(facts["kind"], groups[0])
            else:
                moments, notes = Moments(**groups[1]), Notes(**facts["notes"])
                yield CellTable(groups[0], facts["labels"], moments, notes, facts["loose"])
