"""LightGBM on one fold: in one process, or spread over a Dask cluster's workers."""

import warnings
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from liftgate.arrays import Floats
from liftgate.models import Booster
from liftgate.models.binned import Codes

if TYPE_CHECKING:
    from distributed import Client

NO_ROWS = slice(0, 0)
_PARTITION_ROWS = 250_000


@dataclass(frozen=True, eq=False)
class Grown:
    text: str
    # The held-out loss that each number of rounds saves, from none up.
    gains: list[float]

    def first(self, rounds: int) -> Booster:
        import lightgbm

        booster = lightgbm.Booster(model_str=self.text)
        booster.best_iteration = rounds
        return Booster.of(booster)


@dataclass(frozen=True, eq=False)
class Lesson:
    """One output to learn. It is learned without the held-out rows, if any, and checked on them."""

    codes: Codes
    label: NDArray[np.float32]
    weight: NDArray[np.float32]
    categorical: list[int]
    settings: dict[str, Any]
    rounds: int
    patience: int

    @property
    def working_bytes(self) -> int:
        """What `grow` needs: LightGBM takes codes as floats, bins them, and keeps gradients."""
        return 7 * self.codes.size + 50 * len(self.codes)

    def grow(self, held_out: slice) -> Grown:
        import lightgbm

        settings = {**self.settings, "seed": held_out.start}
        columns = (self.codes, self.label, self.weight)
        codes, label, weight = (np.delete(column, held_out, axis=0) for column in columns)
        training = lightgbm.Dataset(
            codes, label, weight=weight, categorical_feature=self.categorical, params=settings
        )
        if held_out == NO_ROWS:
            return Grown(lightgbm.train(settings, training, self.rounds).model_to_string(), [0.0])
        booster = lightgbm.Booster(settings, training)
        codes, label, weight = (column[held_out] for column in columns)
        booster.add_valid(training.create_valid(codes, label, weight, params=settings), "held out")
        start, gains = self._loss(held_out, 0.0), [0.0]
        people = weight.sum(dtype=np.float64)
        while self._is_improving(gains) and not booster.update():
            gains.append(start - people * booster.eval_valid()[0][2])
        return Grown(booster.model_to_string(), gains)

    def grow_across(self, client: "Client", held_out: slice) -> Grown:
        """Each worker holds a share of the rows, and they add up their histograms."""
        from lightgbm.dask import DaskLGBMRegressor

        # LightGBM's Dask interface takes the threads from the workers, and cannot stop early.
        settings = {name: value for name, value in self.settings.items() if name != "num_threads"}
        regressor = DaskLGBMRegressor(
            client=client, n_estimators=self.rounds, seed=held_out.start, **settings
        )
        codes, label, weight = self._scatter(client, held_out)
        with warnings.catch_warnings():
            # It warns of its own default.
            warnings.filterwarnings("ignore", "Parameter n_jobs will be ignored")
            regressor.fit(codes, label, sample_weight=weight, categorical_feature=self.categorical)
        booster, checked = regressor.booster_, self.codes[held_out].astype(np.float32)
        start, gains, predicted = self._loss(held_out, 0.0), [0.0], np.zeros(len(checked))
        trees = booster.current_iteration() if len(checked) else 0
        while self._is_improving(gains) and len(gains) <= trees:
            predicted += booster.predict(checked, start_iteration=len(gains) - 1, num_iteration=1)
            gains.append(start - self._loss(held_out, predicted))
        return Grown(booster.model_to_string(), gains)

    def _scatter(self, client: "Client", held_out: slice) -> list[Any]:
        """The training rows as Dask arrays, dealt evenly among the workers."""
        import dask.array

        addresses = sorted(client.nthreads())  # type: ignore[no-untyped-call]
        training = np.delete(np.arange(len(self.codes)), held_out)
        each = -(-len(training) // (_PARTITION_ROWS * len(addresses)))
        partitions = []
        for rows, address in zip(np.array_split(training, each * len(addresses)), cycle(addresses)):
            parts = [column[rows] for column in (self.codes, self.label, self.weight)]
            futures = client.scatter(parts, workers=[address], hash=False)  # type: ignore[no-untyped-call]
            partitions.append(
                [
                    dask.array.from_delayed(future, part.shape, part.dtype)  # type: ignore[no-untyped-call]
                    for future, part in zip(futures, parts, strict=True)
                ]
            )
        return [dask.array.concatenate(column) for column in zip(*partitions, strict=True)]  # type: ignore[no-untyped-call]

    def _is_improving(self, gains: list[float]) -> bool:
        return len(gains) <= min(self.rounds, int(np.argmax(gains)) + self.patience)

    def _loss(self, rows: slice, predicted: Floats | float) -> float:
        return float(self.weight[rows] @ (self.label[rows].astype(np.float64) - predicted) ** 2)
