"""A session's records as text for a model or a person, and as JSON for a script."""

import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from neta.acp.client import split_model
from neta.base.files import write_private
from neta.base.text import clip, clip_ends, hanging, one_line, plain, quoted
from neta.hub.changes.record import change_of
from neta.store.records import Discovery, Entry, Kind, Note, OpenQuestion
from neta.store.store import Store
from neta.team.budget import Usage
from neta.team.change import Change, ChangeState, Checks
from neta.team.goal import Goal
from neta.team.lifecycle import State
from neta.team.pull import Pull
from neta.team.worker import Worker

DISCOVERIES_SHOWN = 5


def duration(seconds: float) -> str:
    minutes, rest = divmod(max(int(seconds), 0), 60)
    return (
        f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
    )


def moment(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(timestamp))


def elapsed(worker: Worker) -> str:
    if worker.started_at is None or worker.state is State.QUEUED or not (worker.active or worker.ended_at):
        return ""
    return duration((worker.ended_at or time.time()) - worker.started_at)


def dollars(usage: Usage) -> str:
    if usage.usd is None:
        return ""
    return f"{'~' if usage.estimated else ''}${usage.usd:.{4 if 0 < usage.usd < 0.01 else 2}f}"


def known_cost(usd: float | None, estimated: bool, unpriced: int) -> str:
    """Of several workers, of whom `unpriced` have no price."""
    return (
        "unknown" if usd is None else f"{'at least ' if unpriced else ''}{dollars(Usage(usd=usd, estimated=estimated))}"
    )


def cost(usage: Usage) -> str:
    tokens = "" if usage.tokens is None else f"{usage.tokens:,} tokens"
    return ", ".join(filter(None, [tokens, dollars(usage) + (" estimated" if usage.estimated else "")]))


def model(worker: Worker) -> str:
    """What ran, and what was asked if that was something else."""
    asked, ran = worker.model_asked, worker.model
    if asked and (worker.model_refusal or (ran and split_model(asked)[0].lower() not in ran.lower())):
        return f"{ran or 'its default model'}, not {asked} as asked"
    return ran or asked or ""


def at_place(text: str, worker: Worker) -> str:
    return f"{text} on {worker.place}" if worker.place else text


def heading(worker: Worker) -> str:
    name = f' "{worker.name}"' if worker.name else ""
    state = "running, stalled" if worker.stalled and worker.active else worker.state
    engine = " ".join(filter(None, [worker.backend, model(worker)]))
    details = [
        f"{worker.tier} {worker.role}",
        engine,
        worker.place and f"on {worker.place}",
        worker.room and f"team {worker.room}",
    ]
    return f"{worker.id}{name} {state} ({'; '.join(filter(None, [*details, elapsed(worker), cost(worker.usage)]))})"


def row(worker: Worker) -> str:
    if worker.awaits_choice:
        return f"{heading(worker)}: awaits the choice among attempts"
    detail = (worker.progress if worker.active else worker.reason) or worker.task
    return f"{heading(worker)}: {one_line(detail, 240)}"


def whole(store: Store, name: str, text: str, limit: int) -> str:
    """The text, or its two ends and the name of a file that holds all of it."""
    return whole_of(store, name, lambda: [text], limit)


def whole_of(store: Store, name: str, pieces: Callable[[], Iterable[str]], limit: int) -> str:
    """As `whole`, for a text that is never all in memory."""
    start, end, length = "", "", 0
    for piece in pieces():
        start, end, length = start + piece[: limit - len(start)], (end + piece)[-limit - 1 :], length + len(piece)
    if length <= limit:
        return start
    note = "the whole could not be saved, as the disk may be full"
    with suppress(OSError):
        note = f"the whole is in {write_private(store.folder / 'files' / name, pieces())} "
    return clip_ends(start, end, length, limit, note)


def report(store: Store, worker: Worker, limit: int) -> str:
    """An outcome: first what the host saw, then what the worker says."""
    lines = [heading(worker)]
    if worker.reason:
        lines.append(f"{'needs' if worker.state is State.BLOCKED else 'reason'}: {clip(worker.reason, 5000)}")
    if worker.model_refusal:
        lines.append(f"model: {worker.backend} did not take {worker.model_asked}; {worker.model_refusal}")
    if worker.left_out:
        lines.append(f"left out for its agent, {worker.left_out}")
    change = store.changes.find(worker.id) if worker.writer else None
    lines += [attempt_line(worker)] if worker.attempt else []
    lines += [tiers_line(worker)] if worker.earlier_tiers else []
    lines += check_lines(worker, change)
    lines += [verdict(change)] if change and change.verdict else []
    lines += [where(worker, change)] if change and (worker.isolated or change.state is not ChangeState.LANDED) else []
    lines += [pull_line(store, pull)] if change and (pull := store.pulls().of_writer(worker.id)) else []
    if worker.levelled and worker.levelled.pending and worker.worktree and not worker.active:
        lines.append(f"its latest work may still be on {worker.levelled.place}; reviving or landing it fetches that")
    lines += worker.findings
    lines += [
        discovery(found) for found in store.discoveries.by(worker.id)[-DISCOVERIES_SHOWN:] if found.impact == "local"
    ]
    if unread := len(store.workers.messages(worker.id)):
        lines.append(f"messages not yet delivered: {unread}; they go with the next neta_send")
    if worker.note and store.notes.get(worker.note).open:
        lines.append(f"answers note {worker.note}, which is still open")
    lines = list(map(hanging, lines))
    if result := store.workers.result(worker.id):
        said = "before this, the worker said" if worker.delivery.earlier_result else "the worker says"
        lines.append(f"{said}:\n{quoted(whole(store, f'{worker.id}-report.md', result, limit))}")
    return "\n".join(lines)


def attempt_line(worker: Worker) -> str:
    assert worker.attempt
    group = worker.attempt.group
    standing = worker.attempt.standing or "the choice is still to be made"
    return f"attempt {group.index(worker.id) + 1} of {len(group)} ({group[0]} to {group[-1]}): {standing}"


def tiers_line(worker: Worker) -> str:
    parts = []
    for each in worker.by_tier(time.time()):
        engine = " ".join(filter(None, [each.backend, each.model]))
        parts.append(f"{each.tier} ({'; '.join(filter(None, [engine, duration(each.seconds), cost(each.usage)]))})")
    return f"escalated: {' failed its checks, then '.join(parts)}"


def check_lines(worker: Worker, change: Change | None) -> list[str]:
    """What the host's checks showed, and which of them did not run."""
    checks, lines = change.checks if change else Checks(), []
    unrun = worker.skipped_checks
    if worker.verified:
        lines.append(f"verified by the host: {one_line(' && '.join(worker.verify), 400)}")
    elif checks.doubt and checks.passed == worker.verify:
        lines.append(f"unproven: its checks passed, but not surely on what lands, since {checks.doubt}")
    elif worker.writer and worker.state is State.DONE and not worker.verify:
        lines.append("not verified: no check was run by the host")
    elif change and not change.empty:
        unrun = [*(checks.not_run(worker.verify) if worker.verified is False else worker.verify), *unrun]
    return lines + ([f"checks that did not run: {one_line('; '.join(unrun), 600)}"] if unrun else [])


def verdict(change: Change) -> str:
    assert change.verdict
    judged, comments = change.verdict, one_line(change.verdict.comments, 600)
    outdated = ", before its latest commit" if judged.commit != change.tip else ""
    return f"review: {'approved' if judged.approve else 'not approved'} by {judged.reviewer}{outdated}" + (
        f": {comments}" if comments else ""
    )


def where(worker: Worker, change: Change) -> str:
    """The state of a change, and who put it there."""
    target, by = one_line(change.target or "the checkout's HEAD"), "" if change.by == "host" else f" by the {change.by}"
    if change.state is ChangeState.LANDED:
        return f"change: landed on {target}{by}"
    if change.state is not ChangeState.HELD:
        still = f", but still on {one_line(', '.join(change.remains_on))}" if change.remains_on else ""
        return f"change: {change.state}{by}{still}; `neta redo {worker.id}` brings it back"
    if change.empty:
        return "change: not landed, and empty"
    if change.chosen is False:
        return (
            f"change: held on the branch {change.branch}, should the user prefer it: `neta land {worker.id} --instead`"
        )
    below = f", on top of {change.builds_on}'s" if change.builds_on else ""
    how = f"only the user can land it, with `neta land {worker.id}`" if worker.person_lands else "land or discard it"
    how += f". For a pull request: `neta pr {worker.id} --follow`, by neta_exec"
    return f"change: held, and not landed. It is on the branch {change.branch}{below}, for {target}; {how}"


def pull_line(store: Store, pull: Pull) -> str:
    stale = " (as last seen)" if pull.following and not store.live else ""
    return f"pull request {pull.standing}{stale}; {one_line(pull.url)}"


def pull_json(pull: Pull) -> dict[str, Any]:
    public = {"url", "number", "branch", "base", "head", "state", "detail", "following", "rounds", "writers"}
    return pull.model_dump(include=public)


def goal(current: Goal | None, limit: int = 500) -> str:
    if current is None:
        return "no goal"
    lines = [
        f"Goal: {current.status}, revision {current.revision}, discoveries {current.discovery_policy}",
        f"Original intent: {clip(current.original_intent, limit)}",
        f"Working objective: {clip(current.working_objective, limit)}",
    ]
    return plain("\n".join(lines + ([f"Reason: {one_line(current.reason)}"] if current.reason else [])))


def discovery(found: Discovery) -> str:
    suggestion = f" Suggests: {one_line(found.suggestion, 300)}" if found.suggestion else ""
    return f"discovery {found.id} ({found.impact}): {one_line(found.finding, 500)}{suggestion}"


def note(store: Store, entry: Note, limit: int = 240) -> str:
    workers = ", ".join(f"{worker.id} {worker.state}" for worker in store.workers.answering(entry.id)[-5:])
    text = one_line(entry.text, limit) if limit < len(entry.text) else plain(entry.text)
    return f"{entry.id}{'' if entry.open else ' (closed)'}: {text}" + (f" [{workers}]" if workers else "")


def posts(entries: Sequence[Entry]) -> str:
    return "\n".join(hanging(f"{entry.author}: {entry.text}") for entry in entries)


def transcript(entries: Sequence[Entry]) -> str:
    """Streamed text runs on, and is quoted; anything else gets a line of its own, with its kind in front."""
    lines: list[str] = []
    for kind, run in itertools.groupby(entries, lambda entry: entry.kind):
        texts = [entry.text for entry in run]
        for text in ["".join(texts)] if kind in (Kind.TEXT, Kind.THOUGHT) else texts:
            lines.append(quoted(text) if kind == Kind.TEXT else hanging(f"[{kind}] {text}"))
    return "\n".join(filter(None, lines))


def usage_json(usage: Usage) -> dict[str, Any]:
    return {"tokens": usage.tokens, "usd": usage.usd, "estimated": usage.estimated}


def worker_json(worker: Worker) -> dict[str, Any]:
    return {
        "id": worker.id,
        "name": worker.name or None,
        "role": worker.role,
        "tier": worker.tier,
        "writer": worker.writer,
        "isolated": worker.isolated,
        "place": worker.place,
        "reviews": worker.reviews,
        "team": worker.room,
        "after": worker.after,
        "backend": worker.backend,
        "model": worker.model,
        "modelAsked": worker.model_asked,
        "state": worker.state,
        "stalled": worker.stalled and worker.active,
        "reason": worker.reason or None,
        "task": worker.task,
        "progress": worker.progress or None,
        "findings": worker.findings,
        "verified": worker.verified,
        "usage": usage_json(worker.usage),
        "attempt": worker.attempt and worker.attempt.model_dump(include={"group", "stage", "standing"}),
        "tiers": [
            {**each.model_dump(include={"tier", "backend", "model", "seconds"}), "usage": usage_json(each.usage)}
            for each in worker.by_tier(time.time())
        ],
        "conversationId": worker.conversation,
        "attached": worker.attached,
        "startedAt": worker.started_at,
        "endedAt": worker.ended_at,
    }


def leader_state(store: Store) -> str | None:
    """None for a leader in its own CLI, of which that is not known."""
    if not (driven := store.about().driven):
        return None
    if driven.problem:
        return "failed"
    return "ended" if not store.live else "running" if driven.busy else "idle"


def question_line(question: OpenQuestion) -> str:
    return f"{question.asker} waits for the user's permission ({question.id}; `neta questions` shows it)"


def question_json(question: OpenQuestion) -> dict[str, Any]:
    shown = question.model_dump(include={"kind", "text", "directory"})
    return {"id": question.id, "workerId": question.asker, **shown, "askedAt": question.asked_at}


def change_json(change: Change | None) -> dict[str, Any] | None:
    if change is None:
        return None
    public = {"state", "by", "target", "base", "branch", "commits", "files", "unsure", "verdict", "chosen"}
    checks = {**change.checks.model_dump(include={"commit", "passed", "failed"}), "doubt": change.checks.doubt or None}
    return {**change.model_dump(include=public), "buildsOn": change.builds_on, "checks": checks}


def outcome_json(store: Store, worker: Worker) -> dict[str, Any]:
    change = change_json(change_of(store, worker))
    pull = store.pulls().of_writer(worker.id) if change else None
    return {
        **worker_json(worker),
        "result": store.workers.result(worker.id),
        "change": change,
        "pull": pull and pull_json(pull),
    }


def goal_json(current: Goal | None) -> dict[str, Any] | None:
    if current is None:
        return None
    return {
        "originalIntent": current.original_intent,
        "workingObjective": current.working_objective,
        "revision": current.revision,
        "discoveryPolicy": current.discovery_policy,
        "status": current.status,
    }


def note_json(entry: Note) -> dict[str, Any]:
    return {"id": entry.id, "text": entry.text, "open": entry.open}
