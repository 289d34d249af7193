"""Everything that is wrong with a new project's settings and data, found in one go."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from liftgate.core.errors import DataError, LiftgateError, SettingsError
from liftgate.experiment import CompressedLog
from liftgate.experiment.audit import few_blanks
from liftgate.monitoring.scored_rows import is_scored
from liftgate.project.config import Config
from liftgate.scaffold.profile import first_chunks
from liftgate.scaffold.suggestions import are_equal_shares, is_unwanted, share_list
from liftgate.schema.inference import Expected, infer_columns
from liftgate.schema.labels import find_label, label_key
from liftgate.schema.limits import MOST_LEVELS, require_few_arms
from liftgate.schema.rows import Rows, column_key, require_column
from liftgate.schema.settings import DataSettings, ReadOptions
from liftgate.sources import open_table

_AS_LABELS = "; if the column holds labels, list it in --categorical"


def review(
    path: Path, source: str, data: dict[str, Any], method: str, obstacles: Sequence[LiftgateError]
) -> tuple[Config, list[str]]:
    """The settings, and advice on them. Raises one error that lists every problem.

    `source` is what messages call the data at `path`.
    """
    problems = _ErrorList(list(obstacles))
    config, advice = None, []
    with problems.noted():
        config = Config.parse({"data": data, "train": {"method": method}})
    # The data can be checked even against settings that are at fault, unless it cannot be opened.
    with problems.noted():
        reading = {key: data[key] for key in ReadOptions.model_fields if key in data}
        options = ReadOptions.parse(reading, "data")
        given = config.data if config else DataSettings.model_construct(**data | dict(options))
        advice = _review_data(path, source, given, problems, is_sound=config is not None)
    problems.raise_all()
    assert config is not None
    if is_unwanted(outcome := config.data.outcome):
        advice.append(
            f"The policy will work to raise {outcome!r}. If less of it is better, make "
            "policy.outcome_value negative."
        )
    return config, advice


@dataclass(eq=False)
class _ErrorList:
    found: list[LiftgateError]

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except LiftgateError as error:
            if not any(str(error) in str(earlier) for earlier in self.found):
                self.found.append(error)

    def raise_all(self) -> None:
        if len(self.found) == 1:
            raise self.found[0]
        if self.found:
            numbered = list(enumerate(self.found, start=1))
            lines = [f"{number}. {error}".replace("\n", "\n   ") for number, error in numbered]
            private = [f"On {n}: {error.private}" for n, error in numbered if error.private]
            raise SettingsError(
                "\n".join([f"{len(lines)} problems, so nothing was written.", *lines]),
                private="\n".join(private) or None,
            )


def _review_data(
    path: Path, source: str, data: DataSettings, problems: _ErrorList, is_sound: bool
) -> list[str]:
    """Of the first rows. The first run checks the others: init would take as long as it does."""
    roles = dict.fromkeys(data.features, "a feature")
    roles |= dict.fromkeys(data.eligible.values(), "data.eligible")
    roles |= {name: f"data.{role}" for role, name in data.roles.items()}
    table = open_table(path, data, roles)
    if is_scored(table):
        # Scored rows bring their own column of arms, and their own probabilities.
        brought = (*data.treatment_columns, data.propensity)
        roles = {name: role for name, role in roles.items() if name not in brought}
    if data.events:
        del roles[data.outcome]
    present = []
    for name, role in roles.items():
        with problems.noted():
            require_column(name, table.columns, source, role)
            present.append(name)
    if not present:
        return []
    keys = set(map(column_key, present))
    rest = table.narrowed(lambda name: column_key(name) in keys).chunks()
    chunks, arms, advice = first_chunks(rest, len(present), source), Counter[str](), []
    if set(data.treatment_columns) <= set(present):
        chunks = [_with_an_arm(rows, data, arms) for rows in chunks]
        advice = _check_arms(arms, rest, data, problems, is_sound)
    for name in present:
        with problems.noted():
            advice += _check_column(name, [rows for rows in chunks if rows.has(name)], data)
    return advice


def _check_column(name: str, chunks: list[Rows], data: DataSettings) -> Iterator[str]:
    """Raises its first fault, and yields advice."""
    kinds: dict[str | None, Expected] = dict.fromkeys(data.features)
    kinds |= dict.fromkeys(data.categorical, "category")
    kinds |= dict.fromkeys(data.eligible.values(), "flag")
    kinds[data.time] = "date"
    kinds |= dict.fromkeys((data.propensity, data.outcome, data.count), "number")
    kind = kinds.get(name, "category")
    feature = infer_columns(chunks, {name: kind}, data.spelling, None, data.features)[name]
    or_else, levels, blanks = _AS_LABELS if name in data.features else "", set[str](), 0
    for column in (rows.column(name, "", data.spelling, feature.parser) for rows in chunks):
        if name in (data.id, *data.cluster_columns):
            column.ids("data.id" if name == data.id else "data.cluster")
        if name == data.strata:
            column.refuse(
                column.is_missing(), "names no stratum. Fill it in, or unset data.strata."
            )
        if feature.kind == "category" and name in (data.strata, *data.features):
            codes, labels = column.labels()
            levels.update(labels[code] for code in np.unique(codes) if labels[code])
        elif feature.kind == "date":
            column.dates(or_else)
        elif kind == "flag":
            column.flags()
        elif feature.kind == "number":
            numbers = column.numbers(or_else)
            blanks += int(np.isnan(numbers).sum())
            if name == data.propensity:
                column.refuse((numbers < 0) | (numbers > 1), "is not a probability from 0 to 1.")
        if len(levels) > MOST_LEVELS:
            raise DataError(
                f"The column {name!r} has more than the limit of {MOST_LEVELS:,} different "
                "labels. If it is an id or free text, leave it out."
            )
    total = sum(map(len, chunks))
    if name == data.outcome and data.missing_outcome is None and blanks > few_blanks(total):
        yield (
            f"{name!r} is blank in {blanks / total:.0%} of rows. Set data.missing_outcome to zero "
            "if a blank means none, or to drop if it is unknown."
        )


def _with_an_arm(rows: Rows, data: DataSettings, arms: Counter[str]) -> Rows:
    """The rows that have an arm, which are added to `arms`. The others are left out unread."""
    codes, labels = rows.column(data.treatment, "data.treatment", data.spelling).labels()
    is_arm = np.array([label_key(label) not in ("", *data.words_for_no_arm) for label in labels])
    sizes = np.bincount(codes, minlength=len(labels))
    for code in np.flatnonzero(is_arm * sizes):
        arms[labels[code]] += int(sizes[code])
    if len(arms) > MOST_LEVELS:
        require_few_arms(len(arms), data.treatment)
    return rows.filter(is_arm.take(codes))


def _check_arms(
    arms: Counter[str],
    rest: Iterator[Rows],
    data: DataSettings,
    problems: _ErrorList,
    is_sound: bool,
) -> list[str]:
    """`arms` are those of the first rows. Returns advice."""
    is_whole = True
    for rows in rest:
        is_whole = False
        # Only in a log that is sorted by arm must the search for them go on.
        if not _unknown_arms(arms, data):
            break
        _with_an_arm(rows, data, arms)
    problems.found += (unknown := _unknown_arms(arms, data))
    if unknown or not is_sound:
        return []
    with problems.noted():
        # The arms alone are enough for the rules on their number and their shares.
        design = data.model_dump(include={"control", "arms", "shares", "missing"})
        column = pd.Categorical(list(arms)).repeat(list(arms.values()))
        frame = pd.DataFrame({"arm": column, "outcome": 0.0})
        CompressedLog.from_frame(frame, treatment="arm", outcome="outcome", **design)
    # Rows show the shares only where each is one draw, with the same chances as the others.
    uneven = data.propensity or data.eligible or data.count or data.cluster or data.arms
    if data.shares != "equal" or uneven or not is_whole or are_equal_shares(list(arms.values())):
        return []
    return [
        f"The arms differ in size: {share_list(arms)}. If they were meant to, set "
        "data.shares to the shares of the design. If not, check that data.treatment holds "
        "the arm that was drawn, and not what people received."
    ]


def _unknown_arms(arms: Counter[str], data: DataSettings) -> list[LiftgateError]:
    named: dict[str, Iterable[str]] = {
        "data.control": [data.control],
        "data.arms": data.arms or (),
        "data.shares": data.shares if isinstance(data.shares, dict) else (),
        "data.eligible": data.eligible,
    }
    unknown = _ErrorList([])
    for setting, names in named.items():
        for name in names:
            with unknown.noted():
                find_label(str(name), list(arms), setting)
    if not unknown.found and len(arms) < 2:
        return [
            DataError(f"The column {data.treatment!r} has one arm, so nothing can be compared.")
        ]
    return unknown.found
