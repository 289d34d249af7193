"""`liftgate.evaluate`."""

from dataclasses import replace
from typing import Any, overload

import numpy as np

from liftgate.arrays import Floats
from liftgate.errors import SettingsError
from liftgate.estimate import Estimate
from liftgate.evaluation.evaluation import Evaluation
from liftgate.evaluation.rules import Rule, follow
from liftgate.evaluation.value import Valuation
from liftgate.experiment import Experiment
from liftgate.experiment.labels import find_label
from liftgate.policy import Economics, Policy, PolicySettings
from liftgate.rewards import Rewards


@overload
def evaluate(
    policy: Policy, holdout: Experiment, *, against: Policy | Rule | None = None, **keys: Any
) -> Evaluation: ...
@overload
def evaluate(
    policy: Rule, holdout: Experiment, *, against: Policy | Rule | None = None, **keys: Any
) -> Valuation: ...
def evaluate(
    policy: Policy | Rule, holdout: Experiment, *, against: Policy | Rule | None = None, **keys: Any
) -> Valuation:
    """What `policy` earns on `holdout`.

    `policy` and `against` can each be a trained policy, an arm's name, a function from a frame to
    arm names, or the arm names for the holdout's rows. `keys` are those of `policy:` in
    params.yaml; they set the prices at which gains are valued, by default a trained policy's own.
    """
    contenders = [policy] if against is None else [policy, against]
    rules = [each for each in contenders if not isinstance(each, Policy | str)]
    holdout, followed = follow(rules, holdout)
    trained = next((each for each in contenders if isinstance(each, Policy)), None)
    if trained is not None and trained.arms != holdout.arms:
        raise SettingsError(
            f"The policy has the arms {trained.arms}, but the data has {holdout.arms}. "
            "Choose the same ones with `arms`, and the same `control`."
        )
    economics = _economics(trained, keys, holdout)
    rewards = Rewards.doubly_robust(holdout)
    scores = policy.cell_scores(holdout) if isinstance(policy, Policy) else None

    def shares_of(contender: Policy | Rule) -> Floats:
        if isinstance(contender, Policy):
            return contender.cell_shares(holdout, scores if contender is policy else None)
        if isinstance(contender, str):
            arm = find_label(contender, holdout.arms, "The policy")
            return np.tile(np.eye(len(holdout.arms))[arm], (len(holdout.cells), 1))
        return followed.pop(0)

    shares, *rival = map(shares_of, contenders)
    # With no training rows to choose it on, the single arm is chosen here, which favours it.
    effects = rewards.average_effects if trained is None else np.array(trained.average_effects)
    best_arm = holdout.arms[economics.best_single_arm(effects)]
    valued = (rewards, economics, shares, best_arm, rival[0] if rival else None)
    if isinstance(policy, Policy) and scores is not None:
        return Evaluation(*valued, policy=policy, scores=scores).checked()
    return Valuation(*valued).checked()


def gain_over_control(policy: Policy, experiment: Experiment) -> Estimate:
    """The policy's net gain per person at its own prices, on data whose arms may differ."""
    costs = dict(zip(policy.arms, policy.economics.costs, strict=True))
    economics = replace(
        policy.economics, costs=tuple(costs.get(arm, 0.0) for arm in experiment.arms)
    )
    rewards, shares = Rewards.doubly_robust(experiment), policy.cell_shares(experiment)
    return Valuation(rewards, economics, shares, experiment.arms[0]).checked().gain_over_control


def _economics(trained: Policy | None, keys: dict[str, Any], holdout: Experiment) -> Economics:
    own: dict[str, Any] = {}
    if trained is not None:
        own = vars(trained.economics) | {
            "costs": dict(zip(trained.arms, trained.economics.costs, strict=True))
        }
    return PolicySettings.parse(own | keys, "policy").for_arms(holdout.arms)
