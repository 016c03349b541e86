"""`sync`: the rule that chooses, the choices that are kept, and the sum by which a table is passed over."""

import json
import shutil

import pytest
from support.advice import BIG, Synced, assert_mirrored, files_in, make, name_of, only, quoted, sources, write
from support.databases import PASSWORD, Postgres, Sqlite
from support.mysql import Mysql, MysqlServer
from support.project import LakeTable

source = sources("pg", "lite", "mariadb", "mysql")
summed = only("pg", "mariadb", "mysql")
TIMES = ("created_at", "updated_at")
LATER = "'2025-01-01 00:00:00'"


def settle(project, source):
    """Syncs until `t` is passed over."""
    Synced(project, source.url)
    assert Synced(project, source.url).passed_over()


def choose(project, url, *flags):
    return Synced(project, url, "--dry-run", *flags)


def test_one_line_mirrors_a_database_and_then_reads_only_what_changed(project, source):
    make(source)
    make(source, "small", rows=BIG - 1)
    first = project.tidegate("sync", source.url, "lake")
    assert "t: incremental by updated_at\n  why: " in first.stdout and "cannot catch: deletes" in first.stdout
    assert "small: full\n  why: it has only 9,999 rows" in first.stdout
    assert "warning" not in first.stderr
    assert all(path.startswith("lake/") for path in files_in(project.folder))

    write(source, f"UPDATE t SET n = 1, updated_at = {LATER} WHERE id < 4; INSERT INTO t VALUES (20000, 2, {LATER})")
    second = Synced(project, source.url)
    assert (second.tables["t"]["inserted"], second.tables["t"]["updated"]) == (1, 3)
    assert second.tables["t"]["rows_read"] < 100 and not second.tables["small"]["changed"]
    assert_mirrored(project, source)
    assert_mirrored(project, source, "small")
    assert "why:" not in project.tidegate("sync", source.url, "lake").stdout


def test_every_branch_of_the_rule_in_postgres(project, pg):
    changes = {
        "stamped": (TIMES, "rising", f"UPDATE @ SET updated_at = {LATER} WHERE id = 1"),
        "unmoved": (TIMES, "rising", "UPDATE @ SET n = 1 WHERE id < 500"),
        "mostly_null": (TIMES, "rising", "UPDATE @ SET updated_at = NULL WHERE id > 100"),
        "backdated": (TIMES, "rising", "UPDATE @ SET updated_at = updated_at + (id % 2 * 2 - 1) * interval '1 day'"),
        "appended": ((), "rising", "SELECT"),
        "updated": ((), "rising", "UPDATE @ SET n = 1 WHERE id = 1"),
        "deleted": ((), "rising", "INSERT INTO @ VALUES (0, 0); DELETE FROM @ WHERE id = 0"),
        "cached": ((), "rising", "ALTER SEQUENCE @_id_seq CACHE 20"),
        "cycling": ((), "rising", "ALTER SEQUENCE @_id_seq CYCLE"),
        "given_ids": ((), "plain", "SELECT"),
        "uncounted": ((), "rising", "SELECT pg_stat_reset_single_table_counters('@'::regclass)"),
        "keyless": (TIMES, None, "SELECT"),
        "keyless_updated": (TIMES, None, f"UPDATE @ SET updated_at = {LATER} WHERE id = 1"),
    }
    for table, (times, key, change) in changes.items():
        make(pg, table, times=times, key=key)
        write(pg, change.replace("@", table))
    fixed = {"stamped": "updated_at", "appended": "id", "keyless": "updated_at", "keyless_updated": "full"}
    assert choose(project, pg.owner["url"], "--log").choices == dict.fromkeys(changes, "log_based") | fixed
    unasked = choose(project, pg.owner["url"])
    assert unasked.choices == dict.fromkeys(changes, "full") | fixed
    assert "--log" in unasked.told["updated"]["reason"]
    assert unasked.told["appended"]["by_id"] and unasked.told["appended"]["cannot_catch"] == "updates and deletes"
    assert "may not replicate" in choose(project, pg.url, "--log", "--table", "updated").told["updated"]["reason"]
    assert pg.slots() == [] and pg.sql("TABLE pg_publication") == [] and files_in(project.folder) == {}


@only("lite", "mariadb", "mysql")
def test_a_server_that_counts_nothing_gets_no_id_cursor(project, source):
    make(source, "appended", times=())
    make(source, "keyless", key=None)
    other = "log_based" if isinstance(source, Mysql) else "full"
    assert Synced(project, source.url).choices == {"appended": other, "keyless": "full"}
    write(source, "UPDATE appended SET n = 1 WHERE id = 1; DELETE FROM appended WHERE id = 2")
    Synced(project, source.url)
    assert_mirrored(project, source, "appended")


def test_the_counters_of_performance_schema_decide_too(project):
    with MysqlServer("mariadb", performance_schema="ON", binlog_format="MIXED") as server:
        source = Mysql(server, "shop")
        for table in ("t", "updated"):
            make(source, table, times=())
        make(source, "any_name", times=("seen",))
        source.sql("ALTER TABLE any_name MODIFY seen datetime ON UPDATE now(); UPDATE updated SET n = 1 WHERE id = 1")
        assert Synced(project, source.url).choices == {"t": "id", "updated": "full", "any_name": "seen"}
        source.sql("UPDATE t SET n = 1 WHERE id < 3")
        assert "2 updates" in Synced(project, source.url).warnings()
        server.add_user("narrow", "PROCESS")
        server.sql("GRANT SELECT ON shop.* TO narrow")
        assert choose(project, server.url("shop", "narrow"), "--full").choices["t"] == "full"


def test_the_usual_spellings_are_known_and_lookalikes_are_not(project, lite):
    known = ["UpdatedOn", "last_modified", "date_modified", "write_date", "LAST_UPDATE", "modifiedDate", "mtime"]
    others = ["created_at", "password_changed_at", "next_update", "expires_at"]
    for column in known + others:
        make(lite, f"t_{column}", times=(column,))
    make(lite, "flag", times=())
    lite.sql("ALTER TABLE flag ADD updated int DEFAULT 0")
    wanted = {f"t_{c}": c for c in known} | {f"t_{c}": "full" for c in others} | {"flag": "full"}
    assert choose(project, lite.url).choices == wanted


def test_a_trigger_that_only_reads_updated_at_does_not_vouch_for_it(project, pg):
    make(pg, times=TIMES)
    pg.sql("""CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS
              'BEGIN ASSERT OLD.updated_at IS NOT NULL; RETURN NEW; END';
              CREATE TRIGGER guard BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION guard()""")
    write(pg, "UPDATE t SET n = 1 WHERE id < 500")
    assert choose(project, pg.url).choices == {"t": "full"}


def test_a_slot_is_made_only_when_asked_and_then_kept_up(project, pg):
    make(pg, times=(), key="plain")
    url = pg.owner["url"]
    assert Synced(project, url).choices == {"t": "full"}
    assert pg.slots() == [] and pg.sql("TABLE pg_publication") == []
    assert "log_based would suit it now" in Synced(project, url, "--log").warnings()
    assert pg.slots() == []
    assert Synced(project, url, "--log", "--full", "--table", "t").choices == {"t": "log_based"}
    write(pg, "DELETE FROM t WHERE id = 1; UPDATE t SET n = 1 WHERE id = 2")
    later = Synced(project, url)
    assert later.choices == {"t": "log_based"} and not later.tables["t"]["whole"] and later.warnings() == ""
    assert len(pg.slots()) == 1
    assert_mirrored(project, pg)


@pytest.mark.parametrize(
    ("change", "flags"), [("DROP TABLE t", ()), ("DELETE FROM t WHERE id > 5", ("--log", "--full"))]
)
def test_a_slot_that_no_table_reads_any_more_is_dropped_or_named(project, pg, change, flags):
    make(pg, times=(), key="plain")
    make(pg, "small", rows=1)
    Synced(project, pg.owner["url"], "--log")
    write(pg, change)
    stderr = project.tidegate("sync", pg.owner["url"], "lake", *flags).stderr
    assert [slot for (slot,) in pg.slots() if slot not in stderr] == []


@only("pg", "lite", "mariadb")
def test_a_table_that_has_grown_keeps_its_choice_until_told_otherwise(project, source):
    make(source)
    source.sql("DELETE FROM t WHERE id = 1")
    assert Synced(project, source.url).choices == {"t": "full"}
    write(source, f"INSERT INTO t VALUES (1, 1, {LATER})")
    for _ in range(2):
        grown = Synced(project, source.url)
        assert grown.choices == {"t": "full"}
        assert "incremental by updated_at would suit" in grown.warnings() and "--full --table t" in grown.warnings()
    assert Synced(project, source.url, "--full", "--table", "t").choices == {"t": "updated_at"}
    assert Synced(project, source.url).warnings() == ""
    assert_mirrored(project, source)


@pytest.mark.parametrize(
    ("times", "change", "told", "anew"),
    [
        ((), "UPDATE t SET n = 1 WHERE id < 3", "2 updates", "full"),
        (TIMES, "INSERT INTO t VALUES (0); DELETE FROM t WHERE id = 5", "1 delete", "updated_at"),
    ],
)
def test_writes_that_a_cursor_has_missed_are_told_on_each_run(project, pg, times, change, told, anew):
    make(pg, times=times)
    settle(project, pg)
    write(pg, change)
    for _ in range(2):
        assert told in Synced(project, pg.url).warnings()
    assert Synced(project, pg.url, "--full", "--table", "t").choices == {"t": anew}
    assert Synced(project, pg.url).warnings() == ""
    assert_mirrored(project, pg)


def test_a_keyless_table_that_starts_to_get_updates_is_told(project, pg):
    make(pg, key=None)
    Synced(project, pg.url)
    write(pg, f"UPDATE t SET n = 1, updated_at = {LATER} WHERE id = 1")
    assert "no longer fits" in Synced(project, pg.url).warnings()


def test_an_updated_at_that_turns_out_not_to_move_is_told(project, pg):
    make(pg, times=TIMES)
    assert Synced(project, pg.url).choices == {"t": "updated_at"}
    write(pg, "UPDATE t SET n = 1 WHERE id < 5000")
    assert "no longer fits" in Synced(project, pg.url).warnings()


@only("pg", "lite", "mariadb")
def test_a_lost_cursor_stops_its_table_with_a_hint_that_works_without_a_project(project, source):
    make(source)
    make(source, "small", rows=1)
    Synced(project, source.url)
    source.sql("ALTER TABLE t DROP COLUMN updated_at; UPDATE small SET n = 1")
    stderr = project.tidegate("sync", source.url, "lake", status=1).stderr
    assert "--full --table t" in stderr and "tidegate run" not in stderr
    assert_mirrored(project, source, "small")
    Synced(project, source.url, "--full", "--table", "t")
    assert_mirrored(project, source)


def test_the_hint_for_a_table_that_needs_a_reload_names_sync(project, pg):
    make(pg)
    Synced(project, pg.url)
    pg.sql("ALTER TABLE t ALTER n TYPE uuid USING md5(n::text)::uuid")
    stderr = project.tidegate("sync", pg.url, "lake", status=1).stderr
    assert "--full" in stderr and "tidegate run" not in stderr, stderr


def test_new_tables_are_added_and_dropped_ones_stay(project, lite):
    make(lite, "old", rows=2)
    Synced(project, lite.url)
    lite.sql("DROP TABLE old")
    make(lite, "new", rows=3)
    done = project.tidegate("sync", lite.url, "lake")
    assert "new: full" in done.stdout and "old: the source no longer has it" in done.stderr
    assert [len(LakeTable(project.lake / name).rows()) for name in ("old", "new")] == [2, 3]


@summed
def test_a_table_is_passed_over_only_while_a_run_would_find_nothing(project, source):
    make(source)
    settle(project, source)
    newest = f"WHERE id = {BIG}"
    for change in (
        f"UPDATE t SET n = NULL {newest}",
        f"UPDATE t SET n = 1 WHERE id = {BIG - 2}",
        f"UPDATE t SET n = 1 - n WHERE id IN ({BIG - 1}, {BIG - 2})",
        f"INSERT INTO t SELECT -1, 0, updated_at FROM t WHERE id = {BIG - 3}",
        "INSERT INTO t VALUES (-2, 0, NULL)",
        "UPDATE t SET n = 5 WHERE id = -2",
    ):
        write(source, change)
        assert Synced(project, source.url).tables["t"]["changed"], change
    assert Synced(project, source.url).passed_over()
    assert_mirrored(project, source)


@only("mariadb", "mysql")
@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [("float", "1.0000001", "1.0000002"), ("text", "'plumless'", "'buckeroo'")],
    ids=["seventh digit", "same crc32"],
)
def test_the_sum_sees_every_change_of_a_value(project, source, kind, before, after):
    make(source)
    source.sql(f"ALTER TABLE t ADD v {kind}; UPDATE t SET v = {before} WHERE id = {BIG}")
    settle(project, source)
    source.sql(f"UPDATE t SET v = {after} WHERE id = {BIG}")
    assert Synced(project, source.url).tables["t"]["updated"] == 1


@summed
def test_a_commit_that_comes_late_and_far_behind_the_bookmark_is_not_passed_over(project, source):
    make(source)
    settle(project, source)
    session = source.session()
    late = session.execute if isinstance(source, Postgres) else session.sql
    late("BEGIN; INSERT INTO t VALUES (-1, 1, '2024-06-01')")
    write(source, f"INSERT INTO t VALUES (-2, 2, {LATER})")
    for _ in range(2):
        Synced(project, source.url)
    late("COMMIT")
    assert Synced(project, source.url).tables["t"]["inserted"] == 1
    settle(project, source)
    assert_mirrored(project, source)


def test_a_low_id_that_commits_late_is_not_passed_over(project, pg):
    make(pg, times=())
    settle(project, pg)
    late = pg.session()
    late.execute("BEGIN; INSERT INTO t VALUES (20000, 1)")
    write(pg, "INSERT INTO t VALUES (20001, 2)")
    Synced(project, pg.url)
    late.execute("COMMIT")
    Synced(project, pg.url)
    assert_mirrored(project, pg)


def test_ids_that_start_again_below_the_least_are_not_passed_over(project, pg):
    make(pg, times=())
    settle(project, pg)
    write(pg, "INSERT INTO t VALUES (-5, 1)")
    Synced(project, pg.url)
    assert_mirrored(project, pg)


@summed
def test_a_change_of_schema_is_not_passed_over(project, source):
    make(source)
    settle(project, source)
    source.sql("ALTER TABLE t ADD more int DEFAULT 7")
    Synced(project, source.url)
    assert_mirrored(project, source, columns=("id", "more"))
    assert Synced(project, source.url).passed_over()
    source.sql("ALTER TABLE t RENAME COLUMN more TO most")
    Synced(project, source.url)
    assert_mirrored(project, source, columns=("id", "most"))


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ("ALTER TABLE t ALTER n TYPE int USING CASE WHEN id = 1 THEN 9 ELSE n END", 0),
        ("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", 0),
        ("ALTER TABLE t DROP CONSTRAINT t_pkey", 1),
    ],
    ids=["rewrite", "enum label", "key"],
)
def test_sync_does_what_a_run_does_about_a_change_that_leaves_the_newest_rows_alone(project, pg, change, status):
    make(pg)
    pg.sql("CREATE TYPE mood AS ENUM ('sad'); ALTER TABLE t ADD m mood; UPDATE t SET m = 'sad' WHERE id = 1")
    project.pipeline(pg, {"name": "t", "replication_key": "updated_at"}, target={"bucket": "other"})
    project.run()
    settle(project, pg)
    pg.sql(change)
    ran, synced = project.run(status=status)["t"], Synced(project, pg.url, status=status).tables["t"]
    assert (synced["status"], synced["updated"]) == (ran["status"], ran["updated"])


@summed
def test_a_table_that_is_swapped_for_another_with_the_same_newest_rows_is_not_passed_over(project, source):
    make(source)
    make(source, "fresh")
    if isinstance(source, Mysql):  # CREATE_TIME counts whole seconds.
        source.sql("DO sleep(1); ALTER TABLE fresh FORCE, ALGORITHM = COPY")
    settle(project, source)
    source.sql("UPDATE fresh SET n = 1 WHERE id = 1; DROP TABLE t; ALTER TABLE fresh RENAME TO t")
    if isinstance(source, Mysql):
        assert Synced(project, source.url).tables["t"]["updated"] == 1
    else:
        assert "made anew" in Synced(project, source.url, status=1).tables["t"]["error"]["message"]


@only("pg", "mariadb")
def test_a_lake_table_that_is_dropped_or_put_back_is_loaded_again(project, source, tmp_path):
    make(source)
    settle(project, source)
    shutil.copytree(project.lake / "t", tmp_path / "backup")
    write(source, f"UPDATE t SET n = 1, updated_at = {LATER} WHERE id = 1")
    settle(project, source)
    shutil.rmtree(project.lake / "t")
    shutil.copytree(tmp_path / "backup", project.lake / "t")
    Synced(project, source.url)
    assert_mirrored(project, source)
    shutil.rmtree(project.lake / "t")
    assert Synced(project, source.url).tables["t"]["whole"]
    assert_mirrored(project, source)


def test_a_lake_table_that_is_put_back_from_before_a_tie_is_brought_up_to_date(project, mariadb_server, tmp_path):
    source = Mysql(mariadb_server, "put_back")
    make(source)
    settle(project, source)
    shutil.copytree(project.lake / "t", tmp_path / "backup")
    source.sql(f"UPDATE t SET n = 1 WHERE id = {BIG}")
    settle(project, source)
    shutil.rmtree(project.lake / "t")
    shutil.copytree(tmp_path / "backup", project.lake / "t")
    Synced(project, source.url)
    assert_mirrored(project, source)
    source.drop()


def test_the_sum_does_not_go_on_reading_a_large_increment(project, pg):
    make(pg)
    pg.sql("CREATE INDEX ON t (updated_at)")
    Synced(project, pg.url)
    write(pg, "UPDATE t SET updated_at = updated_at + interval '1 year'; ANALYZE t")
    for _ in range(2):
        Synced(project, pg.url)
    notes = json.loads((project.lake / f".tidegate/state/{pg.name}/sync.json").read_text())
    assert pg.sql("SELECT count(*) FROM t WHERE updated_at >= %s", notes["tables"][0]["calm"]["from"])[0][0] < 1000


def test_damaged_choices_stop_it_until_the_hint_is_followed(project, lite):
    make(lite)
    Synced(project, lite.url)
    notes = project.lake / ".tidegate/state/source/sync.json"
    for text in ("{", '{"version": 1, "tables": [{}]}', '{"version": 99, "tables": []}'):
        notes.write_text(text)
        assert "sync.json" in project.error("sync", lite.url, "lake", status=1)
    notes.unlink()
    Synced(project, lite.url, "--full")
    assert_mirrored(project, lite)


@pytest.mark.parametrize(
    ("file", "status", "expected"),
    [("other.db", 1, "holds a table of"), ("elsewhere/source.db", 0, "from another URL")],
)
def test_another_database_does_not_silently_replace_the_tables_of_the_first(
    project, lite, tmp_path, file, status, expected
):
    make(lite, rows=3)
    Synced(project, lite.url)
    (tmp_path / "elsewhere").mkdir()
    other = Sqlite(tmp_path / file)
    make(other, rows=1)
    other.close()
    assert expected in project.tidegate("sync", other.url, "lake", status=status).stderr


@only("pg", "lite", "mariadb")
def test_odd_names_stay_apart_and_inside_the_lake(project, source):
    names = ["a.b", "..", ".tidegate", "../up", 'q"`x', "select", "{} é 表", "$HOME"]
    for rows, name in enumerate(names, 1):
        make(source, quoted(source, name), rows=rows)
    big = quoted(source, "Big {0} 'one'")
    make(source, big, times=("Updated At",))
    first = Synced(project, source.url)
    assert sorted(table["rows"] for table in first.tables.values()) == [*range(1, len(names) + 1), BIG]
    assert first.choices["Big {0} 'one'"] == "Updated At"
    assert all(path.startswith("lake/") for path in files_in(project.folder))
    second = Synced(project, source.url)
    assert second.choices == first.choices and not any(table["changed"] for table in second.tables.values())
    assert isinstance(source, Sqlite) or second.passed_over("Big {0} 'one'")
    assert list(Synced(project, source.url, "--table", '"a.b"').tables) == ["a.b"]


def test_a_newcomer_does_not_take_the_name_of_a_table_in_the_lake(project, pg):
    pg.sql("CREATE SCHEMA z")
    make(pg, "z.t", rows=1)
    Synced(project, pg.url)
    make(pg, "z_t", rows=2)
    make(pg, '"Z_T"', rows=3)
    tables = Synced(project, pg.url).tables
    assert {name: table["rows"] for name, table in tables.items()} == {"z_t": 1, "Z_T_2": 3, "z_t_3": 2}


@only("pg", "mariadb")
def test_the_password_is_neither_printed_nor_stored(project, source):
    make(source, rows=3)
    wrong = source.url.replace(PASSWORD, PASSWORD + "x")
    for url, status in ((source.url, 0), (wrong, (1, 2)), (source.url.replace("://", ":/"), 2), ("x" + source.url, 2)):
        done = project.tidegate("sync", url, "lake", status=status)
        assert PASSWORD not in done.stdout + done.stderr
    done = project.tidegate("sync", "lake", source.url, status=2)
    assert PASSWORD not in done.stdout + done.stderr
    done = project.tidegate("sync", source.url, "lake", source.url, status=2)
    assert PASSWORD not in done.stdout + done.stderr
    assert [path for path, data in files_in(project.folder).items() if PASSWORD.encode() in data] == []
    variable = "PGPASSWORD" if isinstance(source, Postgres) else "MYSQL_PWD"
    bare = Synced(project, source.url.replace(":" + PASSWORD, ""), env={variable: PASSWORD})
    assert bare.record["pipeline"] == name_of(source)


def test_wrong_usage_is_explained_and_writes_nothing(project, lite):
    assert "no table" in project.error("sync", lite.url, "lake", status=1)
    make(lite, "orders", rows=1)
    assert "orders" in project.error("sync", lite.url, "lake", "--table", "order", status=2)
    assert "sqlite:" in project.error("sync", str(lite.path), "lake", status=2)
    assert "absent.db" in project.error("sync", "sqlite:absent.db", "lake", status=2)
    assert "LAKE" in project.error("sync", lite.url, "", status=2)
    assert files_in(project.folder) == {}
