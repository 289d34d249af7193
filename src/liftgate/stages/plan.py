"""`liftgate plan` on a project."""

from functools import partial
from math import inf

from liftgate.config import load_config
from liftgate.experiment import read_experiment
from liftgate.project import Project
from liftgate.promotion.planning import Goal, Plan, plan_test
from liftgate.promotion.recipe import Recipe
from liftgate.promotion.rivals import Champion
from liftgate.stages.challenge import earlier_looks
from liftgate.stages.inputs import todays_log
from liftgate.stages.registry import open_registry


def plan(project: Project, gain: float, power: float = 0.8, arm: str | None = None) -> Plan:
    goal = Goal.parse({"gain": gain, "power": power, "arm": arm})
    config, registry = load_config(project.params), open_registry(project)
    recipe = Recipe(config.data, config.train, config.policy, config.promote, config.report)
    history, champion = registry.history(), None
    if history.champion is not None:
        policy = registry.version(history.champion).load_policy()
        champion = Champion(history.champion, policy, steps=None, saw_through=inf)
    with todays_log(project, config) as log:
        read = partial(read_experiment, log, carried=config.carried)
        return plan_test(goal, recipe, champion, earlier_looks(history), read)
