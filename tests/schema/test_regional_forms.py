"""Amounts and dates that would otherwise become categories of hundreds of levels."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from liftgate.core.errors import DataError
from liftgate.experiment import CompressedLog
from liftgate.experiment.reading import read_experiment
from liftgate.schema.settings import DataSettings

ROLES = {"treatment": "arm", "control": "a", "outcome": "y"}
SIZES = np.arange(1, 61)


def read(values, **data):
    frame = pd.DataFrame({"arm": ["a", "b"] * 30, "y": 0, "v": values})
    return (
        CompressedLog.from_frame(frame, **ROLES, features=["v"], **data)
        .schema.encode(frame)
        .features[:, 0]
    )


@pytest.mark.parametrize(
    "form", ["R {}", '="{}"', "KES {}", "S/ {}", "{},-", "{}°C", "{} m²", "{} km/h"]
)
def test_amounts(form):
    assert (read([form.format(size) for size in SIZES]) == SIZES).all()


@pytest.mark.parametrize("forms", [("${}k", "${}k"), ("{}", "{}.5K")])
def test_abbreviated_thousands_are_refused(forms):
    with pytest.raises(DataError, match="unit"):
        read([forms[size % 2].format(size) for size in SIZES])


@pytest.mark.parametrize(
    "form", ["%-d.%-m.%y", "%d. %m. %Y", "%Y. %m. %d.", "%d-%b-%y %I.%M.%S.000000 %p"]
)
def test_dates(form):
    assert (read(pd.to_datetime(19_000 + SIZES, unit="D").strftime(form)) == 19_000 + SIZES).all()


@pytest.mark.parametrize("form", ["%b %Y", "%B %Y", "%Y-%m", "%m/%Y", "%m.%Y", "%-m.%Y", "%YM%m"])
def test_months(form):
    months = pd.date_range("2019-01-01", periods=60, freq="MS")
    assert (read(months.strftime(form)) == (months - pd.Timestamp(0)).days).all()


@pytest.mark.parametrize(
    "form", ["Q 1{}", "{}0/=", "2022-W{}", "{}:30", "Oct-{:02}", "R{}.50", "{} years old"]
)
def test_digits_in_an_unknown_form_are_refused_until_they_are_declared_labels(form):
    values = [form.format(size) for size in SIZES]
    with pytest.raises(DataError, match=r"'v': .* mostly digits.* data.categorical"):
        read(values)
    assert len(set(read(values, categorical=["v"]))) == 60


@pytest.mark.parametrize("form", ["s{:04}", "r{}", "MAR{:03}", "store_{}", "SKU 100{}", "1.{}.2"])
def test_identifiers_and_a_few_versions_are_labels(form):
    sizes = SIZES % 12 if "." in form else SIZES
    assert set(read([form.format(size) for size in sizes])) == set(range(len(set(sizes))))


@pytest.mark.parametrize("letter", "RNK")
def test_amounts_after_a_letter_are_refused_and_padded_codes_are_not(letter):
    with pytest.raises(DataError, match="mostly digits"):
        read([f"{letter}{size**2}" for size in SIZES])
    assert len(set(read([f"{letter}{size**2:04}" for size in SIZES]))) == 60
    assert len(set(read([f"{letter}{1000 + size**2}" for size in SIZES]))) == 60


@pytest.mark.parametrize("form", ["%b-%y", "%b %y", "%y-%b", "%b%y"])
def test_months_with_a_short_year_are_refused(form):
    months = pd.date_range("2022-01-01", periods=30, freq="MS").repeat(2)
    with pytest.raises(DataError, match="mostly digits"):
        read(months.strftime(form))


def test_few_months_with_a_point_are_dates_and_longitudes_are_not():
    assert set(read(["01.1970", "02.1970"] * 30)) == {0, 31}
    assert read([f"10.{1970 + size}" for size in SIZES]).max() < 11


@pytest.mark.parametrize("months", [["05.1970"], ["12.1970", "01.1971"]])
def test_months_with_a_point_are_dates_however_the_rows_are_sorted(months):
    frame = pd.DataFrame({"v": np.repeat(months, 1200), "y": 0})
    frame["arm"] = np.resize(["a", "b"], len(frame))
    assert (
        CompressedLog.from_frame(frame, **ROLES, features=["v"]).schema.features[0].kind == "date"
    )


def test_a_comma_in_one_column_decides_for_another_only_between_semicolons(tmp_path):
    frame, path = pd.DataFrame({"arm": ["a", "b"], "tags": "3,5", "y": "1.125"}), tmp_path / "x.txt"

    def outcome(separator, **data):
        frame.to_csv(path, sep=separator, index=False)
        return read_experiment(path, DataSettings(**ROLES, **data)).outcome_mean

    assert outcome(";") == 1125
    with pytest.raises(DataError, match=r"'y', row 1: .* Set data.decimal"):
        outcome("\t")
    assert (outcome("\t", decimal="."), outcome("\t", decimal=",")) == (1.125, 1125)


def test_an_outcome_of_two_words_is_not_called_missing():
    frame = pd.DataFrame({"arm": ["a", "b"] * 3, "y": list("NVVNNN")})
    with pytest.raises(DataError, match=r"two words\. Write them as 1 and 0\.$"):
        CompressedLog.from_frame(frame, **ROLES)


def test_a_survey_codes_yes_as_1_and_no_as_2(tmp_path):
    frame = pd.DataFrame({"arm": ["a", "b"] * 4, "y": [1, 1, 2, 2, 2, 2, 2, 2]})
    path = tmp_path / "survey.sav"
    pyreadstat.write_sav(frame, path, variable_value_labels={"y": {1: "Yes", 2: "No"}})
    cells = read_experiment(path, DataSettings(**ROLES)).cells
    assert cells.count @ cells.mean == 2
