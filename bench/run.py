"""Runs the benchmarks, and fails if one misses its limit. docs/performance.md has the method."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from harness import Bench
from support.server import Server

# By module. Each is imported only when its turn comes, since the clouds' clients would swell this process.
PARTS = {
    "loads": "loads",
    "partitions": "loads",
    "bucket": "bucket",
    "ageing": "ageing",
    "postgres_log": "postgres_log",
    "mysql_load": "mysql_loads",
    "mysql_log": "mysql_loads",
    "singer": "singer",
    "files": "files",
    "models": "models",
    "apis": "apis",
    "schedules": "schedules",
    "verifying": "verifying",
    "syncing": "syncing",
    "web": "web",
    "spark": "spark",
    "driver": "spark",
    "scale": "changes",
    "spread": "changes",
    "article": "article",
    "peers": "peers",
    "pipe": "peers",
    "peer_merges": "peer_merges",
    "peer_logs": "peer_logs",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="all, if none is named")
    arguments = parser.parse_args()

    with Server(autovacuum="off", max_wal_size="8GB") as server, tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.build, server, Path(scratch), arguments.repeats)
        for part in arguments.parts or PARTS:
            getattr(importlib.import_module(PARTS[part]), f"measure_{part}")(bench, arguments.rows)
    print(*bench.appendix, sep="\n")
    if bench.missed:
        sys.exit("a limit was missed")


if __name__ == "__main__":
    main()
