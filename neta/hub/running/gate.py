"""Holds a worker's call until the person has answered, during one turn."""

from collections import Counter
from dataclasses import replace

from neta.acp.calls import ToolCall
from neta.backends import permissions
from neta.backends.agent import RunningAgent
from neta.backends.asking import Asked, needs_person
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
        agent: RunningAgent,
        controls: Controls,
        recorder: Recorder,
        on_call: OnCall,
    ) -> None:
        self._session, self._id, self._agent = session, worker_id, agent
        self._controls, self._recorder, self._on_call = controls, recorder, on_call
        self._granted: Counter[str] = Counter()  # to a hook, by rule: the agent may go on to ask over ACP too

    async def over_acp(self, call: ToolCall) -> str | None:
        if not (asked := needs_person(call, self._agent.spec)):
            return None
        if self._granted[asked.rule]:
            self._granted[asked.rule] -= 1
            return None
        answer = await self._ask(asked)
        if answer.explained:  # the protocol's answer has no room for words
            notice = _notice(call, answer)
            if not (self._agent.client.steerable and await self._agent.client.steer(notice)):
                self._controls.owe(notice)
        return None if answer.allowed else answer.reason

    async def by_hook(self, call: ToolCall) -> str | None:
        """For a caller that shows the model our refusal."""
        if not (asked := needs_person(call, self._agent.spec)):
            return None
        if not (reason := permissions.refusal(call, self._agent.spec)):
            answer = await self._ask(asked)
            if answer.allowed:
                self._granted[asked.rule] += 1
                if answer.explained:
                    self._controls.owe(_notice(call, answer))
                return None
            reason = answer.reason
        self._recorder.refused(call, reason)
        return reason

    async def _ask(self, asked: Asked) -> Answer:
        spec = self._agent.spec
        # A call that waits writes nothing, so what changes in the checkout meanwhile is the person's.
        held = {i: c for i, c in self._agent.calls.items() if (its := needs_person(c, spec)) and its.rule == asked.rule}
        for call_id, call in held.items():
            self._on_call(call_id, replace(call, status="completed"))
        try:
            with self._controls.clocks_stopped():
                return await self._session.questions.ask(self._id, asked, str(spec.directory))
        finally:
            for call_id, call in held.items():
                self._on_call(call_id, call)


def _notice(call: ToolCall, answer: Answer) -> str:
    return f"About `{one_line(call.command or call.title)}`: {answer.reason}"
