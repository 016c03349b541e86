"""What is peculiar to SQLite: loose types, times as text, and the write-ahead log."""

import datetime as dt
from decimal import Decimal

import pytest
from support.project import full, incremental

# Declared type: (values as stored, Iceberg type, values as loaded if they differ)
CASES = {
    "INTEGER": ([-(2**63), 2**63 - 1], "long", None),
    "REAL": ([5e-324, float("inf")], "double", None),
    "NVARCHAR(9)": (["", "🌊\0x"], "string", None),
    "BLOB": ([b"", b"\x00\xff"], "binary", None),
    "BOOLEAN": ([1, "false"], "boolean", [True, False]),
    "NUMERIC(10,2)": ([0.99, -99999999], "decimal(10, 2)", [Decimal("0.99"), Decimal(-99999999)]),
    "DATE": (["0001-01-01", "9999-12-31"], "date", [dt.date.min, dt.date.max]),
    "TIME": (["00:00", "23:59:59.999999"], "time", [dt.time.min, dt.time.max]),
    "DATETIME": (
        ["9999-12-31 23:59:59.999999000", "2025-01-05T10:00+02:00"],
        "timestamp",
        [dt.datetime.max, dt.datetime(2025, 1, 5, 8)],
    ),
    "TIMESTAMPTZ": (
        ["1969-12-31T23:59:59Z", None],
        "timestamptz",
        [dt.datetime(1969, 12, 31, 23, 59, 59, 0, dt.UTC), None],
    ),
    "NUMERIC": ([1, 2.5], "double", [1.0, 2.5]),
    "JSON": (['{"a": 1}', None], "string", None),
    "": ([1, 2], "long", None),
}


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le"])
def test_each_declared_type_arrives_at_its_extremes(project, lite, encoding):
    lite.sql(f"PRAGMA encoding = '{encoding}'")
    lite.sql(f"CREATE TABLE t ({', '.join(f'c{i} {kind}' for i, kind in enumerate(CASES))})")
    for row in zip(*(stored for stored, _, _ in CASES.values()), strict=True):
        lite.sql(f"INSERT INTO t VALUES ({', '.join('?' * len(row))})", *row)
    project.pipeline(lite, full("t"))
    assert project.run(env={"TZ": "Asia/Tokyo"})["t"]["warnings"] == []
    assert list(project.table().types().values()) == [kind for _, kind, _ in CASES.values()]
    project.table().check(zip(*(loaded or stored for stored, _, loaded in CASES.values()), strict=True))


@pytest.mark.parametrize(
    ("declared", "stored", "loaded"),
    [
        ("INTEGER", [1, "n/a", 2.5], ["1", "n/a", "2.5"]),
        ("INTEGER", [1, 2.5], [1.0, 2.5]),
        ("INTEGER", [2**53 + 1, 0.5], [str(2**53 + 1), "0.5"]),
        ("TIMESTAMP", [1700000000, "2025-01-05 10:00"], ["1700000000", "2025-01-05 10:00"]),
        ("DATETIME", [1700000000], [1700000000]),
        ("DATETIME", ["2025-01-05 10:00:00.123456789"], ["2025-01-05 10:00:00.123456789"]),
        ("DATE", ["2025-02-30"], ["2025-02-30"]),
        ("NUMERIC(10,2)", [0.1 + 0.2], [0.1 + 0.2]),
        ("BOOLEAN", [1, 5], [1, 5]),
        ("TEXT", ["a", b"\xff"], [b"a", b"\xff"]),
    ],
)
def test_values_that_break_the_declared_type_survive_in_a_wider_one(project, lite, declared, stored, loaded):
    lite.sql(f"CREATE TABLE t (v {declared})")
    for value in stored:
        lite.sql("INSERT INTO t VALUES (?)", value)
    project.pipeline(lite, full("t"))
    assert f'column "v" is declared {declared} but holds' in project.run()["t"]["warnings"][0]
    project.table().check((value,) for value in loaded)


def test_a_later_value_that_breaks_the_type_is_refused_until_a_reload(project, lite):
    lite.sql("CREATE TABLE t (id int PRIMARY KEY, n INTEGER); INSERT INTO t VALUES (1, 1)")
    project.pipeline(lite, incremental("t", "id"))
    project.run()
    lite.sql("INSERT INTO t VALUES (2, 2.5)")
    assert 'column "n" (long) of the row id=2: the value "2.5" is not a whole number' in project.error(status=1)
    assert project.bookmark() == 1
    project.run("--full")
    project.table().check([(1, 1.0), (2, 2.5)])


@pytest.mark.parametrize(
    ("declared", "first", "later"),
    [
        ("INTEGER", 1, "n/a"),
        ("TIMESTAMP", "2025-01-05 10:00", 1700000000),
        ("TIMESTAMP", 1700000000, "2025-01-05 10:00"),
    ],
)
def test_a_later_value_of_another_kind_is_refused_until_a_reload_makes_text(project, lite, declared, first, later):
    lite.sql(f"CREATE TABLE t (id int PRIMARY KEY, v {declared}); INSERT INTO t VALUES (1, {first!r})")
    project.pipeline(lite, incremental("t", "id"))
    project.run()
    lite.sql(f"INSERT INTO t VALUES (2, {later!r})")
    error = project.error(status=1)
    assert "id=2" in error and str(later) in error and project.bookmark() == 1
    project.run("--full")
    project.table().check([(1, str(first)), (2, str(later))])


@pytest.mark.parametrize(("number", "text"), [(10001, "02134"), (1.5, "1.10")])
def test_later_text_is_never_read_as_a_number(project, lite, number, text):
    lite.sql("CREATE TABLE t (v)")
    lite.sql("INSERT INTO t VALUES (?)", number)
    project.pipeline(lite, full("t"))
    project.run()
    lite.sql("INSERT INTO t VALUES (?)", text)
    assert f'the value "{text}" is text' in project.error(status=1)


@pytest.mark.parametrize(
    ("declared", "first", "second"), [("DATETIME", "'2025-01-01 10:00'", "'2025-01-01T10:00'"), ("", "'7'", "7")]
)
def test_two_spellings_of_one_key_do_not_overwrite_each_other(project, lite, declared, first, second):
    lite.sql(f"CREATE TABLE t (k {declared} PRIMARY KEY, n int); INSERT INTO t VALUES ({first}, 1)")
    project.pipeline(lite, incremental("t", "n"))
    project.run()
    lite.sql(f"INSERT INTO t VALUES ({second}, 2)")
    assert "more than one row has the key" in project.error(status=1)


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_unix_time_in_the_future_hides_no_later_row(project, lite, unit):
    lite.sql(f"CREATE TABLE t (id int PRIMARY KEY, at DATETIME); INSERT INTO t VALUES (1, {1_700_000_000 * unit})")
    lite.sql(f"INSERT INTO t VALUES (2, {4_100_000_000 * unit})")
    project.pipeline(lite, incremental("t", "at"))
    project.run()
    lite.sql(f"INSERT INTO t VALUES (3, {1_700_000_001 * unit})")
    project.run()
    project.table().check(lite.rows("t"))
    assert project.bookmark() == 1_700_000_001 * unit


def test_a_zero_date_becomes_null_and_is_counted(project, lite):
    lite.sql("CREATE TABLE t (at DATETIME); INSERT INTO t VALUES ('0000-00-00 00:00:00')")
    project.pipeline(lite, full("t"))
    assert "a zero date became NULL (1 value)" in project.run()["t"]["warnings"][0]
    project.table().check([(None,)])


@pytest.mark.parametrize("declared", ["DATETIME", "TEXT"])
def test_times_are_compared_by_meaning_however_they_are_spelled(project, lite, declared):
    lite.sql(f"CREATE TABLE t (id int PRIMARY KEY, at {declared}); INSERT INTO t VALUES (1, '2025-01-05T09:00:00')")
    project.pipeline(lite, incremental("t", "at", lookback="0s"))
    project.run()
    lite.sql("INSERT INTO t VALUES (2, '2025-01-05 10:00:00'), (3, '2025-01-04T23:30-11:00')")
    assert project.run()["t"]["inserted"] == 2
    assert project.bookmark() == "2025-01-05T10:30:00"
    lite.sql("INSERT INTO t VALUES (4, '01/06/2025')")
    assert '"01/06/2025", which is not an ISO 8601' in project.error(status=1)


def test_rows_still_in_the_write_ahead_log_are_read_and_the_file_is_left_alone(project, lite):
    lite.sql("PRAGMA journal_mode = WAL")
    lite.sql("CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO t VALUES (1)")
    lite.sql("BEGIN; INSERT INTO t VALUES (2)")
    stored = lite.path.read_bytes()
    project.pipeline(lite, incremental("t", "id"))
    assert project.run()["t"]["warnings"] == []
    project.table().check([(1,)])
    lite.sql("COMMIT")
    project.run()
    project.table().check([(1,), (2,)])
    assert lite.path.read_bytes() == stored


def test_a_rowid_that_is_given_out_again_is_warned_of_and_arrives(project, lite):
    lite.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t (v) VALUES ('a'), ('b'), ('c')")
    project.pipeline(lite, incremental("t", "id"))
    assert "AUTOINCREMENT" in project.run()["t"]["warnings"][0]
    lite.sql("DELETE FROM t WHERE id = 3; INSERT INTO t (v) VALUES ('new')")
    project.run()
    project.table().check(lite.rows("t"))


def test_a_file_that_is_missing_or_no_database_is_refused_and_not_created(project):
    project.pipeline({"url": "sqlite:shop.db"})
    assert "there is no SQLite database at" in project.error(status=2)
    assert not (project.folder / "shop.db").exists()
    project.write("shop.db", "name,price\n" * 100)
    assert "file is not a database" in project.error(status=1)
