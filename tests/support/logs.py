"""A pipeline in which any change that is lost or doubled shows, whichever log it reads."""

from support.project import log_based, multiset

TABLES = (log_based("t"), log_based("bag"), log_based("t", rename="history", write_mode="append"))


def check(project, source):
    for name in ("t", "bag"):
        assert multiset(project.table(name).rows()) == multiset(source.rows(name))
    current = {}
    for row in project.table("history").arrow().sort_by("_tg_seq").to_pylist():
        assert (row["id"] in current) == (row["_tg_op"] != "insert"), "a change is missing or doubled"
        current[row["id"]] = (row["id"], row["n"], row["body"])
        if row["_tg_op"] == "delete":
            del current[row["id"]]
    assert multiset(current.values()) == multiset(source.rows("t"))
