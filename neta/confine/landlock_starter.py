"""Applies Landlock, then becomes the command: `[--protect PATH | --write PATH]... -- COMMAND...`.

It runs before every confined shell command, as a script under `python -I -S`, so it imports next to nothing.
Landlock can only grant, so writing is granted to everything that stands beside a protected folder or its ancestors.
"""

import ctypes
import os
import stat
import sys

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION = PATH_BENEATH = 1
SET_NO_NEW_PRIVS = 38
SIGPIPE, SIGXFSZ = 13, 25

WRITE_FILE, READ_FILE, REFER, TRUNCATE = 1 << 1, 1 << 2, 1 << 13, 1 << 14
MAKE_AND_REMOVE = sum(1 << bit for bit in range(4, 13))

libc = ctypes.CDLL(None, use_errno=True)


class Ruleset:
    def __init__(self, also: int = 0) -> None:
        """It takes away the rights to write, and those in `also`."""
        version = system_call(CREATE_RULESET, None, 0, ASK_VERSION)
        self.file_rights = WRITE_FILE | (TRUNCATE if version >= 3 else 0)
        self.folder_rights = self.file_rights | MAKE_AND_REMOVE | (REFER if version >= 2 else 0)
        self.descriptor = system_call(CREATE_RULESET, (self.folder_rights | also).to_bytes(8, sys.byteorder), 8, 0)

    def grant_around(
        self, path: str, protected: list[str], rights: int = 0, passed_over: list[str] | None = None
    ) -> None:
        """By default, the rights to write. What is `passed_over` gets none itself, but may inherit its folder's."""
        if path in protected or path in (passed_over or ()):
            return
        protected = [folder for folder in protected if within(folder, path)]
        try:
            if not protected:
                self.grant(path, rights)
                return
            names = os.listdir(path)
        except OSError:
            return  # gone, or out of reach: it stays read-only, which is the safe side
        for name in names:
            self.grant_around(os.path.join(path, name), protected, rights, passed_over)

    def grant(self, path: str, rights: int) -> None:
        target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        try:
            mode = os.fstat(target).st_mode
            if not stat.S_ISLNK(mode):
                rights = rights or (self.folder_rights if stat.S_ISDIR(mode) else self.file_rights)
                rule = rights.to_bytes(8, sys.byteorder) + target.to_bytes(4, sys.byteorder)
                system_call(ADD_RULE, self.descriptor, PATH_BENEATH, rule, 0)
        finally:
            os.close(target)

    def apply(self) -> None:
        libc.prctl(SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        system_call(RESTRICT_SELF, self.descriptor, 0)
        os.close(self.descriptor)


def system_call(*arguments: int | bytes | None) -> int:
    result: int = libc.syscall(*(ctypes.c_long(value) if isinstance(value, int) else value for value in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def spare_temporary_folder(protected: list[str], writable: list[str]) -> str | None:
    """A stand-in for TMPDIR where nothing could be created in it. It is the same each time, so commands share it."""
    usual = os.path.realpath(os.environ.get("TMPDIR") or "/tmp")
    holds_protected = any(within(folder, usual) for folder in protected)
    is_protected = any(within(usual, folder) for folder in protected)
    if not holds_protected and (not is_protected or any(within(usual, folder) for folder in writable)):
        return None
    for parent in (usual, "/tmp", "/var/tmp"):
        spare = os.path.join(os.path.realpath(parent), f"neta-tmp-{os.getuid()}")
        if any(within(spare, folder) or within(folder, spare) for folder in protected):
            continue
        try:
            os.makedirs(spare, 0o700, exist_ok=True)
            found = os.lstat(spare)
        except OSError:
            continue
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid():
            return spare
    return None


def prepare_cache_folder(protected: list[str]) -> None:
    """Many tools need ~/.cache, and could not create it in a home that holds a protected folder."""
    home = os.path.realpath(os.path.expanduser("~"))
    holds_protected = any(within(folder, home) for folder in protected)
    if holds_protected and not any(within(home, folder) for folder in protected):
        try:  # noqa: SIM105 (contextlib is slow to import)
            os.mkdir(f"{home}/.cache", 0o700)
        except OSError:
            pass


def given_environment() -> dict[bytes, bytes]:
    """As it was before Python added a locale of its own."""
    try:
        with open("/proc/self/environ", "rb") as file:
            pairs = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    return {name: value for name, _, value in pairs if name}


def main(arguments: list[str]) -> int:
    end = arguments.index("--")
    rules, command = list(zip(arguments[:end:2], arguments[1:end:2], strict=True)), arguments[end + 1 :]
    protected = [os.path.realpath(path) for flag, path in rules if flag == "--protect"]
    writable = [path for flag, path in rules if flag == "--write"]
    environment = given_environment()
    try:
        for folder in protected:
            os.stat(folder)  # one that has moved would be writable under its new name
        if spare := spare_temporary_folder(protected, writable):
            environment[b"TMPDIR"] = os.fsencode(spare)
        prepare_cache_folder(protected)
        ruleset = Ruleset()
        for top in ("/", *writable):
            ruleset.grant_around(top, protected)
        ruleset.apply()
    except OSError as error:
        print(f"neta: cannot make the repository read-only, so nothing was run: {error}", file=sys.stderr)
        return 126
    return become(command, environment)


def become(command: list[str], environment: dict[bytes, bytes]) -> int:
    """Returns only if the command cannot be run, with a shell's code for that."""
    for ignored_by_python in (SIGPIPE, SIGXFSZ):
        libc.signal(ignored_by_python, None)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        print(f"neta: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
