"""The commands in examples/running and in the manual are the program's own."""

import re
import shlex
import subprocess

import pytest
import yaml
from support.project import PROGRAM, ROOT, SANITIZER_OPTIONS, incremental

RUNNING = ROOT / "examples/running"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def command_of(name):
    text = (RUNNING / name).read_text()
    if name == "cronjob.yaml":
        pod = yaml.safe_load(text)["spec"]["jobTemplate"]["spec"]["template"]["spec"]
        return shlex.join(pod["containers"][0]["command"])
    pattern = {"crontab": r"\n(?:\S+ ){5}(output.*)", "airflow_dag.py": "bash_command='(.*)'"}[name]
    return re.search(pattern, text)[1]


def here(command, project):
    return re.sub(r"/\S*/bin/tidegate", str(PROGRAM), command).replace("/srv/shop", str(project.folder))


@pytest.mark.parametrize("name", ["crontab", "cronjob.yaml", "airflow_dag.py"])
def test_a_schedulers_command_loads_the_project(project, shop, name):
    project.pipeline(shop, incremental("t", "id"), schedule={"cron": "0 * * * *"})
    environment = SANITIZER_OPTIONS | {"SESSION": "2026-03-01T10:00:00+0000"}
    done = subprocess.run(["sh", "-c", here(command_of(name), project)], env=environment, capture_output=True)
    assert done.returncode == 0 and (done.stdout == b"") == (name == "crontab"), done
    project.table().check(shop.rows("t"))


def test_the_service_serves_until_it_is_stopped(project, shop):
    command = here(re.search("ExecStart=(.*)", (RUNNING / "tidegate.service").read_text())[1], project)
    with project.start(*shlex.split(command)[1:], "--port", "0") as server:
        assert any("listening on" in line for line in server.stderr)
        server.terminate()
    assert server.returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_the_manuals_commands_and_links_exist(project, page):
    text = page.read_text()
    in_blocks = re.findall(
        r"^(?:\$ )?tidegate ([a-z].*)", "".join(re.findall("```(?:sh|console)(.*?)```", text, re.S)), re.M
    )
    for command in in_blocks + re.findall(r"`tidegate ([a-z][^`]*)`", text):
        words = command.split()
        usage = project.tidegate(*words[: 2 if words[0] in ("state", "project") else 1], "--help").stdout
        assert f"tidegate {words[0]}" in usage, command
        assert [flag for flag in re.findall(r" (--[a-z-]+)", command) if flag not in usage] == [], command
    for target, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], (
                target,
                anchor,
            )
