"""A page's HTML as Markdown."""

import warnings
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup, UnusualUsageWarning
from markdownify import MarkdownConverter

warnings.filterwarnings("ignore", category=UnusualUsageWarning)  # advice to programmers, which would reach the screen

_HIDDEN = "script, style, template, svg, noscript, iframe, select"
_CONVERTER = MarkdownConverter(
    heading_style="atx", bullets="-", escape_asterisks=False, escape_underscores=False, table_infer_header=True
)


def readable(html: str, url: str) -> str:
    page = BeautifulSoup(html, "lxml")  # which, unlike Python's parser, closes what a page leaves open
    for hidden in page.select(_HIDDEN):
        hidden.extract()
    for image in page.select("img"):  # its address may be the whole picture
        image.replace_with(f"[image: {image['alt']}]" if image.get("alt") else "")
    for link in page.select("a[href]"):
        target, link.attrs = str(link["href"]), {}
        if not target.startswith(("#", "javascript:")):
            with suppress(ValueError):
                target = urljoin(url, target)
            link["href"] = target
    try:
        return _CONVERTER.convert_soup(page).strip()
    except RecursionError:  # tags that are never closed can nest without end
        return page.get_text("\n", strip=True)
