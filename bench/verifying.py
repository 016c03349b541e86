"""`verify`, `--keys` and `--repair`, against a full load of the same table."""

from harness import Bench, Measurement, measure, median_peak, median_seconds, require
from support.server import BIN

DAMAGED = 100


def differences(verdict: Measurement) -> int:
    return sum(verdict.result(kind) for kind in ("missing", "extra", "different", "pending"))


def damage(bench: Bench, rows: int) -> None:
    """Spread evenly over the older half of the table, and unseen by its cursor."""
    ids = f"SELECT i * {rows // 2 // DAMAGED} FROM generate_series(1, {DAMAGED}) AS i"
    measure(BIN / "psql", "-Xq", "-c", f"UPDATE orders SET amount = amount + 0.01 WHERE id IN ({ids})", bench.url)


def measure_verifying(bench: Bench, rows: int) -> None:
    project = bench.project("verified")
    bench.fill(rows)
    verify = ("verify", "shop", "--threads", "2")
    loads, by_values, by_keys = [], [], []
    for _ in range(bench.repeats + 1):
        project.start_afresh()
        loads.append(project.run())
        bench.settle()
        by_values.append(project.tidegate(*verify))
        by_keys.append(project.tidegate(*verify, "--keys"))
        for verdict in (by_values[-1], by_keys[-1]):
            require(verdict.result("source_rows") == verdict.result("lake_rows") == rows, "rows were not compared")
            require(differences(verdict) == 0, "a fresh load differs from its source")
    load, values, keys = (median_seconds(runs[1:]) for runs in (loads, by_values, by_keys))
    bench.report("Verify / full load", values / load, 1.5, f"{values:.2f} s, {load:.2f} s")
    bench.report(f"Peak memory of verify, {rows:,} rows", median_peak(by_values), 500, unit=" MiB")
    bench.report("Verify --keys / full load", keys / load, 0.5, f"{keys:.2f} s; {median_peak(by_keys):.0f} MiB")

    damage(bench, rows)
    before = set(project.table.rglob("*"))
    repair = project.tidegate(*verify, "--repair")
    require(differences(repair) == repair.result("different") == DAMAGED, "other rows were found than were damaged")
    written = sum(path.stat().st_size for path in set(project.table.rglob("*")) - before)
    project.verify()
    details = f"with metadata; {repair.seconds:.2f} s, {repair.peak_mib:.0f} MiB"
    bench.report(f"Written by a repair of {DAMAGED} rows", written / 1e6, 1, details, " MB")
