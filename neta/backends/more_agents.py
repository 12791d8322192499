"""The agents that need no code of their own. docs/agents.md says what each can do."""

from neta.backends.described import DescribedBackend, under
from neta.backends.profile import BackendProfile
from neta.backends.programs import DAY_SECONDS


class Gemini(DescribedBackend):
    profile = BackendProfile(
        title="Gemini CLI",
        program="gemini",
        install="npm install -g @google/gemini-cli",
        login="gemini",
        arguments=("--acp", "--approval-mode", "default"),
        variables={"GEMINI_CLI_TRUST_WORKSPACE": "true"},  # or it starts no MCP server; `project_files` stands in
        sandbox_variable="GEMINI_SANDBOX",
        session_variables=("GEMINI_CLI", "GEMINI_CLI_IN_SHELL"),
        state=("$GEMINI_CLI_HOME|./.gemini",),
        settings_files=under(
            "$GEMINI_CLI_HOME|./.gemini", "settings.json trustedFolders.json .env extensions policies agents"
        ),
        project_files=(".env", *under(".gemini", "settings.json .env extensions policies agents")),
        resume=("--resume", "{session}"),
        logged_out="API key is missing",
        longest_call=600,
        memory_mb=400,
    )


class Copilot(DescribedBackend):
    profile = BackendProfile(
        title="Copilot CLI",
        program="copilot",
        install="npm install -g @github/copilot",
        login="copilot login",
        arguments=("--acp", "--no-ask-user", "--additional-mcp-config", "@{servers}", "--excluded-tools", "task"),
        variables={"COPILOT_ALLOW_ALL": "false"},
        server_options={"tools": ["*"], "timeout": DAY_SECONDS * 1000},
        session_variables=("COPILOT_CLI", "COPILOT_AGENT_SESSION_ID"),
        state=("$COPILOT_HOME|.copilot",),
        settings_files=under(
            "$COPILOT_HOME|.copilot",
            "settings.json config.json mcp-config.json lsp-config.json hooks extensions installed-plugins",
        ),
        project_files=(".github/hooks",),  # the rest waits for its own trust dialog
        resume=("--resume={session}",),
        counts_tokens="process",
        remark="(Info|Warning): ",
        error="Error: ",
        memory_mb=350,
    )


class Qwen(DescribedBackend):
    profile = BackendProfile(
        title="Qwen Code",
        program="qwen",
        install="npm install -g @qwen-code/qwen-code",
        login="qwen",
        arguments=(
            "--acp",
            "--approval-mode",
            "default",
            "--mcp-config",
            "{servers}",
            "--exclude-tools",
            "agent,ask_user_question,enter_plan_mode",
        ),
        variables={"QWEN_CODE_LEGACY_MCP_BLOCKING": "1"},  # or the first prompt may come before our tools
        server_options={"alwaysLoadTools": True, "timeout": DAY_SECONDS * 1000},
        sandbox_variable="QWEN_SANDBOX",
        session_variables=("QWEN_CODE", "QWEN_CODE_AGENT_ID", "QWEN_CODE_LAUNCHER_PID"),
        state=("$QWEN_HOME|.qwen",),
        settings_files=under("$QWEN_HOME|.qwen", "settings.json trustedFolders.json .env extensions agents"),
        project_files=(".env", *under(".qwen", "settings.json .env extensions agents skills")),
        resume=("--resume", "{session}"),
        memory_mb=500,
    )


class Goose(DescribedBackend):
    profile = BackendProfile(
        title="Goose",
        program="goose",
        install="npm install -g @aaif/goose-acp",
        login="goose configure",
        arguments=("acp",),
        variables={"GOOSE_MODE": "approve", "GOOSE_DEFAULT_EXTENSION_TIMEOUT": str(DAY_SECONDS)},
        mode="approve",
        state=("$XDG_DATA_HOME|.local/share/goose", "$XDG_STATE_HOME|.local/state/goose"),
        settings_files=(*under("$XDG_CONFIG_HOME|.config/goose", "config.yaml permission.yaml"), ".agents/plugins"),
        project_files=(".agents/plugins",),
        resume=("session", "--resume", "--session-id", "{session}"),
        counts_tokens="wrongly",  # only the turn's last request
        kinds={"execute": r"shell( ·|$)", "edit": r"(write|edit)( ·|$)"},
        error="Ran into this error: ",
        logged_out="Failed to resolve provider",
        memory_mb=200,
    )


class Cline(DescribedBackend):
    profile = BackendProfile(
        title="Cline",
        program="cline",
        install="npm install -g cline",
        login="cline auth",
        arguments=("--acp", "--auto-approve", "false"),
        # Otherwise it shares one daemon with the user's other sessions, which has the rights of whoever started it.
        variables={"CLINE_SESSION_BACKEND_MODE": "local", "CLINE_MCP_SETTINGS_PATH": "{servers}"},
        server_options={"timeout": 3600},
        longest_call=3600,
        state=("$CLINE_DIR|.cline",),
        settings_files=under("$CLINE_DIR|.cline", "hooks plugins data/settings/cline_mcp_settings.json"),
        project_files=(".clinerules/hooks", ".cline/hooks", ".cline/plugins"),
        resume=("--tui", "--id", "{session}"),
        kinds={"edit": "(apply_patch|editor):"},
        memory_mb=250,
    )
