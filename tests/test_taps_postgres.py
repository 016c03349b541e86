"""Two real taps for Postgres: one built on the Singer SDK, and an older one that wants --properties."""

import json
from datetime import UTC, datetime

import pytest
from support import taps
from support.databases import PASSWORD
from support.project import full, incremental

SETUP = """
CREATE TABLE t (id bigint PRIMARY KEY, at timestamptz, price numeric(30,4), ok bool, tags int[], note text, card text);
INSERT INTO t VALUES
  (9007199254740993, '2026-01-01 10:00:00.123456+02', 12345678901234567890.1234, true, '{1,2}', 'é', '4'),
  (2, '2026-01-02Z', NULL, NULL, '{3}', NULL, NULL), (3, '2026-01-03Z', -0.5, false, '{}', '', '');
CREATE TABLE small (id int PRIMARY KEY, v text); INSERT INTO small VALUES (1, 'a'), (2, 'b');
CREATE TABLE unwanted (id int)
"""


def source_of(kind, pg, **more):
    program, config = (taps.sdk_tap, taps.sdk_config) if kind == "sdk" else (taps.old_tap, taps.old_config)
    return {"tap": str(program()), "config": config(pg) | more}


def check(project, pg, name, columns):
    found = [tuple(row.values()) for row in project.table(name).arrow().select(columns.split(", ")).to_pylist()]
    assert sorted(found) == pg.sql(f"SELECT {columns} FROM {name} ORDER BY id")


@pytest.mark.parametrize("kind", ["sdk", "old"])
def test_incremental_and_full_tables_follow_the_source(project, pg, kind):
    pg.sql(SETUP)
    project.pipeline(source_of(kind, pg), incremental("t", "at", columns={"card": {"exclude": True}}), full("small"))
    assert set(project.run()) == {"t", "small"}
    pg.sql("UPDATE t SET at = '2026-02-01Z', price = 7 WHERE id = 2; INSERT INTO t VALUES (4, '2026-02-02Z')")
    pg.sql("UPDATE t SET tags = '{}' WHERE id = 4")  # The older tap sends that for NULL.
    pg.sql("DELETE FROM small WHERE id = 1")
    result = project.run()["t"]
    assert (result["rows_read"], result["inserted"], result["updated"]) == (3, 1, 1)
    check(project, pg, "t", "id, at, price, ok, tags, note")
    check(project, pg, "small", "id, v")
    assert "card" not in project.table().types()
    assert datetime.fromisoformat(project.bookmark()) == datetime(2026, 2, 2, tzinfo=UTC)


@pytest.mark.parametrize("kind", ["sdk", "old"])
def test_with_no_tables_every_one_is_mirrored(project, pg, kind):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE bag (id int)")
    pg.sql("INSERT INTO t VALUES (1), (2); INSERT INTO bag VALUES (1), (1), (2)")
    project.pipeline(source_of(kind, pg))
    project.run()
    pg.sql("DELETE FROM t WHERE id = 2; DELETE FROM bag WHERE id = 2")
    names = sorted(project.run())
    assert [project.table(name).rows(selected_fields=("id",)) for name in names] == [[(1,), (1,)], [(1,)]]


def test_the_sdks_batches_and_an_imported_state_are_taken(project, pg, tmp_path):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, price numeric(6,2))")
    pg.sql("INSERT INTO t SELECT i, i / 4.0 FROM generate_series(1, 5) i")
    batches = {"encoding": {"format": "jsonl", "compression": "gzip"}, "storage": {"root": tmp_path.as_uri()}}
    project.pipeline(source_of("sdk", pg, batch_config=batches | {"batch_size": 2}), incremental("t", "id"))
    bookmarks = {"public-t": {"replication_key": "id", "replication_key_value": 3}}
    project.write("state.json", json.dumps({"singer_state": {"bookmarks": bookmarks}}))
    project.tidegate("state", "import", "shop", "state.json")
    project.run()
    project.table().check([(number, number / 4) for number in (3, 4, 5)])
    assert len(list(tmp_path.glob("*.json.gz"))) == 2


def test_a_refused_login_is_quoted_without_the_password(project, pg):
    project.pipeline(source_of("old", pg, password=PASSWORD + "x"))
    message = project.error(status=1)
    assert "password authentication failed" in message and PASSWORD not in message
