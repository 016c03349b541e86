"""Sources alter their tables without telling anyone."""

from decimal import Decimal

import pytest
from support.databases import numbers
from support.project import full, incremental, multiset

SIMPLE = f"CREATE TABLE t (id int PRIMARY KEY, n bigint, v text); INSERT INTO t SELECT i, i, 'v' || i FROM {numbers(3)}"
KINDS = {
    "merge": incremental("t", "n"),
    "append": incremental("t", "n", write_mode="append"),
    "keyless": incremental("t", "n", primary_key=[]),
    "rewrite": incremental("t", "n", deletes="rewrite"),
    "full": full("t"),
}


def loaded(project, db, table=KINDS["merge"], sql=SIMPLE, **more):
    db.sql(sql)
    project.pipeline(db, table, **more)
    project.run()
    return project.table()


def field_ids(table):
    return {field.name: field.field_id for field in table.iceberg().schema().fields}


@pytest.mark.parametrize("kind", KINDS)
def test_old_rows_get_the_true_value_of_a_new_column(project, db, kind):
    table = loaded(project, db, KINDS[kind])
    for change in ("ADD tier int DEFAULT 3", "ADD empty text", "ADD few int; UPDATE t SET few = 7 WHERE id = 1"):
        db.sql(f"ALTER TABLE t {change}")
        db.sql("INSERT INTO t (id, n) SELECT max(id) + 1, max(n) + 1 FROM t")
        assert f'column "{change.split()[1]}" is new' in project.run()["t"]["warnings"]
        assert project.query("FROM t ORDER BY id") == sorted(db.rows("t"))
    if kind != "append":
        table.check(db.rows("t"))
    assert not project.run()["t"]["changed"]


def test_a_new_column_costs_only_the_rows_that_have_a_value(project, pg):
    table = loaded(project, pg)
    pg.sql("ALTER TABLE t ADD empty int")
    result = project.run()["t"]
    assert (result["rows_read"], result["changed"], list(table.types())[-1]) == (1, False, "empty")


@pytest.mark.parametrize("kind", ["merge", "keyless"])
def test_a_dropped_column_stays_and_is_null_from_then_on(project, db, kind):
    table = loaded(project, db, KINDS[kind])
    db.sql("ALTER TABLE t DROP COLUMN v; INSERT INTO t VALUES (4, 4)")
    assert any('column "v" is gone' in warning for warning in project.run()["t"]["warnings"])
    table.check([(1, 1, "v1"), (2, 2, "v2"), (3, 3, "v3"), (4, 4, None)])
    assert not any("gone" in warning for warning in project.run()["t"]["warnings"])
    project.run("--full")
    table.check(db.rows("t"))


def test_a_full_table_keeps_a_dropped_column_too(project, db):
    table = loaded(project, db, full("t"))
    db.sql("ALTER TABLE t DROP COLUMN v")
    project.run()
    table.check((i, i, None) for i in (1, 2, 3))
    db.sql("ALTER TABLE t ADD v int DEFAULT 5")
    project.run()
    table.check(db.rows("t"))


def test_old_values_do_not_return_with_a_columns_name_and_a_rename_loses_nothing(project, db):
    table = loaded(project, db)
    ids = field_ids(table)
    for change in ("DROP COLUMN v", "ADD v bigint"):
        db.sql(f"ALTER TABLE t {change}")
        project.run()
    assert field_ids(table) == {"id": ids["id"], "n": ids["n"], "v_dropped": ids["v"], "v": 4}
    table.check((i, i, f"v{i}", None) for i in (1, 2, 3))
    db.sql("UPDATE t SET v = 8, n = 4 WHERE id = 1")
    project.run()
    db.sql("ALTER TABLE t RENAME COLUMN v TO w")
    project.run()
    assert project.query("SELECT id, n, w FROM t ORDER BY id") == sorted(db.rows("t"))


def test_a_column_that_is_dropped_and_added_between_two_runs_is_not_stale(project, db):
    loaded(project, db)
    db.sql("ALTER TABLE t DROP COLUMN v; ALTER TABLE t ADD v text")
    project.run()
    assert project.query("SELECT count(v) FROM t") == [(0,)]


def test_types_widen_under_the_same_ids(project, pg):
    columns = "id int PRIMARY KEY, n int, f real, d numeric(6,2), a int[]"
    rows = f"SELECT i, i, 0.5, 1.25, ARRAY[i] FROM {numbers(3)}"
    spec = incremental("t", "n", partition_by=["d", "truncate(2, id)"])
    table = loaded(project, pg, spec, f"CREATE TABLE t ({columns}); INSERT INTO t {rows}")
    ids = field_ids(table)
    pg.sql("""
        ALTER TABLE t ALTER id TYPE bigint, ALTER n TYPE bigint, ALTER f TYPE float8, ALTER d TYPE numeric(30,2),
                      ALTER a TYPE bigint[];
        UPDATE t SET n = 2 ^ 40, f = 0.1, d = 1e25, a = ARRAY[2 ^ 40] WHERE id = 2""")
    assert project.run()["t"]["rows"] == 1
    assert list(table.types().values()) == ["long", "long", "double", "decimal(30, 2)", "list<long>"]
    assert field_ids(table) == ids
    assert [row[0] for row in table.rows(row_filter="id = 1")] == [1]
    assert multiset(table.rows()) == multiset(pg.rows("t"))  # Polars cannot read a decimal as a wider one.
    assert project.query("SELECT sum(d)::text FROM t") == [(str(Decimal("1e25") + Decimal("2.50")),)]
    project.maintain()
    assert multiset(table.rows()) == multiset(pg.rows("t"))


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t ALTER v TYPE varchar(1) USING left(v, 1)",
        "ALTER TABLE t ALTER v TYPE text USING upper(v)",
        "CREATE OR REPLACE VIEW w AS SELECT id, n, upper(v) AS v FROM t",
    ],
)
def test_values_that_are_rewritten_with_no_cursor_moving_are_read_again(project, pg, change):
    name = "w" if "VIEW" in change else "t"
    sql = SIMPLE + ("; CREATE VIEW w AS TABLE t" if name == "w" else "")
    table = loaded(project, pg, incremental(name, "n", primary_key="id", rename="t"), sql)
    pg.sql("VACUUM FULL t")
    assert project.run()["t"]["reading"] == "n >= 3"
    pg.sql(change)
    project.run()
    table.check(pg.rows(name))
    assert project.run()["t"]["reading"] == "n >= 3"


RESTART = f"DELETE FROM t; INSERT INTO t SELECT i, i, 'new' FROM {numbers(2)}"
REMAKE = "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, n bigint, v text); INSERT INTO t VALUES (7, 1, 'new')"
STOPPERS = [
    ("pg", KINDS["merge"], "ALTER TABLE t ALTER v TYPE int USING 1", 'column "v" went from text to integer'),
    ("pg", KINDS["full"], "ALTER TABLE t ALTER n TYPE int", 'column "n" went from bigint to integer'),
    ("pg", KINDS["merge"], "ALTER TABLE t ALTER n TYPE date USING '2020-01-01'", "the type of its cursor"),
    ("pg", KINDS["merge"], "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v)", "key was id, and is now v"),
    ("pg", KINDS["keyless"], "ALTER TABLE t ALTER v TYPE text USING 'x'", "with no key the new ones cannot be told"),
    ("pg", KINDS["merge"], REMAKE, "it was made anew"),
    ("lite", KINDS["merge"], "ALTER TABLE t DROP v; ALTER TABLE t ADD v int", 'column "v" went from TEXT to INT'),
    ("pg", incremental("t", "id"), RESTART, "its ids have started again"),
    ("lite", incremental("t", "id"), RESTART, "its ids have started again"),
]


@pytest.mark.parametrize(("db", "spec", "change", "expected"), STOPPERS, indirect=["db"])
def test_any_other_change_stops_the_table_or_reloads_it(project, db, spec, change, expected):
    table = loaded(project, db, spec)
    db.sql(change)
    contents = project.contents()
    message = project.error(status=1)
    assert expected in message and "`tidegate run shop --full --table t`" in message
    assert project.contents() == contents

    before = table.iceberg().schema()
    project.pipeline(db, spec, on_schema_change="reload")
    assert any(expected in warning for warning in project.run()["t"]["warnings"])
    table.check(db.rows("t"))
    for field in table.iceberg().schema().fields:
        assert field in before.fields or field.field_id > before.highest_field_id, "a field id was used again"


REFILL = f"INSERT INTO t (id, n, v) SELECT i, i, 'new' FROM {numbers(5)}"


@pytest.mark.parametrize(
    ("db", "change"),
    [
        *((db, f"DELETE FROM t; {REFILL}") for db in ("pg", "lite")),
        ("pg", f"DELETE FROM t; ALTER TABLE t ADD w int; {REFILL}"),
        ("pg", f"TRUNCATE t; {REFILL}; UPDATE t SET v = 'v1' WHERE id = 1"),
        ("pg", "INSERT INTO t VALUES (-1, 0, 'below')"),
    ],
    indirect=["db"],
)
def test_ids_that_start_again_with_no_fall_of_the_greatest_are_noticed(project, db, change):
    table = loaded(project, db, incremental("t", "id"))
    db.sql(change)
    assert "started again" in project.run()["t"]["warnings"][0]
    table.check(db.rows("t"))
    assert project.run()["t"]["warnings"] == []


@pytest.mark.parametrize("kind", ["merge", "append", "keyless"])
def test_a_sqlite_table_that_is_made_anew_is_read_again_and_warned_of(project, lite, kind):
    loaded(project, lite, KINDS[kind], on_schema_change="reload")
    lite.sql(REMAKE)
    assert "may have been made anew" in project.run()["t"]["warnings"][-1]
    assert project.query("SELECT id FROM t ORDER BY id") == [(1,), (2,), (3,), (7,)]


def test_so_is_a_view_whose_table_is_made_anew(project, pg):
    view = "; CREATE VIEW w AS TABLE t"
    loaded(project, pg, incremental("w", "n", primary_key="id"), SIMPLE + view)
    pg.sql("DROP VIEW w; " + REMAKE + view)
    result = project.run()["w"]
    assert result["inserted"] == 1 and "has 3 rows that the source no longer has" in result["warnings"][-1]


@pytest.mark.parametrize("kind", ["merge", "append"])
def test_a_rename_asks_for_no_reload_where_deletes_are_detected(project, lite, kind):
    loaded(project, lite, KINDS[kind] | {"detect_deletes": True})
    lite.sql("ALTER TABLE t RENAME COLUMN v TO w; DELETE FROM t WHERE id = 2")
    result = project.run()["t"]
    assert result["deleted"] == 1 and "--full" not in "".join(result["warnings"])
    assert project.query("SELECT id, w FROM t ORDER BY id") == [(1, "v1"), (3, "v3")]


def test_a_rename_of_case_alone_leaves_the_name_to_the_live_column(project, db):
    loaded(project, db)
    db.sql('ALTER TABLE t RENAME COLUMN v TO "V"')
    project.run()
    assert project.query("SELECT max(v) FROM t") == [("v3",)]


def test_a_history_outlasts_a_reload_that_would_guess_another_type(project, db):
    sql = "CREATE TABLE t (id int PRIMARY KEY, n bigint, v numeric); INSERT INTO t VALUES (1, 1, 1 / 3.0)"
    loaded(project, db, KINDS["append"], sql)
    db.sql("UPDATE t SET n = 2, v = 3")
    assert project.run("--full")["t"]["warnings"] == []
    assert project.query("SELECT count(*) FROM t", "--history") == [(2,)]


def test_old_rows_that_are_purged_are_no_restart(project, db):
    loaded(project, db, incremental("t", "id"))
    db.sql("DELETE FROM t; INSERT INTO t VALUES (4, 4, 'v4')")
    result = project.run()["t"]
    assert (result["reading"], result["warnings"]) == ("id >= 3", [])


def test_a_history_outlasts_a_reload_with_other_columns(project, db):
    loaded(project, db, KINDS["append"])
    db.sql("ALTER TABLE t DROP COLUMN v; ALTER TABLE t ADD w int; UPDATE t SET w = 1 WHERE id = 1")
    project.run("--full")
    versions = project.query("SELECT v, w FROM t WHERE id = 1 ORDER BY _tg_seq", "--history")
    assert versions == [("v1", None), (None, 1)]
