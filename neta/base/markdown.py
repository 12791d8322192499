"""Puts other people's words into Markdown, so that they stay text."""

import re

from neta.base.text import one_line, plain


def escaped(words: str, limit: int = 400) -> str:
    """On one line, with nothing that Markdown or a forge would act on: no markup, HTML, link or mention."""
    text = re.sub(r"[\\`*_\[\]<>|&~#!]", r"\\\g<0>", one_line(words, limit))
    # "Fixes #1", in any of its spellings, would close that issue.
    return re.sub(r"(?i)@|(?:#|\bGH-|/issues/)(?=\d)", r"\g<0>&#8203;", text)


def _longer_than_any_run(words: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", words))])


def code_span(words: str, limit: int = 400) -> str:
    line = one_line(words, limit)
    ticks, gap = _longer_than_any_run(line, 1), " " * ("`" in line)
    return f"{ticks}{gap}{line}{gap}{ticks}"


def fenced(words: str) -> str:
    fence = _longer_than_any_run(words := plain(words), 3)
    return f"{fence}text\n{words}\n{fence}"
