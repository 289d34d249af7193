"""A column's parser is inferred once, and then gives each value one reading."""

import contextlib
import dataclasses
import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liftgate.core.errors import DataError
from liftgate.schema.features import Schema
from liftgate.schema.inference import dates_of_labels, infer_columns
from liftgate.schema.rows import Rows
from liftgate.schema.spelling import Spelling
from liftgate.schema.values import mixed
from liftgate.sources import open_table

NAN = np.nan


def rows_of(values):
    return Rows(pa.table({"x": values}), "log.csv")


def column(values, kind="number", **spelling):
    rows, spelling = rows_of(values), Spelling(**spelling)
    return rows.column("x", "", spelling, infer_columns([rows], {"x": kind}, spelling)["x"].parser)


def trained_on(*chunks, **spelling):
    """The schema of one feature, as a stored policy gives it back."""
    spelling = Spelling(**spelling)
    feature = infer_columns(map(rows_of, chunks), {"x": None}, spelling)["x"]
    return Schema.from_json(
        json.loads(json.dumps(dataclasses.asdict(Schema((feature,), spelling))))
    )


def read(schema, values):
    return schema.encode(pd.DataFrame({"x": values})).features[:, 0]


@pytest.mark.parametrize(
    ("written", "meant", "spelling"),
    [
        (["1", " 2.5 ", "-1e3", "+4", ".5"], [1, 2.5, -1000, 4, 0.5], {}),
        (["1", "", None, "NA", "n/a", "NULL", "None", "#N/A", "nan", "-"], [1] + [NAN] * 9, {}),
        (["TRUE", " false ", "Yes", "no", "1", "NA"], [1, 0, 1, 0, 1, NAN], {}),
        (["12,5", "1.234,5", "1\u00a0234,5", "1,234", "7"], [12.5, 1234.5, 1234.5, 1.234, 7], {}),
        (["1,234.5", "1,234", "0.5"], [1234.5, 1234, 0.5], {}),
        (["1,234", "2"], [1.234, 2], {"decimal": ","}),
        (["1,234", "2"], [1234, 2], {"decimal": "."}),
        (["1.234", "2"], [1234, 2], {"decimal": ","}),
        (["1,23,456.5", "1’234.5"], [123456.5, 1234.5], {}),
        (["$45.00", "-$5", "$-5", "($1,353.11)", "$ -  ", "7"], [45, -5, -5, -1353.11, NAN, 7], {}),
        (["12%", "12.3 %", "0", "(5%)"], [0.12, 0.123, 0, -0.05], {}),
        (["(353.11)", "353.11-", " -   ", "'-1.5"], [-353.11, -353.11, NAN, -1.5], {}),
        (["1.200,50 €", "1.200 €", "-   €"], [1200.5, 1200, NAN], {}),
        (["USD 209", "209 usd", "USD209"], [209, 209, 209], {}),
        (mixed([1.125, "1.125", "NA", 2]), [1.125, 1125, NAN, 2], {"decimal": ","}),
        (["１２", "−3"], [12, -3], {}),
        (["-999", "-999.0", "unknown", "3"], [NAN, NAN, NAN, 3], {"missing": ("-999", "Unknown")}),
        (pa.array([-99.9, 1], pa.float32()), [NAN, 1], {"missing": ("-99.9",)}),
        (pa.array([1500, None], pa.duration("ms")), [1.5, NAN], {}),
        ([Decimal("0.10"), None], [0.1, NAN], {}),
    ],
)
def test_numbers(written, meant, spelling):
    np.testing.assert_array_equal(column(written, **spelling).numbers(), meant)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (["1", "2", "10+"], "log.csv, column 'x', row 3: the value is not a number"),
        (["1", "1,234"], "row 2: the value could have .* data.decimal"),
        (["1.5", "2.5", "3,5"], "row 3: the value has another decimal mark"),
        (["17", "no"], "row 2: the value is not a number"),
        (["$1", "$2", "€3"], "row 3: the value is in another unit"),
        (["1%", "2%", "3"], "row 3: the value is in another unit"),
        (["1", "2", "3%"], "row 3: the value is in another unit"),
        (["980", "1.200", "2.350"], "could be decimal marks or thousands separators"),
        (["1", "inf"], "row 2: the value is infinite"),
        ([1.0, 1e200], "row 2: .* too large"),
    ],
)
def test_what_is_no_number_is_named(written, message):
    with pytest.raises(DataError, match=message):
        column(written).numbers()


@pytest.mark.parametrize(
    "written",
    [
        ["2024-01-31", "2024-02-03", "NA"],
        ["2024-01-31T00:00:00Z", "2024-02-03T09:00:00+09:00", None],
        ["2024/1/31", "2024/02/03", ""],
        ["2024年1月31日", "2024年2月3日", ""],
        ["31/01/2024", "03/02/2024", ""],
        ["31/01/24", "03/02/24", ""],
        ["1/31/2024 12:00 AM", "2/3/2024 12:00 AM", ""],
        ["31.01.2024", "3.2.2024 00:00", ""],
        ["31JAN2024", "03FEB2024:00:00:00", "."],
        ["31-JAN-24", "03-Feb-24 00:00:00 UTC", ""],
        ["Wednesday, January 31st, 2024", "Sat, 03 Feb 2024 01:00:00 +0100", ""],
        ["20240131", "1706918400", ""],
        [20240131, 1706918400000, None],
        ["31 Jan 2024", "February 3, 2024", ""],
        [datetime.date(2024, 1, 31), datetime.date(2024, 2, 3), None],
    ],
)
def test_dates(written):
    day = (datetime.date(2024, 1, 31) - datetime.date(1970, 1, 1)).days
    np.testing.assert_array_equal(column(written, "date").dates(), [day, day + 3, NAN])


def test_day_and_month_are_never_guessed():
    with pytest.raises(DataError, match=r"row 1: the value could .* data.day_first"):
        column(["01/02/2024"], "date").dates()
    gap = (
        column(["01/02/2024"], "date", day_first=True).dates()
        - column(["2024-01-02"], "date").dates()
    )
    assert gap == 30
    with pytest.raises(DataError, match="row 2: the value is not a date"):
        column(["2024-01-01", "2024-02-30"], "date").dates()
    with pytest.raises(DataError, match="spreadsheet's number for a day"):
        column(["45352"], "date").dates()


def test_a_batch_is_read_as_training_was():
    schema = trained_on(["1.200,50", "3"])
    assert read(schema, ["1.200"]) == schema.encode_one({"x": "1.200"}) == 1200
    assert read(schema, [1.125]) == schema.encode_one({"x": 1.125}) == 1.125
    assert read(schema.under(Spelling(decimal=".")), ["1.125"]) == 1.125
    assert read(trained_on(["31/01/2024"]), ["01/02/1970"]) == 31
    assert read(trained_on(["01/31/2024"]), ["01/02/1970"]) == 1


def test_another_way_of_writing_passes_only_if_no_value_is_ambiguous():
    schema = trained_on([0.5, 2.0])
    assert read(schema, ["0,5", "1.200,5"]).tolist() == [0.5, 1200.5]
    with pytest.raises(DataError, match=r"row 2: .* data.decimal"):
        read(schema, ["0,5", "1.200"])
    with pytest.raises(DataError, match=r"row 2: the value has another decimal mark"):
        read(trained_on(["1,5"], decimal=","), ["2", "0.5"])
    with pytest.raises(DataError, match="row 1: the value is not a number"):
        read(schema, ["no"])


def test_a_policy_of_format_1_lets_the_batch_show_its_decimal_mark():
    stored = dataclasses.asdict(trained_on([0.5]))
    del stored["features"][0]["parser"], stored["parsers"]
    assert read(Schema.from_json(stored), ["0,5", "1.200"]).tolist() == [0.5, 1200]


@pytest.mark.parametrize(
    ("first", "later", "meant"), [("1.200", "3,5", 1200), ("01/02/1970", "13/02/1970", 31)]
)
def test_ambiguous_first_rows_leave_it_to_later_ones(monkeypatch, first, later, meant):
    monkeypatch.setattr("liftgate.schema.inference.SURVEYED_ROWS", 2)
    assert read(trained_on([first] * 2, [first] * 2, [later] * 2), [first]) == meant


@pytest.mark.parametrize("nobody", ["NULL", "\\N", " NA ", "None", "nan", ""])
def test_a_word_for_missing_is_no_id(nobody):
    with pytest.raises(DataError, match=r"row 2: .* names nobody"):
        column(["17", nobody, "a"], "category").ids("data.id")
    assert len(set(column(["NA", "EU", "AS"], "category").ids("data.cluster"))) == 3


def test_labels_that_are_dates():
    assert dates_of_labels(["2/1/1970", "13/1/1970"], "wave", Spelling()).tolist() == [1, 12]
    assert dates_of_labels(["1970-01-02", "spring"], "wave", Spelling()) is None
    with pytest.raises(DataError, match=r"data\.day_first"):
        dates_of_labels(["2/1/1970"], "wave", Spelling())


def swap_marks(text):
    return text.translate(str.maketrans(".,", ",."))


AMOUNTS = st.builds(
    lambda number, digits, grouped, comma, form: form.format(
        (swap_marks if comma else str)(f"{number:{',' * grouped}.{digits}f}")
    ),
    st.sampled_from([0, 1, 0.125, 1.2, 12.5, 980, 1200, 1234.5, 2_000_000]),
    st.integers(0, 3),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["{}", "{}", "{}", "{}", "-{}", " {} ", "${}", "({})", "{}%"]),
)
DATES = st.builds(
    datetime.date.strftime,
    st.sampled_from([datetime.date(2024, *day) for day in ((1, 2), (2, 1), (3, 3), (1, 31))]),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m.%d.%Y", "%d%b%Y"]),
)
WORDS = st.sampled_from(["NA", "-", "yes", "N", "0", "1"])
TRAINING = {
    AMOUNTS: [[0.5], [0, 1], ["7"], ["0.5"], ["1.200,50"], [f"{n}%" for n in range(30)]],
    DATES: [["2024-01-31"], ["31/01/2024"], ["01/31/2024"]],
}
SCHEMAS = {values: [trained_on(first) for first in firsts] for values, firsts in TRAINING.items()}


@pytest.mark.parametrize("values", TRAINING, ids=["numbers", "dates"])
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(drawn=st.data())
def test_a_value_reads_the_same_whatever_is_around_it(tmp_path_factory, values, drawn):
    schema = drawn.draw(st.sampled_from(SCHEMAS[values]))
    value = drawn.draw(values | WORDS)
    path = tmp_path_factory.getbasetemp() / "batch.csv"

    def in_a_file(batch):
        pd.DataFrame({"x": batch, "other": batch[::-1]}).to_csv(path, sep=";", index=False)
        return schema.encode(next(open_table(path, expected=["x"]).chunks())).features[0, 0]

    readings = set()
    for others in ([], *drawn.draw(st.lists(st.lists(values | WORDS, max_size=2), max_size=3))):
        for way in (in_a_file, lambda batch: read(schema, batch)[0]):
            with contextlib.suppress(DataError):
                readings.add(str(way([value, *others])))
    with contextlib.suppress(DataError):
        readings.add(str(schema.encode_one({"x": value})[0, 0]))
    assert len(readings) <= 1


@pytest.mark.parametrize("comma", [False, True])
@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(-(10**7), 10**7), st.integers(0, 3), st.booleans())))
def test_whatever_is_written_as_in_training_is_read_right(comma, batch):
    respell = swap_marks if comma else str
    written = [f"{n / 10**digits:{',' * grouped}.{digits}f}" for n, digits, grouped in batch]
    found = read(trained_on([respell("1,200.50")]), [respell(text) for text in written])
    assert found.tolist() == [np.float32(n / 10**digits) for n, digits, _ in batch]
