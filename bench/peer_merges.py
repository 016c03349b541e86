"""A day's changes merged into Iceberg by tidegate, by dlt and by PyIceberg; and the start of the first two."""

import sys
from collections.abc import Callable
from pathlib import Path

from harness import CHANGES, HERE, Bench, Measurement, measure, median_peak, median_seconds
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
    theirs: dict[str, list[Measurement]] = {name: [] for name in PEERS}
    for name in PEERS:
        run_peer(bench, name, project.folder / name)
    ours = []
    for _ in range(bench.repeats):
        bench.churn(CHANGES)
        bench.settle()
        ours.append(project.run())
        for name, runs in theirs.items():
            runs.append(run_peer(bench, name, project.folder / name))
    project.verify()
    for name, runs in theirs.items():
        verify_peer(bench, project.folder / name)
        own, peer = median_seconds(ours), median_seconds(runs)
        details = f"{own:.3f} s and {median_peak(ours):.0f} MiB; {peer:.1f} s and {median_peak(runs):.0f} MiB"
        bench.report(f"A run after {CHANGES:,} changes / {name}'s", own / peer, 0.05, details)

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
