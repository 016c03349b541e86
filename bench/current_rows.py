"""Works out the orders that a peer's changes come to, as one Parquet file: current_rows.py PEER PLACE FILE

Rivet writes a list of changes, and apitap equality deletes, which neither Polars nor PyIceberg applies.
"""

import sys
from pathlib import Path

import polars as pl
from pyiceberg.manifest import DataFileContent
from verify import open_table


def rivet(folder: str) -> list[pl.DataFrame]:
    snapshot = pl.read_parquet(f"{folder}/snapshot/*.parquet").with_columns(__op=pl.lit("insert"))
    return [snapshot, *(pl.read_parquet(path) for path in sorted(Path(folder).glob("*.parquet")))]


def apitap(metadata: str) -> list[pl.DataFrame]:
    """A commit's deletes come before its rows."""
    table, files = open_table(metadata), []
    snapshot = table.current_snapshot()
    assert snapshot is not None
    for manifest in snapshot.manifests(table.io):
        for entry in manifest.fetch_manifest_entry(table.io):
            is_data = entry.data_file.content == DataFileContent.DATA
            with table.io.new_input(entry.data_file.file_path).open() as file:
                rows = pl.read_parquet(file.read()).with_columns(__op=pl.lit("insert" if is_data else "delete"))
            files.append(((entry.sequence_number, is_data), rows))
    return [rows for _, rows in sorted(files, key=lambda file: file[0])]


if __name__ == "__main__":
    peer, place, target = sys.argv[1:]
    changes = pl.concat({"Rivet": rivet, "apitap": apitap}[peer](place), how="diagonal")
    changes.unique("id", keep="last").filter(pl.col("__op") != "delete").write_parquet(target)
