"""The Chinook sample database, loaded, changed and loaded again. It is not part of this repository."""

import datetime as dt
import os
import re
from decimal import Decimal
from pathlib import Path

import pytest
from support.advice import Synced, by_table, name_of, sources
from support.databases import PASSWORD, Postgres
from support.mysql import Mysql
from support.project import ROOT, LakeTable, full, incremental

CHINOOK = Path(os.environ.get("CHINOOK_FOLDER", ROOT.parent / "shared/data/chinook"))

pytestmark = pytest.mark.skipif(
    not CHINOOK.is_dir(), reason="set CHINOOK_FOLDER to the folder of Chinook's SQL scripts"
)

source = sources("pg", "lite", "mysql")

# In SQLite's spelling. Postgres has the same names in snake case.
CURSORS = {"Invoice": "InvoiceDate", "InvoiceLine": "InvoiceLineId", "Track": "TrackId", "Artist": "ArtistId"}
OTHERS = ["Album", "Customer", "Employee", "Genre", "MediaType", "Playlist", "PlaylistTrack"]
CHANGES = """
UPDATE Invoice SET Total = 99.99, InvoiceDate = '2026-01-01 10:00:00' WHERE InvoiceId < 6;
INSERT INTO Invoice (InvoiceId, CustomerId, InvoiceDate, Total) VALUES (413, 1, '2026-01-02 00:00:00', 1.98);
INSERT INTO InvoiceLine VALUES (2241, 413, 1, 0.99, 2);
INSERT INTO Artist VALUES (276, 'sigur rós');
UPDATE Customer SET Company = NULL WHERE CustomerId = 1;
DELETE FROM PlaylistTrack WHERE PlaylistId = 17
"""


def snake_case(text):
    return re.sub(r"\b[A-Z][a-z]\w*", lambda word: re.sub("(?<=.)([A-Z])", r"_\1", word[0]).lower(), text)


def typed_rows(lite, table):
    """SQLite's rows with each value as its column's declared type means it."""
    readers = {"DATETIME": dt.datetime.fromisoformat, "NUMERIC(10,2)": lambda number: Decimal(str(number))}
    columns = [readers.get(column[2], lambda value: value) for column in lite.sql(f"PRAGMA table_info({table})")]
    return [[v if v is None else read(v) for read, v in zip(columns, row, strict=True)] for row in lite.rows(table)]


def fill(db):
    """Returns how this database spells names, and how a table's rows are read."""
    if isinstance(db, Postgres):
        db.sql((CHINOOK / "Chinook_PostgreSql.sql").read_text().partition("\\c chinook;")[2])
        return snake_case, db.rows
    if isinstance(db, Mysql):
        db.sql((CHINOOK / "Chinook_MySql.sql").read_text().partition("USE `Chinook`;")[2].strip())
        return str, db.rows
    db.sql((CHINOOK / "Chinook_Sqlite.sql").read_text())
    return str, lambda table: typed_rows(db, table)


def test_all_eleven_tables_equal_the_source_value_for_value(project, db):
    spell, rows = fill(db)
    tables = [incremental(spell(name), spell(key)) for name, key in CURSORS.items()] + [full(spell(n)) for n in OTHERS]
    project.pipeline(db, *tables)

    def run_and_compare():
        results = project.run()
        assert len(results) == 11
        for name in results:
            project.table(name).check(rows(name))
        return {name: result["rows"] for name, result in results.items() if result["changed"]}

    assert sum(run_and_compare().values()) == 15607
    db.sql(spell(CHANGES))
    moved = {"Invoice": 6, "InvoiceLine": 1, "Artist": 1, "Customer": 59, "PlaylistTrack": 8689}
    assert run_and_compare() == {spell(name): count for name, count in moved.items()}
    assert run_and_compare() == {}


def test_a_new_user_syncs_it_and_goes_on_with_a_project(project, source):
    spell, rows = fill(source)
    names = [spell(name) for name in [*CURSORS, *OTHERS]]
    assert "warning" not in project.tidegate("sync", source.url, "lake").stderr
    source.sql(spell(CHANGES))
    synced = Synced(project, source.url)
    assert synced.choices == dict.fromkeys(names, "full")
    assert sum(table["changed"] for table in synced.tables.values()) == 5
    for name in names:
        LakeTable(project.lake / name).check(rows(name))

    made = project.json("init", source.url, "--lake", "lake")
    assert by_table(made["choices"]) == synced.choices
    project.env = dict.fromkeys(made["variables"], PASSWORD)
    assert project.json("check")["findings"] == []
    assert not any(table["changed"] for table in project.json("run")["pipelines"][0]["tables"])
    project.tidegate("verify", name_of(source))
    assert project.query(spell("SELECT count(*) FROM Artist")) == [(276,)]
