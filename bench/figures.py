"""What is recorded of each tool in a comparison."""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path

from harness import Bench, Measurement

HEADING = "| Work | Tool | Seconds | Its CPU | Database's CPU | Peak MiB | MB written |\n" + "|---" * 7 + "|"
Sizes = dict[str, int]


@dataclass
class Figures:
    seconds: float
    cpu_seconds: float
    database_seconds: float
    peak_mib: float
    megabytes: float

    def cells(self) -> str:
        return " | ".join(f"{value:.3g}" if value < 1000 else f"{value:,.0f}" for value in astuple(self))


def medians(runs: list[Figures]) -> Figures:
    return Figures(*(statistics.median(values) for values in zip(*map(astuple, runs), strict=True)))


def database_seconds(bench: Bench) -> float:
    """Of the sessions that have ended, once the server has waited for them."""
    time.sleep(0.2)
    pid = (bench.server.folder / "data/postmaster.pid").read_text().split()[0]
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")


def sizes_in(folder: Path) -> Sizes:
    return {str(path): path.stat().st_size for path in folder.rglob("*") if path.is_file()}


def observe(bench: Bench, tool: Callable[[], Measurement], sizes: Callable[[], Sizes]) -> Figures:
    """What it has written is the files that `sizes` has gained."""
    files, database = sizes(), database_seconds(bench)
    run = tool()
    database = database_seconds(bench) - database
    written = sum(size for name, size in sizes().items() if name not in files)
    return Figures(run.seconds, run.cpu_seconds, database, run.peak_mib, written / 1e6)


def tabulate(bench: Bench, work: str, figures: dict[str, Figures]) -> None:
    bench.appendix += ["", HEADING, *(f"| {work} | {name} | {one.cells()} |" for name, one in figures.items())]
