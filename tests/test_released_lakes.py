"""The lakes in tests/lakes were written by released versions. Each must open whole, and go on.

Iceberg names files by their whole path, so each is put back into a bucket of the name that it had.
To add a release's: TIDEGATE_KEEP_LAKE=tests/lakes/VERSION.zip make test PYTEST_ARGS='-k keep'.
"""

import os
import re
import shutil
import time
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from support.advice import BIG, by_table, make
from support.apis import Api
from support.buckets import S3_SECRET, Minio
from support.databases import PASSWORD, Postgres, Sqlite
from support.models import Model
from support.mysql import Mysql, MysqlServer
from support.project import ROOT, BucketTable, Project, full, incremental, log_based
from support.schedules import Flow
from support.server import Server

pytestmark = pytest.mark.xdist_group("released")

LAKES = sorted((Path(__file__).parent / "lakes").glob("*.zip"))
BUCKET = "released"
CHECKPOINTS = "lake/.tidegate/checkpoints/"
FLOW = {
    "+count": {"sql>": "SELECT max(n) AS n FROM shop.t", "store_last_results": True},
    "+mark": {"sh>": "test -e open && echo ${sql.last_results.n} >> marks"},
}
TAP = """#!/bin/sh
case "$*" in
  *--discover*) echo '{"streams": [{"tap_stream_id": "t", "stream": "t", "key_properties": ["id"], "metadata": [],
                      "schema": {"type": "object", "properties": {"id": {"type": "integer"}}}}]}'; exit ;;
  *--state*) for last; do [ "$before" = --state ] && id=$(($(tr -cd 0-9 < "$last") + 1)); before=$last; done ;;
  *) id=1 ;;
esac
schema='{"properties": {"id": {"type": "integer"}}}'
echo '{"type": "SCHEMA", "stream": "t", "key_properties": ["id"], "schema": '"$schema}"
echo '{"type": "RECORD", "stream": "t", "record": {"id": '$id'}}'
echo '{"type": "STATE", "value": {"id": '$id'}}'
"""


class Shop:
    """A source of each kind that can be made again exactly."""

    def __init__(self, project, store, api):
        self.project, self.api = project, api
        self.bucket = store.new_bucket()
        self.bucket.name, self.bucket.uri = BUCKET, f"s3://{BUCKET}"
        self.bucket.client.create_bucket(Bucket=BUCKET)
        project.env = self.bucket.env()
        project.write("tidegate.yaml", f"lake: s3://{BUCKET}/lake")
        tables = [
            incremental("t", "n", partition_by="day"),
            incremental("t", "n", rename="history", write_mode="append"),
        ]
        project.pipeline({"url": "sqlite:../source.db"}, *tables, full("t", rename="whole"))
        project.pipeline(
            {"url": "sqlite:../source.db"}, incremental("t", "n"), name="plain", target={"format": "parquet"}
        )
        project.pipeline({"url": f"s3://{BUCKET}/in"}, {"name": "t", "path": "*.csv"}, name="files")
        window = {"replication_method": "window", "replication_key": "at", "params": {"from": "${window_start}"}}
        project.pipeline({"url": api.url}, {"name": "t", "path": "/events", "slice": "1d", **window}, name="api")
        api.answer = lambda request: [{"at": request.query["from"]}]
        project.write("tap.sh", TAP)
        (project.folder / "tap.sh").chmod(0o755)
        project.pipeline({"tap": "./tap.sh"}, name="tap")
        by_day = {"table": "shop.t", "by": {"day": "day"}}
        Model(project).define("SELECT day, sum(n)::BIGINT AS n FROM shop.t GROUP BY day", partitions=by_day)
        self.flow = Flow(project).write(FLOW)
        with closing(Sqlite(project.folder / "mirror.db")) as mirror:
            make(mirror)

    def sync(self):
        return self.project.json("sync", "sqlite:mirror.db", f"s3://{BUCKET}/mirror")

    def run(self, day):
        report = self.project.json("run", "--session", f"2026-03-0{day}")
        runs = report["pipelines"] + report["models"]
        return {f"{run['pipeline']}.{table['name']}": table for run in runs for table in run["tables"]}

    def table(self, name):
        return BucketTable(self.bucket, f"lake/{name}")


class Servers:
    """A second project on the same lake. Its sources cannot be made again: a bookmark knows its server."""

    def __init__(self, shop, folder, postgres, mysql):
        self.pg, self.my = Postgres.create(postgres, BUCKET), Mysql(mysql, BUCKET)
        self.project = project = Project(folder)
        project.env = shop.project.env
        project.write("tidegate.yaml", f"lake: s3://{BUCKET}/lake")
        for source in (self.pg, self.my):
            make(source, rows=2)
        cursors = incremental("t", "updated_at"), incremental("t", "id", rename="by_id")
        project.pipeline(self.pg, *cursors, name="pg")
        project.pipeline(self.pg.owner, log_based("t"), name="pg_log")
        project.pipeline(self.my, log_based("t"), name="my_log")
        project.pipeline(self.pg, incremental("long", "id", columns={"n": {"type": "int"}}), name="long")
        self.pg.sql("CREATE TABLE long (id int PRIMARY KEY, n bigint, v text) WITH (fillfactor = 10)")
        self.pg.sql("INSERT INTO long VALUES (0, 0, '')")

    def change(self):
        for source in (self.pg, self.my):
            source.sql("INSERT INTO t VALUES (3, 3, '2025-01-01')")

    def close(self):
        self.pg.drop()
        self.my.drop()


@pytest.fixture
def shop(project, lite):
    lite.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, day INTEGER, n INTEGER)")
    with Minio() as store, Api() as api:
        yield Shop(project, store, api)


@pytest.fixture
def servers(shop, tmp_path, server, mysql_server):
    """Others than those that the lake was loaded from."""
    with closing(Servers(shop, tmp_path / "later", server, mysql_server)) as made:
        yield made


def write_from_servers(servers):
    project, pg = servers.project, servers.pg
    project.tidegate("run")
    make(pg, "synced")
    for _ in range(2):
        project.tidegate("sync", pg.url, f"s3://{BUCKET}/synced", "--table", "synced")
    servers.change()
    # Over 64 MiB of mostly empty pages. A reload fails in the last range, and leaves a checkpoint.
    pg.sql("INSERT INTO long SELECT i, 2 ^ 40 * (i / 20000), repeat('x', 340) FROM generate_series(1, 20000) i")
    assert "out of range" in project.error("run", "long", "--full", "--threads", "1", status=1)
    for name in ("pg_log", "my_log"):
        project.tidegate("run", name)
    pg.session().execute("BEGIN; SELECT")  # So that the cursors have a pending mark.
    project.tidegate("run", "pg")


def write_lake(shop, lite, path):
    lite.sql("INSERT INTO t VALUES (1, 1, 1), (2, 1, 2), (3, 2, 3), (4, 3, 4)")
    shop.bucket.put("in/a.csv", b"id\n1\n")
    shop.run(2)
    lite.sql("UPDATE t SET n = 5 WHERE id = 2")
    shop.bucket.put("in/b.csv", b"id\n2\n")
    shop.run(3)
    shop.flow.run(status=1)
    shop.sync()
    with Server() as postgres, MysqlServer("mysql") as mysql:  # noqa: SIM117
        with closing(Servers(shop, path.parent / "first", postgres, mysql)) as servers:
            write_from_servers(servers)
    private = [text.encode() for text in (str(path.parent), str(ROOT), PASSWORD, S3_SECRET)]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as kept:
        for key in shop.bucket.keys():  # noqa: SIM118
            data = shop.bucket.get(key)
            assert not any(text in data for text in private), key
            kept.writestr(key, data)


def go_on(shop, lite):
    project = shop.project
    shop.table("shop/t").check([(1, 1, 1), (2, 1, 5), (3, 2, 3), (4, 3, 4)])
    assert project.query("SELECT day, n FROM m ORDER BY day") == [(1, 6), (2, 3), (3, 4)]
    assert project.bookmark() == 5 and len(project.json("logs", "shop")) == 2
    assert [one["status"] for one in project.json("sessions", "api")] == ["success"] * 2
    assert shop.flow.statuses() == ["failure"]
    project.tidegate("status", status=3)

    lite.sql("UPDATE t SET n = 6, day = 2 WHERE id = 4")
    shop.bucket.put("in/b.csv", b"id\n3\n")
    results = shop.run(5)
    assert [name for name, one in results.items() if one["whole"]] == ["shop.whole"]
    assert results["shop.t"]["rows"] == results["files.t"]["rows_read"] == 1
    assert results["m.m"]["partitions"]["succeeded"] == results["m.m"]["partitions"]["dropped"] == 1
    shop.flow.touch("open")
    shop.flow.run()
    assert shop.flow.marks() == ["5"], "it goes on at the failed step, with what the first had stored"
    project.tidegate("status")
    project.tidegate("maintain")
    for name in ("shop/t", "shop/whole"):
        shop.table(name).check(lite.rows("t"))
    for name in ("shop/history", "plain/t"):
        assert sorted(shop.table(name).arrow()["n"].to_pylist()) == [1, 2, 3, 4, 5, 6]
    shop.table("files/t").check([(1, "a.csv"), (3, "b.csv")])
    shop.table("tap/t").check([(1,), (2,), (3,)])
    assert sorted(at.day for (at,) in shop.table("api/t").rows()) == [1, 2, 3, 4]
    assert sorted(row[:2] for row in shop.table("models/m").rows()) == [(1, 6), (2, 9)]

    # With fewer rows, a new choice would be `full`.
    with closing(Sqlite(project.folder / "mirror.db")) as mirror:
        mirror.sql("DELETE FROM t WHERE id = 2; UPDATE t SET n = 1, updated_at = '2025-01-01 00:00:00' WHERE id = 1")
    synced = shop.sync()
    (table,) = synced["pipelines"][0]["tables"]
    assert by_table(synced["choices"]) == {"t": "updated_at"} and (table["whole"], table["rows"]) == (False, 1)


def go_on_with_other_servers(shop, servers):
    project, pg = servers.project, servers.pg
    servers.change()
    states = {name: project.json("state", "show", name)["bookmarks"] for name in ("pg", "pg_log", "my_log")}
    cursors = {name: (one["replication_key_value"], one["floor"]) for name, one in states["pg"].items()}
    assert cursors == {"t": ("2025-01-01T00:00:00", "2024-01-01T00:02:00"), "by_id": (3, 2)}
    assert re.fullmatch("[0-9A-F]+/[0-9A-F]+", states["pg_log"]["t"]["log_position"])
    assert re.fullmatch(r"mysql-bin\.\d+:\d+", states["my_log"]["t"]["log_position"])
    for name in ("pg.t", "pg.by_id", "pg_log.t", "my_log.t"):
        assert project.query(f"SELECT id, n FROM {name} ORDER BY id") == [(1, 0), (2, 0), (3, 3)]

    # Each bookmark still tells that this is not its source.
    for source in (pg, servers.my):
        source.sql("INSERT INTO t VALUES (4, 4, '2025-01-02')")
    for name in ("pg", "pg_log"):
        assert "not the table that was loaded" in project.tidegate("run", name, status=1).stderr
    assert f"since {states['my_log']['t']['log_position']} cannot be had" in project.error("run", "my_log", status=1)
    for table, value in {"t": "2025-01-01", "by_id": "3"}.items():
        project.tidegate("state", "set", "pg", "--table", table, value)
    (record,) = project.json("run", "pg")["pipelines"]
    assert [(table["whole"], table["rows"]) for table in record["tables"]] == [(False, 1)] * 2
    for name in ("pg_log", "my_log"):
        project.tidegate("run", name, "--full")
    for name in ("pg/t", "pg/by_id", "pg_log/t", "my_log/t"):
        shop.table(name).check(pg.rows("t"))

    # Upkeep removes a checkpoint that it cannot read, or that is old. So these get today's date.
    checkpoints = shop.bucket.keys(CHECKPOINTS)
    assert checkpoints
    for key in checkpoints:
        data = re.sub(rb'(?<="saved_at":)\d+', b"%d" % (time.time() * 1e6), shop.bucket.get(key))
        shop.bucket.put(key, data)
        shop.bucket.put(key.replace(".avro", "-cut.avro"), data[:-9])
    project.tidegate("maintain", "long")
    assert shop.bucket.keys(CHECKPOINTS) == checkpoints
    project.tidegate("run", "long", "--full")
    shop.table("long/long").check(pg.rows("long"))
    assert shop.bucket.keys(CHECKPOINTS) == []

    make(pg, "synced", rows=1)
    made = project.json("init", pg.url, "--lake", f"s3://{BUCKET}/synced", "--table", "synced")
    assert by_table(made["choices"]) == {"synced": "updated_at"}
    assert project.query(f"SELECT count(*) FROM {BUCKET}.synced") == [(BIG,)]


def test_there_is_one():
    assert LAKES


@pytest.mark.parametrize("lake", LAKES, ids=lambda path: path.stem)
def test_a_released_lake_opens_and_goes_on(shop, lite, servers, lake):
    lite.sql("INSERT INTO t VALUES (1, 1, 1), (2, 1, 5), (3, 2, 3), (4, 3, 4)")
    with zipfile.ZipFile(lake) as kept:
        for key in kept.namelist():
            shop.bucket.put(key, kept.read(key))
    go_on(shop, lite)
    go_on_with_other_servers(shop, servers)


def test_this_version_writes_one_to_keep(shop, lite, servers, tmp_path):
    write_lake(shop, lite, tmp_path / "lake.zip")
    go_on(shop, lite)
    go_on_with_other_servers(shop, servers)
    if place := os.environ.get("TIDEGATE_KEEP_LAKE"):
        shutil.copyfile(tmp_path / "lake.zip", place)
