"""Finds and layers the config: the user's, then the workspace's, then the flags."""

import json
import os
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import fields

from neta.base.errors import Refused
from neta.base.files import write_private, writing
from neta.base.text import folded, unknown
from neta.neo.base.schema import Json, build, checked
from neta.neo.config.hooks import joined, read_hooks
from neta.neo.config.model import Config, home
from neta.neo.config.other_agents import shared_files
from neta.neo.config.servers import as_listed, name_of
from neta.neo.config.trust import needing_trust, recorded
from neta.repo.layout import find_layout, main_checkout
from neta.settings.documents import merge, read_document
from neta.settings.trust import Trust

Names = Collection[str]  # of the providers, which lie a layer above

# These describe one provider: carried over to another, they would send its key to the wrong address.
PROVIDER_BOUND = ("model", "base_url", "api_key_env", "wire")
_TELLTALE = ("autonomous", "max_tool_rounds", "team_mode", "search_enabled", "mcp_servers", "ralph", "gateway_")


class Loaded(Struct):
    config: Config
    workspace: Path
    files: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    whole: bool = True  # nothing of the workspace's config file was left out


def user_file() -> Path:
    return home() / "config.json"


def trust_store() -> Trust:
    return Trust(home() / "trust")


def load(directory: Path, providers: Names, flags: Json | None = None, config_file: Path | None = None) -> Loaded:
    """`flags` are config keys from the command line; their `workspace` is relative to `directory`."""
    flags = _layer(flags or {}, "The command line", providers)
    start = _folder(directory, flags.get("workspace", "."))
    data = own_layer(providers)
    files = [user_file()] if data else []
    warnings = []
    anchor, whole = directory, True
    if file := config_file or workspace_file(start, providers):
        layer = read_layer(file, providers)
        risky = {} if config_file else needing_trust(layer, build(Config, data))
        if risky and not trust_store().allows(file, recorded(layer)):
            warnings.append(_untrusted(file, risky))
            whole = False
            layer = {key: value for key, value in layer.items() if key not in risky}
        if "workspace" in layer and not config_file:
            anchor = file.parent
        data = _over(data, layer)
        files.append(file)
    config = build(Config, _over(data, flags))
    workspace = start if "workspace" in flags else _folder(anchor, config.workspace)
    config.autonomous = config.permissions == "auto"
    loaded = Loaded(config, workspace, files, warnings, whole)
    if config.other_agents_files:
        _add_shared(loaded)
    warnings += read_hooks(config.hooks)[1]
    return loaded


def own_layer(providers: Names) -> Json:
    return read_layer(user_file(), providers) if os.path.lexists(user_file()) else {}


def read_layer(file: Path, providers: Names) -> Json:
    written = {key: value for key, value in read_document(file).items() if key != "$schema"}
    written |= {key: as_listed(value) for key, value in written.items() if folded(key) == "mcpservers"}
    return _layer(written, str(file), providers)


def workspace_file(directory: Path, providers: Names) -> Path | None:
    """The nearest one, up to the repository's root."""
    root = find_layout(directory).root
    for folder in (directory, *directory.parents):
        if os.path.lexists(folder / "neo_config.json"):
            return folder / "neo_config.json"
        if folder != home() and _plainly_neos(folder / "config.json", providers):
            return folder / "config.json"
        if folder == root:
            break
    return None


def file_in_force(directory: Path, providers: Names) -> Path | None:
    """The workspace's file, if none of it is left out, so that naming it with --config-file allows nothing more."""
    try:
        return workspace_file(directory, providers) if load(directory, providers).whole else None
    except Refused:  # Neo says why when it starts
        return None


def save_user_config(changes: Json, providers: Names) -> Path:
    """Set keys in the user's file, keeping the others; None removes one. Comments survive only in the `.bak` copy."""
    file = user_file().resolve()
    data = {key: value for key, value in _over(own_layer(providers), changes).items() if value is not None}
    text = json.dumps(_layer(data, "The new config", providers), indent=2, ensure_ascii=False) + "\n"
    with writing(file):
        if file.exists():
            write_private(file.with_name(file.name + ".bak"), file.read_bytes())
        return write_private(file, text)


def is_trusted(file: Path, parts: Json) -> bool:
    """A linked worktree's copy of a trusted file is trusted too, as long as it says the same."""
    if trust_store().allows(file, parts):
        return True
    layout = find_layout(file.parent)
    checkout = main_checkout(layout) if file.is_relative_to(layout.root) else None
    return bool(checkout and trust_store().allows(checkout / file.relative_to(layout.root), parts))


def _add_shared(loaded: Loaded) -> None:
    """A server of Neo's own config wins over one of the same name, and a nearer file's over a farther one's."""
    config, servers = loaded.config, []
    for shared in shared_files(loaded.workspace, find_layout(loaded.workspace).root, loaded.warnings):
        if shared.own or is_trusted(shared.file, shared.layer):
            servers += shared.layer.get("mcp_servers", [])
            config.hooks = joined(config.hooks, shared.layer.get("hooks", {}))
        else:
            loaded.warnings.append(_untrusted(shared.file, shared.layer))
    if servers:
        servers += config.mcp_servers.servers
        config.mcp_servers.servers = list({name_of(entry): entry for entry in servers}.values())


def _untrusted(file: Path, keys: Collection[str]) -> str:
    return f"{file} is not trusted, so Neo left out: {', '.join(keys)}. Review it with `neo trust`."


def _layer(document: Json, source: str, providers: Names) -> Json:
    layer = checked(Config, document, source)
    if layer.get("provider") is not None:
        layer["provider"] = layer["provider"].strip().lower()
        if layer["provider"] not in providers:
            raise Refused(f"{source}: {unknown('provider', layer['provider'], providers)}")
    if layer.get("base_url") and not layer["base_url"].startswith(("http://", "https://")):
        raise Refused(f"{source}: base_url must start with http:// or https://.")
    if layer.get("autonomous") and "permissions" not in layer:
        layer["permissions"] = "auto"
    return layer


def _over(under: Json, over: Json) -> Json:
    if under.get("provider") and over.get("provider") not in (None, under["provider"]):
        under = {key: value for key, value in under.items() if key not in PROVIDER_BOUND}
    if over.get("autonomous") is False and under.get("permissions") == "auto":
        under = {**under, "permissions": "ask"}
    if under.get("hooks") and over.get("hooks"):
        over = {**over, "hooks": joined(under["hooks"], over["hooks"])}
    return merge(under, over)


def _folder(base: Path, name: str) -> Path:
    folder = (base / os.path.expanduser(name)).resolve()
    if not folder.is_dir():
        raise Refused(f"The workspace {folder} is not a folder. Create it, or name another with --workspace.")
    return folder


def _plainly_neos(file: Path, providers: Names) -> bool:
    """Many programs own a config.json. Neo's has mostly Neo's keys, and one that others would not have."""
    if not file.is_file():
        return False
    try:
        document = read_document(file)
    except Refused:
        return False
    names = {folded(one.name): one.name for one in fields(Config)}
    known = {name: value for key, value in document.items() if (name := names.get(folded(key)))}
    size = len(document.keys() - {"$schema"})
    routes = isinstance(gateway := known.get("gateway"), dict) and {"bindings", "default_agent"} & gateway.keys()
    if routes or any(key.startswith(_TELLTALE) for key in known):
        return len(known) * 2 > size
    return str(known.get("provider")).strip().lower() in providers and len(known) == size
