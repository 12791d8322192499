"""Judges the programs whose subcommand decides: git, gh, neta and a few more."""

import re

from neta.confine.guard import tables
from neta.confine.guard.usage import SafeUse, check
from neta.confine.guard.words import ANYTHING, NAME, NUMBER, Objection, is_literal, quote


def check_subcommand(program: str, words: list[str]) -> str:
    if program == "git":
        words = _after_git_options(words)
        if not words:
            return ANYTHING
    known = tables.SUBCOMMANDS[program]
    length = next((length for length in (3, 2, 1) if " ".join(words[:length]) in known), None)
    if length is None or any(" " in word for word in words[:length]):
        raise Objection(f"{quote(program, *words[:2])} is not known to be read-only")
    subcommand = " ".join(words[:length])
    arguments = check(f"{program} {subcommand}", words[length:], known[subcommand])
    methods = arguments.values("-X", "--method") if subcommand == "api" else []
    bare_verb = subcommand == "config" and arguments.operands and "." not in arguments.operands[0]
    if any(method.upper() != "GET" for method in methods) or (bare_verb and not arguments.has("--get-regexp")):
        raise Objection(f"{quote(program, *words)} is not known to be read-only")
    if subcommand == "rev-list" and words[1:2] == ["--count"] and len(arguments.options) == 1:
        return NUMBER
    return NAME if program == "git" and _git_prints_names(subcommand, arguments.options) else ANYTHING


def check_neta(words: list[str]) -> str:
    if words[:1] == ["try"]:
        return ANYTHING
    if not words or words[0] not in tables.NETA_COMMANDS:
        raise Objection(f"{quote('neta', *words[:1])} is not one of neta's reading commands")
    if words[0] in tables.NETA_FORBIDDEN:
        check(f"neta {words[0]}", words[1:], SafeUse(forbidden=tables.NETA_FORBIDDEN[words[0]]))
    return ANYTHING


def _after_git_options(words: list[str]) -> list[str]:
    arguments = check("git", words, tables.GIT, options_first=True)
    for setting in arguments.values("-c"):
        if not (is_literal(setting) and re.fullmatch(tables.GIT_HARMLESS_CONFIG, setting)):
            raise Objection(f"{quote('git -c', setting)} could make git run a program")
    return arguments.operands


def _git_prints_names(subcommand: str, options: list[tuple[str, str]]) -> bool:
    names = {name for name, _ in options}
    formats = [value for name, value in options if name in ("--format", "--pretty")]
    if formats:
        plain = all(re.fullmatch(r"(?:t?format:)?(?:%[Hh]|%\(refname(?::short)?\))?", value) for value in formats)
        return plain and names.isdisjoint(("-p", "--patch", "--stat"))
    if subcommand == "rev-parse":  # it repeats the options that it does not know
        return all(re.match("--(?:show|abbrev|short|verify|git|quiet|symbolic)|-q", name) for name in names)
    lists_files = subcommand in ("diff", "diff-tree", "ls-tree", "grep") and names & {"--name-only", "-l"}
    return subcommand in tables.GIT_PRINTS_NAMES or bool(lists_files)
