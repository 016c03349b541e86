"""Every Postgres value arrives exactly, or the run says why not."""

import datetime as dt
import random
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from support.project import full, incremental, log_based

INF = float("inf")
NAN = float("nan")
NINES = "9" * 38
A_UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


def as_given(*texts):
    return {f"'{text}'": text for text in texts}


def decimals(*texts):
    return {f"'{text}'": Decimal(text) for text in texts}


# Postgres type: (Iceberg type, {SQL literal: the value that readers must find})
CASES = {
    "boolean": ("boolean", {"true": True, "false": False}),
    "smallint": ("int", {"-32768": -32768, "32767": 32767}),
    "integer": ("int", {"-2147483648": -(2**31), "2147483647": 2**31 - 1}),
    "bigint": ("long", {"-9223372036854775808": -(2**63), "9223372036854775807": 2**63 - 1, "0": 0}),
    "oid": ("long", {"4294967295": 2**32 - 1}),
    "real": ("float", {"'NaN'": NAN, "'-Infinity'": -INF, "'-0'": -0.0, "'1.4e-45'": 2.0**-149, "0.5": 0.5}),
    "float8": (
        "double",
        {
            "'NaN'": NAN,
            "'Infinity'": INF,
            "'-Infinity'": -INF,
            "'5e-324'": 5e-324,
            "1.7976931348623157e308": 1.7976931348623157e308,
        },
    ),
    "numeric(9,2)": ("decimal(9, 2)", decimals("-9999999.99", "9999999.99", "0", "0.01", "-1.28", "10000")),
    "numeric(18,5)": ("decimal(18, 5)", decimals("-9999999999999.99999", "0.00001")),
    "numeric(38,0)": ("decimal(38, 0)", decimals(NINES, "-" + NINES, "1" + "0" * 37)),
    "numeric(38,38)": ("decimal(38, 38)", decimals("0." + NINES, "-0." + "0" * 37 + "1")),
    "numeric(3,-2)": ("decimal(5, 0)", {"12345": Decimal(12300), "-99900": Decimal(-99900)}),
    "numeric(3,5)": ("decimal(5, 5)", decimals("0.00123")),
    "numeric(50,10)": ("string", as_given("1" * 40 + ".0123456789", "NaN")),
    "numeric": ("string", {"1e40": "1" + "0" * 40} | as_given("7", "0.123456789012345678901", "Infinity")),
    "date": ("date", {"'0001-01-01'": dt.date.min, "'9999-12-31'": dt.date.max, "'1969-12-31'": dt.date(1969, 12, 31)}),
    "time": ("time", {"'00:00'": dt.time.min, "'23:59:59.999999'": dt.time.max}),
    "timestamp": ("timestamp", {"'0001-01-01'": dt.datetime.min, "'9999-12-31 23:59:59.999999'": dt.datetime.max}),
    "timestamptz": (
        "timestamptz",
        {"'1969-12-31 18:59:59.999999-05'": dt.datetime(1969, 12, 31, 23, 59, 59, 999999, dt.UTC)},
    ),
    "text": ("string", as_given("", "café", "a\tb\\n\n", "NULL") | {"repeat('é', 600000)": "é" * 600000}),
    "char(4)": ("string", {"'ab'": "ab  "}),
    "varchar(3)": ("string", as_given("abc")),
    "bytea": ("binary", {"''": b"", "'\\x00ff80'": b"\x00\xff\x80"}),
    "uuid": ("uuid", {f"'{u}'": uuid.UUID(u) for u in (A_UUID, "0" * 32, "f" * 32)}),
    "json": ("string", as_given('{"n":  9007199254740993, "n": 1}', "null")),
    "jsonb": ("string", {"'{\"n\":9007199254740993}'": '{"n": 9007199254740993}', "'null'": "null"}),
    "hue": ("string", as_given("red", "été")),
    "quantity": ("int", {"7": 7}),
    "price": ("decimal(6, 2)", decimals("12.34")),
    "text[]": ("list<string>", {"'{}'": [], '\'{NULL,"NULL","a,b"}\'': [None, "NULL", "a,b"]}),
    "bigint[]": ("list<long>", {"'{1,NULL,-9223372036854775808}'": [1, None, -(2**63)]}),
    "boolean[]": ("list<boolean>", {"'{t,f,NULL}'": [True, False, None]}),
    "uuid[]": ("list<uuid>", {f"'{{{A_UUID}}}'": [uuid.UUID(A_UUID)]}),
    "numeric[]": ("list<decimal(38, 9)>", {"'{1.5,NULL}'": [Decimal("1.5"), None]}),
    "price[]": ("list<decimal(6, 2)>", {"'{0.01}'": [Decimal("0.01")]}),
    "hue[]": ("list<string>", {"'{red}'": ["red"]}),
    "tags": ("list<string>", {"'{a}'": ["a"]}),
    "interval[]": ("list<string>", {"'{1 day}'": ["1 day"]}),
    "int[][]": ("string", as_given("{{1,2},{3,4}}")),
    "interval": ("string", {"'1 mon -1 day'": "1 mon -1 days"}),
    "timetz": ("string", as_given("24:00:00+05:30")),
    "inet": ("string", as_given("127.0.0.1", "::1")),
    "daterange": ("string", as_given("[2025-01-02,2025-03-04)", "empty")),
    "point": ("string", as_given("(0.1,0.30000000000000004)")),
    "bit(10)": ("string", as_given("1000000001")),
    "pair": ("string", as_given("(,)", "(1,a)")),
}

OWN_TYPES = """
CREATE TYPE hue AS ENUM ('red', 'été'); CREATE TYPE pair AS (a int, b text); CREATE DOMAIN tags AS text[];
CREATE DOMAIN amount AS int; CREATE DOMAIN quantity AS amount; CREATE DOMAIN price AS numeric(6,2)
"""

ODD_SETTINGS = ["timezone = 'Asia/Kathmandu'", "datestyle = 'German'", "intervalstyle = 'sql_standard'"]
ODD_SETTINGS += ["extra_float_digits = -3", "standard_conforming_strings = off", "statement_timeout = '5s'"]


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1", "SQL_ASCII"])
@pytest.mark.parametrize("method", ["cursor", "log"])
def test_each_type_arrives_at_its_extremes_by_first_load_and_by_later_runs(project, new_pg, encoding, method):
    pg = new_pg(f"ENCODING '{encoding}'")
    for setting in ODD_SETTINGS if encoding != "UTF8" else []:
        pg.sql(f"ALTER DATABASE {pg.name} SET {setting}")
    pg.sql(OWN_TYPES)
    pg.sql(f"CREATE TABLE t (id int PRIMARY KEY, {', '.join(f'"{kind}" {kind}' for kind in CASES)})")
    project.pipeline(pg.owner, incremental("t", "id", lookback=100) if method == "cursor" else log_based("t"))
    columns = [list(values.items()) for _, values in CASES.values()]
    expected = []

    for first_id in (0, 10):
        for row in range(7):
            cells = [column[row] if row < len(column) else ("NULL", None) for column in columns]
            pg.sql(f"INSERT INTO t VALUES ({first_id + row}, {', '.join(literal for literal, _ in cells)})")
            expected.append((first_id + row, *(value for _, value in cells)))
        client = {"TZ": "America/St_Johns", "PGTZ": "Asia/Tokyo", "PGCLIENTENCODING": "WIN1251"}
        assert project.run(env=client)["t"]["warnings"] == []
        project.table().check(expected)
    assert project.table().types() == {"id": "int"} | {kind: case[0] for kind, case in CASES.items()}
    assert project.json("query", "SELECT count(*) AS n FROM (SELECT DISTINCT * EXCLUDE (id) FROM t)") == [{"n": 7}]

    pg.sql("UPDATE t SET id = id")
    result = project.run()["t"]
    project.table().check(expected)
    assert (result["rows_read"], result["whole"]) == (14, False)
    assert method == "log" or not result["changed"], "some value does not compare equal to itself"


ODD_VALUES = [
    ("date", ["'0044-03-15 BC'", "'1500-03-01'", "'12000-01-01'", "'5874897-12-31'", "'infinity'", "'-infinity'"]),
    ("timestamp", ["'4713-01-01 00:00:00.5 BC'", "'200000-02-29 01:02:03.000004'", "'infinity'"]),
    ("timestamptz", ["'1800-01-01 00:00:00+00'", "'0001-12-31 23:00:00+00 BC'", "'-infinity'"]),
    ("numeric(8,2)", ["'NaN'", "-0.01", "999999.99", "0"]),
    ("numeric", ["7", "-0.000000001", "1e28"]),
    ("inet[]", ["'{127.0.0.1,10.0.0.0/8,::1,NULL}'"]),
    ("box[]", ["'{(1,1),(0,0);(2,2),(1,1)}'"]),
    ("bytea[]", ["ARRAY['\\x00ff'::bytea, '', NULL]"]),
    ("text[]", ["ARRAY['', ' ', 'a\"b', 'c\\d', '{x}', 'null']"]),
    ("timestamptz[]", ["ARRAY[timestamptz '2025-01-05 10:00+00', 'infinity']"]),
    ("jsonb[]", ["ARRAY['{\"a\": [1, \"b\"]}'::jsonb, 'null']"]),
    ("char(3)[]", ["ARRAY['a', 'abc']"]),
    ("tstzrange", ["'[2025-01-05 10:00+00,)'"]),
    ("money", ["12.34"]),
]


def test_odd_values_are_the_same_by_log_as_by_copy(project, pg):
    pg.sql(f"ALTER DATABASE {pg.name} SET timezone = 'Asia/Kathmandu'")
    columns = ", ".join(f"c{i} {kind}" for i, (kind, _) in enumerate(ODD_VALUES))
    pg.sql(f"CREATE TABLE t (id serial PRIMARY KEY, n int DEFAULT 5, {columns})")
    retyped = {"n": {"type": "decimal(9,3)"}}
    project.pipeline(pg.owner, log_based("t", columns=retyped), full("t", rename="copied", columns=retyped))
    project.run()
    for i, (_, literals) in enumerate(ODD_VALUES):
        pg.sql(f"INSERT INTO t (c{i}) VALUES {', '.join(f'({literal})' for literal in literals)}")
    results = project.run()
    assert not results["t"]["whole"] and results["t"]["warnings"] == results["copied"]["warnings"] != []
    assert project.table().arrow().sort_by("id").equals(project.table("copied").arrow().sort_by("id"))


@pytest.mark.parametrize(
    ("kind", "literal", "problem"),
    [
        ("numeric", "0.123456789012345678901", "has too many digits"),
        ("int[]", "'{{1,2},{3,4}}'", "has more than one dimension"),
        ("int[]", "'[0:1]={1,2}'", "indexes do not start at 1"),
        ("time", "'24:00:00'", '"24:00:00" is not'),
        ("date", "'infinity'", "`strict` is set"),
    ],
)
def test_a_logged_value_that_does_not_fit_stops_its_table_alone(project, pg, kind, literal, problem):
    pg.sql(f"CREATE TABLE t (id int PRIMARY KEY, v {kind}); CREATE TABLE other (id int PRIMARY KEY)")
    project.pipeline(pg.owner, log_based("t", strict=True), log_based("other"))
    project.run()
    pg.sql(f"INSERT INTO t VALUES (1, NULL), (2, {literal}); INSERT INTO other VALUES (1)")
    for _ in range(2):
        message = project.error(status=1)
        assert 'column "v"' in message and "id=2" in message and problem in message
        assert "--full --table t" in message
    project.table().check([])
    project.table("other").check([(1,)])


def one_column(project, pg, kind, *literals, **table):
    pg.sql(f"CREATE TABLE t (id serial PRIMARY KEY, v {kind})")
    pg.sql(f"INSERT INTO t (v) VALUES {', '.join(f'({literal})' for literal in literals)}")
    project.pipeline(pg, incremental("t", "id", **table))


def values(project):
    return project.table().arrow().sort_by("id")["v"]


@pytest.mark.parametrize(
    ("encoding", "text"), [("UTF8", "🌊 日本語 \ufeff"), ("EUC_JP", "日本語"), ("WIN1252", "café €")]
)
def test_text_and_names_arrive_as_utf8(project, new_pg, encoding, text):
    pg = new_pg(f"ENCODING '{encoding}'")
    pg.sql(f'CREATE TABLE t ("{text}" text); INSERT INTO t VALUES (%s)', text)
    project.pipeline(pg, full("t"))
    project.run()
    assert project.table().arrow().to_pylist() == [{text: text}]


def test_bytes_that_are_not_text_are_refused_and_can_be_kept_as_binary(project, new_pg):
    pg = new_pg("ENCODING 'SQL_ASCII'")
    one_column(project, pg, "text", "'fine'", "E'caf\\351'")
    message = project.error(status=1)
    assert 'column "v" (string) of the row id=2: the value is not UTF-8' in message and "type: binary" in message
    project.pipeline(pg, incremental("t", "id", columns={"v": {"type": "binary"}}))
    project.run()
    assert values(project).to_pylist() == [b"fine", b"caf\xe9"]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("date", {"0044-03-15 BC": -735160, "1500-03-01": -171605, "12000-01-01": 3663382, "4713-01-01 BC": -2440550}),
        ("timestamp", {"0044-03-15 BC": -735160 * 86400 * 10**6, "12000-01-01": 3663382 * 86400 * 10**6}),
    ],
)
def test_dates_outside_the_usual_years_are_kept(project, pg, kind, expected):
    one_column(project, pg, kind, *(f"'{text}'" for text in expected))
    project.run()
    assert values(project).cast(pa.int32() if kind == "date" else pa.int64()).to_pylist() == list(expected.values())


def test_random_decimals_arrive_digit_for_digit(project, pg):
    chance = random.Random(7)
    shapes = [(precision, chance.randint(0, precision)) for precision in range(1, 39)]
    pg.sql(f"CREATE TABLE t ({', '.join(f'c{p} numeric({p},{s})' for p, s in shapes)})")

    def number(precision, scale):
        digits = "".join(chance.choice("0009" + "0123456789") for _ in range(chance.randint(1, precision)))
        return f"{chance.choice('+-')}{digits}e-{scale}"

    pg.sql("INSERT INTO t VALUES " + ",".join(f"({','.join(number(*s) for s in shapes)})" for _ in range(300)))
    project.pipeline(pg, full("t"))
    project.run()
    project.table().check(pg.rows("t"))


def test_a_numeric_without_precision_is_a_decimal_until_a_value_does_not_fit(project, pg):
    one_column(project, pg, "numeric", "7", "-0.123456789", "9" * 29)
    project.run()
    assert project.table().types()["v"] == "decimal(38, 9)"
    project.table().check(pg.rows("t"))

    pg.sql("INSERT INTO t (v) VALUES (0.1234567891)")
    contents = project.contents()
    assert "of the row id=4: the value has too many digits" in project.error(status=1)
    assert project.contents() == contents
    project.run("--full")
    pg.sql("INSERT INTO t (v) VALUES (1)")
    project.run()
    assert values(project).to_pylist() == ["7", "-0.123456789", "9" * 29, "0.1234567891", "1"]


@pytest.mark.parametrize(
    ("kind", "literal", "becomes", "warning"),
    [
        ("timestamptz", "infinity", dt.datetime.max.replace(tzinfo=dt.UTC), "infinity became the end of year 9999"),
        ("timestamp", "-infinity", dt.datetime.min, "-infinity became the start of year 1"),
        ("date", "infinity", dt.date.max, "infinity became the end of year 9999"),
        ("date[]", "{-infinity}", [dt.date.min], "-infinity became the start of year 1"),
        ("numeric(8,2)", "NaN", None, "NaN became NULL"),
    ],
)
def test_values_that_iceberg_lacks_follow_a_reported_rule_unless_strict(project, pg, kind, literal, becomes, warning):
    one_column(project, pg, kind, f"'{literal}'", f"'{literal}'", strict=True)
    assert 'column "v"' in (message := project.error(status=1)) and "id=1" in message and "`strict` is set" in message
    project.pipeline(pg, incremental("t", "id"))
    assert f'warning: shop.t: column "v": {warning} (2 values)' in project.tidegate("run").stderr
    assert values(project).to_pylist() == [becomes, becomes]


@pytest.mark.parametrize(
    ("kind", "text", "reason"),
    [
        ("time", "24:00:00", "is 24:00:00"),
        ("int[]", "{{1,2},{3,4}}", "has more than one dimension"),
        ("int[]", "[0:1]={1,2}", "indexes do not start at 1"),
        ("timestamp", "294276-12-31 23:59:59", "is later than"),
    ],
)
def test_a_value_that_cannot_fit_names_its_row_its_column_and_a_cure_that_works(project, pg, kind, text, reason):
    one_column(project, pg, kind, "NULL", f"'{text}'")
    message = project.error(status=1)
    assert all(part in message for part in ('column "v"', "id=2", reason, 'columns: {"v": {type: string}}'))
    assert not project.table().files()
    project.pipeline(pg, incremental("t", "id", columns={"v": {"type": "string"}}))
    project.run()
    assert values(project).to_pylist() == [None, text]


@pytest.mark.parametrize(
    ("kind", "wanted", "fits", "becomes", "misfit"),
    [
        ("numeric", "decimal(18,2)", "1.50", Decimal("1.5"), "1.505"),
        ("float8", "decimal(5,1)", "0.1", Decimal("0.1"), "0.25"),
        ("bigint", "int", "-5", -5, "2147483648"),
        ("numeric(5,1)", "long", "3.0", 3, "3.5"),
        ("text", "uuid", A_UUID, uuid.UUID(A_UUID), "nobody"),
        ("text", "boolean", "TRUE", True, "maybe"),
        ("timestamp", "date", "2025-01-05 00:00:00", dt.date(2025, 1, 5), "2025-01-05 10:00:00"),
        ("text", "timestamptz", "2025-01-05T10:00+02:00", dt.datetime(2025, 1, 5, 8, tzinfo=dt.UTC), "01/02/2025"),
    ],
)
def test_a_retyped_column_is_converted_exactly_or_refused(project, pg, kind, wanted, fits, becomes, misfit):
    one_column(project, pg, kind, f"'{fits}'", columns={"v": {"type": wanted}})
    project.run()
    pg.sql("INSERT INTO t (v) VALUES (%s)", misfit)
    assert f'id=2: the value "{misfit}"' in project.error(status=1)
    project.table().check([(1, becomes)])


def test_rounding_to_a_double_that_was_asked_for_is_counted(project, pg):
    one_column(project, pg, "numeric", "0.1", "9007199254740993", columns={"v": {"type": "double"}})
    assert "nearest floating-point one (1 value)" in project.run()["t"]["warnings"][0]
    assert values(project).to_pylist() == [0.1, 2.0**53]


def test_a_label_added_to_an_enum_arrives(project, pg):
    pg.sql(OWN_TYPES)
    one_column(project, pg, "hue", "'red'")
    project.run()
    pg.sql("ALTER TYPE hue ADD VALUE 'teal'")
    pg.sql("INSERT INTO t (v) VALUES ('teal')")
    project.run()
    assert values(project).to_pylist() == ["red", "teal"]
