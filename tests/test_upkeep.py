"""Compaction, expiry, orphans and time travel."""

import datetime as dt
import json
import os
import signal
import time
import uuid

import pytest
from support.databases import numbers
from support.faults import FileFault, stopped_run
from support.project import finish, incremental, multiset

DAY = 86400


@pytest.fixture
def source(project, lite):
    lite.sql(f"CREATE TABLE t (id int PRIMARY KEY, n bigint); INSERT INTO t SELECT i, i FROM {numbers(50)}")
    project.pipeline(lite, incremental("t", "n"))
    return lite


def step(project, source, *arguments):
    """Changes two rows, and runs."""
    source.sql("UPDATE t SET n = (SELECT max(n) + 1 FROM t) WHERE id IN (SELECT id FROM t ORDER BY n LIMIT 2)")
    return project.run(*arguments)["t"]


def age_files(table, days):
    for path in table.files():
        os.utime(path, (time.time() - days * DAY,) * 2)


def age_metadata(table, days):
    metadata = json.loads(table.version().read_text())
    for entry in [*metadata["snapshots"], *metadata["snapshot-log"], *metadata.get("metadata-log", [])]:
        entry["timestamp-ms"] -= days * DAY * 1000
    properties = metadata["properties"]
    properties["tidegate.swept_at"] = str(int(properties["tidegate.swept_at"]) - days * DAY * 10**6)
    table.version().write_text(json.dumps(metadata))


def strays(table):
    """The files that no snapshot names."""
    named = table.named_files()
    return {path for path in table.files() if path.name not in named and path.suffix not in (".json", ".text")}


def test_many_runs_leave_few_files_manifests_and_snapshots(project, source):
    for _ in range(130):
        assert step(project, source)["warnings"] == []
    table = project.table()
    table.check(source.rows("t"))
    iceberg = table.iceberg()
    assert len(table.live_files()) <= 10 and len(iceberg.current_snapshot().manifests(iceberg.io)) <= 10
    assert 100 <= len(table.snapshots()) <= 120 and len(iceberg.metadata.metadata_log) == 10
    assert strays(table) == set() and table.named_files() <= {path.name for path in table.files()}


def test_manifests_are_merged_though_no_file_is(project, source):
    project.pipeline(source, incremental("t", "n", partition_by="id"))
    for number in range(51, 72):
        source.sql("INSERT INTO t VALUES (?, ?)", number, number)
        assert project.run()["t"]["upkeep"] is None
    iceberg = project.table().iceberg()
    assert len(iceberg.current_snapshot().manifests(iceberg.io)) <= 9
    project.table().check(source.rows("t"))


def test_a_few_files_of_middling_size_are_left_to_maintain(project, lite):
    lite.sql("CREATE TABLE t (id integer PRIMARY KEY, v blob)")
    project.pipeline(lite, incremental("t", "id"))
    for _ in range(7):
        lite.sql(f"INSERT INTO t (v) SELECT randomblob(100000) FROM {numbers(90)}")
        assert not (project.run()["t"]["upkeep"] or {}).get("files_compacted")
    assert project.maintain()["t"]["files_compacted"] == 7
    project.table().check(lite.rows("t"))


def test_a_file_with_many_deletes_is_rewritten(project, source):
    source.sql(f"INSERT INTO t SELECT i + 50, 1 FROM {numbers(40_000)}")
    project.run()
    # Too few deletes; then enough, but too few for a table that changes this fast; then the table has calmed down.
    for last_id, n, compacted in ((4000, 100, False), (6000, 200, False), (100, 300, True)):
        source.sql("UPDATE t SET n = ? WHERE id <= ?", n, last_id)
        assert (project.run()["t"]["upkeep"] is not None) == compacted
    # The first file is down to its living rows. That of the second change has too few deletes.
    files = sorted((file.content, file.record_count) for file in project.table().live_files())
    assert files == [(0, 100), (0, 6000), (0, 40_050 - 6000), (1, 100)]
    project.table().check(source.rows("t"))


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_maintain_does_it_all_now_and_keeps_the_bookmark(project, source, mode):
    project.pipeline(source, incremental("t", "n", write_mode=mode), target={"retention": "0s"})
    assert project.maintain()["t"]["files_compacted"] == 0
    for _ in range(3):
        step(project, source)
    rows = project.table().rows()
    assert "compacted" in project.tidegate("maintain").stdout
    project.table().check(rows)
    assert len(project.table().files("data/*")) == len(project.table().snapshots()) == 1
    assert "nothing to do" in project.tidegate("maintain").stdout
    assert step(project, source)["rows"] == 2
    assert project.query("FROM t ORDER BY id") == sorted(source.rows("t"))


def test_snapshots_are_kept_for_their_retention_after_they_were_replaced(project, source):
    project.pipeline(source, incremental("t", "n", retention="3d"))
    table = project.table()
    step(project, source)
    step(project, source, "--full")
    age_metadata(table, 5)
    second = source.rows("t")
    assert step(project, source, "--full")["upkeep"]["snapshots_expired"] == 1
    assert project.query("FROM t", "--as-of", "2d") == second and len(table.files("data/*")) == 2
    age_metadata(table, 5)
    assert project.run()["t"]["upkeep"]["snapshots_expired"] == 1
    assert len(table.files("data/*")) == 1


def test_as_of_shows_the_rows_and_columns_of_that_time(project, source):
    project.write("tidegate.yaml", "timezone: Asia/Tokyo")
    times = []
    for change in ("SELECT 1", "SELECT 1", "ALTER TABLE t ADD w int DEFAULT 1"):
        source.sql(change)
        step(project, source)
        times.append((dt.datetime.now(dt.UTC), multiset(source.rows("t"))))
    project.maintain()
    for moment, rows in times:
        for text in (moment.isoformat(), str(moment.replace(tzinfo=None) + dt.timedelta(hours=9))):
            assert multiset(project.query("FROM t", "--as-of", text)) == rows
    assert "the history that `retention` has kept" in project.error(
        "query", "FROM t", "--as-of", "2020-01-01", status=1
    )
    assert "--as-of cannot be" in project.error("query", "FROM t", "--as-of", "", status=2)


def test_only_our_own_old_unnamed_files_are_orphans(project, source):
    step(project, source)
    table = project.table()
    for point in (5, 9):
        project.tidegate("run", "shop", "--full", env=FileFault(project, "kill", point).env, status=-signal.SIGKILL)
    orphans = strays(table)
    theirs = {table.folder / name for name in ("data/notes.txt", f"metadata/{uuid.uuid4()}-m0.avro")}
    for path in theirs:
        path.write_text("another's")
    age_files(table, 2.9)
    assert project.maintain()["t"]["orphans_removed"] == 0
    age_files(table, 3.1)
    age_metadata(table, 8)
    assert project.run()["t"]["upkeep"]["orphans_removed"] == len(orphans) > 1
    assert strays(table) == theirs
    table.check(source.rows("t"))


def test_a_load_under_way_outlives_a_sweep(project, source):
    project.pipeline(source, incremental("t", "n", retention=0))
    step(project, source)
    age_files(project.table(), 30)
    source.sql("INSERT INTO t VALUES (0, 99)")
    with stopped_run(project, 6) as run:
        assert strays(project.table()) and project.maintain()["t"]["orphans_removed"] == 0
    assert finish(run).stderr.count("reading") == 1
    project.table().check(source.rows("t"))


def test_a_load_under_way_outlives_an_expiry(project, source):
    for _ in range(3):
        step(project, source)
    before = source.rows("t")
    source.sql("UPDATE t SET n = 99 WHERE id = 1")
    with stopped_run(project, 6) as run:
        project.pipeline(source, incremental("t", "n", retention=0))
        uncommitted = strays(project.table())
        assert uncommitted and project.maintain()["t"]["snapshots_expired"] > 0
        assert uncommitted <= project.table().files()
        project.table().check(before)
    finish(run)
    project.table().check(source.rows("t"))
    assert project.bookmark() == 99


def test_old_metadata_files_go_oldest_first_and_none_under_a_day_old(project, source):
    for _ in range(15):
        step(project, source, "--full")
    table = project.table()
    age_files(table, 2)
    table.version(4).touch()
    project.maintain()
    assert table.files("metadata/v*.json") == {table.version(number) for number in range(4, 17)}
    age_files(table, 2)
    project.maintain()
    assert table.files("metadata/v*.json") == {table.version(number) for number in range(7, 18)}


def test_old_run_records_are_trimmed(project, source):
    project.run()
    (record,) = (project.lake / ".tidegate/logs/shop").iterdir()
    for number in range(1004):
        record.with_name(f"2020-01-01T00-00-00.{number:06}Z-0.json").hardlink_to(record)
    assert project.json("maintain")["pipelines"][0]["records_removed"] == 5
    assert record.exists() and len(list(record.parent.iterdir())) == 1000
