"""Finds the text that an edit means, and when it is not there, the text that is nearest to it."""

import re
from collections import Counter

from neta.base.errors import Refused
from neta.base.text import clip
from neta.neo.tools.textfile import line_end

LINE_END = r"\r\n|\r|\n"
SHOWN_CHARACTERS = 3000
ALIGNED_TOKENS = 3000  # aligning more would take seconds
COMPARED_LINES = 20_000

_ANY_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_ALIKE = {"'": "‘’‚‛", '"': "“”„‟", "-": "‐‑‒–—−", " ": "\u00a0\u2007\u2009\u202f"}
_PLAIN = str.maketrans({fancy: plain for plain, others in _ALIKE.items() for fancy in others})
_TOKEN = re.compile(rf"(?<![ \t])[ \t]*+(?:{LINE_END})|\w+|.", re.DOTALL)


def loosely(line: str) -> str:
    return line.rstrip(" \t").translate(_PLAIN)


def edited(text: str, old: str, new: str, every: bool) -> tuple[str, int]:
    """The new text, and how many places changed. A line end in `old` matches any kind, and `new` takes the file's.

    Only where the exact text is absent are trailing spaces and typographic marks overlooked.
    """
    if not old:
        raise Refused("`old` is empty. Give the text to replace.")
    if old == new:
        raise Refused("`old` and `new` are the same, so nothing would change.")
    pattern = _ANY_END.join(map(re.escape, re.split(LINE_END, old)))
    exact = re.search(pattern, text) is not None
    if not exact and old.strip():
        pattern = _loose_pattern(old)
    starts = [found.start() for found in re.finditer(f"(?={pattern})", text)]  # overlapping ones too
    if not starts:
        made = " `new` is there already, so this edit may have been made." if len(new) > 20 and new in text else ""
        raise Refused(f"`old` was not found.{made} {nearest_text(text, old)}")
    if len(starts) > 1 and not every:
        raise Refused(_ambiguity(text, starts))
    usual = line_end(text) or "\n"

    def replacement(found: re.Match[str]) -> str:
        return re.sub(LINE_END, line_end(found[0]) or usual, new if exact else _respelt(found[0], old, new))

    return re.subn(pattern, replacement, text)


def _ambiguity(text: str, starts: list[int]) -> str:
    lines = re.split(LINE_END, text)
    numbers = [len(re.findall(LINE_END, text[:start])) + 1 for start in starts[:8]]
    advice = "Add surrounding text, or set all=true."
    around = dict.fromkeys(near for number in numbers for near in (number - 1, number) if near)
    shown = "".join(f"\n{near}:{lines[near - 1][:160]}" for near in around)
    return f"`old` matches {len(starts)} places (lines {', '.join(map(str, numbers))}). {advice}{shown}"


def _key(token: str) -> str:
    return "\n" if token[-1] in "\r\n" else token.translate(_PLAIN)


def _loose_pattern(old: str) -> str:
    kept = old.rstrip(" \t")
    end = rf"(?:{re.escape(old[len(kept) :])}|(?=[\r\n]|\Z))" if kept != old else ""
    classes = {plain: f"[{re.escape(plain)}{others}]" for plain, others in _ALIKE.items()}
    classes["\n"] = rf"(?<![ \t])[ \t]*+{_ANY_END}"
    return "".join(classes.get(key) or re.escape(key) for key in map(_key, _TOKEN.findall(kept))) + end


def _respelt(present: str, old: str, new: str) -> str:
    """`new`, with the file's own spaces and marks wherever the model did not mean to change them."""
    from difflib import SequenceMatcher

    if present == present.translate(_PLAIN) and old != old.translate(_PLAIN):
        old, new = old.translate(_PLAIN), new.translate(_PLAIN)  # the model's habit, which would break code
    if old[-1] in " \t" and present[-1] not in " \t":
        old, new = old.rstrip(" \t"), new.removesuffix(old[len(old.rstrip(" \t")) :])
    own, before, after = (_TOKEN.findall(one) for one in (present, old, new))
    if len(own) != len(before) or len(before) + len(after) > ALIGNED_TOKENS:
        return new
    for block in SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks():
        after[block.b : block.b + block.size] = own[block.a : block.a + block.size]
    return "".join(after)


def nearest_text(text: str, old: str) -> str:
    """For a miss: the lines that are most like `old`, to copy from."""
    lines, wanted = re.split(LINE_END, text), re.split(LINE_END, old.strip("\r\n"))
    start = _likeliest(lines, wanted)
    if start is None:
        return "Nothing in the file is like it. Read the file, and copy the text exactly."
    first, last = max(start - 1, 0), min(start + len(wanted) + 1, len(lines) - (not lines[-1]))
    spaced = "".join(old.split()) in "".join(text.split())
    how = "It is there with different spaces or indentation" if spaced else "The nearest text is"
    return f"{how} at lines {first + 1}-{last}:\n" + clip("\n".join(lines[first:last]), SHOWN_CHARACTERS)


def _likeliest(lines: list[str], wanted: list[str]) -> int | None:
    """Each wanted line votes, by its length, for where the text would start if it were that line of the file."""
    places: dict[str, list[int]] = {}
    for number, line in enumerate(lines):
        places.setdefault("".join(line.split())[:300], []).append(number)
    keys = ["".join(line.split())[:300] for line in wanted]
    votes, longest = Counter[int](), keys.index(max(keys, key=len))
    for offset, key in enumerate(keys):
        alike = [key] if key in places else []
        if not alike and key and offset == longest:
            alike = _holding_most(key, list(places)[:COMPARED_LINES])
        for number in places[alike[0]][:200] if alike and key else ():
            votes[max(number - offset, 0)] += len(key)
    return votes.most_common(1)[0][0] if votes else None


def _holding_most(key: str, lines: list[str]) -> list[str]:
    """The line with most of its three-letter pieces, if that is half. This also finds a part of a long line."""
    pieces = {key[at : at + 3] for at in range(max(len(key) - 2, 1))}
    held, _, line = max((sum(piece in line for piece in pieces), -len(line), line) for line in lines)
    return [line] if held * 2 >= len(pieces) else []
