"""However a tap or its run ends, nothing is lost, no secret is shown, and nothing is left behind."""

import json
import os
import random
import shutil
import signal
from urllib.parse import quote

import pytest
from support.databases import wait_until
from support.faults import FileFault
from support.project import finish, full
from support.scripted_tap import FAIL, ScriptedTap, bookmarks, entry, feed, record, rows, schema, state

SEEDS = int(os.environ.get("TIDEGATE_SEEDS", "3"))
WAIT = ("wait", "here")
SECRET = 'hunter2/"é\\-0123456789'


@pytest.fixture
def tap(project):
    return ScriptedTap(project)


def found(project, name, columns=("id", "v")):
    table = project.table(name)
    return table.rows(selected_fields=columns) if table.exists() else []


ENDINGS = {
    "exit": ([("exit", 3)], "exited with status 3"),
    "signal": ([("kill",)], "signal 9"),
    "hang": ([WAIT], "sent nothing for"),
    "cut line": ([("out", '{"type": "STATE", "value": {"bookmarks": {}}'), FAIL], "status 1"),
    "cut line and success": ([("out", '{"type": "RECORD", "str')], "not valid JSON"),
    "print": (["Fetching page 2", state(t=9)], "Fetching page 2"),
    "two on a line": ([json.dumps(record(8)) * 2, state(t=9)], "not valid JSON"),
    "not UTF-8": (['{"type": "RECORD", "stream": "t", "record": {"id": 8, "v": "\udce9"}}'], "not UTF-8"),
    "no type": ([{"stream": "t"}], "no type"),
    "a list": (["[1]"], "line 12"),
    "no stream": ([{"type": "RECORD", "record": {"id": 8}}], "no stream"),
    "no record": ([{"type": "RECORD", "stream": "t"}], "no record"),
    "no object": ([{"type": "RECORD", "stream": "t", "record": [8]}], "not an object"),
    "no key": ([record(None), state(t=9)], "key column"),
    "a field twice": (['{"type": "RECORD", "stream": "t", "record": {"id": 8, "v": "a", "v": "b"}}'], "twice"),
    "another key": ([schema(key=["v"])], "primary_key"),
    "no version": ([{"type": "ACTIVATE_VERSION", "stream": "t"}], "no version"),
    "deep": (['{"type": "STATE", "value": ' + "[" * 101 + "]" * 101 + "}"], "100 levels"),
    "endless line": ([("out", "x" * 1024, 66 << 10), WAIT], "64 MiB"),
}


@pytest.mark.parametrize(("steps", "expected"), ENDINGS.values(), ids=ENDINGS)
def test_a_failed_tap_is_quoted_and_the_next_run_resumes(project, tap, steps, expected):
    tap.pipeline(timeout="2s" if steps == [WAIT] else "1h")
    sent = [record(number, v, stream) for number, v in rows(4) for stream in ("t", "bag")]
    start = [("err", "last gasp\n"), schema(), schema("bag", key=[]), *sent[:4], state(t=2, bag=2), *sent[4:]]
    message = tap.error(*start, *steps)
    assert expected in message and "last gasp" in message
    assert not tap.survivors()
    assert (sorted(found(project, "t")), sorted(found(project, "bag"))) == (rows(4), rows(2))
    tap.run(feed("t", rows(5)), feed("bag", rows(5), key=[]))
    assert tap.given("--state") == bookmarks(t=2, bag=2)
    assert sorted(found(project, "t")) == sorted(found(project, "bag")) == rows(5)


def test_status_and_logs_tell_of_a_tap_that_failed_before_any_message(project, tap):
    tap.run(feed("t", rows(1)))
    tap.error(("err", "401 Unauthorized\n"), FAIL)
    project.tidegate("status", "shop", status=3)
    assert "401 Unauthorized" in project.tidegate("logs", "shop").stdout


@pytest.mark.parametrize("text", ["INFO fetching\n", "\x1b[2J\udcff"], ids=["lines", "one line"])
def test_a_flood_on_standard_error_does_no_harm(project, tap, text):
    flood = ("err", text * 1000, 3000)
    tap.script(flood, feed("t", rows(2)), flood)
    assert len(project.tidegate("run", "shop").stderr) < 1000
    project.table().check(rows(2))
    message = tap.error(flood, ("err", "\nthe cause\n"), FAIL)
    assert "the cause" in message and len(message) < 6000 and message.count("\n") < 16 and "\x1b" not in message


@pytest.mark.parametrize(
    ("steps", "expected"),
    [([("err", "no login\n"), FAIL], "no login"), (["usage: tap"], "discover: false"), (["{}"], "no streams")],
)
def test_a_failed_discovery_says_why(tap, steps, expected):
    tap.pipeline(discover=True)
    assert expected in tap.error(*steps)
    assert not tap.survivors()


@pytest.mark.parametrize(("program", "expected", "status"), [("tap-absent", "PATH", 2), ("./tap.py", "executable", 1)])
def test_a_tap_that_cannot_be_started_says_why(project, tap, program, expected, status):
    project.write("tap.py", "print()")
    tap.pipeline(tap=program)
    assert expected in project.error(status=status)
    assert not list(tap.temporary.iterdir())


@pytest.mark.parametrize("where", ["stderr", "stdout", "discovery", "value"])
@pytest.mark.parametrize(
    "config",
    [{"password": SECRET}, {"oauth": [{"id": SECRET}]}, {"url": f"postgres://me:{quote(SECRET, safe='')}@db/shop"}],
    ids=["password", "nested", "url"],
)
def test_secrets_are_neither_shown_nor_stored(project, tap, config, where):
    tap.pipeline(config=config, discover=where == "discovery")
    told = f"{SECRET} {json.dumps(config)} {config!r}"
    steps = {
        "stderr": [("err", f"{told}\n{'x' * 390}{SECRET}\n"), FAIL],
        "stdout": [told],
        "discovery": [f'{{"streams": "{SECRET}'],
        "value": [schema(), record(SECRET)],
    }
    tap.script(*steps[where])
    done = project.tidegate("run", "shop", "--output", "json", status=1)
    stored = b"".join(path.read_bytes() for path in project.lake.rglob("*") if path.is_file())
    assert "hunter2" not in done.stdout + done.stderr and b"hunter2" not in stored


def test_a_token_that_the_tap_has_just_rotated_is_not_shown(project, tap):
    project.write("tap.json", '{"token": "old-token"}')
    tap.pipeline(config="tap.json")
    message = tap.error(("rewrite_config", {"token": "new-token"}), ("err", "old-token, new-token\n"), FAIL)
    assert "***, ***" in message


def test_private_files_and_stray_processes_go_with_a_good_run(project, tap):
    tap.pipeline(catalog=[entry("t")], config={"password": SECRET})
    tap.run(feed("t", rows(1)))
    tap.run(("daemon",), feed("t", rows(2)))
    call = tap.calls()[-1]
    assert call["mode"] == 0o700 and set(call["paths"]) == {"--config", "--catalog", "--state"}
    assert all(path.startswith(str(tap.temporary)) for path in call["paths"].values())
    assert not tap.survivors()


@pytest.mark.parametrize(
    ("sent", "status", "manner"),
    [
        (signal.SIGINT, 130, []),
        (signal.SIGTERM, 143, []),
        (signal.SIGKILL, -signal.SIGKILL, []),
        (signal.SIGKILL, -signal.SIGKILL, [("ignore_sigterm",)]),
    ],
)
def test_no_tap_outlives_a_run_that_is_stopped(project, tap, sent, status, manner):
    with tap.waiting(*manner, ("daemon",), feed("t", rows(2)), WAIT, process_group=0) as process:
        assert len(tap.survivors()) == 3
        os.killpg(process.pid, sent)
        finish(process, status)
    if sent == signal.SIGKILL:
        wait_until(lambda: not tap.survivors())
    assert not tap.survivors()
    tap.run(feed("t", rows(3)))
    project.table().check(rows(3))


def test_a_long_run_commits_as_it_goes(project, tap):
    tap.pipeline("t", "bag", full("whole"), commit_interval="20ms")
    feeds = [feed("whole", rows(2)), feed("t", rows(2)), feed("bag", rows(2), key=[])]
    with tap.waiting(*feeds, record(2, "v2", "bag"), record(2, 2.5, n=1), WAIT, record(3, "v3", "bag")) as process:
        wait_until(lambda: tap.saved() == bookmarks(t=2, bag=2) and len(found(project, "t")) == 3)
        project.table("bag").check(rows(2))
        assert not project.table("whole").exists()
        tap.go_on()
        finish(process)
    project.table().check([(0, "v0", None), (1, "v1", None), (2, "2.5", 1)])
    project.table("bag").check(rows(4))
    project.table("whole").check(rows(2))


def test_many_records_survive_spilling_and_commits_beside_the_reading(project, tap):
    tap.pipeline(commit_interval="50ms")
    changes = [(number % 9000, f"{number:0900}") for number in range(24_000)]
    tap.run(feed("t", changes, every=700), feed("bag", changes, key=[], every=23_000))
    project.table().check(dict(changes).items())
    project.table("bag").check(changes)


def test_a_reload_that_fails_leaves_the_rows_and_the_state(project, tap):
    tap.pipeline(commit_interval="1ms")
    tap.run(feed("t", rows(5)))
    tap.error(feed("t", [(7, "new")]), FAIL, arguments=["--full"])
    assert (tap.given("--state"), tap.saved()) == (None, bookmarks(t=5))
    project.table().check(rows(5))


def test_a_run_that_is_overtaken_does_not_put_older_records_over_newer(project, tap):
    tap.run(feed("t", [(1, "a")]))
    with tap.waiting(feed("t", [(1, "a"), (1, "b")]), WAIT) as slow:
        tap.run(feed("t", [(1, "a"), (1, "b"), (1, "c")]))
        tap.go_on()
        assert "another run" in finish(slow, 1).stderr
    project.table().check([(1, "c")])
    assert tap.saved() == bookmarks(t=3)


@pytest.mark.parametrize(("stage", "kind", "step"), [("first", "kill", 1), ("wider", "kill", 3), ("wider", "error", 3)])
def test_no_fault_leaves_a_state_ahead_of_its_records(project, tap, stage, kind, step):
    def script(**streams):
        tap.script(*(feed(name, records, every=2, columns={"id": "integer"}) for name, records in streams.items()))

    streams = {"small": [(1, 1), (2, 2), (3, 0.5)], "large": [(number, number) for number in range(500)]}
    project.lake.mkdir()
    if stage == "wider":
        script(**{name: records[:2] for name, records in streams.items()})
        project.run()
    script(**streams)
    before = shutil.copytree(project.lake, project.folder / "before")
    counter = FileFault(project)
    project.run("--threads", "1", env=counter.env)
    assert len(counter.calls()) > 30
    for point in range(1, len(counter.calls()) + 1, step):
        shutil.rmtree(project.lake)
        shutil.copytree(before, project.lake)
        statuses = (-signal.SIGKILL, 0) if kind == "kill" else (0, 1)
        project.tidegate("run", "shop", "--threads", "1", env=FileFault(project, kind, point).env, status=statuses)
        project.run()
        for name, records in streams.items():
            assert sorted(found(project, name)) == records, f"{name} after a fault at {point}"
    wait_until(lambda: not tap.survivors())


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_history_ends_equal_to_the_model(project, tap, seed):
    """`t` merges, `whole` is replaced, and `bag` has no key, so that it may repeat a record but never lack one."""
    rng = random.Random(seed)
    log, model, bag = [], {}, []
    catalog = [entry("t"), entry("whole"), entry("bag", key=[])]
    tap.pipeline("t", full("whole"), "bag", catalog=catalog, commit_interval=rng.choice(["1ms", "1h"]))
    may_repeat = False
    for step in range(20):
        for _ in range(rng.randrange(6)):
            key, value = rng.randrange(8), rng.choice([len(log), len(log) + step // 10 / 2])
            deletes = rng.random() < 0.25
            log.append({"id": key, "v": value, "_sdc_deleted_at": "2026-01-01T00:00:00Z" if deletes else None})
            model = {k: v for k, v in (model | {key: value}).items() if k != key or not deletes}
            bag.append((len(bag), value))
        streams = [("t", log, ["id"]), ("whole", list(model.items()), ["id"]), ("bag", bag, [])]
        feeds = [feed(*one, every=rng.randint(1, 4), columns={"id": "integer", "v": "integer"}) for one in streams]
        rng.shuffle(feeds)
        event = (
            rng.choice(["run", "run", "fail", "fail", "kill", "remove", "reset", "maintain"]) if step < 19 else "run"
        )
        name = rng.choice(streams)[0]
        arguments = rng.choice([[], [], [], ["--full"], ["--table", name], ["--full", "--table", name]])
        tap.script(*feeds, fail_after=rng.randrange(25) if event == "fail" else None)
        if event in ("fail", "kill"):
            fault = FileFault(project, "kill" if event == "kill" else "none", rng.randint(1, 70))
            project.tidegate("run", "shop", *arguments, env=fault.env, status=(0, 1, -signal.SIGKILL))
            may_repeat = True
        elif event == "remove":
            shutil.rmtree(project.table(name).folder, ignore_errors=True)
        elif event == "reset":
            project.tidegate("state", "reset", "shop", "--table", name)
        elif event == "maintain":
            project.tidegate("maintain", "shop")
        else:
            for name in project.run(*(arguments if step < 19 else [])):
                now = sorted(found(project, name))
                if name == "bag":
                    assert (sorted(set(now)) if may_repeat else now) == bag, step
                else:
                    assert now == sorted(model.items()), (step, name)
    assert project.query("SELECT id, v FROM t ORDER BY id") == sorted(model.items())


def test_no_state_is_saved_for_records_that_found_no_room_on_disk(project, tap):
    start, too_large_to_hold = [schema(), record(1), state(t=1)], record(2, "x" * (56 << 20))
    with tap.waiting(*start, WAIT, too_large_to_hold, state(t=2)) as process:
        gone = tap.temporary.rename(tap.temporary.with_name("gone"))
        tap.go_on()
        assert "temporary file" in finish(process, 1).stderr
    gone.rename(tap.temporary)
    assert not tap.saved()
    tap.run(feed("t", rows(2)))
    assert sorted(found(project, "t")) == rows(2)


def test_a_runs_heartbeat_goes_on_after_one_that_failed(project, tap):
    running = project.lake / ".tidegate/running"
    running.parent.mkdir(parents=True)
    running.touch()  # A file in the folder's place.
    with tap.waiting(WAIT, feed("t", rows(2)), env={"TIDEGATE_WATCHED": "1"}) as process:
        assert any("not show this run" in line for line in process.stderr)
        running.unlink()
        wait_until(lambda: any(running.glob("*.json")))
        tap.go_on()
        finish(process)
    assert not any(running.glob("*.json"))
    project.table().check(rows(2))
