"""Gathers the built program with all that it loads, in a folder that works anywhere, and installs or packs that."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HEADER_LIBRARIES = {"cli11", "cpp-httplib", "nlohmann_json"}
EXTENSION_FOOTER_BYTES = 534  # What DuckDB appends to a library to make it an extension.

# Libraries name the environment that they are in. On another machine, anyone might be able to create that folder.
# The clouds' SDKs fetch credentials with libcurl's own list of authorities, whatever SSL_CERT_FILE says.
NEW_PLACES = {"/ssl/cacert.pem": "/etc/ssl/certs/ca-certificates.crt", "/etc": "/etc", "": "/opt/tidegate"}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(binaries: list[Path], environment: Path) -> dict[str, Path]:
    """By the names under which they are asked for. The C library is the system's."""
    found = re.findall(r"^\t(\S+) => (\S+)", output_of("ldd", *binaries), re.MULTILINE)
    if missing := [name for name, path in found if path == "not"]:
        sys.exit(f"these libraries are missing: {', '.join(missing)}")
    return {name: Path(path) for name, path in found if Path(path).is_relative_to(environment)}


def relocated(data: bytes, environment: Path) -> bytes:
    """Each text that names the environment keeps its room, which conda has left plenty of."""

    def rewrite(match: re.Match[bytes]) -> bytes:
        text = match[0].rstrip(b"\0")
        for part, place in NEW_PLACES.items():
            text = text.replace(os.fsencode(f"{environment}{part}"), place.encode())
        if len(text) >= len(match[0]):
            sys.exit(f"there is no room for {text!r}; set TIDEGATE_CACHE to a longer path")
        return text.ljust(len(match[0]), b"\0")

    return re.sub(re.escape(bytes(environment)) + rb"[^\0]*\0+", rewrite, data)


def add_binary(source: Path, target: Path, folder: Path, environment: Path) -> None:
    data = source.read_bytes()
    footer = data[-EXTENSION_FOOTER_BYTES:] if source.suffix == ".duckdb_extension" else b""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data.removesuffix(footer))
    output_of(next(environment.glob("bin/*-strip")), "--strip-unneeded", target)
    libraries = os.path.relpath(folder / "lib", target.parent)
    if output_of(Path(sys.prefix) / "bin/patchelf", "--print-rpath", target).strip() not in ("", "$ORIGIN/."):
        output_of(Path(sys.prefix) / "bin/patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{libraries}", target)
    target.write_bytes(relocated(target.read_bytes(), environment) + footer)
    target.chmod(0o755)


def licences_of(record: dict[str, str], environment: Path) -> Path:
    """Conda leaves them in its cache, which may be emptied, so the environment gets a copy."""
    kept = environment / "share/package-licenses" / record["name"]
    if not kept.exists():
        info = Path(record["extracted_package_dir"], "info")
        if not info.exists():
            sys.exit(f"the licence of {record['name']} was in conda's cache; remove {environment} and build again")
        if (info / "licenses").exists():
            shutil.copytree(info / "licenses", kept, copy_function=shutil.copyfile)
        kept.mkdir(parents=True, exist_ok=True)
    return kept


def add_licences(sources: list[Path], folder: Path, environment: Path) -> None:
    used = {str(source.resolve().relative_to(environment)) for source in sources if source.is_relative_to(environment)}
    folder.mkdir(parents=True)
    shutil.copyfile(ROOT / "LICENSE", folder / "tidegate.txt")
    shutil.copyfile(ROOT / "ui/dist/licenses.md", folder / "web-page.md")
    lines = ["These are conda-forge's builds, whose recipes name their sources.", ""]
    for path in sorted(environment.glob("conda-meta/*.json")):
        record = json.loads(path.read_text())
        if record["name"] not in HEADER_LIBRARIES and used.isdisjoint(record["files"]):
            continue
        lines.append(f"{record['name']} {record['version']} {record['build']}: {record.get('license', '')}")
        shutil.copytree(licences_of(record, environment), folder / record["name"], copy_function=shutil.copyfile)
    shutil.copytree(environment / "share/licenses", folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    (folder / "README.txt").write_text("\n".join(lines) + "\n")


def gather(program: Path, environment: Path, folder: Path) -> None:
    """The layout is the environment's own, which src/base/installation.h relies on."""
    patterns = ["lib/libduckdb.so", "duckdb/extensions/*/*/*.duckdb_extension", "lib/mariadb/plugin/*.so"]
    loaded = {path.relative_to(environment): path for pattern in patterns for path in environment.glob(pattern)}
    binaries = {Path("bin/tidegate"): program} | loaded
    binaries |= {Path("lib", name): path for name, path in libraries_of(list(binaries.values()), environment).items()}
    for place, source in binaries.items():
        add_binary(source, folder / place, folder, environment)
    data = ["share/zoneinfo/tzdata.zi", "share/zoneinfo/leapseconds", "ssl/cacert.pem"]
    for name in data:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(environment / name, folder / name)
    add_licences([*binaries.values(), *(environment / name for name in data)], folder / "share/licenses", environment)


def install(program: Path, environment: Path, prefix: Path) -> Path:
    home, link = prefix / "lib/tidegate", prefix / "bin/tidegate"
    for folder in (home.parent, link.parent):
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.parent, prefix=".tidegate-") as scratch:
        gather(program, environment, Path(scratch, "new"))
        if home.exists():
            home.rename(Path(scratch, "old"))
        Path(scratch, "new").rename(home)
    link.unlink(missing_ok=True)
    link.symlink_to("../lib/tidegate/bin/tidegate")
    return link


def owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def pack(program: Path, environment: Path, destination: Path) -> Path:
    """With gzip, since Spark unpacks nothing better."""
    name = f"tidegate-{output_of(program, '--version').split()[1]}-linux-{os.uname().machine}"
    archive = destination / f"{name}.tar.gz"
    with tempfile.TemporaryDirectory() as scratch:
        gather(program, environment, Path(scratch, name))
        with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
            tar.add(Path(scratch, name), name, filter=owned_by_root)
    return archive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["install", "pack"])
    for name in ("program", "environment", "destination"):
        parser.add_argument(name, type=lambda path: Path(path).expanduser().resolve())
    arguments = parser.parse_args()
    os.umask(0o022)
    action = install if arguments.action == "install" else pack
    try:
        print(action(arguments.program, arguments.environment, arguments.destination))
    except PermissionError as error:
        sys.exit(f"{error}; choose a PREFIX that this user may write to, such as ~/.local")


if __name__ == "__main__":
    main()
