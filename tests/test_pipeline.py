"""What a pipeline's keys do."""

import json
import random

import pytest
from support.databases import PASSWORD, Postgres, numbers
from support.project import LakeTable, Project, full, incremental
from support.scripted_tap import ScriptedTap
from support.server import Server

SIMPLE = "CREATE TABLE t (id int PRIMARY KEY, at bigint, v text); INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b')"


def test_a_run_that_finds_no_change_writes_nothing_but_its_record(project, db):
    db.sql(
        SIMPLE + "; CREATE TABLE keyless (at bigint); INSERT INTO keyless VALUES (1), (1); CREATE TABLE empty (v text)"
    )
    history = {"write_mode": "append"}
    project.pipeline(
        db,
        incremental("t", "at", lookback=10),
        incremental("t", "at", rename="history", **history),
        incremental("keyless", "at"),
        full("t", rename="whole"),
        full("t", rename="whole_history", **history),
        full("empty"),
    )
    project.run()
    contents = project.contents()
    assert not any(result["changed"] for result in project.run().values())
    assert project.contents() == contents


def test_a_large_full_table_that_did_not_change_keeps_its_files_and_snapshot(project, pg):
    pg.sql("CREATE TABLE t AS SELECT i, repeat(md5(i::text), 10) AS v FROM generate_series(1, 40000) i")
    project.pipeline(pg, full("t"))
    project.run()
    contents = project.contents()
    pg.sql("UPDATE t SET v = v WHERE i % 9 = 0")
    assert not project.run("--threads", "3")["t"]["changed"]
    assert project.contents() == contents


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE t SET v = CASE v WHEN 'a' THEN 'b' WHEN 'b' THEN 'a' END",
        "UPDATE t SET v = '' WHERE v IS NULL",
        "UPDATE t SET at = 0 WHERE at IS NULL",
        "DELETE FROM t WHERE id = 1",
        "DELETE FROM t",
    ],
)
def test_a_full_table_follows_every_change(project, db, change):
    db.sql(SIMPLE + ", (3, NULL, NULL)")
    project.pipeline(db, full("t"))
    project.run()
    db.sql(change)
    assert project.run()["t"]["changed"]
    project.table().check(db.rows("t"))
    assert list(project.table().types()) == ["id", "at", "v"]


@pytest.mark.parametrize("seed", range(2))
def test_random_changes_end_in_a_mirror_and_in_a_whole_history(project, db, seed):
    chance = random.Random(seed)
    db.sql("CREATE TABLE t (a text, b int, at bigint, v text, PRIMARY KEY (a, b))")
    kept = "v IS NULL OR v <> 'hidden'"
    project.pipeline(
        db, incremental("t", "at", where=kept), incremental("t", "at", where=kept, rename="log", write_mode="append")
    )
    for step in range(10):
        for _ in range(chance.randrange(12)):
            row = (
                chance.choice(["x", "xy", "", "X"]),
                chance.randrange(4),
                step,
                chance.choice([None, "", "v", "hidden"]),
            )
            db.sql(
                "INSERT INTO t VALUES (%s, %s, %s, %s) ON CONFLICT (a, b) "
                "DO UPDATE SET at = excluded.at, v = excluded.v",
                *row,
            )
        project.run(*(["--full"] if chance.random() < 0.2 else []))
        expected = db.sql(f"SELECT * FROM t WHERE {kept}")
        project.table().check(expected)
        newest = {row[:2]: row for row in sorted(project.table("log").rows(), key=lambda row: row[5])}
        assert {row[:4] for row in newest.values() if row[4] != "delete"} == set(expected)
    for name in ("t", "log"):
        found = [tuple(row.values()) for row in project.json("query", f"FROM {name}")]
        assert sorted(found, key=repr) == sorted(expected, key=repr)


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ("a text, b text", ["'x', 'yz'", "'xy', 'z'", "'p-q', 'r'", "'p', 'q-r'"]),
        ('a text COLLATE "en-x-icu"', ["'a'", "'B'", "'é'", "repeat('z', 100)"]),
        ("a uuid", [f"'{digit * 32}'" for digit in "07f8"]),
        (
            "a numeric(20,2), b date",
            ["-1.28, '2025-01-01'", "-1.28, '2025-01-02'", "1e17, '1900-01-01'", "0, '1970-01-01'"],
        ),
        ("a bytea, b boolean", ["'\\xff', true", "'\\xff', false", "'', true", "'\\x00', true"]),
    ],
)
def test_an_update_replaces_just_the_row_with_its_key(project, pg, columns, keys):
    key = ", ".join(column.split()[0] for column in columns.split(", "))
    pg.sql(f"CREATE TABLE t (n int, at int, {columns}, PRIMARY KEY ({key}))")
    project.pipeline(pg, incremental("t", "at"))
    for n, values in enumerate(keys):
        pg.sql(f"INSERT INTO t VALUES ({n}, {n}, {values})")
        project.run()
    pg.sql("UPDATE t SET at = 9 WHERE n IN (0, 2, 3)")
    assert project.run()["t"]["updated"] == 3
    project.table().check(pg.rows("t"))


def test_append_keeps_every_version_even_through_a_reload(project, db):
    db.sql(SIMPLE)
    project.pipeline(db, incremental("t", "at", write_mode="append"))
    project.run()
    db.sql("UPDATE t SET at = 3, v = 'c' WHERE id = 1")
    project.run()
    db.sql("DELETE FROM t WHERE id = 1")
    project.run("--full")
    project.run("--full")
    history = project.table().polars().sort("_tg_seq", "id").collect()
    assert history.drop("_tg_seq", "_tg_loaded_at").rows() == [
        (1, 1, "a", "insert"),
        (2, 2, "b", "insert"),
        (1, 3, "c", "update"),
        (1, None, None, "delete"),
    ]
    assert history["_tg_loaded_at"].is_sorted() and history["_tg_loaded_at"].n_unique() == 3
    assert project.json("query", "FROM t") == [{"id": 2, "at": 2, "v": "b"}]
    assert project.json("query", "--history", "SELECT count(_tg_op) AS n FROM t") == [{"n": 4}]


def test_an_excluded_column_is_neither_read_nor_stored(project, pg):
    pg.sql(SIMPLE + "; REVOKE SELECT ON t FROM reader; GRANT SELECT (id, at) ON t TO reader")
    project.pipeline(pg, incremental("t", "at", columns={"v": {"exclude": True}}))
    project.run()
    pg.sql("UPDATE t SET at = 3 WHERE id = 1")
    project.run()
    project.table().check([(1, 3), (2, 2)])


def test_a_view_is_loaded_by_a_declared_key_that_must_be_unique_and_present(project, db):
    db.sql(SIMPLE + "; CREATE VIEW v AS SELECT v AS code, at FROM t")
    project.pipeline(db, incremental("v", "at", primary_key="code"))
    project.run()
    db.sql("UPDATE t SET at = 3 WHERE id = 1")
    assert project.run()["v"]["updated"] == 1
    db.sql("INSERT INTO t VALUES (3, 4, 'b')")
    assert 'more than one row has the key code="b"' in project.error(status=1)
    db.sql("UPDATE t SET v = NULL WHERE id = 3")
    assert 'the key column "code" is NULL' in project.error(status=1)
    project.table("v").check([("a", 3), ("b", 2)])


def test_a_key_need_only_be_unique_among_the_rows_that_where_keeps(project, db):
    db.sql("CREATE TABLE t (email text, at bigint, live int); INSERT INTO t VALUES ('a', 1, 1), ('b', 2, 1)")
    project.pipeline(db, incremental("t", "at", primary_key=["email"], where="live = 1 -- not deleted"))
    project.run()
    db.sql("INSERT INTO t VALUES ('a', 3, 0); UPDATE t SET at = 3, live = NULL WHERE email = 'b'")
    assert project.run()["t"]["deleted"] == 1
    project.table().check([("a", 1, 1)])


def test_a_unique_index_on_required_columns_serves_as_the_key(project, db):
    db.sql(
        "CREATE TABLE t (loose text UNIQUE, code text NOT NULL UNIQUE, at bigint); INSERT INTO t VALUES (NULL, 'a', 1)"
    )
    project.pipeline(db, incremental("t", "at"))
    project.run()
    db.sql("UPDATE t SET at = 2")
    project.run()
    project.table().check([(None, "a", 2)])


def test_partitioned_and_inherited_tables_and_materialized_views_load_whole_in_parallel(project, pg):
    pg.sql("""
        CREATE TABLE t (id int PRIMARY KEY, at int, v text) PARTITION BY RANGE (id);
        CREATE TABLE t_small PARTITION OF t FOR VALUES FROM (0) TO (900);
        CREATE TABLE t_large PARTITION OF t FOR VALUES FROM (900) TO (99999) PARTITION BY HASH (id);
        CREATE TABLE t_0 PARTITION OF t_large FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t_1 PARTITION OF t_large FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO t SELECT i, i, repeat('x', 500) FROM generate_series(1, 30000) i;
        CREATE MATERIALIZED VIEW m AS SELECT id FROM t WHERE id < 4;
        CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child () INHERITS (parent);
        INSERT INTO parent VALUES (1); INSERT INTO child VALUES (2)""")
    project.pipeline(pg, incremental("t", "at"), full("m"), incremental("parent", "id"))
    project.run("--threads", "3")
    assert len(project.table().files("data/*")) == 3
    pg.sql("UPDATE t SET at = 40000 WHERE id IN (5, 5000)")
    assert project.run()["t"]["rows_read"] == 2
    for name in ("t", "m", "parent"):
        project.table(name).check(pg.rows(name))
    pg.sql("INSERT INTO child VALUES (2)")
    assert "more than one row has the key id=2" in project.error(status=1)


@pytest.mark.parametrize("method", [{"replication_key": "id"}, {"replication_method": "log_based"}])
def test_tables_of_one_name_in_two_schemas_each_keep_their_own_place(project, pg, method):
    ids = {"east": 100, "west": 1}
    for schema in ids:
        pg.sql(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.items (id int PRIMARY KEY)")
    project.pipeline(pg.owner, *({"name": f"{schema}.items"} | method for schema in ids))
    for more in range(3):
        for schema, first in ids.items():
            pg.sql(f"INSERT INTO {schema}.items VALUES ({first + more})")
        assert [table["whole"] for table in project.run().values()] == [more == 0] * 2
    for schema, first in ids.items():
        project.table(f"{schema}_items").check([(first + more,) for more in range(3)])


def test_no_tables_means_every_table_of_every_schema(project, pg):
    pg.sql("CREATE SCHEMA east; CREATE SCHEMA west; CREATE VIEW not_a_table AS SELECT 1")
    for number, name in enumerate(["items", "east.items", "west.items"]):
        pg.sql(f"CREATE TABLE {name} AS SELECT {number} AS n")
    project.pipeline(pg)
    assert list(project.run()) == ["east_items", "items", "west_items"]
    assert project.json("query", "SELECT n FROM shop.west_items") == [{"n": 2}]
    assert "east_items" in project.tidegate("status").stdout
    project.pipeline({"url": pg.url, "config": {"filter_schemas": "east"}})
    assert list(project.run()) == ["east_items"]
    pg.sql("CREATE TABLE east_items ()")
    project.pipeline(pg)
    assert 'would both land as "east_items"' in project.error(status=2)


def test_odd_names_stay_text_in_sql_and_paths(project, db):
    names = ['Big "Q" Sales', "order", "../../escape", "x'; DROP TABLE t; --", "a#b?c*[d]%20`", "日本"]
    columns = ["select", "changedAt", "net.sum", "1st try", "a/b", "fee%", "fee$", "file_row_number", "_tg_op", "q\"`'"]

    def quoted(name):
        return '"' + name.replace('"', '""') + '"'

    for name in names:
        db.sql(
            f'CREATE TABLE {quoted(name)} ({", ".join(f"{quoted(c)} bigint" for c in columns)}, PRIMARY KEY ("select"))'
        )
        db.sql(f"INSERT INTO {quoted(name)} SELECT {', '.join(['i'] * len(columns))} FROM {numbers(2)}")
    project.pipeline(db, *(incremental(quoted(name), "changedAt") for name in names))
    project.run()
    for name in names:
        db.sql(f'UPDATE {quoted(name)} SET "changedAt" = 3 WHERE "select" = 1')
    assert [result["updated"] for result in project.run().values()] == [1] * len(names)

    folders = list((project.lake / "shop").iterdir())
    assert len(folders) == len(names) and {path.name for path in project.lake.iterdir()} == {"shop", ".tidegate"}
    assert {path.name for path in project.folder.iterdir()} == {"lake", "pipelines"}
    for folder in folders:
        LakeTable(folder).check(db.rows('"order"'))
        assert list(LakeTable(folder).types()) == columns
    for name in names:
        (row,) = project.json("query", f'FROM shop.{quoted(name)} WHERE "changedAt" = 3')
        assert row == dict.fromkeys(columns, 1) | {"changedAt": 3}


def test_columns_that_differ_only_in_case_are_both_kept(project, pg):
    pg.sql('CREATE TABLE t AS SELECT 1 AS "Fee", 2 AS fee')
    project.pipeline(pg, full("t"))
    project.run()
    assert project.table().polars().collect().to_dicts() == [{"Fee": 1, "fee": 2}]
    assert list(project.json("query", "FROM t")[0].values()) == [1, 2]
    assert '"fee" means the column "Fee"' in project.tidegate("query", "SELECT fee FROM t").stderr


def test_rows_hidden_by_row_level_security_are_warned_of(project, pg):
    pg.sql(SIMPLE + "; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id = 1)")
    pg.sql("CREATE VIEW v WITH (security_invoker) AS TABLE t")
    project.pipeline(pg, full("t"), full("v"))
    assert ["row-level security" in result["warnings"][0] for result in project.run().values()] == [True, True]


def test_a_cursor_that_cannot_see_its_writers_or_is_part_of_the_key_is_warned_of(project, pg):
    pg.sql("""
        CREATE TABLE t (id int, at int, PRIMARY KEY (id, at));
        CREATE MATERIALIZED VIEW m AS TABLE t; CREATE VIEW v AS TABLE m""")
    project.pipeline(pg, incremental("t", "at"), *(incremental(name, "at", primary_key="id") for name in "mv"))
    warnings = {name: result["warnings"] for name, result in project.run().items()}
    assert len(warnings["t"]) == 1 and "primary key holds the cursor" in warnings["t"][0]
    assert "only `lookback` guards" in warnings["m"][0] and warnings["v"] == warnings["m"]


def test_the_same_table_on_another_server_is_not_taken_for_the_one_that_was_loaded(project):
    with Server() as first, Server() as second:
        databases = [Postgres.create(server, "twin") for server in (first, second)]
        for database in databases:
            database.sql(SIMPLE)
        assert len({database.sql("SELECT 't'::regclass::oid")[0] for database in databases}) == 1
        project.pipeline(databases[0], incremental("t", "id"))
        project.run()
        project.pipeline(databases[1], incremental("t", "id"))
        assert "the source is another database" in project.error(status=1)


def test_the_tap_spelling_with_variables_from_the_environment_and_dotenv(project, pg):
    pg.sql(SIMPLE)
    project.write(".env", f"export DB_PASSWORD='{PASSWORD}'\r\nDB_USER=overridden # by the environment\r\n")
    config = {"host": "${DB_HOST:-127.0.0.1}", "port": pg.server.port, "database": pg.name}
    config |= {"user": "${DB_USER}", "password": "${DB_PASSWORD}"}
    target = {"bucket": "else where/[1]", "prefix": "raw/postgres/", "format": "iceberg"}
    tables = incremental("public.t", "at", where="v <> '$${x}'"), full("t")
    project.pipeline({"tap": "tap-postgres", "config": config}, *tables, target=target, schedule={"cron": "0 6 * * *"})
    project.tidegate("run", "--project", str(project.folder), env={"DB_USER": "reader"}, cwd="/")
    bucket = project.folder / "else where/[1]"
    assert LakeTable(bucket / "raw/postgres/public_t").rows() == pg.rows("t")
    assert project.json("query", "SELECT count(*) AS n FROM public_t") == [{"n": 2}]
    state = json.loads((bucket / ".tidegate/state/shop/state.json").read_text())
    assert state["bookmarks"]["public_t"].items() >= {"replication_key": "at", "replication_key_value": 2}.items()


def test_the_pg_variables_fill_in_what_the_url_leaves_out(project, pg):
    pg.sql(SIMPLE)
    project.pipeline({"url": "postgres://"}, full("t"))
    variables = {"PGHOST": "127.0.0.1", "PGPORT": str(pg.server.port), "PGDATABASE": pg.name}
    project.run(env=variables | {"PGUSER": "reader", "PGPASSWORD": PASSWORD})
    project.table().check(pg.rows("t"))


def test_tls_is_used_and_verified(project, pg):
    pg.sql(SIMPLE)
    url = pg.server.url(pg.name, f"tls_only:{PASSWORD}")
    project.pipeline({"url": url + "?sslmode=disable"}, full("t"))
    assert "no encryption" in project.error(status=1)
    project.pipeline({"url": url + "?sslmode=verify-full&sslrootcert=system"}, full("t"))
    assert "certificate verify failed" in project.error(status=1)
    project.write("ca.pem", pg.server.certificate.read_text())
    project.pipeline({"url": url, "config": {"sslmode": "verify-full", "sslrootcert": "ca.pem"}}, full("t"))
    project.run("--project", str(project.folder), cwd="/")
    project.table().check(pg.rows("t"))


def test_lengths_of_time_may_be_iso_8601s(project, lite, tmp_path):
    lite.sql("CREATE TABLE t (id int PRIMARY KEY, at timestamp); INSERT INTO t VALUES (1, '2025-01-05 10:00')")
    project.pipeline(lite, incremental("t", "at", lookback="PT1H30M", retention="P1D"))
    project.run()
    lite.sql("INSERT INTO t VALUES (2, '2025-01-05 08:30'), (3, '2025-01-05 08:29:59')")
    project.run()
    assert sorted(row[0] for row in project.table().rows()) == [1, 2]
    assert project.maintain()["t"]["snapshots_expired"] == 0

    tap = ScriptedTap(Project(tmp_path / "tapped"))
    tap.pipeline(timeout="PT1S")
    assert "sent nothing for 1.0s" in tap.error(("wait", "here"))
