import itertools
import os

import pytest
from support.apis import ProjectApi
from support.buckets import Azurite, Gcs, Minio
from support.catalogs import RestCatalog
from support.databases import Postgres, Sqlite
from support.http_proxy import HttpProxy
from support.mysql import FLAVOURS, Mysql, MysqlServer
from support.project import SANITIZER_OPTIONS, Project, incremental
from support.server import Server
from support.web import serving

os.environ.update(SANITIZER_OPTIONS)

database_numbers = itertools.count()


@pytest.fixture(scope="session")
def server():
    with Server() as running:
        yield running


@pytest.fixture
def new_pg(server):
    """Makes an empty database. `options` are those of CREATE DATABASE."""
    made = []

    def make(options=""):
        made.append(Postgres.create(server, f"test_{next(database_numbers)}", options))
        return made[-1]

    yield make
    for database in made:
        database.drop()


@pytest.fixture
def pg(new_pg):
    return new_pg()


@pytest.fixture
def lite(tmp_path):
    database = Sqlite(tmp_path / "source.db")
    yield database
    database.close()


@pytest.fixture(params=["pg", "lite"])
def db(request):
    """Each kind of source in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def mysql_server():
    with MysqlServer("mysql") as running:
        yield running


@pytest.fixture(scope="session")
def mariadb_server():
    with MysqlServer("mariadb") as running:
        yield running


@pytest.fixture(params=FLAVOURS)
def my(request):
    """An empty database of MySQL and of MariaDB in turn."""
    database = Mysql(request.getfixturevalue(f"{request.param}_server"), f"test_{next(database_numbers)}")
    yield database
    database.drop()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def shop(project, lite):
    """The source of the pipeline `shop`, whose table `t` has three rows."""
    lite.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    project.pipeline(lite, incremental("t", "id"))
    return lite


@pytest.fixture
def api(project):
    with ProjectApi(project) as running:
        yield running


@pytest.fixture
def site(project):
    with serving(project) as running:
        yield running


@pytest.fixture(scope="session")
def s3_server():
    with Minio() as running:
        yield running


@pytest.fixture(scope="session")
def gs_server():
    with Gcs() as running:
        yield running


@pytest.fixture(scope="session")
def az_server():
    with Azurite() as running:
        yield running


@pytest.fixture(scope="session")
def rest(s3_server):
    with RestCatalog(s3_server) as running:
        yield running


@pytest.fixture(params=["s3", "gs", "az"])
def bucket(request, project):
    """An empty bucket of each cloud in turn, as the project's lake."""
    made = request.getfixturevalue(f"{request.param}_server").new_bucket()
    project.write("tidegate.yaml", f"lake: {made.uri}")
    project.env = made.env()
    return made


@pytest.fixture
def proxy(project, bucket):
    """Stands between the program and its bucket."""
    with HttpProxy(bucket.port) as running:
        project.env = bucket.env(running.port)
        yield running
