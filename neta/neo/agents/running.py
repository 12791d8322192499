"""Runs one turn of an agent: under a keeper, and where the kernel allows, with the user's checkout read-only."""

import json
import os
from contextlib import suppress

import anyio

from neta.base.errors import Refused
from neta.base.files import private_folder
from neta.base.home import own_command
from neta.base.tasks import task_group
from neta.base.text import one_line
from neta.confine import sandbox
from neta.confine.processes import open_processes
from neta.confine.trees import ProcessTree, Program
from neta.neo.agents.child import AgentReport, Orders
from neta.neo.agents.registry import Agent, AgentRegistry, git_log_of, own_folder
from neta.neo.base.schema import as_data
from neta.neo.core.conversation import Conversation
from neta.neo.prompt.memory import MemoryFiles
from neta.repo.activity import marking
from neta.repo.environment import own_environment
from neta.repo.layout import find_layout

OUTPUT_LIMIT = 16 << 20
_STANDING = (
    "# Your place\nYou are the agent {name}, in a git worktree of your own on the branch {branch}. Nobody will answer "
    "questions. Change files only here, and stay on this branch. Commit your work, and do not push. End with a short "
    "report: what you changed, what you ran, and what is left."
)


def orders_for(parent: Conversation, agent: Agent, prompt: str) -> Orders:
    parent.refresh_library()
    return Orders(
        prompt,
        agent.session,
        parent.unattended_config() | {"workspace": "."},
        parent.client.keys.find(parent.config),
        _STANDING.format(name=agent.name, branch=agent.worktree.branch),
        [skill for skill in parent.library.skills.values() if skill.folder],
        [text for _, text in parent.library.instructions],
        [note.text for note in MemoryFiles(parent.layout.root).notes([])],
    )


async def run_turn(registry: AgentRegistry, agent: Agent, orders: Orders, stopping: anyio.Event) -> None:
    """The caller holds the agent's lease. However this ends, the record says how, and no process is left."""
    result = AgentReport("interrupted", "", "The Neo that started it was closed.", agent.usage)
    try:
        program = await anyio.to_thread.run_sync(_program, agent)
        async with open_processes(agent.session) as processes, processes.start(agent.name, program) as tree:
            result = await _follow(tree, orders, stopping)
    except Refused as error:
        result = AgentReport("error", "", str(error))
    finally:
        agent.result, agent.problem, agent.usage = result.text, result.problem, result.usage or agent.usage
        if result.stop == "done":
            agent.state = "done"
        elif stopping.is_set():
            agent.state, agent.problem = "stopped", ""
        else:
            agent.state = "interrupted" if result.stop == "interrupted" else "failed"
        registry.save(agent)


def _program(agent: Agent) -> Program:
    worktree = agent.worktree
    writable = [folder for folder in (worktree.folder, find_layout(worktree.checkout).common_dir) if folder]
    argv = own_command(module="neta.neo.agents.child")
    spare = private_folder(own_folder(agent)) / "python"
    env = own_environment(os.environ, worktree.checkout, worktree.folder, worktree.cwd, spare).variables
    env |= marking(git_log_of(agent))
    if sandbox.detect().kind == "landlock":  # it also closes the folders above the checkout, and /tmp may be one
        env["TMPDIR"] = str(private_folder(worktree.folder.parent / ".tmp"))
    return Program(sandbox.detect().wrap(argv, [worktree.checkout], [*writable, spare.parent]), env, worktree.cwd)


async def _follow(tree: ProcessTree, orders: Orders, stopping: anyio.Event) -> AgentReport:
    async def obey() -> None:
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            await tree.stdin.send(json.dumps(as_data(orders)).encode() + b"\n")
        await stopping.wait()
        tree.end()

    async with task_group() as tasks:
        tasks.start_soon(obey)
        tasks.start_soon(tree.stderr.keep_tail, 600)
        await tree.stdout.keep_tail(OUTPUT_LIMIT)
        await tree.gone.wait()
        tasks.cancel_scope.deadline = anyio.current_time() + 0.05
    try:
        return AgentReport(**json.loads(tree.stdout.tail.splitlines()[-1]))
    except (IndexError, ValueError, TypeError):
        last_words = one_line(tree.stderr.tail.decode(errors="replace"), 600)
        return AgentReport("error", "", f"Its process {tree.exit_description}. {last_words}".strip())
