"""LightGBM on one fold: in one process, or spread over a Dask cluster's workers."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from liftgate.arrays import Floats
from liftgate.models import Booster
from liftgate.models.binned import Codes

if TYPE_CHECKING:
    from distributed import Client
    from lightgbm import Dataset

Column = NDArray[np.float32]

NO_ROWS = slice(0, 0)
_PARTITION_ROWS = 250_000
# LightGBM copies what it bins as floats, so from here on each fold bins its own rows.
_MANY_ROWS = 500_000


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
class Rows:
    """What all outputs and folds share. Binning takes LightGBM longer than boosting does."""

    codes: Codes
    weight: Column
    categorical: list[int]
    settings: dict[str, Any]

    def __getstate__(self) -> dict[str, Any]:
        # Dask passes this from worker to worker, and would retry for ever on LightGBM's pointer.
        return {name: value for name, value in vars(self).items() if name != "_binned"}

    def split(self, held_out: slice) -> tuple["Dataset", "Dataset | None"]:
        """The rows to learn from, and those to check on, if any."""
        if len(self.codes) >= _MANY_ROWS and held_out != NO_ROWS:
            training = self._bin(
                np.delete(self.codes, held_out, 0), np.delete(self.weight, held_out)
            )
            return training, self._bin(self.codes[held_out], self.weight[held_out], training)
        every = np.arange(len(self.codes))
        training = self._binned.subset(np.delete(every, held_out).tolist()).construct()
        if held_out == NO_ROWS:
            return training, None
        return training, self._binned.subset(every[held_out].tolist()).construct()

    @cached_property
    def _binned(self) -> "Dataset":
        return self._bin(self.codes, self.weight)

    def _bin(self, codes: Codes, weight: Column, like: "Dataset | None" = None) -> "Dataset":
        import lightgbm

        return lightgbm.Dataset(
            codes,
            reference=like,
            weight=weight,
            categorical_feature=self.categorical,
            params=self.settings,
        ).construct()


@dataclass(frozen=True, eq=False)
class Lesson:
    """Outputs to learn. They are learned without the held-out rows, if any, and checked on them."""

    rows: Rows
    # Each output's label, and the most rounds to spend on it.
    outputs: dict[int, tuple[Column, int]]
    patience: int

    @property
    def working_bytes(self) -> int:
        """What `grow` needs: LightGBM takes codes as floats, bins them, and keeps gradients."""
        return 7 * self.rows.codes.size + (46 + 4 * len(self.outputs)) * len(self.rows.codes)

    def grow(self, held_out: slice) -> dict[int, Grown]:
        import lightgbm

        settings = self.rows.settings
        training, checked = self.rows.split(held_out)
        people, grown = self.rows.weight[held_out].sum(dtype=np.float64), {}
        for output, (label, rounds) in self.outputs.items():
            training.set_label(np.delete(label, held_out))
            gains = [0.0]
            if checked is None:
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
        settings = {
            name: value for name, value in self.rows.settings.items() if name != "num_threads"
        }
        regressor = DaskLGBMRegressor(
            client=client, n_estimators=rounds, seed=held_out.start, **settings
        )
        codes, dealt, weight = self._scatter(client, held_out, label)
        with warnings.catch_warnings():
            # It warns of its own default.
            warnings.filterwarnings("ignore", "Parameter n_jobs will be ignored")
            regressor.fit(
                codes, dealt, sample_weight=weight, categorical_feature=self.rows.categorical
            )
        booster, checked = regressor.booster_, self.rows.codes[held_out].astype(np.float32)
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
        training = np.delete(np.arange(len(self.rows.codes)), held_out)
        each = -(-len(training) // (_PARTITION_ROWS * len(addresses)))
        partitions = []
        for rows, address in zip(np.array_split(training, each * len(addresses)), cycle(addresses)):
            parts = [column[rows] for column in (self.rows.codes, label, self.rows.weight)]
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
        return float(self.rows.weight[rows] @ (label[rows].astype(np.float64) - predicted) ** 2)
