"""Describes which uses of a program only read, and holds its arguments against that description."""

import re
from typing import NamedTuple

from neta.confine.guard.words import NUMBER, Objection, is_literal, may_hide_option, quote


class SafeUse(NamedTuple):
    """Each list of options is one string, separated by spaces."""

    valued: str = ""  # options that take a value
    attached: str = ""  # short options whose value, if any, is joined to them
    flags: str | None = None  # when given, all the other options that are allowed
    forbidden: str = ""
    needs: str = ""  # the program only reads when it has one of these
    operands: int | None = None  # the most that it may have, as one more would be written or created
    lifts_limit: str = ""  # with one of these, further operands are only patterns


class ParsedArguments(NamedTuple):
    options: list[tuple[str, str]]
    operands: list[str]

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]

    def has(self, names: str) -> bool:
        return bool(self.values(*names.split()))


def check(program: str, words: list[str], usage: SafeUse, options_first: bool = False) -> ParsedArguments:
    """With `options_first`, all from the first operand on is left unread, as a wrapper leaves its command."""
    arguments = _split(program, words, usage, options_first)
    known = None if usage.flags is None else f"{usage.flags} {usage.valued} {usage.attached} {usage.needs}".split()
    for name, _ in arguments.options:
        if _is_among(name, usage.forbidden):
            raise Objection(f"{quote(program, name)} can write or run a program")
        if known is not None and name not in known and name not in usage.lifts_limit.split():
            raise Objection(f"{quote(program, name)} is not known to be read-only")
    if usage.needs and not arguments.has(usage.needs):
        raise Objection(f"{quote(program)} is read-only only with {' or '.join(usage.needs.split()[:3])}")
    # An unknown word may be several.
    count = sum(1 if is_literal(operand) else 2 for operand in arguments.operands)
    if usage.operands is not None and count > usage.operands and not arguments.has(usage.lifts_limit):
        raise Objection(f"{quote(program, *words)} can create or change {quote(arguments.operands[-1])}")
    return arguments


def refuse_hidden_option(program: str, word: str) -> None:
    if may_hide_option(word):
        raise Objection(f"{quote(program)} gets an argument that is not known beforehand and could make it write")


def _split(program: str, words: list[str], usage: SafeUse, options_first: bool) -> ParsedArguments:
    valued, attached = usage.valued.split(), usage.attached.split()
    found = ParsedArguments([], [])
    rest = iter(words)
    for word in rest:
        if word == "--":
            after = list(rest)
            # An option that we do not know may have taken the dashes for its value.
            suspects = [later.partition("=")[0] for later in after if usage.flags is None]
            found.options.extend((name, "") for name in suspects if _is_among(name, usage.forbidden))
            found.operands.extend(after)
        elif word.startswith("--"):
            refuse_hidden_option(program, word)
            name, equals, value = word.partition("=")
            found.options.append((name, next(rest, "") if name in valued and not equals else value))
        elif re.fullmatch(rf"-[\d{NUMBER}]+", word) and word not in f"{usage.flags} {usage.valued}".split():
            found.options.append(("-NUMBER", word[1:]))
        elif word.startswith("-") and word != "-":
            for position, letter in enumerate(word[1:], 2):
                refuse_hidden_option(program, name := f"-{letter}")
                if name in valued or name in attached:
                    found.options.append((name, word[position:] or (next(rest, "") if name in valued else "")))
                    break
                found.options.append((name, ""))
        else:
            refuse_hidden_option(program, word)
            found.operands.extend([word, *rest] if options_first else [word])
    return found


def _is_among(name: str, options: str) -> bool:
    """A long option may be cut short."""
    is_long = name.startswith("--") and len(name) > 2
    return any(option == name or (is_long and option.startswith(name)) for option in options.split())
