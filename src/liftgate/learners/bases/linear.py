"""Ridge and logistic regression, and a support vector machine built on them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from liftgate.core.arrays import Features, Floats
from liftgate.core.groups import blocks
from liftgate.core.settings import Settings
from liftgate.learners.bases.encoding import choose_encoding, column_names, encode
from liftgate.learners.bases.task import Examples
from liftgate.models import Curve, Encoding, Linear, Predictor, Similarities, Sum
from liftgate.models.linear import logistic
from liftgate.models.model import rows_per_block
from liftgate.schema.features import Schema

_MOST_NEWTON_STEPS = 60


class _Penalised(Settings):
    # As in scikit-learn's LogisticRegression and Ridge; each is the other's inverse.
    C: float | None = Field(default=None, ge=1e-30)
    alpha: float | None = Field(default=None, ge=0, le=1e30)

    @model_validator(mode="after")
    def _refuse_both(self) -> Self:
        if self.C is not None and self.alpha is not None:
            raise ValueError("C and alpha both set the penalty. Keep one.")
        return self

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> Self:
        return cls.parse(params, "train.params")

    @property
    def penalty(self) -> float | None:
        return self.alpha if self.C is None else 1 / self.C


class LinearParams(_Penalised):
    # By default a stated penalty falls on raw units, as in scikit-learn, and a chosen one does not.
    standardise: bool | None = None
    max_iter: int = Field(default=_MOST_NEWTON_STEPS, ge=1)

    def fit(self, examples: Examples) -> Predictor:
        standardise = self.penalty is None if self.standardise is None else self.standardise
        encoding = choose_encoding(examples)
        units = np.ones(encoding.width)
        if not standardise:
            units[: len(encoding.scales)] = encoding.scales
        matrix = encode(encoding, examples.features)
        steps = self.max_iter if examples.probability else 0
        with _one_thread():
            slopes, intercept = _solve(matrix, examples, self.penalty, units**-2, steps)
        return Linear(encoding, slopes[None], np.array([intercept]), examples.probability)


class SvmParams(_Penalised):
    """A least-squares support vector machine. The hinge loss would estimate classes or medians,
    and an effect is a difference of means."""

    kernel: Literal["rbf", "linear"] = "rbf"
    gamma: float | None = Field(default=None, gt=0)
    n_components: int = Field(default=200, ge=1, le=2000)

    def fit(self, examples: Examples) -> Predictor:
        encoding = choose_encoding(examples)
        inputs: Predictor = encoding
        with _one_thread():
            rotation = np.eye(encoding.width)
            if self.kernel == "rbf":
                inputs, rotation = self._nystroem(encoding, examples.features)
            matrix = encode(inputs, examples.features)
            for block in blocks(len(matrix), rows_per_block(matrix.shape[1])):
                matrix[block] = matrix[block] @ rotation
            slopes, intercept = _solve(matrix, examples, self.penalty, np.ones(len(rotation)), 0)
            model = Linear(inputs, (rotation @ slopes)[None], np.array([intercept]))
        bounds = np.array([0.0, 1.0])
        return Curve(model, bounds, bounds) if examples.probability else model

    def _nystroem(self, encoding: Encoding, features: Features) -> tuple[Similarities, Floats]:
        """The kernel at a random few rows, and the rotation that makes ridge its machine."""
        chosen = features[: self.n_components]
        landmarks = encoding.predict(chosen)
        gamma = self.gamma or 0.5 / max(float(landmarks.var(axis=0).sum()), 1e-9)
        similarities = Similarities(encoding, landmarks, gamma)
        values, vectors = np.linalg.eigh(similarities.predict(chosen))
        return similarities, vectors / np.sqrt(np.maximum(values, 1e-4))


def coefficients(predictor: Predictor, schema: Schema) -> dict[str, float] | None:
    """A linear model's coefficients per raw unit, by name. None for any other model."""
    match predictor:
        case Linear(inputs=Encoding() as encoding):
            slopes = predictor.coefficients[0].copy()
            slopes[: len(encoding.scales)] /= encoding.scales
            return dict(zip(column_names(encoding, schema), slopes.tolist(), strict=True))
        case Sum():
            total: dict[str, float] = {}
            for part, weight in zip(predictor.parts, predictor.weights, strict=True):
                if (named := coefficients(part, schema)) is None:
                    return None
                for name, slope in named.items():
                    total[name] = total.get(name, 0.0) + slope * float(np.squeeze(weight))
            return total
    return None


@cache
def _thread_limit() -> Callable[[], Any]:
    from threadpoolctl import ThreadpoolController

    return partial(ThreadpoolController().limit, limits=1, user_api="blas")


def _one_thread() -> Any:
    """BLAS rounds differently on different numbers of threads, and policies must not."""
    return _thread_limit()()


def _solve(
    matrix: Features, examples: Examples, penalty: float | None, relative: Floats, steps: int
) -> tuple[Floats, float]:
    """Slopes and intercept of ridge regression or, given Newton `steps`, logistic regression."""
    mean, weight = examples.mean, examples.weight
    gram, gradient = _moments(matrix, weight, weight * (examples.target - mean))
    curvature = mean * (1 - mean) if steps else 1.0
    if penalty is None:
        penalty = curvature * _likeliest_penalty(gram, gradient, examples.noise)
    # The least penalty settles the columns that repeat each other, as a category's levels do.
    penalties = np.append(np.maximum(penalty * relative, 1e-11 * examples.people * curvature), 0)
    solution = _penalised_step(curvature * gram, penalties, gradient)
    if not steps:
        return solution[:-1], float(solution[-1] + mean)
    start = np.append(np.zeros(matrix.shape[1]), np.log(mean / (1 - mean)))
    solution = _newton(matrix, examples, penalties, start, solution, steps)
    return solution[:-1], float(solution[-1])


def _newton(
    matrix: Features, examples: Examples, penalties: Floats, at: Floats, step: Floats, steps: int
) -> Floats:
    weight, target = examples.weight, examples.target
    mean = examples.mean
    lowest = -examples.people * (mean * np.log(mean) + (1 - mean) * np.log1p(-mean))
    for _ in range(steps):
        tried = at + step
        parts = blocks(len(matrix), rows_per_block(matrix.shape[1]))
        log_odds = np.concatenate([matrix[block] @ tried[:-1] for block in parts]) + tried[-1]
        softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
        loss = weight @ (softplus - target * log_odds) + penalties @ tried**2 / 2
        if loss > lowest * (1 + 1e-12):
            step = step / 2
            continue
        at, lowest, chance = tried, loss, logistic(log_odds)
        curvature = weight * np.maximum(chance * (1 - chance), 1e-12)
        gram, gradient = _moments(matrix, curvature, weight * (target - chance))
        gradient -= penalties * at
        step = _penalised_step(gram, penalties, gradient)
        # The step is now a small part of a standard error, and what it leaves is far smaller.
        if step @ gradient < 1e-2:
            return at + step
    return at


def _penalised_step(gram: Floats, penalties: Floats, gradient: Floats) -> Floats:
    return np.asarray(np.linalg.solve(gram + np.diag(penalties), gradient), dtype=np.float64)


def _moments(matrix: Features, weight: Floats, residual: Floats) -> tuple[Floats, Floats]:
    """The weighted Gram matrix, and the products with `residual`, with an intercept last."""
    width = matrix.shape[1]
    gram, gradient = np.zeros((width + 1, width + 1)), np.zeros(width + 1)
    for block in blocks(len(matrix), rows_per_block(min(width, 64))):
        rows, root = matrix[block].astype(np.float64), np.sqrt(weight[block])
        gradient[:-1] += residual[block] @ rows
        gram[-1, :-1] += weight[block] @ rows
        rows *= root[:, None]
        gram[:-1, :-1] += rows.T @ rows
    gram[:-1, -1], gram[-1, -1], gradient[-1] = gram[-1, :-1], weight.sum(), residual.sum()
    return gram, gradient


def _likeliest_penalty(gram: Floats, gradient: Floats, noise: float) -> float:
    """The ridge penalty with the highest marginal likelihood. Pure noise gets a huge one."""
    people, sums = gram[-1, -1], gram[-1, :-1]
    values, vectors = np.linalg.eigh(gram[:-1, :-1] - np.outer(sums, sums) / people)
    values = np.maximum(values, 0)
    signal = (gradient[:-1] @ vectors) ** 2 / noise
    grid = np.geomspace(1.0, 30 * people, 60)[:, None]
    evidence = (signal / (values + grid) - np.log1p(values / grid)).sum(axis=1)
    return float(grid[np.argmax(evidence), 0])
