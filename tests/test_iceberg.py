"""The tables are sound Iceberg, and stay so when other engines work on them."""

import json
import os
import shutil
from decimal import Decimal

import fastavro
import polars as pl
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.expressions import EqualTo, GreaterThan, IsNaN, IsNull
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.update import update_table_metadata
from support.databases import numbers
from support.faults import stopped_run
from support.project import finish, incremental


class FolderCatalog(NoopCatalog):
    """Lets PyIceberg commit to one of our tables, as an engine with a file-system catalog would."""

    def __init__(self, lake_table):
        super().__init__("folder")
        self.lake_table = lake_table

    def open(self):
        table = self.lake_table.iceberg()
        return Table(("t",), table.metadata, table.metadata_location, table.io, self)

    def commit_table(self, table, requirements, updates):
        metadata = update_table_metadata(table.metadata, updates)
        hint = self.lake_table.folder / "metadata/version-hint.text"
        number = int(hint.read_text()) + 1
        with self.lake_table.version(number).open("x") as file:
            file.write(metadata.model_dump_json())
        hint.write_text(str(number))
        return CommitTableResponse(metadata=metadata, metadata_location=str(self.lake_table.version(number)))


@pytest.fixture
def loaded(project, lite):
    """A table with two snapshots of ours, the second with deletes."""
    lite.sql(f"CREATE TABLE t (id int PRIMARY KEY, at bigint); INSERT INTO t SELECT i, i FROM {numbers(9)}")
    project.pipeline(lite, incremental("t", "at"))
    project.run()
    lite.sql("UPDATE t SET at = id + 10 WHERE id < 4")
    project.run()
    return project.table()


def avro(uri):
    with open(uri.removeprefix("file://"), "rb") as file:
        reader = fastavro.reader(file)
        return reader.metadata, list(reader)


def write_avro(uri, header, records):
    """Returns the file's size."""
    path = uri.removeprefix("file://")
    with open(path, "wb") as file:
        fastavro.writer(file, json.loads(header["avro.schema"]), records, metadata=dict(header))
    return os.path.getsize(path)


def live_files(table):
    _, manifests = avro(table.iceberg().current_snapshot().manifest_list)
    return [e["data_file"] for m in manifests for e in avro(m["manifest_path"])[1] if e["status"] != 2]


def test_each_data_file_has_one_delete_file_that_names_it_whole(project, lite, loaded):
    for round_number in range(3):
        lite.sql(f"UPDATE t SET at = {20 + round_number} WHERE id IN ({round_number + 1}, {round_number + 4})")
        project.run()
    files = live_files(loaded)
    data = {file["file_path"] for file in files if file["content"] == 0}
    (deletes,) = (file for file in files if file["content"] != 0)
    rows = pq.read_table(deletes["file_path"].removeprefix("file://"))
    assert deletes["content"] == 1 and rows["pos"].to_pylist() == [0, 1, 2, 3, 4, 5]
    for bounds in ("lower_bounds", "upper_bounds"):
        assert {"key": 2147483546, "value": rows["file_path"][0].as_py().encode()} in deletes[bounds]
    assert len(data) == 4 and deletes["referenced_data_file"] in data, "a file with no row left must be dropped"
    summary = loaded.iceberg().current_snapshot().summary
    assert int(summary["total-records"]) - int(summary["total-position-deletes"]) == 9
    loaded.check(lite.rows("t"))


def test_manifests_and_data_files_carry_what_the_specification_asks_for(loaded):
    snapshot = loaded.iceberg().current_snapshot()
    header, manifests = avro(snapshot.manifest_list)
    assert (header["format-version"], header["snapshot-id"]) == ("2", str(snapshot.snapshot_id))
    assert sorted((m["content"], m["sequence_number"], m["added_rows_count"]) for m in manifests) == [
        (0, 1, 9),
        (0, 2, 3),
        (1, 2, 3),
    ]
    for manifest in manifests:
        header, _ = avro(manifest["manifest_path"])
        assert header["content"] == ("data", "deletes")[manifest["content"]]
        assert [field["id"] for field in json.loads(header["schema"])["fields"]] == [1, 2]
    for file in live_files(loaded):
        schema = pq.read_schema(file["file_path"].removeprefix("file://"))
        ids = [int(field.metadata[b"PARQUET:field_id"]) for field in schema]
        assert ids == ([1, 2], [2147483546, 2147483545])[file["content"]] and file["split_offsets"] == [4]
    assert len(loaded.rows(snapshot_id=snapshot.parent_snapshot_id)) == 9


def test_a_query_holds_the_deletes_in_memory_and_never_the_table(project, loaded):
    assert "Join Type: MARK" in project.query("EXPLAIN FROM t")[0][1]


def test_readers_agree_when_almost_every_row_is_deleted(project, lite):
    lite.sql("CREATE TABLE t (id int PRIMARY KEY, at bigint, v text)")
    lite.sql(f"INSERT INTO t SELECT i, i, 'v' || i FROM {numbers(50000)}")
    project.pipeline(lite, incremental("t", "at", where="v <> ''"))
    project.run()
    lite.sql("UPDATE t SET at = 60000, v = '' WHERE id % 10000 <> 0")
    assert project.run()["t"]["deleted"] == 49995
    expected = [f"v{i}0000" for i in range(1, 6)]
    assert project.table().arrow(selected_fields=("v",))["v"].to_pylist() == expected
    assert project.table().polars().select("v").collect()["v"].to_list() == expected
    assert project.table().polars().select(pl.len()).collect().item() == 5
    assert [row["v"] for row in project.json("query", "SELECT v FROM t ORDER BY v")] == expected


def test_bounds_never_prune_a_row_that_matches(project, pg):
    texts = ["m" * 200 + "x", "é" * 31 + "ÿ" * 9, "\U0010ffff" * 40, "z" * 9000, ""]
    pg.sql("CREATE TABLE t (id serial PRIMARY KEY, s text, f float8, d numeric(9,2), wide numeric(30,2))")
    project.pipeline(pg, incremental("t", "id"))
    for text in texts:
        pg.sql("INSERT INTO t (s, f, d, wide) VALUES (%s, 1, -1.28, -1e25), (NULL, 'NaN', 1.28, 1e25)", text)
        project.run()
    table = project.table()
    for text in texts:
        assert len(table.rows(row_filter=EqualTo("s", text))) == 1
        assert table.polars().filter(pl.col("s") == text).collect().height == 1
    halves = [
        IsNaN("f"),
        EqualTo("f", 1.0),
        IsNull("s"),
        EqualTo("d", Decimal("-1.28")),
        GreaterThan("wide", Decimal("1.00")),
    ]
    assert [len(table.rows(row_filter=half)) for half in halves] == [5] * 5
    assert len(table.iceberg().scan(row_filter=EqualTo("id", 3)).plan_files()) == 1, "bounds should prune the others"
    file = live_files(table)[0]
    assert {"key": 4, "value": b"\x80"} in file["lower_bounds"] and {"key": 4, "value": b"\x00\x80"} in file[
        "upper_bounds"
    ]


@pytest.mark.parametrize("hint", ["1", "999", "", "junk", None])
def test_even_an_idle_run_mends_a_wrong_hint(project, loaded, hint):
    path = loaded.folder / "metadata/version-hint.text"
    path.unlink()
    if hint is not None:
        path.write_text(hint)
    assert project.json("query", 'SELECT max("at") AS n FROM t') == [{"n": 13}]
    assert not project.run()["t"]["changed"]
    assert path.read_text() == "2"


def test_after_a_rollback_the_next_run_reads_from_that_snapshots_bookmark(project, lite, loaded):
    table = FolderCatalog(loaded).open()
    table.manage_snapshots().rollback_to_snapshot(table.snapshots()[0].snapshot_id).commit()
    assert project.bookmark() == 9
    assert project.run()["t"]["updated"] == 3
    loaded.check(lite.rows("t"))


@pytest.mark.parametrize("key", ["id", []])
def test_a_column_that_got_a_new_id_since_the_snapshot_rolled_back_to_is_read_again(project, lite, key):
    lite.sql(f"CREATE TABLE t (id int, at bigint, v int); INSERT INTO t SELECT i, i, i FROM {numbers(9)}")
    for exclude in (False, True, False):
        project.pipeline(lite, incremental("t", "at", primary_key=key, columns={"v": {"exclude": exclude}}))
        project.run("--full")
    table = FolderCatalog(project.table()).open()
    table.manage_snapshots().rollback_to_snapshot(table.snapshots()[0].snapshot_id).commit()
    assert project.run()["t"]["updated"] == 9
    project.table().check(lite.rows("t"))


def test_a_rollback_to_a_history_whose_columns_are_gone_is_refused(project, lite, loaded):
    for mode in ("append", "merge"):
        project.pipeline(lite, incremental("t", "at", write_mode=mode))
        project.run("--full")
    table = FolderCatalog(loaded).open()
    table.manage_snapshots().rollback_to_snapshot(table.snapshots()[-2].snapshot_id).commit()
    project.pipeline(lite, incremental("t", "at", write_mode="append"))
    assert "no bookmark says which rows it holds" in project.error(status=1)
    project.run("--full")
    assert project.query("FROM t ORDER BY id") == sorted(lite.rows("t"))


def test_a_run_commits_on_top_of_an_expiry_that_overtook_it(project, lite, loaded):
    lite.sql("UPDATE t SET at = 20 WHERE id = 9")
    with stopped_run(project, 1) as run:
        table = FolderCatalog(loaded).open()
        table.maintenance.expire_snapshots().by_id(table.snapshots()[0].snapshot_id).commit()
        FolderCatalog(loaded).open().transaction().set_properties(owner="analytics").commit_transaction()
    assert finish(run).stderr.count("reading") == 1, "it should not have had to plan again"
    loaded.check(lite.rows("t"))
    assert len(loaded.snapshots()) == 2 and loaded.iceberg().properties["owner"] == "analytics"


def test_the_bookmark_outlives_a_compaction_but_not_another_engines_edit(project, lite, loaded):
    FolderCatalog(loaded).open().overwrite(loaded.arrow())
    # PyIceberg cannot compact, but what it has just done is one in all but name.
    metadata = json.loads(loaded.version().read_text())
    for snapshot in metadata["snapshots"][2:]:
        snapshot["summary"]["operation"] = "replace"
    loaded.version().write_text(json.dumps(metadata))
    lite.sql("UPDATE t SET at = 20 WHERE id = 9")
    assert project.run()["t"]["reading"] == "at >= 13"
    loaded.check(lite.rows("t"))

    FolderCatalog(loaded).open().overwrite(loaded.arrow().slice(1))
    assert "another engine has made it or changed its rows" in project.error(status=1)
    assert "bring it up to date first" in project.error("maintain", status=1)


def test_a_manifest_that_is_written_anew_keeps_what_another_engine_said_of_its_files(project, lite):
    lite.sql("CREATE TABLE t (id int PRIMARY KEY, at bigint); INSERT INTO t VALUES (1, 1), (2, 2)")
    project.pipeline(lite, incremental("t", "at", partition_by=["id"]))
    project.run()
    table = project.table()
    listing = table.iceberg().current_snapshot().manifest_list
    list_header, (manifest,) = avro(listing)
    header, entries = avro(manifest["manifest_path"])
    for entry in entries:
        entry["data_file"] |= {"sort_order_id": 0, "key_metadata": b"\x00\xff"}
    manifest["manifest_length"] = write_avro(manifest["manifest_path"], header, entries)
    write_avro(listing, list_header, [manifest])

    lite.sql("UPDATE t SET at = 3 WHERE id = 1")
    project.run()
    _, manifests = avro(table.iceberg().current_snapshot().manifest_list)
    assert manifest["manifest_path"] not in [other["manifest_path"] for other in manifests]
    found = {file["partition"]["id"]: (file["sort_order_id"], file["key_metadata"]) for file in live_files(table)}
    assert found == {1: (None, None), 2: (0, b"\x00\xff")}


def test_a_lake_that_was_moved_can_be_queried_and_is_mended_by_a_reload(project, lite, loaded):
    shutil.move(project.lake, project.folder / "moved")
    project.write("tidegate.yaml", "lake: moved")
    project.lake = project.folder / "moved"
    assert project.json("query", "SELECT count(*) AS n FROM t") == [{"n": 9}]
    assert "has been moved or copied" in project.error(status=1)
    project.run("--full")
    project.table().check(lite.rows("t"))
