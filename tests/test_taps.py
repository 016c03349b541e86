"""A tap gets the right config, catalog and state, and each of its messages has its effect."""

import gzip
import json
import shutil
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.project import full, incremental, log_based, multiset
from support.scripted_tap import (
    COLUMNS,
    FAIL,
    ScriptedTap,
    activate,
    bookmarks,
    entry,
    feed,
    record,
    rows,
    schema,
    state,
)
from support.tap_program import metadata, selected

DELETED = {"_sdc_deleted_at": "2026-01-01T00:00:00Z"}
DATABASE_TABLE = {"own": {"schema-name": "public"}, "table_name": "t"}
STATE_SHAPES = {
    "by stream": lambda stream: ["bookmarks", stream],
    "no bookmarks": lambda stream: ["positions", stream],
    "by repository": lambda stream: ["bookmarks", "apache/iceberg", stream],
}


@pytest.fixture
def tap(project):
    return ScriptedTap(project)


def warnings(result):
    return "\n".join(result["warnings"])


def test_records_merge_by_key_within_and_across_runs(project, tap):
    tap.run(schema(), record(1), record(2), record(1, "b"), state(t=3))
    assert tap.given("--state") is None
    project.table().check([(1, "b"), (2, "a")])
    result = tap.run(schema(), record(1, "b"), record(2, "c"), record(3), state(t=6))["t"]
    assert (tap.given("--state"), tap.saved()) == (bookmarks(t=3), bookmarks(t=6))
    assert (result["rows_read"], result["inserted"], result["updated"], result["warnings"]) == (3, 1, 1, [])
    project.table().check([(1, "b"), (2, "c"), (3, "a")])
    before = project.contents()
    assert not tap.run(schema(), record(3), state(t=6))["t"]["changed"]
    assert project.contents() == before


@pytest.mark.parametrize(
    "stored, sent",
    [([5, 6], [6, 7]), ([5, 6], [4, 5]), ([5, 6], [7, 8]), ([5, 6], [1, 5, 9]), ([2**63 - 1], [1, 2**63 - 1])],
)
def test_rising_keys_replace_the_stored_ones_that_they_touch(project, tap, stored, sent):
    tap.run(schema(), *(record(key) for key in stored), state(t=1))
    tap.run(schema(), *(record(key, "b") for key in sent), state(t=2))
    project.table().check([(key, "b" if key in sent else "a") for key in {*stored, *sent}])


def test_the_state_comes_back_digit_for_digit_and_stays_if_none_is_sent(tap):
    value = '{"lsn":123456789012345678901234567890,"at":0.10000000000000000001,"z":"é\\n","a":[1.0,null,{}]}'
    tap.run(schema(), record(1), f'{{"type": "STATE", "value": {value}}}')
    for _ in range(2):
        tap.run(schema(), record(2))
        assert tap.calls()[-1]["--state"] == value


def test_status_shows_a_bookmark_of_the_usual_form(project, tap):
    usual = {"bookmarks": {"t": {"replication_key": "id", "replication_key_value": 17}}}
    tap.run(schema(), record(17), {"type": "STATE", "value": usual})
    assert project.bookmark() == 17
    assert "id=17" in project.tidegate("status", "shop").stdout


def test_streams_interleave_and_odd_but_legal_messages_pass(project, tap):
    tap.run(
        schema() | {"type": "schema"},
        schema("empty"),
        "",
        record(1, stream="no/schema"),
        {"type": "METRIC", "value": 1},
        json.dumps(record(1) | {"type": "Record", "time_extracted": "2026-01-01T00:00:00Z"}) + "\r",
        record(2, stream="no/schema"),
        ("out", json.dumps(record(2))),
    )
    for name in ("t", "no_x2Fschema"):
        project.table(name).check([(1, "a"), (2, "a")])
    project.table("empty").check([])
    assert project.table("empty").types() == {"id": "long", "v": "string"}


@pytest.mark.parametrize("key", [["id"], []])
@pytest.mark.parametrize("table", ["t", full("t")], ids=["open", "full"])
def test_a_schema_that_is_sent_again_drops_nothing(project, tap, table, key):
    tap.pipeline(table)
    first, wider = schema(key=key), schema(key=key, columns=COLUMNS | {"n": "integer"})
    tap.run(first, record(1), record(2), first, record(3), wider, record(4, n=7))
    project.table().check([(1, "a", None), (2, "a", None), (3, "a", None), (4, "a", 7)])


def test_a_key_of_several_columns_is_the_same_in_any_order(project, tap):
    tap.run(schema(key=["id", "v"]), record(1, "a", n=1), record(1, "b", n=1))
    tap.run(schema(key=["v", "id"]), record(1, "b", n=2))
    project.table().check([(1, "a", 1), (1, "b", 2)])


def test_another_key_stops_the_table_until_a_reload(project, tap):
    tap.run(schema(), record(1), record(2), state(t=2))
    tap.script(schema(key=["v"]), record(3), state(t=3))
    assert "--full" in project.tidegate("run", "shop", status=1).stderr
    project.table().check([(1, "a"), (2, "a")])
    assert tap.saved() == bookmarks(t=2)
    project.run("--full")
    project.table().check([(3, "a")])


def test_a_keyless_stream_is_appended_with_a_warning_unless_it_is_given_a_key(project, tap):
    tap.pipeline("t", {"name": "u", "primary_key": "id"})
    for _ in range(2):
        results = tap.run(schema(key=[]), schema("u", key=[]), record(1), record(1, stream="u"))
        assert "at least once" in warnings(results["t"]) and not results["u"]["warnings"]
    project.table().check([(1, "a")] * 2)
    project.table("u").check([(1, "a")])


@pytest.mark.parametrize("target", [{}, {"deletes": "rewrite"}, {"format": "parquet"}], ids=str)
def test_a_deleted_record_removes_its_key(project, tap, target):
    def delete(number):
        return {"type": "RECORD", "stream": "t", "record": {"id": number, **DELETED}}

    tap.pipeline(log_based("t"), target=target)
    tap.run(schema(), *(record(number) for number in range(5)), delete(0))
    tap.run(schema(), delete(1), delete(9), delete(2), record(2, "back", _sdc_deleted_at=None), record(3, **DELETED))
    assert project.query("SELECT id, v FROM t ORDER BY id") == [(2, "back"), (4, "a")]
    if "format" not in target:
        project.table().check([(2, "back", None), (4, "a", None)])


@pytest.mark.parametrize("key", [["id"], []])
@pytest.mark.parametrize("mode", ["merge", "append"])
def test_a_version_takes_the_place_of_lower_ones_only_once_it_is_activated(project, tap, key, mode):
    def found():
        return project.query("SELECT id, _sdc_table_version FROM t ORDER BY ALL")

    tap.pipeline({"name": "t", "write_mode": mode})
    tap.run(schema(key=key), activate(1), record(1, version=1), record(2, version=1), activate(1))
    tap.run(schema(key=key), activate(1))
    assert found() == [(1, 1), (2, 1)]
    tap.error(schema(key=key), activate(2), record(2, version=2), state(t=1), FAIL)
    assert (1, 1) in found()
    tap.run(schema(key=key), record(3, version=2), activate(2))
    assert found() == [(2, 2), (3, 2)]
    if mode == "merge":
        project.table().check([(2, "a", 2), (3, "a", 2)])
    tap.run(activate(3))
    assert found() == []


def test_an_activation_is_not_lost_behind_a_saved_state(project, tap):
    """The copy is resumed with no record left to send, and the tap then fails on another stream."""
    tap.run(schema(), record(1, version=1), activate(1), state(t=1))
    tap.error(schema(), record(2, version=2), state(t=2), FAIL)
    tap.error(schema(), activate(2), state(t=3), FAIL)
    tap.run(schema(), *([] if tap.saved() == bookmarks(t=3) else [activate(2)]), state(t=3))
    project.table().check([(2, "a", 2)])


@pytest.mark.parametrize("key", [["id"], []])
def test_a_full_table_is_replaced_only_by_a_whole_run(project, tap, key):
    tap.pipeline(full("t"), "u")
    tap.run(feed("t", rows(3), key), feed("u", rows(1)))
    tap.error(feed("u", rows(2)), feed("t", [(7, "new")], key), FAIL)
    project.table().check(rows(3))
    tap.run(feed("t", [(7, "new")], key), feed("u", rows(2)))
    assert tap.given("--state") == bookmarks(u=2)
    project.table().check([(7, "new")])
    tap.run(feed("t", [], key))
    project.table().check([])


def batch(kind, *uris):
    return {"type": "BATCH", "stream": "t", "encoding": {"format": kind}, "manifest": list(uris)}


@pytest.mark.parametrize("name", ["a b.jsonl", "a.json.gz", "a.parquet", "a.arrow"])
def test_a_batch_is_read_in_its_place_among_the_records(project, tap, tmp_path, name):
    at, price = datetime(2026, 1, 2, 3, 4, 5, 6, UTC), Decimal("12345678901234567890.12")
    records = [{"id": number, "v": "file", "at": at, "price": price, "tags": [number]} for number in (1, 2)]
    table, path = pa.Table.from_pylist(records), tmp_path / name
    kind = "jsonl" if "json" in name else path.suffix[1:]
    if kind == "jsonl":
        lines = "\n".join(json.dumps(one, default=str) for one in records).encode()
        path.write_bytes(gzip.compress(lines) if name.endswith(".gz") else lines)
    elif kind == "parquet":
        pq.write_table(table, path)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write(table)
    more = {"at": {"type": "string", "format": "date-time"}, "price": {"type": "number", "multipleOf": 0.01}}
    tap.run(schema(columns=COLUMNS | more), record(1), batch(kind, path.as_uri()), record(2, "later"))
    project.table().check([(1, "file", at, price, [1]), (2, "later", None, None, None)])
    assert path.exists()


@pytest.mark.parametrize("nested", [False, True])
def test_an_interval_in_a_batch_is_exact_or_refused(project, tap, tmp_path, nested):
    def send(nanos):
        values = pa.array([pa.MonthDayNano([0, 1, nanos])])
        table = pa.table({"id": [1], "v": pa.ListArray.from_arrays([0, 1], values) if nested else values})
        with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
            writer.write(table)
        return schema(), batch("arrow", str(tmp_path / "a.arrow"))

    tap.run(*send(1_000_001_000))
    assert 'column "v" has an interval finer' in tap.error(*send(1_000_000_001))
    project.table().check([(1, '["1 day 00:00:01.000001"]' if nested else "1 day 00:00:01.000001")])


def test_a_batch_may_lie_in_a_bucket(project, tap, s3_server):
    bucket = s3_server.new_bucket()
    project.env |= bucket.env()
    for number in (1, 2):
        bucket.put(f"out/{number}.json.gz", gzip.compress(b'{"id": %d, "v": "a"}\n' % number))
    tap.run(schema(), batch("jsonl", f"{bucket.uri}/out/1.json.gz", f"{bucket.uri}/out/2.json.gz"))
    project.table().check([(1, "a"), (2, "a")])


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("jsonl", None),
        ("jsonl", b'{"id": 2, "v"'),
        ("jsonl", gzip.compress(b'{"id": 1, "v": "a"}\n' * 9, mtime=0)[:-9]),
        ("parquet", b"PAR1"),
        ("arrow", b""),
    ],
    ids=["missing", "cut", "cut gzip", "parquet", "arrow"],
)
def test_a_bad_batch_fails_the_run_before_its_state(project, tap, kind, content):
    if content is not None:
        project.write("part.1", content)
    assert "part.1" in tap.error(schema(), record(1), state(t=1), batch(kind, "part.1"), state(t=2))
    assert tap.saved() == bookmarks(t=1)
    project.table().check([(1, "a")])


def test_the_config_keeps_its_types_and_the_tap_runs_in_the_project(project, tap):
    config = """
    port: 5432
    ratio: 1.50
    ssl: true
    quoted: "5432"
    zip: 01234
    country: no
    start_date: 2026-01-01
    nothing: null
    token: ${TOKEN}
    files: [{path: é.csv, keys: [id]}]
    """
    project.write("pipelines/shop.yaml", f"source:\n  tap: {tap.command}\n  discover: false\n  config:{config}")
    tap.script(schema())
    project.run("--project", project.folder, cwd="/", env={"TOKEN": 'a"b\\c\n$(d)'})
    assert tap.given("--config") == {
        **{"port": 5432, "ratio": 1.5, "ssl": True, "quoted": "5432", "zip": "01234", "country": "no"},
        **{"start_date": "2026-01-01", "nothing": None, "token": 'a"b\\c\n$(d)'},
        "files": [{"path": "é.csv", "keys": ["id"]}],
    }
    assert tap.calls()[-1]["cwd"] == str(project.folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_settings_reach_the_tap_however_an_editor_saved_them(project, tap, encoding):
    source = f"# Café\nsource:\n  tap: {tap.command}\n  discover: false\n  config:\n    a: é€ \n    b: ${{B}}\n"
    files = {"pipelines/shop.yaml": source + "    c: |\n      x\n      y\n", ".env": 'export B = "ü’ #1" # ß\n\n'}
    for path, text in files.items():
        project.write(path, text.replace("\n", "\r\n").encode(encoding))
    tap.run(schema())
    assert tap.given("--config") == {"a": "é€", "b": "ü’ #1", "c": "x\ny\n"}


def test_a_config_file_keeps_what_the_tap_writes_to_it(project, tap):
    project.write("tap.json", '{"refresh_token": "first"}')
    tap.pipeline(config="tap.json")
    tap.run(("rewrite_config", {"refresh_token": "second"}), schema())
    tap.run(schema())
    assert tap.given("--config") == {"refresh_token": "second"}


def test_the_catalog_carries_selection_method_key_and_columns(project, tap):
    wide = COLUMNS | {"card": "string"}
    catalog = [
        entry("public-t", columns=wide),
        entry("public-u"),
        entry("public-w"),
        entry("x", own={"selected": True}),
    ]
    first = incremental("t", "id", primary_key=["id", "v"], columns={"card": {"exclude": True}})
    tap.pipeline(first, full("public.u"), log_based("public-w", rename="w"), catalog=catalog)
    results = tap.run(
        schema("public-t", columns=wide), record(1, stream="public-t", card="4111"), record(1, stream="x")
    )
    assert set(results) == {"t", "public_u", "w"} and not project.table("x").exists()
    assert selected(tap.given("--catalog")) == ["public-t", "public-u", "public-w"]
    t, u, w, _ = map(metadata, tap.given("--catalog")["streams"])
    assert [one[None]["replication-method"] for one in (t, u, w)] == ["INCREMENTAL", "FULL_TABLE", "LOG_BASED"]
    assert (t[None]["replication-key"], t[None]["view-key-properties"]) == ("id", ["id", "v"])
    assert [t[column]["selected"] for column in wide] == [True, True, False]
    project.table().check([(1, "a")])


def test_a_table_finds_its_stream_with_no_catalog_too(project, tap):
    tap.pipeline("t", "public.u")
    tap.script(feed("public-t", rows(1)), feed("public-u", rows(2)))
    assert "no table takes: public-t" in project.tidegate("run", "shop").stderr
    project.table("public_u").check(rows(2))


@pytest.mark.parametrize(
    ("stream", "key", "other", "replaces"),
    [
        (DATABASE_TABLE, ["id"], "INCREMENTAL", True),
        (DATABASE_TABLE | {"replication_key": "id"}, ["id"], "FULL_TABLE", False),
        ({"replication_method": "FULL_TABLE"}, [], "FULL_TABLE", True),
        ({"replication_method": "FULL_TABLE"}, [], "INCREMENTAL", False),
        ({"replication_method": "FULL_TABLE"}, ["id"], "FULL_TABLE", False),
        ({}, [], "FULL_TABLE", False),
    ],
)
def test_with_no_tables_every_stream_is_loaded_and_only_whole_ones_replace(project, tap, stream, key, other, replaces):
    tap.pipeline(catalog=[entry("t", key, **stream), entry("u", replication_method=other)])
    for number in (1, 2):
        tap.run(schema(key=key), record(number), feed("u", rows(1)))
    project.table().check([(2, "a")] if replaces else [(1, "a"), (2, "a")])
    project.table("u").check(rows(1))


def test_the_default_method_in_a_database_taps_config_holds(tap):
    tap.pipeline(catalog=[entry("t", **DATABASE_TABLE)], config={"default_replication_method": "LOG_BASED"})
    tap.run(feed("t", rows(1)))
    assert metadata(tap.given("--catalog")["streams"][0])[None].get("replication-method", "LOG_BASED") == "LOG_BASED"


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        (["a-ordrs"], "a-orders"),
        (["orders"], "a-orders, b-orders"),
        ([incremental("a.orders", "updated")], "updated"),
        ([{"name": "a.orders", "primary_key": "ID"}], "ID"),
        ([{"name": "a.orders", "columns": {"crad": {"exclude": True}}}], "crad"),
        ([{"name": "a.orders", "where": "id > 1"}], "where"),
        (["a.orders", {"name": "a-orders", "rename": "again"}], "once"),
    ],
)
def test_a_table_that_does_not_fit_the_catalog_is_refused_with_its_line(project, tap, tables, expected):
    tap.pipeline(*tables, catalog=[entry("a-orders"), entry("b-orders")])
    message = tap.error(feed("a-orders", rows(1)), status=2)
    assert "pipelines/shop.yaml:" in message and expected in message
    assert not list(project.lake.rglob("*.parquet"))


def test_streams_that_the_tap_calls_by_one_name_are_not_mixed(project, tap):
    tap.pipeline("a.t", "b.t", catalog=[entry("a-t", stream="t"), entry("b-t", stream="t")])
    assert "told apart" in tap.error(schema(), record(1, "of a"), schema(), record(1, "of b"))
    assert not project.table("a_t").exists() or (1, "of b") not in project.table("a_t").rows()


@pytest.mark.parametrize("manner", ["refuses", "is silent", "sends a state"])
def test_an_older_tap_is_found_to_need_properties(project, tap, manner):
    tap.flag, tap.refuses = "--properties", "--catalog" if manner == "refuses" else None
    tap.pipeline(catalog=[entry("t")])
    for count in (1, 2):
        before = len(tap.calls()) if count > 1 else None
        tap.run(feed("t", rows(count)), *([("state",)] if manner == "sends a state" else []))
        project.table().check(rows(count))
    assert len(tap.calls()) - before == 2


def test_a_failure_is_not_taken_for_the_wrong_flag(project, tap):
    """As with singer-python, which takes both flags, and a tap that then finds nothing selected."""
    tap.pipeline(catalog=[entry("t")])
    assert "bad login" in tap.error(("needs_catalog", "bad login"), ("state",))
    tap.run(feed("t", rows(1)), ("state",))
    project.table().check(rows(1))


def test_an_older_tap_can_be_swapped_for_a_newer_one(project, tap):
    tap.pipeline(catalog=[entry("t")])
    for count, flags in enumerate([("--properties", "--catalog"), ("--catalog", "--properties")], 1):
        tap.flag, tap.refuses = flags
        tap.run(feed("t", rows(count)))
    project.table().check(rows(2))


def test_a_dry_run_only_discovers(project, tap):
    tap.pipeline(catalog=[entry("t")])
    assert set(tap.run(feed("t", rows(1)), arguments=["--dry-run"])) == {"t"}
    assert [call["discovers"] for call in tap.calls()] == [True] and not project.contents()


@pytest.mark.parametrize("shape", STATE_SHAPES)
@pytest.mark.parametrize("event", ["listed", "removed", "reset", "reloaded", "left out", "full"])
def test_a_table_that_needs_its_whole_stream_gets_it(project, tap, event, shape):
    def run(count, *arguments):
        feeds = [feed(name, rows(count), path=STATE_SHAPES[shape](name)) for name in "tu"]
        return tap.run(*feeds, arguments=arguments)

    tap.pipeline("u", *{"listed": [], "full": [full("t")]}.get(event, ["t"]))
    run(2)
    if event == "listed":
        tap.pipeline("u", "t")
    elif event == "removed":
        shutil.rmtree(project.table().folder)
    elif event == "reset":
        project.tidegate("state", "reset", "shop", "--table", "t")
    elif event == "reloaded":
        run(3, "--full", "--table", "t")
    elif event == "left out":
        run(3, "--table", "u")
    results = run(4)
    for name in "tu":
        assert multiset(project.table(name).rows()) == multiset(rows(4))
    assert shape != "by stream" or results["u"]["rows_read"] <= 2


def test_a_stream_that_was_sent_but_not_listed_is_whole_once_all_are_wanted(project, tap):
    tap.pipeline("u")
    tap.run(feed("t", rows(2)), feed("u", rows(2)))
    tap.pipeline()
    tap.run(feed("t", rows(3)), feed("u", rows(3)))
    project.table().check(rows(3))


def test_a_table_that_was_put_back_to_an_earlier_version_catches_up(project, tap):
    tap.run(feed("t", rows(1)))
    backup = shutil.copytree(project.table().folder, project.folder / "backup")
    tap.run(feed("t", rows(2)))
    shutil.rmtree(project.table().folder)
    backup.rename(project.table().folder)
    assert "from the start" in warnings(tap.run(feed("t", rows(3)))["t"])
    project.table().check(rows(3))


def test_a_table_that_cannot_take_part_keeps_its_bookmark_while_the_others_go_on(project, tap):
    tap.pipeline("t", "u")
    tap.run(feed("t", rows(1)), feed("u", rows(1)))
    tap.pipeline({"name": "t", "write_mode": "append"}, "u")
    assert "--full" in tap.error(feed("t", rows(2)), feed("u", rows(2)))
    assert tap.saved() == bookmarks(t=1, u=2)
    tap.pipeline("t", "u")
    project.run()
    project.table().check(rows(2))
