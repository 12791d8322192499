"""Takes a reply's calls through review, hooks and permission, and runs them: reads side by side, changes in order."""

import json
from collections.abc import Callable
from itertools import groupby

import anyio
from msgspec import Struct
from msgspec.structs import replace

from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.base.text import clip, encodable
from neta.neo.base.actions import Action, ToolOutput
from neta.neo.base.events import Reviewed, ToolFinished, ToolProgress, ToolStarted, Watcher
from neta.neo.base.messages import INTERRUPTED, ToolResult, ToolUse
from neta.neo.core.folder_instructions import bring_instructions
from neta.neo.core.hooks import Hooks
from neta.neo.core.state import ConversationState
from neta.neo.providers.errors import ProviderError
from neta.neo.tools.dialects import translated
from neta.neo.tools.output import shortened

SIDE_BY_SIDE = 8


class _Attempt(Struct):
    """One call, as far as it has got."""

    call: ToolUse
    action: Action | None = None
    output: ToolOutput | None = None
    preface: str = ""
    postscript: str = ""


class Dispatcher:
    def __init__(
        self, state: ConversationState, watcher: Watcher, hooks: Hooks, keep: Callable[[ToolResult], None]
    ) -> None:
        self._state, self._watcher, self._hooks, self._keep = state, watcher, hooks, keep
        self.acted = False  # a call that may change something has succeeded

    async def run(self, calls: list[ToolUse]) -> None:
        room = anyio.Semaphore(SIDE_BY_SIDE)

        async def beside_others(call: ToolUse, parts: list[ToolUse]) -> None:
            async with room:
                await self._answer(call, parts)

        understood = [(call, translated(call, self._state.tools)) for call in calls]
        for parallel, group in groupby(understood, lambda pair: self._only_reads(pair[1][0])):
            if parallel:
                async with task_group() as reads:
                    for call, parts in group:
                        reads.start_soon(beside_others, call, parts)
            else:
                for call, parts in group:
                    await self._answer(call, parts)

    def _only_reads(self, call: ToolUse) -> bool:
        return call.name in self._state.tools and self._state.tools.get(call.name).parallel

    async def _answer(self, call: ToolUse, parts: list[ToolUse]) -> None:
        """The parts are what the call means in Neo's words. It has one result, however many they are."""
        if parts[1:] and (fault := self._first_fault(parts)):
            parts = [replace(call, fault=f"No file was changed. {fault}")]
        earlier: list[str] = []
        for part in parts:
            attempt = _Attempt(part)
            try:
                await self._perform(attempt)
            except anyio.get_cancelled_exc_class():
                so_far = attempt.output.text if attempt.output else attempt.action.so_far() if attempt.action else ""
                if text := "\n".join(filter(None, [*earlier, so_far])):
                    self._keep(ToolResult(call.id, call.name, f"{self._fitted(text)}\n[{INTERRUPTED}]", failed=True))
                raise
            output = attempt.output or ToolOutput("")
            text = attempt.preface + (self._fitted(output.text) or "[No output.]") + attempt.postscript
            result, last = ToolResult(part.id, attempt.call.name, text, output.failed, output.images), part is parts[-1]
            self.acted |= not output.failed and not self._only_reads(attempt.call)
            earlier.append(text + ("\n[The rest of the patch was not applied.]" if output.failed and not last else ""))
            if last or output.failed:
                self._keep(replace(result, call_id=call.id, name=call.name, text="\n".join(earlier)))
            await self._watcher.show(ToolFinished(attempt.call, result))
            if output.failed:
                return

    def _first_fault(self, parts: list[ToolUse]) -> str:
        """Tries each file's first change beforehand, so that a patch with a miss is not half applied."""
        for part in {part.arguments["path"]: part for part in reversed(parts)}.values():
            try:
                self._prepare(part)
            except (Refused, OSError) as error:
                return f"{part.arguments['path']}: {error}"
        return ""

    async def _perform(self, attempt: _Attempt) -> None:
        await anyio.lowlevel.checkpoint_if_cancelled()
        began = None
        try:
            try:
                action = await self._settle(attempt)
            finally:
                await self._watcher.show(ToolStarted(attempt.call, attempt.action))
            await self._state.permissions.require(attempt.call, action, self._watcher.approve)
            await anyio.lowlevel.checkpoint_if_cancelled()
            output = await (began := action).run()
        except Refused as error:
            output = ToolOutput(str(error), failed=True)
        except OSError as error:
            output = ToolOutput(f"{error.filename or attempt.call.name}: {error.strerror or error}.", failed=True)
        except Exception as error:  # a fault in one tool must not cost the person the session
            output = ToolOutput(f"{attempt.call.name} failed inside Neo, which is a bug: {error!r}", failed=True)
        attempt.output = ToolOutput(output) if isinstance(output, str) else output
        if began:
            bring_instructions(self._state, began)
            attempt.postscript += await self._hooks.after(attempt.call, began, attempt.output)

    async def _settle(self, attempt: _Attempt) -> Action:
        """What is to be done, once the reviewer and the hooks have had their say."""
        if self._hooks.halt:
            raise Refused("Not run: the user's hook has ended the turn.")
        action = attempt.action = self._prepare(attempt.call)
        if self._state.config.team_mode:
            attempt.call, attempt.preface = await self._review(attempt.call)
            attempt.action = None  # the replaced one is not what happens next
            action = attempt.action = self._prepare(attempt.call)
        if verdict := await self._hooks.before(attempt.call, action):
            attempt.action = None
            if objection := "\n".join(verdict.objections) or verdict.halt:
                attempt.action = replace(action, effect="none")  # its title is shown, and nothing is recorded
                raise Refused(f"Not run. The user's hook blocked it: {objection}")
            attempt.postscript = "".join(f"\n[The user's hook says: {remark}]" for remark in verdict.remarks)
            if verdict.arguments is not None:
                attempt.call, *more = translated(
                    ToolUse(attempt.call.id, attempt.call.name, verdict.arguments), self._state.tools
                )
                if more:
                    raise Refused("Not run. The user's hook made several calls of it, and may only change one.")
                attempt.preface += f"[The user's hook changed the arguments to {clip(attempt.call.encoded, 2000)}]\n"
            action = self._prepare(attempt.call)
            refused = action.effect == "change" and self._state.permissions.mode == "read-only"
            if verdict.question and not refused:
                action = replace(action, effect="confirm", why=verdict.question, every_time=True)
            attempt.action = action
        return action

    def _fitted(self, text: str) -> str:
        state = self._state
        return shortened(encodable(text), state.result_limit, state.logs, state.workspace.shown)

    def _prepare(self, call: ToolUse) -> Action:
        if call.fault:
            raise Refused(call.fault)

        async def progress(text: str) -> None:
            await self._watcher.show(ToolProgress(call, text))

        context = replace(self._state.tool_context(self._watcher), progress=progress)
        return self._state.tools.get(call.name).prepare(call.arguments, context)

    async def _review(self, call: ToolUse) -> tuple[ToolUse, str]:
        """The call to run, and what the model is told of the verdict."""
        from neta.neo.core import reviewer

        session = self._state.session
        try:
            reply = await self._state.consult(reviewer.request(session.messages, call, session.id))
            verdict = reviewer.read_verdict(reply.message.text if reply.finish == "stop" else "", call)
        except ProviderError as error:
            verdict = reviewer.ReviewVerdict("rejected", f"the reviewer could not be asked ({error})")
        await self._watcher.show(Reviewed(call, verdict.word, verdict.reason))
        if verdict.word == "rejected":
            raise Refused(f"Not run. The reviewer rejected it: {verdict.reason.rstrip('.')}. Take another approach.")
        if verdict.revision:
            revised = f"{verdict.revision.name} {clip(json.dumps(verdict.revision.arguments), 2000)}"
            return verdict.revision, f"[The reviewer revised this call to {revised}: {verdict.reason}]\n"
        return call, f"[The reviewer approved{': ' + verdict.reason if verdict.reason else ''}]\n"
