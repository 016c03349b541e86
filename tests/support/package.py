"""The archive that `make package` has built."""

from support.project import ROOT


def archive():
    found = sorted((ROOT / "build").glob("tidegate-*.tar.gz"), key=lambda path: path.stat().st_mtime)
    assert found, "run `make package`"
    return found[-1]
