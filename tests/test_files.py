"""Which files are read, and what a new, changed or removed one does to its table."""

import os
import random

import duckdb
import pytest
from support.files import Inbox, jsonl, parquet
from support.project import multiset
from test_iceberg import FolderCatalog

PLAIN = {"format": "parquet"}
BY_NAME = {"replication_method": "incremental", "replication_key": "_tg_file"}
BAD = "id,v\n8,x,y\n9,x\n7,x\n"


@pytest.fixture
def inbox(project):
    return Inbox(project)


def csv(*rows):
    return "id,v\n" + "".join(f"{key},{value}\n" for key, value in rows)


def ids(*keys):
    return csv(*((key, "x") for key in keys))


def current(project, columns="id"):
    return sorted(row if len(row) > 1 else row[0] for row in project.query(f"SELECT {columns} FROM t"))


def globbed(inbox, columns="id, v, _tg_file"):
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    sql = f"SELECT {columns} FROM read_parquet(?, union_by_name = true)"
    return multiset(duckdb.connect(config=offline).execute(sql, [f"{inbox.table.folder}/data/*.parquet"]).fetchall())


TREE = ["a.csv", "b.CSV", "ab.csv", ".a.csv", "a.txt", "x/a.csv", "x/y/c.csv", "x/.h/a.csv", "x/_temporary/0/a.csv"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("*.csv", "a.csv b.CSV ab.csv"),
        ("?.csv", "a.csv b.CSV"),
        ("[b-z].csv", "b.CSV"),
        ("b.csv", "b.CSV"),
        ("**/a.csv", "a.csv x/a.csv"),
        ("x/**/*.csv", "x/a.csv x/y/c.csv"),
        ("*/*.csv", "x/a.csv"),
        ("./x/", "x/a.csv x/y/c.csv"),
        ("{a.txt,x/{a,y/c}.csv}", "a.txt x/a.csv x/y/c.csv"),
        (".a.csv", ".a.csv"),
    ],
)
def test_path_is_a_glob(inbox, path, expected):
    inbox.configure(path=path)
    inbox.load(dict.fromkeys(TREE, ids(1)))
    inbox.table.check([(1, "x", name) for name in expected.split()])


@pytest.mark.parametrize("path", ["../*.csv", "/in/*.csv", "{a,b.csv"])
def test_a_path_that_cannot_be_meant_is_refused(project, inbox, path):
    inbox.configure(path=path)
    assert "pipelines/shop.yaml:" in project.error(status=2)


def test_with_no_tables_each_subfolder_and_top_file_is_one(project, inbox):
    inbox.put({"t/a.csv": ids(1), "t/x/b.csv": ids(2), "t.csv": ids(3), "t/_SUCCESS": "", "tt.jsonl": jsonl({"k": 4})})
    inbox.put({"README.md": "Exports\n", ".git/a.json": "{}"})
    project.pipeline({"url": "./in"})
    assert list(project.run()) == ["t", "tt"]
    project.table().check([(1, "x", "t/a.csv"), (2, "x", "t/x/b.csv"), (3, "x", "t.csv")])
    project.table("tt").check([(4, "tt.jsonl")])


def test_a_lake_inside_the_source_is_not_read(project):
    project.write("a.parquet", parquet({"id": [1]}))
    project.pipeline({"url": "."}, {"name": "t", "path": "**/*.parquet"})
    assert [project.run()["t"]["rows"] for _ in range(2)] == [1, 0]
    project.table().check([(1, "a.parquet")])


def test_links_are_followed_and_what_is_no_file_does_no_harm(project, inbox):
    project.write("outside.csv", ids(1))
    (inbox.folder / "link.csv").symlink_to(project.folder / "outside.csv")
    (inbox.folder / "loop").symlink_to(inbox.folder)
    (inbox.folder / "folder.csv").mkdir()
    os.mkfifo(inbox.folder / "pipe.csv")
    inbox.load({})
    project.write("outside.csv", ids(2))
    inbox.load({})
    inbox.table.check([(2, "x", "link.csv")])


def test_new_files_are_read_once_whatever_their_names_and_dates(inbox):
    inbox.load({"b.csv": ids(1)})
    time = (inbox.folder / "b.csv").stat().st_mtime_ns
    inbox.put({"a.csv": ids(2), "c.csv": ids(3)})
    os.utime(inbox.folder / "a.csv", ns=(time, time))
    os.utime(inbox.folder / "c.csv", (0, 0))
    assert inbox.load({})["rows_read"] == 2
    before = inbox.project.contents()
    assert inbox.load({})["rows_read"] == 0
    assert inbox.project.contents() == before
    inbox.table.check([(1, "x", "b.csv"), (2, "x", "a.csv"), (3, "x", "c.csv")])


def test_a_change_that_keeps_size_and_date_is_seen(inbox):
    for key in (1, 2):
        inbox.put({"a.csv": ids(key)})
        os.utime(inbox.folder / "a.csv", (1000, 1000))
        inbox.load({})
        inbox.check([(key, "x")])


@pytest.mark.parametrize("settings", [{}, {"deletes": "rewrite"}, {"partition_by": ["bucket(2, id)", "_tg_file"]}])
def test_with_no_key_a_changed_file_replaces_its_own_rows(inbox, settings):
    inbox.configure(**settings)
    inbox.load({"a.csv": ids(1, 1, 2), "b.csv": ids(1), "c.csv": ids(3), "d.csv": ids(4)})
    result = inbox.load({"a.csv": ids(1, 5), "b.csv": ids(1), "c.csv": None, "d.csv": ids()})
    assert (result["rows_read"], result["inserted"], result["deleted"]) == (2, 2, 4)
    inbox.table.check([(1, "x", "a.csv"), (5, "x", "a.csv"), (1, "x", "b.csv"), (3, "x", "c.csv")])
    inbox.load({"a.csv": ids(), "b.csv": None, "renamed.csv": ids(1), "c.csv": ids(6)})
    inbox.table.check([(1, "x", "b.csv"), (1, "x", "renamed.csv"), (6, "x", "c.csv")])
    assert len(inbox.ledgers()) == 1


def test_with_a_key_the_later_name_and_line_win(inbox):
    inbox.configure(primary_key="id")
    inbox.load({"b.csv": csv((1, "b"), (2, "b"), (2, "last")), "a.csv": csv((1, "a"), (3, "a"), (4, "a"))})
    inbox.table.check([(1, "b", "b.csv"), (2, "last", "b.csv"), (3, "a", "a.csv"), (4, "a", "a.csv")])
    inbox.load({"a.csv": csv((3, "new")), "0.jsonl": jsonl({"ID": 2, "v": "json"}, {"ID": 5})})
    inbox.check([(1, "b"), (2, "json"), (3, "new"), (4, "a"), (5, None)])


def test_keys_merge_across_the_parts_of_a_large_load(project, inbox):
    inbox.configure(primary_key=["id", "v"])
    rows = "".join(f"{i * 7919 % 50_000},k,{i}\n" for i in range(200_000))
    inbox.load({"a.csv": "id,v,n\n" + rows}, "--threads", "4")
    assert project.query("SELECT count(*), count(DISTINCT id), min(n) FROM t") == [(50_000, 50_000, 150_000)]


def test_keys_that_differ_as_written_are_not_merged(inbox):
    inbox.configure(primary_key="id")
    inbox.load({"a.csv": csv(("250.1", "a"), ("250.10", "b"))})
    inbox.check([("250.1", "a"), ("250.10", "b")])


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_a_key_still_matches_after_it_has_become_text(project, inbox, mode):
    inbox.configure(primary_key="id", write_mode=mode)
    inbox.load({"a.csv": csv((1, "a"), (2, "a"))})
    inbox.configure(primary_key="id", write_mode=mode, columns={"id": {"type": "string"}})
    inbox.load({"b.csv": csv((1, "b"), ("01", "b"))})
    assert current(project, "id, v") == [("01", "b"), ("1", "b"), ("2", "a")]


def test_a_name_as_the_cursor_reads_only_later_names(project, inbox):
    inbox.configure(**BY_NAME)
    inbox.load({"2/a.csv": ids(1), "2-a.csv": ids(2)})
    assert project.bookmark() == "2/a.csv"
    inbox.load({"1.csv": ids(-1), "2/a.csv": ids(-2), "2/b.csv": ids(3), "20/a.csv": ids(4), "2a.csv": ids(5)})
    assert current(project) == [1, 2, 3, 4, 5]
    assert project.bookmark() == "2a.csv"
    assert not (project.lake / ".tidegate/ledgers").exists()


def test_a_name_as_the_cursor_comes_back_to_a_bad_file(project, inbox):
    inbox.configure(**BY_NAME)
    assert "2.csv:2:" in inbox.refuse({"1.csv": ids(1), "2.csv": BAD, "3.csv": ids(3)})
    assert "2.csv:2:" in inbox.refuse({"4.csv": ids(4)})
    inbox.load({"2.csv": ids(2)})
    assert inbox.load({})["rows_read"] == 0
    assert current(project) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("before", "after", "status", "expected"),
    [
        ({}, BY_NAME, 2, "loaded with no replication_key"),
        (BY_NAME, {}, 2, 'loaded with the replication_key "_tg_file"'),
        ({}, {"primary_key": "id"}, 1, "primary key was none"),
        ({"primary_key": "id"}, {}, 1, "primary key was id"),
        ({"replication_method": "full"}, {}, 2, "replication_method: full"),
    ],
)
def test_another_way_of_keeping_a_table_doubles_nothing(project, inbox, before, after, status, expected):
    inbox.configure(**before)
    inbox.load({"a.csv": ids(1)})
    inbox.configure(**after)
    inbox.put({"b.csv": ids(2)})
    message = project.error(status=status)
    assert expected in message and "--full" in message and current(project) == [1]
    project.run("--full")
    assert current(project) == [1, 2]


def test_another_url_stops_the_table(project, inbox):
    inbox.load({"a.csv": ids(1), "x/a.csv": ids(2)})
    project.pipeline({"url": "in/x"}, {"name": "t", "path": "*.csv"})
    message = project.error(status=1)
    assert "another source.url" in message and "--full" in message
    project.pipeline({"url": "in/x"}, {"name": "t", "path": "*.csv"}, on_schema_change="reload")
    project.run()
    inbox.table.check([(2, "x", "a.csv")])


@pytest.mark.parametrize("key", [[], ["id"]])
@pytest.mark.parametrize(("settings", "flags"), [({"replication_method": "full"}, []), ({}, ["--full"])])
def test_a_reload_makes_the_table_the_files_that_are_there(project, inbox, settings, flags, key):
    inbox.configure(**settings, primary_key=key)
    inbox.load({"a.csv": ids(1, 2), "b.csv": ids(3)})
    inbox.load({"a.csv": ids(1), "b.csv": None, "c.csv": ids(4)}, *flags)
    assert current(project) == [1, 4]
    assert "a.csv:2:" in inbox.refuse({"a.csv": BAD, "c.csv": ids(5)}, *flags)
    assert current(project) == [1, 4]
    assert "no file matches" in str(inbox.load({"a.csv": None, "c.csv": None}, *flags)["warnings"])
    assert current(project) == [1, 4]
    assert "new.csv:2:" in inbox.refuse({"a.csv": ids(6), "new.csv": BAD}, *flags)
    assert current(project) == [6]


@pytest.mark.parametrize("key", [[], ["id"]])
def test_append_keeps_every_version(project, inbox, key):
    inbox.configure(write_mode="append", primary_key=key)
    inbox.load({"a.csv": csv((1, "old"), (2, "same")), "b.csv": csv((3, "b"))})
    inbox.load({"a.csv": csv((1, "new"), (2, "same"))})
    assert current(project, "id, v") == [(1, "new"), (2, "same"), (3, "b")]
    inbox.load({"b.csv": None}, "--full")
    assert current(project, "id, v") == [(1, "new"), (2, "same")]
    history = project.query("SELECT v FROM t WHERE _tg_op <> 'delete' AND id <> 2 ORDER BY id, _tg_seq", "--history")
    # With no key, a reload cancels every row and adds it again.
    assert history == [("old",), *[("new",)] * (1 if key else 2), ("b",)]


def test_plain_parquet_with_no_key_is_a_mirror(project, inbox):
    inbox.configure(PLAIN)
    inbox.load({"a.csv": ids(1, 2), "b.csv": ids(3)})
    inbox.load({"a.csv": ids(4)})
    assert globbed(inbox) == multiset([(4, "x", "a.csv"), (3, "x", "b.csv")])
    inbox.load({"c.csv": ids(0.5)})
    assert globbed(inbox, "id") == multiset([(4.0,), (3.0,), (0.5,)])
    assert current(project) == [0.5, 3, 4]


def test_plain_parquet_with_a_key_is_a_history(project, inbox):
    inbox.configure(PLAIN, primary_key="id")
    inbox.load({"a.csv": csv((1, "old"), (2, "same"))})
    inbox.load({"a.csv": csv((1, "new"), (2, "same"))})
    assert globbed(inbox, "id, v") == multiset([(1, "old"), (1, "new"), (2, "same")])
    assert current(project, "id, v") == [(1, "new"), (2, "same")]


def test_partitions_follow_a_column_that_widens(inbox):
    inbox.configure(partition_by=["month(at)"])
    inbox.load({"a.csv": "id,at\n1,2024-01-31\n2,2024-02-01\n"})
    inbox.load({"b.csv": "id,at\n3,2024-02-29 23:00:00\n"})
    assert {file.partition[0] for file in inbox.table.live_files()} == {648, 649}
    assert sorted(row[0] for row in inbox.table.rows(row_filter="at >= '2024-02-01T00:00:00'")) == [2, 3]


def roll_back(inbox):
    table = FolderCatalog(inbox.table).open()
    table.manage_snapshots().rollback_to_snapshot(table.snapshots()[0].snapshot_id).commit()


def damage_ledger(inbox):
    (ledger,) = inbox.ledgers()
    ledger.write_bytes(ledger.read_bytes()[:-3])


@pytest.mark.parametrize("mishap", [Inbox.lose_ledger, damage_ledger, roll_back])
def test_after_a_rollback_or_with_no_ledger_nothing_is_lost_or_doubled(project, inbox, mishap):
    inbox.load({"a.csv": ids(1), "b.csv": ids(2), "away.csv": ids(3)})
    inbox.load({"a.csv": ids(4), "c.csv": ids(5)})
    mishap(inbox)
    inbox.load({"away.csv": None, "d.csv": ids(6)})
    assert current(project) == [2, 3, 4, 5, 6]
    assert inbox.load({})["rows_read"] == 0
    inbox.load({"away.csv": ids(3)})
    assert current(project) == [2, 3, 4, 5, 6]


def test_state_reset_doubles_nothing(project, inbox):
    inbox.load({"a.csv": ids(1)})
    project.tidegate("state", "reset", "shop", "--table", "t")
    inbox.load({"b.csv": ids(2)})
    assert current(project) == [1, 2]


def test_a_changed_file_finds_its_rows_after_compaction(project, inbox):
    for key in range(3):
        inbox.load({f"{key}.csv": ids(key)})
    project.maintain()
    assert len(inbox.table.live_files()) == 1
    assert inbox.load({"1.csv": ids(9)})["rows_read"] == 1
    assert current(project) == [0, 2, 9]


def test_a_column_that_is_no_longer_excluded_gets_its_values(project, inbox):
    inbox.configure(columns={"v": {"exclude": True}})
    inbox.load({"a.csv": csv((1, "secret"))})
    assert inbox.types() == {"id": "long"}
    inbox.configure()
    inbox.load({})
    inbox.check([(1, "secret")])


def test_a_dry_run_writes_nothing(project, inbox):
    assert inbox.load({"a.csv": ids(1, 2)}, "--dry-run")["rows_read"] == 2
    assert not project.lake.exists()
    assert "b.csv:2:" in inbox.refuse({"b.csv": BAD}, "--dry-run")


@pytest.mark.parametrize(
    "settings",
    [{}, {"primary_key": "id"}, {"write_mode": "append"}, {"target": PLAIN}, {"partition_by": ["bucket(3, id)"]}],
    ids=lambda settings: "".join(settings) or "default",
)
def test_a_random_history_of_files_ends_like_its_model(project, inbox, settings):
    chance = random.Random(str(settings))
    inbox.configure(**settings)
    spellings = {
        "csv": lambda rows: csv(*rows),
        "tsv": lambda rows: "V\tID\r\n" + "".join(f"{v}\t{key}\r\n" for key, v in rows),
        "jsonl": lambda rows: jsonl(*({"id": key, "v": v} for key, v in rows)),
    }
    names = [f"{stem}.{kind}" for stem in ("a", "x/b") for kind in spellings]
    there, loaded, by_key = {"0.csv": [(0, 0)]}, {}, {}  # A bad file's rows are None.
    inbox.put({"0.csv": csv((0, 0))})
    for step in range(25):
        for name in chance.sample(names, chance.randint(0, 3)):
            action = chance.choice(["write"] * 4 + ["touch", "spoil", "remove"])
            spell = spellings[name.partition(".")[2]]
            if action == "write":
                scale = 1 if step < 12 else 0.5
                there[name] = [(chance.randrange(9), chance.randrange(9) * scale) for _ in range(chance.randrange(4))]
                inbox.put({name: spell(there[name])})
            elif action == "spoil":
                there[name] = None
                inbox.put({name: spell([(1, 1)]) + '"cut'})
            elif name in there:
                inbox.put({name: (inbox.folder / name).read_bytes() if action == "touch" else None})
                if action == "remove":
                    del there[name]
        if step % 8 == 7 and "primary_key" not in settings:
            inbox.lose_ledger()
        project.run(status=int(None in there.values()))
        for name, rows in sorted(there.items()):
            if rows is not None and str(rows) != str(loaded.get(name)):
                loaded[name] = rows
                by_key |= dict(rows)
        expected = by_key.items() if "primary_key" in settings else [row for rows in loaded.values() for row in rows]
        assert current(project, "id, v") == sorted(expected), f"step {step}"
