"""A large CSV file against DuckDB converting it, and a folder of unchanged files against listing it."""

import html
import os
import re
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from harness import Bench, Project, measure, median_peak, median_seconds, require
from support.buckets import Minio, S3Bucket

FILES = 10_000
IDLE_RUNS = 21

# Prints its rows and its own seconds, so that Python's start is not counted.
CONVERT = """
import sys, time, duckdb
database = duckdb.connect(config={"threads": 2, "autoinstall_known_extensions": False})
database.execute("SET enable_progress_bar = false")
start = time.perf_counter()
(rows,) = database.execute(f"COPY (FROM read_csv('{sys.argv[1]}')) TO '{sys.argv[2]}'").fetchone()
print(rows, time.perf_counter() - start)
"""

TOTALS = """
import sys, polars as pl
from pyiceberg.table import StaticTable
lake = pl.scan_iceberg(StaticTable.from_metadata(sys.argv[1]))
print(*lake.select(pl.len(), pl.col("id").cast(pl.Int64).sum(), pl.col("_tg_file").n_unique()).collect().row(0))
"""


def reading(bench: Bench, name: str, url: str = "./incoming") -> Project:
    project = bench.project(name)
    tables = [{"name": "orders", "path": "orders/*.csv"}]
    project.start_with(source={"url": url}, tables=tables, target={"bucket": "lake"})
    return project


def incoming(project: Project) -> Path:
    folder = project.folder / "incoming/orders"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def large_csv(bench: Bench, rows: int) -> None:
    bench.fill(rows)
    project = reading(bench, "csv")
    csv, parquet = incoming(project) / "orders.csv", project.folder / "x.parquet"
    bench.export("orders_csv.sql", csv)
    peers, loads = [], []
    for _ in range(bench.repeats + 1):
        parquet.unlink(missing_ok=True)
        os.sync()
        converted, seconds = measure(sys.executable, "-c", CONVERT, csv, parquet).output.split()
        peers.append(float(seconds))
        project.empty_lake()
        loads.append(project.run())
        require(int(converted) == loads[-1].result("inserted") == rows, "rows are missing")
    project.verify()
    peer, load = statistics.median(peers[1:]), median_seconds(loads[1:])
    details = f"{load:.2f} s, {peer:.2f} s; {median_peak(loads):.0f} MiB"
    bench.report(f"{csv.stat().st_size / 1e9:.2f} GB of CSV / DuckDB", load / peer, 1.3, details)
    shutil.rmtree(project.folder)


def small_files(count: int) -> dict[str, bytes]:
    return {f"orders-{i:05}.csv": f"id,status,amount\n{i},paid,9.99\n".encode() for i in range(count)}


def in_folder(bench: Bench, count: int) -> Project:
    project = reading(bench, f"folder-{count}")
    folder, yesterday = incoming(project), time.time() - 86400
    for name, data in small_files(count).items():
        (folder / name).write_bytes(data)
        os.utime(folder / name, (yesterday, yesterday))
    return project


def in_bucket(bench: Bench, bucket: S3Bucket, count: int) -> Project:
    """The lake stays on disk."""
    project = reading(bench, f"bucket-{count}", f"{bucket.uri}/{count}")
    project.env = bucket.env()
    files = small_files(count)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(bucket.put, (f"{count}/orders/{name}" for name in files), files.values()))
    return project


def list_folder(folder: Path) -> float:
    listing = measure("find", folder, "-type", "f", "-printf", r"%s %T@ %P\n")
    require(listing.output.count("\n") == FILES, "the listing lacks files")
    return listing.seconds


def list_bucket(bucket: S3Bucket) -> float:
    """Seconds spent fetching the pages, on one connection. Signing and parsing are not counted."""
    query, seconds, found = {"Bucket": bucket.name, "Prefix": f"{FILES}/orders/"}, 0.0, 0
    with closing(HTTPConnection("127.0.0.1", bucket.port)) as connection:
        while True:
            url = bucket.client.generate_presigned_url("list_objects_v2", query).removeprefix(bucket.endpoint())
            start = time.perf_counter()
            connection.request("GET", url)
            page = connection.getresponse().read().decode()
            seconds += time.perf_counter() - start
            found += page.count("<Contents>")
            if not (token := re.search("<NextContinuationToken>(.+?)<", page)):
                break
            query["ContinuationToken"] = html.unescape(token[1])
    require(found == FILES, "the listing lacks files")
    return seconds


def unchanged(bench: Bench, where: str, many: Project, one: Project, listing: Callable[[], float]) -> None:
    first = many.run()
    require(first.result("inserted") == FILES and one.run().result("inserted") == 1, "rows are missing")
    os.sync()
    listings, starts, runs = [], [], []
    for _ in range(IDLE_RUNS + 1):
        listings.append(listing())
        starts.append(one.run())
        runs.append(many.run())
        require(runs[-1].result("rows_read") == starts[-1].result("rows_read") == 0, "unchanged files were read")
    totals = measure(sys.executable, "-c", TOTALS, many.table).output.split()
    require(list(map(int, totals)) == [FILES, sum(range(FILES)), FILES], f"the lake's totals are {totals}")
    floor, start, run = statistics.median(listings[1:]), median_seconds(starts[1:]), median_seconds(runs[1:])
    details = f"{run:.3f} s, {start:.3f} s, {floor:.3f} s; the first run took {first.seconds:.1f} s"
    name = f"(Run over {FILES:,} unchanged files {where} - start-up) / listing"
    bench.report(name, (run - start) / floor, 2, details)


def measure_files(bench: Bench, rows: int) -> None:
    large_csv(bench, rows * 7 // 10)
    many = in_folder(bench, FILES)
    unchanged(bench, "on disk", many, in_folder(bench, 1), partial(list_folder, incoming(many)))
    with Minio() as server:
        bucket = server.new_bucket()
        many = in_bucket(bench, bucket, FILES)
        unchanged(bench, "in S3", many, in_bucket(bench, bucket, 1), partial(list_bucket, bucket))
