"""Whatever damage a mirror has, `verify` finds exactly that, and `--repair` or `detect_deletes` mends exactly that."""

import random
from collections import Counter

import pytest
import test_mysql_types
import test_postgres_types
import test_sqlite
from support.followers import LAYOUTS, Follower, Orders
from support.project import BucketTable, full, incremental, log_based, multiset
from test_verify import KINDS, Mirror, counts, damage, database, hour, samples, verify

# By name: the table's settings, and the target's.
KEEPINGS = {
    "time": (incremental("t", "at"), {}),
    "id": (incremental("t", "id"), {}),
    "full": (full("t"), {}),
    "log": (log_based("t"), {}),
    "append": (incremental("t", "at", write_mode="append"), {}),
    "log_append": (log_based("t", write_mode="append"), {}),
    "full_append": (full("t", write_mode="append"), {}),
    "parquet": (incremental("t", "at"), {"format": "parquet"}),
    "full_parquet": (full("t"), {"format": "parquet"}),
    "rewrite": (incremental("t", "at", deletes="rewrite"), {}),
    "partitions": (incremental("t", "at", partition_by=["day(at)", "bucket(2, amount)"]), {}),
}
KEYED = [("pg", "time"), ("pg", "full"), ("mysql", "time")]
KEYED += [("mysql" if "log" in keeping else "lite", keeping) for keeping in KEEPINGS]
KEYLESS = [("pg", "time"), ("mysql", "log"), ("mysql", "log_append")]
KEYLESS += [("lite", keeping) for keeping in ("full", "append", "parquet", "partitions")]
EDITS = [
    "a = 'skipped the cursor'",
    "amount = amount + 1",
    "b = CASE WHEN b IS NULL THEN '' END",
    "a = upper(a)",
    f"at = '{hour(0)}'",
]


def damage_at_random(mirror, rng):
    """In every way, among the older rows."""
    db = mirror.db
    rows = db.sql("SELECT DISTINCT id, a, b FROM t WHERE id < 500 ORDER BY id")
    rng.shuffle(rows)
    for edit in EDITS:
        db.sql(f"UPDATE t SET {edit} WHERE id = {rows.pop()[0]}")
    key, a, b = rows.pop()
    db.sql("UPDATE t SET a = %s, b = %s WHERE id = %s", b, a, key)
    one, other = rows.pop(), rows.pop()
    for key, a in ((one[0], other[1]), (other[0], one[1])):
        db.sql("UPDATE t SET a = %s WHERE id = %s", a, key)
    db.sql(f"UPDATE t SET id = id + 1 WHERE id = {rows.pop()[0]}")
    for _ in range(rng.randint(1, 3)):
        db.sql(f"DELETE FROM t WHERE id = {rows.pop()[0]}")
        mirror.add((rows.pop()[0] - 1000 * rng.randint(1, 99), hour(rng.randint(1, 40))))


def damaged(request, project, kind, keeping, key):
    """Yields a mirror and its source's rows before and after some damage, twice, and checks the runs in between."""
    rng = random.Random(f"{kind} {keeping}")
    db = database(request, kind)
    table, target = KEEPINGS[keeping]
    mirror = Mirror(project, db, rows=60, key=key)
    if not key:
        mirror.add(*((10 * n, hour(n)) for n in range(1, 40, 2)))
    mirror.load(table, target=target)
    for turn in (1, 2):
        before = db.rows("t")
        if "log" in keeping:
            db.sql("SET sql_log_bin = 0")
        damage_at_random(mirror, rng)
        if "log" in keeping:
            db.sql("SET sql_log_bin = 1")
        yield before, db.rows("t")
        mirror.check()
        assert counts(verify(project)) == {}
        mirror.add((1000 * turn, hour(100 * turn)))
        if key and keeping != "id":
            db.sql(f"UPDATE t SET a = 'honest', at = '{hour(100 * turn)}' WHERE id = 550")
        project.run()
    mirror.check()


@pytest.mark.parametrize(("kind", "keeping"), KEYED)
def test_exactly_the_damaged_rows_are_found_and_repaired(request, project, kind, keeping):
    names = ("id", "at", "amount", "a", "b")
    for states in damaged(request, project, kind, keeping, "PRIMARY KEY"):
        old, new = ({f"id={row[0]}": row for row in rows} for rows in states)
        changed = {
            key: [name for name, was, now in zip(names, old[key], new[key], strict=True) if was != now]
            for key in old.keys() & new.keys()
            if old[key] != new[key]
        }
        expected = {
            "missing": {key: [] for key in new.keys() - old.keys()},
            "extra": {key: [] for key in old.keys() - new.keys()},
            "different": changed,
        }
        for verdict in (verify(project, status=3), verify(project, "--repair")):
            assert {kind: samples(verdict, kind) for kind in KINDS} == expected
            assert counts(verdict) == {kind: len(rows) for kind, rows in expected.items()}
            assert verdict["columns"] == Counter(name for columns in changed.values() for name in columns)


@pytest.mark.parametrize(("kind", "keeping"), KEYLESS)
def test_a_keyless_table_is_repaired_copy_for_copy(request, project, kind, keeping):
    for before, after in damaged(request, project, kind, keeping, ""):
        old, new = multiset(before), multiset(after)
        assert counts(verify(project, "--repair")) == {"missing": (new - old).total(), "extra": (old - new).total()}


def test_one_copy_more_or_fewer_of_a_keyless_row_is_found(project, lite):
    mirror = Mirror(project, lite, key="")
    mirror.add((10, hour(1)), (10, hour(1)))
    mirror.load()
    lite.sql("DELETE FROM t WHERE rowid = 1")
    mirror.add((20, hour(2)))
    verdict = verify(project, "--keys", "--repair")
    assert counts(verdict) == {"missing": 1, "extra": 1}
    mirror.check()


@pytest.mark.parametrize(("kind", "mode"), [("pg", "merge"), ("mysql", "merge"), ("lite", "append")])
def test_a_composite_key_is_matched_as_a_whole(request, project, kind, mode):
    db = database(request, kind)
    db.sql("CREATE TABLE t (v int, shop varchar(9), n int, line int, PRIMARY KEY (line, shop))")
    db.sql("INSERT INTO t VALUES (1, 'a', 1, 1), (2, 'a', 2, 2), (3, 'b', 3, 1), (4, 'c', 9, 9)")
    project.pipeline(db, incremental("t", "n", write_mode=mode))
    project.run()
    db.sql("UPDATE t SET v = 0 WHERE n = 2; UPDATE t SET line = 2 WHERE n = 3")
    verdict = verify(project, "--repair")
    assert counts(verdict) == dict.fromkeys(KINDS, 1)
    assert list(samples(verdict, "different").values()) == [["v"]]
    assert multiset(project.query("SELECT * FROM t")) == multiset(db.rows("t"))
    assert counts(verify(project)) == {}


def typed_columns(db, kind):
    """By declaration, some values in SQL."""
    if kind == "pg":
        db.sql(test_postgres_types.OWN_TYPES)
        return {name: list(values) for name, (_, values) in test_postgres_types.CASES.items()}
    if kind == "lite":
        cases = test_sqlite.CASES.items()
        quoted = {name: [db.sql("SELECT quote(%s)", value)[0][0] for value in case[0]] for name, case in cases}
        return quoted | {"REAL": ["5e-324", "9e999"]}
    db.sql("SET sql_mode = ''")
    cases = test_mysql_types.TYPES | test_mysql_types.OWN_TYPES[kind]
    return {name: [literal for literal, _ in values] for name, (_, values) in cases.items()}


@pytest.mark.parametrize("kind", ["pg", "mysql", "lite"])
def test_every_type_is_compared_and_repaired_exactly(request, project, kind):
    db = database(request, kind)
    columns = typed_columns(db, kind)
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY, {', '.join(f'c{i} {name}' for i, name in enumerate(columns))})")

    def fill(shift):
        db.sql("DELETE FROM t WHERE id < 9")
        for row in range(9):
            cells = ([*values, "NULL"][(row + shift) % (len(values) + 1)] for values in columns.values())
            db.sql(f"INSERT INTO t VALUES ({row}, {', '.join(cells)})")

    fill(0)
    db.sql("INSERT INTO t (id) VALUES (99)")
    project.pipeline(db, incremental("t", "id"))
    project.run()
    assert counts(verify(project)) == {}
    fill(1)
    verdict = verify(project, "--repair")
    assert counts(verdict) == {"different": 9}
    assert verdict["columns"].keys() == {f"c{i}" for i in range(len(columns))}
    assert counts(verify(project)) == {}
    repaired = multiset(project.table().rows())
    project.run("--full")
    assert repaired == multiset(project.table().rows())


def test_values_that_look_alike_are_told_apart(project, pg):
    pairs = {
        "float8": ("0", "-0"),
        "text": ("a", "a "),
        "bytea": ("", "\\x00"),
        "text[]": ("{ab,c}", "{a,bc}"),
        "int[]": ("{}", "{NULL}"),
        "bigint[]": ("{1,2}", "{2,1}"),
        "numeric(38,0)": ("1", str(2**64 + 1)),
        "timestamp": ("2025-01-01", "2025-01-01 00:00:00.000001"),
        "boolean": (None, "f"),
        "int": (None, "0"),
    }
    pg.sql(f"CREATE TABLE t (id int PRIMARY KEY, {', '.join(f'"{kind}" {kind}' for kind in pairs)})")
    for row in range(len(pairs) + 1):
        pg.sql(f"INSERT INTO t VALUES (%s{', %s' * len(pairs)})", row, *(old for old, _ in pairs.values()))
    project.pipeline(pg, incremental("t", "id"))
    project.run()
    for row, (kind, (_, new)) in enumerate(pairs.items()):
        pg.sql(f'UPDATE t SET "{kind}" = %s WHERE id = %s', new, row)
    assert samples(verify(project, "--repair"), "different") == {f"id={i}": [kind] for i, kind in enumerate(pairs)}
    project.table().check(pg.rows("t"))


def test_a_repair_warns_of_a_value_that_the_lake_cannot_hold(project, pg):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, price numeric(9,2)); INSERT INTO t VALUES (1, 1), (2, 2)")
    project.pipeline(pg, incremental("t", "id"))
    project.run()
    pg.sql("UPDATE t SET price = 'NaN' WHERE id = 1")
    assert any("price" in note for note in verify(project, "--repair")["notes"])


def test_a_repair_warns_that_row_security_hides_rows(project, pg):
    Mirror(project, pg).load()
    pg.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id > 100)")
    assert any("row-level security" in note for note in verify(project, "--repair")["notes"])


def test_a_log_that_cannot_say_what_is_pending_points_to_a_run(project, pg):
    pg.sql("CREATE TYPE hue AS ENUM ('red', 'blue'); CREATE TABLE t (id int PRIMARY KEY, hue hue)")
    pg.sql("INSERT INTO t VALUES (1, 'red'), (2, 'blue')")
    project.pipeline(pg.owner, log_based("t"))
    project.run()
    pg.sql("ALTER TYPE hue RENAME VALUE 'red' TO 'pink'; INSERT INTO t VALUES (3, 'blue')")
    assert "run the pipeline" in verify(project, "--repair", status=1)["error"]["hint"]
    project.run()
    assert counts(verify(project)) == {}


def test_a_table_is_verified_and_repaired_after_its_schema_has_changed(project, pg):
    Mirror(project, pg).load()
    pg.sql("ALTER TABLE t DROP a, ADD c int, ALTER id TYPE bigint")
    project.run()
    assert counts(verify(project)) == {}
    pg.sql("UPDATE t SET c = 1 WHERE id = 30; DELETE FROM t WHERE id = 40")
    assert counts(verify(project, "--repair")) == {"extra": 1, "different": 1}
    project.run()
    found = project.table().rows(selected_fields=("id", "at", "amount", "b", "c"))
    assert multiset(found) == multiset(pg.rows("t"))


def test_a_full_table_follows_its_source_back_to_before_a_repair(project, lite):
    mirror = Mirror(project, lite).load(full("t"))
    lite.sql("UPDATE t SET amount = -amount WHERE id = 10")
    verify(project, "--repair")
    lite.sql("UPDATE t SET amount = -amount WHERE id = 10")
    assert project.run()["t"]["changed"]
    mirror.check()


def test_an_empty_side_is_repaired(project, lite):
    mirror = Mirror(project, lite).load()
    lite.sql("DELETE FROM t")
    assert counts(verify(project, "--repair")) == {"extra": 20}
    mirror.check()
    mirror.add((10, hour(1)))
    assert counts(verify(project, "--repair")) == {"missing": 1}
    mirror.check()


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_a_table_in_a_bucket_is_repaired(project, lite, bucket):
    mirror = Mirror(project, lite).load()
    mirror.table = BucketTable(bucket)
    damage(mirror)
    assert counts(verify(project, "--repair")) == dict.fromkeys(KINDS, 1)
    mirror.check()


@pytest.mark.parametrize("layout", [layout for layout in LAYOUTS if "full" not in layout])
def test_a_model_refreshes_only_what_was_repaired(project, lite, layout):
    orders = Orders(project, lite)
    orders.configure(layout)
    orders.put({key: (key, 10) for key in range(1, 8)})
    daily = Follower(project)
    project.tidegate("run")
    lite.sql("UPDATE t SET day = 9 WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE t SET amount = 11 WHERE id = 3")
    verify(project, "--repair")
    assert daily.refresh() == {1, 2, 3, 9}
    daily.check(lite.sql("SELECT day, count(*), sum(amount) FROM t GROUP BY day"))


@pytest.mark.parametrize(
    ("kind", "keeping"),
    [("pg", "time"), ("mysql", "id"), *(("lite", one) for one in ("append", "parquet", "rewrite", "partitions"))],
)
def test_detect_deletes_removes_the_rows_that_are_gone(request, project, kind, keeping):
    db = database(request, kind)
    table, target = KEEPINGS[keeping]
    mirror = Mirror(project, db).load(table | {"detect_deletes": True, "where": "b = ''"}, target=target)
    db.sql("DELETE FROM t WHERE id IN (20, 30); UPDATE t SET b = 'hidden' WHERE id = 40")
    mirror.add((500, hour(50)))
    assert counts(verify(project)) == {"pending": 4}
    result = project.run()["t"]
    assert (result["inserted"], result["deleted"], result["changed"]) == (1, 3, True)
    mirror.check("b = ''")
    assert not project.run()["t"]["changed"]


def test_detect_deletes_needs_a_key(project, lite):
    Mirror(project, lite, key="")
    project.pipeline(lite, incremental("t", "at", detect_deletes=True))
    assert "has no key" in project.error(status=2)
