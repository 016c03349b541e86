"""CSV as people save it gives the clean file's rows, or a message with the file, the line and the setting."""

import csv
import io
import random
import re
import shutil
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from support.files import Inbox

CLEAN = "id,name,price,day\n1,Zoë,1234.5,2024-03-31\n2,Bo,0.25,2024-04-01\n"
TYPES = {"id": "long", "name": "string", "price": "double", "day": "date"}
ROWS = [(1, "Zoë", 1234.5, date(2024, 3, 31)), (2, "Bo", 0.25, date(2024, 4, 1))]
HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)
GERMAN = "id;name;price;day\r\n1;Zoë;1.234,50;31.03.2024\r\n2;Bo;0,25;01.04.2024\r\n"


@pytest.fixture
def inbox(project):
    return Inbox(project)


def cases(names, by_id):
    return pytest.mark.parametrize(names, by_id.values(), ids=by_id)


def column(*cells, delimiter=","):
    """A file whose column `v` has these cells."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("id", "v"), *enumerate(cells)])
    return text.getvalue()


SAVED = {
    **{name: (CLEAN.encode(name), {}) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")},
    "utf-16-be": (("\ufeff" + CLEAN).encode("utf-16-be"), {}),
    "named encoding": (CLEAN.encode("cp850"), {"encoding": "cp850"}),
    "mark beats encoding": (CLEAN.encode("utf-8-sig"), {"encoding": "cp850"}),
    "cr": (CLEAN.replace("\n", "\r"), {}),
    "cr cr lf": (CLEAN.replace("\n", "\r\r\n"), {}),
    "no last line end": (CLEAN.strip(), {}),
    "ctrl-z": (CLEAN + "\x1a", {}),
    "excel unicode text": (CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"), {}),
    "bars": (CLEAN.replace(",", "|"), {}),
    "carets": (CLEAN.replace(",", "^"), {"delimiter": "^"}),
    "spaces": (CLEAN.replace(",", ", "), {}),
    "german": (GERMAN.encode("cp1252"), {}),
    "sep line": ("\ufeffsep=;\r\n" + GERMAN, {}),
    "american": ('id,name,price,day\n1,Zoë,"1,234.50",3/31/2024\n2,Bo,.25,4/1/2024\n', {}),
    "all quoted": ("\ufeff" + "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()), {}),
    "single quotes": (CLEAN.replace("Bo", "'Bo'"), {"quote": "'"}),
    "trailing delimiters": (CLEAN.replace("\n", ",,\n"), {}),
    "trailing in rows": (HEADER + (FIRST + SECOND).replace("\n", ",\n"), {}),
    "empty rows": ("\n,,,\n" + HEADER + "\n" + FIRST + ",,,\n  \n" + SECOND + "\n\n", {}),
    "title": ("Sales report\nMade on 31 March, by Bo\n\n" + CLEAN, {}),
    "excel title": ("Sales report,,,\nDate:,2024-03-31,,\n,,,\n" + CLEAN, {}),
    "title with commas": ("Sales, net, by day\r\n" + GERMAN, {}),
    "comments": ("# one\n# two\n" + CLEAN, {}),
    "skip_rows": ('a,b,c,d\n5" disks\n' + CLEAN, {"skip_rows": 2}),
    "joined": (CLEAN.replace(SECOND, "\ufeff" + HEADER + SECOND), {}),
    "units": (HEADER + "no,,EUR,\n" + FIRST + SECOND, {"header_rows": 2}),
    "no header": (FIRST + SECOND, {"header": list(TYPES)}),
    "footer": (CLEAN + "Total,,1234.75,\n\n(2 rows)\n", {"skip_footer": 2}),
}


@cases(("content", "settings"), SAVED)
def test_a_file_gives_the_same_however_it_was_saved(inbox, content, settings):
    inbox.configure(**settings)
    inbox.load({"a.csv": content})
    assert inbox.types() == TYPES
    inbox.check(ROWS)


MARCH, APRIL = date(2024, 3, 4), date(2024, 4, 3)
VALUES = {
    "long": (["-9223372036854775808", " 7 ", ""], {}, "long", [-(2**63), 7, None]),
    "booleans": (["true", "FALSE"], {}, "boolean", [True, False]),
    "doubles": (["0.30000000000000004", "1E+3", "-inf"], {}, "double", [0.1 + 0.2, 1000.0, float("-inf")]),
    "many digits": (["0.12345678901234567891", "2"], {}, "decimal(38, 20)", [Decimal("0.12345678901234567891"), 2]),
    "big and fine": (["9007199254740993", "0.5"], {}, "decimal(38, 1)", [9007199254740993, Decimal("0.5")]),
    "groups": (["1'234.5", "12,34,567.5", "\u22121,000"], {}, "double", [1234.5, 1234567.5, -1000.0]),
    "french": (["1 234,5", "1\u202f000"], {}, "double", [1234.5, 1000.0]),
    "decimal point": (["1,234"], {"decimal": "."}, "long", [1234]),
    "decimal comma": (["1,234", "1.234"], {"decimal": ","}, "double", [1.234, 1234.0]),
    "named months": (["Mar 4, 2024", "3-APR-2024", "4 March 2024"], {}, "date", [MARCH, APRIL, MARCH]),
    "decided later": (["03/04/2024", "13/04/2024"], {}, "date", [APRIL, date(2024, 4, 13)]),
    "mdy": (["03/04/2024", "3/4/24"], {"date_order": "mdy"}, "date", [MARCH, MARCH]),
    "mdy with dots": (["03.04.2024"], {"date_order": "mdy"}, "date", [MARCH]),
    "ymd": (["68/03/04", "69/03/04"], {"date_order": "ymd"}, "date", [date(2068, 3, 4), date(1969, 3, 4)]),
    "times": (["00:00:00", "23:59:59.5"], {}, "time", [time(0), time(23, 59, 59, 500000)]),
    "twelve hours": (
        ["3/31/2024 12:05 AM", "3/31/2024 12:05:01 PM", "3/31/2024"],
        {},
        "timestamp",
        [datetime(2024, 3, 31, 0, 5), datetime(2024, 3, 31, 12, 5, 1), datetime(2024, 3, 31)],
    ),
    "timezone": (
        ["2024-01-01 12:00:00", "01.07.2024 13:00", "2024-01-01T06:00:00-05:00"],
        {"timezone": "Europe/Berlin"},
        "timestamptz",
        [datetime(2024, month, 1, 11, tzinfo=UTC) for month in (1, 7, 1)],
    ),
    "timezone and midnight": (
        ["2024-01-02", "2024-01-01 12:00:00"],
        {"timezone": "Europe/Berlin"},
        "timestamptz",
        [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (23, 11)],
    ),
    "null_values": (["-", "5"], {"null_values": ["-"]}, "long", [None, 5]),
    "only null_values": (["-", "NA", "5"], {"null_values": ["-"]}, "string", [None, "NA", "5"]),
    "excel's codes": (['="42"', '="007"'], {}, "string", ["42", "007"]),
    "given type": (["1.234,50"], {"columns": {"v": {"type": "decimal(9,2)"}}}, "decimal(9, 2)", [Decimal("1234.5")]),
}


@cases(("cells", "settings", "kind", "values"), VALUES)
def test_values_get_their_type(inbox, cells, settings, kind, values):
    inbox.configure(**settings)
    inbox.load({"a.csv": column(*cells)})
    assert inbox.types()["v"] == kind
    inbox.check(list(enumerate(values)))


TEXTS = [
    ["00731", "5"],
    ["12345678901234567890123", "5"],
    ["+49301234"],
    ["12E3"],
    ["030 123 456", "555 123 456"],
    ["192.168.100.101", "192.168.100.102"],
    ["1.2.24"],
    ["1,5", "2.5"],
    ["13/01/2024", "01/13/2024"],
    ["2024-02-30", "2024-02-29"],
    ["23:00:00", "25:00:00"],
    ["10:00:00+02:00"],
    ["2024-01-01 10:00:00 EST"],
    ["2024-01-01 10:00:00", "2024-01-01 10:00:00+02:00"],
    ["NA", "None", "DE"],
    ["1.50", "TRUE", "03/04/2024", "x"],
    ['a "b", c', "line\r\nbreak\n\n", " padded ", "back\\slash\\", "=1+1", "\U0001f600"],
]


def test_what_only_looks_like_a_value_stays_as_it_was_written(project, inbox):
    inbox.put({f"t{i}.csv": column(*cells) for i, cells in enumerate(TEXTS)})
    project.pipeline({"url": "in"})
    project.run()
    found = [[row[1] for row in sorted(project.table(f"t{i}").rows())] for i in range(len(TEXTS))]
    assert [pair for pair in zip(found, TEXTS, strict=True) if pair[0] != pair[1]] == []


@cases(
    ("content", "settings", "rows"),
    {
        "empty text": ('id,v\n1,""\n2,\n', {}, [(1, ""), (2, None)]),
        "all quoted": ('"id","v"\n"1",""\n"2","a"\n', {}, [(1, None), (2, "a")]),
        "inches": ('id,v\n1,5" disk\n2,3" disk\n', {}, [(1, '5" disk'), (2, '3" disk')]),
        "no quotes": ('id\tv\n1\t"a\n2\tb"\n', {"quote": "none"}, [(1, '"a'), (2, 'b"')]),
        "escape": ('id,v\n1,"a\\"b\\\\"\n', {"escape": "\\"}, [(1, 'a"b\\')]),
        "pad_rows": ("id,v,w\n1\n2,a\n", {"pad_rows": True}, [(1, None, None), (2, "a", None)]),
        "comma in a name": ('id,"name, full"\n1,  a\n', {}, [(1, "  a")]),
        "pandas index": (",v\n0,a\n1,b\n", {}, [(0, "a"), (1, "b")]),
        "one column": ("v\na;b\nc\nd\ne\n", {}, [("a;b",), ("c",), ("d",), ("e",)]),
        "header false": ("1,a\n2,b\n", {"header": False}, [(1, "a"), (2, "b")]),
        "years as names": ("v,2023\na,1\n", {"header": True}, [("a", 1)]),
        "a row named total": ("v,n\na,1\ntotal,2\n", {"skip_footer": 0}, [("a", 1), ("total", 2)]),
        "title over text": ("Report\n\nv,w\na,b\nc,d\n", {}, [("a", "b"), ("c", "d")]),
        "other dates decide": ("a,b\n03/04/2024,03/31/2024\n", {}, [(MARCH, date(2024, 3, 31))]),
        "other numbers decide": ("a;b\n1.234;0,5\n", {}, [(1234, 0.5)]),
        "addresses do not": ("ip,secs\n192.168.100.101,1.250\n", {}, [("192.168.100.101", 1.25)]),
    },
)
def test_fields_are_split_as_their_writer_meant(inbox, content, settings, rows):
    inbox.configure(**settings)
    inbox.load({"a.csv": content})
    inbox.check(rows)


@cases(
    ("content", "line", "setting"),
    {
        "day or month": (column("01/01/2024", "03/04/2024"), 3, "date_order"),
        "short year": (column("31/03/24"), 2, "date_order"),
        "comma": (column("1,234"), 2, "decimal"),
        "point": (column("1.234", delimiter=";"), 2, "decimal"),
        "delimiter": ("a,b;c\nd,e;f\n", 1, "delimiter"),
        "one column of commas": ("price\n1,5\n2,5\n", 2, "delimiter"),
        "no header": (FIRST + SECOND, 1, "header"),
        "name twice": ("id,v,V\n1,2,3\n", 1, "header"),
        "units": (HEADER + "no,,EUR,\n" + FIRST + SECOND, 2, "header_rows"),
        "total": (CLEAN + "Total,,1234.75,\n", 4, "skip_footer"),
        "title or header": ("a\nb,c\nd,e\n", 2, "skip_rows"),
        "short row": ('id,v\r\n1,"a\r\nb"\r\n2\r\n3,c\r\n', 4, "pad_rows"),
        "long row": ("id,v\r1,a\r2,b,c\r3,d\r", 3, "delimiter"),
        "open quote": ('id,v\n1,a\n2,"b\n3,c\n', 3, "quote"),
        "backslashes": ('id,v\n1,"a \\"b\\" c"\n', 2, "escape"),
        "cyrillic": ("id,v\n1,a\n2,Привет\n".encode("cp1251"), 3, "encoding"),
        "two encodings": ("id,v\n1,é\n".encode() + "2,é\n".encode("cp1252"), "[23]", "encoding"),
        "half of utf-16": (CLEAN.encode("utf-16")[:-1], 3, "encoding"),
        "nul": ("id,v\n1,a\n\0\0\0\0", 3, "encoding"),
        "joined in another order": ("id,v\n1,a\nv,id\nb,2\n", 3, "header"),
        "joined in another case": ("id,v\n1,a\nID,V\n2,b\n", 3, "header"),
    },
)
def test_what_is_in_doubt_is_refused_with_its_line_and_setting(inbox, content, line, setting):
    message = inbox.refuse({"a.csv": content})
    assert re.search(f"a.csv:{line}: ", message) and setting in message, message
    assert not inbox.table.exists()


@cases(
    ("files", "setting"),
    {
        "wide title": (["Sales, March\n\nid,v\n1,a\n2,b\n"], "skip_rows"),
        "dated title": (["Date:,2024-03-31\n\nid,v\n1,a\n2,b\n"], "skip_rows"),
        "thousands": (["id\tv\n1\t1.234,5\n", "id\tv\n2\t2.500\n"], "decimal"),
        "lost header": (["v,w\nann,Rome\n", "bob,Oslo\ncy,Bern\n"], "header"),
        "error page": (["id,v\n1,a\n", "<html>\n<h1>Bad Gateway</h1>\n</html>\n"], "header"),
    },
)
def test_a_trap_in_the_last_file_is_refused(project, inbox, files, setting):
    for together in (True, False)[: len(files)]:
        shutil.rmtree(project.lake, ignore_errors=True)
        inbox.configure(path=f"{together}*")
        *sound, (name, trap) = ((f"{together}{i}.csv", content) for i, content in enumerate(files))
        (inbox.put if together else inbox.load)(dict(sound))
        message = inbox.refuse({name: trap})
        assert f"{name}:" in message and setting in message, message


def test_utf8_is_read_as_such_whatever_the_encoding_says(inbox):
    inbox.configure(encoding="windows-1252")
    inbox.load({"a.csv": "id,v\n1,Zoë\n"})
    inbox.check([(1, "Zoë")])


@pytest.mark.parametrize("together", [True, False])
def test_columns_are_matched_by_name(inbox, together):
    (inbox.put if together else inbox.load)({"1.csv": "id,x\n1,a\n"})
    inbox.load({"2.csv": "\ufeffX, ID ,y\nb,2,c\n", "3.csv": "id\n3\n"})
    assert inbox.types() == {"id": "long", "x": "string", "y": "string"}
    inbox.check([(1, "a", None), (2, "b", "c"), (3, None, None)])


def test_each_guess_is_named_in_a_warning(inbox):
    warnings = str(inbox.load({"a.csv": "Report\n\nid,v,n\n1,é,N/A\n2,b,5\n3,c,\\N\n".encode("cp1252")})["warnings"])
    assert "Windows-1252" in warnings and "skip_rows" in warnings and "NULL" in warnings
    inbox.check([(1, "é", None), (2, "b", 5), (3, "c", None)])


@pytest.mark.parametrize("files", [[column("NA", "5")], [column("NA"), column("5")]], ids=["at once", "later"])
@pytest.mark.parametrize("strict", [False, True])
def test_a_word_becomes_null_only_with_a_warning(project, inbox, files, strict):
    inbox.configure(strict=strict)
    for content in files[:-1]:
        inbox.load({"a.csv": content})
    inbox.put({"b.csv": files[-1]})
    done = project.tidegate("run", "shop", status=int(strict))
    assert ("strict" if strict else "NULL") in done.stderr


def test_a_setting_that_changes_how_loaded_files_read_is_not_ignored(inbox):
    inbox.load({"a.csv": "id,v\n1,Dvořák\n".encode("cp1250")})
    inbox.configure(encoding="windows-1250")
    warnings = str(inbox.load({})["warnings"])
    assert "--full" in warnings or inbox.table.rows() == [(1, "Dvořák", "a.csv")]


def test_types_and_encoding_do_not_rest_on_a_sample(project, inbox):
    rows = "1,1,01/02/2024,a\n" * 150_000
    inbox.load({"a.csv": f"code,n,day,name\n{rows}007,0.5,01/13/2024,é\n".encode("cp1252")})
    assert project.query("SELECT code, n, day::text, name, count(*) FROM t GROUP BY ALL ORDER BY 1") == [
        ("007", 0.5, "2024-01-13", "é", 1),
        ("1", 1, "2024-01-02", "a", 150_000),
    ]


@pytest.mark.parametrize(("encoding", "count"), [("utf-8", 36), ("utf-16", 3)])
def test_quoted_line_breaks_survive_being_read_in_parts(inbox, encoding, count):
    chance = random.Random(1)
    pieces = ['"', ",", "\n", "\r\n", "é", "\U0001f600", '\n7,"x"\n', "word " * 20]
    cells = ["x" + "".join(chance.choices(pieces, k=chance.randrange(130))) for _ in range(1000)] * count
    inbox.load({"a.csv": column(*cells).encode(encoding)}, "--threads", "3")
    assert inbox.table.arrow().sort_by("id")["v"].to_pylist() == cells
