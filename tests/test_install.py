"""The archive and the installed program, outside the checkout, with no variables, and not as root."""

import os
import pwd
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from support.package import archive
from support.project import ROOT, LakeTable

pytestmark = pytest.mark.xdist_group("install")

NOBODY = pwd.getpwnam("nobody")
NOT_ROOT = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
CACHE = Path(sys.prefix).parent


class Installed:
    def __init__(self, program, folder):
        self.program, self.folder = program, folder

    def start(self, *arguments, env=None):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **NOT_ROOT}
        return subprocess.Popen([self.program, *arguments], cwd=self.folder, env=env or {}, **options)

    def run(self, *arguments, env=None):
        """Its output. It has loaded nothing from where it was built."""
        process = self.start(*arguments, env=(env or {}) | {"LD_DEBUG": "files"})
        stdout, stderr = process.communicate(timeout=120)
        own = [line for line in stderr.splitlines() if not re.match(r"\s*\d+:", line)]
        assert process.returncode == 0, own
        assert "libarrow" in stderr and str(CACHE) not in stderr and str(ROOT) not in stderr
        return stdout


@pytest.fixture(scope="module")
def scratch():
    with tempfile.TemporaryDirectory(prefix="tidegate install ") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def unpacked(scratch):
    with tarfile.open(archive()) as tar:
        tar.extractall(scratch / "unpacked", filter="data")
    return next((scratch / "unpacked").iterdir())


@pytest.fixture(scope="module")
def prefix(scratch):
    """As `make install` makes it, which here must not build."""
    command = ["make", "--silent", "--old-file=build", "install", f"PREFIX={scratch}/prefix"]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    return scratch / "prefix"


@pytest.fixture
def folder(scratch):
    made = Path(tempfile.mkdtemp(dir=scratch))
    made.chmod(0o777)
    return made


@pytest.fixture
def packaged(unpacked, folder):
    return Installed(unpacked / "bin/tidegate", folder)


@pytest.mark.parametrize("place", ["unpacked", "prefix"])
def test_it_syncs_builds_a_model_and_serves(request, place, folder, pg):
    tidegate = Installed(request.getfixturevalue(place) / "bin/tidegate", folder)
    pg.sql("CREATE TABLE t (id int PRIMARY KEY, placed timestamptz); INSERT INTO t VALUES (1, '2026-07-01 22:30Z')")
    tidegate.run("sync", pg.url.replace("sslmode=disable", "sslmode=require"), "./mirror")
    LakeTable(next(folder.glob("mirror/**/t"))).check(pg.rows("t"))

    (folder / "models").mkdir()
    (folder / "tidegate.yaml").write_text("timezone: Europe/Berlin")
    sql = "SELECT placed::DATE::TEXT AS day, '${session_tz_offset}' AS zone FROM 'mirror/**/t/data/*.parquet'"
    (folder / "models/m.sql").write_text(sql)
    tidegate.run("run", "m", "--session", "2026-07-01")
    LakeTable(folder / "lake/models/m").check([("2026-07-02", "+0200")])

    with tidegate.start("serve", "--port", "0") as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+?:\d+", line)))
            pages = build_opener(ProxyHandler({}))
            assert b"<div" in pages.open(address).read() and b'"m"' in pages.open(f"{address}/metrics").read()
        finally:
            server.terminate()
    assert server.returncode == 0


def test_the_archive_has_what_buckets_and_mysql_load_later(packaged, my, s3_server):
    bucket = s3_server.new_bucket()
    my.sql("CREATE TABLE t (id int PRIMARY KEY)")
    my.sql("INSERT INTO t VALUES (7)")
    (packaged.folder / "pipelines").mkdir()
    (packaged.folder / "pipelines/shop.yaml").write_text(
        f"source: {{url: '{my.url}'}}\ntarget: {{bucket: {bucket.uri}}}"
    )
    packaged.run("run", env=bucket.env())
    assert packaged.run("query", "FROM shop.t", "--output", "csv", env=bucket.env()).split() == ["id", "7"]


def test_it_trusts_the_systems_authorities_unless_it_is_told_others(packaged):
    (packaged.folder / "workflows").mkdir()
    (packaged.folder / "workflows/w.dig").write_text('+show:\n  sh>: echo "$SSL_CERT_FILE" > used\n')
    for given in ({}, {"SSL_CERT_FILE": "/own.pem"}):
        packaged.start("run", "w", "--rerun", env=given).communicate()
        used = (packaged.folder / "used").read_text().strip()
        assert used == "/own.pem" if given else used.startswith("/etc/") and "CERTIFICATE" in Path(used).read_text()


def test_it_names_its_commit_and_its_licences_and_not_where_it_was_built(packaged, unpacked):
    commit = subprocess.check_output(["git", "rev-parse", "--short=12", "HEAD"], cwd=ROOT, text=True).strip()
    assert re.fullmatch(rf"tidegate [\d.]+ \(commit {commit}(, modified)?\)\n", packaged.run("--version"))
    licences = unpacked / "share/licenses"
    listed = (licences / "README.txt").read_text()
    for name in ("libarrow", "libduckdb", "openssl", "mariadb-connector-c", "cli11"):
        assert f"\n{name} " in listed and any((licences / name).rglob("*"))
    assert "react-dom" in (licences / "web-page.md").read_text()
    files = [path for path in unpacked.rglob("*") if path.is_file()]
    assert [path.name for path in files if bytes(CACHE) in path.read_bytes()] == []
