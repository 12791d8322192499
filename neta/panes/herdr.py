"""Herdr: a tab for each worker, whose pane reports itself as an agent and so gets a row in the sidebar."""

import json
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from neta.base.text import one_line
from neta.panes.labels import Label
from neta.panes.mux import Mux, MuxFault, run

_AGENT_STATES = {"queued": "working", "starting": "working", "running": "working", "blocked": "blocked"}
_SOURCE = ("--source", "custom:neta")


class Herdr(Mux):
    """A tab's handle is `TAB PANE`."""

    name = "herdr"

    @classmethod
    def surrounds_us(cls) -> bool:
        return os.environ.get("HERDR_ENV") == "1" and bool(os.environ.get("HERDR_WORKSPACE_ID"))

    def open_tab(self, title: str, command: Sequence[str], folder: Path) -> str:
        where = ("--workspace", os.environ["HERDR_WORKSPACE_ID"], "--cwd", str(folder))
        answer = _herdr("tab", "create", *where, "--label", title, "--no-focus")
        try:
            result = json.loads(answer)["result"]
            tab, pane = str(result["tab"]["tab_id"]), str(result["root_pane"]["pane_id"])
        except (ValueError, LookupError, TypeError) as error:
            raise MuxFault(f"herdr named no new tab: {one_line(answer)}") from error
        # This is typed into the tab's shell. With exec, no shell is left to keep the tab open afterwards.
        _herdr("pane", "run", pane, f"exec {shlex.join(command)}")
        return f"{tab} {pane}"

    def mark_tab(self, tab: str, label: Label) -> None:
        tab_id, _, pane = tab.partition(" ")
        state = ("--state", _AGENT_STATES.get(label.state, "idle"), "--message", label.state)
        _herdr("pane", "report-agent", pane, *_SOURCE, "--agent", label.id, *state)
        _herdr("tab", "rename", tab_id, label.title)

    def release_tab(self, tab: str, worker_id: str) -> None:
        tab_id, _, pane = tab.partition(" ")
        _herdr("pane", "release-agent", pane, *_SOURCE, "--agent", worker_id)
        _herdr("tab", "close", tab_id)


def _herdr(*arguments: str) -> str:
    return run([os.environ.get("HERDR_BIN_PATH") or "herdr", *arguments])
