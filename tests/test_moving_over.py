"""DataSpoc Pipe's pipeline files run as they are, and another tool's state spares the first run the old rows."""

import json
import shlex

import polars as pl
import pytest
import yaml
from support import taps
from support.project import full, incremental, log_based
from support.scripted_tap import FAIL, ScriptedTap, bookmarks, entry, feed, record, rows, schema

STATE = bookmarks(t=2)
OLDER_ROWS = "Older rows are not in"


@pytest.fixture
def tap(project):
    """Also on PATH, as `tap-shop`."""
    made = ScriptedTap(project)
    program = made.folder / "tap-shop"
    program.write_text(f'#!/bin/sh\nexec {shlex.join(made.command)} "$@"\n')
    program.chmod(0o755)
    project.env["PATH"] = f"{made.folder}:/usr/bin:/bin"
    return made


def pipe_file(project, tap="tap-shop", config=None, path="pipelines/shop.yaml", enabled=True, **more):
    document = {
        "source": {"tap": tap, "config": config or {}},
        "destination": {"bucket": project.lake.as_uri()},
        "incremental": {"enabled": enabled},
    }
    project.write(path, yaml.safe_dump(document | more))


def globbed(project, table="raw/shop/t"):
    return sorted(pl.read_parquet(project.lake / table / "data/*.parquet").select("id", "v").rows())


def take(project, state, **options):
    """What the import says."""
    project.write("state.json", state if isinstance(state, str | bytes) else json.dumps(state))
    done = project.tidegate("state", "import", "shop", "state.json", **options)
    return done.stdout + done.stderr


def cursor(key, value):
    return {"replication_key": key, "replication_key_value": value}


def test_an_incremental_pipe_file_adds_versions_beside_pipes_own_files(project, tap):
    pipe_file(project, schedule={"cron": "0 * * * *"})
    old = project.lake / "raw/shop/t/dt=2026-01-01/t_0000.parquet"
    old.parent.mkdir(parents=True)
    pl.DataFrame({"id": [9], "v": ["old"]}).write_parquet(old)
    tap.run(feed("t", rows(2)))
    tap.run(feed("t", [*rows(2), (1, "v1"), (0, "new"), (2, "v2")]))
    assert [set(call["paths"]) for call in tap.calls()] == [{"--config"}, {"--config", "--state"}]
    assert globbed(project) == [(0, "new"), *rows(3)]
    project.maintain()
    assert project.query("SELECT id, v FROM t ORDER BY id") == [(0, "new"), (1, "v1"), (2, "v2")]
    project.run("--full")
    assert pl.read_parquet(old).rows() == [(9, "old")]


@pytest.mark.parametrize("key", [["id"], []])
def test_a_pipe_file_that_is_not_incremental_replaces_its_tables(project, tap, key):
    pipe_file(project, enabled=False)
    tap.run(feed("t", rows(3), key))
    tap.error(feed("t", rows(1), key), FAIL)
    assert globbed(project) == rows(3)
    tap.run(feed("t", rows(2), key))
    assert globbed(project) == rows(2) and tap.given("--state") is None
    assert "incremental" in take(project, STATE, status=2)


def test_a_file_in_pipes_home_runs_by_its_path(project, tap):
    home = project.folder / ".dataspoc-pipe"
    for name in ("pipelines", "sources", "transforms"):
        (home / name).mkdir(parents=True)
    (home / "sources/orders.json").write_text('{"a": "${KEPT}"}')
    destination = {"bucket": project.lake.as_uri(), "path": "landing/", "compression": "gzip", "partition_by": "x"}
    path = home / "pipelines/orders.yaml"
    pipe_file(project, config=str(home / "sources/orders.json"), path=path, destination=destination)
    tap.script(feed("t", rows(2)))
    assert "warning" not in project.tidegate("run", path).stderr
    assert globbed(project, "landing/shop/t") == rows(2) and tap.given("--config") == {"a": "${KEPT}"}
    (home / "transforms/orders.py").touch()
    assert "transforms/orders.py" in project.error("run", path, status=2)


def test_what_pipe_passes_over_is_a_warning(project, tap):
    pipe_file(project, source={"tap": "tap-shop", "config": {}, "streams": ["u"]}, owner="me")
    tap.script("Starting sync", schema(), record(1))
    said = project.tidegate("run", "shop").stderr
    assert "`streams` is ignored" in said and "owner" in said and "not JSON" in said
    assert globbed(project) == [(1, "a")]


def test_an_inline_config_means_what_it_does_to_pipe(project, tap):
    config = "{ssl: yes, header: off, port: 5432, password: pa$$word, code: '007', ratio: 0.5, none: ~}"
    project.write("pipelines/shop.yaml", f"source: {{tap: tap-shop, config: {config}}}\ndestination: {{bucket: lake}}")
    tap.run(schema())
    assert tap.given("--config") == yaml.safe_load(config)


def test_a_tap_with_arguments_is_split_into_words(project, tap):
    (project.folder / "my taps").mkdir()
    (project.folder / "my taps/tap-orders.sh").symlink_to(tap.folder / "tap-shop")
    pipe_file(project, "LEVEL=debug sh 'my taps/tap-orders.sh'")
    tap.run(feed("t", rows(1)))
    assert globbed(project, "raw/orders/t") == rows(1)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("tap-shop | tee log", "script"),
        ("tap-shop $(date)", "script"),
        ("tap-shop 'open", "script"),
        ("google-sheets-public", "CSV"),
        ("", "tap"),
    ],
)
def test_a_tap_that_only_pipe_can_run_is_refused(project, tap, command, expected):
    pipe_file(project, command)
    assert expected in project.error(status=2)
    assert not project.contents()


def test_two_pipe_files_with_one_tap_share_a_folder_but_not_their_tables(project, tap):
    for _ in range(2):
        for name, stream in (("shop", "t"), ("other", "u")):
            pipe_file(project, path=f"pipelines/{name}.yaml", enabled=False)
            tap.script(feed(stream, rows(2)))
            project.tidegate("run", name)
    tap.script(feed("t", rows(1)))
    assert "pipeline" in project.error("run", "other", status=1)
    assert globbed(project) == globbed(project, "raw/shop/u") == rows(2)


@pytest.mark.parametrize("path", ["in", "in/a.parquet"])
def test_pipes_parquet_tap_reads_files(project, path):
    (project.folder / "in").mkdir()
    pl.DataFrame(rows(2), ["id", "v"], orient="row").write_parquet(project.folder / "in/a.parquet")
    pipe_file(project, "parquet", {"path": path, "stream_name": "t"})
    for _ in range(2):
        project.run()
        assert globbed(project, "raw/parquet/t") == rows(2)
    assert "files" in take(project, STATE, status=2)


def test_pipes_tap_postgres_is_the_built_in_reader(project, pg):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
    project.write("postgres.json", json.dumps(taps.sdk_config(pg)))
    pipe_file(project, "tap-postgres", "postgres.json")
    assert "read in full" in project.tidegate("run", "shop").stderr
    assert globbed(project, "raw/postgres/t") == [(1, "a")]


FORMS = {
    "pipe": json.dumps(STATE, indent=2),
    "meltano": json.dumps({"singer_state": STATE}),
    "meltano's backend": json.dumps(
        {"completed": {"singer_state": STATE}, "partial": {"singer_state": bookmarks(t=3)}}
    ),
    "message": json.dumps({"type": "STATE", "value": STATE}),
    "a target's output": f"{json.dumps(bookmarks(t=1))}\n{json.dumps(STATE)}\n",
    "powershell": (json.dumps(STATE) + "\r\n").encode("utf-16"),
    "notepad": json.dumps(STATE).encode("utf-8-sig"),
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_a_tap_goes_on_from_an_imported_state(project, tap, text):
    tap.pipeline(catalog=[entry("t")])
    assert OLDER_ROWS in take(project, text)
    tap.run(feed("t", rows(4)))
    assert tap.given("--state") == STATE
    project.table().check(rows(4)[2:])


@pytest.mark.parametrize("runs_first", [False, True])
@pytest.mark.parametrize("dialect", ["pipe", "ours"])
def test_a_reload_after_an_import_brings_the_older_rows(project, tap, dialect, runs_first):
    pipe_file(project) if dialect == "pipe" else tap.pipeline(catalog=[entry("t")])
    take(project, STATE)
    tap.script(feed("t", rows(3)))
    if runs_first:
        assert [project.run()["t"]["rows_read"] for _ in range(2)] == [1, 0]
    project.run("--full")
    assert project.query("SELECT id, v FROM t ORDER BY id") == rows(3)


def test_an_imported_state_outlasts_failed_and_partial_runs(project, tap):
    tap.pipeline("t", "u")
    take(project, bookmarks(t=2, u=2))
    tap.error(FAIL)
    tap.run(feed("t", rows(3)), feed("u", rows(3)), arguments=["--table", "t"])
    tap.error(feed("t", rows(4)), FAIL)
    tap.run(feed("t", rows(4)), feed("u", rows(4)))
    for name in "tu":
        project.table(name).check(rows(4)[2:])


@pytest.mark.parametrize("text", ["", "{}", "[1]", '{"bookmarks": {', '{"singer_state": {}}', "bookmarks: {}"])
def test_a_file_that_holds_no_state_changes_nothing(project, tap, text):
    tap.run(feed("t", rows(2)))
    before = project.contents()
    assert "state.json" in take(project, text, status=2)
    assert project.contents() == before


@pytest.mark.parametrize(
    ("kind", "stream", "value"),
    [
        ("bigint", "t", 3),
        ("bigint", "shop-public-t", "3"),
        ("timestamptz", "public-t", "2026-01-03T02:00:00+02:00"),
        ("timestamp", "public-t", "2026-01-03T00:00:00+00:00"),
        ("timestamp", "public-t", "2026-01-03T00:00:00"),
        ("date", "public-t", "2026-01-03T00:00:00+00:00"),
    ],
)
def test_a_built_in_reader_goes_on_from_a_taps_bookmark(project, pg, kind, stream, value):
    at = "i" if kind == "bigint" else "timestamptz '2025-12-31Z' + i * interval '1 day'"
    pg.sql(f"SET timezone = 'UTC'; CREATE TABLE t (id int PRIMARY KEY, at {kind}); CREATE TABLE u (id int PRIMARY KEY)")
    pg.sql(f"INSERT INTO t SELECT i, {at} FROM unnest('{{1,3,4}}'::int[]) i; INSERT INTO u VALUES (1)")
    project.pipeline(pg, incremental("t", "at"), incremental("u", "id"))
    unfinished = {"progress_markers": cursor("id", 5)}
    said = take(project, {"bookmarks": {stream: cursor("at", value), "public-u": unfinished}})
    assert OLDER_ROWS in said and "no bookmark for: u" in said
    project.run()
    project.table().check(pg.sql("SELECT * FROM t WHERE id >= 3"))
    project.table("u").check([(1,)])
    project.run("--full")
    project.table().check(pg.rows("t"))


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({"t": cursor("id", 2), "u": cursor("at", 2)}, "replication_key"),
        ({"t": cursor("id", 2), "u": cursor("id", "soon")}, "soon"),
        ({"a-t": cursor("id", 2), "b-t": cursor("id", 9)}, "a-t, b-t"),
        ({"other": cursor("id", 2)}, "other"),
        (None, "no bookmark"),
    ],
)
def test_a_state_that_does_not_fit_the_tables_changes_none(project, lite, entries, expected):
    lite.sql("CREATE TABLE t (id integer PRIMARY KEY); CREATE TABLE u (id integer PRIMARY KEY)")
    project.pipeline(lite, incremental("t", "id"), incremental("u", "id"))
    assert expected in take(project, {"bookmarks": entries}, status=2)
    assert not project.contents()


def test_a_postgres_log_is_copied_whole(project, pg):
    pg.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    project.pipeline(pg.owner, log_based("t"))
    said = take(project, {"bookmarks": {"public-t": {"lsn": 23456789}}})
    assert "copied whole" in said and OLDER_ROWS not in said
    project.run()
    project.table().check([(1,)])


@pytest.mark.parametrize("form", ["singer", "pipe", "still copying", "purged"])
def test_a_mysql_table_goes_on_from_a_log_position(project, my, form):
    my.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'old'), (2, 'old'), (3, 'old')")
    my.sql("CREATE TABLE small (id int)")
    ((file, position, *_),) = my.sql("SHOW MASTER STATUS" if my.is_mariadb else "SHOW BINARY LOG STATUS")
    my.sql("UPDATE t SET v = 'new' WHERE id = 2; DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (4, 'new')")
    project.pipeline(my, log_based("t"), full("small"))
    bookmark = {
        "singer": {"log_file": file, "log_pos": position, "version": 1},
        "pipe": {"log_position": f"{file}:{position}"},
        "still copying": {"log_file": file, "log_pos": position, "max_pk_values": {"id": 3}},
        "purged": {"log_file": file.split(".")[0] + ".000000", "log_pos": 4},
    }[form]
    is_usable = form in ("singer", "pipe")
    said = take(project, {"bookmarks": {f"{my.name}-t": bookmark}}, status=0 if is_usable else (0, 1, 2))
    assert (OLDER_ROWS in said) == is_usable
    project.run()
    project.table().check([(2, "new"), (4, "new")] if is_usable else my.rows())
    if is_usable:
        assert "not used" in take(project, {"bookmarks": {"t": bookmark}})
