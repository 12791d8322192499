"""/init, /memory and /skills: what goes into every prompt."""

from neta.base.errors import Refused
from neta.base.text import count, unknown
from neta.neo.assemble.prompt_sections import set_active
from neta.neo.chat.chat import Chat, SlashCommand
from neta.neo.chat.screen import Menu, Option
from neta.neo.chat.words import first, unquoted, verb, words
from neta.neo.prompt.memory import MemoryFiles

_MEMORY = ("show", "list", "add", "remove", "clear")
_SWITCHES = {"on": True, "enable": True, "off": False, "disable": False, "toggle": None}
_INIT = (
    "Write AGENTS.md at the top of this project, for a coding agent that is new to it. First read the README, the "
    "build and CI files and some of the source. Give the commands to set up, build, lint and test it, one test "
    "included; the layout; and the conventions that the code does not make plain. State only what you found, in under "
    "60 lines. If there is an AGENTS.md already, improve it and keep what its authors wrote. If there is a CLAUDE.md "
    "or another agent's rules file, carry its rules over."
)


async def _init(chat: Chat, rest: str) -> None:
    chat.conversation.require_writing("/init")
    await chat.prompt(f"{_INIT}\n\n{rest}".strip())


async def _memory(chat: Chat, rest: str) -> None:
    memory = MemoryFiles(chat.conversation.layout.root)
    action, text = verb(rest, _MEMORY, "show")
    own = first(text)[0] == "--user"
    file, text = (memory.own, first(text)[1]) if own else (memory.project, text)
    if action in ("show", "list"):
        _show(chat, memory)
        return
    chat.require_writable("change the memory")
    if action == "add":
        if not unquoted(text).strip():
            raise Refused("Give the note: /memory add TEXT")
        memory.add(unquoted(text), file)
        chat.screen.say(f"Noted in {chat.conversation.workspace.shown(file)}.")
        return
    notes = {str(number): note for number, note in enumerate(memory.notes(), 1)}
    if action == "remove" and text not in notes:
        raise Refused("Give a note's number, as /memory shows it: /memory remove N")
    dropped = [notes[text]] if action == "remove" else [note for note in notes.values() if note.file == file]
    memory.remove(dropped)
    chat.screen.say("\n".join([f"Forgot {count(len(dropped), 'note')}.", *(f"- {note.text}" for note in dropped)]))


def _show(chat: Chat, memory: MemoryFiles) -> None:
    warnings: list[str] = []
    notes = list(enumerate(memory.notes(warnings), 1))
    for file in dict.fromkeys(note.file for _, note in notes):
        rows = [(str(number), note.text) for number, note in notes if note.file == file]
        chat.screen.table(rows, chat.conversation.workspace.shown(file))
    for warning in warnings:
        chat.screen.complain(warning)
    if not (notes or warnings):
        chat.screen.say("There are no notes. /memory add TEXT makes one for this project; --user, for all of them.")


async def _skills(chat: Chat, rest: str) -> None:
    conversation = chat.conversation
    skills = conversation.library.skills
    given = [word for word in words(rest) if word != "list"]
    if not given:
        await _toggle_by_menu(chat)
        return
    wanted = next((_SWITCHES[word] for word in given if word in _SWITCHES), None)
    for name in [word for word in given if word not in _SWITCHES or word in skills] or [""]:
        if name not in skills:
            raise Refused(unknown("skill", name, skills))
        _set(chat, name, name not in conversation.config.active_skills if wanted is None else wanted)


async def _toggle_by_menu(chat: Chat) -> None:
    conversation, name = chat.conversation, None
    if not conversation.library.skills:
        chat.screen.say("There are no skills. A skill is a file: .neo/skills/NAME/SKILL.md, here or under ~.")
        return
    while True:
        active = conversation.config.active_skills
        options = [
            Option(skill.name, f"{'☒' if skill.name in active else '☐'} {skill.name}", skill.description)
            for skill in conversation.library.skills.values()
        ]
        hint = "An active skill is in every prompt. Toggle one with /skills NAME."
        if (name := await chat.screen.pick(Menu("Skills", options, hint, name))) is None:
            return
        _set(chat, name, name not in active)


def _set(chat: Chat, name: str, on: bool) -> None:
    set_active(chat.conversation, name, on)
    chat.screen.say(f"The skill {name} is {'on' if on else 'off'}.")


COMMANDS = (
    SlashCommand("init", "[WISHES]", "Have the model write this project's AGENTS.md", _init),
    SlashCommand(
        "memory",
        "[add [--user] TEXT | remove N | clear [--user]]",
        "Show or change the notes that every session gets",
        _memory,
        lambda _: _MEMORY,
    ),
    SlashCommand(
        "skills",
        "[NAME [on|off]]",
        "List the skills, or keep one in every prompt",
        _skills,
        lambda chat: chat.conversation.library.skills,
    ),
)
