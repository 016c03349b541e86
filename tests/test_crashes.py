"""Whatever stops a run, readers see a whole snapshot, and the next run ends equal to the source."""

import random
import shutil
import signal

import pytest
from support.databases import numbers, wait_until
from support.faults import CuttingProxy, FileFault, stopped_run
from support.project import finish, full, incremental, multiset

TABLES = ("t", "log", "small")
ARGUMENTS = {"first": (), "changes": (), "reload": ("--full",)}


class Scene:
    """A source that is ahead of its lake, and a way to put the lake back to that moment."""

    def __init__(self, project, pg, stage, source=None):
        self.project = project
        self.arguments = ARGUMENTS[stage]
        pg.sql(f"CREATE TABLE t (id int PRIMARY KEY, at bigint, v text); INSERT INTO t SELECT i, i FROM {numbers(300)}")
        pg.sql("CREATE TABLE log (at bigint); INSERT INTO log VALUES (1), (1)")
        pg.sql("CREATE TABLE small (v text); INSERT INTO small VALUES ('a')")
        project.pipeline(source or pg, incremental("t", "at"), incremental("log", "at"), full("small"))
        project.lake.mkdir()
        self.before = dict.fromkeys(TABLES)
        if stage != "first":
            project.run()
            pg.sql("UPDATE t SET at = 400, v = 'earlier' WHERE id % 7 = 0")
            project.run()
            self.before = {name: multiset(pg.rows(name)) for name in TABLES}
        pg.sql("UPDATE t SET at = 500, v = 'new' WHERE id % 5 = 0; INSERT INTO t VALUES (0, 500, 'added')")
        pg.sql("INSERT INTO log VALUES (1), (2); UPDATE small SET v = 'b'")
        self.after = {name: multiset(pg.rows(name)) for name in TABLES}
        self._saved = shutil.copytree(project.lake, project.folder / "saved")

    def rewind(self):
        shutil.rmtree(self.project.lake)
        shutil.copytree(self._saved, self.project.lake)

    def file_operations(self):
        counter = FileFault(self.project)
        self.project.run(*self.arguments, env=counter.env)
        assert len(counter.calls()) > 50
        return len(counter.calls())

    def visible(self):
        tables = {name: self.project.table(name) for name in TABLES}
        return {name: multiset(table.rows()) if table.exists() else None for name, table in tables.items()}

    def check_whole(self, point):
        for name, rows in self.visible().items():
            assert rows in (self.before[name], self.after[name]), f"{name} is torn after a fault at {point}"

    def check_recovery(self, point):
        self.check_whole(point)
        self.project.run()
        assert self.visible() == self.after, f"the run after a fault at {point} did not catch up"


def seeded(points, count, seed):
    return sorted(random.Random(seed).sample(points, min(count, len(points))))


@pytest.mark.parametrize("stage", ARGUMENTS)
@pytest.mark.parametrize(
    ("kind", "statuses", "points"),
    [("kill", (-signal.SIGKILL,), 200), ("interrupt", (130, 0), 20), ("full", (1,), 20), ("error", (1, 0), 20)],
)
def test_a_fault_at_any_file_operation_loses_nothing(project, pg, stage, kind, statuses, points):
    scene = Scene(project, pg, stage)
    seen = set()
    for point in seeded(range(1, scene.file_operations() - 2), points, f"{kind} {stage}"):
        scene.rewind()
        fault = FileFault(project, kind, point)
        done = project.tidegate("run", "shop", *scene.arguments, env=fault.env, status=statuses)
        seen.add(done.returncode)
        if done.returncode == 0:
            assert scene.visible() == scene.after, f"success was claimed after a fault at {point}"
        if done.returncode == 1:
            assert ("No space left on device" if kind == "full" else "Input/output error") in done.stderr
        scene.check_recovery(point)
    assert statuses[0] in seen


@pytest.mark.parametrize("stage", ARGUMENTS)
def test_a_connection_that_drops_at_any_byte_loses_nothing(project, pg, stage):
    with CuttingProxy(pg.server.port) as proxy:
        scene = Scene(project, pg, stage, {"url": pg.url.replace(f":{pg.server.port}/", f":{proxy.port}/")})
        proxy.cut_after(None)
        project.run(*scene.arguments, "--threads", "1")
        for point in seeded(range(proxy.passed - 100), 25, stage):
            scene.rewind()
            proxy.cut_after(point)
            done = project.tidegate("run", "shop", *scene.arguments, "--threads", "1", status=1)
            assert "Postgres" in done.stderr
            proxy.cut_after(None)
            scene.check_recovery(point)


@pytest.mark.parametrize("stage", ARGUMENTS)
def test_a_run_that_is_overtaken_at_any_point_by_another_doubles_nothing(project, pg, stage):
    scene = Scene(project, pg, stage)
    for point in seeded(range(1, scene.file_operations() - 2), 25, stage):
        scene.rewind()
        with stopped_run(project, point, *scene.arguments) as slow:
            scene.check_whole(point)
            project.run()
            assert scene.visible() == scene.after
        finish(slow)
        assert scene.visible() == scene.after, f"the slower run, stopped at {point}, spoiled the table"


def test_the_loser_of_a_race_does_not_bring_back_older_rows(project, pg):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, at bigint); INSERT INTO t VALUES (1, 1), (2, 1)")
    project.pipeline(pg, incremental("t", "at"))
    project.run()
    pg.sql("UPDATE t SET at = 2 WHERE id = 1")
    with stopped_run(project, 1) as slow:
        pg.sql("UPDATE t SET at = 3 WHERE id = 1")
        project.run()
        files = project.table().files("data/*")
    finish(slow)
    project.table().check([(1, 3), (2, 1)])
    assert len(project.table().files("data/*")) == len(files) - 1, "the loser left its file behind"


@pytest.fixture
def large(pg):
    """A table that is read in several tasks."""
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, at bigint, v text)")
    pg.sql("INSERT INTO t SELECT i, i, repeat(md5(i::text), 10) FROM generate_series(1, 60000) i")
    return pg


def test_a_kill_in_a_parallel_reload_leaves_the_old_table(project, large):
    project.pipeline(large, incremental("t", "at"))
    counter = FileFault(project)
    project.run("--threads", "4", env=counter.env)
    assert len(project.table().files("data/*")) == 4
    old = project.table().iceberg().current_snapshot()
    large.sql("DELETE FROM t WHERE id % 2 = 0")
    for point in seeded(range(1, sum("/data/" in call for call in counter.calls()) // 2), 8, 1):
        fault = FileFault(project, "kill", point)
        project.tidegate("run", "shop", "--full", "--threads", "4", env=fault.env, status=-signal.SIGKILL)
        assert project.table().iceberg().current_snapshot() == old
    assert project.table().arrow().num_rows == 60000
    project.run("--full")
    project.table().check(large.rows("t"))


def test_parallel_tasks_share_one_snapshot_while_rows_move(project, large):
    project.pipeline(large, incremental("t", "at"))
    before = large.rows("t")
    project.lake.mkdir()
    with stopped_run(project, 1, "--threads", "4") as run:
        large.sql("UPDATE t SET at = at + 100000, v = 'moved' WHERE id % 3 = 0")
    finish(run)
    project.table().check(before)
    assert project.run()["t"]["updated"] == 20000
    project.table().check(large.rows("t"))


def test_a_truncate_cannot_empty_a_load_under_way(project, large):
    project.pipeline(large, full("t"))
    project.lake.mkdir()
    with stopped_run(project, 1) as run, pytest.raises(Exception, match="lock timeout"):
        large.session().execute("SET lock_timeout = '100ms'; TRUNCATE t")
    finish(run)
    assert project.table().arrow().num_rows == 60000


def test_a_reader_that_would_queue_behind_an_alter_lets_go_and_plans_again(project, pg):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    pg.sql("CREATE VIEW v AS SELECT id FROM t WHERE (SELECT pg_advisory_xact_lock_shared(1)) IS NOT NULL")
    project.pipeline(pg, incremental("v", "id", primary_key="id"))
    gate = pg.session()
    gate.execute("SELECT pg_advisory_lock(1)")
    run = project.start("run", "shop")
    wait_until(lambda: pg.readers("wait_event = 'advisory'"))
    # The gate opens only once the statement after it is all but queued.
    gate.execute("BEGIN; SELECT pg_advisory_unlock(1); LOCK t; INSERT INTO t VALUES (2); COMMIT")
    finish(run)
    project.table("v").check([(1,), (2,)])


def test_a_reload_whose_session_is_ended_leaves_the_old_table_and_no_files(project, large):
    project.pipeline(large, full("t"))
    project.run()
    contents = project.contents()
    large.sql("UPDATE t SET v = 'new' WHERE id = 1")
    with stopped_run(project, 1, "--full") as run:
        for pid in large.readers("state = 'idle in transaction'"):
            large.sql("SELECT pg_terminate_backend(%s, 5000)", pid)
    assert "Postgres" in finish(run, 1).stderr
    assert project.contents() == contents


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_a_run_that_waits_for_the_server_and_its_query_too(project, pg, sent, status):
    pg.sql("CREATE VIEW t AS SELECT 1 AS id FROM pg_sleep(600)")
    project.pipeline(pg, full("t"))
    run = project.start("run", "shop")
    wait_until(lambda: pg.readers("wait_event = 'PgSleep'"))
    run.send_signal(sent)
    assert "interrupted" in finish(run, status).stderr
    wait_until(lambda: not pg.readers())
    assert project.json("logs", "shop")[0]["status"] == "interrupted"
    assert not project.table().files()
    assert "interrupted" in project.tidegate("status", status=3).stderr


def test_stopping_follow_in_a_round_that_has_committed_is_no_problem(project, pg):
    pg.sql("CREATE TABLE quick AS SELECT 1 AS id; CREATE VIEW slow AS SELECT 1 AS id FROM pg_sleep(600)")
    project.pipeline(pg, full("quick"), full("slow"))
    run = project.start("run", "shop", "--follow")
    wait_until(lambda: pg.readers("wait_event = 'PgSleep'") and project.table("quick").exists())
    run.terminate()
    finish(run)
    (record,) = project.json("logs", "shop")
    assert (record["status"], record["follow"]) == ("interrupted", True)
    project.tidegate("status")
    assert "shop.slow: stale" in project.tidegate("status", "--max-age", "1h", status=3).stderr


def test_everything_that_a_commit_names_is_synced_before_it(project, pg):
    scene = Scene(project, pg, "changes")
    old_files = project.table().files()
    counter = FileFault(project)
    project.run(*scene.arguments, "--table", "t", env=counter.env)
    calls = counter.calls()
    commit = next(i for i, call in enumerate(calls) if call.endswith(".metadata.json"))
    new_data = project.table().files("data/*") - old_files
    assert len(new_data) == 3, "one data file, and a delete file for each older one"
    for path in new_data:
        assert calls[calls.index(f"fsync {path}") + 1 : commit].count(f"fsync {path.parent}") >= 1
    for i, call in enumerate(calls):
        if call.startswith("rename"):
            assert calls[i - 1].startswith("fsync") and calls[i + 1] == f"fsync {call.split()[1].rpartition('/')[0]}"


def test_a_folder_whose_maker_was_killed_before_it_synced_the_name_is_synced_by_the_next_run(project, shop):
    folder = project.table().folder
    folder.mkdir(parents=True)
    counter = FileFault(project)
    project.run(env=counter.env)
    calls = counter.calls()
    first_inside = next(i for i, call in enumerate(calls) if f" {folder}/" in call)
    assert f"fsync {folder.parent}" in calls[:first_inside]
    project.table().check(shop.rows("t"))
