import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from tests.outside import shared_file
from weald.errors import InputError, LimitError
from weald.model import Feature, Schema
from weald.tables import Format, read_table

CLEAN = {
    "code": ["007", "012", "100", "007"],
    "dose": [1.5, 1282.25, np.nan, -3.125],
    "ward": ["north", "Zoë's", None, "east, upper"],
}
CSV = 'code,dose,ward\n007,1.5,north\n012,1282.25,Zoë\'s\n100,,\n007,-3.125,"east, upper"\n'
SEMICOLONS = "code;dose;ward\n007;1,5;north\n012;1282,25;Zoë's\n100;;\n007;-3,125;east, upper\n"
SAVED_AS = {
    "clean": CSV,
    "byte-order mark": "\ufeff" + CSV,
    "Windows": CSV.replace("\n", "\r\n"),
    "old Mac": CSV.replace("\n", "\r"),
    "mixed line ends": CSV.replace("\n", "\r\n", 2),
    "no final line end": CSV.strip(),
    "empty rows": "\n" + CSV.replace("north\n", "north\n\n  \n,,\n") + ",,\n\n",
    "title": "Doses, by ward\n\n" + CSV,
    "padded title": "Doses,,\n,,\n" + CSV,
    "export details": "Exported,2024-01-15,\nBy,someone,\n" + CSV,
    "title in two lines": '"Doses\nby ward",,\n' + CSV,
    "sep line": "sep=;\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1282", "1.282"),
    "thousands spaces": SEMICOLONS.replace("1282", "1\u00a0282"),
    "thousands commas": CSV.replace("1282.25", '"1,282.25"'),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "runs of spaces": (
        "code  dose ward\n 007 1.5   north\n012 1282.25 Zoë's \n100 NA NA\n"
        '007 -3.125 "east, upper"'
    ),
    "spaces after commas": CSV.replace(",", ", ").replace(",  ", ", "),
    "trailing separator": CSV.replace("\n", ",\n"),
    "stray spaces": CSV.replace("dose,", " dose ,").replace("north", " north "),
    "separate accent": CSV.replace("ë", "e\u0308"),
    "typographic minus": CSV.replace("-3", "\u22123"),
    **{
        f"gap {gap}": CSV.replace("100,,", f"100,{gap},{gap}")
        for gap in ("NA", "#N/A", "NULL", "?")
    },
    **{f"gap {gap}": CSV.replace("100,,", f"100,{gap},") for gap in ("None", "-", ".", "nAn")},
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def assert_table(columns, expected=CLEAN):
    assert list(columns) == list(expected)
    np.testing.assert_equal({name: column.tolist() for name, column in columns.items()}, expected)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, [None if cell != cell else cell for cell in row])
    return path


@pytest.mark.parametrize("form", SAVED_AS)
def test_text_as_people_save_it(saved, form):
    assert_table(read_table(saved(SAVED_AS[form])))


def test_other_formats_whatever_their_names(saved, tmp_path):
    rows = list(zip(*CLEAN.values(), strict=True))
    records = [{k: v for k, v in zip(CLEAN, row, strict=True) if v} for row in rows]
    lines = "\n\n".join(map(json.dumps, records))
    pq.write_table(pa.table(CLEAN), tmp_path / "a [1].dat", row_group_size=3)
    for table in (
        saved(gzip.compress(CSV.encode()), "b"),
        saved(lines, "c"),
        saved(gzip.compress(lines.encode()), "d"),
        tmp_path / "a [1].dat",
        workbook(
            tmp_path / "e",
            notes=[["Read me"]],
            data=[["Doses"], [], list(CLEAN), *rows[:2], [], *rows[2:]],
        ),
        pd.DataFrame(CLEAN).astype({"ward": "category"}),
        pl.DataFrame(CLEAN),
        CLEAN,
        records,
    ):
        assert_table(read_table(table))


def test_what_a_file_cannot_say_is_an_option(saved, tmp_path):
    for encoding in ("cp1252", "utf-16"):
        path = saved(CSV.encode(encoding))
        with pytest.raises(InputError, match="--encoding"):
            read_table(path)
        assert_table(read_table(path, format=Format(encoding=encoding)))
    path = workbook(tmp_path / "two.xlsx", first=[["a"], [1]], second=[["a"], [2.125]])
    with pytest.raises(InputError, match="'first', 'second'; choose with --sheet"):
        read_table(path)
    assert_table(read_table(path, format=Format(sheet="Second", decimal=",")), {"a": [2.125]})


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)]
)
def test_an_ambiguous_mark_is_not_guessed(saved, cell, point, comma):
    path = saved(f"a;b\n5;1\n{cell};2\n")
    with pytest.raises(InputError, match=r"column 'a', row 3: .*--decimal"):
        read_table(path)
    assert read_table(path, format=Format(decimal="."))["a"][1] == point
    assert read_table(path, format=Format(decimal=","))["a"][1] == comma
    assert read_table(saved(f"a;b\n5;1,5\n{cell};2\n"))["a"][1] == comma
    assert read_table(saved(f"a;b\n5;1.5\n{cell};2\n"))["a"][1] == point


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n5,5;6,5\n", {"a": [1.5, 3.5, 5.5], "b": [2.5, 4.5, 6.5]}),
        ("a b\n1,5 2,5\n3,5 4,5\n5,5 6,5\n", {"a": [1.5, 3.5, 5.5], "b": [2.5, 4.5, 6.5]}),
        ("a,b\nx;y,1\nz;w,2\nv;u,3\n", {"a": ["x;y", "z;w", "v;u"], "b": [1, 2, 3]}),
        ("blood sugar\n5\n6\n7\n", {"blood sugar": [5, 6, 7]}),
        ("a,b\n#1,2\n#3,4\n", {"a": ["#1", "#3"], "b": [2, 4]}),
        (",a\n0,5\n1,6\n", {"column 1": [0, 1], "a": [5, 6]}),
        ('"a" "b"\n"1" 5 7\n"2" 6 8\n', {"column 1": [1, 2], "a": [5, 6], "b": [7, 8]}),
        ("a,b\nTRUE,None\nfalse,Na\n", {"a": [True, False], "b": ["None", "Na"]}),
        ("a,b\n12345678901234567890,1\n2,1\n", {"a": ["12345678901234567890", "2"], "b": [1, 1]}),
        ('a,b\n"x\ny",1\nz,2\n', {"a": ["x\ny", "z"], "b": [1, 2]}),
    ],
)
def test_shapes_that_mislead(saved, text, expected):
    assert_table(read_table(saved(text)), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n\n", "header but no rows"),
        ("1.5,2\n3,4\n", "row 1 holds numbers and not names"),
        ("a,a\n1,2\n", "two columns are named 'a'"),
        ("Title\na,b\n1,2\n\n \n3,secret\n5,6\n", "column 'b', row 6: there is text"),
        ("a,b\n1,12%\n2,15%\n", "column 'b', row 2: there is text"),
        ("a;b\n1;2,5\n2;3,5\n3;4.5\n", "column 'b', row 4: the decimal mark"),
        ("a,b\n1,2\n3,4\nsecret\n5,6\n", "row 4 has 1 field where the header has 2"),
        ("a,b\n1,2\n3,4\n5,6,secret\n7,8\n", "row 4 has 3 fields"),
        ('a,b\n1,x\n2,"secret\n3,y\n4,z\n', "row 3 has a quotation mark"),
        ("a,b\nx,2\ny,4\nTotal,6\n", "row 4, the last, is a row of totals"),
        ('{"a": 1}\n{"a": secret}\n', "line 2 is not a JSON object"),
        ('// export\n{"a": 1}\n', "line 1 is not a JSON object"),
        (gzip.compress(CSV.encode(), mtime=0)[:-12], "gzip file is damaged"),
        (b"PAR1secret", "Parquet file is damaged"),
        (b"PK\x03\x04secret", "damaged workbook"),
    ],
)
def test_refusals_name_the_place_and_quote_no_value(saved, content, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}") as refusal:
        read_table(saved(content))
    assert "secret" not in str(refusal.value)


def test_faults_far_into_a_file_keep_their_row(saved):
    rows = b"a,b\n" + (b"1234567." + b"0" * 100 + b",7654321.5\n \n") * 10_000
    with pytest.raises(InputError, match="column 'b', row 20002:"):
        read_table(saved(rows + b"1,x\n"))
    with pytest.raises(InputError, match="--encoding"):
        read_table(saved(rows + b"1,\xe9\n"))


def test_an_endless_line_is_refused(saved):
    with pytest.raises(LimitError, match="16 MiB"):
        read_table(saved(gzip.compress(b"x" * 2**25, 1)))


def test_a_schema_decides_names_and_types(saved):
    features = (
        Feature("Room_No", "category", ("1", " 2", "NA")),
        Feature("age", allow_missing=False),
        Feature("note", "ignored"),
    )
    schema = Schema("regression", features)
    columns = read_table(
        saved("x,AGE ,room no,y\n?,007,1,5\nz,8,2,6\n1,9,NA,7\n1,9,,8\n"), schema, also=["Y"]
    )
    assert_table(
        columns, {"Room_No": ["1", " 2", "NA", None], "age": [7, 8, 9, 9], "Y": [5, 6, 7, 8]}
    )
    with pytest.raises(InputError, match="column 'age', row 3: the value is missing"):
        read_table(saved("age,room_no\n1,1\n,1\n"), schema)
    with pytest.raises(InputError, match="is 'age'; did you mean 'ages'"):
        read_table(saved("ages,room_no\n1,1\n"), schema)
    with pytest.raises(InputError, match="'age' may be 'AGE' or 'Age'"):
        read_table(saved("AGE,Age,room_no\n1,1,1\n"), schema)


@pytest.mark.parametrize(
    ("file", "separator"),
    [
        ("spam.csv", ","),
        ("covid_testing_deid.csv", ","),
        ("simulated_t_cells_7.csv", " "),
        ("cellprofiler_feature.csv", ","),
        ("SDSS_ptsrc_train.tab.gz", r"\s+"),
        ("SDSS_QSO.tab.gz", r"\s+"),
    ],
)
def test_real_tables_as_they_are(file, separator):
    path = shared_file(f"data/{file}")
    expected = pd.read_csv(path, sep=separator)
    pd.testing.assert_frame_equal(
        pd.DataFrame(read_table(path)), expected, check_dtype=False, check_exact=True
    )


@pytest.mark.parametrize("separator", [",", ", "])
def test_two_open_quotation_marks_do_not_swallow_the_rows_between(saved, separator):
    sound = 'a,b,c\n1,"two\nlines",2\n1,"5" nail,2\n'.replace(",", separator)
    assert list(read_table(saved(sound))["b"]) == ["two\nlines", "5 nail"]
    with pytest.raises(InputError, match="row 4 has a quotation mark"):
        read_table(saved(sound + '2,"y,3\n3,z,4\n4,"w,5\n5,v,6\n'.replace(",", separator)))


def test_a_long_cell_near_the_top_is_read(saved):
    assert list(read_table(saved(f"a,b\n1,{'x' * 200_000}\n2,y\n"))["b"]) == ["x" * 200_000, "y"]


def test_a_typed_number_keeps_its_digits_as_text_and_its_point_as_a_number(saved):
    codes = ["V1", "V2", 250.125]
    lines = "\n".join(json.dumps({"code": each, "dose": 1.234, "other": "1,5"}) for each in codes)
    columns = read_table(saved(lines))
    assert list(columns["code"]) == ["V1", "V2", "250.125"]
    assert (columns["dose"][0], columns["other"][0]) == (1.234, 1.5)


def test_a_models_categories_are_read_as_pandas_reads_them(saved):
    path = saved("plan,dose\nNone,1\nthe\u00a0best,#DIV/0!\nodd,2\n")
    for categories, none in [(("the best",), None), (("the best", "None"), "None")]:
        schema = Schema("regression", (Feature("plan", "category", categories), Feature("dose")))
        with pytest.warns(UserWarning, match="not seen in 1 row;"):
            columns = read_table(path, schema)
        assert columns["plan"][:2].tolist() == [none, "the best"]
        np.testing.assert_array_equal(columns["dose"], [1, np.nan, 2])


def test_times_are_spelled_alike_in_every_format(tmp_path):
    times = ["2023-01-10", "2023-01-10 08:30:00"]
    frame = pd.DataFrame({"at": pd.to_datetime(times, format="ISO8601")})
    frame.to_parquet(tmp_path / "times.parquet")
    assert read_table(tmp_path / "times.parquet")["at"].tolist() == times


def test_parquet_files_in_folders_are_not_passed_over(tmp_path):
    (tmp_path / "year=2024").mkdir()
    for folder in (tmp_path, tmp_path / "year=2024"):
        pq.write_table(pa.table({"a": [1]}), folder / "part.parquet")
    with pytest.raises(InputError, match="year=2024"):
        read_table(tmp_path)
