"""One model of a project, the files that it reads, and its table."""

import yaml

from support.project import multiset

READ = "SELECT * FROM read_csv('{{ .partition.uri }}')"


def csv(*keys):
    return "id\n" + "".join(f"{key}\n" for key in keys)


def values(field, *items):
    """The `partitions` key for these SQL values."""
    return {"sql": f"SELECT unnest([{', '.join(map(str, items))}]) AS {field}"}


class Model:
    def __init__(self, project, name="m"):
        self.project = project
        self.name = name
        self.table = project.table(name, "models")
        self.bucket = None

    def write(self, text, extension="yaml"):
        (self.project.folder / "models").mkdir(exist_ok=True)
        self.project.write(f"models/{self.name}.{extension}", text)

    def define(self, sql, **keys):
        self.write(yaml.safe_dump({"sql": sql, "incremental": True} | keys, sort_keys=False, width=10**6))

    def over_files(self, sql=READ, glob="in/*.csv", **keys):
        self.define(sql, partitions={"glob": glob}, **keys)

    def put(self, files):
        """Into `bucket`, or else the project's folder. None removes a file."""
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            path = self.project.folder / name
            if self.bucket:
                self.bucket.remove(name) if data is None else self.bucket.put(name, data)
            elif data is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)

    def run(self, *arguments, files=None, **options):
        """The result of its table."""
        self.put(files or {})
        records = self.project.json("run", self.name, *arguments, **options)["models"]
        return records[-1]["tables"][0]

    def due(self, *arguments, **options):
        return self.run(*arguments, **options)["partitions"]["due"]

    def fail(self, *arguments, files=None, status=1, **options):
        """The error and its hint."""
        self.put(files or {})
        return self.project.error("run", self.name, *arguments, status=status, **options)

    def partitions(self, *arguments, by="path"):
        return {one["data"][by]: one for one in self.project.json("partitions", self.name, *arguments)}

    def statuses(self, *arguments, by="path"):
        return {name: one["status"] for name, one in self.partitions(*arguments, by=by).items()}

    def types(self):
        return {name: kind for name, kind in self.table.types().items() if not name.startswith("_tg_")}

    def ids(self):
        return sorted(self.table.arrow()["id"].to_pylist())

    def check(self, *expected):
        """Each reader finds exactly these rows, beside the `_tg_` columns. A row of one value may be just that."""
        shown = [not name.startswith("_tg_") for name in self.table.types()]
        wanted = multiset(row if isinstance(row, tuple) else (row,) for row in expected)
        for reader, rows in self.table.readings().items():
            found = [[value for value, is_shown in zip(row, shown, strict=True) if is_shown] for row in rows]
            assert multiset(found) == wanted, f"{reader} finds {found[:20]}"
