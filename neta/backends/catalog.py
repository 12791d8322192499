"""The backends of one directory: the built-in ones, and those that its settings add."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from neta.acp.client import Choice
from neta.backends.backend import Backend
from neta.backends.claude import Claude
from neta.backends.codex import Codex
from neta.backends.kimi import Kimi
from neta.backends.more_agents import Cline, Copilot, Gemini, Goose, Qwen
from neta.backends.neo import NeoBackend
from neta.backends.opencode import OpenCode
from neta.backends.pi import Pi
from neta.backends.project_files import ALLOWED_PARTS, ProjectFiles, allowed_in
from neta.base.errors import Refused
from neta.base.text import unknown
from neta.base.tokens import WITHHELD
from neta.confine.bounds import BOUNDS_VARIABLE
from neta.confine.keeper import HUB_MARK, MARK
from neta.repo.layout import Layout, find_layout
from neta.settings.load import LoadedSettings, load_settings
from neta.settings.model import BackendSettings, Settings
from neta.settings.prompts import Prompts
from neta.settings.risks import backends_named
from neta.team.staffing import Pool

_USUAL: dict[str, type[Backend]] = {"claude": Claude, "codex": Codex, "opencode": OpenCode, "neo": NeoBackend}
# Being installed is not enough for these: the user must name one before it is sent any work.
ON_REQUEST: dict[str, type[Backend]] = {
    "gemini": Gemini,
    "copilot": Copilot,
    "qwen": Qwen,
    "kimi": Kimi,
    "goose": Goose,
    "cline": Cline,
    "pi": Pi,
}
BUILT_IN = _USUAL | ON_REQUEST
_OWN_VARIABLES = (
    "NETA_SOCKET",
    "NETA_SESSION",
    "NETA_SCRATCH",
    "NETA_WORKER_ID",
    "NETA_WORKER_TOKEN",
    "NETA_CHECKOUT",
    "NETA_COPIES",
)


def backend_named(name: str, settings: BackendSettings, directory: Path) -> Backend:
    # With a command, such a name is the user's own agent, as it was before the name was built in.
    own = settings.command and name in ON_REQUEST
    return (Backend if own else BUILT_IN.get(name, Backend))(name, settings, directory)


class Backends:
    def __init__(self, settings: Settings, directory: Path) -> None:
        self._settings = settings
        self._chosen = {*_USUAL, *backends_named(settings)}
        taken = {name.lower() for name in settings.backends}
        self.all = {
            name: backend_named(name, settings.backends.get(name, BackendSettings()), directory)
            for name in (*_USUAL, *settings.backends, *(name for name in ON_REQUEST if name not in taken))
        }

    def enabled(self) -> list[Backend]:
        """Those that may be given work without being asked for."""
        return [backend for backend in self._allowed() if not self.unnamed(backend)]

    def installed(self) -> list[Backend]:
        """Those that would start if they were asked for."""
        return [backend for backend in self._allowed() if not backend.missing()]

    def _allowed(self) -> list[Backend]:
        return [backend for backend in self.all.values() if not backend.settings.disabled]

    def unnamed(self, backend: Backend) -> bool:
        return backend.name not in self._chosen

    def choose(self, leader: str) -> None:
        """The user has named it as the session's leader, so it may work too."""
        self._chosen.add(leader)

    def named(self, word: str) -> Backend:
        backend = next((backend for name, backend in self.all.items() if name.lower() == word.strip().lower()), None)
        if backend is None:
            raise Refused(unknown("backend", word, (backend.name for backend in self._allowed())))
        if backend.settings.disabled:
            raise Refused(f"The backend {backend.name} is disabled in the settings. Choose another, or enable it.")
        return backend

    def memory_mb(self, name: str) -> int:
        return self.all.get(name, Backend).profile.memory_mb

    def pool(self, place: str | None = None) -> Pool:
        tiers, entry = self._settings.tiers.items(), self._settings.places.get(place or "")
        there = entry.backends if entry else []
        names = [each.name for each in self._allowed() if each.name in there]
        return Pool(
            names if there else [each.name for each in self.enabled() if not each.missing()],
            {tier: [entry.backend, *entry.fallback] for tier, entry in tiers if entry.backend},
        )

    def model_for(self, backend: Backend, tier: str) -> str | None:
        """A tier's own model is meant for its own backend, and not for a fallback."""
        entry = self._settings.tiers.get(tier)
        model = (entry.model if entry and entry.backend in (None, backend.name) else None) or backend.model_for(tier)
        if model and not backend.offers(Choice(model)):
            raise Refused(f"neta does not select {model} on {backend.name}. Choose one from `neta models`.")
        return model

    def nothing_installed(self) -> str:
        profiles = [backend.profile for backend in self.enabled()]
        cures = [f"`{each.install or each.login}`" for each in profiles if each.install or each.needs_set_up]
        cure = f"Run one of: {', '.join(cures)}." if cures else "Enable one in the settings."
        if names := [backend.name for backend in self.installed() if self.unnamed(backend)]:
            cure += f" Or name one that is installed ({', '.join(names)}): {how_to_name(names[0])}."
        return f"No agent CLI is installed and enabled. {cure}"


def how_to_name(name: str) -> str:
    return f"`neta run --leader {name}`, or a tier's backend in the settings"


@dataclass(frozen=True)
class Project:
    """A directory, with all that is configured for it."""

    directory: Path
    layout: Layout
    loaded: LoadedSettings
    backends: Backends
    prompts: Prompts

    @classmethod
    def at(cls, directory: Path, settings: Settings | None = None) -> "Project":
        """With `settings`, no settings file is read."""
        layout = find_layout(directory)
        loaded = (
            LoadedSettings(settings, None, {}, True)
            if settings
            else load_settings(directory, layout.root, _USUAL, ON_REQUEST)
        )
        return cls(directory, layout, loaded, Backends(loaded.settings, directory), Prompts(directory, layout.root))

    @property
    def settings(self) -> Settings:
        return self.loaded.settings

    def holding(self, holds: bool) -> "Project":
        """As under `writers.land: hold`, for a session that was started so."""
        writers = self.settings.writers.model_copy(update={"land": "hold"})
        settings = self.settings.model_copy(update={"writers": writers})
        return replace(self, loaded=replace(self.loaded, settings=settings)) if holds else self

    def agent_files(self) -> dict[str, ProjectFiles]:
        return {backend.name: backend.project_files(self.directory) for backend in self.backends.installed()}

    def allowed_parts(self) -> set[str]:
        """Of the agents' own files in this project, by `neta trust` or in a vendor's own program."""
        found = self.agent_files().values()
        approved = (part.digest for files in found for part in files.parts if part not in files.withheld)
        return {*allowed_in(self.layout.root), *approved}

    def warnings(self) -> list[str]:
        lines = [self.loaded.warning]
        for backend in self.backends.enabled():
            if not backend.missing() and (files := backend.project_files(self.directory)).left_out:
                lines.append(f"{files.consequence.format(name=backend.name)} {files.left_out}.")
        return [line for line in lines if line]


def clean_environment() -> dict[str, str]:
    """The user's environment, less what an agent or another session above us has put there."""
    foreign = {
        *_OWN_VARIABLES,
        *WITHHELD,
        MARK,
        HUB_MARK,
        BOUNDS_VARIABLE,
        ALLOWED_PARTS,
        *(name for backend in BUILT_IN.values() for name in backend.profile.session_variables),
    }
    return {name: value for name, value in os.environ.items() if name not in foreign}
