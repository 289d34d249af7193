import dataclasses
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from liftgate.core.errors import DataError, SettingsError
from liftgate.schema.features import Feature, Schema
from liftgate.schema.labels import find_label, hash_labels, natural_order
from liftgate.schema.rows import require_frame
from tests.experiment.helpers import (
    assert_same,
    by_arm,
    customers,
    from_frame,
    settings,
    use_small_chunks,
)


def feature_of(values, **data):
    frame = customers(len(values)).assign(x=values, arm=np.resize(["No Mail", "Mail"], len(values)))
    return from_frame(frame, features=["x"], **data).schema.features[0]


def test_ids_hash_alike_in_every_type():
    big = 9_999_999_999_999_999_999
    assert (
        len(
            {int(hash_labels(ids)[0]) for ids in ([123], [123.0], ["123"], [" 123.0"], [123, None])}
        )
        == 1
    )
    assert hash_labels(np.array([big], np.uint64)) == hash_labels([str(big)])
    assert hash_labels([-5]) == hash_labels(["-5"])
    assert hash_labels(["'=a"]) == hash_labels(["=a"])
    texts = [
        "123",
        "00123",
        "a",
        "A",
        "a\0",
        "abcdefgh",
        "abcdefghi",
        "abcdefghj",
        str(big),
        str(big - 1),
    ]
    hashes = hash_labels(texts)
    assert len(set(hashes)) == len(texts)
    assert [hash_labels([text])[0] for text in texts] == list(hashes)
    np.testing.assert_array_equal(hash_labels(pd.Series(texts, dtype="category")), hashes)


def test_hashes_of_ids_never_change():
    assert hash_labels(["123", "00123", "abcdefghijk"]).tolist() == [
        13032462758197477675,
        5082898163989021412,
        9083806173779248129,
    ]


@pytest.mark.parametrize(
    ("control", "written"),
    [
        (0, "0"),
        (0, "0.0"),
        (0, 0.0),
        (False, "No"),
        ("No", "no "),
        (0, False),
        (None, "None"),
        ("NA", "NA"),
    ],
)
def test_control_matches_however_it_is_spelled(control, written):
    other = type(written)(1) if not isinstance(written, str) else "coupon"
    frame = pd.DataFrame({"arm": [other, written] * 5, "y": [2, 1] * 5, "x": 1})
    experiment = from_frame(frame, control=control, features=["x"])
    assert list(by_arm(experiment).values()) == [(5, 1), (5, 2)]


def test_an_unknown_arm_gets_a_suggestion():
    with pytest.raises(SettingsError, match="Did you mean 'No Mail'"):
        find_label("No Mial", ["Mail", "No Mail"], "data.control")


def test_natural_order():
    ordered = ["-2", "1.5", "10", "a", "Wave2", "wave10"]
    assert sorted(set(ordered), key=natural_order) == ordered


@pytest.mark.parametrize(
    ("values", "kind", "levels"),
    [
        (["1", "2", "n/a"], "number", ()),
        (["Y", "N"], "number", ()),
        (["F"], "category", ("F",)),
        (["yes", "no", "maybe"], "category", ("maybe", "no", "yes")),
        (["None", "NA", "null", ""], "category", ("NA", "None", "null")),
        (["1", "2", "A", "B", "C"], "category", ("1", "2", "A", "B", "C")),
        (["10%", "20%"], "category", ("10%", "20%")),
        ([" a", "a ", "A"], "category", ("A", "a")),
        (["2024-01-01", "NA"], "date", ()),
    ],
)
def test_kinds(values, kind, levels):
    feature = feature_of(values * 10)
    assert (feature.kind, set(feature.levels)) == (kind, set(levels))


def test_pandas_categories_stay_categories():
    assert feature_of(pd.Categorical([10, 2] * 5, [2, 10, 99])).levels == ("2", "10")
    assert len(feature_of(pd.cut(np.arange(10), 2)).levels) == 2


@pytest.mark.parametrize("row", [3, 1900])
def test_a_column_never_turns_categorical_in_silence(monkeypatch, row):
    use_small_chunks(monkeypatch)
    values = [str(number % 10) for number in range(2000)]
    values[row] = "10+"
    with pytest.raises(DataError, match=rf"'x', row {row + 1}: the value .* data.categorical"):
        feature_of(values)
    assert feature_of(values, categorical=["x"]).levels[-1] == "10+"


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        *((form, "number") for form in ("${}.50", "USD {}", "{},50 €", "{}%", "{} kg", "({}.25)")),
        *((form, "category") for form in ("SKU {}", "A{}", "{}A", "12-{}-99")),
        *((form, "date") for form in ("03MAR19{}", "03-MAR-{}", "Mar 3, 19{} 10:15 PM")),
    ],
)
def test_many_amounts_and_dates_are_not_taken_for_labels(form, kind):
    assert feature_of([form.format(number) for number in range(10, 60)]).kind == kind


@pytest.mark.parametrize("form", ["{}k", "{} million"])
def test_amounts_of_unknown_size_are_refused(form):
    with pytest.raises(DataError, match="row 1: the value is in another unit"):
        feature_of([form.format(number) for number in range(10, 60)])


def test_two_currencies_are_refused():
    with pytest.raises(DataError, match="row 51: the value is in another unit"):
        feature_of([f"USD {number}" for number in range(50)] + ["EUR 5"])


@pytest.mark.parametrize(
    ("levels", "batch", "codes"),
    [
        (("F", "M"), ["N", "0", "no", "false", "f"], [None, None, None, None, 0]),
        (("1.1", "1.2"), ["1.10", "1.1", "11e-1"], [None, 0, None]),
        (("1.10", "1.20"), ["1.1", "1.20"], [None, 1]),
        (("1.10", "1.20"), [1.1, 1.2, 1.3], [0, 1, None]),
        (("01", "02"), ["1", "2.0"], [0, 1]),
        (("No", "Yes"), ["TRUE", "0", "maybe"], [1, 0, None]),
        (("No", "Yes", "maybe"), ["1", "t"], [None, None]),
    ],
)
def test_a_label_is_a_level_only_if_it_can_be_no_other(levels, batch, codes):
    schema = Schema((Feature("x", "category", levels),))
    encoded = schema.encode(pd.DataFrame({"x": batch}))
    np.testing.assert_array_equal(encoded.features[:, 0], np.array(codes, dtype=float))
    assert encoded.unseen["x"] == codes.count(None)
    alone = [schema.encode_one({"x": value})[0] for value in batch]
    np.testing.assert_array_equal(alone, encoded.features)


def test_a_letter_is_a_truth_value_only_beside_its_opposite():
    assert find_label("no", ["Y", "N"], "data.control") == 1
    with pytest.raises(SettingsError, match="no arm 'no'"):
        find_label("no", ["F", "M"], "data.control")


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, pa.record_batch])
def test_any_kind_of_frame_is_read_alike(convert):
    frame = customers().assign(id=pd.array(range(2**60, 2**60 + 300)))
    frame["arm"] = frame.arm.astype("category")
    frame.loc[3, "city"] = None
    expected = from_frame(frame, id="id")
    assert_same(from_frame(convert(frame), id="id"), expected)
    encode = expected.schema.encode
    np.testing.assert_array_equal(encode(convert(frame)).features, encode(frame).features)
    assert require_frame(convert(frame.assign(id=frame.id.shift()))).id[2] == 2**60 + 1


@pytest.mark.parametrize("given", [[1], {"x": [1]}, pd.Series([1]), pl.Series([1])])
def test_what_is_no_frame_is_refused(given):
    with pytest.raises(DataError, match="Expected a pandas, Polars or Arrow DataFrame"):
        require_frame(given)


def test_a_feature_that_starts_empty_takes_its_kind_from_later_rows(monkeypatch):
    use_small_chunks(monkeypatch)
    assert feature_of([None] * 1500 + ["a", "b"]).levels == ("a", "b")


@pytest.mark.parametrize("leak", ["y", "arm", "id", " Y"])
def test_roles_are_refused_as_features(leak):
    with pytest.raises(SettingsError, match="remove it from features"):
        from_frame(customers(), id="id", features=["age", leak])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": ["age", "age"]}, "List it once"),
        ({"features": [f"x{n}" for n in range(2001)]}, "limit of 2,000"),
        ({"categorical": ["zip"]}, "add it to features"),
        ({"recent_strata": 2}, "needs strata"),
        ({"repeated_ids": "first"}, "needs id"),
        ({"encoding": "utf-9"}, "unknown"),
        ({"outcome": "arm"}, "cannot be both"),
    ],
)
def test_settings_that_cannot_work(changes, message):
    with pytest.raises(SettingsError, match=message):
        settings(**changes)


def test_a_batch_is_encoded_as_training_was():
    frame = customers().assign(age=lambda f: f.age // 10)
    schema = from_frame(frame, categorical=["age"], missing=[-999]).schema
    schema = Schema.from_json(json.loads(json.dumps(dataclasses.asdict(schema))))
    respelled = pd.DataFrame(
        {
            "MEMBER": frame.member.map({True: "Yes", False: " no"}),
            "joined ": frame.joined.dt.strftime("%d.%m.%Y"),
            "City": frame.city.str.upper(),
            "spend": frame.spend.fillna(-999).astype(str),
            "age": frame.age.astype(float).astype(str),
        }
    )
    clean, found = schema.encode(frame), schema.encode(respelled)
    np.testing.assert_array_equal(found.features, clean.features)
    np.testing.assert_array_equal(schema.encode(pa.table(frame)).features, clean.features)
    assert found.missing["spend"] == frame.spend.isna().sum() > 0
    assert not any(found.unseen.values())
    for batch in (frame, respelled):
        records = [schema.encode_one(record) for record in batch.head(40).to_dict("records")]
        np.testing.assert_array_equal(np.vstack(records), clean.features[:40])


def test_gaps_and_unseen_levels_are_counted_and_absent_features_refused():
    frame = customers()
    schema = from_frame(frame).schema
    encoded = schema.encode(frame.head(3).assign(city=["Oslo", "Paris", None]))
    assert (encoded.missing["city"], encoded.unseen["city"]) == (1, 1)
    assert np.isnan(encoded.features[1:, 2]).all()
    with pytest.raises(DataError, match="no column 'age'"):
        schema.encode(frame.drop(columns="age"))
    with pytest.raises(DataError, match="no column 'spend'"):
        schema.encode_one({"age": 3})
    with pytest.raises(DataError, match="infinite"):
        schema.encode_one({"age": np.inf})
