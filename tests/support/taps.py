"""Real Singer taps, which the Makefile installs from tests/taps, and their settings for a test database."""

import hashlib
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

RECIPES = Path(__file__).resolve().parents[1] / "taps"


def installed(recipe: str, program: str) -> Path:
    digest = hashlib.sha256((RECIPES / f"{recipe}.txt").read_bytes()).hexdigest()[:10]
    folder = Path(sys.prefix) / "taps" / f"{recipe}-{digest}"
    if not (folder / ".ready").exists():
        raise FileNotFoundError(f"{recipe} is not installed: run `make {folder}/.ready`")
    return folder / "bin" / program


def sdk_tap() -> Path:
    """MeltanoLabs' tap-postgres, which is built on the Singer SDK."""
    return installed("meltanolabs-tap-postgres", "tap-postgres")


def sdk_config(pg: Any) -> dict[str, Any]:
    return _login(pg) | {"database": pg.name, "filter_schemas": ["public"]}


def old_tap() -> Path:
    """singer-io's tap-postgres, which takes its catalog through --properties."""
    return installed("tap-postgres", "tap-postgres")


def old_config(pg: Any) -> dict[str, Any]:
    """Without `filter_dbs` it would discover every database of the server."""
    return _login(pg) | {"dbname": pg.name, "filter_dbs": pg.name}


def dataspoc_pipe() -> Path:
    return installed("dataspoc-pipe", "dataspoc-pipe")


def dlt_python() -> Path:
    """The interpreter that has dlt, which is a library."""
    return installed("dlt", "python")


def _login(pg: Any) -> dict[str, Any]:
    url = urlsplit(pg.url)
    return {"host": url.hostname, "port": url.port, "user": url.username, "password": url.password}
