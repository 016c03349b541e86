"""An HTTP API on loopback that answers as a test says, down to the byte."""

import datetime
import json
import threading
import time
import zlib
from urllib.parse import parse_qs, urlsplit

from support.files import jsonl
from support.http_proxy import Handler, HttpServer, Response
from support.project import BUILD

LINES = {"Content-Type": "application/x-ndjson"}
SPAN = {"from": "${window_start}", "to": "${window_end}"}
WINDOW = {"replication_method": "window", "replication_key": "at"}


def utc(text):
    return datetime.datetime.fromisoformat(text).replace(tzinfo=datetime.UTC)


def clock_at(text):
    """The variables that make it that time, in UTC, for a program that starts now."""
    shift = round(utc(text).timestamp() - time.time())
    return {"LD_PRELOAD": str(BUILD / "libclock_shifter.so"), "CLOCK_SHIFT": str(shift)}


def records(*ids):
    return [{"id": number, "v": f"v{number}"} for number in ids]


def rows(*ids):
    return [(number, f"v{number}") for number in ids]


def document(value, status=200, headers=None):
    return Response(status, {"Content-Type": "application/json"} | (headers or {}), json.dumps(value).encode())


def lines(values, headers=None):
    return Response(200, LINES | (headers or {}), jsonl(*values).encode())


def redirect(url, status=302):
    return Response(status, {"Location": url})


def chunks(*pieces):
    """An empty piece ends a body."""
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)


def unfinished_gzip(data):
    """What a server has sent after flushing `data`, with more to come."""
    packer = zlib.compressobj(wbits=31)
    return packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH)


class Raw(Response):
    """Exactly these bytes, after which the connection is closed, or else stays silent."""

    def __init__(self, data, hangs=False):
        super().__init__(200, body=data)
        self.hangs = hangs


def raw(body, headers, **more):
    """A 200 whose length and chunks are the caller's business."""
    head = "".join(f"{name}: {value}\r\n" for name, value in ({"Connection": "close"} | headers).items())
    return Raw(f"HTTP/1.1 200 OK\r\n{head}\r\n".encode() + body, **more)


class RawHandler(Handler):
    def _send(self, response):
        if not isinstance(response, Raw):
            return super()._send(response)
        self.close_connection = True
        self.wfile.write(response.body)
        if response.hangs:
            self.rfile.read(1)


class Api:
    """`answer` gets a request, with its `route`, `query` and arrival `at`, and gives a Response or a JSON value.

    None cuts the connection. The first exception that it raises is raised again on leaving `with`.
    """

    def __init__(self):
        self.requests = []
        self._errors = []

    def __enter__(self):
        self._server = HttpServer(self._answer)
        self._server.RequestHandlerClass = RawHandler
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self._errors:
            raise self._errors[0]

    def answer(self, request):
        return Response(404)

    def play(self, *answers):
        """One for each request in turn, and the last for all that follow."""
        left = list(answers)
        self.requests.clear()
        self.answer = lambda _: left.pop(0) if len(left) > 1 else left[0]

    def asked(self, *names):
        """Those params of each request since the last call."""
        found = [tuple(request.query.get(name) for name in names) for request in self.requests]
        self.requests.clear()
        return found if len(names) > 1 else [value for (value,) in found]

    def _answer(self, request):
        url = urlsplit(request.path)
        request.at, request.route = time.monotonic(), url.path
        request.query = {name: values[-1] for name, values in parse_qs(url.query, keep_blank_values=True).items()}
        self.requests.append(request)
        try:
            answer = self.answer(request)
        except BaseException as error:  # What pytest.fail() raises is no Exception.
            self._errors.append(error)
            return None
        return answer if answer is None or isinstance(answer, Response) else document(answer)


class ProjectApi(Api):
    """The source of the pipeline `shop`, whose one table is `t`."""

    def __init__(self, project):
        super().__init__()
        self.project = project
        self.table = project.table()
        project.env["TIDEGATE_ATTEMPTS"] = "2"

    def configure(self, source=None, schedule=None, **table):
        more = {"schedule": schedule} if schedule else {}
        self.project.pipeline({"url": self.url} | (source or {}), {"name": "t"} | table, **more)

    def load(self, *arguments, **options):
        return self.project.run(*arguments, **options)["t"]

    def refuse(self, *arguments, status=1, **options):
        """The error and its hint."""
        return self.project.error("run", "shop", *arguments, status=status, **options)
