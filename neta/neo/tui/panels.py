"""The header and the status rail."""

import os

from rich.text import Text

from neta.base.text import one_line, plain
from neta.neo.chat import status
from neta.neo.chat.chat import Chat
from neta.neo.prompt.memory import MemoryFiles

LOGO = ("┏┓╻┏━╸┏━┓", "┃┗┫┣╸ ┃ ┃", "╹ ╹┗━╸┗━┛")
RAIL_WIDTH = 28
_MODE_STYLES = {"read-only": "blue", "ask": "green", "auto": "yellow"}
_TIPS = (
    ("?", "help"),
    ("/model", "switch model"),
    ("/resume", "earlier work"),
    ("/undo", "the last turn"),
    ("@file", "attach it"),
    ("!cmd", "run it"),
)


def header(chat: Chat, progress: Text, width: int) -> Text:
    conversation = chat.conversation
    config = conversation.config
    badges = Text.assemble(
        (f" {config.provider or 'no provider'} ", "bold #ffffff on #5f5faf"),
        (f" {status.model(conversation)} ", "bold #ffffff on #005f87"),
    )
    if conversation.phase:
        badges.append(" ").append(f" {one_line(conversation.phase, 20)} ", "bold #000000 on #d7af5f")
    if config.team_mode:
        badges.append(" ").append(" team mode ", "bold #000000 on #87af87")
    rights = Text.assemble(
        " · ",
        ("full access", "red") if config.full_access else "workspace only",
        " · ",
        (status.mode(conversation), _MODE_STYLES[conversation.permissions.mode]),
        f" · worker {one_line(worker, 20)}" if (worker := os.environ.get("NETA_WORKER_ID")) else "",
    )
    place, room = status.place(conversation), max(width - len(LOGO[0]) - 2 - len(rights), 8)
    rights = Text(place if len(place) <= room else "…" + place[1 - room :]) + rights
    rows = zip(LOGO, (badges, rights, progress), strict=True)
    return Text("\n").join(Text.assemble((logo, "bold magenta"), "  ", row) for logo, row in rows)


def rail(chat: Chat, calls: int, errors: int, checklist: str) -> Text:
    """All of it but the scroll gauge, which changes more often and costs less."""
    conversation = chat.conversation
    skills = [name for name in conversation.config.active_skills if name in conversation.library.skills]
    counts = {
        "sessions": len({file.name for folder in conversation.sessions.folders for file in folder.glob("*.jsonl")}),
        "messages": len(conversation.session.messages),
        "tool calls": calls,
        "errors": errors,
        "memory notes": len(MemoryFiles(conversation.layout.root).notes([])),
        "spent": status.spent(conversation) or "–",
    }
    sections = {
        "Session": "\n".join(f"{name}{value!s:>{RAIL_WIDTH - len(name)}}" for name, value in counts.items()),
        "Checklist": checklist,
        "Attached": "\n".join(one.name for one in chat.attached),
        "Active skills": "\n".join(skills) or "none",
        "Tips": "\n".join(f"{key:10}{what}" for key, what in _TIPS),
    }
    parts = (Text.assemble((title, "bold cyan"), "\n", plain(body)) for title, body in sections.items() if body)
    return Text("\n\n").join(parts)


def gauge(name: str, share: float, style: str) -> Text:
    room = RAIL_WIDTH - 13
    filled = round(share * room)
    return Text.assemble(f"{name:8}", ("━" * filled, style), ("━" * (room - filled), "#444444"), f"{share:5.0%}")
