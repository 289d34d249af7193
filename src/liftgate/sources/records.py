"""Workbooks and JSON, where each value has a type of its own."""

import json
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from liftgate.core.errors import DataError, SettingsError, suggest
from liftgate.schema.labels import match_label
from liftgate.schema.settings import ReadOptions
from liftgate.schema.values import value_text
from liftgate.sources.delimited import lines_of, open_text
from liftgate.sources.formats import open_bytes
from liftgate.sources.grid import (
    SAMPLED_ROWS,
    filled,
    find_header,
    tables_of,
    text_schema,
    without_empty_rows,
)


class Workbook:
    decimal = None

    def __init__(self, path: Path, name: str, options: ReadOptions, expected: Collection[str]):
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            with open_bytes(path) as file, CalamineWorkbook.from_filelike(file) as book:
                titles = book.sheet_names
                if options.sheet is not None:
                    if (place := match_label(options.sheet, titles)) is None:
                        raise SettingsError(
                            f"data.sheet: {name} has no sheet {options.sheet!r}. "
                            + suggest(options.sheet, titles)
                        )
                    titles = [titles[place]]
                sheets = {
                    title: book.get_sheet_by_name(title, load_merged_cells=False)
                    for title in titles
                }
        except CalamineError as error:
            raise ValueError(str(error)) from None
        headers = {}
        for title, sheet in sheets.items():
            top = [list(map(value_text, row)) for row in sheet.to_python(nrows=SAMPLED_ROWS)]
            if any(map(filled, top)):
                place, found = find_header(top, expected)
                headers[title] = (found, place, top[place])
        if not headers:
            raise DataError(f"{name} is empty. Export it again, or check data.sheet.")
        most = max(found for found, _, _ in headers.values())
        fitting = [title for title, header in headers.items() if header[0] == most]
        if not expected:
            # Notes are far smaller than the data that they describe.
            sizes = {title: sheets[title].height * sheets[title].width for title in fitting}
            fitting = [title for title in fitting if 10 * sizes[title] > max(sizes.values())]
        if len(fitting) > 1:
            raise SettingsError(
                f"{name} has the sheets {', '.join(map(repr, fitting))}. Name one in data.sheet."
            )
        _, self._header_row, header = headers[fitting[0]]
        self._sheet = sheets[fitting[0]]
        self.schema = text_schema(column or "" for column in header)

    def tables(self, wanted: Callable[[str], bool]) -> Iterator[pa.Table]:
        rows = self._sheet.to_python()[self._header_row + 1 :]
        return map(without_empty_rows, tables_of(rows, self.schema.names, typed=True))


class JsonRecords:
    """One object on each line, or one list of objects."""

    decimal = None

    def __init__(self, path: Path, name: str, encoding: str) -> None:
        self._path, self._name, self._encoding = path, name, encoding
        # A key may first appear on the last line.
        keys: dict[str, Any] = {}
        for record in self._records():
            keys.update(record)
        if not keys:
            raise DataError(f"{name} is empty. Export it again.")
        self.schema = text_schema(keys)

    def _records(self) -> Iterator[dict[str, Any]]:
        with open_text(self._path, self._encoding) as file:
            is_list = file.read(100).lstrip("\ufeff \t\r\n").startswith("[")
        with open_text(self._path, self._encoding) as file:
            items = (
                json.loads(file.read().lstrip("\ufeff")) if is_list else lines_of(file, self._name)
            )
            for number, item in enumerate(items, start=1):
                try:
                    record = item if is_list else json.loads(item)
                except (ValueError, RecursionError):
                    record = None
                if isinstance(record, dict):
                    yield record
                elif is_list or item.strip():
                    raise DataError(
                        f"{self._name}, {'item' if is_list else 'line'} {number} is not a JSON "
                        "object. Write one whole object per line, or one list of objects.",
                        private=f"It begins {str(item).strip()[:60]!r}.",
                    )

    def tables(self, wanted: Callable[[str], bool]) -> Iterator[pa.Table]:
        keys = [key for key in self.schema.names if wanted(key)] or self.schema.names[:1]
        rows = ([record.get(key) for key in keys] for record in self._records())
        return tables_of(rows, keys, typed=True)
