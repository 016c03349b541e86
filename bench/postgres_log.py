"""Postgres's log, against the speed at which the server can decode it."""

import os

from harness import Bench, Measurement, all_seconds, measure, median_seconds, require
from support.server import BIN

CHANGES = 1_000_000

# In transactions of 100: three fifths are updates all over the table, three tenths inserts, and a tenth deletes.
WORKLOAD = """
DO $$ DECLARE top bigint := (SELECT max(id) FROM orders); BEGIN FOR batch IN 0 .. {changes} / 100 - 1 LOOP
  UPDATE orders SET status = 'returned', amount = amount + 1, updated_at = now()
  WHERE id = ANY (ARRAY(SELECT 2 * (1 + ({day} * {changes} + batch * 60 + i) * 7919::bigint % ({rows} / 2))
                        FROM generate_series(1, 60) AS i));
  INSERT INTO orders SELECT top + i, i, 'new', 9.99, 1, false, md5((top + i)::text)::uuid, 'leave at door', now(), now()
  FROM generate_series(batch * 30 + 1, batch * 30 + 30) AS i;
  DELETE FROM orders WHERE id = ANY (ARRAY(SELECT 2 * (({day} * {changes} / 10 + batch * 10 + i) * 7919::bigint
                                                       % ({rows} / 2)) + 1 FROM generate_series(1, 10) AS i));
  COMMIT;
END LOOP; END $$
"""


def drain(bench: Bench) -> Measurement:
    """`pg_recvlogical` reads a copy of our slot, with our options, to the end of the log."""
    slot = bench.sql("SELECT slot_name FROM pg_replication_slots")
    end = bench.sql("SELECT pg_current_wal_flush_lsn()")
    bench.sql(f"SELECT pg_copy_logical_replication_slot('{slot}', 'floor', false)")
    options = ["-o", "proto_version=1", "-o", f"publication_names={slot}", "--fsync-interval=0", "--no-loop"]
    done = measure(
        BIN / "pg_recvlogical", "-d", bench.url, "-S", "floor", "--start", "-E", end, "-f", os.devnull, *options
    )
    bench.sql("SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots WHERE active")
    bench.sql("SELECT pg_drop_replication_slot('floor')")
    return done


def measure_postgres_log(bench: Bench, rows: int) -> None:
    project = bench.project("postgres_log")
    bench.fill(rows)
    project.start_afresh(replication_method="log_based")
    project.run()
    floors, runs = [], []
    for day in range(bench.repeats):
        bench.sql(WORKLOAD.format(changes=CHANGES, rows=rows, day=day))
        bench.settle()
        floors.append(drain(bench))
        runs.append(project.run())
        require(runs[-1].result("rows_read") == CHANGES, "changes are missing")
    project.verify()
    floor, run = median_seconds(floors), median_seconds(runs)
    details = f"{run:.2f} s, {floor:.2f} s; all runs: {all_seconds(runs)}; all drains: {all_seconds(floors)}"
    bench.report(f"{CHANGES:,} Postgres changes applied / pg_recvlogical", run / floor, 1.25, details)

    count = min(5 * CHANGES, rows // 2)
    bench.sql(f"UPDATE orders SET amount = amount + 1 WHERE id % 2 = 0 AND id <= {2 * count}")
    large = project.run()
    require(large.result("updated") == count, "changes are missing")
    project.verify()
    name = f"Peak memory for one Postgres transaction of {count:,} rows"
    bench.report(name, large.peak_mib, 500, f"{large.seconds:.1f} s", " MiB")
    project.tidegate("state", "reset", "shop", "--drop-slot")
