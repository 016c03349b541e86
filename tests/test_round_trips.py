"""What waits for a bucket at the same time. A barrier in the proxy opens only if the requests overlap."""

import random
import threading
import time

import pytest
from support.databases import numbers, wait_until
from support.project import BucketTable, finish, incremental

pytestmark = pytest.mark.parametrize("bucket", ["s3"], indirect=True)


def hold_until_together(proxy, count, is_meant, action=None):
    barrier = threading.Barrier(count, action, timeout=30)

    def hook(request, forward):
        if is_meant(request):
            barrier.wait()
        return forward()

    proxy.requests.clear()
    proxy.hook = hook


def load_and_change(project, pg, names):
    for name in names:
        pg.sql(f"CREATE TABLE {name} (id int PRIMARY KEY, n bigint); INSERT INTO {name} SELECT i, i FROM {numbers(9)}")
    project.pipeline(pg, *(incremental(name, "n") for name in names))
    project.run()
    for name in names:
        pg.sql(f"UPDATE {name} SET n = n + 20 WHERE id < 4")


def is_commit(request):
    return request.method == "PUT" and request.path.endswith(".metadata.json")


def test_more_tables_commit_at_once_than_the_database_is_asked_for(project, pg, bucket, proxy):
    names = [f"t{number}" for number in range(7)]
    load_and_change(project, pg, names)
    states = []
    ours = (
        "SELECT state FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'tidegate%%'"
    )
    hold_until_together(proxy, len(names), is_commit, lambda: states.extend(pg.sql(ours)))
    assert [table["updated"] for table in project.run("--threads", "2").values()] == [3] * len(names)
    assert 1 <= len(states) <= 4 and set(states) == {("idle",)}
    for name in names:
        BucketTable(bucket, f"shop/{name}").check(pg.rows(name))


def test_a_table_that_has_waited_long_starts_from_the_newest_version(project, pg, bucket, proxy):
    load_and_change(project, pg, ["a", "b", "c"])
    migration = pg.session()
    migration.execute("BEGIN; LOCK a, b")

    def c_comes_last(request, forward):
        if "/shop/c/" in request.path:
            wait_until(lambda: len(pg.sql(f"SELECT FROM pg_stat_activity WHERE {blocked}")) == 2)
        return forward()

    blocked = "datname = current_database() AND wait_event_type = 'Lock'"
    proxy.requests.clear()
    proxy.hook = c_comes_last
    process = project.start("run", "shop", "--threads", "2")
    wait_until(lambda: any(r.method == "PUT" and "/shop/c/" in r.path and r.status for r in proxy.requests))
    proxy.hook = None
    assert project.run("--table", "c")["c"]["updated"] == 3
    time.sleep(3.5)
    proxy.requests.clear()
    migration.execute("COMMIT")
    finish(process)
    assert not [request for request in proxy.requests if request.method == "PUT" and "/shop/c/data/" in request.path]
    BucketTable(bucket, "shop/c").check(pg.rows("c"))


def test_the_keys_of_all_row_groups_are_fetched_at_once(project, lite, bucket, proxy):
    lite.sql("CREATE TABLE t (id int PRIMARY KEY, n int, v blob)")
    noise = random.Random(1)
    for row in range(400):
        lite.sql("INSERT INTO t VALUES (?, ?, ?)", row, row, noise.randbytes(10_000) + bytes(200_000))
    project.pipeline(lite, incremental("t", "n"))
    project.run()
    lite.sql("UPDATE t SET n = n + 1000, v = NULL WHERE id % 50 = 49")

    def is_for_keys(request):
        first, _, last = request.headers.get("Range", "").removeprefix("bytes=").partition("-")
        return "/data/" in request.path and last and int(last) - int(first) < 1000

    hold_until_together(proxy, 3, is_for_keys)
    assert project.run()["t"]["updated"] == 8
    assert sum(bool(is_for_keys(request)) for request in proxy.requests) == 3
    BucketTable(bucket, "shop/t").check(lite.rows("t"))
