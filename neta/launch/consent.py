"""Shows what a project's settings would run or send, and asks whether to allow it."""

import json

from neta.backends.catalog import Project
from neta.base.text import one_line, plain
from neta.launch.selectors import confirm
from neta.settings.load import LoadedSettings


class Consent:
    """All that `neta trust` covers: neta's own settings, and what workers' agents would run of the project's files."""

    def __init__(self, project: Project) -> None:
        self._loaded = project.loaded
        self._agents = {name: files for name, files in project.agent_files().items() if files.parts}

    @property
    def description(self) -> str:
        lines = [describe_risks(self._loaded)] if self._loaded.risky else []
        for name, files in self._agents.items():
            lines.append(f"{name} workers would run, or be changed by:")
            lines += [f"  {one_line(part.name, 500)}: {json.dumps(part.value, default=str)}" for part in files.parts]
        return "\n".join(lines)

    @property
    def given(self) -> bool:
        return self._loaded.trusted and all(files.allowed_here for files in self._agents.values())

    def give(self) -> None:
        self._loaded.trust()
        for files in self._agents.values():
            files.allow()


def describe_risks(loaded: LoadedSettings) -> str:
    # As JSON with ASCII escapes, so that nothing in a value can hide from the person who reads it.
    lines = [f"  {key}: {json.dumps(value)}" for key, value in loaded.risky.items()]
    return plain("\n".join([f"{loaded.project_file} would run commands, set variables or widen access:", *lines]))


def ask_for_trust(loaded: LoadedSettings) -> bool:
    print(describe_risks(loaded))
    if allowed := confirm("Allow these?", default=False):
        loaded.trust()
    return allowed
