"""tmux, through libtmux's `cmd`.

Its objects are no simpler here: each of our queries wants one field, where an object fetches them all, and a listing
comes back empty when tmux fails. Commands stay raw so that this file alone decides how a worker's name is escaped.
"""

import os
import threading
from collections.abc import Sequence
from pathlib import Path

from neta.base.text import one_line
from neta.panes.labels import Label
from neta.panes.mux import CALL_SECONDS, MuxFault, MuxHost, ring

# Whatever the user's own configuration says, our session waits for its client, and then goes when its work is done.
_SESSION_OPTIONS = (("destroy-unattached", "off"), ("detach-on-destroy", "on"), ("-w", "remain-on-exit", "off"))


def _argument(word: str) -> str:
    """A last `;` would end tmux's command."""
    return word[:-1] + "\\;" if word.endswith(";") else word


def _literal(text: str) -> str:
    """For a place where tmux expands formats, and would run `#(command)`."""
    return _argument(text.replace("#", "##"))


def _our_socket() -> str:
    return os.environ.get("TMUX", "").rsplit(",", 2)[0]


class Tmux(MuxHost):
    name = "tmux"

    def __init__(self, socket: str | None = None, pane: str | None = None) -> None:
        self._socket = socket or _our_socket()
        self._pane = pane or os.environ.get("TMUX_PANE", "")
        self._call: threading.Thread | None = None

    @classmethod
    def surrounds_us(cls) -> bool:
        return bool(os.environ.get("TMUX_PANE")) and os.path.exists(_our_socket())

    def open_tab(self, title: str, command: Sequence[str], folder: Path) -> str:
        where = ("-d", "-t", f"{self._session()}:", "-n", _literal(title), "-P", "-F", "#{window_id}")
        window = self._ask("new-window", *where, "--", *map(_argument, command))
        self._ask("set-option", "-q", "-w", "-t", window, "remain-on-exit", "off")
        return window

    def mark_tab(self, tab: str, label: Label) -> None:
        self._ask("rename-window", "-t", tab, "--", _literal(label.title))

    def in_view(self, tab: str) -> bool:
        return self._ask("display-message", "-p", "-t", tab, "#{window_active}") == "1"

    def notify(self, text: str) -> None:
        for terminal in self._ask("list-clients", "-t", self._session(), "-F", "#{client_tty}").split():
            ring(terminal, text, bell=False)
            # For the user's own display-time and no longer: tmux does not redraw the panes meanwhile.
            self._ask("display-message", "-c", terminal, _literal(text))

    def address(self) -> str:
        return f"{self._pane},{self._socket}"

    @classmethod
    def new_session(cls, name: str, command: Sequence[str], folder: Path) -> list[str]:
        options = [word for option in _SESSION_OPTIONS for word in (";", "set-option", *option)]
        return ["tmux", "new-session", "-s", name, "-n", "leader", "--", *map(_argument, command), *options]

    @classmethod
    def reattach(cls, address: str) -> list[str] | None:
        pane, _, socket = address.partition(",")
        if cls.surrounds_us() and _our_socket() == socket:
            return ["tmux", "-S", socket, "switch-client", "-t", pane]
        return ["tmux", "-S", socket, "attach-session", "-t", pane]

    def last_screen(self, folder: Path) -> str:
        return self._ask("capture-pane", "-p", "-J", "-S", "-200", "-t", self._pane)

    def _session(self) -> str:
        if session := self._ask("display-message", "-p", "-t", self._pane, "#{session_id}"):
            return session
        raise MuxFault("the leader's tmux pane is gone")

    def _ask(self, command: str, *arguments: str) -> str:
        """libtmux has no time-out, and a frozen server holds on even to a killed client's pipes. Hence the thread."""
        from libtmux import Server
        from libtmux.exc import LibTmuxException

        outcome: list[str | MuxFault] = []

        def call() -> None:
            try:
                done = Server(socket_path=self._socket).cmd(command, *arguments)
            except (LibTmuxException, OSError):
                outcome.append(MuxFault("tmux could not be run"))
            else:
                refusal = MuxFault(f"tmux said: {one_line(' '.join(done.stderr))}")
                outcome.append(refusal if done.returncode else "\n".join(done.stdout))

        if not (self._call and self._call.is_alive()):
            self._call = threading.Thread(target=call, daemon=True)
            self._call.start()
            self._call.join(CALL_SECONDS)
        if not outcome:
            raise MuxFault(f"tmux did not answer within {CALL_SECONDS} s")
        if isinstance(outcome[0], MuxFault):
            raise outcome[0]
        return outcome[0]
