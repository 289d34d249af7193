"""Register the candidate, record what the gate found, and say what happened."""

from dataclasses import asdict
from typing import Any

from liftgate.core.storage import read_json
from liftgate.decision.store import policy_hash
from liftgate.project.config import Config
from liftgate.project.folder import Project
from liftgate.project.registry import is_experiment, open_registry
from liftgate.project.snapshot import Snapshot
from liftgate.registry import Event, GateCheck, Registry, Verdict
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
    if champion is not None and champion in same:
        registry.version(champion).verify()
        reason = f"Version {champion} is already the champion, and this run gave the same policy."
        return RunDecision("unchanged", reason, champion, champion)
    for number in filter(history.was_removed, same):
        reason = (
            f"This run gave version {number} again, which was removed as champion by hand. "
            f"To bring it back: {_by_hand(number)}"
        )
        return RunDecision("rejected", reason, champion, number)
    evidence = (record["policy"], record["lineage"]["data_hash"], config.promote.model_dump())
    for event in history.events[-1:]:
        verdict = event.verdict
        repeated = verdict and (verdict.candidate, verdict.data, verdict.settings) == evidence
        if verdict and repeated and not verdict.passed and event.version in same:
            return RunDecision(event.action, event.reason, champion, event.version, _shown(verdict))
    return None


def _decide(
    project: Project, config: Config, registry: Registry, record: dict[str, Any]
) -> RunDecision:
    # An unchanged run ends before this, and so loads none of the statistics.
    from liftgate.stages.challenge import find

    finding, champion = find(project, config)
    if finding.status == "unchanged":
        return RunDecision("unchanged", finding.reason, champion, champion)
    promised = {"promised": asdict(finding.promised)} if finding.promised else {}
    version, reason = registry.add(project.candidate, record | promised), finding.reason
    reigning = None
    if finding.look is None:
        reason += f" To settle this by hand, run {_by_hand(version.number)}"
    elif champion is not None:
        opponent = registry.version(champion)
        reigning, then = opponent.policy_hash, opponent.lineage["settings"]["data"]
        changed = (then["outcome"], then["control"]) != (config.data.outcome, config.data.control)
        if changed and finding.status == "rejected":
            reason += (
                " The champion's scores and monitoring still use its own outcome and control. "
                f"To change that, run {_by_hand(version.number)}"
            )
    verdict = Verdict(
        version.policy_hash,
        reigning,
        record["lineage"]["data_hash"],
        config.promote.model_dump(),
        (GateCheck("gate", finding.status == "promoted", reason),),
        finding.look,
    )
    event = Event(finding.status, version.number, champion, reason, verdict)
    registry.decide([event], registry.history())
    champion = version.number if verdict.passed else champion
    return RunDecision(event.action, reason, champion, version.number, _shown(verdict))


def _shown(verdict: Verdict) -> dict[str, Any] | None:
    """The look without the sums that only later looks need."""
    return verdict.look and {key: value for key, value in verdict.look.items() if key != "series"}


def _by_hand(number: int) -> str:
    return f'`liftgate registry promote {number} --reason "..."`'
