"""Finds a forbidden command, such as `git push`, anywhere in a line of shell."""

import os
import shlex
from collections.abc import Iterator, Sequence

import tree_sitter_bash
from tree_sitter import Language, Parser

_SHELLS = {"sh", "bash", "zsh", "dash", "eval"}
_WRAPPERS = {"env", "command", "exec", "nohup", "time", "timeout", "nice", "xargs", "setsid", "stdbuf", "sudo", "doas"}
_DEPTH = 8


def denied_prefix(command: str, prefixes: Sequence[str]) -> str | None:
    for words in _commands(command, _DEPTH) if prefixes else ():
        for prefix in prefixes:
            if _starts(words, prefix.split()):
                return prefix
    return None


def _commands(script: str, depth: int) -> Iterator[list[str]]:
    nodes = [Parser(Language(tree_sitter_bash.language())).parse(script.encode("utf-8", "replace")).root_node]
    while nodes:
        node = nodes.pop()
        nodes += node.children
        if node.type != "command":
            continue
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        words = [_unquoted((part.text or b"").decode()) for part in parts]
        program = os.path.basename(words[0]) if words else ""
        for start in range(min(len(words), 16) if program in _WRAPPERS else 1):
            yield words[start:]
            if depth and words and os.path.basename(words[start]) in _SHELLS:
                for text in {" ".join(words[start + 1 :]), *words[start + 1 :]}:
                    yield from _commands(text, depth - 1)


def _unquoted(word: str) -> str:
    try:
        return " ".join(shlex.split(word))
    except ValueError:
        return word


def _starts(words: list[str], prefix: list[str]) -> bool:
    """Options may stand between the prefix's words, as in `git -C app push`."""
    if not words or not prefix or os.path.basename(words[0]) != os.path.basename(prefix[0]):
        return False
    wanted = prefix[1:]
    previous = ""
    for word in words[1:]:
        if wanted and word == wanted[0]:
            wanted = wanted[1:]
        elif wanted and not (wanted[0].startswith("-") or word.startswith("-") or previous.startswith("-")):
            return False
        previous = word
    return not wanted
