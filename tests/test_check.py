"""`check`: each finding, that its fix mends it, that it writes nothing, and that it reads little."""

import json
import re

import pytest
import yaml
from support.advice import files_in, make, only, quoted, sources, write
from support.databases import PASSWORD, Postgres, wait_until
from support.models import Model
from support.project import full, incremental, log_based

source = sources("pg", "lite", "mariadb", "mysql")
TIMES = ("created_at", "updated_at")
BY_TIME = incremental("t", "updated_at")


def check(project, *arguments, severity="problem"):
    """The findings of that severity, by their check."""
    done = project.tidegate("check", *arguments, "--output", "json", status=(0, 3))
    findings = json.loads(done.stdout)["findings"]
    assert done.returncode == (3 if any(finding["severity"] == "problem" for finding in findings) else 0)
    assert all(finding["fix"] for finding in findings), findings
    assert PASSWORD not in done.stdout + done.stderr
    return {finding["check"]: finding for finding in findings if finding["severity"] == severity}


def problem(project, name):
    found = check(project)
    assert list(found) == [name], found
    return found[name]


def mend(project, source, name):
    write(source, problem(project, name)["fix"])
    assert check(project) == {}


def sound(project, source, rows=20):
    make(source, rows=rows, times=TIMES)
    source.sql("CREATE INDEX by_time ON t (updated_at)")
    project.pipeline(source, BY_TIME)


def new_role(pg, options=""):
    """The settings of a source that connects as a role with no rights."""
    pg.sql(f"CREATE ROLE \"Odd {pg.name}\" LOGIN PASSWORD '{PASSWORD}' {options}")
    return {"url": pg.url.replace("reader:", f"Odd%20{pg.name}:")}


def test_a_sound_pipeline_has_no_problem_and_nothing_is_written(project, source):
    sound(project, source)
    before = files_in(project.folder.parent)
    assert "no problem" in project.tidegate("check").stdout
    assert files_in(project.folder.parent) == before and not project.lake.exists()
    project.run()
    before = files_in(project.folder.parent)
    assert check(project, "shop") == {}
    assert files_in(project.folder.parent) == before


def test_each_fault_of_a_cursor_is_mended_by_its_sql(project, source):
    table, cursor = quoted(source, "Odd 't'"), quoted(source, "Updated At")
    make(source, table, rows=20, times=("created_at", "Updated At"))
    project.pipeline(source, incremental("Odd 't'", "Updated At"))
    if not source.url.startswith("sqlite:"):
        mend(project, source, "index")
    write(source, f"UPDATE {table} SET {cursor} = '2024-06-01 00:00:00' WHERE id = 20")
    values = {"null_cursor": "NULL", "future_cursor": "'2037-01-01 00:00:00'", "old_cursor": "'2001-01-01 00:00:00'"}
    for name, value in values.items():
        write(source, f"UPDATE {table} SET {cursor} = {value} WHERE id < 3")
        assert "2 rows" in problem(project, name)["message"]
        mend(project, source, name)
    write(source, f"UPDATE {table} SET n = 1 WHERE id = 9")
    assert source.sql(f"SELECT id FROM {table} WHERE {cursor} > '2025-01-01' ORDER BY id") == [(1,), (2,), (9,)]


def test_a_cursor_that_updates_do_not_move_is_mended_by_a_trigger(project, pg):
    sound(project, pg)
    write(pg, "UPDATE t SET n = 1 WHERE id = 1")
    mend(project, pg, "unmaintained_cursor")
    project.run()
    pg.sql("UPDATE t SET n = 2 WHERE id = 2")
    assert project.run()["t"]["updated"] == 1


def test_the_trigger_does_not_break_a_table_without_rowid(project, lite):
    lite.sql("""CREATE TABLE t (id text PRIMARY KEY, n int, created_at datetime, updated_at datetime) WITHOUT ROWID;
                CREATE INDEX by_time ON t (updated_at);
                INSERT INTO t VALUES ('a', 0, '2024-01-01 00:00:00', '2001-01-01 00:00:00')""")
    project.pipeline(lite, BY_TIME)
    mend(project, lite, "old_cursor")
    lite.sql("UPDATE t SET n = 1")


@only("pg", "lite", "mariadb")
def test_an_id_is_not_compared_with_a_created_at_that_counts_seconds(project, source):
    make(source, rows=1, times=())
    source.sql("ALTER TABLE t ADD created_at bigint DEFAULT 1700000000")
    project.pipeline(source, incremental("t", "id"))
    assert check(project) == {}


@only("pg", "lite", "mariadb")
def test_no_fix_writes_a_timestamp_into_a_cursor_that_counts_seconds(project, source):
    source.sql("""CREATE TABLE t (id int PRIMARY KEY, created_at bigint, updated_at bigint);
                  CREATE INDEX by_time ON t (updated_at); INSERT INTO t VALUES (1, 1700000000, 1600000000)""")
    project.pipeline(source, BY_TIME)
    assert "= CURRENT_TIMESTAMP" not in problem(project, "old_cursor")["fix"]


def test_a_fix_writes_the_time_of_the_zone_that_the_cursor_is_in(project, pg):
    sound(project, pg)
    project.pipeline(pg, BY_TIME | {"timezone": "America/Los_Angeles"})
    write(pg, "UPDATE t SET updated_at = '2037-01-01' WHERE id = 1")
    mend(project, pg, "future_cursor")


@only("mariadb")
def test_a_zero_date_counts_as_null(project, source):
    make(source, rows=5)
    source.sql("CREATE INDEX by_time ON t (updated_at); UPDATE t SET updated_at = '0000-00-00' WHERE id = 1")
    project.pipeline(source, BY_TIME)
    mend(project, source, "null_cursor")


def test_the_indexes_for_two_tables_have_two_names(project, lite):
    for table in ("注文", "顧客"):
        make(lite, table, rows=1)
        lite.sql(f"ALTER TABLE {table} ADD version int NOT NULL DEFAULT 1")
        project.pipeline(lite, incremental(table, "version"))
        mend(project, lite, "index")


@pytest.mark.parametrize("cursor", ["id", "at"])
def test_sqlite_is_offered_neither_a_log_nor_an_index_that_a_run_could_not_use(project, lite, cursor):
    lite.sql("CREATE TABLE t (id integer PRIMARY KEY, at timestamp NOT NULL)")
    project.pipeline(lite, incremental("t", cursor))
    assert check(project) == {}
    notes = check(project, severity="note")
    assert "deletes" in notes and not any("log_based" in note["fix"] for note in notes.values())


def test_writes_that_an_id_misses_are_mended_by_the_yaml(project, pg):
    sound(project, pg)
    table = incremental("t", "id")
    project.pipeline(pg, table)
    assert check(project) == {}
    for name, change in {"id_cursor": "UPDATE t SET updated_at = now()", "deletes": "DELETE FROM t"}.items():
        write(pg, change + " WHERE id = (SELECT min(id) FROM t WHERE updated_at = created_at)")
        table |= yaml.safe_load(problem(project, name)["fix"])
        project.pipeline(pg, table)
        assert check(project) == {}


def test_a_trigger_that_mentions_the_id_does_not_hide_its_updates(project, pg):
    make(pg, rows=3, times=())
    pg.sql("""CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS
              'BEGIN ASSERT NEW.n >= 0, ''invalid''; RETURN NEW; END';
              CREATE TRIGGER guard BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION guard()""")
    write(pg, "UPDATE t SET n = 1")
    project.pipeline(pg, incremental("t", "id"))
    problem(project, "id_cursor")


@only("lite", "mariadb")
def test_what_a_server_does_not_count_is_a_note(project, source):
    make(source, rows=3)
    project.pipeline(source, incremental("t", "id"))
    assert check(project) == {} and set(check(project, severity="note")) == {"id_cursor", "deletes"}


@pytest.mark.parametrize("column", ["serial", "int GENERATED ALWAYS AS IDENTITY"])
def test_a_cached_sequence(project, pg, column):
    pg.sql(f'CREATE TABLE "T" (id {column} PRIMARY KEY); ALTER SEQUENCE "T_id_seq" CACHE 50')
    project.pipeline(pg, incremental("T", "id"))
    mend(project, pg, "cached_sequence")


@only("pg", "lite", "mariadb")
def test_a_missing_key_table_or_column_and_a_cursor_of_the_wrong_type(project, source):
    source.sql("CREATE TABLE t (id int NOT NULL, word text); CREATE INDEX by_id ON t (id)")
    source.sql("INSERT INTO t VALUES (1, 'one')")
    project.pipeline(source, incremental("t", "id"))
    assert "primary_key: [" in problem(project, "primary_key")["fix"]
    for key in (["id"], []):
        project.pipeline(source, incremental("t", "id", primary_key=key))
        assert check(project) == {}
    project.pipeline(source, incremental("t", "word", primary_key=["id"]))
    problem(project, "cursor_type")
    for table in (full("absent"), incremental("t", "absent"), full("t", where="absent = 1")):
        project.pipeline(source, table)
        assert "absent" in problem(project, "settings")["message"]


@pytest.mark.parametrize(("name", "sql"), [("t", "t"), ("Odd One", '"Odd One"'), ("z.t", "z.t")])
def test_a_missing_grant_in_postgres(project, pg, name, sql):
    pg.sql("CREATE SCHEMA z")
    make(pg, sql, rows=1)
    project.pipeline(new_role(pg), full(name))
    mend(project, pg, "privileges")
    project.run()


@only("mariadb", "mysql")
def test_a_missing_grant_in_mysql(project, source):
    make(source, "`odd one`", rows=1)
    source.server.add_user(source.name, "PROCESS")
    source.sql(f"GRANT INSERT ON {source.name}.* TO {source.name}")
    project.pipeline({"url": source.server.url(source.name, source.name)}, full("odd one"))
    mend(project, source, "privileges")
    project.run()


def test_row_security(project, pg):
    make(pg, rows=4)
    pg.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id < 3)")
    project.pipeline(new_role(pg, "IN ROLE reader"), full("t"))
    mend(project, pg, "row_security")
    assert project.run()["t"]["rows"] == 4


def test_a_change_log_in_postgres_from_its_rights_to_its_loss(project, pg):
    make(pg, rows=3)
    project.pipeline(new_role(pg, "IN ROLE postgres"), log_based("t"))
    pg.sql(re.search(r"ALTER ROLE .*?;", problem(project, "change_log")["fix"])[0])
    assert check(project) == {}
    assert pg.slots() == [] and pg.sql("TABLE pg_publication") == []
    project.run()
    write(pg, "DELETE FROM t")
    before = pg.slots("slot_name, confirmed_flush_lsn")
    notes = [f for f in project.json("check")["findings"] if f["check"] == "held_log"]
    assert pg.slots("slot_name, confirmed_flush_lsn") == before
    assert before[0][0] in notes[0]["message"] and "max_slot_wal_keep_size" in notes[1]["fix"]
    pg.sql(re.search(r"SELECT .*;", notes[0]["fix"])[0])
    assert "--full" in problem(project, "change_log")["fix"]
    project.run("--full")
    assert check(project) == {}


@only("mariadb", "mysql")
def test_the_settings_of_a_binary_log(project, source):
    make(source, rows=3)
    project.pipeline(source, log_based("t"))
    with source.server.setting("binlog_format", "'STATEMENT'"):
        source.sql(re.search(r"SET \w+ binlog_format = '?ROW'?", problem(project, "change_log")["fix"])[0])
        assert check(project) == {}
    with source.server.setting("binlog_expire_logs_seconds", "3600"):
        source.sql(re.search(r"SET .* = \d+", check(project, severity="note")["held_log"]["fix"])[0])
        assert "held_log" not in check(project, severity="note")
    if not source.is_mariadb:
        source.sql("RESET PERSIST")


def test_wrong_files_sources_lakes_and_bookmarks(project, pg):
    sound(project, pg)
    project.run()
    project.pipeline(pg, incremental("t", "id"))
    assert "--full" in problem(project, "bookmark")["fix"]
    project.pipeline({"url": pg.url.replace(PASSWORD, PASSWORD + "x")}, BY_TIME)
    problem(project, "connection")
    project.write("file", "")
    project.pipeline(pg, BY_TIME, target={"bucket": "file/lake"})
    problem(project, "target")
    project.write("pipelines/shop.yaml", "source: [")
    assert "shop.yaml" in problem(project, "settings")["message"]
    project.pipeline({"url": "${UNSET_URL}"}, BY_TIME)
    assert "UNSET_URL" in problem(project, "settings")["message"]
    project.error("check", "absent", status=2)


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_a_bucket_is_not_written_to(project, lite, bucket):
    sound(project, lite)
    assert "target" in check(project, severity="note") and not bucket.keys()
    project.run()
    before = {key: bucket.get(key) for key in bucket.keys()}  # noqa: SIM118
    assert check(project) == {} and "target" not in check(project, severity="note")
    assert {key: bucket.get(key) for key in bucket.keys()} == before  # noqa: SIM118


def test_models_are_bound_and_not_run(project, lite):
    sound(project, lite)
    model = Model(project)
    model.write("SELECT absent FROM shop.t", "sql")
    assert check(project) == {}
    project.run()
    assert "absent" in problem(project, "model")["message"]
    model.write("SELECT error('it ran') AS x FROM shop.t", "sql")
    assert check(project) == {} and not model.table.exists()
    model.write("SELEC 1", "sql")
    assert len(check(project, "m")) == 1
    model.write("SELECT * FROM other", "sql")
    Model(project, "other").write("SELECT * FROM m", "sql")
    problem(project, "model")


def test_a_models_later_statements_are_not_run(project):
    Model(project).write("SELECT 1; COPY (SELECT 1) TO 'written.csv'", "sql")
    project.tidegate("check")
    assert list(files_in(project.folder)) == ["models/m.sql"]


def test_workflows_are_checked_and_not_run(project):
    (project.folder / "workflows").mkdir()
    project.write("workflows/daily.dig", "+one:\n  sh>: touch ran\n")
    assert check(project) == {} and not (project.folder / "ran").exists()
    for step in ("run>: absent", "absent>: 1"):
        project.write("workflows/daily.dig", f"+one:\n  {step}\n")
        assert "absent" in problem(project, "workflow")["message"]


@only("pg", "mariadb")
def test_a_big_table_costs_its_two_ends_and_its_index_finds_the_rest(project, source):
    def rows_read():
        wait_until(lambda: not source.readers())
        if isinstance(source, Postgres):
            source.sql("SELECT pg_stat_force_next_flush()")
            query = "SELECT sum(pg_stat_get_tuples_returned(oid)) FROM pg_class WHERE relname IN %s"
            return source.sql(query, ("t", "t_pkey", "by_time"))[0][0]
        return int(source.sql("SHOW GLOBAL STATUS LIKE 'Rows_read'")[0][1])

    sound(project, source, rows=200_000)
    if isinstance(source, Postgres):
        source.sql("ANALYZE t")
    else:
        source.analyze()
    before = rows_read()
    assert check(project) == {}
    assert 0 < rows_read() - before < 105_000
    write(source, "UPDATE t SET updated_at = NULL WHERE id = 100000")
    write(source, "UPDATE t SET updated_at = '2037-01-01' WHERE id = 100001")
    write(source, "UPDATE t SET updated_at = '2001-01-01' WHERE id = 200000")
    before = rows_read()
    assert set(check(project)) == {"null_cursor", "future_cursor", "old_cursor"}
    assert rows_read() - before < 105_000
