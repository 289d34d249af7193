"""`data.offers` for a new project, from the columns that say what each arm was made of."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from liftgate.core.errors import DataError
from liftgate.schema.inference import infer_columns
from liftgate.schema.labels import label_key, match_label, natural_order
from liftgate.schema.limits import require_few_arms
from liftgate.schema.rows import Rows, column_key
from liftgate.schema.settings import DataSettings
from liftgate.sources import Table


def catalogue_of(
    table: Table, data: DataSettings, columns: Sequence[str]
) -> dict[str, dict[str, float | str | None]]:
    """Each arm but control, with its value in each of `columns`."""
    keys = set(map(column_key, (*data.treatment_columns, *columns)))
    written: dict[str, dict[str, str]] = {}
    for rows in table.narrowed(lambda name: column_key(name) in keys).chunks():
        arm, arms = rows.column(data.treatment, "data.treatment", data.spelling).labels()
        require_few_arms(len(set(arms)), data.treatment)
        for name in columns:
            value, values = rows.column(name, "--offers", data.spelling).labels()
            for pair in np.unique(arm.astype(np.int64) * len(values) + value):
                label, own = arms[pair // len(values)], values[pair % len(values)]
                is_offer = match_label(data.control, [label]) is None
                if not is_offer or label_key(label) in data.words_for_no_arm:
                    continue
                known = next(
                    (each for each in written if label_key(each) == label_key(label)), label
                )
                if label_key(written.setdefault(known, {}).setdefault(name, own)) != label_key(own):
                    raise DataError(
                        f"The column {name!r} varies within an arm, so it is no attribute of the "
                        "offers. If it was randomized too, list it in --treatment, as in "
                        "--treatment channel,discount."
                    )
    arms = sorted(written, key=natural_order)
    attributes = {
        name: _doses_or_levels([written[a][name] for a in arms], data) for name in columns
    }
    return {arm: {name: attributes[name][n] for name in columns} for n, arm in enumerate(arms)}


def _doses_or_levels(labels: list[str], data: DataSettings) -> Sequence[float | str | None]:
    """Numbers if all are amounts, such as 10 or 10%, and else the labels."""
    rows = Rows(pa.table({"value": pa.array(labels, pa.string())}))
    try:
        parser = infer_columns([rows], {"value": "number"}, data.spelling)["value"].parser
        numbers = rows.column("value", "", data.spelling, parser).numbers()
    except DataError:
        return [label or None for label in labels]
    return [None if np.isnan(number) else float(number) for number in numbers]
