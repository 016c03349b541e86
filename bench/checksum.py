"""Prints the count of rows and a sum of their hashes: checksum.py URL TABLE [FOLDER]

They are those of the source's table, or of the Iceberg table or Parquet files in the folder. Each value is first cast
to its source column's type, so a tool may write a decimal as text or a uuid as bytes, but may not change one.
"""

import sys
import tempfile
from pathlib import Path

import duckdb
import polars as pl
import psycopg2
from pyiceberg.table import StaticTable

COLUMNS = """
SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


# Its pieces, sorted, since jsonb keeps no order of keys.
JSON = "list_sort(string_split_regex(json({}), '[{{}},]'))"


def main(url: str, table: str, folder: str = "") -> None:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    with psycopg2.connect(url) as connection, connection.cursor() as cursor, tempfile.NamedTemporaryFile() as csv:
        cursor.execute(COLUMNS, [table])
        values = [JSON.format(name) if kind == "jsonb" else f"CAST({name} AS {kind})" for name, kind in cursor]
        rows = f"read_parquet('{folder}/**/*.parquet', union_by_name = true)"
        if folder and Path(folder, "metadata/version-hint.text").exists():
            rows = "lake"
            database.register(rows, pl.scan_iceberg(StaticTable.from_metadata(folder)).collect().to_arrow())
        if not folder:
            cursor.copy_expert(f"COPY {table} TO STDOUT (FORMAT csv, HEADER)", csv)
            csv.flush()
            rows = f"read_csv('{csv.name}', header = true, all_varchar = true, escape = '\"')"
        print(database.sql(f"SELECT count(*), sum(hash({', '.join(values)})) FROM {rows}").fetchone())


if __name__ == "__main__":
    main(*sys.argv[1:])
