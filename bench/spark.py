"""A load on Spark against one on the same cores without it, and the driver of a load of very many tasks."""

import shutil
import statistics
import sys

from harness import HERE, Bench, Measurement, measure, require
from support.buckets import Minio
from support.spark import Cluster


def measure_spark(bench: Bench, rows: int) -> None:
    if bench.rows != rows:
        bench.fill(rows)
    bench.sql("CREATE TABLE nothing (LIKE orders INCLUDING ALL)")
    project = bench.project("spark")
    with Minio() as store, Cluster() as cluster:
        bucket = store.new_bucket()
        project.env = bucket.env() | cluster.env()

        def load(table: str, executor: str) -> Measurement:
            bucket.empty()
            project.start_afresh(bucket.uri, name=table)
            return project.tidegate("run", "--threads", "2", "--executor", executor)

        turns = [
            (load("nothing", "spark"), load("orders", "local"), load("orders", "spark")) for _ in range(bench.repeats)
        ]
        require(all(run.result("inserted") == rows for turn in turns for run in turn[1:]), "rows are missing")
        measure(sys.executable, HERE / "verify.py", bench.url, f"{bucket.uri}/shop/orders", env=bucket.env())
    bench.sql("DROP TABLE nothing")
    start, local, spark = (statistics.median(turn[side].seconds for turn in turns) for side in range(3))
    details = f"{spark:.2f} s, {start:.2f} s, {local:.2f} s"
    bench.report(
        "Full load on Spark, less that of an empty table / without Spark", (spark - start) / local, 1.3, details
    )


def measure_driver(bench: Bench, rows: int) -> None:
    bench.fill(rows // 100)
    lake = bench.project("driver").folder

    def drive(count: int) -> Measurement:
        shutil.rmtree(lake, ignore_errors=True)
        run = measure(bench.bin / "many_tasks", bench.url, lake, str(count))
        require(int(run.output) == count, "files are missing")
        return run

    few, many = drive(10_000), drive(100_000)
    details = f"{many.seconds:.1f} s, of which {many.cpu_seconds:.1f} s of CPU; {few.seconds:.1f} s"
    bench.report("The driver's time a task: 100,000 tasks / 10,000", many.seconds / few.seconds / 10, 1.25, details)
    bench.report("Its peak memory for 100,000", many.peak_mib, 500, f"{few.peak_mib:.0f} MiB for 10,000", " MiB")
