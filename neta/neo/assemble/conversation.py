"""The one place where a conversation is put together, for every surface."""

import os
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from neta.base.files import read_text
from neta.confine.bounds import BOUNDS_VARIABLE, Bounds
from neta.confine.processes import open_processes
from neta.neo.assemble import prompt_sections
from neta.neo.core.background import hosting
from neta.neo.core.conversation import Conversation
from neta.neo.core.setup import Setup
from neta.neo.history.sessions import SavedSession, Sessions
from neta.neo.prompt.library import profile
from neta.neo.providers.client import Client
from neta.neo.tools.base import Tool, ToolRegistry
from neta.neo.tools.edit import EDIT_FILE, WRITE_FILE
from neta.neo.tools.grants import ProjectGrants
from neta.neo.tools.listing import LIST_FILES
from neta.neo.tools.permissions import Permissions
from neta.neo.tools.read import READ_FILE
from neta.neo.tools.search import SEARCH_FILES
from neta.neo.tools.shell import JOB, SHELL
from neta.neo.tools.workspace import WorkspaceBounds
from neta.repo.layout import find_layout

ExtraTools = Callable[[Conversation], Iterable[Tool]]  # those that live above this layer


@asynccontextmanager
async def open_conversation(
    setup: Setup, extra_tools: ExtraTools = lambda conversation: ()
) -> AsyncIterator[Conversation]:
    """When the block is left, its servers and background jobs are ended and its session is free."""
    loaded = setup.load()
    config, layout = loaded.config, find_layout(loaded.workspace)
    chosen = profile(setup.profile, loaded.workspace, layout.root) if setup.profile else None
    instructions = read_text(setup.instructions_file).strip() if setup.instructions_file else ""
    scratch = [Path(folder).resolve()] if (folder := os.environ.get("NETA_SCRATCH")) else []
    sessions = Sessions(layout, loaded.workspace if setup.personal else None)
    bounds = Bounds.load(file) if setup.surface == "acp" and (file := os.environ.get(BOUNDS_VARIABLE)) else None
    async with AsyncExitStack() as stack:
        conversation = Conversation(
            setup,
            config,
            loaded.files,
            layout,
            WorkspaceBounds(
                loaded.workspace, config, sessions.folders[0].with_name("output").resolve(), scratch, bounds=bounds
            ),
            Client(config, setup.keys),
            Permissions(
                config.permissions, setup.read_only, loaded.workspace, ProjectGrants(layout) if setup.personal else None
            ),
            ToolRegistry(chosen.tools if chosen else None),
            sessions,
            _session(sessions, setup),
            await stack.enter_async_context(open_processes()),
            warnings=loaded.warnings,
        )
        stack.push_async_callback(conversation.aclose)
        await _equip(conversation, stack)
        conversation.tools.add(extra_tools(conversation))
        conversation.sections.append(lambda: instructions)
        if chosen:
            conversation.base_prompt = chosen.body
            conversation.warnings += _absent_tools(chosen.tools or [], conversation.tools)
        conversation.refresh_library()
        yield conversation


async def _equip(conversation: Conversation, stack: AsyncExitStack) -> None:
    """Register tools and prompt sections. An optional part is imported only when it is on."""
    conversation.tools.add((READ_FILE, WRITE_FILE, EDIT_FILE, LIST_FILES, SEARCH_FILES, SHELL, JOB))
    prompt_sections.equip(conversation)
    if conversation.setup.surface == "chat":
        from neta.neo.tools.workflow import WORKFLOW

        conversation.tools.add([WORKFLOW])
    if conversation.config.search_enabled:
        from neta.neo.tools.web import tools as web

        conversation.tools.add(web.TOOLS)
    if conversation.config.browser.enabled:
        from neta.neo.tools.browser.tabs import Tabs
        from neta.neo.tools.browser.tool import browser_tool

        conversation.browser = Tabs(conversation.config, conversation.processes)
        stack.push_async_callback(conversation.browser.aclose)
        conversation.tools.add([browser_tool(conversation.browser)])
    if conversation.config.mcp_servers.servers or conversation.setup.mcp_servers:
        from neta.neo.tools.mcp.servers import Surroundings, connected

        around = Surroundings(
            conversation.config,
            conversation.processes,
            conversation.workspace.root,
            conversation.setup.confirm_exec,
            conversation.tools,
            lambda text: conversation.warnings.append(text),
        )
        conversation.servers = await stack.enter_async_context(connected(conversation.setup.mcp_servers, around))
    if conversation.config.gateway.enabled:
        from neta.neo.tools.gateway_route import GATEWAY_ROUTE

        conversation.tools.add([GATEWAY_ROUTE])
    if conversation.setup.surface == "chat":
        conversation.background = await stack.enter_async_context(
            hosting(lambda text: conversation.warnings.append(text))
        )


def _session(sessions: Sessions, setup: Setup) -> SavedSession:
    if setup.latest:
        return sessions.resume(sessions.latest())
    if setup.resume is not None:
        return sessions.resume(setup.resume)
    if setup.session_id is None:
        return sessions.new()
    session = sessions.named(setup.session_id)
    session.save()
    return session


def _absent_tools(wanted: list[str], tools: ToolRegistry) -> list[str]:
    return [
        f"The profile lists a tool '{name}' that is not available here."
        for name in wanted
        if "*" not in name and name not in tools
    ]
