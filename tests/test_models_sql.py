"""A model's SQL: templates, quoting, errors, secrets, and the types and size of its result."""

import os
import re
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pytest
from support.models import Model, csv, values

TEXTS = ["it's", "'", "''", 'a"b', "a\\", "\\'", "a;b", "-- a", "/* a", "a\nb", "{{ x }}", "${X}", "é", " ", "x' OR '1"]


@pytest.fixture
def model(project):
    return Model(project)


def over_texts(model, sql, texts=TEXTS):
    model.put({"texts.jsonl": pl.DataFrame({"v": texts}).write_ndjson()})
    model.define(sql, partitions={"sql": "FROM 'texts.jsonl'"})


@pytest.mark.parametrize(
    "spelling",
    [
        "'{{ .partition.v }}'",
        "E'{{ .partition.v }}'",
        "{{ .partition.v }}",
        "{{ .partition.v | squote }}",
        "'{{ .partition.v | replace \"'\" \"''\" }}'",
        "{{ printf \"'%s'\" .partition.v }}",
        "'{{ $v := .partition.v }}{{ $v }}'",
        "'{{ with .partition }}{{ index . \"v\" }}{{ end }}'",
        "'{{ .split.v }}' /* it's {{ .partition.v }} */ -- it's {{ .partition.v }}\n",
        "('<{{ .partition.v }}>{{ .partition.v }}')[2:length('{{ .partition.v }}') + 1]",
        'alias(COLUMNS(*)) FROM (SELECT 1 AS "{{ .partition.v }}")',
    ],
)
def test_a_value_stays_text(model, spelling):
    over_texts(model, f"SELECT * FROM (SELECT {spelling}) AS t(v)")
    model.run()
    model.check(*TEXTS)


def test_null_and_empty_text_differ(model):
    over_texts(model, "SELECT '{{ .partition.v }}'::TEXT AS v", ["", None, "NULL"])
    model.run()
    model.check("", None, "NULL")


def test_a_typed_literal_may_be_null(model):
    model.define("SELECT DATE '{{ .partition.d }}' AS d", partitions=values("d", "DATE '2024-01-02'", "NULL"))
    model.run()
    model.check(date(2024, 1, 2), None)


def test_numbers_outside_quotes_keep_their_value(model):
    model.define("SELECT (1-{{ .partition.n }})::DOUBLE AS n", partitions=values("n", "-3::DOUBLE", 0.25, 1e6, 1e22))
    model.run()
    model.check(4.0, 0.75, -999999.0, -1e22)


@pytest.mark.parametrize("by_folder", [False, True])
def test_a_file_may_have_any_name(model, by_folder):
    names = [*(text for text in TEXTS if "/" not in text), "a", "[a]", "*", "?", "{a,b}", "a%20b", "~", "a\\b"]
    if by_folder:  # DuckDB's globs take a backslash for a slash, find nothing, and say so.
        names = [name for name in names if "\\" not in name]
    sql = "SELECT id, '{{ .partition.path }}' AS path FROM read_csv('{{ .partition.uri }}" + "/*.csv" * by_folder + "')"
    model.over_files(sql, {"path": "in/*/*.csv", "partition": "directory" if by_folder else "file"})
    model.run(files={f"in/{name}/{name}.csv": csv(i) for i, name in enumerate(names)})
    model.check(*((i, f"in/{name}" + f"/{name}.csv" * (not by_folder)) for i, name in enumerate(names)))


def test_a_name_that_is_not_utf8_fails_alone(project, model):
    model.over_files()
    model.put({"in/a.csv": csv(1), os.fsdecode(b"in/b\xff.csv"): csv(2), os.fsdecode(b"in/b\xfe.csv"): csv(3)})
    assert "2 of 3" in model.fail(errors="replace")
    model.check(1)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ('{{ .partition.v | upper | trimPrefix "A" }}', "/B.CSV"),
        ('{{ base .partition.v | trimSuffix ".csv" }}-{{ dir .partition.v }}', "b-a"),
        ('{{ index (splitList "/" .partition.v) 1 }}{{ len .partition.l }}', "b.csv2"),
        ('{{ printf "%02d" (add .partition.n 1) }} {{- sub 1 3 -}} !', "08-2!"),
        ('{{ if lt .partition.n 5 }}a{{ else if and prod (not dev) (eq .self.name "m") }}b{{ else }}c{{ end }}', "b"),
        ('{{ range .partition.l }}{{ . }},{{ end }}{{ join "+" .partition.l }}{{/* no */}}', "x',y,x'+y"),
        (
            '{{ .env.WORD }} {{ env "word" }} {{ .vars.WORD }} {{ "" | default "d" }} {{ .environment }}',
            "o'k " * 3 + "d prod",
        ),
        ("${WORD}", "o'k"),
        ("{{ incremental }}", "false"),
    ],
)
def test_functions(model, template, expected):
    model.define(f"SELECT '{template}' AS v", partitions={"sql": "SELECT 'a/b.csv' v, 7 n, ['x''', 'y'] l"})
    model.run(env={"WORD": "o'k"})
    model.check(expected)


def test_ref_and_as_sql_list(project, model):
    Model(project, "the words").write("SELECT unnest(['a''', 'b', 'c']) AS w", "sql")
    sql = 'FROM {{ ref "the words" }} WHERE w IN {{ as_sql_list .partition.l }}'
    model.define(sql, partitions={"sql": "SELECT ['a''', 'c'] AS l"})
    model.run()
    model.check("a'", "c")


PARTITIONS = "incremental: true\npartitions: {sql: \"SELECT 'a' || chr(10) || 'b' AS v\"}\n"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("sql: SELECT nope", 3, "nope"),
        ("sql: |\n  SELECT 1,\n\n    nope\n", 6, "nope"),
        ("sql: |-\n  SELECT 1,\n  nope\n", 5, "nope"),
        ("sql: |\n  -- A note.\n  SELECT '{{ .partition.v }}',\n    nope\n", 6, "nope"),
        ("sql: |\n  SELECT 1\n  {{ if incremental }}\n  , 2\n  {{- end }}\n  , nope\n", 8, "nope"),
        ("sql: |\n  SET VARIABLE a = 1;\n  SELECT 1\n  FROM WHERE\n", 6, "syntax error"),
        ("sql: |\n  SELECT 1\n  FROM nowhere\n", 5, "nowhere"),
        ("sql: |\n  SELECT 1,\n    v::INT\n  FROM (VALUES ('x')) t(v)\n", 5, "Conversion"),
        ("sql: |\n  SELECT 1,\n    '{{ .partition.w }}'\n", 5, ".partition.w"),
        ("sql: SELECT 1\npre_exec: |\n  SELECT 1;\n  SELECT nope\n", 6, "nope"),
        (
            "output: {incremental_strategy: partition_overwrite, partition_by: a + 1}\nsql: |\n  SELECT 1 a,\n  b\n",
            6,
            '"b"',
        ),
    ],
)
def test_an_error_names_the_model_the_partition_and_the_line(model, text, line, words):
    model.write(PARTITIONS + text)
    message = model.fail()
    assert re.match(rf"error: m: partition [0-9a-f]{{32}} .*a\\+nb.*: models/m.yaml:{line}: ", message), message
    assert words in message


def test_an_error_in_a_sql_file_names_its_line(model):
    model.write("-- @incremental: true\r\n\r\nSELECT 'é',\r\n  nope\r\n", "sql")
    assert "models/m.sql:4: " in model.fail()


@pytest.mark.parametrize("template", ["{{ if dev }}", "{{ end }}", "{{ nope 1 }}", "{{ .a", '{{ "a }}', "{{ (1 }}"])
def test_a_malformed_template_is_refused(model, template):
    model.write(f"SELECT\n{template}", "sql")
    assert "models/m.sql:2: " in model.fail(status=2)


def test_an_unset_variable_is_named(model):
    model.define("SELECT '{{ .env.not_set }}'")
    assert "not_set" in model.fail()


@pytest.mark.parametrize("spelling", ["{{ .env.API_TOKEN }}", '{{ env "api_token" }}', "${API_TOKEN}"])
@pytest.mark.parametrize("sql", ["SELECT '%s'::INT", "SELECT 1 '%s' '%s' FROM FROM", "FROM read_csv('%s.csv')"])
def test_a_secret_is_neither_shown_nor_stored(project, model, spelling, sql):
    project.env = {"API_TOKEN": "swordfish'trombone"}
    model.define(
        "{{ if eq .partition.n 1 }}SELECT 1{{ else }}" + sql.replace("%s", spelling) + "{{ end }}",
        partitions=values("n", 1, 2),
    )
    shown = model.fail() + project.tidegate("partitions", "m").stdout
    stored = b"".join(path.read_bytes() for path in project.lake.rglob("*") if path.is_file())
    assert "1 of 2" in shown and "trombone" not in shown and b"trombone" not in stored


ID = uuid.UUID(int=5)
TYPES = [
    ("true", "boolean", True),
    ("1::TINYINT", "int", 1),
    ("4294967295::UINTEGER", "long", 2**32 - 1),
    ("18446744073709551615::UBIGINT", "decimal(20, 0)", Decimal(2**64 - 1)),
    ("(SELECT sum(i) FROM range(3) r(i))", "decimal(38, 0)", Decimal(3)),
    ("1.50::DECIMAL(4, 2)", "decimal(4, 2)", Decimal("1.50")),
    ("0.5::FLOAT", "float", 0.5),
    ("'nan'::DOUBLE", "double", float("nan")),
    ("'a'::ENUM('a', 'b')", "string", "a"),
    ("'{}'::JSON", "string", "{}"),
    ("'\\xff'::BLOB", "binary", b"\xff"),
    (f"'{ID}'::UUID", "uuid", ID),
    ("DATE '0001-01-01'", "date", date.min),
    ("TIME '01:02:03'", "time", time(1, 2, 3)),
    ("'2024-01-02 03:04:05'::TIMESTAMP_S", "timestamp", datetime(2024, 1, 2, 3, 4, 5)),
    ("'2024-01-02 03:04:05'::TIMESTAMP_NS", "timestamp", datetime(2024, 1, 2, 3, 4, 5)),
    ("'2024-01-02 03:00:00+03'::TIMESTAMPTZ", "timestamptz", datetime(2024, 1, 2, tzinfo=UTC)),
    ("[true, NULL]", "list<boolean>", [True, None]),
    ("[1, 2]::INT[2]", "list<int>", [1, 2]),
    ("{'a': [{'b': 1}]}", "struct<", {"a": [{"b": 1}]}),
    ("row(1, 'x')", "struct<", {"v1": 1, "v2": "x"}),
    ("MAP {'a': 1}", "string", '{"a":1}'),
    (f"MAP {{'{ID}'::UUID: '{ID}'::UUID}}", "string", f'{{"{ID}":"{ID}"}}'),
    ("to_hours(3000000)", "string", "3000000:00:00"),
    ("-to_hours(300000000) - to_microseconds(1)", "string", "-300000000:00:00.000001"),
]


@pytest.mark.parametrize("output", [{}, {"unique_key": ["n"]}])
def test_types_of_a_result(model, output):
    columns = ", ".join(f"(SELECT {sql} WHERE n = 1) AS c{i}" for i, (sql, _, _) in enumerate(TYPES))
    model.define(
        f"SELECT n, {columns} FROM (SELECT {{{{ .partition.n }}}} AS n)", partitions=values("n", 1, 2), output=output
    )
    model.run()
    model.run("--partition", model.partitions(by="n")[1]["key"])
    found = list(model.types().values())[1:]
    assert [kind[: len(wanted)] for kind, (_, wanted, _) in zip(found, TYPES, strict=True)] == [one[1] for one in TYPES]
    model.check((1, *(one[2] for one in TYPES)), (2, *[None] * len(TYPES)))


def test_values_are_the_same_within_a_list_or_a_struct(model):
    members = ", ".join(f"c{i}: [NULL, {sql}, {sql}]" for i, (sql, _, _) in enumerate(TYPES) if "MAP" not in sql)
    model.define(f"SELECT {{{members}}} AS s FROM range(2)")
    model.run()
    wanted = {f"c{i}": [None, value, value] for i, (sql, _, value) in enumerate(TYPES) if "MAP" not in sql}
    model.check((wanted,), (wanted,))


def test_booleans_keep_their_values_at_any_depth(model):
    columns = "i, b, [b, NULL, NOT b] AS l, [b, b]::BOOL[2] AS a, {x: [{y: b}]} AS s, MAP {'k': b} AS m"
    model.define(f"SELECT {columns} FROM (SELECT i, i % 3 = 1 AS b FROM range(5000) AS r(i))")
    model.run()
    flags = [(i, i % 3 == 1) for i in range(5000)]
    model.check(*((i, b, [b, None, not b], [b, b], {"x": [{"y": b}]}, f'{{"k":{str(b).lower()}}}') for i, b in flags))


def test_lists_with_large_offsets_stay_lists(model):
    sql = "FROM (VALUES ([1, 2], [true, NULL]), ([3], [false])) AS t(numbers, flags)"
    model.define(sql, pre_exec="SET GLOBAL arrow_large_buffer_size = true")
    model.run()
    assert model.types() == {"numbers": "list<int>", "flags": "list<boolean>"}
    model.check(([1, 2], [True, None]), ([3], [False]))


def test_an_interval_becomes_text_and_a_bare_null_has_a_column(model):
    model.define("SELECT INTERVAL 1 DAY AS i, NULL AS n, [] AS l")
    model.run()
    ((interval, null, empty),) = model.table.rows()
    assert "1" in interval and (null, empty) == (None, [])


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT 'infinity'::DATE AS a", 'column "a"'),
        ("SELECT union_value(n := 1) AS a", 'column "a"'),
        ("SELECT '1'::BIT AS a", 'column "a"'),
        ("SELECT 170141183460469231731687303715884105727::HUGEINT AS a", 'column "a"'),
        ("SELECT -170141183460469231731687303715884105727::HUGEINT - 1 AS a", "39 digits"),
        ("SELECT [TIME '24:00:00'] AS a", "24:00:00"),
        ("SELECT 1::VARIANT AS a", "VARIANT"),
        ("SELECT 1 AS a, 2 AS A", "two columns"),
        ("CREATE TABLE t AS SELECT 1", "SELECT"),
    ],
)
def test_a_result_that_cannot_be_a_table_is_refused(model, sql, expected):
    model.define(sql)
    assert expected in model.fail()
    assert not model.table.exists()


@pytest.mark.parametrize("output", [{}, {"unique_key": ["i"]}])
def test_a_result_larger_than_memory_spills(model, tmp_path, output):
    spill = tmp_path / "spill"
    spill.mkdir()
    sql = "SELECT i, repeat('x', 400) || i AS v FROM range(500000) r(i) ORDER BY hash(i)"
    model.define(sql, memory_limit="150MB", output=output)
    assert model.run("--threads", "2", env={"TMPDIR": str(spill)})["bytes_read"] > 200e6
    sums = model.table.polars().select(
        pl.len(), pl.col("i").n_unique(), (pl.col("v").str.slice(400).cast(int) == pl.col("i")).sum()
    )
    assert sums.collect().rows() == [(500000,) * 3]
    assert list(spill.iterdir()) == []
