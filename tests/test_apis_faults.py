"""However an API fails, no row is lost or doubled, and no credential goes astray."""

import email.utils
import gzip
import json
import signal
import time
from urllib.parse import quote

import pytest
from support.apis import (
    LINES,
    Api,
    Raw,
    chunks,
    clock_at,
    document,
    lines,
    raw,
    records,
    redirect,
    rows,
    unfinished_gzip,
    utc,
)
from support.databases import wait_until
from support.files import jsonl
from support.http_proxy import Response
from support.project import finish

BY_ID = {"params": {"after": "${bookmark}"}, "replication_key": "id"}
SECRET = "hunter2/+0123456789"


@pytest.fixture
def other():
    """Another origin."""
    with Api() as running:
        yield running


# The greatest key comes first, so a bookmark that moved would pass over the rest.
START, REST = jsonl(*records(4)).encode(), jsonl(*records(3, 2)).encode()
CHUNKED, GZIP = {"Transfer-Encoding": "chunked"}, {"Content-Encoding": "gzip"}
PACKED = gzip.compress(START + REST)
CUTS = {
    "no answer": None,
    "within the headers": Raw(b"HTTP/1.1 200 OK\r\nContent-Type: application/x-ndjson\r\nContent-Le"),
    "short of its length": raw(START, LINES | {"Content-Length": len(START + REST)}),
    "no last chunk": raw(chunks(START), LINES | CHUNKED),
    "within a chunk": raw(chunks(START + REST)[: len(START) + 4], LINES | CHUNKED),
    "half a line": Response(200, LINES, START + REST[:9]),
    "half a line with no length": raw(START + REST[:9], LINES),
    "a line of text": Response(200, LINES, START + b"terminated early\n"),
    "a line of error": Response(200, LINES, START + b'{"error": {"code": 500}}\n'),
    "gzip short of its length": raw(PACKED[:-9], LINES | GZIP | {"Content-Length": len(PACKED)}),
    "gzip with a wrong checksum": Response(200, LINES | GZIP, PACKED[:-8] + bytes(8)),
    "unfinished gzip with no length": raw(unfinished_gzip(START), LINES | GZIP),
    "unfinished gzip in whole chunks": raw(chunks(unfinished_gzip(START), b""), LINES | GZIP | CHUNKED),
    "half a document": raw(json.dumps(records(4, 3)).encode()[:-1], {}),
    "an empty document": Response(200),
    "partial content": Response(206, LINES, START),
    "accepted": Response(202, LINES),
}


@pytest.mark.parametrize("cut", CUTS.values(), ids=CUTS)
def test_a_cut_off_body_never_moves_the_bookmark(api, cut):
    api.configure(**BY_ID)
    api.play(records(1))
    api.load()
    metadata = api.table.version()
    api.play(cut)
    api.refuse(env={"TIDEGATE_ATTEMPTS": "1"})
    assert api.table.version() == metadata
    api.play(cut, lines(records(4, 3, 2)))
    assert api.load()["rows_read"] == 3
    assert set(api.asked("after")) == {"1"}
    api.table.check(rows(1, 2, 3, 4))


def test_silence_ends_at_the_timeout(api):
    api.configure({"timeout": "1s"})
    api.play(raw(b"", LINES | CHUNKED, hangs=True), records(1))
    api.load()
    api.table.check(rows(1))


def test_a_page_that_is_asked_for_again_leaves_nothing_behind(api, project):
    """The broken page is larger than what is held in memory, and has a key that never comes again."""
    junk = jsonl(*({"id": 1000 + number, "v": "x" * 10_000} for number in range(2500))).encode()
    api.configure(pagination="page", **BY_ID)
    api.play(lines(records(1, 2)), raw(chunks(junk), LINES | CHUNKED), lines(records(3)), lines([]))
    assert api.load()["rows_read"] == 3
    assert api.asked("page") == ["1", "2", "2", "3"] and project.bookmark() == 3
    api.table.check(rows(1, 2, 3))


@pytest.mark.parametrize("settings", [{}, BY_ID], ids=["full", "incremental"])
def test_nothing_is_committed_before_the_last_page(api, settings):
    api.configure(pagination="page", **settings)
    api.play(records(1), [])
    api.load()
    metadata = api.table.version()
    api.play(records(9), Response(503))
    assert "page 2" in api.refuse()
    assert api.table.version() == metadata


STOPS = {
    "told while it reads": (raw(chunks(START), LINES | CHUNKED, hangs=True), signal.SIGTERM),
    "killed while it reads": (raw(chunks(START), LINES | CHUNKED, hangs=True), signal.SIGKILL),
    "told while it waits": (Response(429, {"Retry-After": "3600"}), signal.SIGTERM),
}


@pytest.mark.parametrize(("answer", "stop"), STOPS.values(), ids=STOPS)
def test_a_run_that_is_stopped_commits_nothing(api, project, answer, stop):
    api.configure(**BY_ID)
    api.play(answer)
    process = project.start("run", "shop")
    wait_until(lambda: api.requests)
    process.send_signal(stop)
    finish(process, (1, -stop, 128 + stop))
    api.play(records(1))
    api.load()
    assert api.asked("after") == [None]
    api.table.check(rows(1))


@pytest.mark.parametrize("method", ["incremental", "window"])
def test_a_failed_run_keeps_its_slices_and_a_failed_reload_the_table(api, method):
    def day(number):
        return [{"id": number, "at": f"2026-03-0{number}T12:00:00Z"}]

    def expected(*numbers):
        return [(number, utc(f"2026-03-0{number}T12:00:00")) for number in numbers]

    params = {"day": "${window_first_date}"}
    api.configure(params=params, replication_method=method, replication_key="at", start="2026-03-01", slice="1d")
    env = clock_at("2026-03-05T06:00:00")
    api.play(day(1), day(2), Response(500))
    api.refuse(env=env)
    api.table.check(expected(1, 2))
    api.requests.clear()
    api.answer = lambda request: day(int(request.query["day"][-1])) if request.query["day"] < "2026-03-05" else []
    api.load(env=env)
    assert api.asked("day")[0] == ("2026-03-02" if method == "incremental" else "2026-03-03")
    api.table.check(expected(1, 2, 3, 4))
    api.play(day(1), Response(500))
    api.refuse("--full", env=env)
    api.table.check(expected(1, 2, 3, 4))


def test_a_record_beyond_its_slice_does_not_move_the_bookmark_past_it(api, project):
    api.configure(params={"day": "${window_first_date}"}, replication_key="at", start="2026-03-01", slice="1d")
    api.play([{"at": "2026-03-04T12:00:00Z"}], Response(500))
    api.refuse(env=clock_at("2026-03-05T06:00:00"))
    assert project.bookmark().startswith("2026-03-02T00:00:00")


def test_a_reload_that_finds_no_record_does_not_silently_keep_the_old_ones(api):
    api.configure(primary_key="id", **BY_ID)
    api.play(records(1), [])
    api.load()
    assert api.load("--full")["warnings"] or api.table.rows() == []


@pytest.mark.parametrize("status", [408, 429, 500, 503])
def test_a_passing_failure_is_tried_again(api, status):
    api.configure()
    api.play(Response(status, body=b"busy"))
    message = api.refuse()
    assert f"{status}: busy" in message and "2 attempts" in message and len(api.requests) == 2
    api.play(Response(status), records(1))
    api.load()
    api.table.check(rows(1))


@pytest.mark.parametrize("status", [304, 400, 403])
def test_a_lasting_failure_is_not(api, status):
    api.configure()
    api.play(Response(status, body=b"no \x1b[31mway" + b"!" * 5000))
    message = api.refuse()
    assert str(status) in message and "\x1b" not in message and len(message) < 600 and len(api.requests) == 1


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_waited_for_and_costs_no_attempt(api, status):
    def answer(_):
        wait = "1" if status == 429 else email.utils.formatdate(time.time() + 2, usegmt=True)
        return Response(status, {"Retry-After": wait}) if len(api.requests) == 1 else records(1)

    api.configure()
    api.answer = answer
    api.load(env={"TIDEGATE_ATTEMPTS": "1"})
    first, second = api.requests
    assert second.at - first.at >= 0.99
    api.table.check(rows(1))


def test_retry_after_holds_for_the_token_too(api, other):
    api.configure({"auth": {"type": "oauth2", "token_url": other.url, "client_id": "me", "client_secret": SECRET}})
    other.play(Response(429, {"Retry-After": "1"}), {"access_token": "abc"})
    api.play(records(1))
    api.load()
    first, second = other.requests
    assert second.at - first.at >= 0.99


def test_too_long_a_wait_fails_at_once(api):
    api.configure()
    api.play(Response(429, {"Retry-After": "86400"}))
    assert "asks for a wait" in api.refuse() and len(api.requests) == 1


def test_one_table_that_fails_does_not_stop_the_others(api, project):
    project.pipeline(api, "gone", "t")
    api.answer = lambda request: records(1) if request.route == "/t" else Response(404)
    assert "404" in api.refuse()
    api.table.check(rows(1))


CURSOR = {"records": "items", "pagination": {"type": "cursor", "next": "next"}}


def test_a_token_goes_back_whole(api):
    api.configure(**CURSOR)
    api.play({"items": [], "next": "\0a\0\0é &\0"}, {"items": []})
    api.load()
    assert api.asked("cursor") == [None, "\0a\0\0é &\0"]


def test_an_empty_page_goes_on_and_a_repeated_token_ends(api):
    api.configure(**CURSOR)
    api.play({"items": records(1), "next": "c2"}, {"items": [], "next": "c3"}, {"items": records(2), "next": "c3"})
    assert "named itself" in str(api.load()["warnings"])
    assert api.asked("cursor") == [None, "c2", "c3"]
    api.table.check(rows(1, 2))


def test_a_page_that_names_itself_after_a_redirect_is_loaded_once(api):
    api.configure(records="items", pagination={"type": "next_url", "next": "next"})
    api.answer = lambda request: redirect("/t/") if request.route == "/t" else {"items": records(1), "next": "/t/"}
    api.load()
    api.table.check(rows(1))


def with_flag(kind, **more):
    return {"records": "items", "pagination": {"type": kind, "more": "more", **more}}


WINDOW = {"replication_method": "window", "replication_key": "at"}
WRONG_ANSWERS = {
    "a circle": (CURSOR, [{"items": [], "next": token} for token in "aba"], "circle"),
    "an ignored page": ({"pagination": "page"}, [records(1)], "ignore"),
    "an ignored offset": ({"pagination": "offset"}, [records(1)], "ignore"),
    "an unread link": ({}, [document(records(1), headers={"Link": "</t?p=2>; rel=next"})], "type: link"),
    "more but no token": (with_flag("cursor", next="next"), [{"items": records(1), "more": True}], "no next page"),
    "more but no offset": (
        with_flag("offset"),
        [{"items": records(1), "more": True}, {"items": [], "more": True}],
        "more",
    ),
    "no flag": (with_flag("page"), [{"items": records(1)}], "pagination.more"),
    "a token that is an object": (CURSOR, [{"items": records(1), "next": {"a": 1}}], "single value"),
    "redirects for ever": ({}, [redirect("/t")], "10 times"),
    "no list": ({}, [{"data": records(1)}], "data"),
    "an error for a list": ({"records": "data"}, [{"error": "down"}], "no list"),
    "an error beside no list": ({"records": "data"}, [{"data": None, "errors": [{"message": "down"}]}], "data"),
    "no object": ({}, [[{"id": 1}, 2]], "record 2"),
    "a web page": ({}, [Response(200, body=b"<html>Sign in</html>")], "JSON"),
    "lines for a document": ({}, [Response(200, body=START + REST)], "format: jsonl"),
    "a bad line": ({}, [Response(200, LINES, START + b"{oops\n" + REST)], "line 2"),
    "an endless line": ({}, [Response(200, LINES | GZIP, gzip.compress(b"x" * (65 << 20), 1))], "64 MiB"),
    "a name twice": ({"flatten": "of"}, [[{"id": 1, "of_id": 3, "of": {"id": 2}}]], "twice"),
    "no Unix time": ({"unix_times": {"at": "s"}}, [[{"at": 1772323200000}]], "unix_times"),
    "no key": ({"primary_key": "id"}, [[{"id": 1}, {"v": "x"}]], "key"),
    "no cursor": ({"replication_key": "Updated"}, [[{"updated_": 1}]], "replication_key"),
    "no time in a window": (WINDOW, [[{"at": "2026-03-01"}, {"at": None}]], "replication_key"),
}


@pytest.mark.parametrize(("settings", "answers", "expected"), WRONG_ANSWERS.values(), ids=WRONG_ANSWERS)
def test_the_table_fails_on(api, settings, answers, expected):
    api.configure(**settings)
    api.play(*answers)
    assert expected in api.refuse()
    assert not api.table.exists()


@pytest.mark.parametrize(
    ("settings", "expected"), [({"replication_key": "v"}, "as its cursor"), (WINDOW, "incremental")]
)
def test_a_replication_key_of_the_wrong_type_is_a_mistake_in_the_pipeline(api, settings, expected):
    api.configure(**settings)
    api.play([{"v": "text", "at": 5}])
    assert expected in api.refuse(status=2)
    assert not api.table.exists()


def test_a_link_to_a_file_is_not_followed(api, tmp_path):
    (tmp_path / "own.json").write_text(json.dumps(records(1)))
    url = (tmp_path / "own.json").as_uri()
    api.configure(pagination="link")
    for answer in (redirect(url), document([], headers={"Link": f"<{url}>; rel=next"})):
        api.play(answer)
        assert "http or https" in api.refuse()


AUTHS = {
    "bearer": {"type": "bearer", "token": "${HIDDEN}"},
    "basic": {"type": "basic", "username": "me", "password": "${HIDDEN}"},
    "header": {"type": "header", "name": "X-Key", "value": "${HIDDEN}"},
    "oauth2": {"type": "oauth2", "token_url": "${API}/token", "client_id": "me", "client_secret": "${HIDDEN}"},
}


@pytest.mark.parametrize("auth", AUTHS)
def test_credentials_stay_with_their_origin(api, other, auth):
    def linked(number, url):
        return document(records(number), headers={"Link": f"<{url}>; rel=next"})

    def credentials(request):
        return {"Authorization", "X-Key", "X-Tenant"} & set(request.headers)

    pages = {
        "/token": {"access_token": "issued"},
        "/t": redirect("/moved", 301),
        "/moved": redirect(f"{other.url}/1", 307),
        "/1": linked(1, "2"),
        "/2": linked(2, f"{api.url}/3"),
        "/3": linked(3, f"{other.url.removeprefix('http:')}/4"),
        "/4": records(4),
    }
    api.answer = other.answer = lambda request: pages[request.route]
    api.configure({"auth": AUTHS[auth], "headers": {"X-Tenant": "ours"}}, params={"key": SECRET}, pagination="link")
    api.load(env={"HIDDEN": SECRET, "API": api.url})
    api.table.check(rows(1, 2, 3, 4))
    assert [len(credentials(request)) for request in api.requests if request.route != "/token"] == [2, 2, 2]
    assert [request.path for request in other.requests] == ["/1", "/2", "/4"]
    assert not any(map(credentials, other.requests))


def test_a_next_url_elsewhere_gets_no_credentials_and_its_refusal_says_why(api, other):
    api.configure({"auth": AUTHS["bearer"]}, records="items", pagination={"type": "next_url", "next": "next"})
    api.play({"items": records(1), "next": f"{other.url}/2?signature={SECRET}x"})
    other.play(Response(401))
    message = api.refuse(env={"HIDDEN": SECRET})
    assert other.url in message and "credentials" in message and "hunter2" not in message
    assert [request.headers.get("Authorization") for request in other.requests] == [None]


def test_a_client_secret_follows_no_redirect(api, other):
    api.configure({"auth": AUTHS["oauth2"]})
    api.play(redirect(other.url, 307))
    assert "token_url" in api.refuse(env={"HIDDEN": SECRET, "API": api.url})
    assert other.requests == []


def everything_said(project, *runs):
    """By those runs, by the commands that report on them, and in the lake."""
    commands = [("status",), ("logs", "shop"), ("sessions", "shop"), ("state", "show", "shop")]
    runs += tuple(project.tidegate(*command, "--output", "json", status=(0, 1, 2, 3)) for command in commands)
    stored = (path.read_bytes().decode("latin-1") for path in project.lake.rglob("*") if path.is_file())
    return "".join(run.stdout + run.stderr for run in runs) + "".join(stored)


PLACES = {name: ({"auth": auth}, {}) for name, auth in AUTHS.items()} | {
    "oauth2 in the body": ({"auth": AUTHS["oauth2"] | {"credentials_in": "body"}}, {}),
    "headers": ({"headers": {"X-Own": "${HIDDEN}"}}, {}),
    "a param": ({}, {"params": {"api_key": "${HIDDEN}"}}),
    "a variable in a param": ({}, {"params": {"appid": "${API_TOKEN}"}}),
    "a variable in the path": ({}, {"path": "/${API_TOKEN}/t"}),
    "a variable in the URL": ({"url": "${API}/${API_TOKEN}"}, {}),
}


@pytest.mark.parametrize(("source", "table"), PLACES.values(), ids=PLACES)
def test_a_secret_is_not_shown_or_stored_though_the_api_repeats_it(api, project, source, table):
    def echo(request):
        return Response(400, body=f"echo {request.path} {request.body} {list(request.headers.values())}".encode())

    project.env |= {"HIDDEN": SECRET, "API_TOKEN": "hunter2-0123456789", "API": api.url}
    token = {"access_token": "hunter2-issued"}
    api.configure(source, replication_key="id", **table)
    api.answer = lambda request: token if request.route == "/token" else records(1)
    runs = [project.tidegate("run", "shop")]
    sent = {
        request.headers["Authorization"].split()[1] for request in api.requests if "Authorization" in request.headers
    }
    for answer in (echo, lambda request: token if request.route == "/token" else echo(request)):
        api.answer = answer
        runs.append(project.tidegate("run", "shop", "--output", "json", status=1))
        assert "echo" in runs[-1].stderr
    said = everything_said(project, *runs)
    assert [secret for secret in ("hunter2", *sent) if secret in said] == []


SPELLINGS = {
    "percent-encoded": (AUTHS["bearer"], quote(SECRET, safe="")),
    "with an escaped slash": (AUTHS["bearer"], SECRET.replace("/", "\\/")),
    "where the message is cut": (AUTHS["bearer"], "." * 290 + SECRET),
    "as a user with a dummy password": ({"type": "basic", "username": "${HIDDEN}", "password": "X"}, SECRET),
}


@pytest.mark.parametrize(("auth", "said"), SPELLINGS.values(), ids=SPELLINGS)
def test_a_secret_is_blotted_out(api, auth, said):
    api.configure({"auth": auth})
    api.play(Response(401, body=said.encode()))
    assert "hunter2" not in api.refuse(env={"HIDDEN": SECRET})
