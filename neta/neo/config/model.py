"""Every key of Neo's config. A workspace needs trust to set a key, unless trust.py lists it as harmless."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Struct, field

from neta.neo.base.schema import about

Mode = Literal["read-only", "ask", "auto"]
MODES: tuple[Mode, ...] = ("read-only", "ask", "auto")  # from the narrowest
WireName = Literal["chat", "responses", "anthropic", "gemini", "ollama"]
Effort = Literal["low", "medium", "high"]
PeerKind = Literal["main", "direct", "group", "channel"]
Count = Annotated[int, about(least=1)]
Seconds = Annotated[float, about(least=0.1)]


def vault_path() -> Path:
    return Path(os.environ.get("NEO_VAULT_PATH") or home() / "vault.db").expanduser().absolute()


def home() -> Path:
    return Path.home() / ".neo"


class Phase(Struct):
    prompt: str
    description: str = ""


class Price(Struct):
    """In US dollars for a million tokens. Cached ones cost the same as other input, unless they have a figure."""

    input: Annotated[float, about(least=0)]
    output: Annotated[float, about(least=0)]
    cache_read: Annotated[float, about(least=0)] | None = None
    cache_write: Annotated[float, about(least=0)] | None = None


class McpServer(Struct):
    name: str
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    type: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    disabled: bool = False
    fault: str = ""  # what is wrong with its entry


class McpServers(Struct):
    servers: list[Any] = field(default_factory=list)  # each is checked as it starts, so that a bad one stops no other


class Binding(Struct):
    agent_id: str
    channel: str
    account_id: str | int | None = None
    peer_kind: PeerKind | None = None
    peer_id: str | int | None = None
    webhook: str | None = None
    repository: str | None = None  # its rooms go to a neta session there, and not to Neo
    leader: str | None = None
    hold: bool = False


class Telegram(Struct):
    token_env: str = "TELEGRAM_BOT_TOKEN"
    allow: list[str | int] = field(default_factory=list)
    base_url: str = "https://api.telegram.org"


class Slack(Struct):
    token_env: str = "SLACK_BOT_TOKEN"
    app_token_env: str = "SLACK_APP_TOKEN"
    allow: list[str | int] = field(default_factory=list)
    base_url: str = "https://slack.com"


class Gateway(Struct):
    enabled: bool = False
    default_agent: str = "main"
    bindings: list[Binding] = field(default_factory=list)
    max_parallel_runs: Count = 4
    max_queued: Count = 1000
    run_timeout_seconds: Seconds = 1800
    telegram: Telegram | None = None
    slack: Slack | None = None


class Browser(Struct):
    enabled: bool = False
    discovery_url: str | None = None
    cdp_url: str | None = None
    default_timeout_ms: Count = 15_000
    executable: str | None = None
    headless: bool | None = None  # None: only where there is no display


class Config(Struct):
    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    wire: WireName | None = None
    tool_calls: Literal["native", "text"] = "native"
    context_tokens: Annotated[int, about(least=1000)] | None = None
    max_output_tokens: Count | None = None
    request_timeout_seconds: Seconds = 600
    overload_wait_seconds: Annotated[float, about(least=0)] = 300
    prices: dict[str, Price] = field(default_factory=dict)  # by model
    thinking: bool | None = None  # None leaves it to the model
    reasoning_effort: Effort | None = None
    show_thinking: bool = True
    stop_sequences: list[str] = field(default_factory=list)

    workspace: str = "."
    permissions: Mode = "ask"
    autonomous: bool = False  # loading folds it into `permissions`
    full_access: bool = False
    share_keys: bool = False
    undo: bool = True
    max_tool_rounds: Count = 500
    team_mode: bool = False
    max_agents: Count = 4
    phases: dict[str, Phase | None] = field(default_factory=dict)  # null removes a built-in one
    active_skills: list[str] = field(default_factory=lambda: ["playwright-cli"])
    mcp_servers: McpServers = field(default_factory=McpServers)
    hooks: dict[str, Any] = field(default_factory=dict)  # read by hooks.py
    other_agents_files: bool = True

    search_enabled: bool = False
    browser: Browser = field(default_factory=Browser)

    ralph: bool = False
    ralph_max_iterations: Count = 8
    ralph_verify_commands: list[str] = field(default_factory=list)
    ralph_verify_retries: Annotated[int, about(least=0)] = 1
    ralph_verify_timeout_seconds: Seconds = 1800
    ralph_max_idle_iterations: Count = 2
    ralph_sleep_ms: Annotated[int, about(least=0)] = 0
    ralph_fresh_session: bool = True
    ralph_checkpoint_file: str = ".neo/ralph-loop.json"

    gateway: Gateway = field(default_factory=Gateway)
    gateway_bind: str = "127.0.0.1:8787"
    gateway_autorun: bool = False
