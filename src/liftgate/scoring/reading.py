"""A batch file's people, read in chunks, and their arms."""

import pickle
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa

from liftgate.allocation.problem import stacked
from liftgate.core.errors import DataError
from liftgate.core.progress import track
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.decision import Deployment, Explore
from liftgate.decision.batch import Assignment, assign_batch, has_repeats
from liftgate.decision.contacts import Cooldown
from liftgate.decision.offers import Offers
from liftgate.decision.people import People, read_people
from liftgate.schema.features import require_values
from liftgate.schema.rows import Rows
from liftgate.scoring.totals import Tail, refuse_total_ids
from liftgate.sources.table import Table

Decided = Iterator[tuple[Rows, People, Assignment]]


class RepeatedIdsError(Exception):
    """Rows of one person were decided apart, so the batch has to be decided as a whole."""


@dataclass(frozen=True, eq=False)
class BatchFile:
    """The whole file for one version. In a rollout, the other side's people get control here."""

    deployment: Deployment
    table: Table
    cooldown: Cooldown | None
    workers: Workers = THIS_PROCESS

    def decided_by_chunk(self) -> Decided:
        """In one pass, for a policy with no limits that does not explore."""
        units = [np.zeros(0, dtype=np.uint64)]
        for rows, people in self._people():
            units += [] if people.units is None else [people.units]
            yield rows, people, assign_batch(self.deployment.policy, people.offers)
        if has_repeats(np.concatenate(units)):
            raise RepeatedIdsError

    def decided_together(self, explore: Explore, seed: int | None) -> Decided:
        """Limits and exploring hold on the whole file, so it is read twice. In between, each
        chunk's predictions wait in a nameless file."""
        before, written = self._stamps(), 0
        with TemporaryFile() as waiting:
            whole, chunks = self._assign(waiting, explore, seed)
            waiting.seek(0)
            again = zip(range(chunks), filter(len, self.table.chunks()), strict=False)
            for _, rows in track(again, "Chunks written", chunks):
                people: People = pickle.load(waiting)
                if len(rows) != len(people.scores):
                    break
                yield rows, people, whole.take(slice(written, written + len(rows)))
                written += len(rows)
        if self._stamps() != before or written != len(whole.arm):
            raise DataError("The input changed while it was scored. Score it once it is complete.")

    def assignment(self) -> Assignment:
        """Everybody's arm, without exploring."""
        with TemporaryFile() as waiting:
            return self._assign(waiting, 0.0, None)[0]

    def _assign(
        self, waiting: IO[bytes], explore: Explore, seed: int | None
    ) -> tuple[Assignment, int]:
        """Everybody's arm, and the number of chunks."""
        policy, sizes, spends, harms, units = self.deployment.policy, [], [], [], []
        for rows, people in self._people():
            pickle.dump(people, waiting, pickle.HIGHEST_PROTOCOL)
            sizes.append(len(rows))
            spends.append(people.offers.spend)
            harms.append(people.offers.harms)
            units += [] if people.units is None else [people.units]
        del rows, people
        pa.default_memory_pool().release_unused()
        if 0 < len(units) < len(sizes):
            raise DataError(
                f"Only some files of the input have the column {policy.id_column!r} "
                "(data.id), or that of data.cluster. Add it to the others."
            )
        # Column by column, so that control's zeros are never written and take no memory.
        gains = np.zeros((sum(sizes), len(policy.arms)), order="F")
        waiting.seek(0)
        for part in np.split(gains, np.cumsum(sizes)[:-1]):
            part[:, 1:] = pickle.load(waiting).offers.gains[:, 1:]
        by_guardrail = {name: stacked([each[name] for each in harms], sizes) for name in harms[0]}
        offers = Offers(gains, stacked(spends, sizes), by_guardrail)
        ids = np.concatenate(units) if units else None
        del spends, harms, units
        return assign_batch(policy, offers, ids, explore, seed, self.deployment.share), len(sizes)

    def _people(self) -> Iterator[tuple[Rows, People]]:
        """Faults of the file as a whole are raised after its last chunk."""
        waiting: deque[Rows] = deque()

        def sent() -> Iterator[Rows]:
            for rows in filter(len, self.table.chunks()):
                waiting.append(rows)
                yield rows

        missing, tails = Counter[str](), dict[str, Tail]()
        results = self.workers.map(partial(_read, self.deployment, self.cooldown), sent())
        for people, tail in track(results, "Chunks scored"):
            missing.update(people.missing)
            tails[tail.source] = tail.after(tails[tail.source]) if tail.source in tails else tail
            yield waiting.popleft(), people
        if not tails:
            raise DataError("The input has no rows. Export it again.")
        require_values(missing, sum(tail.people for tail in tails.values()))
        for tail in tails.values():
            tail.refuse_totals(self.deployment.policy.schema)

    def _stamps(self) -> list[tuple[int, int]]:
        stats = (file.path.stat() for file in self.table.files)
        return [(stat.st_size, stat.st_mtime_ns) for stat in stats]


def _read(deployment: Deployment, cooldown: Cooldown | None, rows: Rows) -> tuple[People, Tail]:
    policy = deployment.policy
    people = read_people(policy, rows, cooldown)
    if policy.id_column is not None and rows.has(policy.id_column):
        refuse_total_ids(rows, policy.schema, policy.id_column, people.features)
    if deployment.rollout is not None:
        people = replace(people, offers=people.offers.only(deployment.decides(rows)[:, None]))
    # The features stay behind, since this may be a worker on another machine.
    return replace(people, features=people.features[:0]), Tail.of(rows, people.features)
