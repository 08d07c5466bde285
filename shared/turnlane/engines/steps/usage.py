"""The tokens of one model call."""

from turnlane.core.jsonio import Json

# A key among a request's counts, for tokens written to the provider's cache. They change the price, and are not
# stored.
CACHE_WRITES = "cache_write_tokens"


def token_counts(
    input_tokens: object,
    output_tokens: object,
    cached_tokens: object = 0,
    reasoning_tokens: object = 0,
    total_tokens: object = 0,
    cache_write_tokens: object = 0,
) -> Json:
    """Make a step's `usage` from a provider's counts.

    Input includes cached tokens, and output includes reasoning. What is not a count is taken as 0.
    """
    given = (input_tokens, output_tokens, cached_tokens, reasoning_tokens, total_tokens, cache_write_tokens)
    read, written, cached, reasoning, total, cache_writes = (
        n if type(n) is int and 0 <= n < 2**31 else 0 for n in given
    )
    # Gemini counts its thinking only in the total, and bills it as output.
    thought = max(total - read - written, 0) if read else 0
    return {
        "input_tokens": read,
        "output_tokens": written + thought,
        "total_tokens": total or read + written,
        "cached_tokens": cached,
        "reasoning_tokens": max(reasoning, thought),
    } | ({CACHE_WRITES: cache_writes} if cache_writes else {})
