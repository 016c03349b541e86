"""Bad input gets one clear message with a hint, and changes nothing."""

import json

import pytest
from support.databases import PASSWORD
from support.project import full, incremental
from support.server import free_port

SIMPLE = "CREATE TABLE t (id int PRIMARY KEY, updated_at bigint, v text, f real); INSERT INTO t VALUES (1, 1, 'a', 0)"
HEAD = "source:\n  url: sqlite:../source.db\ntables:\n  - name: t\n"


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("", 1, "the pipeline has no source"),
        ("- a\n- b", 1, "must hold keys and values"),
        ("source:\n\turl: x", 2, "indent with spaces"),
        ("source: {url: ${URL}}", 1, "this is not valid YAML"),
        ("source: " + "[" * 5000, 1, "nested too deeply"),
        (HEAD + "---\nsource: x", 6, "a second document"),
        (HEAD + "tabels: []", 5, 'did you mean "tables"?'),
        (HEAD + "    replication_mehtod: full", 5, 'did you mean "replication_method"?'),
        (HEAD + "    replication_method: incremantal", 5, 'did you mean "incremental"?'),
        (HEAD + "    replication_method: incremental", 4, "has no replication_key"),
        (HEAD + "    replication_method: window", 4, "has no replication_key"),
        (HEAD + "    where: a\n    where: b", 6, '"where" is given twice'),
        (HEAD + "    where: ${NOT_SET}", 5, "the variable NOT_SET is not set"),
        (HEAD + "    where: [a]", 5, "must be a single value"),
        (HEAD + "    lookback: soon", 5, "write a time such as"),
        (HEAD + "    strict: perhaps", 5, 'strict cannot be "perhaps"'),
        (HEAD + "    timezone: Mars/Olympus", 5, "unknown time zone"),
        (HEAD + "    columns: {v: {type: strnig}}", 5, 'did you mean "string"?'),
        (HEAD + "    columns: {v: {type: 'decimal(50,2)'}}", 5, "p from 1 to 38"),
        (HEAD + "    rename: ../../etc", 5, "cannot be renamed"),
        (HEAD + "    rename: " + "x" * 300, 4, "too long for a folder"),
        (HEAD + "  - {name: u, rename: T}", 5, "would both land as"),
        (HEAD + "  - &self {<<: *self, name: u}", 5, "refers to itself"),
        (HEAD + "target: {prefix: a/../../b}", 5, 'prefix cannot hold ".."'),
        (HEAD + "target: {bucket: 'ftp://x'}", 5, "knows no buckets at ftp://"),
        (HEAD + "target: {bucket: 's3://key:secret@lake'}", 5, "not a bucket's address"),
        (HEAD + "target: {bucket: 's3://'}", 5, "not a bucket's address"),
        (HEAD + "target: {bucket: 'gs://lake/a/../b'}", 5, "not a bucket's address"),
        (HEAD + "target: {bucket: 'az://lake'}", 5, "nothing names its storage account"),
        (HEAD + "target: {catalog: {warehouse: w}}", 5, "the catalog has no uri"),
        (HEAD + "target: {catalog: {uri: 'http://a:b@c'}}", 5, "secrets go in `token`"),
        (HEAD + "target: {catalog: {uri: 'http://c', namespace: 'a..b'}}", 5, "namespace cannot be"),
        (HEAD + "target: {format: parquet, catalog: {uri: 'http://c'}}", 5, "cannot use a catalog"),
        (HEAD + "    replication_key: id\n    write_mode: merge\ntarget: {format: parquet}", 6, "only appends"),
        (HEAD + "    partition_by: [bucket(16, id)]", 5, "put each in quotes"),
        (HEAD + "    partition_by: week(at)", 5, 'cannot hold "week(at)"'),
        (HEAD + "    partition_by: bucket(0, id)", 5, "partition_by cannot hold"),
        (HEAD + "    retention: forever", 5, "or a count of snapshots"),
        (HEAD + "    columns: {v: {exclude: }}", 5, "exclude has no value"),
        ("source: {url: 'sqlite:x'}\ntables: []", 2, "tables is empty"),
        ("source:\n  url: ${NOT_SET}", 2, "the variable NOT_SET is not set"),
        ("source:\n  url: oracle://x", 2, "cannot read that kind of source.url"),
        ("source:\n  tap: tap-postgres\n  config:\n    hots: x", 4, 'did you mean "host"?'),
        (f"{HEAD}    # café\n".encode() + b"    where: v = 'caf\xe9'", 6, "not UTF-8"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_wrong_pipeline_file_is_refused_with_its_line(project, lite, text, line, expected):
    project.write("pipelines/shop.yaml", text)
    message = project.error(status=2)
    assert message.startswith(f"error: pipelines/shop.yaml:{line}: ") and expected in message
    assert not project.lake.exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_files_are_read_however_an_editor_saved_them(project, lite, encoding, line_end):
    lite.sql(SIMPLE + ", (2, 2, 'é', 0)")
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    for path, text in (("pipelines/shop.yaml", HEAD + "    where: v = '${V}'\n"), (".env", "V=é\n")):
        project.write(path, (mark + text.replace("\n", line_end)).encode(encoding))
    assert project.run()["t"]["rows"] == 1


def test_a_file_past_the_size_limit_is_refused(project):
    project.write("pipelines/shop.yaml", "#" * (9 << 20))
    assert "larger than 8 MiB" in project.error(status=2)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (full("tt"), "table tt does not exist in the source\n hint: the tables that this user can read are: t"),
        (
            incremental("t", "update_at"),
            'shop.yaml:6: table t has no column "update_at"\n hint: did you mean "updated_at"?',
        ),
        (incremental("t", "f"), 'cannot use "f"'),
        (incremental("t", "id", lookback="5m"), "a count of ids"),
        (incremental("t", "id", primary_key=["ID"]), 'did you mean "id"?'),
        (incremental("t", "updated_at", columns={"id": {"exclude": True}}), "which its primary_key needs"),
        (full("t", columns={"card": {"exclude": True}}), 'has no column "card"'),
        (full("t", where="nothing = 1"), "has a `where` that does not run"),
        (full("t", where="id = 1) OR (id = 2"), "has a `where` that does not run"),
        (full("t", where="id = 1); DELETE FROM t; --"), "has a `where` that does not run"),
    ],
)
def test_a_table_that_does_not_match_its_source_is_refused(project, db, table, expected):
    db.sql(SIMPLE)
    project.pipeline(db, table)
    assert expected in project.error(status=2)
    assert project.contents() == {} and len(db.rows("t")) == 1


@pytest.mark.parametrize(
    "table",
    [
        incremental("t", "updated_at"),
        incremental("t", "id", where="id > 0"),
        incremental("t", "id", write_mode="append"),
        incremental("u", "id", rename="t"),
    ],
)
def test_a_bookmark_is_not_read_under_other_settings(project, lite, table):
    lite.sql(SIMPLE + "; CREATE TABLE u AS SELECT * FROM t")
    project.pipeline(lite, incremental("t", "id"))
    project.run()
    project.pipeline(lite, table)
    assert "was loaded with" in (message := project.error(status=2)) and "--full" in message
    assert project.run("--full")["t"]["rows"] == 1


def test_two_pipelines_cannot_share_a_table(project, lite):
    lite.sql(SIMPLE)
    project.pipeline(lite, full("t"), name="other", target={"prefix": "shop"})
    project.tidegate("run", "other")
    project.pipeline(lite, full("t"))
    assert "same folder as one of pipeline other" in project.error(status=2)
    project.pipeline(lite)
    assert 'holds a table of pipeline "other"' in project.error(status=1)
    project.tidegate("state", "reset", "other")
    assert 'holds a table of pipeline "other"' in project.error(status=1)


def test_the_state_of_another_pipelines_table_cannot_be_changed(project, lite):
    lite.sql(SIMPLE)
    project.pipeline(lite, incremental("t", "id"), name="other", target={"prefix": "shop"})
    project.tidegate("run", "other")
    (project.folder / "pipelines/other.yaml").unlink()
    project.pipeline(lite, incremental("t", "id"))
    before = project.contents()
    for command in (["reset", "shop"], ["set", "shop", "--table", "t", "9"]):
        assert 'holds a table of pipeline "other"' in project.error("state", *command, status=1)
    assert project.contents() == before


@pytest.mark.parametrize(
    ("source", "table", "expected"),
    [
        ({"url": "./in"}, {"name": "t", "path": "*.csv", "header": ["a", "a"]}, 'names "a" twice'),
        ({"url": "sqlite:shop.db", "tap": []}, {"name": "t"}, "either a url or a tap"),
    ],
)
def test_settings_that_contradict_themselves_are_refused(project, source, table, expected):
    project.pipeline(source, table)
    assert expected in project.error(status=2)


def test_a_column_named_like_a_history_column_is_refused_in_append_mode(project, lite):
    lite.sql("CREATE TABLE t (_tg_seq int)")
    project.pipeline(lite, full("t", write_mode="append"))
    assert 'column "_tg_seq" has a name that' in project.error(status=1)


@pytest.mark.parametrize(
    ("url", "status", "expected"),
    [
        ("postgres://reader:hunter2@127.0.0.1:{port}/{name}", 1, "password authentication failed"),
        ("postgres://reader@127.0.0.1:{port}/{name}?password=hunter2", 1, "password authentication failed"),
        ("postgres://reader:hunter2@127.0.0.1:{closed}/{name}", 1, "Connection refused"),
        ("postgres://reader:x@hunter2@127.0.0.1:{port}/{name}", 2, "percent-encoded"),
        ("postgres://127.0.0.1:{port}/hunter2@127.0.0.1/{name}", 2, "percent-encoded"),
        ("postgres://reader:hunter2%zz@127.0.0.1:{port}/{name}", 2, "percent-encoded"),
        ("postgres://postgres@127.0.0.1:{port}/{name}&password=hunter2", 2, "percent-encoded"),
        ("postgres://127.0.0.1:hunter2/{name}", 2, "percent-encoded"),
        ("postgre://reader:hunter2@127.0.0.1/{name}", 2, "write a url as"),
    ],
)
def test_a_connection_that_fails_is_reported_once_and_without_the_password(project, pg, url, status, expected):
    project.pipeline({"url": "${URL}"}, full("a"), full("b"))
    env = {"URL": url.format(port=pg.server.port, name=pg.name, closed=free_port())}
    assert expected in project.error(status=status, env=env)
    done = project.tidegate("run", "--output", "json", status=status, env=env)
    assert "hunter2" not in done.stdout + done.stderr + project.tidegate("logs", "shop").stdout
    assert project.contents() == {}


def test_no_secret_reaches_the_output_or_the_lake(project, pg):
    pg.sql(SIMPLE + "; CREATE TABLE private (); REVOKE SELECT ON private FROM reader")
    project.pipeline(pg, incremental("t", "id", where="v <> '${TOKEN}'"), full("private"))
    done = project.tidegate("run", status=1, env={"TOKEN": PASSWORD})
    assert "permission denied for table private\n hint: grant" in done.stderr
    stored = b"".join(path.read_bytes() for path in project.lake.rglob("*") if path.is_file())
    assert PASSWORD not in done.stdout + done.stderr and PASSWORD.encode() not in stored


def half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flipped(path):
    data = bytearray(path.read_bytes())
    data[-20 if path.suffix == ".avro" else 60] ^= 0xFF
    path.write_bytes(data)


@pytest.fixture
def behind(project, lite):
    """A table that has been loaded twice, and whose source has changed again."""
    lite.sql(SIMPLE + ", (2, 2, 'b', 0), (3, 3, 'c', 0)")
    project.pipeline(lite, incremental("t", "updated_at"))
    for row in (1, 2):
        project.run()
        lite.sql(f"UPDATE t SET updated_at = {row + 10} WHERE id = {row}")
    return project.table()


@pytest.mark.parametrize("pattern", ["metadata/snap-*", "metadata/*-m0.avro", "data/*"])
@pytest.mark.parametrize("damage", [half, flipped, lambda path: path.unlink()], ids=["cut", "flipped", "gone"])
def test_damaged_files_are_named_and_a_reload_mends_them(project, lite, behind, pattern, damage):
    for path in behind.files(pattern):
        damage(path)
    contents = project.contents()
    message = project.error(status=1)
    assert str(behind.folder / pattern.partition("/")[0]) in message and "--full" in message
    assert project.contents() == contents
    project.run("--full")
    behind.check(lite.rows("t"))


def test_a_reload_mends_a_history_and_keeps_what_can_be_read_of_it(project, lite):
    lite.sql(SIMPLE + ", (2, 2, 'b', 0)")
    project.pipeline(lite, incremental("t", "updated_at", write_mode="append"))
    project.run()
    first = project.table().files("data/*")
    lite.sql("UPDATE t SET updated_at = 5, v = 'new' WHERE id = 1")
    project.run()
    flipped(*(project.table().files("data/*") - first))
    assert "lost from its history" in project.run("--full")["t"]["warnings"][0]
    assert project.query("SELECT v FROM t ORDER BY v", "--history") == [("a",), ("b",), ("new",)]


def test_a_full_table_that_has_lost_its_file_is_not_called_unchanged(project, lite):
    lite.sql(SIMPLE)
    project.pipeline(lite, full("t"))
    project.run()
    project.table().files("data/*").pop().unlink()
    assert "is missing" in project.error(status=1)


@pytest.mark.parametrize("text", ["", '{"format-version": 2', '{"format-version": 2}', "[" * 100000], ids=len)
def test_a_damaged_metadata_file_is_named_and_deleting_it_loses_nothing(project, lite, behind, text):
    behind.version().write_text(text)
    contents = project.contents()
    for command, status in ((("run", "shop"), 1), (("run", "shop", "--full"), 1), (("query", "FROM t"), 1)):
        assert "v2.metadata.json is damaged" in project.error(*command, status=status)
    assert "v2.metadata.json is damaged" in project.tidegate("status", status=3).stderr
    assert project.contents() == contents
    behind.version().unlink()
    project.run()
    behind.check(lite.rows("t"))


@pytest.mark.parametrize("old", ['{\\"version\\":1,\\"snapshot_id', '{\\"version\\":1,\\"source_table'])
def test_a_bookmark_of_a_newer_format_is_refused(project, behind, old):
    behind.version().write_text(behind.version().read_text().replace(old, old.replace("1", "99")))
    assert "a newer tidegate wrote it" in project.error("run", "shop", "--full", status=1)


def test_metadata_cannot_point_outside_the_tables_folder(project, behind):
    metadata = json.loads(behind.version().read_text())
    metadata["snapshots"][-1]["manifest-list"] = metadata["location"] + "/../../../pipelines/shop.yaml"
    behind.version().write_text(json.dumps(metadata))
    assert "outside the table's folder" in project.error(status=1)
