"""JSON, Parquet and compressed files, the types that they give, and how those widen."""

import gzip
import json
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from support.files import Inbox, jsonl, parquet, zstd

RECORDS = [{"id": 1, "v": 'é}"]'}, {"id": 2, "v": None}]
ROWS = [(1, 'é}"]'), (2, None)]
FORMATS = {
    "csv": 'id,v\n1,"é}""]"\n2,\n'.encode(),
    "tsv": 'id\tv\n1\té}"]\n2\t\n'.encode(),
    "jsonl": jsonl(*RECORDS).encode(),
    "json": json.dumps(RECORDS, indent=2, ensure_ascii=False).encode(),
    "parquet": parquet(pa.Table.from_pylist(RECORDS)),
}


@pytest.fixture
def inbox(project):
    return Inbox(project)


def values(*texts):
    """JSON Lines whose `v` are these, as they are written."""
    return "".join(f'{{"v": {text}}}\n' for text in texts)


@pytest.mark.parametrize(("ending", "pack"), [("", bytes), (".gz", gzip.compress), (".zst", zstd)])
def test_each_format_is_known_by_its_name_or_its_content(inbox, ending, pack):
    files = {f"a.{kind}{ending}": pack(data) for kind, data in FORMATS.items()}
    inbox.load(files | {f"{kind}-export": pack(data) for kind, data in FORMATS.items()})
    inbox.check(ROWS * 10)


@pytest.mark.parametrize("pack", [gzip.compress, zstd])
def test_compressed_files_joined_end_to_end_are_read_to_the_end(inbox, pack):
    inbox.load({"a.csv": pack(b"id\n1\n2") + pack(b"") + pack(b"3\n4\n")})
    inbox.check([(1,), (23,), (4,)])


def test_format_overrules_the_name(inbox):
    inbox.configure(format="jsonl")
    inbox.load({"a.csv": FORMATS["jsonl"]})
    inbox.check(ROWS)


def test_json_is_read_however_it_was_saved(inbox):
    text = FORMATS["json"].decode()
    files = [text.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")] + [
        jsonl(*RECORDS).replace("\n", "\r\n\r\n"),
        jsonl(*RECORDS).replace("\n", ""),
        "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    ]
    inbox.load({f"{i}.json": content for i, content in enumerate([*files, "[]", " [\n]\n", "\n"])})
    inbox.check(ROWS * len(files))


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_a_key_and_a_type_that_come_late_survive(project, inbox, name):
    records = [{"a": 1}] * 200_000 + [{"a": "x", "b": 2}]
    inbox.load({name: json.dumps(records) if name == "a.json" else '{"a":1}\n' * 200_000 + jsonl(records[-1])})
    assert project.query("SELECT a, b, count(*) FROM t GROUP BY ALL ORDER BY a") == [("1", None, 200_000), ("x", 2, 1)]


WIDE = json.dumps({f"k{i}": i for i in range(201)}, separators=(",", ":"))
JSON_TYPES = [
    (["true", "null"], "boolean", [True, None]),
    (["9223372036854775807"], "long", [2**63 - 1]),
    (["9223372036854775808", "1"], "decimal(38, 0)", [2**63, 1]),
    (["1" + "0" * 38 + "1"], "string", ["1" + "0" * 38 + "1"]),
    (["1", "0.1", "1e300", "NaN", "-0.0"], "double", [1.0, 0.1, 1e300, float("nan"), -0.0]),
    (["0.10000000000000000001"], "decimal(38, 20)", [Decimal("0.10000000000000000001")]),
    (["1e400"], "string", ["1e400"]),
    (['"007"', '"12"', '""', '"NULL"', '"a\\u0000b"'], "string", ["007", "12", "", "NULL", "a\0b"]),
    (['"2024-03-31"'], "date", [date(2024, 3, 31)]),
    (['"2024-03-31T10:00:00+02:00"'], "timestamptz", [datetime(2024, 3, 31, 8, tzinfo=UTC)]),
    (['"2024-03-31"', '"03/04/2024"'], "string", ["2024-03-31", "03/04/2024"]),
    (["1.50", "true", '"x"'], "string", ["1.50", "true", "x"]),
    (["null"], "string", [None]),
    (["[1, null]", "[]", "null", "[0.5]"], "list<double>", [[1.0, None], [], None, [0.5]]),
    (["[[1], []]"], "list<list<long>>", [[[1], []]]),
    (['{"a": 1.50}', "5", "[1]"], "string", ['{"a":1.50}', "5", "[1]"]),
    (['{"a": 1, "A": 2}'], "string", ['{"a":1,"A":2}']),
    ([WIDE], "string", [WIDE]),
]


@pytest.mark.parametrize(("texts", "kind", "expected"), JSON_TYPES, ids=[case[0][0][:24] for case in JSON_TYPES])
def test_json_values_arrive_exactly(inbox, texts, kind, expected):
    inbox.load({"a.jsonl": values(*texts)})
    assert inbox.types() == {"v": kind}
    inbox.check([(value,) for value in expected])


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.jsonl", values('"a\\ud83d"'), "a\ufffd"),
        ("a.jsonl", values('"2024-01-01T00:00:00.000001999"'), datetime(2024, 1, 1, microsecond=1)),
        ("a.csv", "v\n2024-01-01 00:00:00.000001999\n", datetime(2024, 1, 1, microsecond=1)),
        ("a.parquet", parquet({"v": pa.array([-1], pa.timestamp("ns"))}), datetime(1969, 12, 31, 23, 59, 59, 999999)),
        ("a.parquet", parquet({"v": pa.array([1999], pa.time64("ns"))}), time(microsecond=1)),
    ],
    ids=range(5),
)
def test_what_the_lake_cannot_hold_is_counted_or_with_strict_refused(inbox, name, content, expected):
    inbox.configure(strict=True)
    assert "strict" in inbox.refuse({name: content})
    inbox.configure()
    assert len(inbox.load({})["warnings"]) == 1
    inbox.check([(expected,)])


def test_structs_gain_members_and_every_reader_sees_them(project, inbox):
    inbox.configure(primary_key="id")
    first = {"name": "a", "tags": [{"k": 1}], "none": None}
    inbox.load({"a.jsonl": jsonl({"id": 1, "o": first}, {"id": 2, "o": None}, {"id": 3, "o": {"name": "old"}})})
    later = {"none": 7, "at": {"x": True}, "tags": [{"k": 0.5, "w": "z"}, None], "name": None}
    inbox.load({"b.jsonl": jsonl({"id": 3, "o": later})})
    grown = {"name": "a", "tags": [{"k": 1.0, "w": None}], "none": None, "at": None}
    inbox.check([(1, grown), (2, None), (3, later)])
    found = project.query("SELECT o.name, o.tags[1].k, o.at.x, o IS NULL FROM t ORDER BY id")
    assert found == [("a", 1, None, False), (None, None, None, True), (None, 0.5, True, False)]
    assert inbox.load({"b.jsonl": jsonl({"id": 3, "o": later}) + "\n"})["updated"] == 0
    inbox.load({"b.jsonl": jsonl({"id": 3, "o": later | {"at": {"x": False}}})})
    project.maintain()
    inbox.check([(1, grown), (2, None), (3, later | {"at": {"x": False}})])


def test_keys_that_differ_in_case_within_a_file_lose_nothing(project, inbox):
    inbox.load({"a.jsonl": jsonl({"v": 1, "V": 2})})
    inbox.check([(1, 2)])
    assert project.query("FROM t") == [(1, 2, "a.jsonl")]


ID = uuid.UUID(int=2**127 + 5)
MOMENT = datetime(2024, 3, 31, 1, 2, 3)
PARQUET_TYPES = [
    (pa.int8(), -128, "int"),
    (pa.uint32(), 2**32 - 1, "long"),
    (pa.uint64(), 2**64 - 1, "decimal(20, 0)"),
    (pa.float32(), 0.10000000149011612, "float"),
    (pa.decimal128(5, 2), Decimal("-1.50"), "decimal(5, 2)"),
    (pa.decimal256(50, 2), Decimal("1.50"), "string", "1.50"),
    (pa.date64(), date(1, 1, 1), "date"),
    (pa.time32("ms"), time(1, 2, 3, 4000), "time"),
    (pa.timestamp("ms"), MOMENT, "timestamp"),
    (pa.timestamp("ns", "Asia/Tokyo"), MOMENT.replace(tzinfo=UTC), "timestamptz"),
    (pa.large_string(), "2024-03-31", "string"),
    (pa.dictionary(pa.int8(), pa.string()), "007", "string"),
    (pa.binary(2), b"\xff\0", "binary"),
    (pa.uuid(), ID.bytes, "uuid"),
    (pa.null(), None, "string"),
    (pa.large_list(pa.int16()), [1, None], "list<int>"),
    (pa.list_(pa.float32()), [0.10000000149011612], "list<float>"),
    (pa.list_(pa.binary()), [b"\xff"], "list<binary>"),
    (pa.list_(pa.uuid()), None, "list<uuid>"),
    (pa.struct({"a": pa.uint8(), "b": pa.list_(pa.timestamp("ms"))}), {"a": 255, "b": [MOMENT]}, "struct"),
    (pa.map_(pa.string(), pa.int64()), [("k", 1)], "string", '{"k":1}'),
]


def test_a_parquet_column_keeps_its_type(inbox):
    def array(kind, value):
        return pa.array([value, None], kind) if value is not None else pa.nulls(2, kind)

    data = parquet({f"c{i}": array(*case[:2]) for i, case in enumerate(PARQUET_TYPES)}, row_group_size=1)
    inbox.load({"a.parquet": data})
    assert not inbox.load({"b.parquet": data})["warnings"]
    kinds = ["struct" if kind.startswith("struct") else kind for kind in inbox.types().values()]
    assert kinds == [case[2] for case in PARQUET_TYPES]
    row = tuple(case[3] if len(case) > 3 else case[1] for case in PARQUET_TYPES)
    inbox.check([row, (None,) * len(row)] * 2)


def test_sparks_timestamps_keep_their_years(inbox):
    moments = [datetime(1500, 1, 1), datetime(9999, 12, 31, 23, 59, 59, 999999)]
    inbox.load({"a.parquet": parquet({"v": moments}, use_deprecated_int96_timestamps=True)})
    inbox.check([(moment,) for moment in moments])


def test_each_row_group_may_have_its_own_dictionary_within_a_list(inbox):
    lists = [["a"], ["b", "a"], ["c"]]
    coded = pa.array(lists, pa.list_(pa.dictionary(pa.int32(), pa.string())))
    inbox.load({"a.parquet": parquet({"v": coded}, row_group_size=2)})
    inbox.check([(one,) for one in lists])


def test_a_duration_keeps_its_unit(inbox):
    inbox.load({f"{unit}.parquet": parquet({"v": pa.array([5], pa.duration(unit))}) for unit in ("s", "ms")})
    assert len({row[0] for row in inbox.table.rows()}) == 2


def typed(value, kind):
    return parquet({"v": pa.array([value], kind)})


WIDENINGS = {
    "long to double": (values("3"), values("0.5"), "double", [3.0, 0.5]),
    "long to decimal": (values(2**53 + 1), values("0.5"), "decimal(38, 1)", [2**53 + 1, Decimal("0.5")]),
    "beyond long": (values("1"), values(2**64), "decimal(38, 0)", [1, 2**64]),
    "double to decimal": (values("0.1"), values(2**53 + 1), "decimal(38, 1)", [Decimal("0.1"), 2**53 + 1]),
    "finer decimal": (values(2**64), values("0.25"), "decimal(38, 2)", [2**64, Decimal("0.25")]),
    "date": (values('"2024-03-31"'), values(f'"{MOMENT}"'), "timestamp", [datetime(2024, 3, 31), MOMENT]),
    "null to long": (values("null"), values("1"), "long", [None, 1]),
    "null to list": (values("null"), values("[1]"), "list<long>", [None, [1]]),
    "empty list": (values("[]"), values("[1]"), "list<long>", [[], [1]]),
    "empty object": (values("{}"), values('{"a": 1}'), "struct", [{"a": None}, {"a": 1}]),
    "text stays": (values('"a"'), values("1.50"), "string", ["a", "1.50"]),
    "int to long": (typed(1, pa.int32()), typed(2**40, pa.int64()), "long", [1, 2**40]),
    "float to double": (typed(0.1, pa.float32()), typed(0.1, pa.float64()), "double", [0.10000000149011612, 0.1]),
    "two decimals": (
        typed(Decimal("1.5"), pa.decimal128(5, 1)),
        typed(Decimal("2.5"), pa.decimal128(9, 1)),
        "decimal(",
        [Decimal("1.5"), Decimal("2.5")],
    ),
}


@pytest.mark.parametrize(("first", "second", "kind", "expected"), WIDENINGS.values(), ids=WIDENINGS)
def test_a_column_widens_alike_in_one_run_and_in_two(project, inbox, first, second, kind, expected):
    inbox.load({"a": first})
    for flags in ([], ["--full"]):
        inbox.load({"b": second}, *flags)
        assert inbox.types()["v"].startswith(kind)
        inbox.check([(value,) for value in expected])
        assert project.query("SELECT count(v) FROM t") == [(sum(value is not None for value in expected),)]


def test_a_long_is_not_rounded_to_join_doubles(inbox):
    inbox.load({"a": typed(2**53 + 1, pa.int64())})
    assert "would be rounded" in inbox.refuse({"b": typed(0.5, pa.float64())})
    inbox.check([(2**53 + 1,)])


def test_widening_brings_no_replaced_row_back(inbox):
    inbox.load({"a.csv": "v\n1\n", "b.csv": "v\n2\n", "c.csv": "v\n3\n"})
    inbox.load({"a.csv": "v\n4\n"})
    assert "went from long to double" in str(inbox.load({"b.csv": "v\n0.5\n"})["warnings"])
    inbox.check([(4.0,), (0.5,), (3.0,)])


@pytest.mark.parametrize(
    ("first", "second", "texts"),
    [("1", '"x"', ["1", "x"]), ('{"a": 1}', '{"a": "x"}', ['{"a":1}', '{"a":"x"}']), ("[1]", "2", ["[1]", "2"])],
)
def test_a_file_turns_a_column_into_text_only_when_told_to(inbox, first, second, texts):
    inbox.load({"a.jsonl": values(first)})
    message = inbox.refuse({"b.jsonl": values(second)})
    assert "b.jsonl" in message and "type: string" in message
    assert len(inbox.table.rows()) == 1
    inbox.configure(columns={"v": {"type": "string"}})
    inbox.load({})
    inbox.check([(text,) for text in texts])
