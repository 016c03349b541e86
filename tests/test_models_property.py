"""Changes, runs, failing partitions, crashes and upkeep in a seeded order. Every model then equals its own rebuild.

TIDEGATE_SEEDS and TIDEGATE_STEPS make it long.
"""

import os
import random
import signal
import time
from collections import defaultdict

import pytest
from pyiceberg.table import StaticTable
from support.faults import FileFault
from support.followers import FAILING, LAYOUTS, UNLUCKY, Model, Orders, totals
from support.project import incremental, multiset, rows_of

SEEDS = int(os.environ.get("TIDEGATE_SEEDS", "4"))
STEPS = int(os.environ.get("TIDEGATE_STEPS", "24"))
DAYS = [None, 0, 1, 2, 3, 4]
BY_DAY = {"table": "shop.t", "by": ["day"]}
DROPS = {"vanished_partitions": "drop"}
CHECKED = f"if(amount = {UNLUCKY}, error('unlucky'), amount)"
NEWS = "SELECT id FROM shop.events {{ if incremental }} WHERE id > {{ .state.last }} {{ end }}"
MODELS = {
    "daily": {"sql": FAILING, "partitions": BY_DAY},
    "merged": {"sql": "SELECT day, id, amount FROM shop.t", "partitions": BY_DAY, "output": {"unique_key": ["id"]}},
    "above": {
        "sql": "SELECT day // 2 AS pair, count(*) AS days, sum(total)::BIGINT + (SELECT count(*) FROM shop.events) "
        "AS total FROM daily GROUP BY 1",
        "partitions": {"table": "daily", "by": {"pair": "day // 2"}},
    },
    "listed": {
        "sql": f"SELECT day, id, {CHECKED} AS amount FROM shop.t"
        " WHERE day IS NOT DISTINCT FROM {{ .partition.day }}",
        "partitions": {
            "sql": "SELECT day, make_timestamp((hash(list(n ORDER BY n)) >> 14)::BIGINT) AS seen FROM shop.t GROUP BY 1"
        },
        "partitions_watermark": "seen",
        **DROPS,
    },
    "globbed": {
        "sql": f"SELECT day, {CHECKED} AS amount FROM read_csv('{{{{ .partition.uri }}}}/*.csv')",
        "partitions": {"glob": {"path": "in/*/*.csv", "partition": "directory"}},
        **DROPS,
    },
    "news": {"sql": NEWS},
}
# Those whose first column names the partition, and whose partitions come straight from the source.
PARTED = ["daily", "listed", "globbed"]


def by_partition(rows):
    groups = defaultdict(list)
    for row in rows:
        groups[row[0]].append(row)
    return {key: frozenset(multiset(group).items()) for key, group in groups.items()}


class History:
    """Order 99 and folder 9 always stay, since a rebuild needs a partition."""

    def __init__(self, project, lite, seed):
        self.project, self.lite = project, lite
        self.random = random.Random(seed)
        self.layout = list(LAYOUTS)[seed % len(LAYOUTS)]
        self.orders = Orders(project, lite)
        self.orders.put({99: (9, 1)})
        self.events = 0
        self.files = {}
        self.put_file((9, "a"), [1])
        lite.sql("CREATE TABLE events (id int PRIMARY KEY)")
        self.configure()
        self.models = {name: Model(project, name, incremental=True, **keys) for name, keys in MODELS.items()}
        seen = ["news", "shop.events"][seed % 2]
        self.models["news"].define(state={"sql": f"SELECT coalesce(max(id), 0) AS last FROM {seen}"})
        self.versions = defaultdict(set)

    def configure(self):
        self.project.write("tidegate.yaml", f"retention: {self.random.choice([0, 3, '1h', '1h'])}")
        self.orders.configure(self.layout, incremental("events", "id"))

    def expected(self):
        rows = [(day, key, amount) for key, (day, amount) in self.orders.rows.items()]
        pairs = totals((None if day is None else day // 2, total) for day, _, total in self.orders.daily())
        return {
            "daily": self.orders.daily(),
            "merged": rows,
            "above": [(pair, days, total + self.events) for pair, days, total in pairs],
            "listed": rows,
            "globbed": [(day, amount) for (day, _), amounts in self.files.items() for amount in amounts],
            "news": [(key + 1,) for key in range(self.events)],
        }

    def failing(self):
        days = {day for day, amount in self.orders.rows.values() if amount == UNLUCKY}
        folders = {day for (day, _), amounts in self.files.items() if UNLUCKY in amounts}
        return {"daily": days, "listed": days, "globbed": folders}

    def put_file(self, name, amounts):
        path = self.project.folder / f"in/{name[0]}/{name[1]}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        self.files[name] = amounts
        if amounts:
            path.write_text("day,amount\n" + "".join(f"{name[0]},{amount}\n" for amount in amounts))
            os.utime(path, (time.time() - self.random.randrange(86400),) * 2)

    def change(self):
        pick = self.random
        keys = pick.sample(range(12), pick.randint(0, 4))
        self.orders.put(
            {key: (pick.choice(DAYS), pick.randint(-2, 2)) if pick.random() < 0.7 else None for key in keys}
        )
        for _ in range(pick.randint(0, 2)):
            self.put_file((pick.randrange(3), pick.choice("ab")), pick.choices(range(9), k=pick.randint(0, 2)))
        for _ in range(pick.choice([0, 0, 2])):
            self.events += 1
            self.lite.sql("INSERT INTO events VALUES (%s)", self.events)

    def spoil(self):
        self.orders.put({self.random.randrange(12): (self.random.choice(DAYS), UNLUCKY)})
        self.put_file((self.random.randrange(3), "a"), [UNLUCKY])

    def mend(self):
        for key, (day, amount) in self.orders.rows.items():
            if amount == UNLUCKY:
                self.orders.put({key: self.random.choice([None, (day, 1)])})
        for name, amounts in self.files.items():
            if UNLUCKY in amounts:
                self.put_file(name, self.random.choice([[], [1]]))

    def stored(self, name):
        return by_partition(self.models[name].rows()) if self.models[name].table.exists() else {}

    def committed(self, name):
        """A crash may have left the version hint behind the last commit."""
        versions = self.models[name].table.files("metadata/v*.metadata.json")
        if not versions:
            return {}
        newest = max(versions, key=lambda path: int(path.name[1:].partition(".")[0]))
        return by_partition(row[:-1] for row in rows_of(StaticTable.from_metadata(str(newest)).scan().to_arrow()))

    def run(self, *arguments):
        before = {name: self.committed(name) for name, failing in self.failing().items() if failing}
        self.project.tidegate("run", *arguments, status=1 if before else 0)
        for name, rows in self.expected().items():
            if name not in before:
                if name != "above" or "daily" not in before:
                    self.models[name].check(rows)
                continue
            failing = self.failing()[name]
            wanted = {key: part for key, part in by_partition(rows).items() if key not in failing}
            assert self.stored(name) == wanted | {key: part for key, part in before[name].items() if key in failing}

    def rebuild(self):
        self.run("--all", "--full")

    def load(self):
        self.project.run(*self.random.choice([(), (), ("--full",)]))

    def maintain(self):
        for path in self.project.lake.rglob("*"):
            os.utime(path, (time.time() - 4 * 86400,) * 2)
        self.project.tidegate("maintain")

    def crash(self):
        """The pipeline has run, so that the fault falls in a model. No reader then finds half a partition."""
        self.change()
        self.project.run()
        for name in self.random.sample(list(MODELS), 3):
            command = self.random.choice([("run", name)] * 4 + [("run", name, "--full"), ("maintain", name)])
            kind = self.random.choice(["kill", "kill", "error", "full", "interrupt"])
            fault = FileFault(self.project, kind, self.random.randint(1, 40))
            print(" ", command, kind, fault.env["FAULT_AT"])
            self.project.tidegate(*command, env=fault.env, status=(0, 1, 130, -signal.SIGKILL))
            if name in PARTED:
                self.remember()
                assert set(self.stored(name).items()) <= self.versions[name]

    def remember(self):
        """Every state that a partition has had at the source."""
        for name in PARTED:
            self.versions[name] |= set(by_partition(self.expected()[name]).items())


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_model_equals_its_rebuild(project, lite, seed):
    history = History(project, lite, seed)
    weights = {
        "change": 6,
        "run": 4,
        "crash": 4,
        "load": 2,
        "maintain": 2,
        "spoil": 1,
        "mend": 1,
        "rebuild": 1,
        "configure": 1,
    }
    for step in [*history.random.choices(list(weights), list(weights.values()), k=STEPS), "mend", "run"]:
        print(step)
        getattr(history, step)()
        history.remember()
    before = {name: model.table.rows() for name, model in history.models.items()}
    history.rebuild()
    for name, model in history.models.items():
        model.table.check(before[name])
