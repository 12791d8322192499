"""Finds a forbidden command, such as `git push`, in a line of shell. A rule against mistakes, and no sandbox."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_SHELLS = {"sh", "bash", "zsh", "dash"}
# Programs that run another, each with its options that take a value.
_WRAPPERS = {
    **dict.fromkeys(("command", "builtin", "nohup", "time", "setsid"), ()),
    "env": ("-u", "-C"),
    "exec": ("-a",),
    "timeout": ("-s", "-k"),
    "nice": ("-n",),
    "stdbuf": ("-i", "-o", "-e"),
    "xargs": ("-I", "-n", "-P", "-L", "-d", "-a", "-s", "-E"),
    "sudo": ("-u", "-g"),
    "doas": ("-u",),
}
_TAKES_NO_VALUE = re.compile(r"--no-.*|.*=.*|-[pPqv]|--(paginate|bare|quiet|verbose|silent)")
_SETTING = re.compile(r"\w+=.*|[\d.]+[smhd]?", re.DOTALL)  # a variable, or a duration
_DEPTH = 8


def denied_prefix(command: str, prefixes: Sequence[str]) -> str | None:
    for words in _in_script(command, _DEPTH) if prefixes else ():
        for prefix in prefixes:
            if _starts(words, prefix.split()):
                return prefix
    return None


def _in_script(script: str, depth: int) -> Iterator[list[str]]:
    root = Parser(Language(tree_sitter_bash.language())).parse(script.encode("utf-8", "replace")).root_node
    for node in _nodes(root, "command") if depth else ():
        words = _words(node)
        yield from _in_command(words, depth)
        if words and os.path.basename(words[0]) in _SHELLS and all(word[:1] == "-" for word in words[1:]):
            for text in _fed_to(node):
                yield from _in_script(text, depth - 1)


def _in_command(words: list[str], depth: int) -> Iterator[list[str]]:
    if not (words and depth):
        return
    yield words
    program, rest = os.path.basename(words[0]), words[1:]
    if program == "eval":
        yield from _in_script(" ".join(rest), depth - 1)
    elif program == "find":
        for index in (index for index, word in enumerate(rest) if word.startswith(("-exec", "-ok"))):
            yield from _in_command(rest[index + 1 :], depth - 1)
    elif program in _SHELLS or (program == "env" and "-S" in rest):
        for flag, text in pairwise(rest):
            if re.fullmatch(r"-[a-z]*c[a-z]*|-S", flag):
                yield from _in_script(text, depth - 1)
    elif program in _WRAPPERS and not (program == "command" and rest[:1] in (["-v"], ["-V"])):
        while rest and (rest[0].startswith("-") or _SETTING.fullmatch(rest[0])):
            rest = rest[2:] if rest[0] in _WRAPPERS[program] else rest[1:]
        yield from _in_command(rest, depth - 1)


def _fed_to(shell: Node) -> Iterator[str]:
    """The scripts that a bare shell reads from a here-document, a here-string or an `echo` before it."""
    statement = shell
    while statement.parent and statement.parent.type in ("pipeline", "redirected_statement", "heredoc_redirect"):
        statement = statement.parent
    yield from map(_text, _nodes(statement, "heredoc_body"))
    yield from (_unquoted(node.children[-1]) for node in _nodes(statement, "herestring_redirect"))
    yield from (" ".join(w[1:]) for w in map(_words, _nodes(statement, "command")) if w[:1] in (["echo"], ["printf"]))


def _nodes(root: Node, kind: str) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        pending += node.children
        if node.type == kind:
            yield node


def _words(command: Node) -> list[str]:
    return list(map(_unquoted, [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]))


def _text(node: Node) -> str:
    return (node.text or b"").decode()


def _unquoted(node: Node) -> str:
    try:
        return " ".join(shlex.split(_text(node)))
    except ValueError:
        return _text(node)


def _starts(words: list[str], prefix: list[str]) -> bool:
    """Options and their values may stand between the prefix's words, as in `git -C app push`."""
    if not prefix or os.path.basename(words[0]) != os.path.basename(prefix[0]):
        return False
    wanted = prefix[1:]
    may_be_value = False
    for word in words[1:]:
        if wanted and word == wanted[0]:
            wanted = wanted[1:]
        elif wanted and not (wanted[0].startswith("-") or word.startswith("-") or may_be_value):
            return False
        may_be_value = word.startswith("-") and not _TAKES_NO_VALUE.fullmatch(word)
    return not wanted
