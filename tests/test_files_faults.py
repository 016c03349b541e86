"""Bad files, limits, runs that are stopped, and files in buckets."""

import gzip
import json
import random
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.faults import FileFault, stopped_run
from support.files import Inbox, jsonl, parquet, zstd
from support.http_proxy import Response
from support.project import BucketTable, finish, multiset

MIB = 1 << 20
CSV = b"id,v\n" + b"".join(b"%d,%d\n" % (i, i * i) for i in range(100, 300))
PARQUET = parquet({"id": range(99), "v": range(99)}, compression="none", write_page_checksum=True)
only_s3 = pytest.mark.parametrize("bucket", ["s3"], indirect=True)


@pytest.fixture
def inbox(project):
    return Inbox(project)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def row(name, key):
    """A file of the kind that `name` says, with one row."""
    if ".parquet" in name:
        return parquet({"id": [key], "v": [key]})
    data = (jsonl({"id": key, "v": key}) if ".json" in name else f"id,v\n{key},{key}\n").encode()
    return gzip.compress(data) if name.endswith(".gz") else zstd(data) if name.endswith(".zst") else data


BAD = {
    "cut row": ("b.csv", CSV + b"7", "b.csv:202: "),
    "text in numbers": ("b.csv", CSV + b"7,oops\n", "type: string"),
    "reserved name": ("b.csv", "id,_tg_file\n1,a\n", "exclude"),
    "workbook": ("b.csv", b"PK\3\4" + bytes(50), "Excel"),
    "cut gzip": ("b.csv.gz", gzip.compress(CSV)[:-4], "cut short"),
    "gzip checksum": ("b.csv.gz", flipped(gzip.compress(CSV), -6), "decompressed"),
    "empty gzip": ("b.csv.gz", b"", "b.csv.gz: "),
    "cut zstd": ("b.csv.zst", zstd(CSV)[:-1], "cut short"),
    "cut record": ("b.jsonl", '{"id": 8}\n{"id": 9', "b.jsonl:2: "),
    "broken record": ("b.jsonl", '{"id": 8}\n{"id": 09}\n{"id": 7}\n', "b.jsonl:2: "),
    "no object": ("b.jsonl", '{"id": 8}\n\n[9]\n', "b.jsonl:3: "),
    "key twice": ("b.jsonl", '{"id": 8}\n{"id": 9, "id": 7}\n', "b.jsonl:2: "),
    "open list": ("b.json", '[{"id": 8},\n{"id": 9}', "never closed"),
    "after the list": ("b.json", '[{"id": 8}]\n[{"id": 9}]', "b.json:"),
    "cut parquet": ("b.parquet", PARQUET[:-9], "Parquet"),
    "parquet checksum": ("b.parquet", flipped(PARQUET, 100), "Parquet"),
    "empty parquet": ("b.parquet", b"", "empty"),
}


@pytest.mark.parametrize(("name", "content", "expected"), BAD.values(), ids=BAD)
def test_a_bad_file_keeps_its_rows_stops_no_other_and_is_tried_again(inbox, name, content, expected):
    inbox.load({name: row(name, 1)})
    message = inbox.refuse({"a.csv": row("csv", 2), name: content, "c.csv": row("csv", 3)})
    assert f"{name}:" in message and expected in message, message
    assert expected in inbox.refuse({})
    inbox.check([(1, 1), (2, 2), (3, 3)])
    assert inbox.load({name: row(name, 4)})["rows_read"] == 1
    assert sorted(found[0] for found in inbox.table.rows()) == [2, 3, 4]


@pytest.mark.parametrize(
    ("settings", "content", "expected"),
    [
        ({"primary_key": "id"}, "id,v,w\n8,8,0.5\n,9,1\n", "b.csv:3: the key column"),
        ({"primary_key": "id"}, "v,w\n8,1\n", "lacks the key column"),
        ({"columns": {"v": {"type": "int"}}}, "id,v,w\n0.5,8,1\n9,3000000000,1\n", "b.csv:3: column"),
    ],
)
@pytest.mark.parametrize("first", [True, False])
def test_a_file_that_breaks_a_setting_leaves_no_trace(inbox, settings, content, expected, first):
    inbox.configure(**settings)
    (inbox.put if first else inbox.load)({"a.csv": row("csv", 1)})
    assert expected in inbox.refuse({"b.csv": content, "c.csv": row("csv", 2)})
    inbox.table.check([(1, 1, "a.csv"), (2, 2, "c.csv")])
    assert inbox.types()["id"] == "long"


def test_every_bad_file_is_named_and_removing_them_ends_the_failure(project, inbox):
    bad = dict.fromkeys(["a.jsonl", "b.jsonl", "c\udcff.jsonl"], "{")
    inbox.put(bad | {"d.csv": row("csv", 1)})
    done = project.tidegate("run", "shop", status=1, errors="replace")
    assert all(words in done.stderr for words in ("a.jsonl:1:", "b.jsonl:1:", "name is not UTF-8", "3 of 4 files"))
    project.tidegate("status", status=3)
    inbox.load(dict.fromkeys(bad))
    project.tidegate("status")
    inbox.check([(1, 1)])


def test_a_bad_file_is_refused_cleanly_wherever_it_is_damaged(project, inbox):
    chance = random.Random(5)
    nested = [{"id": i, "o": {"a": [i, None], "s": "é\n"}} for i in range(9)]
    sound = {"csv": CSV[:99] + b'\n"1","2"\n', "json": json.dumps(nested).encode(), "parquet": PARQUET}
    for i in range(150):
        kind, data = chance.choice(list(sound.items()))
        at = chance.randrange(len(data))
        inbox.put({f"{i}.{kind}": data[:at] + chance.randbytes(chance.randrange(3)) + data[at + chance.randrange(3) :]})
    assert "not loaded, and tried again" in inbox.refuse({"z.csv": "id,v\n-5,0\n"})
    assert project.query("SELECT count(*) FROM t WHERE _tg_file = 'z.csv'") == [(1,)]


def nested(levels):
    return '{"v":' * levels + "1" + "}" * levels


def wide(count):
    return ",".join(f"c{i}" for i in range(count)) + "\n" + ",".join("1" * count) + "\n"


LIMITS = {
    "csv record": ("a.csv", lambda: b"id,v\n1,a\n2,b\n3,c\n4," + b"x" * 65 * MIB + b"\n", "a.csv:5: .*64 MiB"),
    "csv header": ("a.csv", lambda: b"x" * 65 * MIB, "a.csv:1: .*64 MiB"),
    "json record": ("a.jsonl", lambda: b'{"v":1}\n{"v":"' + b"x" * 65 * MIB + b'"}', "a.jsonl:2: .*64 MiB"),
    "nesting": ("a.jsonl", lambda: nested(101), "a.jsonl:1: .*100 levels"),
    "endless nesting": ("a.jsonl", lambda: nested(200_000), "a.jsonl:1: .*100 levels"),
    "csv columns": ("a.csv", lambda: wide(10_001), "10,000 columns"),
    "json columns": ("a.jsonl", lambda: jsonl(*({f"k{i}": 1} for i in range(10_001))), "10,000 columns"),
    "bomb": ("a.jsonl.zst", lambda: zstd(b'{"v":"' + b"x" * MIB + b'"}\n') * 10_000, "256 MiB"),
}


@pytest.mark.parametrize(("name", "make", "expected"), LIMITS.values(), ids=LIMITS)
def test_a_file_past_a_limit_is_bad(inbox, name, make, expected):
    message = inbox.refuse({name: make(), "z.csv": "id\n1\n"})
    inbox.put({name: None})
    assert re.search(expected, message), message
    inbox.check([(1,)])


@pytest.mark.parametrize(
    ("name", "make", "sql", "expected"),
    [
        ("a.csv", lambda: b"id,v\n1," + b"x" * 63 * MIB + b"\n", "length(v)", 63 * MIB),
        ("a.jsonl", lambda: nested(100), "v IS NOT NULL", True),
        ("a.csv", lambda: wide(10_000), "c9999", 1),
    ],
    ids=["record", "nesting", "columns"],
)
def test_a_file_within_the_limits_is_loaded_and_the_table_goes_on(project, inbox, name, make, sql, expected):
    inbox.load({name: make()})
    assert inbox.load({name: None})["rows"] == 0
    assert project.query(f"SELECT {sql} FROM t") == [(expected,)]


@pytest.mark.parametrize("change", ["id,v\n7,7\n", None], ids=["written", "removed"])
def test_a_file_that_changes_while_it_is_read_is_bad(project, inbox, change):
    inbox.load({"a.csv": row("csv", 1)})
    inbox.put({"a.csv": row("csv", 2), "b.csv": row("csv", 3)})
    with stopped_run(project, 1) as run:
        inbox.put({"a.csv": change})
    assert "a.csv: it changed while it was read" in finish(run, 1).stderr
    inbox.check([(1, 1), (3, 3)])
    inbox.load({})
    inbox.check([(7, 7) if change else (1, 1), (3, 3)])


class Scene:
    """Files that are ahead of their table by a changed one, and a new one that widens a column."""

    def __init__(self, inbox, stage):
        self.project = inbox.project
        self.arguments = ["--full"] if stage == "reload" else []
        inbox.configure(**{"key": {"primary_key": "id"}, "plain": {"target": {"format": "parquet"}}}.get(stage, {}))
        self.project.lake.mkdir()
        (inbox.put if stage == "first" else inbox.load)({"a.csv": "id,v\n1,1\n", "b.csv": "id,v\n2,2\n"})
        inbox.put({"a.csv": "id,v\n1,5\n", "c.csv": "id,v\n3,0.5\n"})
        self.before = None if stage == "first" else [(1, 1), (2, 2)]
        self.after = [(1, 5), (2, 2), (3, 0.5)]
        self._saved = shutil.copytree(self.project.lake, self.project.folder / "saved")

    def points(self, step):
        """File operations of a run, with the lake put back."""
        counter = FileFault(self.project)
        self.project.run(*self.arguments, env=counter.env)
        assert len(counter.calls()) > 20
        for point in range(1, len(counter.calls()) - 2, step):
            shutil.rmtree(self.project.lake)
            shutil.copytree(self._saved, self.project.lake)
            yield point

    def visible(self):
        done = self.project.tidegate("query", "SELECT id, v FROM t ORDER BY id", "--output", "json", status=(0, 1, 2))
        return None if done.returncode else [tuple(found.values()) for found in json.loads(done.stdout)]


@pytest.mark.parametrize(
    ("stage", "kind"),
    [*((stage, "kill") for stage in ("first", "changes", "key", "plain", "reload")), ("changes", "error")],
)
def test_a_fault_at_any_file_operation_loses_and_doubles_nothing(project, inbox, stage, kind):
    scene = Scene(inbox, stage)
    statuses = -signal.SIGKILL if kind == "kill" else (0, 1)
    for point in scene.points(1 if (stage, kind) == ("changes", "kill") else 4):
        done = project.tidegate(
            "run", "shop", *scene.arguments, env=FileFault(project, kind, point).env, status=statuses
        )
        assert scene.visible() in (scene.after, scene.before if done.returncode else scene.after), point
        assert "ledger" not in str(project.run()["t"]["warnings"]), point
        assert scene.visible() == scene.after, point


def test_a_run_that_another_overtakes_doubles_nothing(project, inbox):
    scene = Scene(inbox, "changes")
    for point in scene.points(3):
        with stopped_run(project, point) as slow:
            project.run()
        finish(slow)
        assert not inbox.load({"b.csv": "id,v\n2,2\n"})["warnings"], point
        assert scene.visible() == scene.after, point


def from_bucket(project, bucket, **settings):
    project.pipeline({"url": f"{bucket.uri}/in"}, {"name": "t", "path": "**/*"} | settings)
    return BucketTable(bucket)


def downloads(proxy):
    return [
        one for one in proxy.requests if one.method == "GET" and re.search("/in(/|%2F)", one.path.partition("?")[0])
    ]


@pytest.mark.parametrize("settings", [{}, {"replication_key": "_tg_file"}], ids=["ledger", "name"])
def test_only_a_buckets_new_and_changed_files_are_fetched(project, bucket, proxy, settings):
    table = from_bucket(project, bucket, **settings)
    names = ["a+b c%.csv", "d=1/é&#?.parquet", "d=1/f.jsonl.gz"]
    for key, name in enumerate(names):
        bucket.put(f"in/{name}", row(name, key))
    bucket.put("inner/a.csv", row("csv", -1))
    project.run()
    proxy.requests.clear()
    project.run()
    assert downloads(proxy) == []
    bucket.put("in/e/g.csv", row("csv", 3))
    bucket.put(f"in/{names[0]}", row("csv", 9))
    project.run()
    assert len(downloads(proxy)) == (1 if settings else 2)
    keys = [0 if settings else 9, 1, 2, 3]
    table.check(zip(keys, keys, [*names, "e/g.csv"], strict=True))


@only_s3
def test_a_long_listing_is_read_to_its_end(project, bucket):
    table = from_bucket(project, bucket)
    names = [f"dir/{i}.csv" for i in range(1000)] + ["dir/a+b c%.csv"]
    bucket.put("in/dir/", b"")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: bucket.put(f"in/{name}", b"id\n1\n"), names))
    assert [project.run()["t"]["rows"] for _ in range(2)] == [1001, 0]
    table.check([(1, name) for name in names])


def test_an_object_that_is_replaced_between_two_reads_is_never_mixed(project, bucket, proxy):
    table = from_bucket(project, bucket)
    old, new = (parquet({"v": [letter * 1000] * 18_000}, compression="none", use_dictionary=False) for letter in "ab")
    bucket.put("in/a.parquet", old)

    def replace_after_the_first_read(request, forward):
        response = forward()
        if downloads(proxy) == [request]:
            bucket.put("in/a.parquet", new)
        return response

    proxy.hook = replace_after_the_first_read
    assert "a.parquet: it changed while it was read" in project.error(status=1)
    assert not table.exists()
    project.run()
    assert multiset(table.rows()) == {("b" * 1000, "a.parquet"): 18_000}


@only_s3
@pytest.mark.parametrize("status", [403, 404, 503])
def test_an_object_that_cannot_be_fetched_keeps_its_rows(project, bucket, proxy, status):
    table = from_bucket(project, bucket)
    bucket.put("in/a.csv", row("csv", 1))
    project.run()
    bucket.put("in/a.csv", row("csv", 2))
    proxy.hook = lambda request, forward: Response(status) if "/in/a.csv" in request.path else forward()
    for flags in ([], ["--full"]):
        assert "a.csv" in project.error("run", "shop", *flags, status=1, env={"TIDEGATE_ATTEMPTS": "1"})
        table.check([(1, 1, "a.csv")])
    proxy.hook = None
    project.run()
    table.check([(2, 2, "a.csv")])
