"""Judge the trained policy step by step, and nominate the candidate."""

import shutil
from contextlib import suppress

from liftgate.core.cluster import connect
from liftgate.core.errors import StorageError
from liftgate.core.storage import write_json
from liftgate.decision import Policy
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.steps import StepPolicies
from liftgate.experiment.store import load_experiment
from liftgate.monitoring.reference import build_reference
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.project.seen import Reading
from liftgate.promotion.recipe import Recipe
from liftgate.report.plots import write_plots
from liftgate.stages.challenge import find
from liftgate.stages.prepare import resolved_config
from liftgate.stages.train import recipe_of


def evaluate(project: Project) -> None:
    config = resolved_config(project)
    recipe, experiment = recipe_of(project, config), load_experiment(project.cells / "log")
    with connect(config.compute.dask) as workers:
        trained, earlier = Policy.load(project.trained), _latest_steps(project)
        evidence = recipe.evidence(experiment, trained, earlier, workers)
        _write_candidate(project, recipe, evidence)
        # The gate needs the same rewards and scores, so it is put now, while they are in memory.
        find(project, config, evidence)


def _write_candidate(project: Project, recipe: Recipe, evidence: Evidence) -> None:
    record, figures = recipe.record(evidence), recipe.figures(evidence)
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
