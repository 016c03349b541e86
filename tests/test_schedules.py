"""Schedules, as `run --due` and `serve` keep them, on a calendar that the tests move."""

import json
import os
import signal
from contextlib import ExitStack
from datetime import datetime
from itertools import pairwise

import pytest
from support.project import incremental
from support.schedules import GATE, MARK, Flow, Webhook, at, put, running

HOURLY = {"hourly>": "00:00"}
HOUR = "echo ${moment(session_time).format('H')} >> marks"
EVERY_SECOND = {"seconds_interval>": 1}


@pytest.fixture
def flow(project):
    return Flow(project)


@pytest.fixture
def webhook(project):
    with Webhook() as server:
        put(project, ".env", f"ALERT_URL={server.url}")
        put(project, "tidegate.yaml", "webhook: ${ALERT_URL}")
        yield server


@pytest.fixture
def source(lite):
    lite.sql("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    return lite


def on_the_first(time):
    return f"2026-04-01T{time}"


def serve(project, time, *arguments):
    return running(project, "serve", *arguments, env=at(on_the_first(time)))


def due(flow, time, *arguments, **options):
    return flow.due(on_the_first(time), *arguments, **options)


def skips(flow):
    """The first session of each row of skipped ones, and their count."""
    return [(r["session_time"][11:16], r["skipped"]["sessions"]) for r in flow.sessions() if r["status"] == "skipped"]


def holder(project):
    """The id of the process that is running the workflow."""
    (status,) = project.json("status", "flow", env=at(on_the_first("00:00")))["workflows"]
    return int(status["running_in"].split()[1])


@pytest.mark.parametrize(
    ("schedule", "session", "runs_at"),
    [
        ({"hourly>": "30:00"}, "2026-04-01T10:00", "2026-04-01T10:30"),
        ({"daily>": "07:00:00"}, "2026-04-02T00:00", "2026-04-02T07:00"),
        ({"weekly>": "Sun,09:00:00"}, "2026-04-05T00:00", "2026-04-05T09:00"),
        ({"monthly>": "31,09:00:00"}, "2026-05-31T00:00", "2026-05-31T09:00"),
        ({"minutes_interval>": 25, "delay": 60}, "2026-04-01T10:25", "2026-04-01T10:26"),
        ({"seconds_interval>": 7200}, "2026-04-01T11:00", "2026-04-01T11:00"),
        ({"cron>": "42 4 13 * fri"}, "2026-11-13T04:42", "2026-11-13T04:42"),
        ({"cron>": "0 0 L * *"}, "2026-04-30T00:00", "2026-04-30T00:00"),
    ],
    ids=str,
)
def test_each_kind_of_schedule(flow, project, schedule, session, runs_at):
    flow.schedule(schedule, timezone="Asia/Seoul")
    start = "2026-04-01T10:10+09:00"
    assert len(flow.due(start)) == 1
    (shown,) = project.json("status", env=at(start))["workflows"][0]["schedules"]
    times = [datetime.fromisoformat(shown[key]) for key in ("next_session_time", "next_run")]
    assert times == [datetime.fromisoformat(f"{time}+09:00") for time in (session, runs_at)]
    assert flow.due(f"{runs_at}+09:01") == []  # A minute early.
    assert flow.due(f"{runs_at}+09:00") == [f"{session}:00+09:00"]
    assert flow.due(f"{runs_at}:30+09:00") == []


@pytest.mark.parametrize(
    "schedule",
    ["{daily>: '7:00'}", "{weekly>: 'Day,09:00:00'}", "{minutes_interval>: 0}", "{cron>: '0 0 30 2 *'}", "{delay: 1}"],
)
def test_a_wrong_schedule_is_refused(flow, project, schedule):
    flow.write(f"+a: {{echo>: a}}\nschedule: {schedule}\n")
    assert "workflows/flow.dig:2" in project.error("run", "--due", status=2)


@pytest.mark.parametrize(
    ("month", "first", "wanted"),
    [
        (3, 29, ["29T02:30:00+01:00", "30T03:00:00+02:00", "31T02:30:00+02:00"]),
        (10, 25, ["25T02:30:00+02:00", "26T02:30:00+02:00", "27T02:30:00+01:00"]),
    ],
)
def test_one_session_a_day_when_the_clocks_change(flow, month, first, wanted):
    flow.schedule({"cron>": "30 2 * * *"}, timezone="Europe/Berlin")
    marks = [mark for day in (first, first + 2) for mark in flow.due(f"2025-{month:02}-{day}T12:00")]
    assert [mark[8:] for mark in marks] == wanted


def test_serve_starts_a_new_schedule_with_its_next_session(flow, project):
    flow.schedule({"daily>": "04:00:00"}, timezone="Asia/Seoul")
    with running(project, "serve", env=at("2026-05-10T01:00+09:00")) as first:
        first.wait_until(lambda: any(project.lake.glob(".tidegate/sessions/flow/turn/*2.json")))
        first.stop()
    with running(project, "serve", env=at("2026-05-10T03:59:59+09:00")) as second:
        second.wait_until(flow.marks)
    assert flow.marks() == ["2026-05-10T00:00:00+09:00"]


@pytest.mark.parametrize(
    ("rule", "hours", "skipped"),
    [
        ({}, ["10", "11", "12"], []),
        ({"catch_up": False}, ["12"], [("10:00", 2)]),
        ({"skip_delayed_by": "1h30m"}, ["11", "12"], [("10:00", 1)]),
    ],
    ids=str,
)
def test_missed_sessions_are_run_in_order_or_recorded_as_skipped(flow, project, rule, hours, skipped):
    flow.schedule(HOURLY | rule, HOUR)
    assert due(flow, "09:10") == ["9"]
    assert due(flow, "12:10") == hours
    assert skips(flow) == skipped
    assert ("SKIPPED" in project.tidegate("sessions", "flow").stdout) == bool(skipped)


def test_start_and_end_are_included(flow):
    flow.schedule({"daily>": "07:00:00", "start": "2026-04-03", "end": "2026-04-04"}, "echo ${session_date} >> marks")
    assert due(flow, "12:00") == []
    assert flow.due("2026-04-09") == ["2026-04-03", "2026-04-04"]


def test_a_failed_session_is_recorded_and_the_schedule_goes_on(flow, project):
    flow.schedule(HOURLY, "echo ${last_executed_session_time:-none} >> marks; test -e mended")
    assert due(flow, "09:10", status=1) == ["none"]
    assert due(flow, "09:20") == []
    shown = project.tidegate("status", status=3, env=at(on_the_first("09:30")))
    assert "tidegate run flow --session 2026-04-01T09:00:00+00:00" in shown.stdout + shown.stderr
    flow.touch("mended")
    assert due(flow, "10:10") == ["2026-04-01T09:00:00+00:00"]
    assert flow.statuses() == ["failure", "success"]
    project.tidegate("status", "--max-age", "2h", env=at(on_the_first("11:00")))
    project.tidegate("status", "--max-age", "2h", env=at(on_the_first("13:00")), status=3)


def test_a_dry_run_says_what_is_due(flow, project):
    flow.schedule(HOURLY)
    assert "09:00:00" in project.tidegate("run", "--due", "--dry-run", env=at(on_the_first("09:10"))).stdout
    assert flow.marks() == [] and not project.lake.exists()


def test_a_session_run_by_hand_counts_unless_it_was_early(flow):
    flow.schedule(HOURLY, HOUR)
    due(flow, "09:10")
    for hour in ("10:00", "11:00"):
        flow.run(session=on_the_first(f"{hour}:00"), env=at(on_the_first("10:10")))
    assert due(flow, "11:10") == ["11"]


def test_the_steps_of_an_early_run_that_failed_are_run_again_at_their_time(flow):
    flow.write({"schedule": HOURLY, "+load": {"sh>": HOUR}, "+check": {"sh>": "test -e mended"}})
    flow.run(session=on_the_first("10:00:00"), env=at(on_the_first("09:10")), status=1)
    flow.touch("mended")
    assert due(flow, "10:10") == ["10"]


def test_a_changed_schedule_counts_from_the_first_run_that_was_missed(flow):
    flow.schedule(HOURLY, HOUR)
    due(flow, "09:10")
    flow.schedule({"cron>": "0 */2 * * *"}, HOUR)
    assert due(flow, "13:10") == ["10", "12"]


def test_a_later_hour_does_not_repeat_the_days_session(flow):
    flow.schedule({"daily>": "07:00:00"})
    due(flow, "07:10")
    flow.schedule({"daily>": "09:00:00"})
    assert due(flow, "08:00") + due(flow, "09:10") == []


def test_an_earlier_hour_does_not_drop_the_days_session(flow):
    flow.schedule({"daily>": "07:00:00"})
    due(flow, "05:00")
    flow.schedule({"daily>": "06:00:00"})
    due(flow, "06:30")
    flow.due("2026-04-02T06:30")
    assert [record["session_time"][:10] for record in flow.sessions()] == ["2026-03-31", "2026-04-01", "2026-04-02"]


def test_a_schedule_that_was_taken_out_does_not_catch_up_when_it_is_back(flow):
    flow.schedule(HOURLY, HOUR)
    due(flow, "09:10")
    flow.write({"+step": {"sh>": HOUR}})
    assert due(flow, "10:10") == []
    flow.schedule(HOURLY, HOUR)
    assert due(flow, "13:10") == ["13"]


def test_a_pipeline_runs_by_cron_and_reloads_by_full_cron(project, source):
    schedule = {"cron": "@hourly", "full_cron": "30 20 * * *", "timezone": "Asia/Tokyo"}
    project.pipeline(source, incremental("t", "id"), schedule=schedule)
    shop = Flow(project, "shop")
    due(shop, "09:10")
    source.sql("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3)")
    due(shop, "11:10")
    project.table().check([(1,), (2,), (3,)])
    assert project.json("status", env=at(on_the_first("11:20")))["pipelines"][0]["next_run"] == "2026-04-01T11:30:00Z"
    due(shop, "11:40")
    project.table().check([(2,), (3,)])
    assert [(record["kind"], record["status"]) for record in shop.sessions()] == [
        ("run", "success"),
        ("run", "skipped"),
        ("run", "success"),
        ("full", "success"),
    ]


@pytest.mark.parametrize("refresh", [{"cron": "0 18-23 * * *", "time_zone": "Asia/Tokyo"}, {"every": "1h"}], ids=str)
def test_a_model_is_refreshed_after_the_pipelines(project, source, refresh):
    project.pipeline(source, incremental("t", "id"), schedule={"cron": "@hourly"})
    sql = "SELECT count(*) AS n, hour(timezone('UTC', TIMESTAMPTZ '${session_time}')) AS hour FROM shop.t"
    put(project, "models/m.yaml", json.dumps({"sql": sql, "incremental": True, "refresh": refresh}))
    put(project, "models/off.yaml", json.dumps({"sql": "SELECT 1 AS n", "refresh": refresh | {"disable": True}}))
    due(Flow(project), "09:10")
    source.sql("INSERT INTO t VALUES (3)")
    due(Flow(project), "11:10")
    project.table("m", "models").check([(2, 9), (3, 10), (3, 11)])
    assert not project.table("off", "models").exists()


def test_a_broken_file_stops_nothing_else_and_keeps_its_sessions(flow, project):
    other = Flow(project, "a").schedule(HOURLY, "true")
    flow.schedule(HOURLY, HOUR)
    due(flow, "09:10")
    other.write("+a: [")
    assert due(flow, "11:10", status=1) == ["10", "11"]
    other.schedule(HOURLY, "true")
    due(flow, "11:20")
    assert other.statuses() == ["success"] * 3


def test_serve_notices_new_edited_and_broken_files(flow, project, webhook):
    other = Flow(project, "other").write("+a: {td>: q.sql}")
    with serve(project, "09:10") as daemon:
        daemon.wait_for("no operator td>")
        flow.schedule(EVERY_SECOND, "echo first >> marks")
        daemon.wait_until(flow.marks)
        flow.schedule(EVERY_SECOND, "echo second >> marks")
        other.schedule(EVERY_SECOND, "echo mended >> marks")
        daemon.wait_until(lambda: {"second", "mended"} <= set(flow.marks()))
        daemon.stop()
    (post,) = webhook.posts
    assert "workflows/other.dig" in post["text"] and post["session_time"] is None


def test_serve_notices_the_sql_file_that_a_workflow_lacked(flow, project):
    flow.write({"schedule": EVERY_SECOND, "+a": {"sql>": "queries/q.sql"}})
    with serve(project, "09:10") as daemon:
        daemon.wait_for("there is no file")
        put(project, "queries/q.sql", "SELECT 1")
        daemon.wait_for("+flow+a: 1 row")


def test_sigterm_interrupts_a_session_and_the_next_serve_goes_on_at_its_step(flow, project, webhook):
    flow.write({"schedule": HOURLY, "+a": {"sh>": HOUR}, "+b": {"sh>": f"echo b >> marks; {GATE}"}})
    due(flow, "09:10")
    flow.touch("closed")
    with serve(project, "10:10") as daemon:
        daemon.wait_until(lambda: len(flow.marks()) == 4)
        daemon.stop()
    assert flow.statuses() == ["success", "interrupted"]
    flow.remove("closed")
    with serve(project, "11:10") as daemon:
        daemon.wait_until(lambda: flow.statuses() == ["success"] * 3)
        daemon.stop()
    assert flow.marks()[2:] == ["10", "b", "b", "11", "b"] and webhook.posts == []


def test_sigterm_to_every_process_interrupts_a_session_too(flow, project):
    """As systemd stops a service. The command has ended by the time that the program gets to its own signal."""
    flow.schedule(HOURLY, "echo $$$$ >> marks; exec sleep 600")
    with running(project, "run", "--due", env=at(on_the_first("09:10"))) as run:
        run.wait_until(flow.marks)
        run.process.send_signal(signal.SIGSTOP)
        shell = int(flow.marks()[0])
        os.kill(shell, signal.SIGTERM)
        run.wait_until(lambda: not os.path.exists(f"/proc/{shell}"))
        run.process.send_signal(signal.SIGTERM)
        run.stop(143, signal.SIGCONT)
    assert flow.statuses() == ["interrupted"]


def test_serve_takes_over_from_its_job_that_was_killed(flow, project):
    flow.schedule(HOURLY, f"{HOUR}; {GATE}")
    due(flow, "09:10")
    flow.touch("closed")
    with serve(project, "10:10") as daemon:
        daemon.wait_until(lambda: len(flow.marks()) == 2)
        os.kill(holder(project), signal.SIGKILL)
        daemon.wait_for("killed by signal 9")
        flow.remove("closed")
        daemon.wait_until(lambda: flow.statuses() == ["success"] * 2)
    assert flow.marks() == ["9", "10", "10"]


def test_a_session_fails_after_three_deaths_and_the_next_one_runs(flow, project):
    flow.schedule(HOURLY, f"{HOUR}; {GATE}").touch("closed")
    for count in (1, 2, 3):
        with running(project, "run", "--due", env=at(on_the_first("09:10"))) as killed:
            killed.wait_until(lambda count=count: len(flow.marks()) == count)
    flow.remove("closed")
    assert due(flow, "10:10", status=1) == ["10"]
    assert flow.statuses() == ["failure", "success"] and "died" in flow.sessions()[0]["error"]["message"]


def test_a_takeover_does_not_overlap_the_command_of_the_killed_process(flow, project):
    tidy = "trap 'sleep 1; echo end >> marks; exit' TERM"
    flow.schedule(HOURLY, f"exec >/dev/null 2>&1; {tidy}; echo start >> marks; {GATE}").touch("closed")
    with running(project, "run", "--due", env=at(on_the_first("09:10"))) as killed:
        killed.wait_until(flow.marks)
    with serve(project, "09:10") as daemon:
        daemon.wait_until(lambda: len(flow.marks()) == 3)
        flow.remove("closed")
    assert flow.marks()[:3] == ["start", "end", "start"]


def test_a_dead_process_of_another_machine_is_taken_over_when_its_lease_ends(flow, project):
    flow.schedule(HOURLY, f"{HOUR}; {GATE}").touch("closed")
    with running(project, "run", "--due", env=at(on_the_first("09:10"))) as killed:
        killed.wait_until(flow.marks)
    flow.remove("closed")
    path = max(project.lake.glob(".tidegate/sessions/flow/turn/*.json"))
    turn = json.loads(path.read_text())
    turn["holder"] |= {"machine": "another", "expires_at": "2026-04-01T09:11:30Z"}
    path.write_text(json.dumps(turn))
    assert due(flow, "09:10") == []
    assert due(flow, "09:11:31") == ["9"]


def test_a_run_by_hand_waits_its_turn_and_another_scheduler_leaves_it(flow, project):
    flow.schedule(HOURLY, f"{HOUR}; {GATE}; echo end >> marks").touch("closed")
    project.env = at(on_the_first("09:10"))
    with running(project, "run", "--due") as first:
        first.wait_until(flow.marks)
        assert holder(project) == first.process.pid
        assert f"left to process {first.process.pid}" in project.tidegate("run", "--due").stderr
        with running(project, "run", "flow", "--session", on_the_first("05:00:00")) as second:
            second.wait_for(f"waiting for process {first.process.pid}")
            flow.remove("closed")
            first.ends()
            second.ends()
    assert flow.marks() == ["9", "end", "5", "end"]


@pytest.mark.parametrize("skipping", [False, True])
def test_sessions_that_come_due_while_one_overruns(flow, project, skipping):
    flow.schedule(EVERY_SECOND | {"skip_on_overtime": skipping}, "test -e slept || sleep 2; touch slept")
    project.env = at(on_the_first("09:10"))
    project.tidegate("run", "--due")
    project.tidegate("run", "--due")
    first, second, *_ = flow.sessions()
    assert first["status"] == "success" and second["status"] == ("skipped" if skipping else "success")
    assert not skipping or "while another ran" in second["skipped"]["reason"]


def test_sessions_are_not_dropped_while_a_run_by_hand_keeps_serve_from_a_new_schedule(flow, project):
    flow.schedule(EVERY_SECOND, f"{MARK}; {GATE}").touch("closed")
    clock = Flow(project, "clock").schedule(EVERY_SECOND, "echo ${session_time} >> ticks")
    with running(project, "run", "flow", "--session", "2026-04-01") as by_hand:
        by_hand.wait_until(flow.marks)
        with running(project, "serve") as daemon:
            daemon.wait_until(lambda: len(clock.marks("ticks")) >= 3)
            flow.remove("closed")
            daemon.wait_until(lambda: len(flow.marks()) > 1)
    assert flow.marks()[1] <= clock.marks("ticks")[1]


@pytest.mark.parametrize("on_s3", [False, True], ids=["disk", "s3"])
def test_schedulers_on_one_bucket_run_each_session_once_and_one_at_a_time(flow, project, request, on_s3):
    if on_s3:
        bucket = request.getfixturevalue("s3_server").new_bucket()
        put(project, "tidegate.yaml", f"lake: {bucket.uri}")
        project.env = bucket.env()
    flow.schedule(EVERY_SECOND, "mkdir alone && echo ${session_unixtime} >> marks && sleep 0.05 && rmdir alone")
    project.tidegate("run", "--due")
    # Their clocks are ahead, so there are sessions to compete for at once.
    ahead = at("2026-04-01") | {"CLOCK_SHIFT": "10"}
    with ExitStack() as stack:
        daemons = [stack.enter_context(running(project, "serve", env=ahead)) for _ in range(2)]
        project.tidegate("run", "--due", env=ahead)
        daemons[0].wait_until(lambda: len(flow.marks()) >= 13)
        seconds = [int(mark) for mark in flow.marks()]
        records = flow.sessions()[: len(seconds) - 1]
        for daemon in daemons:
            daemon.process.terminate()
        for daemon in daemons:
            daemon.ends()
    assert all(after == before + 1 for before, after in pairwise(seconds))
    assert {(record["status"], record["attempts"]) for record in records} == {("success", 1)}


def test_a_scheduled_failure_is_posted_and_tried_again(flow, project, webhook):
    flow.write({"timezone": "Asia/Tokyo", "schedule": HOURLY, "+a": {"sql>": "SELECT error('<!channel> ${API_KEY}')"}})
    project.env = {"API_KEY": "k3y-0f-the-api"}
    flow.run(status=1)
    assert webhook.posts == []
    webhook.statuses = [503]
    due(flow, "09:10", status=1)
    post, again = webhook.posts
    assert post == again and "k3y" not in json.dumps(post)
    assert (post["name"], post["status"], post["session_time"]) == ("flow", "failure", "2026-04-01T18:00:00+09:00")
    assert "<!channel> ***" in post["error"]["message"] and "&lt;!channel&gt;" in post["text"]


def test_a_schedules_own_webhook_that_refuses_is_a_warning_without_its_address(project, lite, webhook):
    with Webhook() as own:
        own.statuses = [404]
        project.pipeline(lite, incremental("missing", "id"), schedule={"cron": "@hourly", "webhook": own.url})
        stderr = project.tidegate("run", "--due", env=at(on_the_first("09:10")), status=2).stderr
    assert "it answered 404" in stderr and "s3cr3t" not in stderr
    assert [post["name"] for post in own.posts] == ["shop"] and webhook.posts == []


def test_a_silent_webhook_does_not_hold_up_serve(flow, project, webhook):
    flow.schedule(HOURLY, HOUR)
    due(flow, "09:10")
    Flow(project, "broken").write("+a: [")
    webhook.answers.clear()
    with serve(project, "10:10") as daemon:
        daemon.wait_until(lambda: len(flow.marks()) == 2 or len(webhook.posts) > 1)
    assert flow.marks() == ["9", "10"]


@pytest.mark.parametrize("folder", ["turn", "run"])
def test_what_a_newer_version_has_stored_is_refused(flow, project, folder):
    flow.schedule(HOURLY, HOUR)
    due(flow, "09:10")
    path = max(project.lake.glob(f".tidegate/sessions/flow/{folder}/*.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    stored = path.read_bytes()
    error = project.error("run", "flow", env=at(on_the_first("09:20")), status=1)
    assert "newer" in error and "delete" not in error
    assert flow.marks() == ["9"] and path.read_bytes() == stored
