"""Models whose partitions are files and folders, and the commands that list and refresh them."""

import hashlib
import json
import os

import pytest
from support.files import parquet
from support.models import READ, Model, csv, values
from support.project import BucketTable

COMMITS = """type: model
incremental: true
refresh:
  cron: "0 8 * * *"
partitions:
  glob:
    path: gs://rilldata-public/github-analytics/Clickhouse/2024/*/*
    partition: directory
sql: |
  SELECT *
    FROM read_parquet('{{ .partition.uri }}/commits_*.parquet')
    WHERE '{{ .partition.uri }}' IS NOT NULL
"""
YEAR = "github-analytics/Clickhouse/2024"
NUMBERS = "SELECT id::INT AS id FROM read_csv('{{ .partition.uri }}', all_varchar = true)"
FOLDER = "SELECT id FROM read_csv('{{ .partition.uri }}/*.csv')"
BY_FOLDER = {"path": "in/*/*.csv", "partition": "directory"}
THREE = {"in/a.csv": csv(1), "in/b.csv": csv(2), "in/c.csv": csv(3)}


@pytest.fixture
def model(project):
    return Model(project)


def commits(*keys):
    return parquet({"id": list(keys)})


def follow_commits(model):
    first = {f"{YEAR}/01/commits_1.parquet": commits(1, 2), f"{YEAR}/02/commits_1.parquet": commits(3)}
    assert model.due(files=first | {f"{YEAR}/02/files_1.parquet": commits(99)}) == 2
    model.check(1, 2, 3)
    assert not model.run()["changed"]
    for change, rows in [
        ({f"{YEAR}/03/commits_1.parquet": commits(4)}, 1),
        ({f"{YEAR}/01/commits_2.parquet": commits(5)}, 3),
        ({f"{YEAR}/02/commits_1.parquet": commits(6)}, 1),
        ({f"{YEAR}/01/commits_1.parquet": None}, 1),
    ]:
        result = model.run(files=change)
        assert (result["partitions"]["due"], result["rows_read"]) == (1, rows)
    model.check(4, 5, 6)
    assert model.due("--full") == 3
    model.check(4, 5, 6)


@pytest.mark.parametrize("is_absolute", [False, True])
def test_rills_example_runs_on_a_folder(project, model, is_absolute):
    model.write(COMMITS.replace("gs://rilldata-public/", f"{project.folder}/" if is_absolute else ""))
    follow_commits(model)


def test_rills_example_runs_on_a_private_bucket_that_is_also_the_lake(model, bucket):
    model.bucket, model.table = bucket, BucketTable(bucket, "models/m")
    model.write(COMMITS.replace("gs://rilldata-public", bucket.uri))
    follow_commits(model)


def test_rills_example_runs_on_a_public_bucket(project, model, bucket):
    project.write("tidegate.yaml", "lake: ./lake")
    project.env, model.bucket = bucket.anonymous_env(), bucket
    model.write(COMMITS.replace("gs://rilldata-public", bucket.uri))
    assert "credentials" in model.fail(files={f"{YEAR}/01/commits_1.parquet": commits(1)})
    bucket.make_public()
    model.run()
    model.check(1)


def test_keys_are_rills_on_its_own_bucket_name(project, model, gs_server):
    bucket = model.bucket = gs_server.new_bucket()
    bucket.name = "rilldata-public"
    bucket._call("POST", "storage/v1/b", json={"name": bucket.name})
    project.env = bucket.env()
    model.write(COMMITS)
    model.run(files={f"{YEAR}/0{month}/commits_1.parquet": commits(month) for month in (1, 2)})
    keys = ["ba9f71625de8e042cabf3333576d502c", "1b6c4cc95cad685fa7c3c0a033542d0a"]
    assert [one["key"] for one in model.partitions().values()] == keys
    model.table.check([(1, keys[0]), (2, keys[1])])


def test_a_key_is_the_digest_of_the_row_as_go_writes_it(model):
    model.define("SELECT 1", partitions=values("name", "'a&b'"))
    assert model.partitions(by="name")["a&b"]["key"] == "a163e9bdb5df9e1830b670d2c837adf1"
    model.define("SELECT 1", partitions={"sql": "SELECT 'é<' AS z, 1000000 AS n, 0.5::DOUBLE AS f, NULL AS a, true t"})
    text = '{"a":null,"f":0.5,"n":1000000,"t":true,"z":"é\\u003c"}'
    assert model.partitions(by="z")["é<"]["key"] == hashlib.md5(text.encode()).hexdigest()


def test_hive_segments_are_fields(project, model, bucket):
    project.write("tidegate.yaml", "lake: ./lake")
    model.bucket = bucket
    sql = "SELECT id, '{{ .partition.dt }}'::DATE::TEXT, {{ .partition.h }} FROM '{{ .partition.uri }}/*.csv'"
    model.over_files(sql, {"path": f"{bucket.uri}/ev/**/*.csv", "partition": "hive"})
    model.run(files={"ev/dt=2024-01-02/h=3/a.csv": csv(1), "ev/dt=2024-01-02/h=3/b.csv": csv(2)})
    model.check((1, "2024-01-02", 3), (2, "2024-01-02", 3))
    path = "ev/dt=2024-01-02/h=3"
    data = {"dt": "2024-01-02", "h": "3", "path": path, "uri": f"{bucket.uri}/{path}"}
    found = model.partitions()[path]
    assert found["data"] == data
    assert found["key"] == hashlib.md5(json.dumps(data, separators=(",", ":")).encode()).hexdigest()


def test_awkward_names_in_a_bucket(project, model, bucket):
    project.write("tidegate.yaml", "lake: ./lake")
    model.bucket = bucket
    names = ["it's", "a b", "a+b", "a%20b", "a#b", "a?b", "a*b", "[a]", "a", "é&<", 'q"', "k=v"]
    for sql, glob in (READ, f"{bucket.uri}/in/*/*.csv"), (FOLDER, BY_FOLDER | {"path": f"{bucket.uri}/in/*/*.csv"}):
        model.over_files(sql.replace("SELECT *", "SELECT id"), glob)
        model.run(files={f"in/{name}/{name}.csv": csv(i) for i, name in enumerate(names)})
        model.check(*range(len(names)))


def test_each_partition_of_a_bucket_gets_its_own_error(project, model, bucket):
    model.bucket = bucket
    sql = "SELECT id::INT FROM read_csv('{{ .partition.uri }}/x.csv')"
    model.over_files(sql, BY_FOLDER | {"path": f"{bucket.uri}/in/*/*"}, partitions_concurrency=1)
    model.fail(files={"in/a/y.csv": csv(1), "in/b/x.csv": csv("HTTP/2"), "in/c/x.csv": csv(3)})
    errors = {path: one["error"] for path, one in model.partitions("--errored").items()}
    assert "/in/a/x.csv" in errors["in/a"] and "HTTP/2" in errors["in/b"], errors


def test_only_what_is_new_or_modified_is_read(model):
    model.over_files()
    model.run(files=THREE)
    before = model.partitions()
    assert model.due(files={"in/d.csv": csv(4)}) == 1
    model.put({"in/b.csv": csv(7)})
    os.utime(model.project.folder / "in/b.csv", (1e9, 1e9))
    assert model.due() == 1
    model.check(1, 7, 3, 4)
    assert [path for path, one in model.partitions().items() if one == before.get(path)] == ["in/a.csv", "in/c.csv"]


def test_a_run_with_nothing_to_do_and_a_dry_run_write_nothing(project, model):
    model.over_files()
    model.run(files=THREE)
    before = project.contents()
    assert model.due() == 0
    assert model.due("--dry-run", files={"in/d.csv": csv(4)}) == 1
    assert model.statuses("--pending") == {"in/d.csv": "pending"}
    assert project.contents() == before


def test_a_vanished_partition_keeps_its_rows_until_it_is_back_or_dropped(model):
    model.over_files()
    model.run(files=THREE)
    model.run(files={"in/a.csv": None, "in/b.csv": None})
    model.check(1, 2, 3)
    assert model.statuses() == {"in/a.csv": "vanished", "in/b.csv": "vanished", "in/c.csv": "done"}
    assert "any more" in model.fail("--partition", model.partitions()["in/a.csv"]["key"], status=2)
    model.run(files={"in/a.csv": csv(5)})
    model.check(5, 2, 3)
    model.over_files(vanished_partitions="drop")
    assert model.run()["partitions"] == {"due": 0, "succeeded": 0, "failed": 0, "dropped": 1}
    model.check(5, 3)
    model.run(files={"in/a.csv": None, "in/c.csv": None})
    model.check()
    assert model.statuses() == {}


def test_a_rebuild_leaves_vanished_partitions_out_but_needs_one_that_is_there(model):
    model.over_files()
    assert "nothing matches" in model.fail(files={"in/a.txt": ""})
    model.run(files=THREE)
    model.run(files={"in/a.csv": None})
    assert "1 vanished partition" in str(model.run("--full")["warnings"])
    model.check(2, 3)
    assert "nothing matches" in model.fail("--full", files={"in/b.csv": None, "in/c.csv": None})
    model.check(2, 3)


def test_a_partition_that_gives_no_rows_is_emptied(model):
    model.over_files(NUMBERS)
    model.run(files=THREE)
    model.run(files={"in/a.csv": csv()})
    model.check(2, 3)
    model.run(files={"in/a.csv": csv(8)})
    model.check(8, 2, 3)


def test_an_empty_first_file_does_not_decide_the_types(model):
    model.over_files()
    model.run(files={"in/a.csv": csv(), "in/b.csv": csv(2)})
    model.check(2)


def test_one_more_rolled_up_file_does_not_load_its_folder_twice(model):
    sql = "FROM read_csv([{{ range $i, $f := .partition.files }}{{ if $i }}, {{ end }}'{{ $f }}'{{ end }}])"
    model.over_files(sql, BY_FOLDER | {"rollup_files": True})
    model.run(files={"in/x/a.csv": csv(1)})
    model.run(files={"in/x/b[1].csv": csv(2), "in/x/b1.csv": csv(3)})
    model.check(1, 2, 3)
    assert model.partitions()["in/x"]["data"]["files"] == ["in/x/a.csv", "in/x/b1.csv", "in/x/b[1].csv"]


def test_a_folder_that_matches_is_a_partition(model):
    model.over_files(FOLDER, "in/*")
    model.run(files={"in/x/a.csv": csv(1), "in/y/a.csv": csv(2)})
    assert model.due(files={"in/y/b.csv": csv(3)}) == 1
    model.check(1, 2, 3)


def test_start_and_end_bound_the_paths(model):
    model.over_files(glob={"path": "in/*.csv", "start": "in/b.csv", "end": "in/c.csv"})
    model.run(files=THREE)
    model.check(2)


def test_paths_start_at_the_project_and_the_lake_is_not_read(project, model, tmp_path):
    model.over_files("FROM '{{ .partition.uri }}'", "**/*.parquet")
    (tmp_path / "a.parquet").write_bytes(commits(9))
    model.put({"a.parquet": commits(1)})
    assert [model.due("--project", project.folder, cwd=tmp_path) for _ in range(2)] == [1, 0]
    model.check(1)


def test_a_model_that_is_not_incremental_reads_all_each_time(model):
    model.over_files(NUMBERS, incremental=False)
    assert [model.due(files=THREE), model.due(files={"in/a.csv": None})] == [3, 2]
    model.check(2, 3)
    assert model.statuses() == {"in/b.csv": "done", "in/c.csv": "done"}
    assert "not an incremental" in model.fail("--errored-partitions", status=2)


@pytest.mark.parametrize("flags", [[], ["--full"]])
def test_a_failed_partition_keeps_its_rows_stops_no_other_and_is_tried_again(project, model, flags):
    model.over_files(NUMBERS)
    model.run(files=THREE)
    message = model.fail(*flags, files={"in/a.csv": csv(4, "oops"), "in/b.csv": csv(5), "in/d.csv": csv(6)})
    model.check(1, 5, 3, 6)
    (failed,) = model.partitions("--errored").values()
    assert all(words in message for words in (failed["key"], "in/a.csv", "oops"))
    assert "oops" in failed["error"] and failed["rows"] == 1
    project.tidegate("status", status=3)
    assert "1 of 1 partition" in model.fail()
    assert model.due(files={"in/a.csv": csv(4)}) == 1
    model.check(4, 5, 3, 6)
    assert model.partitions("--errored") == {}
    project.tidegate("status")


def test_a_first_build_goes_on_after_its_first_partition_fails(model):
    model.over_files(NUMBERS)
    model.fail(files={"in/a.csv": csv("oops")})
    assert model.statuses() == {"in/a.csv": "errored"}
    model.fail(files={"in/b.csv": csv(2)})
    model.check(2)
    model.run(files={"in/a.csv": None})
    assert model.partitions("--errored") == {}


def test_rows_of_two_definitions_are_not_mixed(model):
    model.over_files(NUMBERS)
    model.run(files=THREE)
    model.over_files(NUMBERS.replace("::INT", "::INT * 10"))
    model.fail(files={"in/b.csv": csv("oops")})
    model.check(1, 2, 3)
    assert model.statuses("--errored") == {"in/b.csv": "errored"}
    model.run(files={"in/b.csv": csv(5), "in/c.csv": csv(6)})
    model.check(10, 50, 60)


def test_partitions_lists_each_one(project, model):
    model.over_files(NUMBERS)
    model.put({"in/a.csv": csv(1, 2), "in/b.csv": csv("oops")})
    assert model.statuses() == {"in/a.csv": "pending", "in/b.csv": "pending"}
    model.fail()
    model.put({"in/c.csv": csv(3)})
    found = [(one["status"], one["rows"], bool(one["executed_at"])) for one in model.partitions().values()]
    assert found == [("done", 2, True), ("errored", 0, True), ("pending", 0, False)]
    assert list(model.partitions("--pending")) == ["in/c.csv"]
    lines = project.tidegate("project", "partitions", "m", "--local").stdout.splitlines()
    assert lines[0].split() == ["key", "data", "status", "rows", "executed_at", "duration_seconds", "error"]
    assert len(lines) == 4 and "oops" in lines[2]


@pytest.mark.parametrize("command", ["run m", "refresh --model m", "project refresh --local --model m"])
def test_just_the_partitions_that_are_asked_for_are_refreshed(project, model, command):
    model.over_files("SELECT id::INT + (FROM 'plus.csv') FROM read_csv('{{ .partition.uri }}', all_varchar = true)")
    model.fail(files=THREE | {"in/c.csv": csv("oops"), "plus.csv": csv(0)})
    model.put({"plus.csv": csv(10), "in/c.csv": csv(3), "in/d.csv": csv(4)})
    keys = [one["key"] for one in model.partitions().values()]
    project.tidegate(*command.split(), "--partition", keys[0])
    model.check(11, 2)
    project.tidegate(*command.split(), "--errored-partitions")
    model.check(11, 2, 13)
    assert "no partition" in project.error(*command.split(), "--partition", keys[1], "--partition", "ab", status=2)
    project.tidegate(*command.split())
    model.check(11, 2, 13, 14)
    project.tidegate(*command.split(), "--full")
    model.check(11, 12, 13, 14)


def test_errored_partitions_alone_are_refreshed_when_none_has_succeeded(model):
    model.over_files(NUMBERS)
    model.fail(files={"in/a.csv": csv("oops")})
    model.run("--errored-partitions", files={"in/a.csv": csv(1)})
    model.check(1)


def test_asking_for_errored_partitions_never_rebuilds_stored_rows(model):
    model.over_files(NUMBERS)
    model.run(files={"in/a.csv": csv(1), "in/b.csv": csv(2)})
    model.over_files(NUMBERS + " WHERE true")
    assert "built whole" in model.fail("--errored-partitions", files={"in/b.csv": None}, status=2)
    model.check(1, 2)


def test_refresh_takes_every_model_but_a_partition_needs_one(project, model):
    other = Model(project, "other")
    for one in model, other:
        one.over_files()
    model.put(THREE)
    project.tidegate("project", "refresh", "--local", "--path", project.folder, cwd="/")
    model.check(1, 2, 3)
    other.check(1, 2, 3)
    assert "--partition" in project.error("refresh", "--partition", "ab", status=2)
    assert "other" in project.error("refresh", "--model", "othre", status=2)
