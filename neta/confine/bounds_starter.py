"""Applies a writer's bounds, then becomes the command: `landlock|[old:]BWRAP [ACCESS[?] PATH]... -- COMMAND...`.

Neither mechanism takes a rule for a path that does not exist, so the rules are fitted to the disk at every start.
They come outer ones first, and `?` marks one that is not firm. Like `landlock_starter`, it imports next to nothing.
"""

import os
import sys

if __name__ == "__main__":
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))

from neta.confine.landlock_starter import (
    READ_FILE,
    Ruleset,
    become,
    given_environment,
    libc,
    spare_temporary_folder,
    within,
)


def in_force(words: list[str], landlock: bool) -> dict[str, str]:
    """The access of each path that differs from the folder around it."""
    rules: dict[str, str] = {}
    for word, path in zip(words[::2], words[1::2], strict=True):
        access, around = word.rstrip("?"), _around(path, rules)
        if access == around or (landlock and word != access and around == "write"):
            continue
        if os.path.exists(path):
            rules[path] = access
    return rules


def _around(path: str, rules: dict[str, str]) -> str | None:
    return next((access for folder, access in reversed(rules.items()) if within(path, folder)), None)


def mounts(rules: dict[str, str], sets_modes: bool) -> list[str]:
    words, last = [], []
    for path, access in rules.items():
        if access != "none":
            words += ["--dev-bind-try" if access == "write" else "--ro-bind-try", path, path]
        elif os.path.isdir(path):
            # Were it merely empty, git would take the files in it for deleted.
            mode = "111" if any(other != path and within(other, path) for other in rules) else "000"
            words += [*(["--perms", mode] if sets_modes else []), "--tmpfs", path]
            last += ["--remount-ro", path]  # once it has the mount points for what is inside
        else:
            words += ["--ro-bind", os.devnull, path]  # such a mount allows no device, so opening it is refused
    return [*words, *last, "--cap-drop", "ALL"]


def under_bubblewrap(mechanism: str, rules: dict[str, str], command: list[str]) -> list[str]:
    """The paths stay off its command line, where a writer that ends `cargo` by name would find them."""
    program = mechanism.removeprefix("old:")
    words = mounts(rules, sets_modes=program == mechanism)
    arguments: int = libc.memfd_create(b"bounds", 0)  # not every build of Python has it in `os`
    if arguments < 0:
        return [program, *words, "--", *command]
    os.pwrite(arguments, b"".join(os.fsencode(word) + b"\0" for word in words), 0)
    return [program, "--args", str(arguments), "--", *command]


def apply_landlock(rules: dict[str, str], environment: dict[bytes, bytes]) -> None:
    writable, closed, hidden = ([p for p in rules if rules[p] == access] for access in ("write", "read", "none"))
    if spare := spare_temporary_folder([path for path in (*closed, *hidden) if path != "/"], writable):
        environment[b"TMPDIR"] = os.fsencode(spare)
    ruleset = Ruleset(READ_FILE if hidden else 0)
    for top in writable:
        ruleset.grant_around(top, closed, passed_over=hidden)
    for top in ("/", *(path for path in writable if any(within(path, folder) for folder in hidden))) if hidden else ():
        ruleset.grant_around(top, hidden, READ_FILE)
    ruleset.apply()


def main(arguments: list[str]) -> int:
    end = arguments.index("--")
    mechanism, command, environment = arguments[0], arguments[end + 1 :], given_environment()
    try:
        rules = in_force(arguments[1:end], mechanism == "landlock")
        if mechanism == "landlock":
            apply_landlock(rules, environment)
        else:
            command = under_bubblewrap(mechanism, rules, command)
    except OSError as error:
        print(f"neta: cannot apply the writer's bounds, so nothing was run: {error}", file=sys.stderr)
        return 126
    return become(command, environment)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
