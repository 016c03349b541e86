"""A day's changes merged into Iceberg by tidegate, by dlt and by PyIceberg; and the start of the first two."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from figures import Figures, medians, observe, sizes_in, tabulate
from harness import CHANGES, HERE, Bench, Measurement, measure, median_seconds
from peer_tools import OFFLINE, Load, library
from peers import WORKLOADS
from support.taps import installed

PEERS = {"dlt": "dlt_merge", "PyIceberg": "pyiceberg_merge"}


def run_peer(bench: Bench, name: str, home: Path) -> Measurement:
    """The first call loads the table, and later ones merge."""
    home.mkdir(parents=True, exist_ok=True)
    load = Load(bench.bin / "tidegate", bench.url.replace("postgres:", "postgresql:", 1), WORKLOADS[0], home, "", {})
    return library(PEERS[name], load, str(home))


def verify_peer(bench: Bench, home: Path) -> None:
    newest = max(home.rglob("orders/metadata/*.metadata.json"))
    measure(sys.executable, HERE / "verify.py", bench.url, newest)


def measure_peer_merges(bench: Bench, rows: int) -> None:
    bench.fill(rows)
    project = bench.project("peer_merges")
    project.start_afresh()
    project.run()
    tools: dict[str, Callable[[], Measurement]] = {"tidegate": project.run}
    for name in PEERS:
        tools[name] = partial(run_peer, bench, name, project.folder / name)
        tools[name]()
    runs: dict[str, list[Figures]] = {name: [] for name in tools}
    for _ in range(bench.repeats):
        bench.churn(CHANGES)
        for name, tool in tools.items():
            bench.settle()
            lake = project.table if name == "tidegate" else project.folder / name / "lake"
            runs[name].append(observe(bench, tool, partial(sizes_in, lake)))
    project.verify()
    figures = {name: medians(some) for name, some in runs.items()}
    for name in PEERS:
        verify_peer(bench, project.folder / name)
        bench.report(
            f"A run after {CHANGES:,} changes / {name}'s", figures["tidegate"].seconds / figures[name].seconds, 0.05
        )
    tabulate(bench, f"{CHANGES:,} changes on {rows:,} rows", figures)

    home = project.folder / "dlt"
    pairs: dict[str, tuple[Callable[[], Measurement], ...]] = {
        "--version": (
            lambda: measure(project.program, "--version"),
            lambda: measure(installed("peers", "dlt"), "--version", env=OFFLINE | {"HOME": str(home)}),
        ),
        "A run with no change": (project.run, lambda: run_peer(bench, "dlt", home)),
    }
    for name, pair in pairs.items():
        turns = [[run() for run in pair] for _ in range(bench.repeats + 5)]
        own, peer = (median_seconds([turn[side] for turn in turns]) for side in (0, 1))
        bench.report(f"{name} / dlt's", own / peer, 0.1, f"{own:.3f} s, {peer:.2f} s")
