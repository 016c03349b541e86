"""Tables in an Iceberg REST catalog, read back through it by PyIceberg."""

import json
import re
import uuid
from urllib.parse import parse_qs

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from support.buckets import S3_KEY_ID, S3_SECRET
from support.catalogs import Seaweed
from support.databases import numbers
from support.http_proxy import HttpProxy, Response
from support.project import IcebergTable, finish, full, incremental
from support.server import free_port

SIMPLE = f"CREATE TABLE t (id int PRIMARY KEY, n bigint, v text); INSERT INTO t SELECT i, i, 'a' FROM {numbers(9)}"


class Lake(IcebergTable):
    """The table `t` of a new namespace."""

    def __init__(self, project, catalog):
        super().__init__(lambda: catalog.client().load_table((self.namespace, "t")))
        self.project = project
        self.catalog = catalog
        self.namespace = f"n{uuid.uuid4().hex[:8]}"
        project.env = catalog.bucket.env()
        self.configure()

    def configure(self, port=None, **settings):
        uri = f"http://127.0.0.1:{port or self.catalog.port}"
        settings = {"uri": uri, "namespace": self.namespace, "warehouse": self.catalog.warehouse} | settings
        self.project.write("tidegate.yaml", json.dumps({"catalog": settings}))


@pytest.fixture
def lake(project, rest, pg):
    pg.sql(SIMPLE)
    project.pipeline(pg, incremental("t", "n"))
    return Lake(project, rest)


@pytest.fixture
def gate(rest):
    """Stands between the program and the catalog."""
    with HttpProxy(rest.port) as running:
        yield running


def answer(status, **body):
    return Response(status, {"Content-Type": "application/json"}, json.dumps(body).encode())


def live_through_changes(project, pg, lake):
    pg.sql("ALTER TABLE t ADD tags text[], ADD at date")
    project.pipeline(pg, incremental("t", "n", partition_by=["bucket(2, id)"], retention=2))
    project.run()
    for change in ("v = 'b'", "tags = '{x}'"):
        pg.sql(f"UPDATE t SET n = (SELECT max(n) + 1 FROM t), {change} WHERE id < 4")
        assert project.run()["t"]["updated"] == 3
        lake.check(pg.rows("t"))
    pg.sql("ALTER TABLE t ALTER id TYPE bigint, ADD tier int DEFAULT 3")
    project.pipeline(pg, incremental("t", "n", partition_by=["month(at)", "v"], retention=2))
    project.run()
    lake.check(pg.rows("t"))
    assert [field.name for field in lake.iceberg().spec().fields] == ["at_month", "v"]
    assert project.maintain()["t"]["error"] is None and len(lake.snapshots()) == 2
    assert project.query("SELECT count(*), min(tier) FROM t") == [(9, 3)]
    project.tidegate("state", "set", "shop", "--table", "t", "4")
    assert project.run()["t"]["reading"] == "n >= 4"
    project.run("--full")
    lake.check(pg.rows("t"))
    project.pipeline(pg)
    assert [table["name"] for table in project.json("status")["pipelines"][0]["tables"]] == ["t"]


def test_a_table_lives_its_whole_life_in_icebergs_own_server(project, pg, lake):
    live_through_changes(project, pg, lake)
    assert lake.iceberg().location() == f"{lake.catalog.bucket.uri}/warehouse/{lake.namespace}/t"


def test_and_in_seaweedfs(project, pg):
    pg.sql(SIMPLE)
    with Seaweed() as catalog:
        live_through_changes(project, pg, Lake(project, catalog))


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_a_catalog_is_the_way_out_for_a_store_that_ignores_conditions(project, pg, rest, bucket, proxy):
    pg.sql(SIMPLE)
    project.pipeline(pg, full("t"), target={"catalog": {"uri": rest.uri, "namespace": f"{bucket.name}.raw"}})
    project.run()
    assert not any("If-None-Match" in request.headers for request in proxy.requests)
    table = IcebergTable(lambda: rest.client().load_table((bucket.name, "raw", "t")))
    table.check(pg.rows("t"))
    assert table.iceberg().location() == f"{bucket.uri}/shop/t"


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_tables_that_share_a_folder_leave_each_others_files_alone(project, pg, rest, bucket, proxy):
    def aged(_, forward):
        response = forward()
        response.body = re.sub(rb"(\.(parquet|avro)</Key><LastModified>)\d{4}", rb"\g<1>2020", response.body)
        return response

    pg.sql(SIMPLE)
    targets = [{}, *({"catalog": {"uri": rest.uri, "namespace": bucket.name + end}} for end in "ab")]
    for target in targets:
        project.pipeline(pg, full("t"), target=target)
        project.run()
    proxy.hook = aged
    for target in targets:
        project.pipeline(pg, full("t"), target=target)
        before = bucket.keys("shop/t/data/")
        assert project.maintain()["t"]["orphans_removed"] == 0 and bucket.keys("shop/t/data/") == before
    for key in bucket.keys("shop/t/data/"):
        bucket.put(key.replace(key[-12:], "0000.parquet"), b"an orphan of each")
    assert project.maintain()["t"]["orphans_removed"] == 1


def test_a_catalog_can_be_given_a_location_and_not_asked_for_credentials(project, lake, gate):
    location = f"{lake.catalog.bucket.uri}/chosen/{lake.namespace}"
    lake.configure(gate.port, warehouse="123456789012", location=location, vended_credentials=False)
    project.run()
    assert lake.iceberg().location() == f"{location}/shop/t"
    assert not any("X-Iceberg-Access-Delegation" in request.headers for request in gate.requests)


def test_runs_that_race_double_nothing(project, pg, lake):
    project.pipeline(pg, incremental("t", "n", primary_key=[]))
    for number in range(10, 14):
        pg.sql("INSERT INTO t VALUES (%s, %s)", number, number)
        for run in [project.start("run") for _ in range(3)]:
            finish(run)
        lake.check(pg.rows("t"))


@pytest.mark.parametrize("work", ["compact", "expire", "roll back", "compact and expire", "roll back and compact"])
def test_nothing_is_lost_to_another_engines_upkeep(project, pg, lake, work):
    for row in (1, 2, 3):
        pg.sql("UPDATE t SET n = id + 10, v = 'b' WHERE id = %s", row)
        project.run()
    if "roll back" in work:
        table = lake.iceberg()
        table.manage_snapshots().rollback_to_snapshot(table.snapshots()[1].snapshot_id).commit()
    if "compact" in work:
        lake.iceberg().overwrite(lake.arrow())
    if "expire" in work:
        table = lake.iceberg()
        table.maintenance.expire_snapshots().by_ids([s.snapshot_id for s in table.snapshots()[:-1]]).commit()
    project.tidegate("status")
    for row in (4, 5):
        pg.sql("UPDATE t SET n = id + 10, v = 'c' WHERE id = %s", row)
        result = project.run()["t"]
        lake.check(pg.rows("t"))
        assert (result["reading"] == "every row") == ("compact" in work and row == 4)
    project.pipeline(pg, incremental("t", "n", retention=0))
    assert project.maintain()["t"]["snapshots_expired"] > 0
    lake.check(pg.rows("t"))


def test_a_tag_keeps_its_snapshot_and_its_files(project, pg, lake):
    project.pipeline(pg, incremental("t", "n", retention=0))
    project.run()
    table, tagged = lake.iceberg(), pg.rows("t")
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "audit").commit()
    for number in (20, 21):
        pg.sql("UPDATE t SET n = %s", number)
        project.run()
    assert len(lake.snapshots()) == 2 and sorted(lake.rows(snapshot_id=first)) == tagged


@pytest.mark.parametrize("instead", [answer(504), None, answer(409)], ids=["timeout", "cut", "sent twice"])
def test_a_commit_whose_reply_is_lost_is_made_once(project, pg, lake, gate, instead):
    def lose_reply(request, forward):
        response = forward()
        return instead if b"add-snapshot" in request.body and response.status == 200 else response

    gate.hook = lose_reply
    lake.configure(gate.port)
    project.run()
    assert len(lake.snapshots()) == 1
    lake.check(pg.rows("t"))


def test_a_refused_commit_of_only_the_partitioning_is_not_taken_as_landed(project, rest, shop, gate):
    def refuse(request, forward):
        if b"set-default-spec" not in request.body:
            return forward()
        refused.update(update["action"] for update in json.loads(request.body)["updates"])
        return answer(400, error={"message": "not now"})

    refused = set()
    lake = Lake(project, rest)
    lake.configure(gate.port)
    project.run()
    project.pipeline(shop, incremental("t", "id", partition_by=["name"]))
    gate.hook = refuse
    assert "HTTP 400: not now" in project.tidegate("run", status=1).stderr
    assert refused == {"add-spec", "set-default-spec"}
    gate.hook = None
    project.run()
    assert [field.name for field in lake.iceberg().spec().fields] == ["name"]
    lake.check(shop.rows("t"))


def test_a_token_is_sent_and_never_shown(project, lake, gate):
    def check(request, forward):
        given = request.headers.get("Authorization")
        return forward() if given == "Bearer right-token" else answer(401, error={"message": f"bad: {given}"})

    gate.hook = check
    lake.configure(gate.port, token="${TOKEN}")
    message = project.error(status=1, env={"TOKEN": "wrong-token"})
    assert "HTTP 401: bad: Bearer ***" in message
    project.run(env={"TOKEN": "right-token"})
    assert not any(b"-token" in path.read_bytes() for path in project.lake.rglob("*.json"))


def test_a_credential_is_exchanged_for_tokens_as_they_expire(project, pg, lake, gate):
    def oauth(request, forward):
        if request.path == "/elsewhere/token":
            wanted = {
                "grant_type": ["client_credentials"],
                "client_id": ["me"],
                "client_secret": ["s&:3"],
                "scope": ["all"],
            }
            if parse_qs(request.body.decode()) != wanted:
                return answer(400, error="invalid_client")
            uses.append(0)
            return answer(200, access_token=f"t{len(uses)}", token_type="bearer", expires_in=3600)
        uses[-1] += 1
        return forward() if request.headers["Authorization"] == f"Bearer t{len(uses)}" and uses[-1] < 3 else answer(419)

    uses = []
    gate.hook = oauth
    settings = {"scope": "all", "oauth2_server_uri": f"http://127.0.0.1:{gate.port}/elsewhere/token"}
    lake.configure(gate.port, credential="me:wrong", **settings)
    assert "cannot get a token" in project.error(status=1)
    lake.configure(gate.port, credential="me:s&:3", **settings)
    project.run()
    lake.check(pg.rows("t"))
    assert len(uses) > 2


def test_requests_are_signed_as_botocore_signs_them(project, lake, gate):
    def verify(request, forward):
        given = dict(part.split("=") for part in request.headers["Authorization"].partition(" ")[2].split(", "))
        headers = {name: request.headers[name] for name in given["SignedHeaders"].split(";")}
        same = AWSRequest(request.method, f"http://{request.headers['Host']}{request.path}", headers, request.body)
        same.context["timestamp"] = request.headers["X-Amz-Date"]
        signer = SigV4Auth(Credentials(S3_KEY_ID, S3_SECRET), "glue", "eu-west-1")
        assert given["Signature"] == signer.signature(signer.string_to_sign(same, signer.canonical_request(same)), same)
        return forward()

    gate.hook = verify
    lake.configure(
        gate.port, signing_name="glue", signing_region="eu-west-1", warehouse="1:a/b c", namespace=f"{lake.namespace}.é"
    )
    project.run()
    assert len(gate.requests) > 4


def test_vended_credentials_are_used_and_renewed(project, pg, lake, gate):
    def vend(request, forward):
        response = forward()
        body = json.loads(response.body or "{}")
        if "metadata" not in body or b"requirements" in request.body:
            return response
        assert request.headers["X-Iceberg-Access-Delegation"] == "vended-credentials"
        secret = S3_SECRET if vended else "expired"
        vended.append(secret)
        body["config"] = {"s3.endpoint": lake.catalog.bucket.endpoint(), "client.region": "us-east-1"}
        body["storage-credentials"] = [
            {"prefix": prefix, "config": {"s3.access-key-id": S3_KEY_ID, "s3.secret-access-key": key}}
            for prefix, key in (
                ("s3://", "less specific"),
                (body["metadata"]["location"], secret),
                ("s3://other", "no"),
            )
        ]
        return answer(200, **body)

    vended = []
    gate.hook = vend
    lake.configure(gate.port)
    project.env = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"}
    project.run()
    assert vended == ["expired", S3_SECRET]
    assert project.query("FROM t ORDER BY id") == pg.rows("t")


def test_a_prefix_is_followed_and_a_catalog_that_is_not_there_is_reported_first(project, lake, gate):
    def prefixed(request, forward):
        if request.path.startswith("/v1/config"):
            return answer(200, defaults={"prefix": "no"}, overrides={"prefix": "ws/main"})
        request.path = "/v1/" + request.path.split("/v1/ws/main/")[1]
        return forward()

    gate.hook = prefixed
    lake.configure(gate.port)
    project.run()
    project.pipeline({"url": "sqlite:none.db"}, full("t"))
    gate.hook = lambda *_: Response(404, {}, b"<html>")
    assert "answers HTTP 404" in project.error(status=1)
    lake.configure(free_port())
    assert "cannot reach the catalog" in project.error(status=1, env={"TIDEGATE_ATTEMPTS": "1"})
