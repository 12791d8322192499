"""What a worker is told."""

from collections.abc import Sequence

from neta.backends.backend import Backend
from neta.base.text import clip
from neta.confine.checks import Check
from neta.hub import render
from neta.hub.session import Session
from neta.settings.prompts import shipped
from neta.store.records import Kind
from neta.store.transcripts import room_stream
from neta.team.goal import Goal, locked
from neta.team.worker import Worker

REPORT_QUOTED = 12_000
ROOM_QUOTED = 20
_CHECKED = "The host checked your work"
_RULES = {name: shipped(name) for name in ("worker", "reader", "writer", "room", "shell", "bounds")}
AFTER_ANSWER = "Act on what the user said about your request, above. Then give your report."


def opening(session: Session, worker: Worker, backend: Backend, workspace: str, takeover: str, confined: bool) -> str:
    """The first prompt of a conversation."""
    rules = [_RULES["worker"].replace("{id}", worker.id), _RULES["writer" if worker.writer else "reader"]]
    rules += [_RULES["room"].replace("{room}", worker.room)] if worker.room else []
    rules += [_RULES["shell"]] if backend.profile.shell_reaches_hub else []
    if worker.writer and session.settings.writers.deny:
        rules.append(f"These commands are denied to you: {', '.join(session.settings.writers.deny)}.")
    if confined:
        rules.append(_bounds(session))
    if asked := session.settings.writers.ask:
        rules.append(f"These wait for the user's permission, which may take long: {', '.join(asked)}.")
    if worker.verify:
        commands = "\n".join(f"- {command}" for command in worker.verify)
        rules.append(f"When you end your turn, the host runs these checks and sends any failure back:\n{commands}")
    return _joined(
        *rules,
        _section("Your role", session.project.prompts.role(worker.role)),
        _section("The session's goal", _goal(session)),
        _section("The working tree", workspace),
        _section("Reports that you build on", _earlier_reports(session, worker.after)),
        _section("Your team's room so far", _room(session, worker.room)),
        _section("Your task", worker.task),
        _section("You are taking over", takeover),
    )


def return_to_work(session: Session, workspace: str) -> str:
    """What may have changed since a conversation's last turn."""
    return _joined(_section("The session's goal now", _goal(session)), _section("The working tree now", workspace))


def takeover(session: Session, worker: Worker, why: str, work_so_far: Sequence[str]) -> str:
    """For the agent that continues another's task. A stronger tier does better without a weaker one's transcript."""
    session.journal.flush()
    transcripts = session.store.transcripts
    later = clip(
        "\n\n".join(
            text for text in transcripts.prompts(worker.id) if text not in worker.task and not text.startswith(_CHECKED)
        ),
        20_000,
    )
    did = [entry for entry in transcripts.last(worker.id, 80) if entry.kind not in (Kind.PROMPT, Kind.THOUGHT)]
    opening = (
        f"Another agent began this task and had to stop ({why}). Check what it did, keep what is sound, and finish."
    )
    if below := worker.earlier_tiers and worker.earlier_tiers[-1]:
        did = [entry for entry in did if entry.number > below.last_entry]
        opening = (
            "Another agent tried this task and could not make the checks pass. Its files are as it left them: keep "
            f"what is sound, and leave the checks and tests as strict as they were. At the end, {below.failure}"
        )
    return _joined(
        opening,
        later and f"It was also told:\n{later}",
        "\n".join(["Its work so far, which is now yours:", *work_so_far]) if work_so_far else "",
        f"The end of its transcript:\n{render.transcript(did)[-6000:]}" if did else "",
    )


def failed_check(failed: Check, attempt: int, attempts: int) -> str:
    return (
        f"{_CHECKED} (attempt {attempt} of {attempts}), and {failed}\n\n"
        "Fix the cause, leaving the check and the tests as strict as they are. Then report again."
    )


def after_refusal(reason: str) -> str:
    return f"Your last call was refused: {reason}. Do not try it another way. Go on without it, then give your report."


def _bounds(session: Session) -> str:
    writers = session.settings.writers
    more = f" You may also write {', '.join(writers.writable)}." if writers.writable else ""
    return _RULES["bounds"] + more + (f" You may not read {', '.join(writers.hidden)}." if writers.hidden else "")


def _goal(session: Session) -> str:
    goal = session.store.fact(Goal)
    if goal is None or goal.status != "active":
        return ""
    rule = (
        "The goal is locked: goal-impact discoveries are rejected. If you cannot go on, use neta_blocked."
        if locked(goal)
        else "If you find that it should change, report that with neta_discover."
    )
    return f"{render.goal(goal, limit=20_000)}\nStay within it. {rule}"


def _earlier_reports(session: Session, worker_ids: Sequence[str]) -> str:
    return "\n\n".join(render.report(session.store, session.store.workers.get(i), REPORT_QUOTED) for i in worker_ids)


def _room(session: Session, room: str | None) -> str:
    posts = session.store.transcripts.last(room_stream(room), ROOM_QUOTED) if room else []
    return clip(render.posts(posts), 30_000)


def _section(title: str, body: str) -> str:
    return f"## {title}\n\n{body}" if body else ""


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
