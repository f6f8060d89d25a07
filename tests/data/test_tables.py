import tracemalloc

import numpy as np
import pandas as pd
import pytest

from gated_jax.data import read_matrix, read_table
from gated_jax.data.frames import column_names
from gated_jax.data.schema import Schema
from gated_jax.errors import InputError

X, BITS, NAN = [[0.5, 1, -2], [3, 4.25, 5], [0, 0, 1]], [[0, 1, 1], [1, 0, 0], [1, 1, 0]], np.nan
CLEAN = "0.5,1,-2\n3,4.25,5\n0,0,1\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "clean": CLEAN,
    "header": "a,b,c\n" + CLEAN,
    "header of pixels": "0_0,0_1,1x1\n" + CLEAN,
    "title": "Run 3; second try\n\na,b,c\n" + CLEAN,
    "padded title and empty rows": "Results,,\n,,\n" + CLEAN + ",,\n\n",
    "units": "a,b,c\ncm,cm,kg\n" + CLEAN,
    "joined files": "a,b,c\n" + CLEAN.replace("\n", "\na,b,c\n", 1),
    "comments between rows": CLEAN.replace("\n", "\n# it's 5\" long, or so\n\n", 1),
    "row numbers under #": "#,a,b,c\n4,0.5,1,-2\n9,3,4.25,5\n7,0,0,1",
    "a total": "id,a,b,c\n4,0.5,1,-2\n9,3,4.25,5\n7,0,0,1\n,,,\nTotal,3.5,5.25,4",
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "tabs as padding": CLEAN.replace(",", ",\t").replace("\n", "\t\n"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "savetxt": "# a b c\n 5e-01  1 -2\n3 4.25 5\n0 0 1",
    "decimal commas": "a;b;c\n" + GERMAN,
    "quoted decimal commas": '"0,5","1","-2"\n3,"4,25",5\n0,0,1',
    "pandas": ",0,1,2\n0,0.5,1,-2\n1,3,4.25,5\n2,0,0,1",
    "pandas without its index": "0,1,2\n0.5,1.0,-2.0\n3.0,4.25,5.0\n0.0,0.0,1.0",
    "pandas shuffled": ",0,1,2\n7,0.5,1.0,-2.0\n2,3.0,4.25,5.0\n4,0.0,0.0,1.0",
    "write.csv": '"","V1","V2","V3"\n"a, b",0.5,1,-2\n"c",3,4.25,5\n"d.e",0,0,1',
    "write.table": '"V1" "V2" "V3"\n"1" 0.5 1 -2\n"2" 3 4.25 5\n"3" 0 0 1',
}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "f").write_bytes(text.encode())
        return tmp_path / "f"

    return save


@pytest.mark.parametrize("form", SAME)
def test_ordinary_files_give_the_clean_result(form, saved):
    assert read_matrix(saved(SAME[form])).tolist() == X


def test_excel_and_parquet_give_the_clean_result(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(when=pd.date_range("2020-01-01", periods=3))
    frame.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx", engine="openpyxl") as book:
        frame.to_excel(book, index=False, startrow=2, startcol=1)
        book.sheets["Sheet1"]["B1"] = "Results, 2020"
    for name in ("t.parquet", "t.xlsx"):
        with pytest.warns(UserWarning, match=r"left out when \(date\)"):
            assert read_matrix(tmp_path / name).tolist() == X


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("q1,q2\nn,y\ny,y\nn,n", "q1 q2", 3),
        ("n,y\ny,y\nn,n", "1 2", 3),
        ("5.1,oak\n4.9,elm\n4.7,elm", "1 2", 3),
        ("Trees\nsize,kind\n5.1,oak\n4.9,elm", "size kind", 2),
        ("Votes,\nq1,q2\nn,y\ny,y\nn,n", "q1 q2", 3),
        ("0,1,2,target\n5,7,3,1\n4,2,2,0", "0 1 2 target", 2),
        ("land,2019,2020,2021\n" + "Peru,3.5,4,1\n" * 10, "land 2019 2020 2021", 10),
        ('n,genres\n5,a|b\n7,"c|d\ne"\n# the end\n9,a|c', "n genres", 3),
        ("a,a,\n1,5,\n3,4,", "a a.1", 2),
    ],
)
def test_a_header_is_told_from_words_that_are_data(text, names, rows, saved):
    frame = read_table(saved(text))
    assert ([*frame], len(frame)) == (names.split(), rows)


def test_late_rows_are_read_like_early_ones(saved, monkeypatch):
    monkeypatch.setattr("gated_jax.data.delimited._CELLS_AT_ONCE", 1)
    start = "a,b,c\n" + "5,1,oak\n" * 1500
    assert read_table(saved(start + "0.1,70000,elm")).iloc[-1].tolist() == [0.1, 70000, "elm"]
    with pytest.raises(InputError, match="line 1502: has 2 of the 3"):
        read_table(saved(start + "5,1"))
    with pytest.raises(InputError, match="row 1501: 'l' in column b"):
        read_matrix(saved(start + "5,l,oak"))


def test_a_table_of_single_digits_takes_under_four_times_its_size(saved, rng, monkeypatch):
    monkeypatch.setattr("gated_jax.data.delimited._HEAD_LINES", 20)
    monkeypatch.setattr("gated_jax.data.delimited._CELLS_AT_ONCE", 2**15)
    path = saved("".join(",".join(map(str, row)) + "\n" for row in rng.integers(3, 9, (100, 50))) * 150)
    tracemalloc.start()
    try:
        frame = read_table(path)
        x = Schema.of(frame, "f").matrix(frame, "f", narrow=True)
        assert tracemalloc.get_traced_memory()[1] < 4 * path.stat().st_size
    finally:
        tracemalloc.stop()
    assert x.shape == (15_000, 50)


@pytest.mark.parametrize(
    ("text", "names", "first_row"),
    [
        ("id,a,b\n7,5,6", ["a", "b"], [5, 6]),
        ("id,11,25,40\n3,5,0,1\n8,0,4,2\n9,3,3,0\n14,1,0,5", ["11", "25", "40"], [5, 0, 1]),
        ("id\n7\n5", ["id"], [7]),  # the only column is data, whatever its name
        ('"b" "a"\n"1" 7 5\n"2" 3 4\n"3" 9 8', ["b", "a"], [7, 5]),  # R does not name its row labels
    ],
)
def test_names_stand_over_the_columns_that_are_read(text, names, first_row, saved):
    assert (column_names(saved(text)), read_matrix(saved(text))[0].tolist()) == ([[name] for name in names], first_row)


@pytest.mark.parametrize("text", ["0,1,2\n0,1,1\n1,0,0\n1,1,0", "False,True,TRUE\ntrue,False,False\nTrue,True,FALSE"])
def test_binary_data(text, saved):
    assert read_matrix(saved(text)).tolist() == BITS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NA,nan\n,2\n#N/A,", [[NAN, NAN], [NAN, 2], [NAN, NAN]]),
        ("a,b\n1,\n0,", [[1, NAN], [0, NAN]]),
        ("1,0\n,\n1,?\n,", [[1, 0], [NAN, NAN], [1, NAN]]),
        ("1,2,3\n4,,6", [[1, 2, 3], [4, NAN, 6]]),
        (",a\n0,\n1,5\n2,5", [[NAN], [5], [5]]),
        ("\t5\n\t6", [[NAN, 5], [NAN, 6]]),
    ],
)
def test_missing_values_on_request(text, expected, saved):
    np.testing.assert_array_equal(read_matrix(saved(text), missing=True), expected)


@pytest.mark.parametrize(
    ("text", "missing", "message"),
    [
        ("a,b\n", False, "f holds no rows"),
        ("1,O,1\n1,0,1", False, "row 1: 'O' in column 2"),
        ("5,1\n\n1,NA", False, "row 2: column 2 is missing"),
        (",a,b\nx,1,2\ny,,2", False, "row 2: column a is missing"),
        ("5,1\n#DIV/0!,1", True, "row 2: '#DIV/0!'"),
        ("5,1\n1,inf", True, "row 2: 'inf'"),
        ("5,1\n1,1_0", False, "row 2: '1_0'"),
        ("5,1\n1,1,1", False, "line 1: has 2 of the 3 cells of line 2"),
        ("1e3 2e3\n4,5\n6,7", False, "line 1: names 1 of 2"),
        ("0,1\n1,0\n1,1", False, "line 1: .* header or data"),
        ("0,1,2\n3,4,5", False, "line 1: .* header or data"),
        ("0,1,2\n0.5,1,1", False, "line 1: .* header or data"),
        ("1,2,3\n0,1,1", False, "line 1: .* header or data"),
        ("a,b\n5,oak\n7,elm", False, "column b holds words"),
        ('a,b\n0.5,"1,234"\n7,12', False, "'1,234' in column b is not a number"),
        ("a,b\n5,$12\n7,$3", False, "row 1: '.12' in column b is not a number"),
        ("x\n7,5\n2,5", False, "line 1: names 1 of 2"),
        ("1,234\t5\n7\t12,000", False, "line 1: '1,234' is ambiguous"),
        ("1.234;5\n7;8", False, "line 1: '1.234' is ambiguous"),
        ("1.234;5\n7;0,5", False, "line 1: '1.234' is ambiguous"),
    ],
)
def test_faults_and_ambiguities_are_named(text, missing, message, saved):
    with pytest.raises(InputError, match=message):
        read_matrix(saved(text), missing=missing)
