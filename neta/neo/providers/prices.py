"""What requests cost, added up."""

from collections.abc import Sequence
from itertools import takewhile

from neta.base.prices import list_price
from neta.neo.base.messages import Spend, TokenUsage
from neta.neo.base.schema import Json
from neta.neo.config.model import Config
from neta.neo.providers.catalog import PRICED_LIKE, PROVIDERS


def total(spent: Sequence[Spend]) -> TokenUsage:
    """`usd` is None unless every request's cost is known."""
    costs = list(takewhile(lambda cost: cost is not None, map(_cost, spent)))
    return TokenUsage(
        sum(spend.usage.input for spend in spent),
        sum(spend.usage.output for spend in spent),
        sum(spend.usage.cache_read for spend in spent),
        sum(spend.usage.cache_write for spend in spent),
        round(sum(cost or 0 for cost in costs), 8) if spent and len(costs) == len(spent) else None,
    )


def as_json(usage: TokenUsage) -> Json:
    """A server that reports no usage gives nulls, never zeros."""
    counts = {
        "tokens": usage.tokens,
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_read_tokens": usage.cache_read,
        "cache_write_tokens": usage.cache_write,
    }
    return {**(counts if usage.tokens else dict.fromkeys(counts)), "usd": usage.usd}


def own_price(config: Config, model: str, usage: TokenUsage) -> float | None:
    """By the user's `prices`, which outrank any other figure."""
    if not (usage.tokens and (price := config.prices.get(model))):
        return None
    read, write = (price.input if rate is None else rate for rate in (price.cache_read, price.cache_write))
    cached = usage.cache_read * read + usage.cache_write * write
    return (usage.input * price.input + usage.output * price.output + cached) / 1_000_000


def is_priced(config: Config, model: str) -> bool:
    provider = PROVIDERS[config.provider or ""]
    sample = Spend(provider.name, model, TokenUsage(1))
    return provider.reports_cost or model in config.prices or _cost(sample) is not None


def _cost(spend: Spend) -> float | None:
    usage, provider = spend.usage, PROVIDERS.get(spend.provider)
    if usage.usd is None and usage.tokens and provider and provider.priced_as:
        counts = (usage.tokens - usage.output, usage.output, usage.cache_read, usage.cache_write)
        usage.usd = list_price(spend.model, *counts, provider=provider.priced_as)
        if usage.usd is None and spend.model in PRICED_LIKE:
            usage.usd = list_price(PRICED_LIKE[spend.model], *counts, provider=provider.priced_as)
    return usage.usd
