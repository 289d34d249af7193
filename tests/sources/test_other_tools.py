"""Files as databases, Spark and statistical packages write them."""

import bz2
import datetime
import gzip
import lzma
import sqlite3
import uuid
import zipfile
from contextlib import closing
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from liftgate.core.errors import DataError
from liftgate.experiment import read_experiment
from liftgate.sources import open_table, write_table
from tests.experiment.helpers import assert_same, customers, from_frame, settings
from tests.sources.helpers import batches

FRAME = customers().replace("東京", "Tokyo").astype({"member": int})
CSV = FRAME.to_csv(index=False).encode()


def zipped(path, *names):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, CSV)


def labelled(write):
    """Arms, levels and the outcome as codes that have labels."""
    labels = {name: dict(enumerate(FRAME[name].unique(), 1)) for name in ("arm", "city")}
    codes = {name: FRAME[name].map({v: k for k, v in labels[name].items()}) for name in labels}
    labels |= {"y": {0: "left", 1: "bought"}, "age": {18: "youngest"}}
    return lambda path: write(FRAME.assign(**codes), path, variable_value_labels=labels)


WRITERS = {
    "log.zip": lambda path: zipped(path, "export/log.csv", "__MACOSX/export/._log.csv"),
    "log.csv.bz2": lambda path: path.write_bytes(bz2.compress(CSV)),
    "log.csv.xz": lambda path: path.write_bytes(lzma.compress(CSV)),
    "log.json": lambda path: FRAME.to_json(path, orient="records", date_format="iso", indent=1),
    "log.dta": lambda path: FRAME.to_stata(path, write_index=False),
    "labelled.dta": labelled(pyreadstat.write_dta),
    "labelled.sav": labelled(pyreadstat.write_sav),
    "log.sas7bdat": lambda path: pyreadstat.write_sas7bdat(FRAME, path),
    "log.xpt": lambda path: pyreadstat.write_xport(FRAME, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_same(read_experiment(tmp_path / name, settings(id="id")), from_frame(FRAME, id="id"))
    write_table(tmp_path / "out.csv", batches(open_table(tmp_path / name)))
    assert pd.read_csv(tmp_path / "out.csv").arm.tolist() == FRAME.arm.tolist()


def database(path):
    with closing(sqlite3.connect(path)) as connection:
        FRAME.to_sql("log", connection)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("log.db", database, "is an SQLite database"),
        ("log.rds", lambda path: path.write_bytes(gzip.compress(b"X\n\0\0\0\3")), "an R data"),
        ("log.feather", FRAME.to_feather, "is a Feather file"),
        ("log.csv", FRAME.to_parquet, "suffix .parquet"),
        ("log.zip", lambda path: zipped(path, "a.csv", "b.csv"), "holds 2 data files"),
        ("log.zip", lambda path: path.write_bytes(CSV), "cannot be read"),
        ("log.dta", lambda path: path.write_bytes(CSV), "cannot be read"),
    ],
)
def test_other_files_are_named_for_what_they_are(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(DataError, match=message):
        read_experiment(tmp_path / name, settings())


@pytest.mark.parametrize("name", ["log.jsonl", "log.xlsx"])
def test_a_stored_number_has_no_decimal_mark(tmp_path, name):
    frame, path = FRAME.assign(spend=[1.125, "1.125", "2,5"] * 100), tmp_path / name
    if "xlsx" in name:
        frame.to_excel(path)
    else:
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    data = {"features": ["spend"], "decimal": ","}
    for found in (read_experiment(path, settings(**data)), from_frame(frame, **data)):
        assert set(found.cells.features[:, 0]) == {1.125, 1125, 2.5}


def test_parquet_values_are_read_as_stored(tmp_path):
    path, rows = tmp_path / "log.parquet", 400
    table = pa.table(
        {
            "arm": pa.array([Decimal(0), Decimal("0.5")] * 200, pa.decimal128(38, 10)),
            "until": [datetime.datetime(9999, 12, 31), datetime.datetime(1970, 1, 2)] * 200,
            "id": pa.array([f"person {row}" for row in range(rows)], pa.string_view()),
            "key": pa.array([uuid.UUID(int=row).bytes for row in range(rows)], pa.uuid()),
            "y": [1.0, None, 0.0, 1.0] * 100,
        }
    )
    schema = table.schema.append(pa.field("shop", pa.dictionary(pa.int8(), pa.string())))
    with pq.ParquetWriter(path, schema, use_deprecated_int96_timestamps=True) as writer:
        for start in range(0, rows, 100):
            names = [f"shop {row}" for row in range(start, start + 100)]
            shops = pa.DictionaryArray.from_arrays(np.arange(100, dtype=np.int8), names)
            writer.write_table(table.slice(start, 100).append_column("shop", shops))
    data = settings(control=0, features=["until", "shop"], id="id", missing_outcome="zero")
    found = read_experiment(path, data)
    assert found.arms == ("0", "0.5")
    assert set(found.cells.features[:, 0]) == {1, 2_932_896}
    assert len(found.schema.features[1].levels) == rows
    for name in ("out.csv", "out.parquet"):
        write_table(tmp_path / name, batches(open_table(path)))
    written = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert (written.arm[0], written.key[1]) == ("0.0000000000", str(uuid.UUID(int=1)))
    assert written.shop.tolist() == pd.read_parquet(tmp_path / "out.parquet").shop.tolist()


def test_empty_parts_are_skipped_and_a_delta_table_is_refused(tmp_path):
    folder = tmp_path / "wave=1"
    folder.mkdir()
    (folder / "part-00000.csv").touch()
    (folder / "part-00001.csv.gz").write_bytes(gzip.compress(b""))
    (folder / "part-00002.csv").write_bytes(CSV)
    FRAME.head(0).to_parquet(folder / "part-00003.parquet")
    assert read_experiment(tmp_path, settings()).rows == len(FRAME)
    (tmp_path / "_delta_log").mkdir()
    for path in (tmp_path, folder):
        with pytest.raises(DataError, match="in Delta format"):
            read_experiment(path, settings())
