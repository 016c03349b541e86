"""Chromium, as Playwright drives it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from support.processes import SERVERS

OFFLINE = ["--no-proxy-server", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
FONTS = "<fontconfig><dir>{0}/usr/share/fonts</dir><dir>/usr/share/fonts</dir><cachedir>{1}</cachedir></fontconfig>"


@contextmanager
def chromium() -> Iterator[Browser]:
    """The installed one, or else the one that the Makefile has unpacked. It can reach loopback only."""
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        variables: dict[str, str | float | bool] = {"HOME": home, "PATH": os.defpath}
        program = shutil.which("chromium")
        if not program:
            root = SERVERS / "chromium"
            program = str(root / "usr/lib/chromium/chromium-headless-shell")
            libraries = sorted({str(library.parent) for library in root.rglob("*.so*")})
            Path(home, "fonts.conf").write_text(FONTS.format(root, home))
            variables |= {"LD_LIBRARY_PATH": ":".join(libraries), "FONTCONFIG_FILE": f"{home}/fonts.conf"}
        with playwright.chromium.launch(executable_path=program, args=OFFLINE, env=variables) as browser:
            yield browser
