"""`init`: the choices of `sync`, as a project that runs, holds no secret and replaces nothing."""

from urllib.parse import quote

import pytest
import yaml
from support.advice import Synced, assert_mirrored, by_table, files_in, make, name_of, only, quoted, sources, write
from support.databases import PASSWORD, Sqlite, wait_until
from support.faults import CuttingProxy
from support.project import finish

source = sources("pg", "lite", "mariadb", "mysql")


def init(project, url, *flags, password=PASSWORD):
    """Also sets the variables that it asks for."""
    made = project.json("init", url, *flags)
    project.env = dict.fromkeys(made["variables"], password)
    return made


def run(project, *flags):
    (record,) = project.json("run", *flags)["pipelines"]
    return {table["name"]: table for table in record["tables"]}


def test_it_writes_the_choices_of_sync_as_a_commented_project_that_runs(project, source):
    make(source)
    make(source, "small", rows=3)
    source.sql("CREATE INDEX by_time ON t (updated_at)")
    made = init(project, source.url)
    name = name_of(source)
    assert made["choices"] == list(Synced(project, source.url, "--dry-run").told.values())
    files = files_in(project.folder)
    assert sorted(files) == sorted(made["files"]) and {"tidegate.yaml", "schemas/pipeline.json"} < set(files)
    assert not any(PASSWORD.encode() in data for data in files.values())
    assert made["variables"] == ([] if isinstance(source, Sqlite) else [f"{name.upper()}_PASSWORD"])
    text = files[f"pipelines/{name}.yaml"].decode()
    assert text.startswith("# yaml-language-server: $schema=../schemas/pipeline.json\n")
    assert all(choice["reason"] in text and choice["cannot_catch"] in text for choice in made["choices"])
    project.tidegate("check")
    assert "warning" not in project.tidegate("run").stderr
    assert_mirrored(project, source, folder=f"{name}/t")


def test_its_commented_lines_work_once_they_are_uncommented(project, lite):
    make(lite)
    init(project, lite.url)
    path = project.folder / "pipelines/source.yaml"
    path.write_text(path.read_text().replace("# detect_deletes", "detect_deletes").replace("# schedule", "schedule"))
    run(project)
    lite.sql("DELETE FROM t WHERE id = 1")
    assert run(project)["t"]["deleted"] == 1


def test_it_may_choose_the_log_but_leaves_the_slot_to_the_first_run(project, pg):
    make(pg, times=(), key="plain")
    assert by_table(init(project, pg.owner["url"])["choices"]) == {"t": "log_based"}
    assert pg.slots() == [] and pg.sql("TABLE pg_publication") == []
    run(project)
    assert len(pg.slots()) == 1


def test_a_lost_connection_is_not_taken_for_a_server_without_a_log(project, pg):
    make(pg, times=(), key="plain")
    holder = pg.session()
    holder.execute("BEGIN; LOCK pg_publication")  # The check of the right to use the log waits for this.
    waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%rolreplication%'"
    with CuttingProxy(pg.server.port) as proxy:
        process = project.start("init", pg.owner["url"].replace(f":{pg.server.port}/", f":{proxy.port}/"))
        wait_until(lambda: pg.sql(waiting))
        proxy.cut_after(0)
        holder.execute("COMMIT")
        assert "lost the connection to Postgres" in finish(process, 1).stderr
    assert not files_in(project.folder)


@only("pg", "mariadb")
@pytest.mark.parametrize("place", ["user", "parameter"])
def test_a_password_of_odd_characters_becomes_a_variable_that_takes_it_as_it_is(project, source, place):
    make(source, rows=1)
    password, user = "Zq7@/:?#&%41 $x", f"{place}_{source.name}"
    is_postgres = source.url.startswith("postgres")
    if is_postgres:
        source.sql(f"CREATE ROLE {user} LOGIN PASSWORD %s IN ROLE reader", password)
    else:
        source.sql(f"CREATE USER {user} IDENTIFIED BY %s; GRANT SELECT ON *.* TO {user}", password)
    written = quote(password, safe="")
    url = source.url.replace(f"reader:{PASSWORD}", f"{user}:{written}" if place == "user" else user)
    if place == "parameter":
        url += f"{'&' if is_postgres else '?'}password={written}"
    done = project.tidegate("init", url)
    variable = f"{source.name.upper()}_PASSWORD"
    assert variable in done.stdout and "Zq7" not in done.stdout + done.stderr
    assert not any(b"Zq7" in data for data in files_in(project.folder).values())
    assert variable in project.error("run", status=2)
    project.env = {variable: password}
    assert run(project)["t"]["rows"] == 1


@only("mariadb")
@pytest.mark.parametrize("password", ["Zq7/Zq8", "Zq7?Zq8", "Zq7@Zq8"])
def test_a_password_that_is_not_escaped_is_refused_and_not_shown(project, source, password):
    make(source, rows=1)
    source.sql(f"CREATE USER {source.name} IDENTIFIED BY %s; GRANT SELECT ON *.* TO {source.name}", password)
    url = source.url.replace(f"reader:{PASSWORD}", f"{source.name}:{password}")
    done = project.tidegate("init", url, status=2)
    assert "Zq" not in done.stdout + done.stderr
    assert not any(b"Zq" in data for data in files_in(project.folder).values())


@pytest.mark.parametrize("file", ["pipelines/source.yaml", "pipelines/source.yml"])
def test_it_writes_nothing_if_the_pipeline_is_there(project, lite, file):
    make(lite, rows=1)
    project.write(file, "mine")
    assert file in project.error("init", lite.url, status=2)
    assert files_in(project.folder) == {file: b"mine"}


@pytest.mark.parametrize("settings", ["tidegate.yaml", "tidegate.yml"])
def test_it_joins_a_project_and_leaves_its_files_alone(project, lite, settings):
    make(lite, rows=1)
    (project.folder / "schemas").mkdir()
    project.write(settings, "lake: mine")
    project.write("schemas/model.json", "{}")
    before = files_in(project.folder)
    made = init(project, lite.url)
    after = files_in(project.folder)
    assert before.items() < after.items() and set(made["files"]) == set(after) - set(before)
    run(project)
    assert (project.folder / "mine/source/t").is_dir()


def test_relative_paths_hold_from_a_new_folder_elsewhere(project):
    lite = Sqlite(project.folder / "My $hop.db")
    make(lite, rows=2)
    lite.close()
    Synced(project, "sqlite:My $hop.db")
    done = project.tidegate("init", "sqlite:My $hop.db", "--lake", "lake", "--project", "new/one")
    assert "tidegate run --project 'new/one'" in done.stdout
    assert not run(project, "--project", "new/one")["t"]["changed"]


@only("pg", "lite", "mariadb")
def test_it_takes_over_a_sync_and_nothing_is_loaded_again(project, source):
    make(source)
    make(source, "logged", times=(), key="plain")
    url = getattr(source, "owner", {"url": source.url})["url"]
    synced = Synced(project, url, "--log")
    write(
        source, "UPDATE t SET n = 1, updated_at = '2025-01-01 00:00:00' WHERE id = 1; DELETE FROM logged WHERE id = 1"
    )
    assert by_table(init(project, url, "--lake", "lake")["choices"]) == synced.choices
    tables = run(project)
    assert tables["t"]["rows"] == 1 and not tables["t"]["whole"]
    assert isinstance(source, Sqlite) or not tables["logged"]["whole"]
    assert_mirrored(project, source, "logged")
    project.tidegate("verify", name_of(source))
    assert project.query("SELECT sum(n)::int FROM t") == [(1,)]


def test_it_keeps_the_names_of_a_sync_when_it_takes_over_only_some_tables(project, pg):
    pg.sql("CREATE SCHEMA z")
    make(pg, "z_t", rows=1)
    make(pg, "z.t", rows=2)
    assert list(Synced(project, pg.url).tables) == ["z_t", "z_t_2"]
    init(project, pg.url, "--lake", "lake", "--table", "z.t")
    project.tidegate("run")
    assert_mirrored(project, pg, "z_t")
    assert list(run(project)) == ["z_t_2"]


@only("pg", "lite", "mariadb")
def test_odd_names_are_read_back_as_they_are(project, source):
    names = ["a.b", "null", "true", "no", "007", "a: b #c", "${HOME}", "{{ x }}", 'q"`\\x', "line\nbreak", "é 表", "*"]
    for rows, name in enumerate(names, 1):
        make(source, quoted(source, name), rows=rows)
    make(source, "big", times=("updated\n$at",))
    made = init(project, source.url)
    assert {name: table["rows"] for name, table in run(project).items() if name != "big"} == {
        name: rows for rows, name in enumerate(names, 1)
    }
    document = yaml.safe_load((project.folder / f"pipelines/{made['pipeline']}.yaml").read_text())
    assert [table["name"] for table in document["tables"] if not isinstance(table["name"], str)] == []


def test_a_source_that_cannot_be_read_leaves_no_file(project, pg):
    assert "no table" in project.error("init", pg.url, status=1)
    assert PASSWORD not in project.error("init", pg.url.replace(PASSWORD, PASSWORD + "x"), status=1)
    assert files_in(project.folder) == {}
