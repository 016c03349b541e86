"""${session_time}, its family and moment() chains in pipelines and models, and the session that `run` is for."""

from datetime import UTC, date, datetime, timedelta

import pytest
from support.files import Inbox
from support.models import READ, Model, csv
from support.project import full, incremental

SUFFIXES = ("time", "date", "date_compact", "local_time", "tz_offset", "unixtime")


@pytest.fixture
def model(project):
    return Model(project)


def daily(zone, cron="0 0 * * *"):
    return {"cron": cron, "time_zone": zone}


def evaluate(model, expressions, *arguments, **keys):
    """What each ${expression} is in a model's SQL."""
    columns = ", ".join(f"'${{{expression}}}' AS c{i}" for i, expression in enumerate(expressions))
    model.define(f"SELECT {columns}", incremental=False, **keys)
    model.run(*arguments)
    (row,) = model.table.rows()
    return dict(zip(expressions, row, strict=False))


def check_values(model, expected, session, **keys):
    assert evaluate(model, expected, "--session", session, **keys) == expected


def family(prefix, *values):
    return {f"{prefix}session_{suffix}": value for suffix, value in zip(SUFFIXES, values, strict=True)}


def forms(prefix, text):
    time = datetime.fromisoformat(text)
    written = (time.strftime(form) for form in ("%Y-%m-%d", "%Y%m%d", "%Y-%m-%d %H:%M:%S", "%z"))
    return family(prefix, text, *written, str(int(time.timestamp())))


def test_the_values_are_digdags(model):
    own = family(
        "", "2026-03-01T00:00:00+09:00", "2026-03-01", "20260301", "2026-03-01 00:00:00", "+0900", "1772290800"
    )
    neighbours = forms("last_", "2026-02-28T00:00:00+09:00") | forms("next_", "2026-03-02T00:00:00+09:00")
    none = family("last_executed_", "", "", "", "", "+0900", "")
    check_values(model, own | neighbours | none, "2026-03-01", refresh=daily("Asia/Tokyo"))


@pytest.mark.parametrize(
    ("cron", "times"),
    [
        ("0 0 * * *", ("2025-03-29T00:00:00+01:00", "2025-03-30T00:00:00+01:00", "2025-03-31T00:00:00+02:00")),
        ("30 2 * * *", ("2025-03-29T02:30:00+01:00", "2025-03-30T03:00:00+02:00", "2025-03-31T02:30:00+02:00")),
        ("0 * * * *", ("2025-10-26T02:00:00+02:00", "2025-10-26T02:00:00+01:00", "2025-10-26T03:00:00+01:00")),
    ],
)
def test_neighbours_across_a_change_of_the_clocks(model, cron, times):
    expected = forms("last_", times[0]) | forms("", times[1]) | forms("next_", times[2])
    check_values(model, expected, times[1], refresh=daily("Europe/Berlin", cron))


@pytest.mark.parametrize(
    ("zone", "given", "expected"),
    [
        ("UTC", "2026-03-01", "2026-03-01T00:00:00+00:00"),
        ("Asia/Kolkata", "2026-03-01 06:30:00", "2026-03-01T06:30:00+05:30"),
        ("America/St_Johns", "2026-03-01T00:00:00Z", "2026-02-28T20:30:00-03:30"),
    ],
)
def test_a_session_by_hand_is_in_the_projects_zone(project, model, zone, given, expected):
    project.write("tidegate.yaml", f"timezone: {zone}")
    check_values(model, forms("", expected), given)


def test_with_no_session_named_it_is_the_last_that_has_come_due(model):
    before = datetime.now(UTC)
    found = evaluate(model, ["session_time"], refresh=daily("UTC", "0 * * * *"))["session_time"]
    assert found.endswith(":00:00+00:00")
    assert before - timedelta(hours=1) < datetime.fromisoformat(found) <= datetime.now(UTC)


def test_a_session_that_is_no_time_is_refused(model):
    model.define("SELECT '${session_date}'")
    assert "2026-02-30" in model.fail("--session", "2026-02-30", status=2)


def test_last_executed_is_the_last_earlier_session_that_started_even_if_it_failed(model):
    model.define(
        "SELECT if('${session_date}' = '2026-03-04', error('no'), '${last_executed_session_date:-none}') AS last",
        incremental=False,
    )
    model.run("--session", "2026-03-02")
    model.check("none")
    model.fail("--session", "2026-03-04")
    for session, expected in [("2026-03-08", "2026-03-04"), ("2026-03-08", "2026-03-04"), ("2026-03-03", "2026-03-02")]:
        model.run("--session", session)
        model.check(expected)


def test_moment_chains(model):
    chains = {
        "subtract(2, 'days').format('YYYY-MM-DD')": "2024-03-29",
        'add(-1, "day").format("YYYYMMDD")': "20240330",
        "add(1, 'days').format()": "2024-04-01T00:00:00+02:00",
        "add(24, 'h').format()": "2024-04-01T01:00:00+02:00",
        "add(1500).format('HHmmss.SSS')": "000001.500",
        "subtract(1, 'months').format('YYYY-MM-DD')": "2024-02-29",
        "subtract(1, 'M').daysInMonth()": "29",
        "startOf('month').format('YYYY-MM-DD HH:mm:ss Z')": "2024-03-01 00:00:00 +01:00",
        "endOf('day').toISOString()": "2024-03-31T21:59:59.999Z",
        "startOf('week').format('ddd D MMM')": "Sun 31 Mar",
        "startOf('isoWeek').format('dddd [the] D')": "Monday the 25",
        "utc().format()": "2024-03-30T23:00:00Z",
        "tz('Asia/Tokyo').format('h A ZZ')": "8 AM +0900",
        "unix()": "1711839600",
        "valueOf()": "1711839600000",
        "month()": "2",
    }
    expected = {f"moment(session_time).{chain}": value for chain, value in chains.items()} | {
        "moment(session_date).format()": "2024-03-31T00:00:00+01:00",
        "moment(next_session_date_compact).format()": "2024-04-01T00:00:00+02:00",
        "moment.unix(last_session_unixtime).format()": "2024-03-30T00:00:00+01:00",
        "moment.utc(session_date).unix()": "1711843200",
    }
    check_values(model, expected, "2024-03-31", refresh=daily("Europe/Berlin"))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("session_unixtime - 3600", "JavaScript"),
        ("session_date.replace('-', '')", "JavaScript"),
        ("new Date(session_time)", "JavaScript"),
        ("moment(session_time).fromNow()", "fromNow"),
        ("moment(session_time).add(1, 'dayz').unix()", "unit"),
        ("moment(session_time).format('Do')", "Do"),
        ("moment(session_time).add(1, 'days')", "not text"),
        ("session_dat", "session_date"),
    ],
)
def test_what_is_not_understood_is_a_clear_error(project, lite, model, expression, expected):
    project.pipeline(lite, full("t", where=f"v = '${{{expression}}}'"))
    error = project.error(status=2)
    assert expected in error and "pipelines/shop.yaml:" in error
    (project.folder / "pipelines/shop.yaml").unlink()
    model.define(f"SELECT '${{{expression}}}'")
    assert expected in model.fail()
    assert not model.table.exists()


def test_the_environment_cannot_set_a_sessions_value(project, model):
    project.write(".env", "session_date=from the file")
    project.env = {"session_time": "from outside"}
    check_values(model, {"session_date": "2026-03-01", "session_time": "2026-03-01T00:00:00+00:00"}, "2026-03-01")


@pytest.mark.parametrize(
    "keys",
    [{"target": {"prefix": "${session_date}"}}, {"schedule": {"cron": "0 0 * * *", "start": "${session_date}"}}],
    ids=["lake", "schedule"],
)
def test_a_session_cannot_say_where_a_lake_is_or_when_it_runs(project, lite, keys):
    project.pipeline(lite, "t", **keys)
    assert "reserved" in project.error(status=2)


def test_the_where_of_a_full_table_follows_the_session_and_that_of_an_incremental_one_cannot(project, lite):
    lite.sql("CREATE TABLE t (id int PRIMARY KEY, day text); INSERT INTO t VALUES (1, '20260301'), (2, '20260302')")
    where = "day = '${moment(session_time).subtract(1, 'days').format('YYYYMMDD')}'"
    project.pipeline(lite, full("t", where=where))
    for key in (1, 2):
        project.run("--session", f"2026-03-0{key + 1}")
        project.table().check([(key, f"2026030{key}")])
    project.pipeline(lite, incremental("t", "id", where=where))
    project.run("--session", "2026-03-02", "--full")
    assert "`where`" in project.error("run", "shop", "--session", "2026-03-03", status=2)
    project.table().check([(1, "20260301")])


def test_incremental_files_under_a_path_with_the_session_add_up(project):
    inbox = Inbox(project)
    inbox.configure(path="${session_date}/*.csv")
    inbox.put({f"2026-03-0{day}/a.csv": csv(day) for day in (1, 2, 3)})
    for day in (1, 2, 1):
        project.run("--session", f"2026-03-0{day}")
    inbox.check([(1,), (2,)])


@pytest.mark.parametrize(
    ("keys", "days"),
    [
        ({}, (1, 2, 3, 2)),
        ({"unique_key": ["day"]}, (1, 2, 3)),
        ({"incremental_strategy": "partition_overwrite", "partition_by": "day"}, (1, 2, 3)),
    ],
    ids=["append", "merge", "partition_overwrite"],
)
def test_an_incremental_model_keeps_its_rows_from_session_to_session(model, keys, days):
    model.define("SELECT DATE '${session_date}' AS day, ${moment(session_time).date()} AS n", output=keys)
    for day in (1, 2, 3, 2):
        assert not model.run("--session", f"2026-03-0{day}")["warnings"]
    model.check(*((date(2026, 3, day), day) for day in days))


@pytest.mark.parametrize(
    "glob",
    [
        "in/${session_date}/*.csv",
        {"path": "in/*/*.csv", "start": "in/${session_date}", "end": "in/${next_session_date}"},
    ],
    ids=["path", "start and end"],
)
def test_a_model_keeps_the_partitions_that_earlier_sessions_found(model, glob):
    model.over_files(READ, glob)
    model.put({f"in/2026-03-0{day}/a.csv": csv(day) for day in (1, 2, 3)})
    for day in (1, 2):
        model.run("--session", f"2026-03-0{day}")
    model.check(1, 2)


def test_one_session_reaches_a_pipeline_and_the_models_that_read_it(project, lite, model):
    lite.sql("CREATE TABLE t (id int, day text); INSERT INTO t VALUES (1, '2026-03-01'), (2, '2026-03-02')")
    project.pipeline(lite, full("t", where="day = '${session_date}'"))
    Model(project, "upstream").write("SELECT id, '${next_session_date}' AS next FROM shop.t", "sql")
    model.write("SELECT *, ${session_date_compact} AS own FROM upstream", "sql")
    project.tidegate("run", "--session", "2026-03-01")
    model.check((1, "2026-03-02", 20260301))
    project.tidegate("run", "--session", "2026-03-02")
    model.check((2, "2026-03-03", 20260302))
