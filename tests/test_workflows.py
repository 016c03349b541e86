"""Workflows that are run by hand: their operators and keys, going on after a failure, and values that stay text."""

import json
import re
import signal

import pytest
from support.project import ROOT, full, incremental
from support.schedules import GATE, MARK, Flow, at, put, running

AWKWARD = [
    "two  words",
    "",
    "it's",
    'say "so"',
    "'; touch ran; '",
    '"; touch ran; "',
    "$(touch ran) `touch ran`",
    "x'); COPY (SELECT 1) TO 'ran'; --",
    "*",
    "back\\slash\\",
    "one\nEND\ntouch ran",
    "${HOME} $HOME {{ .env.HOME }}",
    "*/ -- é漢🙂",
]
TOKEN = "t0ken-0f-the-api"


@pytest.fixture
def flow(project):
    return Flow(project)


@pytest.fixture
def shop(project, lite):
    lite.sql("CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE u (id INTEGER); INSERT INTO t VALUES (1), (2)")
    project.pipeline(lite, incremental("t", "id"), full("u"))
    return lite


def mark(text, then="true"):
    return {"sh>": f"echo {text} >> marks; {then}"}


def store(sql):
    return {"sql>": sql, "store_last_results": True}


def for_each_awkward(flow, step):
    """The values come from a query, as data does."""
    put(flow.project, "values.json", json.dumps([{"items": AWKWARD}]))
    rounds = {"for_each>": {"v": "${sql.last_results.items}"}, "_do": step}
    flow.write({"+read": store("FROM 'values.json'"), "+each": rounds}).run()
    assert not (flow.project.folder / "ran").exists()
    return flow.sessions()[0]["steps"][1:]


def test_steps_run_from_the_top_and_are_recorded(flow):
    flow.write("""
        timezone: Asia/Tokyo
        +z:
          echo>: ${task_name} ${session_time} ${timezone}
        +group:
          +b:
            sh>: echo $session_date; echo warning >&2
          +a:
            echo>:
    """)
    assert flow.run().stdout.startswith("+flow+z 2026-04-01T00:00:00+09:00 Asia/Tokyo\n2026-04-01\nwarning\n\n")
    (session,) = json.loads(flow.run("--output", "json").stdout)["sessions"]
    assert [session] == flow.sessions()
    assert (session["session_time"], session["status"], session["attempts"]) == ("2026-03-31T15:00:00Z", "success", 2)
    assert [step["name"] for step in session["steps"]] == ["+flow+z", "+flow+group+b", "+flow+group+a"]
    assert session["steps"][1]["log"] == "2026-04-01\nwarning\n"


def test_the_example_of_the_manual(project, lite):
    daily = Flow(project, "daily").write(
        re.search("```yaml\n(.*?)```", (ROOT / "docs/workflows.md").read_text(), re.S)[1]
    )
    lite.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, created_at TIMESTAMP); CREATE TABLE clicks (id INTEGER)")
    lite.sql("INSERT INTO orders VALUES (1, '2026-04-01 12:00:00')")
    project.pipeline(lite, full("orders"))
    project.pipeline(lite, full("clicks"), name="events")
    put(project, "models/revenue.sql", "SELECT count(*) AS n FROM shop.orders")
    put(project, "page.sh", "printf '%s\\n' \"$@\" > marks")
    (project.folder / "page.sh").chmod(0o755)
    revenue = project.table("revenue", "models")
    daily.run(session="2026-04-05")
    assert project.table("clicks", "events").exists() and not revenue.exists()
    daily.due("2026-04-02T07:00:00+02:00")
    revenue.check([(1,)])
    assert daily.marks() == []
    put(project, "models/revenue.sql", "SELECT error('no revenue') AS n FROM shop.orders")
    daily.run(status=1)
    date, message = daily.marks()
    assert date == "2026-04-01" and "no revenue" in message


def test_a_failed_session_goes_on_at_its_step_with_what_was_stored(flow):
    flow.write(
        {
            "+a": mark("a"),
            "+keep": store("FROM (VALUES (uuid()::TEXT)) t(id)"),
            "+b": {"+one": mark("${sql.last_results.id}", "test -e mended"), "+two": mark("two")},
        }
    )
    assert "error: +flow+b+one: the command exited with status 1" in flow.run(status=1).stderr
    (_, kept) = flow.marks()
    flow.touch("mended")
    flow.run()
    assert flow.marks() == ["a", kept, kept, "two"]
    flow.run()
    assert flow.marks()[4] == "a" and flow.marks()[5] != kept


def test_rerun_and_another_session_start_at_the_first_step(flow):
    flow.write({"+a": mark("a"), "+b": mark("b", "false")}).run(status=1)
    flow.run("--rerun", status=1)
    flow.run(session="2026-04-02", status=1)
    assert flow.marks() == ["a", "b"] * 3


@pytest.mark.parametrize(
    ("stop", "status", "left"), [(signal.SIGTERM, 143, "interrupted"), (signal.SIGKILL, -9, "running")]
)
def test_a_stopped_session_goes_on_at_its_step(flow, project, stop, status, left):
    flow.write({"+a": mark("a"), "+b": mark("b", GATE) | {"_retry": 2}, "_error": mark("error")}).touch("closed")
    with running(project, "run", "flow", "--session", "2026-04-01") as run:
        run.wait_until(lambda: flow.marks() == ["a", "b"])
        run.stop(status, stop)
    assert flow.statuses() == [left]
    flow.remove("closed")
    flow.run()
    assert flow.marks() == ["a", "b", "b"]


def test_exports_hold_within_their_step(flow):
    flow.write("""
        _export:
          a: 007
          b: ${a}-${moment(session_time).subtract(2, 'days').format('YYYY-MM-DD')}
          td: {database: web}
        +inner:
          _export: {a: yes}
          sh>: echo ${a} $a ${b} ${td.database} >> marks
        +after:
          sh>: echo ${a} ${unset:-none} ${FROM_FILE} "[$FROM_FILE]" $${b} >> marks
    """)
    put(flow.project, ".env", "FROM_FILE=file")
    flow.run()
    assert flow.marks() == ["yes yes 007-2026-03-30 web", "007 none file [] 007-2026-03-30"]


def test_parallel_steps_run_at_once_and_only_the_failed_one_runs_again(flow):
    meet = "for i in $(seq 3000); do [ $(wc -l < marks) -ge 3 ] && break; sleep 0.02; done; [ $i -lt 3000 ]"
    group = {"_parallel": True, "+a": mark("a", "test -e mended"), "+b": mark("b", meet), "+c": mark("c", meet)}
    flow.write({"+group": group, "+after": mark("after")}).run(status=1)
    assert sorted(flow.marks()) == ["a", "b", "c"]
    flow.touch("mended")
    flow.run()
    assert flow.marks()[3:] == ["a", "after"]


def test_parallel_keeps_to_its_limit(flow):
    step = mark("1", "sleep 0.05; echo -1 >> marks")
    flow.write({"+each": {"for_each>": {"i": list(range(6))}, "_parallel": {"limit": 2}, "_do": step}}).run()
    changes = list(map(int, flow.marks()))
    assert len(changes) == 12 and max(sum(changes[:end]) for end in range(12)) <= 2


@pytest.mark.parametrize("retry", [2, {"limit": 2, "interval": "10ms", "interval_type": "exponential"}])
def test_a_group_is_retried_from_its_first_step(flow, retry):
    third_time = mark("b", "[ $(grep -c b marks) = 3 ]")
    flow.write({"+before": mark("x"), "+group": {"_retry": retry, "+a": mark("a"), "+b": third_time}}).run()
    assert flow.marks() == ["x", *["a", "b"] * 3]


def test_error_steps_run_from_the_inside_once_the_retries_are_spent(flow):
    step = mark("try", "exit 7") | {"_retry": 1, "_error": mark("inner ${error.message}")}
    flow.write({"+a": step, "+b": mark("never"), "_error": {"+page": mark("outer", "exit 8")}})
    error = flow.run(status=1).stderr.splitlines()[-2:]
    assert re.search("status 7; and then .*status 8", "\n".join(error))
    once = ["try", "try", "inner +flow+a: the command exited with status 7", "outer"]
    assert flow.marks() == once
    flow.run(status=1)
    assert flow.marks() == once * 2


def test_for_each_takes_every_combination_and_goes_on_at_the_failed_round(flow):
    lists = {"region": "${regions}", "shop": [{"id": 1}, {"id": 2}]}
    step = mark("${region}${shop.id}", "[ ${region} = eu -o -e mended ]")
    none = {"for_each>": {"x": []}, "_do": mark("never")}
    flow.write({"_export": {"regions": ["eu", "us", "eu"]}, "+none": none, "+each": {"for_each>": lists, "_do": step}})
    flow.run(status=1)
    flow.touch("mended")
    flow.run()
    assert flow.marks() == ["eu1", "eu2", "us1", "us1", "us2", "eu1", "eu2"]


def test_if_takes_true_or_false_and_nothing_else(flow):
    flow.write({"+if": {"if>": "${GO}", "_do": {"+a": mark("yes")}, "_else_do": mark("no")}})
    flow.run(env={"GO": "true"})
    flow.run(env={"GO": "false"})
    assert "perhaps" in flow.run(env={"GO": "perhaps"}, status=1).stderr
    assert flow.marks() == ["yes", "no"]


def test_run_loads_pipelines_and_models_with_the_workflows_values(flow, project, shop):
    put(project, "models/m.sql", "SELECT count(*) AS n, '${session_date}' AS day, '${region:-eu}' AS r FROM shop.t")
    load = {"td_load>": "pipelines/shop.yaml", "tables": ["t"], "database": "web"}
    flow.write({"_export": {"region": "us"}, "+load": load, "+model": {"run>": "m"}})
    assert "`database` has no effect" in flow.run().stderr
    project.table("m", "models").check([(2, "2026-04-01", "us")])
    assert not project.table("u").exists()
    shop.sql("DELETE FROM t WHERE id = 1")
    flow.write({"+load": {"run>": "shop", "full": True}}).run()
    project.table().check([(2,)])


def test_a_value_with_a_quote_does_not_hide_a_models_tables(flow, project, shop):
    put(project, "models/m.sql", "SELECT '${region:-eu}' AS r, count(*) AS n FROM shop.t")
    flow.write({"_export": {"region": "it's"}, "+load": {"run>": "shop"}, "+model": {"run>": "m"}}).run()
    project.table("m", "models").check([("it's", 2)])


def test_a_failed_load_stops_the_steps_after_it(flow, shop):
    shop.sql("DROP TABLE u")
    assert "+flow+load: shop.u" in flow.write({"+load": {"run>": "shop"}, "+b": mark("b")}).run(status=1).stderr
    assert flow.marks() == []


@pytest.mark.parametrize("path", ["workflows/queries/q.sql", "queries/q.sql"])
def test_sql_reads_a_file_and_stores_its_first_row(flow, project, shop, path):
    put(project, path, "SELECT id, NULL AS none, DATE '${session_date}' + 1 AS day FROM shop.t ORDER BY id DESC")
    show = mark("${sql.last_results.id},${sql.last_results.none},${sql.last_results.day}")
    flow.write(
        {"+load": {"run>": "shop"}, "+q": store("queries/q.sql"), "+other": {"sql>": "SELECT 9 AS id"}, "+s": show}
    )
    flow.run()
    assert flow.marks() == ["2,,2026-04-02"]


def test_a_query_with_no_rows_does_not_leave_the_results_of_the_one_before(flow):
    show = mark("${sql.last_results.id:-none}")
    flow.write({"+a": store("SELECT 7 AS id"), "+b": store("SELECT 8 AS id WHERE false"), "+show": show}).run()
    assert flow.marks() == ["none"]


def test_paths_are_from_the_project_wherever_it_is_run_from(flow, project, tmp_path):
    steps = {"+a": {"sh>": "echo id > in.csv; echo 1 >> in.csv"}, "+b": {"wait>": {"file": "in.csv", "timeout": 0}}}
    flow.write(steps | {"+c": {"sql>": "COPY (FROM 'in.csv') TO 'marks' (FORMAT csv)"}})
    flow.run("--project", project.folder, cwd=tmp_path)
    assert flow.marks() == ["id", "1"]


def test_require_runs_a_session_unless_it_has_been_run(flow, project, shop):
    other = Flow(project, "other").write({"+a": mark("${session_date}")})
    earlier = {"require>": "other", "session_time": "${last_session_time}"}
    flow.write({"+a": {"require>": "other"}, "+b": earlier, "+c": {"require>": "shop"}}).run()
    flow.run(session="2026-04-02")
    assert flow.marks() == ["2026-04-01", "2026-03-31", "2026-04-02"]
    assert other.statuses() == ["success"] * 3 and Flow(project, "shop").statuses() == ["success"] * 2
    flow.write({"+a": {"require>": "other", "rerun_on": "all"}}).run()
    assert flow.marks()[3:] == ["2026-04-01"]


def test_require_fails_with_the_session_that_it_requires(flow, project):
    Flow(project, "other").write({"+a": mark("other", "test -e mended")}).run(status=1)
    flow.touch("mended")
    assert "rerun_on: failed" in flow.write({"+a": {"require>": "other"}, "+b": mark("b")}).run(status=1).stderr
    flow.write({"+a": {"require>": "other", "ignore_failure": True}, "+b": mark("ignored")}).run()
    flow.write({"+a": {"require>": "other", "rerun_on": "failed"}, "+b": mark("b")}).run()
    assert flow.marks() == ["other", "ignored", "other", "b"]


def test_require_waits_for_a_session_that_is_running(flow, project):
    Flow(project, "other").write({"+a": mark("other", GATE)}).touch("closed")
    flow.write({"+a": {"require>": "other"}, "+b": mark("after")})
    with running(project, "run", "other", "--session", "2026-04-01") as first:
        first.wait_until(flow.marks)
        with running(project, "run", "flow", "--session", "2026-04-01") as second:
            second.wait_for(f"waiting for process {first.process.pid}")
            flow.remove("closed")
            second.ends()
    assert flow.marks() == ["other", "after"]


def test_wait_lasts_until_a_file_exists_and_a_condition_holds(flow, project, shop):
    flow.write("""
        +pause:
          wait>: 10ms
        +file:
          wait>: {file: "in/${session_date}/*.csv", interval: 100ms}
        +rows:
          wait>:
          sql: SELECT count(*) FROM shop.t
          interval: 100ms
    """)
    flow.touch("in/2026-04-01/a.txt")
    with running(project, "run", "flow", "--session", "2026-04-01") as run:
        run.wait_for("+flow+file: waiting")
        flow.touch("in/2026-04-01/a.csv")
        run.wait_for("+flow+rows: waiting")
        project.run()
        run.ends()


@pytest.mark.parametrize(
    "what", [{"file": "no/ready"}, *({"sql": f"SELECT {v}"} for v in ["false", "0.0", "NULL"])], ids=str
)
def test_wait_times_out(flow, what):
    assert "timed out" in flow.write({"+a": {"wait>": what | {"timeout": "50ms"}}}).run(status=1).stderr


def test_wait_does_not_wait_for_sql_that_cannot_be_parsed(flow):
    error = flow.write({"+a": {"wait>": {"sql": "SELEC 1", "timeout": "50ms"}}}).run(status=1).stderr
    assert "syntax error" in error and "timed out" not in error


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("{td>: q.sql}", ["no operator td>", "`sql>`"]),
        ("{s3_wait>: a/b}", ["no operator s3_wait>", "`wait>`"]),
        ("{if>: false, _do: {py>: a.b}}", ["no operator py>", "`sh>`"]),
        ("{echo>: a, _error: {mail>: a}}", ["no operator mail>", "webhook"]),
        ("{ecko>: a}", ["no operator ecko>", "echo>"]),
        ("{echo>: a, sh>: b}", ["only one operator"]),
        ("{echo>: a, +c: {echo>: b}}", ["either an operator or steps"]),
        ("{echo>: a, _background: true}", ["`_background` is not supported"]),
        ("{echo>: a, _retyr: 1}", ["_retry"]),
        ("{echo>: a, _retry: {interval: 1}}", ["no limit"]),
        ("{echo>: '${1 + 1}'}", ["JavaScript"]),
        ("{echo>: '${session_tme}'}", ["session_time"]),
        ("{echo>: a, _export: {session_date: x}}", ["reserved"]),
        ("{for_each>: {a: [1]}}", ["`_do`"]),
        ("{wait>: {file: a, sql: b}}", ["takes one of"]),
        ("{wait>: soon}", ["length of time"]),
        ("{require>: other, rerun_on: always}", ["rerun_on"]),
        ("{run>: nothing}", ["nothing"]),
        ("{run>: other}", ["`require>`"]),
        ("{require>: flow}", ["circle"]),
        ("{sql>: missing.sql}", ["missing.sql"]),
    ],
)
def test_what_is_wrong_is_named_before_anything_runs(flow, project, step, words):
    Flow(project, "other").write({"+a": mark("other")})
    flow.write(f"+a:\n  sh>: {MARK}\n+b: {step}\n")
    error = project.error("run", "flow", status=2)
    assert all(word in error for word in ["workflows/flow.dig:3", *words]), error
    assert flow.marks() == [] and not project.lake.exists()


def test_a_dry_run_lists_the_steps_and_runs_none(flow, project):
    shown = flow.write({"+a": mark("a"), "+b": {"+c": {"echo>": "hello"}}}).run("--dry-run").stdout
    assert "2026-04-01T00:00:00+00:00" in shown and "+flow+b+c  echo> hello" in shown
    assert flow.marks() == [] and not project.lake.exists()


@pytest.mark.parametrize(
    ("session", "wanted"),
    [
        (None, "2026-03-31T00:00:00+02:00"),
        ("last", "2026-03-31T00:00:00+02:00"),
        ("daily", "2026-04-01T00:00:00+02:00"),
        ("hourly", "2026-04-01T06:00:00+02:00"),
        ("2026-01-05 10:00:00", "2026-01-05T10:00:00+01:00"),
        ("2026-01-05T10:00:00Z", "2026-01-05T11:00:00+01:00"),
    ],
)
def test_which_session_a_run_by_hand_is_for(flow, project, session, wanted):
    flow.schedule({"daily>": "07:00:00"}, timezone="Europe/Berlin")
    project.tidegate("run", "flow", *(["--session", session] if session else []), env=at("2026-04-01T06:30+02:00"))
    assert flow.marks() == [wanted]


@pytest.mark.parametrize(
    "command",
    [
        "printf '[%s]' ${v}",
        'printf %s "[${v}]"',
        "printf %s '[${v}]'",
        "printf %s \"$(printf '[%s]' ${v})\"",
        "x=`printf '[%s]' ${v}`; printf %s \"$x\"",
        "cat <<END\n[${v}]\nEND\n",
        "cat <<END >/dev/null\nit's\nEND\n# it's ${v}\nprintf '[%s]' ${v}",
        "printf %s \"$(case a in a) printf '[%s]' ${v};; esac)\"",
        'printf %s "[$v]"',
    ],
    ids=["bare", "double", "single", "nested", "backticks", "document", "comment", "case", "environment"],
)
def test_a_value_is_one_word_to_the_shell(flow, command):
    assert [step["log"] for step in for_each_awkward(flow, {"sh>": command})] == [f"[{v}]\n" for v in AWKWARD]


def test_a_sum_takes_only_numbers_and_a_quoted_document_nothing(flow):
    flow.write({"+a": mark("$((${N} + 1))")}).run(env={"N": "41"})
    assert "whole number" in flow.run(env={"N": "a[$(touch ran)]"}, status=1).stderr
    assert "here-document" in flow.write({"+a": {"sh>": "cat <<'END'\n${timezone}\nEND"}}).run(status=1).stderr
    assert flow.marks() == ["42"]


def test_a_value_is_one_value_to_sql(flow):
    sql = """SELECT '${v}' AS quoted, ${v} AS bare, E'${v}' AS escaped, /* ${v} */ '${v:-}' AS defaulted, -- ${v}
        json_keys(to_json(t))[1][2:] AS name FROM (SELECT 1 AS "_${v}") t"""
    stored = [list(step["stored"].values()) for step in for_each_awkward(flow, store(sql))]
    assert stored == [["", *[v] * 5] for v in AWKWARD]


def test_numbers_and_names_stand_bare_in_sql(flow):
    step = store("SELECT 1-${n} AS n, ${column} AS c FROM (SELECT 5 AS five)")
    flow.write({"_export": {"n": -1, "column": "five"}, "+a": step}).run()
    stored = flow.sessions()[0]["steps"][0]["stored"]
    assert stored == {"sql.last_results": "", "sql.last_results.n": "2", "sql.last_results.c": "5"}


def test_output_that_is_long_or_not_text_is_recorded(flow):
    flow.write({"+a": {"sh>": "yes 漢 | head -n 5000; printf '\\377\\000end'"}}).run(errors="replace")
    log = flow.sessions()[0]["steps"][0]["log"]
    assert log.endswith("end\n") and 1000 < len(log) <= 4000


@pytest.mark.parametrize(
    "step",
    [
        {"sh>": "echo ${API_TOKEN}; false"},
        {"sql>": "SELECT '${API_TOKEN}'::INT"},
        {"sql>": "secret.sql"},
        {"for_each>": {"v": ["${API_TOKEN}"]}, "_do": {"sh>": "false"}},
        {"_export": {"password": TOKEN}, "sh>": "echo ${password}; false"},
    ],
    ids=["sh", "sql", "sql file", "round", "exported"],
)
def test_secrets_are_neither_shown_nor_recorded(flow, project, step):
    put(project, ".env", f"API_TOKEN={TOKEN}")
    put(project, "secret.sql", "SELECT '${API_TOKEN}'::INT")
    result = flow.write({"+a": step}).run(status=1)
    assert TOKEN not in result.stdout + result.stderr
    assert not any(TOKEN.encode() in content for content in project.contents().values())
