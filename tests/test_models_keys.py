"""Rill's keys of a model, and a model under the commands that pipelines have too."""

import json
import os
import shutil
import uuid

import pytest
from support.models import READ, Model, csv, values
from support.project import IcebergTable, incremental

SOURCE = "FROM 'rows.csv'"
NEWS = SOURCE + " {{ if incremental }} WHERE id > {{ .state.last }} {{ end }}"
MERGE = {"unique_key": ["id"]}


@pytest.fixture
def model(project):
    return Model(project)


def rows(*lines, header="id,v"):
    return {"rows.csv": "\n".join([header, *lines, ""])}


def test_a_partition_from_sql_runs_again_when_its_watermark_moves(project, lite, model):
    lite.sql("CREATE TABLE t (id int PRIMARY KEY, region text, at timestamp)")
    lite.sql("INSERT INTO t VALUES (1, 'n', '2024-01-01 00:00:00'), (2, NULL, '2024-01-02 00:00:00')")
    project.pipeline(lite, incremental("t", "id"))
    model.define(
        "SELECT id FROM shop.t WHERE region IS NOT DISTINCT FROM '{{ .partition.region }}'",
        partitions={"sql": 'SELECT region, max("at") AS updated FROM shop.t GROUP BY region'},
        partitions_watermark="updated",
    )
    project.tidegate("run")
    lite.sql("INSERT INTO t VALUES (3, NULL, '2024-01-03 00:00:00'), (4, 's', '2020-01-01 00:00:00')")
    project.run()
    assert [model.due(), model.due()] == [2, 0]
    model.check(1, 2, 3, 4)
    assert model.partitions(by="region")["n"]["data"] == {"region": "n"}


@pytest.mark.parametrize(("field", "expected"), [("n", "is not a time"), ("nope", 'no field "nope"')])
def test_a_watermark_must_be_a_time(model, field, expected):
    model.define("SELECT 1", partitions=values("n", 1), partitions_watermark=field)
    assert expected in model.fail()


def test_the_model_that_partitions_are_read_from_is_built_first(project, model):
    Model(project, "z_days").write("SELECT DATE '2024-01-01' + i::INT AS d FROM range(3) r(i)", "sql")
    model.define("SELECT day('{{ .partition.d }}'::DATE) AS d", partitions={"sql": "SELECT d FROM z_days"})
    model.run()
    model.check(1, 2, 3)
    assert model.due() == 0


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Auckland"])
def test_rows_at_the_edges_of_a_day_are_in_one_partition(project, model, zone):
    project.write("tidegate.yaml", f"timezone: {zone}")
    day = "'{{ .partition.day }}'::TIMESTAMP"
    model.define(
        f"SELECT id {SOURCE} WHERE v >= {day} AND v < {day} + INTERVAL 1 DAY",
        partitions={"sql": f"SELECT v::DATE AS day, now() AS seen {SOURCE}"},
        partitions_watermark="seen",
    )
    model.put(rows("1,2024-01-01 00:00:00", "2,2024-01-01 23:59:59.999999", "3,2024-01-02 00:00:00"))
    assert [model.due(env={"TZ": "Pacific/Auckland"}) for _ in range(2)] == [2, 2]
    model.check(1, 2, 3)


@pytest.mark.parametrize("concurrency", [1, 8])
def test_many_partitions_at_once(model, concurrency):
    sql = "SELECT {{ .partition.n }} * 10 + i AS n FROM range(10) r(i)"
    model.define(sql, partitions={"sql": "FROM range(60) r(n)"}, partitions_concurrency=concurrency)
    model.run()
    model.check(*range(600))


@pytest.mark.parametrize("source", ["FROM m", SOURCE])
def test_the_state_is_the_next_runs_start(project, model, source):
    model.define(NEWS, state={"sql": f"SELECT max(id) AS last {source}"})
    model.run(files=rows("1,a", "1000000,b"))
    assert model.run(files=rows("1,x", "1000000,x", "9007199254740993,c"))["rows_read"] == 1
    assert model.run()["rows_read"] == 0
    model.check((1, "a"), (1000000, "b"), (9007199254740993, "c"))
    assert project.json("state", "show", "m")["bookmarks"]["m"]["state"] == {"last": 9007199254740993}
    model.run("--full")
    model.check((1, "x"), (1000000, "x"), (9007199254740993, "c"))


@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMPTZ", "DATE"])
def test_a_time_in_the_state_comes_back_exactly(project, model, kind):
    project.write("tidegate.yaml", "timezone: Pacific/Auckland")
    source = f"FROM (SELECT id, v::{kind} AS v {SOURCE})"
    sql = f"SELECT id {source} {{{{ if incremental }}}} WHERE v > '{{{{ .state.last }}}}' {{{{ end }}}}"
    model.define(sql, state={"sql": f"SELECT max(v) AS last {source}"})
    model.run(files=rows("1,2024-01-01 23:00:10.000100"))
    model.run(files=rows("1,2024-01-01 23:00:10.000100", "2,2024-01-02 00:00:00"))
    model.run()
    model.check(1, 2)


def test_a_state_that_starts_as_null_does_not_hide_later_rows(model):
    sql = "SELECT id::INT AS id FROM 'rows.csv' {{ if incremental }} WHERE id::INT > {{ .state.last }} {{ end }}"
    model.define(sql, state={"sql": "SELECT max(id) AS last FROM m"})
    model.run(files=rows())
    model.run(files=rows("1,a"))
    model.check(1)


def test_a_failed_run_moves_no_state(model):
    model.define(NEWS.replace("FROM", "SELECT id, v::INT FROM"), state={"sql": f"SELECT max(id) AS last {SOURCE}"})
    model.run(files=rows("1,1"))
    model.fail(files=rows("1,1", "2,2", "3,oops"))
    model.run(files=rows("1,1", "2,2", "3,3"))
    model.check((1, 1), (2, 2), (3, 3))


def test_a_model_may_read_its_own_rows(model):
    model.define(SOURCE + " {{ if incremental }} WHERE id NOT IN (SELECT id FROM {{ .self.name }}) {{ end }}")
    model.run(files=rows("2,a"))
    model.run(files=rows("1,b", "2,b"))
    model.check((1, "b"), (2, "a"))


@pytest.mark.parametrize(
    ("output", "kept"),
    [
        ({}, [(1, "a"), (2, "a"), (3, "c"), (4, None)]),
        (MERGE, [(2, "a"), (3, "c")]),
        ({"incremental_strategy": "merge", "unique_key": ["ID", "v"]}, [(2, "a"), (3, "c")]),
        ({"incremental_strategy": "partition_overwrite", "partition_by": "v"}, [(3, "c")]),
        ({"incremental_strategy": "partition_overwrite", "partition_by": "id // 2"}, [(2, "a"), (3, "c")]),
    ],
)
def test_strategies(model, output, kept):
    model.define(SOURCE, output=output)
    model.run(files=rows("1,a", "2,a", "3,c", "4,"))
    model.run(files=rows("1,a", "1,a", "4,"))
    model.check((1, "a"), (1, "a"), (4, None), *kept)


def test_partitions_are_merged_by_key_in_their_order(model):
    model.over_files(output=MERGE)
    model.run(files={"in/a.csv": "id,v\n1,a\n2,a\n", "in/b.csv": "id,v\n2,b\n3,b\n"})
    model.check((1, "a"), (2, "b"), (3, "b"))
    model.run(files={"in/c.csv": "id,v\n3,c\n", "in/a.csv": "id,v\n4,a\n"})
    model.check((4, "a"), (2, "b"), (3, "c"))


def test_an_appended_partition_that_runs_again_is_not_doubled(model):
    model.over_files(output={"incremental_strategy": "append"})
    model.run(files={"in/a.csv": csv(1)})
    model.run(files={"in/a.csv": csv(1, 2)})
    model.check(1, 2)


def test_a_missing_key_column_is_named(model):
    model.define("SELECT 1 AS a", output=MERGE)
    assert 'no column "id"' in model.fail()


def test_hooks_wrap_each_partition_also_when_it_fails(project, model):
    model.define(
        "SELECT 6 // n + CASE WHEN n = 2 THEN error('oops') ELSE 0 END FROM side.t",
        partitions=values("n", 1, 2, 3),
        pre_exec="ATTACH ':memory:' AS side; CREATE TABLE side.t AS SELECT {{ .partition.n }} AS n;",
        post_exec="DETACH side",
    )
    assert "1 of 3" in model.fail()
    model.check(6, 2)


def test_a_pre_exec_that_fails_half_way_spoils_no_other_partition(model):
    check = "SELECT CASE WHEN {{ .partition.n }} = 1 THEN error('oops') END"
    hooks = {"pre_exec": f"ATTACH ':memory:' AS side; {check}", "post_exec": "DETACH side"}
    model.define("SELECT {{ .partition.n }} AS n", partitions=values("n", 1, 2), **hooks)
    assert "1 of 2" in model.fail()
    model.check(2)


def test_a_failed_post_exec_commits_nothing(model):
    model.define("SELECT 1", post_exec="SELECT error('oops')")
    assert "oops" in model.fail()
    assert not model.table.exists()


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("fail", [(1, "a"), (3, "c")]),
        ("ignore", [(1, "a"), (2, None), (3, "c")]),
        ("append_new_columns", [(1, "a", None), (2, None, "b"), (3, "c", None)]),
    ],
)
@pytest.mark.parametrize("at_once", [False, True])
def test_on_schema_change(model, choice, expected, at_once):
    model.over_files(output={"on_schema_change": choice})
    model.put({"in/a.csv": "id,v\n1,a\n"})
    if not at_once:
        model.run()
    result = model.run(files={"in/b.csv": "w,id\nb,2\n", "in/c.csv": "V,id\nc,3\n"}, status=int(choice == "fail"))
    assert 'column \\"w\\"' in json.dumps([result["warnings"], result["error"]])
    model.check(*expected)


def test_a_value_that_its_column_cannot_hold_fails_the_partition(model):
    model.over_files()
    files = {"a": "id,v\n1,1\n", "b": "id,v\n2,1.5\n", "c": "id,v\n3,2.0\n", "d": "id,v\n4,\n", "e": "id,v\n5,007\n"}
    model.fail(files={f"in/{name}.csv": text for name, text in files.items()})
    assert list(model.partitions("--errored")) == ["in/b.csv", "in/e.csv"]
    model.check((1, 1), (3, 2), (4, None))


@pytest.mark.parametrize("form", ["[%s]", "{x: %s}", "[{x: [%s]}]"])
@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("1", "'007'"),
        ("TIMESTAMP '2024-01-01'", "TIMESTAMPTZ '2024-01-01 05:00:00+03'"),
        ("TIMESTAMPTZ '2024-01-01'", "TIMESTAMP '2024-01-01 05:00'"),
    ],
)
def test_a_nested_value_keeps_its_meaning_too(model, form, first, later):
    value = "{{ if incremental }} " + form % later + " {{ else }} " + form % first + " {{ end }}"
    model.define(f"SELECT {value} AS v", incremental=True)
    model.run()
    assert "in the table" in model.fail()
    assert len(model.table.rows()) == 1


def changed(model, mode):
    model.over_files(change_mode=mode)
    model.run(files={"in/a.csv": csv(1)})
    model.over_files(READ.replace("*", "id * 10 AS id"), change_mode=mode)
    model.put({"in/b.csv": csv(2)})


@pytest.mark.parametrize(("mode", "expected"), [("reset", (10, 20)), ("patch", (1, 20))])
def test_changed_sql_is_noticed(model, mode, expected):
    changed(model, mode)
    assert "definition has changed" in str(model.run()["warnings"])
    model.check(*expected)
    assert model.run()["warnings"] == []


@pytest.mark.parametrize(("command", "expected"), [("run m --full", (10, 20)), ("refresh --model m", (1, 20))])
def test_a_manual_change_waits_to_be_asked_for(project, model, command, expected):
    changed(model, "manual")
    assert "manual" in model.fail()
    model.check(1)
    project.tidegate(*command.split())
    model.check(*expected)
    assert model.due() == 0


def test_what_changes_no_row_rebuilds_nothing_but_a_variable_does(project, model):
    sql = READ + " WHERE id > {{ .env.least }}"
    project.env = {"least": "0"}
    model.over_files(sql)
    model.run(files={"in/a.csv": csv(1, 2)})
    more = {"timeout": "1h", "retry": {"attempts": 1}, "refresh": {"every": "1h"}, "partitions_concurrency": 2}
    model.over_files(sql, tests=[{"name": "t", "assert": "id > 0"}], **more)
    assert model.due() == 0
    assert model.due(env={"least": "1"}) == 1
    model.check(2)


@pytest.mark.parametrize(("pattern", "attempts"), [("fla+ky", 3), ("other", 1)])
def test_an_error_that_matches_is_tried_again(model, pattern, attempts):
    retry = {"attempts": 3, "delay": "1ms", "if_error_matches": [pattern]}
    sql = "SELECT error('flaky ' || nextval('tries'))"
    model.define(sql, pre_exec="CREATE SEQUENCE IF NOT EXISTS tries", retry=retry)
    assert f"flaky {attempts}" in model.fail()


def test_a_retry_that_succeeds_keeps_no_rows_of_the_first_attempt(model):
    sql = "SELECT i FROM range(300000) r(i) WHERE i < 299999 OR getvariable('try') > 1 OR error('Timeout')"
    hook = "SET VARIABLE try = coalesce(getvariable('try'), 0) + 1"
    model.define(sql, pre_exec=hook, retry={"delay": "1ms"})
    model.run()
    assert model.table.arrow().num_rows == 300000


def test_a_timeout_stops_the_sql_and_keeps_finished_partitions(model):
    sql = "SELECT count(*) AS n FROM range({{ .partition.n }}) r(i) WHERE hash(i) > 0 OR i = 0"
    model.define(sql, partitions=values("n", 1, 10**15), timeout="3s")
    assert "timeout of 3" in model.fail()
    model.check(1)


def test_tests_fail_every_run_but_undo_nothing(project, model):
    tests = [
        {"name": "small", "assert": "v < 5"},
        {"name": "unique", "sql": "SELECT id FROM m GROUP BY id HAVING count(*) > 1;"},
    ]
    model.over_files(tests=tests)
    model.run(files={"in/a.csv": "id,v\n1,1\n2,\n"})
    model.put({"in/b.csv": "id,v\n1,7\n3,8\n"})
    for message in model.fail(), model.fail():
        assert '"small" fails for 2 rows' in message and '"unique" fails for 1 row' in message
    model.check((1, 1), (2, None), (1, 7), (3, 8))
    model.run(files={"in/b.csv": "id,v\n3,3\n"})


def test_a_plain_sql_model_is_built_whole_each_time(model):
    model.write(f"-- All of them.\n{SOURCE}; -- The end.\n", "sql")
    model.run(files=rows("1,a", "1,a"))
    assert not model.run()["changed"]
    model.run(files=rows("1,a"))
    model.table.check([(1, "a")])
    model.run(files=rows("x", header="other"))
    model.table.check([("x",)])


@pytest.mark.parametrize("in_yaml", [False, True])
def test_a_sql_file_takes_keys_from_its_comments_or_from_yaml(model, in_yaml):
    model.write(("" if in_yaml else "-- @incremental: true\n-- @output.unique_key: [id]\n") + SOURCE, "sql")
    if in_yaml:
        model.write("incremental: true\noutput: {unique_key: [id]}")
    model.run(files=rows("1,a", "2,a"))
    model.run(files=rows("2,b"))
    model.check((1, "a"), (2, "b"))


@pytest.mark.parametrize(("environment", "expected"), [(None, (1, 2)), ("dev", (-1,)), ("staging", (2,))])
def test_the_environment_chooses_overrides(model, environment, expected):
    model.over_files(
        READ.replace("*", "{{ if dev }}-{{ end }}id"),
        {"path": "in/*/*.csv", "partition": "file"},
        dev={"partitions": {"glob": {"path": "in/a/*.csv"}}},
        environment_overrides={"staging": {"partitions": {"glob": "in/b/*.csv"}}},
    )
    model.put({"in/a/x.csv": csv(1), "in/b/x.csv": csv(2)})
    model.run(env={"TIDEGATE_ENVIRONMENT": environment} if environment else {})
    model.check(*expected)


@pytest.mark.parametrize(
    ("text", "named"),
    [("stage: {connector: s3}", "stage"), ("output: {order_by: a}", "order_by"), ("materialize: false", "materialize")],
)
def test_a_harmless_key_that_is_not_served_is_named(project, model, text, named):
    model.write(f"sql: SELECT 1\n{text}\n")
    assert f"models/m.yaml:2: `{named}" in project.tidegate("run").stderr
    model.check(1)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("connector: bigquery", "bigquery"),
        ("output: clickhouse", "clickhouse"),
        ("output: {ttl: a}", "ttl"),
        ("partitions: {glob: {path: '*', transform_sql: FROM t}}", "transform_sql"),
        ("partitions: {metrics_sql: FROM t}", "metrics_sql"),
        ("partitions: {connector: snowflake, sql: FROM t}", "snowflake"),
        ("incremantal: true", "incremental"),
        ("output: {incremental_strategy: merge}", "unique_key"),
        ("change_mode: patch", "incremental"),
        ("timeout: soon", "timeout"),
        ("tests: [{name: t}]", "assert"),
    ],
)
def test_a_key_that_cannot_be_served_is_refused(model, text, named):
    model.write(f"sql: SELECT 1\n{text}\n")
    message = model.fail(status=2)
    assert "models/m.yaml:2" in message and named in message


def test_a_broken_model_stops_no_other_and_a_dashboard_is_passed_over(project, model):
    model.write("SELECT 1", "sql")
    Model(project, "board").write("type: metrics_view\nmodel: m\nmeasures: []")
    Model(project, "broken").write("SELECT nope", "sql")
    assert "broken" in project.error("run", status=1)
    model.check(1)


def test_status_logs_maintain_and_reset(project, model):
    model.over_files(retention="1s")
    for number in range(4):
        model.run(files={f"in/{number}.csv": csv(number), "in/x.csv": csv(10 + number, 20)})
    assert "5 partitions" in project.tidegate("status", "m").stdout
    assert [run["rows"] for run in project.json("logs", "m")] == [3, 3, 3, 3]
    project.tidegate("maintain")
    assert len(model.table.live_files()) == 1
    assert model.due(files={"in/0.csv": csv(5)}) == 1
    project.tidegate("state", "reset", "m")
    assert set(model.statuses().values()) == {"pending"}
    assert [model.due(), model.due()] == [5, 0]
    model.check(5, 1, 2, 3, 13, 20)
    assert project.query("SELECT count(*) FROM m") == [(6,)]


def test_a_lost_list_of_partitions_asks_for_a_rebuild(project, model):
    model.over_files()
    model.run(files={"in/a.csv": csv(1)})
    (ledger,) = (path for path in project.contents() if path.read_bytes().startswith(b"tidegate-partitions"))
    ledger.unlink()
    assert "--full" in model.fail(files={"in/b.csv": csv(2)})
    model.run("--full")
    model.check(1, 2)


def test_a_model_in_a_rest_catalog(project, model, rest):
    namespace = f"n{uuid.uuid4().hex[:8]}"
    project.env = rest.bucket.env()
    project.write("tidegate.yaml", json.dumps({"catalog": {"uri": rest.uri, "namespace": namespace}}))
    model.table = IcebergTable(lambda: rest.client().load_table((namespace, "m")))
    model.over_files(tests=[{"name": "positive", "assert": "id > 0"}])
    model.run(files={"in/a.csv": csv(1), "in/b.csv": csv(2)})
    assert [model.due(files={"in/a.csv": csv(3)}), model.due()] == [1, 0]
    model.check(3, 2)
    assert model.due("--full") == 2
    model.check(3, 2)


def test_dotted_comments_may_share_a_parent_and_keep_their_lines(model):
    keys = "-- @incremental: true\n-- @output.unique_key: [id]\n-- @output.incremental_strategy: {}\n"
    model.write(keys.format("merge") + SOURCE, "sql")
    model.run(files=rows("1,a", "2,b"))
    model.run(files=rows("2,c"))
    model.check((1, "a"), (2, "c"))
    model.write(keys.format("blend") + SOURCE, "sql")
    assert "models/m.sql:3" in model.fail(status=2)
    model.write(keys.format("merge") + "-- @output.unique_key: [v]\n" + SOURCE, "sql")
    assert "twice" in model.fail(status=2)


def test_a_comment_overrides_for_an_environment_beside_a_yaml_file(model):
    model.write("-- @dev.timeout: never\nSELECT 1 AS id", "sql")
    model.write("timeout: 1h")
    model.run()
    assert "timeout is not a length" in model.fail(status=2, env={"TIDEGATE_ENVIRONMENT": "dev"})


def test_a_name_that_cannot_be_read_is_not_replaced_by_the_files(model):
    model.write("name: ${UNSET}\nsql: SELECT 1 AS id")
    assert "UNSET" in model.fail(status=2)
    assert not model.table.exists()


def test_a_models_folder_that_cannot_be_listed_is_an_error(project):
    (project.folder / "models").symlink_to("models")
    assert "cannot list models/" in project.error("run", status=2)


def test_refresh_does_not_mind_a_broken_pipeline(project, model):
    project.write("pipelines/bad.yaml", "source: [")
    model.write("SELECT 1 AS id", "sql")
    project.tidegate("refresh")
    model.check(1)


def test_too_many_rows_of_partitions_are_refused_even_if_most_repeat(model):
    model.define("SELECT 1", partitions={"sql": "SELECT i // 1000001 AS n FROM range(1000002) r(i)"})
    assert "1,000,000 partitions" in model.fail()


def test_maintain_removes_a_ledger_that_nothing_names(project, model):
    model.over_files()
    model.run(files={"in/a.csv": csv(1)})
    (ledger,) = (project.lake / ".tidegate/ledgers/m").iterdir()
    orphan = shutil.copy(ledger, ledger.with_stem("orphan"))
    for path in (ledger, orphan):
        os.utime(path, (0, 0))
    project.tidegate("maintain", "m")
    assert list(ledger.parent.iterdir()) == [ledger]
