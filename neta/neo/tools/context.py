"""All that a tool may know of the conversation that calls it."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from neta.confine.processes import Processes
from neta.neo.base.actions import Action
from neta.neo.base.events import Answer
from neta.neo.base.messages import ToolUse
from neta.neo.config.model import Config
from neta.neo.tools.permissions import Permissions
from neta.neo.tools.workspace import WorkspaceBounds
from neta.repo.layout import Layout


@dataclass(frozen=True)
class ToolContext:
    workspace: WorkspaceBounds
    layout: Layout
    config: Config
    permissions: Permissions
    processes: Processes
    result_limit: int  # in characters
    tool_names: Collection[str]
    approve: Callable[[ToolUse, Action], Awaitable[Answer]]  # for a question that arises only while the action runs
