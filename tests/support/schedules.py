"""Workflows, the program's calendar, a running `serve`, and a server that takes its webhook."""

import json
import signal
import textwrap
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from support.databases import wait_until
from support.project import BUILD

# Commands for `sh>`. MARK notes the session, and GATE holds it for as long as the file `closed` is there.
MARK = "echo ${session_time} >> marks"
GATE = "while [ -e closed ]; do sleep 0.02; done"


def at(when):
    """The variables under which the program's calendar now shows `when`, which is in UTC unless it has an offset."""
    instant = datetime.fromisoformat(when)
    shift = instant.replace(tzinfo=instant.tzinfo or UTC).timestamp() - int(time.time())
    return {"LD_PRELOAD": str(BUILD / "libclock_shifter.so"), "CLOCK_SHIFT": str(int(shift))}


def put(project, path, text=""):
    """In one step, so that `serve` never reads half of it."""
    (project.folder / path).parent.mkdir(parents=True, exist_ok=True)
    project.write("draft", textwrap.dedent(text))
    (project.folder / "draft").replace(project.folder / path)


class Flow:
    """One workflow of a project, and the lines that its steps add to the file `marks`."""

    def __init__(self, project, name="flow"):
        self.project = project
        self.name = name

    def write(self, document):
        text = document if isinstance(document, str) else yaml.safe_dump(document, sort_keys=False, width=10**6)
        put(self.project, f"workflows/{self.name}.dig", text)
        return self

    def schedule(self, schedule, command=MARK, **keys):
        return self.write({**keys, "schedule": schedule, "+step": {"sh>": command}})

    def run(self, *arguments, session="2026-04-01", **options):
        return self.project.tidegate("run", self.name, "--session", session, *arguments, **options)

    def due(self, when, *arguments, **options):
        """Runs what is due at that time, and gives the new marks."""
        before = len(self.marks())
        self.project.tidegate("run", "--due", *arguments, env=at(when), **options)
        return self.marks()[before:]

    def marks(self, file="marks"):
        path = self.project.folder / file
        return path.read_text().splitlines() if path.exists() else []

    def sessions(self):
        """Oldest first."""
        return self.project.json("sessions", self.name, "--last", "1000")[::-1]

    def statuses(self):
        return [record["status"] for record in self.sessions()]

    def touch(self, file):
        put(self.project, file)

    def remove(self, file):
        (self.project.folder / file).unlink()


class Running:
    """The program in the background. What it prints goes to a file, to be read meanwhile."""

    def __init__(self, project, arguments, env):
        self._path = project.folder.parent / f"log-{time.monotonic_ns()}"
        with self._path.open("w") as log:
            self.process = project.start(*arguments, env=env, stdout=log, stderr=log)

    def log(self):
        return self._path.read_text()

    def wait_until(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.log()

    def wait_for(self, text, count=1):
        self.wait_until(lambda: self.log().count(text) >= count)

    def ends(self, status=0):
        assert self.process.wait(60) == status, self.log()

    def stop(self, status=0, stop=signal.SIGTERM):
        self.process.send_signal(stop)
        self.ends(status)


@contextmanager
def running(project, *arguments, env=None):
    program = Running(project, arguments, env)
    try:
        yield program
    finally:
        program.process.kill()
        program.process.wait()


class Webhook(ThreadingHTTPServer):
    """Keeps what is posted to `url`. It answers with `statuses` in turn and then with 200, once `answers` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/s3cr3t-path"
        self.posts = []
        self.statuses = []
        self.answers = threading.Event()
        self.answers.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answers.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.answers.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
