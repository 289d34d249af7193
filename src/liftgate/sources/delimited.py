"""Text files whose fields are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.csv as arrow_csv

from liftgate.core.errors import DataError
from liftgate.schema.values import matches
from liftgate.sources.formats import open_bytes
from liftgate.sources.grid import (
    SAMPLED_ROWS,
    filled,
    find_header,
    tables_of,
    text_schema,
    usual_width,
    without_empty_rows,
)

_LONGEST_LINE = 1 << 21
_BLOCK_CHARACTERS = 1 << 23
# In order of preference: commas and spaces also occur inside values.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_DECIMAL_COMMA = re.compile(r"-?(\d+,(\d\d?|\d{4,})|0,\d+|\d{1,3}([. ]\d{3})+,\d+)")
_DECIMAL_POINT = re.compile(r"-?(\d+\.(\d\d?|\d{4,})|0\.\d+)")
_QUOTED = r'"[^"]*(?:""[^"]*)*"'

csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    with open_bytes(path) as content, io.TextIOWrapper(content, encoding, newline="") as text:
        yield text


def lines_of(file: IO[str], name: str) -> Iterator[str]:
    """The lines from here on, with their line ends and without a byte-order mark."""
    while line := file.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise DataError(
                f"{name} has a line longer than the limit of {_LONGEST_LINE:,} characters. "
                "Write one row per line."
            )
        yield line.removeprefix("\ufeff")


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
        tidied = (_tidied(line, separator) for line in lines)
        reader = csv.reader(tidied, delimiter=separator, skipinitialspace=True)
        # With the wrong separator, a quote may stay open until its field is too large.
        with suppress(csv.Error):
            numbered.extend((reader.line_num, row) for row in reader if filled(row))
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

    def decimal(self) -> str | None:
        """As `Rows.decimal`. Semicolons are the separator of places that write decimal commas.
        Between any others, a value such as 3,5 may as well be a list."""
        values = [value.strip() for row in self.body for value in row]
        if any(map(_DECIMAL_POINT.fullmatch, values)) or self.separator == ",":
            return None
        has_commas = any(map(_DECIMAL_COMMA.fullmatch, values))
        return ("," if self.separator == ";" else "?") if has_commas else None


class DelimitedFile:
    """Every value stays text here, so that 00123 and NA reach the columns that need them."""

    def __init__(self, path: Path, name: str, encoding: str, expected: Collection[str]) -> None:
        self._path, self._name, self._encoding = path, name, encoding
        with open_text(path, encoding) as file:
            lines = list(islice(lines_of(file, name), SAMPLED_ROWS))
        if any("\0" in line for line in lines[:1]):
            raise UnicodeError("its first line holds bytes that are not text")
        guesses = [_Layout.guess(lines, separator, expected) for separator in _SEPARATORS]
        self._dialect = dialect = max(guesses, key=lambda guess: guess.fit)
        if not dialect.header:
            raise DataError(
                f"{name} is empty, or its header has an unclosed quote. Export it again."
            )
        self.schema = text_schema(dialect.header)
        self.decimal = dialect.decimal()
        separator, text = (
            re.escape(dialect.separator),
            "".join(_tidied(x, dialect.separator) for x in lines),
        )
        unquoted = re.sub(rf"(?<![^{separator}\r\n]){_QUOTED}", "", text)
        # Arrow cannot skip the spaces that pad a field, or that come before a quote.
        self._padded = dialect.separator == " " or bool(re.search(f'{separator} +"', unquoted))

    def tables(self, wanted: Callable[[str], bool]) -> Iterator[pa.Table]:
        # Python reads and Arrow only parses. Arrow's own streaming reader would call Python's
        # decoder from a background thread, which hangs a process that exits in mid-file.
        with open_text(self._path, self._encoding) as file:
            lines = lines_of(file, self._name)
            before = len(list(islice(lines, self._dialect.lines_before_data)))
            while block := file.read(_BLOCK_CHARACTERS) + next(lines, ""):
                table = self._parse(block)
                if table is None and (rest := _rest_of_field(block, lines)):
                    table = self._parse(block := block + rest)
                if table is not None:
                    yield without_empty_rows(table)
                    before += block.count("\n") or block.count("\r")
                    continue
                rows, before = self._parse_by_line(block, lines, before)
                yield from map(without_empty_rows, tables_of(rows, self.schema.names))

    def _parse(self, block: str) -> pa.Table | None:
        """The block's rows; None if it needs a closer look, as a fault that has a line does."""
        separator, text = self._dialect.separator, pa.array([block], pa.string())
        quoted, escaped = '"' in block, "\\" in block and '\\"' in block
        # Arrow would let an unclosed quote swallow the rows after it.
        if self._padded or (quoted and not _is_standard(text, separator, not escaped)):
            return None
        # Users' names may repeat or be empty.
        names = [str(place) for place in range(len(self.schema))]
        try:
            table = arrow_csv.read_csv(
                text[0].as_buffer(),
                arrow_csv.ReadOptions(column_names=names, block_size=_LONGEST_LINE),
                arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=quoted),
                arrow_csv.ConvertOptions(
                    column_types=text_schema(names), null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            return None
        return table.rename_columns(self.schema.names)

    def _parse_by_line(
        self, block: str, later: Iterator[str], before: int
    ) -> tuple[list[list[str]], int]:
        """Python's parser is slower than Arrow's, but it skips padding and knows each row's line.

        Returns the rows that begin in the block, and the number of the line that ends the last.
        """
        separator, width = self._dialect.separator, len(self.schema)
        own = io.StringIO(block, newline="").readlines()
        rows, last, held = [], before + len(own), list[str]()

        def noted() -> Iterator[str]:
            # The last line shows up a quote that is still open.
            for line in chain(own, later, ["\n"]):
                held.append(_tidied(line, separator))
                yield held[-1]

        problem = "has an unclosed quote. Close it."
        try:
            for row in csv.reader(noted(), delimiter=separator, skipinitialspace=self._padded):
                if len(held) > 1 and not self._closes("".join(held)):
                    break
                if len(row) == width:
                    rows.append(row)
                elif filled(row):
                    problem = (
                        f"has {len(row)} field{'s' * (len(row) > 1)}, and the header has {width}. "
                        f"Put quotes around values that hold {separator!r}, or remove the line."
                    )
                    break
                if (before := before + len(held)) >= last:
                    return rows, before
                held.clear()
        except csv.Error:
            if len(held) == 1:
                problem = f"is longer than the limit of {_LONGEST_LINE:,} characters. Shorten it."
        raise DataError(
            f"{self._name}, line {before + 1} {problem}",
            private=f"The line begins {held[0].rstrip()[:80]!r}.",
        )

    def _closes(self, row: str) -> bool:
        separator = self._dialect.separator
        row = re.sub(f'{re.escape(separator)} +"', f'{separator}"', row) if self._padded else row
        return _is_standard(pa.array([row]), separator)


def _rest_of_field(block: str, lines: Iterator[str]) -> str:
    """The next lines, until as many quotes are closed as opened, if that is soon."""
    quotes, rest = block.count('"'), ""
    for line in islice(lines, SAMPLED_ROWS * (quotes % 2)):
        quotes, rest = quotes + line.count('"'), rest + line
        if quotes % 2 == 0:
            break
    return rest


def _is_standard(text: pa.Array, separator: str, stray_quotes: bool = True) -> bool:
    """Whether every field that opens with a quote ends with one. Others may hold `stray_quotes`."""
    ends = rf"{separator}\r\n"
    barred = ends if stray_quotes else f'"{ends}'
    field = rf'(?:{_QUOTED} *|[^"{ends}][^{barred}]*)?'
    return bool(matches(text, rf"^{field}(?:[{ends}]{field})*$")[0])


def _tidied(line: str, separator: str) -> str:
    line = line.strip() + "\n" if separator == " " else line
    if '\\"' not in line:
        return line
    # Spark writes a quote inside quotes with a backslash before it, where others double it.
    doubled = re.sub(r'\\(["\\])', lambda found: '""' if found[1] == '"' else "\\", line)
    standard = [_is_standard(pa.array([text]), separator, False) for text in (line, doubled)]
    return doubled if standard == [False, True] else line
