"""The members, and the order in which they learn how the contrasts between arms vary."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from liftgate.core.arrays import Floats
from liftgate.core.progress import track
from liftgate.learners.auto.groups import predict_rows
from liftgate.learners.auto.rules import fit_rules
from liftgate.learners.auto.segments import fit_segments
from liftgate.learners.auto.smooth import fit_clear_terms, fit_smooth
from liftgate.learners.auto.task import Fit, MemberTask
from liftgate.learners.auto.trees import effect_trees, fit_trees
from liftgate.models import Predictor
from liftgate.models.linear import logistic

# A model of what is left of the task, or None. If sceptical, it needs clear evidence.
Member = Callable[[MemberTask, bool], Fit | None]

MEMBERS: dict[str, Member] = {
    "smooth": lambda t, s: fit_clear_terms(t) if s else fit_smooth(t),
    "rules": fit_rules,
    "segments": fit_segments,
    "trees": fit_trees,
}
# How firmly the first two members are held to equal weights. Few experiments can tell them apart,
# and weights that follow the data freely do worse.
_PRECISION_OF_EVEN_WEIGHTS = 50.0
# High, because Bayes factors for several effects count heavily against one faint effect.
_PRIOR_LOG_ODDS_OF_VARIATION = 5.0
# The log Bayes factor below which trees have no chance against the first two.
_CLEAR_VARIATION = 30.0
_LEAST_WEIGHT = 0.01
FIRST = ("smooth", "rules")


@dataclass(frozen=True, eq=False)
class Contribution:
    member: str
    model: Predictor
    # Groups × outputs, before the weight.
    predicted: Floats
    weight: float = 1.0

    @classmethod
    def of(cls, member: str, fit: Fit, task: MemberTask) -> "Contribution":
        return cls(member, fit.model, predict_rows(fit.model, task.groups.codes))

    def times(self, factor: float) -> "Contribution":
        return Contribution(self.member, self.model, self.predicted, self.weight * factor)


def fit_members(task: MemberTask, sceptical: bool) -> list[Contribution]:
    """A blend of the first members, and then what each member clearly finds in what is left.

    If `sceptical`, there is no such blend.
    """
    task = replace(task, grower=effect_trees(task))
    found = [] if sceptical else [one for one in _blend(task) if one.weight >= _LEAST_WEIGHT]
    if found:
        task = task.after(np.sum([one.weight * one.predicted for one in found], axis=0))
    for name, member in track(MEMBERS.items(), "Members", len(MEMBERS)):
        if fit := member(task, True):
            found.append(Contribution.of(name, fit, task))
            task = task.after(found[-1].predicted)
    return found


def _blend(task: MemberTask) -> list[Contribution]:
    fits = {name: fit for name in FIRST if (fit := MEMBERS[name](task, False))}
    blend = [Contribution.of(name, fit, task) for name, fit in fits.items()]
    if len(blend) == 2:
        lead = fits["rules"].moment - fits["smooth"].moment
        share = _share_of_second(task, blend[0].predicted, blend[1].predicted, lead)
        blend = [blend[0].times(1 - share), blend[1].times(share)]
    evidence = max((fit.evidence for fit in fits.values()), default=0.0)
    varies = float(logistic(np.array(evidence + _PRIOR_LOG_ODDS_OF_VARIATION)))
    blend = [one.times(varies) for one in blend]
    # Trees that see only what the others leave lose the splits that lead to a deep interaction.
    trees = MEMBERS["trees"](task, False) if evidence > _CLEAR_VARIATION else None
    if trees is None or trees.out_of_fold is None:
        return blend
    blended = np.sum([one.weight * one.predicted for one in blend], axis=0)
    share = _share_of_trees(task, blended, trees.out_of_fold)
    kept = [one.times(1 - share) for one in blend]
    return [*kept, Contribution.of("trees", trees, task).times(share)] if share else kept


def _share_of_second(task: MemberTask, first: Floats, second: Floats, lead: float) -> float:
    """By least squares on all rows, in which the second's moment exceeds the first's by `lead`."""
    weight = task.target.weight * task.expansion
    difference = _centred(second - first, weight)
    size, overlap = (weight @ (difference * other).sum(axis=1) for other in (difference, first))
    prior = _PRECISION_OF_EVEN_WEIGHTS * task.sums.noise
    return float(np.clip((lead - overlap + prior / 2) / (size + prior), 0, 1))


def _share_of_trees(task: MemberTask, blended: Floats, out_of_fold: Floats) -> float:
    """By least squares on the sample, less one standard error: the blend may know far more rows."""
    left = task.groups.pooled(task.loss.minus(blended[task.groups.of_cell]).target())
    difference = _centred(out_of_fold - blended, left.weight)
    size = left.weight @ (difference**2).sum(axis=1)
    moment = (difference * left.total).sum() - np.sqrt(size * task.sums.noise)
    return float(np.clip(moment / size, 0, 1))


def _centred(values: Floats, weight: Floats) -> Floats:
    centred: Floats = values - np.average(values, axis=0, weights=weight)
    return centred
