"""Amounts and dates that would otherwise become categories of hundreds of levels."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from liftgate import Experiment
from liftgate.core.errors import DataError
from liftgate.experiment.reading import read_experiment
from liftgate.schema.settings import DataSettings

ROLES = {"treatment": "arm", "control": "a", "outcome": "y"}
SIZES = np.arange(1, 61)


def read(values):
    frame = pd.DataFrame({"arm": ["a", "b"] * 30, "y": 0, "v": values})
    return Experiment.from_frame(frame, **ROLES, features=["v"]).schema.encode(frame).features[:, 0]


@pytest.mark.parametrize("form", ["KES {}", "S/ {}", "{},-", "{}°C", "{} m²", "{} km/h"])
def test_amounts(form):
    assert (read([form.format(size) for size in SIZES]) == SIZES).all()


@pytest.mark.parametrize("forms", [("${}k", "${}k"), ("{}", "{}.5K")])
def test_abbreviated_thousands_are_refused(forms):
    with pytest.raises(DataError, match="unit"):
        read([forms[size % 2].format(size) for size in SIZES])


@pytest.mark.parametrize("form", ["%d. %m. %Y", "%Y. %m. %d.", "%d-%b-%y %I.%M.%S.000000 %p"])
def test_dates(form):
    assert (read(pd.to_datetime(19_000 + SIZES, unit="D").strftime(form)) == 19_000 + SIZES).all()


def test_a_survey_codes_yes_as_1_and_no_as_2(tmp_path):
    frame = pd.DataFrame({"arm": ["a", "b"] * 4, "y": [1, 1, 2, 2, 2, 2, 2, 2]})
    path = tmp_path / "survey.sav"
    pyreadstat.write_sav(frame, path, variable_value_labels={"y": {1: "Yes", 2: "No"}})
    cells = read_experiment(path, DataSettings(**ROLES)).cells
    assert cells.count @ cells.mean == 2
