"""A folder of files as a project's source."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq

from support.project import multiset


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parquet(columns, **options):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer, **options)
    return buffer.getvalue()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


class Inbox:
    """The folder `in`, whose files are the table `t`."""

    def __init__(self, project):
        self.project = project
        self.folder = project.folder / "in"
        self.folder.mkdir()
        self.table = project.table()
        self.configure()

    def configure(self, target=None, **settings):
        more = {"target": target} if target else {}
        self.project.pipeline({"url": "./in"}, {"name": "t", "path": "**/*"} | settings, **more)

    def put(self, files):
        """None removes a file."""
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def load(self, files, *arguments, **options):
        self.put(files)
        return self.project.run(*arguments, **options)["t"]

    def refuse(self, files, *arguments):
        """The error and its hint."""
        self.put(files)
        return self.project.error("run", "shop", *arguments, status=1)

    def types(self):
        return {name: kind for name, kind in self.table.types().items() if name != "_tg_file"}

    def check(self, expected):
        """Each reader finds exactly these rows, beside `_tg_file`."""
        place = list(self.table.types()).index("_tg_file")
        for reader, rows in self.table.readings().items():
            found = [row[:place] + row[place + 1 :] for row in rows]
            assert multiset(found) == multiset(expected), f"{reader} finds {found[:10]}"

    def lose_ledger(self):
        (ledger,) = self.ledgers()
        ledger.unlink()

    def ledgers(self):
        return list((self.project.lake / ".tidegate/ledgers/shop/t").iterdir())
