"""Judges one simple command by its program and arguments. Each rule returns the mark for what the command prints."""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from neta.confine.guard import tables
from neta.confine.guard.scope import Scope
from neta.confine.guard.scripts import check_awk, check_sed
from neta.confine.guard.subcommands import check_neta, check_subcommand
from neta.confine.guard.usage import SafeUse, check, refuse_hidden_option
from neta.confine.guard.words import (
    ANYTHING,
    NAME,
    NUMBER,
    Objection,
    is_literal,
    mark_for,
    quote,
    refuse_hidden_command,
    refuse_hidden_subscript,
)


class ProgramCall(NamedTuple):
    argv: list[str]
    scope: Scope
    stdin: str  # the mark for what it is fed
    run_script: Callable[[str, Scope, str], str]
    excuse: "Excuse | None" = None

    @property
    def words(self) -> list[str]:
        return self.argv[1:]


Excuse = Callable[[ProgramCall], bool]  # whether a command may run although it does not only read


def judge(call: ProgramCall) -> str:
    try:
        return _judge_by_program(call)
    except Objection:
        if call.excuse and call.excuse(call):
            return ANYTHING
        raise


def _judge_by_program(call: ProgramCall) -> str:
    if not call.argv:
        return NUMBER
    folder, program = os.path.split(call.argv[0])
    if not is_literal(call.argv[0]):
        raise Objection(f"the program {quote(call.argv[0])} is not known beforehand")
    if folder and folder not in tables.SYSTEM_FOLDERS:
        raise Objection(f"{quote(call.argv[0])} is not known to be read-only")
    if call.words == ["--version"] or f"{program}:{' '.join(call.words)}" in tables.VERSION_REQUESTS:
        return ANYTHING
    program = tables.SAME_AS.get(program, program)
    # A program named by its path is no builtin, so it cannot change the shell.
    call = call._replace(argv=[program, *call.words], scope=call.scope.copy() if folder else call.scope)
    rule = _rule_for(program)
    if rule is None:
        raise Objection(f"{quote(program)} is not known to be read-only")
    return ANYTHING if call.words == ["--help"] else rule(call)


def _rule_for(program: str) -> Callable[[ProgramCall], str] | None:
    if program in _RULES:
        return _RULES[program]
    families = (
        (tables.READERS, _reader),
        (tables.READERS_BY_USAGE, _reader),
        (tables.SUBCOMMANDS, lambda call: check_subcommand(call.argv[0], call.words)),
        (tables.SCRATCH_WRITERS, _scratch_writer),
        (tables.WRAPPERS, _wrapper),
        (tables.SHELLS, _shell),
        (tables.AWKS, _awk),
    )
    return next((rule for programs, rule in families if program in programs), None)


def _reader(call: ProgramCall) -> str:
    program, words = call.argv[0], call.words
    if program == "tar" and words and words[0].isalpha():
        words = [f"-{words[0]}", *words[1:]]
    if program in ("test", "["):
        refuse_hidden_subscript(words)
    if program in tables.READERS_BY_USAGE:
        operands = check(program, words, tables.READERS_BY_USAGE[program]).operands
        sets_clock = program == "date" and not all(operand.startswith("+") for operand in operands)
        if sets_clock or (program in ("less", "more") and any(operand.startswith("+") for operand in operands)):
            raise Objection(f"{quote(*call.argv)} is not known to be read-only")
    return _printed(call)


def _printed(call: ProgramCall) -> str:
    program, words = call.argv[0], call.words
    if program in tables.PRINTS_NUMBERS or (program == "wc" and all(word.startswith("-") for word in words)):
        return NUMBER
    if program == "echo":
        return ANYTHING if "\\" in "".join(words) else mark_for(*words)
    if program == "seq":
        return mark_for(*words)
    if program == "date" and words[-1:] in (["+%s"], ["+%s%N"]):
        return NUMBER
    if program in tables.PRINTS_NAMES:
        return (
            ANYTHING if "--" in words or any(re.search(rf"[/+\s]-|%[nt]|{ANYTHING}", word) for word in words) else NAME
        )
    if program in ("grep", "rg") and (summary := _search_summary(program, words)):
        return summary
    if program in tables.PASSES_LINES_ON:
        try:
            operands = check(program, words, tables.PASSES_LINES_ON[program]).operands
        except Objection:
            return ANYTHING  # these options may change the lines
        return call.stdin if len(operands) == (program == "grep") else ANYTHING
    return ANYTHING


def _search_summary(program: str, words: list[str]) -> str | None:
    """The mark for a search that prints no line of a file."""
    try:
        arguments = check(program, words, tables.PLAIN_SEARCH)
    except Objection:
        return None
    if arguments.has("-l --files --files-with-matches --files-without-match"):
        return NAME
    files = arguments.operands[not arguments.has("-e -f --regexp") :]
    alone = len(files) < 2 and program == "grep" and not arguments.has("-r -R --recursive")
    return None if not arguments.has("-c --count") else NUMBER if alone else NAME


def _scratch_writer(call: ProgramCall) -> str:
    program = call.argv[0]
    for target in check(program, call.words, tables.SCRATCH_WRITERS[program]).operands:
        call.scope.check_write(target, quote(program))
    return call.stdin if program == "tee" else NAME


def _wrapper(call: ProgramCall) -> str:
    program = call.argv[0]
    usage, skipped = tables.WRAPPERS[program]
    arguments = check(program, call.words, usage, options_first=True)
    if program == "command" and arguments.has("-v -V"):
        return NAME
    inner = call.scope.copy()
    printed = judge(call._replace(argv=arguments.operands[skipped:], scope=inner))
    call.scope.merge(inner)
    return printed


def _env(call: ProgramCall) -> str:
    arguments = check("env", call.words, tables.ENV, options_first=True)
    scope, command = call.scope.copy(), arguments.operands
    if arguments.has("-C --chdir"):
        scope.cwd = None
    if arguments.has("-i --ignore-environment -u --unset"):
        scope.variables = {name: mark_for(value, NAME) for name, value in scope.variables.items()}
    while command and "=" in command[0]:
        name, _, value = command.pop(0).partition("=")
        scope.assign(name, value)
    return judge(call._replace(argv=command, scope=scope)) if command else ANYTHING


def _xargs(call: ProgramCall) -> str:
    arguments = check("xargs", call.words, tables.XARGS, options_first=True)
    item = ANYTHING if arguments.has("-a --arg-file -d --delimiter") else call.stdin
    command = arguments.operands or ["echo"]
    placeholders = [placeholder or "{}" for placeholder in arguments.values("-I", "-i")]
    for placeholder in placeholders:
        if not is_literal(placeholder):
            raise Objection("the placeholder of `xargs` is not known beforehand")
        command = [word.replace(placeholder, item) for word in command]
    if not placeholders or arguments.has("-n -L --max-args"):
        command = [*command, item, item]
    return judge(call._replace(argv=command, scope=call.scope.copy(), stdin=ANYTHING))


def _find(call: ProgramCall) -> str:
    printed, rest = NAME, iter(call.words)
    for word in rest:
        refuse_hidden_option("find", word)
        if word in tables.FIND_WRITES:
            raise Objection(f"{quote('find', word)} changes files")
        if word in tables.FIND_VALUED:
            if next(rest, "") in tables.FIND_WRITES | tables.FIND_RUNS:
                raise Objection(f"{quote(*call.argv)} is not known to be read-only")
            printed = ANYTHING if word == "-printf" else printed
        elif word in tables.FIND_RUNS:
            command: list[str] = []
            for part in rest:
                if part == ";" or (part == "+" and command[-1:] == ["{}"]):
                    break
                if part.lstrip(NAME).startswith(ANYTHING):
                    refuse_hidden_option("find", part)  # it could end the command early
                command.append(part)
            scope = call.scope.copy()
            scope.cwd = scope.cwd if word == "-exec" else None
            argv = [part.replace("{}", NAME) for part in command]
            printed = mark_for(printed, judge(call._replace(argv=argv, scope=scope)))
    return printed


def _shell(call: ProgramCall) -> str:
    program = call.argv[0]
    arguments = check(program, call.words, tables.SHELL, options_first=True)
    _check_shell_options(program, arguments.values("-o"))
    script, *parameters = arguments.operands or [""]
    if script.startswith("+") or not (is_literal(script) or not arguments.has("-c")):
        raise Objection(f"the script of {quote(program, '-c')} is not known beforehand; pass values as arguments")
    if not arguments.has("-c"):
        return ANYTHING
    scope = call.scope.for_new_shell()
    refuse_hidden_command(" ".join(parameters))
    scope.variables["@"] = mark_for(*parameters, NAME)
    return call.run_script(script, scope, call.stdin)


def _set(call: ProgramCall) -> str:
    arguments = check("set", [re.sub(r"^\+", "-", word) for word in call.words], tables.SET)
    _check_shell_options("set", arguments.values("-o"))
    if arguments.operands:
        refuse_hidden_command(" ".join(arguments.operands))
        call.scope.variables["@"] = ANYTHING
    return NUMBER if call.words else ANYTHING


def _check_shell_options(program: str, names: list[str]) -> None:
    if strange := [name for name in names if name not in tables.SHELL_OPTIONS]:
        raise Objection(f"{quote(program, *strange)} changes how the shell reads commands")


def _shopt(call: ProgramCall) -> str:
    _check_shell_options("shopt", check("shopt", call.words, SafeUse(flags="-s -u -q")).operands)
    return ANYTHING


def _cd(call: ProgramCall) -> str:
    plain = call.argv[0] == "cd" and len(call.words) == 1
    call.scope.enter(call.words[0] if plain else "")
    return NUMBER if plain else NAME


def _read(call: ProgramCall) -> str:
    program = call.argv[0]
    arguments = check(program, call.words, tables.READ if program == "read" else tables.MAPFILE)
    whole_lines = len(arguments.operands) == 1 and not arguments.has("-u -n -N") and not any(arguments.values("-d"))
    for name in arguments.operands + arguments.values("-a"):
        call.scope.assign(name, call.stdin if whole_lines else ANYTHING)
    return NUMBER


def _printf(call: ProgramCall) -> str:
    if call.words and call.words[0] != "--":
        refuse_hidden_option("printf", call.words[0])
        if call.words[0].startswith("-v") or re.search(r"%[-\d.]*n", call.words[0]):
            raise Objection(f"{quote(*call.argv)} sets a variable")
    return mark_for(*call.words) if call.words[:1] in (["%s\\n"], ["%s\\0"], ["%s"]) else ANYTHING


def _sed(call: ProgramCall) -> str:
    arguments = check("sed", call.words, tables.SED)
    for script in arguments.values("-e", "--expression") or arguments.operands[:1]:
        check_sed(script)
    return ANYTHING


def _awk(call: ProgramCall) -> str:
    for program in check(call.argv[0], call.words, tables.AWK, options_first=True).operands[:1]:
        check_awk(program)
    return ANYTHING


def _python(call: ProgramCall) -> str:
    if call.words[:2] == ["-m", "json.tool"]:
        check("python -m json.tool", call.words[2:], tables.JSON_TOOL)
        return ANYTHING
    if call.words[:2] == ["-m", "pip"]:
        return check_subcommand("pip", call.words[2:])
    raise Objection(f"{quote(call.argv[0])} runs code that cannot be checked")


_RULES: dict[str, Callable[[ProgramCall], str]] = {
    "cd": _cd,
    "pushd": _cd,
    "popd": _cd,
    "env": _env,
    "find": _find,
    "mapfile": _read,
    "neta": lambda call: check_neta(call.words),
    "printf": _printf,
    "python": _python,
    "python3": _python,
    "read": _read,
    "sed": _sed,
    "set": _set,
    "shopt": _shopt,
    "xargs": _xargs,
}
