"""A project folder, the built program run in it, and its lake as other people's readers see it."""

import json
import os
import re
import subprocess
import uuid
from collections import Counter
from pathlib import Path

import polars as pl
import yaml
from pyiceberg.table import StaticTable

from support.processes import NO_LOOKUPS
from support.server import clean_environment

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("TIDEGATE_BUILD", "build")
PROGRAM = BUILD / "bin/tidegate"

# So that a sanitizer's report is never mistaken for an exit status that a test expects.
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": f"exitcode=99:verify_asan_link_order=0:suppressions='{ROOT}/tests/support/asan.supp'",
    "UBSAN_OPTIONS": "exitcode=99",
    # It cannot see the atomics of libraries that were built without it, and would take their hand-overs for races.
    # Its check of lock order hangs in a fork once DuckDB is loaded, when more locks are held than it can count.
    "TSAN_OPTIONS": "exitcode=99:halt_on_error=1:atexit_sleep_ms=0:ignore_noninstrumented_modules=1:detect_deadlocks=0"
    f":suppressions='{ROOT}/tests/support/tsan.supp'",
}


def incremental(name, key, **more):
    return {"name": name, "replication_method": "incremental", "replication_key": key, **more}


def log_based(name, **more):
    return {"name": name, "replication_method": "log_based", **more}


def full(name, **more):
    return {"name": name, "replication_method": "full", **more}


def comparable(value):
    """Readers differ on uuids, NaN is not equal to itself, and lists and structs cannot be counted."""
    if isinstance(value, uuid.UUID):
        return value.bytes
    if isinstance(value, float):
        return repr(value)
    if isinstance(value, list | tuple):
        return tuple(comparable(item) for item in value)
    if isinstance(value, dict):
        return frozenset((key, comparable(item)) for key, item in value.items())
    return value


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def multiset(rows):
    return Counter(comparable(row) for row in rows)


class IcebergTable:
    """A table anywhere, as PyIceberg finds it through `load`."""

    def __init__(self, load):
        self.iceberg = load

    def arrow(self, **scan):
        return self.iceberg().scan(**scan).to_arrow()

    def rows(self, **scan):
        return rows_of(self.arrow(**scan))

    def types(self):
        return {field.name: str(field.field_type) for field in self.iceberg().schema().fields}

    def snapshots(self):
        return self.iceberg().snapshots()

    def live_files(self):
        table = self.iceberg()
        manifests = table.current_snapshot().manifests(table.io)
        return [entry.data_file for manifest in manifests for entry in manifest.fetch_manifest_entry(table.io)]

    def named_files(self):
        """The names of all files beneath all snapshots."""
        table = self.iceberg()
        manifests = {m.manifest_path: m for s in table.snapshots() for m in s.manifests(table.io)}
        files = [e.data_file.file_path for m in manifests.values() for e in m.fetch_manifest_entry(table.io)]
        return {uri.rpartition("/")[2] for uri in [*files, *manifests, *(s.manifest_list for s in table.snapshots())]}

    def readings(self):
        return {"PyIceberg": self.rows()}

    def check(self, expected):
        """Each reader finds exactly these rows."""
        wanted = multiset(expected)
        for reader, rows in self.readings().items():
            found = multiset(rows)
            missing, extra = list(wanted - found)[:5], list(found - wanted)[:5]
            assert not missing and not extra, f"{reader} lacks {missing} and has {extra} too many"


class LakeTable(IcebergTable):
    """On disk, found by version-hint.text as a reader without a catalog finds it."""

    def __init__(self, folder):
        super().__init__(lambda: StaticTable.from_metadata(str(folder)))
        self.folder = folder

    def exists(self):
        return (self.folder / "metadata/version-hint.text").exists()

    def polars(self):
        return pl.scan_iceberg(self.iceberg())

    def files(self, pattern="**/*"):
        return {path for path in self.folder.glob(pattern) if path.is_file()}

    def version(self, number=None):
        number = number or (self.folder / "metadata/version-hint.text").read_text()
        return self.folder / f"metadata/v{number}.metadata.json"

    def readings(self):
        return super().readings() | {"Polars": self.polars().collect().rows()}


class BucketTable(IcebergTable):
    """The same in a bucket."""

    def __init__(self, bucket, path="shop/t"):
        super().__init__(self._load)
        self.bucket = bucket
        self.path = path

    def _load(self):
        number = self.bucket.get(f"{self.path}/metadata/version-hint.text").decode()
        name = f"metadata/v{number}.metadata.json"
        location = json.loads(self.bucket.get(f"{self.path}/{name}"))["location"]
        return StaticTable.from_metadata(f"{location}/{name}", self.bucket.io_properties())

    def exists(self):
        return bool(self.bucket.keys(f"{self.path}/metadata/version-hint.text"))


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.lake = folder / "lake"
        self.env = {}
        (folder / "pipelines").mkdir(parents=True)

    def write(self, path, text):
        (self.folder / path).write_bytes(text if isinstance(text, bytes) else text.encode())

    def pipeline(self, source, *tables, name="shop", **more):
        document = {"source": source if isinstance(source, dict) else {"url": source.url}, **more}
        if tables:
            document["tables"] = list(tables)
        self.write(f"pipelines/{name}.yaml", yaml.safe_dump(document, sort_keys=False, allow_unicode=True))

    def table(self, name="t", pipeline="shop"):
        return LakeTable(self.lake / pipeline / name)

    def start(self, *arguments, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.folder, "text": True} | options
        environment = clean_environment() | NO_LOOKUPS | self.env | (env or {})
        return subprocess.Popen([PROGRAM, *arguments], env=environment, **options)

    def tidegate(self, *arguments, status=0, **options):
        return finish(self.start(*arguments, **options), status)

    def json(self, *arguments, **options):
        return json.loads(self.tidegate(*arguments, "--output", "json", **options).stdout)

    def run(self, *arguments, **options):
        """Runs the pipeline `shop`, and returns each table's result by name."""
        (record,) = self.json("run", "shop", *arguments, **options)["pipelines"]
        return {table["name"]: table for table in record["tables"]}

    def error(self, *arguments, status, **options):
        """The one error that a command prints, with its hint."""
        stderr = self.tidegate(*(arguments or ("run", "shop")), status=status, **options).stderr
        assert re.findall("^(error| hint): ", stderr, re.MULTILINE) == ["error", " hint"], stderr
        return stderr[stderr.index("error: ") :]

    def query(self, sql, *arguments):
        return [tuple(row.values()) for row in self.json("query", sql, *arguments)]

    def maintain(self, *arguments):
        """Maintains the pipeline `shop`, and returns each table's result by name."""
        (record,) = self.json("maintain", "shop", *arguments)["pipelines"]
        return {table["name"]: table for table in record["tables"]}

    def bookmark(self, table="t"):
        return self.json("state", "show", "shop")["bookmarks"][table]["replication_key_value"]

    def contents(self):
        """Every file of the lake but the run records, to show that nothing changed."""
        files = (path for path in self.lake.rglob("*") if path.is_file() and "logs" not in path.parts)
        return {path: path.read_bytes() for path in files}


def finish(process, status=0):
    """Waits for the program. `status` is the exit status it must have, or a tuple of those it may have."""
    try:
        stdout, stderr = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode in (status if isinstance(status, tuple) else (status,)), (process.returncode, stderr)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
