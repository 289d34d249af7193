"""Learn a policy from the training cells."""

from liftgate.cluster import connect
from liftgate.experiment.store import load_experiment
from liftgate.learners import fit_policy
from liftgate.project import Project
from liftgate.stages.prepare import resolved_config


def train(project: Project) -> None:
    config = resolved_config(project)
    training = load_experiment(project.cells / "train")
    with connect(config.compute.dask) as workers:
        policy = fit_policy(training, config.train, config.policy, workers)
    policy.save(project.trained)
