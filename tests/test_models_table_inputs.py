"""Models with `partitions.table`: the other tables and models that they read, and the order of models."""

import pytest
from support.followers import DAILY, Follower, Model, Orders, totals
from support.project import incremental
from test_models_table import FIRST, built, said

JOINED = "SELECT day, amount * (SELECT max(rate) FROM shop.rates) AS total FROM shop.t"


@pytest.fixture
def orders(project, lite):
    made = Orders(project, lite)
    made.put(FIRST)
    return made


@pytest.fixture
def daily(project, orders):
    return built(project)


@pytest.fixture
def rates(lite, orders):
    lite.sql("CREATE TABLE rates (id int PRIMARY KEY, rate int); INSERT INTO rates VALUES (1, 1)")
    orders.configure("merge", incremental("rates", "rate"))


def order_of(project, *arguments, **options):
    return [record["pipeline"] for record in project.json("run", *arguments, **options)["models"]]


def test_a_change_to_another_table_refreshes_all(project, lite, orders, rates):
    model = built(project, sql=JOINED)
    lite.sql("INSERT INTO rates VALUES (2, 2)")
    orders.load({3: None, 7: (5, 1)})
    assert model.refresh() == {1, 2, 3, 4, 5} and "shop.rates has changed" in said(model)
    model.check((day, 2 * amount) for day, amount in orders.rows.values())
    assert project.maintain()["rates"]["files_compacted"]
    assert model.refresh() == set()


@pytest.mark.parametrize("ignored", [True, ["shop.rates"], ["rates"]])
def test_ignore_changes_spares_that(project, lite, orders, rates, ignored):
    model = built(project, sql=JOINED, ignore_changes=ignored)
    lite.sql("UPDATE rates SET rate = 2")
    orders.load({3: (2, 1)})
    assert model.refresh() == {2}
    assert {(2, 2), (3, 40)} <= set(model.rows())


def test_a_change_that_is_no_longer_ignored_is_caught_up_with(project, lite, orders, rates):
    model = built(project, sql=JOINED, ignore_changes=True)
    lite.sql("UPDATE rates SET rate = 2")
    project.tidegate("run")
    model.define(ignore_changes=False)
    model.run()
    model.check((day, 2 * amount) for day, amount in FIRST.values())


@pytest.mark.parametrize(
    "sql",
    [
        "WITH r AS (FROM rates) SELECT day, amount * rate AS total FROM t, r",
        'SELECT day, amount * rate AS total FROM (SELECT * FROM shop.t) AS o, "SHOP"."Rates"',
        "SELECT day, amount * rate AS total FROM shop.t JOIN shop.rates ON true",
        "WITH rates AS (FROM shop.rates) SELECT day, amount * rate AS total FROM shop.t CROSS JOIN rates",
    ],
)
def test_the_other_table_is_noticed_however_it_is_named(project, lite, rates, sql):
    model = built(project, sql=sql)
    lite.sql("UPDATE rates SET rate = 2")
    project.tidegate("run")
    model.check((day, 2 * amount) for day, amount in FIRST.values())


def test_a_field_that_looks_into_another_table_loses_no_rows(project, lite, rates):
    model = built(project, sql="SELECT id FROM shop.t", by={"day": "day * (SELECT max(rate) FROM shop.rates)"})
    lite.sql("UPDATE rates SET rate = 2")
    project.tidegate("run")
    model.check((key,) for key in FIRST)


def test_a_model_follows_a_model(project, orders, daily):
    sql = "SELECT day // 2 AS pair, count(*) AS days, sum(total)::BIGINT AS total FROM m GROUP BY 1"
    pairs = built(project, name="a", sql=sql, table="m", by={"pair": "day // 2"})
    for change, touched in [({3: (2, 31)}, {1}), ({5: None, 6: (0, 1)}, {0, 2})]:
        orders.load(change)
        daily.run()
        assert pairs.refresh() == touched
        pairs.check(totals((day // 2, total) for day, _, total in orders.daily()))
    project.tidegate("maintain")
    assert pairs.refresh() == set()


def test_a_model_that_is_built_whole_refreshes_only_what_differs_downstream(project, orders):
    Model(project, "whole", DAILY)
    copy = built(project, sql="FROM whole", table="whole")
    for change, touched in [({}, set()), ({1: (2, 10)}, {1, 2})]:
        orders.load(change)
        project.tidegate("run", "whole")
        assert copy.refresh() == touched
        copy.check(orders.daily())


def test_models_run_in_the_order_of_what_they_read(project, orders):
    sql = "SELECT day, total FROM d WHERE day = {{ .partition.day }}"
    last = Model(project, "a", sql, incremental=True, partitions={"sql": "SELECT day FROM b"})
    Follower(project, "b", "SELECT day FROM c", table="c")
    Model(project, "c", "WITH a AS (FROM d) SELECT day FROM a -- FROM b")
    Model(project, "d", DAILY)
    project.run()
    assert order_of(project, "a") == ["d", "c", "b", "a"]
    assert order_of(project, "a") == ["a"]
    orders.put({7: (5, 1)})
    assert order_of(project) == ["d", "c", "b", "a"]
    last.check((day, total) for day, _, total in orders.daily())


@pytest.mark.parametrize(("reads", "cycle"), [("c", "a -> b -> c -> a"), ("b", "b -> b")])
def test_a_cycle_is_shown(project, orders, reads, cycle):
    Model(project, "a", "FROM b")
    Follower(project, "b", "SELECT 1 AS day", table=reads)
    Model(project, "c", "FROM shop.t JOIN a USING (day)")
    assert cycle in project.error("run", status=2)
    assert not project.table().exists()


@pytest.mark.parametrize(
    ("keys", "words", "status"),
    [
        ({"table": "shop.none"}, "shop.none", 2),
        ({"by": ["dya"]}, "dya", 1),
        ({"by": {"day": "sum(day)"}}, "models/m.yaml", 1),
        ({"ignore_changes": ["shop.none"]}, "shop.none", 2),
    ],
)
def test_a_mistake_is_named(project, orders, keys, words, status):
    project.run()
    model = Follower(project, **keys)
    assert words in project.error("run", "m", status=status)
    assert not model.table.exists()


def test_an_input_that_was_never_loaded_is_named(project, orders):
    Follower(project)
    assert "shop.t" in project.error("run", "m", status=1)
