"""From rows to cells."""

from typing import Any

import numpy as np
import pandas as pd

from liftgate.experiment.audit import Audit
from liftgate.experiment.buckets import Buckets
from liftgate.experiment.cells import Cells
from liftgate.experiment.design import Design
from liftgate.experiment.labels import find_label
from liftgate.experiment.schema import Feature, Schema
from liftgate.experiment.settings import DataSettings


def tally_frame(frame: pd.DataFrame, data: DataSettings, buckets: Buckets | None) -> dict[str, Any]:
    """The fields of an `Experiment`, from a frame of clean values."""
    buckets = buckets or Buckets(data.seed, data.holdout)
    rows_read = len(frame)
    frame = frame.reset_index(drop=True).dropna(subset=data.treatment)
    labels = frame[data.treatment].astype("str")
    found = sorted(data.arms or labels.unique())
    arms = (found.pop(find_label(data.control, found, "data.control")), *found)
    frame = frame[labels.isin(arms)]
    schema = Schema(
        tuple(
            Feature(name, "number")
            if pd.api.types.is_numeric_dtype(frame[name])
            else Feature(name, "category", tuple(sorted(frame[name].dropna().astype(str).unique())))
            for name in data.features
        )
    )
    stratum, strata = pd.factorize(
        frame[data.strata] if data.strata else np.zeros(len(frame)), sort=True
    )
    person = data.cluster or data.id
    keys = pd.util.hash_array(frame[person].to_numpy()) if person else frame.index.to_numpy("u8")
    shares = np.ones(len(arms))
    if isinstance(data.shares, dict):
        shares = np.array([data.shares[arm] for arm in arms])
    probabilities = np.tile(shares / shares.sum(), (len(strata), 1))
    outcome = frame[data.outcome].to_numpy("float64")
    rows = Cells(
        features=schema.encode(frame).features,
        arm=pd.Index(arms).get_indexer(pd.Index(labels[frame.index])).astype(np.int16),
        stratum=stratum.astype(np.int32),
        design=stratum.astype(np.int32),
        bucket=buckets.deal(keys),
        count=np.ones(len(frame)),
        mean=np.nan_to_num(outcome),
        squares=np.zeros(len(frame)),
        unit=keys if person and frame[person].duplicated().any() else None,
        logged_propensity=frame[data.propensity].to_numpy("float64") if data.propensity else None,
    )
    lost = np.isnan(outcome)
    cells = rows.take(~lost).merged()
    design = Design(
        probabilities * (np.nan if data.propensity else 1),
        np.full(len(strata), data.shares == "observed" and not data.propensity),
    )
    return {
        "settings": data,
        "schema": schema,
        "arms": arms,
        "strata": tuple(map(str, strata)),
        "design": design.fitted_to(cells),
        "buckets": buckets,
        "binary": bool(np.isin(outcome[~lost], (0, 1)).all()),
        "cells": cells,
        "lost": rows.take(lost).merged() if lost.any() else None,
        "audit": Audit(rows_read=rows_read, rows_without_arm=rows_read - len(labels)),
    }
