"""Starts the leader's own CLI on this terminal, and stays behind it until it ends."""

import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from neta.backends.backend import Backend
from neta.backends.catalog import Project, clean_environment
from neta.backends.specs import EXEC_TOOL, AgentCommand, AgentPlace, LeaderSpec
from neta.base.errors import Refused
from neta.base.files import private_folder, write_private
from neta.base.home import own_command
from neta.base.text import count, say
from neta.confine.ancestry import LEADER
from neta.confine.orphans import end_all
from neta.confine.sandbox import detect
from neta.hub.instructions import APPROVED_TOOLS, leader_instructions
from neta.launch import selectors
from neta.launch.consent import ask_for_trust
from neta.launch.owner import Owner
from neta.places.members import member_environment
from neta.quick.wire import call
from neta.store.records import About
from neta.store.registry import live_in
from neta.team.lifecycle import ACTIVE


@dataclass(frozen=True)
class LaunchOptions:
    directory: Path
    leader: str | None = None
    arguments: Sequence[str] = ()
    resume: About | None = None


def possible_leaders(project: Project, asked_for: str | None) -> list[Backend]:
    backends = project.backends
    name = asked_for or project.settings.leader.backend
    candidates = [backends.named(name)] if name else backends.enabled()
    if leaders := [backend for backend in candidates if backend.can_lead()]:
        return leaders
    for backend in (backend for backend in candidates if backend.profile.needs_set_up and selectors.interactive()):
        lacking = "" if name else "No agent CLI was found. "
        say(f"{lacking}{backend.profile.title}, which is built in, needs a model to lead.")
        if not backend.set_up():
            raise KeyboardInterrupt
        if backend.can_lead():
            return [backend]
    if name:
        raise Refused(candidates[0].missing() or _only_unattended(candidates[0]))
    if installed := [backend for backend in candidates if not backend.missing()]:
        raise Refused(_only_unattended(installed[0]))
    raise Refused(backends.nothing_installed())


def _only_unattended(backend: Backend) -> str:
    name = backend.name
    fault = (
        f"neta cannot lead with {name} in a terminal"
        if backend.profile.program
        else f"{name} has no interface of its own"
    )
    return f"{fault}. Use `neta run --leader {name} TASK` or `neta start`, or choose another with --leader."


def lead(
    options: LaunchOptions, mux: tuple[str, str | None] | None = None, opened: Callable[[str], None] = lambda _: None
) -> tuple[int, str]:
    """Returns the leader's exit code, and what to tell the person afterwards. `opened` is given the session's id."""
    project, resume = Project.at(options.directory), options.resume
    leaders = possible_leaders(project, options.leader)
    if not project.loaded.trusted and selectors.interactive() and ask_for_trust(project.loaded):
        project = Project.at(options.directory)
        leaders = possible_leaders(project, options.leader)
    with Owner(options.directory, resume.id if resume else None, mux) as owner:
        backend = selectors.choose_leader(leaders)
        tiers = resume.tiers if resume else selectors.choose_tiers()
        check_workers(project)
        command = backend.lead(_leader_spec(project, owner, options, tiers))

        def open_session() -> None:
            for warning in owner.await_hub():
                say(warning)
            call(owner.socket, "lead", {"leader": backend.name, "tiers": tiers, "conversation": command.conversation})
            owner.keep = True
            opened(owner.id)
            owner.restart_on_crash()

        # At a terminal the hub has loaded behind the selectors, and its warnings must come before the leader draws.
        if command.awaits_hub and not (resume or selectors.interactive()):
            code = _run_in_foreground(command, owner, meanwhile=open_session)
        else:
            open_session()
            code = _run_in_foreground(command, owner)
        if selectors.interactive():
            _offer_to_finish(owner)
    failure = f"{owner.failure}\n" if owner.failure else ""
    return code, failure + reopening(owner.id)


def reopening(session_id: str) -> str:
    return f"The session is closed. Reopen it with: neta resume {session_id}"


def check_workers(project: Project) -> None:
    faults = [backend.unusable() for backend in project.backends.enabled() if not backend.missing()]
    if faults and all(faults):
        raise Refused(str(faults[0]))
    for fault in filter(None, faults):
        say(fault)


def place_of(project: Project, owner: Owner) -> AgentPlace:
    folder, scratch = (private_folder(owner.folder / part / LEADER) for part in ("agents", "scratch"))
    return AgentPlace(
        directory=project.directory,
        protected=project.layout.protected,
        scratch=scratch,
        folder=folder,
        session_folder=owner.folder,
        sandbox=detect(),
        env=member_environment(clean_environment(), owner.folder, owner.socket, scratch),
        relay=own_command("relay", owner.socket),
    )


def _leader_spec(project: Project, owner: Owner, options: LaunchOptions, tiers: list[str]) -> LeaderSpec:
    place, settings, resume = place_of(project, owner), project.settings.leader, options.resume
    instructions = leader_instructions(project, owner.folder, tiers, woken=selectors.interactive())
    return LeaderSpec(
        **vars(place),
        instructions=write_private(place.folder / "instructions.md", instructions),
        tools=[*APPROVED_TOOLS, *([EXEC_TOOL] if settings.exec == "allow" else [])],
        conversation=resume.conversation if resume else None,
        prompted=bool(resume and resume.prompted),
        arguments=list(options.arguments),
        strict_mcp=settings.strict_mcp,
        interactive=selectors.interactive(),
    )


def _run_in_foreground(command: AgentCommand, owner: Owner, meanwhile: Callable[[], None] = lambda: None) -> int:
    # Ctrl-C is the leader's. A handler, unlike SIG_IGN, is not passed on to it.
    usual = {number: signal.signal(number, lambda *_: None) for number in (signal.SIGINT, signal.SIGQUIT)}
    try:
        leader = subprocess.Popen(command.argv, env={**command.env, "PWD": str(owner.directory)}, cwd=owner.directory)
        owner.name_leader(leader.pid)
        try:
            meanwhile()
        except BaseException:
            started = psutil.Process(leader.pid)
            end_all(lambda: [started])
            leader.wait()
            raise
        while os.WIFSTOPPED(status := os.waitpid(leader.pid, os.WUNTRACED)[1]):
            os.kill(os.getpid(), signal.SIGTSTP)  # it was suspended; the shell waits for us, not for it
            os.kill(leader.pid, signal.SIGCONT)
        leader.returncode = os.waitstatus_to_exitcode(status)
        return leader.returncode if leader.returncode >= 0 else 128 - leader.returncode
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _at_work(owner: Owner) -> list[str]:
    workers = call(owner.socket, "status", data=True)["data"]["workers"]
    return [worker["id"] for worker in workers if worker["state"] in ACTIVE]


def _offer_to_finish(owner: Owner) -> None:
    with suppress(Refused, KeyboardInterrupt, OSError):
        # A session that was stopped from elsewhere is no longer listed, and is ending its workers already.
        if not live_in(owner.directory) or not (ids := _at_work(owner)):
            return
        if not selectors.confirm(f"{count(len(ids), 'worker')} still at work. Let them finish?", default=True):
            return
        say("Waiting. Ctrl-C interrupts them; `neta resume` can revive them later.")
        while ids:
            waited = call(owner.socket, "wait", {"workerIds": ids, "first": True}, data=True)["data"]["workers"]
            for worker in (worker for worker in waited if worker["state"] not in ACTIVE):
                say(f"{worker['id']} is {worker['state']}.")
            before, ids = ids, _at_work(owner)
            if ids == before:  # one has stalled, or waits for a worker that is blocked
                say(f"{', '.join(ids)} cannot go on without the leader.")
                return
