"""Full loads by the peers that are libraries: peer_programs.py PEER URL TABLE TARGET

It runs in their environment. Each imports only what it needs, since its start is part of its time.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

BATCH_ROWS = 100_000


def halves(url: str, table: str) -> list[str]:
    """Two queries that share the table's pages, as the floor's do."""
    import psycopg2

    with psycopg2.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT pg_relation_size(%s) / current_setting('block_size')::int / 2", [table])
        (middle,) = cursor.fetchone()
    return [f"SELECT * FROM {table} WHERE ctid {side} '({middle},0)'" for side in ("<", ">=")]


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
            cursor.execute(sql)
            write(cursor.fetch_record_batch(), f"{target}/{number}.parquet")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(copy, range(2), halves(url, table)))


def connectorx(url: str, table: str, target: str) -> None:
    from connectorx import read_sql

    write(read_sql(url, halves(url, table), return_type="arrow_stream", batch_size=BATCH_ROWS), f"{target}/0.parquet")


def dlt(url: str, table: str, target: str) -> None:
    from dlt import destinations, pipeline
    from dlt.sources.sql_database import sql_table

    rows = sql_table(
        url.replace("postgresql:", "postgresql+psycopg2:"),
        table=table,
        backend="connectorx",
        chunk_size=BATCH_ROWS,
        reflection_level="full_with_precision",
        backend_kwargs={"conn": url, "return_type": "arrow_stream"},
    )
    pipeline("shop", destination=destinations.filesystem(target)).run(rows, loader_file_format="parquet")


def apitap(url: str, table: str, target: str) -> None:
    from apitap import transfer

    transfer(url, target, table=f"public.{table}")


if __name__ == "__main__":
    {program.__name__: program for program in (adbc, connectorx, dlt, apitap)}[sys.argv[1]](*sys.argv[2:])
