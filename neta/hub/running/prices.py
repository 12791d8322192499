"""Estimates what tokens cost, for an agent that does not say."""

from neta.acp.client import split_model
from neta.backends.specs import Tokens


def estimate(model: str, tokens: Tokens) -> float | None:
    """At list prices, in US dollars. None if the model or the split of its tokens is unknown."""
    if not tokens.input + tokens.output:
        return None
    try:
        from genai_prices import Usage, calc_price

        usage = Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
        )
        return float(calc_price(usage, split_model(model)[0].rpartition("/")[2]).total_price)
    except (LookupError, ValueError, ImportError):  # the last: an upgrade has replaced the library under us
        return None
