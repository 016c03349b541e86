"""The command line: flags, output and exit statuses."""

import csv
import io
import json
import os
import pty
import re
import subprocess
from decimal import Decimal

import pytest
from support.databases import numbers
from support.project import PROGRAM, ROOT, SANITIZER_OPTIONS, finish, full, incremental


@pytest.fixture
def shop(project, lite):
    lite.sql(f"""
        CREATE TABLE orders (id int PRIMARY KEY, updated_at timestamptz);
        INSERT INTO orders SELECT i, datetime('2025-04-27 05:59:48', '-' || (i - 1) || ' hours') FROM {numbers(1230)};
        CREATE TABLE events (id int PRIMARY KEY); INSERT INTO events VALUES (7), (2456789);
        CREATE TABLE countries (name text); INSERT INTO countries VALUES ('Kenya'), ('Japan')""")
    project.pipeline(lite, incremental("orders", "updated_at"), incremental("events", "id"), full("countries"))
    return project


def test_status_and_logs_print_as_documented(shop):
    assert "Last run: never" in shop.tidegate("status").stdout
    shop.run()
    assert re.fullmatch(
        r"Pipeline: shop\nLast run: \d{4}-\d\d-\d\d \d\d:\d\d:\d\d \(success, [\d.]+s\)\nTables:\n"
        r"  orders     incremental  updated_at=2025-04-27T05:59:48Z  1,230 new rows\n"
        r"  events     incremental  id=2,456,789                     2 new rows\n"
        r"  countries  full         -                                2 rows\n",
        shop.tidegate("status", "shop").stdout,
    )
    shop.run("--table", "events")
    line = r"\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\] SUCCESS  [\d.]+s  %s rows  [\d.]+ k?B\n"
    assert re.fullmatch(line % "0", shop.tidegate("logs", "shop", "--last", "1").stdout)
    assert re.fullmatch(line % "0" + line % "1,234", shop.tidegate("logs", "pipelines/shop.yaml").stdout)
    assert "1,230 new rows" in shop.tidegate("status").stdout


@pytest.mark.parametrize(
    ("command", "column", "expected"),
    [
        (("run",), "rows", ["0", "0", "2"]),
        (("status",), "bookmark", ["updated_at=2025-04-27T05:59:48Z", "id=2,456,789", ""]),
        (("logs", "shop"), "rows", ["1234"]),
        (("state", "show", "shop"), "replication_key_value", ["2025-04-27T05:59:48Z", "2456789", ""]),
        (("query", "FROM events"), "id", ["7", "2456789"]),
    ],
)
def test_every_command_prints_csv_and_json(shop, command, column, expected):
    shop.run()
    rows = csv.DictReader(io.StringIO(shop.tidegate(*command, "--output", "csv").stdout))
    assert [row[column] for row in rows] == expected
    assert f'"{column}"' in json.dumps(shop.json(*command))


def test_a_table_that_fails_does_not_stop_the_others(shop, lite):
    lite.sql("ALTER TABLE events RENAME TO gone")
    assert [result["status"] for result in shop.run(status=1).values()] == ["success", "failure", "success"]
    assert len(shop.table("orders").rows()) == 1230
    status = shop.tidegate("status", status=3)
    assert "(failure," in status.stdout and "table events does not exist" in status.stderr
    assert "FAILURE" in shop.tidegate("logs", "shop").stdout
    lite.sql("ALTER TABLE gone RENAME TO events")
    shop.run("--table", "events")
    shop.tidegate("status")


def test_tables_run_at_the_same_time(project, pg):
    # Each view has a row only if it is being read while the other is.
    pg.sql("""
        CREATE FUNCTION meet(me int) RETURNS SETOF int LANGUAGE plpgsql AS $$ BEGIN
          PERFORM pg_advisory_lock(me);
          FOR i IN 1..3000 LOOP
            IF (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory') = 2 THEN RETURN NEXT me; RETURN; END IF;
            PERFORM pg_sleep(0.01);
          END LOOP;
        END $$;
        CREATE VIEW a AS SELECT * FROM meet(1); CREATE VIEW b AS SELECT * FROM meet(2)""")
    project.pipeline(pg, full("a"), full("b"))
    assert [result["rows"] for result in project.run("--threads", "2").values()] == [1, 1]


def test_max_age_looks_at_each_tables_last_success(shop):
    assert "stale" in shop.tidegate("status", "--max-age", "26h", status=3).stderr
    shop.run()
    shop.tidegate("status", "--max-age", "26h")
    (record,) = (shop.lake / ".tidegate/logs/shop").iterdir()
    record.write_text(json.dumps(json.loads(record.read_text()) | {"started_at": "2020-01-01T00:00:00Z"}))
    shop.run("--table", "events", "--table", "countries")
    (problem,) = shop.json("status", "--max-age", "26h", status=3)["pipelines"][0]["problems"]
    assert problem["message"].startswith("shop.orders: stale")

    shop.write("tidegate.yaml", "timezone: Asia/Tokyo")
    assert "[2020-01-01 09:00:00]" in shop.tidegate("logs", "shop").stdout
    record.write_text("{")
    assert "cannot be read" in shop.tidegate("logs", "shop").stderr


def test_a_dry_run_says_what_it_would_read_and_writes_nothing(project, db):
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT i FROM {numbers(50)}")
    project.pipeline(db, incremental("t", "id"))
    assert "would read every row (about 50 rows)" in project.tidegate("run", "--dry-run").stdout
    assert not project.lake.exists()
    project.run()
    contents = project.contents()
    assert "would read id >= 50" in project.tidegate("run", "--dry-run").stdout
    assert "would read every row" in project.tidegate("run", "shop", "--dry-run", "--full").stdout
    assert project.contents() == contents and len(project.json("logs", "shop")) == 1


def test_full_reloads_only_the_table_named(shop, lite):
    shop.run()
    lite.sql("DELETE FROM events WHERE id = 7; DELETE FROM orders")
    assert list(shop.run("--full", "--table", "events")) == ["events"]
    shop.table("events").check([(2456789,)])
    assert len(shop.table("orders").rows()) == 1230 and shop.bookmark("orders") == "2025-04-27T05:59:48Z"


def test_run_without_a_name_runs_every_pipeline(shop, lite):
    shop.pipeline(lite, full("events"), name="other")
    assert [run["pipeline"] for run in shop.json("run", "--full", "--all")["pipelines"]] == ["other", "shop"]
    assert "name the pipeline too: other.events, shop.events" in shop.error("query", "FROM events", status=2)
    assert shop.json("query", "SELECT count(*) AS n FROM other.events JOIN orders USING (id)") == [{"n": 1}]


def test_state_set_reads_again_from_a_value_and_doubles_nothing(project, db):
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT i, 'a' FROM {numbers(9)}")
    project.pipeline(db, incremental("t", "id"))
    project.run()
    db.sql("UPDATE t SET v = 'missed' WHERE id = 5")
    project.tidegate("state", "set", "shop", "--table", "t", "4")
    assert project.bookmark() == 4
    result = project.run()["t"]
    assert (result["rows_read"], result["rows"], project.bookmark()) == (6, 1, 9)
    project.table().check(db.rows("t"))


def test_state_set_before_the_first_run_leaves_older_rows_out(shop):
    shop.tidegate("state", "set", "shop", "--table", "orders", "--value", "2025-04-27T00:30Z")
    assert shop.run()["orders"]["rows"] == 6


def test_state_set_accepts_a_table_that_was_restored(project, pg):
    create = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)"
    pg.sql(create)
    project.pipeline(pg, incremental("t", "id"))
    project.run()
    pg.sql(f"DROP TABLE t; {create}, (2)")
    assert "tidegate state set" in project.error(status=1)
    project.tidegate("state", "set", "shop", "--table", "t", "1")
    project.run()
    project.table().check([(1,), (2,)])


def test_state_reset_keeps_the_rows_until_the_next_run_replaces_them(shop, lite):
    shop.run()
    lite.sql("DELETE FROM events WHERE id = 7")
    shop.tidegate("state", "reset", "shop", "--table", "events")
    assert len(shop.table("events").rows()) == 2
    assert [result["reading"] == "every row" for result in shop.run().values()] == [False, True, True]
    shop.table("events").check([(2456789,)])


def test_state_json_is_a_copy_that_is_never_believed(shop):
    shop.run()
    path = shop.lake / ".tidegate/state/shop/state.json"
    written = path.read_text()
    assert json.loads(written) == shop.json("state", "show", "shop")
    path.write_text(written.replace("2456789", "1"))
    assert shop.run("--table", "events")["events"]["reading"] == "id >= 2456789"
    assert path.read_text() == written


def test_reading_the_lake_needs_neither_the_source_nor_its_variables(shop):
    shop.run()
    shop.pipeline({"url": "${NOT_SET}"}, incremental("events", "id"))
    shop.write("pipelines/broken.yaml", "source: [")
    assert "id=2,456,789" in shop.tidegate("status", "shop").stdout
    done = shop.tidegate("query", "SELECT max(id) FROM events")
    assert "2456789" in done.stdout and "pipeline broken is left out" in done.stderr


def test_query_prints_every_value_exactly(project):
    sql = """SELECT 9007199254740993 AS big, 0.000000001::DECIMAL(38,9) AS tiny, 0.1::DOUBLE AS f, 'nan'::DOUBLE AS nan,
        TIMESTAMPTZ '2025-01-05 10:00:00.0007+02' AS at, DATE '2025-01-05' AS day, TIME '10:00' AS t,
        '\\xFF'::BLOB AS b,
        [1, NULL] AS list, {'a': 'x"'} AS struct, MAP {'k': true} AS map, INTERVAL 36 HOUR AS span, NULL AS big"""
    (row,) = json.loads(project.tidegate("query", sql, "--output", "json").stdout, parse_float=Decimal)
    assert row == {
        "big": 9007199254740993,
        "tiny": Decimal("0.000000001"),
        "f": Decimal("0.1"),
        "nan": "NaN",
        "at": "2025-01-05T08:00:00.000700Z",
        "day": "2025-01-05",
        "t": "10:00:00",
        "b": "\\xff",
        "list": [1, None],
        "struct": {"a": 'x"'},
        "map": {"k": True},
        "span": "36:00:00",
        "big_1": None,
    }
    assert project.json("query", "SELECT 1 WHERE false") == []


def test_text_stays_text_in_spreadsheets_and_terminals(project):
    sql = "SELECT '=1+1' AS a, '-5' AS b, -5 AS c, '' AS d, NULL AS e, 'x,\"y\"' || chr(27) AS f"
    done = project.tidegate("query", sql, "--output", "csv")
    assert done.stdout == 'a,b,c,d,e,f\n\'=1+1,-5,-5,"",,"x,""y""\x1b"\n' and "--raw" in done.stderr
    assert "\n=1+1," in project.tidegate("query", sql, "--output", "csv", "--raw").stdout
    assert '"y"\\x1b\n(1 row)' in project.tidegate("query", sql).stdout


def test_a_result_that_is_cut_off_is_a_failure(project):
    with open("/dev/full", "w") as nowhere:
        assert "cannot write the output" in project.error("query", "SELECT 1", status=1, stdout=nowhere)
    late_error = "SELECT CASE WHEN i < 3000000 THEN i ELSE error('late') END FROM range(4000000) t(i)"
    message = project.error("query", late_error, "--output", "csv", status=1, stdout=subprocess.DEVNULL)
    assert "Error: late" in message or "EXPLAIN ANALYZE" in message
    assert "Error: late" in project.error("query", "EXPLAIN ANALYZE " + late_error, status=1)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("rnu",), 'did you mean "run"?'),
        (("run", "--fast"), '"--fast" was not expected'),
        (("run", "shpo"), 'did you mean "shop"?'),
        (("run", "--full"), "needs a NAME or --all"),
        (("run", "shop", "--table", "order"), 'did you mean "orders"?'),
        (("run", "--threads", "0"), "--threads"),
        (("run", "--project", "nowhere"), "no project folder"),
        (("status", "--max-age", "26"), "such as 90m"),
        (("status", "--output", "xml"), "--output"),
        (("logs",), "NAME is required"),
        (("state",), "tidegate state --help"),
        (("state", "set", "shop", "--table", "events", "soon"), "not a whole number"),
        (("state", "set", "shop", "--table", "countries", "1"), "has no cursor to set"),
        (("query", "SELEC 1"), "syntax error"),
        (("query", "FROM order_lines"), "the tables are shop.orders"),
    ],
)
def test_wrong_usage_exits_2_and_changes_nothing(shop, arguments, expected):
    assert expected in shop.error(*arguments, status=2)
    assert not shop.lake.exists()


@pytest.mark.parametrize(
    "command", ["", "run", "status", "logs", "query", "state", "state show", "state set", "state reset"]
)
def test_every_help_has_an_example(project, command):
    text = project.tidegate(*command.split(), "--help").stdout
    assert f"Example:\n  tidegate {command}" in text and "--project" in text and "--output" in text


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_gets_bars_with_rate_and_time_left(project, pg, no_colour):
    pg.sql("CREATE TABLE slow AS SELECT i FROM generate_series(1, 30000) i; ANALYZE slow")
    pg.sql("CREATE VIEW t AS SELECT i, CASE WHEN i = 25000 THEN pg_sleep(1)::text END FROM slow")
    project.pipeline(pg, full("t"))
    screen, terminal = pty.openpty()
    finish(project.start("run", stdout=terminal, stderr=terminal, env={"TERM": "xterm", "NO_COLOR": no_colour}))
    os.set_blocking(screen, False)
    with open(screen, "rb") as output:
        shown = output.read().decode()
    os.close(terminal)
    assert re.search(r"shop\.t  \[=+ +\] +\d+%  [\d,]+ rows  [\d,]+/s  [\d.]+s left", shown)
    assert ("\x1b[32mSUCCESS" in shown) == (not no_colour)


def test_a_pipe_gets_plain_lines_and_only_results_on_standard_output(shop):
    done = shop.tidegate("run", "--table", "events")
    assert done.stderr == "shop.events: reading every row\n"
    assert done.stdout.startswith("Pipeline: shop\n") and "\x1b" not in done.stdout


def test_the_program_runs_with_no_environment(shop):
    for command in (["run"], ["query", "SELECT count(*) FROM orders"]):
        done = subprocess.run(
            [PROGRAM, *command], cwd=shop.folder, env=SANITIZER_OPTIONS, capture_output=True, check=True
        )
    assert b"1230" in done.stdout


def test_the_demo_moves_only_the_changed_rows(tmp_path):
    script = ROOT / "examples/shop/demo.sh"
    output = subprocess.check_output([script, PROGRAM, tmp_path], text=True)
    assert "50,000 new rows" in output and "5 new rows (3 updates)" in output and re.search(r"returned +3 ", output)
    assert "4 refreshed, 4 rows" in output
