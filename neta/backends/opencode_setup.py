"""The configuration and the plugin that one OpenCode process starts with."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from neta.acp.peer import Json
from neta.backends import programs
from neta.backends.specs import SERVER, AgentPlace
from neta.base.files import TEXT_LIMIT, write_private
from neta.base.home import own_command
from neta.settings.documents import merge

AGENT = "neta"
CONTENT = "OPENCODE_CONFIG_CONTENT"
PLUGIN = Path(__file__).with_name("opencode_plugin.mjs")

_OPENING = re.compile(r"\ufeff?\s*\{")


@dataclass(kw_only=True)
class OpenCodeSetup:
    writes: bool = False
    free: bool = False  # a writer with no bounds
    confined_whole: bool = False  # then its shell is confined already, and sandboxes do not always nest
    rules: Json  # permissions that hold for every agent, over the user's own
    defaults: Json = field(default_factory=dict)  # permissions of our agent that the user's may override
    config: Json = field(default_factory=dict)
    project: Json = field(default_factory=dict)  # what is kept of a project's config that OpenCode is not to read
    orders: Json = field(default_factory=dict)  # for the plugin
    checks: list[list[str]] = field(default_factory=list)  # commands that may refuse a shell command
    env: dict[str, str] = field(default_factory=dict)


def plugin_folder(place: AgentPlace) -> Path:
    return place.folder / "opencode"


def install(place: AgentPlace, setup: OpenCodeSetup, env: Mapping[str, str]) -> dict[str, str]:
    """Writes the files, and returns the variables that make OpenCode use them. `env` is the user's."""
    folder = plugin_folder(place)
    (folder / "loaded").unlink(missing_ok=True)
    shell = None if setup.free or setup.confined_whole else _confined_shell(place)
    # An agent of our own, since a project's rules for a built-in one would outrank those at the top level.
    rules = {"task": "deny", **({} if setup.writes else {"edit": "deny"}), **setup.rules}
    agent = {"mode": "primary", "description": "Under neta's rules", "permission": {**setup.defaults, **rules}}
    server = {"type": "local", "command": place.relay, "enabled": True, "timeout": programs.DAY_SECONDS * 1000}
    config = {
        "plugin": [write_private(folder / "plugin.mjs", PLUGIN.read_bytes()).as_uri()],
        "default_agent": AGENT,
        "agent": {AGENT: agent, "build": {"disable": True}, "plan": {"disable": True}},
        "mcp": {SERVER: server} if place.relay else {},
        "snapshot": False,  # its /undo would take back the work of others
        "experimental": {"continue_loop_on_deny": True},
        **({"shell": shell} if shell else {}),
    }
    # With any plugin, start-up waits for an npm install, whose retries take 70 s when there is no network.
    content = _laid_over(env, setup.project, merge(config, setup.config))
    own = {CONTENT: content, "npm_config_fetch_retries": "0", **setup.env}
    orders = {
        "agent": AGENT,
        "rules": rules,
        "shell": shell,
        "writes": setup.writes,
        "hook": own_command("hook"),
        "checks": [*([] if setup.writes else [own_command("guard")]), *setup.checks],
        "openings": dict(_openings(place.directory, env)),
        "variables": list(own),
        **setup.orders,
    }
    write_private(folder / "orders.json", json.dumps(orders))
    return own | {f"NETA_USER_{name}": env[name] for name in own if name in env}


def _confined_shell(place: AgentPlace) -> str:
    """Named as the real shell is, which is how OpenCode knows its kind. What the person runs with `!` stays free."""
    shell = programs.usual_shell(place.env)
    script = f'[ "$1" != -l ] || exec {shlex.quote(shell)} "$@"\n{programs.exec_line(place.confined([shell]))}'
    return programs.write_script(plugin_folder(place) / Path(shell).name, script)


def _laid_over(env: Mapping[str, str], project: Json, ours: Json) -> str:
    expanded = re.sub(r"\{env:([^}]+)\}", lambda found: env.get(found[1], ""), env.get(CONTENT, ""))
    theirs = _joined(project, programs.json_variable({CONTENT: expanded}, CONTENT))
    # OpenCode expands {env:X} and {file:X} anywhere in the text. In our paths, the brace is written as an escape.
    ours = json.loads(re.sub(r"\{(?=env:|file:)", r"\\u0000", json.dumps(ours)))
    return json.dumps(_joined(theirs, ours)).replace("\\u0000", "\\u007b")


def _joined(under: Json, over: Json) -> Json:
    lists = [key for key in over if isinstance(under.get(key), list) and isinstance(over[key], list)]
    return merge(under, over) | {key: [*under[key], *over[key]] for key in lists}


def _openings(directory: Path, env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """How each config file begins that OpenCode will rewrite for lack of a $schema, so that the plugin can undo it."""
    home = Path(env.get("HOME") or Path.home())
    user = Path(env.get("XDG_CONFIG_HOME") or home / ".config", "opencode")
    folders = [folder / inner for folder in (directory, *directory.parents, home) for inner in ("", ".opencode")]
    folders += [user, directory / env.get("OPENCODE_CONFIG_DIR", "")]
    files = [folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc")]
    for file in (*files, user / "config.json", directory / env.get("OPENCODE_CONFIG", "")):
        with suppress(OSError):
            if os.path.isfile(file) and file.stat().st_size <= TEXT_LIMIT:
                text = file.read_bytes().decode(errors="replace")
                if (opening := _OPENING.match(text)) and not re.search(r'^(?:(?!//).)*"\$schema"', text, re.MULTILINE):
                    yield str(file), opening[0]
