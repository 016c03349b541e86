"""The blocks of the README and of docs/, taken from the pages and run. Only addresses are replaced."""

import os
import re
import shlex
import socket
import subprocess
import sys
import textwrap
from contextlib import closing

import pytest
from support.advice import write
from support.databases import PASSWORD, Postgres
from support.mysql import Mysql
from support.processes import NO_LOOKUPS
from support.project import PROGRAM, ROOT, LakeTable, incremental, log_based, multiset, rows_of
from support.schedules import put
from support.server import BIN, clean_environment
from support.web import serving
from test_schemas import FILES, complaints, load

PAGES = {path.stem: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TABLES = ("countries", "events", "orders")
SHOP = """
    CREATE TABLE countries AS SELECT unnest('{BR,DE,JP,KE,US}'::text[]) AS code;
    CREATE TABLE orders (id serial PRIMARY KEY, region text DEFAULT 'eu', status text, amount numeric(10,2),
                         created_at timestamp DEFAULT '2026-04-03', updated_at timestamp DEFAULT '2026-04-03');
    CREATE TABLE events (id serial PRIMARY KEY, order_id int);
    INSERT INTO orders (status, amount, created_at, updated_at)
      SELECT 'paid', i % 100, at, at FROM generate_series(1, 50000) i, to_timestamp(1774000000 + i * 10) AS at;
    INSERT INTO events (order_id) SELECT id FROM orders, generate_series(1, 4)"""
A_DAY = """
    UPDATE orders SET status = 'returned', updated_at = '2026-04-03' WHERE id IN (17, 20481, 49000);
    INSERT INTO orders (status, amount) VALUES ('new', 42.50), ('new', 129.99);
    INSERT INTO events (order_id) SELECT id FROM orders WHERE status <> 'paid'"""


def blocks(page, *languages):
    """The language and the text of each, in order."""
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.M | re.S)
    return [(language, text) for language, text in found if not languages or language in languages]


def block(page, holding):
    (text,) = [text for _, text in blocks(page) if holding in text]
    return text


def aimed_at(port, text):
    """With every server that it names replaced by this port of loopback."""
    text = re.sub(
        r"""\b((?:postgres\w*|mysql|mariadb|https?)://(?:[^@/\s]*@)?)[^/\s"']+""", rf"\g<1>127.0.0.1:{port}", text
    )
    text = re.sub(r"\blocalhost:\d+", f"127.0.0.1:{port}", text)
    return re.sub(r"\bport: \d+", f"port: {port}", re.sub(r"\bhost: (\".*?\"|[^,}\s]+)", "host: 127.0.0.1", text))


def shell(project, script, status=0):
    """What it prints."""
    path = {"PATH": f"{PROGRAM.parent}:{BIN}:{os.environ['PATH']}"}
    environment = clean_environment() | NO_LOOKUPS | project.env | path
    options = {"cwd": project.folder, "env": environment, "capture_output": True, "text": True, "timeout": 300}
    done = subprocess.run(["bash", "-ec", script], **options)
    assert done.returncode == status, done
    return done.stdout


def console(project, text, status=0):
    """What the block's command prints, and what the block shows."""
    command, _, shown = text.removeprefix("$ ").partition("\n")
    return shell(project, command, status), shown


def steady(output):
    """Its words, less times, sizes, and the count of rows read, which depends on the source's overlap."""
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:]+|[\d.]+(s| [kM]?B)\b|(?<=read )\d+", "_", output).split()


@pytest.fixture
def shop(project, server):
    """The README's database."""
    database = Postgres.create(server, "shop")
    write(database, SHOP)
    project.env = {"PGPASSWORD": PASSWORD}
    yield database
    database.drop()


@pytest.fixture
def loaded(project, shop):
    """The same in the pipeline `shop`, after a run."""
    project.pipeline(shop, incremental("orders", "updated_at"), incremental("events", "id"), "countries")
    project.run()
    return shop


def assert_one_copy(project, shop):
    assert {path.parents[1] for path in project.folder.rglob("version-hint.text")} == {project.lake / t for t in TABLES}
    for name in TABLES:
        assert multiset(LakeTable(project.lake / name).rows()) == multiset(shop.rows(name))


def test_the_readme_works_from_top_to_bottom(project, shop, monkeypatch):
    (project.folder / "pipelines").rmdir()
    assert [language for language, _ in blocks("README")] == ["sh", "sh", "yaml", "console", "python"]
    make, start, pipeline, run, python = (aimed_at(shop.server.port, text) for _, text in blocks("README"))
    query, serve = re.findall("`(tidegate [^`]*)`", PAGES["README"])

    # test_install.py and from_clone.sh run these.
    for line in make.splitlines():
        assert re.search(rf"^{line.split()[1]}:", (ROOT / "Makefile").read_text(), re.M), line

    shell(project, start)
    assert_one_copy(project, shop)
    assert load((project.folder / "pipelines/shop.yaml").read_text()) == load(pipeline)

    write(shop, A_DAY)
    printed, shown = console(project, run)
    assert steady(printed) == steady(shown)
    assert_one_copy(project, shop)

    assert "50002" in shell(project, query).split()
    monkeypatch.chdir(project.folder)
    exec(python, names := {})
    assert multiset(rows_of(names["orders"])) == multiset(shop.rows("orders"))

    with serving(project) as site:
        assert serve == "tidegate serve" and site.health() == {"shop": "healthy"}


def test_starting_gives_a_project_that_loads_nothing_again(project, shop):
    ((_, script),) = blocks("starting", "sh")
    shell(project, aimed_at(shop.server.port, script))
    assert not any(table["changed"] for table in project.run().values())
    assert_one_copy(project, shop)


def test_the_models_give_what_their_sql_gives_in_the_source(project, loaded):
    put(project, "models/revenue.yaml", block("models", "# models/revenue.yaml"))
    put(project, "models/events_seen.yaml", block("models", "events_seen"))
    by_region = "incremental: true\nsql: SELECT count(*) FROM shop.orders WHERE region = '{{ .partition.region }}'\n"
    put(project, "models/regions.yaml", block("models", "partitions_watermark") + by_region)
    for change in ("SELECT", A_DAY):
        write(loaded, change)
        project.tidegate("run")
        revenue = loaded.sql("SELECT created_at::date, sum(amount) FROM orders GROUP BY 1")
        assert sorted(row[:2] for row in project.table("revenue", "models").rows()) == sorted(revenue)
        assert sorted(project.table("events_seen", "models").rows()) == sorted(loaded.rows("events"))
        assert [row[:1] for row in project.table("regions", "models").rows()] == loaded.sql(
            "SELECT count(*) FROM orders"
        )


def test_the_workflow_is_backfilled_and_pages_when_it_fails(project, shop):
    write(shop, A_DAY)
    project.pipeline(shop, incremental("orders", "updated_at"))
    project.pipeline(shop, incremental("events", "id"), name="events")
    put(project, "models/revenue.yaml", block("models", "# models/revenue.yaml"))
    put(project, "workflows/daily.dig", block("workflows", "+ingest"))
    put(project, "page.sh", '#!/bin/sh\necho "$1" > paged')
    (project.folder / "page.sh").chmod(0o755)
    console(project, block("schedules", "tidegate backfill"))
    assert [one["status"] for one in project.json("sessions", "daily")] == ["success"] * 7
    assert 0 < len(project.json("logs", "revenue")) < 7, "only while there are orders"
    put(project, "models/revenue.yaml", "sql: SELECT error('no')")
    project.tidegate("run", "daily", "--session", "2026-03-31", status=1)
    assert (project.folder / "paged").read_text() == "2026-03-31\n"


def test_verify_prints_what_is_shown(project, loaded):
    loaded.sql("""UPDATE orders SET status = 'lost' WHERE id = 1204;
                  INSERT INTO orders (id, updated_at) VALUES (70113, '2020-01-01')""")
    printed, shown = console(project, block("checking", "$ tidegate verify"), status=3)
    for line in ("Pipeline: shop", "missing id=70113", "different id=1204: status", "countries 5 rows equal"):
        assert line in " ".join(printed.split()) and line in " ".join(shown.split())


def test_the_state_that_is_shown_is_printed_and_imported(project, shop):
    state = block("commands", '"bookmarks"')
    write(shop, A_DAY)
    project.pipeline(shop, incremental("events", "id"))
    project.write("state.json", state)
    console(project, block("moving-over", "state import"))
    assert project.run()["events"]["rows_read"] <= 1
    assert project.json("state", "show", "shop") == load(state)


@pytest.mark.parametrize("reader", ["PyIceberg", "Polars"])
def test_a_readers_line_opens_a_table(project, loaded, reader):
    line = re.search(rf"^\| {reader}.*?`(.*?)`", PAGES["lakes"], re.M)[1]
    imports = "import polars as pl; from pyiceberg.table import StaticTable"
    program = (
        f"{imports}; print(pl.LazyFrame({line}).collect().height)"
        if reader != "Polars"
        else f"{imports}; print({line}.collect().height)"
    )
    assert shell(project, shlex.join([sys.executable, "-c", program])) == "50000\n"


def test_the_calls_of_the_api_are_answered(project, loaded):
    put(project, "models/revenue.yaml", block("models", "# models/revenue.yaml"))
    project.tidegate("run")
    with serving(project) as site:
        overview, job = (load(shell(project, line)) for line in aimed_at(site.port, block("web", "curl")).splitlines())
        assert {asset["name"] for asset in overview["assets"]} == {"shop", "revenue"}
        assert site.finish(job)["state"] == "success"


def test_the_grants_are_enough_for_mysqls_pipeline(project, mysql_server):
    grants = block("mysql", "GRANT").replace("reader", "granted").replace("shop.", "granted.")
    source = Mysql(mysql_server, "granted")
    source.sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b LIKE a; " + grants)
    url = mysql_server.url("granted", "granted").replace(PASSWORD, "...")
    project.pipeline({"url": url}, log_based("a"), incremental("b", "id"))
    for number in (1, 2):
        source.sql(f"INSERT INTO a VALUES ({number}); INSERT INTO b VALUES ({number})")
        assert [(one["inserted"], one["warnings"]) for one in project.run().values()] == [(1, [])] * 2
    source.sql("DROP USER granted")
    source.drop()


def as_whole_file(text):
    """Its kind, and the text with what a fragment leaves out."""
    keys = load(text)
    if "columns" in keys:
        return as_whole_file("tables:\n  - name: t\n" + textwrap.indent(text, "    "))
    if any(key.startswith("+") or key.endswith(">") for key in [*keys, *keys.get("schedule", {})]):
        return "workflow", text + "+last: {echo>: done}\n"
    if keys.keys() & {"source", "tables", "target", "schedule"}:
        return "pipeline", text + ("" if "source" in keys else "source: {url: '${SHOP_URL}'}\n")
    if keys.keys() & {"lake", "catalog", "webhook"}:
        return "project", text
    return "model", text + ("" if "sql" in keys else "incremental: true\nsql: SELECT 1\n")


def yaml_files():
    for page in PAGES:
        # One block may show several files, each under a comment that names it.
        parts = [part for _, text in blocks(page, "yaml") for part in re.split(r"^# \w+/\w+\.\w+$", text, flags=re.M)]
        for number, text in enumerate(filter(load, parts), 1):
            yield pytest.param(*as_whole_file(text), id=f"{page}-{number}")


@pytest.fixture
def mistakes(project):
    """Gives what `check` finds in a file, but for the connections that a port of our own has refused."""
    with closing(socket.socket()) as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        endpoints = ("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST", "AZURE_STORAGE_SERVICE_ENDPOINT")
        project.env = dict.fromkeys(endpoints, f"http://127.0.0.1:{port}") | {
            "AWS_REGION": "us-east-1",
            "PGHOST": "127.0.0.1",
            "PGPORT": str(port),
            "SHOP_URL": f"postgres://reader@127.0.0.1:{port}/shop",
            "TIDEGATE_ATTEMPTS": "1",
        }

        def check(kind, text):
            project.env = dict.fromkeys(re.findall(r"\$\{([A-Z_]+)\}", text), "x") | project.env
            for name, tables in {"shop": ["orders", "events"], "events": ["clicks"]}.items():
                project.pipeline({"url": "${SHOP_URL}"}, *tables, name=name)
            put(project, "models/revenue.sql", "SELECT 1")
            put(project, "orders.json", "{}")
            name = {"project": "shop", "model": "events_seen"}.get(kind, "example")
            put(project, FILES[kind].format(name), aimed_at(port, text).replace("/etc/pipe/", ""))
            findings = project.json("check", name, status=(0, 3))["findings"]
            expected = (
                "Connection refused|(Could not|Can't) connect to server|its source was not tried|cannot be tried yet"
            )
            return [one["message"] for one in findings if not re.search(expected, one["message"])]

        yield check


def test_the_manual_shows_each_kind_of_file():
    assert {case.values[0] for case in yaml_files()} == set(FILES)


@pytest.mark.parametrize(("kind", "text"), list(yaml_files()))
def test_the_schema_and_the_loader_take_each_file(mistakes, kind, text):
    assert complaints(kind, load(text)) == []
    assert mistakes(kind, text) == []


@pytest.mark.parametrize(
    ("page", "right", "wrong"),
    [
        ("configuration", "lookback: 10m", "lookback: 10 moons"),
        ("configuration", "?sslmode=", "?sslmood="),
        ("mysql", "ssl-mode=required", "ssl-mode=wanted"),
        ("apis", "rate_limit: 10/s", "rate_limit: 10/x"),
        ("models", "{{ end }}", ""),
        ("workflows", "run>: revenue", "run>: profit"),
    ],
)
def test_a_mistake_in_one_would_be_found(mistakes, page, right, wrong):
    assert mistakes(*as_whole_file(block(page, right).replace(right, wrong)))
