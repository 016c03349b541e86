"""A run and `status` set what was read against the last full load, in measured figures."""

import re

import pytest
from support.project import full, incremental, log_based
from test_verify import Mirror, damage, database, hour, verify

FIGURES = ("rows_read", "bytes_read")


def saving(project, *command):
    lines = project.tidegate(*command).stdout.splitlines()
    return next((line.strip() for line in lines if "Saving:" in line), None)


@pytest.mark.parametrize(
    ("kind", "method"), [("pg", "cursor"), ("pg", "log"), ("mysql", "cursor"), ("mysql", "log"), ("lite", "cursor")]
)
def test_later_runs_are_set_against_what_the_full_load_measured(request, project, kind, method):
    db = database(request, kind)
    mirror = Mirror(project, db, rows=1200)
    project.pipeline(getattr(db, "owner", db), log_based("t") if method == "log" else incremental("t", "at"))
    first = project.run()["t"]
    assert first.get("full_load") is None
    for turn in (1, 2):
        mirror.add((turn, hour(2000 + turn)))
        later = project.run()["t"]
        whole = later["full_load"]
        assert [whole[name] for name in FIGURES] == [first[name] for name in FIGURES]
        assert 0 < whole["duration_seconds"] <= first["duration_seconds"]
        assert 0 < later["bytes_read"] < whole["bytes_read"]
    pattern = rf"Saving: read {later['rows_read']} rows? and .+, against 1,200 rows and .+ for the last full load"
    assert re.fullmatch(pattern, saving(project, "status"))


def test_only_tables_with_a_bookmark_show_a_saving_and_a_reload_measures_anew(project, lite):
    mirror = Mirror(project, lite)
    project.pipeline(lite, incremental("t", "at"), full("t", rename="whole"))
    assert saving(project, "run") is None
    assert saving(project, "status") is None
    mirror.add((500, hour(50)))
    line = saving(project, "run")
    assert line.startswith("Saving: read 2 rows ") and "against 20 rows" in line
    assert saving(project, "status") == line
    assert saving(project, "run", "shop", "--dry-run") is None
    assert saving(project, "run", "shop", "--full") is None
    assert "against 21 rows" in saving(project, "run")


def test_the_measure_outlives_a_repair_upkeep_and_a_bookmark_set_by_hand(project, lite):
    damage(Mirror(project, lite).load())
    whole = project.run()["t"]["full_load"]
    verify(project, "--repair")
    project.maintain()
    project.tidegate("state", "set", "shop", "--table", "t", "2025-03-01T10:00")
    assert project.run()["t"].get("full_load") == whole


def test_the_keys_that_detect_deletes_reads_count_against_the_saving(project, lite):
    Mirror(project, lite, rows=1000).load()
    plain = project.run()["t"]
    project.pipeline(lite, incremental("t", "at", detect_deletes=True))
    with_keys = project.run()["t"]
    assert with_keys["bytes_read"] >= plain["bytes_read"] + 1000
    assert with_keys["rows_read"] == plain["rows_read"] + 1000


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_requests_to_a_bucket_are_counted(project, lite, bucket, proxy):
    mirror = Mirror(project, lite).load()
    mirror.add((500, hour(50)))
    before = len(proxy.requests)
    requests = project.json("run", "shop")["pipelines"][0]["store_requests"]
    # Writing the record, which holds the count, takes a few more.
    assert 0 < requests < len(proxy.requests) - before <= requests + 3
    assert saving(project, "status").endswith(f"; {requests} requests to the store")
