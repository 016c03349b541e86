"""Models with `partitions.table`: which partitions a change to that table refreshes."""

import shutil

import pytest
from support.databases import numbers
from support.followers import LAYOUTS, Follower, Model, Orders, totals
from support.project import BucketTable, full, incremental, log_based, multiset
from test_iceberg import FolderCatalog

FIRST = {1: (1, 10), 2: (1, 20), 3: (2, 30), 4: (3, 40), 5: (4, 50), 6: (4, 60)}


@pytest.fixture
def orders(project, lite):
    made = Orders(project, lite)
    made.put(FIRST)
    return made


@pytest.fixture
def daily(project, orders):
    return built(project)


def built(project, **keys):
    model = Follower(project, **keys)
    project.tidegate("run")
    return model


def roll_back(table, index):
    opened = FolderCatalog(table).open()
    opened.manage_snapshots().rollback_to_snapshot(opened.snapshots()[index].snapshot_id).commit()


def said(model):
    return "\n".join(model.result["warnings"])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_exactly_the_touched_partitions_are_refreshed(project, orders, layout):
    orders.configure(layout)
    daily = built(project)
    for change, touched in [
        ({7: (2, 1), 8: (9, 1)}, {2, 9}),
        ({1: (1, 11), 5: None}, {1, 4}),
        ({2: (3, 20)}, {1, 3}),
        ({6: None, 9: (None, 5)}, {4, None}),
        ({9: (4, 5)}, {4, None}),
        ({}, set()),
    ]:
        orders.load(change)
        assert daily.refresh() == touched, change
        assert daily.result["partitions"]["due"] == len(touched)
        daily.check(orders.daily())
    assert {day: one["status"] for day, one in daily.partitions().items()} == dict.fromkeys([1, 2, 3, 4, 9], "done")
    daily.table.check(daily.table.rows())


def test_a_change_log_is_followed(project, pg):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, day int, amount int)")
    pg.sql("INSERT INTO t SELECT i, i / 2, i FROM generate_series(0, 9) i")
    project.pipeline(pg.owner, log_based("t"))
    daily = built(project)
    for change, touched in [
        ("DELETE FROM t WHERE day = 0; UPDATE t SET day = 7 WHERE id = 2", {0, 1, 7}),
        ("TRUNCATE t; INSERT INTO t VALUES (1, 8, 1)", {1, 2, 3, 4, 7, 8}),
    ]:
        pg.sql(change)
        project.run()
        assert daily.refresh() == touched
        daily.check(totals(pg.sql("SELECT day, amount FROM t")))


def test_an_idle_run_writes_nothing(project, daily):
    before = project.contents()
    assert daily.run()["partitions"]["due"] == 0
    assert project.contents() == before


@pytest.mark.parametrize("layout", ["merge", "rewrite", "append"])
def test_compaction_refreshes_nothing_and_hides_nothing(project, orders, layout):
    orders.configure(layout)
    daily = built(project)
    orders.load({1: (1, 11), 7: (5, 1)})
    daily.run()
    orders.load({8: (5, 1)})
    daily.run()
    assert project.maintain()["t"]["files_compacted"]
    assert daily.refresh() == set()
    for change in ({3: (2, 31)}, {4: None}):
        orders.load(change)
        project.tidegate("maintain")
    orders.load({7: (6, 1)})
    assert daily.refresh() == {2, 3, 5, 6}
    daily.check(orders.daily())


@pytest.mark.parametrize("layout", ["merge", "append", "full_parquet"])
def test_a_reload_refreshes_only_what_differs(project, lite, orders, layout):
    orders.configure(layout)
    daily = built(project)
    project.run("--full")
    assert daily.refresh() == set()
    lite.sql("DELETE FROM t WHERE id = 3; UPDATE t SET amount = 110 - amount WHERE day = 4")
    project.run("--full")
    assert daily.refresh() == {2, 4}
    daily.check([(1, 2, 30), (3, 1, 40), (4, 2, 110)])


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("DECIMAL(38,0)", "0", "-1"),
        ("DECIMAL(20,2)", "-0.01", "0"),
        ("VARCHAR", "'order-08/item-00.pdf'", "'order-01/item-05.pdf'"),
        ("VARCHAR", "NULL", "''"),
        ("INT[]", "NULL", "[]"),
        ("VARCHAR[]", "['a, b']", "['a', 'b']"),
        ("DOUBLE", "'0.0'", "'-0.0'"),
    ],
)
def test_values_that_duckdb_hashes_alike_are_told_apart(project, kind, before, after):
    source = Model(project, "source", f"SELECT 1 AS day, ({before})::{kind} AS v")
    copy = built(project, sql="SELECT day, v::VARCHAR AS v FROM source", table="source")
    source.define(sql=f"SELECT 1 AS day, ({after})::{kind} AS v")
    source.run()
    assert copy.refresh() == {1}


def test_rows_far_apart_in_many_partitions_are_all_found(project, lite):
    lite.sql("CREATE TABLE t (id int PRIMARY KEY, n int, amount int)")
    lite.sql(f"INSERT INTO t SELECT i * i - 500, i, i FROM {numbers(400)}")
    project.pipeline(lite, incremental("t", "n"))
    sql = "SELECT (id + 500) // 2000 AS day, count(*) AS orders, sum(amount)::BIGINT AS total FROM shop.t GROUP BY 1"
    model = built(project, sql=sql, by={"day": "(id + 500) // 2000"})
    lite.sql("UPDATE t SET n = n + 1000, amount = 0 WHERE n % 17 = 1")
    project.run()
    assert model.refresh() == {day for (day,) in lite.sql("SELECT (id + 500) / 2000 FROM t WHERE amount = 0")}
    model.check(totals(lite.sql("SELECT (id + 500) / 2000, amount FROM t")))


@pytest.mark.parametrize("layout", ["merge", "rewrite", "append"])
def test_a_rollback_of_the_input_is_followed(project, orders, layout):
    orders.configure(layout)
    daily = built(project)
    orders.load({1: (7, 10), 3: None})
    daily.run()
    roll_back(project.table(), 0)
    assert daily.refresh() == {1, 2, 7}
    daily.check(totals(FIRST.values()))
    orders.load({4: (3, 41)})
    assert daily.refresh() == {1, 2, 3, 7}
    daily.check(orders.daily())


def test_a_model_that_is_rolled_back_catches_up(orders, daily):
    for change in ({1: (7, 10)}, {3: None}):
        orders.load(change)
        daily.run()
    roll_back(daily.table, 0)
    assert daily.refresh() == {1, 2, 7}
    daily.check(orders.daily())


@pytest.mark.parametrize("loss", ["expired", "removed"])
def test_without_the_snapshots_it_is_built_again_and_says_so(project, orders, daily, loss):
    if loss == "removed":
        shutil.rmtree(project.table().folder)
    orders.configure(retention=0)
    orders.load({3: None})
    project.maintain()
    assert daily.refresh() == {1, 2, 3, 4}
    assert "snapshots of shop.t since its last run are gone" in said(daily)
    daily.check(orders.daily())
    orders.configure()
    orders.load({1: (1, 0)})
    assert daily.refresh() == {1} and not said(daily)


@pytest.mark.parametrize(("before", "after"), [("full_parquet", "full"), ("full", "full_parquet"), ("append", "merge")])
def test_an_input_that_is_kept_another_way_is_still_followed(project, orders, before, after):
    orders.configure(before)
    daily = built(project)
    orders.configure(after)
    orders.load({3: None, 1: (8, 1)}, "--full")
    daily.run()
    daily.check(orders.daily())
    orders.load({4: (8, 1)})
    assert daily.refresh() == {3, 8}


def test_changed_columns_rebuild_it(project, lite, orders):
    model = built(project, sql="SELECT * EXCLUDE (n, hidden) FROM shop.t")
    for change in ("ADD note text DEFAULT 'x'", "DROP COLUMN amount"):
        lite.sql(f"ALTER TABLE t {change}")
        project.run("--full")
        assert model.run()["whole"] and "columns of shop.t have changed" in said(model)
        model.check((row[0], *row[3:]) for row in lite.rows("t"))


@pytest.mark.parametrize("day", ["day", "'{{ .partition.day }}'"])
def test_an_input_may_start_empty_and_become_so(project, lite, day):
    orders = Orders(project, lite)
    model = built(
        project, sql=f"SELECT {day} AS day, count(*) AS orders FROM shop.t GROUP BY ALL", by={"day": "'d' || day"}
    )
    model.check([])
    orders.load(FIRST)
    model.run()
    assert sorted(count for _, count in model.rows()) == [1, 1, 2, 2]
    orders.load(dict.fromkeys(FIRST))
    assert model.run()["partitions"]["dropped"] == 4
    model.check([])
    model.run("--full")
    assert model.rows() == [] and model.partitions() == {}


def test_a_first_build_of_only_null_does_not_spoil_the_columns(project, lite):
    orders = Orders(project, lite)
    orders.put({1: (None, 1)})
    model = built(project, sql="SELECT '{{ .partition.day }}' AS day, id FROM shop.t", by={"day": "'d' || day"})
    orders.load({2: (1, 1)})
    model.run()
    model.check([(None, 1), ("d1", 2)])


def test_a_partition_whose_sql_gives_nothing_loses_its_rows(project, orders):
    model = built(project, sql="SELECT day, id FROM shop.t WHERE amount >= 40")
    orders.load({4: (3, 1), 1: (1, 99)})
    assert model.refresh() == {1, 3}
    model.check([(1, 1), (4, 5), (4, 6)])


@pytest.mark.parametrize(
    "output",
    [
        {"unique_key": ["id"]},
        {"incremental_strategy": "append"},
        {"incremental_strategy": "partition_overwrite", "partition_by": "day"},
    ],
)
def test_rows_move_and_go_under_every_strategy(project, orders, output):
    model = built(project, sql="SELECT day, id FROM shop.t", output=output)
    for change, touched in [({1: (4, 1), 3: None}, {1, 2, 4}), ({5: (1, 1), 4: (None, 1)}, {1, 3, 4, None})]:
        orders.load(change)
        assert model.refresh() == touched
        model.check((day, key) for key, (day, _) in orders.rows.items())


def test_a_keyless_table_counts_equal_rows(project, lite):
    lite.sql("CREATE TABLE t (day int, amount int); INSERT INTO t VALUES (1, 1), (2, 0), (3, 1)")
    project.pipeline(lite, full("t"))
    daily = built(project)
    lite.sql("INSERT INTO t VALUES (1, 1), (1, 1), (2, 0)")
    project.run()
    assert daily.refresh() == {1, 2}
    daily.check(totals(lite.rows("t")))


def test_a_lake_in_a_bucket_is_followed(project, bucket, orders):
    daily = built(project)
    daily.table = BucketTable(bucket, "models/m")
    orders.load({1: (3, 10), 3: None})
    project.maintain()
    orders.load({7: (None, 1)})
    assert daily.refresh() == {1, 2, 3, None}
    assert multiset(daily.rows()) == multiset(orders.daily())
