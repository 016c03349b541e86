"""Every type of MySQL and MariaDB arrives exactly, and alike whether it is copied or comes through the log."""

import datetime as dt
import json
import random
import struct
import uuid
from decimal import Decimal

import pytest
from support.project import full, incremental, log_based

only_mysql = pytest.mark.parametrize("my", ["mysql"], indirect=True)
only_mariadb = pytest.mark.parametrize("my", ["mariadb"], indirect=True)


def same(*values):
    return [(str(value), value) for value in values]


def texts(*values):
    return [(f"_utf8mb4 x'{value.encode().hex()}'", value) for value in values]


def decimals(*values):
    return [(value, Decimal(value)) for value in values]


def times(parse, *values):
    return [(f"'{value}'", parse(value)) for value in values]


def utc(text):
    return dt.datetime.fromisoformat(text).replace(tzinfo=dt.UTC)


def single(value):
    return struct.unpack("f", struct.pack("f", value))[0]


LABELS = ", ".join(f"'l{i}'" for i in range(300))
MEMBERS = ", ".join(f"'m{i}'" for i in range(64))
POINT = struct.pack("<IBIdd", 0, 1, 1, 1.5, -2)
WIDE = "9" * 35 + "." + "9" * 30

# By declaration: the lake's type, and each value in SQL and as it must arrive.
TYPES = {
    "tinyint(1)": ("int", same(0, 1, 5, -3)),
    "tinyint unsigned": ("int", same(200, 255)),
    "smallint": ("int", same(-32768, 32767)),
    "smallint unsigned zerofill": ("int", same(7, 65535)),
    "mediumint": ("int", same(-8388608, -1, 8388607)),
    "mediumint unsigned": ("int", same(16777215)),
    "int": ("int", same(-(2**31), 2**31 - 1)),
    "int unsigned": ("long", same(4000000000)),
    "bigint": ("long", same(-(2**63), 2**63 - 1)),
    "bigint unsigned": ("decimal(20, 0)", decimals("0", "18446744073709551615")),
    "bit(1)": ("int", same(0, 1)),
    "bit(10)": ("int", same(513)),
    "bit(32)": ("long", same(2**32 - 1)),
    "bit(64)": ("decimal(20, 0)", decimals("18446744073709551615", "1")),
    "year": ("int", same(0, 1901, 2155)),
    "float": ("float", same(*map(single, [0.1, 16777215, 1.2345678e-30, -3.4e38]))),
    "float(7,3)": ("float", [("1234.567", single(1234.567))]),
    "double": ("double", same(0.1 + 0.2, -1.7976931348623157e308, 5e-324)),
    "decimal(1,0)": ("decimal(1, 0)", decimals("-9", "0")),
    "decimal(5,5)": ("decimal(5, 5)", decimals("-0.00001", "0.99999", "0")),
    "decimal(12,2)": ("decimal(12, 2)", decimals("-1234567890.12", "0.05", "1000000000.00")),
    "decimal(18,9)": ("decimal(18, 9)", decimals("-999999999.999999999", "1.000000001")),
    "decimal(38,10)": ("decimal(38, 10)", decimals("9" * 28 + "." + "9" * 10, "-1" + "0" * 27 + ".0000000001")),
    "decimal(65,30)": ("string", [(WIDE, WIDE), ("-" + WIDE, "-" + WIDE), ("-0.5", "-0.5" + "0" * 29)]),
    "decimal(40,1) zerofill": ("string", [("1.5", "1.5"), ("0", "0.0")]),
    "date": ("date", [*times(dt.date.fromisoformat, "0001-01-01", "1969-12-31", "9999-12-31"), ("'0000-00-00'", None)]),
    "datetime": ("timestamp", [*times(dt.datetime.fromisoformat, "2025-01-05 00:00:00"), ("'2025-00-10'", None)]),
    "datetime(1)": ("timestamp", times(dt.datetime.fromisoformat, "1000-01-01 23:59:59.9")),
    "datetime(3)": ("timestamp", times(dt.datetime.fromisoformat, "2024-02-29 12:00:00.007")),
    "datetime(6)": ("timestamp", times(dt.datetime.fromisoformat, "9999-12-31 23:59:59.999999")),
    "timestamp NULL": ("timestamptz", [*times(utc, "1970-01-01 00:00:01"), ("'0000-00-00 00:00:00'", None)]),
    "timestamp(2) NULL": ("timestamptz", times(utc, "2025-03-30 01:30:00.25")),
    "timestamp(6) NULL": ("timestamptz", times(utc, "2038-01-19 03:14:07.999999")),
    "time": ("time", times(dt.time.fromisoformat, "00:00:00", "23:59:59")),
    "time(4)": ("time", times(dt.time.fromisoformat, "01:02:03.0004")),
    "time(6)": ("time", times(dt.time.fromisoformat, "23:59:59.999999")),
    "char(5)": ("string", [*texts("", " a", "🌊"), ("'a  '", "a")]),
    "char(255)": ("string", texts("é" * 255)),
    "varchar(10)": ("string", texts("", "a  ", "\0'\\")),
    "varchar(300)": ("string", texts("🌊" * 300)),
    "tinytext": ("string", texts("x" * 255)),
    "mediumtext": ("string", texts("", "ü" * 40000)),
    "longtext": ("string", texts("long")),
    "binary(4)": ("binary", [("x'AB'", b"\xab\0\0\0"), ("''", bytes(4)), ("'ab  '", b"ab  ")]),
    "varbinary(4)": ("binary", [("x'00FF00'", b"\0\xff\0"), ("''", b"")]),
    "blob": ("binary", [("x'FFFE'", b"\xff\xfe")]),
    "enum('a', 'it''s', 'b\\\\c,)', '', 'x\\ny')": ("string", texts("a", "it's", "b\\c,)", "", "x\ny")),
    f"enum({LABELS})": ("string", [*texts("l0", "l299"), ("'wrong'", "")]),
    "enum('été', 'b') CHARACTER SET latin1": ("string", texts("été")),
    "set('a', 'b', 'ç')": ("string", [*texts("", "a,ç"), ("'b,a'", "a,b")]),
    f"set({MEMBERS})": ("string", texts("m0,m31,m32,m63")),
    "point": ("binary", [("POINT(1.5, -2)", POINT)]),
    "geometry": ("binary", [("POINT(1.5, -2)", POINT)]),
    "json": ("string", texts('{"n": 9007199254740993}', "null")),
    "varchar(9) CHARACTER SET latin1": ("string", texts("café €", "plain")),
    "varchar(9) CHARACTER SET cp1251": ("string", texts("Привет")),
    "varchar(9) CHARACTER SET swe7": ("string", texts("Ärlig")),
    "varchar(9) CHARACTER SET utf8mb3": ("string", texts("日本語")),
    "char(9) CHARACTER SET ucs2": ("string", texts("日本 a", "")),
    "char(9) CHARACTER SET utf16": ("string", texts("🌊é")),
    "text CHARACTER SET utf16le": ("string", texts("🌊é ")),
    "char(9) CHARACTER SET utf32": ("string", texts("🌊é")),
    "varchar(9) CHARACTER SET sjis": ("string", texts("表ｱa")),
    "varchar(9) CHARACTER SET ujis": ("string", texts("丂ｱ日")),
    "varchar(9) CHARACTER SET gbk": ("string", texts("中文a")),
}
UUIDS = [uuid.UUID(text) for text in ("123e4567-e89b-12d3-a456-426655440000", "0190a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b")]
ADDRESSES = [
    "::",
    "::1",
    "2001:db8::",
    "1::2:3:4:5:6:7",
    "1:0:2::3:0",
    "::ffff:1.2.3.4",
    "::1.2.3.4",
    "a:b:c:d:e:f:1:2",
]
OWN_TYPES = {
    "mysql": {
        "vector(2)": ("binary", [("STRING_TO_VECTOR('[1.5, 2]')", struct.pack("<ff", 1.5, 2))]),
        "varchar(9) CHARACTER SET gb18030": ("string", texts("中À🌊")),
    },
    "mariadb": {
        "uuid": ("uuid", [(f"'{value}'", value) for value in [*UUIDS, uuid.UUID(int=0), uuid.UUID(int=255 << 120)]]),
        "inet6": ("string", texts(*ADDRESSES)),
        "inet4": ("string", texts("10.0.0.0", "255.1.2.3")),
        "text COMPRESSED": ("string", texts("", "short", "long " * 999)),
        "varchar(255) COMPRESSED CHARACTER SET latin1": ("string", texts("é" * 255, "a")),
    },
}


def both_ways(project, my, declarations, rows, **settings):
    """Loads rows of SQL values as the tables `logged`, by inserts in the log, and `t`, by a copy."""
    my.sql(f"CREATE TABLE t (id int PRIMARY KEY, {declarations})")
    project.pipeline(my, log_based("t", rename="logged", **settings), full("t", **settings))
    project.run("--table", "logged")
    values = ", ".join(f"({number}, {', '.join(row)})" for number, row in enumerate(rows))
    my.sql(f"SET sql_mode = ''; INSERT INTO t VALUES {values}")


def check_both(project, expected):
    results = project.run()
    assert not results["logged"]["whole"], results["logged"]["warnings"]
    for name in ("t", "logged"):
        project.table(name).check([(number, *row) for number, row in enumerate(expected)])
    return results


@pytest.mark.parametrize("metadata", ["MINIMAL", "FULL"])
def test_every_type_is_the_same_by_copy_by_cursor_and_by_log(project, my, metadata):
    types = TYPES | OWN_TYPES[my.server.flavour]
    count = 1 + max(len(values) for _, values in types.values())
    rows = [[values[i] if i < len(values) else ("NULL", None) for _, values in types.values()] for i in range(count)]
    columns = ", ".join(f"c{i} {declared}" for i, declared in enumerate(types))
    with my.server.setting("binlog_row_metadata", f"'{metadata}'"):
        both_ways(project, my, columns, [[sql for sql, _ in row] for row in rows])
        project.pipeline(my, log_based("t", rename="logged"), incremental("t", "id"))
        results = project.run()
        assert not results["logged"]["whole"], results["logged"]["warnings"]
        for name in ("t", "logged"):
            assert list(project.table(name).types().values())[1:] == [lake for lake, _ in types.values()]
            found = project.table(name).arrow().sort_by("id")
            for i, declared in enumerate(types):
                assert found[f"c{i}"].to_pylist() == [row[i][1] for row in rows], (name, declared)
            assert sum("a zero date became NULL (1 value)" in warning for warning in results[name]["warnings"]) == 3

        my.sql("UPDATE t SET id = id + 100")
        assert not project.run("--table", "logged")["logged"]["whole"]
    project.table("logged").check([(100 + i, *(value for _, value in row)) for i, row in enumerate(rows)])


def test_as_strings_values_are_the_servers_own_text(project, my):
    types = {
        declared: values
        for declared, (lake, values) in (TYPES | OWN_TYPES[my.server.flavour]).items()
        if lake not in ("binary", "float", "double")
        and "zerofill" not in declared
        and not declared.startswith(("bit", "year"))
    }
    types |= {f"time({n})": [(f"'{t}'",) for t in ("-100:00:00.5", "838:59:59", "-00:00:00.012345")] for n in range(7)}
    names = [f"c{i}" for i in range(len(types))]
    rows = [[values[i % len(values)][0] for values in types.values()] for i in range(8)]
    columns = ", ".join(f"{name} {declared}" for name, declared in zip(names, types, strict=True))
    both_ways(project, my, columns, rows, columns={name: {"type": "string"} for name in names})
    check_both(project, my.sql(f"SELECT {', '.join(f'CAST({name} AS CHAR)' for name in names)} FROM t ORDER BY id"))


def random_document(rng, depth=0):
    kind = rng.randrange(8 if depth < 4 else 6)
    if kind == 6:
        return [random_document(rng, depth + 1) for _ in range(rng.randrange(5))]
    if kind == 7:
        return {
            rng.choice(["", "k", "é\n", "key"]) * i: random_document(rng, depth + 1) for i in range(rng.randrange(5))
        }
    return [
        rng.choice([None, True, False]),
        rng.choice([-1, 1]) * rng.getrandbits(rng.choice([3, 15, 16, 31, 32, 63])),
        rng.getrandbits(64),
        float(f"{rng.uniform(-9, 9):.{rng.randrange(17)}f}e{rng.randint(-20, 20)}"),
        rng.uniform(-9, 9) * 10.0 ** rng.randint(-300, 300),
        "".join(rng.choice('a"\\/\b\f\n\r\t\x01\x1f\x7fé🌊') for _ in range(rng.choice([0, 3, 200]))),
    ][kind]


@only_mysql
def test_binary_json_becomes_exactly_the_servers_text(project, my):
    rng = random.Random(1)
    documents = [random_document(rng) for _ in range(1500)]
    documents += [[0.0, -0.0, 1e15, 1e14, 1e-15, 1e-16, 1234567890123456.7, 123456789012345680.0], documents[:]]
    documents += [{"large": "x" * 70000, "inline": [70000, -70000, None], "n": 70000, "m": -5}]
    rows = [[sql] for sql, _ in texts(*map(json.dumps, documents), "[" * 99 + "]" * 99)]
    opaque = [
        *["1.50", "-0.001", "CAST(0 AS DECIMAL(5,2))", WIDE, "DATE '2015-01-15'", "TIME '-838:59:58.5'"],
        *["TIMESTAMP '2015-01-15 23:24:25.000007'", "x'CAFE'", "CAST(REPEAT('ab', 57) AS BINARY)", "b'101'"],
        *["CAST(REPEAT('x', 200) AS BINARY)", "CAST('' AS BINARY)", "POINT(1, 2)"],
    ]
    rows += [[f"JSON_ARRAY({value})"] for value in opaque]
    both_ways(project, my, "j json", rows)
    my.sql("SET @bytes = x'CAFE'; PREPARE s FROM 'INSERT INTO t VALUES (?, JSON_ARRAY(?))'")
    my.sql(f"SET @id = {len(rows)}; EXECUTE s USING @id, @bytes")
    check_both(project, my.sql("SELECT j FROM t ORDER BY id"))


def test_times_do_not_depend_on_the_zones_of_writer_server_or_client(project, my):
    with my.server.setting("time_zone", "'-08:00'"):
        my.sql("SET time_zone = '+05:30'")
        both_ways(project, my, "a timestamp NULL, b datetime", [["'2025-01-05 12:00'"] * 2])
        project.env = {"TZ": "Asia/Tokyo"}
        check_both(project, [(utc("2025-01-05 06:30"), dt.datetime(2025, 1, 5, 12))])


def test_columns_can_be_retyped_and_left_out(project, my):
    rules = {"a": "boolean", "b": "uuid", "c": "decimal(10,2)", "d": "timestamptz", "e": "binary", "f": "long"}
    columns = "a tinyint(1), b binary(16), c decimal(65,30), d datetime, e text CHARACTER SET latin1, f char(3), g int"
    row = ["1", f"x'{UUIDS[0].hex}'", "1.5", "'2025-01-05'", "'é'", "'12'", "7"]
    settings = {name: {"type": kind} for name, kind in rules.items()} | {"g": {"exclude": True}}
    both_ways(project, my, columns, [row], columns=settings)
    check_both(project, [(True, UUIDS[0], Decimal("1.5"), utc("2025-01-05"), b"\xe9", 12)])


@pytest.mark.parametrize(
    ("declared", "value", "settings", "problem"),
    [
        ("time(1)", "'-100:00:00.5'", {}, 'the value "-100:00:00.5" is not a time of day'),
        ("date", "'0000-00-00'", {"strict": True}, "is a zero date, and `strict` is set"),
        ("text CHARACTER SET cp1250", "x'81'", {}, "no character of its character set"),
        ("tinyint", "5", {"columns": {"v": {"type": "boolean"}}}, 'the value "5" is not true, false, 1 or 0'),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_row_and_column(project, my, declared, value, settings, problem):
    both_ways(project, my, f"v {declared}", [[value]], **settings)
    for name in ("t", "logged"):
        error = project.error("run", "shop", "--table", name, status=1)
        assert 'column "v"' in error and "of the row id=0" in error and problem in error


def test_a_label_that_the_catalog_cannot_spell_is_never_guessed(project, my):
    both_ways(project, my, "v enum('🌊', 'b')", [["'🌊'"]])
    project.run()
    project.table("logged").check([(0, "🌊")])
    with my.server.setting("binlog_row_metadata", "'FULL'"):
        my.sql("INSERT INTO t VALUES (1, '🌊')")
    check_both(project, [("🌊",), ("🌊",)])


def test_a_value_longer_than_a_packet(project, my):
    both_ways(project, my, "v longblob", [["REPEAT('ab', 9000000)"]])
    check_both(project, [(b"ab" * 9000000,)])


@only_mariadb
def test_times_in_the_old_format_are_refused_in_the_log(project, my):
    with my.server.setting("mysql56_temporal_format", "OFF"):
        both_ways(project, my, "v datetime(3)", [["'2025-01-05'"]])
    assert "ALTER TABLE ... FORCE" in project.error(status=1)
    project.table().check([(0, dt.datetime(2025, 1, 5))])
