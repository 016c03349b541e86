"""Full loads of four tables by tidegate and by its peers. No time counts unless the output equals the source."""

import os
import shutil
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import Bench, Measurement, measure, require
from peer_tools import IN_S3, ON_DISK, ON_FEWER_ROWS, Load, Tools, Workload, checksum
from support.buckets import Minio, S3Bucket
from support.taps import installed

WORKLOADS = [
    Workload("orders", 1, "updated_at", "id"),
    Workload("lineitem", 0.6, "l_orderkey", "l_orderkey"),
    Workload("wide", 0.2, "updated_at", "id"),
    Workload("uuid_keys", 1, "updated_at", None),
]
LINEITEM_ROWS_AT_SCALE_1 = 6_000_000


@dataclass
class Figures:
    seconds: float
    cpu_seconds: float
    database_seconds: float
    peak_mib: float
    megabytes: float


def fill(bench: Bench, workload: Workload, rows: int) -> None:
    if workload.table != "lineitem":
        bench.fill(rows, f"{workload.table}.sql")
        return
    flags = ["csv", f"--scale-factor={rows / LINEITEM_ROWS_AT_SCALE_1}", "--tables=lineitem", "--stdout", "--quiet"]
    with subprocess.Popen([installed("peers", "tpchgen-cli"), *flags], stdout=subprocess.PIPE) as generator:
        bench.fill(rows, "lineitem.sql", generator.stdout)
    require(generator.returncode == 0, "lineitem was not generated")


def database_seconds(bench: Bench) -> float:
    """Of the sessions that have ended, once the server has waited for them."""
    time.sleep(0.2)
    pid = (bench.server.folder / "data/postmaster.pid").read_text().split()[0]
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")


def fetch_and_empty(bucket: S3Bucket, folder: Path) -> None:
    for number, key in enumerate(bucket.keys()):
        bucket.client.download_file(bucket.name, key, folder / f"{number}{Path(key).suffix}")
        bucket.remove(key)


def try_tool(
    bench: Bench, tool: Callable[[Load], Measurement], load: Load, bucket: S3Bucket, expected: str
) -> Figures | str:
    """Its figures, or why it has none."""
    shutil.rmtree(load.home, ignore_errors=True)
    load.out.mkdir(parents=True)
    os.sync()
    before = database_seconds(bench)
    try:
        run = tool(load)
        database = database_seconds(bench) - before
        fetch_and_empty(bucket, load.out)
        for own in load.out.glob("*/_dlt_*"):
            shutil.rmtree(own)
        found = checksum(load, load.out)
    except SystemExit as failure:
        fetch_and_empty(bucket, load.out)
        return "it failed: " + str(failure).strip().splitlines()[-1][:200]
    if found != expected:
        return f"its rows differ from the source's: {found} and {expected}"
    written = sum(path.stat().st_size for path in load.out.rglob("*") if path.is_file())
    return Figures(run.seconds, run.cpu_seconds, database, run.peak_mib, written / 1e6)


def medians(runs: list[Figures]) -> Figures:
    return Figures(*(statistics.median(values) for values in zip(*(vars(run).values() for run in runs), strict=True)))


def judge(bench: Bench, table: str, figures: dict[str, Figures], groups: list[Tools]) -> None:
    ours = figures["tidegate"]
    for own, *others in groups:
        peers = {name: figures[name].seconds for name in others if name in figures}
        if not peers and groups == [ON_FEWER_ROWS]:  # Pipe is alone there, and is listed with its reason.
            return
        require(bool(peers), f"no peer has loaded {table}")
        fastest = min(peers, key=peers.__getitem__)
        bench.report(f"{table}: {own} / the fastest peer", figures[own].seconds / peers[fastest], 1, fastest)
    sizes = {name: one.megabytes for name, one in figures.items() if not name.startswith("tidegate")}
    smallest = min(sizes, key=sizes.__getitem__)
    bench.report(f"{table}: bytes written / the smallest peer's", ours.megabytes / sizes[smallest], 1, smallest)
    bench.report(f"{table}: peak memory", ours.peak_mib, 256, unit=" MiB")


def compare(bench: Bench, load: Load, bucket: S3Bucket, groups: list[Tools]) -> list[str]:
    """Reports against the limits, and gives a line for each tool."""
    table, expected = load.workload.table, checksum(load)
    floors: list[Measurement] = []
    runs: dict[str, list[Figures]] = defaultdict(list)
    left_out: dict[str, str] = {}
    for _ in range(bench.repeats):
        if ON_DISK in groups:
            floors.append(measure(bench.bin / "copy_floor", bench.url, table))
        for name, tool in [entry for tools in groups for entry in tools.items() if entry[0] not in left_out]:
            outcome = try_tool(bench, tool, load, bucket, expected)
            if isinstance(outcome, Figures):
                runs[name].append(outcome)
            else:
                require(not name.startswith("tidegate"), f"{name}: {outcome}")
                left_out[name] = outcome
    figures = {name: medians(some) for name, some in runs.items() if name not in left_out}
    if ON_DISK in groups:
        ours, floor = figures["tidegate"].seconds, statistics.median(floor.seconds for floor in floors)
        bench.report(f"{table}: full load / floor", ours / floor, 1.25, f"{ours:.2f} s, {floor:.2f} s")
    judge(bench, table, figures, groups)
    title = f"{table}, {int(bench.sql(f'SELECT count(*) FROM {table}')):,} rows"
    cells = {name: " | ".join(f"{value:.3g}" for value in vars(one).values()) for name, one in figures.items()}
    return [f"| {title} | {name} | {text} |" for name, text in (cells | left_out).items()]


def compare_all(bench: Bench, rows: int, groups: list[Tools]) -> None:
    project, lines = bench.project("peers"), []
    with Minio() as store:
        bucket = store.new_bucket()
        load_of = partial(Load, project.program, bench.url.replace("postgres:", "postgresql:", 1))
        for workload in WORKLOADS:
            fill(bench, workload, int(rows * workload.share))
            load = load_of(workload, project.folder, f"{bucket.uri}/lake", bucket.env())
            lines += compare(bench, load, bucket, groups)
            bench.drop(workload.table)
    heading = "| Table | Tool | Seconds | Its CPU | Database's CPU | Peak MiB | MB written |\n" + "|---" * 7 + "|"
    bench.appendix += ["", heading, *lines]


def measure_peers(bench: Bench, rows: int) -> None:
    compare_all(bench, rows, [ON_DISK, IN_S3])


def measure_pipe(bench: Bench, rows: int) -> None:
    compare_all(bench, rows // 200, [ON_FEWER_ROWS])
