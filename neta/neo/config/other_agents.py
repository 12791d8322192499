"""The MCP servers and hooks that a person keeps for other agents."""

import os
from pathlib import Path

from msgspec import Struct

from neta.base.errors import Refused
from neta.neo.base.schema import Json
from neta.neo.config.hooks import EVENTS
from neta.neo.config.servers import entries_in
from neta.settings.documents import read_document
from neta.settings.folders import project_folders

_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")


class SharedFile(Struct):
    file: Path
    layer: Json  # what Neo takes from it: `mcp_servers`, a list, or `hooks`
    own: bool  # the user's, and so in no need of trust


def shared_files(directory: Path, root: Path, warnings: list[str]) -> list[SharedFile]:
    """Those that hold something for Neo, the outermost first."""
    own = Path.home() / _SETTINGS[0]
    folders = project_folders(directory, root)[::-1]
    found = []
    for file in dict.fromkeys((own, *(folder / name for folder in folders for name in (".mcp.json", *_SETTINGS)))):
        try:
            layer = _layer(file) if os.path.lexists(file) else {}
        except Refused as error:
            warnings.append(f"{error} It is left out.")
            continue
        if any(layer.values()):
            found.append(SharedFile(file, layer, file == own))
    return found


def _layer(file: Path) -> Json:
    if file.name == ".mcp.json":
        return {"mcp_servers": entries_in(file)}
    document = read_document(file)
    table = {} if document.get("disableAllHooks") else document.get("hooks") or {}
    if not isinstance(table, dict):
        raise Refused(f"{file}: hooks must be an object, with an event for each key.")
    return {"hooks": {event: groups for event, groups in table.items() if event in EVENTS and groups}}
