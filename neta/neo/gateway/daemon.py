"""`neo --gateway-daemon`: puts the parts together, and serves until it is told to end."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager

import uvicorn
from anyio.to_thread import run_sync
from msgspec.structs import replace

from neta.base.connections import Connection
from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.confine.processes import owner_for
from neta.confine.trees import end_leftovers
from neta.neo.base.signals import ENDING, on_signals
from neta.neo.config.load import Loaded
from neta.neo.config.model import Config
from neta.neo.config.routing import chat_settings, check_bindings
from neta.neo.core.setup import Setup
from neta.neo.gateway import access
from neta.neo.gateway.api import Api
from neta.neo.gateway.chat.connecting import open_services, take_tokens
from neta.neo.gateway.chat.hearing import Hearing
from neta.neo.gateway.chat.rooms import ChatRooms, check_repositories
from neta.neo.gateway.intake import Intake
from neta.neo.gateway.log import DaemonLog
from neta.neo.gateway.records import GatewayStore, daemon_lease, gateway_folder
from neta.neo.gateway.session_queues import SessionQueues
from neta.neo.gateway.write_batcher import WriteBatcher
from neta.neo.history.sessions import Sessions
from neta.neo.providers.keys import GATEWAY_TOKEN, what_is_missing
from neta.neo.schedules.runner import keep_schedules
from neta.repo.layout import find_layout

CLOSING_SECONDS = 3
_BUSY = "A gateway daemon already serves this repository, in {holder}. Use that one, or end it first."
log = DaemonLog()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would raise the signal again as it ends, before the runs have been wound up


async def serve(setup: Setup) -> int:
    token = os.environ.pop(GATEWAY_TOKEN, "").strip() or None  # no command that a model runs may inherit it
    logging.getLogger().addHandler(log)
    loaded = setup.load()
    config, layout = loaded.config, find_layout(loaded.workspace)
    for warning in loaded.warnings:
        log(warning)
    host, port = access.listening_address(config.gateway_bind, token)
    check_bindings(config.gateway)
    if config.gateway_autorun and (missing := what_is_missing(config, setup.keys)):
        if not any(binding.repository for binding in config.gateway.bindings):
            raise Refused(f"Autorun needs a model. {missing}")
        log(f"Only the rooms that have a team will be answered. {missing}")
    check_repositories(config.gateway, loaded.workspace, setup.read_only)
    tokens = take_tokens(config.gateway, setup.keys)
    log.tokens = list(tokens.values())
    services = open_services(config.gateway, tokens, log)
    folder, for_runs = gateway_folder(layout), _for_runs(setup, loaded)
    lease = daemon_lease(layout)
    async with lease.held(_BUSY):
        if lease.abandoned:
            await run_sync(end_leftovers, owner_for(folder))
        with closing(GatewayStore.to_write(folder)) as records, _listen(host, port) as listener:
            async with task_group() as tasks:
                batcher = WriteBatcher(records)
                chat = ChatRooms(tasks, config.gateway, loaded.workspace, services, records, log)
                queues = SessionQueues(tasks, for_runs, config, Sessions(layout), records, batcher, chat, log)
                intake = Intake(config, records, batcher, queues.wake)
                hearing = Hearing(chat, intake, queues.cancel_from_chat, log)
                for link in chat.links:
                    tasks.start_soon(link.keep, hearing, tasks)
                tasks.start_soon(batcher.serve)
                tasks.start_soon(keep_schedules, for_runs, log)
                server = _server(Api(records, intake, queues, chat, config.gateway_autorun), token)

                def end() -> None:
                    server.should_exit = True
                    queues.followers.dismiss()

                with on_signals(end, *ENDING):
                    _greet(listener, config, setup, records.unanswered())
                    await server.serve([listener])
                tasks.cancel_scope.cancel()
    log.write("Stopped.")
    return 0


def _for_runs(setup: Setup, loaded: Loaded) -> Setup:
    """A run reads the config afresh, but what it may touch is fixed here, out of an earlier run's reach."""
    pinned = {name: getattr(loaded.config, name) for name in ("permissions", "full_access", "share_keys")}
    overrides = setup.overrides | pinned | {"workspace": str(loaded.workspace)}
    return replace(setup, surface="run", overrides=overrides, resume=None)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "there is no such host"
        raise Refused(
            f"Cannot listen on {host}:{port}: {reason}. Choose another address with --gateway-bind."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # inherited; asyncio skips sockets made this way
    return listener


def _server(api: Api, token: str | None) -> _Server:
    return _Server(
        uvicorn.Config(
            api.application(token),
            http=Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=CLOSING_SECONDS,
        )
    )


def _greet(listener: socket.socket, config: Config, setup: Setup, unanswered: int) -> None:
    host, port = listener.getsockname()[:2]
    log(f"The gateway listens on http://{f'[{host}]' if ':' in host else host}:{port}")
    if config.gateway_autorun:
        changes = config.permissions == "auto" and not setup.read_only
        log(f"Autorun is on. Runs may {'change files and run any command' if changes else 'read, and change nothing'}.")
    else:
        log("Autorun is off: messages are stored, and not answered.")
    for name, settings in chat_settings(config.gateway).items():
        if not settings.allow:
            log(f"gateway.{name}.allow is empty, so nobody is heard. Write to the bot, and your id shows here.")
        elif config.gateway_autorun and config.permissions == "ask" and not setup.read_only:
            log(f"On {name}, a listed user can allow a change with a button.")
    if unanswered:
        log(f"Unanswered from before: {unanswered:,}." + ("" if config.gateway_autorun else " They wait for autorun."))
