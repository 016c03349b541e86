"""Slots and publications: made or asked for, never harmful to the application, and never skipped over."""

import json

import pytest
from support.databases import PASSWORD, Postgres
from support.project import full, log_based
from support.server import Server

TWO_TABLES = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1), (2)"


def start(project, pg):
    pg.sql(TWO_TABLES)
    project.pipeline(pg.owner, log_based("t"), log_based("b"))
    project.run()
    ((slot,),) = pg.slots()
    return slot


def check(project, pg):
    for name in ("t", "b"):
        project.table(name).check(pg.rows(name))


def sql_in(message):
    return message.split("have an administrator run: ")[1].strip()


def confirmed_passes(pg, lsn):
    return pg.slots(f"confirmed_flush_lsn >= '{lsn}'") == [(True,)]


def test_the_example_of_dataspocs_article_runs_with_a_slot_made_beforehand(project, pg):
    pg.sql(TWO_TABLES)
    pg.sql("SELECT pg_create_logical_replication_slot('dataspoc_pipe', 'pgoutput')")
    pg.sql("INSERT INTO t VALUES (1)")
    config = {"host": "127.0.0.1", "port": pg.server.port, "database": pg.name, "user": "owner", "password": PASSWORD}
    config |= {"replication_slot": "dataspoc_pipe", "default_replication_method": "log_based"}
    project.pipeline({"tap": "tap-postgres", "config": config})
    assert {table["method"] for table in project.run().values()} == {"log_based"}
    pg.sql("INSERT INTO t VALUES (2); DELETE FROM b WHERE id = 1")
    assert [table["rows_read"] for table in project.run().values()] == [1, 1]
    check(project, pg)
    assert pg.slots() == [("dataspoc_pipe",)]
    assert "log_based" in project.tidegate("status", "shop").stdout


def test_a_user_who_may_not_set_it_up_is_given_the_sql(project, pg):
    pg.sql(TWO_TABLES)
    pg.sql(f"CREATE ROLE {pg.name}_user LOGIN PASSWORD '{PASSWORD}' IN ROLE reader")
    source = {"url": pg.url.replace("reader:", f"{pg.name}_user:")}
    project.pipeline(source, log_based("t"))
    first = sql_in(project.error(status=1))
    assert first.startswith(f"ALTER ROLE {pg.name}_user REPLICATION; CREATE PUBLICATION") and not pg.slots()
    pg.sql(first)
    project.run()
    project.pipeline(source, log_based("t"), log_based("b"))
    pg.sql(sql_in(project.error(status=1)))
    project.run()
    pg.sql("INSERT INTO t VALUES (1); DELETE FROM b")
    project.run()
    check(project, pg)


def test_a_dry_run_makes_and_moves_nothing(project, pg):
    pg.sql(TWO_TABLES)
    project.pipeline(pg.owner, log_based("b"))
    assert project.run("--dry-run")["b"]["rows_read"] == 2
    assert not pg.slots() and not pg.sql("TABLE pg_publication")
    project.run()
    pg.sql("DELETE FROM b")
    before = (project.contents(), pg.slots("confirmed_flush_lsn"))
    assert "would read the log from 0/" in project.tidegate("run", "--dry-run").stdout
    assert (project.contents(), pg.slots("confirmed_flush_lsn")) == before


@pytest.mark.parametrize(
    ("setup", "problem", "mends"),
    [
        ("CREATE TABLE t (id int)", "it has no replica identity", True),
        ("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE)", "it has no replica identity", True),
        ("CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t REPLICA IDENTITY NOTHING", "no replica identity", True),
        ("CREATE UNLOGGED TABLE t (id int PRIMARY KEY)", "t is unlogged", True),
        ("CREATE TABLE u (id int PRIMARY KEY); CREATE VIEW t AS TABLE u", "it is a view", False),
        ("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u () INHERITS (t)", "other tables inherit from it", False),
        (
            "CREATE TABLE t (id int) PARTITION BY LIST (id); CREATE TABLE u PARTITION OF t DEFAULT;"
            "ALTER TABLE t REPLICA IDENTITY FULL",
            "it is partitioned and has no primary key",
            False,
        ),
        (
            "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE u PARTITION OF t DEFAULT;"
            "ALTER TABLE u REPLICA IDENTITY NOTHING",
            "the replica identity of u",
            True,
        ),
        (
            "CREATE TABLE t (id int, twice int GENERATED ALWAYS AS (id * 2)); ALTER TABLE t REPLICA IDENTITY FULL",
            "generated columns that the log does not send: twice",
            False,
        ),
        (
            "CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            "row-level security",
            False,
        ),
    ],
)
def test_a_table_that_cannot_be_followed_is_refused_before_it_is_published(project, pg, setup, problem, mends):
    pg.sql(f"{setup}; INSERT INTO t VALUES (1); CREATE TABLE b (id int PRIMARY KEY); CREATE TABLE audit AS SELECT 1 n")
    project.pipeline(pg.owner, log_based("t"), log_based("b"))
    message = project.error(status=1)
    assert "pipelines/shop.yaml" in message and problem in message
    pg.sql("UPDATE t SET id = 2; UPDATE audit SET n = 2")
    if mends:
        pg.sql(sql_in(message).partition(" Or ")[0])
        project.run()
        pg.sql("UPDATE t SET id = 3")
        project.run()
        check(project, pg)


@pytest.mark.parametrize(
    ("table", "problem"),
    [({"where": "id > 1"}, "`where` cannot filter a change log"), ({"primary_key": "v"}, "both enforce and log")],
)
def test_settings_that_a_log_cannot_serve_are_refused(project, pg, table, problem):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL UNIQUE)")
    project.pipeline(pg.owner, log_based("t", **table))
    assert problem in project.error(status=2)
    assert not pg.slots()


def test_sqlite_has_no_log(project, lite):
    lite.sql("CREATE TABLE t (id INTEGER PRIMARY KEY)")
    project.pipeline(lite, log_based("t"))
    assert "its source has no change log" in project.error(status=2)


@pytest.mark.parametrize(
    ("publication", "problem"),
    [
        ("FOR TABLE t WITH (publish = 'insert')", "leaves out some kinds of change"),
        ("FOR TABLE t WHERE (id > 5)", "sends only some of its rows or columns"),
        ("FOR TABLE t (id)", "sends only some of its rows or columns"),
    ],
)
def test_a_publication_that_would_hide_changes_is_refused(project, pg, publication, problem):
    pg.sql(f"CREATE TABLE t (id int PRIMARY KEY, v text); CREATE PUBLICATION theirs {publication}")
    project.pipeline(pg.owner | {"publication": "theirs"}, log_based("t"))
    message = project.error(status=1)
    assert problem in message
    pg.sql(sql_in(message))
    project.run()
    pg.sql("INSERT INTO t VALUES (1, 'a'); UPDATE t SET v = 'b'")
    project.run()
    project.table().check([(1, "b")])


@pytest.mark.parametrize("publication", ["FOR ALL TABLES", "FOR TABLES IN SCHEMA public", "FOR TABLE t, b", None])
def test_a_table_that_is_added_removed_and_added_back_misses_nothing(project, pg, publication):
    pg.sql(TWO_TABLES)
    source = pg.owner | ({"publication": "theirs"} if publication else {})
    if publication:
        pg.sql(f"CREATE PUBLICATION theirs {publication}")
    for step, names in enumerate(["t", "tb", "tb", "t", "t", "tb", "tb"]):
        pg.sql("INSERT INTO t VALUES (%s); INSERT INTO b VALUES (%s)", step, step + 10)
        project.pipeline(source, *map(log_based, names))
        results = project.run()
        assert [name for name in names if results[name]["whole"]] == {0: ["t"], 1: ["b"], 5: ["b"]}.get(step, [])
        for name in names:
            project.table(name).check(pg.rows(name))
        assert len(pg.sql("TABLE pg_publication_tables")) == (2 if publication else len(names))


@pytest.mark.parametrize(
    ("before", "after"),
    [("DROP TABLE b", "ADD TABLE b"), ("SET (publish = '')", "SET (publish = 'insert, update, delete, truncate')")],
)
def test_a_gap_in_the_publication_is_noticed(project, pg, before, after):
    name = start(project, pg)
    for statement in (f"ALTER PUBLICATION {name} {before}", "DELETE FROM b", f"ALTER PUBLICATION {name} {after}"):
        pg.sql(statement)
    assert "out of the publication" in project.run()["b"]["warnings"][0]
    check(project, pg)


def test_the_slot_waits_for_a_table_that_a_run_left_out_and_passes_other_tables_writes(project, pg):
    start(project, pg)
    pg.sql("INSERT INTO t VALUES (1); INSERT INTO b VALUES (3)")
    pg.sql("CHECKPOINT")
    pg.sql("CREATE TABLE busy AS SELECT repeat('x', 1000) FROM generate_series(1, 100000)")
    ((lsn,),) = pg.sql("SELECT pg_current_wal_lsn()")
    project.run("--table", "t")
    project.run("--full", "--table", "t")
    assert not confirmed_passes(pg, lsn)

    (status,) = project.json("status", "shop")["pipelines"]
    lags = {table["name"]: table["lag_bytes"] for table in status["tables"]}
    assert lags["t"] < 1e6 and 1e8 < lags["b"] <= status["log"]["held_bytes"]
    text = project.tidegate("status").stdout
    assert f"Log: slot {pg.slots()[0][0]}" in text and "MB of WAL" in text and "lag 1" in text
    assert status["tables"][1]["bookmark"] in text

    pg.sql("CHECKPOINT")
    project.run()
    check(project, pg)
    assert confirmed_passes(pg, lsn)
    project.run()  # Each advance frees WAL only up to the first restart point that it newly passes.
    assert project.json("status", "shop")["pipelines"][0]["log"]["held_bytes"] < 1e6


def test_status_does_without_a_source_that_it_cannot_reach(project, pg):
    start(project, pg)
    project.pipeline({"url": "${NOT_SET}"}, log_based("t"))
    done = project.tidegate("status")
    assert "log_based  0/" in done.stdout and "the lag of its log is not known" in done.stderr


@pytest.mark.parametrize(
    ("harm", "problem"),
    [
        (["pg_drop_replication_slot(%s)"], "is gone"),
        (
            ["pg_drop_replication_slot(%s)", "pg_create_logical_replication_slot(%s, 'pgoutput')"],
            "made anew or moved on",
        ),
        (["pg_replication_slot_advance(%s, pg_current_wal_lsn())"], "made anew or moved on"),
    ],
)
def test_a_slot_that_has_lost_changes_is_an_error_until_the_table_is_copied(project, pg, harm, problem):
    pg.sql(TWO_TABLES)
    project.pipeline(pg.owner, log_based("b"))
    project.run()
    ((slot,),) = pg.slots()
    pg.sql("DELETE FROM b WHERE id = 1")
    for call in harm:
        pg.sql(f"SELECT {call}", slot)
    pg.sql("INSERT INTO b VALUES (3)")
    for _ in range(2):
        message = project.error(status=1)
        assert problem in message and "tidegate run shop --full --table b" in message
    project.table("b").check([(1,), (2,)])
    project.run("--full", "--table", "b")
    pg.sql("INSERT INTO b VALUES (4)")
    project.run()
    project.table("b").check(pg.rows("b"))


def test_a_new_slot_for_one_table_does_not_hide_the_gap_of_another(project, pg):
    pg.sql("SELECT pg_drop_replication_slot(%s)", start(project, pg))
    assert "is gone" in project.tidegate("status", status=3).stderr
    pg.sql("DELETE FROM b")
    project.run("--full", "--table", "t")
    assert "shop.b: its changes since" in project.error(status=1)


def test_a_lake_that_is_rolled_back_past_the_slot_is_refused(project, pg):
    start(project, pg)
    for i in (3, 4):
        pg.sql("INSERT INTO b VALUES (%s)", i)
        project.run()
    newest = project.table("b").version()
    metadata = json.loads(newest.read_text())
    metadata["current-snapshot-id"] = metadata["refs"]["main"]["snapshot-id"] = metadata["snapshots"][-2]["snapshot-id"]
    newest.write_text(json.dumps(metadata))
    assert "--full --table b" in project.error(status=1)


def test_server_settings_that_stand_in_the_way_are_named(project):
    with Server(wal_level="replica") as server:
        pg = Postgres.create(server, "shop")
        pg.sql(TWO_TABLES)
        project.pipeline(pg.owner, log_based("b"))
        assert "ALTER SYSTEM SET wal_level = logical; and restart" in project.error(status=1)


def test_an_invalidated_slot_is_an_error_and_a_reload_makes_it_anew(project):
    with Server(max_slot_wal_keep_size="1MB", max_replication_slots="2") as server:
        pg = Postgres.create(server, "shop")
        start(project, pg)
        for i in range(3):
            pg.sql("INSERT INTO t VALUES (%s); SELECT pg_switch_wal()", i)
            pg.sql("CHECKPOINT")
        assert pg.slots("wal_status") == [("lost",)]
        assert "raise max_slot_wal_keep_size" in project.error("run", "shop", "--table", "t", status=1)
        project.run("--full")
        pg.sql("DELETE FROM b")
        project.run()
        check(project, pg)


def test_a_slot_of_another_kind_is_not_touched(project, pg):
    pg.sql(TWO_TABLES)
    pg.sql("SELECT pg_create_logical_replication_slot('theirs', 'test_decoding')")
    project.pipeline(pg.owner | {"replication_slot": "theirs"}, log_based("t"))
    assert "not a pgoutput slot" in project.error(status=2)
    project.pipeline(pg.owner | {"replication_slot": "x'; --"}, log_based("t"))
    assert "replication_slot cannot be" in project.error(status=2)


def test_each_lake_has_a_slot_of_its_own(project, pg):
    start(project, pg)
    project.pipeline(pg.owner, log_based("b"), name="other")
    project.tidegate("run", "other")
    pg.sql("DELETE FROM b WHERE id = 1")
    project.tidegate("run")
    for pipeline in ("shop", "other"):
        project.table("b", pipeline).check([(2,)])
    assert len(pg.slots()) == 2


def test_state_reset_can_drop_the_slot_and_the_last_table_to_leave_does(project, pg):
    slot = start(project, pg)
    project.tidegate("state", "reset", "shop", "--table", "t", "--drop-slot", status=2)
    assert (
        f"Dropped slot {slot}, publication {slot}" in project.tidegate("state", "reset", "shop", "--drop-slot").stderr
    )
    assert not pg.slots() and not pg.sql("TABLE pg_publication")
    pg.sql("DELETE FROM b")
    assert all(table["whole"] for table in project.run().values())
    check(project, pg)
    project.pipeline(pg.owner, full("t"))
    assert f"so these are dropped: slot {slot}" in project.tidegate("run").stderr
    assert not pg.slots() and not pg.sql("TABLE pg_publication")


def test_a_slot_that_is_left_behind_is_named(project, pg):
    slot = start(project, pg)
    source = pg.owner | {"replication_slot": "theirs"}
    project.pipeline(source, log_based("t"))
    assert f"slot {slot} is not read any more" in project.tidegate("run", "shop", "--full").stderr
    project.pipeline(source, full("t"))
    pg.sql(sql_in(project.tidegate("run").stderr))
    assert pg.slots() == [(slot,)]
    project.tidegate("state", "reset", "shop", "--drop-slot")
    assert not pg.slots()


def test_a_published_table_that_loses_its_key_is_given_back_to_the_application(project, pg):
    start(project, pg)
    pg.sql("ALTER TABLE b DROP CONSTRAINT b_pkey")
    stderr = project.tidegate("run", status=1).stderr
    assert "it has no replica identity" in stderr and "b has been taken out of the publication" in stderr
    pg.sql("UPDATE b SET id = id + 5")
    pg.sql("ALTER TABLE b ADD PRIMARY KEY (id)")
    project.run()
    check(project, pg)


def test_a_first_copy_that_keeps_failing_holds_no_wal(project, pg):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v int[]); INSERT INTO t VALUES (1, '{{1},{2}}')")
    project.pipeline(pg.owner, log_based("t"))
    project.error(status=1)
    pg.sql("CREATE TABLE busy AS SELECT 1")
    ((lsn,),) = pg.sql("SELECT pg_current_wal_lsn()")
    project.error(status=1)
    assert confirmed_passes(pg, lsn)
