"""Judge the trained policy step by step, nominate the candidate, and put it to the gate."""

import shutil
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter

from liftgate.core.cluster import connect
from liftgate.core.errors import StorageError
from liftgate.core.storage import read_json, write_json
from liftgate.decision.store import policy_hash
from liftgate.evaluation.steps import StepPolicies
from liftgate.experiment.store import load_experiment
from liftgate.monitoring.reference import build_reference
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.project.seen import Reading
from liftgate.promotion.challenge import Challenge, Finding
from liftgate.promotion.recipe import waves_since
from liftgate.promotion.state import ChangePoint
from liftgate.registry import History, Registry
from liftgate.report.plots import write_plots
from liftgate.stages.challenge import earlier_runs, rereading
from liftgate.stages.prepare import resolved_config
from liftgate.stages.promote import finding_path
from liftgate.stages.train import load_trained, recipe_of


def evaluate(project: Project) -> None:
    config, registry = resolved_config(project), open_registry(project)
    recipe, log = recipe_of(project, config), load_experiment(project.cells / "log")
    history = registry.history()
    earlier, fault = earlier_runs(registry, history, Reading.load(project.cells))
    with connect(config.compute.dask) as workers, rereading(project, config) as read:
        steps, trained = _latest_steps(registry), load_trained(project)
        challenge = Challenge.of(log, recipe, earlier, read, steps, trained, workers)
        _write_candidate(project, challenge)
        # The gate needs the same scores, so it is put now, while they are in memory.
        _write_finding(finding_path(project, registry, history), challenge, fault)


def judge_again(project: Project, history: History, path: Path) -> None:
    """Where the registry has changed since the candidate was made, or DVC restored the latter."""
    config, record = resolved_config(project), read_json(project.candidate / "record.json")
    recipe, log = recipe_of(project, config), load_experiment(project.cells / "log")
    since, change = (ChangePoint.from_json(record.get(key)) for key in ("since", "change"))
    steps = StepPolicies.load(project.candidate / "steps")
    evidence = recipe.evidence(waves_since(log, since), steps.steps[-1].policy, steps)
    earlier, fault = earlier_runs(open_registry(project), history, Reading.load(project.cells))
    with rereading(project, config) as read:
        _write_finding(path, Challenge(recipe, earlier, read, log, evidence, since, change), fault)


def _write_finding(path: Path, challenge: Challenge, fault: Finding | None) -> None:
    finding = TypeAdapter(Finding).dump_python(fault or challenge.finding, mode="json")
    for ruling in (finding, *finding["withdrawals"]):
        if ruling["look"]:
            ruling["look"]["comparison"] = challenge.comparison
    shutil.rmtree(path.parent, ignore_errors=True)
    write_json(path, finding)


def _write_candidate(project: Project, challenge: Challenge) -> None:
    recipe, evidence = challenge.recipe, challenge.evidence
    record, figures = recipe.record(evidence), recipe.figures(evidence)
    points = {"since": challenge.trained_since, "change": challenge.change}
    record |= {key: asdict(point) for key, point in points.items() if point}
    reading, folder = Reading.load(project.cells), project.candidate
    shutil.rmtree(folder, ignore_errors=True)
    evidence.candidate.policy.save(folder / "policy")
    evidence.all_steps.policies.save(folder / "steps")
    build_reference(evidence.trained, evidence.dr_scores.experiment).save(folder / "reference")
    if reading.added:
        shutil.copytree(project.cells / "seen", folder / "seen")
    record |= {"seen": reading.added, "read_with": reading.digests}
    write_json(folder / "record.json", {"policy": policy_hash(folder / "policy"), **record})
    write_json(folder / "figures.json", figures)
    write_json(project.reports / "metrics.json", record["metrics"])
    write_plots(project.reports / "plots", figures)


def _latest_steps(registry: Registry) -> StepPolicies | None:
    """They only save fitting, so a damaged version costs no more than that."""
    with suppress(StorageError):
        for number in registry.numbers()[-1:]:
            return StepPolicies.load(registry.version(number).part("steps"))
    return None
