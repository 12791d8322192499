"""How a turn ended."""

from dataclasses import dataclass
from typing import Literal

from neta.neo.base.messages import Spend
from neta.neo.providers.errors import ProviderError

Stop = Literal["done", "cancelled", "max_tool_rounds", "max_tokens", "refusal", "stuck", "empty", "error"]


@dataclass
class TurnOutcome:
    """Anything but `done` has a `problem` that names the cause and the cure."""

    stop: Stop
    text: str  # the last reply
    spent: list[Spend]
    problem: str = ""
    error: ProviderError | None = None
