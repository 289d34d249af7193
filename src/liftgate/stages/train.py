"""Learn the policy, from every row since the last change point but a locked holdout."""

from dataclasses import asdict

from liftgate.core.cluster import connect
from liftgate.core.storage import hash_content, read_json, write_json
from liftgate.decision import PricedModel
from liftgate.experiment.store import load_experiment
from liftgate.project.config import Config
from liftgate.project.folder import Project
from liftgate.project.registry import open_registry
from liftgate.promotion.recipe import Recipe, since_last_change, waves_since
from liftgate.promotion.state import ChangePoint
from liftgate.stages.prepare import resolved_config

# Beside the policy: the change point from which it was trained.
_SINCE = "since.json"


def train(project: Project) -> None:
    config, log = resolved_config(project), load_experiment(project.cells / "log")
    recipe, gate = recipe_of(project, config), open_registry(project).history().gate
    with connect(config.compute.dask) as workers:
        since, policy = since_last_change(
            ChangePoint.from_json(gate and gate["since"]),
            lambda since: recipe.fit(waves_since(log, since), workers),
        )
    policy.save(project.trained)
    write_json(project.trained / _SINCE, {"since": asdict(since) if since else None})


def load_trained(project: Project) -> dict[ChangePoint | None, PricedModel]:
    since = ChangePoint.from_json(read_json(project.trained / _SINCE)["since"])
    return {since: PricedModel.load(project.trained)}


def recipe_of(project: Project, config: Config) -> Recipe:
    state = read_json(project.settings)["code"]
    code = hash_content([state["source"], state["libraries"]])
    return Recipe(config.data, config.train, config.policy, config.promote, config.report, code)
