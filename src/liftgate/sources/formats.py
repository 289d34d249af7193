"""Which format a file has, and its bytes without their compression."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

from liftgate.core.errors import DataError
from liftgate.sources.folder import is_data_name

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
STATISTICAL_SUFFIXES = (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt")
BINARY_SUFFIXES = PARQUET_SUFFIXES + WORKBOOK_SUFFIXES + STATISTICAL_SUFFIXES

_EXPORT = "Export its table as Parquet or CSV."
_R_DATA = f"an R data file. {_EXPORT}"
# How files begin that are no text, and what to do about each.
_SIGNATURES = {
    (b"SQLite format 3",): "an SQLite database. Read it with data.query, or export its table.",
    (b"RDX2\n", b"RDX3\n", b"X\n\0\0"): _R_DATA,
    (b"ARROW1\0", b"FEA1\0"): f"a Feather file. {_EXPORT}",
    (b"ORC\n\x06", b"ORC\n\x0b", b"ORC\0", b"ORC\x11"): f"an ORC file. {_EXPORT}",
    (b"Obj\x01",): f"an Avro file. {_EXPORT}",
    (b"\x89HDF",): f"an HDF5 file. {_EXPORT}",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): f"a Python pickle. {_EXPORT}",
    (b"%PDF-",): "a PDF document. Move it away.",
    (b"7z\xbc\xaf", b"Rar!\x1a", b"\x28\xb5\x2f\xfd"): "an archive. Unpack it.",
    (b"PAR1\x15",): "a Parquet file. Give it the suffix .parquet.",
    (b"PK\x03\x04",): "a workbook or a zip archive. Give it the suffix .xlsx or .zip.",
    (b"\xd0\xcf\x11\xe0",): "an old or encrypted workbook. Save it as .xlsx, with no password.",
    (b"\x1f\x8b",): "compressed. Add the suffix .gz to its name.",
}
_R_SUFFIXES = (".rds", ".rda", ".rdata")


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and all(map(is_data_name, PurePath(member.filename).parts))
    ]
    if len(members) != 1:
        raise DataError(
            f"{Path(archive.filename or '').name} holds {len(members)} data files, and a zip "
            "archive must hold one. Unpack it into a folder."
        )
    return members[0]


def _unzip(raw: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(raw)
    return archive.open(_only_member(archive))


_DECOMPRESSORS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _unzip,
}


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _DECOMPRESSORS


def suffix_of(path: Path) -> str:
    """The suffix that tells the format, in lower case: of the file inside, if it is compressed."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            return PurePath(_only_member(archive).filename).suffix.lower()
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


def decompressed(raw: IO[bytes], path: Path) -> IO[bytes]:
    return _DECOMPRESSORS[path.suffix.lower()](raw) if is_compressed(path) else raw


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as raw, decompressed(raw, path) as content:
        yield content


def refuse_other_formats(path: Path, name: str) -> None:
    """Say what a file is, if it would otherwise be taken for text in some other encoding."""
    if suffix_of(path) in _R_SUFFIXES:
        raise DataError(f"{name} is {_R_DATA}")
    with open_bytes(path) as content:
        start = content.read(16)
    for signatures, description in _SIGNATURES.items():
        if start.startswith(signatures):
            raise DataError(f"{name} is {description}")
