"""The lakes in tests/lakes were written by released versions. Each must open whole, and go on.

Iceberg names files by their whole path, so each is put back into a bucket of the name that it had.
To add a release's: TIDEGATE_KEEP_LAKE=tests/lakes/VERSION.zip make test PYTEST_ARGS='-k keep'.
"""

import os
import shutil
import zipfile
from pathlib import Path

import pytest
from support.apis import Api
from support.buckets import Minio
from support.models import Model
from support.project import BucketTable, full, incremental

pytestmark = pytest.mark.xdist_group("released")

LAKES = sorted((Path(__file__).parent / "lakes").glob("*.zip"))
BUCKET = "released"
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

    def run(self, day):
        report = self.project.json("run", "--session", f"2026-03-0{day}")
        runs = report["pipelines"] + report["models"]
        return {f"{run['pipeline']}.{table['name']}": table for run in runs for table in run["tables"]}

    def table(self, name):
        return BucketTable(self.bucket, f"lake/{name}")


@pytest.fixture
def shop(project, lite):
    lite.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, day INTEGER, n INTEGER)")
    with Minio() as store, Api() as api:
        yield Shop(project, store, api)


def write_lake(shop, lite, path):
    lite.sql("INSERT INTO t VALUES (1, 1, 1), (2, 1, 2), (3, 2, 3), (4, 3, 4)")
    shop.bucket.put("in/a.csv", b"id\n1\n")
    shop.run(2)
    lite.sql("UPDATE t SET n = 5 WHERE id = 2")
    shop.bucket.put("in/b.csv", b"id\n2\n")
    shop.run(3)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as kept:
        for key in shop.bucket.keys():  # noqa: SIM118
            kept.writestr(key, shop.bucket.get(key))


def go_on(shop, lite):
    project = shop.project
    shop.table("shop/t").check([(1, 1, 1), (2, 1, 5), (3, 2, 3), (4, 3, 4)])
    assert project.query("SELECT day, n FROM m ORDER BY day") == [(1, 6), (2, 3), (3, 4)]
    assert project.bookmark() == 5 and len(project.json("logs", "shop")) == 2
    assert [one["status"] for one in project.json("sessions", "api")] == ["success"] * 2
    project.tidegate("status")

    lite.sql("UPDATE t SET n = 6, day = 2 WHERE id = 4")
    shop.bucket.put("in/b.csv", b"id\n3\n")
    results = shop.run(5)
    assert [name for name, one in results.items() if one["whole"]] == ["shop.whole"]
    assert results["shop.t"]["rows"] == results["files.t"]["rows_read"] == 1
    assert results["m.m"]["partitions"]["succeeded"] == results["m.m"]["partitions"]["dropped"] == 1
    project.tidegate("maintain")
    for name in ("shop/t", "shop/whole"):
        shop.table(name).check(lite.rows("t"))
    for name in ("shop/history", "plain/t"):
        assert sorted(shop.table(name).arrow()["n"].to_pylist()) == [1, 2, 3, 4, 5, 6]
    shop.table("files/t").check([(1, "a.csv"), (3, "b.csv")])
    shop.table("tap/t").check([(1,), (2,), (3,)])
    assert sorted(at.day for (at,) in shop.table("api/t").rows()) == [1, 2, 3, 4]
    assert sorted(row[:2] for row in shop.table("models/m").rows()) == [(1, 6), (2, 9)]


def test_there_is_one():
    assert LAKES


@pytest.mark.parametrize("lake", LAKES, ids=lambda path: path.stem)
def test_a_released_lake_opens_and_goes_on(shop, lite, lake):
    lite.sql("INSERT INTO t VALUES (1, 1, 1), (2, 1, 5), (3, 2, 3), (4, 3, 4)")
    with zipfile.ZipFile(lake) as kept:
        for key in kept.namelist():
            shop.bucket.put(key, kept.read(key))
    go_on(shop, lite)


def test_this_version_writes_one_to_keep(shop, lite, tmp_path):
    write_lake(shop, lite, tmp_path / "lake.zip")
    go_on(shop, lite)
    if place := os.environ.get("TIDEGATE_KEEP_LAKE"):
        shutil.copyfile(tmp_path / "lake.zip", place)
