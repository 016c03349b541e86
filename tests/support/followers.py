"""A SQLite table `t` of orders, and models that follow it."""

from collections import defaultdict

import yaml

from support.project import full, incremental, multiset, rows_of

DAILY = "SELECT day, count(*) AS orders, sum(amount)::BIGINT AS total FROM shop.t GROUP BY day"
UNLUCKY = 13
FAILING = DAILY.replace("sum(amount)", f"sum(if(amount = {UNLUCKY}, error('unlucky'), amount))")
LAYOUTS = {
    "merge": ({}, {}),
    "rewrite": ({"deletes": "rewrite"}, {}),
    "buckets": ({"partition_by": ["bucket(3, id)"]}, {}),
    "append": ({"write_mode": "append"}, {}),
    "parquet": ({}, {"format": "parquet"}),
    "full": ({"method": "full"}, {}),
    "full_parquet": ({"method": "full"}, {"format": "parquet"}),
}


def totals(pairs):
    """(group, count, sum) for each group of some (group, amount)."""
    groups = defaultdict(list)
    for group, amount in pairs:
        groups[group].append(amount)
    return [(group, len(amounts), sum(amounts)) for group, amounts in groups.items()]


class Orders:
    """`rows` holds (day, amount) by id. An order is deleted by hiding it, so that a cursor sees that."""

    def __init__(self, project, lite):
        self.project, self.lite = project, lite
        self.rows = {}
        self.clock = 0
        lite.sql("CREATE TABLE t (id int PRIMARY KEY, n int, hidden int, day int, amount int)")
        self.configure()

    def configure(self, layout="merge", *others, **more):
        settings, target = LAYOUTS[layout]
        settings = settings | {"where": "hidden = 0"} | more
        table = full("t", **settings) if settings.pop("method", None) else incremental("t", "n", **settings)
        self.project.pipeline(self.lite, table, *others, target=target)

    def put(self, rows):
        """None deletes an order."""
        for key, row in rows.items():
            self.clock += 1
            insert = "REPLACE INTO t (id, n, hidden, day, amount) VALUES (%s, %s, %s, %s, %s)"
            self.lite.sql(insert, key, self.clock, row is None, *(row or (None, None)))
        self.rows = {key: row for key, row in (self.rows | rows).items() if row}

    def load(self, rows, *arguments):
        self.put(rows)
        return self.project.run(*arguments)["t"]

    def daily(self):
        return totals(self.rows.values())


class Model:
    def __init__(self, project, name, sql, **keys):
        self.project, self.name = project, name
        self.table = project.table(name, "models")
        self.keys = {}
        (project.folder / "models").mkdir(exist_ok=True)
        self.define(sql=sql, **keys)

    def define(self, **keys):
        self.keys |= keys
        self.project.write(f"models/{self.name}.yaml", yaml.safe_dump(self.keys, sort_keys=False))

    def run(self, *arguments, **options):
        (record,) = self.project.json("run", self.name, *arguments, **options)["models"]
        self.result = record["tables"][0]
        return self.result

    def partitions(self, *arguments):
        """By the value of their first field."""
        return {next(iter(one["data"].values())): one for one in self.project.json("partitions", self.name, *arguments)}

    def rows(self):
        """Without `_tg_partition` and `stamp`."""
        arrow = self.table.arrow()
        return rows_of(arrow.select([name for name in arrow.column_names if name not in ("_tg_partition", "stamp")]))

    def check(self, expected):
        assert multiset(self.rows()) == multiset(expected), self.name


class Follower(Model):
    """Each row has a random `stamp`, so that a reader can tell which were computed again."""

    def __init__(self, project, name="m", sql=DAILY, table="shop.t", by=("day",), **keys):
        partitions = {"table": table, "by": by if isinstance(by, dict) else list(by)}
        sql = f"SELECT *, uuid()::VARCHAR AS stamp FROM ({sql})"
        super().__init__(project, name, sql, incremental=True, partitions=partitions, **keys)

    def refresh(self, *arguments, **options):
        """Runs it, and returns the first column's values in the rows that came or went."""
        before = set(self.table.rows()) if self.table.exists() else set()
        self.run(*arguments, **options)
        return {row[0] for row in before ^ set(self.table.rows())}
