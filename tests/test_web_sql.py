"""The SQL box: it reads the lake's tables, and nothing else."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.models import Model
from support.web import serving

ENDLESS = "SELECT count(*) FROM range(1_000_000_000_000) WHERE hash(range) = 1"


def download(site, sql, **members):
    answer = site.send("POST", "/api/v1/query", json.dumps({"sql": sql, "csv": True, **members}))
    assert answer.status == 200, answer.text
    return answer.headers, list(csv.reader(io.StringIO(answer.text, newline="")))


def test_it_reads_tables_and_models_as_they_are_now(project, shop):
    Model(project).define("SELECT id, id * 2 AS twice FROM shop.t", incremental=False)
    project.tidegate("run")
    with serving(project) as site:
        assert site.rows("SELECT name, twice FROM shop.t JOIN m USING (id) WHERE id = 2;") == [["b", "4"]]
        assert [row[0] for row in site.rows("DESCRIBE shop.t")] == ["id", "name"]
        shop.sql("UPDATE t SET name = NULL WHERE id = 3; INSERT INTO t VALUES (9007199254740993, '')")
        project.run()
        assert site.rows("FROM shop.t WHERE id > 2 ORDER BY id") == [["3", None], ["9007199254740993", ""]]
        assert "nothing" in site.refusal("SELECT nothing FROM shop.t")


def test_it_reads_no_other_file_and_writes_nothing(project, shop, site):
    project.write("notes.csv", "a\ns3cr3t\n")
    project.run()
    before = project.contents()
    (data_file,) = project.table().files("data/**/*.parquet")
    notes, made = project.folder / "notes.csv", project.folder / "made.csv"
    for sql in [
        f"FROM '{notes}'",
        "FROM 'notes.csv'",
        f"FROM shop.t, '{project.table().folder}/../../../notes.csv'",
        f"FROM shop.t, '{data_file}'",
        f"FROM read_text('{notes}')",
        f"SELECT (SELECT a FROM main.READ_CSV('{notes}'))",
        f"DESCRIBE FROM read_csv('{notes}')",
        f"FROM glob('{project.folder}/*')",
        f"FROM query('FROM read_text(''{notes}'')')",
        f"FROM '{site.url}/data.csv'",
        f"FROM sqlite_scan('{shop.path}', 't')",
        f"ATTACH '{shop.path}'",
        f"COPY shop.t TO '{made}'",
        f"SELECT 1; COPY shop.t TO '{made}'",
        f"EXPLAIN ANALYZE COPY shop.t TO '{made}'",
        "SELECT getenv('HOME')",
        "FROM duckdb_secrets()",
        "LOAD sqlite",
        "SET enable_external_access = true",
        "CREATE TABLE x AS SELECT 1",
        "DELETE FROM shop.t",
        "SELECT 1\0; DROP VIEW shop.t",
        " ",
    ]:
        assert "s3cr3t" not in site.refusal(sql), sql
    assert not made.exists()
    assert project.contents() == before
    assert site.rows("SELECT count(*) FROM shop.t") == [["3"]]


def test_in_a_bucket_it_reads_no_other_object_and_no_credential(project, shop, bucket):
    project.run()
    bucket.put("notes.csv", b"a\ns3cr3t\n")
    secrets = [value for name, value in project.env.items() if "SECRET" in name or "CONNECTION" in name]
    with serving(project) as site:
        assert site.rows("SELECT count(*) FROM shop.t") == [["3"]]
        site.refusal(f"FROM shop.t, '{bucket.uri}/notes.csv'")
        shown = site.rows("SELECT setting FROM pg_settings, shop.t UNION SELECT sql FROM duckdb_views, shop.t")
        assert len(shown) > 20
        assert not any(secret in json.dumps(shown) for secret in secrets)


@pytest.mark.parametrize(("limit", "truncated"), [(9, True), (10, False)])
def test_rows_are_limited(site, limit, truncated):
    found = site.post("/query", 200, sql="FROM range(10)", limit=limit)
    assert (len(found["rows"]), found["truncated"]) == (limit, truncated)
    headers, lines = download(site, "FROM range(10)", limit=limit)
    assert (len(lines), headers["Tidegate-Truncated"]) == (limit + 1, str(truncated).lower())


def test_time_and_number_of_queries_are_limited(site):
    assert len(site.rows("FROM range(1_000_000_000_000)")) == 1000
    site.refusal("SELECT 1", limit=10_001)
    with ThreadPoolExecutor(5) as pool:
        refusals = pool.map(lambda _: site.post("/query", (400, 429), sql=ENDLESS, timeout_seconds=2), range(5))
        messages = sorted(refusal["error"]["message"] for refusal in refusals)
    assert messages[0] == "four queries are running"
    assert all("timeout" in message for message in messages[1:])
    assert site.rows("SELECT 1") == [["1"]]


def test_no_text_becomes_a_formula(site):
    sql = """SELECT '=1+1' AS "@a", '+A1' AS b, '-2+3' AS c, chr(9) || '=1' AS d, -5 AS e, 'x,"y"' || chr(10) AS f"""
    assert download(site, sql)[1] == [["'@a", *"bcdef"], ["'=1+1", "'+A1", "'-2+3", "'\t=1", "-5", 'x,"y"\n']]
