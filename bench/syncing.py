"""What `sync` asks of the store and of Postgres for tables that have not changed."""

import json
import re

from harness import Bench, measure, require
from support.buckets import Minio
from support.http_proxy import HttpProxy
from support.server import BIN, Server

TABLES = 500
LEAST_FOR_A_CURSOR = 10_000

FILL = """
DO $$ BEGIN FOR number IN 1..{tables} LOOP
  EXECUTE format($sql$
    CREATE TABLE t%1$s AS SELECT i AS id, timestamptz '2024-01-01' + i * interval '1 minute' AS updated_at
      FROM generate_series(1, {rows}) AS i;
    ALTER TABLE t%1$s ADD PRIMARY KEY (id); CREATE INDEX ON t%1$s (updated_at); ANALYZE t%1$s $sql$, number);
  COMMIT;
END LOOP; END $$"""


def measure_syncing(bench: Bench, rows: int) -> None:
    """`rows` plays no part. The server is its own, since it logs every statement."""
    logging = {"log_statement": "all", "log_connections": "on", "log_line_prefix": ""}
    with Server(autovacuum="off", **logging) as server, Minio() as store:
        url = server.url() + "?sslmode=disable"
        measure(BIN / "psql", "-Xq", "-c", FILL.format(tables=TABLES, rows=LEAST_FOR_A_CURSOR), url)
        bucket = store.new_bucket()
        command = (bench.bin / "tidegate", "sync", url, bucket.uri, "--threads", "8", "--output", "json")
        measure(*command, env=bucket.env())
        log = server.folder / "log"
        start = log.stat().st_size
        with HttpProxy(bucket.port) as proxy:
            idle = measure(*command, env=bucket.env(proxy.port))
        logged = log.read_bytes()[start:].decode()

    tables = json.loads(idle.output)["pipelines"][0]["tables"]
    require(len(tables) == TABLES, "tables are missing")
    require(all(t["method"] == "incremental" and not t["changed"] for t in tables), "not all are idle cursor tables")
    requests = len(proxy.requests)
    queries = len(re.findall(r"^LOG:  (?:statement|execute [^:]*): ", logged, re.MULTILINE))
    connections = logged.count("connection authorized")
    require(queries > 0 and connections > 0, "the server logged nothing")
    name = f"`sync` of {TABLES} unchanged tables"
    bench.report(f"{name}: store requests a table", requests / TABLES, 6, f"{requests:,} in {idle.seconds:.1f} s")
    bench.report(f"{name}: queries a table", queries / TABLES, 4, f"{queries:,}")
    bench.report(f"{name}: connections", connections, 8, "all that it opened, with 8 threads")
