"""`neta report`: a session as Markdown, fit for a pull request."""

from collections.abc import Callable
from contextlib import closing

from neta.base.errors import Refused
from neta.base.markdown import escaped, fenced
from neta.base.text import clip, count
from neta.hub import render
from neta.hub.changes.record import change_of
from neta.hub.operations.diff import landed_diff
from neta.hub.operations.kinds import Arguments, Reply, asking_git
from neta.store.store import Store
from neta.team.change import Change, ChangeState
from neta.team.goal import Goal
from neta.team.worker import Worker

REPORT_QUOTED = 1500
_CHECKS = {True: "passed", False: "**failed**", None: "not run"}


def _goal(goal: Goal | None) -> list[str]:
    if goal is None:
        return []
    revised = goal.working_objective != goal.original_intent
    objective = [f"Objective, at revision {goal.revision}: {escaped(goal.working_objective, 2000)}"] if revised else []
    return ["## Goal", f"Asked: {escaped(goal.original_intent, 2000)}", *objective, f"Status: {goal.status}."]


def _row(worker: Worker) -> str:
    engine = " ".join(filter(None, [worker.backend, render.model(worker)]))
    cells = [f"{worker.id} {worker.name}", f"{worker.tier} {worker.role}", engine, worker.state]
    checks = _CHECKS[worker.verified] if worker.verify or worker.writer else ""
    return f"| {' | '.join(map(escaped, cells))} | {checks} | {escaped(render.dollars(worker.usage)) or 'unknown'} |"


def _account(store: Store, worker: Worker) -> list[str]:
    facts = [
        f"Task: {f'review the change of {worker.reviews}' if worker.reviews else worker.task}",
        *([f"{worker.state.capitalize()}: {worker.reason}"] if worker.reason else []),
    ]
    change = store.changes.find(worker.id)
    seen = [line for line in render.check_lines(worker, change) if not line.startswith("verified")] if change else []
    seen += [*worker.findings, *([render.verdict(change)] if change and change.verdict else [])]
    lines = [f"- {escaped(fact, 600)}" for fact in facts] + [
        f"- Seen by the host: {escaped(line, 20_000)}" for line in seen
    ]
    lines += [f"- Checks {_CHECKS[worker.verified]}: {escaped(' && '.join(worker.verify))}"] if worker.verify else []
    said = store.workers.result(worker.id)
    quote = ["The worker says:", fenced(clip(said, REPORT_QUOTED))] if said else []
    return [f"### {escaped(f'{worker.id} {worker.name}')}", "\n".join(lines), *quote]


def _summary(store: Store, workers: list[Worker]) -> list[str]:
    goal, writers = store.fact(Goal), [worker for worker in workers if worker.writer]
    changes = [(worker, change) for worker in writers if (change := change_of(store, worker)) and not change.empty]
    lines = [
        f"- {escaped(worker.name or worker.task, 200)} ({worker.id}): {_standing(worker, change)}"
        for worker, change in changes
    ]
    branches = dict.fromkeys(
        change.target for _, change in changes if change.state is ChangeState.LANDED and change.target
    )
    parts = [escaped(goal.working_objective, 2000)] if goal else []
    parts.append("\n".join(lines) or "No change was recorded.")
    return ["## Summary", *parts, *([f"Branch: {escaped(', '.join(map(str, branches)))}"] if branches else [])]


def _standing(worker: Worker, change: Change) -> str:
    by = "" if change.by == "host" else f" by the {change.by}"
    place = f" on {escaped(change.branch or '')}" if change.state is ChangeState.HELD else ""
    size = f"{count(len(change.commits), 'commit')}, {count(len(change.files), 'file')}"
    review = (
        [f"{'approved' if change.verdict.approve else 'not approved'} by {change.verdict.reviewer}"]
        if change.verdict
        else []
    )
    return "; ".join([f"{change.state}{by}{place}", size, f"checks {_CHECKS[worker.verified]}", *review])


def report(store: Store, _: Arguments) -> Callable[[], Reply]:
    workers = store.workers.page()
    head, rest = [f"# neta session {store.about().id}", *_summary(store, workers)], _details(store, workers)
    diffstat = landed_diff(store, stat=True)

    def finish() -> Reply:
        try:
            with closing(diffstat()) as text:
                stat = [fenced("".join(text).rstrip())] if text.size else []
        except Refused as refusal:
            stat = [f"There is no diffstat: {escaped(str(refusal))}"]
        markdown = "\n\n".join([*head, *stat, *rest])
        return Reply(markdown, {"markdown": markdown})

    return finish


def _details(store: Store, workers: list[Worker]) -> list[str]:
    usage, parts = store.workers.usage(), [*_goal(store.fact(Goal)), "## Who did what"]
    if workers:
        head = ["| Worker | Role | Agent | Outcome | Host's checks | Cost |", "| --- " * 6 + "|"]
        parts.append("\n".join([*head, *map(_row, workers)]))
        unknown = sum(worker.usage.usd is None for worker in workers)
        rest = f" The cost of {unknown} of them is unknown." if unknown else ""
        parts.append(f"Workers' usage: {escaped(render.cost(usage)) or 'unknown'}.{rest} The leader's is not counted.")
    else:
        parts.append("No worker was started.")
    parts += [part for worker in workers for part in _account(store, worker)]
    loose_ends = [f"Note {note.id}: {note.text}" for note in store.notes.open()]
    loose_ends += [f"Unresolved {render.discovery(found)}" for found in store.discoveries.pending()]
    parts += ["## Open notes", "\n".join(f"- {escaped(end, 2000)}" for end in loose_ends) or "None."]
    return parts


REPORT = asking_git(Arguments, report)
