"""Full loads of four tables by tidegate and by its peers. No time counts unless the output equals the source."""

import math
import os
import shutil
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from figures import HEADING, Figures, Sizes, medians, observe, sizes_in
from harness import Bench, Measurement, measure, require
from peer_tools import HAS_WIDE_SETTINGS, IN_S3, ON_DISK, ON_FEWER_ROWS, Load, Tools, Workload, checksum
from support.buckets import Minio, S3Bucket
from support.taps import installed

WORKLOADS = [
    Workload("orders", 1, "updated_at", "id"),
    Workload("lineitem", 0.6, "l_orderkey", "l_orderkey"),
    Workload("wide", 0.2, "updated_at", "id"),
    Workload("uuid_keys", 1, "updated_at", None),
]
LINEITEM_ROWS_AT_SCALE_1 = 6_000_000


def fill(bench: Bench, workload: Workload, rows: int) -> None:
    if workload.table != "lineitem":
        bench.fill(rows, f"{workload.table}.sql")
        return
    flags = ["csv", f"--scale-factor={rows / LINEITEM_ROWS_AT_SCALE_1}", "--tables=lineitem", "--stdout", "--quiet"]
    with subprocess.Popen([installed("peers", "tpchgen-cli"), *flags], stdout=subprocess.PIPE) as generator:
        bench.fill(rows, "lineitem.sql", generator.stdout)
    require(generator.returncode == 0, "lineitem was not generated")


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

    def gather() -> Sizes:
        fetch_and_empty(bucket, load.out)
        for own in load.out.glob("*/_dlt_*"):
            shutil.rmtree(own)
        return sizes_in(load.out)

    try:
        figures = observe(bench, partial(tool, load), gather)
        found = checksum(load, load.out)
    except SystemExit as failure:
        gather()
        return "it failed: " + str(failure).strip().splitlines()[-1][:200]
    return figures if found == expected else f"its rows differ from the source's: {found} and {expected}"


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
    wide: dict[str, bool] = {}  # Whichever was faster in the first turn.
    for _ in range(bench.repeats):
        if ON_DISK in groups:
            floors.append(measure(bench.bin / "copy_floor", bench.url, table))
        for name, tool in [entry for tools in groups for entry in tools.items() if entry[0] not in left_out]:
            ways = [wide[name]] if name in wide else [False, True] if name in HAS_WIDE_SETTINGS else [False]
            outcomes = {way: try_tool(bench, tool, replace(load, wide=way), bucket, expected) for way in ways}
            wide[name], outcome = min(outcomes.items(), key=lambda entry: getattr(entry[1], "seconds", math.inf))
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
    cells = {name: one.cells() for name, one in figures.items()} | left_out
    return [f"| {title} | {name}{', wide' if wide[name] else ''} | {text} |" for name, text in cells.items()]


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
    bench.appendix += ["", HEADING, *lines]


def measure_peers(bench: Bench, rows: int) -> None:
    compare_all(bench, rows, [ON_DISK, IN_S3])


def measure_pipe(bench: Bench, rows: int) -> None:
    compare_all(bench, rows // 100, [ON_FEWER_ROWS])
