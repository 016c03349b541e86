"""Models whose runs are interrupted, killed, refused by the disk or overtaken."""

import contextlib
import os
import shutil
import signal

import pytest
from support.databases import wait_until
from support.faults import FileFault
from support.models import READ, Model, csv
from support.project import finish

OLD = {"in/a.csv": csv(1, 2), "in/b.csv": csv(3, 4), "in/c.csv": csv(5, 6)}
NEW = {"in/a.csv": csv(11, 12), "in/b.csv": csv(13, 14), "in/c.csv": csv(15, 16)}
OLD_IDS, NEW_IDS = list(range(1, 7)), list(range(11, 17))
STOPS = pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])


@pytest.fixture
def model(project):
    return Model(project)


def pausing(model, sql=READ, **keys):
    """Each partition leaves a mark as it starts, and waits as long as pauses.csv says."""
    pause = "SELECT sleep_ms(ms::INT) FROM 'pauses.csv' WHERE path = '{{ .partition.path }}'"
    mark = f"COPY (SELECT 1) TO '{model.project.folder}/{{{{ .partition.path }}}}.began'"
    model.over_files(sql, pre_exec=f"{mark}; {pause}", **keys)
    model.put({"pauses.csv": "path,ms\nnone,0\n"})


def stop_in_b(model, stop, status, *flags):
    """Partition a outlasts the first round, so it is saved before b starts. Gives the ids that a reader saw by then."""
    mark = model.project.folder / "in/b.csv.began"
    mark.unlink(missing_ok=True)
    model.put({"pauses.csv": "path,ms\nin/a.csv,1100\nin/b.csv,600000\n"})
    process = model.project.start("run", "m", *flags)
    try:
        wait_until(lambda: mark.exists() or process.poll() is not None)
        seen = model.ids()
    finally:
        process.send_signal(stop)
        finish(process, status)
    model.put({"pauses.csv": "path,ms\nnone,0\n"})
    assert model.ids() == seen
    return seen


@STOPS
@pytest.mark.parametrize("is_first", [True, False])
def test_a_stopped_run_goes_on_with_the_partitions_that_are_left(model, stop, status, is_first):
    pausing(model)
    if not is_first:
        model.run(files=OLD)
    model.put(NEW)
    assert stop_in_b(model, stop, status) == ([11, 12] if is_first else [3, 4, 5, 6, 11, 12])
    assert list(model.partitions("--pending")) == ["in/b.csv", "in/c.csv"]
    assert model.run()["rows_read"] == 4
    model.check(*NEW_IDS)


def test_a_first_build_that_goes_on_is_still_not_incremental(model):
    pausing(model, READ + "{{ if incremental }} WHERE id < 0 {{ end }}")
    model.put(NEW)
    stop_in_b(model, signal.SIGKILL, -9)
    model.run()
    model.run(files={"in/d.csv": csv(7, -7)})
    model.check(*NEW_IDS, -7)


@STOPS
@pytest.mark.parametrize("flags", [["--full"], []])
def test_a_stopped_rebuild_shows_nothing_and_goes_on(model, stop, status, flags):
    pausing(model)
    model.run(files=OLD)
    model.put(NEW)
    if not flags:
        pausing(model, READ + " WHERE true")
    assert stop_in_b(model, stop, status, *flags) == OLD_IDS
    model.project.tidegate("maintain")
    assert model.run(*flags)["rows_read"] == 4
    model.check(*NEW_IDS)
    assert [one["rows"] for one in model.partitions().values()] == [2, 2, 2]
    assert model.run("--full")["rows_read"] == 6


@pytest.mark.parametrize("change", ["file", "removal", "sql"])
def test_what_a_stopped_rebuild_had_finished_is_not_used_once_it_is_stale(model, change):
    pausing(model)
    model.run(files=OLD)
    stop_in_b(model, signal.SIGKILL, -9, "--full")
    if change == "sql":
        pausing(model, READ + " WHERE id <> 2")
    else:
        model.put({"in/a.csv": csv(1) if change == "file" else None})
    model.run("--full")
    model.check(*([] if change == "removal" else [1]), 3, 4, 5, 6)


def test_a_rebuild_by_key_that_takes_several_rounds_is_whole(model):
    pausing(model, output={"unique_key": ["id"]})
    model.run(files=OLD)
    model.put({"in/b.csv": csv(2, 3)})
    assert stop_in_b(model, signal.SIGINT, 130, "--full") == OLD_IDS
    model.run("--full", files={"pauses.csv": "path,ms\nin/a.csv,1100\n"})
    model.check(1, 2, 3, 5, 6)


def test_a_column_may_be_added_in_a_later_round_of_a_rebuild(model):
    pausing(model, output={"on_schema_change": "append_new_columns"})
    model.run(files={"in/a.csv": csv(1)})
    model.run("--full", files={"in/b.csv": "v,id\nx,2\n", "pauses.csv": "path,ms\nin/a.csv,1100\n"})
    model.check((1, None), (2, "x"))


def each_fault(model, kind, *flags, step=1):
    """Breaks a run at one file operation after another, each time from the lake as it is now."""
    project = model.project
    project.lake.mkdir(exist_ok=True)
    saved = shutil.copytree(project.lake, project.folder.parent / "saved")
    counter = FileFault(project)
    model.run(*flags, env=counter.env)
    count = len(counter.calls())
    assert count > 10
    for at in range(1, count + 1, step):
        shutil.rmtree(project.lake)
        shutil.copytree(saved, project.lake)
        project.tidegate("run", "m", *flags, env=FileFault(project, kind, at).env, status=(0, 1, 130, -9))
        yield at


@pytest.mark.parametrize(
    ("kind", "flags"), [("kill", []), ("kill", ["--full"]), ("error", []), ("interrupt", ["--full"])]
)
def test_readers_never_see_half_wherever_a_run_breaks(model, kind, flags):
    model.over_files()
    model.run(files=OLD)
    model.put(NEW)
    for at in each_fault(model, kind, *flags, step=2):
        seen = model.ids()
        assert seen in (OLD_IDS, NEW_IDS) if flags else sorted(key % 10 for key in seen) == OLD_IDS, at
        assert all((key in seen) == (key + 1 in seen) for key in (1, 3, 5)), at
        model.run()
        assert model.ids() == NEW_IDS, at


def test_a_kill_between_the_rows_and_the_state_appends_nothing_twice(model):
    sql = "FROM 'a.csv' {{ if incremental }} WHERE id > {{ .state.last }} {{ end }}"
    model.define(sql, state={"sql": "SELECT max(id) AS last FROM m"})
    model.run(files={"a.csv": csv(1)})
    model.put({"a.csv": csv(1, 2)})
    for at in each_fault(model, "kill", step=3):
        model.run()
        assert model.ids() == [1, 2], at


@contextlib.contextmanager
def standing(project, at, *flags):
    """A run that stands still before its file operation number `at`, and must succeed after the block."""
    process = project.start("run", "m", *flags, env=FileFault(project, "stop", at).env)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)
        finish(process)


@pytest.mark.parametrize("flags", [[], ["--full"]])
@pytest.mark.parametrize("at", [1, 6, 12])
def test_a_run_that_is_overtaken_neither_doubles_nor_undoes(project, model, flags, at):
    model.over_files()
    model.run(files=OLD)
    model.put({"in/d.csv": csv(7)})
    with standing(project, at, *flags):
        model.run(files=NEW)
    model.check(*NEW_IDS, 7)
    assert model.due() == 0


def test_first_builds_at_once_give_each_row_once(project, model):
    model.over_files()
    model.put(OLD)
    for process in [project.start("run", "m") for _ in range(3)]:
        finish(process)
    model.check(*OLD_IDS)
    assert set(model.statuses().values()) == {"done"}
