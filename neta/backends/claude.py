"""Claude Code: as a leader in its own interface, and as a worker through its ACP bridge."""

import json
import os
import uuid

from neta.acp.calls import ToolCall
from neta.acp.client import AcpClient, Choice
from neta.acp.peer import Json, RpcError, as_object
from neta.backends import programs
from neta.backends.backend import Backend
from neta.backends.claude_project import ClaudeProject, config_folder, under
from neta.backends.claude_shell import confined_shell, sandbox_settings
from neta.backends.failures import Cause
from neta.backends.profile import BackendProfile
from neta.backends.programs import DAY_SECONDS, ELSEWHERE, ONE_CONVERSATION, WEEK_SECONDS
from neta.backends.specs import SERVER, AgentCommand, LeaderSpec, WorkerSpec
from neta.base.errors import Refused
from neta.base.files import write_private
from neta.base.home import own_command
from neta.base.text import one_line
from neta.settings.documents import read_document

# An allow-list, so that a tool of a later version stays out until it is known not to write or to start an agent.
_READING_TOOLS = [
    *("Bash", "Read", "Grep", "Glob", "LSP", "WebFetch", "WebSearch", "Skill", "ToolSearch"),
    *("TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "ListMcpResourcesTool", "ReadMcpResourceTool"),
]
_EDITING_TOOLS = ["Edit", "Write", "NotebookEdit"]
# Edit and Write serve plans and memory only: the guard and a deny rule keep them out of everything else.
_LEADING_TOOLS = ["AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "TaskStop", "Edit", "Write"]
_OWN_AGENTS = ["Agent", "Workflow", "EnterWorktree"]

_NO_HOOKS = "it turns off the hooks that keep the leader read-only. Leave it out."
_INSTRUCTIONS = "it would replace the leader's instructions. Put the text in CHARTER.md."
_REFUSED_FLAGS = {
    **dict.fromkeys(("--resume", "-r", "--continue", "-c", "--session-id", "--fork-session"), ONE_CONVERSATION),
    **dict.fromkeys(("--from-pr", "--teleport", "--no-session-persistence"), ONE_CONVERSATION),
    **dict.fromkeys(("--bare", "--safe-mode"), _NO_HOOKS),
    **dict.fromkeys(("--worktree", "-w", "--bg", "--background", "--cloud", "--desktop"), ELSEWHERE),
    **dict.fromkeys(("--append-system-prompt", "--append-system-prompt-file"), _INSTRUCTIONS),
    "--settings": "it would replace the leader's restrictions. Put the settings in .claude/settings.local.json.",
    "--tools": "it would replace the leader's restrictions. Use --disallowedTools to take tools away.",
}


class Claude(Backend):
    profile = BackendProfile(
        title="Claude Code",
        program="claude",
        bridge="@agentclientprotocol/claude-agent-acp@0.101.0",
        bridge_program="claude-agent-acp",
        install="npm install -g @anthropic-ai/claude-code",
        login="claude auth login",
        asks_without_tools=True,
        tier_models={"apprentice": "haiku", "journeyman": "sonnet", "expert": "opus", "architect": "opus[max]"},
        session_variables=(
            *("CLAUDECODE", "CLAUDE_PID", "CLAUDE_PROJECT_DIR", "CLAUDE_ENV_FILE", "CLAUDE_EFFORT", "AI_AGENT"),
            *("CLAUDE_CODE_SHELL_PREFIX", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_ENTRYPOINT"),
            *("CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN", "CLAUDE_CODE_SESSION_ATTENDED"),
            *("CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_CHILD_NOTES_DIR", "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS"),
        ),
        state=("$CLAUDE_CONFIG_DIR|.claude", ".claude.json"),
        settings_files=("$CLAUDE_CONFIG_DIR|.claude/settings.json", "$CLAUDE_CONFIG_DIR|.claude/hooks"),
        memory_mb=400,
        grace=4,
        fetches_notices=True,  # its own mid-turn message aborts the model request in progress
        cost_only_between_turns=True,
    )
    project_kind = ClaudeProject

    def logged_in(self) -> bool | None:
        answer = programs.ask([self.cli, "auth", "status"], {**os.environ, **self.settings.env})
        return answer.returncode == 0 if answer and "loggedIn" in answer.stdout else None

    def offers(self, model: Choice) -> bool:
        return "fable" not in model.id.lower()

    def prepare(self, spec: WorkerSpec) -> AgentCommand:
        # A command in the background would let the worker end its turn, expecting to be woken.
        env = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "0"}
        env["CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION"] = "false"  # a paid request after each turn, for nobody to read
        deny = [f"Bash({prefix}:*)" for prefix in spec.deny]
        hooks: Json = {"PostToolUse": [_hook("hook", "notices")], "PreToolUse": [_no_subagents()]}
        if spec.ask:  # over ACP, a denial could carry no reason
            asking = "Bash|Edit|Write|NotebookEdit"
            hooks["PreToolUse"].append(_hook("hook", "permit", matcher=asking, timeout=WEEK_SECONDS, onFailure="block"))
        if not spec.writer:
            hooks["PreToolUse"].append(_guard())
        if spec.bounds:
            hooks["PreToolUse"].append(_blocking("|".join([*_EDITING_TOOLS, "Read", "Grep", "LSP"]), spec.file_check()))
            hooks["PostToolUseFailure"] = hooks["PostToolUse"]
        env |= {} if self.settings.command or spec.free else confined_shell(spec)
        # `ask` outranks the user's allow rules, so that every command is put to us.
        settings = {
            "env": env,
            "hooks": hooks,
            "disableAllHooks": False,
            "permissions": {"deny": deny, "ask": ["Bash"]},
            "sandbox": sandbox_settings(spec),
        }
        options = {
            "tools": [*_READING_TOOLS, *(_EDITING_TOOLS if spec.writer else [])],
            "disallowedTools": [*_OWN_AGENTS, *([] if spec.writer else _EDITING_TOOLS)],
            "allowedTools": [f"mcp__{SERVER}"],
            "settings": settings,
            "promptSuggestions": False,
        }
        # The bridge's bundled CLI is older than the one that the user runs.
        installed = None if "CLAUDE_CODE_EXECUTABLE" in spec.env else self.which(self.profile.program)
        own_cli = {"CLAUDE_CODE_EXECUTABLE": installed} if installed else {}
        command = AgentCommand([], {**own_cli, **self.settings.env}, {"_meta": {"claudeCode": {"options": options}}})
        return ClaudeProject(spec.directory, self.directory, {**spec.env, **self.settings.env}).restrict(command)

    async def configure(self, client: AcpClient, spec: WorkerSpec) -> None:
        # It starts in a mode where edits are never put to us.
        if client.mode is not None:
            await client.set_mode("default")

    def objection(self, call: ToolCall) -> str | None:
        if call.name != "SandboxNetworkAccess":
            return None
        host = one_line(str(call.input.get("host", "that host")), 100)
        return f"{host} is not in sandbox.network.allowedDomains, in the user's Claude Code settings"

    def cause_of(self, error: RpcError) -> Cause:
        kind = as_object(error.data).get("errorKind")
        return Cause.LIMIT if kind in ("rate_limit", "billing_error") else super().cause_of(error)

    def resume_arguments(self, conversation: str) -> list[str]:
        return ["--resume", conversation]

    def lead(self, spec: LeaderSpec) -> AgentCommand:
        programs.refuse_arguments(self.profile.title, spec.arguments, _REFUSED_FLAGS)
        conversation = spec.conversation or str(uuid.uuid4())
        server = {"command": spec.relay[0], "args": spec.relay[1:], "alwaysLoad": True}
        servers = write_private(spec.folder / "mcp.json", json.dumps({"mcpServers": {SERVER: server}}))
        settings = write_private(spec.folder / "settings.json", json.dumps(_leader_settings(spec)))
        # Flags that take a list come first: they would swallow a prompt among the user's arguments.
        argv = [
            *(self.cli, "--mcp-config", str(servers)),
            *("--tools", ",".join([*_READING_TOOLS, *_LEADING_TOOLS]), "--disallowedTools", ",".join(_OWN_AGENTS)),
            *(["--strict-mcp-config"] if spec.strict_mcp else []),
            *([] if _mode_is_chosen(spec) else ["--permission-mode", "default"]),
            *("--settings", str(settings), "--append-system-prompt-file", str(spec.instructions)),
            *("--system-prompt-snapshot", "off"),  # else a resumed conversation keeps its old instructions
            *("--resume" if spec.prompted else "--session-id", conversation),
            *spec.arguments,
        ]
        return AgentCommand(argv, {**spec.env, **self.settings.env}, conversation=conversation, awaits_hub=True)


def _hook(*arguments: str, matcher: str | None = None, **options: object) -> Json:
    command, *args = own_command(*arguments)
    hook = {"type": "command", "command": command, "args": args, "timeout": 30, **options}
    return {"hooks": [hook], **({"matcher": matcher} if matcher else {})}


def _guard() -> Json:
    return _hook("guard", matcher="Bash|Monitor|Edit|Write|NotebookEdit", onFailure="block")


def _no_subagents() -> Json:
    """A skill may fork a subagent even where the Agent tool is denied."""
    return _blocking("Skill", own_command(module="neta.backends.claude_skills"))


def _blocking(tools: str, argv: list[str]) -> Json:
    hook = {"type": "command", "command": argv[0], "args": argv[1:], "onFailure": "block"}
    return {"matcher": tools, "hooks": [hook]}


def _leader_settings(spec: LeaderSpec) -> Json:
    hooks = {
        "PreToolUse": [_guard(), _no_subagents()],
        "SessionStart": [_hook("hook", "conversation")],
        "UserPromptSubmit": [_hook("hook", "prompted")],
    }
    if spec.interactive:
        # Without these words, the wake-up is shown to the person and to the model as a hook's complaint.
        wording = {"rewakeSummary": "News from the team", "rewakeMessage": "News from your team."}
        hooks["Stop"] = [_hook("hook", "wake", asyncRewake=True, timeout=WEEK_SECONDS, **wording)]
    config = config_folder(spec.env)
    return {
        "disableAllHooks": False,
        "disableAgentView": True,
        "sandbox": sandbox_settings(spec),
        "env": {
            **confined_shell(spec),
            "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "0",
            "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "0",
            "MCP_TOOL_TIMEOUT": str(DAY_SECONDS * 1000),
        },
        "permissions": {
            "allow": ["Bash", f"Read({under(spec.session_folder)}/**)", *(f"mcp__{SERVER}__{t}" for t in spec.tools)],
            "deny": [f"Edit({under(folder)}/**)" for folder in spec.protected if folder not in config.parents],
        },
        "hooks": hooks,
    }


def _mode_is_chosen(spec: LeaderSpec) -> bool:
    """Left alone, Claude Code lets a classifier approve neta_exec. A mode that the user chose stands."""
    if any(argument.startswith(("--permission-mode", "--dangerously-skip")) for argument in spec.arguments):
        return True
    project = spec.directory / ".claude"
    for file in (project / "settings.local.json", project / "settings.json", config_folder(spec.env) / "settings.json"):
        try:
            mode = as_object(read_document(file).get("permissions")).get("defaultMode")
        except Refused:
            continue  # absent, or broken in a way that Claude Code itself reports
        if mode:
            # A cloned repository does not get to switch the prompts off.
            return file != project / "settings.json" or mode == "plan"
    return False
