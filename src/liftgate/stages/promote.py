"""Register the candidate, record what the gate found, and say what happened."""

from dataclasses import asdict, replace
from typing import Any

from liftgate.core.storage import read_json
from liftgate.decision.store import policy_hash
from liftgate.project.config import Config
from liftgate.project.folder import Project
from liftgate.project.registry import is_experiment, open_registry
from liftgate.project.snapshot import Snapshot
from liftgate.promotion.settings import PromoteSettings
from liftgate.registry import Event, GateCheck, History, Registry, Verdict, Version
from liftgate.registry.history import Action
from liftgate.stages.decision import RunDecision, announce
from liftgate.stages.lineage import lineage
from liftgate.stages.prepare import resolved_config


def promote(project: Project) -> None:
    config, registry = resolved_config(project), open_registry(project)
    record: dict[str, Any] = {
        "policy": policy_hash(project.candidate / "policy"),
        **read_json(project.candidate / "record.json"),
        "waived": read_json(project.reports / "validation.json")["waived"],
        "lineage": lineage(project, Snapshot.open(project.snapshot)),
    }
    if is_experiment():
        reason = "This is a DVC experiment, and experiments never promote. Use `liftgate run`."
        decision = RunDecision("experiment", reason, registry.history().champion)
    else:
        decision = _decided_before(config, registry, record) or _decide(
            project, config, registry, record
        )
    print(announce(project, decision, record, read_json(project.candidate / "figures.json")))


def _decided_before(
    config: Config, registry: Registry, record: dict[str, Any]
) -> RunDecision | None:
    """What holds for a policy that is a version already, and needs no new test."""
    history = registry.history()
    champion = history.champion
    same = [v.number for v in registry.versions() if v.policy_hash == record["policy"]]
    for number in filter(history.was_removed, same):
        reason = (
            f"This run gave version {number} again, which was withdrawn or removed by hand. "
            f"To bring it back: {_by_hand(number)}"
        )
        return RunDecision("rejected", reason, champion, number)
    evidence = (record["policy"], record["lineage"]["data_hash"], config.promote)
    for event in reversed(history.events):
        if (verdict := event.verdict) is None or event.version not in same:
            continue
        if (verdict.candidate, verdict.data, PromoteSettings.parse(verdict.settings)) != evidence:
            break
        if event.version in history.in_use:
            return _still_in_use(registry, history, event.version)
        if event is history.events[-1]:
            return RunDecision(event.action, event.reason, champion, event.version, _shown(verdict))
    return None


def _still_in_use(registry: Registry, history: History, number: int) -> RunDecision:
    registry.version(number).verify()
    role = "the champion" if number == history.champion else "being rolled out"
    reason = f"Version {number} is already {role}, and this run gave the same policy."
    return RunDecision("unchanged", reason, history.champion, number)


def _decide(
    project: Project, config: Config, registry: Registry, record: dict[str, Any]
) -> RunDecision:
    # An unchanged run ends before this, and so loads none of the statistics.
    from liftgate.stages.challenge import find, state_to_json

    history = registry.history()
    finding = find(project, config, history)
    gone = {each.version for each in finding.withdrawals}
    champion = None if history.champion in gone else history.champion

    events = [
        gate_event("withdrawn", None, registry.version(w.version), w.reason, w.look, config)
        for w in finding.withdrawals
    ]
    number = champion
    if (action := finding.status) != "unchanged":
        promised = {"promised": asdict(finding.promised)} if finding.promised else {}
        version = registry.add(project.candidate, record | promised)
        if (number := version.number) not in history.in_use:
            advice = _advice(config, registry, action, number, champion)
            finding = replace(finding, reason=finding.reason + advice)
            # A damaged champion cannot be opened, and nothing was compared with it.
            rival = registry.version(champion) if champion and finding.look else None
            event = gate_event(
                action,
                version,
                rival,
                finding.reason,
                finding.look,
                config,
                record["lineage"]["data_hash"],
            )
            events.append(replace(event, champion=champion))
        elif not events:
            return _still_in_use(registry, history, number)
    if events:
        registry.decide(events, history, state_to_json(finding.state) if finding.state else None)
    status, reason, look = finding.summary
    return RunDecision(status, reason, registry.history().champion, number, look)


def gate_event(
    action: Action,
    candidate: Version | None,
    champion: Version | None,
    reason: str,
    look: dict[str, Any] | None,
    config: Config,
    data_hash: str = "",
) -> Event:
    """A decision of the gate, bound to the hashes of what it is about."""
    check = GateCheck("gate", action in ("promoted", "awaiting approval"), reason)
    verdict = Verdict(
        candidate.policy_hash if candidate else "",
        champion.policy_hash if champion else None,
        data_hash,
        config.promote.model_dump(),
        (check,),
        look,
    )
    numbers = [each.number if each else None for each in (candidate, champion)]
    return Event(action, numbers[0], numbers[1], reason, verdict)


def _advice(
    config: Config, registry: Registry, status: str, number: int, champion: int | None
) -> str:
    if status == "unresolved":
        return f" To settle this by hand, run {_by_hand(number)}"
    if status == "awaiting approval":
        return f" To approve it, run `liftgate registry promote {number}`."
    if status == "rejected" and champion is not None:
        then = registry.version(champion).lineage["settings"]["data"]
        if (then["outcome"], then["control"]) != (config.data.outcome, config.data.control):
            return (
                " The champion's scores and monitoring still use its own outcome and control. "
                f"To change that, run {_by_hand(number)}"
            )
    return ""


def _shown(verdict: Verdict) -> dict[str, Any] | None:
    """The look without the sums that a history of format 2 kept in it."""
    return verdict.look and {key: value for key, value in verdict.look.items() if key != "series"}


def _by_hand(number: int) -> str:
    return f'`liftgate registry promote {number} --reason "..."`'
