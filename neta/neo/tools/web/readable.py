"""A page's HTML as Markdown, or as plain text where that would take too long."""

import time
import warnings
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag, UnusualUsageWarning
from lxml import etree
from markdownify import MarkdownConverter

warnings.filterwarnings("ignore", category=UnusualUsageWarning)  # advice to programmers, which would reach the screen

TAG_LIMIT = 50_000
SECONDS = 5.0  # markdownify's time grows with the square of a numbered list's length
_PIECE = 1 << 14
_HIDDEN = ("script", "style", "template", "svg", "noscript", "iframe", "select")
_TOO_DENSE = "[This page is too dense to turn into Markdown, so here is its text alone, without links.]"


class _Converter(MarkdownConverter):
    def __init__(self) -> None:
        super().__init__(
            heading_style="atx", bullets="-", escape_asterisks=False, escape_underscores=False, table_infer_header=True
        )
        self._deadline = time.thread_time() + SECONDS

    def process_tag(self, node: Tag, parent_tags: Any = None) -> Any:
        if time.thread_time() >= self._deadline:
            raise TimeoutError
        return super().process_tag(node, parent_tags)  # type: ignore[misc]

    def convert_img(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"[image: {el['alt']}]" if el.get("alt") else ""  # its address may be the whole picture


class _TextCollector:
    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._hidden = 0

    def start(self, tag: str, attributes: object) -> None:
        self._hidden += tag in _HIDDEN
        self._pieces.append("\n")

    def end(self, tag: str) -> None:
        self._hidden -= tag in _HIDDEN

    def data(self, text: str) -> None:
        if not self._hidden:
            self._pieces.append(text)

    def close(self) -> str:
        return "".join(self._pieces)


def readable(html: str, url: str) -> str:
    """It blocks, so call it in a thread."""
    if html.count("<") > TAG_LIMIT:
        return _text_alone(html)
    page = BeautifulSoup(html, "lxml")  # which, unlike Python's parser, closes what a page leaves open
    for hidden in page.find_all(_HIDDEN):
        hidden.clear()
    for link in page.select("a[href]"):
        target, link.attrs = str(link["href"]), {}
        if not target.startswith(("#", "javascript:")):
            with suppress(ValueError):
                target = urljoin(url, target)
            link["href"] = target
    try:
        return _Converter().convert_soup(page).strip()
    except (TimeoutError, RecursionError):  # tags that are never closed can nest without end
        return _text_alone(html)


def _text_alone(html: str) -> str:
    """From the parser's events: a tree is slow to build, and lxml's own ends where tags nest too deeply."""
    parser = etree.HTMLParser(target=_TextCollector())
    deadline, cut = time.thread_time() + SECONDS, ""
    for start in range(0, len(html), _PIECE):
        parser.feed(html[start : start + _PIECE])
        if time.thread_time() > deadline and start + _PIECE < len(html):
            cut = "\n[The rest is left out: its tags are too tangled to read in time. Try the browser.]"
            break
    return "\n".join([_TOO_DENSE, *filter(None, map(str.strip, parser.close().splitlines()))]) + cut
