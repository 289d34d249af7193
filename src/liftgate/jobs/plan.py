"""`liftgate plan` on a project."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from liftgate.core.errors import StorageError
from liftgate.experiment import read_experiment
from liftgate.project.config import load_config
from liftgate.project.folder import Project
from liftgate.project.inputs import todays_log
from liftgate.project.registry import open_registry
from liftgate.project.seen import Reading, index, load_records
from liftgate.promotion.planning import Goal, Plan, plan_test
from liftgate.promotion.recipe import Recipe
from liftgate.stages.challenge import earlier_runs


def plan(project: Project, gain: float, power: float = 0.8, arm: str | None = None) -> Plan:
    goal = Goal.parse({"gain": gain, "power": power, "arm": arm})
    config, registry = load_config(project.params), open_registry(project)
    recipe = Recipe(config.data, config.train, config.policy, config.promote, config.report)
    records = index(registry.versions())
    earlier, fault = earlier_runs(registry, registry.history(), Reading(list(records)))
    if fault:
        raise StorageError(fault.reason)
    project.local.mkdir(exist_ok=True)
    with (
        todays_log(project, config) as log,
        TemporaryDirectory(prefix="plan-", dir=project.local) as overflow,
    ):
        seen = load_records(project, records, records)
        read = partial(
            read_experiment,
            log,
            extra_columns=config.extra_columns,
            seen=seen,
            overflow=Path(overflow),
        )
        return plan_test(goal, recipe, earlier, read(config.data), read)
