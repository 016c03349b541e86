"""Under constant writes, crashes and restarts, a log loses and doubles nothing. And `run --follow`."""

import contextlib
import json
import random
import signal
import threading
import time

import psycopg2
import pytest
from support.databases import Postgres, wait_until
from support.faults import CuttingProxy, FileFault, stopped_run
from support.logs import TABLES, check
from support.project import finish, full, incremental, log_based, multiset
from support.server import Server

# `t` is mirrored and also kept as a history. `bag` has no key, so that any change applied twice shows.
SETUP = """
CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL;
INSERT INTO t SELECT i, 0, CASE WHEN i % 10 = 0 THEN repeat(i::text, 2000) END FROM generate_series(1, 200) AS i
"""


def random_transaction(session, rng):
    def change():
        key, other = rng.randrange(250), rng.randrange(250)
        return rng.choice(
            [
                f"INSERT INTO t VALUES ({key}, 0, repeat('{other}', {rng.choice([1, 3000])})) ON CONFLICT DO NOTHING",
                f"UPDATE t SET n = n + 1 WHERE id BETWEEN {key} AND {key + 3}",
                f"UPDATE t SET id = {other} WHERE id = {key} AND NOT EXISTS (SELECT FROM t WHERE id = {other})",
                f"DELETE FROM t WHERE id = {key}",
                f"INSERT INTO bag VALUES ({key % 9}), ({other % 9})",
                f"UPDATE bag SET n = {other % 9} WHERE ctid = (SELECT min(ctid) FROM bag WHERE n = {key % 9})",
                f"DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag WHERE n = {key % 9})",
            ]
        )

    steps = [rng.choice([change(), change(), "SAVEPOINT s", "ROLLBACK TO s"]) for _ in range(rng.randint(1, 12))]
    session.execute("; ".join(["BEGIN; SAVEPOINT s", *steps, rng.choice(["COMMIT", "COMMIT", "ROLLBACK"])]))


@contextlib.contextmanager
def constant_writes(pg):
    stop = threading.Event()

    def write(session, rng):
        while not stop.wait(0.001):
            try:
                random_transaction(session, rng)
            except (psycopg2.errors.DeadlockDetected, psycopg2.errors.UniqueViolation):
                session.execute("ROLLBACK")

    writers = [threading.Thread(target=write, args=(pg.session(), random.Random(seed))) for seed in (1, 2)]
    for writer in writers:
        writer.start()
    try:
        yield
    finally:
        stop.set()
        for writer in writers:
            writer.join()


def test_copies_hand_over_to_the_stream_under_constant_writes(project, pg):
    pg.sql(SETUP)
    pg.sql("INSERT INTO t SELECT i, 0, repeat('x', 100) FROM generate_series(1000, 80000) AS i")
    with constant_writes(pg):
        project.pipeline(pg.owner, TABLES[0])
        project.tidegate("run", env=FileFault(project, "kill", 12).env, status=-signal.SIGKILL)
        project.run()
        project.pipeline(pg.owner, *TABLES)
        for arguments in ([], [], ["--full", "--table", "bag"], [], ["--full", "--table", "t"], []):
            project.run(*arguments)
    assert not any(table["whole"] for table in project.run().values())
    check(project, pg)


@pytest.mark.parametrize("spool_bytes", ["1000000000", "1"])
def test_a_kill_at_any_file_operation_loses_and_doubles_nothing(project, pg, spool_bytes):
    pg.sql(SETUP)
    project.pipeline(pg.owner, *TABLES)
    project.run()
    project.env = {"TIDEGATE_SPOOL_BYTES": spool_bytes}
    rng = random.Random(spool_bytes)
    session = pg.session()

    def write():
        session.execute("UPDATE t SET n = n + 1, body = left(body, 2500) WHERE id % 2 = 0; INSERT INTO bag VALUES (1)")
        session.execute("UPDATE t SET body = repeat(md5(n::text), 90) WHERE id % 2 = 1")
        for _ in range(8):
            random_transaction(session, rng)

    write()
    counter = FileFault(project)
    project.run("--threads", "1", env=counter.env)
    points = range(1, len(counter.calls()))
    # Each table's commit ends with its hint, so the next operation lies between two commits, or before the release.
    between = [number + 2 for number, call in enumerate(counter.calls()) if "version-hint" in call]
    assert len(between) >= len(TABLES)
    statuses = []
    for point in [*between[-9:], *rng.sample(points, 20)]:
        write()
        fault = FileFault(project, "kill", point)
        statuses.append(
            project.tidegate("run", "--threads", "1", env=fault.env, status=(0, -signal.SIGKILL)).returncode
        )
        if rng.random() < 0.7:
            assert not any(table["whole"] for table in project.run().values())
    assert statuses.count(-signal.SIGKILL) > 20
    project.run()
    check(project, pg)


def test_a_stream_that_is_cut_or_killed_in_a_large_transaction_confirms_nothing(project, pg):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY)")
    with CuttingProxy(pg.server.port) as proxy:
        project.pipeline({"url": pg.owner["url"].replace(f":{pg.server.port}/", f":{proxy.port}/")}, log_based("t"))
        project.run()
        confirmed = pg.slots("confirmed_flush_lsn")
        pg.sql("INSERT INTO t SELECT generate_series(1, 300000)")
        proxy.cut_after(3_000_000)
        assert "nothing was lost" in project.error(status=1)
        proxy.cut_after(None)
        process = project.start("run")
        wait_until(lambda: proxy.passed > 3_000_000)
        process.kill()
        finish(process, -signal.SIGKILL)
    assert pg.slots("confirmed_flush_lsn") == confirmed
    project.pipeline(pg.owner, log_based("t"))
    project.run()
    assert project.query("SELECT count(*), count(DISTINCT id) FROM t") == [(300000, 300000)]


def test_a_slow_commit_outlasts_the_servers_patience_and_confirms_nothing_early(project, pg):
    pg.sql(f"{SETUP}; ALTER DATABASE {pg.name} SET wal_sender_timeout = '200ms'")
    project.pipeline(pg.owner, *TABLES)
    project.run()
    confirmed = pg.slots("confirmed_flush_lsn")
    pg.sql("DELETE FROM t WHERE id < 9")
    with stopped_run(project, 25, "--threads", "1") as process:
        time.sleep(1)
        assert pg.slots("confirmed_flush_lsn") == confirmed and pg.slots("active") == [(True,)]
    finish(process)
    check(project, pg)


def test_runs_at_once_take_turns(project, pg):
    pg.sql(SETUP)
    project.pipeline(pg.owner, *TABLES)
    with constant_writes(pg):
        for _ in range(4):
            for done in [finish(process, (0, 1)) for process in [project.start("run") for _ in range(2)]]:
                assert done.returncode == 0 or "gave up after" in done.stderr, done.stderr
    project.run()
    check(project, pg)


def test_a_run_does_not_release_what_anothers_first_copy_will_need(project, pg):
    pg.sql(SETUP)
    project.pipeline(pg.owner, *TABLES)
    project.run("--table", "t")
    with stopped_run(project, 12, "--table", "bag") as copying:
        assert pg.sql("SELECT count(*) FROM pg_publication_tables") == [(2,)] and not project.table("bag").exists()
        pg.sql("INSERT INTO bag VALUES (1)")
        project.run("--table", "t")
    finish(copying)
    assert project.run()["bag"]["rows_read"] == 1
    check(project, pg)


def test_a_backlog_in_parts_keeps_the_log_for_a_table_that_another_run_copies_meanwhile(project, pg):
    def write_backlog():
        for _ in range(4):  # Each fills a batch, and so is a part of its own.
            pg.sql("INSERT INTO t SELECT max(id) + generate_series(1, 5000) FROM t")

    pg.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0); CREATE TABLE late (id int PRIMARY KEY)")
    project.pipeline(pg.owner, log_based("t"), log_based("late"))
    project.env = {"TIDEGATE_SPOOL_BYTES": "1"}
    only_t = ("--table", "t", "--threads", "1")
    project.run(*only_t)
    write_backlog()
    counter = FileFault(project)
    project.run(*only_t, env=counter.env)
    commits = [number for number, call in enumerate(counter.calls(), 1) if "version-hint" in call]
    assert len(commits) >= 4

    write_backlog()
    # By its second commit it has released the log once, while `late` had no position.
    with stopped_run(project, commits[1], *only_t) as catching_up:
        project.run("--table", "late")
        pg.sql("INSERT INTO late VALUES (1)")
        pg.sql("DELETE FROM t WHERE id = 0")
    finish(catching_up)
    project.table().check(pg.rows("t"))
    assert not project.run()["late"]["whole"]
    project.table("late").check([(1,)])


def test_a_copy_says_whom_it_waits_for(project, pg):
    pg.sql(SETUP)
    project.pipeline(pg.owner, log_based("t"))
    writer = pg.session()
    writer.execute("BEGIN; DELETE FROM t WHERE id = 1")
    process = project.start("run")
    assert f"writing transaction (pid {writer.connection.info.backend_pid})" in process.stderr.readline()
    writer.execute("COMMIT")
    finish(process)
    project.table().check(pg.rows("t"))


def test_a_run_that_waits_for_one_table_holds_no_other(project, pg):
    pg.sql(f"{SETUP}; CREATE TABLE other (id int PRIMARY KEY); CREATE PUBLICATION theirs FOR ALL TABLES")
    project.pipeline(pg.owner | {"publication": "theirs"}, *TABLES)
    project.run()
    migration = pg.session()
    migration.execute("BEGIN; LOCK other")
    project.run()
    migration.execute("TRUNCATE bag")
    process = project.start("run")
    wait_until(lambda: pg.sql("SELECT FROM pg_locks WHERE NOT granted"))
    migration.execute("LOCK t NOWAIT; TRUNCATE t; COMMIT")
    finish(process)
    check(project, pg)


@contextlib.contextmanager
def following(project, *arguments):
    process = project.start("run", "shop", "--follow", "--interval", "100ms", *arguments)
    try:
        yield process
    finally:
        process.kill()


def catches_up(project, pg, name="t"):
    table = project.table(name)
    wait_until(lambda: table.exists() and multiset(table.rows()) == multiset(pg.rows(name)))


def test_follow_keeps_one_stream_and_stops_cleanly(project, pg):
    pg.sql(f"{SETUP}; CREATE TABLE small AS SELECT 1 AS n; CREATE TABLE events (id serial PRIMARY KEY)")
    project.pipeline(pg.owner, *TABLES, full("small"), incremental("events", "id"))
    with following(project, "--output", "json") as process:
        catches_up(project, pg, "small")
        wait_until(lambda: pg.slots("active") == [(True,)] and project.table("history").exists())
        pg.sql("DELETE FROM t WHERE id = 1; UPDATE small SET n = 2; INSERT INTO events DEFAULT VALUES")
        catches_up(project, pg)
        stream, quiet = pg.slots("active_pid"), project.table("bag").version()
        for i in range(2, 6):
            pg.sql("DELETE FROM t WHERE id = %s", i)
            catches_up(project, pg)
        assert (pg.slots("active_pid"), project.table("bag").version()) == (stream, quiet)

        # This writes 6 MB of WAL. A round may end within it, and quiet tables then hold back up to 1 MiB for a minute.
        pg.sql("CREATE TABLE busy AS SELECT generate_series(1, 100000)")
        ((lsn,),) = pg.sql("SELECT pg_current_wal_lsn()")
        wait_until(lambda: pg.slots(f"'{lsn}' - confirmed_flush_lsn < {1 << 20}") == [(True,)])
        with constant_writes(pg):
            time.sleep(1)
        pg.sql("INSERT INTO bag VALUES (99)")
        catches_up(project, pg, "bag")
        pg.sql("ALTER TABLE bag ADD m int DEFAULT 3")
        catches_up(project, pg, "bag")
        process.terminate()
        done = finish(process)
    runs = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(runs) > 6 and "error" not in done.stderr
    check(project, pg)
    project.table("events").check([(1,)])
    project.table("small").check([(1,)])
    assert len(project.json("logs", "shop", "--last", "1000")) == len(runs)
    project.tidegate("status", "--max-age", "1m")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=["shutdown", "crash"])
def test_follow_comes_through_a_restart_of_the_server(project, how):
    with Server() as server:
        pg = Postgres.create(server, "shop")
        pg.sql(SETUP)
        project.pipeline(pg.owner, *TABLES)
        project.run()
        rng = random.Random(3)
        with following(project) as process:
            # What follows is then past the first round, whose failure would end the process.
            pg.sql("DELETE FROM t WHERE id = (SELECT min(id) FROM t)")
            catches_up(project, pg)
            for _ in range(2):
                session = pg.session()
                for _ in range(200):
                    random_transaction(session, rng)
                catches_up(project, pg)
                pg.sql("INSERT INTO bag SELECT generate_series(1, 50000)")
                server.stop(how)
                time.sleep(0.3)
                server.start()
                pg.reconnect()
            pg.sql("DELETE FROM t WHERE id < 100")
            catches_up(project, pg)
            process.send_signal(signal.SIGINT)
            done = finish(process)
        assert "following again" in done.stderr and "copied again" not in done.stderr and "shop.t" in done.stdout
        project.run()
        check(project, pg)


def test_follow_never_stands_in_for_a_synchronous_standby(project):
    with Server(synchronous_standby_names="*", synchronous_commit="local") as server:
        pg = Postgres.create(server, "shop")
        pg.sql(SETUP)
        project.pipeline(pg.owner, log_based("t"))
        project.run()
        with following(project):
            session = pg.session()
            session.execute("SET synchronous_commit = on")
            commit = threading.Thread(target=session.execute, args=("DELETE FROM t WHERE id = 1",))
            commit.start()
            wait_until(lambda: len(project.table().rows()) == 199)
            ((lsn,),) = pg.sql("SELECT pg_current_wal_lsn()")
            pg.sql("INSERT INTO t VALUES (1000)")
            wait_until(lambda: len(project.table().rows()) == 200 and pg.slots(f"confirmed_flush_lsn >= '{lsn}'")[0][0])
            waiting = pg.sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
            commit.join()
        assert waiting == [(True,)]


def test_follow_lets_go_of_its_stream_for_a_long_interval(project, pg):
    pg.sql(SETUP)
    project.pipeline(pg.owner, log_based("t"))
    project.run()
    pg.sql("DELETE FROM t")
    process = project.start("run", "--follow", "--interval", "10m")
    assert "200 deleted" in process.stdout.readline() and pg.slots("active") == [(False,)]
    process.terminate()
    finish(process)


def test_follow_goes_on_with_the_pipelines_that_can(project, pg):
    pg.sql(SETUP)
    project.pipeline(pg.owner, log_based("t"))
    project.pipeline(pg.owner, log_based("missing"), name="broken")
    process = project.start("run", "--follow", "--interval", "100ms")
    for i in (1, 2):
        pg.sql("DELETE FROM t WHERE id = %s", i)
        catches_up(project, pg)
    process.terminate()
    assert finish(process).stderr.count("does not exist in the source") == 1


def test_follow_ends_when_only_a_person_can_help(project, pg):
    pg.sql(SETUP)
    project.pipeline(pg.owner, log_based("t"))
    project.run()
    pg.slots("pg_drop_replication_slot(slot_name)")
    assert "is gone" in project.error("run", "--follow", status=1)
    assert "--interval cannot be" in project.error("run", "--follow", "--interval", "0s", status=2)
    project.pipeline({"url": pg.owner["url"].replace(pg.name, "nowhere")}, log_based("t"))
    assert "cannot connect" in project.error("run", "--follow", status=1)


def test_follow_keeps_the_log_for_a_table_that_another_run_has_copied(project, pg):
    pg.sql(f"{SETUP}; CREATE TABLE late (id int PRIMARY KEY)")
    project.pipeline(pg.owner, log_based("t"), log_based("late"))
    with following(project, "--table", "t"):
        catches_up(project, pg)
        pg.sql("DELETE FROM t WHERE id = 1")
        catches_up(project, pg)
        project.run("--table", "late")
        pg.sql("INSERT INTO late VALUES (1)")
        for i in range(2, 6):
            pg.sql("DELETE FROM t WHERE id = %s", i)
            catches_up(project, pg)
    wait_until(lambda: pg.slots("active") == [(False,)])
    project.run()
    project.table("late").check([(1,)])


def test_follow_ends_when_a_table_fails_to_reload(project, pg):
    pg.sql(SETUP)
    project.pipeline(pg.owner, log_based("t"), full("bag"))
    project.run()
    pg.sql("DROP TABLE bag")
    assert "does not exist in the source" in project.error("run", "shop", "--follow", "--full", status=1)
