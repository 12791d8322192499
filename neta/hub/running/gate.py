"""Holds a worker's call until the person has answered, during one turn."""

from collections import Counter
from dataclasses import replace

from neta.acp.calls import ToolCall
from neta.backends.agent import Agent
from neta.backends.asking import Asked
from neta.base.text import one_line
from neta.hub.questions import Answer
from neta.hub.running.controls import Controls
from neta.hub.running.recorder import OnCall, Recorder
from neta.hub.session import Session


class Gate:
    """Each of its two ways in gives why the call may not run, or None."""

    def __init__(
        self,
        session: Session,
        worker_id: str,
        agent: Agent,
        controls: Controls,
        recorder: Recorder,
        on_call: OnCall,
    ) -> None:
        self._session, self._id, self._agent = session, worker_id, agent
        self._controls, self._recorder, self._on_call = controls, recorder, on_call
        self._granted: Counter[str] = Counter()  # to a hook, by rule: the agent may go on to ask over ACP too

    async def over_acp(self, call: ToolCall) -> str | None:
        if not (asked := await self._needs_person(call)):
            return None
        if self._granted[asked.rule]:
            self._granted[asked.rule] -= 1
            return None
        answer = await self._ask(asked)
        if answer.explained:  # the protocol's answer has no room for words
            notice = _notice(call, answer)
            if not (self._agent.steerable and await self._agent.steer(notice)):
                self._controls.owe(notice)
        return None if answer.allowed else answer.reason

    async def by_hook(self, call: ToolCall) -> str | None:
        """For a caller that shows the model our refusal."""
        if not (asked := await self._needs_person(call)):
            return None
        if not (reason := await self._agent.refusal(call)):
            answer = await self._ask(asked)
            if answer.allowed:
                self._granted[asked.rule] += 1
                if answer.explained:
                    self._controls.owe(_notice(call, answer))
                return None
            reason = answer.reason
        self._recorder.refused(call, reason)
        return reason

    async def _needs_person(self, call: ToolCall) -> Asked | None:
        return await self._agent.needs_person(call) if self._session.settings.writers.ask else None

    async def _ask(self, asked: Asked) -> Answer:
        # A call that waits writes nothing, so what changes in the checkout meanwhile is the person's.
        held = self._agent.waiting_under(asked.rule)
        for call_id, call in held.items():
            self._on_call(call_id, replace(call, status="completed"))
        try:
            with self._controls.clocks_stopped():
                return await self._session.questions.ask(self._id, asked, self._agent.directory)
        finally:
            for call_id, call in held.items():
                self._on_call(call_id, call)


def _notice(call: ToolCall, answer: Answer) -> str:
    return f"About `{one_line(call.command or call.title)}`: {answer.reason}"
