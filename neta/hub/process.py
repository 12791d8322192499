"""The hub's process. Its owner starts it, keeps its stdin open, and reads one line of its stdout: ready, or why not."""

import json
import logging
import os
import resource
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import psutil

from neta.acp.lines import read_lines
from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.confine.keeper import HUB_MARK, adopt_orphans
from neta.confine.orphans import end_all
from neta.confine.pipes import Pipe
from neta.hub import STANDBY, mcp_answers
from neta.hub.ahead import keep_keepers_ready
from neta.hub.arguments import HubArguments
from neta.hub.background import Background
from neta.hub.choosing.chooser import Chooser
from neta.hub.display import Display
from neta.hub.mcp_loader import load_server
from neta.hub.notifier import Notifier
from neta.hub.opening import open_session
from neta.hub.operations.kinds import Hub
from neta.hub.server import serve
from neta.hub.supervisor import Supervisor
from neta.hub.waking import Waker
from neta.repo.git import find_git
from neta.repo.reuse import allow_spare, delete_spare
from neta.settings.model import Settings
from neta.store.registry import withdraw

DESCRIPTORS = 8192
CLOSING_SECONDS = 18
WARM_UP_SECONDS = 1  # after the leader's start, which it would slow


async def run(given: HubArguments) -> None:
    directory = Path(given.directory)
    from_owner = read_lines(Pipe(0))
    if not mcp_answers.has_answers():  # a leader's CLI waits only so long for its tools, so it is not started yet
        await load_server()
    try:
        saved = await anext(from_owner) if given.restarted else None
        earlier = Settings.model_validate_json(saved) if saved else None
        session = await open_session(given.id, directory, given.socket, earlier, given.confines, given.holds)
        session.bare = given.bare
    except (Refused, OSError) as error:
        _tell_owner({"error": str(error)})
        raise SystemExit(1) from error
    allow_spare(session.folder)
    leaders: list[psutil.Process] = []
    async with task_group() as tasks:
        display = Display(session, given.mux)
        hub = Hub(session, Supervisor(session, tasks), Waker(session), Background(session.trees, tasks), display, tasks)
        if given.restarted:  # the leader has them from the last hub
            hub.tools_listed.set()
        Chooser(hub)
        notifier = Notifier(session, hub.supervisor, hub.waker)
        hub.followers.tell = notifier.tell
        tasks.start_soon(notifier.keep_telling)
        tasks.start_soon(display.keep_tabs)
        tasks.start_soon(display.keep_notifying)
        tasks.start_soon(session.journal.keep_flushing)
        tasks.start_soon(serve, hub, socket.socket(fileno=given.listener))
        tasks.start_soon(_follow_owner, from_owner, hub, leaders)
        tasks.start_soon(_stop_on_signal, hub)
        tasks.start_soon(keep_keepers_ready, hub)
        tasks.start_soon(_warm_up, hub)
        settings = session.settings.model_dump_json(by_alias=True, exclude_unset=True)
        _tell_owner({"warnings": [*session.store.about().warnings, *session.left_by_others()], "settings": settings})

        await hub.stopping.wait()
        with suppress(OSError):
            withdraw(directory)
        with anyio.move_on_after(CLOSING_SECONDS):
            async with task_group() as closing:
                closing.start_soon(display.close)
                closing.start_soon(hub.supervisor.stop_all)
                closing.start_soon(anyio.to_thread.run_sync, end_all, lambda: leaders)
                closing.start_soon(
                    partial(anyio.to_thread.run_sync, delete_spare, session.folder, abandon_on_cancel=True)
                )
                for job in hub.background.running():
                    closing.start_soon(job.end)
        session.trees.start_ahead([], {})
        notifier.close()
        session.journal.flush()
        session.store.close()
        with suppress(OSError):
            os.unlink(given.socket)
        # With connections still open, so that their closing tells whoever waits that all is over.
        os._exit(0)


async def _warm_up(hub: Hub) -> None:
    """Load what the first call and writer will need, so that neither they nor an upgrade find that missing."""
    await anyio.sleep(WARM_UP_SECONDS)
    hub.session.changed.fire()
    try:
        await load_server()
    except Exception:  # a tool's call tries again, and is told; commands need no library
        logging.exception("cannot load the MCP library")
    with suppress(Refused, OSError):
        if git := find_git(hub.session.project.directory):
            await anyio.to_thread.run_sync(git.attempt, "--version")


async def _follow_owner(lines: AsyncIterator[bytes | None], hub: Hub, leaders: list[psutil.Process]) -> None:
    """The owner names the leader's process, so that it can be ended even if the owner is killed."""
    async for line in lines:
        with suppress(psutil.Error):
            leaders.append(psutil.Process(int(line or 0)))
    hub.stopping.set()


async def _stop_on_signal(hub: Hub) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async for _ in signals:
            hub.stopping.set()


def _tell_owner(message: dict[str, object]) -> None:
    with suppress(OSError):
        os.write(1, json.dumps(message).encode() + b"\n")
    os.dup2(2, 1)


def _await_arguments(descriptor: int) -> HubArguments:
    """For a hub that was started before its session was known."""
    with socket.socket(fileno=descriptor) as owner, owner.makefile("rb") as rest:
        first, descriptors, _, _ = socket.recv_fds(owner, 1, 3)
        if not first:
            raise SystemExit(0)
        listener, lock, log = descriptors
        given = HubArguments(**json.loads(first + rest.read()) | {"listener": listener, "lock": lock})
    os.dup2(log, 2)
    os.close(log)
    os.environ[HUB_MARK] = given.id
    return given


def main() -> None:
    given = _await_arguments(int(sys.argv[2])) if sys.argv[1] == STANDBY else HubArguments(**json.loads(sys.argv[1]))
    for descriptor in (given.listener, given.lock):
        os.set_inheritable(descriptor, False)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.raiseExceptions = False
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < DESCRIPTORS:
        resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS if hard < 0 else min(DESCRIPTORS, hard), hard))
    adopt_orphans()
    anyio.run(run, given)
