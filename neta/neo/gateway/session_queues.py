"""Works through each session's messages in order, with a limited number of runs side by side."""

import math
import traceback
from collections.abc import Callable
from functools import partial
from itertools import takewhile

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct, field
from msgspec.structs import replace

from neta.base.errors import Refused
from neta.base.text import encodable
from neta.neo.base.actions import Action
from neta.neo.base.events import Answer
from neta.neo.config.model import Config
from neta.neo.config.routing import Envelope
from neta.neo.core.outcome import TurnOutcome
from neta.neo.core.setup import Setup
from neta.neo.gateway.answering import answer, note
from neta.neo.gateway.chat.rooms import ChatRooms
from neta.neo.gateway.followers import Followers, Relay
from neta.neo.gateway.records import GatewayStore, RoomMessage
from neta.neo.gateway.session_tasks import SessionTasks
from neta.neo.gateway.webhooks import Webhooks
from neta.neo.gateway.write_batcher import WriteBatcher
from neta.neo.history.sessions import Sessions
from neta.neo.providers.prices import as_json, total

MOST_STARTS = 3  # of one message, so that one which takes the daemon down cannot do so for ever
NOTED_AT_ONCE = 200
REST_SECONDS = 0.5  # after writing to a transcript, so that a busy room's messages go there several at a time


class _MessageRun(Struct):
    scope: anyio.CancelScope
    cancelled: bool = False  # by request, as against by the time limit
    over: anyio.Event = field(default_factory=anyio.Event)


class SessionQueues:
    def __init__(
        self,
        tasks: TaskGroup,
        setup: Setup,
        config: Config,
        sessions: Sessions,
        records: GatewayStore,
        batcher: WriteBatcher,
        chat: ChatRooms,
        log: Callable[[str], None],
    ) -> None:
        self._setup, self._config, self._sessions, self._records, self._log = setup, config, sessions, records, log
        self._batcher, self._chat, self.followers = batcher, chat, Followers()
        self._webhooks = Webhooks(tasks, config.gateway, records, log)
        self.wake = SessionTasks(tasks, self._step, log).wake
        self._room = anyio.CapacityLimiter(config.gateway.max_parallel_runs)
        self._runs: dict[str, _MessageRun] = {}
        # For these, the transcript may be ahead of the records.
        self._doubtful = set(records.open_sessions())
        for session in self._doubtful:
            self.wake(session)

    @property
    def running(self) -> list[str]:
        return list(self._runs)

    async def cancel_from_chat(self, here: Callable[[Envelope], bool]) -> int:
        """By where a message came from, since all direct messages share a session."""

        def chosen(message: RoomMessage) -> bool:
            return bool(message.sender) and here(message.envelope)

        sessions = [one for one in self._records.open_sessions() if any(map(chosen, self._records.open_messages(one)))]
        return sum([len(await self.cancel(session, True, chosen)) for session in sessions])

    async def cancel(self, session: str, queued_too: bool, chosen: Callable[[RoomMessage], bool] = bool) -> list[int]:
        """Returns the numbers of the messages that were cancelled, once their commands are dead."""
        run = self._runs.get(session)
        unanswered = [message for message in self._records.open_messages(session) if message.state != "received"]
        current, waiting = (unanswered[:1], unanswered[1:]) if run else ([], unanswered)
        current, dropped = list(filter(chosen, current)), list(filter(chosen, waiting if queued_too else []))
        with self._records.transaction():
            for message in dropped:
                message.state, message.error = "cancelled", "It was cancelled before it ran."
                self._records.save(message)
        if run and current:
            run.cancelled = True
            run.scope.cancel()
            await run.over.wait()
        for message in dropped:
            self.followers.tell(session, "reply", message.as_json())
        self.wake(session)
        return [message.number for message in current + dropped]

    async def _step(self, session: str) -> bool:
        first = self._records.open_messages(session, 1)
        if first and first[0].state == "received":
            await self._note(session)
            return True
        if not (first and self._config.gateway_autorun):
            return False
        await self._room.acquire_on_behalf_of(session)
        try:
            first = self._records.open_messages(session, 1)  # it may have been cancelled meanwhile
            if first and first[0].state != "received":
                await self._run(first[0])
        finally:
            if session in self._room.statistics().borrowers:  # not if it was cancelled during a question
                self._room.release_on_behalf_of(session)
        return True

    async def _note(self, session: str) -> None:
        found = self._records.open_messages(session, NOTED_AT_ONCE)
        messages = list(takewhile(lambda message: message.state == "received", found))
        doubtful = session in self._doubtful
        self._doubtful.add(session)
        note(self._sessions, session, messages, doubtful)
        await self._batcher.write(lambda: self._records.mark_noted(session, messages[0].number, messages[-1].number))
        self._doubtful.discard(session)
        if len(messages) == len(found) < NOTED_AT_ONCE:
            await anyio.sleep(REST_SECONDS)

    async def _run(self, message: RoomMessage) -> None:
        note(self._sessions, message.session, (), doubtful=False)  # wait, rather than fail, while a person has it open
        message.state, message.starts = "running", message.starts + 1
        self._records.save(message)
        seconds = self._config.gateway.run_timeout_seconds
        run = self._runs[message.session] = _MessageRun(anyio.move_on_after(seconds))
        outcome = TurnOutcome("error", "", [], f"It ran for over {seconds:g} s. Raise gateway.run_timeout_seconds.")
        try:
            with run.scope:
                outcome = await self._outcome(message)
            if run.cancelled and run.scope.cancelled_caught:
                outcome = TurnOutcome("cancelled", "", [], "It was cancelled.")
            self._finish(message, outcome)
        finally:
            del self._runs[message.session]
            run.over.set()

    async def _outcome(self, message: RoomMessage) -> TurnOutcome:
        if message.starts > MOST_STARTS:
            return TurnOutcome("error", "", [], f"The daemon stopped {MOST_STARTS} times while it ran. Send it again.")
        if message.sender and not self._chat.allows(message.envelope.channel, message.sender):
            return TurnOutcome("error", "", [], "Its sender is no longer on the list of those who are heard.")
        relay = Relay(self.followers, message, partial(self._ask, message) if message.sender else None)
        relay.tell("started")
        try:
            if message.sender and self._chat.teams.repository(message.envelope):
                return TurnOutcome("done", await self._chat.teams.hand_over(message), [])
            return await answer(replace(self._setup, session_id=message.session), message, relay)
        except Refused as error:
            return TurnOutcome("error", "", [], str(error))
        except Exception as error:  # one room's fault must not take the others down
            self._log(traceback.format_exc())
            return TurnOutcome(
                "error", "", [], f"Neo failed ({type(error).__name__}). The daemon's log has the details."
            )

    async def _ask(self, message: RoomMessage, action: Action) -> Answer:
        """While a question waits, the run's clock stops and another session can have its place."""
        scope, seconds = self._runs[message.session].scope, self._config.gateway.run_timeout_seconds
        left, scope.deadline = scope.deadline - anyio.current_time(), math.inf
        self._room.release_on_behalf_of(message.session)
        try:
            return await self._chat.questions.ask_for_neo(message.envelope, action, seconds)
        finally:
            await self._room.acquire_on_behalf_of(message.session)
            scope.deadline = anyio.current_time() + left

    def _finish(self, message: RoomMessage, outcome: TurnOutcome) -> None:
        message.state = "done" if outcome.stop == "done" else "cancelled" if outcome.stop == "cancelled" else "failed"
        message.reply, message.error = encodable(outcome.text) or None, encodable(outcome.problem) or None
        message.usage = as_json(total(outcome.spent))
        if message.state != "cancelled" and self._webhooks.address(message):
            message.delivery = "pending"
        with self._records.transaction():
            self._records.save(message)
            self._chat.reply_to(message)
        self._log(f"{message.session} message {message.number}: {message.state}. {message.error or ''}".rstrip())
        self.followers.tell(message.session, "reply", message.as_json())
        self._webhooks.wake(message.session)
