"""Throwaway MySQL and MariaDB servers on loopback, for the tests and the benchmark."""

import os
import random
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import pymysql
from pymysql.constants import CLIENT, ER

from support.processes import SERVERS
from support.server import BIN, clean_environment, free_port

PASSWORD = "s3cr3t-Pa55"
FLAVOURS = ["mysql", "mariadb"]

Rows = list[tuple[Any, ...]]


def mariadb_root() -> Path:
    """The folder above sbin/mariadbd: the system's, or the one that tests/servers/debian.sh has unpacked."""
    installed = shutil.which("mariadbd", path=os.environ.get("PATH", "") + ":/usr/sbin")
    return Path(installed).resolve().parents[1] if installed else SERVERS / "mariadb/usr"


class Session:
    """A connection of root's, which commits each statement unless it is told to BEGIN."""

    def __init__(self, port: int, database: str | None = None) -> None:
        options = {"autocommit": True, "client_flag": CLIENT.MULTI_STATEMENTS, "ssl_disabled": True}
        self.connection = pymysql.connect(host="127.0.0.1", port=port, user="root", database=database, **options)

    def sql(self, statements: str, *parameters: object) -> Rows:
        """The rows of the last statement."""
        with self.connection.cursor() as cursor:
            cursor.execute(statements, parameters or None)
            rows = list(cursor.fetchall())
            while cursor.nextset():
                rows = list(cursor.fetchall())
            return rows

    def close(self) -> None:
        if self.connection.open:
            self.connection.close()


class MysqlServer:
    """Runs inside a `with` block, and keeps a row log. MySQL has GTIDs and TLS; MariaDB has no TLS."""

    def __init__(self, flavour: str, **settings: str) -> None:
        self.flavour = flavour
        self.is_mariadb = flavour == "mariadb"
        self.folder = Path(tempfile.mkdtemp(prefix=f"tidegate-{flavour}-"))
        self.certificate = self.folder / "server.crt"
        self.port = free_port()
        self.settings = {"server_id": "1", "log_bin": "mysql-bin", "binlog_format": "ROW", "sync_binlog": "0"}
        self.settings |= {"innodb_flush_log_at_trx_commit": "0", "max_allowed_packet": "64M"}
        self._environment = clean_environment()
        self._common = ["--no-defaults", f"--datadir={self.folder / 'data'}"]
        if os.geteuid() == 0:
            self._common.append("--user=root")
        if self.is_mariadb:
            root = mariadb_root()
            self._program = root / "sbin/mariadbd"
            self._common.append(f"--basedir={root}")
            libraries = [*root.glob("lib/*-linux-gnu"), *root.parent.glob("lib/*-linux-gnu")]
            self._environment["LD_LIBRARY_PATH"] = ":".join(map(str, libraries))
            self.settings |= {"character_set_server": "utf8mb4"}
        else:
            self._program = BIN / "mysqld"
            self.settings |= {"mysqlx": "OFF", "gtid_mode": "ON", "enforce_gtid_consistency": "ON"}
            self.settings |= {"performance_schema": "OFF", "innodb_doublewrite": "OFF"}
            self.settings |= {"ssl_cert": str(self.certificate), "ssl_key": str(self.folder / "server.key")}
            self.settings |= {"ssl_ca": str(self.certificate)}
        self.settings |= settings

    def __enter__(self) -> Self:
        self.make_certificate("server")
        if self.is_mariadb:
            options = ["--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"]
            self._tool(mariadb_root() / "bin/mariadb-install-db", *self._common, *options)
        else:
            self._tool(self._program, *self._common, "--initialize-insecure")
        self.start()
        self.sql("SET sql_log_bin = 0")
        self.add_user("reader", "SELECT, PROCESS, LOCK TABLES, REPLICATION SLAVE, REPLICATION CLIENT")
        self.sql("SET sql_log_bin = 1")
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.folder)

    def make_certificate(self, name: str) -> Path:
        """Makes <name>.crt, for 127.0.0.1 and signed by itself, and <name>.key."""
        subject = ["-subj", f"/CN=tidegate-{name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        self._tool(BIN / "openssl", "req", "-x509", "-out", f"{name}.crt", *key, *subject)
        return self.folder / f"{name}.crt"

    def url(self, database: str, user: str = "reader") -> str:
        return f"mysql://{user}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def sql(self, statements: str, *parameters: object) -> Rows:
        return self._admin.sql(statements, *parameters)

    def add_user(self, name: str, privileges: str, requires: str = "NONE") -> None:
        self.sql(f"DROP USER IF EXISTS {name}; CREATE USER {name} IDENTIFIED BY '{PASSWORD}' REQUIRE {requires}")
        self.sql(f"GRANT {privileges} ON *.* TO {name}")

    @contextmanager
    def setting(self, name: str, value: str) -> Iterator[None]:
        """For the sessions that start inside the block."""
        ((before,),) = self.sql(f"SELECT @@global.{name}")
        self.sql(f"SET GLOBAL {name} = {value}")
        try:
            yield
        finally:
            self.sql(f"SET GLOBAL {name} = %s", before)

    def log_end(self) -> tuple[str, int]:
        file, offset, *_ = self.sql("SHOW MASTER STATUS" if self.is_mariadb else "SHOW BINARY LOG STATUS")[0]
        return file, offset

    def start(self) -> None:
        settings = {"bind_address": "127.0.0.1", "port": str(self.port), "socket": str(self.folder / "socket")}
        options = [f"--{name}={value}" if value else f"--{name}" for name, value in (settings | self.settings).items()]
        log = self.folder / "log"
        with log.open("a") as output:
            command = [str(self._program), *self._common, *options]
            self._process = subprocess.Popen(command, stdout=output, stderr=output, env=self._environment)
        deadline = time.monotonic() + 120
        while True:
            try:
                self._admin = Session(self.port)
                return
            except pymysql.OperationalError as error:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{self.flavour} did not start:\n{log.read_text()}") from error
                time.sleep(0.05)

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait(timeout=120)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _tool(self, program: Path, *arguments: str) -> None:
        options: dict[str, Any] = {"capture_output": True, "text": True, "env": self._environment, "cwd": self.folder}
        done = subprocess.run([str(program), *arguments], **options)
        if done.returncode != 0:
            raise RuntimeError(f"{program.name} failed:\n{done.stdout}{done.stderr}")


class Mysql:
    """A database. Tests write as root. `url` is that of a user who may only read."""

    def __init__(self, server: MysqlServer, name: str) -> None:
        self.server = server
        self.name = name
        self.is_mariadb = server.is_mariadb
        self.url = server.url(name)
        self._sessions: list[Session] = []
        server.sql(f"CREATE DATABASE {name}")
        self.reconnect()

    def reconnect(self) -> None:
        self._admin = self.session()

    def session(self) -> Session:
        self._sessions.append(Session(self.server.port, self.name))
        self._sessions[-1].sql("SET time_zone = '+00:00'")
        return self._sessions[-1]

    def sql(self, statements: str, *parameters: object) -> Rows:
        return self._admin.sql(statements, *parameters)

    def rows(self, table: str = "t") -> Rows:
        return self.sql(f"SELECT * FROM {table}")

    def analyze(self, table: str = "t") -> None:
        """Makes the estimate of rows exact, and keeps it so. From InnoDB's own sample it can be four times off."""
        self.sql(f"ALTER TABLE {table} STATS_SAMPLE_PAGES = 65535, STATS_AUTO_RECALC = 0; ANALYZE TABLE {table}")

    def readers(self, condition: str = "true") -> list[int]:
        """The ids of tidegate's sessions."""
        query = "SELECT id FROM information_schema.processlist WHERE user = 'reader' AND "
        return [number for (number,) in self.sql(query + condition)]

    def drop(self) -> None:
        for session in self._sessions:
            session.close()
        self.server.sql(f"DROP DATABASE IF EXISTS {self.name}")


@contextmanager
def constantly(database: Mysql, write: Callable[[Session, random.Random], object], writers: int) -> Iterator[None]:
    """Has `write` called over and over, in some sessions at once, until the block ends."""
    stop = threading.Event()

    def repeat(session: Session, rng: random.Random) -> None:
        while not stop.is_set():
            try:
                write(session, rng)
            except pymysql.MySQLError as error:
                if error.args[0] not in (ER.LOCK_DEADLOCK, ER.DUP_ENTRY):
                    raise
                session.sql("ROLLBACK")

    with ThreadPoolExecutor(writers) as pool:
        running = [pool.submit(repeat, database.session(), random.Random(seed)) for seed in range(writers)]
        try:
            yield
        finally:
            stop.set()
    for writer in running:
        writer.result()


def numbers(count: int) -> str:
    """SQL for a table `n` whose column `i` runs from 1 to `count`."""
    digit = "(" + " UNION ALL ".join(f"SELECT {d} AS d" for d in range(10)) + ")"
    places = range(len(str(count - 1)))
    value = " + ".join(f"d{place}.d * {10**place}" for place in places)
    tables = ", ".join(f"{digit} AS d{place}" for place in places)
    return f"(SELECT 1 + {value} AS i FROM {tables} WHERE {value} < {count}) AS n"
