"""The `neta` command. Short commands are served from here, before click, pydantic or mcp load."""

import os
import sys

from neta import __version__
from neta.base.errors import Refused

INTERRUPTED = 130
_LEADING = ("", "--", "--leader", "--mux", "resume", "mcp")  # the first words of the commands that start a leader's hub


def _dispatch(arguments: list[str]) -> int:
    command, rest = (arguments[0], arguments[1:]) if arguments else ("", [])
    code: int | None = None
    if command.partition("=")[0] in _LEADING and not (os.isatty(0) and os.isatty(1)):
        # At a terminal the hub loads behind the selectors, and perhaps in a pane that is yet to be made.
        from neta.launch.hub_process import start_ahead

        start_ahead()
    if arguments == ["--version"]:
        print(f"neta {__version__}")
        code = 0
    elif command == "guard" and not rest:
        from neta.quick import guard

        code = guard.main(rest)
    elif command == "relay":
        from neta.quick import relay

        code = relay.main(rest)
    elif command == "hook":
        from neta.quick import hooks

        code = hooks.main(rest)
    elif command == "far":
        code = _far(rest)
    elif arguments == ["mcp"]:
        from neta.launch.bare import serve_mcp

        code = serve_mcp(None)
    elif command == "try" and rest[:1] == ["--"] and rest[1:]:
        from neta.base.loading import loading

        with loading():
            from neta.launch.trial import run_in_copy

        code = run_in_copy(rest[1:])
    elif command:
        from neta.quick import commands

        code = commands.main(command, rest) if command in commands.NAMES else None
    if code is not None:
        return code
    from neta.cli.main import run

    return run(arguments)


def _far(arguments: list[str]) -> int:
    from neta.places.far import pod

    match arguments:
        case [pod.HOLD, seconds] if seconds.isdecimal():
            return pod.hold(int(seconds))
        case [pod.HELD]:
            pod.keep_pod()
            arguments = []
    from neta.places.far.main import main

    return main(arguments)


def _complain(message: str) -> None:
    from neta.base.text import say

    say(message)


def main() -> int:
    if sys.stdout is None:
        _complain("Standard output is closed. To discard it, use >/dev/null.")
        return 1
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")
    try:
        code = _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except Refused as refusal:
        _complain(str(refusal))
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # if stdout is at fault, Python would complain again as it exits
        if not isinstance(error, BrokenPipeError):
            _complain(f"{error}. Check the path, its permissions and the free disk space.")
        return 1
    return code
