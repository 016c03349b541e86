"""The job that tidegate gives to spark-submit. It carries lines that it cannot read between the driver and its tasks.

It and the driver share a private folder:

    application   written by us: the application's id
    width         written by us once there is an executor, and when that changes: the cores that we have
    N.work        a title, the setup and the tasks, a line each. It is removed to stop them
    N.answers     we add a line of JSON for each task that is done, or one with the "message" of a failure

A task is `tidegate task`. It reads the key, the setup and its own line, and stops if its input is closed. It prints
its answer, or a failure as JSON. Status 1 asks for another attempt, and status 2 for none.

The key reaches the workers in a closure, and so through Spark's own connections. It is in no setting, on no command
line and in no file of ours.
"""

import glob
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyspark import AccumulatorParam, InheritableThread, SparkConf, SparkContext, SparkFiles

POLL_SECONDS = 0.01
FINAL = 2


class Gathering(AccumulatorParam):  # type: ignore[misc]
    """An accumulator brings each answer as its task ends, where `collect` would bring none unless all succeed."""

    def zero(self, value: Iterable[str]) -> deque[str]:
        return deque()

    def addInPlace(self, lines: deque[str], more: Iterable[str]) -> deque[str]:
        lines.extend(more)
        return lines


def find_program(named: str, of_driver: str) -> str:
    shipped = glob.glob(os.path.join(glob.escape(SparkFiles.get("tidegate")), "*", "bin", "tidegate"))
    return named or next(iter(shipped), "") or (of_driver if os.path.exists(of_driver) else "tidegate")


def run_task(program: str, number: int, lines: str) -> str:
    """On a worker. Spark tries again after an exception."""
    with tempfile.TemporaryFile() as errors:
        try:
            child = subprocess.Popen([program, "task"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
        except OSError as error:
            hint = "install it there and name it in `spark.tidegate.program`, or ship it with `spark.archives`"
            return json.dumps({"message": f"a worker cannot start {program}: {error.strerror}", "hint": hint})
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError), child:  # Its status then says what became of it.
            child.stdin.write(lines.encode())
            child.stdin.flush()
            output = child.stdout.read().decode(errors="replace").strip()
            if child.wait() == 0:
                return json.dumps({"task": number, "answer": output})
            if output.startswith("{") and child.returncode == FINAL:
                return output
            if output.startswith("{"):
                raise RuntimeError(f"tidegate failed: {output}")
        errors.seek(0)
        words = errors.read()[-500:].decode(errors="replace").strip()
    failure = {"message": f"a task ended with status {child.wait()}: {words}"}
    raise RuntimeError(f"tidegate failed: {json.dumps(failure)}")


def failure_of(error: Exception) -> str:
    text = str(error)
    if ours := re.search(r"RuntimeError: tidegate failed: (\{.*\})", text):
        return ours[1]
    cause = next((line for line in text.splitlines() if "Exception" in line), text)
    return json.dumps({"message": "Spark gave up: " + cause.strip(": ")[:500]})


def do_work(spark: Any, path: Path, answers: Any, key: str, of_driver: str) -> None:
    """Until its tasks are done, or its file is removed."""
    named = spark.getConf().get("spark.tidegate.program", "")

    def run_all() -> None:
        try:
            title, setup, *tasks = path.read_text(encoding="utf-8").split("\n")[:-1]

            def run_one(task: tuple[int, str]) -> None:
                answers.add([run_task(find_program(named, of_driver), task[0], f"{key}\n{setup}\n{task[1]}\n")])

            spark.setJobGroup(path.stem, title, interruptOnCancel=True)
            spark.parallelize(list(enumerate(tasks)), len(tasks)).foreach(run_one)
            # The driver reads this only if it still lacks an answer.
            answers.value.append(json.dumps({"message": "Spark has lost the answer of a task"}))
        except Exception as error:
            answers.value.append(failure_of(error))

    job = InheritableThread(run_all, daemon=True)
    job.start()
    with path.with_suffix(".answers").open("a", encoding="utf-8") as file:
        while path.exists():
            while answers.value:
                print(answers.value.popleft(), file=file, flush=True)
            time.sleep(POLL_SECONDS)
    while job.is_alive():
        spark.cancelJobGroup(path.stem)
        job.join(1)


def publish(path: Path, value: object) -> None:
    path.with_suffix(".new").write_text(str(value))
    path.with_suffix(".new").rename(path)


def main() -> None:
    folder, of_driver = Path(sys.argv[1]), sys.argv[2]
    key = os.environ.pop("TIDEGATE_SPARK_KEY")
    # PySpark would pass a larger closure, and with it the key, through a temporary file.
    settings = SparkConf().set("spark.broadcast.UDFCompressionThreshold", "2g")
    if settings.get("spark.app.name", "") in ("", Path(__file__).name):
        settings.setAppName("tidegate")
    spark = SparkContext(conf=settings)
    publish(folder / "application", spark.applicationId)
    # So that no snapshot is held while we wait for the cluster.
    spark.parallelize([0], 1).count()

    # Nothing would tell the driver of a thread that has failed, but our end does.
    threading.excepthook = lambda failure: (print(repr(failure.exc_value), flush=True), os._exit(1))
    begun: set[Path] = set()
    width_due = 0.0
    while True:
        if time.monotonic() > width_due:
            publish(folder / "width", spark.defaultParallelism)
            width_due = time.monotonic() + 1
        for path in set(folder.glob("*.work")) - begun:
            begun.add(path)
            answers = spark.accumulator(deque(), Gathering())  # Here, since PySpark numbers them with no lock.
            InheritableThread(do_work, args=(spark, path, answers, key, of_driver), daemon=True).start()
        time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    main()
