"""Installs this neta on a place, in a virtual environment of its own."""

from neta.base.errors import Refused
from neta.places.engines.clients import ClientFailed, ask
from neta.places.engines.engine import INSTALLED, USUAL_PATH, Engine
from neta.places.wheel import WHEEL_NAME, pack

INSTALL_SECONDS = 1800
_EXPLAINED = 97  # the script's exit code once it has named the cure
# Links use the new environment only once it works. The one before it stays, since workers may be running from it.
_SCRIPT = f"""\
{USUAL_PATH}
folder="{INSTALLED}"
fail() {{ echo "$1" >&2; exit {_EXPLAINED}; }}
for python in python3 python3.14 python3.13 python3.12 python3.11 ""; do
  [ -n "$python" ] || fail "neta needs Python 3.11 or newer. Install it there, on the PATH"
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' </dev/null 2>/dev/null && break
done
umask 077
mkdir -p "$folder" && new=$(mktemp -d "$folder/env.XXXXXX") || fail "Make $folder writable"
trap 'rm -rf "$new"' EXIT
trap 'exit 1' HUP INT TERM PIPE
cat > "$new/$1" && cd "$new" || fail "Free some disk space there"
"$python" -m venv "$new" >&2 || fail "Python made no virtual environment. On Debian and Ubuntu, install python3-venv"
bin/python -m pip install --quiet --disable-pip-version-check --no-input "./$1" >&2 ||
  fail "pip must be able to fetch neta's dependencies there. Check its index, proxy and disk space"
bin/neta --version >&2 || fail "It was installed, but does not run. Check the Python there"
before=$(readlink "$folder/neta")
ln -sf "$new/bin/neta" "$folder/neta" || fail "Make $folder writable"
trap - EXIT
for old in "$folder"/env.*; do
  [ "$old" = "$new" ] || [ "$old/bin/neta" = "$before" ] || rm -rf "$old"
done
"""


def check_installable(engine: Engine) -> None:
    if engine.has_image or engine.settings.program:
        why = "comes with its image" if engine.has_image else "is the one that the settings name"
        raise Refused(f"The neta of the place {engine.name} {why}. {engine.installing()}")


async def install(engine: Engine) -> None:
    # As one line, since a login shell of the csh family ends a quotation at a line's end.
    argv = engine.command(["sh", "-c", 'eval "$(printf %b "$0")"', _SCRIPT.replace("\n", "\\n"), WHEEL_NAME])
    try:
        await ask("install", argv, pack(), (engine.settings.start_seconds or engine.start_seconds) + INSTALL_SECONDS)
    except ClientFailed as failure:
        cure = "" if failure.code == _EXPLAINED else engine.cure(str(failure))
        raise Refused(f"For the place {engine.name}, {failure} {cure}".strip()) from failure
