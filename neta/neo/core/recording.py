"""Records what each call of a turn changes, so that the turn can be undone. A call that only reads costs nothing."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

import anyio
from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.neo.base.actions import Action
from neta.neo.base.events import Answer, Event, ToolFinished, ToolStarted, Watcher
from neta.neo.base.messages import ToolUse
from neta.neo.core.state import ConversationState
from neta.neo.history.turns import CallChanges

if TYPE_CHECKING:
    from neta.neo.history.recorder import ChangeRecorder


class Recording:
    """Stands before a turn's watcher. Calls that change things run one at a time."""

    def __init__(self, state: ConversationState, watcher: Watcher) -> None:
        self._state, self._watcher = state, watcher
        self._git_log = state.session.path.with_suffix(".git-commands")
        self._recorder: ChangeRecorder | None = None
        self._waiting: str | None = None  # the call that is being asked about
        self._running: str | None = None
        self._numbers = count(1)  # a provider may give two calls one id
        self._jobs_before = 0
        self._open: tuple[CallChanges, Callable[[], None]] | None = None

    async def show(self, event: Event) -> None:
        if isinstance(event, ToolFinished) and self._open and self._running == event.call.id:
            await self.end_call()
        await self._watcher.show(event)
        if isinstance(event, ToolStarted) and event.action and self._may_write(event.action):
            decision = self._state.permissions.decide(event.call.name, event.action)
            if decision == "run":
                await self._begin_call(event.call, event.action)
            elif decision == "ask":  # while the question waits, the files are the person's
                self._waiting = event.call.id

    async def approve(self, call: ToolUse, action: Action) -> Answer:
        answer = await self._watcher.approve(call, action)
        if call.id == self._waiting and answer in ("once", "always", "project"):
            await self._begin_call(call, action)
        return answer

    async def end_call(self) -> None:
        """Also for a call that was stopped on the way."""
        if self._open:
            (changes, end), self._open = self._open, None
            self._state.processes.marks = {}
            with anyio.CancelScope(shield=True):
                await self._attempt(changes, end)
                if self._state.commands.started > self._jobs_before:
                    changes.lasting.append(f"whatever `{changes.title}` went on to change in the background")
            changes.finished = True
            self._state.session.note_changes(changes)

    def _may_write(self, action: Action) -> bool:
        if action.effect == "none" or action.kind == "fetch":
            return False
        if action.command is None:
            return True
        from neta.confine import guard

        workspace = self._state.workspace
        return guard.objection(action.command, workspace.root, workspace.scratch) is not None

    async def _begin_call(self, call: ToolUse, action: Action) -> None:
        from neta.repo.activity import marking

        await self.end_call()
        state = self._state
        self._running, self._jobs_before = call.id, state.commands.started
        changes = CallChanges(
            f"{next(self._numbers)} {call.id}", one_line(action.command or action.title, 60), str(state.layout.root)
        )
        ends: list[Callable[[], None]] = []

        def begin() -> None:
            from neta.neo.history.recorder import ChangeRecorder

            self._recorder = self._recorder or ChangeRecorder(state.layout, state.workspace.root, self._git_log)
            start = self._recorder.begin(changes, action.command or action.title, action.written)
            ends.append(partial(self._recorder.end, changes, start))

        await self._attempt(changes, begin)
        changes.finished = not ends
        state.session.note_changes(changes)
        if ends:
            self._open, state.processes.marks = (changes, ends[0]), marking(self._git_log)

    async def _attempt(self, changes: CallChanges, work: Callable[[], None]) -> None:
        """A failed snapshot does not stop the work. /undo tells of it."""
        try:
            await run_sync(work)
        except (Refused, OSError, ImportError) as error:  # the last, where git is not installed
            changes.lasting.append(
                f"whatever `{changes.title}` changed, which could not be recorded: {one_line(str(error))}"
            )
