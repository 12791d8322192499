"""The launcher outside a multiplexer: starts a session of one, or goes back to it, and tells how things ended."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from neta.backends.catalog import Project
from neta.base.files import private_folder, write_private
from neta.base.home import neta_home, own_command
from neta.base.text import plain, say
from neta.launch import selectors
from neta.launch.leader import LaunchOptions, lead, possible_leaders, reopening
from neta.launch.owner import refuse_workers
from neta.panes.choice import HOSTS, check_installed, surrounding, to_start
from neta.panes.mux import MuxHost
from neta.panes.pane_command import PaneCommand
from neta.store import registry
from neta.store.listing import last_used, list_sessions

KEPT_SECONDS = 86400
LEAVING_SECONDS = 1  # for a launcher to go, once its pane has been closed


class Outcome(BaseModel):
    """What the launcher in the pane leaves for the terminals outside. A stored format."""

    format: int = 1
    session: str | None = None
    code: int | None = None  # None until it has ended in an orderly way
    farewell: str = ""
    screen: str = ""  # the leader's last words, which go with its pane


class Launch:
    """The folder that the two sides share."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pane_command = PaneCommand(folder / "errand")  # a stored name: live launchers hold this file

    def outcome(self) -> Outcome:
        with suppress(OSError, ValidationError):
            return Outcome.model_validate_json((self.folder / "outcome.json").read_bytes())
        return Outcome()

    def leave(self, outcome: Outcome) -> None:
        write_private(self.folder / "outcome.json", outcome.model_dump_json())


def launch(options: LaunchOptions, mode: str | None) -> tuple[int, str]:
    """Returns the exit code, and what to tell the person."""
    refuse_workers("lead a session")
    if live := registry.live_in(options.directory):
        if mode != "none" and (client := _way_back(live, options)):
            return _reattach(live, client)
        os.close(registry.lock_directory(options.directory))  # refuses, unless that session is just closing
    project = Project.at(options.directory)
    mode = mode or project.settings.mux.mode
    check_installed(mode)
    if mux := surrounding(mode):
        return lead(options, (mux.name, mux.address()))
    if selectors.interactive() and (host := to_start(mode)):
        possible_leaders(project, options.leader)  # what can be refused or set up here needs no session
        if ending := _start(host, options):
            return ending
        if mode != "auto":
            return 1, f"{host.name} did not start. Try it by itself to see why, or use --mux none."
        say(f"{host.name} did not start, so workers get no tabs. `neta watch` follows them from any terminal.")
    return lead(options, ("none", None))


def _way_back(live: registry.Live, options: LaunchOptions) -> list[str] | None:
    """Only if nothing that was asked for would be lost by it."""
    if options.resume or options.arguments or not selectors.interactive():
        return None
    if live.mux not in HOSTS or not live.mux_session or not shutil.which(live.mux):
        return None
    leaders = [row["leader"] for row in list_sessions(closed_too=False) if row["id"] == live.id and row["leader"]]
    if options.leader and leaders and options.leader.strip().lower() != leaders[0].lower():
        return None
    return HOSTS[live.mux].reattach(live.mux_session)


def _reattach(live: registry.Live, client: list[str]) -> tuple[int, str]:
    if _run_client(client) != 0 and registry.live_in(Path(live.directory)):
        raise registry.Occupied(live)
    if "switch-client" in client:  # it returns at once
        return 0, ""
    if launch := next((each for each in _launches() if each.outcome().session == live.id), None):
        return _ending(launch)
    return 0, _detached(live.id) if registry.live_in(Path(live.directory)) else reopening(live.id)


def _start(host: type[MuxHost], options: LaunchOptions) -> tuple[int, str] | None:
    """None if the multiplexer never ran our command."""
    _clear_old_launches()
    # Short, since Zellij makes a socket's path of it.
    name = "-".join(
        filter(None, ["neta", re.sub(r"[^A-Za-z0-9]", "", options.directory.name)[:10], os.urandom(2).hex()])
    )
    launch = Launch(private_folder(neta_home() / "launches" / os.urandom(6).hex()))
    resume = options.resume and options.resume.id
    orders = {"mux": host.name, "leader": options.leader, "arguments": list(options.arguments), "resume": resume}
    argv = own_command(str(launch.folder), json.dumps(orders), module="neta.launch.inside_mux")
    env = {**os.environ, **({"NETA_DIR": str(neta_home())} if "NETA_DIR" in os.environ else {})}
    _run_client(host.new_session(name, launch.pane_command.order(argv, env, options.directory), launch.folder))
    if launch.pane_command.waiting():
        launch.pane_command.end()
        shutil.rmtree(launch.folder, ignore_errors=True)
        return None
    return _ending(launch)


def _run_client(argv: list[str]) -> int:
    # tmux refuses to run inside itself, but a different server is no loop.
    return subprocess.call(argv, env={name: value for name, value in os.environ.items() if name != "TMUX"})


def _ending(launch: Launch) -> tuple[int, str]:
    deadline = time.monotonic() + LEAVING_SECONDS
    while launch.outcome().code is None and launch.pane_command.running() and time.monotonic() < deadline:
        time.sleep(0.05)
    running, outcome = launch.pane_command.running(), launch.outcome()
    if outcome.code is not None:
        if outcome.screen:
            print(plain(outcome.screen), file=sys.stderr if outcome.code else sys.stdout)
        return outcome.code, outcome.farewell
    if running:
        return 0, _detached(outcome.session)
    return 1, "The leader's pane was closed. " + (
        reopening(outcome.session) if outcome.session else "Nothing was begun."
    )


def _detached(session_id: str | None) -> str:
    stop = " ".join(filter(None, ["neta stop", session_id]))
    return f"Detached; the session goes on. Run `neta` here to go back to it, or `{stop}` to end it."


def _launches() -> list[Launch]:
    """Newest first: a resumed session has several."""
    folders = (neta_home() / "launches").glob("*")
    return [Launch(folder) for folder in sorted(folders, key=last_used, reverse=True)]


def _clear_old_launches() -> None:
    """Not at their own end, when any number of terminals may still want the outcome."""
    for old in _launches():
        if last_used(old.folder) < time.time() - KEPT_SECONDS and not old.pane_command.running():
            shutil.rmtree(old.folder, ignore_errors=True)
