"""What the API of `serve` tells and does."""

import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from support.databases import PASSWORD, wait_until
from support.models import Model, csv, values
from support.project import Project, full, incremental, log_based
from support.schedules import GATE, MARK, Flow, at, put, running
from support.web import description, serving

WATCHED = {"TIDEGATE_WATCHED": "1"}


def test_health_follows_runs_of_the_command_line(project, shop, site):
    Model(project).define("SELECT count(*) AS n FROM shop.t", incremental=False)
    Flow(project).write({"+one": {"echo>": "hello"}})
    wait_until(lambda: site.health() == {"shop": "new", "m": "new", "flow": "new"})
    project.tidegate("run")
    Flow(project).run()
    assert site.health() == {"shop": "healthy", "m": "healthy", "flow": "healthy"}
    assert site.assets()["m"]["inputs"] == ["shop.t"]
    assert site.assets()["shop"]["tables"] == [{"name": "t", "title": "shop.t", "total_rows": 3, "failed": False}]

    shop.sql("INSERT INTO t VALUES (4, 'd')")
    project.run()
    assert (site.health()["m"], site.assets()["m"]["reason"]) == ("stale", "shop.t has changed since it last ran")
    shop.sql("DROP TABLE t")
    project.run(status=2)
    assert site.health()["shop"] == "failed"
    assert [run["status"] for run in site.assets()["shop"]["recent_runs"]] == ["failure", "success", "success"]


def test_what_has_not_run_for_long_is_stale(project, shop):
    project.run(env=at("2026-04-01T00:00:00"))
    with serving(project, env=at("2026-04-03T00:00:00")) as site:
        assert site.health() == {"shop": "stale"}
    with serving(project, "--max-age=3d", env=at("2026-04-03T00:00:00")) as site:
        assert site.health() == {"shop": "healthy"}


def test_a_model_is_healthy_only_once_all_of_it_is_up_to_date(project, shop):
    model = Model(project)
    model.define("SELECT id FROM shop.t", partitions={"table": "shop.t", "by": {"n": "id"}})
    project.tidegate("run")
    shop.sql("INSERT INTO t VALUES (4, 'd'), (5, 'e')")
    project.run()
    with serving(project) as site:
        before = site.assets()["m"]["last_success_at"]
        site.do("/models/m/run", partitions=[model.partitions(by="n")[4]["key"]])
        found = site.assets()["m"]
        assert (found["reason"], found["last_success_at"]) == ("its last run left 1 partition due", before)
        site.do("/models/m/run")
        assert site.health()["m"] == "healthy"
        (project.folder / "pipelines/shop.yaml").unlink()
        wait_until(lambda: site.assets()["m"]["reason"] == "it reads shop.t, which the project no longer has")
        model.define("SELECT 1 AS id")
        wait_until(lambda: site.assets()["m"]["reason"] == "its definition has changed since it last ran")
        assert site.get("/models/m")["definition"]["forces_rebuild"]


def test_models_of_the_session_or_of_other_models_are_not_taken_for_changed(project):
    Model(project, "a").define("SELECT '${session_date}' AS day", incremental=False)
    Model(project, "b").define("FROM a")
    project.tidegate("run", "--session=2026-04-01")
    with serving(project) as site:
        assert site.health() == {"a": "healthy", "b": "healthy"}


def test_an_older_window_brings_nothing_up_to_date(project, lite):
    lite.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, at timestamptz)")
    project.pipeline(lite, {"name": "t", "replication_method": "window", "replication_key": "at", "allow_empty": True})
    project.run("--session=2026-04-05", env=at("2026-04-05T01:00:00"))
    with serving(project, env=at("2026-04-20T00:00:00")) as site:
        site.do("/pipelines/shop/backfill", **{"from": "2026-04-02", "to": "2026-04-02", "rerun": True})
        assert site.health() == {"shop": "stale"}
        site.do("/pipelines/shop/run")
        assert site.health() == {"shop": "healthy"}


def test_a_silent_source_is_not_waited_for_and_serve_still_exits_0(project):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        project.pipeline({"url": f"postgres://reader@127.0.0.1:{silent.getsockname()[1]}/shop"}, log_based("t"))
        with serving(project) as site:
            assert site.metrics()["tidegate_log_reachable", "pipeline", "shop"] == 0
            assert "has not answered yet" in site.get("/pipelines/shop")["warnings"][0]


def test_a_broken_file_fails_alone(project, shop):
    put(project, "pipelines/bad.yaml", "source: [")
    put(project, "models/worse.yaml", "sqll: SELECT 1")
    put(project, "workflows/worst.dig", "+a:\n  nothing>: 1")
    with serving(project) as site:
        assert site.health() == {"shop": "new", "bad": "failed", "worse": "failed", "worst": "failed"}
        for path in ("/pipelines/bad", "/models/worse", "/workflows/worst"):
            assert site.get(path)["status"]["problems"]
            site.post(f"{path}/run", 400)
        site.do("/pipelines/shop/run")


def test_a_pipeline_is_run_reloaded_verified_and_repaired(project, shop, site):
    site.do("/pipelines/shop/run")
    shop.sql("INSERT INTO t VALUES (4, 'd'); UPDATE t SET name = 'unseen' WHERE id = 1")
    site.do("/pipelines/shop/run")
    found = site.get("/pipelines/shop")
    (table,) = found["status"]["tables"]
    assert (table["method"], table["total_rows"], table["last_result"]["inserted"]) == ("incremental", 4, 1)
    assert [(run["rows"], run["whole"]) for run in found["runs"]] == [(1, False), (3, True)]
    assert found["runs"][0]["saving"]["full_load"]["rows_read"] == 3
    assert table["bookmark"] == project.json("status", "shop")["pipelines"][0]["tables"][0]["bookmark"]

    (verdict,) = site.do("/pipelines/shop/verify", "problem")["result"]["pipelines"][0]["tables"]
    assert (verdict["status"], verdict["different"]) == ("different", 1)
    site.do("/pipelines/shop/verify", repair=True)
    project.table().check(shop.rows("t"))
    shop.sql("DELETE FROM t WHERE id = 2")
    site.do("/pipelines/shop/run", tables=["t"], full=True)
    project.table().check(shop.rows("t"))


def test_partitions_are_marked_searched_sorted_and_paged(project):
    model = Model(project)
    model.over_files("SELECT id::INT AS id FROM read_csv('{{ .partition.uri }}')")
    model.run(files={"in/1.csv": csv(1), "in/2.csv": csv(2, 3), "in/3.csv": csv(4), "in/10.csv": csv("x")}, status=1)
    model.put({"in/1.csv": csv(1, 5, 6), "in/3.csv": None, "in/9.csv": csv(9)})
    before = project.contents()
    with serving(project) as site:

        def labels(query):
            return [one["label"][3:-4] for one in site.get(f"/models/m/partitions?{query}")["partitions"]]

        found = site.get("/models/m/partitions")
        states = {one["label"][3:-4]: one["state"] for one in found["partitions"]}
        assert states == {"1": "modified", "2": "done", "3": "vanished", "9": "new", "10": "errored"}
        assert found["counts"] == dict.fromkeys(states.values(), 1)
        assert labels("sort=data") == ["1", "2", "3", "9", "10"]
        assert labels("sort=data&direction=desc&offset=1&limit=2") == ["9", "3"]
        assert labels("sort=rows&direction=desc&limit=1") == ["2"]
        assert labels("state=new") == labels("search=9.CSV") == ["9"]
        assert labels("search=could+not+convert") == ["10"]
        assert labels("search=nowhere") == labels("offset=5") == []
        cell = found["strip"][1]
        assert labels(f"from={cell['from']}&to={cell['to']}") == [cell["first"][3:-4]]
        assert project.contents() == before

        model.put({"in/10.csv": csv(10)})
        site.do("/models/m/run", errored=True)
        assert model.ids() == [1, 2, 3, 4, 10]


def test_the_strip_sums_up_many_partitions(project):
    Model(project).define("SELECT {{ .partition.n }} AS n", partitions={"sql": "SELECT range AS n FROM range(5000)"})
    with serving(project) as site:
        found = site.get("/models/m/partitions")
        assert (found["total"], len(found["strip"]), len(found["partitions"])) == (5000, 240, 50)
        assert sum(cell["counts"]["new"] for cell in found["strip"]) == 5000


def test_a_failed_session_is_retried_and_a_range_backfilled(project):
    flow = Flow(project).write(
        {"schedule": {"daily>": "00:00:00"}, "+a": {"sh>": f"{MARK}; echo said"}, "+b": {"sh>": "test -e mended"}}
    )
    with serving(project) as site:
        site.do("/workflows/flow/run", "failure", session="2026-04-01")
        (session,) = site.get("/workflows/flow")["sessions"]
        assert [step["status"] for step in session["steps"]] == ["success", "failure"]
        assert "said" in site.get(f"/workflows/flow/sessions/{quote(session['session_time'])}")["steps"][0]["log"]
        flow.touch("mended")
        site.do("/workflows/flow/run", session=session["session_time"])
        site.do("/workflows/flow/backfill", **{"from": "2026-04-01", "to": "2026-04-03"})
        assert [mark[:10] for mark in flow.marks()] == ["2026-04-01", "2026-04-02", "2026-04-03"]
        site.get("/workflows/flow/sessions/2026-03-01", 404)


def test_twenty_requests_start_one_run(project):
    flow = Flow(project).write({"+a": {"sh>": f"{MARK}; {GATE}"}})
    flow.touch("closed")
    with serving(project) as site, ThreadPoolExecutor(20) as pool:
        jobs = list(pool.map(lambda _: site.post("/workflows/flow/run", (200, 202)), range(20)))
        assert len({job["id"] for job in jobs}) == 1
        flow.remove("closed")
        assert site.finish(jobs[0])["state"] == "success"
    assert len(flow.marks()) == 1


def test_jobs_of_one_asset_take_turns_and_are_cancelled_together(project):
    flow = Flow(project).write({"+a": {"sh>": f"{MARK}; {GATE}"}})
    flow.touch("closed")
    with serving(project) as site:
        jobs = [site.post("/workflows/flow/run", session=f"2026-04-0{day}") for day in (1, 2)]
        wait_until(flow.marks)
        assert [job["state"] for job in site.get("/activity")["jobs"]] == ["queued", "running"]
        assert site.post("/workflows/flow/cancel", 200) == {"cancelled": True}
        assert [site.finish(job)["state"] for job in jobs] == ["cancelled", "cancelled"]
        assert site.post("/workflows/flow/cancel", 200) == {"cancelled": False}
    assert len(flow.marks()) == 1


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_a_run_elsewhere_is_seen_and_cancelled_through_the_bucket(project, bucket, tmp_path):
    other = Project(tmp_path / "other")
    other.env = project.env
    other.write("tidegate.yaml", f"lake: {bucket.uri}")
    for each in (project, other):
        Flow(each).write({"+a": {"sh>": GATE}}).touch("closed")
    with serving(project) as site, running(other, "run", "flow", "--session=2026-04-01") as run:
        wait_until(lambda: site.get("/activity?fresh=true")["running"] == ["flow"])
        assert site.get("/activity")["runs"][0]["process"]["pid"] == run.process.pid
        assert site.post("/workflows/flow/cancel", 200) == {"cancelled": True}
        assert run.process.wait(60) != 0
        assert site.get("/activity?fresh=true")["running"] == []
        assert site.get("/workflows/flow?fresh=true")["sessions"][0]["error"]["message"] == "it was cancelled"
    assert not bucket.keys(".tidegate/running")


def test_a_cancelled_session_is_not_started_again_by_its_schedule(project):
    flow = Flow(project).schedule({"daily>": "07:00:00"}, f"{MARK}; {GATE}")
    flow.touch("closed")
    morning = at("2026-04-01T08:00:00")
    with serving(project, env=morning) as site, running(project, "run", "--due", env=morning) as run:
        wait_until(lambda: site.post("/workflows/flow/cancel", 200)["cancelled"])
        run.ends(143)
    flow.remove("closed")
    assert flow.due("2026-04-01T09:00:00") == []
    assert len(flow.due("2026-04-02T08:00:00")) == 1


@pytest.fixture
def held(project, pg):
    """The pipeline `shop`, whose runs wait until this is called."""
    pg.sql("CREATE VIEW v AS SELECT 1 AS id WHERE pg_advisory_xact_lock_shared(1) IS NOT NULL")
    project.pipeline(pg, full("v"))
    project.run()
    pg.sql("SELECT pg_advisory_lock(1)")
    return lambda: pg.sql("SELECT pg_advisory_unlock(1)")


def test_cancel_reaches_each_of_two_runs(project, held, site):
    with running(project, "run", env=WATCHED) as run:
        job = site.post("/pipelines/shop/run")
        wait_until(lambda: len(site.get("/activity?fresh=true")["runs"]) == 2)
        site.post("/pipelines/shop/cancel", 200)
        assert run.process.wait(60) != 0
    assert site.finish(job)["state"] == "cancelled"
    assert not list(project.lake.glob(".tidegate/running/*.json"))


def test_a_killed_run_counts_as_failed_until_the_next(project, held, site):
    with running(project, "run", env=WATCHED):
        wait_until(lambda: site.get("/activity?fresh=true")["running"])
    assert site.get("/activity?fresh=true")["running"] == []
    assert site.health() == {"shop": "failed"}
    assert "has died" in site.get("/pipelines/shop")["reason"]
    (left,) = project.lake.glob(".tidegate/running/*")
    job = site.post("/pipelines/shop/run")
    wait_until(lambda: not left.exists())
    held()
    site.finish(job)
    assert site.health() == {"shop": "healthy"}
    put(project, "lake/.tidegate/running/flow.json", '{"version": 2}')
    assert "format version 2" in site.get("/activity?fresh=true")["warnings"][0]


def test_metrics(project, pg):
    odd = 'a"b\\c'
    pg.sql('CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE "a""b\\c" (id int PRIMARY KEY)')
    pg.sql("INSERT INTO t VALUES (1), (2)")
    project.pipeline(pg.owner, log_based("t"), incremental(odd, "id"))
    Model(project).define("SELECT '{{ .partition.n }}'::INT AS n", partitions=values("n", "'1'", "'x'"))
    start = time.time()
    project.tidegate("run", status=1)
    project.tidegate("run", "m", "--errored-partitions", status=1)
    pg.sql("INSERT INTO t SELECT generate_series(3, 1000)")
    with serving(project) as site:
        found = {(name.removeprefix("tidegate_"), *labels[1:]): v for (name, *labels), v in site.metrics().items()}
        shown = json.dumps([site.assets(), site.get("/pipelines/shop")])
    assert start <= found["last_success_timestamp_seconds", "shop"] <= time.time()
    assert (found["table_rows", "shop", "t"], found["table_rows", "shop", odd]) == (2, 0)
    assert found["wal_held_bytes", "shop"] >= found["table_lag_bytes", "shop", "t"] > 10_000
    assert 0 < found["table_lag_seconds", "shop", "t"] <= time.time() - start
    assert (found["failed", "shop"], found["failed", "m"], found["consecutive_failures", "m"]) == (0, 1, 2)
    assert found["partitions", "m", "m", "errored"] == 1
    assert found["log_reachable", "shop"] == 1
    assert PASSWORD not in shown


def test_tables_and_their_columns(project, shop, site):
    assert "not been loaded" in site.get("/tables/shop.t", 404)["error"]["message"]
    project.run()
    assert [(one["title"], one["total_rows"]) for one in site.get("/tables?fresh=true")["tables"]] == [("shop.t", 3)]
    table = site.get("/tables/shop.t")
    assert [(column["name"], column["key"]) for column in table["columns"]] == [("id", True), ("name", False)]
    assert site.rows(f"SELECT count(*) FROM {table['sql_name']}") == [["3"]]
    site.get("/tables/shop...%2F..%2Fshop%2Ft", 404)


def test_wrong_orders_start_nothing(project, shop):
    Model(project).define("SELECT 1 AS n")
    with serving(project) as site:
        for path, status, members, told in [
            ("/pipelines/shpo/run", 404, {}, "shop"),
            ("/pipelines/shop/drop", 404, {}, "no action"),
            ("/pipelines/shop/run", 400, {"ful": True}, "full"),
            ("/pipelines/shop/run", 400, {"full": "no"}, "true or false"),
            ("/pipelines/shop/run", 400, {"full": True, "tables": []}, "one text or more"),
            ("/pipelines/shop/run", 400, {"tables": ["--full"]}, "--full"),
            ("/pipelines/shop/backfill", 400, {"from": "soon"}, "soon"),
            ("/models/m/run", 400, {"partitions": ["--full"]}, "no partition's key"),
        ]:
            assert told in " ".join(site.post(path, status, **members)["error"].values())
        site.call("POST", "/pipelines/shop/run", "[" * 60_000, 400)
        site.post("/pipelines/shop/run?full=true", 400)
        site.get("/pipelines/shop/run", 404)
        site.get("/pipelines/shop?last=0", 400)
        assert site.get("/activity")["jobs"] == []


def test_every_described_route_is_served(project, shop):
    Model(project, "m").define("SELECT 1 AS n")
    Flow(project).write({"+a": {"echo>": "hello"}})
    names = {"pipelines": "shop", "models": "m", "workflows": "flow"}
    with serving(project) as site:
        assert site.get("/openapi.json") == description()
        for path, item in description()["paths"].items():
            filled = "/api/v1" + re.sub("{.*?}", names.get(path.split("/")[1], "x"), path)
            for method in item:
                body = '{"unknown": 1}' if method == "post" else None
                answer = site.send(method.upper(), filled, body)
                assert answer.status != 404 or "openapi.json" not in answer.text, path
        assert "openapi.json" in site.get("/nothing", 404)["error"]["hint"]
