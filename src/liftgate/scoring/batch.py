"""From a batch file to a scored file, in chunks."""

from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa

from liftgate.core.arrays import Floats, Hashes
from liftgate.core.errors import DataError, SettingsError
from liftgate.core.groups import group_rows, members
from liftgate.core.progress import track
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.decision import Policy
from liftgate.decision.batch import Assignment, assign_batch, has_repeats
from liftgate.decision.exploring import require_share
from liftgate.decision.offers import Offers
from liftgate.decision.people import read_context, read_ids
from liftgate.decision.problem import rows_of, stacked, taken
from liftgate.schema.features import require_values
from liftgate.schema.rows import Rows
from liftgate.schema.settings import ReadOptions
from liftgate.scoring.columns import added_columns, refuse_clashes
from liftgate.scoring.summary import ScoringSummary
from liftgate.scoring.totals import Tail, refuse_total_ids
from liftgate.sources.table import Table, open_table
from liftgate.sources.writing import write_table


def score_file(
    policy: Policy,
    source: str | Path,
    target: str | Path,
    *,
    version: int,
    options: ReadOptions | None = None,
    explore: float = 0.0,
    seed: int | None = None,
    workers: Workers = THIS_PROCESS,
) -> ScoringSummary:
    """Write the rows of `source` with their arms and scores. On any error, nothing is written."""
    options, target = options or ReadOptions(), Path(target)
    require_share(explore)
    table = open_table(source, options, policy.columns)
    if target.exists() and any(target.samefile(file.path) for file in table.files):
        raise SettingsError(f"{target} is the input. Write the scored file somewhere else.")
    refuse_clashes(policy, table.columns, bool(explore))
    policy = replace(policy, schema=policy.schema.under(options.spelling))
    if not (explore or policy.economics.is_limited):
        with suppress(_RepeatedIdsError):
            job = _Job(policy, table, workers)
            return job.write(job.decide_by_chunk(), version, target, options.encoding)
    job = _Job(policy, table, workers)
    return job.write(job.decide_together(explore, seed), version, target, options.encoding)


def assign_table(policy: Policy, table: Table) -> Assignment:
    """What `score_file` decides without exploring."""
    with TemporaryFile() as scores_file:
        offers, ids, _ = _Job(policy, table, THIS_PROCESS).offers(scores_file)
    return assign_batch(policy, offers, ids)


class _RepeatedIdsError(Exception):
    """Rows of one person were decided apart, so the batch has to be decided as a whole."""


@dataclass(frozen=True, eq=False)
class _Scored:
    scores: Floats
    offers: Offers
    ids: Hashes | None
    tail: Tail
    # People by column.
    missing: dict[str, int]
    unseen: dict[str, int]
    missing_eligibility: dict[str, int]


def _score(policy: Policy, rows: Rows) -> _Scored:
    schema, economics = policy.schema, policy.economics
    ids = read_ids(rows, schema, policy.id_column)
    encoded = schema.encode(rows)
    if policy.id_column is not None and ids is not None:
        refuse_total_ids(rows, schema, policy.id_column, encoded.features)
    context = read_context(rows, schema, economics)
    groups = group_rows(list(encoded.features.T), len(rows))
    # People with the same features are predicted once.
    features = encoded.features if groups is None else encoded.features[members(*groups)]
    scores = policy.predict(features)
    forecast = policy.forecast(features, scores)
    if groups is None:
        offers = economics.offers(forecast, context)
    elif context:
        offers = economics.offers(forecast.take(groups[0]), context)
    else:
        offers = economics.offers(forecast, context).take(groups[0])
    return _Scored(
        scores if groups is None else scores.take(groups[0], axis=0),
        offers,
        ids,
        Tail.of(rows, encoded.features),
        encoded.missing,
        encoded.unseen,
        {column: int(np.isnan(context[column]).sum()) for _, column in economics.eligible},
    )


# Rows, their scores, each arm's expected cost, and their part of the assignment.
_Decided = tuple[Rows, Floats, Floats, Assignment]


@dataclass(eq=False)
class _Job:
    policy: Policy
    table: Table
    workers: Workers
    missing: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    missing_eligibility: Counter[str] = field(default_factory=Counter)

    def scored(self) -> Iterator[tuple[Rows, _Scored]]:
        waiting: deque[Rows] = deque()

        def sent() -> Iterator[Rows]:
            for rows in filter(len, self.table.chunks()):
                waiting.append(rows)
                yield rows

        tails: dict[str, Tail] = {}
        results = self.workers.map(partial(_score, self.policy), sent())
        for chunk in track(results, "Chunks scored"):
            self.missing.update(chunk.missing)
            self.unseen.update(chunk.unseen)
            self.missing_eligibility.update(chunk.missing_eligibility)
            earlier = tails.get(chunk.tail.source)
            tails[chunk.tail.source] = chunk.tail if earlier is None else chunk.tail.after(earlier)
            yield waiting.popleft(), chunk
        if not tails:
            raise DataError("The input has no rows. Export it again.")
        require_values(self.missing, sum(tail.people for tail in tails.values()))
        for tail in tails.values():
            tail.refuse_totals(self.policy.schema)

    def decide_by_chunk(self) -> Iterator[_Decided]:
        ids = [np.zeros(0, dtype=np.uint64)]
        for rows, chunk in self.scored():
            ids += [] if chunk.ids is None else [chunk.ids]
            yield rows, chunk.scores, chunk.offers.spend, assign_batch(self.policy, chunk.offers)
        if has_repeats(np.concatenate(ids)):
            raise _RepeatedIdsError

    def decide_together(self, explore: float, seed: int | None) -> Iterator[_Decided]:
        """Limits and exploring hold on the whole file, so it is read twice."""
        before, written = self._stamps(), 0
        with TemporaryFile() as scores_file:
            offers, ids, parts = self.offers(scores_file)
            whole, spend = assign_batch(self.policy, offers, ids, explore, seed), offers.spend
            del offers, ids
            scores_file.seek(0)
            again = zip(filter(len, self.table.chunks()), parts, strict=False)
            for rows, part in track(again, "Chunks written", len(parts)):
                if len(rows) != part.stop - part.start:
                    break
                written = part.stop
                yield rows, np.load(scores_file), rows_of(spend, part), whole.take(part)
        if self._stamps() != before or written != parts[-1].stop:
            raise DataError("The input changed while it was scored. Score it once it is complete.")

    def offers(self, scores_file: IO[bytes]) -> tuple[Offers, Hashes | None, list[slice]]:
        """All rows' offers and ids, and the rows of each chunk. Scores go to the file."""
        parts, spends, harms, ids, total = [], [], [], [], 0
        with TemporaryFile() as gains_file:
            for rows, chunk in self.scored():
                np.save(scores_file, chunk.scores)
                np.save(gains_file, chunk.offers.gains[:, 1:])
                spends.append(chunk.offers.spend)
                harms.append(chunk.offers.harms)
                ids += [] if chunk.ids is None else [chunk.ids]
                parts.append(slice(total, total := total + len(rows)))
            del rows, chunk
            pa.default_memory_pool().release_unused()
            # Column by column, so that control's zeros are never written and take no memory.
            gains = np.zeros((total, len(self.policy.arms)), order="F")
            gains_file.seek(0)
            for part in parts:
                gains[part, 1:] = np.load(gains_file)
        if 0 < len(ids) < len(parts):
            raise DataError(
                f"Only some files of the input have the column {self.policy.id_column!r} "
                "(data.id). Add it to the others."
            )
        sizes = [part.stop - part.start for part in parts]
        by_guardrail = {name: stacked([each[name] for each in harms], sizes) for name in harms[0]}
        offers = Offers(gains, stacked(spends, sizes), by_guardrail)
        return offers, np.concatenate(ids) if ids else None, parts

    def _stamps(self) -> list[tuple[int, int]]:
        stats = (file.path.stat() for file in self.table.files)
        return [(stat.st_size, stat.st_mtime_ns) for stat in stats]

    def write(
        self, decided: Iterator[_Decided], version: int, target: Path, encoding: str
    ) -> ScoringSummary:
        policy, people = self.policy, np.zeros(len(self.policy.arms), dtype=np.int64)
        spend, dearest, last = 0.0, 0.0, Assignment(np.zeros(0, dtype=np.int16))

        def tables() -> Iterator[pa.Table]:
            nonlocal people, spend, dearest, last
            for rows, scores, costs, last in decided:
                people += np.bincount(last.arm, minlength=len(people))
                spend += float(taken(costs, last.arm).sum())
                dearest = max(dearest, float(costs.max()))
                chances = None if last.chances is None else last.chances.by_row
                added = added_columns(policy, version, scores, last.arm, chances)
                table = self.table.aligned(rows)
                for name, column in added.items():
                    table = table.append_column(name, pa.array(column))
                yield table

        defused = write_table(target, tables(), encoding, [policy.id_column or ""])
        return ScoringSummary(
            rows=int(people.sum()),
            people=dict(zip(policy.arms, people.tolist(), strict=True)),
            spend=spend,
            dearest=dearest,
            missing=dict(+self.missing),
            unseen=dict(+self.unseen),
            missing_eligibility=dict(+self.missing_eligibility),
            binding=last.binding,
            exceeded=last.exceeded,
            moved=last.moved,
            repeats=last.repeats,
            defused=defused,
        )
