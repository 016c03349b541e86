"""Fails unless Polars finds in a lake's orders table what the source has in its own: verify.py URL PLACE [TABLE]"""

import datetime
import os
import re
import sys
from urllib.parse import urlsplit

import polars as pl
import psycopg2
from pyiceberg.table import StaticTable
from support.mysql import Session

TOTALS = """
SELECT count(*), count(DISTINCT id), sum(id), sum(CAST(customer_id AS bigint)), sum(amount), sum(quantity),
       sum(CAST(is_gift AS int)), sum(length(status)), sum(length(note)), count(reference), max(updated_at)
FROM {}
"""


def source_totals(url: str, sql: str) -> tuple[object, ...]:
    if url.startswith("mysql:"):
        session = Session(urlsplit(url).port or 0, urlsplit(url).path[1:])
        *totals, latest = session.sql("SET time_zone = '+00:00';" + re.sub("AS (big)?int", "AS signed", sql))[0]
        return (*totals, latest.replace(tzinfo=datetime.UTC))
    with psycopg2.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(sql)
        return tuple(cursor.fetchone())


def with_source_types(lake: pl.LazyFrame) -> pl.LazyFrame:
    """Rows that came as text may have lost what text does not say: that a number is exact, or a time is in UTC."""
    schema = lake.collect_schema()
    if schema["amount"].is_float():
        lake = lake.with_columns(pl.col("amount").cast(pl.String).cast(pl.Decimal(38, 2)))
    if schema["updated_at"] == pl.Datetime("us", None):
        lake = lake.with_columns(pl.col("updated_at").dt.replace_time_zone("UTC"))
    return lake


def open_table(location: str) -> StaticTable:
    variables = {"endpoint": "AWS_ENDPOINT_URL", "region": "AWS_REGION"}
    return StaticTable.from_metadata(location, {f"s3.{key}": os.getenv(name, "") for key, name in variables.items()})


def main(url: str, location: str, table: str = "orders") -> None:
    expected = source_totals(url, TOTALS.format(table))
    is_file = location.endswith(".parquet")
    lake = with_source_types(pl.scan_parquet(location) if is_file else pl.scan_iceberg(open_table(location)))
    totals = [
        pl.len(),
        pl.col("id").n_unique(),
        pl.col("id").sum(),
        pl.col("customer_id").cast(pl.Int64).sum(),
        pl.col("amount").sum(),
        pl.col("quantity").sum(),
        pl.col("is_gift").sum(),
        pl.col("status").str.len_chars().sum(),
        pl.col("note").str.len_chars().sum(),
        pl.col("reference").count(),
        pl.col("updated_at").max(),
    ]
    found = lake.select(total.alias(str(i)) for i, total in enumerate(totals)).collect().row(0)
    if found != expected:
        sys.exit(f"the lake has {found}\nthe source has {expected}")


if __name__ == "__main__":
    main(*sys.argv[1:])
