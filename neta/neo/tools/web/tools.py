"""web_search and web_fetch."""

from functools import partial
from typing import Annotated

import httpx
from msgspec import Struct

from neta.neo.base.actions import Action, ToolOutput
from neta.neo.base.messages import ToolUse, new_call_id
from neta.neo.base.schema import about
from neta.neo.tools.base import tool
from neta.neo.tools.context import ToolContext
from neta.neo.tools.web.addresses import Reach
from neta.neo.tools.web.fetch import fetch, web_address
from neta.neo.tools.web.search import search

PAGE_CHARACTERS = 20_000


class WebSearch(Struct):
    query: str
    max_results: Annotated[int, about(least=1)] = 8


class Fetch(Struct):
    url: str
    offset: Annotated[int, about("First character, to continue a long page", least=0)] = 0


def _prepare_search(arguments: WebSearch, context: ToolContext) -> Action:
    async def run() -> str:
        hits = await search(arguments.query, arguments.max_results)
        return "\n\n".join(f"{hit.title}\n{hit.url}\n{hit.snippet}" for hit in hits)

    return Action(f"web_search {arguments.query}", run, "none", "search")


def _prepare_fetch(arguments: Fetch, context: ToolContext) -> Action:
    url = web_address(arguments.url)

    async def run() -> ToolOutput:
        page = await fetch(url, partial(_permit, context, []))
        end = arguments.offset + min(PAGE_CHARACTERS, context.result_limit - 500)
        more = f"\n[{len(page.text):,} characters in all. Continue with offset={end}.]" if end < len(page.text) else ""
        text = f"{page.url} (HTTP {page.status})\n\n{page.text[arguments.offset : end]}{more}"
        return ToolOutput(text, page.status >= 400, [page.image] if page.image else [])

    return Action(f"web_fetch {url}", run, "none", "fetch")


async def _permit(context: ToolContext, hops: list[Reach], url: httpx.URL, reach: Reach) -> None:
    """Asked for each hop. Auto mode approves only a private address that the model chose and its shell could reach.

    So not one to which a public page redirects, nor one where a cloud keeps its credentials.
    """
    permissions = context.permissions
    hops.append(reach)
    if reach == "public" or (set(hops) == {"private"} and permissions.mode == "auto" and "shell" in context.tool_names):
        return

    async def nothing() -> str:
        return ""

    why = f"{url.host} is a local or private address"
    action = Action(f"web_fetch {url}", nothing, "confirm", "fetch", why=why, grant=url.netloc.decode())
    await permissions.require(ToolUse(new_call_id(), "web_fetch", {"url": str(url)}), action, context.approve)


TOOLS = (
    tool("web_search", "Search the web.", WebSearch, _prepare_search, parallel=True),
    tool("web_fetch", "Read a web page as text.", Fetch, _prepare_fetch),
)
