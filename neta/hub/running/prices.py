"""Estimates what tokens cost, for an agent that does not say."""

from neta.acp.client import split_model
from neta.backends.specs import Tokens
from neta.base.prices import list_price


def estimate(model: str, tokens: Tokens) -> float | None:
    """At list prices, in US dollars. None if the model or the split of its tokens is unknown."""
    if not tokens.input + tokens.output:
        return None
    name = split_model(model)[0].rpartition("/")[2]
    return list_price(name, tokens.input, tokens.output, tokens.cache_read, tokens.cache_write)
