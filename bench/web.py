"""The web page: the API calls of each page in a large project, against the same in the demo, and during a load."""

import json
import os
import re
import sqlite3
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import Any

from harness import HERE, Bench, Project, require
from support.processes import NO_LOOKUPS
from support.server import clean_environment

PIPELINES = 100
RUNS = 10_000
PARTITIONS = 100_000
VISITS = 41

# Each page also asks for the first two, for its sidebar. The names are those of the demo.
COMMON = ["/activity", "/overview"]
PAGES = {
    "overview": [],
    "pipeline": ["/pipelines/shop"],
    "model": ["/models/revenue", "/models/revenue/partitions?limit=15&sort=rows&direction=desc&search=1"],
    "workflow": ["/workflows/daily", "/workflows/daily/sessions/2026-01-01"],
    "data": ["/tables", "/tables/shop.orders"],
}
WORKFLOW = "schedule: {daily>: '00:00:00'}\n" + "".join(f"+step{number}: {{echo>: hello}}\n" for number in range(5))


class Site:
    def __init__(self, port: int) -> None:
        self._port = port

    def call(self, path: str, method: str = "GET") -> bytes:
        with closing(HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request(method, "/api/v1" + path)
            response = connection.getresponse()
            body = response.read()
        require(response.status < 300, f"{path} gave {body!r}")
        return body

    def json(self, path: str, method: str = "GET") -> Any:
        return json.loads(self.call(path, method))

    def visit(self, page: str) -> float:
        start = time.perf_counter()
        for path in COMMON + PAGES[page]:
            self.call(path)
        return time.perf_counter() - start


@contextmanager
def serving(project: Project) -> Iterator[Site]:
    flags = ["--port=0", "--no-schedules", "--threads=2", f"--project={project.folder}"]
    variables = clean_environment() | NO_LOOKUPS
    with subprocess.Popen(
        [project.program, "serve", *flags], stderr=subprocess.PIPE, text=True, env=variables
    ) as serve:
        try:
            line = serve.stderr.readline() if serve.stderr else ""
            require("listening on" in line, line)
            yield Site(int(re.split("[:\n]", line)[-2]))
        finally:
            serve.terminate()


def add_workflow(project: Project, last_day: str) -> None:
    (project.folder / "workflows").mkdir()
    (project.folder / "workflows/daily.dig").write_text(WORKFLOW)
    project.tidegate("backfill", "daily", "--from=2026-01-01", f"--to={last_day}")


def demo_project(bench: Bench) -> Project:
    project = bench.project("web-demo")
    script = HERE.parent / "examples/shop/demo.sh"
    subprocess.run([script, project.program, project.folder], check=True, capture_output=True)
    add_workflow(project, "2026-01-02")
    return project


def large_project(bench: Bench) -> Project:
    project = bench.project("web-large")
    for folder in ("pipelines", "models"):
        (project.folder / folder).mkdir(parents=True)
    names = ["orders", "events", "countries"]
    with closing(sqlite3.connect(project.folder / "shop.db")) as database:
        for name in names:
            database.executescript(f"CREATE TABLE {name} (id INTEGER PRIMARY KEY); INSERT INTO {name} VALUES (1)")
    pipeline = {"source": {"url": "sqlite:shop.db"}, "tables": [{"name": n, "replication_key": "id"} for n in names]}
    for name in ["shop", *(f"p{number}" for number in range(1, PIPELINES))]:
        (project.folder / f"pipelines/{name}.yaml").write_text(json.dumps(pipeline))
    for _ in range(RUNS // PIPELINES):
        project.run()
    require(len(list(project.folder.glob("lake/.tidegate/logs/*/*.json"))) == RUNS, "runs are missing")
    partitions = {"sql": f"SELECT range AS n FROM range({PARTITIONS})"}
    model = {"incremental": True, "partitions": partitions, "sql": "SELECT {{ .partition.n }} AS n"}
    (project.folder / "models/revenue.yaml").write_text(json.dumps(model))
    project.tidegate("run", "revenue")
    add_workflow(project, "2026-04-10")
    return project


def compare(bench: Bench, name: str, times: dict[tuple[str, str], list[float]], limit: float) -> None:
    """Reports the page whose ratio is worst. `times` is by page, and "ours" or "base"."""
    medians = {key: 1000 * statistics.median(seconds) for key, seconds in times.items()}
    details = "; ".join(f"{page} {medians[page, 'ours']:.1f} and {medians[page, 'base']:.1f} ms" for page in PAGES)
    slowest = max(max(times[page, "ours"]) for page in PAGES)
    worst = max(medians[page, "ours"] / medians[page, "base"] for page in PAGES)
    bench.report(name, worst, limit, f"{details}; the slowest visit took {1000 * slowest:.0f} ms")


def measure_web(bench: Bench, rows: int) -> None:
    demo, large = demo_project(bench), large_project(bench)
    os.sync()
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(bench.repeats):
        for page in PAGES:
            for side, project in (("base", demo), ("ours", large)):
                with serving(project) as site:
                    times[page, side].append(site.visit(page))
    compare(bench, "The first page that `serve` answers, large project / demo", times, 20)

    bench.fill(rows)
    orders = {"source": {"url": bench.url}, "tables": [{"name": "orders", "replication_key": "updated_at"}]}
    (large.folder / "pipelines/orders.yaml").write_text(json.dumps(orders))
    with serving(demo) as small, serving(large) as site:
        require(site.json("/models/revenue/partitions")["counts"]["done"] == PARTITIONS, "partitions are missing")
        times.clear()
        for _ in range(VISITS):
            for page in PAGES:
                times[page, "base"].append(small.visit(page))
                times[page, "ours"].append(site.visit(page))
            time.sleep(0.5)  # So that the visits span several of the server's readings.
        compare(bench, "A page's API calls, large project / demo", times, 20)

        for page in PAGES:
            times[page, "base"], times[page, "ours"] = times[page, "ours"], []
        job = f"/jobs/{site.json('/pipelines/orders/run', 'POST')['id']}"
        while not site.json(job)["ended_at"]:
            for page in PAGES:
                times[page, "ours"].append(site.visit(page))
            time.sleep(0.2)
        require(site.json("/pipelines/orders")["tables"][0]["total_rows"] == rows, "rows are missing")
        compare(bench, f"The same during a full load of {rows:,} rows / at rest", times, 5)
