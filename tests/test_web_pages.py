"""Each page, in Chromium."""

import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from support.browser import chromium
from support.databases import wait_until
from support.models import Model, csv, values
from support.project import full, incremental
from support.schedules import MARK, Flow
from support.web import TOKEN, serving

MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(project, browser):
    """Serves the project, and opens a page of it. No script may fail, and nothing may load from elsewhere."""

    @contextmanager
    def open_page(path, env=None):
        with serving(project, env=env) as site, browser.new_context(base_url=site.url) as context:
            page = context.new_page()
            faults = []
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
            page.on("request", lambda request: request.url.startswith(site.url) or faults.append(request.url))
            page.goto(path)
            yield page, site
            assert not faults

    return open_page


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def row(within, text):
    return within.get_by_role("row").filter(has_text=text)


def job_ends(page, state="success"):
    expect(card(page, "Activity").get_by_role("status")).to_contain_text(state)
    button(page, "Dismiss").click()


def test_overview(project, shop, visit):
    Model(project).define("SELECT count(*) AS n FROM shop.t", incremental=False)
    Flow(project).schedule({"daily>": "07:00:00"}, "false").run(status=1)
    with visit("/") as (page, _):
        expect(row(page, "shop")).to_contain_text("it has not run yet")
        project.tidegate("run")
        expect(button(page, "2 Healthy")).to_be_visible()
        expect(row(page, "flow")).to_contain_text("failed")

        nodes = card(page, "Lineage").get_by_role("link")
        expect(nodes).to_have_text(["shopsqlite", "t3 rows", "m1 row"])
        source, table, model = (node.bounding_box()["x"] for node in nodes.all())
        assert source < table < model

        button(page, "1 Failed").click()
        page.reload()
        expect(page.get_by_role("rowheader")).to_have_text(["flow"])
        page.goto("/")
        nodes.last.click()
        expect(page.get_by_role("heading", level=1)).to_have_text("m")


def test_pipeline(project, shop, visit):
    with visit("/pipelines/shop") as (page, site):
        expect(page.get_by_text("No runs yet")).to_be_visible()
        button(page, "Run").click()
        job_ends(page)
        expect(card(page, "Tables").get_by_role("cell")).to_contain_text(["incremental", "3", "3", "3 new"])

        shop.sql("INSERT INTO t VALUES (4, 'd'); DELETE FROM t WHERE id = 1")
        project.run()
        expect(row(card(page, "Runs"), "success")).to_have_count(2)
        expect(card(page, "Rows").get_by_role("img")).to_have_accessible_name(re.compile("1 row at .*; 3 rows at"))
        expect(card(page, "Duration").get_by_role("img")).to_be_visible()
        expect(card(page, "Saving")).to_contain_text("% fewer rows read")

        button(page, "Verify").click()
        expect(page.get_by_label("Verdicts").get_by_role("cell")).to_have_text(["different", *"34010", "Repair"])
        job_ends(page, "problem")

        button(page, "Reload t").click()
        page.keyboard.press("Escape")
        button(page, "Reload t").click()
        assert site.started() == ["run shop", "verify shop"]
        button(page, "Reload").click()
        job_ends(page)
        project.table().check(shop.rows("t"))


def test_progress_and_cancel(project, pg, visit):
    pg.sql("CREATE TABLE t AS SELECT generate_series(1, 1000) AS id")
    pg.sql("CREATE VIEW v AS SELECT id FROM t WHERE pg_advisory_xact_lock_shared(id) IS NOT NULL")
    project.pipeline(pg, full("v"))
    pg.sql("SELECT pg_advisory_lock(900)")
    with visit("/pipelines/shop") as (page, _):
        button(page, "Run").click()
        expect(page.get_by_role("progressbar", name="shop.v")).to_be_visible()
        button(page, "Cancel").click()
        job_ends(page, "cancelled")
        assert not project.table("v").exists()
        pg.sql("SELECT pg_advisory_unlock(900)")
        page.reload()
        button(page, "Run").click()
        job_ends(page)
        project.table("v").check(pg.rows("t"))


def test_a_click_refreshes_one_partition_and_no_other(project, visit):
    model = Model(project)
    model.over_files()
    model.run(files={"in/a.csv": csv(1), "in/b.csv": csv(2), "in/c.csv": csv(3)})
    before, snapshots = model.partitions(), len(model.table.snapshots())
    with visit("/models/m") as (page, site):
        expect(card(page, "SQL")).to_contain_text("FROM read_csv('{{ .partition.uri }}')")
        expect(row(page, "in/b.csv")).to_contain_text("done")
        model.put({"in/b.csv": csv(20, 21), "in/c.csv": csv(30), "in/d.csv": csv(40)})
        button(page, "Look for changes").click()
        strip = page.get_by_role("toolbar").get_by_role("button")
        expect(strip).to_have_count(4)
        titles = ["in/a.csv: done", "in/b.csv: modified", "in/c.csv: modified", "in/d.csv: new"]
        assert [cell.get_attribute("title") for cell in strip.all()] == titles

        button(page, "Refresh in/b.csv").click(click_count=20, delay=30)
        job_ends(page)
        expect(row(page, "in/b.csv")).to_contain_text("done")
        expect(row(page, "in/c.csv")).to_contain_text("modified")
        assert len(site.started()) == 1
        model.check(1, 20, 21, 3)
        after = model.partitions()
        assert [path for path in before if before[path]["executed_at"] != after[path]["executed_at"]] == ["in/b.csv"]
        (snapshot,) = model.table.snapshots()[snapshots:]
        assert (snapshot.summary["added-records"], snapshot.summary["added-position-deletes"]) == ("2", "1")

        button(page, "Incremental refresh").click()
        job_ends(page)
        model.check(1, 20, 21, 30, 40)


def test_partitions_are_found_and_errored_ones_refreshed(project, visit):
    model = Model(project)
    model.over_files("SELECT id::INT AS id FROM read_csv('{{ .partition.uri }}')")
    model.run(files={f"in/{n:02}.csv": csv("x" if n == 7 else n) for n in range(25)}, status=1)
    with visit("/models/m") as (page, _):
        labels = card(page, "Partitions").get_by_role("rowheader")
        expect(labels.first).to_have_text("in/24.csv")
        button(page, "Data").click()
        button(card(page, "Partitions"), "Next page").click()
        page.reload()
        expect(labels).to_have_text([f"in/{n}.csv" for n in range(15, 25)])
        page.get_by_label("Search partitions").press_sequentially("in/13")
        expect(labels).to_have_text(["in/13.csv"])
        page.get_by_label("Search partitions").clear()
        page.get_by_role("toolbar").get_by_role("button").first.focus()
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Enter")
        expect(labels).to_have_text(["in/01.csv"])
        button(page, "Part of the strip").click()
        button(page, "errored 1").click()
        expect(labels).to_have_text([re.compile(r"in/07\.csv.*Could not convert")])

        model.put({"in/07.csv": csv(7), "in/00.csv": None})
        button(page, "Refresh errored").click()
        job_ends(page)
        expect(page.get_by_text("No partition matches")).to_be_visible()
        assert model.ids() == list(range(25))
        button(page, "Full refresh").click()
        button(page, "Rebuild").click()
        job_ends(page)
        assert model.ids() == list(range(1, 25))


def test_workflow(project, visit):
    flow = Flow(project).write(
        {"schedule": {"daily>": "00:00:00"}, "+a": {"sh>": f"{MARK}; echo said"}, "+b": {"sh>": "cat mended"}}
    )
    flow.run(status=1)
    with visit("/workflows/flow") as (page, _):
        session = card(page, "Session 2026-04-01 00:00:00")
        expect(session.get_by_text("No such file").first).to_be_visible()
        page.get_by_title(re.compile(r"\+a at 2026-04-01.*success")).click()
        page.reload()
        expect(session.get_by_text("said")).to_be_visible()

        flow.touch("mended")
        button(page, "Retry").click()
        job_ends(page)
        expect(button(page, "Session 2026-04-01 00:00:00: success")).to_be_visible()

        button(page, "Backfill").click()
        page.get_by_label("From").fill("soon")
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("soon")
        button(page, "Close").click()
        button(page, "Backfill").click()
        page.get_by_label("From").fill("2026-04-01")
        page.get_by_label("To", exact=True).fill("2026-04-03")
        button(page, "Start").click()
        job_ends(page)
        expect(page.get_by_title(re.compile(r"\+b at .*success"))).to_have_count(3)
        assert len(flow.marks()) == 3


def test_data(project, shop, visit):
    shop.sql("INSERT INTO t VALUES (4, '=1+1'), (5, NULL)")
    project.run()
    with visit("/data") as (page, _):
        page.get_by_role("link", name="shop.t").click()
        expect(page.get_by_label("Columns").get_by_role("listitem")).to_contain_text(["id", "name"])
        cells = card(page, "Result").get_by_role("cell")
        expect(cells).to_have_text(["1", "a", "2", "b", "3", "c", "4", "=1+1", "5", "null"])
        with page.expect_download() as download:
            button(page, "Download CSV").click()
        assert download.value.path().read_text() == "id,name\n1,a\n2,b\n3,c\n4,'=1+1\n5,\n"

        page.get_by_label("Query").fill("FROM range(5000)")
        page.keyboard.press("Control+Enter")
        expect(card(page, "Result").get_by_role("status")).to_have_text(re.compile("1,000 rows .* there are more"))
        page.reload()
        expect(page.get_by_label("Query")).to_have_value("FROM range(5000)")
        expect(card(page, "Result")).to_have_count(0)
        page.get_by_label("Query").fill("DELETE FROM shop.t")
        button(page, "Run").click()
        expect(page.get_by_role("alert")).to_contain_text("only one query that reads")


def test_markup_is_shown_as_text(project, lite, visit):
    lite.sql(f"""CREATE TABLE "{MARKUP}" (id INTEGER PRIMARY KEY, "{MARKUP}" TEXT)""")
    lite.sql(f"""INSERT INTO "{MARKUP}" VALUES (1, '{MARKUP}')""")
    project.pipeline(lite, incremental(MARKUP, "id"))
    Model(project).define(f"SELECT error('{MARKUP}') AS n", partitions=values("x", f"'{MARKUP}'"))
    Flow(project).write({"+a": {"echo>": MARKUP}}).run()
    project.tidegate("run", status=1)
    with visit("/") as (page, _):
        for path, place in [
            ("/", card(page, "Lineage")),
            ("/pipelines/shop", card(page, "Tables")),
            ("/models/m", card(page, "Partitions").get_by_role("rowheader")),
            ("/workflows/flow", page.locator("pre")),
            (f"/data?table=shop.{MARKUP}", card(page, "Result").locator("tbody")),
            (f"/models/{MARKUP}", page.get_by_role("alert")),
        ]:
            page.goto(path)
            expect(place).to_contain_text(MARKUP)
            expect(page.locator("main img")).to_have_count(0)


def test_keyboard_and_themes(shop, visit):
    with visit("/") as (page, _):
        expect(row(page, "shop")).to_be_visible()
        page.keyboard.type("/sh\n")
        expect(page).to_have_title("shop · tidegate")
        page.keyboard.press("Tab")
        expect(button(page, "Verify")).to_be_focused()

        light, dark, body = "rgb(246, 248, 250)", "rgb(13, 18, 25)", page.locator("body")
        expect(body).to_have_css("background-color", light)
        page.emulate_media(color_scheme="dark")
        expect(body).to_have_css("background-color", dark)
        button(page, "Use the light theme").click()
        page.reload()
        expect(body).to_have_css("background-color", light)


def test_empty_and_error_states(visit):
    with visit("/nowhere") as (page, site):
        page.get_by_role("link", name="Go to the overview").click()
        expect(page.get_by_text("This project is empty")).to_be_visible()
        site.program.stop()
        expect(page.get_by_role("alert")).to_contain_text("tidegate does not answer")


def test_the_token_is_asked_for(project, shop, visit):
    with visit("/pipelines/shop", env={"TIDEGATE_TOKEN": TOKEN}) as (page, _):
        page.get_by_label("Token", exact=True).fill("wrong")
        button(page, "Open").click()
        expect(page.get_by_role("alert")).to_contain_text("not the token")
        page.get_by_label("Token", exact=True).fill(TOKEN)
        button(page, "Open").click()
        button(page, "Run").click()
        wait_until(project.table().exists)
        assert TOKEN not in page.url
