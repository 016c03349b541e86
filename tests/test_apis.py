"""Reading an API that behaves: credentials, formats, pages, bookmarks, windows and settings."""

import base64
import datetime
import gzip
import itertools
import time
from urllib.parse import parse_qsl

import pytest
from support.apis import LINES, Api, ProjectApi, chunks, clock_at, document, lines, raw, records, rows, utc
from support.files import jsonl
from support.http_proxy import Response

SPAN = {"from": "${window_start}", "to": "${window_end}"}
DAYS = {"from": "${window_first_date}", "to": "${window_last_date}"}
WINDOW = {"replication_method": "window", "replication_key": "at"}


@pytest.fixture
def api(project):
    with ProjectApi(project) as running:
        yield running


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


AUTHS = {
    "bearer": ({"type": "bearer", "token": "${SECRET}"}, "Authorization", "Bearer s3:cr&t"),
    "basic": ({"type": "basic", "username": "zoë", "password": "${SECRET}"}, "Authorization", basic("zoë:s3:cr&t")),
    "basic with no password": ({"type": "basic", "username": "sk_1"}, "Authorization", basic("sk_1:")),
    "header": ({"type": "header", "name": "X-Api-Key", "value": "${SECRET}"}, "X-Api-Key", "s3:cr&t"),
}


@pytest.mark.parametrize(("auth", "name", "value"), AUTHS.values(), ids=AUTHS)
def test_credentials_and_headers_go_with_every_page(api, auth, name, value):
    api.configure({"auth": auth, "headers": {"Api-Version": "7"}}, pagination="page")
    api.play(records(1), [])
    api.load(env={"SECRET": "s3:cr&t"})
    assert [(sent.headers[name], sent.headers["Api-Version"]) for sent in api.requests] == [(value, "7")] * 2
    api.table.check(rows(1))


@pytest.fixture
def issuer():
    with Api() as running:
        running.lifetime = 3600
        running.answer = lambda _: {"access_token": f"token-{len(running.requests)}", "expires_in": running.lifetime}
        running.auth = {"type": "oauth2", "token_url": running.url, "client_id": "me", "client_secret": "a b&c"}
        yield running


def tokens(api):
    return [request.headers["Authorization"].removeprefix("Bearer token-") for request in api.requests]


@pytest.mark.parametrize("place", ["header", "body"])
def test_oauth2_asks_for_one_token(api, issuer, place):
    more = {"scope": ["read", "list"], "audience": "shop", "credentials_in": place}
    api.configure({"auth": issuer.auth | more, "headers": {"X-Key": "for the API"}}, pagination="page")
    api.play(records(1), [])
    api.load()
    (asked,) = issuer.requests
    form = {"grant_type": "client_credentials", "scope": "read list", "audience": "shop"}
    form |= {"client_id": "me", "client_secret": "a b&c"} if place == "body" else {}
    assert asked.method == "POST" and dict(parse_qsl(asked.body.decode())) == form and "X-Key" not in asked.headers
    assert asked.headers.get("Authorization") == (basic("me:a%20b%26c") if place == "header" else None)
    assert tokens(api) == ["1", "1"]


def test_oauth2_renews_a_token_that_expires_or_is_refused(api, issuer):
    api.configure({"auth": issuer.auth}, pagination="page")
    api.play(records(1), Response(401), records(2), [])
    api.load()
    assert tokens(api) == ["1", "1", "2", "2"]
    api.table.check(rows(1, 2))
    api.play(Response(401))
    assert "401" in api.refuse() and tokens(api) == ["3", "4"]
    issuer.lifetime = "0"
    api.play(records(1), [])
    api.load()
    assert tokens(api) == ["5", "6"]


def test_path_and_params_are_encoded(api):
    params = {"q": "a&b=c +é", "tag": ["x", "y"], "n": 5, "day": "${session_date}"}
    api.configure({"url": api.url + "/v1/"}, path="shops/${SHOP}/all", params=params)
    api.play(records(1))
    api.load("--session", "2026-03-01", env={"SHOP": "a b?#"})
    query = "q=a%26b%3Dc%20%2B%C3%A9&tag=x&tag=y&n=5&day=2026-03-01"
    assert [(sent.method, sent.path) for sent in api.requests] == [("GET", f"/v1/shops/a%20b%3F%23/all?{query}")]


TWO = jsonl(*records(1, 2)).encode()
GZIP = {"Content-Encoding": "gzip"}
BODIES = {
    "a list": ({}, document(records(1, 2))),
    "a path": ({"records": "data.items"}, document({"items": records(9), "data": {"items": records(1, 2)}})),
    "a name with a dot": ({"records": ["a.b", "0"]}, document({"a.b": [records(1, 2), records(9)]})),
    "gzip": ({}, Response(200, GZIP, gzip.compress(document(records(1, 2)).body))),
    "lines by type": ({}, lines(records(1, 2))),
    "lines by setting": ({"format": "jsonl"}, Response(200, {"Content-Type": "text/plain"}, TWO)),
    "untidy lines": ({}, Response(200, LINES, b"\xef\xbb\xbf" + TWO.replace(b"\n", b"\r\n\r\n").strip())),
    "lines in gzip": ({}, Response(200, LINES | GZIP, gzip.compress(TWO))),
    "a byte a chunk": ({}, raw(chunks(*(bytes([b]) for b in TWO), b""), LINES | {"Transfer-Encoding": "chunked"})),
    "no length": ({}, raw(TWO, LINES)),
}


@pytest.mark.parametrize(("settings", "response"), BODIES.values(), ids=BODIES)
def test_records_are_found_in(api, settings, response):
    api.configure(**settings)
    api.play(response)
    assert api.load()["inserted"] == 2
    api.table.check(rows(1, 2))


def test_values_are_shaped_and_kept_exact(api):
    api.configure(records=".", flatten="of", unix_times={"s": "s", "ms": "ms", "us": "us"})
    times = {"s": 1772323200.25, "ms": "1772323200250", "us": -1}
    api.play({"id": 2**53 + 1, "of": {"zip": "007", "text": "é\n😀", "inner": {"a": 1}} | times})
    api.load()
    at, early = utc("2026-03-01T00:00:00.25"), utc("1969-12-31T23:59:59.999999")
    api.table.check([(2**53 + 1, "007", "é\n😀", {"a": 1}, at, at, early)])


def test_a_small_unix_time_is_no_longer_a_number(api, project):
    api.configure(unix_times={"at": "s"}, columns={"at": {"type": "long"}})
    api.play([{"at": 7}])
    assert "is not a number" in project.tidegate("run", status=1).stderr


def test_a_later_page_or_run_widens_the_columns(api):
    api.configure(pagination="page", replication_key="id", primary_key="id")
    api.play([{"id": 1, "n": 1}], [{"id": 2, "n": 1.5, "new": True}], [])
    api.load()
    api.play([{"id": 3, "newer": "x"}], [])
    api.load()
    api.table.check([(1, 1.0, None, None), (2, 1.5, True, None), (3, None, None, "x")])


def test_a_full_table_is_what_the_api_has_now(api):
    api.configure()
    api.play([])
    assert "no record" in str(api.load()["warnings"]) and not api.table.exists()
    for ids in [(1, 2, 2), (2, 3), (2, 3), ()]:
        api.play(records(*ids))
        api.load()
        api.table.check(rows(*ids))
    assert len(api.table.snapshots()) == 3


def page(*ids, **more):
    return {"items": records(*ids), **more}


def linked(link, *ids):
    return document(page(*ids), headers={"Link": link})


PAGINGS = {
    "page": ({"type": "page"}, {"page=1": page(1, 2), "page=2": page(3), "page=3": page(4), "page=4": page()}),
    "page with a flag": (
        {"type": "page", "param": "p", "first": 0, "more": "more"},
        {"p=0": page(1, 2, more=True), "p=1": page(more=True), "p=2": page(3, 4, more=False)},
    ),
    "a flag, and then no content": (
        {"type": "page", "more": "more"},
        {"page=1": page(1, 2, 3, 4, more=True), "page=2": Response(204)},
    ),
    "offset": ({"type": "offset"}, {"offset=0": page(1, 2, 3), "offset=3": page(4), "offset=4": page()}),
    "cursor": (
        {"type": "cursor", "next": "meta.next"},
        {
            "": page(1, 2, meta={"next": "a+/="}),
            "cursor=a%2B%2F%3D": page(meta={"next": 2**63 + 1}),
            f"cursor={2**63 + 1}": page(3, 4, meta=None),
        },
    ),
    "the last id": (
        {"type": "cursor", "param": "after", "next": "items.-1.id", "more": "has_more"},
        {"": page(1, 2, has_more=True), "after=2": page(3, 4, has_more=False)},
    ),
    "next_url": (
        {"type": "next_url", "next": "next"},
        {"": page(1, next="/t?n=2&p=b"), "p=b": page(next="?n=2&p=c"), "p=c": page(2, 3, 4, next=None)},
    ),
    "link": (
        {"type": "link"},
        {
            "": linked('</t?p=z>; rel="last", </t?n=2&p=a,b>; rel="next"', 1, 2),
            "p=a,b": linked("</t>; rel=prev, <t?n=2&p=c>; title=x; rel=next", 3),
            "p=c": linked('</t?p=b>; rel="prev"', 4),
        },
    ),
}


@pytest.mark.parametrize(("pagination", "pages"), PAGINGS.values(), ids=PAGINGS)
def test_every_page_is_read_once(api, pagination, pages):
    def place(request):
        return request.path.removeprefix("/t?n=2").removeprefix("&")

    api.configure(records="items", params={"n": 2}, pagination=pagination)
    api.answer = lambda request: pages[place(request)]
    assert api.load()["warnings"] == []
    assert [place(request) for request in api.requests] == list(pages)
    api.table.check(rows(1, 2, 3, 4))


def test_the_rate_limit_holds_for_all_tables_together(api, project):
    tables = [{"name": name, "pagination": "page"} for name in "abc"]
    project.pipeline({"url": api.url, "rate_limit": ["2/500ms", "1000/h", "100/PT15M"]}, *tables)
    api.answer = lambda request: records(1) if request.query["page"] == "1" else []
    started = time.monotonic()
    project.run("--threads", "3")
    assert len(api.requests) == 6 and time.monotonic() - started >= 1


def test_a_dry_run_asks_for_nothing(api):
    api.configure(params=SPAN, start="2026-03-01", **WINDOW)
    assert "3 slices" in api.load("--dry-run", "--session", "2026-03-20")["reading"]
    assert api.requests == [] and not api.table.exists()


def test_an_id_is_the_bookmark(api, project):
    api.configure(params={"after": "${bookmark}"}, replication_key="id", primary_key="id")
    api.play(records(3, 1200, 2), [], [{"id": 1201, "v": "old"}, *records(1201, 1200)], [])
    for _ in range(4):
        api.load()
    assert api.asked("after") == [None, "1200", "1200", "1201"] and project.bookmark() == 1201
    api.table.check(rows(2, 3, 1200, 1201))
    project.tidegate("state", "set", "shop", "--table", "t", "2")
    api.play(records(4), records(5))
    api.load()
    api.load("--full")
    assert api.asked("after") == ["2", None]
    api.table.check(rows(5))


TIMES = {
    "an instant": ("2026-03-02T10:00:00.5+02:00", {}, "${bookmark}", "2026-03-02T07:55:00.500000Z"),
    "no zone": ("2026-03-02T10:00:00", {"lookback": "1h"}, "${bookmark}", "2026-03-02T09:00:00"),
    "a date": ("2026-03-02", {}, "${bookmark}", "2026-03-01"),
    "Unix time": (1772445600, {"unix_times": {"at": "s"}}, "${moment(bookmark).unix()}", "1772445300"),
}


@pytest.mark.parametrize(("value", "settings", "param", "expected"), TIMES.values(), ids=TIMES)
def test_a_time_is_the_bookmark_less_the_lookback(api, value, settings, param, expected):
    api.configure(params={"since": param}, replication_key="at", primary_key="id", **settings)
    api.play([{"id": 1, "at": value}, {"id": 2, "at": None}])
    api.load()
    assert api.load()["inserted"] == 0
    first, second = api.asked("since")
    assert first is None and (second == expected or datetime.datetime.fromisoformat(second) == utc(expected))


def test_a_record_of_the_future_does_not_carry_the_bookmark_along(api, project):
    api.configure(params={"since": "${bookmark}"}, replication_key="at", primary_key="id")
    api.play([{"id": 1, "at": "2099-01-01T00:00:00Z"}])
    api.load(env=clock_at("2026-03-02T10:00:30"))
    assert project.bookmark().startswith("2026-03-02T10:0")


def test_with_no_key_equal_records_are_not_added_again(api):
    api.configure(params={"from": "${bookmark}"}, replication_key="id")
    api.play(records(1, 2, 2), records(2, 2, 3), records(3, 3))
    for _ in range(3):
        api.load()
    api.table.check(rows(1, 2, 2, 3, 3))


def test_the_bookmark_of_one_path_is_not_used_for_another(api):
    api.answer = lambda request: records(5) if request.route == "/orders" else records(1, 6)
    settings = {"params": {"after": "${bookmark}"}, "replication_key": "id", "primary_key": "id"}
    api.configure(path="/orders", **settings)
    api.load()
    api.configure(path="/refunds", **settings)
    assert "--full" in api.refuse(status=(1, 2))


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
    done = api.project.tidegate("run", "shop", "--session", "2026-03-03", status=(0, 1, 2))
    if done.returncode == 0:
        api.table.check([(key, datetime.date(2026, 3, 2)) for key in (2, 4)])
    else:
        assert "slice" in done.stderr


BAD_SETTINGS = {
    "auth with no type": ({"auth": {"token": "x"}}, {}, "no type"),
    "another auth": ({"auth": {"type": "digest"}}, {}, "bearer"),
    "an empty token": ({"auth": {"type": "bearer", "token": ""}}, {}, "`token`"),
    "an unset token": ({"auth": {"type": "bearer", "token": "${NOT_SET}"}}, {}, "NOT_SET"),
    "a key of another auth": ({"auth": {"type": "basic", "username": "u", "token": "x"}}, {}, "token"),
    "oauth2 with no URL": ({"auth": {"type": "oauth2", "client_id": "a", "client_secret": "b"}}, {}, "token_url"),
    "a line break": ({"headers": {"X-A": "hunter2\r\nX-B: 1"}}, {}, "line break"),
    "a header's name": ({"headers": {"X A": "1"}}, {}, "header's name"),
    "a password in the URL": ({"url": "http://me:hunter2@127.0.0.1:${PORT}"}, {}, "`auth`"),
    "a query in the URL": ({"url": "http://127.0.0.1:${PORT}/?key=hunter2"}, {}, "`params`"),
    "no rate": ({"rate_limit": "0/s"}, {}, "3/s"),
    "no period": ({"rate_limit": "10"}, {}, "3/s"),
    "timeout": ({"timeout": "10ms"}, {}, "timeout"),
    "a query in the path": ({}, {"path": "/t?key=hunter2"}, "`params`"),
    "pagination": ({}, {"pagination": {"type": "pages"}}, "page"),
    "no next": ({}, {"pagination": {"type": "cursor"}}, "`next`"),
    "first": ({}, {"pagination": {"type": "page", "first": -1}}, "first"),
    "format": ({}, {"format": "csv"}, "jsonl"),
    "a path in lines": ({}, {"format": "jsonl", "records": "data"}, "`records`"),
    "unit": ({}, {"unix_times": {"at": "ns"}}, "ms"),
    "where": ({}, {"where": "id > 1"}, "where"),
    "a log": ({}, {"replication_method": "log_based"}, "change log"),
    "a bookmark in full": ({}, {"params": {"a": "${bookmark}"}}, "not incremental"),
    "no start": ({}, {"params": SPAN, "replication_key": "at"}, "start"),
    "start": ({}, {"replication_key": "at", "start": "soon"}, "soon"),
    "an unused slice": ({}, {"slice": "1d"}, "window_start"),
    "no slice": ({}, {"params": SPAN, "slice": "0s", **WINDOW}, "slice"),
    "a misspelt variable": ({}, {"params": {"a": "${window_begin}"}, **WINDOW}, "window_begin"),
    "JavaScript": ({}, {"params": {"a": "${new Date()}"}}, "JavaScript"),
}


@pytest.mark.parametrize(("source", "table", "expected"), BAD_SETTINGS.values(), ids=BAD_SETTINGS)
def test_a_bad_setting_is_refused_before_any_request(api, source, table, expected):
    api.configure(source, **table)
    message = api.refuse(status=2, env={"PORT": api.url.rpartition(":")[2]})
    assert expected in message and "shop.yaml:" in message and "hunter2" not in message
    assert api.requests == []
