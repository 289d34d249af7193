"""Learn the policy, from every row but a locked holdout."""

from liftgate.core.cluster import connect
from liftgate.core.storage import hash_content, read_json
from liftgate.experiment.store import load_experiment
from liftgate.project.config import Config
from liftgate.project.folder import Project
from liftgate.promotion.recipe import Recipe
from liftgate.stages.prepare import resolved_config


def train(project: Project) -> None:
    config = resolved_config(project)
    with connect(config.compute.dask) as workers:
        policy = recipe_of(project, config).fit(load_experiment(project.cells / "log"), workers)
    policy.save(project.trained)


def recipe_of(project: Project, config: Config) -> Recipe:
    state = read_json(project.settings)["code"]
    code = hash_content([state["source"], state["libraries"]])
    return Recipe(config.data, config.train, config.policy, config.promote, config.report, code)
