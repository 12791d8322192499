"""One session's tabs. What it knows of them is on disk, so that a restarted hub carries on with the same ones."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from neta.base.files import private_folder, write_private
from neta.base.home import own_command
from neta.panes.labels import MARKS, Label
from neta.panes.mux import Mux, MuxFault
from neta.panes.pane_command import PaneCommand

FORMAT = 1
FINISHED_KEPT = 6


class WorkerTabs:
    def __init__(self, mux: Mux, folder: Path, socket: str, env: Mapping[str, str]) -> None:
        self._mux, self._folder, self._socket, self._env = mux, private_folder(folder), socket, env
        self._handles: dict[str, str] = {}
        self._shown: dict[str, str] = {}
        self._finished: dict[str, float] = {}  # when each ended
        with suppress(OSError, ValueError, LookupError, TypeError):
            if (saved := json.loads((folder / "tabs.json").read_bytes()))["format"] <= FORMAT:
                self._handles = {
                    worker: tab for worker, tab in saved["tabs"].items() if self._pane_command(worker).alive()
                }

    def workers(self) -> list[str]:
        return list(self._handles)

    def show(self, label: Label, may_open: bool) -> None:
        """A tab that the person has closed stays closed, unless `may_open`."""
        self._finished.pop(label.id, None)
        if not self._pane_command(label.id).alive():
            self._forget(label.id)
            if may_open:
                self._open(label)
        if label.id not in self._handles:
            return
        if label.state in MARKS and label.state != "blocked":
            self._finished[label.id] = label.ended_at
        if self._shown.get(label.id) != label.title:
            self._mux.mark_tab(self._handles[label.id], label)
            self._shown[label.id] = label.title
        self._close_oldest()

    def open_own(self, title: str, argv: Sequence[str], env: Mapping[str, str], directory: Path) -> None:
        """A tab that is the person's from now on: it is never marked or closed."""
        pane_command = self._pane_command(f"own-{os.urandom(4).hex()}")
        self._start(pane_command, title, pane_command.order(argv, env, directory, linger=True))

    def close_all(self) -> None:
        for worker_id in self.workers():
            self._close(worker_id)

    def _open(self, label: Label) -> None:
        pane_command = self._pane_command(label.id)
        watch = own_command(self._socket, label.id, module="neta.panes.watch")
        unmarked = label._replace(state="").title
        self._handles[label.id] = self._start(pane_command, unmarked, pane_command.order(watch, self._env, Path("/")))
        write_private(self._folder / "tabs.json", json.dumps({"format": FORMAT, "tabs": self._handles}))

    def _start(self, pane_command: PaneCommand, title: str, command: Sequence[str]) -> str:
        try:
            return self._mux.open_tab(title, command, self._folder)
        except (MuxFault, OSError):
            pane_command.end()
            raise

    def _close_oldest(self) -> None:
        finished = [worker_id for worker_id in self._finished if self._pane_command(worker_id).alive()]
        for worker_id in sorted(finished, key=self._finished.__getitem__)[:-FINISHED_KEPT]:
            if not self._mux.in_view(self._handles[worker_id]):
                self._close(worker_id)

    def _close(self, worker_id: str) -> None:
        pane_command = self._pane_command(worker_id)
        if pane_command.alive():
            with suppress(MuxFault):  # ending its process closes the tab anyway
                self._mux.release_tab(self._handles[worker_id], worker_id)
        pane_command.end()
        self._forget(worker_id)

    def _forget(self, worker_id: str) -> None:
        self._handles.pop(worker_id, None)
        self._shown.pop(worker_id, None)
        self._finished.pop(worker_id, None)

    def _pane_command(self, name: str) -> PaneCommand:
        return PaneCommand(self._folder / name)
