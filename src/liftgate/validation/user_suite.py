"""The user's own Great Expectations suite, run on every row of their log.

An expectation about single rows is run chunk by chunk, and its counts are added up. Any other is
run once, on just the columns that it names. Results keep counts only, never a value.
"""

import json
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Literal

import great_expectations as gx
import pandas as pd
from great_expectations.core import ExpectationValidationResult
from great_expectations.expectations import Expectation

from liftgate.compression import memory
from liftgate.core.errors import DataError, SettingsError
from liftgate.core.storage import Json
from liftgate.validation.criteria import Criterion, Figure
from liftgate.validation.log import Log
from liftgate.validation.suite import run, session, suite_result
from liftgate.validation.suite_rows import Needs, Reading, chunks_of

# What an expectation must see: each row alone, the columns' names, each distinct value, or all.
Sight = Literal["row", "names", "distinct", "all"]

# These are matched against an expectation's type.
_ABOUT_NAMES = re.compile("expect_table_column|expect_column_to_exist")
_ABOUT_DISTINCT_VALUES = re.compile("_(distinct_values|min|max|unique_value_count|type)_to_|_type")
_ACROSS_ROWS = re.compile("be_unique$|increasing|decreasing|z_scores|outliers")
_ABOUT_TEXT = re.compile("regex|length|strftime|json|dateutil|be_unique$")
_TEXT_TYPES = {"str", "string", "object"}
_COUNTS = ("element_count", "missing_count", "unexpected_count")
# The library copies a column about this often.
_COPIES = 4


def user_suite(given: object, log: Log) -> tuple[Criterion, Json, str]:
    """The check, its result in the library's JSON form, and details for the terminal alone."""
    frame = pd.DataFrame() if log.table else log.experiment.source_rows()[0]
    columns = log.table.columns if log.table else list(frame.columns)
    with session(), warnings.catch_warnings(action="ignore"):
        suite = _load(given)
        tallies = [_Tally(expectation, columns) for expectation in suite.expectations]
        needs = {tally.needs for tally in tallies}
        if log.table is None:
            _run_all(tallies, [{each: frame[[name for name, _ in each]] for each in needs}])
        else:
            _run_all(tallies, chunks_of(log.table, log.settings.spelling, needs))
        content = suite_result(suite.to_json_dict(), [tally.result() for tally in tallies])
    criterion = Criterion(
        f"The rows meet all {len(tallies):,} expectations of validate.suite",
        "Correct the rows, or change validate.suite if it expects the wrong thing.",
        faults=[Figure(not tally.success, tally.complaint) for tally in tallies],
    )
    return criterion, content, "\n".join(tally.error for tally in tallies if tally.error)


def _load(given: object) -> gx.ExpectationSuite:
    advice = "Save the suite's to_json_dict() as JSON, or use its file in gx/expectations."
    content = given.to_json_dict() if isinstance(given, gx.ExpectationSuite) else given
    if isinstance(given, str | os.PathLike):
        try:
            content = json.loads(Path(given).read_bytes())
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else "it is not JSON"
            raise SettingsError(
                f"validate.suite: {given} cannot be read: {why}. {advice}"
            ) from None
    listed = content.get("expectations") if isinstance(content, Mapping) else None
    if not (isinstance(content, Mapping) and isinstance(listed, list) and listed):
        raise SettingsError(f"validate.suite holds no list of expectations. {advice}")
    parameters, expectations = content.get("suite_parameters") or {}, []
    for number, entry in enumerate(listed, 1):
        try:
            arguments = {key: _filled(given, parameters) for key, given in entry["kwargs"].items()}
            # One at a time, since the library drops an invalid one and goes on.
            one = gx.ExpectationSuite("one", [{**entry, "id": None, "kwargs": arguments}])
            expectations.append(one.expectations[0])
        except Exception as error:
            raise SettingsError(
                f"validate.suite: expectation {number} is not one that Great Expectations "
                f"{gx.__version__} knows, or its arguments do not fit. {advice}",
                private=str(error),
            ) from None
    return gx.ExpectationSuite(str(content.get("name") or "suite"), expectations)


def _filled(argument: object, parameters: Mapping[str, Any]) -> object:
    name = argument.get("$PARAMETER", "") if isinstance(argument, dict) else ""
    return parameters.get(name, argument)


@dataclass(eq=False)
class _Tally:
    """What one expectation has found so far."""

    expectation: Expectation
    # The log's columns.
    present: list[str]
    counts: Counter[str] = field(default_factory=Counter)
    # The library's verdict on the last frame.
    met: bool = True
    # The library's words, which may quote a row.
    error: str = ""

    @property
    def sight(self) -> Sight:
        kind = self.expectation.expectation_type
        if _ABOUT_NAMES.search(kind):
            return "names"
        if _ABOUT_DISTINCT_VALUES.search(kind):
            return "distinct" if getattr(self.expectation, "mostly", 1) == 1 else "all"
        by_row = hasattr(self.expectation, "mostly") and not _ACROSS_ROWS.search(kind)
        return "row" if by_row else "all"

    @property
    def columns(self) -> list[str]:
        keys = self.expectation.configuration.kwargs
        single = [keys[key] for key in ("column", "column_A", "column_B") if key in keys]
        return [*single, *(keys.get("column_list") or ())]

    @property
    def reading(self) -> Reading:
        expectation = self.expectation
        allowed = list(getattr(expectation, "value_set", None) or ())
        bounds = [getattr(expectation, name, None) for name in ("min_value", "max_value")]
        kinds = {
            getattr(expectation, "type_", None),
            *(getattr(expectation, "type_list", ()) or ()),
        }
        if _ABOUT_TEXT.search(expectation.expectation_type) or kinds & _TEXT_TYPES:
            return "text"
        if texts := sum(isinstance(value, str) for value in allowed):
            return "text" if texts == len(allowed) else "mixed"
        return "days" if date in map(type, [*allowed, *bounds]) else "inferred"

    @property
    def needs(self) -> Needs:
        condition, own = str(getattr(self.expectation, "row_condition", None) or ""), self.columns
        return tuple(
            (name, self.reading if name in own else "inferred")
            for name in self.present
            if self.sight != "names" and (name in own or str(name) in condition)
        )

    def add(self, found: ExpectationValidationResult) -> None:
        self.met = bool(found.success)
        if self.sight != "distinct":
            self.counts.update({key: found.result[key] for key in _COUNTS if key in found.result})
        details = found.exception_info or {}
        for detail in [details] if "raised_exception" in details else details.values():
            if detail["raised_exception"]:
                self.error = f"{self.expectation.expectation_type}: {detail['exception_message']}"

    @property
    def judged_rows(self) -> int:
        return self.counts["element_count"] - self.counts["missing_count"]

    @property
    def success(self) -> bool:
        if self.error or self.sight != "row" or not self.judged_rows:
            return self.met and not self.error
        fitting = self.judged_rows - self.counts["unexpected_count"]
        return bool(fitting / self.judged_rows >= getattr(self.expectation, "mostly", 1))

    @property
    def complaint(self) -> str:
        what = f"the expectation {self.expectation.expectation_type}"
        if self.columns and "_table_" not in what:
            what += f" on {', '.join(map(repr, self.columns))}"
        if self.error:
            absent = set(self.columns) - set(self.present)
            why = "the log has no such column" if absent else "it does not suit these rows"
            return f"{what} cannot be run, since {why}"
        if unexpected := self.counts["unexpected_count"]:
            return f"{what} fails in {unexpected:,} of {self.judged_rows:,} rows"
        return f"{what} fails"

    def result(self) -> Json:
        counts: dict[str, float] = dict(self.counts)
        if self.judged_rows:
            counts["unexpected_percent"] = 100 * self.counts["unexpected_count"] / self.judged_rows
        raised = {
            "raised_exception": bool(self.error),
            "exception_message": "The expectation could not be run." if self.error else None,
            "exception_traceback": None,
        }
        return {"success": self.success, "result": counts, "exception_info": raised}


def _run_all(tallies: list[_Tally], chunks: Iterable[Mapping[Needs, pd.DataFrame]]) -> None:
    # Expectations that see the same frame are run together, which is quicker.
    groups: dict[tuple[Sight, Needs], list[_Tally]] = defaultdict(list)
    for tally in tallies:
        groups[tally.sight, tally.needs].append(tally)

    def judge(frame: pd.DataFrame, group: list[_Tally]) -> None:
        results = run(frame, [tally.expectation for tally in group])
        for tally, result in zip(group, results, strict=True):
            tally.add(result)

    gathered: dict[tuple[Sight, Needs], list[pd.DataFrame]] = defaultdict(list)
    room = memory.usable_memory() / _COPIES
    for frames in chunks:
        for (sight, needs), group in groups.items():
            if sight == "row":
                judge(frames[needs], group)
                continue
            frame = frames[needs].drop_duplicates() if sight == "distinct" else frames[needs]
            gathered[sight, needs].append(frame)
            if (room := room - frame.memory_usage(index=False, deep=True).sum()) < 0:
                raise DataError(
                    f"validate.suite: {group[0].expectation.expectation_type} needs a whole column "
                    "at once, and the memory cannot hold it. Expectations about single rows, "
                    "distinct values, the least and the greatest run at any size, and data.id "
                    "finds repeated ids."
                )
    for (sight, needs), group in groups.items():
        if sight == "names":
            judge(pd.DataFrame(columns=group[0].present), group)
        elif sight != "row":
            judge(pd.concat(gathered.pop((sight, needs)), ignore_index=True), group)
