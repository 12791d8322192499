"""Confines Claude Code's shell, also where the user has its own sandbox on, inside which ours cannot start."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

from neta.acp.peer import Json
from neta.backends import programs
from neta.backends.specs import AgentPlace, WorkerSpec
from neta.confine.bounds import Bounds, within
from neta.confine.sandbox import nestable


def confined_shell(place: AgentPlace) -> dict[str, str]:
    """The prefix wraps the user's hooks and MCP servers too. Those stay free; whatever else comes is confined."""
    chosen = place.env.get("CLAUDE_CODE_SHELL")
    shell, bash = programs.usual_shell({"SHELL": chosen} if chosen else place.env), programs.usual_shell({})
    script = f"""\
case "${{AI_AGENT:-}}:$1" in
  *_agent:* | *"pwd -P >|"*) ;;
  *) [ -z "${{CLAUDE_PROJECT_DIR:-}}" ] || exec {shlex.quote(bash)} -c "$1" ;;
esac
if [ -n "${{SANDBOX_RUNTIME:-}}" ]; then
{_inside_its_sandbox(place, [shell, "-c"])}
fi
{programs.exec_line(place.confined([shell, "-c"]), '"$1"')}"""
    return {"CLAUDE_CODE_SHELL_PREFIX": programs.write_script(place.folder / "shell", script)}


def _inside_its_sandbox(place: AgentPlace, shell: list[str]) -> str:
    """It has been given our rules. They are relied on only if the kernel says that they hold."""
    inner, bounds = nestable(), _bounds(place)
    nested = programs.exec_line(replace(place, sandbox=inner).confined(shell), '"$1"') if inner.enforced else ""
    if bounds and nested:  # its own rules cannot say all that ours do
        return nested
    closed = [Path.home()] if bounds else place.protected
    open_still = " || ".join(f"[ -w {shlex.quote(str(path))} ]" for path in closed)
    return f"{open_still} || " + programs.exec_line(shell, '"$1"') + f"\n{nested}"


def sandbox_settings(place: AgentPlace) -> Json:
    """They add to the user's, and do nothing while its sandbox is off."""
    writable, closed, hidden = [str(place.scratch)], list(map(str, place.protected)), []
    if bounds := _bounds(place):
        opened = [rule.path for rule in bounds.rules if rule.access == "write"]
        # There, a denial outranks whatever is allowed inside it.
        leaves = [rule for rule in bounds.rules if not any(within(path, rule.path) for path in opened)]
        closed = [rule.path for rule in leaves if os.path.exists(rule.path)]
        hidden = [rule.path for rule in leaves if rule.access == "none" and rule.path in closed]
    elif isinstance(place, WorkerSpec) and place.writer:
        closed = []
    return {
        "filesystem": {"allowWrite": writable, "denyWrite": closed, "denyRead": hidden},
        # Either would have a command pass by a question that the user, or neta, expects to be asked.
        "allowUnsandboxedCommands": False,
        "autoAllowBashIfSandboxed": False,
    }


def _bounds(place: AgentPlace) -> Bounds | None:
    return place.bounds if isinstance(place, WorkerSpec) else None
