"""Which of a workspace's keys could run a command, widen access or redirect a key."""

from collections.abc import Callable
from typing import Any

from neta.neo.base.schema import Json, as_data
from neta.neo.config.model import MODES, Config
from neta.settings.documents import merge

_ALWAYS = (
    "model",
    "tool_calls",
    "context_tokens",
    "max_output_tokens",
    "request_timeout_seconds",
    "overload_wait_seconds",
    "thinking",
    "reasoning_effort",
    "show_thinking",
    "stop_sequences",
    "max_tool_rounds",
    "phases",
    "ralph_max_iterations",
    "ralph_max_idle_iterations",
    "ralph_verify_retries",
    "ralph_verify_timeout_seconds",
    "ralph_sleep_ms",
    "ralph_fresh_session",
)
_WHEN_OFF = ("autonomous", "full_access", "share_keys", "search_enabled", "ralph", "gateway_autorun")

# Whether a value is harmless on top of the user's own config. A key that is not here needs trust.
HARMLESS: dict[str, Callable[[Any, Config], bool]] = {
    **dict.fromkeys(_ALWAYS, lambda value, own: True),
    **dict.fromkeys(_WHEN_OFF, lambda value, own: not value),
    "active_skills": lambda value, own: "playwright-cli" not in value or "playwright-cli" in own.active_skills,
    "max_agents": lambda value, own: value <= own.max_agents,
    "browser": lambda value, own: value.keys() <= {"enabled", "default_timeout_ms"} and not value.get("enabled"),
    **dict.fromkeys(("team_mode", "undo"), lambda value, own: bool(value)),
    "permissions": lambda value, own: MODES.index(value) <= MODES.index(own.permissions),
    "gateway": lambda value, own: not (_reaches_out(value) or _reaches_out(as_data(own.gateway))),
}


def _reaches_out(gateway: Json) -> bool:
    """Bindings only choose a session, unless a reply would leave the machine or a team would start."""
    bound = any(binding.get("webhook") or binding.get("repository") for binding in gateway.get("bindings", ()))
    return bound or any(gateway.get(service) is not None for service in ("telegram", "slack"))


def needing_trust(layer: Json, own: Config) -> Json:
    """The part of a workspace's config that is left out until the user trusts it."""
    current = as_data(own)
    risky = {
        key: value
        for key, value in layer.items()
        if merge(current, {key: value}) != current and not (key in HARMLESS and HARMLESS[key](value, own))
    }
    if "provider" in risky and "model" in layer:
        risky["model"] = layer["model"]  # it means nothing to another provider
    return risky


def recorded(layer: Json) -> Json:
    """What a grant of trust covers. It does not depend on the user's config, so a change there never asks again."""
    return {key: value for key, value in layer.items() if key not in _ALWAYS}
