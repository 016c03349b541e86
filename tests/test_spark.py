"""`run --executor spark`, on a master and two workers. Spark takes seconds to start, so each run does a lot."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from pyiceberg.manifest import DataFileContent
from support.apis import Api, document
from support.databases import PASSWORD, wait_until
from support.files import Inbox, jsonl, parquet
from support.http_proxy import HttpProxy
from support.models import Model, values
from support.package import archive
from support.project import PROGRAM, BucketTable, IcebergTable, Project, finish, full, incremental, log_based, multiset
from support.spark import Cluster, command_line, descendants

pytestmark = pytest.mark.xdist_group("spark")

ON_SPARK = ("--executor", "spark")
TOKEN = "an-api-t0ken"
ORDERS = """
    CREATE TABLE t (id int PRIMARY KEY, n bigint, day date, amount numeric(9, 2), tags text[], u uuid, v text)
        WITH (fillfactor = 10, autovacuum_enabled = off);
    INSERT INTO t SELECT i, i, date '2026-01-01' + i % 5, i / 7.0, ARRAY['a', NULL], md5(i::text)::uuid,
        repeat('x', 300) FROM generate_series(1, 6000) i"""


@pytest.fixture(scope="module")
def running():
    with Cluster() as started:
        yield started


@pytest.fixture
def cluster(running):
    running.configure()
    running.fill_up()
    return running


@pytest.fixture
def s3(s3_server, project, cluster):
    made = s3_server.new_bucket()
    project.write("tidegate.yaml", f"lake: {made.uri}/spark")
    project.env = made.env() | cluster.env()
    return made


@pytest.fixture
def orders(pg, project):
    """Enough pages for several ranges."""
    pg.sql(ORDERS)
    project.pipeline(pg, incremental("t", "n"))
    return pg


def wrap(project, cluster, code, **settings):
    """Has the workers start this Python, in which `run()` does the task, in place of the program."""
    path = project.folder / "wrapper"
    path.write_text(f"""#!{sys.executable}
import glob, os, subprocess, sys
lines = b"".join(sys.stdin.buffer.readline() for _ in range(3))
def run():
    child = subprocess.Popen([{str(PROGRAM)!r}, "task"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    child.stdin.write(lines)
    child.stdin.flush()
    return child.stdout.read().decode(), child.wait()
{code}
output, status = run()
print(output)
sys.exit(status)
""")
    path.chmod(0o755)
    cluster.configure(tidegate_program=str(path), **settings)


def jobs_of(cluster, stderr):
    """The titles of an application's jobs, each with its count of tasks."""
    application = stderr.partition("Spark application ")[2].split()[0]
    logs = [path for path in (cluster.folder / "events").rglob(f"events*{application}*")]
    events = [json.loads(line) for path in logs for line in path.read_text().splitlines()]
    starts = [event for event in events if event["Event"] == "SparkListenerJobStart"]
    return [
        (job["Properties"].get("spark.job.description"), job["Stage Infos"][0]["Number of Tasks"]) for job in starts
    ]


class Everything:
    """A pipeline of each kind and some models, in a project for Spark and in one for this machine."""

    def __init__(self, project, s3, pg, lite, api):
        self.s3, self.pg, self.api = s3, pg, api
        self.spark, self.local = project, Project(project.folder.with_name("local"))
        self.local.env = s3.env()
        self.local.write("tidegate.yaml", f"lake: {s3.uri}/local")
        pg.sql("CREATE TABLE small (id int PRIMARY KEY, v text); INSERT INTO small VALUES (1, 'a'), (2, 'b')")
        lite.sql("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)")
        s3.put("in/a.csv", "id;price\n1;1,50\n2;2,25\n".encode("utf-16"))
        s3.put("in/b.jsonl", jsonl({"id": 2, "more": {"x": [1]}}, {"id": 3}).encode())
        s3.put("in/c.parquet", parquet({"ID": [4]}))
        api.answer = self.answer
        for one in (self.spark, self.local):
            self.define(one, lite)

    def define(self, project, lite):
        by_day = incremental("t", "n", rename="by_day", partition_by=["day", "bucket(2, u)"], deletes="rewrite")
        history = full("small", rename="history", write_mode="append")
        project.pipeline(self.pg, incremental("t", "n"), by_day, history, full("small"))
        project.pipeline(self.pg, incremental("t", "n"), name="plain", target={"format": "parquet"})
        project.pipeline(self.pg.owner, log_based("small"), name="logged")
        project.pipeline(lite, full("t"), name="lite")
        files = [{"name": "t", "path": "*"}, {"name": "keyed", "path": "*", "primary_key": "id"}]
        project.pipeline({"url": f"{self.s3.uri}/in"}, *files, name="files")
        events = {"name": "t", "path": "/events", "params": {"from": "${window_start}", "key": "${TOKEN}"}}
        events |= {"replication_method": "window", "replication_key": "at", "start": "2026-03-01", "slice": "1d"}
        project.pipeline({"url": self.api.url}, events | {"pagination": {"type": "page", "param": "p"}}, name="api")
        project.write(".env", f"TOKEN={TOKEN}")
        daily = "SELECT day, any_value(u ORDER BY id) AS u, sum(amount) AS total FROM shop.t GROUP BY day"
        Model(project, "daily").define(daily, partitions={"table": "shop.t", "by": {"day": "day"}})
        hooked = {"partitions": {"sql": "SELECT 1 AS n"}, "pre_exec": "SET VARIABLE n = 1"}
        Model(project, "hooked").define("SELECT getvariable('n') AS n", **hooked)
        read = "SELECT count(*) AS n, '${TOKEN}'[:2] AS mark FROM read_blob('{{ .partition.uri }}')"
        Model(project, "sizes").over_files(read, f"{self.s3.uri}/in/*")

    def answer(self, request):
        assert request.query["key"] == TOKEN
        at = request.query["from"]
        page = int(request.query["p"])
        return document([{"at": at, "page": page, "value": 1.5 if "03T" in at else 1}] if page < 3 else [])

    def run(self, session, status=0):
        """Both find the same, and say the same. Gives Spark's jobs."""
        arguments = ("run", "--session", session, "--output", "json")
        ours = self.spark.tidegate(*arguments, *ON_SPARK, status=status)
        theirs = self.local.tidegate(*arguments, status=status)
        assert self.told(ours) == self.told(theirs), ours.stderr
        tables = {
            key.split("/metadata/")[0].removeprefix("local/") for key in self.s3.keys("local/") if "/metadata/" in key
        }
        assert len(tables) == 13
        for path in tables:
            assert self.rows(f"spark/{path}") == self.rows(f"local/{path}"), path
        assert self.s3.keys("spark/.tidegate/handover") == []
        assert "lite: it runs on this machine" in ours.stderr
        return ours.stderr

    def told(self, done):
        report = json.loads(done.stdout.replace('"it runs on this machine, since its hooks must not run twice"', ""))
        fields = ("name", "status", "inserted", "updated", "deleted", "changed", "warnings", "error", "partitions")
        return [
            [table.get(name) for name in fields]
            for run in report["pipelines"] + report["models"]
            for table in run["tables"]
        ]

    def rows(self, path):
        table = BucketTable(self.s3, path)
        rows = table.arrow()
        rows = rows.drop_columns([name for name in rows.column_names if name == "_tg_loaded_at"])
        return table.types(), multiset(rows.to_pylist())


def test_every_kind_of_table_equals_the_local_executors_and_no_secret_is_left(project, cluster, s3, orders, lite):
    with Api() as api:
        both = Everything(project, s3, orders, lite, api)
        jobs = dict(jobs_of(cluster, both.run("2026-03-04")))
        assert jobs["shop.t"] > 1 and jobs["fetching /events"] == 3 and jobs["daily"] > 1
        assert {"logged.small", "files.keyed", "looking at the files of t", "sizes"} <= set(
            jobs
        ) and "hooked" not in jobs
        BucketTable(s3, "spark/shop/t").check(orders.rows("t"))

        orders.sql("""UPDATE t SET n = n + 10000, day = day + 1 WHERE day = '2026-01-01' OR id = 7;
                      UPDATE small SET v = 'c' WHERE id = 1; DELETE FROM small WHERE id = 2""")
        s3.put("in/a.csv", b"id,price\n1,9.75\n")
        s3.put("in/d.csv", b"id\n1,2\n")
        both.run("2026-03-05", status=1)
        BucketTable(s3, "spark/shop/by_day").check(orders.rows("t"))
        assert len(BucketTable(s3, "spark/models/daily").rows()) == 4

    logs = b"".join(path.read_bytes() for path in cluster.folder.rglob("*") if path.is_file())
    assert b"Executor" in logs and not [one for one in (PASSWORD, TOKEN, *s3.secrets) if one.encode() in logs]


class Changing:
    """An API and models whose columns change from one slice or partition to the next."""

    TABLES = (("t", "shop"), ("keyed", "shop"), ("grown", "models"), ("merged", "models"))

    def __init__(self, project, api):
        self.project = project
        table = {"params": {"from": "${window_start}"}, "replication_key": "day", "start": "2026-03-01", "slice": "1d"}
        table |= {"replication_method": "window"}
        project.pipeline({"url": api.url}, table | {"name": "t"}, table | {"name": "keyed", "primary_key": "id"})
        # 2 and 4 are converted, 3 does not fit and so adds no column, and 5 adds that one with another type.
        grown = """SELECT * FROM query(['SELECT 1::BIGINT AS a', 'SELECT 2::INT AS a', 'SELECT 3.5 AS a, 1 AS b',
            'SELECT 4::INT AS A', 'SELECT 5::BIGINT AS a, uuid ''00000000-0000-0000-0000-000000000005'' AS b']
            [{{ .partition.n }}])"""
        grown_output = {"on_schema_change": "append_new_columns"}
        Model(project, "grown").define(grown, partitions=values("n", *range(1, 6)), output=grown_output)
        merged = "SELECT {{ .partition.n }} % 35 AS id, {{ .partition.n }} AS n"
        merged_output = {"incremental_strategy": "merge", "unique_key": ["id"]}
        Model(project, "merged").define(merged, partitions=values("n", *range(40)), output=merged_output)

    @staticmethod
    def answer(request):
        """A day's record and the next day's."""
        first = int(request.query["from"][8:10])
        said = {1: None, 2: "2026-01-01T01:00:00+01:00", 3: "2026-01-01T02:00:00+01:00", 4: "word"}
        return [
            {"id": day % 3, "day": f"2026-03-0{day}", "n": day if day < 3 else day + 0.5, "said": said.get(day)}
            for day in (first, first + 1)
        ]

    def run(self, *arguments):
        report = self.project.json("run", "--session", "2026-03-06", *arguments, status=1)
        told = [table for run in report["pipelines"] + report["models"] for table in run["tables"]]
        fields = ("name", "status", "rows_read", "inserted", "deleted", "warnings", "error", "partitions", "bookmark")
        tables = [self.project.table(*name) for name in self.TABLES]
        return [[one.get(name) for name in fields] for one in told], [
            (one.types(), multiset(one.rows())) for one in tables
        ]


def test_no_row_of_an_api_or_a_model_passes_the_driver(project, cluster):
    """The handover is there only while a task runs. Each runs twice, and notes the files that it has added."""
    handover, hidden, made = project.lake / ".tidegate/handover", project.folder / "hidden", project.folder / "made"
    hidden.mkdir()
    code = f"""
files = lambda: set(glob.glob('{project.lake}/*/*/data/*'))
before = files()
os.renames('{hidden}', '{handover}')
run(); done = run(); run = lambda: done
os.rename('{handover}', '{hidden}')
print(*(files() - before), file=open('{made}', 'a'))"""
    wrap(project, cluster, code, cores_max="1")
    project.env = cluster.env()
    with Api() as api:
        api.answer = Changing.answer
        ours, theirs = Changing(project, api), Changing(Project(project.folder.with_name("local")), api)
        for arguments in [(), ("--full", "--all")]:
            assert ours.run(*arguments, *ON_SPARK) == theirs.run(*arguments)
    # Only now, since the driver has given the stored rows of the first run their wider types.
    live = [file for name in Changing.TABLES for file in project.table(*name).live_files()]
    data = {file.file_path.removeprefix("file://") for file in live if file.content == DataFileContent.DATA}
    assert data and data <= set(made.read_text().split())
    assert [len(project.table(*name).rows()) for name in Changing.TABLES] == [5, 3, 4, 35]


def counting(project):
    """Code for `wrap`, after which `number` says which attempt at any task this is, from 1."""
    return f"""
with open('{project.folder}/count', 'a') as count:
    number = count.tell() + count.write('.')"""


def test_a_worker_that_cannot_find_rows_to_convert_is_not_taken_to_have_found_bad_ones(project, cluster):
    """The second partition would fail, and its retry take the third's place."""
    handover = project.lake / ".tidegate/handover"
    code = f"""{counting(project)}
if number == 2:
    os.rename('{handover}', '{handover}2'); done = run(); run = lambda: done; os.rename('{handover}2', '{handover}')"""
    wrap(project, cluster, code)
    model = Model(project)
    sql = "SELECT 1 AS id, {{ .partition.n }}::{{ if eq .partition.n 2 }}INT{{ else }}BIGINT{{ end }} AS n"
    model.define(sql, partitions=values("n", 1, 2, 3), partitions_concurrency=1, output={"unique_key": ["id"]})
    model.run(*ON_SPARK, env=cluster.env())
    model.check((1, 3))
    assert (project.folder / "count").stat().st_size == 4


def test_a_models_timeout_ends_the_wait_for_a_cluster_that_does_not_write(project, cluster):
    wrap(project, cluster, f"{counting(project)}\nif number > 1: sys.stdin.read()")
    model = Model(project)
    model.define("SELECT 1 AS id", partitions=values("n", 1), timeout="10s")
    assert "after its timeout" in model.fail(*ON_SPARK, env=cluster.env())
    assert not list(project.lake.glob(".tidegate/handover/*"))


def test_it_survives_a_worker_that_dies_in_a_task_and_tasks_that_run_twice(project, cluster, s3, orders):
    wrap(project, cluster, "run()")
    reached, go_on = threading.Event(), threading.Event()

    def hold_files(request, forward):
        answer = forward()
        if request.method == "PUT" and "/data/" in request.path:
            reached.set()
            go_on.wait(60)
        return answer

    with HttpProxy(s3.port) as proxy:
        proxy.hook = hold_files
        driver = project.start("run", "shop", *ON_SPARK, env=s3.env(proxy.port))
        assert reached.wait(120)
        seen = [pid for root in (driver, *cluster.workers) for pid in descendants(root.pid)]
        words = " ".join(word for pid in seen for word in command_line(pid))
        assert "SparkSubmit" in words and PASSWORD not in words and s3.secrets[0] not in words
        orders.sql("CREATE TABLE before AS TABLE t; UPDATE t SET v = 'after the snapshot', n = n + 10000")
        cluster.kill(next(worker for worker in cluster.workers if cluster.tasks_of(worker)))
        go_on.set()
        finish(driver)
    table = BucketTable(s3, "spark/shop/t")
    table.check(orders.rows("before"))
    assert len(s3.keys("spark/shop/t/data/")) > 2 * len(table.live_files())
    project.run()
    table.check(orders.rows("t"))


def test_a_shipped_archive_loads_a_catalogs_table_and_goes_on_after_a_bad_value(project, cluster, rest, orders):
    cluster.configure(archives=f"{archive()}#tidegate", task_maxFailures="2", cores_max="1")
    project.env = rest.bucket.env() | cluster.env()
    project.write(
        "tidegate.yaml", json.dumps({"lake": rest.bucket.uri, "catalog": {"uri": rest.uri, "namespace": "sp"}})
    )
    project.pipeline(orders, incremental("t", "id", columns={"n": {"type": "int"}}))
    orders.sql("""INSERT INTO t SELECT i, 1, NULL, 1, NULL, NULL, repeat('x', 340) FROM generate_series(6001, 30000) i;
                  INSERT INTO t VALUES (0, 2 ^ 40, NULL, 1, NULL, NULL, repeat('x', 340))""")
    driver = project.start("run", "shop", *ON_SPARK, "--threads", "1")
    programs = set()
    while driver.poll() is None and not programs:
        programs = {word for one in cluster.workers for pid in cluster.tasks_of(one) for word in command_line(pid)[:1]}
    error = finish(driver, 1).stderr
    assert Path(programs.pop()).is_relative_to(cluster.folder)
    assert 'column "n"' in error and "is out of range" in error and "Traceback" not in error
    table = IcebergTable(lambda: rest.client().load_table("sp.t"))
    assert table.rows() == []

    cluster.configure()
    orders.sql("DELETE FROM t WHERE id % 1000 = 0")
    assert "that an earlier run finished" in project.run(*ON_SPARK)["t"]["reading"]
    table.check(orders.rows("t"))


def test_a_worker_that_has_another_disk_writes_nothing(project, cluster, orders):
    wrap(project, cluster, f"for path in glob.glob('{project.lake}/shop/t/metadata/*'): os.remove(path)")
    error = project.error("run", "shop", *ON_SPARK, env=cluster.env(), status=2)
    assert "a worker does not see the driver's" in error and project.table().files() == set()


def test_a_file_that_only_a_worker_cannot_read_is_not_passed_over(project, cluster):
    inbox = Inbox(project)
    inbox.put({"a.csv": "id\n1\n", "b.csv": "id\n2\n"})
    aside = f"os.rename('{inbox.folder}', '{inbox.folder}2'); os.mkdir('{inbox.folder}')"
    wrap(project, cluster, f"{aside}; done = run(); os.rename('{inbox.folder}2', '{inbox.folder}'); run = lambda: done")
    error = project.error("run", "shop", *ON_SPARK, env=cluster.env(), status=2)
    assert "a worker fails on a file that is sound" in error and not inbox.table.exists()


def test_a_signal_ends_the_application_and_its_tasks(project, cluster, s3, orders):
    reached, go_on = threading.Event(), threading.Event()

    def hold_files(request, forward):
        if "/data/" in request.path:
            reached.set()
            go_on.wait(60)
        return forward()

    with HttpProxy(s3.port) as proxy:
        proxy.hook = hold_files
        driver = project.start("run", "shop", *ON_SPARK, env=s3.env(proxy.port))
        assert reached.wait(120)
        started = descendants(driver.pid) + [pid for one in cluster.workers for pid in cluster.tasks_of(one)]
        driver.send_signal(signal.SIGTERM)
        finish(driver, 143)
        wait_until(lambda: not any(map(command_line, started)) and not cluster.state()["activeapps"])
        go_on.set()
    assert not BucketTable(s3, "spark/shop/t").exists()


def test_a_spark_that_does_not_start_is_explained(project, cluster, orders):
    error = project.error("run", "shop", *ON_SPARK, env={"SPARK_HOME": "", "PATH": "/nowhere"}, status=1)
    assert 'no program "spark-submit"' in error and "SPARK_HOME" in error
    cluster.configure(master="nonsense")
    assert "Master must" in project.error("run", "shop", *ON_SPARK, env=cluster.env(), status=1)
    assert project.run(*ON_SPARK, "--dry-run", env={"PATH": "/nowhere"})["t"]["status"] == "success"
    assert "only Spark starts a task" in project.tidegate("task", stdin=subprocess.DEVNULL, status=1).stdout
