"""What a run after a few changes costs, by the size of its table and by where the changes fall."""

import statistics
import sys

from harness import CHANGES, HERE, Bench, measure, median_peak, median_seconds, require

# Prints its own seconds, for the second of two scans.
SCAN_KEYS = """
import pathlib, sys, time, pyarrow.parquet
from concurrent.futures import ThreadPoolExecutor

def scan(path):
    file = pyarrow.parquet.ParquetFile(path)
    for group in range(file.num_row_groups):
        file.read_row_group(group, columns=["id"], use_threads=False)

paths = [path for path in pathlib.Path(sys.argv[1]).iterdir() if "deletes" not in path.name]
for _ in range(2):
    start = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(scan, paths))
print(time.perf_counter() - start)
"""


def measure_scale(bench: Bench, rows: int) -> None:
    project, days, peaks = bench.project("scale"), [], []
    for count in (rows // 10, rows * 5):
        bench.fill(count)
        loads, runs = [], []
        for _ in range(bench.repeats):
            project.start_afresh()
            loads.append(project.run())
            require(loads[-1].result("inserted") == count, "rows are missing")
        details = f"{median_seconds(loads):.1f} s"
        peaks.append(median_peak(loads))
        bench.report(f"Peak memory of a full load, {count:,} rows", peaks[-1], 256, details, " MiB")
        for _ in range(bench.repeats):
            bench.churn(CHANGES, among=count // 100)
            runs.append(bench.run_after_changes(project))
        project.verify()
        days.append(median_seconds(runs))
    bench.drop("orders")
    bench.report("The larger load's peak memory / the smaller's", peaks[1] / peaks[0], 1.25)
    name = f"Changes among the newest 1% of ids, {rows * 5:,} rows against {rows // 10:,}"
    bench.report(name, max(days) / min(days), 2, f"{days[1]:.3f} s, {days[0]:.3f} s")


def measure_spread(bench: Bench, rows: int) -> None:
    project = bench.project("spread")
    for table, script in (("orders", "churn.sql"), ("uuid_keys", "uuid_churn.sql")):
        bench.fill(rows, f"{table}.sql")
        project.start_afresh(name=table)
        project.run()
        folder = project.table.with_name(table)
        runs, idle, scans = [], [], []
        for _ in range(bench.repeats):
            bench.churn(CHANGES, script)
            runs.append(bench.run_after_changes(project))
            idle.append(project.run())
            require(idle[-1].result("rows_read") == 0, "unchanged rows were read")
            scans.append(float(measure(sys.executable, "-c", SCAN_KEYS, folder / "data").output))
        sums = {measure(sys.executable, HERE / "checksum.py", bench.url, table, *at).output for at in ([], [folder])}
        require(len(sums) == 1, "the lake differs from the source")
        bench.drop(table)
        run, rest, scan = median_seconds(runs), median_seconds(idle), statistics.median(scans)
        name = f"{table}: changes all over, less a run with none / a scan of the keys"
        bench.report(name, (run - rest) / scan, 1.5, f"{run:.3f} s, {rest:.3f} s, {scan:.3f} s")
