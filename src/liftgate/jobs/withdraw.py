"""The gate's test for a withdrawal, on a monitored batch and the batches before it.

These add up apart from the log's waves, since a batch may be in the log too.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from liftgate.core.errors import NotEstimableError
from liftgate.core.storage import hash_content, locked, seal, unseal
from liftgate.decision import Deployment
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.intervals import Increment
from liftgate.estimation.precision import wave_precision
from liftgate.evaluation.partitions import Allocator
from liftgate.evaluation.value import control_for_all, gain_sums
from liftgate.experiment import CompressedLog
from liftgate.jobs.score import deployment
from liftgate.monitoring.scored_rows import UNSCORED, count_versions
from liftgate.monitoring.wave import read_wave
from liftgate.project.config import Config
from liftgate.project.folder import Project
from liftgate.project.registry import open_latest, open_records, remember
from liftgate.project.seen import index
from liftgate.promotion.gate import decide
from liftgate.promotion.reasons import Wording
from liftgate.promotion.rivals import incumbent_allocator
from liftgate.promotion.state import (
    CHAMPION,
    CONTROL,
    INCUMBENT,
    ChangePoint,
    GateEvidence,
    GateState,
    Period,
    change_in,
    gain_of,
)
from liftgate.registry import Event, History
from liftgate.registry.stores import Store
from liftgate.schema.roles import ExtraColumns
from liftgate.schema.rows import find_column
from liftgate.sources import open_table
from liftgate.stages.challenge import gate_state, roles, state_to_json
from liftgate.stages.decision import RunDecision, announce
from liftgate.stages.promote import withdrawal

FORMAT = 1
# A year of weekly batches. Older ones say little about the next list.
_MOST_BATCHES = 52


@dataclass(frozen=True)
class JudgedBatch:
    name: str
    # A hash of its people, which stays the same while their outcomes come in.
    people: str
    role: str
    version: int
    increments: dict[str, Increment]


_BATCH = TypeAdapter(JudgedBatch)


def withdraw_if_harmful(
    project: Project, config: Config, path: Path, name: str | None = None
) -> Event | None:
    """Withdraw a version in use if the latest batches show that it loses or breaks a guardrail.

    `path` is the batch, with its outcomes; one that cannot judge a policy changes nothing. A later
    batch of the same `name`, by default that of `path`, takes its place.
    """
    registry = open_latest(project)
    history = registry.history()
    scored_by = set(count_versions(open_table(path, config.data, config.data.features)))
    # A list from before the launch shows a world that the launch has already judged.
    first = min([*history.succession, *history.in_use], default=None)
    if first is None or 0 < max(scored_by - {UNSCORED}, default=0) < first:
        return None
    # Each withdrawal starts the sums afresh, so that a version can be brought back by hand. So
    # does a change of guardrails, since a version then treats other people to keep them.
    withdrawals = sum(event.action == "withdrawn" for event in history.events)
    guardrails, in_use = config.policy.guardrail_list, tuple(roles(history).items())
    series = hash_content([withdrawals, sorted(map(astuple, guardrails))])[:16]
    records = open_records(project, "batches").under(series)
    for role, number in roles(history).items():
        deployed = deployment(registry.version(number), config)
        if batch := _judge(deployed, role, config, path, name or path.name):
            records.write(
                f"{time.time_ns()}.json", seal(FORMAT, _BATCH.dump_python(batch, mode="json"))
            )
    batches = list(_batches(records, history))[::-1]
    periods = tuple(Period(each.name, place, each.increments) for place, each in enumerate(batches))
    evidence = GateEvidence(periods, config.promote, guardrails, in_use)
    decision = decide(GateState(guardrails=guardrails), evidence)
    if not (rulings := decision.withdrawals):
        return None
    events, looks, state = [], [], gate_state(history)
    for ruling in rulings:
        words = Wording(ruling, evidence, None)
        version = registry.version(dict(in_use)[ruling.contender])
        looks.append(words.look())
        events.append(withdrawal(version, words.reason(), looks[-1], config.to_json()["promote"]))
    knows_new_rows = config.data.id or config.data.time
    if knows_new_rows and CHAMPION not in dict(decision.state.in_use):
        # The rows that runs have read so far hid this harm, so they must not launch a successor.
        state = replace(state, since=ChangePoint(None, len(index(registry.versions()))))
    registry.decide(events, history, state_to_json(state))
    remember(project)
    reason, champion = " ".join(event.reason for event in events), registry.history().champion
    with locked(project.local / "stage.lock", "a stage of a run"):
        announce(project, RunDecision("withdrawn", reason, champion, look=looks[0]))
    return replace(events[0], reason=reason)


def _judge(
    deployed: Deployment, role: str, config: Config, path: Path, name: str
) -> JudgedBatch | None:
    policy, incumbent = deployed.policy, config.promote.incumbent
    context = ExtraColumns(policy.economics.extra_columns.context)
    if incumbent and (column := incumbent.column):
        columns = open_table(path, config.data, config.data.features).columns
        if find_column(column, columns) is None:
            incumbent = None
        else:
            context |= ExtraColumns({column: "category"})
    # What to measure: the outcome, the rival, and whether it is in money.
    tests: dict[str, tuple[str, Allocator, bool]] = {
        gain_of(role, CONTROL): (policy.outcome, control_for_all, True)
    }
    if incumbent:
        today = incumbent_allocator(policy, incumbent)
        tests[gain_of(role, INCUMBENT)] = (policy.outcome, today, True)
    for rail in policy.economics.guardrails:
        tests[change_in(rail.outcome, role)] = (rail.outcome, control_for_all, False)
    increments, people = {}, ""
    for key, (outcome, rival, is_priced) in tests.items():
        with suppress(NotEstimableError):
            wave = read_wave(policy, path, deployed.data, outcome, context).sample()
            scores, people = DoublyRobustScores.doubly_robust(wave), people or _people(wave)
            prices = policy.economics.prices(wave) if is_priced else None
            sums = gain_sums(
                scores, policy.allocate(wave), rival(wave), prices, wave_precision(wave)
            )
            # Outcomes that are all alike have not arrived, and would show only the costs.
            if sums.rows and scores.noise.variance:
                increments[key] = sums.by_group()[0]
    assert deployed.number is not None
    return JudgedBatch(name, people, role, deployed.number, increments) if increments else None


def _people(wave: CompressedLog) -> str:
    features = wave.cells.count @ np.nan_to_num(wave.cells.features).astype(np.float64)
    return hash_content([wave.arm_rows.tolist(), f"{features.sum():.9g}"])


def _batches(store: Store, history: History) -> Iterator[JudgedBatch]:
    """Newest first, and each once: those that judged a version in use, or one that it replaced."""
    met = set[tuple[str, str]]()
    judged = {(CHAMPION, number) for number in history.succession} | set(roles(history).items())
    for name in sorted(store.sizes(), reverse=True)[:_MOST_BATCHES]:
        batch = _BATCH.validate_python(unseal(store.read(name) or b"", f"{store}/{name}", FORMAT))
        marks = {(batch.role, batch.name), (batch.role, batch.people)}
        if (batch.role, batch.version) in judged and not marks & met:
            yield batch
        met |= marks
