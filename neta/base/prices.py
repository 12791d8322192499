"""What tokens cost at list prices. The list is slow to load, so it is read only when a figure is asked for."""


def list_price(
    model: str, all_input: int, output: int, cache_read: int, cache_write: int, provider: str | None = None
) -> float | None:
    """In US dollars, or None if it is unknown. `all_input` includes the cached tokens."""
    try:
        from genai_prices import Usage, calc_price

        usage = Usage(
            input_tokens=all_input, output_tokens=output, cache_read_tokens=cache_read, cache_write_tokens=cache_write
        )
        return float(calc_price(usage, model, provider_id=provider).total_price)
    except (LookupError, ValueError, ImportError):  # the last: an upgrade has replaced the library under us
        return None
