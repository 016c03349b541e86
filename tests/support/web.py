"""A running `serve`, and its API. Each JSON answer is checked against the API's description."""

import functools
import json
import re
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage

import jsonschema
import yaml
from prometheus_client.parser import text_string_to_metric_families

from support.databases import wait_until
from support.project import ROOT
from support.schedules import running

TOKEN = "a-t0ken-of-some-length"


@functools.cache
def description():
    return yaml.safe_load((ROOT / "src/server/openapi.yaml").read_text())


def check_described(method, path, status, body):
    document = description()
    route = path.partition("?")[0]
    operations = [
        item for name, item in document["paths"].items() if re.fullmatch(re.sub("{.*?}", "[^/]+", name), route)
    ]
    response = {"$ref": "Refusal"} if status >= 400 else operations[0][method.lower()]["responses"][str(status)]
    if "$ref" in response:
        response = document["components"]["responses"][response["$ref"].rpartition("/")[2]]
    schema = response["content"]["application/json"]["schema"]
    jsonschema.Draft202012Validator(schema | {"components": document["components"]}).validate(body)


@dataclass
class Answer:
    status: int
    headers: HTTPMessage
    text: str


class Site:
    def __init__(self, program):
        program.wait_for("listening on")
        self.program = program
        self.port = int(re.search(r"listening on http://\S+:(\d+)", program.log())[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def send(self, method, path, body=None, headers=None):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())

    def call(self, method, path, body, status):
        answer = self.send(method, "/api/v1" + path, body, {"Content-Type": "application/json"})
        assert answer.status in (status if isinstance(status, tuple) else (status,)), answer
        found = json.loads(answer.text)
        check_described(method, path, answer.status, found)
        return found

    def get(self, path, status=200):
        return self.call("GET", path, None, status)

    def post(self, path, status=202, **members):
        return self.call("POST", path, json.dumps(members), status)

    def finish(self, job):
        wait_until(lambda: self.get(f"/jobs/{job['id']}")["ended_at"])
        return self.get(f"/jobs/{job['id']}")

    def do(self, path, state="success", **members):
        job = self.finish(self.post(path, **members))
        assert job["state"] == state, job
        return job

    def assets(self):
        return {asset["name"]: asset for asset in self.get("/overview?fresh=true")["assets"]}

    def health(self):
        return {name: asset["health"] for name, asset in self.assets().items()}

    def rows(self, sql, **members):
        return self.post("/query", 200, sql=sql, **members)["rows"]

    def refusal(self, sql, **members):
        return self.post("/query", 400, sql=sql, **members)["error"]["message"]

    def metrics(self):
        """By name and the values of the labels, as Prometheus's own client parses them."""
        families = text_string_to_metric_families(self.send("GET", "/metrics?fresh=true").text)
        return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}

    def started(self):
        return re.findall("the web page starts (.*)", self.program.log())


@contextmanager
def serving(project, *arguments, env=None):
    with running(project, "serve", "--port=0", "--no-schedules", *arguments, env=env) as program:
        try:
            yield Site(program)
        finally:
            program.process.terminate()  # Which ends its jobs too.
        program.ends()
