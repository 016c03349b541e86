"""A tap that replays recorded messages, against DataSpoc Pipe on the same tap."""

import json
import os
import shutil
import sys
from pathlib import Path

from harness import Bench, Measurement, measure, median_peak, median_seconds, require
from support.taps import dataspoc_pipe

SCHEMA = {
    "type": "object",
    "properties": {
        "id": {"type": "integer"},
        "customer_id": {"type": "integer"},
        "status": {"type": "string"},
        "amount": {"type": "number", "multipleOf": 0.01},
        "quantity": {"type": "integer"},
        "is_gift": {"type": "boolean"},
        "reference": {"type": "string", "format": "uuid"},
        "note": {"type": ["string", "null"]},
        "created_at": {"type": "string", "format": "date-time"},
        "updated_at": {"type": "string", "format": "date-time"},
    },
}

REPLAY = """#!/bin/sh
cd "$(dirname "$0")" || exit
case " $* " in
  *" --discover "*) exec cat catalog.json ;;
  *) exec cat schema.jsonl records.jsonl ;;
esac
"""

COUNT_ROWS = "import sys, polars; print(polars.scan_parquet(sys.argv[1]).select(polars.len()).collect().item())"


def record_tap(bench: Bench, folder: Path) -> Path:
    stream = {"stream": "orders", "schema": SCHEMA, "key_properties": ["id"]}
    metadata = [{"breadcrumb": [], "metadata": {"table-key-properties": ["id"]}}]
    catalog = {"streams": [{"tap_stream_id": "orders", **stream, "metadata": metadata}]}
    (folder / "catalog.json").write_text(json.dumps(catalog))
    (folder / "schema.jsonl").write_text(json.dumps({"type": "SCHEMA", **stream}) + "\n")
    bench.export("orders_singer.sql", folder / "records.jsonl")
    tap = folder / "replay.sh"
    tap.write_text(REPLAY)
    tap.chmod(0o755)
    return tap


def run_pipe(home: Path, tap: Path, rows: int) -> Measurement:
    """Into an empty lake. Its settings, and the temporary files that it leaves, stay in `home`."""
    shutil.rmtree(home, ignore_errors=True)
    pipelines = home / ".dataspoc-pipe/pipelines"
    pipelines.mkdir(parents=True)
    pipeline = {"source": {"tap": str(tap), "config": {}}, "destination": {"bucket": f"file://{home}/lake"}}
    (pipelines / "shop.yaml").write_text(json.dumps(pipeline))
    os.sync()
    run = measure(dataspoc_pipe(), "run", "shop", env={"HOME": str(home), "TMPDIR": str(home)})
    written = measure(sys.executable, "-c", COUNT_ROWS, home / "lake/raw/replay/orders/*.parquet")
    require(int(written.output) == rows, "dataspoc-pipe lost rows")
    return run


def measure_singer(bench: Bench, rows: int) -> None:
    count = rows // 5
    bench.fill(count)
    project = bench.project("singer")
    project.start_with(source={"tap": "./replay.sh"}, target={"bucket": "lake"})
    tap = record_tap(bench, project.folder)
    peers, loads = [], []
    for _ in range(bench.repeats + 1):
        peers.append(run_pipe(project.folder / "pipe", tap, count))
        project.empty_lake()
        loads.append(project.run())
        require(loads[-1].result("inserted") == count, "rows are missing")
    project.verify()
    peer, load = median_seconds(peers[1:]), median_seconds(loads[1:])
    details = f"{load:.2f} s, {peer:.2f} s; {(project.folder / 'records.jsonl').stat().st_size / 1e6:.0f} MB read"
    bench.report(f"{count:,} Singer records / dataspoc-pipe", load / peer, 0.1, details)
    details = f"dataspoc-pipe takes {median_peak(peers):.0f} MiB"
    bench.report("Peak memory of that load", median_peak(loads), 300, details, " MiB")
    shutil.rmtree(project.folder)
