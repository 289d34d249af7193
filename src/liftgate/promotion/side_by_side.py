"""The candidate and the champion on the same rows, for the people who review a decision."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from liftgate.core.errors import NotEstimableError
from liftgate.decision import Allocation
from liftgate.evaluation.evidence import Candidate, Evidence
from liftgate.evaluation.value import Valuation, part_of
from liftgate.promotion.rivals import Rival


def side_by_side(
    evidence: Evidence, candidate: Candidate, champion: Rival
) -> dict[str, Any] | None:
    """Gains and guardrails are those of the steps' policies, on the rows that can judge both. Who
    gets what is that of the two versions themselves. None if no such rows are left."""
    partition = evidence.partition
    own, cells = partition.single_arm, np.ones(len(partition.block), dtype=bool)
    if not candidate.is_single_arm:
        own, cells = partition.evaluation, partition.judged
    # The gate decides on the rows that the champion never saw. On the others, the same steps may
    # stand in for both, which would hide their difference.
    fair = cells & champion.unseen.take(partition.block)
    if not fair.any():
        fair = cells & champion.fair.take(partition.block)
    if not fair.any():
        return None
    own = own.filter(fair[cells])
    people, theirs = own.dr_scores.experiment, part_of(champion.allocate(partition), fair)
    return compared(own, theirs, candidate.policy.allocate(people), champion.allocator(people))


def compared(
    own: Valuation, theirs: Allocation, own_use: Allocation, their_use: Allocation
) -> dict[str, Any] | None:
    """`own` and `theirs` are the two policies as they are judged, out of sample. The other two
    allocations are what the policies themselves give the same people."""
    people = own.dr_scores.experiment
    arms = people.arms
    after, before = (replace(own, allocation=each) for each in (own_use, their_use))
    # Shares of one cell are drawn at random, so as many as possible are taken to keep their arm.
    kept = np.minimum(before.shares, after.shares)
    lost, gained = before.shares - kept, after.shares - kept
    gained /= np.maximum(gained.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    weight = people.cells.count / people.rows
    moves = np.diag(weight @ kept) + (weight[:, None] * lost).T @ gained
    try:
        return {
            "rows": people.rows,
            "difference": asdict(own.against(theirs).estimate()),
            "candidate": _figures(own, after),
            "champion": _figures(replace(own, allocation=theirs), before),
            "moves": {
                old: {new: share for new, share in zip(arms, row, strict=True) if share}
                for old, row in zip(arms, moves.tolist(), strict=True)
            },
        }
    except NotEstimableError:
        return None


def _figures(judged: Valuation, used: Valuation) -> dict[str, Any]:
    return {
        "gain_over_control": asdict(judged.gain_over_control),
        "guardrails": list(map(asdict, judged.guardrails)),
        "cost": used.cost,
        "assigned": used.assigned,
    }
