"""The loop: ask the model, run what it calls for, and go round until it has nothing more to do."""

import time

import anyio
from msgspec.structs import replace

from neta.base.text import count, one_line
from neta.neo.base.events import Event, Notice, Replied, Retrying, Text, Watcher
from neta.neo.base.messages import Assistant, ToolResult, ToolUse, User, interrupted
from neta.neo.core.dispatch import Dispatcher
from neta.neo.core.facts import facts
from neta.neo.core.hooks import Hooks
from neta.neo.core.outcome import Stop, TurnOutcome
from neta.neo.core.repeats import Repeats, Repetition
from neta.neo.core.session_model import choice_of
from neta.neo.core.state import ConversationState
from neta.neo.history import compaction
from neta.neo.providers.client import ModelReply
from neta.neo.providers.errors import ProviderError
from neta.neo.providers.keys import what_is_missing

SEND_BACKS = 5  # by hooks, in one turn
RECOVERIES = 4  # for one request


class Turn:
    def __init__(self, state: ConversationState, watcher: Watcher, recorded: bool = False) -> None:
        self._state, self._watcher, self._recorded = state, watcher, recorded
        self.scope = anyio.CancelScope()
        self._session = state.session
        self._first_spend = len(self._session.spent)
        self._frame, self._frame_tokens = state.frame()
        self._offered = state.tools.names
        self._correction = 0  # by how much the provider's count exceeded our estimate
        self._repeats = Repeats()
        self._hooks, self._send_backs, self._objection = Hooks(state, watcher), 0, ""
        self._streamed: list[str] = []
        self._last_text = ""

    @property
    def used(self) -> int:
        return self._frame_tokens + self._session.tokens + self._correction

    async def run(self, prompt: User | None) -> TurnOutcome:
        """With no prompt, only compact."""
        try:
            with self.scope:
                for warning in self._state.take_warnings():
                    await self._watcher.show(Notice(warning))
                if prompt is None:
                    await self._compact(min(self.used, self._state.context_size))
                    return self._outcome("done")
                if missing := what_is_missing(self._state.config, self._state.client.keys):
                    raise ProviderError("auth", missing)  # before anything is saved
                self._add_notes()
                self._session.begin_turn(prompt, self._recorded)
                self._session.note_model(choice_of(self._state.config))
                return await self._rounds()
        except ProviderError as error:
            return replace(self._outcome("error", str(error)), error=error)
        if said := "".join(self._streamed).strip():
            self._session.add(Assistant(f"{said}\n[The user stopped this reply here.]"))
        return self._outcome("cancelled", "The turn was cancelled.")

    async def _rounds(self) -> TurnOutcome:
        rounds = 0
        while True:
            reply = await self._reply()
            native = bool(reply.message.calls)
            calls = reply.message.calls or self._written(reply)
            if not calls or reply.finish == "refusal":
                self._settle(reply.message.calls, {}, native=True)
                ending = self._ending(reply, rounds)
                if ending.stop == "done" and await self._sent_back():
                    continue
                if ending.stop == "done" and self._objection:
                    problem = (
                        f"Stopped: a hook still objects after {SEND_BACKS} tries. {one_line(self._objection, 300)}"
                    )
                    return self._outcome("stuck", problem)
                return ending
            limit = self._state.config.max_tool_rounds
            if rounds >= limit:
                unrun = {
                    call.id: ToolResult(call.id, call.name, "Not run: the turn was out of rounds.", True)
                    for call in calls
                }
                self._settle(calls, unrun, native)
                return self._outcome(
                    "max_tool_rounds",
                    f"Stopped unfinished after {count(limit, 'round')}. Raise max_tool_rounds, or resume.",
                )
            rounds += 1
            repetition = await self._act(calls, native)
            if self._hooks.halt:
                return self._outcome("refusal", f"A hook ended the turn: {one_line(self._hooks.halt, 300)}")
            if problem := self._stuck_on(repetition):
                return self._outcome("max_tokens" if reply.finish == "length" else "stuck", problem)

    async def _reply(self) -> ModelReply:
        """Get the next reply and record it, making room first, and mending what a provider says it cannot take."""
        while typed := await self._state.interjection():
            self._session.add(typed)
        if self.used > self._state.context_size * compaction.FULL:
            await self._compact(self._state.context_size)
        recoveries = 0
        while True:
            for sentence, output in self._state.commands.take_endings():
                self._state.steer(f"[{sentence}]\n{output}".rstrip())
                await self._watcher.show(Notice(sentence))
            self._add_notes()
            if self._offered != self._state.tools.names:  # a slow server has answered
                self._offered = self._state.tools.names
                self._frame, self._frame_tokens = self._state.frame()
            for warning in self._state.take_warnings():
                await self._watcher.show(Notice(warning))
            try:
                request = replace(self._frame, messages=self._session.messages)
                reply = await self._state.client.ask(request, self._relay)
                break
            except ProviderError as error:
                recoveries += 1
                if recoveries > RECOVERIES or not await self._recover(error):
                    raise
        self._streamed.clear()
        self._last_text = reply.message.text
        self._session.add(reply.message)
        self._session.spend(reply.spend)
        self._correction = max(0, reply.spend.usage.tokens - self._frame_tokens - self._session.tokens)
        with anyio.CancelScope(shield=True):  # its calls are on record now, and must get as far as being answered
            await self._watcher.show(Replied(reply.spend))
        return reply

    async def _relay(self, event: Event) -> None:
        if isinstance(event, Text):
            self._streamed.append(event.text)
        elif isinstance(event, Retrying):
            self._streamed.clear()
        await self._watcher.show(event)

    async def _recover(self, error: ProviderError) -> bool:
        if error.spend:
            self._session.spend(error.spend)
        if error.kind == "overflow":
            return await self._compact(int(min(self.used, self._state.context_size) * compaction.FULL))
        if error.kind == "no_tools" and self._frame.tools:
            self._state.config.tool_calls = "text"
            notice = "This model takes no native tools, so it is asked to write its calls as text."
        else:
            return False
        self._frame, self._frame_tokens = self._state.frame()
        await self._watcher.show(Notice(notice))
        return True

    async def _compact(self, context: int) -> bool:
        """Whether the history got shorter."""
        before = self._session.tokens
        plan = compaction.plan(self._session.messages, max(context - self._frame_tokens, context // 4))
        if sum(map(compaction.tokens, plan.history(""))) >= before * 0.9:
            return False
        try:
            summary = (await self._state.consult(plan.request(self._session.id))).message.text.strip()
        except ProviderError as error:
            if error.kind not in ("overflow", "invalid_request"):
                raise
            summary = ""
        self._session.rewrite(plan.history(summary or plan.digest(), await facts(self._state)))
        self._frame, self._frame_tokens = self._state.frame()
        self._correction = 0
        how = "" if summary else " The model gave no summary, so an excerpt stands in."
        await self._watcher.show(Notice(f"Compacted from about {before:,} to {self._session.tokens:,} tokens.{how}"))
        return True

    def _written(self, reply: ModelReply) -> list[ToolUse]:
        if reply.finish != "stop":
            return []
        from neta.neo.core.written import calls_in  # not needed for the first request

        complete = not self._state.config.stop_sequences  # a stop sequence ends a reply as if it were whole
        return calls_in(reply.message.text, self._state.tools.names, self._session.messages, complete)

    async def _act(self, calls: list[ToolUse], native: bool) -> Repetition:
        """Run the calls and record every answer."""
        results: dict[str, ToolResult] = {}
        recorded: set[str] = set()

        def keep(result: ToolResult) -> None:
            """In the order of the calls, and as early as that allows, so that a crash loses little."""
            results[result.call_id] = result
            for call in calls if native else ():
                if call.id not in results:
                    break
                if call.id not in recorded:
                    recorded.add(call.id)
                    self._session.add(results[call.id])

        dispatcher, began = Dispatcher(self._state, self._watcher, self._hooks, keep), time.monotonic()
        try:
            await dispatcher.run(calls)
        finally:
            self._settle([call for call in calls if call.id not in recorded], results, native)
        answered = [(call, results[call.id]) for call in calls]
        return self._repeats.note(answered, dispatcher.acted, time.monotonic() - began)

    def _settle(self, calls: list[ToolUse], results: dict[str, ToolResult], native: bool) -> None:
        answers = [results.get(call.id) or interrupted(call) for call in calls]
        if native:
            for answer in answers:
                self._session.add(answer)
        else:
            text = "\n\n".join(f"[{one.name} {'failed' if one.failed else 'result'}]\n{one.text}" for one in answers)
            self._session.add(User(text, [image for one in answers for image in one.images], "results"))

    def _stuck_on(self, repetition: Repetition) -> str:
        """Warns the model in good time, and says why the turn must end if it must."""
        result, times = repetition.result, repetition.times
        if times == repetition.limit - 2:
            how = "keeps failing" if result.failed else "keeps giving the same result"
            self._state.steer(
                f"[That {result.name} call {how}. Try another way, or say why you cannot. To wait for something, "
                "use one command that returns when it has happened.]"
            )
        if times < repetition.limit:
            return ""
        how = f"failed {times} times in the same way" if result.failed else f"gave the same result {times} times"
        return f"Stopped: {result.name} {how}. {one_line(result.text, 300)}"

    async def _sent_back(self) -> bool:
        """Whether a hook at the end of the turn has more for the model to do."""
        self._objection = await self._hooks.at_end(self._last_text, again=self._send_backs > 0)
        if not self._objection or self._send_backs == SEND_BACKS:
            return False
        self._send_backs += 1
        await self._watcher.show(Notice(f"A hook sent the model back: {one_line(self._objection)}"))
        self._state.steer(f"[The user's hook says that you are not done]\n{self._objection}")
        return True

    def _add_notes(self) -> None:
        while self._state.notes:
            self._session.add(User(self._state.notes.pop(0), kind="note"))

    def _ending(self, reply: ModelReply, rounds: int) -> TurnOutcome:
        if reply.finish == "length":
            return self._outcome("max_tokens", "The reply was cut off at the output limit. Raise max_output_tokens.")
        if reply.finish == "refusal":
            return self._outcome("refusal", "The model or its provider declined this request. Reword it.")
        if not reply.message.text.strip() and not rounds:
            return self._outcome("empty", "The model gave an empty reply. Ask again, or choose another model.")
        return self._outcome("done")

    def _outcome(self, stop: Stop, problem: str = "") -> TurnOutcome:
        return TurnOutcome(stop, self._last_text, self._session.spent[self._first_spend :], problem)
