"""Register the candidate, record what the gate found, and say what happened.

It runs every time and works on JSON alone, so it loads none of the statistics.
"""

import sys
from pathlib import Path

from liftgate.core.errors import TransientError, public_message
from liftgate.core.storage import Json, hash_content, hash_file, read_json
from liftgate.project.archive import Archive, folder_hash
from liftgate.project.dvc import last_outputs
from liftgate.project.folder import Project, is_experiment
from liftgate.project.git import git
from liftgate.project.registry import open_registry, remember
from liftgate.project.snapshot import Snapshot
from liftgate.registry import Event, GateCheck, History, Registry, Verdict, Version
from liftgate.stages.decision import RunDecision, announce

_SECTIONS = ("data", "validate", "train", "policy", "promote", "report")


def promote(project: Project) -> None:
    registry = open_registry(project)
    record = read_json(project.candidate / "record.json") | {
        "waived": read_json(project.reports / "validation.json")["waived"],
        "lineage": _lineage(project),
    }
    if is_experiment():
        reason = "This is a DVC experiment, and experiments never promote. Use `liftgate run`."
        decision = RunDecision("experiment", reason, registry.history().champion)
    else:
        decision = _decided_before(registry, record) or _decide(project, registry, record)
    print(announce(project, decision, record, read_json(project.candidate / "figures.json")))
    if not is_experiment():
        _safeguard(project, registry)


def _lineage(project: Project) -> Json:
    """Where the candidate came from: enough to rebuild it."""
    stored, snapshot = read_json(project.settings), Snapshot.open(project.snapshot)
    settings = {section: stored[section] for section in _SECTIONS}
    # DVC has already recorded the earlier stages of this run, unless they were called without it.
    outputs = last_outputs(project)
    return {
        "data_hash": hash_content(snapshot.files),
        "settings_hash": hash_content(settings),
        "code_hash": stored["code"]["source"],
        "git_commit": git(project, "rev-parse", "--verify", "--quiet", "HEAD"),
        "libraries": stored["code"]["libraries"],
        "dvc": {
            "input": folder_hash(outputs.get("data/snapshot")),
            "candidate": folder_hash(outputs.get("models/candidate")),
        },
        "is_folder": snapshot.is_folder,
        "files": snapshot.files,
        "settings": settings,
    }


def _decided_before(registry: Registry, record: Json) -> RunDecision | None:
    """What holds for a policy that is a version already, and needs no new test."""
    history, lineage = registry.history(), record["lineage"]
    same = [v.number for v in registry.versions() if v.policy_hash == record["policy"]]
    for number in filter(history.was_removed, same):
        reason = (
            f"This run gave version {number} again, which was withdrawn or removed by hand. "
            f"To bring it back: {_by_hand(number)}"
        )
        return RunDecision("rejected", reason, history.champion, number)
    evidence = (record["policy"], lineage["data_hash"], lineage["settings"]["promote"])
    for event in reversed(history.events):
        if (verdict := event.verdict) is None or event.version not in same:
            continue
        if (verdict.candidate, verdict.data, verdict.settings) != evidence:
            break
        if event.version in history.in_use:
            return _still_in_use(registry, history, event.version)
        if event is history.events[-1]:
            look = verdict.look
            return RunDecision(event.action, event.reason, history.champion, event.version, look)
    return None


def _still_in_use(registry: Registry, history: History, number: int) -> RunDecision:
    registry.version(number).verify()
    role = "the champion" if number == history.champion else "being rolled out"
    reason = f"Version {number} is already {role}, and this run gave the same policy."
    return RunDecision("unchanged", reason, history.champion, number)


def finding_path(project: Project, registry: Registry, history: History) -> Path:
    """The gate's finding holds for as long as the candidate, the settings and the registry do."""
    files = map(hash_file, (project.settings, project.candidate / "record.json"))
    key = hash_content([history.fingerprint(len(history.events)), registry.numbers(), *files])
    return project.local / "finding" / f"{key[:16]}.json"


def _decide(project: Project, registry: Registry, record: Json) -> RunDecision:
    history, lineage = registry.history(), record["lineage"]
    if not (path := finding_path(project, registry, history)).exists():
        from liftgate.stages.evaluate import judge_again

        judge_again(project, history, path)
    finding, settings = read_json(path), lineage["settings"]["promote"]
    events = [
        withdrawal(registry.version(each["version"]), each["reason"], each["look"], settings)
        for each in finding["withdrawals"]
    ]
    is_withdrawn = any(event.champion == history.champion for event in events)
    number = champion = None if is_withdrawn else history.champion
    status, reason, look = finding["status"], finding["reason"], finding["look"]
    if status != "unchanged":
        promised = {"promised": finding["promised"]} if finding["promised"] else {}
        version = registry.add(project.candidate, record | promised)
        if (number := version.number) not in history.in_use:
            reason += _advice(lineage["settings"]["data"], registry, status, number, champion)
            # A damaged champion cannot be opened, and nothing was compared with it.
            rival = registry.version(champion).policy_hash if champion and look else None
            check = GateCheck("gate", status in ("promoted", "awaiting approval"), reason)
            verdict = Verdict(
                version.policy_hash, rival, lineage["data_hash"], settings, (check,), look
            )
            events.append(Event(status, number, champion, reason, verdict))
        elif not events:
            return _still_in_use(registry, history, number)
    if events:
        registry.decide(events, history, finding["state"])
    champion = registry.history().champion
    if not (withdrawals := finding["withdrawals"]):
        return RunDecision(status, reason, champion, number, look)
    reason = " ".join([*(each["reason"] for each in withdrawals), reason])
    look, has_successor = withdrawals[0]["look"], events[-1].action == "promoted"
    return RunDecision("withdrawn", reason, champion, number, look, has_successor=has_successor)


def withdrawal(version: Version, reason: str, look: Json | None, settings: Json) -> Event:
    check = GateCheck("gate", False, reason)
    verdict = Verdict("", version.policy_hash, "", settings, (check,), look)
    return Event("withdrawn", None, version.number, reason, verdict)


def _advice(data: Json, registry: Registry, status: str, number: int, champion: int | None) -> str:
    if status == "unresolved":
        return f" To settle this by hand, run {_by_hand(number)}"
    if status == "awaiting approval":
        return f" To approve it, run `liftgate registry promote {number}`."
    if status == "rejected" and champion is not None:
        then = registry.version(champion).lineage["settings"]["data"]
        if any(then[role] != data[role] for role in ("outcome", "control")):
            return (
                " The champion's scores and monitoring still use its own outcome and control. "
                f"To change that, run {_by_hand(number)}"
            )
    return ""


def _by_hand(number: int) -> str:
    return f'`liftgate registry promote {number} --reason "..."`'


def _safeguard(project: Project, registry: Registry) -> None:
    """Tell git of the decision, and keep the version's input from `dvc gc`."""
    try:
        remember(project)
        if (project.root / "dvc.lock").exists():
            Archive(project).keep(registry.versions())
    except (OSError, TransientError) as error:
        # The decision stands, so the run must not report a failure.
        print(f"{public_message(error)} The next run safeguards this decision.", file=sys.stderr)
