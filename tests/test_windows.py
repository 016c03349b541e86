"""`replication_method: window` over a database: which rows a session reads, and which it replaces."""

import random
import shutil
import signal
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import pytest
from support.databases import numbers
from support.faults import FileFault
from support.mysql import Mysql, MysqlServer
from support.project import multiset

BERLIN = ZoneInfo("Europe/Berlin")
IN_BERLIN = {"cron": "0 0 * * *", "timezone": "Europe/Berlin"}
PLAIN = {"format": "parquet"}


def window(name="t", **more):
    return {"name": name, "replication_method": "window", "replication_key": "at", **more}


def march(day, hour=12):
    return datetime(2026, 3, day, hour)


def session(project, when, *arguments, **options):
    """A number is that day of March 2026."""
    return project.run("--session", f"2026-03-{when:02}" if isinstance(when, int) else when, *arguments, **options)["t"]


def warnings(result):
    return "\n".join(result["warnings"])


def ids(table):
    return sorted(table.arrow()["id"].to_pylist())


class Events:
    """A table `t` in any database. It starts with one row at noon of some days, whose id is that day."""

    def __init__(self, project, db, days=range(1, 10), key="PRIMARY KEY", kind="timestamp"):
        self.project = project
        self.db = db
        self.table = project.table()
        db.sql(f"CREATE TABLE t (id int {key}, at {kind}, v text)")
        self.add(*((day, march(day)) for day in days))

    def add(self, *rows):
        for key, at in rows:
            self.db.sql("INSERT INTO t (id, at, v) VALUES (%s, %s, 'x')", key, at and str(at))

    def between(self, first, end):
        """The source's rows from one day of March until another."""
        rows = [(key, at and datetime.fromisoformat(str(at)), *rest) for key, at, *rest in self.db.rows("t")]
        return [row for row in rows if row[1] and march(first, 0) <= row[1] < march(end, 0)]

    def check(self, first, end):
        self.table.check(self.between(first, end))


def folded(rows, has_key):
    """The current rows of a history, whose last columns are _tg_op, _tg_seq and the time of loading."""
    if has_key:
        newest = {row[0]: row for row in sorted(rows, key=lambda row: row[-2])}
        return multiset(row[:-3] for row in newest.values() if row[-3] != "delete")
    copies = Counter()
    for row in rows:
        copies[row[:-3]] += -1 if row[-3] == "delete" else 1
    assert min(copies.values(), default=0) >= 0
    return +copies


def globbed(table):
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    sql = 'SELECT id, "at", v, _tg_op, _tg_seq, 0 FROM read_parquet(?, union_by_name = true)'
    return duckdb.connect(config=offline).execute(sql, [f"{table.folder}/data/*.parquet"]).fetchall()


def test_a_session_reads_the_day_before_it_and_again_changes_nothing(project, db):
    events = Events(project, db)
    events.add((40, march(4, 0)), (41, march(4, 0) - timedelta(microseconds=1)))
    events.add((50, march(5, 0)), (51, march(5, 0) - timedelta(microseconds=1)))
    project.pipeline(db, window())
    assert session(project, 5)["reading"] == "at from 2026-03-04T00:00:00+00:00 until 2026-03-05T00:00:00+00:00"
    assert ids(events.table) == [4, 40, 51]
    assert not session(project, 5)["changed"]
    assert len(events.table.snapshots()) == 1
    session(project, 6)
    events.check(4, 6)


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["keyed", "keyless"])
def test_the_lookback_brings_late_rows_changes_and_deletes_and_backfill_the_rest(project, db, key):
    events = Events(project, db, key=key)
    project.pipeline(db, window(lookback="2d", start="2026-03-01"))
    session(project, 7)
    outside = events.between(1, 5)
    events.add((20, march(2)), (60, march(6)))
    db.sql("UPDATE t SET v = 'new' WHERE id IN (3, 5); DELETE FROM t WHERE id IN (4, 6)")
    session(project, 8)
    events.table.check(outside + events.between(5, 8))
    project.tidegate("backfill", "shop", "--from", "2026-03-05", "--to", "2026-03-05")
    events.check(1, 8)


def test_equal_rows_with_no_key_keep_their_number(project, db):
    events = Events(project, db, [4, 4, 4, 5, 5], key="")
    project.pipeline(db, window(lookback="1d"))
    session(project, 6)
    db.sql("DELETE FROM t")
    events.add(*((day, march(day)) for day in (4, 4, 5, 5, 5)))
    for _ in range(2):
        session(project, 6)
        events.check(4, 6)


def test_a_row_whose_time_has_moved_is_there_once(project, lite):
    events = Events(project, lite)
    project.pipeline(lite, window(start="2026-03-01"))
    session(project, 5)
    lite.sql("UPDATE t SET at = '2026-03-05 01:00:00' WHERE id = 1")
    session(project, 6)
    events.check(1, 6)


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["keyed", "keyless"])
def test_sessions_in_any_order_and_any_number_give_the_source(project, lite, key):
    rng = random.Random(key)
    events = Events(project, lite, [], key)
    back = rng.randint(1, 2)
    layout = {"partition_by": ["day(at)"]} if key else {"deletes": "rewrite"}
    project.pipeline(lite, window(lookback=f"{back}d", allow_empty=True, **layout))
    for round_ in range(2):
        lite.sql(f"DELETE FROM t WHERE id % 3 = {rng.randrange(3)}; UPDATE t SET v = v || 'y' WHERE id % 4 = 0")
        for number in range(100 * round_, 100 * round_ + 20):
            row = (number, march(rng.randint(1, 11), rng.choice([0, 12, 23])))
            events.add(*[row] * (1 if key else rng.randint(1, 2)))
        days = [*range(5, 11), *rng.sample(range(5, 11), 2)]
        for day in rng.sample(days, len(days)):
            session(project, day)
        events.check(4 - back, 10)


@pytest.mark.parametrize("is_first", [True, False], ids=["first", "later"])
def test_failed_and_missed_sessions_are_covered_by_the_next(project, lite, is_first):
    events = Events(project, lite)
    project.pipeline(lite, window(lookback="1d"))
    if not is_first:
        session(project, 4)
    lite.sql("ALTER TABLE t RENAME TO away")
    for day in ("2026-03-05", "2026-03-06"):
        project.tidegate("run", "shop", "--session", day, status=2)
    lite.sql("ALTER TABLE away RENAME TO t")
    assert not session(project, 9)["warnings"]
    events.check(3 if is_first else 2, 9)


def test_a_table_whose_first_session_failed_catches_up_beside_one_that_did_not(project, lite):
    events = Events(project, lite)
    lite.sql("CREATE TABLE other AS SELECT * FROM t; UPDATE t SET at = 'soon' WHERE id = 4")
    project.pipeline(lite, "other", window())
    project.tidegate("run", "shop", "--session", "2026-03-05", status=1)
    lite.sql("UPDATE t SET at = '2026-03-04 12:00:00' WHERE id = 4")
    session(project, 7)
    events.check(4, 7)


def test_a_session_run_before_its_time_covers_only_what_has_happened(project, lite):
    events = Events(project, lite, [])
    now = datetime.now(UTC).replace(tzinfo=None)
    events.add((1, now - timedelta(days=1)))
    project.pipeline(lite, window(start=str(now.date() - timedelta(days=2))))
    session(project, str(now.date() + timedelta(days=3)))
    events.add((2, now + timedelta(hours=1)))
    session(project, str(now.date() + timedelta(days=4)))
    assert ids(events.table) == [1, 2]


def test_a_gap_is_named_until_backfill_fills_it(project, lite):
    events = Events(project, lite)
    project.pipeline(lite, window())
    session(project, 8)
    gap = "from 2026-03-03T00:00:00Z until 2026-03-07T00:00:00Z"
    assert gap in warnings(session(project, 3))
    assert gap in project.tidegate("status", "shop").stdout
    project.tidegate("backfill", "shop", "--from", "2026-03-04", "--to", "2026-03-07")
    events.check(2, 8)
    assert "backfill" not in project.tidegate("status", "shop").stdout


def test_the_command_that_a_gap_names_fills_it_for_a_table_that_was_added_later(project, lite):
    events = Events(project, lite)
    days = ("--from", "2026-03-03", "--to", "2026-03-06")
    project.pipeline(lite, window(rename="older"))
    project.tidegate("backfill", "shop", *days)
    project.pipeline(lite, window(rename="older"), window())
    session(project, 7)
    note = warnings(session(project, 3))
    project.tidegate("backfill", "shop", *days, *(["--rerun"] if "--rerun" in note else []))
    events.check(2, 7)


def test_an_empty_window_deletes_only_with_allow_empty(project, db):
    events = Events(project, db, [3, 4])
    project.pipeline(db, window(lookback="1d"))
    session(project, 5)
    stored = events.between(3, 5)
    db.sql("DELETE FROM t")
    assert "allow_empty" in warnings(session(project, 6))
    events.table.check(stored)
    assert project.bookmark() == "2026-03-05T00:00:00+00:00"
    project.pipeline(db, window(lookback="1d", allow_empty=True))
    assert session(project, 7)["deleted"] == 1
    events.table.check(stored[:1])


def test_a_day_that_never_had_rows_is_no_cause_for_warning(project, lite):
    events = Events(project, lite, [5])
    project.pipeline(lite, window())
    assert [session(project, day)["warnings"] for day in (4, 5, 6, 7)] == [[]] * 4
    assert project.bookmark() == "2026-03-07T00:00:00+00:00"
    events.check(5, 6)


def test_rows_with_no_time_are_left_out_with_a_warning(project, db):
    events = Events(project, db)
    events.add((0, None))
    project.pipeline(db, window())
    assert "no time" in warnings(session(project, 5))
    assert "no time" in warnings(session(project, 5, "--full"))
    events.check(1, 5)
    project.pipeline(db, window(where="at IS NOT NULL AND id = 2 OR id = 8"))
    assert not session(project, 5, "--full")["warnings"]
    events.check(2, 3)


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["keyed", "keyless"])
@pytest.mark.parametrize("target", [{}, PLAIN], ids=["iceberg", "parquet"])
def test_the_current_rows_of_an_appending_table_are_the_sources(project, lite, key, target):
    events = Events(project, lite, key=key)
    project.pipeline(lite, window(lookback="3d", write_mode="append"), target=target)
    history, newest = Counter(), 0
    for day, change in [
        (5, ""),
        (5, ""),
        (6, "UPDATE t SET v = 'new' WHERE id = 3; DELETE FROM t WHERE id = 4"),
        (5, ""),
        (7, "INSERT INTO t VALUES (4, '2026-03-04 12:00:00', 'x')"),
    ]:
        lite.sql(change)
        result = session(project, day)
        assert result["changed"] == bool(change or not history)
        newest = max(newest, day)
        wanted = multiset(events.between(1, newest))
        for reader, rows in events.table.readings().items():
            assert folded(rows, key) == wanted, reader
        if target:
            assert folded(globbed(events.table), key) == wanted
        assert sorted(project.query("SELECT id, v FROM t")) == sorted((row[0], row[2]) for row in wanted.elements())
        before, history = history, multiset(events.table.rows())
        assert not key or not before - history, "versions have gone from the history"


def test_a_date_is_read_for_every_day_that_the_window_touches(project, db):
    db.sql("CREATE TABLE t (id int, at date)")
    db.sql("INSERT INTO t VALUES (3, '2026-03-03'), (4, '2026-03-04'), (5, '2026-03-05'), (6, '2026-03-06')")
    project.pipeline(db, window(), schedule={"cron": "0 * * * *", "timezone": "Asia/Tokyo"})
    session(project, "2026-03-05 00:00:00")
    project.table().check([(4, date(2026, 3, 4))])
    for hour in (1, 2):
        session(project, f"2026-03-05 0{hour}:00:00")
    project.table().check([(4, date(2026, 3, 4)), (5, date(2026, 3, 5))])


def hours_from(start, count):
    return [(i, start + timedelta(hours=i)) for i in range(count)]


@pytest.mark.parametrize("zoned", ["timestamptz", "by the server", "by the table"])
@pytest.mark.parametrize(("day", "hours"), [(date(2025, 3, 30), 23), (date(2025, 10, 26), 25)], ids=str)
def test_a_day_on_which_the_clocks_change_has_all_its_hours(project, pg, zoned, day, hours):
    rows = hours_from(datetime(day.year, day.month, day.day, tzinfo=UTC) - timedelta(days=2), 120)
    rows = [(i, at.astimezone(BERLIN)) for i, at in rows]
    kind = "timestamptz" if zoned == "timestamptz" else "timestamp"
    Events(project, pg, [], kind=kind).add(*rows)
    if zoned == "by the server":
        pg.sql(f"ALTER DATABASE {pg.name} SET timezone = 'Europe/Berlin'")
    zone = {"timezone": "Europe/Berlin"} if zoned == "by the table" else {}
    project.pipeline(pg, window(**zone), schedule=IN_BERLIN)
    assert session(project, str(day + timedelta(days=1)))["inserted"] == hours
    assert ids(project.table()) == [i for i, at in rows if at.date() == day]
    project.pipeline(pg, window(lookback="1d", **zone), schedule=IN_BERLIN)
    assert f"from {day}T00:00:00" in session(project, str(day + timedelta(days=2)))["reading"]
    assert ids(project.table()) == [i for i, at in rows if 0 <= (at.date() - day).days <= 1]


def test_zoneless_times_of_the_repeated_hour_are_neither_lost_nor_doubled(project, lite):
    start = datetime(2025, 10, 25, 23, 10, tzinfo=UTC)
    rows = [(i, (start + timedelta(minutes=30 * i)).astimezone(BERLIN).replace(tzinfo=None)) for i in range(8)]
    Events(project, lite, [], key="").add(*rows)
    project.pipeline(lite, window(timezone="Europe/Berlin"), schedule=IN_BERLIN | {"cron": "*/30 * * * *"})
    for step in range(8):
        session(project, (start + timedelta(minutes=20 + 30 * step)).isoformat())
    assert ids(project.table()) == list(range(8))


@pytest.mark.parametrize("kind", ["datetime(6)", "timestamp(6) NULL", "date"])
def test_mysql_keys(project, my, kind):
    def lake_value(at):
        return at.replace(tzinfo=UTC) if kind.startswith("timestamp") else at

    def check(*days):
        project.table().check([(key, lake_value(at), v) for key, at, v in my.rows() if key // 10 in days])

    events = Events(project, my, [], kind=kind)
    my.sql("SET sql_mode = ''")
    events.add((0, None), (1, "0000-00-00"), *((10 * day, march(day, 0)) for day in range(1, 8)))
    events.add((41, "2026-03-04 23:59:59.999999" if kind != "date" else "2026-03-04"))
    project.pipeline(my, window(lookback="1d"))
    assert "no time" in warnings(session(project, 5))
    check(3, 4)
    my.sql("DELETE FROM t WHERE id = 40; UPDATE t SET v = 'new' WHERE id = 41")
    session(project, 6)
    check(3, 4, 5)
    session(project, 6, "--full")
    check(1, 2, 3, 4, 5)


def test_mysql_on_its_systems_zone_reads_a_datetime_with_the_offset_of_that_time(project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        server = MysqlServer("mariadb")
    with server:
        my = Mysql(server, "shop")
        events = Events(project, my, [], kind="datetime")
        project.pipeline(my, window(), schedule=IN_BERLIN)
        for month in (7, 1):  # One of them has another offset than today has.
            day = datetime(2025, month, 10)
            events.add(*((100 * month + i, at) for i, at in hours_from(day - timedelta(minutes=90), 28)))
            session(project, str(day.date() + timedelta(days=1)))
        events.table.check([row for row in my.rows() if row[1].day == 10])


@pytest.mark.parametrize("kind", ["bigint", "text"])
def test_a_key_that_is_no_time_is_refused(project, db, kind):
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY, at {kind}); INSERT INTO t VALUES (1, '1772290800')")
    project.pipeline(db, window())
    error = project.error(status=2)
    assert "pipelines/shop.yaml:" in error and "replication_method: incremental" in error
    assert not project.table().exists()


def test_advice_to_give_a_text_key_a_type_is_given_only_where_it_works(project, db):
    events = Events(project, db, kind="text")
    project.pipeline(db, window())
    if "give it a `type`" in project.error(status=2):
        project.pipeline(db, window(columns={"at": {"type": "timestamp"}}))
        session(project, 5)
        events.check(4, 5)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"name": "t", "replication_method": "window"}, "no replication_key"),
        (window(lookback=5), "length of time"),
        (window(start="soon"), "not a date or a time"),
        (window(where="at < '${session_date}'"), "cannot depend"),
        (window(replication_method="incremental", allow_empty=True), "replication_method: window"),
    ],
)
def test_settings_that_cannot_be_meant_are_refused(project, lite, table, expected):
    project.pipeline(lite, table)
    assert expected in project.error(status=2)


@pytest.mark.parametrize("how", ["--full", "state reset"])
@pytest.mark.parametrize(("start", "first"), [({}, 1), ({"start": "2026-03-03"}, 3)], ids=["all", "start"])
def test_a_reload_for_an_old_session_keeps_the_later_days(project, lite, how, start, first):
    events = Events(project, lite)
    project.pipeline(lite, window(**start))
    session(project, 5)
    session(project, 8)
    lite.sql("UPDATE t SET v = 'new'; DELETE FROM t WHERE id = 6")
    if how == "state reset":
        project.tidegate("state", "reset", "shop")
    session(project, 5, *([how] if how == "--full" else []))
    events.check(first, 8)
    assert not session(project, 9)["warnings"]
    events.check(first, 9)


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["keyed", "keyless"])
def test_columns_come_widen_and_go(project, pg, key):
    events = Events(project, pg, key=key)
    project.pipeline(pg, window(lookback="1d"))
    session(project, 5)
    pg.sql("ALTER TABLE t ADD w int DEFAULT 7, ALTER id TYPE bigint")
    assert "run --full" in warnings(session(project, 6))
    events.table.check([(3, march(3), "x", None), *events.between(4, 6)])
    pg.sql("ALTER TABLE t DROP v")
    session(project, 7)
    assert ids(events.table) == [3, 4, 5, 6]
    session(project, 7, "--full")
    events.check(1, 7)


def test_a_key_of_another_type_stops_the_table_or_reloads_all_of_it(project, pg):
    events = Events(project, pg)
    project.pipeline(pg, window(start="2026-03-02"))
    session(project, 5)
    stored = events.between(2, 5)
    pg.sql("ALTER TABLE t ALTER at TYPE date")
    assert "--full" in project.error("run", "shop", "--session", "2026-03-06", status=1)
    events.table.check(stored)
    project.pipeline(pg, window(on_schema_change="reload"))
    session(project, 4)
    events.table.check([row for row in pg.rows("t") if row[0] < 5])


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["keyed", "keyless"])
def test_a_table_large_enough_for_several_threads(project, pg, key):
    pg.sql(f"CREATE TABLE t (id int {key}, at timestamp, v text) WITH (fillfactor = 10)")
    noon = "timestamp '2026-03-03 12:00:00' + i % 4 * interval '1 day'"
    pg.sql(f"INSERT INTO t SELECT i, {noon}, repeat('x', 300) FROM {numbers(20_000)}; ANALYZE t")
    project.pipeline(pg, window(lookback="1d"))
    session(project, 5, "--threads", "4")
    pg.sql("DELETE FROM t WHERE id % 20 = 1; UPDATE t SET v = 'new' WHERE id % 20 = 5")
    session(project, 6, "--threads", "4")
    project.table().check(pg.sql("SELECT * FROM t WHERE at < '2026-03-06'"))


@pytest.mark.parametrize("is_first", [True, False], ids=["first", "later"])
def test_a_session_killed_at_any_point_is_covered_by_the_next(project, lite, is_first):
    events = Events(project, lite, key="")
    project.pipeline(lite, window(lookback="1d"))
    project.lake.mkdir()
    if not is_first:
        session(project, 5)
    before = events.between(3, 5) if not is_first else None
    lite.sql("UPDATE t SET v = 'new' WHERE id = 4")
    first = 4 if is_first else 3
    saved = shutil.copytree(project.lake, project.folder / "saved")
    counter = FileFault(project)
    session(project, 6, env=counter.env)
    calls = counter.calls()
    # Until a first session is on record, nothing can know that it was meant to run.
    begun = next(number for number, call in enumerate(calls, 1) if "/shop/t/" in call) if is_first else 1
    for point in random.Random(1).sample(range(begun, len(calls) - 2), 5):
        shutil.rmtree(project.lake)
        shutil.copytree(saved, project.lake)
        fault = FileFault(project, "kill", point)
        project.tidegate("run", "shop", "--session", "2026-03-06", env=fault.env, status=-signal.SIGKILL)
        if events.table.exists():
            assert multiset(events.table.rows()) in (multiset(before or []), multiset(events.between(first, 6))), point
        session(project, 8)
        events.check(first, 8)
