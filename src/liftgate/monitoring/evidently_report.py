"""Evidently's measure of one column's drift, and its report on a batch.

Its report draws whatever it is given, so callers give it nothing that could single a person out.
"""

from typing import Any

import pandas as pd
from numpy.typing import NDArray

from liftgate.core.storage import Json


def value_drift(
    name: str, reference: NDArray[Any], batch: NDArray[Any], method: str, threshold: float
) -> tuple[float, list[Json]]:
    """The drift score, and the widgets that show it. The method is always named, since
    Evidently's default depends on the sample's size."""
    from evidently import DataDefinition, Dataset, Report
    from evidently.metrics import ValueDrift

    column = as_text(name)
    kind = "numerical_columns" if reference.dtype.kind == "f" else "categorical_columns"
    current, earlier = (
        Dataset.from_pandas(pd.DataFrame({column: values}), DataDefinition(**{kind: [column]}))
        for values in (batch, reference)
    )
    run = Report([ValueDrift(column=column, method=method, threshold=threshold)]).run(
        current, earlier
    )
    widgets = run.dump_dict()["widgets"]
    for widget in widgets:
        # The last tab has the two distributions. The other plots a small batch row by row.
        del widget["tabs"][:-1]
    return float(run.dict()["metrics"][0]["value"]), widgets


def as_text(text: str) -> str:
    """Evidently writes its figures into a script as they are, so no tag may open in them. It
    would show an entity such as &lt; literally, hence the look-alike sign."""
    return text.replace("<", "\N{FULLWIDTH LESS-THAN SIGN}")
