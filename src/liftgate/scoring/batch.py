"""From a batch file to a scored file, in chunks."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from liftgate.allocation.exploring import parse_explore
from liftgate.core.arrays import Flags
from liftgate.core.errors import SettingsError
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.decision import Deployment, Explore
from liftgate.decision.columns import added_columns, refuse_clashes
from liftgate.decision.contacts import Cooldown
from liftgate.schema.settings import PROPENSITY
from liftgate.scoring.reading import BatchFile, Decided, RepeatedIdsError
from liftgate.scoring.summary import ScoringSummary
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

    def write(by_side: list[Decided]) -> ScoringSummary:
        summary, ids = ScoringSummary(), [deployment.policy.id_column or ""]
        tables = _scored(deployment, table, by_side, summary)
        summary.defused = write_table(target, tables, deployment.data.encoding, ids)
        return summary

    files = [BatchFile(side, table, cooldown, workers) for side in deployment.sides]
    if not (explore or any(side.policy.economics.is_limited for side in deployment.sides)):
        with suppress(RepeatedIdsError):
            return write([file.decided_by_chunk() for file in files])
    return write([file.decided_together(explore, seed) for file in files])


def _scored(
    deployment: Deployment, table: Table, by_side: list[Decided], summary: ScoringSummary
) -> Iterator[pa.Table]:
    """The chunks of the output. Each is added to `summary`."""
    for chunks in zip(*by_side, strict=True):
        rows, people, _ = chunks[0]
        summary.count_input(people)
        parts, is_new = [], np.ones(len(rows), dtype=bool)
        if deployment.rollout is not None:
            is_new = deployment.decides(rows)
        for side, (_, people, assigned) in zip(deployment.sides, chunks, strict=True):
            mine = is_new if side is deployment else ~is_new
            summary.count_arms(side.policy.arms, people.offers.spend, assigned.arm, mine)
            parts.append(added_columns(side.policy, side.labels, people, assigned))
        summary.assignments = [assigned for *_, assigned in chunks]
        added = parts[0] if len(parts) == 1 else _interleaved(parts[0], parts[1], is_new)
        scored = table.aligned(rows)
        for name, column in zip(added.column_names, added.columns, strict=True):
            scored = scored.append_column(name, column)
        yield scored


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
