"""Fails if two files of src/ define types of one name. The linker would silently take either's code for both."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path


def linked_types(text: str) -> Iterator[str]:
    """The full names of the types that are defined outside any anonymous namespace. It relies on clang-format."""
    scopes: list[str] = []
    for line in text.splitlines():
        if opened := re.fullmatch(r"namespace ([\w:]*) ?\{", line):
            scopes.append(opened[1])
        elif line.startswith("}  // namespace") or (line == "}" and scopes and not scopes[0].startswith("tidegate")):
            scopes.pop()
        elif all(scopes) and (
            defined := re.match(r"(?:class|struct|union|enum(?: class)?) (?:\[\[.*?\]\] )?([\w:]+) [^;]*\{", line)
        ):
            yield "::".join([*scopes, defined[1]])


def clashes(src: Path) -> list[str]:
    places: dict[str, list[str]] = defaultdict(list)
    for path in sorted([*src.rglob("*.cc"), *src.rglob("*.h")]):
        for name in linked_types(path.read_text()):
            places[name].append(str(path))
    return [f"{name} is defined in {' and '.join(paths)}" for name, paths in places.items() if len(paths) > 1]


if __name__ == "__main__":
    sys.exit("\n".join(clashes(Path(sys.argv[1]))) or 0)
