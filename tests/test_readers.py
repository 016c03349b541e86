"""Spark's and ClickHouse's Iceberg readers as further judges, and Spark's upkeep of our tables."""

import datetime
import subprocess

import pyarrow as pa
import pytest
from support.files import Inbox, jsonl
from support.models import Model
from support.project import comparable, full, incremental, log_based, multiset, rows_of
from support.spark import Session
from support.taps import installed

pytestmark = pytest.mark.xdist_group("readers")

ROWS = """
    CREATE TABLE t (id int PRIMARY KEY, n bigint, day date, at timestamptz, wall timestamp, amount numeric(9, 2),
                    wide numeric(30, 9), f real, d float8, ok boolean, b bytea, tags text[], "odd name/1" text);
    INSERT INTO t SELECT i, i, date '2026-01-01' + i % 3, '2026-01-01Z'::timestamptz + i * interval '1.000001 s',
        '1969-12-31'::timestamp + i * interval '1 min', i / 7.0, i * 1e15 / 7, i / 4.0, nullif(i % 9, 0) / 3.0,
        i % 2 = 0, decode(md5(i::text), 'hex'), ARRAY['a', NULL], 'é' || i FROM generate_series(1, 3000) i"""
CHANGES = "UPDATE t SET n = (SELECT max(n) FROM t) + id, day = day + 1 WHERE id %% 7 = %s"
LAYOUTS = {
    "t": {},
    "rewritten": {"deletes": "rewrite"},
    "history": {"write_mode": "append"},
    "parted": {"partition_by": ["day", "bucket(2, id)"]},
    "by_time": {"partition_by": ["hour(at)", "truncate(1000, id)"]},
}
CLICKHOUSE = """
import sys, chdb
sys.stdout.buffer.write(chdb.query(sys.argv[1], "ArrowStream").bytes())
"""


@pytest.fixture(scope="module")
def spark():
    with Session() as session:
        yield session


def by_spark(spark, project, name, columns="*"):
    return spark.sql(project.lake, f"SELECT {columns} FROM {{lake}}.{name}")


def by_clickhouse(project, name, columns="*"):
    query = f"SELECT {columns} FROM icebergLocal('{project.lake}/{name.replace('.', '/')}')"
    command = [installed("chdb", "python"), "-c", CLICKHOUSE, query]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, env={})
    assert done.returncode == 0, done.stderr.decode()
    return pa.ipc.open_stream(done.stdout).read_all()


@pytest.fixture
def kinds(project, pg):
    """The names of a table of every kind, each after changes."""
    pg.sql(ROWS)
    project.pipeline(pg, *(incremental("t", "n", rename=name, **more) for name, more in LAYOUTS.items()))
    project.pipeline(pg, incremental("t", "n"), full("t", rename="whole"), name="plain", target={"format": "parquet"})
    project.pipeline(pg.owner, log_based("t"), name="logged")
    Model(project).define(
        "SELECT day, count(*) AS n FROM shop.t GROUP BY 1", partitions={"table": "shop.t", "by": {"day": "day"}}
    )
    project.tidegate("run")
    pg.sql("DELETE FROM t WHERE id % 11 = 0")
    pg.sql(CHANGES, 1)
    project.tidegate("run")
    pg.sql("ALTER TABLE t ADD more int; ALTER TABLE t ALTER id TYPE bigint")
    pg.sql(CHANGES, 2)
    project.tidegate("run")
    return [*(f"shop.{name}" for name in LAYOUTS), "plain.t", "plain.whole", "logged.t", "models.m"]


def own_rows(project, name):
    return multiset(project.table(*reversed(name.split("."))).rows())


def test_spark_reads_every_kind_of_table(project, pg, kinds, spark):
    for name in kinds:
        assert multiset(rows_of(by_spark(spark, project, name))) == own_rows(project, name), name
    assert multiset(rows_of(by_spark(spark, project, "logged.t"))) == multiset(pg.rows("t"))
    chosen = by_spark(spark, project, "shop.parted WHERE day = DATE '2026-01-04' AND amount > 100", "id")
    everything = project.table("parted").arrow().to_pylist()
    wanted = [row["id"] for row in everything if row["day"] == datetime.date(2026, 1, 4) and row["amount"] > 100]
    assert sorted(chosen["id"].to_pylist()) == sorted(wanted) != []


def test_clickhouse_reads_every_kind_of_table(project, kinds):
    def as_bytes(rows):  # It has one type for text and bytes.
        return [[value.encode() if isinstance(value, str) else value for value in row] for row in rows]

    for name in kinds:
        table = project.table(*reversed(name.split(".")))
        columns = [column for column in table.types() if column != "b"]
        found = by_clickhouse(project, name, ", ".join(f"`{column}`" for column in columns))
        wanted = table.arrow().select(columns)
        assert multiset(as_bytes(rows_of(found.cast(wanted.schema)))) == multiset(as_bytes(rows_of(wanted))), name


def test_spark_reads_uuids_nested_values_and_times(project, pg, spark):
    inbox = Inbox(project)
    inbox.load({"a.jsonl": jsonl({"id": 1, "o": {"x": [{"y": 1.5}, None]}}, {"id": 2, "o": None})})
    assert multiset(rows_of(by_spark(spark, project, "shop.t"))) == own_rows(project, "shop.t")
    pg.sql("CREATE TABLE u AS SELECT md5('a')::uuid AS u, time '10:11:12.5' AS at")
    project.pipeline(pg, full("u", columns={"at": {"type": "string"}}))
    project.run()
    assert comparable(rows_of(by_spark(spark, project, "shop.u"))) == tuple(pg.sql("SELECT u::text, at::text FROM u"))


@pytest.mark.parametrize("name", ["t", "parted", "history"])
def test_after_sparks_upkeep_and_rollback_the_next_run_equals_the_source(project, pg, spark, name):
    pg.sql(ROWS)
    project.pipeline(pg, incremental("t", "n", **LAYOUTS[name]))
    table = project.table()

    def change_and_run(step):
        pg.sql(CHANGES, step)
        assert not project.run()["t"]["whole"]
        assert project.json("verify", "shop")["pipelines"][0]["tables"][0]["status"] == "equal"
        assert multiset(rows_of(by_spark(spark, project, "shop.t"))) == multiset(table.rows())
        if name != "history":
            table.check(pg.rows("t"))

    def call(procedure, arguments=""):
        return spark.sql(project.lake, f"CALL {{lake}}.system.{procedure}(table => 'shop.t'{arguments})").to_pylist()[0]

    project.run()
    change_and_run(1)
    assert call("rewrite_data_files", ", options => map('rewrite-all', 'true')")["rewritten_data_files_count"] > 1
    call("rewrite_manifests")
    change_and_run(2)
    call("rewrite_position_delete_files", ", options => map('rewrite-all', 'true')")
    call("expire_snapshots", ", older_than => TIMESTAMP '2999-01-01', retain_last => 3")
    change_and_run(3)
    before = table.iceberg().current_snapshot().snapshot_id
    change_and_run(4)
    call("rollback_to_snapshot", f", snapshot_id => {before}")
    change_and_run(5)
    call("rewrite_data_files", ", options => map('rewrite-all', 'true')")
    assert call("expire_snapshots", ", older_than => TIMESTAMP '2999-01-01'")["deleted_data_files_count"] > 0
    change_and_run(6)
    project.maintain()
    change_and_run(0)
