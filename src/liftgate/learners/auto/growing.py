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

Column = NDArray[np.float32]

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
    """Outputs to learn. They are learned without the held-out rows, if any, and checked on them."""

    codes: Codes
    # Each output's label, and the most rounds to spend on it.
    outputs: dict[int, tuple[Column, int]]
    weight: Column
    categorical: list[int]
    settings: dict[str, Any]
    patience: int

    @property
    def working_bytes(self) -> int:
        """What `grow` needs: LightGBM takes codes as floats, bins them, and keeps gradients."""
        return 7 * self.codes.size + (46 + 4 * len(self.outputs)) * len(self.codes)

    def grow(self, held_out: slice) -> dict[int, Grown]:
        import lightgbm

        settings = {**self.settings, "seed": held_out.start}
        codes, weight = (
            np.delete(column, held_out, axis=0) for column in (self.codes, self.weight)
        )
        # Binning can take longer than boosting, so all outputs share it.
        training = lightgbm.Dataset(
            codes, weight=weight, categorical_feature=self.categorical, params=settings
        )
        weight = self.weight[held_out]
        checked = training.create_valid(self.codes[held_out], weight=weight, params=settings)
        people, grown = weight.sum(dtype=np.float64), {}
        for output, (label, rounds) in self.outputs.items():
            training.set_label(np.delete(label, held_out))
            gains = [0.0]
            if held_out == NO_ROWS:
                booster = lightgbm.train(settings, training, rounds)
            else:
                booster = lightgbm.Booster(settings, training)
                booster.add_valid(checked.set_label(label[held_out]), "held out")
                start = self._loss(label, held_out, 0.0)
                while self._is_improving(gains, rounds) and not booster.update():
                    gains.append(start - people * booster.eval_valid()[0][2])
            grown[output] = Grown(booster.model_to_string(), gains)
            # Its gradients and scores would otherwise last while the next one's are made.
            del booster
        return grown

    def grow_across(self, client: "Client", held_out: slice) -> dict[int, Grown]:
        """Each worker holds a share of the rows, and they add up their histograms."""
        return {
            output: self._grow_one_across(client, held_out, label, rounds)
            for output, (label, rounds) in self.outputs.items()
        }

    def _grow_one_across(
        self, client: "Client", held_out: slice, label: Column, rounds: int
    ) -> Grown:
        from lightgbm.dask import DaskLGBMRegressor

        # LightGBM's Dask interface takes the threads from the workers, and cannot stop early.
        settings = {name: value for name, value in self.settings.items() if name != "num_threads"}
        regressor = DaskLGBMRegressor(
            client=client, n_estimators=rounds, seed=held_out.start, **settings
        )
        codes, dealt, weight = self._scatter(client, held_out, label)
        with warnings.catch_warnings():
            # It warns of its own default.
            warnings.filterwarnings("ignore", "Parameter n_jobs will be ignored")
            regressor.fit(codes, dealt, sample_weight=weight, categorical_feature=self.categorical)
        booster, checked = regressor.booster_, self.codes[held_out].astype(np.float32)
        start, gains, predicted = self._loss(label, held_out, 0.0), [0.0], np.zeros(len(checked))
        trees = booster.current_iteration() if len(checked) else 0
        while self._is_improving(gains, rounds) and len(gains) <= trees:
            predicted += booster.predict(checked, start_iteration=len(gains) - 1, num_iteration=1)
            gains.append(start - self._loss(label, held_out, predicted))
        return Grown(booster.model_to_string(), gains)

    def _scatter(self, client: "Client", held_out: slice, label: Column) -> list[Any]:
        """The training rows as Dask arrays, dealt evenly among the workers."""
        import dask.array

        addresses = sorted(client.nthreads())  # type: ignore[no-untyped-call]
        training = np.delete(np.arange(len(self.codes)), held_out)
        each = -(-len(training) // (_PARTITION_ROWS * len(addresses)))
        partitions = []
        for rows, address in zip(np.array_split(training, each * len(addresses)), cycle(addresses)):
            parts = [column[rows] for column in (self.codes, label, self.weight)]
            futures = client.scatter(parts, workers=[address], hash=False)  # type: ignore[no-untyped-call]
            partitions.append(
                [
                    dask.array.from_delayed(future, part.shape, part.dtype)  # type: ignore[no-untyped-call]
                    for future, part in zip(futures, parts, strict=True)
                ]
            )
        return [dask.array.concatenate(column) for column in zip(*partitions, strict=True)]  # type: ignore[no-untyped-call]

    def _is_improving(self, gains: list[float], rounds: int) -> bool:
        return len(gains) <= min(rounds, int(np.argmax(gains)) + self.patience)

    def _loss(self, label: Column, rows: slice, predicted: Floats | float) -> float:
        return float(self.weight[rows] @ (label[rows].astype(np.float64) - predicted) ** 2)
