"""Gives the model a subfolder's instructions when it first works there."""

import os
import re
from pathlib import Path

from neta.neo.base.actions import Action
from neta.neo.base.messages import User
from neta.neo.core.state import ConversationState
from neta.neo.prompt.files import PromptFiles
from neta.neo.prompt.instructions import further_down

MOST_WORDS = 40  # of a command, that are tried as paths


def bring_instructions(state: ConversationState, action: Action) -> None:
    """The history says what it has had, so they come again after a compaction or an undo, or when they change."""
    root, files = state.workspace.root, PromptFiles(state.layout.root)
    found = further_down(root, _paths(action, root), files, state.config.other_agents_files)
    fresh = [warning for warning in files.warnings if warning not in state.library.warnings]
    state.library.warnings += fresh
    state.warnings += fresh
    standing = {text for _, text in state.library.instructions}
    for file, text in found:
        note = f"[Instructions from {state.workspace.shown(file)}, for your work in that part of the project]\n{text}"
        if text not in standing and note not in state.notes and User(note, kind="note") not in state.session.messages:
            state.steer(note)


def _paths(action: Action, root: Path) -> list[Path]:
    if action.kind != "execute":
        return [action.path] if action.path else []
    words = re.findall(r"[\w.@+/-]+", action.title.partition("\n")[0])[1 : MOST_WORDS + 1]
    return [Path(path) for word in words if os.path.exists(path := os.path.normpath(os.path.join(root, word)))]
