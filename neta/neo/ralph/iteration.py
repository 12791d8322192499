"""One iteration: the model's turn, the host's checks, and a rollback if the turn made things worse."""

import time
from collections.abc import Callable
from contextlib import nullcontext

import anyio
from anyio.to_thread import run_sync
from msgspec import Struct

from neta.base.errors import Refused
from neta.base.text import clip, encodable, one_line
from neta.confine.checks import Check
from neta.neo.base.actions import Action
from neta.neo.base.events import Answer, Event, ToolFinished, ToolStarted, Watcher
from neta.neo.base.messages import ToolUse
from neta.neo.core.conversation import Conversation
from neta.neo.core.outcome import TurnOutcome
from neta.neo.providers.prices import as_json, total
from neta.neo.ralph import rules
from neta.neo.ralph.checks import VerifyCommands
from neta.neo.ralph.records import Carry, LedgerEntry, Records
from neta.neo.ralph.tree import State, TreeChange, WorkingTree
from neta.repo.observer import HoldingObserver
from neta.repo.snapshot import Snapshot

SUMMARY_KEPT = 8000
PATCH_KEPT = 20_000
PATHS_KEPT = 200


class _Observed(Struct):
    """Tells the observer when the model's tools run."""

    watcher: Watcher
    observer: HoldingObserver

    async def show(self, event: Event) -> None:
        if isinstance(event, ToolStarted) and event.action and event.action.effect != "none":
            await self.observer.call_begins(event.call.id, f"{event.action.title}\n{event.action.path or ''}")
        elif isinstance(event, ToolFinished):
            await self.observer.call_ends(event.call.id)
        await self.watcher.show(event)

    async def approve(self, call: ToolUse, action: Action) -> Answer:
        return await self.watcher.approve(call, action)


class Iterations(Struct):
    conversation: Conversation
    watcher: Watcher
    records: Records
    tree: WorkingTree
    checks: VerifyCommands
    say: Callable[[str], None]
    _observer: HoldingObserver | None = None

    async def run(
        self, entry: LedgerEntry, prompt: str, before: State, standing: list[Check], carry: Carry
    ) -> TurnOutcome:
        """Fills `entry` in as it goes, so that it tells the truth wherever this is cut short."""
        conversation, processes = self.conversation, self.conversation.processes
        spent_before = len(conversation.session.spent)
        observer = self._observer = self.tree.observer(before, processes)
        try:
            processes.marks = self.tree.marks()
            outcome = await conversation.ask(prompt, _Observed(self.watcher, observer) if observer else self.watcher)
        finally:
            processes.marks = {}
            entry.cost = as_json(total(conversation.session.spent[spent_before:]))
            await processes.end_all()  # nothing of the model's may write while the host judges
        entry.stop = outcome.stop
        entry.summary = clip(encodable("\n".join(filter(None, (outcome.text, outcome.problem)))), SUMMARY_KEPT)
        change = await self._change_since(before)
        changed = bool(change.paths) or change.committed
        if outcome.stop == "cancelled" or (outcome.stop == "error" and not changed):
            return outcome
        async with observer.checking() if observer else nullcontext():
            entry.verification = await self.checks.run(processes)
        verdict = rules.judge(standing, entry.verification, carry, changed, outcome.stop == "done")
        with anyio.CancelScope(shield=True):
            if verdict != "rolled_back":
                self.note(entry, change)
                entry.verdict = verdict
            elif isinstance(before, Snapshot) and observer:
                await self._roll_back(entry, before, observer)
            else:
                self.note(entry, change)
                entry.verdict = "failed"
                entry.warnings.append("It broke a check that had passed, and without git it cannot be rolled back.")
        flaky = [one_line(check.command, 120) for check in entry.verification if check.flaky]
        entry.warnings += [f"`{command}` is flaky: it failed, and then passed." for command in flaky]
        return outcome

    def note(self, entry: LedgerEntry, change: TreeChange) -> None:
        entry.changed = [encodable(path) for path in change.paths[:PATHS_KEPT]]
        entry.warnings += change.warnings
        if change.patch:
            entry.patch_file = self.records.keep_patch(entry, change.patch)
            entry.patch = clip(change.patch.decode(errors="replace"), PATCH_KEPT, f"see {entry.patch_file}")

    async def close(self, entry: LedgerEntry, before: State | None, timed: bool = True) -> None:
        """Write the ledger's line. The work of an interrupted iteration stays in the tree."""
        if entry.verdict == "interrupted" and before is not None and not entry.patch_file:
            try:
                self.note(entry, await self._change_since(before))
            except Refused as error:
                entry.warnings.append(f"Its patch could not be saved. {error}")
        entry.seconds = round(time.time() - entry.started, 3) if timed else None
        self.records.append(entry)
        self._observer = None

    async def _change_since(self, before: State) -> TreeChange:
        if self._observer:
            self.tree.require_repository()
            await self._observer.catch_up()
        evidence = self._observer.evidence if self._observer else None
        return await run_sync(self.tree.change_since, before, evidence, self.checks.commands)

    async def _roll_back(self, entry: LedgerEntry, before: Snapshot, observer: HoldingObserver) -> None:
        # Worked out again, so that the patch holds all that goes: a check may have changed the model's files.
        self.note(entry, await run_sync(self.tree.change_since, before, observer.evidence))
        entry.verdict = "failed"  # if git refuses
        entry.warnings += await run_sync(self.tree.roll_back, before, observer.evidence)
        entry.verdict = "rolled_back"
        kept = f" Its patch is in {entry.patch_file}." if entry.patch_file else ""
        self.say(f"  It broke a check that had passed, so it was rolled back.{kept}")
