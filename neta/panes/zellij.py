"""Zellij. Up to 0.43 its actions work on the focused tab only; what later versions add is read from their help."""

import os
import re
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from neta.base.files import write_private
from neta.panes.labels import Label
from neta.panes.mux import CALL_SECONDS, MuxFault, MuxHost, Silent, run

LEADER_TAB = "leader"
# A busy Zellij 0.43 now and then denies that its session exists, drops a call, or never answers it. That is likeliest
# just after another call.
TRIES = 5
PAUSE_SECONDS = 0.03
QUICK_SECONDS = 2
BUILD_SECONDS = 4
_QUIET = ("--session-serialization", "false", "--show-startup-tips", "false", "--show-release-notes", "false")


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f\x85\u2028\u2029]', lambda found: f"\\u{{{ord(found[0]):x}}}", text) + '"'


def _layout(title: str, command: Sequence[str], fixed: bool = False, compact: bool = False) -> str:
    """Unless `fixed`, the pane's process may set the title on its frame."""

    def bar(plugin: str) -> str:
        return f'pane size=1 borderless=true {{ plugin location="zellij:{plugin}"; }}'

    rows = ["children", bar("compact-bar")] if compact else [bar("tab-bar"), "children", bar("status-bar")]
    pane = f"pane command={_quoted(command[0])} close_on_exit=true" + (f" name={_quoted(title)}" if fixed else "")
    return (
        f"layout {{\n default_tab_template {{ {'; '.join(rows)}; }}\n tab name={_quoted(title)} {{\n"
        f"  {pane} {{ args {' '.join(map(_quoted, command[1:]))}; }}\n }}\n}}\n"
    )


def _configured() -> bool:
    home = Path.home()
    folders = [home / ".config/zellij", Path(os.environ.get("XDG_CONFIG_HOME", home), "zellij"), Path("/etc/zellij")]
    if sys.platform == "darwin":
        folders.append(home / "Library/Application Support/org.Zellij-Contributors.Zellij")
    named = "ZELLIJ_CONFIG_FILE" in os.environ or "ZELLIJ_CONFIG_DIR" in os.environ
    return named or any((folder / "config.kdl").exists() for folder in folders)


class _Seen(NamedTuple):
    names: list[str]
    place: int | None  # of the focused tab
    compact: bool

    @property
    def focused(self) -> str | None:
        return None if self.place is None else self.names[self.place]


class Zellij(MuxHost):
    """A tab's handle is `ID:TITLE`, with no id before 0.44."""

    name = "zellij"

    def __init__(self) -> None:
        self._session = os.environ.get("ZELLIJ_SESSION_NAME", "")

    @classmethod
    def surrounds_us(cls) -> bool:
        return "ZELLIJ" in os.environ and bool(os.environ.get("ZELLIJ_SESSION_NAME"))

    @cached_property
    def _opens_behind(self) -> bool:
        return "--no-focus" in run(["zellij", "action", "new-tab", "--help"])

    @cached_property
    def _renames_by_id(self) -> bool:
        return "rename-tab-by-id" in run(["zellij", "action", "--help"])

    def open_tab(self, title: str, command: Sequence[str], folder: Path) -> str:
        behind = ["--no-focus"] if self._opens_behind else []
        before = self._look()
        layout = write_private(folder / "tab.kdl", _layout(title, command, compact=before.compact))
        watched = not behind and len(self._query("list-clients", "CLIENT_ID").splitlines()) > 1
        for _ in range(2):  # of two tabs for one command, the second closes by itself
            answer = self._act("new-tab", "--layout", str(layout), *behind).strip()
            if behind or self._await_tab(title, focused=watched):
                if watched and before.focused is not None:  # with no client, going to a tab hangs
                    self._go_back(before, title)
                return f"{answer if answer.isdigit() else ''}:{title}"
        raise MuxFault("zellij opened no tab")

    def _await_tab(self, title: str, focused: bool) -> bool:
        """A new tab is built, and takes the focus, after new-tab has returned."""
        deadline, seen = time.monotonic() + BUILD_SECONDS, self._look()
        while title not in ([seen.focused] if focused else seen.names) and time.monotonic() < deadline:
            seen = self._look()
        return title in seen.names

    def _go_back(self, before: _Seen, title: str) -> None:
        """By name where that is unique, since a tab that closes meanwhile shifts the numbers."""
        by_name = ["go-to-tab-name", "--", str(before.focused)]
        way = by_name if before.names.count(by_name[-1]) == 1 else ["go-to-tab", str((before.place or 0) + 1)]
        for _ in range(TRIES):
            with suppress(MuxFault):  # the tab is open, whatever becomes of this
                self._act(*way, seconds=QUICK_SECONDS)
                if self._look().focused != title:
                    return

    def mark_tab(self, tab: str, label: Label) -> None:
        """Before 0.44 this would move the focus. There the mark stands in the pane's frame, set by its own process."""
        if (number := tab.partition(":")[0]) and self._renames_by_id:
            self._act("rename-tab-by-id", number, label.title)

    def in_view(self, tab: str) -> bool:
        return (self._look().focused or "").endswith(tab.partition(":")[2])

    def address(self) -> str:
        return self._session

    @classmethod
    def new_session(cls, name: str, command: Sequence[str], folder: Path) -> list[str]:
        layout = write_private(folder / "leader.kdl", _layout(LEADER_TAB, command, fixed=True))
        # Finding no configuration, Zellij would write one into the user's home.
        config = [] if _configured() else ["--config", str(write_private(folder / "config.kdl", ""))]
        return ["zellij", *config, "--session", name, "--new-session-with-layout", str(layout), "options", *_QUIET]

    @classmethod
    def reattach(cls, address: str) -> list[str] | None:
        return None if cls.surrounds_us() else ["zellij", "attach", address]

    def last_screen(self, folder: Path) -> str:
        if self._look().focused != LEADER_TAB:
            return ""
        file = folder / "screen"
        flag = ["--path"] if "--path" in run(["zellij", "action", "dump-screen", "--help"]) else []
        for _ in range(TRIES):
            self._act("dump-screen", "--full", *flag, str(file))
            if file.exists() and (text := file.read_text(errors="replace")):
                file.unlink()
                return text
        return ""

    def _look(self) -> _Seen:
        layout = self._query("dump-layout", "tab name=")  # while a tab closes, it has none
        tabs = re.findall(r'^    tab name="((?:[^"\\]|\\.)*)"(.*)', layout, re.MULTILINE)
        place = next((place for place, (_, rest) in enumerate(tabs) if "focus=true" in rest), None)
        return _Seen([re.sub(r"\\(.)", r"\1", name) for name, _ in tabs], place, "zellij:compact-bar" in layout)

    def _query(self, action: str, expected: str) -> str:
        for _ in range(TRIES):
            with suppress(Silent):
                if expected in (answer := self._act(action, seconds=QUICK_SECONDS)):
                    return answer
        raise MuxFault("zellij does not answer")

    def _act(self, *action: str, seconds: float = CALL_SECONDS) -> str:
        argv = ["zellij", "--session", self._session, "action", *action]
        for _ in range(TRIES):
            time.sleep(PAUSE_SECONDS)
            try:
                return run(argv, seconds)
            except MuxFault as fault:
                if not re.search(r"no active session|not found", str(fault)):
                    raise
        return run(argv, seconds)
