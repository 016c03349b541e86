"""How each loader is made to copy a whole table into Parquet files, at its documented fastest settings."""

import json
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import HERE, Measurement, measure
from support.taps import dataspoc_pipe, installed, sdk_tap

# No telemetry. Sling looks for updates all the same, so whatever is not for loopback goes to a port that is closed.
OFFLINE = {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "SLING_DISABLE_TELEMETRY": "true",
    "SLING_DUCKDB_COMPUTE": "false",
    **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), "http://127.0.0.1:0"),
    **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
}


@dataclass
class Workload:
    table: str
    share: float  # Of the rows that `orders` has.
    cursor: str
    number: str | None  # An indexed column of integers, by which Rivet splits the table; or else by `id`.


@dataclass
class Load:
    """Its files go to `out`, or to `bucket` for a tool of IN_S3. All else that a tool writes stays in `home`."""

    program: Path
    url: str
    workload: Workload
    home: Path
    bucket: str
    s3: dict[str, str]
    wide: bool = False  # With the many workers and large batches that the manual suggests, rather than for two cores.

    @property
    def out(self) -> Path:
        return self.home / "out"

    def run(self, *command: str | Path, **variables: str) -> Measurement:
        own = dict.fromkeys(("HOME", "TMPDIR", "DLT_DATA_DIR"), str(self.home))
        return measure(*command, env=OFFLINE | own | self.s3 | variables)


Tools = dict[str, Callable[[Load], Measurement]]


def tidegate(load: Load, in_s3: bool = False) -> Measurement:
    pipeline = {
        "source": {"url": load.url},
        "tables": [{"name": load.workload.table, "replication_key": load.workload.cursor}],
        "target": {"bucket": load.bucket if in_s3 else str(load.out)},
    }
    (load.home / "pipelines").mkdir()
    (load.home / "pipelines/shop.yaml").write_text(json.dumps(pipeline))
    return load.run(load.program, "run", "--threads=2", f"--project={load.home}")


def library(name: str, load: Load, target: str = "") -> Measurement:
    arguments = (name, load.url, load.workload.table, target or str(load.out))
    return load.run(installed("peers", "python"), HERE / "peer_programs.py", *arguments, PEER_WIDE="1" * load.wide)


def apitap(load: Load) -> Measurement:
    return library("apitap", load, f"{load.bucket}?format=parquet&endpoint={load.s3['AWS_ENDPOINT_URL']}")


def run_rivet(load: Load, mode: dict[str, object]) -> Measurement:
    table, destination = load.workload.table, {"type": "local", "path": str(load.out)}
    export = {"name": table, "table": table, "format": "parquet", "compression": "zstd", "destination": destination}
    source = {"type": "postgres", "url": load.url, "tuning": {"profile": "fast"}}
    (load.home / "rivet.yaml").write_text(json.dumps({"source": source, "exports": [export | mode]}))
    return load.run(installed("peers", "rivet"), "run", "-c", load.home / "rivet.yaml")


def rivet(load: Load) -> Measurement:
    number = load.workload.number
    split = {"chunk_column": number, "chunk_count": 16 if load.wide else 4} if number else {"chunk_by_key": "id"}
    return run_rivet(load, {"mode": "chunked", "parallel": 16 if load.wide else 2, **split})


def sling(load: Load) -> Measurement:
    find = "import sling_linux_amd64; print(sling_linux_amd64.SLING_BIN)"
    program = measure(installed("peers", "python"), "-c", find).output.strip()
    stream, target = f"public.{load.workload.table}", f"file://{load.out}/0.parquet"
    return load.run(program, "run", "--src-conn", load.url, "--src-stream", stream, "--tgt-object", target)


def pipe(load: Load) -> Measurement:
    """It passes the tap no catalog, without which that sends nothing. A script adds one, made beforehand."""
    url = load.url.replace("postgresql:", "postgresql+psycopg2:").replace("@", ":unused@")  # It insists on a password.
    config = {"sqlalchemy_url": url, "filter_schemas": ["public"]}
    (load.home / "config.json").write_text(json.dumps(config))
    catalog = json.loads(load.run(sdk_tap(), "--config", load.home / "config.json", "--discover").output)
    for stream in catalog["streams"]:
        for column in stream["schema"]["properties"].values():
            column.pop("format", None)  # Pipe fails on a time with an offset, unless it takes it for text.
        for entry in stream["metadata"]:
            entry["metadata"]["selected"] = stream["table_name"] == load.workload.table
    (load.home / "catalog.json").write_text(json.dumps(catalog))
    tap = load.home / "tap.sh"
    tap.write_text(f'#!/bin/sh\nexec {shlex.quote(str(sdk_tap()))} "$@" --catalog "$HOME/catalog.json"\n')
    tap.chmod(0o755)
    destination = {"bucket": f"file://{load.out}", "compression": "zstd"}
    pipelines = load.home / ".dataspoc-pipe/pipelines"
    pipelines.mkdir(parents=True)
    pipeline = {"source": {"tap": str(tap), "config": config}, "destination": destination}
    (pipelines / "shop.yaml").write_text(json.dumps(pipeline))
    return load.run(dataspoc_pipe(), "run", "shop", "--full")


# The first of each is ours. apitap cannot write to a disk.
ON_DISK: Tools = {
    "tidegate": tidegate,
    "ADBC": partial(library, "adbc"),
    "ConnectorX": partial(library, "connectorx"),
    "dlt": partial(library, "dlt"),
    "Rivet": rivet,
    "Sling": sling,
}
IN_S3: Tools = {"tidegate, S3": partial(tidegate, in_s3=True), "apitap, S3": apitap}
HAS_WIDE_SETTINGS = {"ADBC", "ConnectorX", "dlt", "Rivet", "apitap, S3"}
ON_FEWER_ROWS: Tools = {"tidegate": tidegate, "DataSpoc Pipe": pipe}


def checksum(load: Load, *folder: Path) -> str:
    """Of the source, or of the files in a folder."""
    return measure(sys.executable, HERE / "checksum.py", load.url, load.workload.table, *folder).output.strip()
