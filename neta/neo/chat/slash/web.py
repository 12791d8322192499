"""/search and /browser."""

from neta.base.errors import Refused
from neta.neo.chat.chat import Chat, SlashCommand
from neta.neo.chat.screen import Menu, Option
from neta.neo.chat.words import first, unquoted, verb, whole, words

# An action, and the field of the request that the rest of the line fills.
_BROWSER = {
    **dict.fromkeys(("status", "start", "tabs", "back", "snapshot"), ""),
    **dict.fromkeys(("open", "navigate"), "url"),
    **dict.fromkeys(("activate", "close"), "tab"),
    **dict.fromkeys(("type", "press", "eval", "evaluate", "wait"), "text"),
    "click": "ref",
    "fill": "ref",
    "screenshot": "path",
}
_BROWSER_USAGE = (
    "status | start | tabs | open URL | navigate URL | back | activate TAB | close [TAB] | snapshot | click REF | "
    "click X Y | type TEXT | fill REF TEXT | press KEY | eval SCRIPT | screenshot [PATH] | wait [TEXT]"
)


async def _search(chat: Chat, rest: str) -> None:
    if not chat.conversation.config.search_enabled:
        raise Refused("Web search is off. Start Neo with --search, or set search_enabled.")
    from neta.neo.tools.web.search import search

    options = [Option(hit.url, hit.title, f"{hit.url}\n{hit.snippet}") for hit in await search(rest)]
    if url := await chat.screen.pick(Menu(f"Search: {rest}", options, "", below=True)):
        chat.screen.insert(url)


async def _browser(chat: Chat, rest: str) -> None:
    conversation = chat.conversation
    if conversation.browser is None:
        raise Refused("The browser is off. Start Neo with --cdp, or set browser.enabled.")
    from neta.neo.tools.browser.tool import browser_tool

    action, text = verb(rest, _BROWSER, "status")
    if action == "start":
        await conversation.browser.start()
        action = "status"
    prepared = browser_tool(conversation.browser).prepare(
        _request(action, text), conversation.tool_context(chat.screen)
    )
    if prepared.effect != "none":
        chat.require_writable(f"use /browser {action} this way")
    output = await prepared.run()
    assert not isinstance(output, str)
    chat.screen.say(output.text)
    for image in output.images:
        chat.screen.picture(image)


def _request(action: str, text: str) -> dict[str, object]:
    if action in ("eval", "evaluate"):
        return {"action": "evaluate", "text": text}
    if action == "fill":
        ref, value = first(text)
        return {"action": action, "ref": ref, "text": unquoted(value)}
    if action == "click" and len(place := words(text.replace(",", " "))) == 2:
        return {"action": action, "x": place[0], "y": place[1]}
    field = _BROWSER[action]
    return {"action": action} | ({field: unquoted(text) if field == "text" else whole(text)} if field else {})


COMMANDS = (
    SlashCommand("search", "QUERY", "Search the web (needs --search)", _search),
    SlashCommand("browser", _BROWSER_USAGE, "Inspect or drive the browser (needs --cdp)", _browser, lambda _: _BROWSER),
)
