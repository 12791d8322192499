"""What a worker has used, and whether that is more than it was granted."""

from pydantic import BaseModel, ConfigDict, Field


class Usage(BaseModel):
    """None is unknown, which is not zero."""

    model_config = ConfigDict(frozen=True)

    tokens: int | None = None
    usd: float | None = None
    estimated: bool = False
    # Agents report a conversation's cost so far; this is the last such figure, to take differences from.
    conversation_usd: float = 0

    def plus_tokens(self, tokens: int) -> "Usage":
        return self.model_copy(update={"tokens": (self.tokens or 0) + tokens})

    def plus_estimate(self, usd: float) -> "Usage":
        return self.model_copy(update={"usd": (self.usd or 0) + usd, "estimated": True})

    def with_conversation_cost(self, usd: float) -> "Usage":
        """A figure below the last one means that the agent began counting again."""
        added = usd - self.conversation_usd if usd >= self.conversation_usd else usd
        return self.model_copy(update={"usd": round((self.usd or 0) + added, 9), "conversation_usd": usd})

    def since(self, earlier: "Usage") -> "Usage":
        """Unknown where nothing has been added."""
        tokens, usd = (self.tokens or 0) - (earlier.tokens or 0), round((self.usd or 0) - (earlier.usd or 0), 9)
        return Usage(tokens=tokens or None, usd=usd or None, estimated=self.estimated and bool(usd))

    def in_new_conversation(self) -> "Usage":
        return self.model_copy(update={"conversation_usd": 0})


class Budget(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    seconds: float | None = Field(None, gt=0)
    tokens: int | None = Field(None, gt=0)
    usd: float | None = Field(None, gt=0)

    def overrun(self, seconds: float, granted_at: Usage, now: Usage) -> str | None:
        """Names the part that is used up since the grant, if any is."""
        if self.seconds is not None and seconds >= self.seconds:
            return f"{self.seconds:g} seconds"
        if self.tokens is not None and (now.tokens or 0) - (granted_at.tokens or 0) >= self.tokens:
            return f"{self.tokens:,} tokens"
        if self.usd is not None and (now.usd or 0) - (granted_at.usd or 0) >= self.usd:
            return f"${self.usd:g}"
        return None
