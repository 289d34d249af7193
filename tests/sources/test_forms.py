"""Every way of writing the same log gives the same cells."""

import csv
import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from liftgate.core.errors import DataError, LiftgateError, SettingsError
from liftgate.experiment import read_experiment
from liftgate.sources import data_files, open_table
from tests.experiment.helpers import assert_same, by_arm, customers, from_frame, settings
from tests.sources.helpers import batches

FRAME = customers()


def text(**options):
    return FRAME.to_csv(**{"index": False, **options})


def with_line(line, at, content=None):
    lines = (content or text()).splitlines()
    return "\n".join([*lines[:at], line, *lines[at:]]) + "\n"


TEXTS = {
    "commas": text(),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "spaces": text(sep=" ", na_rep="NA"),
    "aligned spaces": text(sep="\t", na_rep="NA", quoting=csv.QUOTE_ALL).replace("\t", "   "),
    "row names from R": text(sep=" ", na_rep="NA", index=True, index_label=False),
    "decimal commas": text(sep=";", decimal=","),
    "byte-order mark": "\ufeff" + text(quoting=csv.QUOTE_ALL),
    "CRLF": text(lineterminator="\r\n"),
    "CR": text(lineterminator="\r"),
    "no last line end": text().rstrip(),
    "empty rows": with_line("", 9, with_line(",,,,,,,", 5, with_line("  ", 2))) + ",,\n\n",
    "title": "Spring campaign, 2024\n\nExported,today\n" + text(),
    "title as wide as the table": "Spring campaign,,,,,,,\n" + text(),
    "index column": text(index=True),
    "trailing separators": text().replace("\n", ",\n"),
    "spaces after separators": text(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "header case and spaces": text(header=[f" {name.upper()} " for name in FRAME]),
    "other order": FRAME[FRAME.columns[::-1]].to_csv(index=False),
    "line breaks in values": FRAME.assign(note='a,"b"\nc').to_csv(index=False),
    "quotes escaped by Spark": FRAME.assign(note='5", "x"')
    .to_csv(index=False)
    .replace('"5"", ""x"""', r'"5\", \"x\""'),
    "yes and no": FRAME.assign(y=np.where(FRAME.y, " Yes", "NO")).to_csv(index=False, na_rep="n/a"),
    "day first": text(date_format="%d/%m/%Y"),
}


@pytest.mark.parametrize("form", TEXTS)
@pytest.mark.parametrize("name", ["log.csv", "log.TXT.gz"])
def test_text(tmp_path, form, name):
    content = TEXTS[form].encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert_same(read_experiment(tmp_path / name, settings()), from_frame(FRAME))
    table = open_table(tmp_path / name)
    assert "age" in [column.strip().lower() for column in table.columns]
    assert sum(map(len, batches(table))) == len(FRAME)


WRITERS = {
    "log.parquet": lambda frame, path: frame.to_parquet(path, row_group_size=70),
    "log.xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1),
    "log.jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "log.csv": lambda frame, path: frame.to_csv(path),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("data", [{}, {"id": "id", "strata": "joined"}])
def test_formats(tmp_path, name, data):
    WRITERS[name](FRAME, tmp_path / name)
    assert_same(read_experiment(tmp_path / name, settings(**data)), from_frame(FRAME, **data))


def test_a_folder_of_mixed_formats_and_column_orders(tmp_path):
    for number, (name, write) in enumerate(WRITERS.items()):
        write(FRAME[number::4].sample(frac=1, axis=1, random_state=number), tmp_path / name)
    assert_same(read_experiment(tmp_path, settings(id="id")), from_frame(FRAME, id="id"))
    table = open_table(tmp_path)
    assert {batch.schema for batch in batches(table)} == {table.schema}


def test_columns_kept_in_folder_names(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["arm"])
    assert_same(read_experiment(tmp_path, settings(id="id")), from_frame(FRAME, id="id"))


@pytest.mark.parametrize("encoding", ["cp932", "utf-16"])
def test_encodings_and_odd_names(tmp_path, encoding):
    names = {"age": "年齢", "spend": 'a "b"', "city": "select", "joined": "tau", "member": "count"}
    frame = FRAME.replace("Oslo", "</script>").rename(columns=names)
    frame.to_csv(tmp_path / "log.csv", encoding=encoding)
    data = {"features": list(names.values())}
    found = read_experiment(tmp_path / "log.csv", settings(encoding=encoding, **data))
    assert_same(found, from_frame(frame, **data))
    with pytest.raises(DataError, match=r"log.csv is not utf-8 text.*data.encoding"):
        read_experiment(tmp_path / "log.csv", settings(**data))


def test_extra_missing_codes(tmp_path):
    (tmp_path / "log.csv").write_text(text(na_rep="-999"))
    assert_same(read_experiment(tmp_path / "log.csv", settings(missing=[-999])), from_frame(FRAME))


def test_sheets(tmp_path):
    path = tmp_path / "log.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"note": ["hello"]}).to_excel(book, sheet_name="About")
        FRAME.head(50).to_excel(book, sheet_name="2023")
        FRAME.head(80).to_excel(book, sheet_name="2024")
    assert read_experiment(path, settings(sheet=2024)).rows == 80
    with pytest.raises(SettingsError, match=r"sheets '2023', '2024'. Name one in data.sheet"):
        read_experiment(path, settings())
    with pytest.raises(SettingsError, match="no sheet '2025'"):
        read_experiment(path, settings(sheet=2025))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_line("1,Mail,3", 200), "log.csv, line 201 has 3 fields"),
        (
            with_line("1,Mail,10+,1,Oslo,2024-01-01,True,1", 200),
            "log.csv, column 'age', row 200: the value is not",
        ),
        (
            with_line('1,Mail,3,1,Oslo,2024-01-01,True,1,"oops', 200, text().replace("\n", ",x\n")),
            "unclosed quote",
        ),
        (
            with_line(f"1,Mail,3,1,{'x' * 5_000_000},2024-01-01,True,1", 200),
            "longer than the limit",
        ),
        (text().replace("spend", "spent"), "no column 'spend' .* Did you mean 'spent'"),
        (text().splitlines()[0], "no rows"),
        ("", "log.csv is empty"),
    ],
    ids=["short", "text", "quote", "long", "absent", "header only", "empty"],
)
def test_faults_are_named(tmp_path, content, message):
    (tmp_path / "log.csv").write_text(content)
    with pytest.raises(DataError, match=message):
        read_experiment(tmp_path / "log.csv", settings())


@pytest.mark.parametrize("size", [50, 333])
def test_blocks_end_between_rows_whatever_the_quotes(tmp_path, monkeypatch, size):
    monkeypatch.setattr("liftgate.sources.delimited._BLOCK_CHARACTERS", size)
    written = ['5" nail', '"a\nb"', '"""\r\n,""x"""', "plain", '"c\n\nd"']
    rows = np.random.default_rng(size).choice(written, (200, 3))
    content = "a,b,c\r\n" + "".join(",".join(row) + "\r\n" for row in rows)
    (tmp_path / "log.csv").write_bytes(content.encode())
    found = [
        row for batch in batches(open_table(tmp_path / "log.csv")) for row in batch.to_pylist()
    ]
    assert found == list(csv.DictReader(content.splitlines(keepends=True)))


def records(tmp_path, content):
    (tmp_path / "log.csv").write_text(content)
    table = open_table(tmp_path / "log.csv")
    return [tuple(row.values()) for batch in batches(table) for row in batch.to_pylist()]


def test_quoted_fields_leave_the_others_as_they_are(tmp_path):
    assert records(tmp_path, 'x,c\n1,"a"\n2,b\n') == [("1", "a"), ("2", "b")]
    content = 'x,c\n1,"He said, ""hi"""\n2, b\n3,"Big" Joe\n4,"C:\\"'
    assert [c for _, c in records(tmp_path, content)] == ['He said, "hi"', " b", "Big Joe", "C:\\"]


@pytest.mark.parametrize("size", [4, 1000])
@pytest.mark.parametrize("rest", ["", "\n", "\n3,c\n", '\n3,c\n4,"d"\n5,e\n', '\n3,"c\n4,d\n'])
def test_an_unclosed_quote_swallows_no_row(tmp_path, monkeypatch, size, rest):
    monkeypatch.setattr("liftgate.sources.delimited._BLOCK_CHARACTERS", size)
    with pytest.raises(DataError, match="line 3 has an unclosed quote"):
        records(tmp_path, f'x,c\n1,"a"\n2,"b{rest}')


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.csv", with_line("ann@example.org,Mail", 200)),
        ("log.csv", with_line('1,Mail,3,1,Oslo,2024-01-01,True,"ann@example.org', 200)),
        ("log.csv", with_line("1,Mail,ann@example.org,1,Oslo,2024-01-01,True,1", 200)),
        ("log.csv", FRAME.assign(id="ann@example.org").to_csv(header=False, index=False)),
        ("log.jsonl", '{"arm": "ann@example.org"'),
    ],
    ids=["ragged", "quote", "value", "no header", "json"],
)
def test_what_a_row_holds_is_for_the_terminal_alone(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(LiftgateError) as caught:
        read_experiment(tmp_path / name, settings())
    assert "ann@" not in str(caught.value)
    assert "ann@" in caught.value.private or "quote" in str(caught.value)


def test_a_process_can_exit_in_the_middle_of_a_file(tmp_path):
    (tmp_path / "log.csv").write_text("a,b\n" + ("x" * 98 + ",1\n") * 800_000)
    code = (
        "import sys, liftgate.sources as r, liftgate.schema.settings as s;"
        "chunks = r.open_table(sys.argv[1], s.ReadOptions(encoding='cp932')).chunks();"
        "next(chunks)"
    )
    command = [sys.executable, "-c", code, tmp_path / "log.csv"]
    assert subprocess.run(command, timeout=120, check=False).returncode == 0


def test_types_must_agree_across_files(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME.assign(age="old").to_parquet(tmp_path / "b.parquet")
    with pytest.raises(
        DataError, match=r"b.parquet, column 'age', row 1: the value is not a number"
    ):
        read_experiment(tmp_path, settings())


@pytest.mark.parametrize("name", [*WRITERS, "log.csv.gz"])
def test_damage_gives_a_result_or_a_message(tmp_path, name):
    path, random = tmp_path / name, np.random.default_rng(0)
    WRITERS[name.removesuffix(".gz")](FRAME.head(40), path)
    whole, refused = path.read_bytes(), 0
    for trial in range(40):
        damaged = bytearray(whole[: random.integers(len(whole))] if trial % 4 == 0 else whole)
        for place in random.integers(len(damaged), size=2):
            damaged[place] = random.integers(256 if trial % 2 else 128)
        path.write_bytes(damaged)
        try:
            assert read_experiment(path, settings(id="id")).rows <= 40
        except LiftgateError:
            refused += 1
    assert refused


def test_which_files_count_as_data(tmp_path):
    kept = ["_old.csv", "b.unknown", "sub/a.csv"]
    for name in (*kept, ".hidden", ".git/x", "a.csv.dvc", "_SUCCESS", "~$a.xlsx", "README.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert list(data_files(tmp_path)) == kept
    (tmp_path / "link.csv").symlink_to("gone.csv")
    with pytest.raises(DataError, match=r"link\.csv is a broken link"):
        data_files(tmp_path)


def test_listing_files_is_light():
    code = "import sys; from liftgate.sources import data_files; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_public_experiments(public_data):
    def read(name, treatment, control, outcome, feature, **data):
        roles = {"treatment": treatment, "control": control, "outcome": outcome}
        return read_experiment(public_data / name, settings(**roles, features=[feature], **data))

    actg = read("actg175.txt", "arms", 0, "cd420", "cd496", id="pidnum")
    assert [round(mean, 2) for _, mean in by_arm(actg).values()] == [336.14, 403.17, 372.04, 374.32]
    gotv = read(
        "gotv.csv.gz", "treatment", "No Postcard", "primary_06", "sex", cluster="hh_id_derived"
    )
    assert (gotv.rows, len(set(gotv.cells.unit))) == (344_084, 180_002)
    assert read("colon.csv", "rx", "Obs", "status", "nodes", id="id").audit.repeated_ids == 929
    thornton = read("thornton.csv", "any", 0, "got", "age")
    assert thornton.audit.rows_without_arm == 1919
    assert np.bincount(thornton.lost.arm, thornton.lost.count).tolist() == [56, 11]
    bandit = read(
        "obd_bts_all.csv.gz", "item_id", 0, "click", "timestamp", propensity="propensity_score"
    )
    value = (bandit.cells.count * bandit.cells.mean / bandit.propensity).sum() / 80 / bandit.rows
    assert (len(bandit.arms), round(value, 5)) == (80, 0.00236)
