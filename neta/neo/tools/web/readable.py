"""A page's HTML as compact text, with its headings, lists, links and code."""

import re
from html.parser import HTMLParser
from urllib.parse import urljoin

_HIDDEN = {"script", "style", "template", "svg", "noscript", "iframe", "select"}
_PARAGRAPHS = {"p", "table", "ul", "ol", "dl", "blockquote", "section", "article", "main", "nav", "footer", "title"}
_LINES = {"div", "br", "tr", "dt", "dd", "hr", "header", "form", "figure", "summary"}
_HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}


def readable(html: str, url: str) -> str:
    reader = _Reader(url)
    reader.feed(html)
    reader.close()
    return "".join(reader.pieces).strip()


class _Reader(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._url = url
        self._hidden = self._verbatim = 0
        self._breaks, self._opening = 0, ""  # both wait for text to follow
        self._link: tuple[str, int] | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        self._hidden += tag in _HIDDEN
        if self._hidden:
            return
        self._part(tag)
        if tag == "pre":
            self._write("```\n")
            self._verbatim += 1
        elif tag in _HEADINGS or tag == "li":
            self._opening = _HEADINGS.get(tag, "-") + " "
        elif tag in ("td", "th") and not self._breaks:
            self._write(" | ")
        elif tag == "img" and given.get("alt"):
            self._write(f"[image: {given['alt']}]")
        elif tag == "a" and (target := given.get("href")) and not target.startswith(("#", "javascript:")):
            self._link = (target, len(self.pieces))

    def handle_endtag(self, tag: str) -> None:
        if self._hidden:
            self._hidden -= tag in _HIDDEN
            return
        if tag == "pre" and self._verbatim:
            self._verbatim -= 1
            self.pieces.append("```" if self.pieces[-1].endswith("\n") else "\n```")
        elif tag == "a" and self._link:
            (target, start), self._link = self._link, None
            if len(self.pieces) > start and not self._verbatim:
                self.pieces.append(f" <{self._absolute(target)}>")
        self._part(tag)

    def handle_data(self, data: str) -> None:
        if self._hidden:
            return
        if self._verbatim:
            self.pieces.append(data)
        elif data.strip() or not self._breaks:
            self._write(re.sub(r"\s+", " ", data))

    def _absolute(self, target: str) -> str:
        try:
            return urljoin(self._url, target)
        except ValueError:
            return target

    def _part(self, tag: str) -> None:
        if self._verbatim:
            self.pieces.append("\n" * (tag == "br"))
        elif tag in _PARAGRAPHS or tag in _HEADINGS or tag == "pre":
            self._breaks = 2
        elif tag in _LINES or tag == "li":
            self._breaks = max(self._breaks, 1)

    def _write(self, text: str) -> None:
        if self._breaks and self.pieces:
            self.pieces[-1] = self.pieces[-1].rstrip(" ")
        self.pieces.append("\n" * self._breaks + self._opening + (text.lstrip() if self._breaks else text))
        self._breaks, self._opening = 0, ""
