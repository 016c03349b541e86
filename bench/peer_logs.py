"""Postgres's log, applied by tidegate and by the peers that can read it here. Each has a slot of its own."""

import sys
from collections.abc import Callable
from functools import partial

from figures import Figures, Sizes, medians, observe, sizes_in, tabulate
from harness import HERE, Bench, Measurement, measure
from peer_tools import Load, library, run_rivet
from peers import WORKLOADS
from postgres_log import CHANGES, WORKLOAD
from support.buckets import Minio
from support.catalogs import RestCatalog


def rivet(load: Load) -> Measurement:
    log = {"slot": "rivet", "initial": "snapshot", "checkpoint": str(load.home / "checkpoint"), "until_current": True}
    return run_rivet(load, {"mode": "cdc", "cdc": log})


def apitap(load: Load, catalog: RestCatalog) -> Measurement:
    names = {"endpoint": "ENDPOINT_URL", "access_key_id": "ACCESS_KEY_ID", "secret_access_key": "SECRET_ACCESS_KEY"}
    query = "&".join(f"{key}={load.s3['AWS_' + name]}" for key, name in names.items())
    return library("apitap_log", load, f"iceberg://127.0.0.1:{catalog.port}/shop?{query}")


def measure_peer_logs(bench: Bench, rows: int) -> None:
    bench.fill(rows)
    project = bench.project("peer_logs")
    project.start_afresh(replication_method="log_based")
    with Minio() as store, RestCatalog(store) as catalog:
        url, s3 = bench.url.replace("postgres:", "postgresql:", 1), catalog.bucket.env()
        load = Load(project.program, url, WORKLOADS[0], project.folder, catalog.bucket.uri, s3)
        tools: dict[str, Callable[[], Measurement]] = {
            "tidegate": project.run,
            "Rivet": partial(rivet, load),
            "apitap": partial(apitap, load, catalog),
        }
        for tool in tools.values():
            tool()
        outputs: dict[str, Callable[[], Sizes]] = {
            "tidegate": partial(sizes_in, project.table),
            "Rivet": partial(sizes_in, load.out),
            "apitap": catalog.bucket.sizes,
        }
        runs: dict[str, list[Figures]] = {name: [] for name in tools}
        for day in range(bench.repeats):
            bench.sql(WORKLOAD.format(changes=CHANGES, rows=rows, day=day))
            bench.settle()
            for name, tool in tools.items():
                runs[name].append(observe(bench, tool, outputs[name]))
        project.verify()
        figures = {name: medians(some) for name, some in runs.items()}
        places = {"Rivet": str(load.out), "apitap": catalog.client().load_table("shop.orders").metadata_location}
        for name, place in places.items():
            current = project.folder / "current.parquet"
            load.run(sys.executable, HERE / "current_rows.py", name, place, current)
            measure(sys.executable, HERE / "verify.py", bench.url, current)
            ratio = figures["tidegate"].seconds / figures[name].seconds
            bench.report(f"{CHANGES:,} Postgres changes applied / {name}'s time", ratio, 1)
        tabulate(bench, f"{CHANGES:,} logged changes", figures)
    bench.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
