"""A standalone Spark cluster on loopback, and a Spark session that answers SQL."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pyarrow as pa

from support.processes import Process, free_ports
from support.project import SANITIZER_OPTIONS

HERE = Path(__file__).parent
ENV = Path(sys.prefix) / f"spark-{hashlib.sha256((HERE.parent / 'spark.yml').read_bytes()).hexdigest()[:10]}"
# These start soonest, and take the least from the work beside them.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.net.preferIPv4Stack=true"


def spark_variables(folder: Path) -> dict[str, str]:
    if not (ENV / ".ready").exists():
        raise FileNotFoundError(f"Spark is not installed: run `make {ENV}/.ready`")
    return {
        "SPARK_HOME": str(next(ENV.glob("lib/python3.*/site-packages/pyspark"))),
        "JAVA_HOME": str(ENV / "lib/jvm"),
        "JAVA_TOOL_OPTIONS": f"{JAVA_OPTIONS} -Djava.io.tmpdir={folder}",
        "PYSPARK_PYTHON": str(ENV / "bin/python"),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_CONF_DIR": str(folder),
        **SANITIZER_OPTIONS,
    }


def descendants(pid: int) -> list[int]:
    children: list[int] = []
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):
                children += map(int, listing.read_text().split())
    return [*children, *(below for child in children for below in descendants(child))]


def command_line(pid: int) -> list[str]:
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
    return []


class Cluster(Process):
    """A master and two workers of one core each, which have no credentials. All their logs are beneath `folder`."""

    def _start(self) -> None:
        self.url = f"spark://127.0.0.1:{self.port}"
        (self._page,) = free_ports(1)
        self.workers: list[subprocess.Popen[bytes]] = []
        (self.folder / "events").mkdir()
        self.configure()
        self._daemon("master.Master", "--port", str(self.port), "--webui-port", str(self._page))
        self._wait_for("/json/", port=self._page)
        self._cleanup.callback(lambda: [self.kill(worker) for worker in self.workers[:]])
        self.fill_up()

    def _daemon(self, name: str, *arguments: str) -> None:
        variables = spark_variables(self.folder) | {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
        program = f"{variables['SPARK_HOME']}/bin/spark-class"
        self._launch(program, f"org.apache.spark.deploy.{name}", "--host", "127.0.0.1", *arguments, **variables)

    def configure(self, **more: str) -> None:
        """For the applications that follow. A name's underscores stand for dots."""
        settings = {
            "master": self.url,
            "driver.host": "127.0.0.1",
            "driver.memory": "512m",
            "executor.memory": "512m",
            "ui.enabled": "false",
            "eventLog.enabled": "true",
            "eventLog.compress": "false",
            "eventLog.dir": str(self.folder / "events"),
        } | {name.replace("_", "."): value for name, value in more.items()}
        lines = [f"spark.{name} {value}\n" for name, value in settings.items()]
        (self.folder / "spark-defaults.conf").write_text("".join(lines))

    def env(self) -> dict[str, str]:
        """With which tidegate finds it."""
        return spark_variables(self.folder)

    def fill_up(self) -> None:
        while len(self.workers) < 2:
            options = ["--cores", "1", "--memory", "1g", "--webui-port", "0", "--work-dir", str(self.folder / "work")]
            self._daemon("worker.Worker", *options, self.url)
            self.workers.append(self._process)
        deadline = time.monotonic() + 120
        while self.state()["aliveworkers"] != 2:
            assert time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.1)

    def state(self) -> dict[str, object]:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{self._page}/json/") as page:
            return dict(json.load(page))

    def tasks_of(self, worker: subprocess.Popen[bytes]) -> list[int]:
        return [pid for pid in descendants(worker.pid) if command_line(pid)[-1:] == ["task"]]

    def kill(self, worker: subprocess.Popen[bytes]) -> None:
        """With all that it runs, as when its machine fails."""
        for pid in [worker.pid, *descendants(worker.pid)]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.workers.remove(worker)


class Session(Process):
    """Spark with Iceberg's runtime, on this machine's disk."""

    def _start(self) -> None:
        variables = self._environment() | spark_variables(self.folder)
        with (self.folder / "log").open("w") as log:
            command = [ENV / "bin/python", HERE / "spark_session.py", *ENV.glob("jars/*.jar")]
            self._child = subprocess.Popen(
                command, env=variables, cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        self._cleanup.callback(self._child.communicate)
        self._catalogs: dict[Path, str] = {}

    def sql(self, lake: Path, statement: str) -> pa.Table:
        """`{lake}` in the statement is a catalog of that folder."""
        name = self._catalogs.setdefault(lake, f"lake{len(self._catalogs)}")
        assert self._child.stdin and self._child.stdout
        self._child.stdin.write(json.dumps([name, str(lake), statement.replace("{lake}", name)]).encode() + b"\n")
        self._child.stdin.flush()
        answer = self._child.stdout.readline().decode()
        assert answer == "done\n", answer or (self.folder / "log").read_text()
        return pa.ipc.open_stream((self.folder / "result").read_bytes()).read_all()
