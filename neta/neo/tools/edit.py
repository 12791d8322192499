"""write_file and edit_file."""

import os
from pathlib import Path
from typing import Annotated

from msgspec import Struct, field

from neta.base.errors import Refused
from neta.base.text import count, encodable
from neta.neo.base.actions import Action, Diff, Effect
from neta.neo.base.schema import UNLISTED, about
from neta.neo.tools.base import tool
from neta.neo.tools.context import ToolContext
from neta.neo.tools.listing import require_present
from neta.neo.tools.matching import edited
from neta.neo.tools.textfile import Encoding, line_end, read_whole, replace, sniff

MOST_EDITS = 200


class WriteFile(Struct):
    path: str
    content: str
    creates: Annotated[bool, UNLISTED] = False  # a patch takes the file to be new


class Replacement(Struct):
    old: str
    new: str
    all: Annotated[bool, UNLISTED] = False


class EditFile(Struct):
    path: str
    old: Annotated[str | None, about("Text that is unique in the file")] = None
    new: str | None = None
    all: Annotated[bool, about("Replace every match")] = False
    edits: list[Replacement] = field(default_factory=list)
    # What a patch does to one file.
    patch: Annotated[str | None, UNLISTED] = None
    source: Annotated[str, UNLISTED] = ""  # the file that moves here
    delete: Annotated[bool, UNLISTED] = False


class _Target(Struct):
    """A file as it stands."""

    path: Path
    shown: str
    content: bytes | None
    encoding: Encoding | None  # None if it is absent, or binary
    text: str | None
    stale: bool

    @classmethod
    def named(cls, name: str, context: ToolContext) -> "_Target":
        path = context.workspace.resolve(name, writing=True)
        shown = context.workspace.shown(path)
        if not os.path.lexists(path):
            return cls(path, shown, None, None, None, stale=False)
        content = read_whole(path, shown)
        encoding = sniff(content)
        text = encoding.decode(content) if encoding else ""
        return cls(path, shown, content, encoding, text, context.files.is_stale(path, content))

    def require_seen(self) -> None:
        if self.stale:
            raise Refused(
                f"{self.shown} has changed since you saw it, perhaps by the user's hand, so it was left as it is. "
                "Read all of it with read_file and keep what is new; or use edit_file, which changes only its part."
            )


def _prepare_edit(arguments: EditFile, context: ToolContext) -> Action:
    target = _Target.named(arguments.path, context)
    if arguments.delete:
        return _deletion(target, arguments.path, context)
    if arguments.old == "" and arguments.new and not arguments.edits and not target.content:
        return _prepare_write(WriteFile(arguments.path, arguments.new), context, "edit_file")
    source = _Target.named(arguments.source, context) if arguments.source else target
    require_present(context.workspace, source.path)
    if source is not target and target.content is not None:
        raise Refused(f"{target.shown} exists already, so nothing was moved onto it.")
    if source.encoding is None or source.text is None or source.content is None:
        raise Refused(f"{source.shown} is a binary file, and cannot be edited as text.")
    changed = context.files.has_changed(source.path, source.content)
    note = "\n[The file has changed since you read it; the rest of it may not be as you remember.]" * changed
    try:
        new, places = _applied(source.text, arguments)
    except Refused as error:
        raise Refused(f"{error}{note}") from error
    if new == source.text and source is target:
        raise Refused("That would leave the file as it is.")
    source.encoding.require_unmixed(source.text, new)
    done = f"Edited {target.shown} in {count(places, 'place')}.{note}"
    if source is not target:
        done, target.stale = f"Created {target.shown} from {source.shown}.", source.stale
    return _change("edit_file", context, target, new, source.encoding, done, source.path.stat().st_mode & 0o777)


def _applied(text: str, arguments: EditFile) -> tuple[str, int]:
    """Each edit is made on what the last one left, and one that fails takes all with it."""
    old, new, edits = arguments.old, arguments.new, arguments.edits
    if arguments.patch is not None and old is None and not edits:
        from neta.neo.tools.patches import patched

        return patched(text, encodable(arguments.patch))
    if old is not None and new is not None and (old or not edits):
        edits = [Replacement(old, new), *edits]
    elif old or new or not edits:
        raise Refused("edit_file: give both `old` and `new`, or a list of `edits`. To replace a file, use write_file.")
    if len(edits) > MOST_EDITS or arguments.patch:
        raise Refused(f"One call takes a patch, or up to {MOST_EDITS} edits. Split it.")
    total = 0
    for number, edit in enumerate(edits, 1):
        try:
            text, places = edited(text, edit.old, encodable(edit.new), edit.all or arguments.all)
        except Refused as error:
            if len(edits) == 1:
                raise
            raise Refused(f"None of the {len(edits)} edits was made, because of edit {number}: {error}") from error
        total += places
    return text, total


def _deletion(target: _Target, name: str, context: ToolContext) -> Action:
    if (context.workspace.root / os.path.expanduser(name)).is_symlink():
        raise Refused(f"{name} is a link. Remove or move it with the shell.")
    require_present(context.workspace, target.path)
    target.require_seen()
    return _change("edit_file", context, target, None, Encoding(), f"Deleted {target.shown}.")


def _prepare_write(arguments: WriteFile, context: ToolContext, name: str = "write_file") -> Action:
    if arguments.path.endswith("/"):
        raise Refused(f"{arguments.path} names a folder. Name a file in it; missing folders are made.")
    target = _Target.named(arguments.path, context)
    if arguments.creates and target.content and not context.files.knows(target.path):
        raise Refused(f"{target.shown} exists already, so it was not added. Read it first, or choose another name.")
    target.require_seen()
    encoding, new = target.encoding or Encoding(), encodable(arguments.content)
    if encoding.mark:
        new = new.removeprefix("\ufeff")
    if (usual := line_end(target.text or "")) and "\r" not in new:
        new = new.replace("\n", usual)
    encoding.require_unmixed(target.text or "", new)
    verb = "Created" if target.content is None else "Replaced"
    return _change(
        name, context, target, new, encoding, f"{verb} {target.shown}: {count(len(new.splitlines()), 'line')}."
    )


def _change(
    name: str, context: ToolContext, target: _Target, new: str | None, encoding: Encoding, done: str, mode: int = 0o666
) -> Action:
    """With no new text, the file is deleted."""
    path, after = target.path, None if new is None else encoding.encode(new)

    async def run() -> str:
        replace(path, target.content, after, mode)
        context.files.wrote(path, after, target.stale)
        return done

    diff = Diff(path, target.text and encodable(target.text), encodable(new or ""))
    effect: Effect = "none" if context.workspace.is_scratch(path) else "change"
    return Action(f"{name} {target.shown}{' (delete it)' * (new is None)}", run, effect, "edit", path, diff)


WRITE_FILE = tool("write_file", "Create a file, or replace all of it.", WriteFile, _prepare_write)
EDIT_FILE = tool("edit_file", "Replace old with new in a file, or make several edits.", EditFile, _prepare_edit)
