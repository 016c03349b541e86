"""Reading an API that behaves: credentials, formats, pages, bookmarks and settings."""

import base64
import datetime
import gzip
import time
from urllib.parse import parse_qsl

import pytest
from support.apis import LINES, SPAN, WINDOW, Api, chunks, clock_at, document, lines, raw, records, rows, utc
from support.files import jsonl
from support.http_proxy import Response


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
    assert "--full" in api.refuse()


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
