"""Starts the hub. Most of that time is spent loading the MCP library, so it is loaded with care."""

import gc
import importlib


def _load_mcp() -> None:
    """It defines hundreds of models, of which we use a few. Deferred, only those are ever built."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    try:
        importlib.import_module("mcp.server.lowlevel")
    finally:
        del BaseModel.model_config["defer_build"]


gc.disable()  # loading makes no garbage
_load_mcp()
from neta.hub.process import main  # noqa: E402

gc.freeze()
gc.enable()
main()
