"""/grep and /attach."""

import os
from urllib.parse import unquote

import anyio

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.neo.chat import attachments
from neta.neo.chat.chat import Chat, SlashCommand
from neta.neo.chat.words import verb, whole, words
from neta.neo.tools.search import SearchFiles, search

_GREP = "[--case-sensitive] [--max N] QUERY [PATH]"
_ATTACH = ("file", "image", "show", "clear")
MOST_MATCHES = 5000


async def _grep(chat: Chat, rest: str) -> None:
    given, terms = iter(words(rest)), list[str]()
    most, exact = "50", False
    for word in given:
        if word == "--":
            terms += given
        elif word == "--case-sensitive":
            exact = True
        elif word.partition("=")[0] == "--max":
            most = word.partition("=")[2] or next(given, "")
        else:
            terms.append(word)
    if not (most.isdecimal() and len(most) < 9 and 0 < int(most) <= MOST_MATCHES):
        raise Refused(f"--max takes a number from 1 to {MOST_MATCHES:,}.")
    workspace = chat.conversation.workspace
    if not 0 < len(terms) < 3 or (terms[1:] and not workspace.resolve(terms[1]).exists()):
        absent = f"There is no path {one_line(terms[1], 80)}. " if len(terms) == 2 else ""
        raise Refused(f'{absent}Give /grep {_GREP}, with quotes round a query of several words: /grep "two words"')
    asked = SearchFiles(terms[0], terms[1] if terms[1:] else ".", max_results=int(most), case_sensitive=exact)
    chat.screen.say(await anyio.to_thread.run_sync(search, workspace, asked, abandon_on_cancel=True))


async def _attach(chat: Chat, rest: str) -> None:
    action, text = verb(rest, _ATTACH, "show")
    if action in ("file", "image"):
        await _queue(chat, action, whole(text))
        return
    if action == "clear":
        chat.attached = []
    if chat.attached:
        chat.screen.table([(one.name, one.summary) for one in chat.attached], "These go with the next prompt")
    else:
        chat.screen.say("Nothing is attached.")


async def _queue(chat: Chat, kind: str, name: str) -> None:
    """The person names the file, so it may lie outside the workspace."""
    conversation = chat.conversation
    name = unquote(name.removeprefix("file://")) if name.startswith("file://") else name
    if not name or "\0" in name:
        raise Refused(f"Name the file: /attach {kind} PATH")
    others = [one for one in chat.attached if one.name != name]
    read = attachments.text_file if kind == "file" else attachments.image_file
    path = conversation.workspace.root / os.path.expanduser(name)
    attachment = await anyio.to_thread.run_sync(read, path, name, abandon_on_cancel=True)
    attachments.require_room(others, attachment, conversation.context_size)
    chat.attached = [*others, attachment]
    chat.screen.say(f"Attached {name} ({attachment.summary}). It goes with the next prompt.")
    if attachment.image:
        chat.screen.picture(attachment.image)


COMMANDS = (
    SlashCommand("grep", _GREP, "Search the workspace's text files", _grep, mid_turn=True),
    SlashCommand(
        "attach",
        "[file PATH | image PATH | show | clear]",
        "Send a file or an image with the next prompt",
        _attach,
        lambda _: _ATTACH,
        mid_turn=True,
    ),
)
