"""The providers, and all that differs between them."""

import os

from msgspec import Struct

from neta.neo.config.model import Config, WireName

USUAL_CONTEXT = 128_000


class Provider(Struct, frozen=True):
    name: str
    label: str
    wire: WireName
    base_url: str | None
    key_variable: str | None = None
    key_optional: bool = False
    codex_login: bool = False
    default_model: str | None = None  # None: the first that the service lists
    context_tokens: int = USUAL_CONTEXT
    routes: tuple[tuple[str, WireName], ...] = ()  # a model's prefix, and the wire that serves it; the first counts
    priced_as: str | None = None  # its id in genai-prices
    reports_cost: bool = False
    session_header: str | None = None
    cache_key: bool = False  # takes prompt_cache_key
    cache_marks_for: tuple[str, ...] = ()  # prefixes of the models that cache only where a request marks
    nested_reasoning: bool = False  # takes reasoning: {effort} in place of reasoning_effort
    output_limit: bool = True  # takes a limit on output tokens
    sets_context: bool = False  # the request must say how large a context to allocate


_OPENCODE_ROUTES: tuple[tuple[str, WireName], ...] = (
    ("gpt", "responses"),
    ("grok", "responses"),
    ("muse", "responses"),
    ("subq", "responses"),
    ("claude", "anthropic"),
    ("qwen", "anthropic"),
    ("gemini", "gemini"),
)

# Models that genai-prices does not list yet, each with the one before it, whose price stands in until it does.
PRICED_LIKE = {"claude-sonnet-5-6": "claude-sonnet-5-5", "claude-opus-5-6": "claude-opus-5-5"}

_ALL = (
    Provider(
        "anthropic",
        "Anthropic",
        "anthropic",
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        default_model="claude-sonnet-5-6",
        context_tokens=200_000,
        priced_as="anthropic",
    ),
    Provider(
        "openai",
        "OpenAI",
        "responses",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        default_model="gpt-6.2-sol",
        context_tokens=250_000,
        priced_as="openai",
        cache_key=True,
    ),
    Provider(
        "openai-codex",
        "ChatGPT, through your Codex login",
        "responses",
        "https://chatgpt.com/backend-api/codex",
        codex_login=True,
        default_model="gpt-6.2-sol",
        context_tokens=250_000,
        priced_as="openai",
        session_header="session-id",  # it finds its cache by this
        cache_key=True,
        output_limit=False,
    ),
    Provider(
        "gemini",
        "Google Gemini",
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta",
        "GEMINI_API_KEY",
        default_model="gemini-flash-latest",
        context_tokens=500_000,
        priced_as="google",
    ),
    Provider(
        "ollama",
        "Ollama, on this machine",
        "ollama",
        "http://localhost:11434",
        context_tokens=65_536,
        sets_context=True,
    ),
    Provider("ollama-cloud", "Ollama Cloud", "ollama", "https://ollama.com", "OLLAMA_API_KEY"),
    Provider(
        "openrouter",
        "OpenRouter",
        "chat",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        default_model="openrouter/auto",
        cache_marks_for=("anthropic/",),
        nested_reasoning=True,
        reports_cost=True,
    ),
    Provider(
        "opencode",
        "OpenCode Zen",
        "chat",
        "https://opencode.ai/zen/v1",
        "OPENCODE_API_KEY",
        key_optional=True,  # whether a model is served without one is the service's to say
        routes=(("qwen3.8-max", "chat"), ("qwen3.8-omni", "chat"), *_OPENCODE_ROUTES),
        session_header="x-opencode-session",
    ),
    Provider(
        "opencode-go",
        "OpenCode Go",
        "chat",
        "https://opencode.ai/zen/go/v1",
        "OPENCODE_API_KEY",
        routes=(*_OPENCODE_ROUTES, ("minimax-m3.1-flash", "chat"), ("minimax", "anthropic")),
        session_header="x-opencode-session",
    ),
    Provider("custom-openai", "Any OpenAI-compatible server", "chat", None, "OPENAI_API_KEY", key_optional=True),
)
PROVIDERS = {provider.name: provider for provider in _ALL}
KEY_VARIABLES = frozenset(provider.key_variable for provider in _ALL if provider.key_variable)


def address_of(config: Config) -> str | None:
    """Where the chosen provider is. OLLAMA_HOST counts, and is read as Ollama's own programs read it."""
    host = os.environ.get("OLLAMA_HOST", "").strip().rstrip("/") if config.provider == "ollama" else ""
    if host and "://" not in host:
        host = f"http://{host}" if host.rpartition(":")[2].isdigit() else f"http://{host}:11434"
    return config.base_url or host or PROVIDERS[config.provider or ""].base_url


def context_tokens(config: Config) -> int:
    provider = PROVIDERS.get(config.provider or "")
    return config.context_tokens or (provider.context_tokens if provider else USUAL_CONTEXT)


def wire_for(provider: Provider, model: str) -> WireName:
    return next((wire for prefix, wire in provider.routes if model.lower().startswith(prefix)), provider.wire)
