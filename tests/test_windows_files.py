"""`replication_method: window` over files: which of them a session reads, and which rows it replaces."""

import random
import shutil
import signal
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa
import pytest
from support.faults import FileFault
from support.files import Inbox, jsonl, parquet
from support.project import multiset

BY_DAY = "${session_date}/*.csv"
KEYED = {"primary_key": ["id"]}
EITHER = pytest.mark.parametrize("key", [KEYED, {}], ids=["keyed", "keyless"])


class Drop(Inbox):
    def window(self, target=None, schedule=None, **settings):
        table = {"name": "t", "path": "**/*", "replication_method": "window", "replication_key": "at"} | settings
        more = {name: value for name, value in {"target": target, "schedule": schedule}.items() if value}
        self.project.pipeline({"url": "./in"}, table, **more)

    def session(self, when, files=None, *arguments, **options):
        """A number is that day of March 2026."""
        return self.load(files or {}, "--session", day(when) if isinstance(when, int) else when, *arguments, **options)

    def ids(self):
        return sorted(self.table.arrow()["id"].to_pylist())


@pytest.fixture
def drop(project):
    return Drop(project)


def day(number):
    return f"2026-03-{number:02}"


def row(key, on=None, v="x"):
    """At noon of the day `on`, which is its id unless given."""
    return (key, datetime(2026, 3, on or key, 12), v)


def rows(*days):
    return [row(number) for number in days]


def csv(some, header="id,at,v"):
    return "".join(",".join(map(str, line)) + "\n" for line in [[header], *some])


def daily(*days):
    return {f"{day(number)}/a.csv": csv(rows(number)) for number in days}


def warnings(result):
    return "\n".join(result["warnings"])


@EITHER
def test_late_changed_and_removed_rows_count_within_the_lookback(drop, key):
    drop.window(lookback="2d", **key)
    drop.session(6, {"a.csv": csv(rows(1, 2, 3, 4, 7)), "b.csv": csv(rows(5))})
    drop.check(rows(3, 4, 5))
    assert not drop.session(6)["changed"]
    late = [row(30, 3), row(50, 5)]
    drop.session(7, {"a.csv": csv([row(3, v="new"), row(4, v="new"), row(6)]), "b.csv": None, "c.csv": csv(late)})
    drop.check([row(3), row(4, v="new"), row(50, 5), row(6)])


@pytest.mark.parametrize(("key", "path"), [(KEYED, "**/*"), ({}, BY_DAY)], ids=["keyed", "keyless by day"])
def test_sessions_in_any_order_and_any_number_give_the_files(drop, key, path):
    rng = random.Random(f"{key} {path}")
    drop.window(path=path, lookback="1d", allow_empty=True, **key)
    for _ in range(2):
        held = {on: [row(10 * on + i, on, rng.choice("xy")) for i in range(rng.randint(1, 3))] for on in range(1, 10)}
        held = {on: some * (1 if key else rng.randint(1, 2)) for on, some in held.items()}
        drop.put({f"{day(on)}/a.csv": csv(some) for on, some in held.items()})
        for number in rng.sample([*range(4, 9), 5, 7], 7):
            drop.session(number)
        drop.check([one for on in range(2, 8) for one in held[on]])


def test_a_path_with_the_session_reads_only_the_folders_of_the_window(drop):
    drop.window(path=BY_DAY)
    drop.session(4, daily(*range(2, 10)) | {f"{day(1)}/bad.csv": "id,at,v\n1,2,3,4,5\n"})
    drop.check(rows(3))
    drop.session(8)
    drop.check(rows(3, 4, 5, 6, 7))


def test_an_old_session_keeps_the_late_rows_that_a_later_days_folder_brought(drop):
    drop.window(path=BY_DAY, lookback="3d")
    drop.put(daily(3, 4, 5, 6) | {f"{day(6)}/late.csv": csv([row(40, 4)])})
    for number in (5, 6, 7):
        drop.session(number)
    drop.check([*rows(3, 4, 5, 6), row(40, 4)])
    drop.session(5)
    drop.check([*rows(3, 4, 5, 6), row(40, 4)])


def test_a_schedule_that_skips_the_weekend_reads_its_folders_on_monday(drop):
    drop.window(path=BY_DAY, schedule={"cron": "0 0 * * mon-fri"})
    drop.session(9, daily(*range(5, 10)))
    drop.check(rows(6, 7, 8))


def test_hourly_folders_with_a_date_for_key_add_up_to_the_day(drop):
    drop.window(path="${moment(session_time).format('YYYY-MM-DD/HH')}/*.csv", schedule={"cron": "0 * * * *"})
    for hour in range(4):
        files = {f"{day(5)}/{hour:02}/a.csv": csv([(hour, day(5), "x")])}
        drop.session(f"{day(5)} {hour + 1:02}:00:00", files)
    drop.check([(hour, date(2026, 3, 5), "x") for hour in range(4)])


@pytest.mark.parametrize("is_first", [True, False], ids=["first", "later"])
def test_a_bad_file_fails_the_window_and_the_next_session_covers_it(drop, is_first):
    drop.window(path=BY_DAY)
    drop.put(daily(*range(1, 9)))
    if not is_first:
        drop.session(4)
    error = drop.refuse({f"{day(4)}/b.csv": "id,at,v\n8,x,y,z\n9,x,y\n7,x,y\n"}, "--session", day(5))
    assert "b.csv" in error and "whole or not at all" in error
    assert not drop.table.exists() if is_first else drop.ids() == [3]
    drop.session(7, {f"{day(4)}/b.csv": csv([row(40, 4)])})
    drop.check([*rows(*range(4 if is_first else 3, 7)), row(40, 4)])


def test_sessions_before_the_first_file_leave_no_table_and_lose_nothing(drop):
    drop.window(path=BY_DAY)
    assert "no file matches" in warnings(drop.session(4))
    assert not drop.table.exists()
    drop.session(7, daily(4, 5, 6))
    drop.check(rows(4, 5, 6))


@pytest.mark.parametrize("content", [None, "id,at,v\n", ""], ids=["removed", "header", "no bytes"])
def test_an_empty_window_deletes_only_with_allow_empty(drop, content):
    drop.window(start=day(1))
    drop.session(5, daily(3, 4))
    assert "allow_empty" in warnings(drop.session(5, {f"{day(3)}/a.csv": None, f"{day(4)}/a.csv": content}))
    drop.check(rows(3, 4))
    drop.window(allow_empty=True)
    drop.session(5)
    drop.check(rows(3))


def test_a_reload_with_no_file_left_empties_the_table_with_allow_empty(drop):
    drop.window(allow_empty=True)
    drop.session(5, daily(4))
    drop.session(5, dict.fromkeys(daily(4)), "--full")
    drop.check([])


def test_rows_with_no_time_are_counted_in_a_warning(drop):
    drop.window()
    result = drop.session(5, {"a.csv": csv([row(4), (0, "", "x")]), "b.csv": "id,v\n1,x\n"})
    assert "2 rows with no time" in warnings(result)
    drop.check(rows(4))


@pytest.mark.parametrize(
    ("content", "expected"),
    [("id,at\n1,1772290800\n", "incremental"), ("id,at\n1,soon\n", "incremental"), ("id,att\n1,2026-03-04\n", "att")],
)
def test_a_key_that_is_no_time_is_refused(project, drop, content, expected):
    drop.window()
    drop.put({"a.csv": content})
    assert expected in project.error(status=2)
    assert not drop.table.exists()


def test_one_value_that_is_no_time_does_not_spoil_the_table(project, drop):
    drop.window()
    drop.session(5, daily(4, 5))
    drop.put({"b.csv": csv([(50, "soon", "x")])})
    project.tidegate("run", "shop", "--session", day(6), status=1)
    drop.check(rows(4))
    drop.session(7, {"b.csv": None})
    drop.check(rows(4, 5))


@pytest.mark.parametrize("form", ["offsets.csv", "zoneless.csv", "offsets.jsonl", "nanoseconds.parquet"])
def test_days_on_which_the_clocks_change_have_all_their_hours(drop, form):
    starts = datetime(2025, 10, 25, tzinfo=UTC), datetime(2025, 3, 29, tzinfo=UTC)
    times = [(at + timedelta(hours=i)).astimezone(ZoneInfo("Europe/Berlin")) for at in starts for i in range(72)]
    content = {
        "offsets.csv": csv(enumerate(times), "id,at"),
        "zoneless.csv": csv(enumerate(at.replace(tzinfo=None) for at in times), "id,at"),
        "offsets.jsonl": jsonl(*({"id": i, "at": at.isoformat()} for i, at in enumerate(times))),
        "nanoseconds.parquet": parquet({"id": range(len(times)), "at": pa.array(times, pa.timestamp("ns", "UTC"))}),
    }
    drop.window(schedule={"cron": "0 0 * * *", "timezone": "Europe/Berlin"})
    assert drop.session("2025-10-27", {form: content[form]})["inserted"] == 25
    assert drop.session("2025-03-31")["inserted"] == 23
    assert drop.ids() == [i for i, at in enumerate(times) if at.day in (26, 30)]


@EITHER
def test_columns_come_and_widen(drop, key):
    drop.window(path=BY_DAY, lookback="1d", **key)
    drop.session(5, {f"{day(on)}/a.csv": csv([(on, day(on), on)]) for on in (3, 4)})
    drop.session(6, {f"{day(5)}/a.csv": csv([(*row(5, v=5.5), 7)], "id,at,v,w")})
    drop.check([(3, datetime(2026, 3, 3), 3.0, None), (4, datetime(2026, 3, 4), 4.0, None), (*row(5, v=5.5), 7)])


@EITHER
def test_plain_parquet_shows_the_current_rows(project, drop, key):
    drop.window({"format": "parquet"}, lookback="2d", **key)
    drop.session(5, {"a.csv": csv(rows(2, 3, 4))})
    for _ in range(2):
        drop.session(6, {"a.csv": csv([row(3, v="new"), row(5)])})
    current = [(2, "x"), (3, "new"), (5, "x")]
    assert sorted(project.query("SELECT id, v FROM t")) == current
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    newest = "QUALIFY _tg_seq = max(_tg_seq) OVER (PARTITION BY id) AND _tg_op <> 'delete'"
    sql = f"SELECT id, v FROM read_parquet(?) {newest if key else ''}"
    found = duckdb.connect(config=offline).execute(sql, [f"{drop.table.folder}/data/*.parquet"]).fetchall()
    assert sorted(found) == current


@pytest.mark.parametrize("how", ["--full", "state reset"])
@pytest.mark.parametrize(("path", "first"), [("**/*", 1), (BY_DAY, 4)], ids=["all", "by day"])
def test_a_reload_for_an_old_session_keeps_the_later_days(project, drop, how, path, first):
    drop.window(path=path)
    drop.session(5, daily(*range(1, 10)))
    drop.session(8)
    if how == "state reset":
        project.tidegate("state", "reset", "shop")
    drop.session(6, {f"{day(4)}/a.csv": csv([row(40, 4)])}, *([how] if how == "--full" else []))
    drop.session(9)
    drop.check([row(40, 4), *rows(*(on for on in range(first, 9) if on != 4))])


def test_a_session_killed_at_any_point_is_covered_by_the_next(project, drop):
    drop.window(lookback="1d")
    drop.session(5, daily(*range(1, 9)))
    drop.put({f"{day(4)}/a.csv": csv([row(40, 4)])})
    saved = shutil.copytree(project.lake, project.folder / "saved")
    counter = FileFault(project)
    drop.session(6, env=counter.env)
    for point in random.Random(1).sample(range(1, len(counter.calls()) - 2), 4):
        shutil.rmtree(project.lake)
        shutil.copytree(saved, project.lake)
        fault = FileFault(project, "kill", point)
        project.tidegate("run", "shop", "--session", day(6), env=fault.env, status=-signal.SIGKILL)
        assert multiset(drop.ids()) in (multiset([3, 4]), multiset([3, 40, 5])), point
        drop.session(8)
        drop.check([row(40, 4), *rows(3, 5, 6, 7)])
