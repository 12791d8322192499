"""Which multiplexer a mode means, here and now."""

import os
import shutil
from contextlib import suppress

import psutil

from neta.base.errors import Refused
from neta.panes.herdr import Herdr
from neta.panes.mux import Mux, MuxHost
from neta.panes.tmux import Tmux
from neta.panes.zellij import Zellij

HOSTS: dict[str, type[MuxHost]] = {"zellij": Zellij, "tmux": Tmux}  # in the order that `auto` tries them
_ALL: tuple[type[Mux], ...] = (Tmux, Zellij, Herdr)


def surrounding(mode: str) -> Mux | None:
    """The one that we run inside, if the mode allows it. Of several, the innermost."""
    around = [kind for kind in _ALL if mode in ("auto", kind.name) and kind.surrounds_us()]
    if len(around) > 1:
        with suppress(psutil.Error):
            for ancestor in psutil.Process().parents():
                if kind := next((kind for kind in around if ancestor.name().startswith(kind.name)), None):
                    return kind()
    return around[0]() if around else None


def to_start(mode: str) -> type[MuxHost] | None:
    if mode == "auto" and os.environ.get("TERM", "dumb") == "dumb":
        return None
    return next((kind for name, kind in HOSTS.items() if mode in ("auto", name) and shutil.which(name)), None)


def check_installed(mode: str) -> None:
    if mode in HOSTS and not shutil.which(mode):
        raise Refused(f"{mode} is not installed. Install it, or choose another with --mux or the mux.mode setting.")
