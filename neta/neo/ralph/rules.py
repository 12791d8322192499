"""What an iteration's results mean, and what the next one is told. No I/O."""

from collections.abc import Sequence

from neta.base.text import clip, one_line
from neta.confine.checks import Check
from neta.neo.ralph.checks import exit_description
from neta.neo.ralph.plan import Task
from neta.neo.ralph.records import Carry, LedgerEntry, Verdict

SUMMARY_LIMIT = 2000
FAILURES_LIMIT = 8000
HISTORY_LINES = 5

_STANDING = (
    "You work in a loop, and nobody will answer questions. End with a short summary of what you did, what you "
    "learned and what is left: the next iteration may know nothing else."
)
_CHECKED = (
    "When you stop, the host runs these commands, and the work counts only if all of them pass. Do not weaken them "
    "or the tests. A change that breaks one which passes now is rolled back."
)


def broken(before: Sequence[Check], after: Sequence[Check]) -> list[Check]:
    return [now for then, now in zip(before, after, strict=True) if then.passed and not now.passed]


def judge(before: Sequence[Check], after: Sequence[Check], carry: Carry, changed: bool, finished: bool) -> Verdict:
    """`finished` is whether the model's turn came to its own end. Checks that pass do not make up for that."""
    if changed and broken(before, after):
        return "rolled_back"
    mended = bool(broken(after, before))
    # Checks that pass only because all the work was taken back say nothing about the goal.
    only_undone = carry.rolled_back and not (carry.changed or changed or mended)
    if finished and all(check.passed for check in after) and not only_undone:
        return "passed" if after else "unverified"
    return "failed" if changed or mended else "unchanged"


def carried(carry: Carry, entry: LedgerEntry) -> Carry:
    undone = entry.verdict == "rolled_back"
    line = f"Iteration {entry.iteration}, {entry.verdict.replace('_', ' ')}: {one_line(entry.summary, 200)}"
    return Carry(
        task=carry.task,
        history=[*carry.history, line][-HISTORY_LINES:],
        summary=clip(entry.summary, SUMMARY_LIMIT) or carry.summary,
        undone=_undone(entry) if undone else "" if entry.changed else carry.undone,
        changed=carry.changed or (bool(entry.changed) and not undone),
        rolled_back=carry.rolled_back or undone,
    )


def prompt(task: Task, carry: Carry, checks: Sequence[Check], room: int) -> str:
    """`checks` are the results for the tree as it stands. What is carried takes at most about `room` characters."""
    parts = [task.text, _STANDING]
    if checks:
        parts.append("\n".join([_CHECKED, *(f"$ {check.command}" for check in checks)]))
    if carry.history:
        parts.append(clip("\n".join(["So far:", *carry.history]), room // 8))
    if carry.summary:
        parts.append(f"The last summary:\n{clip(carry.summary, room // 8)}")
    if carry.undone:
        parts.append(clip(carry.undone, room // 3))
    if failures := _failures(checks):
        parts.append(f"These fail now:\n{clip(failures, room // 3)}")
    return "\n\n".join(parts)


def _undone(entry: LedgerEntry) -> str:
    kept = f" Its changes are kept in {entry.patch_file}, for `git apply`." if entry.patch_file else ""
    return (
        f"Iteration {entry.iteration} broke a check that had passed, and was rolled back.{kept} "
        f"With those changes:\n{_failures(entry.verification)}"
    )


def _failures(checks: Sequence[Check]) -> str:
    failing = [check for check in checks if not check.passed]
    share = max(200, FAILURES_LIMIT // max(1, len(failing)))
    told = [f"$ {one_line(one.command)}\n{clip(one.output, share)}\n[{exit_description(one)}]" for one in failing]
    return clip("\n".join(told), FAILURES_LIMIT * 2)
