"""An API that is asked for spans of time: slices, their overlaps, and windows."""

import datetime
import itertools

import pytest
from support.apis import LINES, SPAN, WINDOW, clock_at, raw, utc
from support.files import jsonl

DAYS = {"from": "${window_first_date}", "to": "${window_last_date}"}


class Events(dict):
    """Times by id, as an API that takes a span: from its start, and up to its end or else including it."""

    includes_end = False

    def __call__(self, request):
        start, end = (datetime.datetime.fromisoformat(request.query[name]) for name in ("from", "to"))
        found = {key: utc(at) for key, at in self.items()}
        return [
            {"id": key, "at": at.isoformat()}
            for key, at in found.items()
            if start <= at < end or (self.includes_end and at == end)
        ]

    def rows(self, *ids):
        return [(key, utc(self[key])) for key in ids or self]


@pytest.fixture
def events(api):
    api.answer = Events({1: "2026-03-01T00:00:00", 2: "2026-03-02T23:59:59", 3: "2026-03-03T00:00:00"})
    return api.answer


@pytest.mark.parametrize("method", ["incremental", "full"])
def test_the_time_since_start_is_cut_into_slices(api, events, method):
    more = {"replication_key": "at"} if method == "incremental" else {}
    api.configure(params=SPAN, start="2026-03-01", slice="2d", primary_key="id", **more)
    api.load(env=clock_at("2026-03-06T12:00:30"))
    starts, ends = zip(*api.asked("from", "to"), strict=True)
    assert starts == tuple(f"2026-03-0{day}T00:00:00+00:00" for day in (1, 3, 5))
    assert ends[:2] == starts[1:] and ends[2].startswith("2026-03-06T12:0")
    api.table.check(events.rows())
    assert len(api.table.snapshots()) == (2 if more else 1)


def test_a_bookmark_keeps_its_form_from_slice_to_slice(api):
    api.configure(params=DAYS | {"from": "${bookmark}"}, replication_key="day", start="2026-03-01", slice="2d")
    api.play([])
    api.load(env=clock_at("2026-03-04T12:00:00"))
    assert api.asked("from") == ["2026-03-01", "2026-03-03"]


@pytest.mark.parametrize("method", ["incremental", "window"])
def test_a_record_that_two_slices_give_is_one_row_with_no_key(api, events, method):
    events.includes_end = True
    api.configure(params=SPAN, start="2026-03-01", slice="2d", replication_method=method, replication_key="at")
    for arguments in [(), ("--full",)]:
        api.load(*arguments, env=clock_at("2026-03-06T12:00:00"))
        api.table.check(events.rows())


@pytest.mark.parametrize("length", ["1d", "8h", "36h"])
def test_a_record_that_one_slice_leaves_out_is_kept_by_the_next(api, length):
    """It has a date and no key, and the API includes the day of a slice's end."""
    days = [datetime.date(2026, 3, day) for day in (2, 3, 3, 4, 5)]
    api.answer = lambda request: [
        {"at": str(day)} for day in days if request.query["from"][:10] <= str(day) <= request.query["to"][:10]
    ]
    api.configure(params=SPAN, start="2026-03-01", slice=length, **WINDOW)
    for arguments in [(), ("--full",)]:
        warnings = api.load("--session", "2026-03-06", *arguments)["warnings"]
        api.table.check([(day,) for day in days])
        assert any("equal records of one day" in warning for warning in warnings) == (length != "1d")


def test_a_slice_adds_the_equal_records_that_the_one_before_did_not_have(api):
    api.configure(params=SPAN, start="2026-03-01", slice="1d", replication_key="at")
    record = {"at": "2026-03-02T00:00:00Z"}
    for arguments in [(), ("--full",)]:
        api.play([record], [record] * 3)
        api.load(*arguments, env=clock_at("2026-03-02T12:00:00"))
        api.table.check([(utc("2026-03-02T00:00:00"),)] * 3)


def test_a_record_of_a_page_that_broke_off_is_kept_by_the_next_slice(api):
    api.configure(params=SPAN, start="2026-03-01", slice="1d", replication_key="at")
    record = {"at": "2026-03-02T00:00:00Z"}
    api.play([record])
    api.load(env=clock_at("2026-03-02T12:00:00"))
    api.play(raw(jsonl(record).encode(), LINES | {"Content-Length": "999"}), [], [record])
    api.load("--full", env=clock_at("2026-03-02T12:00:00"))
    api.table.check([(utc("2026-03-02T00:00:00"),)])


def test_a_window_takes_late_rows_and_drops_those_that_are_gone(api, events):
    api.configure(params=SPAN, start="2026-03-01", lookback="1d", **WINDOW)
    api.load("--session", "2026-03-03")
    api.table.check(events.rows(1, 2))
    events |= {4: "2026-03-02T00:00:00", 5: "2026-03-01T23:59:59", 6: "2026-03-05T12:00:00"}
    del events[2]
    api.requests.clear()
    api.load("--session", "2026-03-06")
    assert api.asked("from", "to") == [("2026-03-02T00:00:00+00:00", "2026-03-06T00:00:00+00:00")]
    api.table.check(events.rows(1, 3, 4, 6))
    snapshots = api.table.snapshots()
    api.load("--session", "2026-03-06")
    assert api.table.snapshots() == snapshots
    api.load("--session", "2026-03-06", "--full")
    api.table.check(events.rows())


@pytest.mark.parametrize("order", ["432", "324"])
def test_sessions_give_the_same_table_in_any_order(api, events, order):
    api.configure(params=SPAN, lookback="1d", slice="12h", **WINDOW)
    for day in order:
        api.load("--session", f"2026-03-0{day}")
    api.table.check(events.rows())


def test_a_row_that_moves_to_another_slice_is_there_once(api, events):
    api.configure(params=SPAN, start="2026-03-01", lookback="9d", slice="1d", primary_key="id", **WINDOW)
    api.load("--session", "2026-03-04")
    events |= {1: "2026-03-03T05:00:00", 3: "2026-03-02T05:00:00"}
    api.load("--session", "2026-03-04")
    api.table.check(events.rows())


def test_a_deleted_row_goes_though_it_was_the_last_of_its_slice(api, events):
    api.configure(params=SPAN, start="2026-03-01", lookback="2d", slice="1d", **WINDOW)
    api.load("--session", "2026-03-04")
    del events[2]
    api.load("--session", "2026-03-04")
    api.table.check(events.rows())


@pytest.mark.parametrize("arguments", [(), ("--full",)])
def test_an_empty_window_deletes_only_if_that_is_allowed(api, events, arguments):
    settings = {"params": SPAN, "start": "2026-03-01", "lookback": "5d", **WINDOW}
    api.configure(**settings)
    api.load("--session", "2026-03-04")
    api.play([])
    assert api.load("--session", "2026-03-04", *arguments)["warnings"]
    api.table.check(events.rows())
    api.configure(allow_empty=True, **settings)
    api.load("--session", "2026-03-04", *arguments)
    api.table.check([])


def test_slices_end_at_the_midnights_of_the_zone(api):
    params = SPAN | {"first": "${window_first_date}", "last": "${window_last_date}"}
    api.configure(params=params, lookback="1d", slice="1d", timezone="Europe/Berlin", **WINDOW)
    api.play([{"id": 1, "at": "2026-03-29T03:30:00"}, {"id": 2, "at": "2026-03-30T02:00:00"}])
    assert "leaving out" in api.load("--session", "2026-03-30")["reading"]
    bounds = ["28T01:00:00+01:00", "29T00:00:00+01:00", "30T00:00:00+02:00", "30T02:00:00+02:00"]
    assert api.asked("from", "to", "first", "last") == [
        tuple(f"2026-03-{part}" for part in (start, end, start[:2], start[:2]))
        for start, end in itertools.pairwise(bounds)
    ]
    api.table.check([(1, utc("2026-03-29T01:30:00"))])


def test_a_request_that_uses_the_session_is_made_for_each(api):
    api.configure(path="/days/${last_session_date}", lookback="2d", **WINDOW)
    api.answer = lambda request: [{"at": request.route.removeprefix("/days/")}]
    api.load("--session", "2026-03-04")
    assert [request.route for request in api.requests] == [f"/days/2026-03-0{day}" for day in (1, 2, 3)]
    api.table.check([(datetime.date(2026, 3, day),) for day in (1, 2, 3)])


def test_a_day_that_several_sessions_touch_is_there_once(api):
    schedule = {"cron": "0 */6 * * *"}
    api.configure(schedule=schedule, path="/days/${last_session_date}", start="2026-03-01", **WINDOW)
    api.answer = lambda request: [{"at": request.route.removeprefix("/days/"), "clicks": 7}]
    for arguments in [(), ("--full",)]:
        api.load("--session", "2026-03-02", *arguments)
        api.table.check([(datetime.date(2026, 3, 1), 7)])


def test_slices_within_a_day_do_not_replace_each_others_rows(api, events):
    events[4] = "2026-03-02T01:00:00"
    api.answer = lambda request: [{"id": found["id"], "at": found["at"][:10]} for found in events(request)]
    api.configure(params=SPAN, slice="12h", primary_key="id", **WINDOW)
    api.load("--session", "2026-03-03")
    api.table.check([(key, datetime.date(2026, 3, 2)) for key in (2, 4)])
