"""MCP servers as config files write them. A faulty entry is read too, so that it can be named and left out alone."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import fields, replace

from neta.base.errors import Refused
from neta.base.text import folded, nearest
from neta.neo.base.schema import Json, checked, parse
from neta.neo.config.model import McpServer, McpServers
from neta.settings.documents import read_document

_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")
_TYPES = {"stdio": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}


def as_listed(written: object) -> object:
    """Neo's own form, from that, from a bare list, or from the map by name that other agents read."""
    if isinstance(written, dict) and _is_map_of_entries(written.get("servers")):  # as editors write it
        written = written["servers"]
    if isinstance(written, dict) and any(isinstance(entry, dict) for entry in written.values()):
        written = [_named(name, entry) for name, entry in written.items() if not _is_remark(name, entry)]
    elif isinstance(written, dict) and [folded(key) for key in written] == ["servers"]:
        (written,) = written.values()
    return {"servers": [_respelt(entry) for entry in written]} if isinstance(written, list) else written


def entries_in(file: Path) -> list[Json]:
    document = read_document(file)
    tables = (table for key, table in document.items() if folded(key) == "mcpservers")
    return parse(McpServers, as_listed(next(tables, document) or {}), str(file)).servers


def read_mcp_file(file: Path) -> list[McpServer]:
    return [read_server(entry) for entry in entries_in(file)]


def name_of(entry: object) -> str:
    return str(entry.get("name", "unnamed") if isinstance(entry, dict) else entry)


def read_server(entry: object) -> McpServer:
    try:
        server = parse(McpServer, _for_neo(entry) if isinstance(entry, dict) else entry, "has a faulty entry")
    except Refused as error:
        return McpServer(name_of(entry), fault=str(error).rstrip("."))
    kind = _TYPES.get(folded(server.type or ("http" if server.url and not server.command else "stdio")))
    if kind is None:
        return replace(server, fault=f"has the type '{server.type}'; Neo takes stdio, http and sse")
    if not (server.command if kind == "stdio" else server.url):
        return replace(server, fault=f"has no {'command' if kind == 'stdio' else 'url'}; give it one")
    return replace(server, type=kind)


def expanded(server: McpServer, variables: Mapping[str, str]) -> tuple[McpServer, list[str]]:
    """With `${NAME}` and `${NAME:-default}` filled in; and the names that are not set, which stay as written."""
    unset: dict[str, None] = {}

    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if default is not None:
            return variables.get(name) or default
        if name not in variables:
            unset[name] = None
        return variables.get(name, found[0])

    def fill(text: str) -> str:
        return _VARIABLE.sub(value, text)

    filled = replace(
        server,
        command=fill(server.command),
        args=[fill(word) for word in server.args],
        env={name: fill(text) for name, text in server.env.items()},
        cwd=fill(server.cwd),
        url=fill(server.url),
        headers={name: fill(text) for name, text in server.headers.items()},
    )
    return filled, list(unset)


def _is_map_of_entries(value: object) -> bool:
    return isinstance(value, dict) and all(isinstance(entry, dict) for entry in value.values())


def _is_remark(name: str, value: object) -> bool:
    """Such as `$schema` or `_comment`."""
    return isinstance(value, str) and not name[:1].isalnum()


def _named(name: str, entry: object) -> Json:
    written = entry if isinstance(entry, dict) else {}
    return {"name": name} | {key: value for key, value in written.items() if (key, value) != ("type", "stdio")}


def _respelt(entry: object) -> object:
    """A grant of trust is a digest of this spelling."""
    with suppress(Refused):
        return checked(McpServer, entry, "")
    return entry


def _for_neo(entry: Json) -> Json:
    """Without the keys of other agents. One that is near a key of ours stays, to be named as a slip."""
    known = [one.name for one in fields(McpServer) if one.name != "fault"]
    kept = {key: value for key, value in entry.items() if value is not None and _is_ours(key, known)}
    kept |= {key: _as_texts(kept[key]) for key in kept.keys() & {"args", "env", "headers"}}
    return kept | ({"disabled": True} if entry.get("enabled") is False else {})


def _is_ours(key: str, known: list[str]) -> bool:
    """`envFile` and `disabledTools` only start as ours do."""
    longer = any(key.startswith(name) and len(key) > len(name) + 3 for name in known)
    return not longer and key not in ("enabled", "comment") and nearest(key, known) is not None


def _as_texts(values: object) -> object:
    """A port or a switch is often written without its quotes."""
    if isinstance(values, dict):
        return {name: _as_texts(value) for name, value in values.items()}
    if isinstance(values, list):
        return [_as_texts(value) for value in values]
    return json.dumps(values) if isinstance(values, int | float) else values
