"""What `neta doctor` finds: whether a session could start here, and the cure if it could not."""

import os
import platform
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from neta import __version__
from neta.backends.backend import Backend
from neta.backends.catalog import Project, how_to_name
from neta.backends.findings import Finding, agent_title, check_sandbox, check_storage, version_of
from neta.base.errors import Refused
from neta.confine.sandbox import Sandbox, detect
from neta.confine.territory import Territory
from neta.panes.choice import check_installed, surrounding, to_start
from neta.repo.layout import find_layout


def examine(directory: Path) -> list[Finding]:
    sandbox = detect()
    about = Finding("neta", "ok", f"{__version__}, on Python {platform.python_version()}")
    findings = [about, check_storage(), _git(directory), check_sandbox(sandbox)]
    try:
        project = Project.at(directory)
    except Refused as refusal:
        return [*findings, Finding("settings", "fault", f"{refusal} The backends were not checked.")]
    chosen = [backend for backend in project.backends.all.values() if not project.backends.unnamed(backend)]
    with ThreadPoolExecutor() as pool:
        backends = list(pool.map(lambda each: _backend(project, each, sandbox), chosen))
    return [
        *findings,
        _settings(project),
        _writers(project, sandbox),
        _multiplexer(project),
        *backends,
        *_unnamed(project),
        *_leader(project),
    ]


def _git(directory: Path) -> Finding:
    needs_it = "diff, undo and isolated writers need"
    if not (git := shutil.which("git")):
        return Finding("git", "warning", f"git is not installed, and {needs_it} it. Install it.")
    if find_layout(directory).git_dir is None:
        return Finding("git", "warning", f"This is not a repository, and {needs_it} one. Run `git init`.")
    return Finding("git", "ok", f"git{version_of(git)}")


def _settings(project: Project) -> Finding:
    if project.loaded.warning:
        return Finding("settings", "warning", project.loaded.warning)
    return Finding("settings", "ok", f"valid, with {file}" if (file := project.loaded.project_file) else "valid")


def _writers(project: Project, sandbox: Sandbox) -> Finding:
    writers, root = project.settings.writers, project.layout.root
    if writers.confine is False:
        return Finding("writers", "note", "Not confined: writers.confine is off.")
    if not sandbox.enforced:
        return Finding("writers", "warning", "Not confined, since no sandbox works. They can change all that you can.")
    territory = Territory(env=os.environ, root=root)
    hidden = dict(zip(writers.hidden, territory.paths(writers.hidden), strict=True))
    if absent := [entry for entry, path in hidden.items() if not os.path.exists(path)]:
        cure = "Correct it: an entry is one path, and no pattern."
        return Finding("writers", "warning", f"writers.hidden names {absent[0]}, which does not exist. {cure}")
    inside = [entry for entry, path in hidden.items() if path.is_relative_to(root)]
    if inside and sandbox.kind == "landlock":
        fault = f"To hide {inside[0]}, Landlock also keeps writers from reading new files in the folders above it."
        return Finding("writers", "warning", f"{fault} Install bubblewrap, or move that out of the project.")
    parts = [f"confined by {sandbox.kind}" + ("" if writers.confine else ", except under `neta mcp` and `neta run`")]
    parts += [f"may also write {', '.join(writers.writable)}"] if writers.writable else []
    parts += [f"may not read {', '.join(writers.hidden)}"] if writers.hidden else []
    return Finding("writers", "ok", "; ".join(parts))


def _multiplexer(project: Project) -> Finding:
    mode = project.settings.mux.mode
    try:
        check_installed(mode)
    except Refused as refusal:
        return Finding("tabs", "fault", str(refusal))
    if mode == "none" or not project.settings.mux.panes:
        return Finding("tabs", "note", "turned off in the settings (mux)")
    if mux := surrounding(mode):
        return Finding("tabs", "ok", f"in this {mux.name} session")
    if host := to_start(mode):
        version = version_of(host.name, "-V")
        return Finding("tabs", "ok", f"in a new session of {host.name}{version}")
    return Finding("tabs", "note", "Workers run without tabs. For them, use a terminal with Zellij or tmux installed.")


def _backend(project: Project, backend: Backend, sandbox: Sandbox) -> Finding:
    name, settings = backend.name, project.settings
    uses = [f"tiers.{tier}" for tier, entry in settings.tiers.items() if entry.backend == name and not entry.place]
    uses += ["leader.backend"] if settings.leader.backend == name else []
    named = f" The settings name it in {', '.join(uses)}." if uses else ""
    if backend.settings.disabled:
        return Finding(name, "fault" if uses else "note", f"Disabled in the settings.{named}")
    if reason := backend.missing():
        return Finding(name, "fault" if uses or backend.settings.command else "note", f"{named} {reason}".strip())
    if reason := backend.unusable():
        return Finding(name, "fault", reason)
    what, logged_in = agent_title(backend), backend.logged_in()
    if logged_in is False:
        return Finding(name, "fault", f"{what} is not logged in. Run: {backend.profile.login}")
    login = "logged in" if logged_in else _unchecked(backend)
    return Finding(name, "ok", f"{what}; {login}; read-only by {backend.confinement(sandbox)}")


def _unchecked(backend: Backend) -> str:
    profile = backend.profile
    return "login not checked" + (
        f" (to log in, run: {profile.login})" if profile.login and not profile.needs_set_up else ""
    )


def _unnamed(project: Project) -> Iterator[Finding]:
    """The agents that wait to be named. None is run, and those that are absent share a line."""
    waiting = [backend for backend in project.backends.all.values() if project.backends.unnamed(backend)]
    for backend in (backend for backend in waiting if not backend.missing()):
        unused = f"{backend.profile.title} is installed, and unused until you name it ({how_to_name(backend.name)})"
        yield Finding(backend.name, "note", f"{unused}; {_unchecked(backend)}")
    if absent := [backend.name for backend in waiting if backend.missing()]:
        yield Finding("others", "note", f"Also built in, but not installed: {', '.join(absent)}.")


def _leader(project: Project) -> Iterator[Finding]:
    enabled = project.backends.enabled()
    if any(backend.can_lead() for backend in enabled):
        return
    if project.backends.installed():
        yield Finding("leader", "warning", "No CLI that can lead is installed. Install one, or use `neta run`.")
    else:
        yield Finding("leader", "fault", project.backends.nothing_installed())
