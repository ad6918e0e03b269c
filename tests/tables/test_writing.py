import csv
import zipfile

import pyarrow as pa
import pytest

from weald.errors import InputError
from weald.tables import read_table, write_table

RISKY = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1"]


@pytest.mark.parametrize("suffix", ["csv", "TSV", "csv.gz", "jsonl", "jsonl.gz", "parquet", "xlsx"])
def test_what_is_written_reads_back(tmp_path, suffix):
    columns = {
        "id": ["007", 'a "b",\nc', None],
        "p": [0.1, -2.5e-20, 1.125],
        "ok": [True, False, True],
    }
    write_table(tmp_path / f"out.{suffix}", [pa.table(columns)[:1], pa.table(columns)[1:]])
    assert {k: v.tolist() for k, v in read_table(tmp_path / f"out.{suffix}").items()} == columns


def test_text_cannot_become_a_formula(tmp_path):
    table = pa.table({"=name": pa.array([*RISKY, "-5", "plain"]).dictionary_encode()})
    write_table(tmp_path / "out.csv", [table])
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=name", *(f"'{text}" for text in RISKY), "-5", "plain"]

    write_table(tmp_path / "out.xlsx", [table])
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in sheet
    assert b"<t>=1+1</t>" in sheet


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, suffix):
    def batches():
        yield pa.table({"a": [1]})
        assert path.read_text() == "old"
        raise KeyboardInterrupt

    (path := tmp_path / f"out.{suffix}").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(path, batches())
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_replaced_file_stays_private(tmp_path):
    (path := tmp_path / "out.csv").touch(0o600)
    write_table(path, [pa.table({"a": [1]})])
    assert path.stat().st_mode & 0o777 == 0o600


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match="names no format"):
        write_table(tmp_path / "out.txt", [])
