"""The members that learn from binned features, and the order in which they do."""

from collections.abc import Callable
from functools import partial

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.core.progress import track
from liftgate.learners.auto import budgets
from liftgate.learners.auto.dictionary import Dictionary
from liftgate.learners.auto.effects import Effects
from liftgate.learners.auto.groups import predict_rows
from liftgate.learners.auto.rules import fit_rules
from liftgate.learners.auto.segments import fit_segments
from liftgate.learners.auto.smooth import fit_clear_terms
from liftgate.learners.auto.task import Fit, MemberTask
from liftgate.learners.auto.trees import effect_trees, fit_trees
from liftgate.models.linear import logistic

Member = Callable[[MemberTask], Fit | None]

# How firmly `smooth` and `rules` are held to equal weights. Few experiments can tell them apart,
# and weights that follow the data freely do worse.
_PRECISION_OF_EVEN_WEIGHTS = 50.0
# High, because Bayes factors for several effects count heavily against one faint effect.
_PRIOR_LOG_ODDS_OF_VARIATION = 5.0
# The log Bayes factor below which trees have no chance against the other members.
CLEAR_VARIATION = 20.0


def fit_members(task: MemberTask, smooth: Fit | None) -> tuple[Effects, float]:
    """A blend of `smooth` with other members, and then what each member clearly finds in what is
    left; also the log Bayes factor that effects vary. Without `smooth`, there is no blend."""
    # These are slow to make, and each is used twice.
    rules = partial(fit_rules, dictionary=Dictionary.of(task.groups, task.layout))
    trees = partial(fit_trees, grower=effect_trees(task))
    found, evidence = Effects(), 0.0
    if smooth is not None:
        found, evidence = _blend(task, smooth, rules, trees)
    shape = task.target.total.shape
    task = task.after(found.predicted(shape)) if found.models else task
    # Each gives a model of what is left, or None unless the evidence for one is clear.
    refinements: dict[str, Member] = {
        "smooth": fit_clear_terms,
        "rules": partial(rules, sceptical=True),
        "segments": fit_segments,
    }
    if len(task.groups) > budgets.TREE_REFINING_GROUPS and evidence > CLEAR_VARIATION:
        refinements["trees"] = trees
    for name, member in track(refinements.items(), "Members", len(refinements)):
        if fit := member(task):
            more = _effects(name, fit, task)
            found, task = found + more, task.after(more.predicted(shape))
    return found, evidence


def _effects(member: str, fit: Fit, task: MemberTask) -> Effects:
    return Effects((fit.model,), (1.0,), {member: predict_rows(fit.model, task.groups.codes)})


def _blend(
    task: MemberTask, smooth: Fit, fit_rules: Member, fit_trees: Member
) -> tuple[Effects, float]:
    blend, evidence = _effects("smooth", smooth, task), smooth.evidence
    shape = task.target.total.shape
    if rules := fit_rules(task):
        other, evidence = _effects("rules", rules, task), max(evidence, rules.evidence)
        lead = rules.moment - smooth.moment
        share = _share_of_rules(task, blend.predicted(shape), other.predicted(shape), lead)
        blend = blend.mixed_with(other, share)
    varies = float(logistic(np.array(evidence + _PRIOR_LOG_ODDS_OF_VARIATION)))
    blend = blend.times(varies)
    # Trees that see only what the others leave lose the splits that lead to a deep interaction.
    if evidence > CLEAR_VARIATION and (trees := fit_trees(task)):
        assert trees.out_of_fold is not None
        pair = blend.predicted(shape)[task.groups.of_cell], trees.out_of_fold[task.groups.of_cell]
        # Less one standard error, since the blend may know far more rows than the sample.
        lead, error = task.loss.lead(*pair)
        share = (lead - error) / task.loss.distance(*pair)
        blend = blend.mixed_with(_effects("trees", trees, task), share)
    return blend, evidence


def _share_of_rules(task: MemberTask, smooth: Floats, rules: Floats, lead: float) -> float:
    """By least squares on all rows, in which the rules' moment exceeds the other's by `lead`."""
    weight = task.target.weight * task.expansion
    difference = rules - smooth - np.average(rules - smooth, axis=0, weights=weight)
    size, overlap = (
        task.expansion @ np.vecdot(task.gradient_of(difference), other)
        for other in (difference, smooth)
    )
    prior = _PRECISION_OF_EVEN_WEIGHTS * task.sums.noise
    return float((lead - overlap + prior / 2) / (size + prior))
