"""Loads to local disk, against the speed at which Postgres can hand over rows."""

from harness import CHANGES, Bench, measure, median_peak, median_seconds, require


def measure_loads(bench: Bench, rows: int) -> None:
    project = bench.project("disk")
    for count in (rows // 10, rows):
        bench.fill(count)
        floors, loads = [], []
        for _ in range(bench.repeats + 1):
            project.start_afresh()
            floors.append(measure(bench.bin / "copy_floor", bench.url, "orders"))
            loads.append(project.run())
            require(int(floors[-1].output) == loads[-1].result("inserted") == count, "rows are missing")
        project.verify()
        bench.report(f"Peak memory of a full load, {count:,} rows", median_peak(loads), 256, unit=" MiB")
    floor, load = median_seconds(floors[1:]), median_seconds(loads[1:])
    written = loads[-1].result("bytes_written") / 1e6
    bench.report("Full load / floor", load / floor, 1.25, f"{load:.2f} s, {floor:.2f} s; {written:.0f} MB written")

    runs = []
    for _ in range(bench.repeats):
        bench.churn(CHANGES)
        runs.append(bench.run_after_changes(project))
    project.verify()
    day = median_seconds(runs)
    bench.report(f"Run after {CHANGES:,} changes / full load", day / load, 0.05, f"{day:.3f} s")


def measure_partitions(bench: Bench, rows: int) -> None:
    """Every batch has rows of every partition, which is the worst case."""
    project = bench.project("partitioned")
    if bench.rows != rows:
        bench.fill(rows)
    project.start_afresh(partition_by="bucket(1000, customer_id)")
    load = project.run()
    require(load.result("inserted") >= rows, "rows are missing")
    details = f"{load.seconds:.1f} s; {len(list(project.table.glob('data/*'))):,} files"
    bench.report("Peak memory of a full load into 1,000 partitions", load.peak_mib, 400, details, " MiB")
