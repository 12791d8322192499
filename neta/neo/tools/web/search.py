"""Searches DuckDuckGo."""

import anyio
from msgspec import Struct

from neta.base.errors import Refused
from neta.base.text import one_line

MOST = 20
QUERY_LIMIT = 500


class Hit(Struct):
    title: str
    url: str
    snippet: str


async def search(query: str, most: int = 8) -> list[Hit]:
    if not query.strip() or len(query) > QUERY_LIMIT:
        raise Refused(f"A query must have 1 to {QUERY_LIMIT} characters.")
    return await anyio.to_thread.run_sync(_search, query, min(most, MOST), abandon_on_cancel=True)


def _search(query: str, most: int) -> list[Hit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    try:
        found = DDGS(timeout=15).text(query, max_results=most, backend="duckduckgo")
    except DDGSException as error:
        if str(error).startswith("No results"):  # also what it makes of a refusal to serve us
            raise Refused("DuckDuckGo gave no results, or is limiting requests. Reword the query, or wait.") from error
        raise Refused(f"The search failed: {one_line(str(error), 300)}. Check the network.") from error
    return [Hit(one_line(hit["title"]), one_line(hit["href"], 2000), one_line(hit["body"], 400)) for hit in found]
