"""`liftgate.evaluate`."""

from dataclasses import replace
from typing import Any, overload

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.core.errors import NotEstimableError, SettingsError
from liftgate.decision import Allocation, Economics, PolicySettings, PricedModel
from liftgate.decision.averages import RuleWithinLimits, untargeted_problem
from liftgate.decision.new_offers import without_new_offers
from liftgate.decision.policy import Policy
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.effects import AverageEffects
from liftgate.estimation.fingerprint import was_trained_on
from liftgate.evaluation.evaluation import Evaluation
from liftgate.evaluation.rules import Rule, follow
from liftgate.evaluation.value import Valuation
from liftgate.experiment import CompressedLog, Experiment
from liftgate.experiment.experiment import log_of
from liftgate.schema.labels import find_label, match_label
from liftgate.validation import require_overlap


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
    """What a policy or a rule earns on people that it was not trained on.

    Args:
        policy: A trained `Policy`, an arm's name, "uniform" for a random arm, a function from a
            frame to arm names, or the arm names for the holdout's rows.
        holdout: The people to judge it on, such as the second part of `Experiment.split`.
        against: Any of the same, for a paired comparison in `gain_over_rival`.
        **keys: Keys of `policy:` in params.yaml, by default a trained policy's own. A trained
            policy decides afresh under them, as `liftgate score` would. Where a rule exceeds a
            limit, a random share of the people that it picks get their arm.

    Returns:
        The figures, as attributes: `gain_over_control`, `gain_over_best_arm`, `assigned` and
            more. A trained policy also has rankings, such as `auuc` and `deciles`.
    """
    log = log_of(holdout, "evaluate")
    contenders = [_understood(each, log) for each in (policy, against) if each is not None]
    trained = next((each for each in contenders if isinstance(each, PricedModel)), None)
    settings = (trained.economics.settings if trained else PolicySettings()).updated(keys)
    log = log.carrying(settings.extra_columns)
    economics = Economics.for_experiment(settings, log)
    contenders = [_under(settings, each) for each in contenders]
    policies = [each for each in contenders if isinstance(each, PricedModel)]
    rules = [each for each in contenders if not isinstance(each, PricedModel | str)]
    log, followed = follow(rules, log)
    dr_scores, first = DoublyRobustScores.doubly_robust(log), contenders[0]
    require_overlap(log)
    scores = first.cell_scores(log) if isinstance(first, PricedModel) else None

    def limited(shares: Floats) -> Allocation:
        return RuleWithinLimits(economics, lambda _: shares)(log)

    def allocation_of(contender: PricedModel | Rule) -> Allocation:
        if not isinstance(contender, PricedModel):
            is_name = isinstance(contender, str)
            return limited(_named(str(contender), log) if is_name else followed.pop(0))
        return contender.allocate(log, scores if contender is first else None)

    allocation, *rivals = map(allocation_of, contenders)
    if policies:
        best_arm, single = policies[0].best_arm, policies[0].single_arm().allocate(log, scores)
    else:
        # With no training rows to choose it on, the single arm is chosen here, which favours it.
        effects = AverageEffects(log).values
        arm = untargeted_problem(economics, log, np.nan_to_num(effects)).best_single_arm()
        best_arm, single = log.arms[arm], limited(np.eye(1, len(log.arms), arm))
    valued = (dr_scores, economics, allocation, best_arm, single, rivals[0] if rivals else None)
    if isinstance(first, PricedModel) and scores is not None:
        effects = first.effects(scores)
        return Evaluation(*valued, policy=first, scores=scores, effects=effects).checked()
    return Valuation(*valued).checked()


def _understood(given: Policy | Rule, holdout: CompressedLog) -> PricedModel | Rule:
    """A policy with the holdout's spelling of its arms; a lone number as the name of an arm."""
    if not isinstance(given, Policy):
        return str(given) if np.isscalar(given) else given
    contender = without_new_offers(given.priced_model, len(holdout.arms))
    if [match_label(arm, holdout.arms) for arm in contender.arms] != list(range(len(holdout.arms))):
        raise SettingsError(
            f"The policy has the arms {contender.arms}, but the data has {holdout.arms}. "
            "Choose the same ones with `arms`, and the same `control`."
        )
    if (
        contender.personalised
        and contender.training
        and was_trained_on(contender.training, holdout)
    ):
        raise NotEstimableError(
            "Not estimable: the policy was trained on these rows, or on many of them, so they "
            "would flatter it. Fit on the first part of experiment.split() and evaluate on the "
            "second, or use liftgate.learn, which trains on every row and still judges fairly."
        )
    return replace(contender, arms=holdout.arms)


def _under(settings: PolicySettings, contender: PricedModel | Rule) -> PricedModel | Rule:
    if isinstance(contender, PricedModel) and contender.economics.settings != settings:
        return contender.under(settings)
    return contender


def _named(name: str, holdout: CompressedLog) -> Floats:
    arms = len(holdout.arms)
    if name == "uniform" and match_label(name, holdout.arms) is None:
        return np.full((1, arms), 1 / arms)
    return np.eye(1, arms, find_label(name, holdout.arms, "The policy"))
