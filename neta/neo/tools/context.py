"""All that a tool may know of the conversation that calls it."""

from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from neta.confine.processes import Processes
from neta.neo.config.model import Config
from neta.neo.tools.commands import Commands, Progress
from neta.neo.tools.known_files import KnownFiles
from neta.neo.tools.permissions import Approve, Permissions
from neta.neo.tools.workspace import WorkspaceBounds
from neta.repo.layout import Layout


async def _unwatched(text: str) -> None:
    return


class ToolContext(Struct, frozen=True):
    workspace: WorkspaceBounds
    layout: Layout
    config: Config
    permissions: Permissions
    processes: Processes
    result_limit: int  # in characters
    tool_names: Collection[str]
    approve: Approve  # for a question that arises only while the action runs
    commands: Commands
    files: KnownFiles
    logs: Path  # the session's folder for long output
    progress: Progress = _unwatched  # takes the output of a command while it runs
