"""Judge the trained policy step by step, and nominate the candidate."""

import shutil
from contextlib import suppress
from dataclasses import asdict

from liftgate.core.cluster import connect
from liftgate.core.errors import StorageError
from liftgate.core.storage import write_json
from liftgate.evaluation.steps import StepPolicies
from liftgate.experiment.store import load_experiment
from liftgate.monitoring.reference import build_reference
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.project.seen import Reading
from liftgate.promotion.challenge import Challenge
from liftgate.report.plots import write_plots
from liftgate.stages.challenge import earlier_runs, finding_of, keep_finding, rereading
from liftgate.stages.prepare import resolved_config
from liftgate.stages.train import load_trained, recipe_of


def evaluate(project: Project) -> None:
    config, registry = resolved_config(project), open_registry(project)
    recipe, log = recipe_of(project, config), load_experiment(project.cells / "log")
    history = registry.history()
    earlier, fault = earlier_runs(registry, history, Reading.load(project.cells))
    with connect(config.compute.dask) as workers, rereading(project, config) as read:
        steps, trained = _latest_steps(project), load_trained(project)
        challenge = Challenge.of(log, recipe, earlier, read, steps, trained, workers)
        _write_candidate(project, challenge)
        # The gate needs the same scores, so it is put now, while they are in memory.
        keep_finding(project, history, fault or finding_of(challenge))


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
    how_read = {"seen": reading.added, "read_with": reading.digests}
    write_json(folder / "record.json", record | how_read)
    write_json(folder / "figures.json", figures)
    write_json(project.reports / "metrics.json", record["metrics"])
    write_plots(project.reports / "plots", figures)


def _latest_steps(project: Project) -> StepPolicies | None:
    """They only save fitting, so a damaged version costs no more than that."""
    registry = open_registry(project)
    with suppress(StorageError):
        for number in registry.numbers()[-1:]:
            return StepPolicies.load(registry.version(number).part("steps"))
    return None
