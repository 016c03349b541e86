"""`verify`: what it finds and says, what counts as pending, and what it refuses."""

import random
import shutil
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pyarrow as pa
import pytest
from support.http_proxy import Response
from support.mysql import Mysql
from support.project import Project, full, incremental, log_based, multiset, rows_of
from support.schedules import at
from test_iceberg import FolderCatalog
from test_windows import folded, window

START = datetime(2025, 3, 1)
KINDS = ("missing", "extra", "different")


def hour(number):
    return START + timedelta(hours=number)


def verify(project, *arguments, status=0, **options):
    """The verdict on the only table."""
    (record,) = project.json("verify", "shop", *arguments, status=status, **options)["pipelines"]
    (verdict,) = record["tables"]
    return verdict


def counts(verdict):
    return {name: verdict[name] for name in (*KINDS, "pending") if verdict[name]}


def samples(verdict, kind):
    return {sample["key"]: sample["columns"] for sample in verdict["samples"][kind]}


def current_rows(table, has_key=True):
    """As PyIceberg finds them. A history's key must be its first column."""
    arrow = table.arrow()
    return folded(rows_of(arrow), has_key) if "_tg_op" in arrow.column_names else multiset(rows_of(arrow))


class Mirror:
    """A table `t` in any database. Row n has the id 10 n and is stamped n hours after START."""

    def __init__(self, project, db, rows=20, key="PRIMARY KEY"):
        self.project, self.db, self.has_key = project, db, bool(key)
        self.table = project.table()
        time = "datetime(6)" if isinstance(db, Mysql) else "timestamp"
        db.sql(f"CREATE TABLE t (id int {key}, at {time}, amount bigint, a text, b text)")
        self.add(*((10 * n, hour(n)) for n in range(1, rows + 1)))

    def add(self, *rows):
        stamps = ((key, f"'{time}'" if time else "NULL") for key, time in rows)
        values = ", ".join(f"({key}, {time}, {key * 1001}, 'a{key}', '')" for key, time in stamps)
        self.db.sql(f"INSERT INTO t VALUES {values}")

    def load(self, table=None, **more):
        table = table or incremental("t", "at")
        needs_owner = table["replication_method"] == "log_based" and hasattr(self.db, "owner")
        self.project.pipeline(self.db.owner if needs_owner else self.db, table, **more)
        self.project.run()
        return self

    def check(self, condition="true"):
        rows = self.db.sql(f"SELECT * FROM t WHERE {condition}")
        rows = [(key, time and datetime.fromisoformat(str(time)), *rest) for key, time, *rest in rows]
        assert current_rows(self.table, self.has_key) == multiset(rows)


def database(request, kind):
    if kind in ("pg", "lite"):
        return request.getfixturevalue(kind)
    made = Mysql(request.getfixturevalue(f"{kind}_server"), f"verify_{uuid.uuid4().hex}")
    request.addfinalizer(made.drop)
    return made


@pytest.fixture(params=["pg", "mysql", "lite"])
def source(request):
    return database(request, request.param)


@pytest.fixture
def mirror(project, lite):
    return Mirror(project, lite).load()


def damage(mirror):
    mirror.db.sql("DELETE FROM t WHERE id = 20")
    mirror.db.sql("UPDATE t SET amount = amount + 1, b = NULL WHERE id = 30")
    mirror.add((45, hour(4)))


def test_an_equal_table_is_left_alone_even_by_a_repair(project, mirror):
    before = project.contents()
    for flags in ([], ["--keys"], ["--repair"]):
        verdict = verify(project, *flags)
        assert (verdict["status"], verdict["source_rows"], verdict["lake_rows"]) == ("equal", 20, 20)
    assert project.contents() == before


def test_the_report_names_keys_and_columns_and_changes_nothing(project, mirror):
    damage(mirror)
    mirror.add((500, hour(50)))
    before = project.contents()
    done = project.tidegate("verify", "shop", status=3)
    assert done.stdout.splitlines() == [
        "Pipeline: shop",
        "  t  21 rows  1 missing, 1 extra, 1 different (1 pending)",
        "    missing    id=45",
        "    extra      id=20",
        "    different  id=30: amount, b",
    ]
    assert "tidegate verify shop --repair" in done.stderr
    as_csv = project.tidegate("verify", "shop", "--output", "csv", status=3).stdout
    assert as_csv.splitlines()[1].startswith("t,different,21,20,1,1,1,1,")
    assert project.contents() == before


def test_many_differences_are_counted_in_full_and_sampled(project, lite):
    mirror = Mirror(project, lite, rows=1500).load()
    lite.sql("UPDATE t SET a = 'other' WHERE id <= 12000")
    verdict = verify(project, "--repair", "--threads", "3")
    assert (counts(verdict), verdict["columns"]) == ({"different": 1200}, {"a": 1000})
    assert list(samples(verdict, "different").values()) == [["a"]] * 10
    mirror.check()


def test_keys_alone_miss_only_a_change_that_leaves_key_and_cursor(project, source):
    mirror = Mirror(project, source).load()
    damage(mirror)
    source.sql(f"UPDATE t SET at = '{hour(1)}' WHERE id = 50")
    verdict = verify(project, "--keys", status=3)
    assert counts(verdict) == {"missing": 1, "extra": 1, "different": 1}
    assert samples(verdict, "different") == {"id=50": ["at"]}
    assert verify(project, "--keys", "--repair")["status"] == "repaired"
    mirror.check()


def test_one_tables_failure_does_not_stop_the_others(project, lite, mirror):
    lite.sql("CREATE TABLE later (id int)")
    project.pipeline(lite, full("later"), incremental("t", "at"))
    damage(mirror)
    later, t = project.json("verify", "shop", "--repair", status=1)["pipelines"][0]["tables"]
    assert (later["status"], t["status"]) == ("failure", "repaired")
    assert "has not been loaded" in later["error"]["message"]
    assert verify(project, "--table", "t")["status"] == "equal"
    project.error("verify", "shop", "--table", "nowhere", status=2)


def test_only_a_database_can_be_verified(project):
    (project.folder / "in").mkdir()
    project.pipeline({"url": "./in"}, {"name": "t", "path": "*.csv"})
    assert "cannot be verified" in project.error("verify", "shop", status=2)


def test_what_a_cursor_will_read_is_pending_and_is_left_to_the_run(project, source):
    mirror = Mirror(project, source).load()
    bookmark = project.bookmark()
    mirror.add((500, hour(50)), (510, None), (520, hour(20) - timedelta(minutes=4)))
    source.sql(f"UPDATE t SET a = 'new', at = '{hour(60)}' WHERE id = 10")
    assert counts(verify(project)) == counts(verify(project, "--keys")) == {"pending": 4}
    mirror.add((530, hour(20) - timedelta(minutes=6)))
    assert counts(verify(project, "--repair")) == {"missing": 1, "pending": 4}
    assert project.bookmark() == bookmark
    assert project.run()["t"]["rows"] == 4
    mirror.check()


@pytest.mark.parametrize(("zone", "offset"), [("UTC", 0), ("America/Lima", -5), ("Asia/Tokyo", 9)])
def test_a_second_write_within_the_second_of_a_run_is_pending(project, lite, zone, offset):
    mirror = Mirror(project, lite)
    mirror.add((500, hour(50 + offset)))
    project.pipeline(lite, incremental("t", "at", timezone=zone))
    project.run(env=at(str(hour(50))))
    lite.sql("UPDATE t SET a = 'again' WHERE id = 500")
    assert counts(verify(project)) == {"pending": 1}
    project.run()
    mirror.check()


def test_no_row_stays_pending_after_a_run(project, pg):
    """An attached row is within the lookback, but older than the transactions that a run asks for."""
    pg.sql("""CREATE TABLE t (id int PRIMARY KEY, at timestamp) PARTITION BY RANGE (id);
              CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); INSERT INTO t VALUES (1, '2025-03-01');
              CREATE TABLE high (LIKE t); INSERT INTO high VALUES (11, '2025-03-01'), (12, NULL)""")
    project.pipeline(pg, incremental("t", "at"))
    project.run()
    project.run()
    pg.sql("ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20)")
    verify(project, "--repair")
    project.run()
    project.table().check(pg.rows("t"))


def test_a_filter_and_column_rules_apply_as_in_a_run(project, source):
    rules = {"a": {"exclude": True}, "amount": {"type": "string"}}
    mirror = Mirror(project, source).load(incremental("t", "at", where="b = ''", columns=rules))
    source.sql("UPDATE t SET a = 'unread'")
    source.sql(f"UPDATE t SET b = 'hidden', at = '{hour(50)}' WHERE id = 10")
    assert counts(verify(project)) == counts(verify(project, "--keys")) == {"pending": 1}
    source.sql("UPDATE t SET b = 'hidden' WHERE id = 20")
    source.sql("UPDATE t SET amount = 7 WHERE id = 30")
    assert counts(verify(project, "--repair")) == {"extra": 1, "different": 1, "pending": 1}
    project.run()
    expected = source.sql("SELECT id, amount FROM t WHERE b = ''")
    assert multiset(mirror.table.rows(selected_fields=("id", "amount"))) == multiset((i, str(n)) for i, n in expected)


@pytest.mark.parametrize("source", ["pg", "mysql"], indirect=True)
@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_what_the_log_holds_is_pending_and_still_reaches_the_run(project, source, key):
    mirror = Mirror(project, source, key=key)
    if not key and not isinstance(source, Mysql):
        source.sql("ALTER TABLE t REPLICA IDENTITY FULL")
    mirror.load(log_based("t"))
    damage(mirror)
    source.sql("UPDATE t SET id = 55 WHERE id = 50")
    assert counts(verify(project, "--keys")).keys() == {"pending"}
    assert counts(verify(project, "--repair")) == {"pending": 5 if key else 6}
    assert not project.run()["t"]["whole"]
    mirror.check()
    source.sql("TRUNCATE t")
    assert counts(verify(project)) == {"pending": 20}


@pytest.mark.parametrize(
    ("source", "method"),
    [("pg", "filtered"), ("pg", "log"), ("mysql", "cursor"), ("mysql", "log")],
    indirect=["source"],
)
def test_a_busy_table_raises_no_false_alarm(project, source, method):
    mirror = Mirror(project, source)
    condition = "amount % 2 = 0" if method == "filtered" else "true"
    tables = {"filtered": incremental("t", "at", where=condition), "log": log_based("t")}
    mirror.load(tables.get(method))
    session, stop, rng = source.session(), threading.Event(), random.Random(1)
    execute = session.sql if isinstance(source, Mysql) else session.execute

    def write():
        key = 1000
        while not stop.wait(0.001):
            key += 1
            execute(f"UPDATE t SET amount = amount + 1, at = LOCALTIMESTAMP(6) WHERE id = {10 * rng.randint(1, 20)}")
            execute(f"INSERT INTO t VALUES ({key}, LOCALTIMESTAMP(6), 0, '', '')")
            if method == "log":
                execute(f"DELETE FROM t WHERE id = {key - 30}")

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            for flags in ([], ["--keys"], ["--repair"]):
                assert verify(project, *flags)["status"] == "equal"
                project.run()
        finally:
            stop.set()
    writer.result()
    project.run()
    mirror.check(condition)


def test_a_window_table_is_compared_as_far_as_it_is_loaded(project, source):
    mirror = Mirror(project, source, rows=120)
    project.pipeline(source, window(lookback="1d", start="2025-03-02"))
    project.run("--session", "2025-03-05")
    assert counts(verify(project)) == {}
    source.sql("UPDATE t SET a = 'other' WHERE id IN (100, 300, 800, 1000)")
    source.sql("DELETE FROM t WHERE id IN (310, 810)")
    mirror.add((325, hour(32)), (825, hour(82)))
    assert counts(verify(project, "--repair")) == {"missing": 1, "extra": 1, "different": 1, "pending": 3}
    project.run("--session", "2025-03-06")
    mirror.check(f"at >= '{hour(24)}' AND at < '{hour(120)}'")


def test_a_gap_between_windows_is_not_compared(project, lite):
    Mirror(project, lite, rows=120)
    project.pipeline(lite, window())
    for day in ("2025-03-05", "2025-03-02"):
        project.run("--session", day)
    assert counts(verify(project)) == {}


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_another_engines_edit_is_found_and_repaired(project, lite, mode):
    mirror = Mirror(project, lite).load(incremental("t", "at", write_mode=mode))
    arrow = mirror.table.arrow().sort_by("id")
    edited = arrow.set_column(3, arrow.field(3), pa.array(["edited", *arrow["a"].to_pylist()[1:]], arrow["a"].type))
    FolderCatalog(mirror.table).open().overwrite(edited)
    verdict = verify(project, status=3)
    assert samples(verdict, "different") == {"id=10": ["a"]}
    assert "another engine" in verdict["notes"][0]
    assert counts(verify(project, "--keys", "--repair")) == {"different": 1}
    mirror.check()
    mirror.add((500, hour(50)))
    assert project.run()["t"]["rows"] == 1
    mirror.check()


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_rows_that_another_engine_removed_are_found_and_need_a_reload(project, lite, mode):
    mirror = Mirror(project, lite).load(incremental("t", "at", write_mode=mode))
    lite.sql(f"UPDATE t SET at = '{hour(50)}' WHERE id = 20")
    project.run()
    FolderCatalog(mirror.table).open().overwrite(mirror.table.arrow(row_filter="id > 10"))
    verdict = verify(project, status=3)
    assert (counts(verdict), samples(verdict, "missing")) == ({"missing": 1}, {"id=10": []})
    before = project.contents()
    assert "--full" in verify(project, "--repair", status=1)["error"]["hint"]
    assert project.contents() == before


def refuses(project, status=1):
    """Why a repair is refused, which must leave the lake as it is."""
    before = project.contents()
    verdict = verify(project, "--repair", status=status)
    assert project.contents() == before
    return verdict["error"]["message"]


def test_a_repair_is_refused_after_the_settings_have_changed(project, lite, mirror):
    project.pipeline(lite, incremental("t", "at", where="id < 50"))
    assert "where" in refuses(project, status=2)


def test_a_repair_is_refused_until_a_run_has_followed_a_new_column(project, lite, mirror):
    lite.sql("ALTER TABLE t ADD c int DEFAULT 1")
    assert "has been added" in refuses(project)


def test_a_repair_is_refused_if_the_source_is_another_database(project, new_pg):
    Mirror(project, new_pg()).load()
    staging = Mirror(project, new_pg(), rows=2)
    project.pipeline(staging.db, incremental("t", "at"))
    assert "not the table that was loaded" in project.error(status=1)
    assert "not the table that was loaded" in refuses(project)


def test_a_repair_never_stores_a_key_twice(project, source):
    mirror = Mirror(project, source, key="").load(incremental("t", "at", primary_key="id"))
    mirror.add((30, hour(1)))
    assert "id" in refuses(project)


def test_a_repair_leaves_another_pipelines_table_alone(project, lite, mirror):
    other = Project(project.folder.parent / "other")
    other.pipeline(lite, incremental("t", "at"), name="other", target={"bucket": str(project.lake), "prefix": "shop"})
    other.tidegate("run", "other", "--full")
    damage(mirror)
    assert "other" in refuses(project)


def test_a_repair_is_refused_in_a_lake_that_was_copied(project, mirror):
    project.lake = shutil.copytree(project.lake, project.folder / "copy")
    project.write("tidegate.yaml", "lake: copy")
    damage(mirror)
    assert "moved or copied" in refuses(project)


def test_verify_cron_fails_its_session_only_when_a_cursor_table_differs(project, lite):
    mirror = Mirror(project, lite)
    lite.sql("CREATE TABLE small (id int)")
    schedule = {"cron": "0 0 1 1 *", "verify_cron": "0 3 * * *"}
    project.pipeline(lite, incremental("t", "at"), full("small"), schedule=schedule)
    project.tidegate("run", env=at("2026-04-01T00:00"))
    project.tidegate("run", "--due", env=at("2026-04-01T01:00"))

    def session(day, status):
        project.tidegate("run", "--due", env=at(f"2026-04-{day:02}T03:01"), status=status)
        return next(record for record in project.json("sessions", "shop") if record["kind"] == "verify")

    lite.sql("INSERT INTO small VALUES (1)")
    assert session(1, status=0)["status"] == "success"
    damage(mirror)
    assert "t: 1 missing, 1 extra, 1 different" in session(2, status=1)["error"]["message"]
    project.tidegate("verify", "shop", "--repair")
    assert session(3, status=0)["status"] == "success"


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_a_user_who_may_only_read_can_verify_a_plain_table_whose_hint_is_behind(project, shop, bucket, proxy):
    def read_only(request, forward):
        if request.method in ("GET", "HEAD"):
            return forward()
        return Response(403, {}, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")

    hint = "shop/t/metadata/version-hint.text"
    project.pipeline(shop, incremental("t", "id"), target={"format": "parquet"})
    project.run()
    earlier = bucket.get(hint)
    shop.sql("INSERT INTO t VALUES (4, 'd')")
    project.run()
    bucket.put(hint, earlier)
    proxy.hook = read_only
    assert counts(verify(project)) == {}
    assert any(request.status == 403 for request in proxy.requests)
