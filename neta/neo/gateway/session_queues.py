"""Works through each session's messages in order, with a limited number of runs side by side."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import takewhile

import anyio
from anyio.abc import TaskGroup

from neta.base.errors import Refused
from neta.base.text import encodable
from neta.neo.config.model import Config
from neta.neo.core.outcome import TurnOutcome
from neta.neo.core.setup import Setup
from neta.neo.gateway.answering import answer, note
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


@dataclass
class _MessageRun:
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
        log: Callable[[str], None],
    ) -> None:
        self._setup, self._config, self._sessions, self._records, self._log = setup, config, sessions, records, log
        self._batcher, self.followers = batcher, Followers()
        self._webhooks = Webhooks(tasks, config.gateway, records, log)
        self.wake = SessionTasks(tasks, self._step, log).wake
        self._room = anyio.Semaphore(config.gateway.max_parallel_runs)
        self._runs: dict[str, _MessageRun] = {}
        # For these, the transcript may be ahead of the records.
        self._doubtful = set(records.open_sessions())
        for session in self._doubtful:
            self.wake(session)

    @property
    def running(self) -> list[str]:
        return list(self._runs)

    async def cancel(self, session: str, queued_too: bool) -> list[int]:
        """Returns the numbers of the messages that were cancelled, once their commands are dead."""
        run = self._runs.get(session)
        unanswered = [message for message in self._records.open_messages(session) if message.state != "received"]
        current, waiting = (unanswered[:1], unanswered[1:]) if run else ([], unanswered)
        dropped = waiting if queued_too else []
        with self._records.transaction():
            for message in dropped:
                message.state, message.error = "cancelled", "It was cancelled before it ran."
                self._records.save(message)
        if run:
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
        async with self._room:
            first = self._records.open_messages(session, 1)  # it may have been cancelled meanwhile
            if first and first[0].state != "received":
                await self._run(first[0])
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
        relay = Relay(self.followers, message)
        relay.tell("started")
        try:
            return await answer(replace(self._setup, session_id=message.session), message, relay)
        except Refused as error:
            return TurnOutcome("error", "", [], str(error))
        except Exception as error:  # one room's fault must not take the others down
            self._log(traceback.format_exc())
            return TurnOutcome(
                "error", "", [], f"Neo failed ({type(error).__name__}). The daemon's log has the details."
            )

    def _finish(self, message: RoomMessage, outcome: TurnOutcome) -> None:
        message.state = "done" if outcome.stop == "done" else "cancelled" if outcome.stop == "cancelled" else "failed"
        message.reply, message.error = encodable(outcome.text) or None, encodable(outcome.problem) or None
        message.usage = as_json(total(outcome.spent))
        if message.state != "cancelled" and self._webhooks.address(message):
            message.delivery = "pending"
        self._records.save(message)
        self._log(f"{message.session} message {message.number}: {message.state}. {message.error or ''}".rstrip())
        self.followers.tell(message.session, "reply", message.as_json())
        self._webhooks.wake(message.session)
