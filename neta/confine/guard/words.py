"""Words as the guard knows them: text in which a mark stands for each part that is known only when it runs."""

import itertools
import re

NUMBER = "\x01"  # digits
NAME = "\x02"  # a file name, a revision or the like, which is trusted not to be an option
ANYTHING = "\x03"
_MARKS = NUMBER + NAME + ANYTHING


class Objection(Exception):
    """Why a command is not known to be reading."""


def is_literal(word: str) -> bool:
    return not any(mark in word for mark in _MARKS)


def may_hide_option(word: str) -> bool:
    """Whether the word might turn out to be an option that cannot be seen yet."""
    if word.startswith("-"):
        return not is_literal(word.partition("=")[0].replace(NUMBER, ""))
    return word.lstrip(NAME).startswith(("-", ANYTHING))


def mark_for(*words: str) -> str:
    """The narrowest mark that stands for any of these words, also once they are split at spaces."""
    text = " ".join(words)
    if ANYTHING in text or re.search(rf"(?:^|[\s/]){NAME}*-", text):
        return ANYTHING
    return NUMBER if re.fullmatch(rf"[\d\s{NUMBER}]*", text) else NAME


def is_numeric(word: str) -> bool:
    return bool(re.fullmatch(rf"[-+\d\s{NUMBER}]*", word))


def quote(*words: str) -> str:
    """For a message: short, on one line, with an ellipsis for each unknown part."""
    text = "".join(c if c.isprintable() else "…" if c in _MARKS else " " for c in " ".join(words)[:200])
    return f"`{text if len(text) <= 60 else text[:59] + '…'}`"


def refuse_hidden_subscript(words: list[str]) -> None:
    """For the words of a test, whose -v works out the subscript of the name after it."""
    refuse_hidden_command(" ".join(words))
    for word, following in itertools.pairwise(words):
        if (word == "-v" or may_hide_option(word)) and not re.fullmatch(rf"[^[{NAME}{ANYTHING}]*", following):
            raise Objection(f"the test {quote(*words)} could run a command from a subscript; quote what it compares")


def refuse_hidden_command(word: str) -> None:
    """The shell runs a substitution inside a subscript even when it was quoted, wherever it does arithmetic."""
    if re.search(r"\w\[[^]]*(?:\$\(|`)", word):
        raise Objection(f"{quote(word)} could run a command from a subscript")
