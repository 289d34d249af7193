"""Methods side by side: nested cross-validation, learning curves and paired leads."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import permutations, product
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from liftgate.compression.buckets import USUAL_HOLDOUT, Buckets
from liftgate.core.errors import NotEstimableError, SettingsError
from liftgate.core.estimate import Estimate
from liftgate.core.progress import track
from liftgate.core.settings import Settings
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.decision import Economics, PolicySettings
from liftgate.estimation.contrast import contrast, over_control
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.intervals import Contrast
from liftgate.experiment import CompressedLog
from liftgate.learners import fit_policy
from liftgate.learners.settings import TrainSettings
from liftgate.schema.settings import DataSettings

# Each size costs a fit of every method in every fold.
_MOST_SIZES = 4
_SMALLEST_SIZE = 1_000


class CompareSettings(Settings):
    """The `compare:` section."""

    methods: tuple[str | dict[str, Any], ...] = Field(
        default=("two_model", "dr_learner", "policy_tree"), min_length=1
    )
    folds: int = Field(default=5, ge=3, le=20)
    # Up to 1, a share of the training rows; above 1, a number of rows.
    sizes: tuple[Annotated[float, Field(gt=0)], ...] | None = Field(default=None, max_length=20)

    def contenders(self, train: TrainSettings) -> dict[str, TrainSettings]:
        """Settings by label. A bare name takes `train.base`, or all of `train` if it is the same
        method; a mapping takes the keys of `train:` and an optional `name`. The project's own
        settings and the best single arm are always among them."""
        contenders = {}
        for entry in self.methods:
            if isinstance(entry, str):
                keys: dict[str, Any] = {"method": entry, "base": train.base}
                keys = train.model_dump() if entry == train.method else keys
            else:
                keys = dict(entry)
            name = keys.pop("name", None)
            settings = TrainSettings.parse(keys, "compare.methods")
            if (label := str(name or settings.method)) in contenders:
                raise SettingsError(f"compare.methods lists {label!r} twice. Give each a `name`.")
            contenders[label] = settings
        if train not in contenders.values():
            contenders["train" if train.method in contenders else train.method] = train
        contenders.setdefault("best_arm", TrainSettings(method="best_arm"))
        return contenders

    def buckets(self, data: DataSettings, rows: int) -> Buckets:
        """Buckets for an experiment of `rows` rows, with one nested sample per training size."""
        full = rows * (1 - (data.holdout or 0)) * (1 - 1 / self.folds)
        if self.sizes is None:
            smallest = min(_SMALLEST_SIZE / full, 1.0)
            steps = int(np.clip(1 - np.log2(smallest), 1, _MOST_SIZES))
            shares = np.geomspace(1, smallest, steps).tolist()
        else:
            shares = [min(size / full, 1.0) if size > 1 else size for size in self.sizes]
        samples = tuple(sorted({1.0, *shares}, reverse=True))
        return Buckets(data.seed, data.holdout or USUAL_HOLDOUT, self.folds, samples)


@dataclass(frozen=True)
class LearningPoint:
    label: str
    method: str
    train_rows: int
    # Net gain per person over control, and as a percentage of what control earns.
    gain: Estimate | None
    lift_percent: Estimate | None
    not_estimable: str | None = None
    # At the largest size: 1 for the best, and for the others its paired gain over them.
    rank: int | None = None
    lead: Estimate | None = None


@dataclass(frozen=True)
class _Fold:
    rows: int
    # What control earns per person, before its cost.
    control_earns: float
    train_rows: list[int]
    # By label and sample: the gain on this fold, or why there is none.
    gains: dict[tuple[str, int], Contrast | str]
    # At the largest size, the first label's gain over the second.
    leads: dict[tuple[str, str], Contrast]


def compare(
    training: CompressedLog,
    contenders: Mapping[str, TrainSettings],
    policy: PolicySettings,
    workers: Workers = THIS_PROCESS,
) -> list[LearningPoint]:
    """Each fold is judged whole by policies trained, and tuned, on a sample of the other folds."""
    buckets = training.buckets
    run = partial(_run_fold, training, contenders, policy)
    folds = list(track(workers.map(run, range(buckets.folds)), "Folds compared", buckets.folds))
    control = abs(sum(fold.rows * fold.control_earns for fold in folds) / training.rows)

    def combined(gains: list[Contrast]) -> Estimate:
        """The error is that of the test rows, or the folds' spread if that is larger: on huge logs
        the test rows are exact, and what varies is the policy that a sample yields."""
        mean = Contrast.average(gains, [fold.rows for fold in folds])
        spread = float(np.std([gain.value for gain in gains], ddof=1) / np.sqrt(len(gains)))
        return replace(mean, standard_error=max(mean.standard_error, spread)).estimate()

    points, largest = {}, {}
    for label, sample in product(contenders, reversed(range(len(buckets.samples)))):
        rows = round(float(np.mean([fold.train_rows[sample] for fold in folds])))
        point = partial(LearningPoint, label, contenders[label].method, rows)
        results = [fold.gains[label, sample] for fold in folds]
        if reasons := [result for result in results if isinstance(result, str)]:
            points[label, sample] = point(None, None, reasons[0])
            continue
        gain = combined([result for result in results if isinstance(result, Contrast)])
        lift = Estimate(*(100 * part / control for part in astuple(gain))) if control else None
        points[label, sample] = point(gain, lift)
        if sample == 0:
            largest[label] = gain.value
    order = sorted(largest, key=lambda label: -largest[label])
    for rank, label in enumerate(order, start=1):
        lead = combined([fold.leads[order[0], label] for fold in folds]) if rank > 1 else None
        points[label, 0] = replace(points[label, 0], rank=rank, lead=lead)
    return list(points.values())


def _run_fold(
    training: CompressedLog,
    contenders: Mapping[str, TrainSettings],
    policy: PolicySettings,
    fold: int,
) -> _Fold:
    test = training.filter(training.fold == fold)
    test = replace(test, cells=replace(test.cells, bucket=0 * test.cells.bucket).merged())
    dr_scores = DoublyRobustScores.doubly_robust(test)
    prices = Economics.of(policy, test.arms).prices(test)
    gains: dict[tuple[str, int], Contrast | str] = {}
    train_rows, largest = [], {}
    for sample in range(len(training.buckets.samples)):
        inside = training.buckets.in_sample(training.cells.bucket, sample)
        fitting = training.filter(inside & (training.fold != fold))
        train_rows.append(fitting.rows)
        for label, settings in contenders.items():
            try:
                shares = fit_policy(fitting, settings, policy, THIS_PROCESS).allocate(test).shares
                gains[label, sample] = contrast(dr_scores, over_control(shares), prices)
                if sample == 0:
                    largest[label] = shares
            except NotEstimableError as error:
                gains[label, sample] = str(error)
    leads = {
        (first, second): contrast(dr_scores, largest[first] - largest[second], prices)
        for first, second in permutations(largest, 2)
    }
    control_for_all = np.eye(len(test.arms))[0] * prices.worth
    return _Fold(test.rows, dr_scores.estimate(control_for_all).value, train_rows, gains, leads)
