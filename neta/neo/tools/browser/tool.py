"""The browser's actions, as the model's tool. /browser runs the same ones."""

import base64
import os
import re
from functools import partial
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import unquote, urlsplit

import anyio
from msgspec import Struct

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.neo.base.actions import Action, ToolOutput
from neta.neo.base.messages import Image
from neta.neo.base.schema import about
from neta.neo.tools.base import Tool, tool
from neta.neo.tools.browser.cdp import Gone
from neta.neo.tools.browser.page import Page
from neta.neo.tools.browser.tabs import Tabs
from neta.neo.tools.context import ToolContext
from neta.neo.tools.read import IMAGE_LIMIT, image_type
from neta.neo.tools.textfile import read_whole, replace
from neta.neo.tools.workspace import WorkspaceBounds

Verb = Literal[
    "status", "tabs", "open", "activate", "close", "navigate", "back", "snapshot",
    "click", "type", "fill", "press", "evaluate", "screenshot", "wait",
]  # fmt: skip
_LOOKING = ("status", "tabs", "snapshot", "screenshot", "wait")
_NEEDS = {"open": "url", "navigate": "url", "activate": "tab", "fill": "ref", "type": "text", "press": "text"}


class BrowserRequest(Struct):
    action: Verb
    url: str = ""
    tab: Annotated[str, about("A tab's id, to activate or close")] = ""
    ref: Annotated[str, about("An element of a snapshot, such as e5")] = ""
    text: Annotated[str, about("To type, fill in or wait for; the key to press; the JavaScript to evaluate")] = ""
    x: float | None = None
    y: float | None = None
    path: Annotated[str, about("Where to save a screenshot")] = ""
    accept: Annotated[bool, about("Agree to a dialog that this opens")] = False


def _prepare(tabs: Tabs, request: BrowserRequest, context: ToolContext) -> Action:
    workspace = context.workspace
    needed = "text" if request.action == "evaluate" else _NEEDS.get(request.action)
    if needed and not getattr(request, needed):
        raise Refused(f"{request.action} needs its {needed}.")
    if request.action == "click" and not request.ref and None in (request.x, request.y):
        raise Refused("click needs a ref, or both x and y.")
    request.url = request.url and _address(request.url, workspace)
    file = workspace.resolve(request.path, writing=True) if request.path else None
    seconds = context.config.browser.default_timeout_ms / 1000

    async def run() -> ToolOutput:
        if request.action not in ("status", "tabs"):
            await tabs.ready()
        try:
            with anyio.fail_after(seconds):
                return await _perform(request, tabs, file, seconds)
        except TimeoutError:
            fault = (
                f"{request.action} did not finish within {seconds:g} s (browser.default_timeout_ms). "
                "Take a snapshot to see where the page stands."
            )
        except Gone:
            tabs.let_go()
            raise
        except Refused as error:
            fault = str(error)
        raise Refused("\n".join([fault, *tabs.console_errors()]))  # which may be the cause

    given = (request.url, request.tab, request.ref, request.x, request.y, request.text, request.path)
    title = " ".join(["browser", request.action, *(str(one) for one in given if one not in ("", None))])
    looking = request.action in _LOOKING and not file
    grant = "files" if file else ""
    return Action(title + " (accepting dialogs)" * request.accept, run, "none" if looking else "change", grant=grant)


async def _perform(request: BrowserRequest, tabs: Tabs, file: Path | None, seconds: float) -> ToolOutput:
    match request.action:
        case "status":
            return ToolOutput(await tabs.status())
        case "tabs":
            return ToolOutput(await tabs.listing())
        case "close":
            return ToolOutput(await tabs.close(request.tab))
        case "open":
            page = await tabs.open()
        case "activate":
            page = await tabs.activate(request.tab)
        case _:
            page = await tabs.page()
    page.connection.accept_dialogs = request.accept
    output = await _on_page(request, page, file, seconds)
    happenings, page.connection.happenings = page.connection.happenings, []
    output.text = "\n".join([*happenings[:20], *page.connection.console.take(), output.text])
    return output


async def _on_page(request: BrowserRequest, page: Page, file: Path | None, seconds: float) -> ToolOutput:
    match request.action:
        case "evaluate":
            return ToolOutput(await page.evaluate(request.text, seconds))
        case "screenshot":
            return _picture(await page.screenshot(), file)
        case "snapshot":
            return ToolOutput(f"{await page.where()}\n{await page.snapshot()}")
        case "open" | "navigate":
            await page.navigate(request.url)
        case "back":
            await page.back()
        case "wait":
            await page.wait(request.text)
        case "click":
            await (page.click(request.ref) if request.ref else page.click_at(request.x or 0, request.y or 0))
            await page.settle()
        case "type" | "fill":
            await page.enter(request.ref, request.text, replace=request.action == "fill")
        case "press":
            await page.press(request.text)
            await page.settle()
    return ToolOutput(f"Done. The page is {one_line(await page.where(), 400)}.")


def _picture(data: str, file: Path | None) -> ToolOutput:
    png = base64.b64decode(data)
    images = [Image("image/png", data)] if len(png) <= IMAGE_LIMIT else []
    if file is None:
        return ToolOutput(
            "A screenshot." if images else "The screenshot is too large to show. Give a path.", False, images
        )
    before = read_whole(file, file.name) if os.path.lexists(file) else None
    if before and image_type(before) != "image/png":
        raise Refused(f"{file} exists and is no PNG, so it was left alone. Choose another path.")
    replace(file, before, png)
    return ToolOutput(f"Saved {file}.", False, images)


def _address(text: str, workspace: WorkspaceBounds) -> str:
    url = text.strip()
    if re.match(r"(localhost|[\d.]+|\[[\da-f:]+\]|[\w.-]+(?=:\d+))(:\d+)?(/|$)", url):
        return f"http://{url}"
    scheme = found[1].lower() if (found := re.match(r"([a-zA-Z][\w+-]*):", url)) else ""
    if scheme == "file":  # the browser is no way round the limits of the file tools
        parts = urlsplit(url)
        return parts._replace(netloc="", path=workspace.resolve(unquote(parts.path)).as_uri()[7:]).geturl()
    if scheme not in ("", "http", "https", "data") and url != "about:blank":
        raise Refused(f"Neo opens http, https, file and data addresses, not {scheme}:.")
    return url if scheme else f"https://{url}"


def browser_tool(tabs: Tabs) -> Tool:
    return tool(
        "browser",
        "Drive a Chromium tab. fill replaces a field's value or picks an option; type adds text.",
        BrowserRequest,
        partial(_prepare, tabs),
        guidance="# Browser\nOpen a page, take a snapshot, and act on its refs; use x and y only where there is no "
        "ref. Take another snapshot to check what happened.",
    )
