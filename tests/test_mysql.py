"""MySQL and MariaDB, whole and by cursor: connections, snapshots, late commits and changes of schema."""

import datetime as dt
import signal
import socket
import threading
import time

import pytest
from support.databases import wait_until
from support.faults import CuttingProxy
from support.mysql import PASSWORD, constantly, numbers
from support.project import finish, full, incremental

only_mysql = pytest.mark.parametrize("my", ["mysql"], indirect=True)
only_mariadb = pytest.mark.parametrize("my", ["mariadb"], indirect=True)

SMALL = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')"
STAMPED = "CREATE TABLE t (id int PRIMARY KEY, v text, at datetime(6))"


def ranges_read(project):
    return len(project.table().live_files())


def test_every_table_of_a_database_and_the_keys_of_tap_mysql(project, my):
    my.sql(f"{SMALL}; CREATE TABLE `order` (`select` int); CREATE VIEW v AS SELECT 1")
    project.pipeline({"url": my.url.replace("mysql:", "mariadb:")})
    assert list(project.run()) == ["order", "t"]
    config = {"host": "127.0.0.1", "port": my.server.port, "user": "reader", "filter_dbs": my.name, "use_gtid": True}
    project.pipeline({"tap": "tap-mysql", "config": config})
    assert list(project.run(env={"MYSQL_PWD": PASSWORD})) == [f"{my.name}_order", f"{my.name}_t"]
    project.table(f"{my.name}_t").check([(1, "a")])
    project.pipeline(
        {"url": f"{my.url}?socket={my.server.folder}/socket".replace(f":{my.server.port}", "")}, full("tt")
    )
    assert "can read are: order, t" in project.error(status=2)


@only_mysql
@pytest.mark.parametrize(
    ("url", "status", "problem"),
    [
        ("mysql://reader:hunter2@127.0.0.1:{port}/{name}", 1, "Access denied"),
        ("mysql://reader:hun@ter2@127.0.0.1:{port}/{name}", 2, "percent-encoded"),
        ("mysql://reader:hun/ter2@127.0.0.1:{port}/{name}", 2, "percent-encoded"),
        ("mysql://reader:12?ter2@127.0.0.1:{port}/{name}", 2, "percent-encoded"),
        ("mysql://reader@127.0.0.1:{port}/{name}&password=hunter2", 2, "not a valid MySQL URL"),
        ("mysql://reader:hunter2@127.0.0.1:{port}/{name}?ssl-mode=maybe", 2, "verify_identity"),
        ("mysql://reader:hunter2@127.0.0.1:{port}/{name}?ssl-mode=verify_ca", 2, "needs ssl_ca"),
    ],
)
def test_a_wrong_address_is_explained_and_its_password_never_shown(project, my, url, status, problem):
    project.pipeline({"url": url.format(port=my.server.port, name=my.name)})
    error = project.error(status=status)
    assert problem in error and "ter2" not in error


def test_a_silent_server_is_given_up(project):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        project.pipeline({"url": f"mysql://reader@127.0.0.1:{silent.getsockname()[1]}/shop?connect_timeout=1"})
        assert "cannot connect to MySQL" in project.error(status=1)


@only_mysql
def test_tls_modes(project, my):
    my.sql(SMALL)
    server = my.server
    stranger = server.make_certificate("stranger")
    server.add_user("secure", "SELECT", requires="SSL")
    server.add_user("certified", "SELECT", requires="X509")
    own = f"ssl-cert={server.certificate}&ssl-key={server.folder}/server.key"
    for user, query, problem in [
        ("secure", "", None),
        ("secure", "ssl-mode=REQUIRED", None),
        ("secure", f"ssl-mode=VERIFY_CA&ssl-ca={server.certificate}", None),
        ("secure", f"ssl-mode=VERIFY_IDENTITY&ssl-ca={server.certificate}", None),
        ("certified", own, None),
        ("certified", "", "Access denied"),
        ("secure", "ssl-mode=DISABLED", "Access denied"),
        ("secure", f"ssl-ca={stranger}", "not signed by ssl_ca"),
        ("secure", f"ssl-mode=VERIFY_IDENTITY&ssl-ca={stranger}", "certificate"),
        ("secure", "ssl-ca=missing.pem", "ssl_ca"),
    ]:
        project.pipeline({"url": f"{server.url(my.name, user)}?{query}"}, full("t"))
        assert problem in project.error(status=1) if problem else project.run()["t"]["rows_read"] == 1, query


@only_mariadb
def test_tls_that_is_required_never_falls_back_to_clear_text(project, my):
    for config in ({"ssl": "true"}, {"ssl_mode": "required"}, {"ssl_ca": str(my.server.certificate)}):
        project.pipeline({"url": my.url, "config": config})
        assert "SSL is required, but the server does not support it" in project.error(status=1)


def test_a_run_that_waits_for_the_server_stops_at_a_signal(project, my):
    my.sql(f"{SMALL}; CREATE VIEW slow AS SELECT SLEEP(30) AS s FROM t")
    project.pipeline(my, full("slow"))
    process = project.start("run")
    wait_until(lambda: my.readers("state = 'User sleep'"))
    started = time.monotonic()
    process.send_signal(signal.SIGINT)
    finish(process, 130)
    assert time.monotonic() - started < 5
    for number in my.readers("state = 'User sleep'"):
        my.sql(f"KILL {number}")


def test_a_read_that_is_cut_leaves_the_old_rows(project, my):
    my.sql(SMALL)
    with CuttingProxy(my.server.port) as proxy:
        project.pipeline({"url": my.url.replace(f":{my.server.port}/", f":{proxy.port}/")}, full("t"))
        project.run()
        my.sql(f"INSERT INTO t SELECT i + 1, REPEAT('x', 500) FROM {numbers(5000)}")
        proxy.cut_after(1_000_000)
        assert "lost the connection" in project.error(status=1)
    project.table().check([(1, "a")])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("bigint unsigned", "18446744073709551615 - i"),
        ("varchar(20) CHARACTER SET latin1", "CONCAT(ELT(1 + i % 4, 'a', 'B', 'é', 'Z'), i)"),
        ("binary(8)", "UNHEX(LEFT(SHA2(i, 256), 16))"),
        ("datetime(3)", "TIMESTAMP '2025-01-01 00:00:00' + INTERVAL i * 1000 MICROSECOND"),
    ],
)
def test_key_ranges_cover_every_row_once(project, my, key, value):
    my.sql(f"CREATE TABLE t (k {key} PRIMARY KEY, n int); INSERT INTO t SELECT {value}, i FROM {numbers(40000)}")
    my.analyze()
    project.pipeline(my, full("t"))
    assert project.run("--threads", "3")["t"]["warnings"] == []
    assert ranges_read(project) > 1
    assert sorted(project.table().arrow()["n"].to_pylist()) == list(range(1, 40001))


@pytest.mark.parametrize("privileges", ["SELECT", "SELECT, REPLICATION CLIENT", "SELECT, LOCK TABLES"])
def test_key_ranges_see_one_moment_under_constant_writes(project, my, privileges):
    my.sql(f"CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT i, 0 FROM {numbers(40000)}")
    my.analyze()
    my.server.add_user("limited", privileges)
    project.pipeline({"url": my.server.url(my.name, "limited")}, full("t"))
    with constantly(
        my, lambda session, _: session.sql("UPDATE t SET n = n + IF(id = 1, 1, -1) WHERE id IN (1, 40000)"), 1
    ):
        for _ in range(5):
            project.run("--threads", "3")
            values = project.table().arrow()["n"].to_pylist()
            assert (len(values), sum(values)) == (40000, 0)
    warnings = project.run("--threads", "3", "--full")["t"]["warnings"]
    can_prove = "CLIENT" in privileges or ("LOCK" in privileges and not my.is_mariadb)
    assert (ranges_read(project) > 1) == can_prove
    assert any("only 1 connection" in warning for warning in warnings) != can_prove


def test_fewer_connections_than_threads_will_do(project, my):
    my.sql(f"CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT i FROM {numbers(60000)}")
    my.analyze()
    my.server.add_user("limited", "SELECT, REPLICATION CLIENT")
    my.sql("ALTER USER limited WITH MAX_USER_CONNECTIONS 3")
    project.pipeline({"url": my.server.url(my.name, "limited")}, full("t"))
    assert "over only 2 connections" in project.run("--threads", "4")["t"]["warnings"][0]
    assert sorted(project.table().arrow()["id"].to_pylist()) == list(range(1, 60001))


def test_a_cursor_takes_ties_nulls_zero_dates_and_rows_from_the_future(project, my):
    my.sql(f"SET sql_mode = ''; {STAMPED}")
    my.sql("INSERT INTO t VALUES (1, 'a', '2025-01-05 10:00:00.000700'), (2, 'b', NULL), (3, 'c', '2099-01-01')")
    project.pipeline(my, incremental("t", "at", lookback=0))
    project.run()
    assert project.bookmark() == "2025-01-05T10:00:00.000700"
    my.sql(
        "INSERT INTO t VALUES (4, 'd', '2025-01-05 10:00:00.000700'), (5, 'e', NULL), (6, '', 0), (7, '', '2025-06-00')"
    )
    assert project.run()["t"]["inserted"] == 4
    assert project.bookmark() == "2025-01-05T10:00:00.000700"
    assert not project.run()["t"]["changed"]


def test_a_zoneless_cursor_goes_by_the_servers_clock(project, my):
    with my.server.setting("time_zone", "'+09:00'"):
        my.sql(f"SET time_zone = '+09:00'; {STAMPED}; INSERT INTO t VALUES (1, 'a', NOW() - INTERVAL 1 MINUTE)")
        project.pipeline(my, incremental("t", "at"))
        project.run()
    assert dt.datetime.fromisoformat(project.bookmark()) == my.rows()[0][2]


@pytest.mark.parametrize("cursor", ["id", "at"])
@pytest.mark.parametrize("is_xa", [False, True])
def test_a_row_that_commits_late_arrives(project, my, cursor, is_xa):
    my.sql("CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, at timestamp(6) NULL)")
    insert = "INSERT INTO t (at) VALUES (NOW() - INTERVAL {} HOUR)".format
    my.sql(insert(9))
    project.pipeline(my, incremental("t", cursor, lookback=0))
    project.run()
    late = my.session()
    late.sql(f"XA START 'x'; {insert(8)}" if is_xa else f"BEGIN; {insert(8)}")
    my.sql(insert(7))
    assert "holds the floor" in project.run()["t"]["warnings"][0]
    if is_xa:
        late.sql("XA END 'x'; XA PREPARE 'x'")
        late.close()
        project.run()
    my.sql("XA COMMIT 'x'") if is_xa else late.sql("COMMIT")
    assert project.run()["t"]["warnings"] == []
    assert sorted(project.table().arrow()["id"].to_pylist()) == [1, 2, 3]


def test_a_stale_list_of_transactions_is_not_believed(project, my):
    my.sql("CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY)")
    project.pipeline(my, incremental("t", "id"))
    watcher, late = my.session(), my.session()
    look = "SELECT COUNT(*) FROM information_schema.INNODB_TRX"
    watcher.sql(look)
    late.sql("BEGIN; INSERT INTO t VALUES (NULL)")
    my.sql("INSERT INTO t VALUES (NULL)")
    process = project.start("run")
    for _ in range(70):
        watcher.sql(look)
        time.sleep(0.01)
    finish(process)
    late.sql("COMMIT")
    project.run()
    project.table().check([(1,), (2,)])


def test_an_emoji_in_a_running_statement_does_not_fail_a_cursor(project, my):
    my.sql("CREATE TABLE t (id serial); INSERT INTO t VALUES (1); CREATE TABLE other (n int)")
    project.pipeline(my, incremental("t", "id"))
    session = my.session()
    session.sql("BEGIN; INSERT INTO other VALUES (1)")
    slow = threading.Thread(target=session.sql, args=["SELECT SLEEP(1), '🌊'"])
    slow.start()
    project.run()
    slow.join()
    project.table().check([(1,)])


def test_without_process_the_run_says_what_it_cannot_see(project, my):
    my.sql(SMALL)
    my.server.add_user("limited", "SELECT")
    project.pipeline({"url": my.server.url(my.name, "limited")}, incremental("t", "id"))
    assert "GRANT PROCESS ON *.* TO 'limited'@'%'" in project.run()["t"]["warnings"][0]
    project.table().check([(1, "a")])


def test_where_filters_and_deletes(project, my):
    my.sql("CREATE TABLE t (id int, v text, at int); INSERT INTO t VALUES (1, 'a', 1), (2, 'draft', 2), (3, 'c?', 3)")
    project.pipeline(my, incremental("t", "at", primary_key="id", where="v <> 'draft' AND v <> '?' # why"))
    project.run()
    my.sql("UPDATE t SET v = IF(id = 1, 'draft', 'b'), at = 4 WHERE id < 3")
    project.run()
    project.table().check([(2, "b", 4), (3, "c?", 3)])
    my.sql("INSERT INTO t VALUES (2, 'twin', 5)")
    assert "more than one row has the key id=2" in project.error(status=1)
    for where in ("nope = 1", "1) OR (1", "1; DROP TABLE t"):
        project.pipeline(my, full("t", where=where))
        assert "`where` that does not run" in project.error(status=2)


def test_views_and_tables_that_have_no_transactions(project, my):
    my.sql("CREATE TABLE m (id int PRIMARY KEY, b bit(3), f float) ENGINE = MyISAM; INSERT INTO m VALUES (1, 5, 0.5)")
    my.sql("CREATE VIEW t AS SELECT id, b, id + 1 AS n, SUM(id) AS s, f, 'é' AS c FROM m GROUP BY id, b, f")
    project.pipeline(my, incremental("t", "id", primary_key="id"), full("m"))
    project.run()
    my.sql("INSERT INTO m VALUES (2, 1, 1)")
    project.run()
    project.table().check([(1, 5, 2, 1, 0.5, "é"), (2, 1, 3, 2, 1.0, "é")])
    project.table("m").check([(1, 5, 0.5), (2, 1, 1.0)])


def test_a_cursor_follows_changes_of_schema(project, my):
    my.sql("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)")
    project.pipeline(my, incremental("t", "id"))
    project.run()
    my.sql("ALTER TABLE t ADD tier int DEFAULT 3, MODIFY n bigint; INSERT INTO t VALUES (3, 1 << 40, 4)")
    project.run()
    project.table().check(my.rows())
    time.sleep(1)  # The time at which a table was made is kept to the second.
    my.sql("CREATE TABLE u LIKE t; INSERT INTO u SELECT id, n + (id = 2), tier FROM t; RENAME TABLE t TO old, u TO t")
    project.run()
    project.table().check(my.rows())
    my.sql("ALTER TABLE t MODIFY n text")
    assert "went from bigint" in project.error(status=1)


def test_a_lock_that_another_session_holds_is_not_waited_for_long(project, my):
    my.sql(SMALL)
    project.pipeline(my, full("t"))
    holder = my.session()
    holder.sql("LOCK TABLES t WRITE; INSERT INTO t VALUES (2, 'b')")
    release = threading.Timer(1.5, holder.sql, ["UNLOCK TABLES"])
    release.start()
    project.run()
    release.join()
    project.table().check(my.rows())
