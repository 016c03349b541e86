"""Who may ask `serve`, and how much."""

import socket
import time
from contextlib import ExitStack, suppress

import pytest
from support.schedules import Flow, running
from support.web import TOKEN, serving

RUN = "/api/v1/pipelines/shop/run"


def listening_addresses(port):
    with open("/proc/net/tcp") as table:
        rows = [line.split() for line in table]
    return [row[1].partition(":")[0] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"]


def test_it_listens_on_loopback(site):
    assert listening_addresses(site.port) == ["0100007F"]
    assert site.send("GET", "/healthz").text == "ok\n"


@pytest.mark.parametrize("token", ["", "short", "long enough but with spaces"])
def test_another_address_needs_a_good_token(project, token):
    error = project.error("serve", "--host=0.0.0.0", "--port=0", env={"TIDEGATE_TOKEN": token}, status=2)
    assert "TIDEGATE_TOKEN" in error
    assert not token or token not in error


def test_no_web(project):
    with running(project, "serve", "--no-web") as program:
        program.wait_for("schedules")
        assert "listening" not in program.log()


def test_other_sites_can_neither_read_nor_start(shop, site):
    for headers in [
        {"Host": f"rebound.example:{site.port}"},
        {"Host": "127.0.0.1.example"},
        {"Host": "localhost.example"},
        {"Host": ""},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        for method, path in [
            ("GET", "/api/v1/overview"),
            ("GET", "//%61pi/v1/tables"),
            ("GET", "/metrics"),
            ("POST", RUN),
        ]:
            answer = site.send(method, path, headers=headers)
            assert answer.status == 403, (headers, path)
            assert "Access-Control-Allow-Origin" not in answer.headers
    assert site.send("POST", RUN, "{}", {"Content-Type": "text/plain"}).status == 415
    assert site.send("OPTIONS", RUN).status == 405
    assert site.get("/activity")["jobs"] == []
    assert site.send("GET", "/api/v1/overview", headers={"Origin": site.url}).status == 200
    assert site.send("GET", "/api/v1/overview", headers={"Host": f"localhost:{site.port}"}).status == 200
    page = site.send("GET", "/models/m", headers={"Sec-Fetch-Site": "cross-site"})
    assert page.status == 200
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]


def test_a_token_guards_all_data_and_reaches_no_run(project):
    flow = Flow(project).write({"+a": {"sh>": "env > marks"}})
    bearer = {"Authorization": f"Bearer {TOKEN}", "Host": "lake.example"}
    with serving(project, env={"TIDEGATE_TOKEN": TOKEN}) as site:
        for wrong in [{}, {"Authorization": f"Bearer {TOKEN[:-1]}x"}, {"Authorization": f"Bearer {TOKEN}x"}]:
            for method, path in [("GET", "/api/v1/overview"), ("GET", "/metrics"), ("POST", "/api/v1/query")]:
                assert site.send(method, path, headers=wrong).status == 401
        assert [site.send("GET", path).status for path in ("/", "/healthz")] == [200, 200]
        assert site.send("GET", "/metrics", headers=bearer | {"Origin": "https://other.example"}).status == 403
        assert site.send("POST", "/api/v1/workflows/flow/run", headers=bearer).status == 202
        site.program.wait_for("run flow: success")
        assert TOKEN not in site.program.log()
    assert flow.marks()
    assert TOKEN not in "".join(flow.marks())


def test_no_path_leads_to_a_file(project, site):
    project.write(".env", "SECRET=s3cr3t")
    page = site.send("GET", "/").text
    for path in ("/.env", "/../.env", "/%2e%2e%2f.env", f"/{project.folder}/.env"):
        assert site.send("GET", path).text == page


def exchange(site, data):
    with socket.create_connection(("127.0.0.1", site.port), timeout=30) as connection:
        with suppress(ConnectionError):
            connection.sendall(data)
        return connection.recv(1000).decode()


def test_oversized_requests_are_refused(site):
    head = b"POST /api/v1/query HTTP/1.1\r\nHost: localhost\r\n"
    assert " 413 " in exchange(site, head + b"Content-Length: 9000000000\r\n\r\n")
    chunk = b"4000\r\n" + b" " * 0x4000 + b"\r\n"
    assert " 413 " in exchange(site, head + b"Transfer-Encoding: chunked\r\n\r\n" + chunk * 5 + b"0\r\n\r\n")
    assert " 414 " in exchange(site, b"GET /" + b"a" * 9000 + b" HTTP/1.1\r\n\r\n")
    assert " 400 " in exchange(site, head + b"A: b\r\n" * 1000 + b"\r\n")
    assert site.rows("SELECT 1") == [["1"]]


def test_slow_requests_are_cut_off_and_hold_up_nobody(site):
    with ExitStack() as stack:
        slow = [stack.enter_context(socket.create_connection(("127.0.0.1", site.port))) for _ in range(30)]
        for connection in slow:
            connection.sendall(b"GET /healthz HTTP/1.1\r\nA: ")
        assert site.send("GET", "/healthz").status == 200
        with pytest.raises(ConnectionError):
            for _ in range(600):
                slow[0].sendall(b"a")
                time.sleep(0.1)
