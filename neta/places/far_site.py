"""The hub's stand-ins for the agent and the commands that run on another machine."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace

import anyio

from neta.acp.calls import ToolCall
from neta.acp.peer import Json
from neta.backends.agent import Agent, Listener, Objection
from neta.backends.asking import Asked
from neta.backends.backend import Backend
from neta.backends.failures import AgentFailure, NotReopened
from neta.backends.specs import Tokens
from neta.confine.refusals import names_a_refusal
from neta.places import messages
from neta.places.link import Link, LinkLost
from neta.places.messages import AgentFacts, Running, Starting
from neta.places.site import Ran, Use

Translation = Callable[[str], Awaitable[str]]  # makes a prompt fit for there


class FarSite:
    def __init__(
        self,
        link: Link,
        directory: str,
        title: str,
        model: str | None,
        translate: Translation,
        remark: Callable[[str], None],
    ) -> None:
        self._link, self._directory, self._title, self._model = link, directory, title, model
        self._translate, self._remark = translate, remark

    @asynccontextmanager
    async def agent(self, backend: Backend, conversation: str | None, seconds: float) -> AsyncIterator[Agent]:
        agent = FarAgent(self._link, backend, self._directory, self._translate)
        settings = backend.settings.model_dump(by_alias=True, exclude_unset=True)
        starting = Starting(backend.name, settings, self._title, self._model, conversation, seconds)
        try:
            agent.learn(await self._link.call(messages.START, starting))
            yield agent
        finally:
            with anyio.CancelScope(shield=True), suppress(LinkLost), self._with_processes():
                await self._link.call(messages.STOP, None)

    @contextmanager
    def _with_processes(self) -> Iterator[None]:
        """Around a call at whose end they are gone, unless the link went first."""
        link = self._link
        try:
            yield
        except BaseException:
            if link.ended.is_set():
                self._remark(
                    f"the end of its processes on {link.other} is not confirmed, as the link was lost; "
                    f"they end by themselves within {link.lease:g} s of that"
                )
            raise

    async def run(self, command: str, use: Use, seconds: float, limit: int) -> Ran:
        with self._with_processes():
            ran = await self._link.call(messages.RUN, Running(command, use, seconds, limit))
        output = ran.done.output.replace("the whole output is in ", f"the whole output is on {self._link.other}, in ")
        return replace(ran, done=replace(ran.done, output=output))

    async def refusals(self, command: str, output: str) -> list[str]:
        with suppress(LinkLost):  # the turn reports that
            return await self._link.call(messages.REFUSALS, (command, output)) if names_a_refusal(output) else []
        return []


class FarAgent:
    def __init__(self, link: Link, backend: Backend, directory: str, translate: Translation) -> None:
        self._link, self.backend, self._directory, self._translate = link, backend, directory, translate
        self.conversation, self.steerable, self.model_refusal, self.left_out = "", False, "", ""
        self.model: str | None = None
        self.reply: Json = {}
        self._exited = False
        self._listener: Listener | None = None
        self._gate: Objection | None = None
        link.listen(messages.UPDATED, lambda update: self._tell(lambda to: to.updated(update)))
        link.listen(messages.CALLED, lambda parts: self._tell(lambda to: to.called(*parts)))
        link.listen(messages.REFUSED, lambda parts: self._tell(lambda to: to.refused(*parts)))
        link.listen(messages.NOISE, lambda text: self._tell(lambda to: to.noise(text)))
        link.listen(messages.EXITED, lambda _: setattr(self, "_exited", True))
        link.offer(messages.GATE, self._ask_gate)

    def _tell(self, news: Callable[[Listener], None]) -> None:
        if self._listener:
            news(self._listener)

    async def _ask_gate(self, call: ToolCall) -> str | None:
        if self._listener is None:
            return "its turn has ended"
        return await self._gate(call) if self._gate else None

    def learn(self, facts: AgentFacts) -> None:
        self.reply = facts.reply
        if failure := facts.failure:
            kind = NotReopened if failure.not_reopened else AgentFailure
            raise kind(failure.cause, f"on {self._link.other}, {failure.detail}", failure.resets_at)
        self.conversation, self.steerable, self.left_out = facts.conversation, facts.steerable, facts.left_out
        self.model, self.model_refusal = facts.model, facts.model_refusal

    @property
    def exited(self) -> bool:
        return self._exited

    @property
    def directory(self) -> str:
        return f"{self._link.other}:{self._directory}"

    async def prompt(self, text: str, listener: Listener, gate: Objection | None = None) -> Json:
        self._listener, self._gate, self.reply = listener, gate, {}
        try:
            self.learn(await self._link.call(messages.PROMPT, await self._translate(text)))
        finally:
            self._listener = None
        return self.reply

    async def cancel(self) -> None:
        self._link.tell(messages.CANCEL, None)

    async def steer(self, text: str) -> bool:
        with suppress(LinkLost):
            return await self._link.call(messages.STEER, text)
        return False

    async def tokens(self, reply: Json) -> Tokens | None:
        return await self._link.call(messages.TOKENS, reply)

    async def needs_person(self, call: ToolCall) -> Asked | None:
        return await self._link.call(messages.NEEDS_PERSON, call)

    async def refusal(self, call: ToolCall) -> str | None:
        return await self._link.call(messages.REFUSAL, call)

    def waiting_under(self, rule: str) -> dict[str, ToolCall]:
        """None needs to be known: nobody else writes in a far tree."""
        return {}
