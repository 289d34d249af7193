import csv
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from liftgate.core.errors import DataError
from liftgate.sources import write_table

CALLS = ["=1+1", "+SUM(A1)", "-2+3+cmd|' /C calc'!A0", '@HYPERLINK("x")', " =A1", "\t-f (1)"]
KEPT = ["-Nx3kq9", "+1-555-0100", "+1 (555) 010-0100", "-3,5", "-$5.00", "-12%", "-", "00123"]


def written(path, columns, **options):
    defused = write_table(path, [pa.table(columns)], **options)
    with path.open(newline="") as file:
        return list(csv.reader(file)), defused


def test_every_type_is_written_as_it_would_be_typed(tmp_path):
    columns = {
        "text": ['a,"b"\nc', None],
        "float": [1e15, float("nan")],
        "nested": [[1, 2], None],
        "coded": pa.array(["x", None]).dictionary_encode(),
        "truth": [True, False],
        "decimal": pa.array([Decimal(0), Decimal("1.5")], pa.decimal128(9, 8)),
    }
    assert written(tmp_path / "out.csv", columns)[0][1:] == [
        ['a,"b"\nc', "1000000000000000", "[1, 2]", "x", "True", "0.00000000"],
        ["", "", "", "", "False", "1.50000000"],
    ]


def test_text_is_quoted_only_where_some_needs_it(tmp_path):
    write_table(
        tmp_path / "out.csv", [pa.table({"a": [text], "b": [-0.5]}) for text in ("x", ";=y")]
    )
    assert (tmp_path / "out.csv").read_text() == 'a,b\nx,-0.5\n";=y",-0.5\n'


def test_formulas_are_defused_and_counted(tmp_path):
    formulas = [*CALLS, "@home", "-1-2"]
    rows, defused = written(tmp_path / "out.csv", {"=name": formulas + KEPT})
    assert [field for (field,) in rows] == [f"'{text}" for text in ("=name", *formulas)] + KEPT
    assert defused == 1 + len(formulas)


def test_ids_are_never_changed(tmp_path):
    ids = [*KEPT, "@home", "+a1/b==", "-1-2"]
    rows, defused = written(tmp_path / "out.csv", {"ID": ids}, ids=["id"])
    assert ([field for (field,) in rows[1:]], defused) == (ids, 0)
    for call in CALLS:
        with pytest.raises(DataError, match=r"'id', row 2: .* Write Parquet"):
            written(tmp_path / "other.csv", {"id": ["a", call]}, ids=["id"])
    assert not (tmp_path / "other.csv").exists()


def test_parquet_describes_itself(tmp_path):
    spark = b"org.apache.spark.sql.parquet.row.metadata"
    write_table(tmp_path / "out.parquet", [pa.table({"a": ["=1"]}, metadata={spark: b"{}"})])
    assert spark not in pq.read_metadata(tmp_path / "out.parquet").metadata
    assert spark not in (pq.read_schema(tmp_path / "out.parquet").metadata or {})
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == [{"a": "=1"}]
