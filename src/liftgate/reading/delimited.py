"""Text files whose fields are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import gzip
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.csv as arrow_csv

from liftgate.errors import DataError
from liftgate.reading.grid import (
    SAMPLED_ROWS,
    filled,
    find_header,
    tables_of,
    text_schema,
    usual_width,
    without_empty_rows,
)

LONGEST_LINE = 1 << 21
# In order of preference: commas and spaces also occur inside values.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_DECIMAL_COMMA = re.compile(r"-?(\d+,(\d\d?|\d{4,})|0,\d+|\d{1,3}([. ]\d{3})+,\d+)")
_DECIMAL_POINT = re.compile(r"-?(\d+\.(\d\d?|\d{4,})|0\.\d+)")


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    """The lines of a text file, with their line ends and without a byte-order mark."""
    binary: IO[bytes] | gzip.GzipFile = gzip.open(path) if is_gzipped(path) else path.open("rb")  # noqa: SIM115
    with io.TextIOWrapper(binary, encoding, newline="") as file:
        line = file.readline(LONGEST_LINE).removeprefix("\ufeff")
        while line:
            if len(line) >= LONGEST_LINE - 1:
                raise ValueError(f"a line is longer than the limit of {LONGEST_LINE:,} characters")
            yield line
            line = file.readline(LONGEST_LINE)


def _split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's fields, with the number of lines read so far."""
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader)


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]
    lines_before_data: int
    body: list[list[str]]
    # Expected columns found, then the share of rows as wide as the header.
    fit: tuple[int, float]

    @classmethod
    def guess(cls, lines: list[str], separator: str, expected: Collection[str]) -> "_Layout":
        numbered: list[tuple[int, list[str]]] = []
        # With the wrong separator, a long line is one field that is too large.
        with suppress(csv.Error):
            numbered.extend(row for row in _split(lines, separator) if filled(row[1]))
        if not numbered:
            return cls(separator, [], 0, [], (-1, 0))
        place, found = find_header([row for _, row in numbered], expected)
        (skipped, header), body = numbered[place], [row for _, row in numbered[place + 1 :]]
        width = usual_width(body) or len(header)
        if width == len(header) + 1 and not any(row[-1] for row in body if len(row) == width):
            header = [*header, ""]
        elif width == len(header) + 1 and separator.isspace() and len(header) > 1:
            # R gives its column of row names no header.
            header = ["", *header]
        elif width == len(header) - 1 and not header[-1]:
            header = header[:-1]
        share = (1 + sum(len(row) == len(header) for row in body)) / len(numbered)
        share *= 0 if len(header) == 1 else 0.5 if separator == " " else 1
        return cls(separator, header, skipped, body, (found, share))


class DelimitedFile:
    """Every value stays text here, so that 00123 and NA reach the columns that need them."""

    def __init__(self, path: Path, name: str, encoding: str, expected: Collection[str]) -> None:
        self._path, self._name, self._encoding = path, name, encoding
        lines = list(islice(text_lines(path, encoding), SAMPLED_ROWS))
        if any("\0" in line for line in lines[:1]):
            raise UnicodeError("its first line holds bytes that are not text")
        guesses = [_Layout.guess(lines, separator, expected) for separator in _SEPARATORS]
        self._layout = layout = max(guesses, key=lambda guess: guess.fit)
        if not layout.header:
            raise DataError(
                f"{name} is empty, or its header has an unclosed quote. Export it again."
            )
        self.schema = text_schema(layout.header)
        values = [value.strip() for row in layout.body for value in row]
        commas = layout.separator != "," and any(map(_DECIMAL_COMMA.fullmatch, values))
        self.decimal = "," if commas and not any(map(_DECIMAL_POINT.fullmatch, values)) else None
        # Arrow cannot skip the spaces that pad a field, or that come before a quote.
        padded = re.search(re.escape(layout.separator) + ' +"', "".join(lines))
        self._by_line = layout.separator == " " or bool(padded) or not layout.body

    def tables(self, wanted: Callable[[str], bool]) -> Iterator[pa.Table]:
        last = None
        for table in tables_of(self._rows(), self.schema) if self._by_line else self._blocks():
            last = table.columns[-1][-1].as_py() if len(table) else last
            yield without_empty_rows(table)
        # A quote that opens the last field of a row and never closes swallows the rows below.
        if last and last.endswith("\n") and self._layout.separator in last.partition("\n")[2]:
            raise DataError(f"{self._name} has an unclosed quote before {last[:60]!r}. Close it.")

    def _rows(self) -> Iterator[list[str]]:
        layout = self._layout
        for line, row in _split(text_lines(self._path, self._encoding), layout.separator):
            if line > layout.lines_before_data and len(row) == len(layout.header):
                yield row
            elif line > layout.lines_before_data and filled(row):
                raise self._ragged(line, len(row), layout.separator.join(row))

    def _blocks(self) -> Iterator[pa.Table]:
        layout, ragged = self._layout, []

        def handle(row: arrow_csv.InvalidRow) -> str:
            if not row.text.replace(layout.separator, "").strip():
                return "skip"
            ragged.append(self._ragged(row.number, row.actual_columns, row.text))
            return "error"

        # Users' names may repeat or be empty.
        names = [str(place) for place in range(len(layout.header))]
        try:
            with arrow_csv.open_csv(
                pa.input_stream(self._path, "gzip" if is_gzipped(self._path) else None),
                arrow_csv.ReadOptions(
                    use_threads=False,
                    block_size=LONGEST_LINE,
                    skip_rows=layout.lines_before_data,
                    column_names=names,
                    encoding=self._encoding,
                ),
                arrow_csv.ParseOptions(
                    delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=handle
                ),
                arrow_csv.ConvertOptions(
                    column_types=text_schema(names), null_values=[""], strings_can_be_null=True
                ),
            ) as reader:
                for batch in reader:
                    yield pa.Table.from_arrays(batch.columns, schema=self.schema)
        except pa.ArrowInvalid as error:
            if ragged:
                raise ragged[0] from None
            if "UTF8" in str(error):
                raise UnicodeError(str(error)) from None
            if "straddl" in str(error):
                raise DataError(
                    f"{self._name} has a row longer than the limit of {LONGEST_LINE:,} bytes. "
                    "Look for an unclosed quote, or shorten it."
                ) from None
            raise

    def _ragged(self, line: int, fields: int, text: str) -> DataError:
        return DataError(
            f"{self._name}, line {line}: {text[:80]!r} has {fields} fields, and the header has "
            f"{len(self.schema)}. Put quotes around values that hold {self._layout.separator!r}, "
            "or remove the line."
        )
