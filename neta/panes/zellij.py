"""Zellij. Up to 0.43 its actions work on the focused tab only; what later versions add is read from their help."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from neta.base.files import write_private
from neta.panes.labels import Label
from neta.panes.mux import Host, MuxFault, run

LEADER_TAB = "leader"
_QUIET = ("--session-serialization", "false", "--show-startup-tips", "false", "--show-release-notes", "false")


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f\x85\u2028\u2029]', lambda found: f"\\u{{{ord(found[0]):x}}}", text) + '"'


def _layout(title: str, command: Sequence[str], framed: bool, compact: bool = False) -> str:
    def bar(plugin: str) -> str:
        return f'pane size=1 borderless=true {{ plugin location="zellij:{plugin}"; }}'

    rows = ["children", bar("compact-bar")] if compact else [bar("tab-bar"), "children", bar("status-bar")]
    pane = f"pane command={_quoted(command[0])} close_on_exit=true {'' if framed else 'borderless=true'}"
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


class Zellij(Host):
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
        before = self._act("dump-layout")
        layout = _layout(title, command, framed=True, compact="compact-bar" in before)
        way_back = None if behind else self._way_back(before)
        answer = self._act("new-tab", "--layout", str(write_private(folder / "tab.kdl", layout)), *behind).strip()
        if way_back:
            with suppress(MuxFault):  # the person has just detached, and the tab is open all the same
                self._act(*way_back)
        return f"{answer if answer.isdigit() else ''}:{title}"

    def _way_back(self, layout: str) -> list[str] | None:
        """By name where that is unique, since a tab that closes meanwhile shifts the numbers."""
        place, names = _focused(layout), self._names()
        if place is None or place >= len(names) or len(self._act("list-clients").splitlines()) < 2:
            return None  # with no client, going to a tab hangs
        if names.count(names[place]) == 1:
            return ["go-to-tab-name", "--", names[place]]
        return ["go-to-tab", str(place + 1)]

    def mark_tab(self, tab: str, label: Label) -> None:
        """Before 0.44 this would move the focus. There the mark stands in the pane's frame, set by its own process."""
        if (number := tab.partition(":")[0]) and self._renames_by_id:
            self._act("rename-tab-by-id", number, label.title)

    def in_view(self, tab: str) -> bool:
        place, names = _focused(self._act("dump-layout")), self._names()
        return place is not None and place < len(names) and names[place].endswith(tab.partition(":")[2])

    def address(self) -> str:
        return self._session

    @classmethod
    def new_session(cls, name: str, command: Sequence[str], folder: Path) -> list[str]:
        layout = write_private(folder / "leader.kdl", _layout(LEADER_TAB, command, framed=False))
        # Finding no configuration, Zellij would write one into the user's home.
        config = [] if _configured() else ["--config", str(write_private(folder / "config.kdl", ""))]
        return ["zellij", *config, "--session", name, "--new-session-with-layout", str(layout), "options", *_QUIET]

    @classmethod
    def reattach(cls, address: str) -> list[str] | None:
        return None if cls.surrounds_us() else ["zellij", "attach", address]

    def last_screen(self, folder: Path) -> str:
        place, names = _focused(self._act("dump-layout")), self._names()
        if place is None or names[place : place + 1] != [LEADER_TAB]:
            return ""
        file = folder / "screen"
        flag = ["--path"] if "--path" in run(["zellij", "action", "dump-screen", "--help"]) else []
        self._act("dump-screen", "--full", *flag, str(file))
        try:
            return file.read_text(errors="replace")
        finally:
            file.unlink(missing_ok=True)

    def _names(self) -> list[str]:
        return self._act("query-tab-names").splitlines()

    def _act(self, *action: str) -> str:
        return run(["zellij", "--session", self._session, "action", *action])


def _focused(layout: str) -> int | None:
    tabs = re.findall(r'^    tab name="(?:[^"\\]|\\.)*"(.*)', layout, re.MULTILINE)
    return next((place for place, rest in enumerate(tabs) if "focus=true" in rest), None)
