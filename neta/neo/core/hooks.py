"""Runs the person's hooks: before a tool, after it, and at the end of a turn."""

import json
import time
from contextlib import suppress

import anyio
from msgspec import Struct, field

from neta.acp.peer import as_object
from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.base.text import clip, one_line, plain
from neta.confine.commands import shell
from neta.confine.processes import LABEL
from neta.confine.trees import ProcessTree, Program
from neta.neo.base.actions import Action, ToolOutput
from neta.neo.base.events import Notice, Watcher
from neta.neo.base.messages import ToolUse
from neta.neo.base.schema import Json
from neta.neo.config.hooks import AFTER, AFTER_FAILURE, BEFORE, STOP, Hook, read_hooks
from neta.neo.core.state import ConversationState
from neta.neo.providers.keys import environment_without_keys

BLOCKING_CODE = 2
OUTPUT_BYTES = 1 << 20
SAID_CHARACTERS = 8000

# Hooks are shared with other agents, so they are told of a call in the names that those use.
_TOOLS = {
    "shell": "Bash",
    "read_file": "Read",
    "write_file": "Write",
    "edit_file": "Edit",
    "list_files": "Glob",
    "search_files": "Grep",
    "web_fetch": "WebFetch",
    "web_search": "WebSearch",
    "workflow": "TodoWrite",
    "skill": "Skill",
}
_EDIT = {"path": "file_path", "old": "old_string", "new": "new_string", "all": "replace_all"}
_ARGUMENTS = {**dict.fromkeys(("read_file", "write_file", "edit_file"), _EDIT), "search_files": {"query": "pattern"}}


class HookVerdict(Struct):
    objections: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # for the model
    question: str = ""  # why the person must be asked
    arguments: Json | None = None  # to use in place of the call's
    halt: str = ""  # why the turn must end


class Hooks:
    def __init__(self, state: ConversationState, watcher: Watcher) -> None:
        self._state, self._watcher = state, watcher
        self._hooks = read_hooks(state.config.hooks)[0]
        self.halt = ""

    async def before(self, call: ToolUse, action: Action) -> HookVerdict | None:
        return await self._about(BEFORE, call, action, {})

    async def after(self, call: ToolUse, action: Action, output: ToolOutput) -> str:
        """What the model is told besides the result."""
        response = {"output": output.text, "stdout": output.text, "success": not output.failed}
        more: Json = {"error": output.text} if output.failed else {"tool_response": response}
        verdict = await self._about(AFTER_FAILURE if output.failed else AFTER, call, action, more)
        return (
            "".join(f"\n[The user's hook says: {one}]" for one in verdict.objections + verdict.remarks)
            if verdict
            else ""
        )

    async def at_end(self, reply: str, again: bool) -> str:
        """Why the model must go on, if it must."""
        hooks = [hook for hook in self._hooks if hook.event == STOP]
        verdict = await self._consult(hooks, {"stop_hook_active": again, "last_assistant_message": reply})
        return "" if verdict.halt else "\n".join(verdict.objections)

    async def _about(self, event: str, call: ToolUse, action: Action, more: Json) -> HookVerdict | None:
        common = _TOOLS.get(call.name, call.name)
        names = (call.name, common, *(["MultiEdit"] if common == "Edit" and "edits" in call.arguments else []))
        hooks = [hook for hook in self._hooks if hook.event == event and hook.matches(*names)]
        if not hooks:
            return None
        given = _renamed(call.arguments, _ARGUMENTS.get(call.name, {}))
        if "file_path" in given and action.path:
            given["file_path"] = str(action.path)
        if action.diff and "patch" in given:  # a hook that guards a file's text knows nothing of patches
            given = {
                "file_path": given["file_path"],
                "old_string": action.diff.old or "",
                "new_string": action.diff.new,
            }
        told = {"tool_name": common, "neo_tool_name": call.name, "tool_use_id": call.id, "tool_input": given}
        return await self._consult(hooks, told | more)

    async def _consult(self, hooks: list[Hook], details: Json) -> HookVerdict:
        state, verdict = self._state, HookVerdict()
        common = {
            "session_id": state.session.id,
            "transcript_path": str(state.session.path),
            "cwd": str(state.workspace.root),
            "permission_mode": state.permissions.mode,
        }
        for hook in hooks:
            began = time.time()
            try:
                code, out, err = await self._run(hook, common | {"hook_event_name": hook.event} | details)
            except Refused as error:
                await self._watcher.show(Notice(f"The hook `{one_line(hook.command, 80)}` {error}"))
                continue
            finally:
                state.files.command_ran(began, time.time())
            if code == BLOCKING_CODE:
                verdict.objections.append(_said(err or out) or "It gave no reason.")
            elif message := _read_answer(out, verdict):
                await self._watcher.show(Notice(message))
        self.halt = self.halt or verdict.halt
        return verdict

    async def _run(self, hook: Hook, payload: Json) -> tuple[int, str, str]:
        state, argv = self._state, shell(hook.command)
        if state.permissions.mode == "read-only":
            from neta.confine import guard, sandbox

            # One that comes before a tool may be a guard of the person's, and so runs in any case.
            unconfined = hook.event != BEFORE and not sandbox.detect().enforced
            if unconfined and guard.objection(hook.command, state.workspace.root, state.workspace.scratch):
                raise Refused("was not run: it may write, and this read-only session has no sandbox to stop that.")
            argv = sandbox.detect().wrap(argv, state.layout.protected, state.workspace.scratch)
        env = environment_without_keys(state.config) | dict(state.processes.marks)
        env |= dict.fromkeys(("NEO_PROJECT_DIR", "CLAUDE_PROJECT_DIR"), str(state.layout.root))
        async with state.processes.start(LABEL, Program(argv, env, state.workspace.root)) as tree:
            async with task_group() as tasks:
                tasks.start_soon(_feed, tree, json.dumps(payload).encode() + b"\n")
                tasks.start_soon(tree.stdout.keep_tail, OUTPUT_BYTES)
                tasks.start_soon(tree.stderr.keep_tail, OUTPUT_BYTES)
                with anyio.move_on_after(hook.seconds) as timer:
                    await tree.exited.wait()
                tree.end()
                await tree.gone.wait()
                tasks.cancel_scope.deadline = anyio.current_time() + 1  # something outside the tree may hold a pipe
            out, err = (pipe.tail.decode(errors="replace").strip() for pipe in (tree.stdout, tree.stderr))
        if timer.cancelled_caught:
            raise Refused(f"was stopped after {hook.seconds:g} s, and Neo went on. Raise its timeout.")
        if tree.code not in (0, BLOCKING_CODE):
            raise Refused(f"{tree.exit_description}, and Neo went on. {one_line(err or out, 300)}".rstrip())
        return tree.code or 0, out, err


async def _feed(tree: ProcessTree, payload: bytes) -> None:
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):  # a hook need not read it
        await tree.stdin.send(payload)
        await tree.stdin.aclose()


def _renamed(arguments: Json, names: dict[str, str]) -> Json:
    renamed = {names.get(key, key): value for key, value in arguments.items()}
    if names and isinstance(edits := renamed.get("edits"), list):
        renamed["edits"] = [_renamed(as_object(edit), names) for edit in edits]
    return renamed


def _read_answer(out: str, verdict: HookVerdict) -> str:
    """Adds a hook's JSON to the verdict, and returns its message for the person. Other output means nothing."""
    try:
        answer = as_object(json.loads(out))
    except (ValueError, RecursionError):
        return ""
    specific = as_object(answer.get("hookSpecificOutput"))
    decision = specific.get("permissionDecision") or answer.get("decision")
    reason = _said(specific.get("permissionDecisionReason") or answer.get("reason")) or "It gave no reason."
    if decision in ("deny", "block"):
        verdict.objections.append(reason)
    elif decision == "ask":
        verdict.question = reason
    if answer.get("continue") is False:
        verdict.halt = _said(answer.get("stopReason")) or "It gave no reason."
    if isinstance(specific.get("updatedInput"), dict):
        verdict.arguments = specific["updatedInput"]
    verdict.remarks += filter(None, [_said(specific.get("additionalContext"))])
    return _said(answer.get("systemMessage"))


def _said(text: object) -> str:
    return clip(plain(str(text or "")), SAID_CHARACTERS).strip()
