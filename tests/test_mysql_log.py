"""Whatever is done to a table of MySQL or MariaDB, the binary log keeps the lake an exact mirror."""

import re

import pytest
from support.mysql import numbers
from support.project import full, incremental, log_based, multiset

only_mysql = pytest.mark.parametrize("my", ["mysql"], indirect=True)

KEYED = "CREATE TABLE t (id int PRIMARY KEY, n int, v mediumtext); INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b')"


def start(project, my, setup=KEYED, **table):
    my.sql(setup)
    project.pipeline(my, log_based("t", **table))
    return project.run()["t"]


def follow(project, my, *statements, copies=False):
    """Runs the statements, and checks that the next run mirrors them in the way expected."""
    for statement in statements:
        my.sql(statement)
    result = project.run()["t"]
    assert result["whole"] == copies, (statements, result["warnings"])
    assert not copies or any("copied again" in warning for warning in result["warnings"])
    columns = [name for name, *_ in my.sql("SHOW COLUMNS FROM t")]
    found = project.table().arrow().select(columns).to_pylist()
    expected = my.sql(f"SELECT `{'`, `'.join(columns)}` FROM t")
    assert multiset(tuple(row.values()) for row in found) == multiset(expected), statements
    return result


def is_idle(project):
    result = project.run()["t"]
    return (result["changed"], result["rows_read"], result["whole"]) == (False, 0, False)


def position(project):
    return project.json("state", "show", "shop")["bookmarks"]["t"]["log_position"]


def test_inserts_updates_and_deletes_arrive_beside_other_methods(project, my):
    my.sql(f"{KEYED}; CREATE TABLE events (id serial); CREATE TABLE small AS SELECT 1 AS n")
    project.pipeline(my, full("small"), log_based("t"), incremental("events", "id"))
    project.run("--dry-run")
    assert not project.table().exists()
    project.run()
    changes = "INSERT INTO t VALUES (3, 3, 'c'); UPDATE t SET v = 'B' WHERE id = 2; DELETE FROM t WHERE id = 1"
    result = follow(project, my, changes, "INSERT INTO events VALUES (NULL)")
    assert (result["inserted"], result["updated"], result["deleted"]) == (1, 1, 1)
    project.table().check(my.rows())
    project.table("events").check([(1,)])
    assert re.fullmatch(r"mysql-bin\.\d{6}:\d+", position(project))
    assert position(project) == "{}:{}".format(*my.server.log_end())
    assert is_idle(project)


def test_status_shows_the_position_and_the_lag(project, my):
    start(project, my)
    before = my.server.log_end()[1]
    my.sql("DELETE FROM t")
    status = project.tidegate("status", "shop", "--output", "json").stdout
    assert position(project) in status and f'"lag_bytes": {my.server.log_end()[1] - before}' in status


def test_keys_change(project, my):
    start(project, my)
    follow(project, my, "UPDATE t SET id = 9 WHERE id = 1", "INSERT INTO t VALUES (1, 0, 'new')")
    follow(project, my, "UPDATE t SET id = id + 1 ORDER BY id DESC", "REPLACE INTO t VALUES (3, 7, 'replaced')")


def test_keys_of_padded_bytes_and_of_text_that_ignores_case(project, my):
    start(
        project,
        my,
        "CREATE TABLE t (a binary(4), b varchar(5), n int, PRIMARY KEY (a, b)); INSERT INTO t VALUES (x'AB', 'x', 1)",
    )
    follow(project, my, "UPDATE t SET n = 2")
    follow(project, my, "UPDATE t SET b = 'X'")
    project.table().check([(b"\xab\0\0\0", "X", 2)])


def test_a_table_with_no_key_is_a_bag_of_rows(project, my):
    start(project, my, "CREATE TABLE t (n int, v text); INSERT INTO t VALUES (1, NULL), (1, NULL), (2, 'b'), (2, 'b')")
    follow(project, my, "DELETE FROM t WHERE n = 1 LIMIT 1", "UPDATE t SET v = 'c' WHERE n = 2 LIMIT 1")
    follow(project, my, "ALTER TABLE t ADD m int", "DELETE FROM t WHERE v = 'b'", "INSERT INTO t VALUES (1, NULL, 5)")
    follow(project, my, "ALTER TABLE t DROP v", "DELETE FROM t WHERE n = 2", copies=True)


def test_a_history_has_every_change_in_order(project, my):
    start(
        project, my, "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')", write_mode="append"
    )
    my.sql("UPDATE t SET v = 'b'; UPDATE t SET v = 'c'; UPDATE t SET id = 2; DELETE FROM t")
    project.run()
    assert is_idle(project)
    rows = project.table().arrow().sort_by("_tg_seq").select(["id", "v", "_tg_op"]).to_pylist()
    assert [tuple(row.values()) for row in rows] == [
        *[(1, "a", "insert"), (1, "b", "update"), (1, "c", "update")],
        *[(1, None, "delete"), (2, "c", "insert"), (2, None, "delete")],
    ]


def test_a_history_takes_its_changes_before_it_is_copied_again(project, my):
    start(project, my, "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)", write_mode="append")
    my.sql("UPDATE t SET n = 2; UPDATE t SET n = 3; ALTER TABLE t ADD m int DEFAULT 7; UPDATE t SET n = n + 1")
    assert any("only the net effect" in warning for warning in project.run()["t"]["warnings"])
    rows = project.table().arrow().sort_by("_tg_seq").select(["n", "m"]).to_pylist()
    assert [tuple(row.values()) for row in rows] == [(1, None), (2, None), (3, None), (4, 7)]
    assert is_idle(project)


def test_truncate_empties_this_table_and_no_other(project, my):
    start(
        project, my, f"{KEYED}; CREATE TABLE T (t int); CREATE DATABASE {my.name}_b; CREATE TABLE {my.name}_b.t (n int)"
    )
    others = [f"TRUNCATE {my.name}_b.t", "TRUNCATE T", f"USE {my.name}_b; TRUNCATE t; DROP TABLE t; USE {my.name}"]
    follow(project, my, *others, f"INSERT INTO T VALUES (1); DROP DATABASE {my.name}_b")
    follow(
        project, my, "INSERT INTO t VALUES (3, 3, 'c')", "/* why */ truncate table `t`", "INSERT INTO t (id) VALUES (4)"
    )
    follow(project, my, f"USE mysql; TRUNCATE {my.name} . t; USE {my.name}")


def test_rotation_and_changes_of_checksum(project, my):
    start(project, my)
    with my.server.setting("binlog_checksum", "NONE"):
        follow(
            project,
            my,
            "INSERT INTO t (id) VALUES (3); FLUSH BINARY LOGS; FLUSH BINARY LOGS; DELETE FROM t WHERE id = 1",
        )
        follow(project, my, "UPDATE t SET n = 5")
        my.sql("UPDATE t SET n = 6")
    follow(project, my, "UPDATE t SET v = 'z'", "FLUSH BINARY LOGS")
    assert position(project).startswith(my.server.log_end()[0])


def test_columns_that_are_added_or_dropped_are_followed_in_the_backlog(project, my):
    start(project, my)
    follow(
        project,
        my,
        "INSERT INTO t VALUES (3, 3, 'c')",
        "ALTER TABLE t ADD mid int AFTER id",
        "INSERT INTO t VALUES (4, 40, 4, 'd')",
        "ALTER TABLE t ADD COLUMN `first` enum('a,b', 'c') DEFAULT NULL COMMENT 'not null' FIRST, DROP n, ADD z int",
        "INSERT INTO t VALUES ('c', 5, 50, 'e', 500); UPDATE t SET mid = 1 WHERE id = 1",
    )
    follow(project, my, "ALTER TABLE t ADD n int", copies=True)
    assert is_idle(project)


def test_statements_that_leave_the_rows_be_cost_no_copy(project, my):
    start(project, my)
    statements = [
        "CREATE INDEX by_n ON t (n); ALTER TABLE t ADD INDEX both_ (n, id), ALGORITHM = INPLACE; DROP INDEX by_n ON t",
        "ALTER TABLE t ALTER n SET DEFAULT 4, COMMENT 'drop v'; ALTER TABLE t ENGINE = InnoDB; OPTIMIZE TABLE t",
        "CREATE TABLE u LIKE t; ALTER TABLE u ADD t int; ANALYZE TABLE t; CREATE VIEW w AS SELECT * FROM t",
        "CREATE TABLE child (id int, FOREIGN KEY (id) REFERENCES t (id)); CREATE TABLE c AS SELECT * FROM t",
        "CREATE TRIGGER g AFTER INSERT ON u FOR EACH ROW UPDATE t SET n = n + 1; INSERT INTO u (id) VALUES (1)",
        "CREATE TEMPORARY TABLE t (x int); INSERT INTO t VALUES (1); TRUNCATE t; DROP TEMPORARY TABLE t",
    ]
    follow(project, my, *statements, "INSERT INTO t (id) VALUES (3)")


def test_statements_that_change_rows_unseen_have_the_table_copied_again(project, my):
    start(project, my, f"SET sql_mode = ''; {KEYED}")
    for statements in [
        "ALTER TABLE t ADD tier int DEFAULT 3",
        "ALTER TABLE t ADD zero int NOT NULL, ADD two int DEFAULT (1 + 1) NULL",
        "ALTER TABLE t MODIFY n bigint",
        "ALTER TABLE t DROP v; ALTER TABLE t ADD v mediumtext",
        "ALTER TABLE t RENAME COLUMN tier TO level",
        "ALTER TABLE t MODIFY level int AFTER zero",
        "UPDATE t SET n = 1000; ALTER TABLE t MODIFY n tinyint; ALTER TABLE t MODIFY n bigint",
        "CREATE TABLE u LIKE t; INSERT INTO u (id) VALUES (7); RENAME TABLE t TO old, u TO t",
        "ALTER TABLE t RENAME TO u; ALTER TABLE old RENAME TO t",
        "DROP TABLE t; CREATE TABLE t LIKE u; INSERT INTO t (id) VALUES (8), (9)",
        "SET sql_log_bin = 0; ALTER TABLE t ADD unseen int DEFAULT 1; SET sql_log_bin = 1",
        "ALTER TABLE t PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (9), PARTITION b VALUES LESS THAN (99))",
        "ALTER TABLE t TRUNCATE PARTITION b",
        f"DROP DATABASE {my.name}; CREATE DATABASE {my.name}; USE {my.name}; CREATE TABLE t (id int PRIMARY KEY)",
    ]:
        follow(project, my, statements, "INSERT INTO t (id) SELECT 1 + COALESCE(MAX(id), 0) FROM t", copies=True)
    assert is_idle(project)


def test_a_key_that_is_not_enforced_for_a_while_has_the_table_copied_again(project, my):
    start(project, my, "CREATE TABLE t (k int NOT NULL, n int, UNIQUE uq (k)); INSERT INTO t VALUES (1, 1), (2, 2)")
    follow(project, my, "DROP INDEX uq ON t; UPDATE t SET k = k + 1; CREATE UNIQUE INDEX uq ON t (k)", copies=True)
    follow(project, my, "ALTER TABLE t ADD PRIMARY KEY (k), DROP INDEX uq", copies=True)
    follow(
        project, my, "DROP INDEX `PRIMARY` ON t; UPDATE t SET k = k + 1; CREATE UNIQUE INDEX uq ON t (k)", copies=True
    )


def test_a_column_that_is_added_and_then_altered_is_never_misread(project, my):
    start(project, my)
    follow(
        project,
        my,
        "ALTER TABLE t ADD c varchar(9) CHARACTER SET latin1; UPDATE t SET c = 'é'",
        "ALTER TABLE t MODIFY c varchar(9) CHARACTER SET utf8mb4",
        copies=True,
    )
    follow(project, my, "ALTER TABLE t ADD d int, ALTER n SET DEFAULT 7", copies=True)
    project.pipeline(my, log_based("t", write_mode="append"))
    project.run("--full")
    my.sql("ALTER TABLE t ADD e enum('new', 'paid'); UPDATE t SET e = 'paid'")
    my.sql("ALTER TABLE t MODIFY e enum('new', 'cancelled', 'paid')")
    project.run()
    assert set(project.table().arrow()["e"].to_pylist()) == {None, "paid"}


def test_a_replace_that_is_logged_in_part_resets_the_other_columns(project, my):
    start(project, my)
    follow(project, my, "SET binlog_row_image = MINIMAL; REPLACE INTO t (id, n) VALUES (1, 5)", copies=my.is_mariadb)


def test_a_column_that_was_left_out_is_copied_when_it_is_wanted(project, my):
    start(project, my, columns={"v": {"exclude": True}})
    project.pipeline(my, log_based("t"))
    follow(project, my, copies=True)


def test_writes_that_are_logged_as_statements_are_refused(project, my):
    start(project, my, f"{KEYED}; CREATE TABLE other (n int)")
    my.sql("SET binlog_format = 'STATEMENT'")
    (warning,) = follow(project, my, "INSERT INTO other VALUES (1)")["warnings"]
    assert "logged as a statement" in warning
    before = position(project)
    my.sql("UPDATE t SET n = n + 1, v = 'private'")
    error = project.error(status=1)
    assert "UPDATE at mysql-bin" in error and "binlog_format" in error and "--full" in error and "private" not in error
    assert position(project) == before
    project.run("--full")
    project.table().check(my.rows())


def test_compressed_transactions(project, my):
    start(project, my)
    changes = [
        f"INSERT INTO t SELECT i + 2, i, REPEAT(SHA2(i, 256), 10) FROM {numbers(5000)}",
        "BEGIN; UPDATE t SET v = REPEAT('x', 400000) WHERE id < 3; DELETE FROM t WHERE id % 3 = 0; COMMIT",
        f"ALTER TABLE t ADD m int COMMENT '{'long ' * 99}'",
    ]
    file, offset = my.server.log_end()
    if my.is_mariadb:
        with my.server.setting("log_bin_compress", "ON"):
            follow(project, my, *changes)
    else:
        follow(project, my, "SET binlog_transaction_compression = ON", *changes)
    kinds = {event[2] for event in my.sql(f"SHOW BINLOG EVENTS IN '{file}' FROM {offset}")}
    assert kinds >= ({"Query_compressed", "Update_rows_compressed_v1"} if my.is_mariadb else {"Transaction_payload"})


@pytest.mark.parametrize("image", ["MINIMAL", "NOBLOB"])
def test_columns_that_a_row_image_leaves_out_keep_their_values(project, my, image):
    start(project, my)
    my.sql(f"SET binlog_row_image = '{image}'")
    # On MariaDB a partial row that has the key may be a REPLACE, and NOBLOB gives every row its key.
    follow(project, my, "UPDATE t SET n = 7 WHERE id = 1", "UPDATE t SET id = 5 WHERE id = 2", copies=my.is_mariadb)
    changes = "INSERT INTO t VALUES (3, 3, 'c'); UPDATE t SET n = NULL; DELETE FROM t WHERE id = 1"
    follow(project, my, changes, copies=my.is_mariadb and image == "NOBLOB")
    follow(project, my, "UPDATE t SET v = NULL WHERE id = 3")
    my.sql("ALTER TABLE t ALTER n SET DEFAULT 9")
    my.sql("INSERT INTO t (id) VALUES (4)")
    project.run()
    project.table().check(my.rows())


@only_mysql
def test_a_partial_update_of_json_has_the_table_copied_again(project, my):
    start(
        project,
        my,
        """CREATE TABLE t (id int PRIMARY KEY, n int, j json); INSERT INTO t VALUES (1, 1, '{"k": 1, "l": "long"}')""",
    )
    follow(project, my, "UPDATE t SET j = JSON_REMOVE(JSON_SET(j, '$.l', 's'), '$.none')")
    update = "SET binlog_row_value_options = 'PARTIAL_JSON'; UPDATE t SET j = JSON_SET(j, '$.k', 2), n = 7"
    assert "PARTIAL_JSON" in follow(project, my, update, copies=True)["warnings"][0]


def test_generated_invisible_and_hidden_columns(project, my):
    hidden = "UNIQUE (v)" if my.is_mariadb else "INDEX ((n + 1)), INDEX ((CAST(j AS CHAR(9) ARRAY)))"
    columns = "n int, s int AS (n * 2) STORED, c int AS (n * 3) VIRTUAL, i int DEFAULT 5 INVISIBLE, v text, j json"
    start(project, my, f"CREATE TABLE t (id int PRIMARY KEY, {columns}, {hidden}); INSERT INTO t (id, n) VALUES (1, 1)")
    follow(
        project, my, """INSERT INTO t (id, n, v, j) VALUES (2, 2, 'b', '["x"]')""", "UPDATE t SET n = 4 WHERE id = 1"
    )
    follow(project, my, "UPDATE t SET i = 6", "ALTER TABLE t ADD z int", "UPDATE t SET z = id")
    my.sql("SET binlog_row_image = 'MINIMAL'; UPDATE t SET n = 9")
    project.run()
    assert project.query("SELECT DISTINCT n, s, c, i FROM t") == [(9, 18, 27, 6)]


def test_a_generated_column_of_a_table_with_no_key(project, my):
    start(project, my, "CREATE TABLE t (n int, c int AS (n * 3) VIRTUAL); INSERT INTO t (n) VALUES (1), (2), (3)")
    follow(project, my, "UPDATE t SET n = 4 WHERE n = 1", "DELETE FROM t WHERE n = 2")


def test_rolled_back_work_never_arrives(project, my):
    start(project, my, f"{KEYED}; CREATE TABLE plain (n int) ENGINE = MyISAM")
    work = "BEGIN; UPDATE t SET n = n + 1; SAVEPOINT s; {}; DELETE FROM t; ROLLBACK TO s; UPDATE t SET v = n; COMMIT"
    follow(project, my, work.format("DO 0"), "BEGIN; DELETE FROM t; ROLLBACK")
    # A write that cannot be rolled back makes the server log the rows that were. With GTIDs MySQL forbids it.
    if my.is_mariadb:
        follow(project, my, work.format("INSERT INTO plain VALUES (1)"), copies=True)


def test_xa_transactions_arrive_only_once_committed(project, my):
    start(project, my, f"{KEYED}; CREATE TABLE other (n int)")
    session = my.session()

    def prepare(statement, ending="XA PREPARE 'x'"):
        session.sql(f"XA START 'x'; {statement}; XA END 'x'; {ending}")

    prepare("INSERT INTO t (id) VALUES (3)", "XA COMMIT 'x' ONE PHASE")
    prepare("INSERT INTO t (id) VALUES (4)", "XA PREPARE 'x'; XA ROLLBACK 'x'")
    prepare("UPDATE t SET n = 8 WHERE id = 1")
    my.sql("UPDATE t SET n = 9 WHERE id = 2")
    session.sql("XA COMMIT 'x'")
    follow(project, my)
    for statement, ending, copies in [
        ("DELETE FROM t", "ROLLBACK", False),
        ("INSERT INTO t (id) VALUES (5)", "ROLLBACK", False),
        ("INSERT INTO other VALUES (1)", "COMMIT", False),
        ("DELETE FROM t WHERE id = 1", "COMMIT", True),
    ]:
        prepare(statement)
        follow(project, my)
        session.sql(f"XA {ending} 'x'")
        follow(project, my, copies=copies)


def test_cascades_are_mirrored_or_named_in_a_warning(project, my):
    constraint = "CONSTRAINT to_parent FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE"
    child = f"CREATE TABLE t (id int PRIMARY KEY, p int, {constraint})"
    setup = f"CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1); {child}; INSERT INTO t VALUES (1, 1)"
    warnings = start(project, my, setup)["warnings"]
    if my.is_mariadb:
        assert "to_parent" in warnings[0]
    else:
        assert warnings == []
        follow(project, my, "DELETE FROM p")


def test_odd_names(project, my):
    my.sql("CREATE TABLE `Big ``Q\\ é` (`select` int PRIMARY KEY, `a'b` int)")
    project.pipeline(my, log_based("Big `Q\\ é", rename="t"))
    project.run()
    my.sql("INSERT INTO `Big ``Q\\ é` VALUES (1, 1)")
    my.sql('SET sql_mode = "ANSI_QUOTES"; TRUNCATE "Big `Q\\ é"; INSERT INTO "Big `Q\\ é" VALUES (2, 2)')
    assert not project.run()["t"]["whole"]
    project.table().check([(2, 2)])


def test_tables_that_are_added_later_or_fail_leave_the_others_be(project, my):
    start(project, my, f"{KEYED}; CREATE TABLE b (n int); INSERT INTO b VALUES (1)")
    my.sql("UPDATE t SET n = n + 1; INSERT INTO b VALUES (2)")
    project.pipeline(my, log_based("t"), log_based("b"))
    project.run("--table", "b")
    follow(project, my, "INSERT INTO b VALUES (3); FLUSH BINARY LOGS; UPDATE t SET n = n + 1")
    project.table("b").check(my.rows("b"))
    my.sql("DROP TABLE b; DELETE FROM t WHERE id = 1")
    assert "does not exist" in project.error(status=1)
    project.table().check(my.rows())


def test_a_purged_log_is_never_skipped_over(project, my):
    start(project, my)
    my.sql("DELETE FROM t WHERE id = 1; FLUSH BINARY LOGS")
    while len(my.sql("SHOW BINARY LOGS")) > 1:
        my.sql(f"PURGE BINARY LOGS TO '{my.server.log_end()[0]}'")
    error = project.error(status=1)
    assert "has purged" in error and "--full" in error and "binlog_expire_logs_seconds" in error
    assert "has purged" in project.tidegate("status", status=3).stderr
    project.run("--full")
    follow(project, my, "DELETE FROM t")


def test_what_the_log_cannot_serve_is_refused_with_its_cure(project, my):
    my.sql(f"{KEYED}; CREATE VIEW v AS SELECT * FROM t; CREATE TABLE m (n int) ENGINE = MyISAM")
    for table, cure in [
        (log_based("v"), "replication_method: incremental"),
        (log_based("m"), "ENGINE = InnoDB"),
        (log_based("t", primary_key="n"), "no unique index"),
    ]:
        project.pipeline(my, table)
        assert cure in project.error(status=2)
    project.pipeline(my, log_based("t"))
    with my.server.setting("binlog_format", "'MIXED'"):
        assert f"SET {'GLOBAL' if my.is_mariadb else 'PERSIST'} binlog_format = 'ROW'" in project.error(status=1)
    with my.server.setting("binlog_row_image", "'MINIMAL'"):
        assert "binlog_row_image = 'FULL'" in project.run("--dry-run")["t"]["warnings"][0]
    project.pipeline({"url": my.server.url(my.name, "limited")}, log_based("t"))
    for privileges in ("SELECT", "SELECT, REPLICATION CLIENT"):
        my.server.add_user("limited", privileges)
        assert "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO 'limited'@'%'" in project.error(status=1)
    my.server.add_user("limited", "REPLICATION SLAVE, REPLICATION CLIENT")
    my.sql("GRANT SELECT (id, v) ON t TO limited")
    assert "GRANT SELECT ON" in project.error(status=1)
    my.sql("GRANT SELECT ON t TO limited")
    project.run()
    follow(project, my, "DELETE FROM t WHERE id = 1")
