"""`neta report`: a session as Markdown, fit for a pull request."""

import re

from neta.base.text import clip, one_line, plain
from neta.hub import render
from neta.hub.operations.kinds import Arguments, Reply, reading
from neta.store.store import Store
from neta.team.goal import Goal
from neta.team.worker import Worker

REPORT_QUOTED = 1500
_CHECKS = {True: "passed", False: "**failed**", None: "not run"}


def _text(words: str, limit: int = 400) -> str:
    """On one line, with nothing that Markdown or a forge would act on: no markup, HTML, link or mention."""
    escaped = re.sub(r"[\\`*_\[\]<>|&~#!]", r"\\\g<0>", one_line(words, limit))
    return escaped.replace("@", "@&#8203;")


def _block(words: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", words))])
    return f"{fence}text\n{plain(words)}\n{fence}"


def _goal(goal: Goal | None) -> list[str]:
    if goal is None:
        return []
    revised = goal.working_objective != goal.original_intent
    objective = [f"Objective, at revision {goal.revision}: {_text(goal.working_objective, 2000)}"] if revised else []
    return ["## Goal", f"Asked: {_text(goal.original_intent, 2000)}", *objective, f"Status: {goal.status}."]


def _row(worker: Worker) -> str:
    engine = " ".join(filter(None, [worker.backend, render.model(worker)]))
    cells = [f"{worker.id} {worker.name}", f"{worker.tier} {worker.role}", engine, worker.state]
    checks = _CHECKS[worker.verified] if worker.verify or worker.writer else ""
    return f"| {' | '.join(map(_text, cells))} | {checks} | {_text(render.dollars(worker.usage)) or 'unknown'} |"


def _account(store: Store, worker: Worker) -> list[str]:
    facts = [f"Task: {worker.task}", *([f"{worker.state.capitalize()}: {worker.reason}"] if worker.reason else [])]
    facts += [f"Seen by the host: {finding}" for finding in worker.findings]
    lines = [f"- {_text(fact, 600)}" for fact in facts]
    lines += [f"- Checks {_CHECKS[worker.verified]}: {_text(' && '.join(worker.verify))}"] if worker.verify else []
    said = store.workers.result(worker.id)
    quote = ["The worker says:", _block(clip(said, REPORT_QUOTED))] if said else []
    return [f"### {_text(f'{worker.id} {worker.name}')}", "\n".join(lines), *quote]


def report(store: Store, _: Arguments) -> Reply:
    workers, usage = store.workers.page(), store.workers.usage()
    parts = [f"# neta session {store.about().id}", *_goal(store.fact(Goal)), "## Who did what"]
    if workers:
        head = ["| Worker | Role | Agent | Outcome | Host's checks | Cost |", "| --- " * 6 + "|"]
        parts.append("\n".join([*head, *map(_row, workers)]))
        unknown = sum(worker.usage.usd is None for worker in workers)
        rest = f" The cost of {unknown} of them is unknown." if unknown else ""
        parts.append(f"Workers' usage: {_text(render.cost(usage)) or 'unknown'}.{rest} The leader's is not counted.")
    else:
        parts.append("No worker was started.")
    parts += [part for worker in workers for part in _account(store, worker)]
    loose_ends = [f"Note {note.id}: {note.text}" for note in store.notes.open()]
    loose_ends += [f"Unresolved {render.discovery(found)}" for found in store.discoveries.pending()]
    parts += ["## Open notes", "\n".join(f"- {_text(end, 2000)}" for end in loose_ends) or "None."]
    text = "\n\n".join(parts)
    return Reply(text, {"markdown": text})


REPORT = reading(Arguments, report)
