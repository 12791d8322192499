"""What can be done in one tab."""

import json
from contextlib import suppress
from typing import Any

import anyio

from neta.base.errors import Refused
from neta.base.text import clip, one_line, unknown
from neta.neo.base.schema import Json
from neta.neo.tools.browser.cdp import BrowserRefusal, DevTools
from neta.neo.tools.browser.outline import Element, Node, References, successor, tree

KEYS = {
    "Enter": 13,
    "Tab": 9,
    "Escape": 27,
    "Backspace": 8,
    "Delete": 46,
    "Space": 32,
    "Home": 36,
    "End": 35,
    "PageUp": 33,
    "PageDown": 34,
    "ArrowLeft": 37,
    "ArrowUp": 38,
    "ArrowRight": 39,
    "ArrowDown": 40,
}
_TYPED = {"Enter": "\r", "Space": " "}

# Each of these runs on an element, and returns why it cannot be done, or nothing.
_REACHABLE = """function () {
  if (this.matches(":disabled")) return "it is disabled";
  const box = this.getClientRects()[0];
  if (!box) return "it is not visible";
  const top = this.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
  if (top && !this.contains(top) && top.closest("label")?.control !== this)
    return `it is covered by <${top.localName}> ${top.textContent.trim().slice(0, 60)}`;
}"""
_FOCUS = """function (replace) {
  if (this.matches(":disabled") || this.readOnly) return "it is disabled or read-only";
  if (!this.matches(":read-write")) return "it takes no text";
  this.focus();
  const selection = this.ownerDocument.getSelection();
  if (this.select) this.select(); else selection.selectAllChildren(this);
  if (!replace) selection.modify("move", "forward", "documentboundary");
}"""
_SET = """function (text) {
  if (this.matches(":disabled")) return "it is disabled";
  if (this.options) {
    const options = [...this.options];
    const option = options.find(o => o.label === text) ?? options.find(o => o.value === text);
    if (!option) return `its options are ${options.map(o => o.label).join(", ")}`;
    option.selected = true;
  } else {
    const before = this.value, set = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(this), "value").set;
    set.call(this, text);
    if (this.value !== text) { set.call(this, before); return `that is no value for an input of type ${this.type}`; }
  }
  for (const name of ["input", "change"]) this.dispatchEvent(new Event(name, {bubbles: true}));
}"""
_IS_PICKED = """function () {
  return this.localName === "select" || /^(date|time|month|week|color|range)/.test(this.type ?? "");
}"""


class Page:
    def __init__(self, connection: DevTools, references: References) -> None:
        self.connection, self._references = connection, references
        self._call = connection.call

    async def where(self) -> str:
        return str(await self._value("`${document.title} (${location.href})`.trim()"))

    async def navigate(self, url: str) -> None:
        if problem := (await self._call("Page.navigate", url=url)).get("errorText"):
            raise Refused(f"{one_line(url)} did not load: {problem}. Check the address, and that its server runs.")
        await self.wait()

    async def back(self) -> None:
        history = await self._call("Page.getNavigationHistory")
        if history["currentIndex"] < 1:
            raise Refused("This tab has no earlier page.")
        await self._call("Page.navigateToHistoryEntry", entryId=history["entries"][history["currentIndex"] - 1]["id"])
        await self.settle()

    async def wait(self, text: str = "") -> None:
        """Until the document is complete, and shows `text`."""
        shows = f"(document.body?.innerText ?? '').includes({json.dumps(text)})"
        while True:
            with suppress(BrowserRefusal):  # between two documents there is nothing to ask
                ready = await self._value(f"document.readyState === 'complete' && {shows}")
                if ready and (await self._frame())["id"] not in self.connection.loading:
                    return
            await anyio.sleep(0.05)

    async def settle(self) -> None:
        """Give what an input set off a moment to begin, then wait for any load."""
        await anyio.sleep(0.1)
        await self.wait()

    async def evaluate(self, expression: str, seconds: float) -> str:
        reply = await self._call(
            "Runtime.evaluate",
            expression=expression,
            returnByValue=True,
            awaitPromise=True,
            userGesture=True,
            timeout=seconds * 900,  # a script that never ends would take the tab with it
        )
        result = _result(reply)
        if "value" not in result:
            return str(result.get("description") or result["type"])
        return json.dumps(result["value"], ensure_ascii=False)

    async def screenshot(self) -> str:
        """A PNG, in base64."""
        await self._call("Page.bringToFront")
        return str((await self._call("Page.captureScreenshot", format="png"))["data"])

    async def snapshot(self) -> str:
        return (await self._outline())[0] or "The page is empty."

    async def click_at(self, x: float, y: float) -> None:
        await self._call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        for kind in ("mousePressed", "mouseReleased"):
            await self._call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    async def click(self, ref: str) -> None:
        element = await self._find(ref)
        with suppress(BrowserRefusal):  # one with no box is named below
            await self._call("DOM.scrollIntoViewIfNeeded", backendNodeId=element.dom)
        await self._must(element, "click", _REACHABLE)
        corners = (await self._call("DOM.getContentQuads", backendNodeId=element.dom))["quads"]
        if not corners:
            raise Refused(f"Cannot click {element}: it is not visible.")
        await self.click_at(sum(corners[0][0::2]) / 4, sum(corners[0][1::2]) / 4)

    async def enter(self, ref: str, text: str, replace: bool) -> None:
        if ref:
            element = await self._find(ref)
            if await self._on(element, _IS_PICKED):
                await self._must(element, "fill", _SET, text)
                return
            await self._must(element, "type in", _FOCUS, replace)
        elif await self._value("document.activeElement === document.body && !document.body.isContentEditable"):
            raise Refused("Nothing on the page has the focus. Click a field first, or give its ref.")
        await (self._call("Input.insertText", text=text) if text or not replace else self.press("Delete"))

    async def press(self, key: str) -> None:
        name = next((name for name in KEYS if name.lower() == key.lower()), None)
        if name is None:
            raise Refused(unknown("key", key, KEYS))
        pressed = {"key": " " if name == "Space" else name, "code": name, "windowsVirtualKeyCode": KEYS[name]}
        await self._call("Input.dispatchKeyEvent", type="keyDown", text=_TYPED.get(name, ""), **pressed)
        await self._call("Input.dispatchKeyEvent", type="keyUp", **pressed)

    async def _find(self, ref: str) -> Element:
        old = self._references.get(ref)
        outline, present = await self._outline()
        found = successor(old, present)
        if found is None:
            raise Refused(
                f"{ref}, {old}, is stale, and no element clearly stands in for it. Nothing was done. "
                f"The page now:\n{clip(outline, 8000)}"
            )
        if (found.document, found.dom) != (old.document, old.dom):
            self.connection.happenings.append(f"{ref} was stale; the new {found} in its place was used.")
        return found

    async def _outline(self) -> tuple[str, list[Element]]:
        frame = await self._frame()
        return self._references.outline(await self._tree(frame["id"]), frame["loaderId"], frame["url"])

    async def _tree(self, frame: str) -> list[Node]:
        roots = tree((await self._call("Accessibility.getFullAXTree", frameId=frame))["nodes"])
        for node in [node for root in roots for node in root.walk() if node.role == "Iframe"]:
            try:
                described = await self._call("DOM.describeNode", backendNodeId=node.dom)
                node.children = await self._tree(described["node"]["frameId"])
            except (BrowserRefusal, KeyError):
                node.details += " (from another site, so not shown)"
        return roots

    async def _frame(self) -> Json:
        frame: Json = (await self._call("Page.getFrameTree"))["frameTree"]["frame"]
        return frame

    async def _value(self, expression: str) -> Any:
        return _result(await self._call("Runtime.evaluate", expression=expression, returnByValue=True)).get("value")

    async def _on(self, element: Element, function: str, *arguments: Any) -> Any:
        handle = (await self._call("DOM.resolveNode", backendNodeId=element.dom))["object"]["objectId"]
        reply = await self._call(
            "Runtime.callFunctionOn",
            objectId=handle,
            functionDeclaration=function,
            arguments=[{"value": value} for value in arguments],
            returnByValue=True,
        )
        return _result(reply).get("value")

    async def _must(self, element: Element, verb: str, function: str, *arguments: Any) -> None:
        if obstacle := await self._on(element, function, *arguments):
            raise Refused(f"Cannot {verb} {element}: {one_line(obstacle, 400)}.")


def _result(reply: Json) -> Json:
    if details := reply.get("exceptionDetails"):
        thrown = details.get("exception", {})
        raise Refused(f"The script threw: {thrown.get('description') or thrown.get('value') or details['text']}")
    result: Json = reply["result"]
    return result
