"""One large JSON Lines response, against dlt's REST source.

That source cannot read JSON Lines, so a hook in its `response_actions` makes one list of them. It holds the whole
response in memory, several times over. The list is passed on in pieces, or else only one worker would normalize it.
Both loaders find the columns' types from the values. Code of one's own that made Arrow tables of the pieces would
spare dlt most of its time, but would leave the times as text.
"""

import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from harness import Bench, Measurement, Project, measure, median_peak, median_seconds, require
from singer import COUNT_ROWS
from support.taps import dlt_python

# Prints its own seconds, so that Python's start and the imports are not counted.
DLT_PIPELINE = r"""
import sys, time, dlt, pyarrow.parquet
from dlt.sources.rest_api import rest_api_source

def as_list(response, *_, **__):
    response._content = b"[%b]" % response.content.rstrip().replace(b"\n", b",")
    return response

def in_pieces(page):
    for start in range(0, len(page), 10_000):
        yield page[start : start + 10_000]

if __name__ == "__main__":
    url, lake = sys.argv[1:]
    start = time.perf_counter()
    endpoint = {"path": "orders", "paginator": "single_page", "data_selector": "$", "response_actions": [as_list]}
    source = rest_api_source({"client": {"base_url": url}, "resources": [{"name": "orders", "endpoint": endpoint}]})
    pipeline = dlt.pipeline("shop", destination=dlt.destinations.filesystem(lake), dataset_name="shop")
    pipeline.run(source.orders | dlt.transformer(in_pieces), table_name="orders", loader_file_format="parquet")
    print(time.perf_counter() - start)
"""

DLT_SETTINGS = {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "NORMALIZE__WORKERS": "2",
    "DATA_WRITER__BUFFER_MAX_ITEMS": "10000",
    "SOURCES__DATA_WRITER__FILE_MAX_ITEMS": "20000",
    "SOURCES__DATA_WRITER__DISABLE_COMPRESSION": "true",
}


@contextmanager
def serving(file: Path) -> Iterator[str]:
    """Gives the URL of a server that answers every request with `file`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response_only(200)
            # With no charset, dlt's client would guess one from the body.
            self.send_header("Content-Type", "application/x-ndjson; charset=utf-8")
            self.send_header("Content-Length", str(file.stat().st_size))
            self.end_headers()
            with file.open("rb") as body:
                self.connection.sendfile(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def run_dlt(home: Path, url: str, rows: int) -> Measurement:
    """Its working files stay in `home`."""
    script = home / "pipeline.py"
    script.write_text(DLT_PIPELINE)
    os.sync()
    env = DLT_SETTINGS | dict.fromkeys(("HOME", "TMPDIR", "DLT_DATA_DIR"), str(home))
    run = measure(dlt_python(), script, url, home / "lake", env=env)
    written = measure(sys.executable, "-c", COUNT_ROWS, home / "lake/shop/orders/*.parquet")
    require(int(written.output) == rows, "dlt lost rows")
    return Measurement(float(run.output), run.peak_mib, run.output)


def load(project: Project, url: str, rows: int, **settings: str) -> Measurement:
    """Into an empty lake."""
    project.start_with(source={"url": url}, tables=[{"name": "orders", **settings}], target={"bucket": "lake"})
    run = project.run()
    require(run.result("inserted") == rows, "rows are missing")
    return run


def measure_apis(bench: Bench, rows: int) -> None:
    count = rows * 38 // 100
    bench.fill(count)
    project, home = bench.project("api"), bench.project("dlt").folder
    home.mkdir()
    response = home / "orders.jsonl"
    bench.export("orders_jsonl.sql", response)
    with serving(response) as url:
        loads = [load(project, url, count) for _ in range(bench.repeats + 1)]
        project.verify()
        merge = load(project, url, count, primary_key="id", replication_key="updated_at")
        project.verify()
        peer = run_dlt(home, url, count)
    seconds = median_seconds(loads[1:])
    name = f"{response.stat().st_size / 1e9:.2f} GB of JSON Lines from an API / dlt"
    bench.report(name, seconds / peer.seconds, 0.2, f"{seconds:.2f} s, {peer.seconds:.1f} s; {count:,} records")
    bench.report("Peak memory of that load", median_peak(loads), 300, f"dlt takes {peer.peak_mib:.0f} MiB", " MiB")
    bench.report("Peak memory with a primary_key", merge.peak_mib, 300, f"{merge.seconds:.2f} s", " MiB")
    shutil.rmtree(project.folder)
    shutil.rmtree(home)
