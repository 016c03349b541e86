"""A tap's values arrive exactly, in real types, also when those have to widen."""

import json
import math
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from support.scripted_tap import ScriptedTap, bookmarks, object_of, record, schema, state

UNDECLARED = None
INSTANT = {"type": "string", "format": "date-time"}
CENTS = {"type": "number", "multipleOf": 0.01}
POINT = object_of({"x": "integer"})
RECURSIVE = {"$ref": "#/definitions/nested"}
NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)


@pytest.fixture
def tap(project):
    return ScriptedTap(project)


def list_of(items):
    return {"type": ["null", "array"], "items": items}


def messages(declared, texts, first=0):
    """Records whose `v` is each of these JSON texts, which Python would not all write."""
    head = schema(columns={"id": "integer"} | ({} if declared is UNDECLARED else {"v": declared}))
    head["schema"]["definitions"] = {
        "nested": {"type": ["null", "integer", "array"], "items": RECURSIVE},
        "at": INSTANT,
    }
    line = '{"type": "RECORD", "stream": "t", "record": {"id": %d, "v": %s}}'
    return [head, *(line % pair for pair in enumerate(texts, first))]


def check(project, kind, values):
    assert project.table().types()["v"].startswith(kind)
    project.table().check(enumerate(values))


def decimals(*texts):
    return [Decimal(text) for text in texts]


TYPES = {
    "boolean": ("boolean", ["true", "false"], "boolean", [True, False]),
    "long": ("integer", [2**63 - 1, -(2**63)], "long", [2**63 - 1, -(2**63)]),
    "beyond long": ("integer", [1, 2**63, 1 - 10**38], "decimal(38, 0)", decimals(1, 2**63, 1 - 10**38)),
    "beyond decimal": ("integer", [1, 10**38], "string", ["1", str(10**38)]),
    "integer as text": ("integer", ['"12"'], "long", [12]),
    "integer with a fraction": ("integer", [1, 1.5], "double", [1.0, 1.5]),
    "double": ("number", [0.1 + 0.2, 1e300, 5e-324, -0.0, 3], "double", [0.1 + 0.2, 1e300, 5e-324, -0.0, 3.0]),
    "not finite": ("number", ["NaN", "-Infinity", 1.5], "double", [math.nan, -math.inf, 1.5]),
    "fine": ("number", [0.1, "0.1234567890123456789"], "decimal(38, 19)", decimals("0.1", "0.1234567890123456789")),
    "whole beyond double": ("number", [0.5, 2**53 + 1], "decimal(38, 1)", decimals("0.5", 2**53 + 1)),
    "multipleOf": (CENTS, ["12345678901234567.89", "1E+2"], "decimal(38, 2)", decimals("12345678901234567.89", 100)),
    "finer than multipleOf": (CENTS, [1.25, 1.005], "decimal(38, 3)", decimals("1.25", "1.005")),
    "any scale": ({"type": "number", "multipleOf": 1e-38}, [12.5], "decimal(38, 9)", decimals("12.5")),
    "singer.decimal": ({"type": "string", "format": "singer.decimal"}, ['"1.1"'], "decimal(38, 9)", decimals("1.1")),
    "x-singer.decimal": ({"format": "x-singer.decimal"}, ['"-1E-12"'], "decimal(38, 12)", decimals("-1e-12")),
    "text": (
        "string",
        ['"007"', '""', '"2026-01-02"', r'"\u0000\ud83d\ude00"'],
        "string",
        ["007", "", "2026-01-02", "\0😀"],
    ),
    "not text": ("string", ["1.10", "true", '{"a": [1]}'], "string", ["1.10", "true", '{"a":[1]}']),
    "instant": (INSTANT, ['"2026-01-02T17:30:00+05:30"', '"2026-01-02 12:00:00"'], "timestamptz", [NOON, NOON]),
    "anyOf": ({"anyOf": [{"type": "null"}, INSTANT]}, ['"2026-01-02T12:00:00.000000Z"'], "timestamptz", [NOON]),
    "$ref": ({"$ref": "#/definitions/at"}, ['"2026-01-02T12:00:00Z"'], "timestamptz", [NOON]),
    "date": ({"type": "string", "format": "date"}, ['"0001-01-01"'], "date", [date.min]),
    "time": ({"type": "string", "format": "time"}, ['"23:59:59.999999"'], "time", [time.max]),
    "zoned time": ({"type": "string", "format": "time"}, ['"12:00:00+02:00"'], "string", ["12:00:00+02:00"]),
    "mixed": ({"type": ["integer", "string"]}, [1, '"01"'], "string", ["1", "01"]),
    "anything": ({}, [1, '"1"', '[1.10, {"a": null}]'], "string", ["1", '"1"', '[1.10,{"a":null}]']),
    "open object": ("object", ['{"b": 1e400, "a": "é"}', "{}"], "string", ['{"b":1e400,"a":"é"}', "{}"]),
    "object or text": ({"anyOf": [POINT, {"type": "string"}]}, ['{"x": 1}', '"x"'], "string", ['{"x":1}', '"x"']),
    "list": (list_of(CENTS), ["[1.5, null]", "[]"], "list<decimal(38, 2)>", [[Decimal("1.5"), None], []]),
    "list of lists": (
        list_of(list_of({"type": "integer"})),
        ["[[1], [], null]"],
        "list<list<long>>",
        [[[1], [], None]],
    ),
    "postgres array": (list_of(RECURSIVE), ["[1, 2]"], "list<long>", [[1, 2]]),
    "struct": (POINT, ['{"x": 1}', "{}"], "struct", [{"x": 1}, {"x": None}]),
    "undeclared member": (POINT, ['{"x": 1}', '{"y": "b"}'], "struct", [{"x": 1, "y": None}, {"x": None, "y": "b"}]),
    "list of structs": (list_of(POINT), ['[{"x": 1}, null]'], "list<struct", [[{"x": 1}, None]]),
    "undeclared": (UNDECLARED, ['{"at": "2026-01-02T12:00:00Z", "n": [1]}'], "struct", [{"at": NOON, "n": [1]}]),
    "undeclared mixture": (UNDECLARED, [1, '"a"', "true"], "string", ["1", "a", "true"]),
    "only null": (UNDECLARED, [], "string", []),
}


@pytest.mark.parametrize(("declared", "texts", "kind", "values"), TYPES.values(), ids=TYPES)
def test_a_value_arrives_exactly(project, tap, declared, texts, kind, values):
    assert not tap.run(*messages(declared, [*texts, "null"]))["t"]["warnings"]
    if kind == "list<struct":  # PyIceberg turns NULL into an empty one of these.
        assert project.table().readings()["Polars"] == list(enumerate([*values, None]))
    else:
        check(project, kind, [*values, None])


WIDENINGS = {
    "long to double": ("integer", 3, "number", 0.5, "double", [3.0, 0.5]),
    "long to decimal": ("integer", 2**53 + 1, "number", 0.5, "decimal(38, 1)", decimals(2**53 + 1, "0.5")),
    "double to decimal": ("number", 0.1, "number", 2**64 + 1, "decimal(38, 1)", decimals("0.1", 2**64 + 1)),
    "scale": (CENTS, 1.25, CENTS, 0.001, "decimal(38, 3)", decimals("1.25", "0.001")),
    "long to text": ("integer", 3, "string", '"x"', "string", ["3", "x"]),
    "no narrowing": ("string", '"x"', "integer", 3, "string", ["x", "3"]),
    "null to long": (UNDECLARED, "null", UNDECLARED, 3, "long", [None, 3]),
    "elements": (UNDECLARED, "[1]", UNDECLARED, "[0.5]", "list<double>", [[1.0], [0.5]]),
    "empty list": (UNDECLARED, "[]", UNDECLARED, '[{"x": 1}]', "list<struct", [[], [{"x": 1}]]),
    "empty object": (UNDECLARED, "{}", UNDECLARED, '{"x": 1}', "struct", [{"x": None}, {"x": 1}]),
    "members": (POINT, '{"x": 1}', POINT, '{"x": 0.5, "y": 2}', "struct", [{"x": 1.0, "y": None}, {"x": 0.5, "y": 2}]),
    "struct to JSON": (POINT, '{"x": 1}', {}, "[2]", "string", ['{"x":1}', "[2]"]),
    "postgres array": (list_of(RECURSIVE), "[1]", list_of(RECURSIVE), "[[2]]", "list<string>", [["1"], ["[2]"]]),
}


@pytest.mark.parametrize("runs", [1, 2])
@pytest.mark.parametrize(("before", "old", "after", "new", "kind", "values"), WIDENINGS.values(), ids=WIDENINGS)
def test_a_column_widens_and_keeps_its_values(project, tap, runs, before, old, after, new, kind, values):
    first, second = messages(before, [old]), messages(after, [new], 1)
    if runs == 1:
        tap.run(*first, *second)
    else:
        tap.run(*first)
        earlier = project.table().types()["v"]
        said = " ".join(tap.run(*second)["t"]["warnings"])
        assert "went from" in said or old == "null" or earlier == kind
    check(project, kind, values)


@pytest.mark.parametrize(
    "texts",
    [
        ["2026-01-02T17:30:00+05:30", "soon"],
        ["2026-01-02 12:00", "2026-01-02", "soon"],
        ["2026-01-02T12:00:00.123456789Z", "soon"],
        ["12:00:00.50", "noon"],
    ],
    ids=lambda texts: texts[0],
)
def test_undeclared_text_that_only_looked_like_a_time_is_not_respelled_in_silence(project, tap, texts):
    result = tap.run(*messages(UNDECLARED, map(json.dumps, texts)))["t"]
    assert sorted(project.table().rows()) == list(enumerate(texts)) or "went from" in " ".join(result["warnings"])


@pytest.mark.parametrize(("kind", "new"), [("integer", 2**70), ("string", "x")])
def test_rows_still_merge_after_their_key_has_widened(project, tap, kind, new):
    tap.run(schema(), record(1), record(2))
    tap.run(schema(columns={"id": kind, "v": "string"}), record(1, "b"), record(new))
    convert = str if kind == "string" else Decimal
    project.table().check([(convert(1), "b"), (convert(2), "a"), (convert(new), "a")])


@pytest.mark.parametrize("target", [{}, {"format": "parquet"}], ids=str)
def test_structs_are_merged_compacted_and_queried(project, tap, target):
    def address(city, **more):
        return {"city": city, "geo": {"lat": 1.5}, "lines": [{"n": 1}], **more}

    tap.pipeline(target=target)
    head = schema(columns={"id": "integer"})
    tap.run(head, record(1, address("Oslo")), record(2, address("Rome")), record(3, None))
    result = tap.run(head, record(1, address("Oslo")), record(2, address("Bern")))["t"]
    assert (result["inserted"], result["updated"]) == (0, 1)
    tap.run(head, record(4, address("Riga", zip="01")))
    project.maintain()
    expected = [
        (1, address("Oslo", zip=None)),
        (2, address("Bern", zip=None)),
        (3, None),
        (4, address("Riga", zip="01")),
    ]
    assert project.query("SELECT id, v FROM t ORDER BY id") == expected
    assert project.query("SELECT v.geo.lat, v.lines[1].n FROM t WHERE v.city = 'Bern'") == [(1.5, 1)]
    if not target:
        project.table().check(expected)


def test_a_column_that_is_no_longer_sent_keeps_its_old_values(project, tap):
    tap.run(schema(), record(1, n=5), record(2, n=6))
    tap.run(schema(), record(2, m=True))
    project.table().check([(1, "a", 5, None), (2, "a", None, True)])


def test_fields_with_awkward_names_are_all_kept(project, tap):
    fields = {"a b": 1, "a.b": 2, 'é"': 3, "V": 4, "s": {"x y": 5}}
    tap.run(schema(), record(1, **fields))
    project.table().check([(1, "a", *fields.values())])
    assert project.query("FROM t") == [(1, "a", *fields.values())]


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        ("integer", 1, '"many"'),
        ("integer", 1, '""'),
        ("integer", 1, "[1]"),
        ("boolean", "true", 2),
        (INSTANT, '"2026-01-02T12:00:00Z"', '"2026-02-30T00:00:00Z"'),
        (INSTANT, '"2026-01-02T12:00:00Z"', 1767355200),
        ({"type": "string", "format": "date"}, '"2026-01-02"', '"2026-01-02T12:00:00Z"'),
        (list_of({"type": "integer"}), "[1]", '[2, "x"]'),
        (object_of({"x": "integer", "y": "integer"}), '{"x": 1}', '{"x": 2, "y": "z"}'),
        (list_of(POINT), '[{"x": 1}]', '[{"x": 2}, 3]'),
    ],
)
def test_a_value_against_its_schema_stops_the_run_and_the_hint_gets_past_it(project, tap, declared, good, bad):
    head, first, second = messages(declared, [good, bad])
    message = tap.error(head, first, state(t=1), second, state(t=2))
    assert "line 4" in message and "stream t" in message and "type: string" in message
    assert tap.saved() == bookmarks(t=1)
    assert [[row[0] for row in found] for found in project.table().readings().values()] == [[0], [0]]
    tap.pipeline({"name": "t", "columns": {"v": {"type": "string"}}})
    tap.run(head, second)
    assert dict(project.table().rows())[1] == str(bad).strip('"').replace(" ", "")


@pytest.mark.parametrize(
    ("declared", "text", "value"),
    [(INSTANT, '"2026-01-02T12:00:00.0000009Z"', NOON), ("string", r'"a\ud83d"', "a\ufffd")],
)
def test_a_value_that_iceberg_lacks_is_told_of_or_with_strict_refused(project, tap, declared, text, value):
    tap.pipeline({"name": "t", "strict": True})
    assert "strict" in tap.error(*messages(declared, [text]))
    tap.pipeline("t")
    assert len(project.run()["t"]["warnings"]) == 1
    project.table().check([(0, value)])


def test_a_chosen_type_and_zone_apply(project, tap):
    tap.pipeline({"name": "t", "timezone": "Europe/Berlin", "columns": {"v": {"type": "decimal(6,2)"}}})
    head = schema(columns={"id": "integer", "v": "string", "at": INSTANT})
    assert "1.505" in tap.error(head, record(1, "1.50", at="2026-01-02T13:00:00"), record(2, "1.505"))
    project.table().check([(1, Decimal("1.50"), NOON)])
