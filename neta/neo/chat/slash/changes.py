"""/undo, /redo and /diff."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import anyio
from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.base.text import count, one_line
from neta.neo.chat.chat import Chat, SlashCommand
from neta.neo.chat.screen import Menu, Option
from neta.neo.chat.words import verb, words
from neta.neo.history.turns import CallChanges, SavedTurn
from neta.repo.names import listing, shown

if TYPE_CHECKING:
    from neta.neo.history.reversal import Reversal, Reversed, Unsure

OFFERED = 30  # files, to choose among
_UNDO = ("all", "except", "chat")
_DIFF = ("last", "--stat")
_UNRECORDED = "Only the shell and the full screen record changes, outside the Ralph loop and while `undo` is on."


async def _undo(chat: Chat, rest: str) -> None:
    session = chat.conversation.session
    how, named = verb(rest, _UNDO, "")
    if bool(named) != (how == "except"):
        raise Refused("Give /undo, /undo all, /undo chat, or /undo except PATH with the files to leave.")
    if not session.turns:
        raise Refused("There is no turn to take back in this session.")
    turn = session.turns[-1]
    if how == "chat":
        session.undo_turn(None)
        _report(chat, f"Took “{turn.title}” out of the conversation. The files are as they were.", [])
        return
    if not turn.recorded:
        raise Refused(
            f"What “{turn.title}” changed is not known. {_UNRECORDED} /undo chat takes back the conversation alone."
        )
    calls = list(turn.calls.values())
    reversal = _reversal(chat, calls)
    left = [path for name in words(named) for path in _changed_under(chat, reversal, name)]
    doubts = [] if how == "all" else [path for path in reversal.unsure() if path not in left]
    unsure, mine = await _what_of_the_unsure(chat, doubts)
    with anyio.CancelScope(shield=True):  # the files and the record change together
        done = await _carry_out(chat, reversal, "undo", turn, unsure, left + mine)
        session.undo_turn(done.way_back)
    lasting = [f"not taken back: {what}" for what in _lasting(calls)]
    if "neta_delegate" in chat.conversation.tools:
        lasting.append("not taken back: whatever its workers did; `neta undo ID` does that")
    _report(
        chat, f"Took back “{turn.title}”. /redo brings it back.", [*(done.account or ["no file changed"]), *lasting]
    )


async def _redo(chat: Chat, rest: str) -> None:
    session = chat.conversation.session
    if rest:
        raise Refused("/redo takes nothing more. Give it once for each turn.")
    if not session.undone:
        raise Refused("There is nothing to redo. A turn that was taken back can be redone until the next prompt.")
    turn = session.undone[-1]
    with anyio.CancelScope(shield=True):
        done = await _carry_out(chat, _reversal(chat, turn.way_back), "redo", turn, "take", [])
        session.redo_turn()
    _report(chat, f"Brought back “{turn.title}”.", done.account)


async def _diff(chat: Chat, rest: str) -> None:
    given = {verb(word, _DIFF, "")[0] for word in words(rest)}
    turns = chat.conversation.session.turns[-1 if "last" in given else 0 :]
    calls = [call for turn in turns for call in turn.calls.values()]
    reversal = _reversal(chat, calls)
    text = await run_sync(reversal.diff, "--stat" in given, abandon_on_cancel=True)
    notes = [f"Not shown: {what}." for what in _lasting(calls)]
    if unsure := reversal.unsure():
        notes.append(f"Changed while a command ran, so possibly by you: {listing(map(shown, unsure))}.")
    if unrecorded := sum(not turn.recorded for turn in turns):
        notes.append(f"Not shown: whatever {count(unrecorded, 'turn')} changed. {_UNRECORDED}")
    if text:
        chat.screen.patch(text)
    elif not notes:
        notes.append(f"Neo has changed no file in {'the last turn' if 'last' in given else 'this session'}.")
    for note in notes:
        chat.screen.say(note)


def _reversal(chat: Chat, calls: Sequence[CallChanges]) -> "Reversal":
    from neta.neo.history.reversal import Reversal

    return Reversal(chat.conversation.layout, calls)


def _changed_under(chat: Chat, reversal: "Reversal", name: str) -> list[str]:
    """Messages name files from the repository's top, and Tab from the workspace."""
    top = chat.conversation.layout.root
    for folder in (top, chat.conversation.workspace.root):
        if paths := reversal.paths_under(os.path.relpath(os.path.join(folder, name), top)):
            return paths
    raise Refused(f"The last turn did not change {one_line(name)}. /diff last --stat lists what it did.")


async def _what_of_the_unsure(chat: Chat, unsure: list[str]) -> tuple["Unsure", list[str]]:
    """And those of them that the person picks out as their own."""
    mine: list[str] = []
    if unsure and not chat.screen.interactive:
        return "take_brief", mine
    while rest := [path for path in unsure if path not in mine]:
        options = [
            Option("take", "Take back", listing(map(shown, rest), OFFERED)),
            Option("leave", "Leave", "all of them" if rest[1:] else "it is mine"),
            *(Option(f"only {path}", "Leave only", shown(path)) for path in rest[:OFFERED] if rest[1:]),
        ]
        answer = await chat.screen.pick(
            Menu("Changed while a command ran, by it or by you", options, "", numbered=True)
        )
        if answer is None:
            raise Refused("Nothing was taken back.")
        if answer == "take":
            break
        if answer == "leave":
            return "leave", mine
        mine.append(answer.removeprefix("only "))
    return "take", mine


async def _carry_out(
    chat: Chat, reversal: "Reversal", action: str, turn: SavedTurn, unsure: "Unsure", left: list[str]
) -> "Reversed":
    from neta.repo.rewrite import Conflict

    conversation = chat.conversation
    if reversal.paths_under("."):
        conversation.require_writing(f"/{action}")
    title = f"{action.capitalize()} Neo's turn: {turn.title}"
    try:
        return await run_sync(reversal.carry_out, action, title, unsure, left, conversation.workspace.root)
    except Conflict as conflict:
        cure = "/undo except PATH leaves a file as it is" if action == "undo" else "Take those changes out first"
        raise Refused(
            f"Nothing was changed: /{action} would spoil later changes to {listing(conflict.files)}. {cure}."
        ) from conflict


def _lasting(calls: Sequence[CallChanges]) -> list[str]:
    cut_short = [f"whatever `{call.title}` changed, as Neo was killed during it" for call in calls if not call.finished]
    return list(dict.fromkeys([*(what for call in calls for what in call.lasting), *cut_short]))


def _report(chat: Chat, heading: str, account: list[str]) -> None:
    if chat.screen.full:
        chat.screen.replay(chat.conversation.session.transcript())
    chat.screen.say("\n".join([heading, *(f"- {line}" for line in account)]))


COMMANDS = (
    SlashCommand(
        "undo",
        "[all | except PATH… | chat]",
        "Take back the last turn: its files, and its place in the conversation",
        _undo,
        lambda _: _UNDO,
    ),
    SlashCommand("redo", "", "Bring back the turn that was last taken back", _redo),
    SlashCommand(
        "diff", "[last] [--stat]", "Show what Neo changed in this session", _diff, lambda _: _DIFF, mid_turn=True
    ),
)
