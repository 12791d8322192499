"""Starts the user's Chromium, on a profile that is thrown away."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import anyio

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.confine.processes import Processes
from neta.confine.trees import ProcessTree, Program
from neta.neo.config.model import Config
from neta.neo.providers.keys import environment_without_keys

START_SECONDS = 60
_PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
_FLAGS = (
    "--remote-debugging-port=0",
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--password-store=basic",
    "--use-mock-keychain",
    "--window-size=1280,900",
)
_LOGGING = ("/bin/sh", "-c", 'exec "$@" >"$0" 2>&1')  # then the log's path, then the command


class Chromium:
    def __init__(self, config: Config) -> None:
        wanted = config.browser.executable
        program = next(filter(None, map(shutil.which, [os.path.expanduser(wanted)] if wanted else _PROGRAMS)), None)
        if program is None:
            raise Refused(
                f"{wanted or 'Chrome or Chromium'} was not found. Install it, set browser.executable, or name a "
                "running one with --cdp-discovery-url."
            )
        self._folder = Path(tempfile.mkdtemp(prefix="neo-browser-"))
        argv = [
            *_LOGGING,
            str(self._folder / "log"),
            os.path.abspath(program),
            *_FLAGS,
            f"--user-data-dir={self._folder / 'profile'}",
        ]
        if _headless(config):
            argv += ["--headless", "--disable-gpu"]
        if os.geteuid() == 0:  # it will not start as root otherwise
            argv.append("--no-sandbox")
        self._program = Program([*argv, "about:blank"], environment_without_keys(config), Path("/"), converses=False)
        self._tree: ProcessTree | None = None

    @property
    def alive(self) -> bool:
        return self._tree is not None and not self._tree.exited.is_set()

    async def start(self, processes: Processes) -> None:
        self._tree = await processes.launch(self._program)

    async def address(self) -> str:
        """Waits until it listens."""
        announced = self._folder / "profile/DevToolsActivePort"
        with anyio.move_on_after(START_SECONDS):
            while self.alive:
                if announced.exists() and len(lines := announced.read_text().split()) == 2:
                    return f"http://127.0.0.1:{lines[0]}"
                await anyio.sleep(0.03)
        said = one_line((self._folder / "log").read_text(errors="replace")[-400:], 400)
        raise Refused(f"The browser did not start: {said or 'it said nothing'}. Check browser.executable.")

    async def end(self) -> None:
        if self._tree:
            self._tree.end()
            await self._tree.gone.wait()
        shutil.rmtree(self._folder, ignore_errors=True)


def _headless(config: Config) -> bool:
    if config.browser.headless is not None:
        return config.browser.headless
    return not (sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
