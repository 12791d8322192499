"""Git's signing program for a confined writer, which cannot read the user's key: `PROGRAM ARGUMENT...`.

The hub runs the user's own program where that needs the keyring. Otherwise it runs here.
"""

import base64
import os
import subprocess
import sys

from neta.base.errors import Refused
from neta.quick.wire import call

HOMES = ("HOME", "GNUPGHOME")


def needs_keyring(arguments: list[str]) -> bool:
    """Whether these are what git gives gpg or ssh-keygen to sign, or gpg to verify, for which that takes a lock."""
    match arguments:
        case ["--status-fd=2", "-bsau", _] | ["--keyid-format=long", "--status-fd=1", "--verify", _, "-"]:
            return True
        case ["-Y", "sign", "-n", "git", "-f", _, *literal, file]:
            return literal in ([], ["-U"]) and os.path.isabs(file)
    return False


def main(program: str, arguments: list[str]) -> int:
    payload = sys.stdin.buffer.read() if needs_keyring(arguments) and arguments[0] != "-Y" else None
    if needs_keyring(arguments):
        request = {
            "arguments": arguments,
            "payload": base64.b64encode(payload or b"").decode(),
            "homes": [os.environ.get(name, "") for name in HOMES],
        }
        try:
            signed = call(os.environ.get("NETA_SOCKET", ""), "sign", request, data=True)["data"]
        except Refused as refusal:
            print(f"neta: {refusal}", file=sys.stderr)
        else:
            sys.stdout.write(signed["stdout"])
            sys.stderr.write(signed["stderr"])
            return int(signed["code"])
    try:
        return subprocess.run([program, *arguments], input=payload).returncode
    except OSError as error:
        print(f"neta: cannot run {program}: {error.strerror}", file=sys.stderr)
        return 127


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
