"""Models: a first build against DuckDB alone, unchanged partitions against their listing, and a model that follows."""

import json
import os
import shutil
import statistics
import sys
import time

from harness import Bench, Measurement, Project, measure, median_peak, median_seconds, require

IDLE_RUNS = 21
MANY = 10_000

DUCKDB = """
import sys, time, duckdb
database = duckdb.connect(config={"threads": 2, "autoinstall_known_extensions": False})
database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
start = time.perf_counter()
(rows,) = database.execute(sys.argv[1]).fetchone()
print(rows, time.perf_counter() - start)
"""

# Polars, on the lake's tables: the model against the same sums over the orders.
DAILY_TOTALS = """
import sys, polars as pl
from pyiceberg.table import StaticTable
orders, daily = (pl.scan_iceberg(StaticTable.from_metadata(path)) for path in sys.argv[1:])
days = orders.group_by(day=pl.col("created_at").dt.date(), status="status")
wanted = days.agg(orders=pl.len(), revenue=pl.sum("amount"))
print(sorted(wanted.collect().rows()) == sorted(daily.drop("_tg_partition").collect().rows()))
"""

DAILY = {
    "incremental": True,
    "partitions": {"table": "shop.orders", "by": {"day": "CAST(created_at AS DATE)"}},
    "sql": "SELECT CAST(created_at AS DATE) AS day, status, count(*) AS orders, sum(amount) AS revenue"
    " FROM shop.orders GROUP BY ALL",
}


def duckdb(sql: str) -> tuple[int, float]:
    """Its rows and its own seconds, so that neither Python's start nor DuckDB's is counted."""
    rows, seconds = measure(sys.executable, "-c", DUCKDB, sql).output.split()
    return int(rows), float(seconds)


def write_model(project: Project, model: object) -> None:
    (project.folder / "models").mkdir(parents=True)
    (project.folder / "models/m.yaml").write_text(json.dumps(model))


def over_files(bench: Bench, name: str, glob: object, sql: str) -> Project:
    project = bench.project(name)
    write_model(project, {"incremental": True, "partitions": {"glob": glob}, "sql": sql})
    return project


def run(project: Project, *flags: str) -> Measurement:
    return project.tidegate("run", "m", "--threads", "2", *flags)


def outcome(measurement: Measurement) -> tuple[int, int]:
    table = json.loads(measurement.output)["models"][0]["tables"][0]
    return table["partitions"]["succeeded"], table["inserted"]


def first_build(bench: Bench, rows: int) -> None:
    sql = "SELECT * FROM read_parquet('{{ .partition.uri }}/*.parquet', hive_partitioning = false)"
    project = over_files(bench, "build", {"path": "in/*/*.parquet", "partition": "directory"}, sql)
    csv, files, copy = project.folder / "orders.csv", project.folder / "in", project.folder / "copy.parquet"
    bench.export("orders_csv.sql", csv)
    numbered = f"SELECT *, (id - 1) * 1000 // {rows} AS part FROM '{csv}'"
    duckdb(f"COPY ({numbered}) TO '{files}' (FORMAT parquet, PARTITION_BY part)")
    csv.unlink()
    peers, builds = [], []
    for _ in range(bench.repeats + 1):
        copy.unlink(missing_ok=True)
        project.empty_lake()
        copied, seconds = duckdb(
            f"COPY (FROM read_parquet('{files}/*/*.parquet', hive_partitioning = false)) TO '{copy}'"
        )
        peers.append(seconds)
        os.sync()
        builds.append(run(project))
        require(outcome(builds[-1]) == (1000, rows) and copied == rows, "rows are missing")
    peer, build = statistics.median(peers[1:]), median_seconds(builds[1:])
    details = f"{build:.2f} s, {peer:.2f} s; {median_peak(builds):.0f} MiB"
    bench.report(f"First build of 1,000 partitions, {rows:,} rows / DuckDB", build / peer, 2, details)
    shutil.rmtree(project.folder)


def unchanged(bench: Bench) -> None:
    projects = []
    for count in (MANY, 1):
        project = over_files(
            bench, f"idle-{count}", "in/*.txt", "SELECT content FROM read_text('{{ .partition.uri }}')"
        )
        (project.folder / "in").mkdir()
        for number in range(count):
            (project.folder / f"in/{number}.txt").write_text(str(number))
        start = time.perf_counter()
        require(outcome(run(project)) == (count, count), "rows are missing")
        projects.append((project, time.perf_counter() - start))
    (many, first), (one, _) = projects
    listings, starts, runs = [], [], []
    for _ in range(IDLE_RUNS + 1):
        listings.append(measure("find", many.folder / "in", "-type", "f", "-printf", r"%s %T@ %P\n"))
        starts.append(run(one))
        runs.append(run(many))
        require(outcome(runs[-1]) == (0, 0) and listings[-1].output.count("\n") == MANY, "partitions ran again")
    floor, start, idle = (median_seconds(some[1:]) for some in (listings, starts, runs))
    details = f"{idle:.3f} s, {start:.3f} s, {floor:.3f} s; the first run took {first:.1f} s"
    bench.report(f"(Run over {MANY:,} unchanged partitions - start-up) / listing", (idle - start) / floor, 2, details)


def following(bench: Bench) -> None:
    project = bench.project("daily")
    project.start_afresh(lookback="0s")
    write_model(project, DAILY)
    project.run()
    refreshes, rebuilds = [], []
    for _ in range(bench.repeats + 1):
        bench.churn(3000, "three_days.sql")
        project.tidegate("run", "shop")
        bench.settle()
        refreshes.append(run(project))
        require(outcome(refreshes[-1])[0] == 3, "another number of days was refreshed")
        totals = measure(sys.executable, "-c", DAILY_TOTALS, project.table, project.folder / "lake/models/m")
        require(totals.output.strip() == "True", "the model differs from its table")
        rebuilds.append(run(project, "--full"))
    refresh, rebuild = median_seconds(refreshes[1:]), median_seconds(rebuilds[1:])
    details = f"{refresh:.2f} s, {rebuild:.2f} s; {outcome(rebuilds[-1])[0]} days; {median_peak(rebuilds):.0f} MiB"
    bench.report("A daily model after changes in 3 days / its rebuild", refresh / rebuild, 0.1, details)
    shutil.rmtree(project.folder)


def measure_models(bench: Bench, rows: int) -> None:
    bench.fill(rows)
    first_build(bench, rows)
    unchanged(bench)
    following(bench)
