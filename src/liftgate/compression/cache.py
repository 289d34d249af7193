"""What each file compressed to, kept so that a growing folder is parsed only once."""

import json
import math
import time
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from liftgate.compression.cell_table import CellTable
from liftgate.compression.compressor import Compressor
from liftgate.core.storage import hash_content, hash_file, replacing

# A run and a comparison, each with and without repeated ids.
_ENTRIES_PER_FILE = 4
_SECONDS_UNTIL_ABANDONED = 3600
# These apply before reading or after the files' tables are pooled, or are part of the buckets.
_OTHER_SETTINGS = {
    *("path", "query", "events", "arms", "shares", "recent_strata", "repeated_ids", "as_of"),
    *("holdout", "seed", "offers", "strata_are_waves"),
}
_READING_CODE = ("schema/*", "sources/*", "compression/*", "core/arrays", "core/groups")
# An entry is a zip archive, for its checksums. This member, written last, says that it is whole.
_END = "end"


@cache
def _code() -> list[str]:
    package = Path(__file__).parents[1]
    sources = sorted(path for pattern in _READING_CODE for path in package.glob(f"{pattern}.py"))
    return [pa.__version__, *map(hash_file, sources)]


def fingerprint(name: str, in_folder: bool, sha256: str) -> str:
    # The name is part of it, because rows without ids are dealt into buckets by it.
    return hash_content([name, in_folder, sha256])[:32]


def key_of(compressor: Compressor) -> str:
    """A hash of all that decides what it makes of a file."""
    parser = compressor.parser
    how = [
        _code(),
        parser.data.model_dump(mode="json", exclude=_OTHER_SETTINGS),
        asdict(parser.extra_columns),
        [asdict(f) for f in (*parser.features, *parser.context, *parser.others.values())],
        sorted(parser.data.words_for_no_arm),
        asdict(compressor.buckets),
        [compressor.stride, compressor.by_person, compressor.shuffled],
    ]
    return hash_content(how)


def entry(folder: Path, fingerprint: str, *keys: object) -> Path:
    return folder / f"{fingerprint}-{hash_content(keys)[:32]}.table"


def prune(folder: Path, fingerprints: Collection[str]) -> None:
    """Remove the entries of other files, old entries of these, and what a killed run left."""
    room = Counter(dict.fromkeys(fingerprints, _ENTRIES_PER_FILE))
    for path in sorted(folder.glob("*.table"), key=lambda path: -path.stat().st_mtime):
        room[owner := path.name.partition("-")[0]] -= 1
        is_recent = time.time() - path.stat().st_mtime < _SECONDS_UNTIL_ABANDONED
        if room[owner] < 0 and not (path.name.startswith(".") and is_recent):
            path.unlink(missing_ok=True)


def is_whole(entry: Path | None) -> bool:
    try:
        with zipfile.ZipFile(entry or "") as archive:
            return _END in archive.namelist() and archive.testzip() is None
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile):
        return False


def recorded(tables: Iterator[CellTable], entry: Path, even_if_loose: bool) -> Iterator[CellTable]:
    """Pass `tables` on, writing each to `entry`."""
    with replacing(entry) as draft, zipfile.ZipFile(draft, "w") as archive:
        for number, table in enumerate(tables):
            if table.loose and not even_if_loose:
                yield table
                break
            with archive.open(str(number), "w", force_zip64=True) as member:
                layout = {name: (c.dtype.str, c.shape) for name, c in table.columns.items()}
                member.write(f"{json.dumps(vars(table) | {'columns': layout})}\n".encode())
                member.writelines(column.tobytes() for column in table.columns.values())
            yield table
        else:
            archive.writestr(_END, "")
    yield from tables


def replayed(entry: Path) -> Iterator[CellTable]:
    entry.touch()
    with zipfile.ZipFile(entry) as archive:
        for name in archive.namelist()[:-1]:
            with archive.open(name) as member:
                facts = json.loads(member.readline())
                for column, (kind, shape) in facts["columns"].items():
                    content = bytearray(member.read(np.dtype(kind).itemsize * math.prod(shape)))
                    facts["columns"][column] = np.frombuffer(content, kind).reshape(shape)
            yield CellTable(**facts | {"notes": Counter(facts["notes"])})
