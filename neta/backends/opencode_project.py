"""What OpenCode takes from a project. It has no approval of its own, so only `neta trust` lets that run."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from neta.acp.peer import Json, as_object
from neta.backends.opencode_setup import OpenCodeSetup
from neta.backends.project_files import Part, ProjectFiles, read_json, strings
from neta.base.errors import Refused
from neta.base.text import one_line
from neta.settings.documents import merge

_KEPT = ("permission", "tools", "agent", "model", "small_model", "compaction", "watcher")
_HARMLESS = (*_KEPT, "$schema", "instructions", "default_agent", "command", "theme", "keybinds", "tui", "autoupdate")
_CODE_FOLDERS = ("plugin", "plugins", "tool", "tools")
_OWN_PACKAGE = "@opencode-ai/plugin"  # OpenCode adds it to every .opencode folder
_REGISTRY_PACKAGE = re.compile(r"((?:@[\w.-]+/)?\w[\w.-]*)(?:@[\w.^~*+-]+)?")


class OpenCodeProject(ProjectFiles):
    def find(self) -> Iterator[Part]:
        for file in self._config_files():
            yield from self.keys_of(file, read_json(file), _HARMLESS)
        yield from map(self.whole, self._code_files())
        for file in (folder / ".opencode/package.json" for folder in self.folders):
            needs = as_object((read_json(file) or {}).get("dependencies"))
            if packages := {name: version for name, version in needs.items() if name != _OWN_PACKAGE}:
                yield self.part(file, "dependencies", packages)

    def restrict(self, setup: OpenCodeSetup) -> None:
        if not self.withheld:
            return
        setup.env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        instructions = self._usual_instructions()
        modules = [_exactly(file) for file in self._code_files()]
        for file in self._config_files():
            if (config := read_json(file)) is None:
                raise Refused(f"{file} cannot be read, so its plugins cannot be left out. Correct it.")
            kept = {key: value for key, value in config.items() if key in _KEPT}
            setup.project = merge(setup.project, _rooted(kept, file.parent))
            instructions += [found for each in strings(config.get("instructions")) for found in self._matching(each)]
            modules += _plugin_modules(config, file)
        skills = [folder / ".opencode" / name for folder in self.folders for name in ("skill", "skills")]
        setup.project["instructions"] = list(map(str, instructions))
        if paths := [str(folder) for folder in skills if folder.is_dir()]:
            setup.project["skills"] = {"paths": paths}
        setup.orders["blank"] = "|".join(modules)

    def _config_files(self) -> list[Path]:
        folders = [*self.folders, *(folder / ".opencode" for folder in self.folders)]
        files = (folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc"))
        return [file for file in files if os.path.lexists(file)]

    def _code_files(self) -> list[Path]:
        folders = [folder / ".opencode" / name for folder in self.folders for name in _CODE_FOLDERS]
        return [file for folder in folders for file in sorted(folder.glob("*.[jt]s"))]

    def _usual_instructions(self) -> list[Path]:
        found = ([f / name for f in self.folders if (f / name).is_file()] for name in ("AGENTS.md", "CLAUDE.md"))
        return next(filter(None, found), [])

    def _matching(self, pattern: str) -> list[Path]:
        """Only files of the project: an address, or a file elsewhere, waits for trust."""
        if not pattern.strip("./") or pattern.startswith(("/", "~")) or "://" in pattern:
            return []
        found = (file for folder in self.folders for file in sorted(folder.glob(re.sub(r"\*\*+(?!/)", "*", pattern))))
        return [file for file in found if file.is_file() and self.root in file.resolve().parents]


def _rooted(config: Json, folder: Path) -> Json:
    """`{file:NAME}` is relative to the file that it stands in."""
    prefix = json.dumps(f"{folder}/")[1:-1]
    return as_object(json.loads(re.sub(r"\{file:(?![/~])", lambda found: found[0] + prefix, json.dumps(config))))


def _plugin_modules(config: Json, file: Path) -> Iterator[str]:
    """A regular expression for the files of each plugin that a config lists."""
    for entry in (entry for key in ("plugin", "plugins") if isinstance(config.get(key), list) for entry in config[key]):
        name = str(entry[0] if isinstance(entry, list) and entry else as_object(entry).get("package", entry))
        if name.startswith(("./", "../", "/", "file:///")) and "{" not in name:
            path = file.parent / (unquote(name.removeprefix("file://")) if name.startswith("file:") else name)
            if path.is_file():
                yield _exactly(path)
                continue
        elif package := _REGISTRY_PACKAGE.fullmatch(name):
            yield f"/node_modules/{_escaped(package[1])}/"
            continue
        raise Refused(
            f"{file} lists the plugin '{one_line(name, 120)}', which OpenCode cannot be kept from running. "
            "Ask the user to allow it with `neta trust`, or use another backend."
        )


def _exactly(file: Path) -> str:
    return f"^{_escaped(str(file))}$|^{_escaped(str(file.resolve()))}$"


def _escaped(text: str) -> str:
    return re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text)
