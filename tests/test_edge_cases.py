"""Awkward values, names and moments, where two features meet."""

import datetime as dt
import re
import struct
from decimal import Decimal

import fastavro
import polars as pl
import pyarrow as pa
import pytest
from pyiceberg.expressions import EqualTo, IsNaN
from support import mysql
from support.databases import numbers
from support.files import Inbox, jsonl
from support.followers import Follower
from support.http_proxy import Response
from support.project import BucketTable, incremental, log_based

cursor_and_log = pytest.mark.parametrize("spec", [incremental("t", "id"), log_based("t")], ids=["cursor", "log"])


def loaded(project, pg, spec, columns):
    """The table `t`, whose first load was one row of NULLs."""
    pg.sql(f"CREATE TABLE t (id serial PRIMARY KEY, {columns}); INSERT INTO t DEFAULT VALUES")
    project.pipeline(pg.owner, spec)
    project.run()
    return project.table()


def increment(project):
    result = project.run()["t"]
    assert not result["whole"], result["warnings"]
    return result


@cursor_and_log
def test_infinities_nan_and_far_dates_arrive_after_the_first_load(project, pg, spec):
    table = loaded(project, pg, spec, "f float8, d numeric(8,2), at timestamptz, day date")
    pg.sql("""
        INSERT INTO t (f, d, at, day) VALUES
            ('NaN', 'NaN', 'infinity', '-infinity'), ('Infinity', 0, NULL, '0044-03-15 BC'),
            ('-Infinity', NULL, NULL, '1500-03-01'), (0, NULL, NULL, '12000-01-01')""")
    warnings = "\n".join(increment(project)["warnings"])
    for column, rule in (("d", "NaN became NULL"), ("at", "infinity became"), ("day", "-infinity became")):
        assert f'column "{column}": {rule}' in warnings
    found = table.arrow(row_filter="id > 1").sort_by("id")
    assert list(map(repr, found["f"].to_pylist())) == ["nan", "inf", "-inf", "0.0"]
    assert found["d"].to_pylist() == [None, 0, None, None]
    assert found["at"][0].as_py() == dt.datetime.max.replace(tzinfo=dt.UTC)
    assert found["day"].cast(pa.int32()).to_pylist() == [-719162, -735160, -171605, 3663382]
    assert not increment(project)["changed"]


@cursor_and_log
@pytest.mark.parametrize(
    ("kind", "text"), [("numeric", "1" + "0" * 40), ("int[]", "{{1,2},{3,4}}"), ("time", "24:00:00")]
)
def test_a_later_value_that_cannot_fit_is_refused_and_then_kept_as_text(project, pg, spec, kind, text):
    table = loaded(project, pg, spec, f"v {kind}")
    pg.sql("INSERT INTO t (v) VALUES (%s)", text)
    state = project.json("state", "show", "shop")["bookmarks"]
    message = project.error(status=1)
    assert 'column "v"' in message and "id=2" in message
    assert project.json("state", "show", "shop")["bookmarks"] == state
    project.pipeline(pg.owner, spec | {"columns": {"v": {"type": "string"}}})
    project.run("--full")
    table.check([(1, None), (2, text)])


@cursor_and_log
def test_a_new_label_arrives_alone_and_in_a_list_with_no_reload(project, pg, spec):
    pg.sql("CREATE TYPE size AS ENUM ('small')")
    table = loaded(project, pg, spec, "one size, many size[]")
    pg.sql("ALTER TYPE size ADD VALUE 'tiny' BEFORE 'small'")
    pg.sql("INSERT INTO t (one, many) VALUES ('tiny', '{small,tiny}')")
    increment(project)
    table.check([(1, None, None), (2, "tiny", ["small", "tiny"])])


@cursor_and_log
def test_mysqls_own_types_are_the_same_in_a_later_run_as_in_the_first(project, my, spec):
    cells = [
        ("tinyint unsigned", "200", 200),
        ("mediumint unsigned", "16777215", 2**24 - 1),
        ("int unsigned", "4000000000", 4_000_000_000),
        ("bigint unsigned", "~0", Decimal(2**64 - 1)),
        ("tinyint(1)", "5", 5),
        ("tinyint(1)", "-3", -3),
        ("bit(1)", "1", 1),
        ("bit(10)", "513", 513),
        ("bit(64)", "~0", Decimal(2**64 - 1)),
        ("varchar(9) CHARACTER SET latin1", "'café €'", "café €"),
        ("enum('a', 'été') CHARACTER SET latin1", "'été'", "été"),
        ("varchar(9) CHARACTER SET utf8mb4", "'🌊'", "🌊"),
        ("datetime", "'0000-00-00 00:00:00'", None),
        ("date", "'2025-00-10'", None),
    ]
    kinds, literals, values = zip(*cells, strict=True)
    columns = ", ".join(f"c{i} {kind} NOT NULL" for i, kind in enumerate(kinds))
    my.sql(f"SET sql_mode = ''; CREATE TABLE t (id int PRIMARY KEY, {columns})")
    project.pipeline(my, spec)
    for key in (1, 2):
        my.sql(f"INSERT INTO t VALUES ({key}, {', '.join(literals)})")
        result = project.run()["t"]
        assert result["whole"] == (key == 1)
        assert sum("a zero date became NULL" in warning for warning in result["warnings"]) == 2
    project.table().check([(1, *values), (2, *values)])


def test_keys_that_ignore_case_are_copied_in_ranges_while_they_are_updated(project, my):
    my.sql("CREATE TABLE t (k varchar(9) COLLATE utf8mb4_general_ci PRIMARY KEY, n int)")
    my.sql(f"INSERT INTO t SELECT CONCAT(ELT(1 + i % 4, 'a', 'B', 'c', 'D'), i), 0 FROM {mysql.numbers(40000)}")
    my.analyze()
    project.pipeline(my, log_based("t"))

    def update(session, rng):
        i = rng.randrange(1, 40000)
        session.sql("UPDATE t SET n = n + 1 WHERE k = %s", f"{'abcd'[i % 4]}{i}")

    with mysql.constantly(my, update, 1):
        project.run("--threads", "3")
    my.sql("UPDATE t SET n = n + 1 WHERE k = 'b1'")
    assert increment(project)["updated"] > 0
    assert sorted(project.table().rows()) == sorted(my.rows())
    # A busy MariaDB may give its ranges to one session, so only a quiet copy shows them as files.
    project.run("--full", "--threads", "3")
    assert len(project.table().live_files()) > 1
    assert sorted(project.table().rows()) == sorted(my.rows())


def test_a_foreign_key_that_sets_null_is_mirrored_or_named_in_a_warning(project, my):
    my.sql("""
        CREATE TABLE owners (id int PRIMARY KEY); INSERT INTO owners VALUES (1);
        CREATE TABLE t (id int PRIMARY KEY, o int,
                        CONSTRAINT owned FOREIGN KEY (o) REFERENCES owners (id) ON DELETE SET NULL);
        INSERT INTO t VALUES (1, 1)""")
    project.pipeline(my, log_based("t"))
    warnings = project.run()["t"]["warnings"]
    my.sql("DELETE FROM owners")
    later = increment(project)["warnings"]
    if my.is_mariadb:
        assert "owned" in warnings[0] and "owned" in later[0]
    else:
        project.table().check([(1, None)])


def test_json_keys_that_are_nearly_alike_keep_their_columns_from_run_to_run(project):
    inbox = Inbox(project)
    first, second = {"Fee": 1, "fee": 2, "fee%": 3, "fee$": 4}, {"fee$": 8, "fee%": 7, "fee": 6, "Fee": 5}
    inbox.load({"a.jsonl": jsonl(first)})
    types = inbox.types()
    inbox.load({"b.jsonl": jsonl(second)})
    assert inbox.types() == types
    inbox.check([(1, 2, 3, 4), (5, 6, 7, 8)])
    assert "_tg_file" in inbox.refuse({"c.jsonl": jsonl(first | {"_tg_file": "mine"})})
    inbox.check([(1, 2, 3, 4), (5, 6, 7, 8)])


def test_partition_columns_with_odd_names_have_legal_avro_names_in_manifests(project, lite):
    names = ["net.sum", "1st try", "a/b"]
    lite.sql('CREATE TABLE t (id int PRIMARY KEY, "net.sum" int, "1st try" int, "a/b" text)')
    lite.sql("INSERT INTO t VALUES (1, 2, 3, 'x/y=z'), (4, 5, 6, 'x')")
    project.pipeline(lite, incremental("t", "id", partition_by=names))
    project.run()
    table = project.table()
    table.check(lite.rows("t"))
    assert table.polars().filter(pl.col("a/b") == "x/y=z").collect().rows() == [(1, 2, 3, "x/y=z")]
    (manifest,) = table.files("metadata/*-m0.avro")
    with manifest.open("rb") as file:
        partitions = [entry["data_file"]["partition"] for entry in fastavro.reader(file)]
    assert sorted(tuple(partition.values()) for partition in partitions) == [(2, 3, "x/y=z"), (5, 6, "x")]
    assert all(re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) for name in partitions[0])


def test_readers_find_the_few_rows_left_by_a_mass_delete_with_or_without_their_key(project, pg):
    pg.sql(f"CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT i, -i FROM {numbers(50000)}")
    project.pipeline(pg.owner, log_based("t"))
    project.run()
    pg.sql("DELETE FROM t WHERE id % 9999 <> 0")
    assert increment(project)["deleted"] == 49995
    table, left = project.table(), sorted(pg.sql("SELECT v FROM t"))
    table.check(pg.rows("t"))
    assert sorted(table.rows(selected_fields=("v",))) == sorted(table.polars().select("v").collect().rows()) == left


def test_filters_find_long_partition_values_and_the_numbers_at_a_files_bounds(project, pg):
    texts = ["p" * 39 + "a", "p" * 39 + "b", "p" * 200 + "c"]
    pg.sql("CREATE TABLE t (id serial PRIMARY KEY, s text, f float8, d numeric(9,2))")
    for text in texts:
        pg.sql("INSERT INTO t (s, f, d) VALUES (%s, 'NaN', -1.28), (%s, 1, 1.28)", text, text)
    project.pipeline(pg, incremental("t", "id", partition_by="s"))
    project.run()
    table = project.table()
    for text in texts:
        assert len(table.rows(row_filter=EqualTo("s", text))) == 2
        assert table.polars().filter(pl.col("s") == text).collect().height == 2
    halves = [IsNaN("f"), EqualTo("f", 1.0), EqualTo("d", Decimal("-1.28")), EqualTo("d", Decimal("1.28"))]
    assert [len(table.rows(row_filter=half)) for half in halves] == [3] * 4
    field = table.iceberg().schema().find_field("f").field_id
    for file in table.live_files():
        assert {file.lower_bounds.get(field), file.upper_bounds.get(field)} <= {struct.pack("<d", 1), None}


def test_a_key_that_comes_and_goes_within_one_commit_is_there_once_also_after_compaction(project, pg):
    table = loaded(project, pg, log_based("t"), "v text")
    pg.sql("INSERT INTO t VALUES (8, 'stays'), (9, 'stays')")
    project.run()
    for key in (2, 9):
        pg.sql(f"""
            INSERT INTO t VALUES ({key}, 'first') ON CONFLICT DO NOTHING; UPDATE t SET v = 'second' WHERE id = {key};
            DELETE FROM t WHERE id = {key}; INSERT INTO t VALUES ({key}, 'last')""")
    expected = [(1, None), (2, "last"), (8, "stays"), (9, "last")]
    increment(project)
    table.check(expected)
    assert project.maintain()["t"]["files_compacted"] > 1
    table.check(expected)
    assert not increment(project)["changed"]


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
@pytest.mark.parametrize("has_rival", [False, True], ids=["alone", "overtaken"])
def test_a_commit_that_s3_answers_with_a_conflict_overwrites_and_loses_nothing(project, shop, bucket, proxy, has_rival):
    conflicts = [Response(409, {}, b"<Error><Code>ConditionalRequestConflict</Code><Message>busy</Message></Error>")]

    def conflict_once(request, forward):
        if not (conflicts and request.method == "PUT" and request.path.endswith(".metadata.json")):
            return forward()
        assert request.headers["If-None-Match"] == "*"
        if has_rival:
            project.run(env=bucket.env())
        return conflicts.pop()

    project.run()
    shop.sql("INSERT INTO t VALUES (4, 'd')")
    proxy.hook = conflict_once
    project.run()
    table = BucketTable(bucket)
    table.check(shop.rows("t"))
    assert not conflicts and len(table.snapshots()) == 2


def test_reserved_words_serve_as_table_key_and_partition_of_a_pipeline_and_a_model(project, db):
    db.sql('CREATE TABLE "order" ("select" int PRIMARY KEY, "group" int, "when" int)')
    db.sql('INSERT INTO "order" VALUES (1, 1, 1), (2, 2, 2), (3, 3, 3)')
    project.pipeline(db, incremental("order", "when", partition_by="group"))
    sql = 'SELECT "group", "select" FROM shop."order"'
    model = Follower(project, sql=sql, table="shop.order", by=["group"], output={"unique_key": ["select"]})
    project.tidegate("run")
    db.sql('UPDATE "order" SET "group" = 2, "when" = 4 WHERE "select" = 1')
    assert project.run()["order"]["updated"] == 1
    project.table("order").check(db.rows('"order"'))
    assert model.refresh() == {1, 2}
    model.check([(2, 1), (2, 2), (3, 3)])
