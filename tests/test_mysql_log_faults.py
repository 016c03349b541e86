"""Under constant writes, crashes, restarts and failovers, a binary log loses and doubles nothing."""

import contextlib
import random
import signal
import time

import pytest
from support.databases import wait_until
from support.faults import CuttingProxy, FileFault
from support.logs import TABLES, check
from support.mysql import FLAVOURS, PASSWORD, Mysql, MysqlServer, constantly, numbers
from support.project import finish, log_based, multiset

only_mysql = pytest.mark.parametrize("my", ["mysql"], indirect=True)

# `t` is mirrored and also kept as a history. `bag` has no key, so that any change applied twice shows.
SETUP = f"""
CREATE TABLE t (id int PRIMARY KEY, n int, body text); CREATE TABLE bag (n int, KEY (n));
INSERT INTO t SELECT i, 0, IF(i % 10 = 0, REPEAT(i, 500), NULL) FROM {numbers(200)}
"""


def random_transaction(session, rng):
    def change():
        key, other = rng.randrange(250), rng.randrange(250)
        return rng.choice(
            [
                f"INSERT IGNORE INTO t VALUES ({key}, 0, REPEAT('{other}', {rng.choice([1, 3000])}))",
                f"UPDATE t SET n = n + 1 WHERE id BETWEEN {key} AND {key + 3}",
                f"UPDATE IGNORE t SET id = {other} WHERE id = {key}",
                f"DELETE FROM t WHERE id = {key}",
                f"INSERT INTO bag VALUES ({key % 9}), ({other % 9})",
                f"UPDATE bag SET n = {other % 9} WHERE n = {key % 9} LIMIT 1",
                f"DELETE FROM bag WHERE n = {key % 9} LIMIT 1",
            ]
        )

    # On MariaDB a key that changes in a partial row costs a copy, and these tests expect none.
    thrifty = "FULL" if "MariaDB" in session.connection.get_server_info() else "MINIMAL"
    image = f"SET binlog_row_image = '{rng.choice(['FULL', 'FULL', thrifty])}'"
    steps = [rng.choice([change(), change(), "SAVEPOINT s", "ROLLBACK TO s"]) for _ in range(rng.randint(1, 12))]
    session.sql("; ".join([image, "BEGIN; SAVEPOINT s", *steps, rng.choice(["COMMIT", "COMMIT", "ROLLBACK"])]))


def write(my, rng, count=30):
    session = my.session()
    session.sql("UPDATE t SET n = n + 1 WHERE id % 2 = 0; INSERT INTO bag VALUES (1)")
    for _ in range(count):
        random_transaction(session, rng)
    session.close()


def catch_up(project, my):
    assert not any(table["whole"] for table in project.run().values())
    check(project, my)


@contextlib.contextmanager
def following(project):
    process = project.start("run", "shop", "--follow", "--interval", "100ms")
    try:
        yield process
    finally:
        process.kill()


def catches_up(project, my, name="t"):
    table = project.table(name)
    wait_until(lambda: table.exists() and multiset(table.rows()) == multiset(my.rows(name)))


def test_a_random_workload_in_a_backlog_that_is_committed_in_parts(project, my):
    my.sql(SETUP)
    project.pipeline(my, *TABLES)
    project.run()
    rng = random.Random(1)
    write(my, rng, 600)
    project.run("--table", "bag")
    write(my, rng, 600)
    project.env = {"TIDEGATE_SPOOL_BYTES": "1"}
    catch_up(project, my)
    assert len(project.table().snapshots()) > 2


def test_copies_hand_over_to_the_log_under_constant_writes(project, my):
    my.sql(f"{SETUP}; INSERT INTO t SELECT 1000 + i, 0, 'x' FROM {numbers(30000)}")
    my.analyze()
    with constantly(my, random_transaction, 3):
        project.pipeline(my, TABLES[0])
        project.tidegate("run", env=FileFault(project, "kill", 6).env, status=-signal.SIGKILL)
        project.run()
        project.pipeline(my, *TABLES)
        for arguments in ([], [], ["--full", "--table", "bag"], [], ["--full", "--table", "t"], []):
            project.run(*arguments)
    catch_up(project, my)


@only_mysql
def test_a_busy_server_needs_the_privilege_to_lock_and_says_so(project, my):
    my.sql(SETUP)
    my.server.add_user("limited", "SELECT, REPLICATION SLAVE, REPLICATION CLIENT")
    project.pipeline({"url": my.server.url(my.name, "limited")}, log_based("bag"))
    # Whoever owns a GTID may be between the log and the table.
    committing = my.session()
    committing.sql("SET gtid_next = 'aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa:1'; BEGIN; INSERT INTO bag VALUES (1)")
    assert f"GRANT LOCK TABLES ON `{my.name}`.* TO 'limited'@'%'" in project.error(status=1)
    committing.sql("COMMIT")
    project.run()
    project.table("bag").check([(1,)])


def test_a_kill_at_any_file_operation_loses_and_doubles_nothing(project, my):
    my.sql(SETUP)
    project.pipeline(my, *TABLES)
    project.run()
    rng = random.Random(2)
    write(my, rng)
    counter = FileFault(project)
    project.run("--threads", "1", env=counter.env)
    # Each table's commit ends with its hint, so the operation after that lies between two commits.
    between = [number + 2 for number, call in enumerate(counter.calls()) if "version-hint" in call]
    assert len(between) >= len(TABLES)
    statuses = []
    for point in [*between[-9:], *rng.sample(range(1, len(counter.calls())), 12)]:
        write(my, rng, 8)
        fault = FileFault(project, "kill", point)
        done = project.tidegate("run", "--threads", "1", env=fault.env, status=(0, -signal.SIGKILL))
        statuses.append(done.returncode)
        if rng.random() < 0.5:
            assert not any(table["whole"] for table in project.run().values())
    assert statuses.count(-signal.SIGKILL) > 12
    catch_up(project, my)


def test_a_stream_that_is_cut_in_a_large_transaction_commits_none_of_it(project, my):
    my.sql("CREATE TABLE t (n int, v text)")
    with CuttingProxy(my.server.port) as proxy:
        project.pipeline({"url": my.url.replace(f":{my.server.port}/", f":{proxy.port}/")}, log_based("t"))
        project.run()
        my.sql(f"INSERT INTO t SELECT i, REPEAT('x', 100) FROM {numbers(30000)}")
        proxy.cut_after(2_000_000)
        assert "nothing was lost" in project.error(status=1)
        project.table().check([])
        proxy.cut_after(None)
        project.run()
    project.table().check(my.rows())


def test_an_event_that_is_damaged_is_never_passed(project, my):
    my.sql("CREATE TABLE t (v text)")
    project.pipeline(my, log_based("t"))
    project.run()
    path = my.server.folder / "data" / my.server.log_end()[0]
    my.sql("INSERT INTO t VALUES ('sound value'); FLUSH BINARY LOGS")
    sound = path.read_bytes()
    path.write_bytes(sound.replace(b"sound value", b"wrong value"))
    assert "does not match its checksum" in project.error(status=1)
    path.write_bytes(sound)
    project.run()
    project.table().check([("sound value",)])


def test_follow_streams_copies_again_where_it_must_and_stops_cleanly(project, my):
    my.sql(SETUP)
    project.pipeline(my, *TABLES)
    with my.server.setting("sync_binlog", "1"), following(project) as process:
        catches_up(project, my, "bag")
        with constantly(my, random_transaction, 2):
            time.sleep(1.5)
        my.sql("FLUSH BINARY LOGS; INSERT INTO bag VALUES (99)")
        catches_up(project, my, "bag")
        my.sql("ALTER TABLE bag ADD m int DEFAULT 3")
        catches_up(project, my, "bag")
        process.terminate()
        assert "error" not in finish(process).stderr
    catch_up(project, my)


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_restarts_and_resets_of_a_server_with_no_gtids(project, flavour):
    durable = {"sync_binlog": "1", "innodb_flush_log_at_trx_commit": "1"}
    with MysqlServer(flavour, **durable, **({"gtid_mode": "OFF"} if flavour == "mysql" else {})) as server:
        my = Mysql(server, "shop")
        my.sql(SETUP)
        project.pipeline(my, *TABLES)
        project.run()
        rng = random.Random(3)
        with following(project) as process:
            for stop in (server.stop, server.kill):
                write(my, rng)
                catches_up(project, my)
                my.sql(f"INSERT INTO bag SELECT i FROM {numbers(30000)}")
                stop()
                server.start()
                my.reconnect()
            my.sql("DELETE FROM t WHERE id < 100")
            catches_up(project, my)
            process.send_signal(signal.SIGINT)
            done = finish(process)
        assert "following again" in done.stderr and "copied again" not in done.stderr
        catch_up(project, my)

        # The log comes to have a file of the same name, and of a greater size.
        project.pipeline(my, TABLES[0])
        file, _ = server.log_end()
        time.sleep(1)
        my.sql("RESET MASTER" if server.is_mariadb else "RESET BINARY LOGS AND GTIDS")
        assert "was reset" in project.error(status=1)
        while server.log_end()[0] != file:
            my.sql("FLUSH BINARY LOGS")
        my.sql("UPDATE t SET body = REPEAT('y', 9000)")
        assert "the log was reset" in project.error(status=1)
        project.run("--full")
        project.table().check(my.rows())


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_a_promoted_replica_takes_over_exactly_or_is_refused(project, flavour):
    with MysqlServer(flavour) as primary, MysqlServer(flavour, server_id="2", log_slave_updates="ON") as replica:
        if primary.is_mariadb:
            source = "MASTER TO MASTER_HOST = %s, MASTER_PORT = %s, MASTER_USER = %s, MASTER_PASSWORD = %s, "
            source += "MASTER_USE_GTID = slave_pos"
        else:
            source = (
                "REPLICATION SOURCE TO SOURCE_HOST = %s, SOURCE_PORT = %s, SOURCE_USER = %s, SOURCE_PASSWORD = %s, "
            )
            source += "SOURCE_AUTO_POSITION = 1, SOURCE_SSL = 1"
        replica.sql(f"FLUSH BINARY LOGS; CHANGE {source}", "127.0.0.1", primary.port, "reader", PASSWORD)

        def replicate():
            replica.sql("START REPLICA")
            done = "SELECT @@gtid_binlog_pos" if primary.is_mariadb else "SELECT @@gtid_executed"
            wait_until(lambda: replica.sql(done) == primary.sql(done))
            replica.sql("STOP REPLICA; FLUSH BINARY LOGS")

        my = Mysql(primary, "shop")
        my.sql(SETUP)
        project.pipeline(my, *TABLES)
        project.run()
        replicate()
        rng = random.Random(4)
        write(my, rng)
        # Transactions of another domain, or with a tag.
        my.sql("SET gtid_domain_id = 7" if primary.is_mariadb else "SET gtid_next = 'AUTOMATIC:batch'")
        for number in range(200):
            my.sql(f"INSERT INTO bag VALUES ({number})")
        project.run()
        project.pipeline({"url": replica.url("shop")}, TABLES[0])
        assert "lacks transactions" in project.error(status=1)

        write(my, rng)
        my.sql("INSERT INTO bag VALUES (-1)")
        project.pipeline(my, *TABLES)
        project.run("--table", "t")
        write(my, rng)
        replicate()
        my.server = replica
        my.reconnect()
        project.pipeline({"url": replica.url("shop")}, *TABLES)
        for _ in range(2):
            write(my, rng)
            catch_up(project, my)


def test_a_filtered_log_is_warned_of_and_gtids_that_are_turned_on_later_count(project):
    with MysqlServer("mysql", binlog_do_db="shop", gtid_mode="OFF") as server:
        my = Mysql(server, "shop")
        my.sql("CREATE TABLE t (id int PRIMARY KEY)")
        project.pipeline(my, log_based("t"))
        assert "binlog_do_db" in project.run()["t"]["warnings"][0]
        for mode in ("OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"):
            server.sql(f"SET GLOBAL gtid_mode = {mode}")
        server.settings["gtid_mode"] = "ON"
        my.sql("INSERT INTO t VALUES (1)")
        project.run()
        server.stop()
        (server.folder / "data/auto.cnf").unlink()  # It comes back as another server.
        server.start()
        my.reconnect()
        my.sql("INSERT INTO t VALUES (2)")
        assert not project.run()["t"]["whole"]
        project.table().check([(1,), (2,)])
