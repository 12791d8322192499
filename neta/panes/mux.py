"""What neta asks of a terminal multiplexer. Every call blocks for a bounded time, so the hub uses a thread."""

import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.panes.labels import Label

CALL_SECONDS = 10


class MuxFault(Refused):
    """The multiplexer is gone, does not answer, or said no."""


class Silent(MuxFault):
    """It gave no answer in time."""


class Mux(ABC):
    """The multiplexer session that this process runs inside."""

    name: ClassVar[str]

    @classmethod
    @abstractmethod
    def surrounds_us(cls) -> bool: ...

    @abstractmethod
    def open_tab(self, title: str, command: Sequence[str], folder: Path) -> str:
        """Leaves the focus where it is, and returns the tab's handle. `folder` is for any file that this takes."""

    @abstractmethod
    def mark_tab(self, tab: str, label: Label) -> None: ...

    def in_view(self, tab: str) -> bool:
        return False

    def release_tab(self, tab: str, worker_id: str) -> None:
        """Called before the tab's process is ended, for a multiplexer that keeps more than the process."""
        return

    def notify(self, text: str) -> None:
        """For a multiplexer that swallows a pane's notifications, but has another way to the person."""
        return

    def address(self) -> str | None:
        """What `MuxHost.reattach` needs to find this pane."""
        return None


class MuxHost(Mux):
    """One that neta can also start, and come back to."""

    @classmethod
    @abstractmethod
    def new_session(cls, name: str, command: Sequence[str], folder: Path) -> list[str]:
        """The client to run on this terminal. The session ends with its last tab."""

    @classmethod
    @abstractmethod
    def reattach(cls, address: str) -> list[str] | None:
        """The client that shows that pane on this terminal, if there is a way to."""

    @abstractmethod
    def last_screen(self, folder: Path) -> str:
        """What this pane shows."""


def run(argv: Sequence[str], seconds: float = CALL_SECONDS) -> str:
    name = Path(argv[0]).name
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace", timeout=seconds
        )
    except subprocess.TimeoutExpired as error:
        raise Silent(f"{name} did not answer within {seconds:g} s") from error
    except OSError as error:
        raise MuxFault(f"{name} could not be run: {error.strerror}") from error
    if done.returncode != 0:
        raise MuxFault(f"{name} said: {one_line(done.stderr or done.stdout) or f'exit code {done.returncode}'}")
    return done.stdout


def ring(terminal: str, text: str, bell: bool = True) -> None:
    """A desktop notification (OSC 9) where the terminal has them, and the bell. A stuck terminal goes without."""
    with suppress(OSError):
        descriptor = os.open(terminal, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            os.write(descriptor, f"\x1b]9;{one_line(text)}\a".encode() + b"\a" * bell)
        finally:
            os.close(descriptor)
