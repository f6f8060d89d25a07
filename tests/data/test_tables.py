import numpy as np
import pytest

from gated_jax.data.tables import header, parse_table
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


@pytest.mark.parametrize("form", SAME)
def test_ordinary_files_give_the_clean_result(form):
    assert parse_table(SAME[form], "f").tolist() == X


@pytest.mark.parametrize(
    ("text", "names", "first_row"),
    [
        ("id,a,b\n7,5,6", ["a", "b"], [5, 6]),
        ("id\n7\n5", ["id"], [7]),  # the only column is data, whatever its name
        ('"id" "a"\n"1" 7 5\n"2" 3 4\n"3" 9 8', ["id", "a"], [7, 5]),  # R does not name its row labels
    ],
)
def test_names_stand_over_the_columns_that_are_read(text, names, first_row):
    assert (header(text), parse_table(text, "f")[0].tolist()) == ([[name] for name in names], first_row)


@pytest.mark.parametrize("text", ["0,1,2\n0,1,1\n1,0,0\n1,1,0", "False,True,TRUE\ntrue,False,False\nTrue,True,FALSE"])
def test_binary_data(text):
    assert parse_table(text, "f").tolist() == BITS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NA,nan\n,2\n#N/A,", [[NAN, NAN], [NAN, 2], [NAN, NAN]]),
        ("a,b\n1,\n0,", [[1, NAN], [0, NAN]]),
        ("1,2,3\n4,,6", [[1, 2, 3], [4, NAN, 6]]),
        (",a\n0,\n1,5\n2,5", [[NAN], [5], [5]]),
        ("\t5\n\t6", [[NAN, 5], [NAN, 6]]),
    ],
)
def test_missing_values_on_request(text, expected):
    np.testing.assert_array_equal(parse_table(text, "f", missing=True), expected)


@pytest.mark.parametrize(
    ("text", "missing", "message"),
    [
        ("a,b\n", False, "f holds no rows"),
        ("1,O,1\n1,0,1", False, "line 1: 'O' in column 2"),
        ("5,1\n\n1,NA", False, r"line 3: column 2 is missing \('NA'\)"),
        (",a,b\nx,1,2\ny,,2", False, "line 3: column 2 is missing"),
        ("5,1\n#DIV/0!,1", True, "line 2: '#DIV/0!'"),
        ("5,1\n1,inf", True, "line 2: 'inf'"),
        ("5,1\n1,1_0", False, "line 2: '1_0'"),
        ("5,1\n1,1,1", False, "line 1: has 2 of the 3 cells of line 2"),
        ("1e3 2e3\n4,5\n6,7", False, "line 1: has 1 of the 2"),
        ("0,1\n1,0\n1,1", False, "line 1: .* header or data"),
        ("0,1,2\n3,4,5", False, "line 1: .* header or data"),
        ("0,1,2\n0.5,1,1", False, "line 1: .* header or data"),
        ("1,2,3\n0,1,1", False, "line 1: .* header or data"),
        (",Unnamed: 0,a\n0,0,5\n1,1,7\n2,2,6", False, "column 2 counts the rows"),
        ("0,5\n1,7\n2,6", False, "column 1 counts the rows"),
        ("x\n7,5\n2,5", False, "line 1: names 1 of 2"),
        ("1,234\t5\n7\t12,000", False, "line 1: '1,234' is ambiguous"),
        ("1.234;5\n7;8", False, "line 1: '1.234' is ambiguous"),
        ("1.234;5\n7;0,5", False, "line 1: '1.234' is ambiguous"),
        ("1,0\n,\n1,1", True, "line 2: every cell is empty"),
        ("1,0,,", True, "ends in a separator"),
    ],
)
def test_faults_and_ambiguities_are_named(text, missing, message):
    with pytest.raises(InputError, match=message):
        parse_table(text, "f", missing=missing)
