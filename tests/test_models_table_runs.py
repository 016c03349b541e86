"""Models with `partitions.table`: runs that fail, are stopped or leave partitions due."""

import signal

import pytest
from support.databases import wait_until
from support.followers import FAILING, UNLUCKY, Orders
from support.project import finish
from test_models_table import FIRST, built


@pytest.fixture
def orders(project, lite):
    made = Orders(project, lite)
    made.put(FIRST)
    return made


@pytest.fixture
def daily(project, orders):
    return built(project)


def test_a_failing_partition_keeps_its_rows_while_the_others_commit(project, orders):
    model = built(project, sql=FAILING)
    orders.load({1: (1, UNLUCKY), 3: (2, 31), 4: None, 7: (5, UNLUCKY)})
    assert model.refresh(status=1) == {2, 3}
    assert "models/m.yaml:" in model.result["error"]["message"] and '{"day":1}' in model.result["error"]["message"]
    assert {day: "unlucky" in one["error"] for day, one in model.partitions("--errored").items()} == {1: True, 5: True}
    assert model.refresh("--full", status=1) == {2, 4}
    model.check([(1, 2, 30), (2, 1, 31), (4, 2, 110)])
    orders.load({1: None, 2: None, 7: (5, 1)})
    assert model.refresh() == {1, 5}
    model.check(orders.daily())
    assert model.partitions("--errored") == {}


@pytest.mark.parametrize("layout", ["merge", "append"])
def test_one_partition_can_be_asked_for_and_the_others_stay_due(project, orders, layout):
    orders.configure(layout)
    daily = built(project)
    orders.load({1: (1, 11), 3: None, 7: (5, 1)})
    keys = {day: one["key"] for day, one in daily.partitions().items()}
    assert set(daily.partitions("--pending")) == {1, 2, 5}
    assert daily.refresh("--partition", keys[4], "--partition", keys[5]) == {4, 5}
    assert daily.refresh("--errored-partitions") == set()
    assert daily.refresh() == {1, 2}
    daily.check(orders.daily())
    assert "no partition" in project.error("run", "m", "--partition", keys[2], status=2)


def test_a_dry_run_counts_what_is_due(project, orders, daily):
    orders.load({1: (2, 10)})
    before = project.contents()
    assert daily.run("--dry-run")["partitions"]["due"] == 2
    assert project.contents() == before


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("arguments", [(), ("--full",)])
def test_a_stopped_run_goes_on_with_the_partitions_left(project, orders, how, arguments):
    """The first partition fills a round, and the second waits for the signal."""
    pause = "SELECT sleep_ms(ms) FROM range(600), 'pauses.csv' WHERE day = {{ .partition.day }}"
    project.write("pauses.csv", "day,ms\n0,0\n")
    model = built(project, pre_exec=pause)
    orders.load({key: (day, 1) for key, (day, _) in FIRST.items()})
    project.write("pauses.csv", "day,ms\n1,2\n2,100\n")
    run = project.start("run", "m", *arguments)
    saved = project.lake / ".tidegate/checkpoints"
    wait_until(lambda: any(saved.rglob("*.avro")) if arguments else (1, 2, 2) in model.rows())
    run.send_signal(how)
    finish(run, (130, -signal.SIGKILL))
    model.check([(1, 2, 30 if arguments else 2), (2, 1, 30), (3, 1, 40), (4, 2, 110)])
    project.write("pauses.csv", "day,ms\n0,0\n")
    assert model.run(*arguments)["partitions"]["succeeded"] == 3
    model.check(orders.daily())
