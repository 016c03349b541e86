"""Whatever is done to a Postgres table, its log keeps the lake an exact mirror, or an exact history."""

import pyarrow.parquet as pq
import pytest
from support.project import full, incremental, log_based, multiset

KEYED = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')"
PARTITIONED = """
CREATE TABLE t (id int, day int, v text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE jan PARTITION OF t FOR VALUES FROM (0) TO (10);
CREATE TABLE feb (v text, day int NOT NULL, id int NOT NULL);
ALTER TABLE t ATTACH PARTITION feb FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b'), (3, 11, 'c')
"""


def start(project, pg, setup, **table):
    pg.sql(setup)
    project.pipeline(pg.owner, log_based("t", **table))
    return project.run()["t"]


def replayed(project, columns):
    """What a history comes to: by key if the first column is `id`, else with each delete cancelling an equal row."""
    versions = project.table().arrow().sort_by("_tg_seq").to_pylist()
    if columns[0] == "id":
        versions = [row for row in {row["id"]: row for row in versions}.values() if row["_tg_op"] != "delete"]
    rows = {False: [], True: []}
    for row in versions:
        rows[row["_tg_op"] == "delete"].append(tuple(row[name] for name in columns))
    assert multiset(rows[True]) <= multiset(rows[False])
    return multiset(rows[False]) - multiset(rows[True])


def follow(project, pg, *statements, copies=False):
    """Runs the statements, and checks that the next run mirrors them in the way expected, and the one after is idle."""
    for statement in statements:
        pg.sql(statement)
    result = project.run()["t"]
    assert result["whole"] == copies, result["warnings"]
    assert not copies or any("copied again" in warning for warning in result["warnings"])
    columns = [name for (name,) in pg.sql("SELECT json_object_keys(to_json(jsonb_populate_record(NULL::t, '{}')))")]
    if "_tg_op" in project.table().types():
        assert replayed(project, columns) == multiset(pg.rows("t"))
        assert project.query("SELECT count(*) FROM t") == pg.sql("SELECT count(*) FROM t")
    elif list(project.table().types()) == columns and "price" not in columns:  # Polars cannot read a widened decimal.
        project.table().check(pg.rows("t"))
    else:
        found = project.table().arrow().select(columns).to_pylist()
        assert multiset(tuple(row.values()) for row in found) == multiset(pg.rows("t"))
    again = project.run()["t"]
    assert (again["changed"], again["rows_read"], again["whole"]) == (False, 0, False)
    return result


def history(project):
    rows = project.table().arrow().sort_by("_tg_seq").drop_columns(["_tg_seq", "_tg_loaded_at"]).to_pylist()
    return [tuple(row.values()) for row in rows]


@pytest.fixture(params=["merge", "append"])
def mode(request):
    return {"write_mode": request.param}


def test_inserts_updates_and_deletes_arrive_beside_other_methods(project, pg):
    pg.sql(f"{KEYED}; CREATE TABLE events (id serial PRIMARY KEY); CREATE TABLE small AS SELECT 1 AS n")
    project.pipeline(pg.owner, full("small"), log_based("t"), incremental("events", "id"))
    assert list(project.run()) == ["small", "t", "events"]
    changes = "INSERT INTO t VALUES (3, 'c'); UPDATE t SET v = 'B' WHERE id = 2; DELETE FROM t WHERE id = 1"
    result = follow(project, pg, changes, "INSERT INTO events DEFAULT VALUES")
    assert [result[name] for name in ("rows_read", "inserted", "updated", "deleted")] == [3, 1, 1, 1]
    project.table("events").check([(1,)])
    assert pg.sql("SELECT tablename FROM pg_publication_tables") == [("t",)]
    state = project.json("state", "show", "shop")["bookmarks"]["t"]
    assert state == {"replication_method": "log_based", "log_position": pg.slots("confirmed_flush_lsn")[0][0]}


def test_odd_names_are_published_and_followed(project, pg):
    pg.sql('CREATE SCHEMA "my ""S"""; CREATE TABLE "my ""S"""."Big \'Q\' order" ("select" int PRIMARY KEY)')
    source = pg.owner | {"config": {"publication": "Odd, \"pub\" 'x'"}}
    project.pipeline(source, log_based('"my ""S"""."Big \'Q\' order"', rename="t"))
    project.run()
    pg.sql('INSERT INTO "my ""S"""."Big \'Q\' order" VALUES (1)')
    project.run()
    project.table().check([(1,)])


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_large_values_that_an_update_leaves_alone_stay_whole(project, pg, mode, identity):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, n int, body text, more bytea)")
    pg.sql(
        f"ALTER TABLE t ALTER body SET STORAGE EXTERNAL, ALTER more SET STORAGE EXTERNAL, REPLICA IDENTITY {identity}"
    )
    insert = "INSERT INTO t VALUES ({0}, 0, repeat('{0}', 100000), repeat('{0}x', 9000)::bytea)"
    start(project, pg, insert.format(1), **mode)
    follow(project, pg, insert.format(2), "UPDATE t SET n = 1")
    follow(project, pg, "UPDATE t SET n = 2", "UPDATE t SET more = repeat('y', 9000)::bytea", "UPDATE t SET n = 3")
    follow(project, pg, "UPDATE t SET id = id + 10", "UPDATE t SET id = 1 WHERE id = 12", "UPDATE t SET n = 4")
    follow(project, pg, "UPDATE t SET body = NULL WHERE id = 1", "UPDATE t SET n = 5")
    assert all(row[2] for row in project.table().rows() if row[1] in (1, 2, 3))


def test_a_key_so_large_that_it_is_not_sent_again(project, pg):
    pg.sql("CREATE TABLE t (id text PRIMARY KEY, n int); ALTER TABLE t ALTER id SET STORAGE EXTERNAL")
    start(project, pg, "INSERT INTO t VALUES (repeat('k', 2500), 1)")
    follow(project, pg, "UPDATE t SET n = 2")


def test_keys_that_change(project, pg, mode):
    start(project, pg, KEYED, **mode)
    follow(project, pg, "UPDATE t SET id = 9 WHERE id = 1; INSERT INTO t (id) VALUES (1)")
    follow(project, pg, "UPDATE t SET id = 7 WHERE id = 2")
    follow(
        project,
        pg,
        "UPDATE t SET id = 0 WHERE id = 7; UPDATE t SET id = 7 WHERE id = 9; UPDATE t SET id = 9 WHERE id = 0",
    )


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_truncate_in_the_middle_of_a_transaction(project, pg, mode, key):
    pg.sql(f"CREATE TABLE t (id int {key}); CREATE TABLE b (id int PRIMARY KEY); ALTER TABLE t REPLICA IDENTITY FULL")
    pg.sql("INSERT INTO t VALUES (7), (8); INSERT INTO b VALUES (7)")
    project.pipeline(pg.owner, log_based("t", **mode), log_based("b"))
    project.run()
    follow(project, pg, "DELETE FROM t WHERE id = 8")
    follow(project, pg, "INSERT INTO t VALUES (1); TRUNCATE t, b; INSERT INTO t VALUES (2)")
    project.table("b").check([])
    assert follow(project, pg, "TRUNCATE t", "TRUNCATE t")["deleted"] == 1


def test_a_table_without_a_key_is_mirrored_by_whole_rows(project, pg, mode):
    pg.sql("CREATE TABLE t (n int, v text, f float8); ALTER TABLE t REPLICA IDENTITY FULL")
    start(
        project, pg, "INSERT INTO t VALUES (1, NULL, 'NaN'), (1, NULL, 'NaN'), (2, repeat(md5('x'), 9000), 0)", **mode
    )
    follow(project, pg, "DELETE FROM t WHERE ctid = '(0,1)'")
    follow(project, pg, "INSERT INTO t SELECT * FROM t", "UPDATE t SET n = n + 1", "DELETE FROM t WHERE n = 2")
    follow(project, pg, "ALTER TABLE t ADD more int", "UPDATE t SET more = 1")
    before = project.table().rows()
    follow(project, pg, "ALTER TABLE t DROP v", "UPDATE t SET n = 9", copies=mode["write_mode"] == "append")
    assert mode["write_mode"] == "merge" or multiset(before) <= multiset(project.table().rows())


def test_the_replica_identity_tells_rows_apart_whatever_the_primary_key(project, pg):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL UNIQUE); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    start(project, pg, "ALTER TABLE t REPLICA IDENTITY USING INDEX t_code_key")
    follow(project, pg, "DELETE FROM t WHERE id = 1", "UPDATE t SET id = 5")
    there_and_back = "ALTER TABLE t REPLICA IDENTITY DEFAULT; UPDATE t SET code = 'z'"
    follow(project, pg, there_and_back, "ALTER TABLE t REPLICA IDENTITY USING INDEX t_code_key", copies=True)
    follow(project, pg, "ALTER TABLE t REPLICA IDENTITY DEFAULT", "DELETE FROM t", copies=True)


def test_a_deferrable_key_may_repeat_within_a_statement(project, pg):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    start(project, pg, "ALTER TABLE t REPLICA IDENTITY FULL")
    follow(project, pg, "UPDATE t SET id = 3 - id")


def test_a_partitioned_table_is_followed_through_its_root(project, pg):
    start(project, pg, PARTITIONED)
    later = "CREATE TABLE mar PARTITION OF t FOR VALUES FROM (20) TO (30)"
    follow(project, pg, later, "INSERT INTO t VALUES (4, 21, 'd')", "UPDATE t SET day = day + 10 WHERE id IN (1, 3)")
    follow(project, pg, "UPDATE feb SET v = 'x'", "DELETE FROM jan")
    follow(project, pg, "CREATE TABLE ahead (LIKE t)", "ALTER TABLE t ATTACH PARTITION ahead DEFAULT")
    follow(project, pg, "INSERT INTO t VALUES (5, 99, 'e')")


def test_a_table_that_is_for_a_while_a_partition_of_another(project, pg):
    pg.sql(f"{PARTITIONED}; CREATE TABLE mar (LIKE t INCLUDING ALL)")
    project.pipeline(pg.owner, log_based("t"), log_based("mar"))
    project.run()
    pg.sql("ALTER TABLE t ATTACH PARTITION mar DEFAULT; INSERT INTO mar VALUES (7, 21, 'x')")
    assert "sends its changes as its root's" in project.error("run", "shop", "--table", "mar", status=1)
    follow(project, pg, "ALTER TABLE t DETACH PARTITION mar", copies=True)
    project.table("mar").check([(7, 21, "x")])


def test_a_label_that_is_added_used_and_renamed_between_runs(project, pg):
    start(project, pg, "CREATE TYPE hue AS ENUM ('red'); CREATE TABLE t (id int PRIMARY KEY, c hue)")
    use = ["ALTER TYPE hue ADD VALUE 'tael'", "INSERT INTO t VALUES (1, 'tael')"]
    follow(project, pg, *use, "ALTER TYPE hue RENAME VALUE 'tael' TO 'teal'", copies=True)


@pytest.mark.parametrize(
    "statements",
    [
        ["ALTER TABLE t DETACH PARTITION jan"],
        ["TRUNCATE jan"],
        ["TRUNCATE t"],
        ["DROP TABLE feb"],
        ["ALTER TABLE t DETACH PARTITION jan", "DELETE FROM jan", "ALTER TABLE t ATTACH PARTITION jan DEFAULT"],
        ["CREATE TABLE p (LIKE t)", "INSERT INTO p VALUES (9, 99)", "ALTER TABLE t ATTACH PARTITION p DEFAULT"],
        ["CREATE TABLE p (LIKE t); INSERT INTO p VALUES (9, 99); ALTER TABLE t ATTACH PARTITION p DEFAULT"],
        ["CREATE TABLE p PARTITION OF t DEFAULT", "INSERT INTO t VALUES (9, 99)", "DROP TABLE p"],
        ["CREATE TABLE p PARTITION OF t DEFAULT", "INSERT INTO t VALUES (9, 99)", "TRUNCATE p"],
        [
            "CREATE TABLE q (LIKE t)",
            "INSERT INTO q VALUES (9, 99)",
            "ALTER TABLE q RENAME TO p; ALTER TABLE t ATTACH PARTITION p DEFAULT",
        ],
        [
            "BEGIN; CREATE TABLE p (LIKE t); SAVEPOINT s; INSERT INTO p VALUES (9, 99); RELEASE s",
            "ALTER TABLE t ATTACH PARTITION p DEFAULT; COMMIT",
        ],
        ["ALTER TABLE t ADD tier int DEFAULT 3"],
    ],
)
def test_what_happens_to_partitions_outside_the_log_is_noticed(project, pg, statements):
    start(project, pg, PARTITIONED)
    follow(project, pg, *statements, copies=True)


def test_generated_columns_are_current_or_left_out(project, pg):
    generated = "twice int GENERATED ALWAYS AS (n * 2) STORED, thrice int GENERATED ALWAYS AS (n * 3) VIRTUAL"
    result = start(project, pg, f"CREATE TABLE t (id int PRIMARY KEY, n int, {generated}); INSERT INTO t VALUES (1, 1)")
    assert result["warnings"] == ['column "thrice" is left out, since it is generated and the log does not send it']
    pg.sql("UPDATE t SET n = 4")
    assert not project.run()["t"]["whole"]
    project.table().check([(1, 4, 8)])


@pytest.mark.parametrize(
    ("alter", "copies"),
    [
        ("ALTER TABLE t ADD extra int", False),
        ("ALTER TABLE t ADD extra int; ALTER TABLE t ALTER extra SET DEFAULT 3", False),
        ("ALTER TABLE t DROP n", False),
        ("ALTER TABLE t ALTER price TYPE numeric(12, 2)", False),
        ("ALTER TYPE hue ADD VALUE 'teal'", False),
        ("VACUUM FULL t", False),
        ("ALTER TABLE t ADD extra int DEFAULT 3", True),
        ("ALTER TABLE t ADD extra float8 DEFAULT random()", True),
        ("ALTER TABLE t ADD extra int GENERATED ALWAYS AS (id * 2) STORED", True),
        ("ALTER TABLE t ALTER n TYPE bigint", True),
        ("ALTER TABLE t ALTER n TYPE int USING n + 1", True),
        ("ALTER TABLE t RENAME n TO m", True),
        ("ALTER TABLE t RENAME n TO m; UPDATE t SET m = 8; ALTER TABLE t RENAME m TO n", True),
        ("ALTER TABLE t DROP n; ALTER TABLE t ADD n int", True),
        ("ALTER TABLE t ADD x int; UPDATE t SET x = 1; ALTER TABLE t DROP x; ALTER TABLE t ADD x int", True),
        ("ALTER TABLE t ADD x int; UPDATE t SET x = 1; ALTER TABLE t RENAME x TO y", True),
        ("ALTER TYPE hue RENAME VALUE 'red' TO 'rose'", True),
    ],
)
def test_a_schema_change_in_the_backlog_ends_in_an_exact_mirror(project, pg, alter, copies):
    pg.sql("CREATE TYPE hue AS ENUM ('red')")
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 7, price numeric(8, 2), c hue)")
    start(project, pg, "INSERT INTO t VALUES (1, 1, 1.5, 'red'), (2, 2, 2.5, 'red')")
    field_ids = {field.name: field.field_id for field in project.table().iceberg().schema().fields}
    follow(project, pg, "INSERT INTO t (id) VALUES (3)", alter, "INSERT INTO t (id) VALUES (4)", copies=copies)
    same_id = project.table().iceberg().schema().find_field("n").field_id == field_ids["n"]
    assert same_id == ("ADD n" not in alter)
    follow(project, pg, "UPDATE t SET id = 5 WHERE id = 1")


def test_a_column_that_is_no_longer_excluded_is_copied(project, pg):
    start(project, pg, KEYED, columns={"v": {"exclude": True}})
    pg.sql("INSERT INTO t VALUES (3, 'c')")
    project.run()
    project.table().check([(1,), (2,), (3,)])
    project.pipeline(pg.owner, log_based("t"))
    follow(project, pg, copies=True)


@pytest.mark.parametrize(
    ("alter", "problem"),
    [
        ("ALTER TABLE t ALTER id TYPE text USING 'k' || id", 'column "id" went from integer to text'),
        (
            "CREATE TABLE u (LIKE t INCLUDING ALL); ALTER TABLE t RENAME TO old; ALTER TABLE u RENAME TO t",
            "it is not the table that was loaded",
        ),
    ],
)
def test_a_change_that_would_break_readers_is_refused_unless_a_reload_is_allowed(project, pg, alter, problem):
    start(project, pg, KEYED)
    pg.sql(f"{alter}; INSERT INTO t VALUES ('9', 'new')")
    message = project.error(status=1)
    assert problem in message and "--full --table t" in message
    project.table().check([(1, "a"), (2, "b")])
    project.pipeline(pg.owner, log_based("t", on_schema_change="reload"))
    project.run()
    follow(project, pg, "INSERT INTO t VALUES ('10', 'later')")
    assert pg.sql("SELECT tablename FROM pg_publication_tables") == [("t",)]


def test_transactions_count_when_they_commit_and_not_if_they_roll_back(project, pg):
    start(project, pg, KEYED)
    slow = pg.session()
    slow.execute("BEGIN; INSERT INTO t VALUES (3, 'slow')")
    pg.session().execute("BEGIN; INSERT INTO t VALUES (5, 'prepared'); PREPARE TRANSACTION 'p'")
    follow(project, pg, "INSERT INTO t VALUES (4, 'quick')")
    slow.execute("SAVEPOINT s; INSERT INTO t SELECT generate_series(10, 1000000); ROLLBACK TO s; COMMIT")
    assert follow(project, pg, "BEGIN; DELETE FROM t; ROLLBACK", "COMMIT PREPARED 'p'")["rows_read"] == 2


def test_a_commit_that_is_not_yet_on_disk_is_read(project, pg):
    start(project, pg, KEYED)
    pg.sql("SET synchronous_commit = off")
    for i in range(3, 8):
        pg.sql("INSERT INTO t VALUES (%s)", i)
        assert project.run()["t"]["inserted"] == 1


def test_a_history_has_every_change_in_order_and_outlasts_a_reload(project, pg):
    start(
        project, pg, "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')", write_mode="append"
    )
    follow(project, pg, "UPDATE t SET v = 'b'; UPDATE t SET v = 'c'; UPDATE t SET id = 2", "DELETE FROM t")
    follow(project, pg, "INSERT INTO t VALUES (2, 'd')")
    pg.sql("UPDATE t SET v = 'e'")
    project.run("--full")
    project.maintain()
    follow(project, pg, "TRUNCATE t")
    assert history(project) == [
        *[(1, "a", "insert"), (1, "b", "update"), (1, "c", "update"), (1, None, "delete"), (2, "c", "insert")],
        *[(2, None, "delete"), (2, "d", "insert"), (2, "e", "update"), (2, None, "delete")],
    ]


@pytest.mark.parametrize(
    ("alter", "keeps_all"),
    [
        ("ALTER TABLE t ADD tier int DEFAULT 3", True),
        ("ALTER TABLE t ALTER n TYPE bigint", True),
        ("DROP TABLE jan", True),
        ("ALTER TABLE t RENAME v TO w", False),
    ],
)
def test_a_history_takes_its_changes_before_it_is_copied_again_or_says_that_it_cannot(project, pg, alter, keeps_all):
    start(project, pg, f"{PARTITIONED}; ALTER TABLE t ADD n int", write_mode="append")
    for statement in ("UPDATE t SET n = 1", "UPDATE t SET n = 2", alter, "UPDATE t SET n = 3 WHERE id = 3"):
        pg.sql(statement)
    pg.sql("UPDATE t SET n = 4 WHERE id = 3")
    result = follow(project, pg, copies=True)
    versions = project.table().arrow(row_filter="id = 3").sort_by("_tg_seq")
    assert versions["n"].to_pylist() == ([None, 1, 2, 3, 4] if keeps_all else [None, 4])
    assert any("only the net effect" in warning for warning in result["warnings"]) != keeps_all


def test_a_copy_that_is_due_is_not_forgotten_if_it_fails(project, pg):
    start(project, pg, KEYED, write_mode="append", strict=True)
    pg.sql("UPDATE t SET v = 'c' WHERE id = 1; ALTER TABLE t ADD until date DEFAULT 'infinity'")
    for _ in range(2):
        assert "is infinite" in project.error(status=1)
    project.pipeline(pg.owner, log_based("t", write_mode="append"))
    assert project.run()["t"]["whole"]
    assert project.query("SELECT v, year(until) FROM t ORDER BY id") == [("c", 9999), ("b", 9999)]


def test_plain_parquet_has_the_history_for_readers_that_glob(project, pg):
    pg.sql(KEYED)
    project.pipeline(pg.owner | {"default_replication_method": "log_based"}, target={"format": "parquet"})
    project.run()
    follow(project, pg, "UPDATE t SET v = 'x' WHERE id = 1; DELETE FROM t WHERE id = 2")
    rows = pq.read_table(project.lake / "shop/t/data").sort_by([("_tg_seq", "ascending"), ("id", "ascending")])
    assert rows["_tg_op"].to_pylist() == ["insert", "insert", "update", "delete"]
    assert rows["id"].to_pylist() == [1, 2, 1, 2]


@pytest.mark.parametrize("layout", [{"partition_by": "v"}, {"deletes": "rewrite"}])
def test_changes_reach_other_layouts(project, pg, layout):
    start(project, pg, KEYED, **layout)
    follow(
        project, pg, "UPDATE t SET v = 'b' WHERE id = 1", "INSERT INTO t VALUES (3, 'c'); DELETE FROM t WHERE id = 2"
    )


def test_a_backlog_larger_than_memory_holds_and_one_commit_takes(project, pg):
    start(project, pg, "CREATE TABLE t (id int PRIMARY KEY, n int, v text)")
    pg.sql("INSERT INTO t SELECT i, 0, repeat(md5(i::text), 30) FROM generate_series(1, 160000) AS i")
    pg.sql("UPDATE t SET n = 1 WHERE id % 3 = 0")
    pg.sql("DELETE FROM t WHERE id % 5 = 0")
    result = project.run(env={"TIDEGATE_SPOOL_BYTES": str(170 << 20)})["t"]
    assert result["inserted"] - result["deleted"] == 128000
    assert len([s for s in project.table().snapshots() if s.summary.operation.value != "replace"]) == 3
    totals = "SELECT count(*), count(DISTINCT id), sum(n)::int, sum(length(v))::int FROM t"
    assert project.query(totals) == pg.sql(totals)
