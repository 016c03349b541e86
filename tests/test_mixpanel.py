"""The files of examples/mixpanel, against a server on loopback that delivers events late."""

import shutil

import pytest
from support.apis import clock_at, utc
from support.mixpanel import SECRET, Mixpanel, half_a_line, terminated_early, too_many_requests
from support.project import ROOT, multiset

BOTH = ["by_bookmark", "by_window"]


class Example:
    """MIXPANEL_URL is always set, since without it the example reads the real Mixpanel."""

    def __init__(self, project, server):
        self.project = project
        self.server = server
        shutil.copytree(
            ROOT / "examples/mixpanel",
            project.folder,
            dirs_exist_ok=True,
            ignore=shutil.ignore_patterns("lake", ".env"),
        )
        for name in BOTH:
            assert "url: ${MIXPANEL_URL:-" in (project.folder / f"pipelines/{name}.yaml").read_text()
        project.env = server.env() | {"MIXPANEL_START": "2026-03-01", "TIDEGATE_ATTEMPTS": "2"}

    def at(self, time, *arguments, env=None, **options):
        self.server.now = utc(time)
        self.server.requests.clear()
        return self.project.tidegate(*arguments, env=clock_at(time) | (env or {}), **options)

    def events(self, pipeline):
        return self.project.table("events", pipeline)

    def check(self, pipeline, expected, columns=("$insert_id",)):
        table = self.events(pipeline)
        places = [list(table.types()).index(column) for column in columns]
        wanted = multiset(row if isinstance(row, tuple) else (row,) for row in expected)
        for reader, rows in table.readings().items():
            assert multiset([row[place] for place in places] for row in rows) == wanted, reader


@pytest.fixture
def mixpanel():
    with Mixpanel() as running:
        yield running


@pytest.fixture
def example(project, mixpanel):
    return Example(project, mixpanel)


def test_the_window_catches_the_late_event_that_the_bookmark_misses(example, mixpanel):
    mixpanel.track("first", "2026-03-01T00:00:00")
    mixpanel.track("newest", "2026-03-03T20:00:00")
    mixpanel.track("hours late", "2026-03-03T09:00:00", arrives="2026-03-04T12:00:00")
    mixpanel.track("days late", "2026-03-02T09:00:00", arrives="2026-03-04T12:00:00")
    mixpanel.track("next", "2026-03-04T23:59:59")
    mixpanel.track("today", "2026-03-05T00:00:00")
    for name in BOTH:
        example.at("2026-03-04T02:00:00", "run", name)
        example.check(name, ["first", "newest"])

    example.at("2026-03-05T02:00:00", "run", "by_bookmark")
    assert mixpanel.asked("from_date", "to_date") == [("2026-03-03", "2026-03-05")]
    example.check("by_bookmark", ["first", "newest", "hours late", "next", "today"])

    example.at("2026-03-05T02:00:00", "run", "by_window")
    assert mixpanel.asked("to_date") == ["2026-03-04"]
    example.check("by_window", ["first", "newest", "hours late", "days late", "next"])


def test_an_event_later_than_the_lookback_needs_a_backfill(example, mixpanel):
    mixpanel.track("on time", "2026-03-02T08:00:00")
    mixpanel.track("too late", "2026-03-04T23:59:59", arrives="2026-03-10T12:00:00")
    mixpanel.track("five days late", "2026-03-05T00:00:00", arrives="2026-03-10T12:00:00")
    example.at("2026-03-10T02:00:00", "run", "by_window")
    example.at("2026-03-11T02:00:00", "run", "by_window")
    assert mixpanel.asked("from_date", "to_date") == [("2026-03-05", "2026-03-10")]
    example.check("by_window", ["on time", "five days late"])
    example.at("2026-03-11T03:00:00", "backfill", "by_window", "--from", "2026-03-05", "--to", "2026-03-05")
    example.check("by_window", ["on time", "too late", "five days late"])


@pytest.mark.parametrize("name", BOTH)
def test_repeated_events_are_one_row(example, mixpanel, name):
    mixpanel.track("a", "2026-03-02T08:00:00")
    mixpanel.track("a", "2026-03-02T08:00:00", arrives="2026-03-02T08:05:00")
    mixpanel.track("a", "2026-03-02T08:00:00", arrives="2026-03-03T08:00:00")
    mixpanel.track("a", "2026-03-02T08:00:00", event="View")
    mixpanel.track("a", "2026-03-02T08:00:01")
    at = utc("2026-03-02T08:00:00")
    for now in ("2026-03-03T02:00:00", "2026-03-04T02:00:00"):
        example.at(now, "run", name)
        example.check(name, [("Buy", at), ("View", at), ("Buy", at.replace(second=1))], ("event", "time"))
    snapshots = example.events(name).snapshots()
    example.at("2026-03-04T03:00:00", "run", name)
    assert example.events(name).snapshots() == snapshots


@pytest.mark.parametrize("name", BOTH)
def test_a_long_first_load_asks_for_each_day_once_and_keeps_to_the_rate(example, mixpanel, name):
    days = [f"2026-03-{day:02}" for day in range(1, 25)]
    for day in days:
        mixpanel.track(f"of {day}", f"{day}T23:59:59")
    example.at("2026-03-25T02:00:00", "run", name)
    assert [request.status for request in mixpanel.requests] == [200] * 4
    last = "2026-03-25" if name == "by_bookmark" else "2026-03-24"
    weeks = [(days[0], days[6]), (days[7], days[13]), (days[14], days[20]), (days[21], last)]
    assert mixpanel.asked("from_date", "to_date") == weeks
    example.check(name, [f"of {day}" for day in days])


@pytest.mark.parametrize("name", BOTH)
def test_properties_come_and_go(example, mixpanel, name):
    mixpanel.track("a", "2026-03-02T08:00:00", distinct_id=17, price=5)
    example.at("2026-03-03T02:00:00", "run", name)
    mixpanel.track("b", "2026-03-03T08:00:00", distinct_id="$device:9f", price=5.5, plan="pro")
    example.at("2026-03-04T02:00:00", "run", name)
    example.check(name, [("17", 5.0, None), ("$device:9f", 5.5, "pro")], ("distinct_id", "price", "plan"))


@pytest.mark.parametrize(
    ("name", "fault"), [("by_bookmark", half_a_line), ("by_window", terminated_early), ("by_window", too_many_requests)]
)
def test_a_failed_export_loses_nothing(example, mixpanel, name, fault):
    mixpanel.track("a", "2026-03-02T08:00:00")
    example.at("2026-03-03T02:00:00", "run", name)
    mixpanel.track("c", "2026-03-04T08:00:00")
    mixpanel.track("b", "2026-03-03T08:00:00")
    mixpanel.faults = [fault] * 2
    example.at("2026-03-05T02:00:00", "run", name, status=1)
    example.check(name, ["a"])
    mixpanel.faults = [fault]
    example.at("2026-03-12T02:00:00", "run", name)
    example.check(name, ["a", "b", "c"])


def test_a_wrong_secret_is_not_tried_again_or_shown(example, mixpanel):
    env = {"MIXPANEL_SECRET": SECRET + "x"}
    done = example.at("2026-03-03T02:00:00", "run", "by_window", env=env, status=1)
    assert "401" in done.stderr and "source.auth" in done.stderr and SECRET not in done.stdout + done.stderr
    assert len(mixpanel.requests) == 1


def test_the_workflow_counts_a_day_again_when_a_late_event_comes(example, mixpanel):
    def counts():
        return example.project.query("SELECT day, event, events, users FROM daily_events ORDER BY ALL")

    first, second = "2026-03-01", "2026-03-02"
    mixpanel.track("a", "2026-03-01T23:30:00")
    mixpanel.track("a", "2026-03-01T23:30:00")
    mixpanel.track("b", "2026-03-02T00:30:00")
    mixpanel.track("late", "2026-03-01T09:00:00", arrives="2026-03-03T12:00:00", distinct_id="u2")
    example.at("2026-03-03T02:00:30", "run", "daily", env={"TZ": "Asia/Tokyo"})
    assert counts() == [(first, "Buy", 1, 1), (second, "Buy", 1, 1)]
    example.at("2026-03-04T02:00:30", "run", "--due")
    assert counts() == [(first, "Buy", 2, 2), (second, "Buy", 1, 1)]
