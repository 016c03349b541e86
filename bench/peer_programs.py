"""Loads by the peers that are libraries: peer_programs.py PEER URL TABLE TARGET

It runs in their environment. Each imports only what it needs, since its start is part of its time.
"""

import os
import sqlite3  # noqa: F401  Before any wheel loads the system's libstdc++, which is too old for it.
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

BATCH_ROWS = 100_000
WIDE = bool(os.environ.get("PEER_WIDE"))  # See peer_tools.Load.


def shares(url: str, table: str, count: int) -> list[str]:
    """Queries that share the table's pages, as the floor's do."""
    import psycopg2

    with psycopg2.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT pg_relation_size(%s) / current_setting('block_size')::int", [table])
        (pages,) = cursor.fetchone()
    bounds = [f"'({pages * part // count},0)'" for part in range(count + 1)]
    return [f"SELECT * FROM {table} WHERE ctid >= {low} AND ctid < {high}" for low, high in pairwise(bounds)]


def write(batches: Any, path: str) -> None:
    import pyarrow.parquet

    parquet: Any = pyarrow.parquet
    with parquet.ParquetWriter(path, batches.schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)


def adbc(url: str, table: str, target: str) -> None:
    from adbc_driver_postgresql import dbapi

    def copy(number: int, sql: str) -> None:
        with dbapi.connect(url) as connection, connection.cursor() as cursor:
            if WIDE:
                cursor.adbc_statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(64 << 20)})
            cursor.execute(sql)
            write(cursor.fetch_record_batch(), f"{target}/{number}.parquet")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(copy, range(2), shares(url, table, 2)))


def connectorx(url: str, table: str, target: str) -> None:
    from connectorx import read_sql

    queries = shares(url, table, 16 if WIDE else 2)
    write(read_sql(url, queries, return_type="arrow_stream", batch_size=BATCH_ROWS), f"{target}/0.parquet")


def dlt_rows(url: str, table: str, **options: Any) -> Any:
    from dlt.sources.sql_database import sql_table

    return sql_table(
        url.replace("postgresql:", "postgresql+psycopg2:"),
        table=table,
        backend="connectorx",
        chunk_size=BATCH_ROWS,
        reflection_level="full_with_precision",
        backend_kwargs={"conn": url, "return_type": "arrow_stream"},
        **options,
    )


def dlt(url: str, table: str, target: str) -> None:
    if WIDE:
        os.environ.update(NORMALIZE__WORKERS="2", DATA_WRITER__FILE_MAX_ITEMS=str(BATCH_ROWS))
    from dlt import destinations, pipeline

    pipeline("shop", destination=destinations.filesystem(target)).run(
        dlt_rows(url, table), loader_file_format="parquet"
    )


def dlt_merge(url: str, table: str, target: str) -> None:
    """Its first load appends, since it would upsert 1,000 rows at a time."""
    from dlt import destinations, pipeline, sources

    merges = os.path.exists(f"{target}/lake")
    pipeline("shop", destination=destinations.filesystem(f"{target}/lake")).run(
        dlt_rows(url, table, incremental=sources.incremental("updated_at")),
        table_format="iceberg",
        primary_key="id",
        write_disposition={"disposition": "merge", "strategy": "upsert"} if merges else "append",
    )


def pyiceberg_merge(url: str, table: str, target: str) -> None:
    """ConnectorX reads the rows. The bookmark is a property of the table."""
    from connectorx import read_sql
    from pyiceberg.catalog import load_catalog

    catalog = load_catalog("c", type="sql", uri=f"sqlite:///{target}/catalog.db", warehouse=f"file://{target}/lake")
    catalog.create_namespace_if_not_exists("shop")
    lake = catalog.load_table(("shop", table)) if catalog.table_exists(("shop", table)) else None
    since = lake.properties["since"] if lake else "-infinity"
    rows = read_sql(url, f"SELECT * FROM {table} WHERE updated_at > '{since}'", return_type="arrow")
    with (lake or catalog.create_table(("shop", table), rows.schema)).transaction() as commit:
        if lake:
            commit.upsert(rows, join_cols=["id"])
        else:
            commit.append(rows)
        commit.set_properties(since=str(rows.group_by([]).aggregate([("updated_at", "max")])[0][0]))


def apitap(url: str, table: str, target: str) -> None:
    from apitap import transfer

    transfer(url, target, table=f"public.{table}", **({"parallel": 8, "chunk_bytes": 16 << 20} if WIDE else {}))


def apitap_log(url: str, table: str, target: str) -> None:
    """The first call loads the table, and later ones drain the log."""
    os.environ["APITAP_PG_BINARY"] = "1"
    from apitap import transfer

    transfer(url, target, table=f"public.{table}", mode="log_based")


if __name__ == "__main__":
    programs = (adbc, connectorx, dlt, dlt_merge, pyiceberg_merge, apitap, apitap_log)
    {program.__name__: program for program in programs}[sys.argv[1]](*sys.argv[2:])
