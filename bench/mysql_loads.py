"""MySQL's tables and its log, against the speed at which the server can hand them over."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from harness import HERE, Bench, Project, all_seconds, measure, median_peak, median_seconds, require
from support.mysql import PASSWORD, Mysql, MysqlServer
from support.server import BIN

CHANGES = 1_000_000
CREDENTIALS = {"MYSQL_PWD": PASSWORD}


@contextmanager
def orders(bench: Bench, rows: int) -> Iterator[tuple[Mysql, Project]]:
    """A server whose buffers hold the whole table, and a project that reads it with no TLS, as the floors do."""
    memory = {"innodb_buffer_pool_size": f"{256 + rows // 6000}M", "innodb_redo_log_capacity": "1G"}
    with MysqlServer("mysql", **memory) as server:
        shop = Mysql(server, "shop")
        shop.sql(f"SET @count = {rows};" + (HERE / "workloads/orders_mysql.sql").read_text().rstrip())
        settle(shop)
        project = bench.project("mysql")
        project.url = shop.url + "?ssl-mode=disabled"
        yield shop, project


def settle(shop: Mysql) -> None:
    """So that no writing goes on behind the next measurement."""
    shop.sql("FLUSH TABLES orders FOR EXPORT; UNLOCK TABLES")
    os.sync()


def churn(shop: Mysql, rows: int, day: int) -> None:
    """In transactions of 100: three fifths are updates all over the table, three tenths inserts, a tenth deletes."""
    ((top,),) = shop.sql("SELECT MAX(id) FROM orders")
    half = rows // 2
    for batch in range(CHANGES // 100):
        updated = [2 * (1 + (day * CHANGES + batch * 60 + i) * 7919 % half) for i in range(60)]
        deleted = [2 * ((day * CHANGES // 10 + batch * 10 + i) * 7919 % half) + 1 for i in range(10)]
        new = range(top + batch * 30 + 1, top + batch * 30 + 31)
        values = (f"({i}, 7, 'new', 9.99, 1, 0, RANDOM_BYTES(16), 'leave at door', NOW(6), NOW(6))" for i in new)
        shop.sql(
            "BEGIN; UPDATE orders SET status = 'returned', amount = amount + 1, updated_at = NOW(6) "
            f"WHERE id IN {tuple(updated)}; INSERT INTO orders VALUES {', '.join(values)}; "
            f"DELETE FROM orders WHERE id IN {tuple(deleted)}; COMMIT"
        )


def measure_mysql_load(bench: Bench, rows: int) -> None:
    with orders(bench, rows) as (shop, project):
        floors, loads = [], []
        for _ in range(bench.repeats + 1):
            project.start_afresh(replication_method="full")
            floors.append(measure(bench.bin / "mysql_floor", str(shop.server.port), "rows", env=CREDENTIALS))
            loads.append(project.run())
            require(int(floors[-1].output) == loads[-1].result("inserted") == rows, "rows are missing")
        project.verify()
    floor, load = median_seconds(floors[1:]), median_seconds(loads[1:])
    details = f"{load:.2f} s, {floor:.2f} s; {median_peak(loads):.0f} MiB"
    bench.report("MySQL full load / two bare clients", load / floor, 1.5, details)


def measure_mysql_log(bench: Bench, rows: int) -> None:
    with orders(bench, rows) as (shop, project):
        port = str(shop.server.port)
        client = ["--no-defaults", "--host=127.0.0.1", f"--port={port}", "--user=reader", "--ssl-mode=DISABLED"]
        client += [
            "--get-server-public-key",
            "--read-from-remote-server",
            "--to-last-log",
            f"--result-file={os.devnull}",
        ]
        project.start_afresh(replication_method="log_based")
        project.run()
        floors, undecoded, bare, runs = [], [], [], []
        for day in range(bench.repeats):
            file, offset = shop.server.log_end()
            churn(shop, rows, day)
            settle(shop)
            mysqlbinlog = [str(BIN / "mysqlbinlog"), *client, f"--start-position={offset}", file]
            floors.append(measure(*mysqlbinlog, "--verbose", "--base64-output=DECODE-ROWS", env=CREDENTIALS))
            undecoded.append(measure(*mysqlbinlog, env=CREDENTIALS))
            bare.append(measure(bench.bin / "mysql_floor", port, "log", file, str(offset), env=CREDENTIALS))
            runs.append(project.run())
            require(runs[-1].result("rows_read") == CHANGES, "changes are missing")
        project.verify()
        floor, run = median_seconds(floors), median_seconds(runs)
        name = f"{CHANGES:,} MySQL changes applied"
        details = f"{run:.2f} s, {floor:.2f} s; all runs: {all_seconds(runs)}"
        bench.report(f"{name} / mysqlbinlog decoding them", run / floor, 2, details)
        floor = median_seconds(undecoded)
        details = f"{floor:.2f} s; a bare client takes {median_seconds(bare):.2f} s"
        bench.report(f"{name} / mysqlbinlog passing them on undecoded", run / floor, 2, details)

        count = min(5 * CHANGES, rows // 2)
        shop.sql(f"UPDATE orders SET amount = amount + 1 WHERE id % 2 = 0 AND id <= {2 * count}")
        large = project.run()
        require(large.result("updated") == count, "changes are missing")
        project.verify()
        name = f"Peak memory for one MySQL transaction of {count:,} rows"
        bench.report(name, large.peak_mib, 500, f"{large.seconds:.1f} s", " MiB")
