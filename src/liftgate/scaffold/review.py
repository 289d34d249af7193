"""Everything that is wrong with a new project's settings and data, found in one go."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from liftgate.core.errors import DataError, LiftgateError, SettingsError
from liftgate.experiment import Experiment
from liftgate.monitoring.scored_rows import is_scored
from liftgate.project.config import Config
from liftgate.scaffold.suggestions import are_equal_shares, is_unwanted, share_list
from liftgate.schema.features import Feature
from liftgate.schema.inference import Expected, infer_columns
from liftgate.schema.labels import find_label, label_key
from liftgate.schema.limits import MOST_LEVELS, require_few_arms
from liftgate.schema.rows import Rows, column_key, require_column
from liftgate.schema.settings import DataSettings, ReadOptions
from liftgate.sources import Table, open_table
from liftgate.validation.outcomes import few_blanks

# Beyond these, the first run checks the values: init would take as long as it does.
CHECKED_ROWS = 2_000_000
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
        advice = _Review(path, source, given, problems).run(sound_settings=config is not None)
    problems.raise_all()
    assert config is not None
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


@dataclass(eq=False)
class _Review:
    path: Path
    source: str
    data: DataSettings
    problems: _ErrorList
    rows: int = 0
    arms: Counter[str] = field(default_factory=Counter)
    blank_outcomes: int = 0
    levels: dict[str, set[str]] = field(default_factory=dict)

    def run(self, sound_settings: bool) -> list[str]:
        data = self.data
        roles = dict.fromkeys(data.features, "a feature")
        roles |= dict.fromkeys(data.eligible.values(), "data.eligible")
        roles |= {name: f"data.{role}" for role, name in data.roles.items()}
        table = open_table(self.path, data, roles)
        if is_scored(table):
            # Scored rows bring their own column of arms, and their own probabilities.
            brought = (*data.treatment_columns, data.propensity)
            roles = {n: r for n, r in roles.items() if n not in brought}
        if data.events:
            del roles[data.outcome]
        present = []
        for name, role in roles.items():
            with self.problems.noted():
                require_column(name, table.columns, self.source, role)
                present.append(name)
        if not present:
            return []
        keys = set(map(column_key, present))
        table = table.narrowed(lambda name: column_key(name) in keys)
        with_arms = set(data.treatment_columns) <= set(present)
        self._read(table, present, with_arms)
        if not self.rows:
            raise DataError(f"{self.source} has no rows. Export it again.")
        if with_arms:
            self._check_arms(sound_settings)
        return list(self._advice())

    def _expected(self, present: list[str]) -> dict[str, Expected]:
        data = self.data
        expected: dict[str | None, Expected] = dict.fromkeys(data.features)
        expected |= dict.fromkeys(data.categorical, "category")
        expected |= dict.fromkeys(data.eligible.values(), "flag")
        expected |= {data.propensity: "number", data.time: "date", data.outcome: "number"}
        expected |= {data.count: "number"}
        return {name: expected[name] for name in present if name in expected}

    def _read(self, table: Table, present: list[str], with_arms: bool) -> None:
        data, expected = self.data, self._expected(present)
        try:
            features = infer_columns(table.chunks(), expected, data.spelling, None, data.features)
        except DataError:
            features = {}
            for name, kind in expected.items():
                with self.problems.noted():
                    features |= infer_columns(
                        table.chunks(), {name: kind}, data.spelling, None, data.features
                    )
        # A column is checked up to its first fault.
        sound = {*features, *({data.id, *data.cluster_columns, data.strata} & set(present))}
        for rows in table.chunks():
            checked, self.rows = self.rows < CHECKED_ROWS, self.rows + len(rows)
            rows = self._count_arms(rows) if with_arms else rows
            for name in present if checked else ():
                if name in sound and rows.has(name):
                    sound.remove(name)
                    with self.problems.noted():
                        self._check_values(rows, name, features.get(name))
                        sound.add(name)
            # Only in a log that is sorted by arm must the search for them go on.
            if self.rows >= CHECKED_ROWS and not (with_arms and self._unknown_arms()):
                break

    def _count_arms(self, rows: Rows) -> Rows:
        """Returns the rows that have an arm. The others are left out unread."""
        name = self.data.treatment
        codes, labels = rows.column(name, "data.treatment", self.data.spelling).labels()
        no_arm = self.data.words_for_no_arm
        labels = ["" if label_key(label) in no_arm else label for label in labels]
        for label, people in zip(labels, np.bincount(codes, minlength=len(labels)), strict=True):
            self.arms[label] += int(people)
        self.arms = +self.arms
        if len(self.arms) > MOST_LEVELS:
            require_few_arms(len(self.arms), name)
        return rows.filter(np.array([bool(label) for label in labels], dtype=bool).take(codes))

    def _check_values(self, rows: Rows, name: str, feature: Feature | None) -> None:
        data = self.data
        column = rows.column(name, "", data.spelling, feature.parser if feature else None)
        advice = _AS_LABELS if name in data.features else ""
        if name in (data.id, *data.cluster_columns):
            column.ids("data.id" if name == data.id else "data.cluster")
        if name == data.strata:
            column.refuse(
                column.is_missing(), "names no stratum. Fill it in, or unset data.strata."
            )
        if name == data.strata or (feature and feature.kind == "category"):
            codes, labels = column.labels()
            levels = self.levels.setdefault(name, set())
            levels.update(labels[code] for code in np.unique(codes) if labels[code])
            if len(levels) > MOST_LEVELS:
                raise DataError(
                    f"The column {name!r} has more than the limit of {MOST_LEVELS:,} different "
                    "labels. If it is an id or free text, leave it out."
                )
        if feature is None or feature.kind == "category":
            return
        if feature.kind == "date":
            column.dates(advice)
        elif name in data.eligible.values():
            column.flags()
        else:
            numbers = column.numbers(advice)
            if name == data.outcome:
                self.blank_outcomes += int(np.isnan(numbers).sum())
            if name == data.propensity:
                column.refuse((numbers < 0) | (numbers > 1), "is not a probability from 0 to 1.")

    def _named_arms(self) -> dict[str, Iterable[str]]:
        data = self.data
        return {
            "data.control": [data.control],
            "data.arms": data.arms or (),
            "data.shares": data.shares if isinstance(data.shares, dict) else (),
            "data.eligible": data.eligible,
        }

    def _unknown_arms(self) -> list[LiftgateError]:
        data, unknown = self.data, _ErrorList([])
        for setting, names in self._named_arms().items():
            for name in names:
                with unknown.noted():
                    find_label(str(name), [arm for arm in self.arms if arm], setting)
        if not unknown.found and len(set(self.arms) - {""}) < 2:
            unknown.found.append(
                DataError(f"The column {data.treatment!r} has one arm, so nothing can be compared.")
            )
        return unknown.found

    def _check_arms(self, sound_settings: bool) -> None:
        self.problems.found += (unknown := self._unknown_arms())
        if sound_settings and not unknown:
            with self.problems.noted():
                # The arms alone are enough for the rules on their number and their shares.
                design = self.data.model_dump(include={"control", "arms", "shares", "missing"})
                column = pd.Categorical(list(self.arms)).repeat(list(self.arms.values()))
                arms = pd.DataFrame({"arm": column, "outcome": 0.0})
                Experiment.from_frame(arms, treatment="arm", outcome="outcome", **design)

    def _advice(self) -> Iterator[str]:
        data, checked = self.data, min(self.rows, CHECKED_ROWS)
        if is_unwanted(data.outcome):
            yield (
                f"The policy will work to raise {data.outcome!r}. If less of it is better, make "
                "policy.outcome_value negative."
            )
        if data.missing_outcome is None and self.blank_outcomes > few_blanks(checked):
            yield (
                f"{data.outcome!r} is blank in {self.blank_outcomes / checked:.0%} of rows. Set "
                "data.missing_outcome to zero if a blank means none, or to drop if it is unknown."
            )
        people = {arm: count for arm, count in self.arms.items() if arm}
        # Rows show the shares only where each is one draw, with the same chances as the others.
        uneven = data.propensity or data.eligible or data.count or data.cluster
        by_equal_shares = data.shares == "equal" and not uneven
        whole = self.rows < CHECKED_ROWS and data.arms is None
        if by_equal_shares and whole and not are_equal_shares(list(people.values())):
            yield (
                f"The arms differ in size: {share_list(people)}. If they were meant to, set "
                "data.shares to the shares of the design. If not, check that data.treatment holds "
                "the arm that was drawn, and not what people received."
            )
