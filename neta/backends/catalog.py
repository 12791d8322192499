"""The backends of one directory: the built-in ones, and those that its settings add."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from neta.acp.client import Choice
from neta.backends.backend import Backend
from neta.backends.claude import Claude
from neta.backends.codex import Codex
from neta.backends.neo import NeoBackend
from neta.backends.opencode import OpenCode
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
from neta.team.staffing import Pool

BUILT_IN: dict[str, type[Backend]] = {"claude": Claude, "codex": Codex, "opencode": OpenCode, "neo": NeoBackend}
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
    return BUILT_IN.get(name, Backend)(name, settings, directory)


class Backends:
    def __init__(self, settings: Settings, directory: Path) -> None:
        self._settings = settings
        self.all = {
            name: backend_named(name, settings.backends.get(name, BackendSettings()), directory)
            for name in (*BUILT_IN, *settings.backends)
        }

    def enabled(self) -> list[Backend]:
        return [backend for backend in self.all.values() if not backend.settings.disabled]

    def named(self, word: str) -> Backend:
        backend = next((backend for name, backend in self.all.items() if name.lower() == word.strip().lower()), None)
        if backend is None:
            raise Refused(unknown("backend", word, (backend.name for backend in self.enabled())))
        if backend.settings.disabled:
            raise Refused(f"The backend {backend.name} is disabled in the settings. Choose another, or enable it.")
        return backend

    def memory_mb(self, name: str) -> int:
        return self.all.get(name, Backend).profile.memory_mb

    def pool(self, place: str | None = None) -> Pool:
        tiers, entry = self._settings.tiers.items(), self._settings.places.get(place or "")
        there = entry.backends if entry else []
        return Pool(
            [each.name for each in self.enabled() if (each.name in there if there else not each.missing())],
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
        return f"No agent CLI is installed and enabled. {cure}"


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
            LoadedSettings(settings, None, {}, True) if settings else load_settings(directory, layout.root, BUILT_IN)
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
        usable = [backend for backend in self.backends.enabled() if not backend.missing()]
        return {backend.name: backend.project_files(self.directory) for backend in usable}

    def allowed_parts(self) -> set[str]:
        """Of the agents' own files in this project, by `neta trust` or in a vendor's own program."""
        found = self.agent_files().values()
        approved = (part.digest for files in found for part in files.parts if part not in files.withheld)
        return {*allowed_in(self.layout.root), *approved}

    def warnings(self) -> list[str]:
        left_out = [(name, files.left_out) for name, files in self.agent_files().items()]
        lines = [self.loaded.warning, *(f"Left out for {name} workers, {what}." for name, what in left_out if what)]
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
