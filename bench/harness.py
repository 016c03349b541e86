"""What the benchmarks share: a source with the orders table, projects that load it, and a table of results."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from support.processes import NO_LOOKUPS
from support.server import BIN, Server, clean_environment

HERE = Path(__file__).parent
CHANGES = 5000


@dataclass
class Measurement:
    seconds: float
    peak_mib: float
    output: str
    cpu_seconds: float = 0

    def result(self, name: str) -> int:
        """A figure of the tables that this run loaded, summed."""
        return sum(int(table[name]) for table in json.loads(self.output)["pipelines"][0]["tables"])


def measure(*command: str | Path, env: dict[str, str] | None = None, stdin: IO[bytes] | None = None) -> Measurement:
    """A child's peak memory starts at its parent's, so this process must stay small."""
    variables = clean_environment() | NO_LOOKUPS | (env or {})
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen(
            command, stdin=stdin or subprocess.DEVNULL, stdout=output, stderr=errors, env=variables
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if child.returncode != 0:
            sys.exit(f"{command[0]} failed:\n{errors.read() or output.read()}")
        return Measurement(seconds, usage.ru_maxrss / 1024, output.read(), usage.ru_utime + usage.ru_stime)


def median_seconds(measurements: list[Measurement]) -> float:
    return statistics.median(m.seconds for m in measurements)


def all_seconds(measurements: list[Measurement]) -> str:
    return ", ".join(f"{m.seconds:.1f}" for m in measurements) + " s"


def median_peak(measurements: list[Measurement]) -> float:
    return statistics.median(m.peak_mib for m in measurements)


def require(condition: bool, problem: str) -> None:
    if not condition:
        sys.exit(f"the measurement is void: {problem}")


@dataclass
class Project:
    program: Path
    folder: Path
    url: str
    env: dict[str, str] = field(default_factory=dict)

    @property
    def table(self) -> Path:
        return self.folder / "lake/shop/orders"

    def start_afresh(self, lake: str = "lake", **settings: str) -> None:
        table = {"name": "orders", "replication_key": "updated_at", **settings}
        self.start_with(source={"url": self.url}, tables=[table], target={"bucket": lake})

    def start_with(self, **pipeline: object) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / "pipelines").mkdir(parents=True)
        (self.folder / "pipelines/shop.yaml").write_text(json.dumps(pipeline))
        os.sync()

    def empty_lake(self) -> None:
        shutil.rmtree(self.folder / "lake", ignore_errors=True)
        os.sync()

    def tidegate(self, *arguments: str) -> Measurement:
        return measure(self.program, *arguments, "--project", self.folder, "--output", "json", env=self.env)

    def run(self) -> Measurement:
        return self.tidegate("run", "--threads", "2")

    def verify(self) -> None:
        measure(sys.executable, HERE / "verify.py", self.url, self.table)


class Bench:
    def __init__(self, build: Path, server: Server, scratch: Path, repeats: int) -> None:
        self.bin = build.resolve() / "bin"
        self.url = server.url() + "?sslmode=disable"
        self.server = server
        self.repeats = repeats
        self.rows = 0
        self.missed = False
        self.appendix: list[str] = []  # Lines to print beneath the table.
        self._scratch = scratch
        self._day = 0
        print("| Measure | Result | Limit | Details |\n|---|---|---|---|")

    def project(self, name: str) -> Project:
        return Project(self.bin / "tidegate", self._scratch / name, self.url)

    def fill(self, rows: int, script: str = "orders.sql", stdin: IO[bytes] | None = None) -> None:
        self.rows = rows
        self._psql(script, stdin=stdin)
        self.settle()

    def sql(self, statement: str) -> str:
        return measure(BIN / "psql", "-XqAt", "-c", statement, self.url).output.strip()

    def drop(self, table: str) -> None:
        self.rows = 0
        self.sql(f"DROP TABLE {table}")

    def churn(self, changes: int, script: str = "churn.sql", table: str = "orders", among: int = 0) -> None:
        self._day += 1
        self._psql(script, changes=changes, day=self._day, table=table, among=among or self.rows)

    def run_after_changes(self, project: Project) -> Measurement:
        self.settle()
        run = project.run()
        require(0 < run.result("rows") == run.result("rows_read") <= CHANGES, "it did not read just the changes")
        return run

    def export(self, script: str, file: Path) -> None:
        """Saves what a workload prints."""
        self._psql(script, "--no-align", "--tuples-only", f"--output={file}")

    def settle(self) -> None:
        """So that no writing goes on behind the next measurement."""
        self.sql("CHECKPOINT")
        os.sync()

    def report(self, name: str, result: float, limit: float, details: str = "", unit: str = "") -> None:
        print(f"| {name} | {result:.3g}{unit} | {limit:g}{unit} | {details} |", flush=True)
        self.missed |= result > limit

    def _psql(self, script: str, *flags: str, stdin: IO[bytes] | None = None, **variables: int | str) -> None:
        options = [*flags, *(f"--set={name}={value}" for name, value in (variables | {"rows": self.rows}).items())]
        measure(
            BIN / "psql",
            "-Xq",
            "--set=ON_ERROR_STOP=1",
            *options,
            "-f",
            HERE / "workloads" / script,
            self.url,
            stdin=stdin,
        )
