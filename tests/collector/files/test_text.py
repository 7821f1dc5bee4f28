import pytest

from tailgate_collector.files.text import BadTable, read_table


def read(text):
    return read_table(text, lambda cells: "time" in cells)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("time,n\n1,2\n", [(2, ["1", "2"])]),
        ("Title, of it\r\n\r\ntime;n;a, b\r\n;;\r\n1,5; 2\r\n", [(5, ["1,5", "2"])]),
        ('"a;b;c"|"time"\r# note\r#N/A|1\r', [(3, ["#N/A", "1"])]),
        ("time,n,pass|fail\n1,2,a|b\n", [(2, ["1", "2", "a|b"])]),
        ("time\n1,5\n", [(2, ["1,5"])]),
    ],
)
def test_the_header_decides_the_delimiter(text, rows):
    assert list(read(text).rows) == rows


def test_without_a_header_every_row_is_read():
    table = read("# a, b\n1;2\n3;4")
    assert (table.header, list(table.rows)) == (None, [(2, ["1", "2"]), (3, ["3", "4"])])


def test_a_quote_left_open_is_an_error():
    with pytest.raises(BadTable, match=r"line 3: .* check its quotes"):
        list(read('time,n\n1,"2\n3,4\n').rows)
