"""Running past sessions with `backfill`."""

import json

import pytest
from support.schedules import GATE, Flow, at, put, running

DAILY = {"daily>": "07:00:00"}
DAY = "echo ${moment(session_time).format('D')} >> marks"
RANGE = ("--from", "2026-04-01", "--to", "2026-04-04")


@pytest.fixture
def flow(project):
    """Marks the day of the month, and fails on a day that has a file."""
    project.env = at("2026-04-10T06:00")
    return Flow(project).schedule(DAILY, DAY + "; test ! -e ${session_date}")


def backfill(flow, *arguments, **options):
    """Gives the days that it has run."""
    before = len(flow.marks())
    flow.project.tidegate("backfill", flow.name, *arguments, **options)
    return [int(day) for day in flow.marks()[before:]]


def test_both_ends_are_included_and_progress_is_shown(flow, project):
    progress = project.tidegate("backfill", "flow", *RANGE).stderr
    assert flow.marks() == ["1", "2", "3", "4"] and flow.statuses() == ["success"] * 4
    assert all(f"backfill {n} of 4" in progress for n in range(1, 5))
    assert backfill(flow, *RANGE) == []


def test_it_ends_with_the_last_session_that_has_come_due(flow):
    assert backfill(flow, "--from", "2026-04-08") == [8, 9]
    assert backfill(flow, "--from", "2026-04-07", "--to", "2026-05-01") == [7]


def test_it_stops_at_a_failure_and_goes_on_from_there(flow, project):
    flow.run(session="2026-04-02")
    flow.touch("2026-04-03")
    report = project.json("backfill", "flow", *RANGE, status=1)
    assert flow.marks() == ["2", "1", "3"]
    assert report["complete_before"] == 1
    assert report["left"] == ["2026-04-03T00:00:00+00:00", "2026-04-04T00:00:00+00:00"]
    flow.remove("2026-04-03")
    assert backfill(flow, *RANGE) == [3, 4]


def test_a_rerun_goes_on_where_it_stopped_and_the_next_starts_anew(flow):
    backfill(flow, *RANGE)
    flow.touch("2026-04-03")
    assert backfill(flow, *RANGE, "--rerun", status=1) == [1, 2, 3]
    flow.remove("2026-04-03")
    assert backfill(flow, *RANGE, "--rerun") == [3, 4]
    assert backfill(flow, *RANGE, "--rerun") == [1, 2, 3, 4]


def test_a_rerun_starts_a_session_that_had_failed_before_at_its_first_step(flow):
    flow.write({"schedule": DAILY, "+a": {"sh>": DAY}, "+b": {"sh>": "test ! -e ${session_date}"}}).touch("2026-04-02")
    assert backfill(flow, *RANGE, status=1) == [1, 2]
    flow.remove("2026-04-02")
    assert backfill(flow, *RANGE, "--rerun") == [1, 2, 3, 4]


def test_one_that_is_killed_goes_on_with_the_session_that_it_was_in(flow, project):
    flow.schedule(DAILY, f"{DAY}; [ ${{session_date}} != 2026-04-03 ] || {GATE}").touch("closed")
    with running(project, "backfill", "flow", *RANGE) as killed:
        killed.wait_until(lambda: "3" in flow.marks())
    flow.remove("closed")
    assert backfill(flow, *RANGE) == [3, 4]


def test_two_at_once_run_each_session_once(flow, project):
    with running(project, "backfill", "flow", *RANGE) as one, running(project, "backfill", "flow", *RANGE) as other:
        one.ends()
        other.ends()
    assert flow.marks() == ["1", "2", "3", "4"]


def test_the_schedule_gets_its_turn_between_the_sessions(flow, project):
    """Each past session is slow until the schedule has run one."""
    past = "echo past >> marks; grep -q present marks || sleep 0.3"
    present = "grep -q past marks && echo present >> marks; true"
    flow.schedule({"seconds_interval>": 1}, f"if [ ${{session_date}} = 2026-04-01 ]; then {past}; else {present}; fi")
    with running(project, "serve") as daemon:
        daemon.wait_for("SUCCESS")
        with running(project, "backfill", "flow", "--from", "2026-04-01", "--to", "2026-04-01T00:00:39") as slow:
            slow.wait_until(lambda: "present" in flow.marks() or flow.marks().count("past") == 40)
    assert "present" in flow.marks()[:39]


def test_a_dry_run_lists_what_is_left_and_writes_nothing(flow, project):
    flow.run(session="2026-04-02")
    before = project.contents()
    days = [f"2026-04-0{day}T00:00:00+00:00" for day in range(1, 5)]
    dry = ("backfill", "flow", *RANGE, "--dry-run")
    assert project.tidegate(*dry).stdout.split() == [days[0], *days[2:]]
    assert project.json(*dry, "--rerun")["left"] == days
    assert project.contents() == before and flow.marks() == ["2"]


@pytest.mark.parametrize(("day", "hours"), [("2025-03-30", 23), ("2025-10-26", 25)])
def test_a_date_is_all_of_that_day_in_the_schedules_zone(flow, project, day, hours):
    flow.schedule({"hourly>": "30:00"}, timezone="Europe/Berlin")
    left = project.json("backfill", "flow", "--from", day, "--to", day, "--dry-run")["left"]
    assert len(set(left)) == hours and all(time.startswith(day) for time in left)


def test_sessions_that_the_schedule_has_run_stay_complete_when_its_hour_is_changed(flow):
    assert flow.due("2026-04-01T07:00") + flow.due("2026-04-02T07:00") == ["1", "2"]
    flow.schedule({"daily>": "09:00:00"}, DAY)
    assert backfill(flow, *RANGE) == [3, 4]


def test_the_schedule_does_not_repeat_what_was_backfilled(flow):
    flow.due("2026-04-01T07:00")
    assert backfill(flow, "--from", "2026-04-03", "--to", "2026-04-08") == [3, 4, 5, 6, 7, 8]
    assert flow.due("2026-04-10T06:30") == ["2", "9"]


def test_backfilling_one_skipped_session_leaves_the_others_on_record(flow):
    flow.schedule(DAILY | {"catch_up": False}, DAY)
    assert flow.due("2026-04-01T07:00") + flow.due("2026-04-05T07:00") == ["1", "5"]
    assert backfill(flow, "--from", "2026-04-02", "--to", "2026-04-02") == [2]
    skipped = [record["skipped"] for record in flow.sessions() if record["skipped"]]
    assert [row["last_session_time"] for row in skipped] == ["2026-04-04T00:00:00Z"]


def test_a_model_with_no_schedule_has_a_session_a_day(project):
    put(project, "tidegate.yaml", "timezone: Asia/Tokyo")
    put(project, "models/m.yaml", json.dumps({"incremental": True, "sql": "SELECT '${session_time}' AS session"}))
    project.tidegate("backfill", "m", "--from", "2026-04-01", "--to", "2026-04-02", env=at("2026-04-10"))
    project.table("m", "models").check([("2026-04-01T00:00:00+09:00",), ("2026-04-02T00:00:00+09:00",)])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--from", "yesterday"), "not a session's time"),
        (("--from", "2026-04-02", "--to", "2026-04-01"), "--to is before --from"),
        (("--from", "2020-01-01"), "100,000 sessions"),
    ],
)
def test_a_wrong_range_is_refused(flow, project, arguments, words):
    flow.schedule({"minutes_interval>": 1})
    assert words in project.error("backfill", "flow", *arguments, status=2)
    assert not project.lake.exists()


def test_a_stopped_rerun_of_a_newer_version_is_refused(flow, project):
    flow.touch("2026-04-01")
    backfill(flow, *RANGE, "--rerun", status=1)
    (path,) = project.lake.glob(".tidegate/sessions/flow/reruns/*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    assert "newer" in project.error("backfill", "flow", *RANGE, "--rerun", status=1)
    assert flow.marks() == ["1"]
