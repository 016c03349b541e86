"""Schedules: what `serve` costs while none of a thousand is due."""

import json
import os
import sqlite3
import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from harness import Bench, Project, require
from support.processes import NO_LOOKUPS
from support.server import clean_environment

SCHEDULES = 1000
IDLE_SECONDS = 30
ZONES = ["UTC", "Europe/Berlin", "America/Los_Angeles", "Asia/Seoul", "Asia/Kathmandu", "Australia/Lord_Howe"]

WORKFLOW = """\
timezone: {zone}
schedule:
  daily>: {due:%H:%M}:00
+ingest:
  _retry: 2
  run>: {pipeline}
+count:
  sql>: SELECT count(*) > 0 AS has_rows FROM {pipeline}.orders
  store_last_results: true
+report:
  if>: ${{sql.last_results.has_rows}}
  _do:
    run>: {model}
_error:
  echo>: ${{session_date}} ${{error.message}}
"""


def write_schedules(project: Project) -> None:
    """A pipeline, a model over it and a workflow of both, in turn. Each runs daily, 3 to 20 hours from now."""
    for folder in ("pipelines", "models", "workflows"):
        (project.folder / folder).mkdir(parents=True)
    source = project.folder / "source.db"
    with closing(sqlite3.connect(source)) as database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY)")
    for number in range(SCHEDULES):
        group, kind = divmod(number, 3)
        pipeline, model, zone = f"p{group}", f"m{group}", ZONES[group % len(ZONES)]
        due = (datetime.now(UTC) + timedelta(hours=3, minutes=number)).astimezone(ZoneInfo(zone))
        schedule = {"cron": f"{due.minute} {due.hour} * * *", "time_zone": zone}
        if kind == 0:
            tables = [{"name": "orders", "replication_key": "id"}]
            path = f"pipelines/{pipeline}.yaml"
            text = json.dumps({"source": {"url": f"sqlite:{source}"}, "tables": tables, "schedule": schedule})
        elif kind == 1:
            path = f"models/{model}.yaml"
            text = json.dumps({"sql": f"SELECT count(*) AS orders FROM {pipeline}.orders", "refresh": schedule})
        else:
            path = f"workflows/w{group}.dig"
            text = WORKFLOW.format(zone=zone, due=due, pipeline=pipeline, model=model)
        (project.folder / path).write_text(text)


def registered(project: Project) -> int:
    """A schedule's first turn is taken to record it, and its second object gives that back."""
    return len(list(project.folder.glob("lake/.tidegate/sessions/*/turn/*2.json")))


def cpu_seconds(pid: int) -> float:
    """Of all its threads, and of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def memory_mib(pid: int, name: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:")) / 1024


def measure_schedules(bench: Bench, rows: int) -> None:
    project = bench.project("schedules")
    write_schedules(project)
    log = project.folder / "serve.log"
    command: list[str | Path] = [project.program, "serve", "--port=0", "--project", project.folder]
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stderr=errors, env=clean_environment() | NO_LOOKUPS) as serve,
    ):
        try:
            start = time.perf_counter()
            while registered(project) < SCHEDULES:
                is_going = serve.poll() is None and time.perf_counter() - start < 300
                require(is_going, f"not every schedule was registered:\n{log.read_text()}")
                time.sleep(0.2)
            ready, before = time.perf_counter(), cpu_seconds(serve.pid)
            time.sleep(IDLE_SECONDS)
            require(serve.poll() is None, f"serve has ended:\n{log.read_text()}")
            used, seconds = cpu_seconds(serve.pid) - before, time.perf_counter() - ready
            peak, idle = memory_mib(serve.pid, "VmHWM"), memory_mib(serve.pid, "VmRSS")
            lines = [line.partition("] ")[2] for line in log.read_text().splitlines()]
        finally:
            serve.terminate()
    require(lines[1:] == [f"keeping {SCHEDULES:,} schedules"], f"serve was not idle:\n{log.read_text()}")
    name = f"An idle `serve` with {SCHEDULES:,} schedules"
    bench.report(f"{name}: share of a core", 100 * used / seconds, 1, f"{used:.2f} s in {seconds:.0f} s", "%")
    bench.report(f"{name}: peak memory", peak, 150, f"{idle:.0f} MiB when idle; ready in {ready - start:.1f} s", " MiB")
