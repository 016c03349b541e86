"""Models with `partitions.table`: the values of the fields in `by`, and their time zone."""

from datetime import date

import pytest
from support.followers import Model, Orders
from support.project import incremental
from test_models_table import FIRST, built


@pytest.fixture
def orders(project, lite):
    made = Orders(project, lite)
    made.put(FIRST)
    return made


def test_several_fields_make_one_partition(project, orders):
    sql = "SELECT concat(day, '/', amount > 15) AS pair, id FROM shop.t"
    model = built(project, sql=sql, by={"day": "t.day -- a comment", "large": "amount > 15"})
    orders.load({2: (1, 21), 7: (None, 1), 8: (None, 99), 9: (4, None)})
    assert model.refresh() == {"1/true", "/false", "/true", "4/"}
    assert len(model.rows()) == 9
    assert {"day": None, "large": True} in [one["data"] for one in project.json("partitions", "m")]


VALUES = {
    "VARCHAR": ["''", "'NULL'", "'it''s \"x\" \\'", "'é {{ `{{` }} <'", "'a' || chr(0)", "'a'", "'A'", "'a '"],
    "BIGINT": ["-9223372036854775808", "9223372036854775807", "9007199254740993", "9007199254740992"],
    "DOUBLE": ["0.1", "'nan'", "'inf'", "1e300", "'-0.0'", "0", "0.1::DOUBLE + 0.2", "0.3"],
    "DECIMAL(38,9)": ["1.5", "-0.000000001", "12345678901234567890123456789.123456789"],
    "BLOB": ["'\\x00\\xFF'", "''", "'a\\x5C'"],
    "DATE": ["'0001-01-01'", "'9999-12-31'", "'1969-12-31'"],
    "TIMESTAMP": ["'1969-12-31 23:59:59.999999'", "'0001-01-01'", "'9999-12-31 23:59:59.999999'"],
    "TIMESTAMPTZ": [
        "'2024-10-27 00:30:00Z'",
        "'2024-10-27 01:30:00Z'",
        "'1850-01-01 00:00:00Z'",
        "'0001-01-01 00:00:00Z'",
    ],
    "UUID": ["'00000000-0000-0000-0000-000000000001'", "'ffffffff-0000-0000-0000-000000000001'"],
    "VARCHAR[]": ["[]", "[NULL]", "['NULL']", "['a, b']", "['a', 'b']", "[' ''x\\']"],
}


@pytest.mark.parametrize("kind", VALUES)
def test_no_value_of_a_field_loses_its_rows(project, kind):
    project.write("tidegate.yaml", "timezone: Europe/Berlin")
    rows = ", ".join(f"({i}, ({value})::{kind})" for i, value in enumerate([*VALUES[kind], "NULL"]))
    count = len(VALUES[kind]) + 1
    source = Model(project, "source", f"FROM (VALUES {rows}) AS v(id, v)")
    model = built(project, sql="SELECT id FROM source", table="source", by=["v"])
    model.check([(i,) for i in range(count)])
    source.define(sql=f"SELECT id + 100 * (v IS NOT NULL)::INT AS id, v FROM (VALUES {rows}) AS v(id, v)")
    project.tidegate("run")
    model.check([(count - 1,), *((100 + i,) for i in range(count - 1))])


@pytest.mark.parametrize(
    ("zone", "edges"),
    [
        (
            "UTC",
            ["2024-03-30 23:59:59.999999", "2024-03-31 00:00:00", "2024-03-31 23:59:59.999999", "2024-04-01 00:00"],
        ),
        (
            "Europe/Berlin",
            ["2024-03-30 22:59:59.999999", "2024-03-30 23:00", "2024-03-31 21:59:59", "2024-03-31 22:00"],
        ),
    ],
)
def test_days_are_those_of_the_projects_zone(project, lite, zone, edges):
    project.write("tidegate.yaml", f"timezone: {zone}")
    project.env = {"TZ": "Pacific/Auckland"}
    lite.sql("CREATE TABLE t (id int PRIMARY KEY, n int, placed timestamptz)")
    for key, time in enumerate(edges):
        lite.sql("INSERT INTO t VALUES (%s, 0, %s)", key, time)
    project.pipeline(lite, incremental("t", "n"))
    model = built(project, sql="SELECT DATE '{{ .partition.day }}' AS day, id FROM t", by={"day": "placed::DATE"})
    days = [date(2024, 3, 30), date(2024, 3, 31), date(2024, 3, 31), date(2024, 4, 1)]
    for key in (0, 1, 3):
        lite.sql("UPDATE t SET n = id + 1 WHERE id = %s", key)
        project.run()
        assert model.refresh() == {days[key]}
        model.check(zip(days, range(4), strict=True))
    project.write("tidegate.yaml", "timezone: America/Los_Angeles")
    assert model.run()["whole"]
    model.check(zip([days[0], days[0], days[1], days[1]], range(4), strict=True))


def test_a_patch_does_not_keep_partitions_of_another_zone(project):
    times = "unnest(['2024-01-01 01:00:00Z', '2024-01-01 12:00:00Z']::TIMESTAMPTZ[])"
    source = Model(project, "source", f"SELECT unnest([1, 2]) AS id, {times} AS placed")
    model = built(project, sql="SELECT id FROM source", table="source", by={"day": "placed::DATE"}, change_mode="patch")
    project.write("tidegate.yaml", "timezone: America/New_York")
    source.define(sql=f"SELECT unnest([1, 3]) AS id, {times} AS placed")
    source.run()
    assert "cannot be patched" in model.run(status=1)["error"]["message"]
    model.check([(1,), (2,)])
