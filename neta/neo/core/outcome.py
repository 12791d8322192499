"""How a turn ended."""

from typing import Literal

from msgspec import Struct

from neta.neo.base.messages import Spend
from neta.neo.providers.errors import ProviderError

Stop = Literal["done", "cancelled", "max_tool_rounds", "max_tokens", "refusal", "stuck", "empty", "error"]


class TurnOutcome(Struct):
    """Anything but `done` has a `problem` that names the cause and the cure."""

    stop: Stop
    text: str  # the last reply
    spent: list[Spend]
    problem: str = ""
    error: ProviderError | None = None
