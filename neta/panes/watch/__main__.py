"""What a worker's tab runs: SOCKET WORKER. It leaves, and so closes the tab, when the session ends."""

import sys
from contextlib import suppress
from functools import partial

from neta.base.errors import Refused
from neta.panes.watch.feed import ask_hub
from neta.panes.watch.screen import watch_on_screen

with suppress(Refused, OSError, KeyboardInterrupt):
    watch_on_screen(partial(ask_hub, sys.argv[1]), sys.argv[2], in_tab=True)
