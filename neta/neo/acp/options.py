"""A session's modes and options, as ACP shows and sets them."""

from typing import get_args

from neta.base.errors import Refused
from neta.base.text import unknown
from neta.neo.base.schema import Json
from neta.neo.config.model import MODES, Effort
from neta.neo.core.conversation import Conversation
from neta.neo.providers.catalog import PROVIDERS

_MODE_DESCRIPTIONS = {"read-only": "Change nothing", "ask": "Ask before each change", "auto": "Act without asking"}
_EFFORTS = ("default", "off", *get_args(Effort))


def described(conversation: Conversation, models: list[str]) -> Json:
    permissions, config = conversation.permissions, conversation.config
    modes = MODES[:1] if permissions.locked else MODES
    provider = PROVIDERS[config.provider or ""]
    model = config.model or provider.default_model or next(iter(models), "")
    effort = "off" if config.thinking is False else config.reasoning_effort or "default"
    return {
        "modes": {
            "currentModeId": permissions.mode,
            "availableModes": [{"id": mode, "name": mode, "description": _MODE_DESCRIPTIONS[mode]} for mode in modes],
        },
        "configOptions": [
            _select("mode", "Mode", "mode", permissions.mode, list(modes)),
            _select("model", "Model", "model", model, list(dict.fromkeys([model, *models]))),
            _select("reasoning_effort", "Thinking", "thought_level", effort, list(_EFFORTS)),
        ],
    }


def set_option(conversation: Conversation, name: str, value: object) -> None:
    """Any model id is taken: a provider's list is often incomplete, and the provider refuses a wrong one itself."""
    if not isinstance(value, str) or not value.strip():
        raise Refused(f"The value of '{name}' must be text.")
    config = conversation.config
    if name == "mode":
        conversation.permissions.set_mode(value)
    elif name == "model":
        config.model = value.strip()
        conversation.keep_model()
    elif name != "reasoning_effort":
        raise Refused(unknown("option", name, ("mode", "model", "reasoning_effort")))
    elif value not in _EFFORTS:
        raise Refused(unknown("effort", value, _EFFORTS))
    else:
        config.thinking = None if value == "default" else value != "off"
        config.reasoning_effort = next((effort for effort in get_args(Effort) if effort == value), None)


def _select(name: str, label: str, category: str, current: str, values: list[str]) -> Json:
    options = [{"value": value, "name": value} for value in values]
    return {
        "id": name,
        "name": label,
        "category": category,
        "type": "select",
        "currentValue": current,
        "options": options,
    }
