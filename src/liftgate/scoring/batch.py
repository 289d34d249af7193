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

from liftgate.core.arrays import Flags, Floats, Hashes
from liftgate.core.errors import DataError, SettingsError
from liftgate.core.progress import track
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.decision import Deployment, Explore, PricedModel
from liftgate.decision.batch import Assignment, assign_batch, has_repeats
from liftgate.decision.columns import added_columns, refuse_clashes
from liftgate.decision.contacts import Cooldown, in_holdout
from liftgate.decision.exploring import parse_explore
from liftgate.decision.offers import Offers
from liftgate.decision.people import People, read_people, require_units
from liftgate.decision.problem import rows_of, stacked, taken
from liftgate.schema.features import require_values
from liftgate.schema.rows import Rows
from liftgate.schema.settings import PROPENSITY
from liftgate.scoring.summary import ScoringSummary
from liftgate.scoring.totals import Tail, refuse_total_ids
from liftgate.sources.table import Table, open_table
from liftgate.sources.writing import write_table


def score_file(
    deployment: Deployment,
    source: str | Path,
    target: str | Path,
    *,
    explore: Explore = 0.0,
    seed: int | None = None,
    cooldown: Cooldown | None = None,
    workers: Workers = THIS_PROCESS,
) -> ScoringSummary:
    """Write the rows of `source` with their arms and scores. On any error, nothing is written."""
    target, explore = Path(target), parse_explore(explore)
    table = open_table(source, deployment.data, deployment.columns)
    if target.exists() and any(target.samefile(file.path) for file in table.files):
        raise SettingsError(f"{target} is the input. Write the scored file somewhere else.")
    for side in deployment.sides:
        refuse_clashes(side.policy, table.columns, bool(explore))
    if not (explore or any(side.policy.economics.is_limited for side in deployment.sides)):
        with suppress(_RepeatedIdsError):
            jobs = [_Job(side, table, cooldown, workers) for side in deployment.sides]
            return _write(jobs, [job.decide_by_chunk() for job in jobs], target)
    jobs = [_Job(side, table, cooldown, workers) for side in deployment.sides]
    return _write(jobs, [job.decide_together(explore, seed) for job in jobs], target)


def assign_table(deployment: Deployment, table: Table, cooldown: Cooldown | None) -> Assignment:
    """What `score_file` decides on this side of a rollout, without exploring."""
    with TemporaryFile() as scores_file:
        offers, units, _ = _Job(deployment, table, cooldown, THIS_PROCESS).offers(scores_file)
    return assign_batch(deployment.policy, offers, units, portion=deployment.share)


class _RepeatedIdsError(Exception):
    """Rows of one person were decided apart, so the batch has to be decided as a whole."""


def _read(deployment: Deployment, cooldown: Cooldown | None, rows: Rows) -> tuple[People, Tail]:
    policy = deployment.policy
    people = read_people(policy, rows, cooldown)
    if policy.id_column is not None and rows.has(policy.id_column):
        refuse_total_ids(rows, policy.schema, policy.id_column, people.features)
    if deployment.rollout is not None:
        is_mine = deployment.decides(require_units(policy, rows, people.units, "the rollout"))
        people = replace(people, offers=people.offers.only(is_mine[:, None]))
    # The features stay behind, since this may be a worker on another machine.
    return replace(people, features=people.features[:0]), Tail.of(rows, people.features)


@dataclass(frozen=True, eq=False)
class _Decided:
    """One chunk."""

    rows: Rows
    scores: Floats
    # Each arm's expected cost.
    spend: Floats
    units: Hashes | None
    assigned: Assignment


@dataclass(eq=False)
class _Job:
    """The whole file for one version. In a rollout, the other side's people get control here."""

    deployment: Deployment
    table: Table
    cooldown: Cooldown | None
    workers: Workers
    missing: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    missing_eligibility: Counter[str] = field(default_factory=Counter)
    # People who get control by each contact rule.
    left_alone: Counter[str] = field(default_factory=Counter)

    @property
    def policy(self) -> PricedModel:
        return self.deployment.policy

    def scored(self) -> Iterator[tuple[Rows, People]]:
        waiting: deque[Rows] = deque()

        def sent() -> Iterator[Rows]:
            for rows in filter(len, self.table.chunks()):
                waiting.append(rows)
                yield rows

        tails: dict[str, Tail] = {}
        results = self.workers.map(partial(_read, self.deployment, self.cooldown), sent())
        for chunk, tail in track(results, "Chunks scored"):
            self.missing.update(chunk.missing)
            self.unseen.update(chunk.unseen)
            self.missing_eligibility.update(chunk.missing_eligibility)
            rules = {"policy.global_holdout": chunk.held_out, "policy.cooldown": chunk.cooling}
            self.left_alone.update({n: int(f.sum()) for n, f in rules.items() if f is not None})
            earlier = tails.get(tail.source)
            tails[tail.source] = tail if earlier is None else tail.after(earlier)
            yield waiting.popleft(), chunk
        if not tails:
            raise DataError("The input has no rows. Export it again.")
        require_values(self.missing, sum(tail.people for tail in tails.values()))
        for tail in tails.values():
            tail.refuse_totals(self.policy.schema)

    def decide_by_chunk(self) -> Iterator[_Decided]:
        ids = [np.zeros(0, dtype=np.uint64)]
        for rows, chunk in self.scored():
            ids += [] if chunk.units is None else [chunk.units]
            assigned = assign_batch(self.policy, chunk.offers)
            yield _Decided(rows, chunk.scores, chunk.offers.spend, chunk.units, assigned)
        if has_repeats(np.concatenate(ids)):
            raise _RepeatedIdsError

    def decide_together(self, explore: Explore, seed: int | None) -> Iterator[_Decided]:
        """Limits and exploring hold on the whole file, so it is read twice."""
        before, written = self._stamps(), 0
        with TemporaryFile() as scores_file:
            offers, ids, parts = self.offers(scores_file)
            whole = assign_batch(self.policy, offers, ids, explore, seed, self.deployment.share)
            spend = offers.spend
            del offers
            scores_file.seek(0)
            again = zip(filter(len, self.table.chunks()), parts, strict=False)
            for rows, part in track(again, "Chunks written", len(parts)):
                if len(rows) != part.stop - part.start:
                    break
                written = part.stop
                scores, units = np.load(scores_file), None if ids is None else ids[part]
                yield _Decided(rows, scores, rows_of(spend, part), units, whole.take(part))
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
                ids += [] if chunk.units is None else [chunk.units]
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
                "(data.id), or that of data.cluster. Add it to the others."
            )
        sizes = [part.stop - part.start for part in parts]
        by_guardrail = {name: stacked([each[name] for each in harms], sizes) for name in harms[0]}
        offers = Offers(gains, stacked(spends, sizes), by_guardrail)
        return offers, np.concatenate(ids) if ids else None, parts

    def _stamps(self) -> list[tuple[int, int]]:
        stats = (file.path.stat() for file in self.table.files)
        return [(stat.st_size, stat.st_mtime_ns) for stat in stats]

    def columns(self, chunk: _Decided) -> pa.Table:
        share, labels = self.policy.economics.global_holdout, self.deployment.labels
        held_out = in_holdout(chunk.units, share) if share and chunk.units is not None else None
        return pa.table(added_columns(self.policy, labels, chunk.scores, chunk.assigned, held_out))


def _write(jobs: list[_Job], decided: list[Iterator[_Decided]], target: Path) -> ScoringSummary:
    first, people = jobs[0], Counter[str]()
    spend, dearest, last = 0.0, 0.0, list[Assignment]()

    def tables() -> Iterator[pa.Table]:
        nonlocal spend, dearest, last
        for sides in zip(*decided, strict=True):
            parts, places = [], []
            for job, chunk in zip(jobs, sides, strict=True):
                mine, arms = _rows_decided(job.deployment, chunk), job.policy.arms
                counts = np.bincount(chunk.assigned.arm[mine], minlength=len(arms))
                people.update(dict(zip(arms, counts.tolist(), strict=True)))
                spend += float(taken(chunk.spend, chunk.assigned.arm)[mine].sum())
                dearest = max(dearest, float(chunk.spend.max()))
                parts.append(job.columns(chunk))
                places.append(mine)
            last, table = [chunk.assigned for chunk in sides], first.table.aligned(sides[0].rows)
            added = parts[0] if len(parts) == 1 else _interleaved(parts[0], parts[1], places[0])
            for name, column in zip(added.column_names, added.columns, strict=True):
                table = table.append_column(name, column)
            yield table

    encoding, id_column = first.deployment.data.encoding, first.policy.id_column
    defused = write_table(target, tables(), encoding, [id_column or ""])
    return ScoringSummary(
        rows=people.total(),
        people=dict(people),
        spend=spend,
        dearest=dearest,
        missing=dict(+first.missing),
        unseen=dict(+first.unseen),
        missing_eligibility=dict(+first.missing_eligibility),
        left_alone=dict(+first.left_alone),
        binding=tuple(dict.fromkeys(name for side in last for name in side.binding)),
        exceeded=tuple(dict.fromkeys(name for side in last for name in side.exceeded)),
        moved=sum(side.moved for side in last),
        repeats=last[0].repeats,
        defused=defused,
    )


def _rows_decided(side: Deployment, chunk: _Decided) -> Flags:
    if side.rollout is None or chunk.units is None:
        return np.ones(len(chunk.rows), dtype=bool)
    return side.decides(chunk.units)


def _interleaved(new: pa.Table, old: pa.Table, is_new: Flags) -> pa.Table:
    """Each row from its own side. An arm that a side lacks has no score there, and no chance."""
    both = pa.concat_tables([new, old], promote_options="default")
    table = both.take(np.arange(len(is_new)) + len(is_new) * ~is_new)
    return pa.table(
        {
            name: column.fill_null(0.0) if name.startswith(PROPENSITY) else column
            for name, column in zip(table.column_names, table.columns, strict=True)
        }
    )
