"""The loop itself: takes the lease, picks up where the checkpoint stands, and goes task by task to an ending."""

import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio
from anyio.to_thread import run_sync
from msgspec import Struct, field

from neta.base.errors import Refused
from neta.base.text import count, one_line
from neta.confine.checks import Check
from neta.confine.processes import name_for, open_processes, owner_for
from neta.confine.trees import end_leftovers
from neta.neo.base.events import Watcher
from neta.neo.base.lease import Lease
from neta.neo.base.messages import Spend
from neta.neo.core.conversation import Conversation
from neta.neo.core.outcome import TurnOutcome
from neta.neo.history.sessions import control_folders
from neta.neo.providers.keys import what_is_missing
from neta.neo.ralph import passes, rules
from neta.neo.ralph.checks import VerifyCommands
from neta.neo.ralph.iteration import Iterations
from neta.neo.ralph.plan import Plan, Task
from neta.neo.ralph.records import Carry, Checkpoint, Ending, LedgerEntry, Records
from neta.neo.ralph.tree import WorkingTree
from neta.repo.layout import Layout
from neta.repo.snapshot import Snapshot

_BUSY = "A Ralph loop is already running in this working tree, in {holder}. Wait, or end it with `neo ralph stop`."
_UNVERIFIED = (
    "Nothing was verified, so the work may or may not be right. Set ralph_verify_commands, or pass --verify COMMAND."
)


class Report(Struct):
    state: Ending = "stopped"
    message: str = "Stopped. The work so far is kept; give the same goal again to go on."
    iterations: int = 0
    text: str = ""  # the model's last reply
    session: str | None = None  # its last session
    spent: list[Spend] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n".join([f"Ralph: {self.message}", *(f"Warning: {warning}" for warning in self.warnings)])


def lease_for(layout: Layout) -> Lease:
    """One for a whole working tree, since a rollback reaches all of it."""
    return Lease(control_folders(layout)[0] / "ralph" / f"{name_for(layout.root)}.lease")


class Loop:
    """It starts in the conversation's session, and leaves the conversation in that one."""

    def __init__(self, conversation: Conversation, plan: Plan, watcher: Watcher, say: Callable[[str], None]) -> None:
        conversation.require_writing("The Ralph loop")
        if missing := what_is_missing(conversation.config, conversation.client.keys):
            raise Refused(missing)
        self._conversation, self._plan, self._say = conversation, plan, say
        self._config, self._first_session = conversation.config, conversation.session
        self._owner = owner_for(conversation.layout.root)
        self._records = Records(conversation.workspace.root, self._config)
        self._records.refuse_links()
        self._tree = WorkingTree(self._records)
        self._checks = VerifyCommands(self._config, conversation.workspace.root, say)
        self._iterations = Iterations(conversation, watcher, self._records, self._tree, self._checks, say)
        self._checkpoint = Checkpoint(run=f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}")
        self._standing: list[Check] = []  # the results for the tree as it is
        self._scope = anyio.CancelScope()
        self._open = {task.key: task for task in plan.tasks if task.passes is False}  # not yet verified
        self.report = Report()

    def stop(self) -> None:
        self._scope.cancel()

    async def run(self, under_way: Callable[[], None] = lambda: None) -> Report:
        """Refused if it cannot start. Whatever happens later is in the report."""
        lease = lease_for(self._conversation.layout)
        async with lease.held(_BUSY, self.stop):
            with anyio.CancelScope(shield=True):
                if lease.abandoned:
                    await run_sync(end_leftovers, self._owner)
                await self._pick_up()
            try:
                async with self._borrowing():
                    with self._scope:
                        self._introduce()
                        under_way()
                        self.report.state, self.report.message = await self._work()
            except (Refused, OSError) as error:
                self.report.state, self.report.message = "failed", f"Failed. {error}"
            finally:
                self._checkpoint.state, self._checkpoint.message = self.report.state, self.report.message
                self._save()
        return self.report

    async def _pick_up(self) -> None:
        earlier, last = self._records.load(), self._records.latest(1)
        self._tree.hide_records()
        if earlier:
            self._checkpoint.finished, self._checkpoint.carry = earlier.finished, earlier.carry
            self._checkpoint.prd = earlier.prd
            if entry := earlier.under_way:
                if last and (last[0].run, last[0].iteration) == (entry.run, entry.iteration):
                    entry = last[0]  # the crash came between the ledger and the checkpoint
                else:
                    entry.summary = "Neo was killed during this iteration. What it had changed is still in the tree."
                    await self._iterations.close(entry, earlier.before, timed=False)
                self._absorb(entry)
            elif earlier.carry and earlier.state != "running":
                earlier.carry.rolled_back = False  # the person has seen that ending, and may have done the work since
        prd = self._plan.prd
        self._checkpoint.prd = os.path.relpath(prd, self._records.workspace) if prd else None
        self._checkpoint.goal, self._checkpoint.features = self._plan.tasks[0].title, len(self._plan.tasks)
        self._checkpoint.verify_commands = list(self._checks.commands)
        self._save()

    def _introduce(self) -> None:
        if not self._checks.commands:
            self._say("Ralph: there is no verify command, so nothing will be verified.")
        if not self._tree.in_git:
            self._say("Ralph: this is not a git repository, so there will be no patches and no rollback.")

    async def _work(self) -> tuple[Ending, str]:
        tasks, checked = self._plan.tasks, bool(self._checks.commands)
        finished = self._checkpoint.finished.get(self._checkpoint.prd or "", {})
        good_enough = ("passed",) if checked else ("passed", "unverified")
        to_do = [task for task in tasks if not task.passes and finished.get(task.key) not in good_enough]
        if len(to_do) < len(tasks):
            self._say(f"Ralph: already finished: {len(tasks) - len(to_do)} of {count(len(tasks), 'feature')}.")
        if checked:
            self._say("Ralph: running the checks before any change.")
            self._standing = await self._checks.run(self._conversation.processes)
        for task in to_do:
            self._checkpoint.goal, self._checkpoint.feature = task.title, tasks.index(task) + 1
            if ending := await self._pursue(task):
                return ending
        if not checked:
            return "unverified", _UNVERIFIED
        if not to_do:
            self._checkpoint.goal, self._checkpoint.feature = tasks[-1].title, len(tasks)
            if failing := self._failing():
                return "failed", f"Every feature was finished earlier, but now{failing} Add a feature that mends it."
            return "passed", "Every feature was finished earlier, and verification still passes."
        features = f" for {count(len(to_do), 'feature')}" if len(tasks) > 1 else ""
        return "passed", f"Verification passed{features} after {count(self.report.iterations, 'iteration')}."

    async def _pursue(self, task: Task) -> tuple[Ending, str] | None:
        """None once the task is finished."""
        if not (self._checkpoint.carry and self._checkpoint.carry.task == task.key):
            self._checkpoint.carry = Carry(task=task.key)
        most, idle = self._config.ralph_max_iterations, 0
        for number in range(1, most + 1):
            if self.report.iterations:
                await anyio.sleep(self._config.ralph_sleep_ms / 1000)
            place = f"feature {self._checkpoint.feature} of {len(self._plan.tasks)}, " * (len(self._plan.tasks) > 1)
            self._say(f"Ralph: {place}iteration {number} of {most}: {one_line(task.title, 100)}")
            entry, outcome = await self._iterate(task)
            if entry.verdict in ("passed", "unverified"):
                return None
            if outcome.stop == "cancelled":
                return "stopped", Report().message
            if outcome.stop == "error":
                return "failed", f"Failed. {outcome.problem} Give the same goal again to go on."
            idle = idle + 1 if entry.verdict == "unchanged" else 0
            why = self._failing() or f" the work is unfinished. {outcome.problem or 'It was rolled back.'}"
            if idle >= self._config.ralph_max_idle_iterations:
                return "stalled", f"Gave up: {count(idle, 'iteration')} in a row changed nothing, and{why}"
        return "exhausted", f"Gave up after {count(most, 'iteration')} (ralph_max_iterations):{why}"

    async def _iterate(self, task: Task) -> tuple[LedgerEntry, TurnOutcome]:
        conversation, checkpoint, report = self._conversation, self._checkpoint, self.report
        before = await run_sync(self._tree.state)
        if isinstance(before, Snapshot) and before.unfinished and not report.iterations:
            self._say(f"Ralph: a {before.unfinished} is unfinished, and a rollback cannot return to the middle of one.")
        if report.iterations and self._config.ralph_fresh_session:
            self._enter_fresh_session()
        report.iterations = checkpoint.iteration = report.iterations + 1
        report.session, spent_before = conversation.session.id, len(conversation.session.spent)
        entry = checkpoint.under_way = LedgerEntry(
            run=checkpoint.run,
            iteration=checkpoint.iteration,
            task=task.key,
            goal=task.title,
            session=report.session,
            started=time.time(),
        )
        checkpoint.before = before if isinstance(before, Snapshot) else None
        self._save()
        carry = checkpoint.carry or Carry(task=task.key)
        prompt = rules.prompt(task, carry, self._standing, min(24_000, conversation.context_size))
        try:
            outcome = await self._iterations.run(entry, prompt, before, self._standing, carry)
        finally:
            report.spent += conversation.session.spent[spent_before:]
            with anyio.CancelScope(shield=True):
                await self._iterations.close(entry, before)
            self._absorb(entry)
            self._keep_passes(entry)
            self._save()
            report.warnings += [warning for warning in entry.warnings if warning not in report.warnings]
        report.text = outcome.text
        if entry.verification and entry.verdict != "rolled_back":
            self._standing = entry.verification
        if entry.verdict == "passed" and self._tree.in_git and not (entry.changed or carry.changed):
            report.warnings.append(f"No file that git watches was changed for: {one_line(task.title, 100)}")
        return entry, outcome

    def _absorb(self, entry: LedgerEntry) -> None:
        checkpoint = self._checkpoint
        checkpoint.under_way = checkpoint.before = None
        if entry.verdict == "passed" or entry.verdict == "unverified":
            checkpoint.carry = None
            if checkpoint.prd:
                checkpoint.finished.setdefault(checkpoint.prd, {})[entry.task] = entry.verdict
        else:
            checkpoint.carry = rules.carried(checkpoint.carry or Carry(task=entry.task), entry)

    def _keep_passes(self, entry: LedgerEntry) -> None:
        """Once the file says that a task passes, the file is the record, and a person may set it back."""
        if not (file := self._plan.prd) or not self._open:
            return
        verified = self._open.pop(entry.task, None) if entry.verdict == "passed" else None
        try:
            flags = passes.flags_in(file)
            for task in [task for key, task in self._open.items() if flags.get(key)]:
                passes.set_passes(file, task.key, False)
                self.report.warnings.append(f"Marked as passing with no verification, and set back: {task.title}")
            if verified and flags.get(verified.key) is False:
                passes.set_passes(file, verified.key, True)
            if verified and flags.get(verified.key) is not None:
                del self._checkpoint.finished[self._checkpoint.prd or ""][verified.key]
        except (Refused, OSError) as error:
            self.report.warnings.append(f"The passes of {file.name} could not be brought up to date. {error}")

    def _failing(self) -> str:
        failing = [f"`{one_line(check.command, 80)}`" for check in self._standing if not check.passed]
        return f" {' and '.join(failing)} {'fails' if len(failing) == 1 else 'fail'}." if failing else ""

    def _save(self) -> None:
        self._checkpoint.updated = time.time()
        self._records.save(self._checkpoint)

    def _enter_fresh_session(self) -> None:
        if self._conversation.session is not self._first_session:
            self._conversation.session.close()
        self._conversation.session = self._conversation.sessions.new()

    @asynccontextmanager
    async def _borrowing(self) -> AsyncIterator[None]:
        conversation, its_processes = self._conversation, self._conversation.processes
        try:
            async with open_processes(self._owner) as conversation.processes:
                yield
        finally:
            if conversation.session is not self._first_session:
                conversation.session.close()
            conversation.session, conversation.processes = self._first_session, its_processes
