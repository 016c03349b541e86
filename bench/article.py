"""The case in DataSpoc's article: 50M rows in ten tables, of which 100,000 change in a day, loaded into S3."""

import sys
import time
from collections.abc import Callable

from harness import HERE, Bench, Measurement, Project, measure, median_peak, median_seconds, require
from support.buckets import Minio, S3Bucket
from support.http_proxy import HttpProxy, Request, Response

TABLES = [f"orders_{number}" for number in range(10)]
CHANGES_A_TABLE = 10_000
DELAY = 0.030


def delayed(_: Request, forward: Callable[[], Response]) -> Response:
    time.sleep(DELAY)
    return forward()


def next_day(bench: Bench, project: Project) -> Measurement:
    for table in TABLES:
        bench.churn(CHANGES_A_TABLE, table=table)
    bench.settle()
    return project.run()


def measure_days(bench: Bench, project: Project, bucket: S3Bucket, full_seconds: float) -> None:
    """The proxy takes time of its own, so a run with the delay is compared with one through the proxy without it."""
    direct: list[Measurement] = []
    near: list[Measurement] = []
    far: list[Measurement] = []
    writes = []
    with HttpProxy(bucket.port) as proxy:
        for _ in range(bench.repeats):
            for runs, hook in ((near, None), (far, delayed)):
                project.env, proxy.hook = bucket.env(proxy.port), hook
                proxy.requests.clear()
                runs.append(next_day(bench, project))
                writes.append(sum(request.method not in ("GET", "HEAD") for request in proxy.requests))
            project.env = bucket.env()
            direct.append(next_day(bench, project))
    day, near_day, far_day = median_seconds(direct), median_seconds(near), median_seconds(far)
    bench.report("The article's daily run / its full load", day / full_seconds, 0.04, f"{day:.2f} s")
    read = max(run.result("rows_read") for run in direct + near + far) / (len(TABLES) * CHANGES_A_TABLE)
    bench.report("Its rows read / rows changed, at most", read, 1.01)
    bench.report("Its writes to the store, at most", max(writes), 200, f"day by day: {writes}")
    details = f"{far_day:.2f} s, {near_day:.2f} s"
    bench.report("Its added time, with 30 ms more for each request", far_day - near_day, 1, details, " s")


def measure_article(bench: Bench, rows: int) -> None:
    bench.fill(rows // 2)
    for table in TABLES:
        bench.sql(f"CREATE TABLE {table} AS TABLE orders")
        bench.sql(f"ALTER TABLE {table} ADD PRIMARY KEY (id); CREATE INDEX ON {table} (updated_at)")
        bench.sql(f"VACUUM (FREEZE, ANALYZE) {table}")
    bench.settle()
    project = bench.project("article")
    with Minio() as server:
        bucket = server.new_bucket()
        project.env = bucket.env()
        tables = [{"name": table, "replication_key": "updated_at"} for table in TABLES]
        loads = []
        for _ in range(bench.repeats):
            bucket.empty()
            project.start_with(source={"url": bench.url}, tables=tables, target={"bucket": bucket.uri})
            loads.append(project.run())
            require(loads[-1].result("inserted") == len(TABLES) * bench.rows, "rows are missing")
        full = median_seconds(loads)
        bench.report("Peak memory of the article's full load", median_peak(loads), 256, f"{full:.1f} s", " MiB")
        measure_days(bench, project, bucket, full)
        for table in TABLES:
            measure(
                sys.executable, HERE / "verify.py", bench.url, f"{bucket.uri}/shop/{table}", table, env=bucket.env()
            )
    bench.drop(", ".join(["orders", *TABLES]))
