"""Models with `partitions.table`: which partitions a change refreshes, and the order of models."""

import shutil
import signal
from datetime import date

import pytest
from support.databases import numbers, wait_until
from support.followers import DAILY, FAILING, LAYOUTS, UNLUCKY, Follower, Model, Orders, totals
from support.project import BucketTable, finish, full, incremental, log_based, multiset
from test_iceberg import FolderCatalog

FIRST = {1: (1, 10), 2: (1, 20), 3: (2, 30), 4: (3, 40), 5: (4, 50), 6: (4, 60)}
JOINED = "SELECT day, amount * (SELECT max(rate) FROM shop.rates) AS total FROM shop.t"


@pytest.fixture
def orders(project, lite):
    made = Orders(project, lite)
    made.put(FIRST)
    return made


@pytest.fixture
def daily(project, orders):
    return built(project)


@pytest.fixture
def rates(lite, orders):
    lite.sql("CREATE TABLE rates (id int PRIMARY KEY, rate int); INSERT INTO rates VALUES (1, 1)")
    orders.configure("merge", incremental("rates", "rate"))


def built(project, **keys):
    model = Follower(project, **keys)
    project.tidegate("run")
    return model


def roll_back(table, index):
    opened = FolderCatalog(table).open()
    opened.manage_snapshots().rollback_to_snapshot(opened.snapshots()[index].snapshot_id).commit()


def said(model):
    return "\n".join(model.result["warnings"])


def order_of(project, *arguments, **options):
    return [record["pipeline"] for record in project.json("run", *arguments, **options)["models"]]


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


def test_several_fields_make_one_partition(project, orders):
    sql = "SELECT concat(day, '/', amount > 15) AS pair, id FROM shop.t"
    model = built(project, sql=sql, by={"day": "t.day -- a comment", "large": "amount > 15"})
    orders.load({2: (1, 21), 7: (None, 1), 8: (None, 99), 9: (4, None)})
    assert model.refresh() == {"1/true", "/false", "/true", "4/"}
    assert len(model.rows()) == 9
    assert {"day": None, "large": True} in [one["data"] for one in project.json("partitions", "m")]


VALUES = {
    "VARCHAR": ["''", "'NULL'", "'it''s \"x\" \\'", "'é {{ `{{` }} <'", "'a' || chr(0)", "'a'", "'A'", "'a '"],
    "BIGINT": ["-9223372036854775808", "9223372036854775807", "9007199254740993", "9007199254740992"],
    "DOUBLE": ["0.1", "'nan'", "'inf'", "1e300", "'-0.0'", "0", "0.1::DOUBLE + 0.2", "0.3"],
    "DECIMAL(38,9)": ["1.5", "-0.000000001", "12345678901234567890123456789.123456789"],
    "BLOB": ["'\\x00\\xFF'", "''", "'a\\x5C'"],
    "DATE": ["'0001-01-01'", "'9999-12-31'", "'1969-12-31'"],
    "TIMESTAMP": ["'1969-12-31 23:59:59.999999'", "'0001-01-01'", "'9999-12-31 23:59:59.999999'"],
    "TIMESTAMPTZ": [
        "'2024-10-27 00:30:00Z'",
        "'2024-10-27 01:30:00Z'",
        "'1850-01-01 00:00:00Z'",
        "'0001-01-01 00:00:00Z'",
    ],
    "UUID": ["'00000000-0000-0000-0000-000000000001'", "'ffffffff-0000-0000-0000-000000000001'"],
    "VARCHAR[]": ["[]", "[NULL]", "['NULL']", "['a, b']", "['a', 'b']", "[' ''x\\']"],
}


@pytest.mark.parametrize("kind", VALUES)
def test_no_value_of_a_field_loses_its_rows(project, kind):
    project.write("tidegate.yaml", "timezone: Europe/Berlin")
    rows = ", ".join(f"({i}, ({value})::{kind})" for i, value in enumerate([*VALUES[kind], "NULL"]))
    count = len(VALUES[kind]) + 1
    source = Model(project, "source", f"FROM (VALUES {rows}) AS v(id, v)")
    model = built(project, sql="SELECT id FROM source", table="source", by=["v"])
    model.check([(i,) for i in range(count)])
    source.define(sql=f"SELECT id + 100 * (v IS NOT NULL)::INT AS id, v FROM (VALUES {rows}) AS v(id, v)")
    project.tidegate("run")
    model.check([(count - 1,), *((100 + i,) for i in range(count - 1))])


@pytest.mark.parametrize(
    ("zone", "edges"),
    [
        (
            "UTC",
            ["2024-03-30 23:59:59.999999", "2024-03-31 00:00:00", "2024-03-31 23:59:59.999999", "2024-04-01 00:00"],
        ),
        (
            "Europe/Berlin",
            ["2024-03-30 22:59:59.999999", "2024-03-30 23:00", "2024-03-31 21:59:59", "2024-03-31 22:00"],
        ),
    ],
)
def test_days_are_those_of_the_projects_zone(project, lite, zone, edges):
    project.write("tidegate.yaml", f"timezone: {zone}")
    project.env = {"TZ": "Pacific/Auckland"}
    lite.sql("CREATE TABLE t (id int PRIMARY KEY, n int, placed timestamptz)")
    for key, time in enumerate(edges):
        lite.sql("INSERT INTO t VALUES (%s, 0, %s)", key, time)
    project.pipeline(lite, incremental("t", "n"))
    model = built(project, sql="SELECT DATE '{{ .partition.day }}' AS day, id FROM t", by={"day": "placed::DATE"})
    days = [date(2024, 3, 30), date(2024, 3, 31), date(2024, 3, 31), date(2024, 4, 1)]
    for key in (0, 1, 3):
        lite.sql("UPDATE t SET n = id + 1 WHERE id = %s", key)
        project.run()
        assert model.refresh() == {days[key]}
        model.check(zip(days, range(4), strict=True))
    project.write("tidegate.yaml", "timezone: America/Los_Angeles")
    assert model.run()["whole"]
    model.check(zip([days[0], days[0], days[1], days[1]], range(4), strict=True))


def test_a_patch_does_not_keep_partitions_of_another_zone(project):
    times = "unnest(['2024-01-01 01:00:00Z', '2024-01-01 12:00:00Z']::TIMESTAMPTZ[])"
    source = Model(project, "source", f"SELECT unnest([1, 2]) AS id, {times} AS placed")
    model = built(project, sql="SELECT id FROM source", table="source", by={"day": "placed::DATE"}, change_mode="patch")
    project.write("tidegate.yaml", "timezone: America/New_York")
    source.define(sql=f"SELECT unnest([1, 3]) AS id, {times} AS placed")
    source.run()
    refused = model.run(status=(0, 1))["error"]
    model.check([(1,), (2,)] if refused else [(1,), (3,)])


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


def test_a_change_to_another_table_refreshes_all(project, lite, orders, rates):
    model = built(project, sql=JOINED)
    lite.sql("INSERT INTO rates VALUES (2, 2)")
    orders.load({3: None, 7: (5, 1)})
    assert model.refresh() == {1, 2, 3, 4, 5} and "shop.rates has changed" in said(model)
    model.check((day, 2 * amount) for day, amount in orders.rows.values())
    assert project.maintain()["rates"]["files_compacted"]
    assert model.refresh() == set()


@pytest.mark.parametrize("ignored", [True, ["shop.rates"], ["rates"]])
def test_ignore_changes_spares_that(project, lite, orders, rates, ignored):
    model = built(project, sql=JOINED, ignore_changes=ignored)
    lite.sql("UPDATE rates SET rate = 2")
    orders.load({3: (2, 1)})
    assert model.refresh() == {2}
    assert {(2, 2), (3, 40)} <= set(model.rows())


def test_a_change_that_is_no_longer_ignored_is_caught_up_with(project, lite, orders, rates):
    model = built(project, sql=JOINED, ignore_changes=True)
    lite.sql("UPDATE rates SET rate = 2")
    project.tidegate("run")
    model.define(ignore_changes=False)
    model.run()
    model.check((day, 2 * amount) for day, amount in FIRST.values())


@pytest.mark.parametrize(
    "sql",
    [
        "WITH r AS (FROM rates) SELECT day, amount * rate AS total FROM t, r",
        'SELECT day, amount * rate AS total FROM (SELECT * FROM shop.t) AS o, "SHOP"."Rates"',
        "SELECT day, amount * rate AS total FROM shop.t JOIN shop.rates ON true",
        "WITH rates AS (FROM shop.rates) SELECT day, amount * rate AS total FROM shop.t CROSS JOIN rates",
    ],
)
def test_the_other_table_is_noticed_however_it_is_named(project, lite, rates, sql):
    model = built(project, sql=sql)
    lite.sql("UPDATE rates SET rate = 2")
    project.tidegate("run")
    model.check((day, 2 * amount) for day, amount in FIRST.values())


def test_a_field_that_looks_into_another_table_loses_no_rows(project, lite, rates):
    model = built(project, sql="SELECT id FROM shop.t", by={"day": "day * (SELECT max(rate) FROM shop.rates)"})
    lite.sql("UPDATE rates SET rate = 2")
    project.tidegate("run")
    model.check((key,) for key in FIRST)


def test_a_failing_partition_keeps_its_rows_while_the_others_commit(project, orders):
    model = built(project, sql=FAILING)
    orders.load({1: (1, UNLUCKY), 3: (2, 31), 4: None, 7: (5, UNLUCKY)})
    assert model.refresh(status=1) == {2, 3}
    assert "models/m.yaml:" in model.result["error"]["message"] and '{"day":1}' in model.result["error"]["message"]
    assert {day: "unlucky" in one["error"] for day, one in model.partitions("--errored").items()} == {1: True, 5: True}
    assert model.refresh("--full", status=1) == {2, 4}
    model.check([(1, 2, 30), (2, 1, 31), (4, 2, 110)])
    orders.load({1: None, 2: None, 7: (5, 1)})
    assert model.refresh() == {1, 5}
    model.check(orders.daily())
    assert model.partitions("--errored") == {}


@pytest.mark.parametrize("layout", ["merge", "append"])
def test_one_partition_can_be_asked_for_and_the_others_stay_due(project, orders, layout):
    orders.configure(layout)
    daily = built(project)
    orders.load({1: (1, 11), 3: None, 7: (5, 1)})
    keys = {day: one["key"] for day, one in daily.partitions().items()}
    assert set(daily.partitions("--pending")) == {1, 2, 5}
    assert daily.refresh("--partition", keys[4], "--partition", keys[5]) == {4, 5}
    assert daily.refresh("--errored-partitions") == set()
    assert daily.refresh() == {1, 2}
    daily.check(orders.daily())
    assert "no partition" in project.error("run", "m", "--partition", keys[2], status=(1, 2))


def test_a_dry_run_counts_what_is_due(project, orders, daily):
    orders.load({1: (2, 10)})
    before = project.contents()
    assert daily.run("--dry-run")["partitions"]["due"] == 2
    assert project.contents() == before


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("arguments", [(), ("--full",)])
def test_a_stopped_run_goes_on_with_the_partitions_left(project, orders, how, arguments):
    """The first partition fills a round, and the second waits for the signal."""
    pause = "SELECT sleep_ms(ms) FROM range(600), 'pauses.csv' WHERE day = {{ .partition.day }}"
    project.write("pauses.csv", "day,ms\n0,0\n")
    model = built(project, pre_exec=pause)
    orders.load({key: (day, 1) for key, (day, _) in FIRST.items()})
    project.write("pauses.csv", "day,ms\n1,2\n2,100\n")
    run = project.start("run", "m", *arguments)
    saved = project.lake / ".tidegate/checkpoints"
    wait_until(lambda: any(saved.rglob("*.avro")) if arguments else (1, 2, 2) in model.rows())
    run.send_signal(how)
    finish(run, (130, -signal.SIGKILL))
    model.check([(1, 2, 30 if arguments else 2), (2, 1, 30), (3, 1, 40), (4, 2, 110)])
    project.write("pauses.csv", "day,ms\n0,0\n")
    assert model.run(*arguments)["partitions"]["succeeded"] == 3
    model.check(orders.daily())


def test_a_model_follows_a_model(project, orders, daily):
    sql = "SELECT day // 2 AS pair, count(*) AS days, sum(total)::BIGINT AS total FROM m GROUP BY 1"
    pairs = built(project, name="a", sql=sql, table="m", by={"pair": "day // 2"})
    for change, touched in [({3: (2, 31)}, {1}), ({5: None, 6: (0, 1)}, {0, 2})]:
        orders.load(change)
        daily.run()
        assert pairs.refresh() == touched
        pairs.check(totals((day // 2, total) for day, _, total in orders.daily()))
    project.tidegate("maintain")
    assert pairs.refresh() == set()


def test_a_model_that_is_built_whole_refreshes_only_what_differs_downstream(project, orders):
    Model(project, "whole", DAILY)
    copy = built(project, sql="FROM whole", table="whole")
    for change, touched in [({}, set()), ({1: (2, 10)}, {1, 2})]:
        orders.load(change)
        project.tidegate("run", "whole")
        assert copy.refresh() == touched
        copy.check(orders.daily())


def test_models_run_in_the_order_of_what_they_read(project, orders):
    sql = "SELECT day, total FROM d WHERE day = {{ .partition.day }}"
    last = Model(project, "a", sql, incremental=True, partitions={"sql": "SELECT day FROM b"})
    Follower(project, "b", "SELECT day FROM c", table="c")
    Model(project, "c", "WITH a AS (FROM d) SELECT day FROM a -- FROM b")
    Model(project, "d", DAILY)
    project.run()
    assert order_of(project, "a") == ["d", "c", "b", "a"]
    assert order_of(project, "a") == ["a"]
    orders.put({7: (5, 1)})
    assert order_of(project) == ["d", "c", "b", "a"]
    last.check((day, total) for day, _, total in orders.daily())


@pytest.mark.parametrize(("reads", "cycle"), [("c", "a -> b -> c -> a"), ("b", "b -> b")])
def test_a_cycle_is_shown(project, orders, reads, cycle):
    Model(project, "a", "FROM b")
    Follower(project, "b", "SELECT 1 AS day", table=reads)
    Model(project, "c", "FROM shop.t JOIN a USING (day)")
    assert cycle in project.error("run", status=2)
    assert not project.table().exists()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"table": "shop.none"}, "shop.none"),
        ({"by": ["dya"]}, "dya"),
        ({"by": {"day": "sum(day)"}}, "models/m.yaml"),
        ({"ignore_changes": ["shop.none"]}, "shop.none"),
    ],
)
def test_a_mistake_is_named(project, orders, keys, words):
    project.run()
    model = Follower(project, **keys)
    assert words in project.error("run", "m", status=(1, 2))
    assert not model.table.exists()


def test_an_input_that_was_never_loaded_is_named(project, orders):
    Follower(project)
    assert "shop.t" in project.error("run", "m", status=(1, 2))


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
