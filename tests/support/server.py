"""A throwaway Postgres server on loopback, for the tests and the benchmark."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Self

import psycopg2

BIN = Path(sys.executable).parent

# The superuser needs no password. Every other role does, and `tls_only` needs TLS as well.
ACCESS_RULES = """
host       all          postgres  127.0.0.1/32  trust
host       replication  postgres  127.0.0.1/32  trust
hostnossl  all          tls_only  127.0.0.1/32  reject
host       all          all       127.0.0.1/32  scram-sha-256
"""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def clean_environment() -> dict[str, str]:
    """This process's variables, less any that would steer a client of Postgres or of a cloud elsewhere."""
    steering = ("PG", "AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR", "CLOUD_STORAGE", "HTTP_PROXY", "ALL_PROXY")
    return {name: value for name, value in os.environ.items() if not name.upper().startswith(steering)}


class Server:
    """Runs inside a `with` block. Postgres refuses to run as root, so for root it runs as nobody."""

    def __init__(self, replica_of: "Server | None" = None, **settings: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="tidegate-postgres-"))
        self.certificate = self.folder / "server.crt"
        self.port = free_port()
        self._data = self.folder / "data"
        self._primary = replica_of
        self._settings = settings
        self._process_options: dict[str, Any] = {"env": clean_environment(), "cwd": self.folder}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._process_options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self) -> Self:
        subject = ["-subj", "/CN=tidegate-test", "-addext", "subjectAltName=IP:127.0.0.1"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "server.key"]
        self._tool("openssl", "req", "-x509", "-out", str(self.certificate), *key, *subject)
        if self._primary:
            self._tool("pg_basebackup", "-d", self._primary.url(), "-D", str(self._data), "-R", "-c", "fast", "-N")
        else:
            self._tool("initdb", "-D", str(self._data), "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync")
        (self._data / "pg_hba.conf").write_text(ACCESS_RULES)
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database: str = "postgres", user: str = "postgres") -> str:
        return f"postgres://{user}@127.0.0.1:{self.port}/{database}"

    def start(self) -> None:
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": str(self.port),
            "unix_socket_directories": "",
            "fsync": "off",
            "timezone": "UTC",
            "max_prepared_transactions": "4",
            "wal_level": "logical",
            "ssl": "on",
            "ssl_cert_file": str(self.certificate),
            "ssl_key_file": str(self.folder / "server.key"),
        } | self._settings
        command = [str(BIN / "postgres"), "-D", str(self._data), *(f"--{k}={v}" for k, v in settings.items())]
        log = self.folder / "log"
        with log.open("a") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output, **self._process_options)
        deadline = time.monotonic() + 60
        while True:
            try:
                psycopg2.connect(self.url()).close()
                return
            except psycopg2.OperationalError as error:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"Postgres did not start:\n{log.read_text()}") from error
                time.sleep(0.05)

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        self._process.send_signal(how)
        self._process.wait(timeout=120)

    def _tool(self, name: str, *arguments: str) -> None:
        done = subprocess.run([str(BIN / name), *arguments], capture_output=True, text=True, **self._process_options)
        if done.returncode != 0:
            raise RuntimeError(f"{name} failed:\n{done.stderr}")
