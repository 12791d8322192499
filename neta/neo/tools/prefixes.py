"""Which commands an approved prefix covers. The guard reads the line, so each command in it is judged on its own."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from itertools import takewhile
from pathlib import Path

from neta.confine import guard
from neta.confine.guard.programs import ProgramCall

Prefix = tuple[str, ...]

# A prefix is offered only where the words after it do not choose another kind of deed. So none is for rm or curl,
# for a shell or an interpreter, or for whatever runs the command that follows it.
_ALONE = """pytest py.test mypy pyright black isort flake8 pylint tox nox tsc eslint prettier jest vitest mocha rspec
    rubocop phpunit rustfmt gofmt ctest ninja mkdir touch""".split()  # noqa: SIM905
_PACKAGES = "test build lint ci"
_BY_SUBCOMMAND = {
    "git": "add commit merge cherry-pick revert",
    "cargo": "build check test clippy fmt doc bench nextest",
    "go": "build test vet fmt generate",
    "ruff": "check format",
    "uv": "sync lock",
    "dotnet": "build test format",
    "swift": "build test",
    "mix": "compile test format",
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), _PACKAGES),
}
_BY_TARGET = ("make", "just", "task", "rake", "mvn", "gradle", "./gradlew", "./mvnw")
_BY_SCRIPT = r"python[\d.]*|node|ruby|php|sh|bash"
_RUNNERS = (("uv", "run"), ("poetry", "run"), ("pipenv", "run"), ("bundle", "exec"), ("pnpm", "exec"), ("npx",))
_HARMLESS_VARIABLE = r"HOME|NETA_SCRATCH|CI|NO_COLOR|FORCE_COLOR|PYTHONDONTWRITEBYTECODE|RUST_BACKTRACE|@|[a-z]\w*"
_WORD = r"\w[\w:.+-]*"
_IN_PROJECT = r"(?!.*\.\.)[\w.][\w./+-]*"


def covers(prefixes: Collection[Prefix], command: str, root: Path) -> bool:
    """Whether every command in the line either only reads, or starts with a prefix and runs inside `root`."""
    return _passes(command, root, lambda argv: _starts_with_one(argv, prefixes))


def wanted(prefixes: Collection[Prefix], command: str, root: Path) -> list[Prefix]:
    """The further prefixes that would cover the line. Empty if a part of it can only be approved as it stands."""
    found: dict[Prefix, None] = {}

    def accept(argv: list[str]) -> bool:
        if _starts_with_one(argv, prefixes):
            return True
        if fits := bool(prefix := _suggested(argv)) and _starts_with_one(argv, [prefix]):
            found[prefix] = None
        return fits

    return list(found) if _passes(command, root, accept) else []


def _passes(command: str, root: Path, accept: Callable[[list[str]], bool]) -> bool:
    def excuse(call: ProgramCall) -> bool:
        inside = call.scope.cwd and Path(os.path.realpath(call.scope.cwd)).is_relative_to(root)
        unchanged = all(re.fullmatch(_HARMLESS_VARIABLE, name) for name in call.scope.variables)
        outward = any(_leads_out(word, call.scope.cwd or "", root) for word in call.words)
        return bool(inside) and unchanged and not outward and accept(call.argv)

    return guard.objection(command, root, excuse=excuse) is None


def _leads_out(word: str, folder: str, root: Path) -> bool:
    """Taken as a path, also as the value of an option."""
    name = re.sub(r"\A(--[\w-]+=|-[A-Za-z](?=[/.]))", "", word)
    return name != os.devnull and not Path(os.path.realpath(os.path.join(folder, name))).is_relative_to(root)


def _starts_with_one(argv: Sequence[str], prefixes: Collection[Prefix]) -> bool:
    return any(tuple(argv[: len(prefix)]) == prefix and not _adds_a_target(prefix, argv) for prefix in prefixes)


def _adds_a_target(prefix: Prefix, argv: Sequence[str]) -> bool:
    """`make test deploy` does two things."""
    takes_targets = any(os.path.basename(word) in _BY_TARGET or word in _BY_TARGET for word in prefix[:-1])
    return takes_targets and not all(re.match(r"-|\w+=|\d+\Z", word) for word in argv[len(prefix) :])


def _suggested(argv: Sequence[str]) -> Prefix:
    first, second, third = [*argv, "", "", ""][:3]
    for runner in _RUNNERS:
        if tuple(argv[: len(runner)]) == runner:
            inner = _suggested(argv[len(runner) :])
            return inner and runner + inner
    own = "/" in first and bool(re.fullmatch(_IN_PROJECT, first))
    name = os.path.basename(first) if own and first not in _BY_TARGET else first
    if re.fullmatch(_BY_SCRIPT, name):
        if second == "-m":
            inner = (third,) if third == "unittest" else _suggested(argv[2:])
            return inner and (first, second, *inner)
        return (first, second) if re.fullmatch(_IN_PROJECT, second) else ()
    if name in _BY_TARGET:
        targets = tuple(takewhile(lambda word: re.fullmatch(_WORD, word), argv[1:]))
        return targets and (first, *targets)
    if name in _BY_SUBCOMMAND:
        if second == "run" and _BY_SUBCOMMAND[name] == _PACKAGES and re.fullmatch(_WORD, third):
            return (first, second, third)
        return (first, second) if second in _BY_SUBCOMMAND[name].split() else ()
    return (first,) if name in _ALONE or (own and "bin" not in Path(first).parts[1:]) else ()
