"""Keeps text from people, workers and models harmless and short."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress

_ESCAPES = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # CSI
    r"|\x1b[\]PX^_][^\x07\x1b\n]{0,4096}(?:\x07|\x1b\\)"  # OSC, DCS and the other strings
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"  # other controls, and bidirectional overrides
)


def encodable(text: str) -> str:
    """Replace lone surrogates, which JSON and file names can carry but UTF-8 cannot."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def plain(text: str) -> str:
    """Remove whatever could drive a terminal. Newlines and tabs stay."""
    return _ESCAPES.sub("", encodable(text))


def visible(text: str) -> str:
    """For what a person approves: nothing is removed, and what would not show is spelt out."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def say(text: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        print(f"neta: {plain(text)}", file=sys.stderr)


def one_line(text: str, limit: int = 200) -> str:
    """Plain text on a single line of at most `limit` characters."""
    line = " ".join(plain(text[: limit * 8]).split())
    return line if len(line) <= limit and len(text) <= limit * 8 else line[: limit - 1] + "…"


def clip(text: str, limit: int, note: str = "") -> str:
    """Keep the start and, above all, the end of a long text; the gap says how much is missing, then `note`."""
    return text if len(text) <= limit else clip_ends(text, text, len(text), limit, note)


def clip_ends(start: str, end: str, length: int, limit: int, note: str = "") -> str:
    """As `clip`, for a text over the limit of which only the first and last `limit` + 1 characters are at hand."""
    head = limit // 3
    gap = f"[… truncated: {length - limit:,} characters left out{'; ' + note if note else ''}]"
    mid_line = "" if end[head - limit - 1] == "\n" else "…"  # what is left of a line must not pass for a whole one
    return f"{start[:head]}\n{gap}\n{mid_line}{end[head - limit :]}"


def quoted(text: str) -> str:
    """Somebody else's words, marked on every line."""
    return "\n".join(f"> {line}" if line else ">" for line in plain(text).splitlines())


def hanging(text: str) -> str:
    """For a line of ours that ends in somebody else's words: whatever runs on to further lines is quoted."""
    first, *rest = plain(text).splitlines(keepends=True) or [""]
    return f"{first.rstrip()}\n{quoted(''.join(rest))}" if rest else first.rstrip()


def outside_code(markdown: str) -> str:
    """The text with blanks in place of its fenced blocks and code spans, so that positions stay."""
    code = r"(?ms)^[ \t]*(`{3,}|~{3,})[^`\n]*$.*?(?:^[ \t]*\1|\Z)|(?<!`)(`{1,3})[^`\n][^\n]*?\2"
    return re.sub(code, lambda found: " " * len(found[0]), markdown)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def folded(key: str) -> str:
    """What all the spellings of a key share."""
    return key.strip().lower().replace("_", "").replace("-", "")


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` most likely meant, if any is close."""
    import difflib

    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower)
    close.sort(key=lambda name: sorted(name) != sorted(word.lower()))  # swapped letters are the likeliest slip
    return by_lower[close[0]] if close else None


def unknown(kind: str, word: str, known: Iterable[str]) -> str:
    """The sentence for a name that does not exist: the nearest one, and all the choices."""
    names = list(known)
    guess = nearest(word, names)
    hint = f" Did you mean '{guess}'?" if guess else ""
    choices = f" Choose from: {', '.join(names)}." if names else ""
    return f"Unknown {kind} '{one_line(word, 80)}'.{hint}{choices}"
