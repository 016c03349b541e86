"""A Singer tap that acts out FOLDER/script.json, and notes how it was called. See scripted_tap.py.

Usage: tap_program.py FOLDER --config FILE [--discover] [--catalog FILE] [--properties FILE] [--state FILE]
"""

import json
import os
import signal
import sys
import time


def load(path):
    with open(path, encoding="utf-8") as file:
        return json.load(file)


class Actor:
    """Each public method is a step that a script can name."""

    def __init__(self, folder, files, script):
        self._folder = folder
        self._files = files
        self._lines_left = script["fail_after"]
        self._state = load(files["--state"]) if "--state" in files else {}
        self._catalog = load(files[script["flag"]]) if script["flag"] in files else None
        self._selects = script["catalog"] is not None

    def out(self, text, times=1):
        if self._lines_left is not None:
            self._lines_left -= 1
            if self._lines_left < 0:
                self.exit(1)
        sys.stdout.buffer.write(text.encode(errors="surrogateescape") * times)
        sys.stdout.flush()

    def err(self, text, times=1):
        sys.stderr.buffer.write(text.encode(errors="surrogateescape") * times)
        sys.stderr.flush()

    def exit(self, status):
        os._exit(status)

    def kill(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def wait(self, name):
        """Says that it is here, and stays until the test lets it go on, or has surely ended."""
        open(f"{self._folder}/{name}.reached", "w").close()
        deadline = time.monotonic() + 150
        while not os.path.exists(f"{self._folder}/{name}.go") and time.monotonic() < deadline:
            time.sleep(0.005)

    def ignore_sigterm(self):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def daemon(self):
        """Leaves a process in a session of its own, which holds the tap's output open."""
        child = os.fork()
        if child == 0:
            os.setsid()
            self.wait("daemon")
            os._exit(0)
        with open(f"{self._folder}/daemon.pid", "w") as file:
            file.write(str(child))

    def rewrite_config(self, config):
        with open(self._files["--config"], "w") as file:
            json.dump(config, file)

    def feed(self, schema, records, every, path):
        """A well-behaved stream. Its bookmark, at `path` in the state, is how many records it has sent."""
        stream = schema["stream"]
        if self._selects and stream not in selected(self._catalog or {"streams": []}):
            return
        holder = self._state
        for key in path:
            holder = holder.setdefault(key, {})
        self._send(schema)
        for place in range(holder.get("sent", 0), len(records)):
            self._send({"type": "RECORD", "stream": stream, "record": records[place]})
            holder["sent"] = place + 1
            if holder["sent"] % every == 0:
                self.state()
        self.state()

    def state(self):
        self._send({"type": "STATE", "value": self._state})

    def needs_catalog(self, complaint):
        """Fails only if it has been given work."""
        if self._catalog:
            sys.exit(complaint)

    def _send(self, message):
        self.out(json.dumps(message) + "\n")


def metadata(stream):
    """By column, and the stream's own under None."""
    return {(part["breadcrumb"] or [None])[-1]: part["metadata"] for part in stream["metadata"]}


def selected(catalog):
    return [stream["tap_stream_id"] for stream in catalog["streams"] if metadata(stream)[None].get("selected")]


def main(folder, *arguments):
    script = load(f"{folder}/script.json")
    words = [word for word in arguments if word != "--discover"]
    files = dict(zip(words[::2], words[1::2], strict=True))
    call = {"pid": os.getpid(), "cwd": os.getcwd(), "discovers": "--discover" in arguments, "paths": files}
    call["mode"] = os.stat(os.path.dirname(files["--config"])).st_mode & 0o777
    for flag, path in files.items():
        with open(path, encoding="utf-8") as file:
            call[flag] = file.read()
    with open(f"{folder}/calls.jsonl", "a") as log:
        log.write(json.dumps(call) + "\n")

    actor = Actor(folder, files, script)
    if script["refuses"] in files:
        actor.err(f"Error: No such option: {script['refuses']}\n")
        actor.exit(2)
    if call["discovers"] and script["catalog"] is not None:
        print(json.dumps({"streams": script["catalog"]}))
        return
    for name, *parameters in script["steps"]:
        getattr(actor, name)(*parameters)


if __name__ == "__main__":
    main(*sys.argv[1:])
