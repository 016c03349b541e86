"""Tables that read the same in every database, and the commands that judge them."""

import itertools

import pytest

from support import databases, mysql
from support.databases import Postgres, Sqlite
from support.mysql import Mysql
from support.project import LakeTable, multiset

BIG = 10_000
serial = itertools.count()


def sources(*kinds):
    """A fixture `source`: an empty database of each of these kinds in turn."""

    @pytest.fixture(name="source", params=kinds)
    def source(request):
        if request.param in ("pg", "lite"):
            yield request.getfixturevalue(request.param)
            return
        database = Mysql(request.getfixturevalue(f"{request.param}_server"), f"advice_{next(serial)}")
        yield database
        database.drop()

    return source


def only(*kinds):
    return pytest.mark.parametrize("source", kinds, indirect=True)


def name_of(source):
    """The pipeline that `sync` and `init` make of it."""
    return source.path.stem if isinstance(source, Sqlite) else source.name


def quoted(source, name):
    mark = "`" if isinstance(source, Mysql) else '"'
    return mark + name.replace(mark, mark * 2) + mark


def write(source, statements):
    """Postgres would keep its counters to itself for a second."""
    source.sql(statements)
    if isinstance(source, Postgres):
        source.sql("SELECT pg_stat_force_next_flush()")


def make(source, table="t", rows=BIG, times=("updated_at",), key="rising"):
    """Columns `id`, `n` and `times`. Row i is stamped i minutes into 2024. `key` may also be "plain" or None."""
    if isinstance(source, Postgres):
        rising, time, stamp = "serial PRIMARY KEY", "timestamp", "timestamp '2024-01-01' + i * interval '1 minute'"
        numbers = f"generate_series(1, {rows}) AS i"
    elif isinstance(source, Mysql):
        rising, time, stamp = "int AUTO_INCREMENT PRIMARY KEY", "datetime", "'2024-01-01' + INTERVAL i MINUTE"
        numbers = mysql.numbers(rows)
    else:
        rising, time = "INTEGER PRIMARY KEY AUTOINCREMENT", "datetime"
        stamp, numbers = "datetime('2024-01-01', i || ' minutes')", databases.numbers(rows)
    id_type = {"rising": rising, "plain": "int NOT NULL PRIMARY KEY", None: "int"}[key]
    columns = "".join(f", {quoted(source, name)} {time}" for name in times)
    source.sql(f"CREATE TABLE {table} (id {id_type}, n int{columns})")
    write(source, f"INSERT INTO {table} SELECT i, 0{f', {stamp}' * len(times)} FROM {numbers}")


def by_table(choices):
    return {choice["table"]: choice["replication_key"] or choice["replication_method"] for choice in choices}


class Synced:
    """What one `sync` into the project's lake has printed. `choices` has each table's cursor, or else its method."""

    def __init__(self, project, url, *flags, **options):
        printed = project.json("sync", url, "lake", *flags, **options)
        (self.record,) = printed["pipelines"]
        self.tables = {table["name"]: table for table in self.record["tables"]}
        self.told = {choice["table"]: choice for choice in printed["choices"]}
        self.choices = by_table(printed["choices"])

    def warnings(self, table="t"):
        return "\n".join(self.tables[table]["warnings"])

    def passed_over(self, table="t"):
        return self.tables[table]["reading"].startswith("nothing")


def assert_mirrored(project, source, table="t", columns=("id", "n"), folder=None):
    found = multiset(LakeTable(project.lake / (folder or table)).rows(selected_fields=columns))
    wanted = multiset(source.sql(f"SELECT {', '.join(columns)} FROM {table}"))
    assert (list(wanted - found)[:5], list(found - wanted)[:5]) == ([], [])


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
