"""The far side's part of `neta places`."""

import os
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from anyio.to_thread import run_sync

from neta import __version__
from neta.backends.catalog import backend_named
from neta.backends.findings import Finding, agent_title, check_sandbox, check_storage, version_of
from neta.base.errors import Refused
from neta.confine.sandbox import Sandbox, detect
from neta.places.far.folder import leftovers
from neta.places.link import Link, Method
from neta.settings.model import BackendSettings


@dataclass(frozen=True)
class Wanted:
    backends: dict[str, dict[str, Any]]  # the settings of each
    env: dict[str, str]  # as a worker gets it, since a key may be its login


@dataclass(frozen=True)
class AgentState:
    state: Literal["ready", "absent", "unusable", "logged out"]
    detail: str


@dataclass(frozen=True)
class Checkup:
    findings: list[Finding]
    agents: dict[str, AgentState]
    stranded: list[str]  # worktrees whose work has not all come home


CHECKUP: Method[Wanted, Checkup] = Method("checkup", Wanted, Checkup)


def offer_checkup(link: Link) -> None:
    link.offer(CHECKUP, lambda wanted: run_sync(_examine, wanted))


def _examine(wanted: Wanted) -> Checkup:
    os.environ.update(wanted.env)
    sandbox, git = detect(), shutil.which("git")
    findings = [
        Finding("neta", "ok", f"{__version__}, on Python {platform.python_version()}"),
        check_storage(),
        Finding("git", "ok", f"git{version_of(git)}") if git else Finding("git", "fault", "Install git there."),
        check_sandbox(sandbox),
    ]
    with ThreadPoolExecutor() as pool:
        agents = list(pool.map(partial(_agent, sandbox), wanted.backends, wanted.backends.values()))
    stranded = []
    try:
        stranded = [str(tree) for tree in leftovers()] if git else []
    except (Refused, OSError) as failure:
        findings.append(Finding("work", "fault", f"The worktrees there could not be read: {failure}"))
    return Checkup(findings, dict(zip(wanted.backends, agents, strict=True)), stranded)


def _agent(sandbox: Sandbox, name: str, settings: dict[str, Any]) -> AgentState:
    backend = backend_named(name, BackendSettings.model_validate(settings), Path.home())
    if reason := backend.missing():
        return AgentState("absent", reason)
    if reason := backend.unusable():
        return AgentState("unusable", reason)
    what, logged_in = agent_title(backend), backend.logged_in()
    if logged_in is False:
        return AgentState("logged out", f"{what} is not logged in.")
    login = "logged in" if logged_in else "login not checked"
    return AgentState("ready", f"{what}; {login}; read-only by {backend.confinement(sandbox)}")
