"""The sources under test, with one interface: `url`, `sql` and `rows`."""

import sqlite3
import time

import psycopg2
import psycopg2.extras

psycopg2.extras.register_uuid()

PASSWORD = "s3cr3t-Pa55"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "waited a minute in vain"
        time.sleep(0.005)


class Postgres:
    """Tests write as the superuser. `url` is that of a role that may only read, `owner` of one that may publish too."""

    def __init__(self, server, name):
        self.server = server
        self.name = name
        self.url = server.url(name, f"reader:{PASSWORD}") + "?sslmode=disable"
        self.owner = {"url": self.url.replace("reader:", "owner:")}
        self._sessions = []
        self._admin = self.session()

    @classmethod
    def create(cls, server, name, options=""):
        admin = cls(server, "postgres")
        if not admin.sql("SELECT FROM pg_roles WHERE rolname = 'reader'"):
            admin.sql(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'")
            admin.sql(f"CREATE ROLE tls_only LOGIN PASSWORD '{PASSWORD}' IN ROLE reader")
            admin.sql(f"CREATE ROLE owner LOGIN REPLICATION PASSWORD '{PASSWORD}' IN ROLE postgres")
        admin.sql(f"CREATE DATABASE {name} TEMPLATE template0 {options}")
        admin.close()
        database = cls(server, name)
        database.sql("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader")
        database.sql("ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO reader")
        return database

    def session(self):
        """A cursor on a connection of its own, which commits each statement unless it is told to BEGIN."""
        connection = psycopg2.connect(self.server.url(self.name), client_encoding="UTF8", sslmode="disable")
        connection.autocommit = True
        self._sessions.append(connection)
        return connection.cursor()

    def sql(self, statement, *parameters):
        self._admin.execute(statement, parameters or None)
        return self._admin.fetchall() if self._admin.description is not None else None

    def rows(self, table):
        return [tuple(bytes(v) if isinstance(v, memoryview) else v for v in row) for row in self.sql(f"TABLE {table}")]

    def readers(self, condition="true"):
        """The process ids of tidegate's sessions."""
        query = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND usename = 'reader' AND "
        return [pid for (pid,) in self.sql(query + condition)]

    def slots(self, columns="slot_name"):
        return self.sql(f"SELECT {columns} FROM pg_replication_slots WHERE database = current_database()")

    def reconnect(self):
        self._admin = self.session()

    def close(self):
        for connection in self._sessions:
            connection.close()

    def drop(self):
        self.close()
        admin = Postgres(self.server, "postgres")
        streaming = "SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots WHERE database = %s"
        admin.sql(streaming, self.name)
        admin.sql(f"DROP DATABASE {self.name} WITH (FORCE)")
        admin.close()


class Sqlite:
    def __init__(self, path):
        self.path = path
        self.url = f"sqlite:{path}"
        self.connection = sqlite3.connect(path, autocommit=True)
        self.connection.execute("PRAGMA synchronous = OFF")

    def sql(self, statement, *parameters):
        if parameters or statement.startswith(("SELECT", "PRAGMA")):
            return self.connection.execute(statement.replace("%s", "?"), parameters).fetchall()
        self.connection.executescript(statement)
        return None

    def rows(self, table):
        return self.sql(f"SELECT * FROM {table}")

    def close(self):
        self.connection.close()


def numbers(count):
    """SQL of either source for a table `n` whose column `i` runs from 1 to `count`."""
    return f"(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) SELECT i FROM n) AS n"
