"""Singer messages, and a tap that sends them. A step is a message, a line, or a tuple that tap_program.py knows."""

import contextlib
import json
import sys
from pathlib import Path

from support.databases import wait_until

PROGRAM = Path(__file__).with_name("tap_program.py")
COLUMNS = {"id": "integer", "v": "string"}
FAIL = ("exit", 1)


def object_of(columns):
    """A column is a JSON Schema, or just the name of its type."""
    kinds = {name: {"type": ["null", kind]} if isinstance(kind, str) else kind for name, kind in columns.items()}
    return {"type": "object", "properties": kinds}


def schema(stream="t", key=("id",), columns=COLUMNS):
    return {"type": "SCHEMA", "stream": stream, "schema": object_of(columns), "key_properties": list(key)}


def record(number, v="a", stream="t", version=None, **more):
    message = {"type": "RECORD", "stream": stream, "record": {"id": number, "v": v, **more}}
    return message | ({"version": version} if version else {})


def state(**sent):
    return {"type": "STATE", "value": bookmarks(**sent)}


def bookmarks(**sent):
    return {"bookmarks": {stream: {"sent": count} for stream, count in sent.items()}}


def activate(version, stream="t"):
    return {"type": "ACTIVATE_VERSION", "stream": stream, "version": version}


def rows(count):
    return [(number, f"v{number}") for number in range(count)]


def feed(stream, records, key=("id",), every=1000, path=None, columns=COLUMNS):
    """Sends those of the records, which may be rows of `id` and `v`, that come after its bookmark."""
    records = [one if isinstance(one, dict) else {"id": one[0], "v": one[1]} for one in records]
    return "feed", schema(stream, key, columns), records, every, path or ["bookmarks", stream]


def entry(stream_id, key=("id",), columns=COLUMNS, own=None, **more):
    """A stream of a catalog. `own` is its metadata."""
    metadata = [{"breadcrumb": [], "metadata": {"table-key-properties": list(key), **(own or {})}}]
    return {"tap_stream_id": stream_id, "stream": stream_id, "schema": object_of(columns), "metadata": metadata} | more


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class ScriptedTap:
    """The source of the project's pipeline `shop`. It has a --discover once it is given a `catalog`."""

    def __init__(self, project):
        self.project = project
        self.folder = project.folder.parent / "tap"
        self.temporary = project.folder.parent / "temporary"
        self.folder.mkdir()
        self.temporary.mkdir()
        project.env["TMPDIR"] = str(self.temporary)
        self.command = [sys.executable, "-IS", str(PROGRAM), str(self.folder)]
        self.catalog = None
        self.flag = "--catalog"  # It ignores the other, unless it refuses it.
        self.refuses = None
        self.pipeline()

    def pipeline(self, *tables, catalog=None, target=None, **source):
        self.catalog = catalog or self.catalog
        source = {"tap": self.command, "discover": self.catalog is not None} | source
        self.project.pipeline(source, *tables, **({"target": target} if target else {}))

    def script(self, *steps, fail_after=None):
        """With `fail_after`, it exits with status 1 in place of writing one more line than that."""
        lines = (json.dumps(step) if isinstance(step, dict) else step for step in steps)
        script = {"steps": [("out", step + "\n") if isinstance(step, str) else step for step in lines]}
        script |= {"catalog": self.catalog, "flag": self.flag, "refuses": self.refuses, "fail_after": fail_after}
        (self.folder / "script.json").write_text(json.dumps(script))

    def run(self, *steps, arguments=()):
        self.script(*steps)
        return self.project.run(*arguments)

    def error(self, *steps, arguments=(), status=1):
        self.script(*steps)
        return self.project.error("run", "shop", *arguments, status=status)

    @contextlib.contextmanager
    def waiting(self, *steps, **options):
        """A run whose tap has come to the step ("wait", "here")."""
        self.script(*steps)
        process = self.project.start("run", "shop", **options)
        try:
            wait_until(lambda: (self.folder / "here.reached").exists() or process.poll() is not None)
            assert process.poll() is None, process.communicate()
            yield process
        finally:
            process.kill()
            process.wait()

    def go_on(self):
        (self.folder / "here.go").touch()

    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls.jsonl").read_text().splitlines()]

    def given(self, flag):
        """What the file after this flag held when the tap last started, or None."""
        return json.loads(self.calls()[-1].get(flag, "null"))

    def saved(self):
        return self.project.json("state", "show", "shop").get("tap_state")

    def survivors(self):
        """The tap's processes and private files that are still there."""
        pids = [call["pid"] for call in self.calls()] + [path.read_text() for path in self.folder.glob("*.pid")]
        return [pid for pid in pids if is_alive(pid)] + list(self.temporary.iterdir())
