"""The JSON Schemas in schemas/ have the keys and the choices that the parser has, and no others.

The parser is asked through `tidegate check`, with a small file for each question. No file names a server.
"""

import copy
import json
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import pytest
import yaml
from jsonschema import Draft7Validator
from support.project import ROOT, Project

FILES = {
    "project": "tidegate.yaml",
    "pipeline": "pipelines/{}.yaml",
    "model": "models/{}.yaml",
    "workflow": "workflows/{}.dig",
}
SCHEMAS = {kind: json.loads((ROOT / f"schemas/{kind}.json").read_text()) for kind in FILES}
VALIDATORS = {kind: Draft7Validator(schema) for kind, schema in SCHEMAS.items()}

# It sorts last and is like no real word, so a hint lists what is known and suggests nothing.
NONSENSE = "zzzzzzzz"


class Loader(yaml.SafeLoader):
    """YAML 1.2, as editors read it: `2026-01-01`, `30:00` and `no` are text."""

    yaml_implicit_resolvers = {}


for tag, pattern in {
    "null": "~|null|",
    "bool": "true|false",
    "int": "-?(0|[1-9][0-9]*)",
    "float": r"-?[0-9]+\.[0-9]+",
    "merge": "<<",
}.items():
    Loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"({pattern})$"), None)


def load(text):
    return yaml.load(text, Loader)


def complaints(kind, document):
    return [f"{error.json_path}: {error.message}" for error in VALIDATORS[kind].iter_errors(document)]


def applying(kind, schema, value, path=()):
    """The subschemas from which an editor completes at `path` within `value`."""
    if not isinstance(schema, dict):
        return
    same = [*schema.get("allOf", []), *schema.get("anyOf", [])]
    if "$ref" in schema:
        same.append(SCHEMAS[kind]["definitions"][schema["$ref"].removeprefix("#/definitions/")])
    if "if" in schema:
        same.append(schema.get("then" if VALIDATORS[kind].evolve(schema=schema["if"]).is_valid(value) else "else"))
    for part in same:
        yield from applying(kind, part, value, path)
    if not path:
        yield schema
        return
    step = path[0]
    if isinstance(step, int):
        inner = [schema.get("items")]
    else:
        inner = [part for key, part in schema.get("properties", {}).items() if key == step]
        inner += [part for pattern, part in schema.get("patternProperties", {}).items() if re.search(pattern, step)]
    for part in inner or [schema.get("additionalProperties")]:
        yield from applying(kind, part, value[step], path[1:])


def subschemas(schema):
    """All that describe a file, and so not the conditions."""
    if not isinstance(schema, dict):
        return
    yield schema
    parts = [schema.get(word) for word in ("then", "else", "items", "additionalProperties")]
    parts += [part for word in ("allOf", "anyOf", "oneOf") for part in schema.get(word, [])]
    parts += [p for word in ("definitions", "properties", "patternProperties") for p in schema.get(word, {}).values()]
    for part in parts:
        yield from subschemas(part)


@dataclass(frozen=True)
class Section:
    """The mapping at `place` in the file `text`, which gets the parser as far as that mapping's keys and values."""

    kind: str
    place: str
    text: str
    is_lenient: bool = False  # An unknown key is only a warning.

    @property
    def path(self):
        return tuple(int(step) if step.isdigit() else step for step in self.place.split(".") if step)

    def document(self, added=(), changed=()):
        document = mapping = copy.deepcopy(parsed(self.text))
        for step in self.path:
            mapping = mapping[step]
        for key, value in dict(added).items():
            mapping.setdefault(key, value)
        mapping.update(changed)
        return document

    def schemas(self):
        return list(applying(self.kind, SCHEMAS[self.kind], self.document(), self.path))

    def properties(self):
        return [item for schema in self.schemas() for item in schema.get("properties", {}).items()]


parsed = cache(load)


def api(source="", table=""):
    return f"{{source: {{url: 'https://api.invalid', {source}}}, tables: [{{name: t, {table}}}]}}"


FOLDER = "{source: {url: .}, tables: [{name: t, columns: {c: {}}}], target: {}, schedule: {cron: '@daily'}}"
PIPE = "{source: {tap: tap-x}, destination: {bucket: lake}, incremental: {}, schedule: {}}"
MODEL = """{sql: SELECT 1, partitions: {glob: {path: '*.csv'}}, state: {}, output: {}, retry: {}, dev: {},
            tests: [{assert: 'true'}], refresh: {cron: '@daily', run_in_dev: true}}"""
GROUP = "{schedule: {daily>: '07:00:00'}, +a: {_retry: {limit: 1}, _parallel: {}, +b: {echo>: x}}}"
CATALOG = "catalog: {uri: 'https://catalog.invalid'}"
AUTH = [
    "type: bearer, token: x",
    "type: basic, username: x",
    "type: header, name: x, value: x",
    "type: oauth2, token_url: 'https://api.invalid', client_id: x, client_secret: x",
]
PAGINATION = ["none", "link", "page", "offset", "cursor, next: x", "next_url, next: x"]
OPERATORS = [
    *(f"{name}>: x" for name in ("run", "td_load", "sql", "sh", "echo", "require")),
    "for_each>: {x: [1]}, _do: {echo>: x}",
    "if>: true, _do: {echo>: x}",
    "wait>: 1s",
]
SECTIONS = [
    Section("project", "", "{}"),
    Section("project", "catalog", f"{{{CATALOG}}}"),
    *(Section("pipeline", p, FOLDER) for p in ("", "tables.0", "tables.0.columns.c", "target", "schedule")),
    # With no source, `check` stops before it would call the catalog.
    Section("pipeline", "target.catalog", f"{{source: {{}}, target: {{{CATALOG}}}}}"),
    Section("pipeline", "source", "{source: {tap: tap-x}}"),
    Section("pipeline", "source.config", "{source: {tap: tap-postgres, config: {host: /dev/null}}}"),
    Section("pipeline", "source.config", "{source: {tap: tap-mysql, config: {socket: no.sock}}}"),
    Section("pipeline", "tables.0", api(table="replication_method: window, replication_key: at")),
    *(Section("pipeline", "source.auth", api(source=f"auth: {{{keys}}}")) for keys in AUTH),
    *(Section("pipeline", "tables.0.pagination", api(table=f"pagination: {{type: {keys}}}")) for keys in PAGINATION),
    *(Section("pipeline", p, PIPE, is_lenient=True) for p in ("", "source", "destination", "incremental", "schedule")),
    *(Section("model", p, MODEL) for p in ("", "dev", "partitions", "partitions.glob", "state", "output")),
    *(Section("model", p, MODEL) for p in ("retry", "refresh", "tests.0")),
    *(Section("workflow", p, GROUP) for p in ("", "schedule", "+a", "+a._retry", "+a._parallel")),
    *(Section("workflow", "+a", f"{{+a: {{{keys}}}}}") for keys in OPERATORS),
    Section("workflow", "+a.wait>", "{+a: {wait>: {file: x}}}"),
]


@cache
def vocabulary():
    """Every word that could be a key: those in the parsers' string literals, and those of the schemas."""
    sources = [*ROOT.glob("src/project/*.cc"), *ROOT.glob("src/sources/*/address.cc")]
    words = {word for path in sources for word in re.findall(r'"([a-z_][a-z0-9_]*>?)"', path.read_text())}
    return words | {key for root in SCHEMAS.values() for part in subschemas(root) for key in part.get("properties", {})}


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Gives what `check` says of each document of one kind, a message or a hint on each line."""

    def check(kind, documents):
        project = Project(tmp_path_factory.mktemp("probes"))
        project.env = {"TIDEGATE_ENVIRONMENT": "dev"}  # Only then is `run_in_dev` read.
        (project.folder / FILES[kind]).parent.mkdir(exist_ok=True)
        for number, document in enumerate(documents):
            project.write(FILES[kind].format(f"probe{number}"), json.dumps(document))
        if kind == "project":
            return [project.tidegate("check", status=2).stderr]
        said = [""] * len(documents)
        for finding in project.json("check", status=(0, 3))["findings"]:
            # A model may have been given another name, but then its message names the file.
            if number := re.search(r"probe(\d+)", f"{finding['subject']} {finding['message']}"):
                said[int(number[1])] += f"{finding['message']}\n{finding['fix']}\n"
        return said

    def ask(kind, documents):
        size = 1 if kind == "project" else 250  # `check` compares each file with every other.
        return [said for i in range(0, len(documents), size) for said in check(kind, documents[i : i + size])]

    return ask


def refuses(said, key):
    forms = ('unknown key "{}"', "does not support `{}`", "`{}` is not supported", "there is no operator {}\n")
    return any(form.format(key) in said for form in forms)


def candidates(section, said):
    """The words that may be keys of a section, given what `check` said of an unknown one."""
    assert refuses(said, NONSENSE), said
    listed = re.search("the keys here are (.*)", said)
    if not listed or listed[1].endswith("..."):
        return vocabulary()
    # A short section's hint lists all its keys but operators. Some of them are known only to be refused.
    operators = {word for word in vocabulary() if word.endswith(">") and section.kind == "workflow"}
    return {*listed[1].split(", "), *operators}


def keys_of_parser(ask, kind):
    sections = [section for section in SECTIONS if section.kind == kind]
    firsts = [s.document(dict.fromkeys(vocabulary()) if s.is_lenient else {NONSENSE: "x"}) for s in sections]
    keys, probes = {}, []
    for section, said in zip(sections, ask(kind, firsts), strict=True):
        if section.is_lenient:
            keys[section] = vocabulary() - set(re.findall('the key "(.*?)" is ignored', said))
            continue
        keys[section] = set(candidates(section, said))
        if kind != "project":  # It refuses none, and each question would take a process.
            probes += [(section, word) for word in sorted(keys[section])]
    # The unknown key that follows each word stops `check` before it does anything with the file.
    answers = ask(kind, [section.document({word: "x", NONSENSE: "x"}) for section, word in probes])
    for (section, word), said in zip(probes, answers, strict=True):
        assert said, (section, word)
        if refuses(said, word):
            keys[section].remove(word)
    return keys


@pytest.mark.parametrize("kind", FILES)
def test_schema_and_parser_have_the_same_keys(ask, kind):
    differences = [
        f"only the {'parser' if key in keys else 'schema'} has `{key}` at '{section.place}' of {section.text}"
        for section, keys in keys_of_parser(ask, kind).items()
        for key in sorted(keys ^ set(dict(section.properties())))
    ]
    assert not differences, "\n".join(differences)


def test_unknown_key_is_marked_wherever_the_parser_refuses_it():
    for section in SECTIONS:
        before, after = (set(complaints(section.kind, section.document(added))) for added in ({}, {NONSENSE: "x"}))
        assert bool(after - before) != section.is_lenient, section


def choices_of_schema(kind, schema):
    values = [value for part in applying(kind, schema, NONSENSE) for value in part.get("enum", [])]
    return {value if isinstance(value, str) else json.dumps(value) for value in values}


def choices_of_parser(said):
    listed = re.search("^(?: hint: )?(?:it takes|choose among|the types are) (.*)", said, re.MULTILINE)
    # The schemas take these by a pattern, so that an editor does not offer them.
    return set(listed[1].split(", ")) - {"yes", "no", "on", "off", "decimal(p,s)"} if listed else set()


@pytest.mark.parametrize("kind", FILES)
def test_schema_and_parser_have_the_same_choices(ask, kind):
    probes = [
        (section, key, schema)
        for section in SECTIONS
        if section.kind == kind
        for key, schema in section.properties()
        # Any other word in a database's config might be taken for a host.
        if section.place != "source.config" or choices_of_schema(kind, schema)
    ]
    if kind == "pipeline":
        times = Section(kind, "tables.0.unix_times", api(table="unix_times: {}"))
        probes += [(times, "c", schema["additionalProperties"]) for schema in times.schemas()]
    answers = ask(kind, [section.document(changed={key: NONSENSE}) for section, key, _ in probes])
    # A key that several sections share may be read in only one, or take other words in each.
    found = defaultdict(set)
    for (_, _, schema), said in zip(probes, answers, strict=True):
        found[id(schema)] |= choices_of_parser(said)
    for section, key, schema in probes:
        assert choices_of_schema(kind, schema) == found[id(schema)], f"{section.place}.{key}"


@pytest.mark.parametrize("kind", FILES)
def test_every_key_is_described_and_is_in_a_section_that_is_compared(kind):
    compared = {id(schema) for section in SECTIONS if section.kind == kind for schema in section.schemas()}
    for schema in subschemas(SCHEMAS[kind]):
        properties = schema.get("properties", {})
        assert [key for key, part in properties.items() if not part.get("description")] == []
        # A `config` alone only says which database's keys apply.
        assert id(schema) in compared or set(properties) <= {"config"}, f"add {list(properties)} to SECTIONS"


@pytest.mark.parametrize("kind", FILES)
def test_schema_is_valid_and_self_contained(kind):
    Draft7Validator.check_schema(SCHEMAS[kind])
    references = set(re.findall(r'"\$ref": "(.*?)"', json.dumps(SCHEMAS[kind])))
    assert references == {f"#/definitions/{name}" for name in SCHEMAS[kind]["definitions"]}


@pytest.mark.parametrize("kind", FILES)
def test_any_single_value_may_be_a_variable(kind):
    def takes(schema, value):
        return VALIDATORS[kind].evolve(schema=schema).is_valid(value)

    for part in subschemas(SCHEMAS[kind]):
        for key, schema in part.get("properties", {}).items():
            if choices_of_schema(kind, schema) or any(takes(schema, v) for v in (1, True, "1s", "1/s", "2026-01-01")):
                assert takes(schema, "${VAR}"), key


@pytest.mark.parametrize("kind", FILES)
def test_schema_command_prints_the_file(project, kind):
    assert project.tidegate("schema", kind).stdout == (ROOT / f"schemas/{kind}.json").read_text()


def check_files(folder):
    """Validates a project's files, and gives their kinds."""
    found = [(kind, path) for kind, name in FILES.items() for path in folder.glob(name.format("*"))]
    for kind, path in found:
        assert complaints(kind, load(path.read_text())) == [], path
    return {kind for kind, _ in found}


def test_examples_are_valid():
    assert {kind for folder in (ROOT / "examples").iterdir() for kind in check_files(folder)} == set(FILES)


def test_what_init_writes_is_valid(project, lite):
    lite.sql('CREATE TABLE small (id INTEGER PRIMARY KEY); CREATE TABLE "v1.2" (x); CREATE TABLE "true" (x)')
    project.tidegate("init", lite.url)
    assert check_files(project.folder) == {"project", "pipeline"}


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("project", "# nothing yet"),
        ("pipeline", "{source: {url: x}, tables: [{name: t, replication_method: FULL_TABLE, strict: yes}]}"),
        ("pipeline", "{source: {url: '${URL}', config: {password: '${PASSWORD}'}}}"),
        ("pipeline", "{source: {tap: tap-mysql, config: {ssl-mode: REQUIRED}}}"),
        ("pipeline", "{source: {tap: tap-postgres, config: settings.json}}"),
        ("pipeline", "{source: {tap: tap-postgres, native: false, config: {its_own: [1]}}}"),
        ("pipeline", "{source: {tap: tap-x, more: 1}, destination: {bucket: x}, schedule: {cron: null}}"),
        ("model", "{type: metrics_view, measures: []}"),
        ("model", "{output: duckdb, refs: [a, {kind: model, name: b}], dev: {partitions: {glob: {start: x}}}}"),
        ("workflow", "{timezone: UTC, schedule: {hourly>: '30:00'}, sh>: ls}"),
        ("workflow", "{+a: {wait>: , file: x, timeout: PT2H}, +b: }"),
    ],
)
def test_other_spellings_are_valid(kind, text):
    assert complaints(kind, load(text)) == []


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("project", "{retention: a week}"),
        ("project", "{catalog: {warehouse: w}}"),
        ("pipeline", "{tables: [t]}"),
        ("pipeline", "{source: {url: x, tap: x}}"),
        ("pipeline", "{source: {url: x}, tables: []}"),
        ("pipeline", "{source: {url: x}, tables: {name: t}}"),
        ("pipeline", "{source: {url: x}, tables: [{replication_key: id}]}"),
        ("pipeline", "{source: {url: x}, tables: [{name: t, replication_method: incremenal}]}"),
        ("pipeline", "{source: {url: x}, tables: [{name: t, lookback: 5 minutes}]}"),
        ("pipeline", "{source: {url: x}, tables: [{name: t, columns: {c: {type: money}}}]}"),
        ("pipeline", "{source: {url: x}, tables: [t], destination: {bucket: x}}"),
        ("pipeline", "{source: {url: '${URL}', config: {pasword: x}}}"),
        ("pipeline", "{source: {tap: x}, destination: {path: raw}}"),
        ("pipeline", api(source="auth: {type: bearer}")),
        ("pipeline", api(table="pagination: {type: cursor}")),
        ("model", "{sql: SELECT 1, incremental: maybe}"),
        ("model", "{sql: SELECT 1, connector: clickhouse}"),
        ("model", "{sql: SELECT 1, partitions: {glob: x, sql: SELECT 1}}"),
        ("model", "{sql: SELECT 1, tests: [{name: x}]}"),
        ("workflow", "{a: {run>: x}}"),
        ("workflow", "{+a: {td>: x}}"),
        ("workflow", "{+a: {run>: x, sh>: x}}"),
        ("workflow", "{+a: {run>: x, +b: {sh>: x}}}"),
        ("workflow", "{+a: {sh>: x, full: true}}"),
        ("workflow", "{+a: {sh>: x, timezone: UTC}}"),
        ("workflow", "{+a: {if>: true}}"),
        ("workflow", "{schedule: {daily>: '07:00'}, +a: {sh>: x}}"),
    ],
)
def test_typical_mistakes_are_marked(kind, text):
    assert complaints(kind, load(text))
