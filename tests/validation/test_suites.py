"""The user's own suite, against Great Expectations itself, and the saved forms of ours."""

import json
from datetime import date

import great_expectations as gx
import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
import pytest
from great_expectations.core import expectationSuiteValidationResultSchema

from liftgate import validate
from liftgate.core.errors import DataError, SettingsError
from liftgate.experiment import CompressedLog
from liftgate.sources import open_table
from tests.validation.helpers import check, failed, trial, validated

MARKER = "zq7-marker@example.org"
ROLES = {"treatment": "arm", "control": "a", "outcome": "y", "features": ["age", "tier"]}


@pytest.fixture(scope="module")
def log():
    frame = trial(1000, visits=lambda f: f.index % 7, order=lambda f: f.index % 999)
    frame["email"] = [f"p{number}@shop.test" for number in frame.index]
    frame["joined"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.index % 90, unit="D")
    frame["member"] = frame.noise > 0
    frame["agreed"] = np.where(frame.member, "yes", "no")
    frame["day"] = frame.joined.dt.date
    frame.loc[999, ["email", "visits"]] = MARKER, 987_654_321
    frame.loc[:29, "noise"] = np.nan
    return frame


def suite_of(*expectations):
    return {
        "name": "crm",
        "expectations": [each.configuration.to_json_dict() for each in expectations],
    }


def every_kind():
    young = gxe.row_conditions.Column("age") < 0
    agreed = gxe.row_conditions.Column("agreed") == "yes"
    return [
        gxe.ExpectColumnValuesToBeBetween(column="visits", max_value=6),
        gxe.ExpectColumnValuesToBeBetween(column="visits", max_value=6, mostly=0.999),
        gxe.ExpectColumnValuesToBeBetween(column="visits", max_value=6, row_condition=young),
        gxe.ExpectColumnValuesToBeBetween(column="joined", min_value=pd.Timestamp("2024-01-02")),
        gxe.ExpectColumnValuesToNotBeNull(column="noise", mostly=0.97),
        gxe.ExpectColumnValuesToNotBeNull(column="noise", mostly=0.98),
        gxe.ExpectColumnValuesToMatchRegex(column="email", regex="shop.test$"),
        gxe.ExpectColumnValuesToBeInSet(column="tier", value_set=["gold", "silver", "none"]),
        gxe.ExpectColumnValuesToBeInSet(column="y", value_set=[0, 1]),
        gxe.ExpectColumnValuesToBeInSet(column="member", value_set=[True, False]),
        gxe.ExpectColumnValuesToBeInSet(column="y", value_set=["n/a", 0, 1]),
        gxe.ExpectColumnValuesToNotBeInSet(column="visits", value_set=["n/a", 3]),
        gxe.ExpectColumnValuesToBeOfType(column="member", type_="bool"),
        gxe.ExpectColumnValuesToBeOfType(column="y", type_="float64"),
        gxe.ExpectColumnValuesToBeOfType(column="agreed", type_="str"),
        gxe.ExpectColumnValuesToBeBetween(column="age", max_value=0, row_condition=agreed),
        gxe.ExpectColumnValuesToBeInSet(column="agreed", value_set=["yes"], row_condition=agreed),
        gxe.ExpectColumnValuesToBeBetween(column="day", min_value=date(2024, 1, 1)),
        gxe.ExpectColumnMaxToBeBetween(column="day", max_value=date(2024, 12, 31)),
        gxe.ExpectColumnValuesToBeUnique(column="order"),
        gxe.ExpectColumnValuesToBeUnique(column="email"),
        gxe.ExpectCompoundColumnsToBeUnique(column_list=["order", "email"]),
        gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="age", column_B="y"),
        gxe.ExpectColumnValuesToBeOfType(column="visits", type_="int64"),
        gxe.ExpectColumnMaxToBeBetween(column="visits", max_value=6),
        gxe.ExpectColumnMeanToBeBetween(column="order", min_value=498.5, max_value=498.6),
        gxe.ExpectColumnDistinctValuesToBeInSet(column="email", value_set=["p1@shop.test"]),
        gxe.ExpectColumnUniqueValueCountToBeBetween(column="order", min_value=999, max_value=999),
        gxe.ExpectColumnProportionOfUniqueValuesToBeBetween(column="visits", max_value=0.01),
        gxe.ExpectTableRowCountToEqual(value=1000),
        gxe.ExpectTableColumnCountToEqual(value=12),
        gxe.ExpectColumnToExist(column="height"),
        gxe.ExpectColumnValuesToNotBeNull(column="height"),
        gxe.ExpectColumnMeanToBeBetween(column="email", min_value=0),
    ]


@pytest.fixture(scope="module")
def librarys_verdicts(log):
    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("p").add_dataframe_asset("a")
    batch = asset.add_batch_definition_whole_dataframe("b").get_batch({"dataframe": log})
    return [bool(batch.validate(expectation).success) for expectation in every_kind()]


@pytest.mark.parametrize("form", ["frame", "log.csv", "log.parquet"])
def test_any_chunking_gives_the_librarys_verdicts_and_no_value(
    form, log, librarys_verdicts, tmp_path, monkeypatch
):
    monkeypatch.setattr("liftgate.validation.suite_rows.CHUNK_ROWS", 400)
    log.to_csv(tmp_path / "log.csv", index=False)
    log.to_parquet(tmp_path / "log.parquet")
    table = None if form == "frame" else open_table(tmp_path / form)
    result = validate(
        CompressedLog.from_frame(log, **ROLES), suite=suite_of(*every_kind()), table=table
    )
    found = result.expectations["user_suite_result"]["results"]
    assert [each["success"] for each in found] == librarys_verdicts
    assert failed(result) == {"suite"}
    assert "'visits' fails in 1 of 1,000 rows" in check(result, "suite").message
    written = json.dumps([result.expectations, result.to_json()])
    assert MARKER not in written
    assert "987654321" not in written


def test_a_suite_is_a_file_or_an_object_and_can_be_waived(log, tmp_path):
    gx.get_context(mode="file", project_root_dir=tmp_path).suites.add(
        suite := gx.ExpectationSuite("crm", [gxe.ExpectColumnValuesToBeUnique(column="order")])
    )
    experiment = CompressedLog.from_frame(log, **ROLES)
    for given in (suite, tmp_path / "gx" / "expectations" / "crm.json"):
        assert failed(validate(experiment, suite=given)) == {"suite"}
    assert validate(experiment, ["suite"], suite).waived == ("suite",)


@pytest.mark.parametrize(("rows", "passes"), [(1000, True), (999, False)])
def test_a_suites_parameters_are_filled_in(rows, passes, log):
    suite = suite_of(gxe.ExpectTableRowCountToEqual(value={"$PARAMETER": "rows"}))
    suite["suite_parameters"] = {"rows": rows}
    assert validate(CompressedLog.from_frame(log, **ROLES), suite=suite).passed == passes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        ("{", "not JSON"),
        ('{"name": "crm", "expectations": []}', "no list of expectations"),
        ('{"expectations": [{"type": "expect_miracles", "kwargs": {}}]}', "expectation 1"),
        ('{"expectations": [{"type": "expect_column_to_exist", "kwargs": {}}]}', "expectation 1"),
    ],
)
def test_a_suite_that_cannot_be_loaded_is_refused(content, message, log, tmp_path):
    if content is not None:
        (tmp_path / "suite.json").write_text(content)
    with pytest.raises(SettingsError, match=message):
        validate(CompressedLog.from_frame(log, **ROLES), suite=tmp_path / "suite.json")


def test_only_whole_columns_need_memory(log, monkeypatch):
    monkeypatch.setattr("liftgate.compression.memory.usable_memory", lambda: 4000)
    experiment = CompressedLog.from_frame(log, **ROLES)
    streamed = suite_of(
        gxe.ExpectColumnValuesToNotBeNull(column="age"),
        gxe.ExpectColumnMinToBeBetween(column="visits", min_value=0),
    )
    assert validate(experiment, suite=streamed).passed
    with pytest.raises(DataError, match="whole column"):
        validate(experiment, suite=suite_of(gxe.ExpectColumnValuesToBeUnique(column="age")))


def test_the_library_loads_our_suite_and_its_result(tmp_path):
    result = validated(trial(age=lambda f: f.age + 5 * (f.arm == "b")))
    result.save_expectations(tmp_path)
    stored = json.loads((tmp_path / "suite.json").read_text())
    assert len(gx.ExpectationSuite(**stored).expectations) == len(stored["expectations"]) > 10
    loaded = expectationSuiteValidationResultSchema.loads((tmp_path / "result.json").read_text())
    unmet = [
        each.expectation_config.kwargs["column"] for each in loaded.results if not each.success
    ]
    assert (loaded.success, unmet) == (False, ["balance_p_values"])
