"""Loads to an S3 server on this machine, and the requests that runs make."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from harness import CHANGES, Bench, median_peak, median_seconds, require
from support.buckets import Minio, S3Bucket
from support.http_proxy import HttpProxy

COUNTED_RUNS = 12


def bare_upload(bucket: S3Bucket, files: list[Path]) -> float:
    """Seconds to PUT the files whole, two at a time, straight from the page cache and with no checksum."""

    def put(path: Path, url: str) -> None:
        with closing(HTTPConnection("127.0.0.1", bucket.port)) as connection, path.open("rb") as file:
            connection.request("PUT", url, headers={"Content-Length": str(path.stat().st_size)})
            connection.sock.sendfile(file)
            require(connection.getresponse().status == 200, "an upload failed")

    sign = bucket.client.generate_presigned_url
    urls = [sign("put_object", {"Bucket": bucket.name, "Key": f"bare/{path.name}"}) for path in files]
    start = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(put, files, (url.removeprefix(bucket.endpoint()) for url in urls)))
    return time.perf_counter() - start


def measure_bucket(bench: Bench, rows: int) -> None:
    disk, remote = bench.project("disk"), bench.project("bucket")
    if bench.rows != rows:
        bench.fill(rows)
    with Minio() as server:
        bucket = server.new_bucket()
        remote.env = bucket.env()
        to_disk, uploads, to_bucket = [], [], []
        for _ in range(bench.repeats + 1):
            bucket.empty()
            disk.start_afresh()
            to_disk.append(disk.run())
            uploads.append(bare_upload(bucket, list(disk.table.glob("data/*"))))
            remote.start_afresh(bucket.uri)
            to_bucket.append(remote.run())
            require(to_bucket[-1].result("inserted") == to_disk[-1].result("inserted"), "rows are missing")
        load, local, upload = median_seconds(to_bucket[1:]), median_seconds(to_disk[1:]), statistics.median(uploads[1:])
        details = f"{load:.2f} s, {local:.2f} s, {upload:.2f} s"
        bench.report("Full load to S3 / (to disk + bare upload)", load / (local + upload), 1.2, details)
        bench.report("Peak memory of that load", median_peak(to_bucket), 400, unit=" MiB")

        with HttpProxy(bucket.port) as proxy:
            remote.env = bucket.env(proxy.port)
            remote.run()
            bench.report("Requests of a run with no change", len(proxy.requests), 6)
            writes = []
            for _ in range(COUNTED_RUNS):
                bench.churn(CHANGES)
                proxy.requests.clear()
                remote.run()
                writes.append(sum(request.method not in ("GET", "HEAD") for request in proxy.requests))
            bench.report(f"Most writes of a run after {CHANGES:,} changes", max(writes), 25, f"run by run: {writes}")
        remote.env = bucket.env()
        disk.run()
        disk.verify()
        totals = "SELECT count(*), bit_xor(hash(orders)) FROM orders"
        require(remote.tidegate("query", totals).output == disk.tidegate("query", totals).output, "the lakes differ")
