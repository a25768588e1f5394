"""The files that `recommend` reads and writes."""

import pytest
from django.core.management.base import CommandError

from ppsr_party.records.files import read_ids, write_csv


@pytest.mark.parametrize(
    "content",
    [
        "007\nzoë\na,b",
        " 007 \r\n\r\nzoë\r\na,b\r\n",
        '"007",\n"zoë",\n"a,b",\n'.encode("utf-8-sig"),
        "User ID\n007\nzoë\na,b\n",
        'user_id\n007\nzoë\n"a,b"\n',
        'user_id,\n007,\nzoë,\n"a,b",\n',
        "New users\nname;user_id\nx;007\n;\ny;zoë\nz;a,b\n",
    ],
)
def test_ids_as_people_save_them(folder, content):
    assert read_ids(folder(ids=content) / "ids.csv", header="user_id") == ["007", "zoë", "a,b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\n1.23E+15\n", r"line 2: the id is '1.23E\+15'"),
        ("a\n" + "x" * 201, "line 2: the id is longer than 200"),
        ("name,user_id\nx,a\ny\n", "line 3: 'y' does not fit the header"),
        (b"PK\x03\x04\x14\x00", "workbook"),
    ],
)
def test_bad_lists_of_ids(folder, content, message):
    with pytest.raises(CommandError, match=message):
        read_ids(folder(ids=content) / "ids.csv", header="user_id")


def test_a_list_in_another_encoding(folder):
    path = folder(ids="zoë".encode("utf-16")) / "ids.csv"
    assert read_ids(path, header="user_id", encoding="utf-16") == ["zoë"]


def test_a_missing_list(tmp_path):
    with pytest.raises(CommandError, match="absent: No such file"):
        read_ids(tmp_path / "absent", header="user_id")


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path, capsys):
    rows = [("=1+1", -0.5), ("-5", -3), ("'@a", 1e-9)]
    expected = "user_id,'+score\n'=1+1,-0.5\n-5,-3\n''@a,1e-09\n"
    write_csv(None, ("user_id", "+score"), rows)
    write_csv(tmp_path / "out.csv", ("user_id", "+score"), rows)
    assert capsys.readouterr().out == (tmp_path / "out.csv").read_text() == expected
    assert read_ids(tmp_path / "out.csv", header="user_id") == ["=1+1", "-5", "'@a"]


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    def interrupted():
        yield ("a",)
        raise KeyboardInterrupt

    path = tmp_path / "out.csv"
    path.write_text("old")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt):
        write_csv(path, ("id",), interrupted())
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
    write_csv(path, ("id",), [("a",)])
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("id\na\n", 0o600)
