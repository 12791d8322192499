"""`neo acp`: the Agent Client Protocol on stdio."""

import os
import sys
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus
from msgspec import Struct, field
from msgspec.structs import replace

from neta import __version__
from neta.acp import peer as rpc
from neta.acp.outbox import Outbox
from neta.acp.peer import Peer, RpcError
from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.confine.pipes import Pipe
from neta.neo.acp import content, options
from neta.neo.acp.watcher import AcpWatcher, send_update
from neta.neo.assemble.conversation import open_conversation
from neta.neo.base.schema import Json
from neta.neo.base.signals import ENDING, on_signals
from neta.neo.config.model import vault_path
from neta.neo.config.vault_holder import is_held
from neta.neo.core.conversation import Conversation
from neta.neo.core.setup import Setup
from neta.neo.history.sessions import NoSuchSession, Sessions
from neta.neo.providers.errors import ProviderError
from neta.neo.providers.keys import what_is_missing
from neta.repo.layout import find_layout

LISTING_SECONDS = 2

_HELLO = {
    "protocolVersion": rpc.PROTOCOL_VERSION,
    "agentInfo": {"name": "neo", "title": "Neo", "version": __version__},
    "agentCapabilities": {
        "loadSession": True,
        "mcpCapabilities": {"http": True, "sse": True},
        "promptCapabilities": {"image": True, "embeddedContext": True},
        "sessionCapabilities": {"resume": {}, "close": {}, "list": {}},
    },
    "authMethods": [],
    "_meta": {"steering": {"supported": True}},
}
_VAULT_LOGIN = {"id": "vault", "name": "Unlock the vault", "description": "Run `neo unlock` in a terminal."}


async def serve(setup: Setup) -> int:
    """Until stdin closes or a signal comes. Either way, running commands are ended and the sessions left whole."""
    stdin, stdout = Pipe(os.dup(0)), Pipe(os.dup(1))
    outbox = Outbox(stdout)
    try:
        async with task_group() as delivery:
            delivery.start_soon(outbox.deliver)
            async with task_group() as tasks:
                with on_signals(tasks.cancel_scope.cancel, *ENDING):
                    await _AcpServer(setup, stdin, outbox, tasks).peer.serve()
                tasks.cancel_scope.cancel()
            await outbox.aclose()
            delivery.cancel_scope.deadline = anyio.current_time() + 1
    finally:
        for descriptor in (0, 1):  # they may be a terminal's, and shared with its shell
            os.set_blocking(descriptor, True)
    return 0


class _Open(Struct):
    conversation: Conversation
    models: list[str] = field(default_factory=list)
    closing: anyio.Event = field(default_factory=anyio.Event)
    closed: anyio.Event = field(default_factory=anyio.Event)
    idle: anyio.Event | None = None  # set when the latest turn has ended


class _AcpServer:
    def __init__(self, setup: Setup, stdin: Pipe, outbox: Outbox, tasks: TaskGroup) -> None:
        self.peer = Peer(stdin, outbox, self._answer, self._notice)
        self._setup, self._tasks = setup, tasks
        self._open: dict[str, _Open] = {}
        self._handlers: dict[str, Callable[[Json], Awaitable[Json]]] = {
            "initialize": self._initialize,
            "authenticate": self._authenticate,
            "session/new": self._new,
            "session/resume": self._resume,
            "session/load": self._load,
            "session/list": self._list,
            "session/close": self._close,
            "session/prompt": self._prompt,
            "session/set_mode": self._set_mode,
            "session/set_model": self._set_model,
            "session/set_config_option": self._set_option,
            "_session/steering": self._steer,
        }

    async def _answer(self, method: str, params: Json) -> Json:
        if method not in self._handlers:
            raise RpcError(rpc.METHOD_NOT_FOUND, f"Neo does not offer {method}.")
        try:
            return await self._handlers[method](params)
        except NoSuchSession as error:
            raise RpcError(rpc.NOT_FOUND, str(error)) from error
        except Refused as error:
            if method.startswith("session/set_"):
                raise RpcError(rpc.INVALID_PARAMS, str(error)) from error
            raise RpcError(rpc.INTERNAL_ERROR, str(error), {"errorKind": "refused"}) from error
        except RpcError:
            raise
        except Exception as error:  # a fault of ours in one request must not take the other sessions down
            traceback.print_exc()
            raise RpcError(rpc.INTERNAL_ERROR, f"Neo failed: {error!r}", {"errorKind": "internal"}) from error

    def _notice(self, method: str, params: Json) -> None:
        if method == "session/cancel":
            # As a task, so that it follows a prompt that came just before it and has not yet begun.
            self._tasks.start_soon(self._cancel, str(params.get("sessionId")))

    async def _cancel(self, session_id: str) -> None:
        if held := self._open.get(session_id):
            held.conversation.cancel()

    async def _initialize(self, params: Json) -> Json:
        return _HELLO | ({"authMethods": [_VAULT_LOGIN]} if vault_path().exists() else {})

    async def _authenticate(self, params: Json) -> Json:
        if not is_held():
            raise RpcError(rpc.AUTH_REQUIRED, _VAULT_LOGIN["description"], {"errorKind": "auth"})
        return {}

    async def _new(self, params: Json) -> Json:
        held = await self._start(params, None)
        return {"sessionId": held.conversation.session.id, **options.described(held.conversation, held.models)}

    async def _resume(self, params: Json) -> Json:
        if str(params.get("sessionId")) in self._open:
            await self._close(params)
        held = await self._start(params, str(params.get("sessionId")))
        return options.described(held.conversation, held.models)

    async def _load(self, params: Json) -> Json:
        reply = await self._resume(params)
        session = self._held(params).conversation.session
        for update in content.replay(session.transcript()):
            await send_update(self.peer, session.id, update)
        return reply

    async def _list(self, params: Json) -> Json:
        directory = self._directory(params)
        return {
            "sessions": [
                {
                    "sessionId": summary.id,
                    "cwd": str(directory),
                    "title": summary.title,
                    "updatedAt": datetime.fromtimestamp(summary.updated, UTC).isoformat(),
                }
                for summary in Sessions(find_layout(directory)).summaries()
            ]
        }

    async def _close(self, params: Json) -> Json:
        held = self._held(params)
        del self._open[held.conversation.session.id]
        held.closing.set()
        await held.closed.wait()
        return {}

    async def _prompt(self, params: Json) -> Json:
        held = self._held(params)
        text, images = content.read_prompt(params.get("prompt"))
        conversation = held.conversation
        if conversation.turn and conversation.turn.scope.cancel_called and held.idle:
            await held.idle.wait()  # a client may cancel and prompt again without waiting
        if conversation.turn:
            raise RpcError(rpc.INVALID_PARAMS, "A turn is already running in this session. Cancel it, or wait.")
        watcher = AcpWatcher(self.peer, conversation)
        idle = held.idle = anyio.Event()
        try:
            outcome = await conversation.ask(text, watcher, images)
            await watcher.finish()
        finally:
            idle.set()
        return content.prompt_reply(outcome)

    async def _set_mode(self, params: Json) -> Json:
        options.set_option(self._held(params).conversation, "mode", params.get("modeId"))
        return {}

    async def _set_model(self, params: Json) -> Json:
        options.set_option(self._held(params).conversation, "model", params.get("modelId"))
        return {}

    async def _set_option(self, params: Json) -> Json:
        held = self._held(params)
        options.set_option(held.conversation, str(params.get("configId")), params.get("value"))
        return {"configOptions": options.described(held.conversation, held.models)["configOptions"]}

    async def _steer(self, params: Json) -> Json:
        conversation = self._held(params).conversation
        conversation.steer(content.read_prompt(params.get("prompt"))[0])
        return {"outcome": "injected" if conversation.turn else "queued"}

    def _held(self, params: Json) -> _Open:
        if (held := self._open.get(str(params.get("sessionId")))) is None:
            raise NoSuchSession(f"No session {params.get('sessionId')!r} is open. Start or resume one first.")
        return held

    def _directory(self, params: Json) -> Path:
        return self._setup.directory / str(params.get("cwd") or ".")

    async def _start(self, params: Json, resume: str | None) -> _Open:
        servers = [*self._setup.mcp_servers, *content.read_servers(params.get("mcpServers"))]
        setup = replace(
            self._setup,
            directory=self._directory(params),
            resume=resume,
            session_id=None,
            mcp_servers=servers,
            overrides={"workspace": "."} | self._setup.overrides,  # the client names the folder, whatever a file says
        )
        held: _Open = await self._tasks.start(self._hold, setup)
        self._open[held.conversation.session.id] = held
        return held

    async def _hold(self, setup: Setup, *, task_status: TaskStatus[_Open]) -> None:
        """A conversation outlives the request that opened it, so it has a task of its own."""
        async with open_conversation(setup) as conversation:
            for warning in conversation.warnings:
                print(warning, file=sys.stderr)
            if missing := what_is_missing(conversation.config, conversation.client.keys):
                raise RpcError(rpc.AUTH_REQUIRED, missing, {"errorKind": "auth"})
            conversation.session.save()
            held = _Open(conversation)
            # The list only fills a picker, and neta has none. A fault that matters shows at the first prompt.
            if "NETA_WORKER_ID" not in os.environ or not conversation.config.model:
                with suppress(ProviderError), anyio.move_on_after(LISTING_SECONDS):
                    held.models = await conversation.client.models()
            task_status.started(held)
            try:
                await held.closing.wait()
            finally:
                conversation.cancel()
                with anyio.move_on_after(5, shield=True):
                    if held.idle:
                        await held.idle.wait()
        held.closed.set()
