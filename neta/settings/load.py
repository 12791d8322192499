"""Reads the user's settings, and the project's on top of them as far as they are trusted."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from neta.base.errors import Refused
from neta.base.files import read_text
from neta.base.home import neta_home
from neta.base.text import one_line, unknown
from neta.settings.documents import merge, read_document
from neta.settings.folders import file_in, project_folders
from neta.settings.model import HERE, Settings, fault_in_place
from neta.settings.risks import Document, split_by_risk
from neta.settings.trust import Trust
from neta.settings.validation import validate


@dataclass(frozen=True)
class LoadedSettings:
    settings: Settings
    project_file: Path | None
    risky: Document  # the project's parts that need trust
    trusted: bool
    remarks: tuple[str, ...] = ()  # what is allowed, but could surprise

    @property
    def warning(self) -> str | None:
        keys = one_line(", ".join(self.risky), 300)
        left_out = f"Left out of {self.project_file} until you allow it with `neta trust`: {keys}."
        return " ".join([*([] if self.trusted else [left_out]), *self.remarks]) or None

    def trust(self) -> None:
        if self.project_file:
            _trust().allow(self.project_file, self.risky)


def load_settings(directory: Path, root: Path, usual: Collection[str], on_request: Collection[str]) -> LoadedSettings:
    """The backends in `usual` and `on_request` need no command. The latter are used only once they are named."""
    built_in = [*usual, *on_request]
    user_file = file_in(neta_home(), "settings.json")
    found = (file_in(folder / ".neta", "settings.json") for folder in project_folders(directory, root))
    project_file = next((file for file in found if file and file.parent.resolve() != neta_home().resolve()), None)

    user = _read(user_file)
    project = _read(project_file)
    names = {name.lower(): name for name in (*project.get("backends", {}), *user.get("backends", {}), *built_in)}
    for document in (project, user):  # an agent of the user's own keeps its spelling
        entries = document.get("backends", {}).items()
        names |= {name.lower(): name for name, entry in entries if entry.get("command") and name.lower() in on_request}
    for file, document in ((user_file, user), (project_file, project)):
        _spell_backends(document, names, file)

    safe, risky = split_by_risk(project, Settings.model_validate(user), usual, on_request)
    trusted = not risky or (project_file is not None and _trust().allows(project_file, risky))
    whole = merge(user, project)
    for name, entry in whole.get("backends", {}).items():
        # A misspelt built-in name must not pass: the vendor that it meant to turn off would stay on.
        if name not in built_in and not entry.get("command"):
            file = project_file if name in project.get("backends", {}) else user_file
            raise Refused(f"{file}: backends: {unknown('backend', name, built_in)} Any other needs a 'command'.")
    _check_places(Settings.model_validate(whole), project, project_file, user_file)
    settings = Settings.model_validate(whole if trusted else merge(user, safe))
    remarks = [f"{file} is empty, so the defaults apply." for file in (user_file, project_file) if _is_blank(file)]
    for tier, own in Settings.model_validate(user).tiers.items():
        now = settings.tiers[tier]
        if own.backend and (others := {now.backend or "any backend", *now.fallback} - {own.backend, *own.fallback}):
            remarks.append(
                f"{project_file} sends {tier} work to {', '.join(sorted(others))}; you pin it to {own.backend}."
            )
    return LoadedSettings(settings, project_file, risky, trusted, tuple(remarks))


def _check_places(settings: Settings, project: Document, project_file: Path | None, user_file: Path | None) -> None:
    for name, place in settings.places.items():
        file = project_file if name in project.get("places", {}) else user_file
        taken = name.lower() == HERE or [other.lower() for other in settings.places].count(name.lower()) > 1
        if fault := "that name is taken; choose another" if taken else fault_in_place(place):
            raise Refused(f"{file}: places.{name}: {fault}.")
    for tier, entry in settings.tiers.items():
        try:
            place_named(settings, entry.place or "")
        except Refused as refusal:
            file = project_file if "place" in project.get("tiers", {}).get(tier, {}) else user_file
            raise Refused(f"{file}: tiers.{tier}.place: {refusal}") from refusal


def place_named(settings: Settings, word: str) -> str | None:
    """As the settings spell it. None is this machine."""
    names: dict[str, str | None] = {name.lower(): name for name in settings.places} | {HERE: None, "": None}
    if word.strip().lower() not in names:
        raise Refused(
            f"{unknown('place', word, [HERE, *settings.places])} The user adds one to `places` in the settings."
        )
    return names[word.strip().lower()]


def _is_blank(file: Path | None) -> bool:
    """As a failed save leaves one."""
    return file is not None and not read_text(file).strip()


def _trust() -> Trust:
    return Trust(neta_home() / "trust")


def _read(file: Path | None) -> Document:
    """The keys that a file sets, in their usual spelling."""
    if file is None:
        return {}
    return validate(Settings, read_document(file), str(file)).model_dump(by_alias=True, exclude_unset=True)


def _spell_backends(document: Document, names: dict[str, str], file: Path | None) -> None:
    def spelt(word: str, where: str) -> str:
        if word.strip().lower() not in names:
            raise Refused(f"{file}: {where}: {unknown('backend', word, sorted(names.values()))}")
        return names[word.strip().lower()]

    if backends := document.get("backends"):
        document["backends"] = {spelt(name, "backends"): entry for name, entry in backends.items()}
        if len(document["backends"]) < len(backends):
            raise Refused(f"{file}: two backends' names differ only in letter case. Merge them.")
    for name, place in document.get("places", {}).items():
        if "backends" in place:
            place["backends"] = [spelt(word, f"places.{name}.backends") for word in place["backends"]]
    holders = {f"tiers.{tier}": entry for tier, entry in document.get("tiers", {}).items()}
    for where, entry in {**holders, "leader": document.get("leader", {})}.items():
        if entry.get("backend") is not None:
            entry["backend"] = spelt(entry["backend"], f"{where}.backend")
        if "fallback" in entry:
            entry["fallback"] = [spelt(name, f"{where}.fallback") for name in entry["fallback"]]
