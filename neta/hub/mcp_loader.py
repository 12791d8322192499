"""Loads the MCP library, which takes longer than all the rest of a hub's start."""

import importlib
import sys
import threading
from typing import TYPE_CHECKING

import anyio

from neta.base.loading import build_own_models, loading

if TYPE_CHECKING:
    from neta.hub.mcp_server import McpServer

SWITCH_SECONDS = 0.0005  # after each system call, the event loop waits this long for the loading thread
# With the library, and not at their first use, which may come after an upgrade has replaced them.
_PUT_OFF = ("neta.hub.running.far_workspace", "neta.places.engines.catalog")

_turn = threading.Lock()
_server: "type[McpServer] | None" = None


def is_loaded() -> bool:
    return _server is not None


async def load_server() -> "type[McpServer]":
    """In a thread, so that hooks and commands are served meanwhile."""
    return _server or await anyio.to_thread.run_sync(_load, abandon_on_cancel=True)


def _load() -> "type[McpServer]":
    global _server
    with _turn:
        if _server is None:
            usual = sys.getswitchinterval()
            sys.setswitchinterval(SWITCH_SECONDS)
            try:
                with loading():
                    from neta.hub.mcp_server import McpServer

                    for module in _PUT_OFF:
                        importlib.import_module(module)
                    build_own_models()
            finally:
                sys.setswitchinterval(usual)
            _server = McpServer
        return _server
